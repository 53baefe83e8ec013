// Finds the constraints that act on single joints. The Jacobian of each is 1 on its joint, and its force has bounds:
//
//   dry friction    from -loss to loss, with aref = -damping qvel
//   a lower limit   from 0 up
//   an upper limit  from 0 down
//
// A row that a lane had in the last evaluation keeps its residual, as the solver's first guess. A limit corrects it
// for the change in aref.
#pragma once

#include <cmath>

#include "tasks/spatial/mechanics/constraints.h"

namespace widestep::spatial {
inline namespace {

INLINE void set_friction_row(const Data& d, const Friction& friction, JointRow& row, const real& loss,
                             const real& velocity) {
    row.dof = friction.dof;
    row.D = zero_unless(d.running & (loss > 0.0), friction.D);
    row.aref = -friction.damping * velocity;
    row.min_force = -loss, row.max_force = loss;
    if (d.evaluation == 1) row.residual = -row.aref;
}

// Returns false, and leaves the row alone, if no lane has reached the limit.
INLINE bool set_limit_row(const Model& m, const Data& d, const Limit& limit, JointRow& row, const real& position,
                          const real& velocity) {
    real depth = maximum(limit.low - position, position - limit.high);
    flag reached = d.running & (depth > 0.0);
    if (!any_lane(reached)) return false;

    const Softness& soft = m.softnesses[limit.softness];
    flag is_lower = position < limit.low, was_reached = row.evaluation == d.evaluation - 1 ? row.D > 0.0 : never();
    real inward = where(is_lower, 1.0, -1.0), impedance = impedance_at(soft, depth);
    row.dof = limit.dof, row.evaluation = d.evaluation;
    row.D = zero_unless(reached, impedance / ((1.0 - impedance) * limit.inverse_weight));
    real spring = soft.stiffness * impedance * depth * inward;
    real aref = zero_unless(reached, spring - soft.damping * velocity);
    // While a limit pushes, the acceleration follows a change of aref by a share that is about the impedance. The
    // rest of the change goes into the residual.
    real residual_share = 1.0 - zero_unless(inward * row.residual < 0.0, impedance);
    row.residual = where(was_reached, row.residual - residual_share * (aref - row.aref), -inward);
    row.aref = aref;
    row.min_force = zero_if(is_lower, -INFINITY), row.max_force = zero_unless(is_lower, INFINITY);
    return true;
}

OUT_OF_LINE void find_joint_rows(const Model& m, Data& d) {
    d.joint_row_count = 0;
    for (int k = 0; k < m.frictions.count; k++) {
        const Friction& friction = m.frictions[k];
        set_friction_row(d, friction, d.friction_rows[k], d.parameters.frictionloss_scale * friction.loss,
                         d.evaluated_qvel[friction.dof]);
        d.joint_rows[d.joint_row_count++] = d.friction_rows + k;
    }
    for (int k = 0; k < m.limits.count; k++) {
        const int dof = m.limits[k].dof;
        if (set_limit_row(m, d, m.limits[k], d.limit_rows[k], d.evaluated_qpos[m.dofs[dof].qpos],
                          d.evaluated_qvel[dof]))
            d.joint_rows[d.joint_row_count++] = d.limit_rows + k;
    }
}

// Gives each dof its armature and applied force, and adds its linearised rows: a row that sticks adds D to the inertia
// and D aref to the force, and any other adds its bound to the force. A coupled row that sticks is left to coupling.h.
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
    for (int k = 0; k < d.coupled_row_count; k++) {
        const CoupledRow& row = *d.coupled_rows[k];
        const real bound = zero_if(sticks_at(row, row.residual), force_at(row, row.residual));
        if (!any_lane(absolute(bound) > 0.0)) continue;
        for (int j = 0; j < m.nv(); j++) d.dofs[j].force = d.dofs[j].force + bound * row.jacobian[j];
    }
}

}  // namespace
}  // namespace widestep::spatial
