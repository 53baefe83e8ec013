// A quadruped that runs along x (Schulman and others, 2015), with the reward of Gymnasium's Ant-v5.
#pragma once

#include "tasks/spatial/task.h"

namespace widestep::spatial {
inline namespace {

struct Ant {
    struct Params {
        NAMED(real, forward_reward_weight, ctrl_cost_weight, contact_cost_weight, healthy_reward, reset_noise_scale,
              survives_unhealthy);
    };

    struct Info {
        NAMED(real, x_position, y_position, distance_from_origin, x_velocity, y_velocity, reward_forward, reward_ctrl,
              reward_contact, reward_survive);
    };

    static INLINE void start(const Model& m, Data& d, Random& random, const Params& p) {
        start_near_qpos0(m, d, random, p.reset_noise_scale);
        for (int j = 0; j < m.nv(); j++) d.qvel[j] = p.reset_noise_scale * random.normal();
    }

    static INLINE Vector tracked_point(const Model& m, const Data& d, const Settings& settings) {
        return body_position(m, d, settings.bodies[0]);
    }

    static INLINE StepResult step(const AfterPhysics& now, const Params& p, Info& info) {
        const Settings& s = now.settings;
        flag is_healthy = (s.healthy_z_range[0] <= now.qpos[2]) & (now.qpos[2] <= s.healthy_z_range[1]);
        info.x_velocity = now.x_velocity, info.y_velocity = now.y_velocity;
        info.reward_forward = p.forward_reward_weight * now.x_velocity;
        info.reward_survive = zero_unless(is_healthy, p.healthy_reward);
        info.reward_ctrl = -p.ctrl_cost_weight * now.effort;
        info.reward_contact = -p.contact_cost_weight * now.contact_effort(s.contact_range[0], s.contact_range[1]);
        real reward = (info.reward_forward + info.reward_survive) + (info.reward_ctrl + info.reward_contact);
        return StepResult(reward, unless(is_healthy, p.survives_unhealthy == 0.0));
    }

    static INLINE void report(const Model&, const Vector& qpos, Info& info) {
        info.x_position = qpos.x, info.y_position = qpos.y;
        info.distance_from_origin = sqrt(square(qpos.x) + square(qpos.y));
    }
};

}  // namespace
}  // namespace widestep::spatial
