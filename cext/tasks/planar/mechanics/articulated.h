// Solves the equations of motion by Featherstone's articulated-body algorithm, which factors the mass matrix along the
// tree without ever forming it.
#pragma once

#include "tasks/planar/mechanics/equations.h"

namespace widestep::planar {
inline namespace {

// How a joint gives way: its acceleration is `free`, less `yield` times the acceleration of what it is mounted on.
struct Response {
    real free;
    Spatial yield;
};

// Leaves a body's terms as they are felt through one of its joints.
template <int JOINT>
INLINE Response pass_through(BodyTerms& body, const JointTerms& own) {
    constexpr Joint joint = JOINTS[JOINT];
    constexpr int K = freed_by(joint), I = (K + 1) % 3, J = (K + 2) % 3;
    Inertia& inertia = body.inertia;
    Spatial& force = body.force;
    real resistance = inertia(K, K), push = force[K];
    if constexpr (!is_loose(joint))
        resistance = resistance + own.armature, push = push + directed(joint.motion, own.torque);
    real mobility = 1.0 / resistance;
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
    repeat<3>([&](auto k) INLINED { inertia(K, k) = yield[k] * own.armature; });
    return response;
}

OUT_OF_LINE void solve(const Frames& frames, const Equations& equations, Accelerations& __restrict result) {
    BodyTerms felt[BODY_COUNT];  // by each body's parent, of the body and all that it carries
    Response responses[JOINT_COUNT];

    repeat<BODY_COUNT>([&](auto from_last) INLINED {  // from the leaves in, each body takes on its children
        constexpr int b = BODY_COUNT - 1 - from_last;
        BodyTerms terms = equations.bodies[b];
        repeat<BODY_COUNT>([&](auto child) INLINED {
            if constexpr (BODIES[child].parent == b) terms = terms + felt[child];
        });
        repeat<JOINT_COUNT>([&](auto from_last_joint) INLINED {
            constexpr int j = JOINT_COUNT - 1 - from_last_joint;
            if constexpr (JOINTS[j].body == b) responses[j] = pass_through<j>(terms, equations.joints[j]);
        });
        if constexpr (at_parents_origin(b)) felt[b] = terms;
        else felt[b] = {inertia_from(frames.of[b].arm, terms.inertia), force_from(frames.of[b].arm, terms.force)};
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

}  // namespace
}  // namespace widestep::planar
