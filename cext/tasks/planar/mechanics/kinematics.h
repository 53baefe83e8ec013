// Where the bodies are, and how fast they move. Every vector is in the world's axes, and every moment is about the
// body's own origin, which keeps the numbers small enough for float32.
#pragma once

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

// A velocity, an acceleration or a force, with its angular part.
struct Spatial {
    real x, y, turn;
    INLINE real& operator[](int k) { return k == X ? x : k == Y ? y : turn; }
    INLINE Vector linear() const { return {x, y}; }
};

INLINE Spatial operator+(Spatial a, Spatial b) { return {a.x + b.x, a.y + b.y, a.turn + b.turn}; }
INLINE Spatial operator*(real k, Spatial a) { return {k * a.x, k * a.y, k * a.turn}; }

// The same motion, at a point `lever` from where it was measured.
INLINE Spatial motion_at(Vector lever, Spatial m) { return {m.x - m.turn * lever.y, m.y + m.turn * lever.x, m.turn}; }

// What a force that acts at `lever` amounts to at the origin.
INLINE Spatial force_from(Vector lever, Spatial f) { return {f.x, f.y, f.turn + cross(lever, f.linear())}; }

// One number for each joint.
struct Joints {
    real values[JOINT_COUNT];
    INLINE real& operator[](int j) { return values[j]; }
    INLINE const real& operator[](int j) const { return values[j]; }
};

// Between a joint's own direction and the anticlockwise one, either way.
INLINE real directed(Motion motion, real x) { return motion == CLOCKWISE ? -x : x; }

// Calls visit(j) for each joint of body B.
template <int B, class Visit>
INLINE void each_joint_of(Visit visit) {
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        if constexpr (JOINTS[j].body == B) visit(j);
    });
}

struct Frame {
    real cosine, sine;
    Vector arm;  // from the parent's origin to this body's
    Vector position;
    Spatial velocity;

    INLINE Vector rotated(real x, real y) const { return {cosine * x - sine * y, sine * x + cosine * y}; }

    // For a point known at compile time. The compiler may not drop a product with 0 by itself.
    INLINE Vector rotated(Point p) const {
        if (p.x == 0 && p.y == 0) return {0.0, 0.0};
        if (p.x == 0) return {sine * -p.y, cosine * p.y};
        if (p.y == 0) return {cosine * p.x, sine * p.x};
        return rotated(p.x, p.y);
    }

    INLINE Vector locate(Point p) const { return p.x == 0 && p.y == 0 ? position : position + rotated(p); }
};

struct Frames {
    Frame of[BODY_COUNT];
    INLINE Vector locate(int body, double x, double y) const { return of[body].locate({x, y}); }
};

// Positions leave out a slide along x that has no limits: nothing depends on it, and it grows large.
OUT_OF_LINE void place_bodies(const Joints& qpos, const Joints& qvel, Frames& __restrict frames) {
    real angles[BODY_COUNT];
    repeat<BODY_COUNT>([&](auto index) INLINED {
        constexpr int b = index;
        constexpr Body body = BODIES[b];
        Frame frame;
        if constexpr (body.parent == GROUND) {
            frame = {1.0, 0.0, {0.0, 0.0}, {body.origin.x, body.origin.y}, {0.0, 0.0, 0.0}};
            angles[b] = 0.0;
        } else {
            frame = frames.of[body.parent];
            frame.arm = frame.rotated(body.origin);
            frame.position = frame.position + frame.arm;
            frame.velocity = motion_at(frame.arm, frame.velocity);
            angles[b] = angles[body.parent];
        }
        each_joint_of<b>([&](auto j) INLINED {
            constexpr Joint joint = JOINTS[j];
            constexpr Component k = freed_by(joint);
            constexpr bool inherits = can_move(b, k, j);
            real speed = directed(joint.motion, qvel[j]), place = directed(joint.motion, qpos[j]);
            frame.velocity[k] = inherits ? frame.velocity[k] + speed : speed;
            if constexpr (k == TURN) {
                angles[b] = inherits ? angles[b] + place : place;
                sincos(angles[b], frame.sine, frame.cosine);
            } else if constexpr (k == Y) {
                frame.position.y = frame.position.y + place;
            } else if constexpr (is_limited(joint)) {
                frame.position.x = frame.position.x + place;
            }
        });
        frames.of[b] = frame;
    });
}

}  // namespace
}  // namespace widestep::planar
