// Searches the line from each constraint's `residual` to its `next` for the lowest cost.
//
// The equation of motion is linear, so the constraint force that it needs also moves along a line, from `implied` to
// `predicted`. The cost's slope at a fraction t of the way is then a sum over the constraints alone:
//
//   slope(t) = sum of (next - residual) . (the force that is needed at t - the constraint's force at t)
//
// The cost is convex, so the slope rises with t. Newton's method finds its zero, and bisection keeps that in bounds.
#pragma once

#include "tasks/spatial/mechanics/rolling.h"

namespace widestep::spatial {
inline namespace {

template <class Contact, class Visit>
INLINE void visit_contacts(Contacts<Contact>& list, Visit visit) {
    for (int k = 0; k < list.world_count + list.slot_count; k++) {
        const int slot = k - list.world_count;
        visit(slot < 0 ? static_cast<Contact&>(*list.world_contacts[k]) : list.slots[slot]);
    }
}

template <class Visit>
INLINE void for_each_constraint(Data& d, Visit visit) {
    for (int k = 0; k < d.joint_row_count + d.coupled_row_count; k++)
        visit(k < d.joint_row_count ? *d.joint_rows[k] : *d.coupled_rows[k - d.joint_row_count]);
    visit_contacts(d.sliding, visit), visit_contacts(d.rolling, visit);
}

INLINE real force_given(const JointRow& row, const real&, const real& r) { return force_at(row, r); }
INLINE Vector force_given(const SlidingContact&, const Symmetric& W, const Vector& r) { return -(W * r); }
INLINE Spatial force_given(const RollingContact&, const RollingStiffness& W, const Spatial& r) { return -(W * r); }

INLINE real linearised_force(const JointRow& row, const real&) {
    return where(sticks_at(row, row.residual), -(row.D * row.next), force_at(row, row.residual));
}

template <class Rows, class Stiffness>
INLINE Rows linearised_force(const ContactOf<Rows>& c, const Stiffness& W) {
    return -(W * c.next);
}

// Returns what one constraint adds to the slope at t, and sets `force` to its force there.
template <class Constraint, class Rows>
INLINE Slope own_slope(const Model& m, const Constraint& c, const real& t, Rows& force) {
    const Rows step = c.next - c.residual, change = c.predicted - c.implied, r = c.residual + t * step;
    const auto W = stiffness_at(m, c, r);
    force = force_given(c, W, r);
    return {dot(step, c.implied + t * change - force), dot(step, change + W * step)};
}

// Fills in a constraint's `predicted`, and its slopes at both ends of the line. Returns its force at the far end.
template <class Constraint>
INLINE auto measure_step(const Model& m, Constraint& c) {
    const auto W = stiffness_at(m, c, c.residual);
    auto force = force_given(c, W, c.residual);
    c.predicted = linearised_force(c, W), c.start_slope = dot(c.next - c.residual, c.implied - force);
    c.end_slope = own_slope(m, c, 1.0, force);
    return force;
}

INLINE Slope operator+(const Slope& a, const Slope& b) { return {a.value + b.value, a.derivative + b.derivative}; }

OUT_OF_LINE Slope slope_at(const Model& m, Data& d, const real& t) {
    Slope slope = {0.0, 0.0};
    for_each_constraint(d, [&](const auto& c) INLINED {
        auto force = c.next;
        slope = slope + own_slope(m, c, t, force);
    });
    return slope;
}

// Returns how far each of the `searching` lanes should go. It stops once the slope has fallen tenfold.
OUT_OF_LINE real search_line(const Model& m, Data& d, flag searching) {
    constexpr int MAX_PROBES = 30;
    real start = 0.0, low = 0.0, high = 1.0, t = 1.0;
    Slope slope = {0.0, 0.0};
    for_each_constraint(d, [&](const auto& c) INLINED { start = start + c.start_slope, slope = slope + c.end_slope; });
    searching = searching & (start < 0.0);  // Only rounding can make the start uphill.
    for (int probe = 0; probe < MAX_PROBES && any_lane(searching); probe++) {
        if (probe) slope = slope_at(m, d, t);
        flag is_past = slope.value > 0.0;
        searching = searching & (absolute(slope.value) > -0.1 * start) & (is_past | (t < 1.0));
        low = where(is_past, low, t), high = where(is_past, t, high);
        real newton = t - slope.value / slope.derivative;
        t = where(searching, where((low < newton) & (newton < high), newton, 0.5 * (low + high)), t);
    }
    return t;
}

// Moves the `moving` lanes a fraction t along the line.
OUT_OF_LINE void move_along_line(Data& d, flag moving, const real& t) {
    flag is_whole = t == 1.0;
    for_each_constraint(d, [&](auto& c) INLINED {
        c.residual = where(moving, where(is_whole, c.next, c.residual + t * (c.next - c.residual)), c.residual);
        c.implied = where(is_whole, c.predicted, c.implied + t * (c.predicted - c.implied));
    });
}

}  // namespace
}  // namespace widestep::spatial
