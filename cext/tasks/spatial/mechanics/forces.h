// Computes all that does not come from a constraint in the equation of motion, M qacc = qfrc_smooth + J' f.
//
// MuJoCo's qfrc_smooth is the actuators' and passive forces less the bias force. Here the bias force stays on each
// link, where the articulated-body algorithm takes it, so `Data::qfrc_smooth` has only the forces in the joints.
#pragma once

#include "tasks/spatial/mechanics/kinematics.h"

namespace widestep::spatial {
inline namespace {

// Returns the force that gives a body this acceleration, if it is not turning.
INLINE Spatial operator*(const Inertia& inertia, const Spatial& acceleration) {
    return {
        inertia.rotational * acceleration.angular + cross(inertia.moment, acceleration.linear),
        inertia.mass * acceleration.linear + cross(acceleration.angular, inertia.moment),
    };
}

// Turns link l's inertia into the world's axes, and computes its bias force from Newton's and Euler's equations:
//
//   torque = I alpha + h x a + w x I w        force = m a + alpha x h + w x (w x h)
//
// Here h is the inertia's first moment, and (alpha, a) is the acceleration from kinematics.h.
INLINE void weigh_link(Data& d, int l) {
    const Frame& frame = d.frames[l];
    const Inertia& local = d.local_inertias[l];
    const Vector& spin = frame.velocity.angular;
    Inertia inertia = {local.mass, frame.rotation * local.moment, in_world(frame.rotation, local.rotational)};
    Spatial negative_gyroscopic = {cross(inertia.rotational * spin, spin), cross(cross(spin, inertia.moment), spin)};
    d.links[l].inertia = inertia;
    d.links[l].force = negative_gyroscopic - inertia * frame.acceleration;
}

// Fills in the frames, inertias and bias forces of all the links.
OUT_OF_LINE void move_links(const Model& m, Data& d) {
    for (int l = 1; l < m.links.count; l++) {
        move_link(m, d, l);
        if (m.links[l].has_mass) weigh_link(d, l);
    }
}

INLINE real clipped_control(const Model& m, const Data& d, int k) {
    return clip(d.ctrl[k], m.actuators[k].min_control, m.actuators[k].max_control);
}

// Computes each actuator's force, and their sum on each joint:
//
//   force = (gain_0 + gain_1 length + gain_2 velocity) ctrl + bias_0 + bias_1 length + bias_2 velocity
//
// An actuator's length is its gear times its joint's position.
OUT_OF_LINE void actuate(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++) d.qfrc_actuator[j] = 0.0;
    for (int k = 0; k < m.nu(); k++) {
        const Actuator& a = m.actuators[k];
        real gear = d.parameters.gear_scale * a.gear, scale = a.has_stiffness ? d.parameters.gain_scale : 1.0;
        real length = gear * d.evaluated_qpos[m.dofs[a.dof].qpos], velocity = gear * d.evaluated_qvel[a.dof];
        real gain = scale * a.gain[0] + a.gain[1] * length + a.gain[2] * velocity;
        real bias = a.bias[0] + scale * a.bias[1] * length + a.bias[2] * velocity;
        d.actuator_force[k] = clip(gain * clipped_control(m, d, k) + bias, a.min_force, a.max_force);
        d.qfrc_actuator[a.dof] = d.qfrc_actuator[a.dof] + gear * d.actuator_force[k];
    }
    for (int j = 0; j < m.nv(); j++)
        d.qfrc_actuator[j] = clip(d.qfrc_actuator[j], m.dofs[j].min_force, m.dofs[j].max_force);
}

// A free joint's spring pulls it back along a straight line, and about a single axis.
OUT_OF_LINE void add_free_spring(const Model& m, Data& d, int l) {
    const int first = m.links[l].first_dof, address = m.dofs[first].qpos;
    scalar rest[7];
    for (int k = 0; k < 7; k++) rest[k] = m.coordinates[address + k].spring_rest;
    const real* qpos = d.evaluated_qpos + address;
    Vector shift = (d.bases[l] - vector_of(rest)) + vector_at(qpos);
    Vector turn = logarithm(Quaternion{rest[3], -vector_of(rest + 4)} * normalised(quaternion_at(qpos + 3)));
    real* force = d.qfrc_smooth + first;
    put(force, vector_at(force) - real(m.dofs[first].stiffness) * shift);
    put(force + 3, vector_at(force + 3) - real(m.dofs[first].stiffness) * turn);
}

// An entry of xfrc_applied is a force on the body's centre of mass, and then a torque.
INLINE Spatial applied_force(const Data& d, int b) {
    return {vector_at(d.xfrc_applied + 6 * b + 3), vector_at(d.xfrc_applied + 6 * b)};
}

OUT_OF_LINE void add_applied_forces(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++) d.qfrc_smooth[j] = d.qfrc_smooth[j] + d.qfrc_applied[j];
    for (int b = 1; b < m.nbody(); b++) {
        const int l = m.bodies[b].link;
        if (!m.links[l].has_mass) continue;
        Vector lever = d.frames[l].rotation * vector_of(m.bodies[b].centre);
        d.links[l].force = d.links[l].force + force_from(lever, applied_force(d, b));
    }
}

// Computes qfrc_smooth = qfrc_actuator - damping qvel - stiffness (qpos - rest).
OUT_OF_LINE void sum_joint_forces(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++) {
        const Dof& dof = m.dofs[j];
        real force = d.qfrc_actuator[j] - d.dof_constants[j].damping * d.evaluated_qvel[j];
        if (dof.stiffness != 0 && !dof.is_free)
            force = force - dof.stiffness * (d.evaluated_qpos[dof.qpos] - m.coordinates[dof.qpos].spring_rest);
        d.qfrc_smooth[j] = force;
    }
    for (int l = 1; l < m.links.count; l++)
        if (m.links[l].is_free && m.dofs[m.links[l].first_dof].stiffness != 0) add_free_spring(m, d, l);
}

}  // namespace
}  // namespace widestep::spatial
