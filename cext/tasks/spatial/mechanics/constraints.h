// Defines MuJoCo's soft constraints, as "Constraint model" in its "Computation" chapter describes them.
//
// A constraint has a Jacobian J, and a reference acceleration that would undo its violation as a damped spring does:
//
//   aref = stiffness * impedance * depth - damping * J qvel
//
// Its force depends only on its residual, r = J qacc - aref. Unless a bound or a friction cone limits it, the force is
// -D r, where D = impedance / ((1 - impedance) * inverse weight). A lane that lacks the constraint has D = 0.
//
// A JointRow has a residual of one number, and a contact has one of three or six. All have these members for the
// solver:
//
//   residual    the point at which the force is linearised
//   next        the residual of the solution that this linearisation gives
//   predicted   the linearised force at `next`
//   implied     the force that the equation of motion needs at `residual`
//   start_slope, end_slope   what it adds to the slope of the cost, at each end of the step from `residual` to `next`
#pragma once

#include "tasks/spatial/mechanics/data.h"

namespace widestep::spatial {
inline namespace {

OUT_OF_LINE real power_of(real x, scalar power) { return zero_unless(x > 1e-30, exp(power * log(maximum(x, 1e-30)))); }

// Returns the impedance at this depth. It follows an S-shaped curve, made of two powers that meet at the midpoint.
INLINE real impedance_at(const Softness& s, real depth) {
    real x = clip(depth * s.inverse_width, 0.0, 1.0);
    flag is_low = x <= s.midpoint;
    real base = where(is_low, x, 1.0 - x);
    real curve = s.power == 2 ? square(base) : s.power == 1 ? base : power_of(base, s.power);
    return s.min_impedance
           + (s.max_impedance - s.min_impedance) * where(is_low, s.low_gain * curve, 1.0 - s.high_gain * curve);
}

// A joint row's force is -D r, clipped to its bounds. The row is said to stick while the force is inside them.

INLINE real force_at(const JointRow& row, const real& r) { return clip(-(row.D * r), row.min_force, row.max_force); }

INLINE flag sticks_at(const JointRow& row, const real& r) {
    real force = -(row.D * r);
    return (row.min_force < force) & (force < row.max_force);
}

// Returns W, the negative of the force's derivative at r.
INLINE real stiffness_at(const Model&, const JointRow& row, const real& r) {
    return zero_unless(sticks_at(row, r), row.D);
}

// A contact's residual is (r0, r1, r2), along its normal and its two scaled tangents. Its force is -W(r) r, where W is
// the Hessian of its cost. A contact without friction has tangents of zero, and needs no code of its own.

// A pyramid has four edges, r0 + r1, r0 - r1, r0 + r2 and r0 - r2. Each costs D edge^2 / 2 while it is negative.
struct Edges {
    flag plus1, minus1, plus2, minus2;

    INLINE explicit Edges(const Vector& r)
        : plus1(r.y < -r.x), minus1(r.x < r.y), plus2(r.z < -r.x), minus2(r.x < r.z) {}

    INLINE flag differ_from(const Edges& e) const {
        return ((plus1 ^ e.plus1) | (minus1 ^ e.minus1)) | ((plus2 ^ e.plus2) | (minus2 ^ e.minus2));
    }
};

INLINE flag changes_edges(const SlidingContact& c) {
    return (c.D > 0.0) & Edges(c.residual).differ_from(Edges(c.next));
}

INLINE Symmetric pyramid_stiffness(const SlidingContact& c, const Vector& r) {
    Edges pushes(r);
    real plus1 = zero_unless(pushes.plus1, c.D), minus1 = zero_unless(pushes.minus1, c.D);
    real plus2 = zero_unless(pushes.plus2, c.D), minus2 = zero_unless(pushes.minus2, c.D);
    real sum1 = plus1 + minus1, sum2 = plus2 + minus2;
    return {sum1 + sum2, sum1, sum2, plus1 - minus1, plus2 - minus2, 0.0};
}

// An elliptic cone has three zones. With T the length of (r1, r2), and mu^2 = friction^2 / impratio, they are:
//
//   separating   r0 >= T             no cost
//   sticking     mu^2 r0 + T <= 0    D (r0^2 + T^2 / mu^2) / 2
//   sliding      otherwise           D (r0 - T)^2 / (2 (1 + mu^2))
OUT_OF_LINE Symmetric elliptic_stiffness(const SlidingContact& c, const Vector& r) {
    real T = sqrt(square(r.y) + square(r.z)), inverse_T = reciprocal_above(T, TINY);
    flag sticks = c.mu_squared * r.x + T <= 0.0;
    real D = zero_unless(r.x < T, c.D) / where(sticks, c.mu_squared, 1.0 + c.mu_squared);
    // While sliding, W is D u u' + across v v', where u = (1, -e1, -e2) and v = (0, -e2, e1).
    real e1 = r.y * inverse_T, e2 = r.z * inverse_T, across = D * ((T - r.x) * inverse_T);
    return {
        where(sticks, D * c.mu_squared, D),
        where(sticks, D, D * square(e1) + across * square(e2)),
        where(sticks, D, D * square(e2) + across * square(e1)),
        zero_if(sticks, -(D * e1)),
        zero_if(sticks, -(D * e2)),
        zero_if(sticks, (D - across) * (e1 * e2)),
    };
}

INLINE Symmetric stiffness_at(const Model& m, const SlidingContact& c, const Vector& r) {
    return m.option().is_elliptic ? elliptic_stiffness(c, r) : pyramid_stiffness(c, r);
}

// This also serves the contacts of six rows, whose W is in rolling.h.
template <class Contact>
INLINE auto force_at(const Model& m, const Contact& c, const typename Contact::Residual& r) {
    return -(stiffness_at(m, c, r) * r);
}

}  // namespace
}  // namespace widestep::spatial
