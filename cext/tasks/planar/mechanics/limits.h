// Implements the joint limits. A joint has one row, for whichever of its two limits is nearer. constraints.h explains
// the terms and the methods.
#pragma once

#include "tasks/planar/mechanics/constraints.h"

namespace widestep::planar {
inline namespace {

class Limits {
    struct Row {
        real jacobian;  // The row's only entry, which is 1 at the lower limit and -1 at the upper.
        real D, aref;
        flag in_margin, satisfied;
    };

    struct Limit {
        scalar low, high;  // The joint's range, narrowed by its margin.
        scalar inverse_weight;
    };

    static constexpr auto LIMITS = [] {
        std::array<Limit, JOINT_COUNT> limits = {};
        for (int j = 0; j < JOINT_COUNT; j++) {
            Range range = JOINTS[j].range;
            limits[j] = {
                scalar(range.low + range.margin), scalar(range.high - range.margin), scalar(INVERSE_MASS_MATRIX[j][j]),
            };
        }
        return limits;
    }();

    Row rows[JOINT_COUNT];
    SetBits reached;  // The joints that are at a limit in some lane. Only their rows are filled in.

    // Returns how far joint j is inside the margin of its nearer limit. The result is negative if it is outside.
    static INLINE real depth_of(int j, real position) {
        return maximum(LIMITS[j].low - position, position - LIMITS[j].high);
    }

public:
    INLINE void find(const Joints& qpos, const Joints& qvel) {
        SetBits reached_before = std::exchange(reached, {});
        repeat<JOINT_COUNT>([&](auto j) INLINED {
            if constexpr (is_limited(JOINTS[j])) reached.bits |= any_lane(depth_of(j, qpos[j]) > 0.0) << j;
        });
        for (int j : reached) {
            DEBUG_ASSERT(j < JOINT_COUNT && is_limited(JOINTS[j]), "only a joint with limits has a row");
            Row& row = rows[j];
            real depth = depth_of(j, qpos[j]);
            SoftConstraint soft = soft_constraint(WORLD.limit_impedance, depth, LIMITS[j].inverse_weight);
            row.jacobian = where(qpos[j] < LIMITS[j].low, 1.0, -1.0);
            row.D = soft.D;
            row.aref = soft.spring - soft.damping * (row.jacobian * qvel[j]);
            row.in_margin = depth > 0.0;
            row.satisfied = reached_before.has(j) ? row.satisfied & row.in_margin : never();
        }
    }

    INLINE void update_active_set(const Accelerations& a, ActiveSetUpdate& update) {
        for (int j : reached)
            update.check_row(rows[j].satisfied, rows[j].in_margin, rows[j].jacobian * a.joint[j] - rows[j].aref);
    }

    INLINE void add_to(Equations& equations) const {
        for (int j : reached) {
            real D = zero_if(rows[j].satisfied, rows[j].D);
            equations.joints.add(j, {D, D * rows[j].aref * rows[j].jacobian});
        }
    }

    // Returns the force that the limit exerts on joint j, which is its part of MuJoCo's qfrc_constraint.
    INLINE real force(int j, const Accelerations& a) const {
        if (!reached.has(j)) return 0.0;
        const Row& row = rows[j];
        // Adding 0 turns -0 into 0, so that the result does not depend on whether another lane is at the limit.
        return zero_if(row.satisfied, row.D * (row.aref * row.jacobian - a.joint[j])) + 0.0;
    }
};

}  // namespace
}  // namespace widestep::planar
