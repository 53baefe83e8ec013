// Fills in the smooth dynamics, which is MuJoCo's name for the equations of motion without the constraints. Their
// terms are the inertia, the bias forces (gravity and centrifugal), the actuation, and the passive forces (springs,
// dampers and drag).
#pragma once

#include "tasks/planar/mechanics/equations.h"
#include "tasks/planar/mechanics/fluid.h"

namespace widestep::planar {
inline namespace {

// These are the parameters that every planar task has. PlanarTask::describe names them in the same order.
struct Physics {
    real gravity, mass[BODY_COUNT], friction_scale, damping_scale, gear_scale, mass_scale;
};

// This holds one action for each motor, and is MuJoCo's ctrl.
struct Controls {
    real values[MOTOR_COUNT];
    INLINE real& operator[](int k) { return values[k]; }
};

// Returns true if the body has no children and cannot rotate. MuJoCo fixes such a body's part of the inertia matrix
// when it compiles the model, so a later change of its mass is ignored, there and here.
constexpr bool is_lone_slider(int b) {
    for (Body body : BODIES)
        if (body.parent == b) return false;
    return !can_move(b, ANGULAR);
}

// These values stay the same through one step of the env. The constructor also fills in the terms of the equations that
// stay the same, and write_smooth_terms fills in the others.
struct StepConstants {
    Vector gravity;
    real friction_scale;
    Joints damping, motor;  // Each joint's damping coefficient, and the force of its motor.
    Drag drag[HAS_FLUID ? BODY_COUNT : 1];

    INLINE StepConstants(const Physics& physics, const Controls& controls, Equations& equations) {
        gravity = {WORLD.sideways_gravity, WORLD.seen_from_above ? real(0.0) : -physics.gravity};
        friction_scale = physics.friction_scale;
        repeat<BODY_COUNT>([&](auto b) INLINED {
            constexpr MassProperties solid = MASS_PROPERTIES[b];
            real mass = is_lone_slider(b) ? solid.mass : physics.mass_scale * physics.mass[b];
            Inertia& inertia = equations.bodies.smooth[b].inertia;
            inertia.xx = inertia.yy = mass, inertia.xy = 0.0;
            // As in MuJoCo, changing a body's mass does not change its moment of inertia about its centre.
            inertia.aa = solid.moment + mass * squared_distance(solid.centre, {0, 0});
            if constexpr (HAS_FLUID) drag[b] = drag_coefficients(solid, mass);
        });
        repeat<JOINT_COUNT>([&](auto j) INLINED {
            constexpr int k = motors_before(j);
            damping[j] = JOINTS[j].damping * physics.damping_scale;
            motor[j] = 0.0;
            equations.joints.smooth[j] = {JOINTS[j].armature, 0.0};
            if constexpr (JOINTS[j].gear != 0) {
                real control = clip(controls.values[k], -WORLD.max_control, WORLD.max_control);
                motor[j] = JOINTS[j].gear * physics.gear_scale * control;
            }
        });
    }
};

// Fills in the smooth terms that depend on the state.
OUT_OF_LINE void write_smooth_terms(
    const StepConstants& constants, const Frames& frames, const Joints& qpos, const Joints& qvel,
    Equations& __restrict equations
) {
    Vector apparent_gravity[BODY_COUNT];  // This is gravity, less the centripetal acceleration of each body's origin.
    repeat<BODY_COUNT>([&](auto index) INLINED {
        constexpr int b = index, parent = BODIES[b].parent;
        const Frame& frame = frames.of[b];
        if constexpr (parent == GROUND) apparent_gravity[b] = constants.gravity;
        else apparent_gravity[b] = apparent_gravity[parent] + square(frames.of[parent].velocity.angular) * frame.offset;

        BodyTerms& terms = equations.bodies.smooth[b];
        real mass = terms.inertia.xx;
        Vector centre = frame.rotated(MASS_PROPERTIES[b].centre), first_moment = mass * centre;
        Vector linear = mass * apparent_gravity[b] + square(frame.velocity.angular) * first_moment;
        Spatial force = {linear.x, linear.y, cross(first_moment, apparent_gravity[b])};
        if constexpr (HAS_FLUID) force = force + fluid_force(constants.drag[b], frame, centre);
        terms.inertia.xa = -first_moment.y, terms.inertia.ya = first_moment.x;
        terms.force = force;
    });
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        constexpr Joint joint = JOINTS[j];
        real torque = constants.motor[j];
        if constexpr (joint.damping != 0) torque = torque - constants.damping[j] * qvel[j];
        if constexpr (joint.stiffness != 0) torque = torque - joint.stiffness * qpos[j];
        if constexpr (!is_unforced(joint)) equations.joints.smooth[j].torque = torque;
    });
}

}  // namespace
}  // namespace widestep::planar
