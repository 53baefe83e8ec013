// Computes forward kinematics: the position and velocity of each body, from those of the joints.
//
// Throughout the mechanics, every vector is in the world's axes, and every moment is taken about the body's own origin.
// That keeps the numbers small enough for float32.
#pragma once

#include "runtime/debug.h"
#include "tasks/planar/mechanics/constants.h"

namespace widestep::planar {
inline namespace {

struct Vector {
    real x, y;
};

INLINE Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y}; }
INLINE Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y}; }
INLINE Vector operator*(real k, Vector a) { return {k * a.x, k * a.y}; }
INLINE real dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y; }
INLINE real cross(Vector a, Vector b) { return a.x * b.y - a.y * b.x; }

// A spatial vector is a velocity, an acceleration or a force, together with its angular part, which is anticlockwise.
struct Spatial {
    real x, y, angular;
    INLINE real& operator[](int k) { return k == X ? x : k == Y ? y : angular; }
    INLINE Vector linear() const { return {x, y}; }
};

INLINE Spatial operator+(Spatial a, Spatial b) { return {a.x + b.x, a.y + b.y, a.angular + b.angular}; }
INLINE Spatial operator*(real k, Spatial a) { return {k * a.x, k * a.y, k * a.angular}; }

// Given a rigid body's motion at one point, returns its motion at the point that is `lever` away.
INLINE Spatial motion_at(Vector lever, Spatial m) {
    return {m.x - m.angular * lever.y, m.y + m.angular * lever.x, m.angular};
}

// Returns the force and torque at the origin that are equivalent to those that act at `lever`.
INLINE Spatial force_at_origin(Vector lever, Spatial f) { return {f.x, f.y, f.angular + cross(lever, f.linear())}; }

// This holds one number for each joint, as qpos, qvel and qacc do.
struct Joints {
    real values[JOINT_COUNT];
    INLINE real& operator[](int j) { return values[j]; }
    INLINE const real& operator[](int j) const { return values[j]; }
};

// Converts between a joint's own sign convention and the anticlockwise one, in either direction.
INLINE real with_sign_of(Motion motion, real x) { return motion == CLOCKWISE ? -x : x; }

// Calls visit(j) for each joint of body B.
template <int B, class Visit>
INLINE void for_each_joint_of(Visit visit) {
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        if constexpr (JOINTS[j].body == B) visit(j);
    });
}

// A frame is the pose and the velocity of one body.
struct Frame {
    real cosine, sine;  // These are of the body's angle in the world.
    Vector offset;      // The vector from the parent's origin to this body's.
    Vector position;    // The position of the origin.
    Spatial velocity;   // The velocity at the origin.

    // Rotates a vector from the body's axes into the world's.
    INLINE Vector rotated(real x, real y) const { return {cosine * x - sine * y, sine * x + cosine * y}; }

    // Does the same for a vector that is known at compile time. It leaves out products with 0, which the rules of
    // floating point do not let the compiler drop.
    INLINE Vector rotated(Point p) const {
        if (p.x == 0 && p.y == 0) return {0.0, 0.0};
        if (p.x == 0) return {sine * -p.y, cosine * p.y};
        if (p.y == 0) return {cosine * p.x, sine * p.x};
        return rotated(p.x, p.y);
    }

    // Returns the world position of a point that is given in the body's frame.
    INLINE Vector locate(Point p) const { return p.x == 0 && p.y == 0 ? position : position + rotated(p); }
};

struct Frames {
    Frame of[BODY_COUNT];

    // Returns the world position of a point that is given in a body's frame.
    INLINE Vector locate(int body, double x, double y) const {
        DEBUG_ASSERT(0 <= body && body < BODY_COUNT, "the body is in the model, and is not the ground");
        return of[body].locate({x, y});
    }
};

// Fills in every body's frame, from the roots outward. The positions leave out any slide along x that has no limits:
// the dynamics do not depend on it, and it grows large enough to cost precision.
OUT_OF_LINE void forward_kinematics(const Joints& qpos, const Joints& qvel, Frames& __restrict frames) {
    real angles[BODY_COUNT];
    repeat<BODY_COUNT>([&](auto index) INLINED {
        constexpr int b = index;
        constexpr Body body = BODIES[b];
        static_assert(body.parent < b, "a parent comes before its children");
        Frame frame;
        if constexpr (body.parent == GROUND) {
            frame = {1.0, 0.0, {0.0, 0.0}, {body.origin.x, body.origin.y}, {0.0, 0.0, 0.0}};
            angles[b] = 0.0;
        } else {
            frame = frames.of[body.parent];
            frame.offset = frame.rotated(body.origin);
            frame.position = frame.position + frame.offset;
            frame.velocity = motion_at(frame.offset, frame.velocity);
            angles[b] = angles[body.parent];
        }
        for_each_joint_of<b>([&](auto j) INLINED {
            constexpr Joint joint = JOINTS[j];
            constexpr Component k = component_of(joint);
            static_assert(k == ANGULAR || body.parent == GROUND, "only a root may slide");
            constexpr bool already_moves = can_move(b, k, j);
            real speed = with_sign_of(joint.motion, qvel[j]), position = with_sign_of(joint.motion, qpos[j]);
            frame.velocity[k] = already_moves ? frame.velocity[k] + speed : speed;
            if constexpr (k == ANGULAR) {
                angles[b] = already_moves ? angles[b] + position : position;
                sincos(angles[b], frame.sine, frame.cosine);
            } else if constexpr (k == Y) {
                frame.position.y = frame.position.y + position;
            } else if constexpr (is_limited(joint)) {
                frame.position.x = frame.position.x + position;
            }
        });
        frames.of[b] = frame;
    });
}

}  // namespace
}  // namespace widestep::planar
