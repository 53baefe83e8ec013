// Moves the state through time, as MuJoCo's two integrators do.
#pragma once

#include "tasks/planar/mechanics/solver.h"

namespace widestep::planar {
inline namespace {

INLINE Joints plus(const Joints& x, real scale, const Joints& rate) {
    Joints result;
    repeat<JOINT_COUNT>([&](auto j) INLINED { result[j] = x[j] + scale * rate[j]; });
    return result;
}

// Semi-implicit Euler, with the dampers implicit too: (M + h damping) a' = M a. Returns the mean velocity.
INLINE Joints euler_step(Solver& solver, const Joints& qpos, Joints& qvel) {
    constexpr double h = WORLD.timestep;
    solver.accelerate(qpos, qvel);

    Equations& equations = solver.equations;  // of a - a', which solves (M + h damping) (a - a') = h damping a
    Accelerations lost;
    equations.take_back();
    repeat<BODY_COUNT>([&](auto b) INLINED { equations.bodies.free[b].force = {0.0, 0.0, 0.0}; });
    repeat<JOINT_COUNT>([&](auto j) INLINED {
        if constexpr (!is_loose(JOINTS[j])) {
            real resistance = h * solver.mechanism.damping[j];
            equations.joints.free[j].torque = 0.0;
            equations.joints.add(j, {resistance, resistance * solver.accelerations.joint[j]});
        }
    });
    solve(solver.frames, equations, lost);
    qvel = plus(qvel, h, plus(solver.accelerations.joint, -1.0, lost.joint));
    return qvel;
}

// The classic fourth-order method. Returns the mean velocity.
INLINE Joints runge_kutta_step(Solver& solver, const Joints& qpos, Joints& qvel) {
    constexpr double h = WORLD.timestep;
    static constexpr scalar SHARE[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6}, NEXT_TIME[] = {h / 2, h / 2, h, 0};
    Joints position = qpos, velocity = qvel, mean_velocity = {}, mean_acceleration = {};
#pragma GCC unroll 1
    for (int stage = 0; stage < 4; stage++) {
        solver.accelerate(position, velocity);
        real share = SHARE[stage], next_time = NEXT_TIME[stage];
        repeat<JOINT_COUNT>([&](auto j) INLINED {
            real acceleration = solver.accelerations.joint[j];
            mean_velocity[j] = mean_velocity[j] + share * velocity[j];
            mean_acceleration[j] = mean_acceleration[j] + share * acceleration;
            position[j] = qpos[j] + next_time * velocity[j];
            velocity[j] = qvel[j] + next_time * acceleration;
        });
    }
    qvel = plus(qvel, h, mean_acceleration);
    return mean_velocity;
}

// What a task may want to know besides the new state. As in Gymnasium, `frames` and `first_limit_force` are as the last
// evaluation of the dynamics left them, which is not quite at the new state.
struct LastEvaluation {
    Joints mean_velocity;  // far from the origin, this is more precise than a difference of positions
    Frames frames;
    real first_limit_force;  // on joint 0
};

// Takes `count` time steps. With none, it only evaluates the dynamics. The solver starts cold, so that qpos and qvel
// are the whole state.
OUT_OF_LINE void integrate(
    Joints& qpos, Joints& qvel, const Controls& controls, const Physics& physics, int count, LastEvaluation& last
) {
    Solver solver(physics, controls);
    Joints position = qpos, moved = {};
    if (count == 0) solver.accelerate(qpos, qvel);
    for (int step = 0; step < count; step++) {
        Joints velocity;
        if constexpr (WORLD.integrator == EULER) velocity = euler_step(solver, position, qvel);
        else velocity = runge_kutta_step(solver, position, qvel);
        moved = plus(moved, WORLD.timestep, velocity);
        position = plus(qpos, 1.0, moved);
    }
    real per_second = 1 / (WORLD.timestep * std::max(count, 1));
    repeat<JOINT_COUNT>([&](auto j) INLINED {  // adding 0 turns -0 into 0: a zero's sign may depend on other lanes
        qpos[j] = position[j] + 0.0, qvel[j] = qvel[j] + 0.0;
        last.mean_velocity[j] = moved[j] * per_second;
    });
    last.frames = solver.frames;
    last.first_limit_force = solver.limits.force(0, solver.accelerations);
}

}  // namespace
}  // namespace widestep::planar
