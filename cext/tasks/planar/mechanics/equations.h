// Defines the form in which the equations of motion are kept. MuJoCo writes them as M a + c = tau + J' f, where a is
// the joints' acceleration, and ' means the transpose. Here M is never formed. Instead each body and each joint has its
// own terms, and the solution is the a that minimises the sum of
//
//     A' inertia A / 2 - force' A     for each body, and
//     armature a^2 / 2 - torque a     for each joint.
//
// A body's A is the part of its spatial acceleration that is linear in a. The rest, which depends on the velocities, is
// counted in its force.
#pragma once

#include "runtime/debug.h"
#include "tasks/planar/mechanics/kinematics.h"

namespace widestep::planar {
inline namespace {

// A spatial inertia is the symmetric 3x3 matrix that maps an acceleration to the force that it needs. In the names of
// its entries, `a` stands for ANGULAR.
struct Inertia {
    real xx, xy, yy, xa, ya, aa;
    INLINE real& operator()(int i, int k) {
        return i == ANGULAR || k == ANGULAR ? (i == k ? aa : i == X || k == X ? xa : ya)
                                            : (i != k ? xy : i == X ? xx : yy);
    }
};

INLINE Inertia operator+(Inertia a, Inertia b) {
    return {a.xx + b.xx, a.xy + b.xy, a.yy + b.yy, a.xa + b.xa, a.ya + b.ya, a.aa + b.aa};
}

// Given an inertia about the point `lever`, returns it about the origin. This is the parallel-axis theorem.
INLINE Inertia inertia_at_origin(Vector lever, Inertia m) {
    real xa = m.xa + cross(lever, {m.xx, m.xy}), ya = m.ya + cross(lever, {m.xy, m.yy});
    return {m.xx, m.xy, m.yy, xa, ya, m.aa + cross(lever, {m.xa + xa, m.ya + ya})};
}

struct BodyTerms {
    Inertia inertia;
    Spatial force;
};

struct JointTerms {
    real armature, torque;  // For a slide joint, these are a mass and a force.
};

INLINE BodyTerms operator+(BodyTerms a, BodyTerms b) { return {a.inertia + b.inertia, a.force + b.force}; }
INLINE JointTerms operator+(JointTerms a, JointTerms b) { return {a.armature + b.armature, a.torque + b.torque}; }

// This holds the terms of all bodies or of all joints: those of the smooth dynamics, plus whatever constraints add.
// The solver replaces the additions on every iteration, and most terms have none. So each term is reached through a
// pointer, and only those with additions are ever copied.
template <class Terms, int COUNT>
class TermSums {
    Terms with_additions[COUNT];
    const Terms* current[COUNT];  // Each points into `smooth` or into `with_additions`.

public:
    Terms smooth[COUNT];  // The terms without any constraints.

    INLINE const Terms& operator[](int k) const { return *current[k]; }

    INLINE void add(int k, Terms terms) {
        DEBUG_ASSERT(0 <= k && k < COUNT, "the body or joint is in the model");
        DEBUG_ASSERT(current[k] == &smooth[k] || current[k] == &with_additions[k], "clear_additions was called first");
        with_additions[k] = *current[k] + terms, current[k] = &with_additions[k];
    }

    // Goes back to the smooth terms. This must also be called before the first `add` or `[]`.
    INLINE void clear_additions() {
        repeat<COUNT>([&](auto k) INLINED { current[k] = &smooth[k]; });
    }
};

struct Equations {
    TermSums<BodyTerms, BODY_COUNT> bodies;
    TermSums<JointTerms, JOINT_COUNT> joints;
    INLINE void clear_additions() { bodies.clear_additions(), joints.clear_additions(); }
};

// This is a solution of the equations.
struct Accelerations {
    Joints joint;              // This is a, which MuJoCo calls qacc.
    Spatial body[BODY_COUNT];  // This is each body's A.
};

}  // namespace
}  // namespace widestep::planar
