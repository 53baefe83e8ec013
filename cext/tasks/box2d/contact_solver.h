// Solves a contact between a body and the ground, by sequential impulses (Catto, "Iterative Dynamics", 2005).
//
// At a point with the lever r, an impulse P changes the body's velocity by P / m, and its spin by r x P / I. Along a
// direction d, the point therefore has the mass 1 / (1 / m + (r x d)^2 / I). A lane without the contact has masses of
// 0.
#pragma once

#include "tasks/box2d/manifolds.h"

namespace widestep::box2d {
inline namespace {

template <class T>
INLINE void apply(const Part& part, Motion<T>& motion, Vec<T> impulse, T angular_impulse) {
    motion.velocity += part.inverse_mass * impulse;
    motion.spin = motion.spin + part.inverse_inertia * angular_impulse;
}

// This is a manifold's point as the bodies lie now. `normal` is that of the reference side, and `height` is above it.
template <class T>
struct PlacedPoint {
    Vec<T> normal, point;
    T height;

    INLINE PlacedPoint(const Manifold<T>& m, int k, const Frame<T>& frame) {
        const Flag<T> is_on_body = m.is_on_body > 0.0f;
        const Vec<T> moved = frame.place(where(is_on_body, m.anchor, m.points[k]));
        normal = where(is_on_body, frame.rotation.turn(m.normal), m.normal),
        point = where(is_on_body, m.points[k], moved);
        height = dot(point - where(is_on_body, moved, m.anchor), normal);
    }

    INLINE Vec<T> toward_body(const Manifold<T>& m) const { return where(m.is_on_body > 0.0f, -normal, normal); }
};

template <class T>
class ContactSolver {
    Vec<T> normal, levers[2];
    T friction, normal_masses[2], tangent_masses[2];
    T k00, k01, k11, inverse00, inverse01, inverse11;  // K takes the two normal impulses to the two normal speeds.
    Flag<T> is_double;
    bool has_double;

    // Friction stops the point from sliding, with an impulse of at most friction times the normal impulse.
    INLINE void rub(const Part& part, Motion<T>& motion, int k) {
        const Vec<T> tangent = normal.to_the_right();
        const T limit = friction * normal_impulses[k];
        const T total =
            clamp(tangent_impulses[k] - tangent_masses[k] * dot(motion.at(levers[k]), tangent), -limit, limit);
        const Vec<T> impulse = (total - tangent_impulses[k]) * tangent;
        tangent_impulses[k] = total;
        apply(part, motion, impulse, cross(levers[k], impulse));
    }

    // Two points are solved together, for impulses x >= 0 whose speeds K x + b are >= 0, with one of each pair at 0.
    // The first that holds of these is taken: both points push, only the first does, only the second, or neither.
    INLINE Vec<T> push_both(T first_speed, T second_speed) const {
        const Vec<T> old = {normal_impulses[0], normal_impulses[1]};
        const Vec<T> b =
            Vec<T>{first_speed, second_speed} - Vec<T>{k00 * old.x + k01 * old.y, k01 * old.x + k11 * old.y};
        const Vec<T> both = {-(inverse00 * b.x + inverse01 * b.y), -(inverse01 * b.x + inverse11 * b.y)};
        const T first = -(normal_masses[0] * b.x), second = -(normal_masses[1] * b.y);
        Vec<T> x = where<T>((b.x >= 0.0f) & (b.y >= 0.0f), {0.0f, 0.0f}, old);
        x = where<T>((second >= 0.0f) & (k01 * second + b.x >= 0.0f), {0.0f, second}, x);
        x = where<T>((first >= 0.0f) & (k01 * first + b.y >= 0.0f), {first, 0.0f}, x);
        return where<T>((both.x >= 0.0f) & (both.y >= 0.0f), both, x);
    }

public:
    T normal_impulses[2], tangent_impulses[2];

    // The impulses begin at 0. Of two points that are nearly redundant, only the first is solved.
    OUT_OF_LINE void prepare(const Part& part, const Pose<T>& pose, const Frame<T>& frame, const Manifold<T>& m,
                             T mixed_friction) {
        constexpr float MAX_CONDITION = 1000;
        for (int k = 0; k < 2; k++) {
            const PlacedPoint<T> p(m, k, frame);
            normal = p.toward_body(m);
            levers[k] = 0.5f * ((p.point + (SKIN - p.height) * p.normal) + (p.point - SKIN * p.normal)) - pose.centre;
        }
        auto response = [&](int i, int j, Vec<T> along) INLINED {
            return part.inverse_mass + part.inverse_inertia * cross(levers[i], along) * cross(levers[j], along);
        };
        k00 = response(0, 0, normal), k01 = response(0, 1, normal), k11 = response(1, 1, normal);
        const T determinant = k00 * k11 - k01 * k01, scale = inverse_unless_zero(determinant);
        inverse00 = scale * k11, inverse01 = -(scale * k01), inverse11 = scale * k00;
        is_double = (m.count > 1.0f) & (k00 * k00 < MAX_CONDITION * determinant), has_double = any(is_double);
        for (int k = 0; k < 2; k++) {
            const Flag<T> is_solved = k ? is_double : m.count > 0.0f;
            normal_masses[k] = zero_unless(is_solved, 1.0f / (k ? k11 : k00));
            tangent_masses[k] = zero_unless(is_solved, 1.0f / response(k, k, normal.to_the_right()));
            normal_impulses[k] = tangent_impulses[k] = 0.0f;
        }
        friction = mixed_friction;
    }

    // Applies the impulses of the last step again, as a first guess.
    OUT_OF_LINE void warm_start(const Part& part, Motion<T>& motion, const Manifold<T>& m) {
        for (int k = 0; k < 2; k++) {
            normal_impulses[k] = zero_unless(normal_masses[k] > 0.0f, m.normal_impulses[k]);
            tangent_impulses[k] = zero_unless(normal_masses[k] > 0.0f, m.tangent_impulses[k]);
            const Vec<T> impulse = normal_impulses[k] * normal + tangent_impulses[k] * normal.to_the_right();
            apply(part, motion, impulse, cross(levers[k], impulse));
        }
    }

    OUT_OF_LINE void keep_impulses(Manifold<T>& m) const {
        for (int k = 0; k < 2; k++) {
            m.normal_impulses[k] = where(normal_masses[k] > 0.0f, normal_impulses[k], m.normal_impulses[k]);
            m.tangent_impulses[k] = where(normal_masses[k] > 0.0f, tangent_impulses[k], m.tangent_impulses[k]);
        }
    }

    // A point's normal impulse stops it from sinking, and never pulls.
    INLINE void solve_velocity(const Part& part, Motion<T>& motion) {
        rub(part, motion, 0);
        if (has_double) rub(part, motion, 1);
        const T speed = dot(motion.at(levers[0]), normal);
        Vec<T> totals = {maximum(normal_impulses[0] - normal_masses[0] * speed, T(0.0f)), 0.0f};
        if (has_double) totals = where(is_double, push_both(speed, dot(motion.at(levers[1]), normal)), totals);
        const Vec<T> first = (totals.x - normal_impulses[0]) * normal,
                     second = (totals.y - normal_impulses[1]) * normal;
        normal_impulses[0] = totals.x, normal_impulses[1] = totals.y;
        has_double ? apply(part, motion, first + second, cross(levers[0], first) + cross(levers[1], second))
                   : apply(part, motion, first, cross(levers[0], first));
    }
};

// Moves the body out of the ground by a share of each point's depth beyond the slop. Returns the least gap, up to 0.
template <class T>
OUT_OF_LINE T separate(const Part& part, Pose<T>& pose, const Manifold<T>& m, float share) {
    constexpr float MAX_CORRECTION = 0.2f;
    T least_gap = 0.0f;
    for (int k = 0; k < 2 && any(m.count > float(k)); k++) {
        const PlacedPoint<T> p(m, k, pose.frame(part.local_centre));
        const Vec<T> normal = p.toward_body(m), lever = p.point - pose.centre;
        const T gap = zero_unless(m.count > float(k), p.height - SKIN - SKIN), arm = cross(lever, normal);
        const T error = clamp<T>(share * (gap + LINEAR_SLOP), -MAX_CORRECTION, 0.0f);
        const Vec<T> push = (-error / (part.inverse_mass + part.inverse_inertia * arm * arm)) * normal;
        pose.centre += part.inverse_mass * push, pose.angle = pose.angle + part.inverse_inertia * cross(lever, push);
        least_gap = minimum(least_gap, gap);
    }
    return least_gap;
}

// Moves a body for a time h. No step may take it farther than two metres, or a quarter of a turn.
template <class T>
OUT_OF_LINE void move(Pose<T>& pose, Motion<T>& motion, float h) {
    constexpr float MAX_SHIFT = 2, MAX_TURN = 0.5f * HALF_TURN;
    const Vec<T> shift = h * motion.velocity;
    const T turn = h * motion.spin;
    motion.velocity = where(dot(shift, shift) > MAX_SHIFT * MAX_SHIFT, (MAX_SHIFT / shift.length()) * motion.velocity,
                            motion.velocity);
    motion.spin = where(turn * turn > MAX_TURN * MAX_TURN, (MAX_TURN / absolute(turn)) * motion.spin, motion.spin);
    pose = {pose.centre + h * motion.velocity, pose.angle + h * motion.spin};
}

}  // namespace
}  // namespace widestep::box2d
