// The equations of motion, and their solution by the articulated-body algorithm (R. Featherstone, "Rigid Body Dynamics
// Algorithms", 2008, chapter 7). It factors the mass matrix along the tree, without ever forming it.
#pragma once

#include "kinematics.h"

namespace widestep::planar {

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

// The accelerations that solve these equations minimise
//     the sum over bodies of  A' inertia A / 2 - force' A   plus the sum over joints of  armature a^2 / 2 - torque a.
// A body's A is the part of its acceleration that is linear in the joints' a. The rest is counted in its force.
struct Equations {
    Inertia inertia[BODY_COUNT];
    Spatial force[BODY_COUNT];
    Joints armature, torque;
};

struct Accelerations {
    Joints joint;
    Spatial body[BODY_COUNT];
};

// How a joint gives way: its acceleration is `free`, less `yield` times the acceleration of what it is mounted on.
struct Response {
    real free;
    Spatial yield;
};

// Leaves the inertia and the force as they are felt through a joint that frees component K.
template <int K>
INLINE Response pass_through_joint(Inertia& inertia, Spatial& force, real armature, real torque) {
    constexpr int I = (K + 1) % 3, J = (K + 2) % 3;
    real mobility = 1.0 / (inertia(K, K) + armature), push = force[K] + torque;
    Response response;
    Spatial& yield = response.yield;
    response.free = push * mobility;
    repeat<3>([&](auto k) INLINED {
        yield[k] = inertia(K, k) * mobility;
        force[k] = force[k] - yield[k] * push;
    });
    inertia(I, I) = inertia(I, I) - yield[I] * inertia(K, I);
    inertia(I, J) = inertia(I, J) - yield[I] * inertia(K, J);
    inertia(J, J) = inertia(J, J) - yield[J] * inertia(K, J);
    repeat<3>([&](auto k) INLINED { inertia(K, k) = yield[k] * armature; });
    return response;
}

OUT_OF_LINE void solve(const Frames& frames, const Equations& equations, Accelerations& __restrict result) {
    Inertia inertia[BODY_COUNT];
    Spatial force[BODY_COUNT];
    Response responses[JOINT_COUNT];

    repeat<BODY_COUNT>([&](auto from_last) INLINED {  // from the leaves in, each body takes on its children
        constexpr int b = BODY_COUNT - 1 - from_last;
        inertia[b] = equations.inertia[b], force[b] = equations.force[b];
        repeat<BODY_COUNT>([&](auto child) INLINED {
            if constexpr (BODIES[child].parent == b)
                inertia[b] = inertia[b] + inertia[child], force[b] = force[b] + force[child];
        });
        repeat<JOINT_COUNT>([&](auto from_last_joint) INLINED {
            constexpr int j = JOINT_COUNT - 1 - from_last_joint;
            if constexpr (JOINTS[j].body == b)
                responses[j] = pass_through_joint<freed_by(JOINTS[j])>(
                    inertia[b], force[b], equations.armature[j], directed(JOINTS[j].motion, equations.torque[j])
                );
        });
        if constexpr (!at_parents_origin(b)) {
            inertia[b] = inertia_from(frames.of[b].arm, inertia[b]);
            force[b] = force_from(frames.of[b].arm, force[b]);
        }
    });

    repeat<BODY_COUNT>([&](auto index) INLINED {  // from the roots out, each joint responds to its mount
        constexpr int b = index, parent = BODIES[b].parent;
        Spatial acceleration = {0.0, 0.0, 0.0};
        if constexpr (parent != GROUND) acceleration = result.body[parent];
        if constexpr (!at_parents_origin(b)) acceleration = motion_at(frames.of[b].arm, acceleration);
        each_joint_of<b>([&](auto joint) INLINED {
            constexpr int j = joint, freed = freed_by(JOINTS[j]);
            real own = responses[j].free;
            repeat<3>([&](auto k) INLINED {
                if constexpr (can_move(b, k, j)) own = own - responses[j].yield[k] * acceleration[k];
            });
            constexpr bool inherits = can_move(b, freed, j);
            acceleration[freed] = inherits ? acceleration[freed] + own : own;
            result.joint[j] = directed(JOINTS[j].motion, own);
        });
        result.body[b] = acceleration;
    });
}

// Leaves the inertias, to ask how the bodies respond to torques alone.
INLINE void clear_forces(Equations& equations) {
    repeat<BODY_COUNT>([&](auto b) INLINED { equations.force[b] = {0.0, 0.0, 0.0}; });
}

}  // namespace widestep::planar
