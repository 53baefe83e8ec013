// The limits of the joints: one row each, for whichever end is nearer.
#pragma once

#include "tasks/planar/mechanics/softness.h"

namespace widestep::planar {
inline namespace {

class Limits {
    struct Row {
        real inward;  // J: 1 at the lower limit, and -1 at the upper
        real weight, target;
        flag violated, slack;
    };

    struct Stops {
        scalar low, high, mobility;
    };

    static constexpr auto STOPS = [] {
        std::array<Stops, JOINT_COUNT> stops = {};
        for (int j = 0; j < JOINT_COUNT; j++) {
            Range range = JOINTS[j].range;
            stops[j] = {scalar(range.low + range.margin), scalar(range.high - range.margin), scalar(MOBILITY[j][j])};
        }
        return stops;
    }();

    Row rows[JOINT_COUNT];
    SetBits reached;  // the joints that are at a limit in some lane; only their rows are filled in

    static INLINE real depth_of(int j, real position) {
        return maximum(STOPS[j].low - position, position - STOPS[j].high);
    }

public:
    INLINE void find(const Joints& qpos, const Joints& qvel) {
        SetBits before = std::exchange(reached, {});
        repeat<JOINT_COUNT>([&](auto j) INLINED {
            if constexpr (is_limited(JOINTS[j])) reached.bits |= any_lane(depth_of(j, qpos[j]) > 0.0) << j;
        });
        for (int j : reached) {
            Row& row = rows[j];
            real depth = depth_of(j, qpos[j]);
            Softness soft = soften(WORLD.limit_impedance, depth, STOPS[j].mobility);
            row.inward = where(qpos[j] < STOPS[j].low, 1.0, -1.0);
            row.weight = soft.weight;
            row.target = soft.restoring - soft.damping * (row.inward * qvel[j]);
            row.violated = depth > 0.0;
            row.slack = before.has(j) ? row.slack & row.violated : never();
        }
    }

    INLINE void review(const Accelerations& a, Review& judge) {
        for (int j : reached) judge(rows[j].slack, rows[j].violated, rows[j].inward * a.joint[j] - rows[j].target);
    }

    INLINE void add_to(Equations& equations) const {
        for (int j : reached) {
            real weight = zero_if(rows[j].slack, rows[j].weight);
            equations.joints.add(j, {weight, weight * rows[j].target * rows[j].inward});
        }
    }

    // What the limit exerts on joint j.
    INLINE real force(int j, const Accelerations& a) const {
        if (!reached.has(j)) return 0.0;
        const Row& row = rows[j];
        return zero_if(row.slack, row.weight * (row.target * row.inward - a.joint[j])) + 0.0;  // never -0
    }
};

}  // namespace
}  // namespace widestep::planar
