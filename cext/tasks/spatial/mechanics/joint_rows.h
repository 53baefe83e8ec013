// Finds the constraints that act on single joints. The Jacobian of each is 1 on its joint, and its force has bounds:
//
//   dry friction    from -loss to loss, with aref = -damping qvel
//   a lower limit   from 0 up
//   an upper limit  from 0 down
//
// A row that a lane had in the last evaluation keeps its residual, as the solver's first guess.
#pragma once

#include <cmath>

#include "tasks/spatial/mechanics/constraints.h"

namespace widestep::spatial {
inline namespace {

INLINE void find_joint_friction(const Model& m, Data& d) {
    for (int k = 0; k < m.frictions.count; k++) {
        const Friction& friction = m.frictions[k];
        JointRow& row = d.friction_rows[k];
        real loss = d.parameters.frictionloss_scale * friction.loss;
        row.dof = friction.dof;
        row.D = zero_unless(d.running & (loss > 0.0), friction.D);
        row.aref = -friction.damping * d.evaluated_qvel[friction.dof];
        row.min_force = -loss, row.max_force = loss;
        if (d.evaluation == 1) row.residual = -row.aref;
        d.joint_rows[d.joint_row_count++] = &row;
    }
}

INLINE void find_joint_limits(const Model& m, Data& d) {
    for (int k = 0; k < m.limits.count; k++) {
        const Limit& limit = m.limits[k];
        real position = d.evaluated_qpos[m.dofs[limit.dof].qpos];
        real depth = maximum(limit.low - position, position - limit.high);
        flag reached = d.running & (depth > 0.0);
        if (!any_lane(reached)) continue;

        JointRow& row = d.limit_rows[k];
        const Softness& soft = m.softnesses[limit.softness];
        flag is_lower = position < limit.low, was_reached = row.evaluation == d.evaluation - 1 ? row.D > 0.0 : never();
        real inward = where(is_lower, 1.0, -1.0), impedance = impedance_at(soft, depth);
        row.dof = limit.dof, row.evaluation = d.evaluation;
        row.D = zero_unless(reached, impedance / ((1.0 - impedance) * limit.inverse_weight));
        real spring = soft.stiffness * impedance * depth * inward;
        row.aref = zero_unless(reached, spring - soft.damping * d.evaluated_qvel[limit.dof]);
        row.min_force = zero_if(is_lower, -INFINITY), row.max_force = zero_unless(is_lower, INFINITY);
        row.residual = where(was_reached, row.residual, -inward);
        d.joint_rows[d.joint_row_count++] = &row;
    }
}

OUT_OF_LINE void find_joint_rows(const Model& m, Data& d) {
    d.joint_row_count = 0;
    find_joint_friction(m, d);
    find_joint_limits(m, d);
}

// Gives each dof its armature and applied force, and adds its linearised rows: a row that sticks adds D to the inertia
// and D aref to the force, and any other adds its bound to the force.
OUT_OF_LINE void load_joints(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++)
        d.dofs[j].inertia = d.dof_constants[j].armature, d.dofs[j].force = d.qfrc_smooth[j];
    for (int k = 0; k < d.joint_row_count; k++) {
        const JointRow& row = *d.joint_rows[k];
        DofDynamics& dof = d.dofs[row.dof];
        flag sticks = sticks_at(row, row.residual);
        dof.inertia = dof.inertia + zero_unless(sticks, row.D);
        dof.force = dof.force + where(sticks, row.D * row.aref, force_at(row, row.residual));
    }
}

}  // namespace
}  // namespace widestep::spatial
