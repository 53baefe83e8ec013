// Hopper and Walker2d are both paid for moving forward, and for each step on which they stay healthy. The task T adds
// its Settings, and `is_healthy(s, settings)`.
#pragma once

#include "tasks/planar/task.h"

namespace widestep::planar {
inline namespace {

enum { ROOT_X, ROOT_Z, ROOT_ANGLE };

template <class T>
struct UprightTask : PlanarTask {
    struct Params {
        Physics physics;
        NAMED(real, forward_reward_weight, ctrl_cost_weight, healthy_reward, reset_noise_scale, survives_unhealthy);
    };

    struct Info {
        NAMED(real, x_position, z_distance_from_origin, x_velocity, reward_forward, reward_ctrl, reward_survive);
    };

    static INLINE State reset(const Params& p, const Options&, Random& random) {
        State s;
        s.qpos = near_start(random, p.reset_noise_scale);
        s.qvel = uniform_noise(random, p.reset_noise_scale);
        return s;
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<T> now) {
        Info& info = now.info;
        info.x_velocity = simulate(s, a, p, now).mean_velocity[ROOT_X];
        flag healthy = T::is_healthy(s, now.settings);
        info.reward_forward = p.forward_reward_weight * info.x_velocity;
        info.reward_ctrl = -p.ctrl_cost_weight * effort(a);
        info.reward_survive = zero_unless(healthy, p.healthy_reward);
        real reward = info.reward_forward + info.reward_survive + info.reward_ctrl;
        return StepResult(reward, unless(healthy, p.survives_unhealthy == 0.0));
    }

    static INLINE void report(const State& s, Info& info) {
        info.x_position = s.qpos[ROOT_X];
        info.z_distance_from_origin = s.qpos[ROOT_Z] - JOINTS[ROOT_Z].qpos0;
    }

    static INLINE Observation observe(const State& s, const Params&) {
        Observation seen = s;
        for (int j = 0; j < JOINT_COUNT; j++) seen.qvel[j] = clip(s.qvel[j], -10.0, 10.0);
        return seen;
    }

    static INLINE void draw(const State& s, const Params&, Scene& scene) { draw_on_floor(scene, s.qpos, s.qvel, 1.25); }
};

}  // namespace
}  // namespace widestep::planar
