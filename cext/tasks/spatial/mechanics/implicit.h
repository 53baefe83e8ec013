// Makes a step implicit in the velocities, which keeps stiff damping stable. With h for the time step, and B for the
// negative derivative of the joints' forces by their velocities, the step uses the acceleration
//
//   (M + h B)^-1 M qacc  =  qacc - (M + h B)^-1 h B qacc
//
// Euler's B is the joints' damping. That of implicitfast also has the actuators' terms, and for a free body without any
// further joint, the derivative of its gyroscopic force.
#pragma once

#include "tasks/spatial/mechanics/articulated.h"
#include "tasks/spatial/mechanics/forces.h"

namespace widestep::spatial {
inline namespace {

// An actuator does not respond to its velocity while its own force, or the sum of those on its joint, is at a bound.
INLINE void add_actuator_damping(const Model& m, const Data& d, real* B) {
    for (int k = 0; k < m.nu(); k++) {
        const Actuator& a = m.actuators[k];
        const Dof& dof = m.dofs[a.dof];
        flag responds = (a.min_force < d.actuator_force[k]) & (d.actuator_force[k] < a.max_force)
                        & (dof.min_force < d.qfrc_actuator[a.dof]) & (d.qfrc_actuator[a.dof] < dof.max_force);
        real slope = a.bias[2] + a.gain[2] * clipped_control(m, d, k);
        B[a.dof] = B[a.dof] - zero_unless(responds, square(d.parameters.gear_scale * a.gear) * slope);
    }
}

// Solves a lone free body's six equations directly, since the gyroscopic derivative makes them unsymmetric. It writes
// the change in the body's accelerations.
OUT_OF_LINE void solve_lone_body(const Model& m, const Data& d, int l, const real* B, real* change) {
    const int first = m.links[l].first_dof;
    const Inertia& inertia = d.links[l].inertia;
    const Vector& spin = d.frames[l].velocity.angular;
    const real h = m.option().timestep;
    real A[6][6];
    std::fill_n(change, 6, real(0.0));
    for (int j = 0; j < 6; j++) {
        const Vector &axis = d.dofs[first + j].axis, turn = j < 3 ? zero_vector() : axis;
        Spatial gyroscopic = h * Spatial{
            cross(turn, inertia.rotational * spin) + cross(spin, inertia.rotational * turn),
            cross(turn, cross(spin, inertia.moment)) + cross(spin, cross(turn, inertia.moment)),
        };
        Spatial inertial = inertia * Spatial{turn, j < 3 ? axis : zero_vector()};
        for (int i = 0; i < 6; i++) {
            const Vector& row_axis = d.dofs[first + i].axis;
            auto part = [&](const Spatial& f) INLINED { return dot(row_axis, i < 3 ? f.linear : f.angular); };
            real added = i == j ? part(gyroscopic) + h * B[first + j] : part(gyroscopic);
            A[i][j] = part(inertial) + (i == j ? added + d.dof_constants[first + j].armature : added);
            change[i] = change[i] - added * d.qacc[first + j];
        }
    }
    for (int j = 0; j < 6; j++)
        for (int i = 0; i < 6; i++) {
            if (i == j) continue;
            real factor = A[i][j] / A[j][j];
            for (int k = j + 1; k < 6; k++) A[i][k] = A[i][k] - factor * A[j][k];
            change[i] = change[i] - factor * change[j];
        }
    for (int j = 0; j < 6; j++) change[j] = change[j] / A[j][j];
}

// Replaces qacc with the implicit acceleration. `B` and `change` are scratch memory with an entry for each dof.
OUT_OF_LINE void make_implicit(const Model& m, Data& d, real* B, real* change) {
    const bool is_fast = m.option().integrator == IMPLICIT_FAST;
    for (int j = 0; j < m.nv(); j++) B[j] = d.dof_constants[j].damping;
    if (is_fast) add_actuator_damping(m, d, B);
    for (int j = 0; j < m.nv(); j++) {
        real added = m.option().timestep * B[j];
        d.dofs[j].inertia = d.dof_constants[j].armature + added, d.dofs[j].force = -(added * d.qacc[j]);
    }
    mark_all_limbs(m, d);
    inward_pass(m, d, false);
    copy_free_forces(m, d, change);
    outward_pass(m, d, change);
    for (int l = 1; is_fast && l < m.links.count; l++)
        if (m.links[l].is_free && m.links[l].end_link == l + 1)
            solve_lone_body(m, d, l, B, change + m.links[l].first_dof);
    for (int j = 0; j < m.nv(); j++) d.qacc[j] = d.qacc[j] + change[j];
}

}  // namespace
}  // namespace widestep::spatial
