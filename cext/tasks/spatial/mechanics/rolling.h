// Extends the friction cones of constraints.h to a contact that also resists spinning and rolling.
//
// Its residual has five rows of friction, each scaled by its own coefficient, so the costs keep their form. A pyramid
// has two edges for each of those rows, and an elliptic cone's T is the length of all five.
#pragma once

#include "tasks/spatial/mechanics/constraints.h"

namespace widestep::spatial {
inline namespace {

// This stands for the 6 by 6 matrix W. With n for the unit vector of the normal's row, it is
//
//   diag(diagonal) + n mixed' + mixed n' + along_slip slip slip'
struct RollingStiffness {
    Spatial diagonal, mixed, slip;
    real along_slip;
};

INLINE Spatial operator*(const RollingStiffness& W, const Spatial& r) {
    const real slipping = W.along_slip * dot(W.slip, r);
    Spatial product;
    product[0] = W.diagonal[0] * r[0] + dot(W.mixed, r);
    repeat<5>([&](auto i) INLINED {
        const int k = i + 1;
        product[k] = W.diagonal[k] * r[k] + W.mixed[k] * r[0] + slipping * W.slip[k];
    });
    return product;
}

// A condim of 4 has no edges for the last two rows.
INLINE const real& edge_D(const RollingContact& c, int row) { return row < 4 ? c.D : c.rolling_D; }

INLINE RollingStiffness pyramid_stiffness(const RollingContact& c, const Spatial& r) {
    RollingStiffness W = zeros<RollingStiffness>();
    repeat<5>([&](auto i) INLINED {
        const int k = i + 1;
        const real plus = zero_unless(r[k] < -r[0], edge_D(c, k)), minus = zero_unless(r[0] < r[k], edge_D(c, k));
        W.diagonal[k] = plus + minus, W.mixed[k] = plus - minus;
        W.diagonal[0] = W.diagonal[0] + W.diagonal[k];
    });
    return W;
}

// Returns the lanes in which some edge of the pyramid pushes at one of `residual` and `next`, but not at the other.
OUT_OF_LINE flag changes_edges(const RollingContact& c) {
    const Spatial &a = c.residual, &b = c.next;
    flag changes = never();
    for (int k = 1; k < 6; k++)
        changes =
            changes | ((edge_D(c, k) > 0.0) & (((a[k] < -a[0]) ^ (b[k] < -b[0])) | ((a[0] < a[k]) ^ (b[0] < b[k]))));
    return changes;
}

INLINE RollingStiffness elliptic_stiffness(const RollingContact& c, const Spatial& r) {
    const Spatial friction = {r.angular, {0.0, r.linear.y, r.linear.z}};
    const real T = sqrt(dot(friction, friction)), inverse_T = reciprocal_above(T, TINY);
    const flag sticks = c.mu_squared * r[0] + T <= 0.0;
    const real D = zero_unless(r[0] < T, c.D) / where(sticks, c.mu_squared, 1.0 + c.mu_squared);
    const real across = where(sticks, D, D * ((T - r[0]) * inverse_T));
    const Spatial slip = zero_if(sticks, inverse_T) * friction;
    return {
        {{across, across, across}, {where(sticks, D * c.mu_squared, D), across, across}}, -D * slip, slip, D - across};
}

OUT_OF_LINE RollingStiffness stiffness_at(const Model& m, const RollingContact& c, const Spatial& r) {
    return m.option().is_elliptic ? elliptic_stiffness(c, r) : pyramid_stiffness(c, r);
}

// These take a motion at a contact's point into its rows, and the forces of its rows into the world's axes.

INLINE Vector in_rows(const SlidingContact& c, const Spatial& motion) {
    return transpose_times(c.frame, motion.linear);
}

INLINE Spatial in_rows(const RollingContact& c, const Spatial& motion) {
    return {transpose_times(c.spin_frame, motion.angular), transpose_times(c.frame, motion.linear)};
}

INLINE Spatial from_rows(const SlidingContact& c, const Vector& force) { return {zero_vector(), c.frame * force}; }

OUT_OF_LINE Spatial from_rows(const RollingContact& c, const Spatial& force) {
    return {c.spin_frame * force.angular, c.frame * force.linear};
}

// Returns a link's motion in the rows of one of its contacts with the world.
template <class Contact>
INLINE auto motion_in_rows(const WorldContact<Contact>& c, const Spatial& of_link) {
    return in_rows(c, {of_link.angular, motion_at(c.point, of_link)});
}

}  // namespace
}  // namespace widestep::spatial
