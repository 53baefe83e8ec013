// The equations of motion without the constraints: inertia, gravity, motors, springs, dampers and drag.
#pragma once

#include "tasks/planar/mechanics/equations.h"
#include "tasks/planar/mechanics/fluid.h"

namespace widestep::planar {
inline namespace {

// The parameters that every planar task has.
struct Physics {
    real gravity, mass[BODY_COUNT], friction_scale, damping_scale, gear_scale;
};

struct Controls {
    real values[MOTOR_COUNT];
    INLINE real& operator[](int k) { return values[k]; }
};

// MuJoCo fixes such a body's part of the mass matrix when it compiles the model, so a later change of mass is ignored.
constexpr bool is_lone_slider(int b) {
    for (Body body : BODIES)
        if (body.parent == b) return false;
    return !can_move(b, TURN);
}

// What stays the same through one step of the env. It also fills in the terms of the equations that do.
struct Mechanism {
    Vector gravity;
    real friction_scale;
    Joints damping, motor;
    Drag drag[HAS_FLUID ? BODY_COUNT : 1];

    INLINE Mechanism(const Physics& physics, const Controls& controls, Equations& equations) {
        gravity = {WORLD.sideways_gravity, WORLD.seen_from_above ? real(0.0) : -physics.gravity};
        friction_scale = physics.friction_scale;
        repeat<BODY_COUNT>([&](auto b) INLINED {
            constexpr Solid solid = SOLIDS[b];
            real mass = is_lone_slider(b) ? solid.mass : physics.mass[b];
            Inertia& inertia = equations.bodies.free[b].inertia;
            inertia.xx = inertia.yy = mass, inertia.xy = 0.0;
            inertia.tt = solid.moment + mass * squared_distance(solid.centre, {0, 0});
            if constexpr (HAS_FLUID) drag[b] = drag_of(solid, mass);
        });
        repeat<JOINT_COUNT>([&](auto j) INLINED {
            constexpr int k = motors_before(j);
            damping[j] = JOINTS[j].damping * physics.damping_scale;
            motor[j] = 0.0;
            equations.joints.free[j] = {JOINTS[j].armature, 0.0};
            if constexpr (JOINTS[j].gear != 0) {
                real control = clip(controls.values[k], -WORLD.largest_control, WORLD.largest_control);
                motor[j] = JOINTS[j].gear * physics.gear_scale * control;
            }
        });
    }
};

OUT_OF_LINE void write_free_motion(
    const Mechanism& mechanism, const Frames& frames, const Joints& qpos, const Joints& qvel,
    Equations& __restrict equations
) {
    Vector felt[BODY_COUNT];  // gravity at each origin, less the origin's centripetal acceleration
    repeat<BODY_COUNT>([&](auto index) INLINED {
        constexpr int b = index, parent = BODIES[b].parent;
        const Frame& frame = frames.of[b];
        if constexpr (parent == GROUND) felt[b] = mechanism.gravity;
        else felt[b] = felt[parent] + square(frames.of[parent].velocity.turn) * frame.arm;

        BodyTerms& terms = equations.bodies.free[b];
        real mass = terms.inertia.xx;
        Vector centre = frame.rotated(SOLIDS[b].centre), first_moment = mass * centre;
        Vector pull = mass * felt[b] + square(frame.velocity.turn) * first_moment;
        Spatial force = {pull.x, pull.y, cross(first_moment, felt[b])};
        if constexpr (HAS_FLUID) force = force + fluid_force(mechanism.drag[b], frame, centre);
        terms.inertia.xt = -first_moment.y, terms.inertia.yt = first_moment.x;
        terms.force = force;
    });
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        constexpr Joint joint = JOINTS[j];
        real torque = mechanism.motor[j];
        if constexpr (joint.damping != 0) torque = torque - mechanism.damping[j] * qvel[j];
        if constexpr (joint.stiffness != 0) torque = torque - joint.stiffness * qpos[j];
        if constexpr (!is_loose(joint)) equations.joints.free[j].torque = torque;
    });
}

}  // namespace
}  // namespace widestep::planar
