// Advances the state through time, as MuJoCo's Euler and RK4 integrators do.
#pragma once

#include "runtime/debug.h"
#include "tasks/planar/mechanics/solver.h"

namespace widestep::planar {
inline namespace {

INLINE Joints plus_scaled(const Joints& x, real scale, const Joints& rate) {
    Joints result;
    repeat<JOINT_COUNT>([&](auto j) INLINED { result[j] = x[j] + scale * rate[j]; });
    return result;
}

// Takes one time step h of semi-implicit Euler. It updates qvel, and returns the velocity by which qpos is to advance.
//
// As in MuJoCo, the joints' damping B is integrated implicitly. So in place of the acceleration a from the forward
// dynamics, the step uses the solution x of (M + h B) x = M a.
INLINE Joints euler_step(Solver& solver, const Joints& qpos, Joints& qvel) {
    constexpr double h = WORLD.timestep;
    solver.forward_dynamics(qpos, qvel);

    // Reuse the equations to find the correction a - x, which solves (M + h B) (a - x) = h B a.
    Equations& equations = solver.equations;
    Accelerations correction;
    equations.clear_additions();
    repeat<BODY_COUNT>([&](auto b) INLINED { equations.bodies.smooth[b].force = {0.0, 0.0, 0.0}; });
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        if constexpr (!is_unforced(JOINTS[j])) {
            real damper_inertia = h * solver.constants.damping[j];
            equations.joints.smooth[j].torque = 0.0;
            equations.joints.add(j, {damper_inertia, damper_inertia * solver.accelerations.joint[j]});
        }
    });
    solve(solver.frames, equations, correction);
    qvel = plus_scaled(qvel, h, plus_scaled(solver.accelerations.joint, -1.0, correction.joint));
    return qvel;
}

// Takes one time step h of the classic fourth-order Runge-Kutta method. It updates qvel, and returns the velocity by
// which qpos is to advance.
INLINE Joints runge_kutta_step(Solver& solver, const Joints& qpos, Joints& qvel) {
    constexpr double h = WORLD.timestep;
    static constexpr scalar STAGE_WEIGHT[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
    static constexpr scalar NEXT_TIME[] = {h / 2, h / 2, h, 0};  // The time at which the following stage is evaluated.
    Joints position = qpos, velocity = qvel, mean_velocity = {}, mean_acceleration = {};
#pragma GCC unroll 1
    for (int stage = 0; stage < 4; stage++) {
        solver.forward_dynamics(position, velocity);
        real stage_weight = STAGE_WEIGHT[stage], next_time = NEXT_TIME[stage];
        repeat<JOINT_COUNT>([&](auto j) INLINED {
            real acceleration = solver.accelerations.joint[j];
            mean_velocity[j] = mean_velocity[j] + stage_weight * velocity[j];
            mean_acceleration[j] = mean_acceleration[j] + stage_weight * acceleration;
            position[j] = qpos[j] + next_time * velocity[j];
            velocity[j] = qvel[j] + next_time * acceleration;
        });
    }
    qvel = plus_scaled(qvel, h, mean_acceleration);
    return mean_velocity;
}

// This is what a task may need besides the new state. As in Gymnasium, `frames` and `first_limit_force` come from the
// last evaluation of the dynamics, which was not quite at the new state.
struct LastEvaluation {
    Joints mean_velocity;  // Far from the origin, this is more precise than a difference of positions.
    Frames frames;
    real first_limit_force;  // The force that joint 0's limit exerts.
};

// Advances qpos and qvel by `count` time steps. If that is 0, it only evaluates the dynamics. No warm start is carried
// from one call to the next, so qpos and qvel are the whole state.
OUT_OF_LINE void integrate(
    Joints& qpos, Joints& qvel, const Controls& controls, const Physics& physics, int count, LastEvaluation& last
) {
    DEBUG_ASSERT(count >= 0, "time does not run backward");
    Solver solver(physics, controls);
    // The small moves are summed apart from qpos, which may be large enough to round them away.
    Joints position = qpos, displacement = {};
    if (count == 0) solver.forward_dynamics(qpos, qvel);
    for (int step = 0; step < count; step++) {
        Joints velocity;
        if constexpr (WORLD.integrator == EULER) velocity = euler_step(solver, position, qvel);
        else velocity = runge_kutta_step(solver, position, qvel);
        displacement = plus_scaled(displacement, WORLD.timestep, velocity);
        position = plus_scaled(qpos, 1.0, displacement);
    }
    real per_second = 1 / (WORLD.timestep * std::max(count, 1));
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        // Adding 0 turns -0 into 0. Otherwise the sign of a zero could depend on the other lanes.
        qpos[j] = position[j] + 0.0, qvel[j] = qvel[j] + 0.0;
        last.mean_velocity[j] = displacement[j] * per_second;
    });
    last.frames = solver.frames;
    last.first_limit_force = solver.limits.force(0, solver.accelerations);
}

}  // namespace
}  // namespace widestep::planar
