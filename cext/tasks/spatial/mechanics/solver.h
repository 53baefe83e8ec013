// Computes the forward dynamics: the accelerations at one state, with the constraints.
//
// MuJoCo defines them as the minimum of a convex cost, in what it calls the reduced primal problem. Newton's method
// finds it. Each iteration linearises every constraint's force, solves the linear equations, and checks the result.
//
// With pyramidal cones the forces are piecewise linear, so a solution is exact once no constraint changes its piece.
// Whole steps nearly always get there soonest, but they can cycle, so later iterations search along the step. Elliptic
// cones need that search from the start.
//
// All lanes iterate until the slowest has converged, yet no lane's result depends on its neighbours. A converged lane
// keeps its linearisation, and so gets the same answer again. A constraint that only other lanes have adds zeros to it.
#pragma once

#include "tasks/spatial/mechanics/actuators.h"
#include "tasks/spatial/mechanics/collision.h"
#include "tasks/spatial/mechanics/coupled_rows.h"
#include "tasks/spatial/mechanics/coupling.h"
#include "tasks/spatial/mechanics/fluid.h"
#include "tasks/spatial/mechanics/forces.h"
#include "tasks/spatial/mechanics/line_search.h"
#include "tasks/spatial/mechanics/woodbury.h"

namespace widestep::spatial {
inline namespace {

constexpr int WHOLE_STEPS = 7;

// Rounding can make a constraint whose force is almost at a bound change its piece for ever. Either piece is then
// right, so the solver just stops after this many iterations.
constexpr int MAX_ITERATIONS = 60;

// Returns the lanes in which the row's linearisation does not hold at `next`.
INLINE flag is_wrong(const JointRow& row) {
    real before = -(row.D * row.residual), after = -(row.D * row.next);
    return ((before <= row.min_force) ^ (after <= row.min_force))
           | ((before >= row.max_force) ^ (after >= row.max_force));
}

// An elliptic cone's linearisation is never exact while it slides. It is good enough once its error is a tiny part of
// the force, or is no more than the force's rounding error.
template <class Contact>
OUT_OF_LINE flag is_wrong_cone(const Model& m, Contact& c) {
    constexpr double TOLERANCE = EXACT ? 1e-11 : 1e-5, ROUNDING = EXACT ? 1e-15 : 5e-7;
    auto force = measure_step(m, c), error = force - c.predicted;
    real allowed = TOLERANCE * TOLERANCE * dot(force, force) + ROUNDING * ROUNDING * square(c.D) * dot(c.next, c.next);
    return dot(error, error) > allowed;
}

template <class Contact>
INLINE flag is_wrong(const Model& m, Contact& c) {
    return m.option().is_elliptic ? is_wrong_cone(m, c) : changes_edges(c);
}

template <class Contact, class Note>
INLINE void check_contacts(const Model& m, Data& d, Contacts<Contact>& list, flag& any_wrong, Note note) {
    for (int k = 0; k < list.world_count; k++) {
        WorldContact<Contact>& c = *list.world_contacts[k];
        c.next = motion_in_rows(c, d.frames[c.link].acceleration) - c.aref;
        note(is_wrong<Contact>(m, c), m.links[c.link].limb);
    }
    for (int s = 0; s < list.slot_count; s++) {
        Slot<Contact>& slot = list.slots[s];
        slot.next = jacobian_times(m, list, s, d.qacc) - slot.aref;
        any_wrong = any_wrong | is_wrong<Contact>(m, slot);
    }
}

// Gives each constraint its residual in the latest solution, as `next`. Returns the lanes in which some linearisation
// was wrong, and marks the limbs whose equations will change.
OUT_OF_LINE flag check_solution(const Model& m, Data& d) {
    flag any_wrong = never();
    auto note = [&](flag wrong, int limb) INLINED {
        any_wrong = any_wrong | wrong;
        d.limb_changed[limb] |= any_lane(wrong);
    };
    for (int k = 0; k < d.joint_row_count; k++) {
        JointRow& row = *d.joint_rows[k];
        row.next = d.qacc[row.dof] - row.aref;
        note(is_wrong(row), m.dofs[row.dof].limb);
    }
    for (int k = 0; k < d.coupled_row_count; k++) {
        CoupledRow& row = *d.coupled_rows[k];
        row.next = row_times(m, row.jacobian, d.qacc) - row.aref;
        const flag wrong = is_wrong(row);
        any_wrong = any_wrong | wrong;
        if (any_lane(wrong)) mark_all_limbs(m, d);
    }
    for_each_kind(d, [&](auto& list) INLINED { check_contacts(m, d, list, any_wrong, note); });
    return any_wrong;
}

// Dry friction that would jump from one bound to the other tries sticking first, or it could cycle.
INLINE real after_whole_step(const JointRow& row) {
    real before = force_at(row, row.residual), after = force_at(row, row.next);
    return zero_if(absolute(after - before) >= row.max_force - row.min_force, row.next);
}

template <class Rows>
INLINE const Rows& after_whole_step(const ContactOf<Rows>& c) {
    return c.next;
}

OUT_OF_LINE void take_whole_step(Data& d) {
    for_each_constraint(d, [](auto& c) INLINED { c.residual = after_whole_step(c); });
}

// Takes part of a step in the `wrong` lanes. The first such step is whole, since no forces are implied before it.
OUT_OF_LINE void take_searched_step(const Model& m, Data& d, flag wrong, bool is_first) {
    for_each_constraint(d, [&](auto& c) INLINED {  // Checking an elliptic cone has already measured its step.
        if (std::is_same_v<decltype(c), JointRow&> || !m.option().is_elliptic) measure_step(m, c);
    });
    move_along_line(d, wrong, is_first ? 1.0 : search_line(m, d, wrong));
    mark_all_limbs(m, d);
}

// Adds the free forces of the coupled rows and the slots to qacc. Only the `wrong` lanes need that work, since the
// others would get the same sum as in the last iteration.
OUT_OF_LINE void close_loops(const Model& m, Data& d, flag wrong) {
    int rows = d.coupled_row_count ? write_coupled_rows(m, d, wrong) : 0;
    for_each_kind(
        d, [&](auto& list) INLINED { rows = list.slot_count ? write_slot_rows(m, d, list, wrong, rows) : rows; });
    if (rows) add_coupling_forces(m, d, rows, wrong, d.qacc);
    for (int j = 0; j < m.nv(); j++) d.qacc[j] = d.settled_forces[j] = where(wrong, d.qacc[j], d.settled_forces[j]);
}

OUT_OF_LINE void solve_constraints(const Model& m, Data& d) {
    const int whole_steps = m.option().is_elliptic ? 1 : WHOLE_STEPS;
    flag wrong = negated(never());
    mark_all_limbs(m, d);
    for (int iteration = 1; iteration <= MAX_ITERATIONS; iteration++) {
        load_joints(m, d);
        inward_pass(m, d, true);
        copy_free_forces(m, d, d.qacc);
        if (d.coupled_row_count || d.sliding.slot_count || d.rolling.slot_count) close_loops(m, d, wrong);
        outward_pass(m, d, d.qacc);

        wrong = check_solution(m, d);
        if (iteration < whole_steps) take_whole_step(d);
        if (!any_lane(wrong)) return;
        if (iteration < whole_steps) continue;
        if (d.watch->should_stop(d.thread)) return;
        take_searched_step(m, d, wrong, iteration == whole_steps);
    }
}

// Makes the next evaluation start without any guess from the last, as it must for other envs.
INLINE void forget_solution(const Model& m, Data& d) {
    d.evaluation = 0;
    for_each_kind(d, [](auto& list) INLINED { list.slot_count = list.world_count = 0; });
    std::fill_n(d.sliding.point_evaluations, m.option().world_points[0], -1);
    std::fill_n(d.rolling.point_evaluations, m.option().world_points[1], -1);
    reset_odometers(m, d);
    std::fill_n(d.has_axis, m.pairs.count, false);
    for (int k = 0; k < m.coupled_constraints(); k++) d.stored_rows[k].evaluation = -1;
    for (int k = 0; k < m.limits.count; k++) d.limit_rows[k].evaluation = -1;
}

// Evaluates the dynamics at `evaluated_qpos` and `evaluated_qvel`, as MuJoCo's mj_forward does.
OUT_OF_LINE void forward_dynamics(const Model& m, Data& d) {
    d.evaluation++;
    move_links(m, d);
    if (m.option().has_servos) actuate(m, d);
    sum_joint_forces(m, d);
    if (d.has_applied_forces) add_applied_forces(m, d);
    if (m.fluid_boxes.count) add_fluid_forces(m, d);
    find_joint_rows(m, d);
    d.coupled_row_count = 0;
    if (m.coupled_constraints()) find_coupled_rows(m, d);
    find_contacts(m, d);
    for_each_kind(d, [&](auto& list) INLINED {
        if (list.slot_count) prepare_slots(m, d, list);
    });
    solve_constraints(m, d);
}

}  // namespace
}  // namespace widestep::spatial
