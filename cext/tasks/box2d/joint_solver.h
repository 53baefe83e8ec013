// Solves a hinge with a motor and a range, between the bodies A and B. With r for each one's lever to the pin:
//
//   the pin     keeps (vB + wB x rB) - (vA + wA x rA) at zero
//   the motor   brings wB - wA to its speed, with a limited impulse
//   a limit     keeps wB - wA at zero while its impulse pushes into the range, and is solved together with the pin
#pragma once

#include "tasks/box2d/contact_solver.h"

namespace widestep::box2d {
inline namespace {

// The anchors are in each body's own coordinates. The joint's angle is that of B against A, less `reference`.
struct Hinge {
    int a, b;
    Point anchor_a, anchor_b;
    float reference, low, high;
};

// This passes from step to step. `limit_side` is -1 at the lower limit, 1 at the upper one, and otherwise 0.
template <class T>
struct JointMemory {
    Vec<T> pin_impulse;
    T limit_impulse, motor_impulse, limit_side;
};

template <class T>
struct Motor {
    T speed, max_torque;
};

// This is a symmetric matrix of two rows.
template <class T>
struct PinMatrix {
    T xx, xy, yy, scale;

    INLINE PinMatrix() = default;
    INLINE PinMatrix(T xx, T xy, T yy) : xx(xx), xy(xy), yy(yy), scale(inverse_unless_zero(xx * yy - xy * xy)) {}
    INLINE Vec<T> solve(Vec<T> b) const { return {scale * (yy * b.x - xy * b.y), scale * (xx * b.y - xy * b.x)}; }
};

template <class T>
class JointSolver {
    struct Triple {
        T x, y, z;

        INLINE T dot(const Triple& t) const { return x * t.x + y * t.y + z * t.z; }
        INLINE Triple cross(const Triple& t) const { return {y * t.z - z * t.y, z * t.x - x * t.z, x * t.y - y * t.x}; }
    };

    Vec<T> lever_a, lever_b;
    PinMatrix<T> pin;
    Triple turning, minors;  // These are the third column of the whole matrix K, and the cross of its last two.
    T scale;  // This is -1 over the determinant of K.
    T speed, least_impulse, max_impulse, rotor_mass;
    Flag<T> is_at_limit;
    bool has_limit;

    static INLINE float motor_mass(const Part& a, const Part& b) { return 1 / (a.inverse_inertia + b.inverse_inertia); }

    static INLINE Vec<T> lever(const Part& part, const Rotation<T>& rotation, Point anchor) {
        return rotation.turn(in_all_lanes<T>(anchor - part.local_centre));
    }

    // Solves K x = -slip by Cramer's rule.
    INLINE Triple impulse_with_limit(const Triple& slip) const {
        const Triple first = {pin.xx, pin.xy, turning.x}, second = {pin.xy, pin.yy, turning.y};
        return {scale * slip.dot(minors), scale * first.dot(slip.cross(turning)),
                scale * first.dot(second.cross(slip))};
    }

    static INLINE void apply_pair(const Part& a, const Part& b, Motion<T>& motion_a, Motion<T>& motion_b,
                                  Vec<T> impulse, T about_a, T about_b) {
        motion_a.velocity -= a.inverse_mass * impulse, motion_a.spin = motion_a.spin - a.inverse_inertia * about_a;
        apply(b, motion_b, impulse, about_b);
    }

public:
    JointMemory<T> memory;

    // Sets up the step, and applies the last step's impulses again as a first guess.
    OUT_OF_LINE void prepare(const Hinge& hinge, const Part* parts, const Pose<T>* poses, const Frame<T>* frames,
                             Motion<T>* motions, const Motor<T>& motor) {
        const Part &a = parts[hinge.a], &b = parts[hinge.b];
        const float inverse_mass = a.inverse_mass + b.inverse_mass, ia = a.inverse_inertia, ib = b.inverse_inertia;
        const Vec<T> ra = lever_a = lever(a, frames[hinge.a].rotation, hinge.anchor_a),
                     rb = lever_b = lever(b, frames[hinge.b].rotation, hinge.anchor_b);
        pin = {inverse_mass + ra.y * ra.y * ia + rb.y * rb.y * ib, -ra.y * ra.x * ia - rb.y * rb.x * ib,
               inverse_mass + ra.x * ra.x * ia + rb.x * rb.x * ib};
        turning = {-ra.y * ia - rb.y * ib, ra.x * ia + rb.x * ib, ia + ib};
        minors = Triple{pin.xy, pin.yy, turning.y}.cross(turning);
        scale = -inverse_unless_zero(Triple{pin.xx, pin.xy, turning.x}.dot(minors));
        speed = motor.speed, max_impulse = TIME_STEP * motor.max_torque, least_impulse = -max_impulse;
        rotor_mass = motor_mass(a, b);

        const T angle = poses[hinge.b].angle - poses[hinge.a].angle - hinge.reference;
        const T side = where(angle <= hinge.low, T(-1.0f), zero_unless(angle >= hinge.high, T(1.0f)));
        memory.limit_impulse = zero_unless(side * memory.limit_side > 0.0f, memory.limit_impulse);
        memory.limit_side = side, is_at_limit = absolute(side) > 0.0f, has_limit = any(is_at_limit);
        auto about = [&](Vec<T> r)
                         INLINED { return cross(r, memory.pin_impulse) + memory.motor_impulse + memory.limit_impulse; };
        apply_pair(a, b, motions[hinge.a], motions[hinge.b], memory.pin_impulse, about(ra), about(rb));
    }

    INLINE void solve_velocity(const Part& a, const Part& b, Motion<T>& motion_a, Motion<T>& motion_b) {
        const T total = clamp(memory.motor_impulse - rotor_mass * (motion_b.spin - motion_a.spin - speed),
                              least_impulse, max_impulse);
        // A motor that stays at its full torque adds nothing, and the CPU then need not wait for it.
        if (!all(total == memory.motor_impulse)) {
            const T driven = total - memory.motor_impulse;
            memory.motor_impulse = total;
            motion_a.spin = motion_a.spin - a.inverse_inertia * driven;
            motion_b.spin = motion_b.spin + b.inverse_inertia * driven;
        }

        const Vec<T> slip = motion_b.at(lever_b) - motion_a.velocity - motion_a.spin * lever_a.to_the_left();
        if (!has_limit) {
            const Vec<T> impulse = pin.solve(-slip);
            memory.pin_impulse += impulse;
            return apply_pair(a, b, motion_a, motion_b, impulse, cross(lever_a, impulse), cross(lever_b, impulse));
        }
        // A limit that would have to pull lets go, and the pin is then solved alone.
        const Triple held = impulse_with_limit({slip.x, slip.y, motion_b.spin - motion_a.spin});
        const Flag<T> holds =
            is_at_limit & (memory.limit_side * (memory.limit_impulse + held.z) <= 0.0f);
        Vec<T> impulse = {held.x, held.y};
        T twist = held.z;
        if (!all(holds)) {
            const Vec<T> released = pin.solve(memory.limit_impulse * Vec<T>{turning.x, turning.y} - slip);
            impulse = where<T>(holds, impulse, released), twist = where(holds, twist, -memory.limit_impulse);
        }
        memory.pin_impulse += impulse, memory.limit_impulse = memory.limit_impulse + twist;
        apply_pair(a, b, motion_a, motion_b, impulse, cross(lever_a, impulse) + twist, cross(lever_b, impulse) + twist);
    }

    // Turns the bodies back into the range, and then moves them onto the pin. Returns whether both errors were small.
    OUT_OF_LINE Flag<T> solve_position(const Hinge& hinge, const Part* parts, Pose<T>* poses) const {
        constexpr float MAX_CORRECTION = 8.0f / 180.0f * HALF_TURN;
        const Part &a = parts[hinge.a], &b = parts[hinge.b];
        const float inverse_mass = a.inverse_mass + b.inverse_mass, ia = a.inverse_inertia, ib = b.inverse_inertia;
        Pose<T> &pose_a = poses[hinge.a], &pose_b = poses[hinge.b];
        const T side = memory.limit_side, angle = pose_b.angle - pose_a.angle - hinge.reference;
        const T beyond = side * (angle - where(side < 0.0f, T(hinge.low), T(hinge.high)));
        const T twist = -motor_mass(a, b) * (side * clamp<T>(beyond - ANGULAR_SLOP, 0.0f, MAX_CORRECTION));
        pose_a.angle = pose_a.angle - ia * twist, pose_b.angle = pose_b.angle + ib * twist;

        const Vec<T> ra = lever(a, rotation_by(pose_a.angle), hinge.anchor_a),
                     rb = lever(b, rotation_by(pose_b.angle), hinge.anchor_b);
        const Vec<T> apart = pose_b.centre + rb - pose_a.centre - ra;
        const PinMatrix<T> K = {inverse_mass + ia * ra.y * ra.y + ib * rb.y * rb.y,
                                -ia * ra.x * ra.y - ib * rb.x * rb.y,
                                inverse_mass + ia * ra.x * ra.x + ib * rb.x * rb.x};
        const Vec<T> push = -K.solve(apart);
        pose_a.centre -= a.inverse_mass * push, pose_a.angle = pose_a.angle - ia * cross(ra, push);
        pose_b.centre += b.inverse_mass * push, pose_b.angle = pose_b.angle + ib * cross(rb, push);
        return (apart.length() <= LINEAR_SLOP) & (beyond <= ANGULAR_SLOP);
    }
};

}  // namespace
}  // namespace widestep::box2d
