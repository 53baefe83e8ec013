// Makes a step implicit in the velocities, which keeps stiff damping stable. With h for the time step, and B for the
// negative derivative of the joints' forces by their velocities, the step uses the acceleration
//
//   (M + h B)^-1 M qacc  =  qacc - (M + h B)^-1 h B qacc
//
// Euler's B is the joints' damping. That of implicitfast also has the terms of the actuators, the tendons and the
// fluid, and for a free body without any further joint, the derivative of its gyroscopic force.
#pragma once

#include "tasks/spatial/mechanics/solver.h"

namespace widestep::spatial {
inline namespace {

// Returns an actuator's negative derivative by its target's velocity, which is 0 while its force is at a bound.
INLINE real actuator_damping(const Model& m, const Data& d, int k) {
    const Actuator& a = m.actuators[k];
    flag responds = (a.min_force < d.actuator_force[k]) & (d.actuator_force[k] < a.max_force);
    real slope = a.bias[2] + a.gain[2] * actuator_input(m, d, k);
    return -zero_unless(responds, square(d.parameters.gear_scale * a.gear) * slope);
}

// An actuator does not respond to its velocity while the sum of the forces on its joint is at a bound either.
INLINE void add_actuator_damping(const Model& m, const Data& d, real* B) {
    for (int k = 0; k < m.nu(); k++) {
        if (m.actuators[k].transmission != ON_JOINT) continue;
        const int j = m.actuators[k].target;
        flag responds = (m.dofs[j].min_force < d.qfrc_actuator[j]) & (d.qfrc_actuator[j] < m.dofs[j].max_force);
        B[j] = B[j] + zero_unless(responds, actuator_damping(m, d, k));
    }
}

// A tendon with the damping b acts as a coupled row without bounds, whose D is h b and whose aref is -J qacc. These
// rows are stored after those of the constraints.
OUT_OF_LINE void enlist_tendon_damping(const Model& m, Data& d) {
    for (int t = 0; t < m.tendons.count; t++) {
        if (!m.tendons[t].is_implicit) continue;
        real damping = m.tendons[t].damping;
        for (int k = 0; k < m.nu(); k++)
            if (m.actuators[k].transmission == ON_TENDON && m.actuators[k].target == t)
                damping = damping + actuator_damping(m, d, k);
        if (!any_lane(damping > 0.0)) continue;
        CoupledRow& row = d.stored_rows[m.coupled_constraints() + t];
        add_tendon_force(m, t, 1.0, enlist(m, d, row));
        row.D = m.option().timestep * maximum(damping, 0.0), row.aref = -row_times(m, row.jacobian, d.qacc);
        row.min_force = -INFINITY, row.max_force = INFINITY, row.residual = 0.0;
    }
}

INLINE Spatial operator*(const Articulated& e, const Spatial& a) {
    return {e.angular * a.angular + e.coupling * a.linear,
            transpose_times(e.coupling, a.angular) + e.linear * a.linear};
}

// Fills in `Data::link_damping` with the fluid's part of h B on each link, and of the force -h B qacc.
OUT_OF_LINE const Articulated* find_link_damping(const Model& m, Data& d) {
    std::fill_n(d.link_damping, m.links.count, zeros<Articulated>());
    for (const FluidBox& box : m.fluid_boxes) {
        const int l = m.bodies[box.body].link;
        const Drag drag = drag_on(m, d, box);
        const Spatial diagonal = real(m.option().timestep) * (drag.viscous + drag.quadratic + drag.quadratic);
        Articulated e = {diagonal_in(drag.axes, diagonal.angular), zeros<Matrix>(),
                         diagonal_in(drag.axes, diagonal.linear), zero_spatial()};
        shift(e, drag.lever);
        e.force = -(e * d.frames[l].acceleration);
        add(d.link_damping[l], e);
    }
    return d.link_damping;
}

// Solves a lone free body's six equations directly, since the gyroscopic derivative makes them unsymmetric. It writes
// the change in the body's accelerations.
OUT_OF_LINE void solve_lone_body(const Model& m, const Data& d, int l, const real* B, real* change) {
    const int first = m.links[l].first_dof;
    const Inertia& inertia = d.links[l].inertia;
    const Vector& spin = d.frames[l].velocity.angular;
    const real h = m.option().timestep;
    real A[6][6];
    std::fill_n(change, 6, real(0.0));
    for (int j = 0; j < 6; j++) {
        const Vector &axis = d.dofs[first + j].axis, turn = j < 3 ? zero_vector() : axis;
        Spatial derivative = h * Spatial{
            cross(turn, inertia.rotational * spin) + cross(spin, inertia.rotational * turn),
            cross(turn, cross(spin, inertia.moment)) + cross(spin, cross(turn, inertia.moment)),
        };
        const Spatial motion = {turn, j < 3 ? axis : zero_vector()}, inertial = inertia * motion;
        if (m.fluid_boxes.count) derivative = derivative + d.link_damping[l] * motion;
        for (int i = 0; i < 6; i++) {
            const Vector& row_axis = d.dofs[first + i].axis;
            auto part = [&](const Spatial& f) INLINED { return dot(row_axis, i < 3 ? f.linear : f.angular); };
            real added = i == j ? part(derivative) + h * B[first + j] : part(derivative);
            A[i][j] = part(inertial) + (i == j ? added + d.dof_constants[first + j].armature : added);
            change[i] = change[i] - added * d.qacc[first + j];
        }
    }
    for (int j = 0; j < 6; j++)
        for (int i = 0; i < 6; i++) {
            if (i == j) continue;
            real factor = A[i][j] / A[j][j];
            for (int k = j + 1; k < 6; k++) A[i][k] = A[i][k] - factor * A[j][k];
            change[i] = change[i] - factor * change[j];
        }
    for (int j = 0; j < 6; j++) change[j] = change[j] / A[j][j];
}

// Replaces qacc with the implicit acceleration. `B` and `change` are scratch memory with an entry for each dof.
OUT_OF_LINE void make_implicit(const Model& m, Data& d, real* B, real* change) {
    const bool is_fast = m.option().integrator == IMPLICIT_FAST;
    for (int j = 0; j < m.nv(); j++) B[j] = d.dof_constants[j].damping;
    if (is_fast) add_actuator_damping(m, d, B);
    for (int j = 0; j < m.nv(); j++) {
        real added = m.option().timestep * B[j];
        d.dofs[j].inertia = d.dof_constants[j].armature + added, d.dofs[j].force = -(added * d.qacc[j]);
    }
    mark_all_limbs(m, d);
    inward_pass(m, d, false, is_fast && m.fluid_boxes.count ? find_link_damping(m, d) : nullptr);
    copy_free_forces(m, d, change);
    if (is_fast && m.tendons.count) {
        d.coupled_row_count = 0;
        enlist_tendon_damping(m, d);
        add_coupling_forces(m, d, write_coupled_rows(m, d, d.running), d.running, change);
    }
    outward_pass(m, d, change);
    for (int l = 1; is_fast && l < m.links.count; l++)
        if (m.links[l].is_free && m.links[l].end_link == l + 1)
            solve_lone_body(m, d, l, B, change + m.links[l].first_dof);
    for (int j = 0; j < m.nv(); j++) d.qacc[j] = d.qacc[j] + change[j];
}

}  // namespace
}  // namespace widestep::spatial
