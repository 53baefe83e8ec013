// An arm that pushes a cylinder over a table to a goal, with the reward of Gymnasium's Pusher-v5.
#pragma once

#include "tasks/spatial/task.h"

namespace widestep::spatial {
inline namespace {

struct Pusher {
    enum Bodies { FINGERTIP, OBJECT, GOAL };

    struct Params {
        NAMED(real, reward_near_weight, reward_dist_weight, reward_control_weight);
    };

    struct Info {
        NAMED(real, reward_dist, reward_ctrl, reward_near);
    };

    // The last four joints slide the object and then the goal. The object is drawn again while it is near the goal.
    static INLINE void start(const Model& m, Data& d, Random& random, const Params&) {
        constexpr int MAX_TRIES = 64;  // Each fails with a probability of 0.38.
        for (int k = 0; k < m.nq(); k++) d.qpos[k] = k < m.nq() - 4 ? m.coordinates[k].initial : 0;
        real &x = d.qpos[m.nq() - 4], &y = d.qpos[m.nq() - 3];
        flag is_near = negated(never());
        for (int tries = 0; tries < MAX_TRIES && any_lane(is_near); tries++) {
            x = where(is_near, random.uniform(-0.3, 0.0), x);
            y = where(is_near, random.uniform(-0.2, 0.2), y);
            is_near = sqrt(square(x) + square(y)) <= 0.17;
        }
        random.skip_to(2 * MAX_TRIES);  // A lane's later draws must not depend on its neighbours' tries.
        for (int j = 0; j < m.nv(); j++) d.qvel[j] = random.uniform(-0.005, 0.005);
        std::fill_n(d.qvel + m.nv() - 4, 4, real(0.0));
    }

    static INLINE Vector tracked_point(const Model&, const Data&, const Settings&) { return zero_vector(); }

    static INLINE StepResult step(const AfterPhysics& now, const Params& p, Info& info) {
        auto position = [&](Bodies body) { return body_position(now.m, now.d, now.settings.bodies[body]); };
        info.reward_near = -length(position(OBJECT) - position(FINGERTIP)) * p.reward_near_weight;
        info.reward_dist = -length(position(OBJECT) - position(GOAL)) * p.reward_dist_weight;
        info.reward_ctrl = -now.effort * p.reward_control_weight;
        return StepResult(info.reward_dist + info.reward_ctrl + info.reward_near, never());
    }

    static INLINE void report(const Model&, const Vector&, Info&) {}
};

}  // namespace
}  // namespace widestep::spatial
