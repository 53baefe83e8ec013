// A humanoid (Tassa, Erez and Todorov, 2012), with the rewards of Gymnasium's Humanoid-v5 and HumanoidStandup-v5.
#pragma once

#include "tasks/spatial/task.h"

namespace widestep::spatial {
inline namespace {

struct HumanoidBody {
    template <class Params>
    static INLINE void start(const Model& m, Data& d, Random& random, const Params& p) {
        start_near_qpos0(m, d, random, p.reset_noise_scale);
        for (int j = 0; j < m.nv(); j++) d.qvel[j] = random.uniform(-p.reset_noise_scale, p.reset_noise_scale);
    }

    static INLINE Vector tracked_point(const Model&, const Data& d, const Settings&) { return d.subtree_com[0]; }

    static INLINE real contact_cost(const AfterPhysics& now, real weight) {
        const scalar* range = now.settings.contact_range;
        return clip(weight * now.contact_effort(-INFINITY, INFINITY), range[0], range[1]);
    }
};

// It runs along x without falling.
struct Humanoid : HumanoidBody {
    struct Params {
        NAMED(real, forward_reward_weight, ctrl_cost_weight, contact_cost_weight, healthy_reward, reset_noise_scale,
              survives_unhealthy);
    };

    struct Info {
        NAMED(real, x_position, y_position, distance_from_origin, x_velocity, y_velocity, reward_survive,
              reward_forward, reward_ctrl, reward_contact);
    };

    static INLINE StepResult step(const AfterPhysics& now, const Params& p, Info& info) {
        const scalar* healthy = now.settings.healthy_z_range;
        flag is_healthy = (healthy[0] < now.qpos[2]) & (now.qpos[2] < healthy[1]);
        info.x_velocity = now.x_velocity, info.y_velocity = now.y_velocity;
        info.reward_forward = p.forward_reward_weight * now.x_velocity;
        info.reward_survive = zero_unless(is_healthy, p.healthy_reward);
        info.reward_ctrl = -p.ctrl_cost_weight * now.effort;
        info.reward_contact = -contact_cost(now, p.contact_cost_weight);
        real reward = (info.reward_forward + info.reward_survive) + (info.reward_ctrl + info.reward_contact);
        return StepResult(reward, unless(is_healthy, p.survives_unhealthy == 0.0));
    }

    static INLINE void report(const Model&, const Vector& qpos, Info& info) {
        info.x_position = qpos.x, info.y_position = qpos.y;
        info.distance_from_origin = sqrt(square(qpos.x) + square(qpos.y));
    }
};

// It begins on its back, and is paid for the height of its torso.
struct HumanoidStandup : HumanoidBody {
    struct Params {
        NAMED(real, ctrl_cost_weight, impact_cost_weight, reset_noise_scale);
    };

    struct Info {
        NAMED(real, x_position, y_position, z_distance_from_origin, reward_linup, reward_quadctrl, reward_impact);
    };

    static INLINE StepResult step(const AfterPhysics& now, const Params& p, Info& info) {
        info.reward_linup = now.qpos[2] / now.m.option().timestep;
        info.reward_quadctrl = -p.ctrl_cost_weight * now.effort;
        info.reward_impact = -contact_cost(now, p.impact_cost_weight);
        return StepResult(info.reward_linup + info.reward_quadctrl + info.reward_impact + 1.0, never());
    }

    static INLINE void report(const Model& m, const Vector& qpos, Info& info) {
        info.x_position = qpos.x, info.y_position = qpos.y;
        info.z_distance_from_origin = qpos.z - m.coordinates[2].initial;
    }
};

}  // namespace
}  // namespace widestep::spatial
