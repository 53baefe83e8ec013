// The equations of motion. The accelerations that solve them minimise the sum of
//     A' inertia A / 2 - force' A   for each body, and   armature a^2 / 2 - torque a   for each joint.
// A body's A is the part of its acceleration that is linear in the joints' a. The rest is counted in its force.
#pragma once

#include "tasks/planar/mechanics/kinematics.h"

namespace widestep::planar {
inline namespace {

// A symmetric 3x3 matrix, from an acceleration to the force that it takes. t stands for TURN.
struct Inertia {
    real xx, xy, yy, xt, yt, tt;
    INLINE real& operator()(int i, int k) {
        return i == TURN || k == TURN ? (i == k ? tt : i == X || k == X ? xt : yt) : i != k ? xy : i == X ? xx : yy;
    }
};

INLINE Inertia operator+(Inertia a, Inertia b) {
    return {a.xx + b.xx, a.xy + b.xy, a.yy + b.yy, a.xt + b.xt, a.yt + b.yt, a.tt + b.tt};
}

// What an inertia that sits at `lever` amounts to at the origin: the parallel-axis theorem.
INLINE Inertia inertia_from(Vector lever, Inertia m) {
    real xt = m.xt + cross(lever, {m.xx, m.xy}), yt = m.yt + cross(lever, {m.xy, m.yy});
    return {m.xx, m.xy, m.yy, xt, yt, m.tt + cross(lever, {m.xt + xt, m.yt + yt})};
}

struct BodyTerms {
    Inertia inertia;
    Spatial force;
};

struct JointTerms {
    real armature, torque;
};

INLINE BodyTerms operator+(BodyTerms a, BodyTerms b) { return {a.inertia + b.inertia, a.force + b.force}; }
INLINE JointTerms operator+(JointTerms a, JointTerms b) { return {a.armature + b.armature, a.torque + b.torque}; }

// The terms of free motion, and what constraints add to some of them. The solver takes those additions back and makes
// others several times a solution, so neither touches the terms that it leaves alone.
template <class Terms, int COUNT>
class Sums {
    Terms added_to[COUNT];
    const Terms* current[COUNT];

public:
    Terms free[COUNT];

    INLINE const Terms& operator[](int k) const { return *current[k]; }
    INLINE void add(int k, Terms terms) { added_to[k] = *current[k] + terms, current[k] = &added_to[k]; }
    INLINE void take_back() {
        repeat<COUNT>([&](auto k) INLINED { current[k] = &free[k]; });
    }
};

struct Equations {
    Sums<BodyTerms, BODY_COUNT> bodies;
    Sums<JointTerms, JOINT_COUNT> joints;
    INLINE void take_back() { bodies.take_back(), joints.take_back(); }
};

struct Accelerations {
    Joints joint;
    Spatial body[BODY_COUNT];
};

}  // namespace
}  // namespace widestep::planar
