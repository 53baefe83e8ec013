// Solves the equations of motion by Featherstone's articulated-body algorithm, which factors the mass matrix along the
// tree without ever forming it.
#pragma once

#include "tasks/planar/mechanics/equations.h"

namespace widestep::planar {
inline namespace {

// A joint's acceleration is `uncoupled - coupling' A`, where A is the acceleration of whatever the joint is mounted on.
// In Featherstone's notation, the two members are u / D and U / D.
struct JointResponse {
    real uncoupled;
    Spatial coupling;
};

// Eliminates a joint's acceleration from its body's terms, which leaves them as they appear from the other side of the
// joint. Returns what is needed to recover that acceleration later.
template <int JOINT>
INLINE JointResponse eliminate_joint(BodyTerms& body, const JointTerms& own) {
    constexpr Joint joint = JOINTS[JOINT];
    constexpr int K = component_of(joint), I = (K + 1) % 3, J = (K + 2) % 3;  // The joint moves in component K.
    Inertia& inertia = body.inertia;
    Spatial& force = body.force;
    real joint_inertia = inertia(K, K), joint_force = force[K];
    if constexpr (!is_unforced(joint)) {
        joint_inertia = joint_inertia + own.armature;
        joint_force = joint_force + with_sign_of(joint.motion, own.torque);
    }
    real inverse_inertia = 1.0 / joint_inertia;
    JointResponse response;
    Spatial& coupling = response.coupling;
    response.uncoupled = joint_force * inverse_inertia;
    repeat<3>([&](auto k) INLINED {
        coupling[k] = inertia(K, k) * inverse_inertia;
        force[k] = force[k] - coupling[k] * joint_force;
    });
    inertia(I, I) = inertia(I, I) - coupling[I] * inertia(K, I);
    inertia(I, J) = inertia(I, J) - coupling[I] * inertia(K, J);
    inertia(J, J) = inertia(J, J) - coupling[J] * inertia(K, J);
    // The same subtraction in row K simplifies to this product, which avoids any cancellation.
    repeat<3>([&](auto k) INLINED { inertia(K, k) = coupling[k] * own.armature; });
    return response;
}

// Finds the accelerations that solve the equations, in one pass up the tree and one pass down.
OUT_OF_LINE void solve(const Frames& frames, const Equations& equations, Accelerations& __restrict result) {
    BodyTerms articulated[BODY_COUNT];  // The terms of each body and its descendants, as its parent sees them.
    JointResponse responses[JOINT_COUNT];

    // From the leaves inward, each body adds its children's terms to its own, and then eliminates its joints.
    repeat<BODY_COUNT>([&](auto from_last) INLINED {
        constexpr int b = BODY_COUNT - 1 - from_last;
        BodyTerms terms = equations.bodies[b];
        repeat<BODY_COUNT>([&](auto child) INLINED {
            if constexpr (BODIES[child].parent == b) terms = terms + articulated[child];
        });
        repeat<JOINT_COUNT>([&](auto from_last_joint) INLINED {
            constexpr int j = JOINT_COUNT - 1 - from_last_joint;
            if constexpr (JOINTS[j].body == b) responses[j] = eliminate_joint<j>(terms, equations.joints[j]);
        });
        if constexpr (at_parents_origin(b)) {
            articulated[b] = terms;
        } else {
            articulated[b] = {
                inertia_at_origin(frames.of[b].offset, terms.inertia),
                force_at_origin(frames.of[b].offset, terms.force),
            };
        }
    });

    // From the roots outward, each joint's acceleration follows from that of whatever it is mounted on.
    repeat<BODY_COUNT>([&](auto index) INLINED {
        constexpr int b = index, parent = BODIES[b].parent;
        Spatial acceleration = {0.0, 0.0, 0.0};
        if constexpr (parent != GROUND) acceleration = result.body[parent];
        if constexpr (!at_parents_origin(b)) acceleration = motion_at(frames.of[b].offset, acceleration);
        for_each_joint_of<b>([&](auto joint) INLINED {
            constexpr int j = joint, component = component_of(JOINTS[j]);
            real qacc = responses[j].uncoupled;
            repeat<3>([&](auto k) INLINED {
                if constexpr (can_move(b, k, j)) qacc = qacc - responses[j].coupling[k] * acceleration[k];
            });
            constexpr bool already_moves = can_move(b, component, j);
            acceleration[component] = already_moves ? acceleration[component] + qacc : qacc;
            result.joint[j] = with_sign_of(JOINTS[j].motion, qacc);
        });
        result.body[b] = acceleration;
    });
}

}  // namespace
}  // namespace widestep::planar
