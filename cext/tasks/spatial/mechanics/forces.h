// Computes all that does not come from a constraint in the equation of motion, M qacc = qfrc_smooth + J' f.
//
// MuJoCo's qfrc_smooth is the actuators' and passive forces less the bias force. Here the bias force stays on each
// link, where the articulated-body algorithm takes it, so `Data::qfrc_smooth` has only the forces in the joints.
#pragma once

#include "tasks/spatial/mechanics/transmissions.h"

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
    find_joint_sines(m, d);
    for (int l = 1; l < m.links.count; l++) {
        move_link(m, d, l);
        if (m.links[l].has_mass) weigh_link(d, l);
    }
}

// The spring of a free or a ball joint turns it back about a single axis. Its quaternion is at `address` in qpos.
OUT_OF_LINE void add_turning_spring(const Model& m, Data& d, int first_hinge, int address) {
    const Coordinate* rest = &m.coordinates[address];
    const Quaternion back = {rest[0].spring_rest, {-rest[1].spring_rest, -rest[2].spring_rest, -rest[3].spring_rest}};
    const Vector turn = logarithm(back * normalised(quaternion_at(d.evaluated_qpos + address)));
    put(d.qfrc_smooth + first_hinge,
        vector_at(d.qfrc_smooth + first_hinge) - real(m.dofs[first_hinge].stiffness) * turn);
}

// That of a free joint also pulls it back along a straight line.
OUT_OF_LINE void add_free_spring(const Model& m, Data& d, int l) {
    const int first = m.links[l].first_dof, address = m.dofs[first].qpos;
    for (int k = 0; k < 3; k++) {
        const real shift = (d.bases[l][k] - m.coordinates[address + k].spring_rest) + d.evaluated_qpos[address + k];
        d.qfrc_smooth[first + k] = d.qfrc_smooth[first + k] - m.dofs[first].stiffness * shift;
    }
    add_turning_spring(m, d, first + 3, address + 3);
}

OUT_OF_LINE void add_tendon_springs(const Model& m, Data& d) {
    for (int t = 0; t < m.ntendon(); t++) {
        const Tendon& tendon = m.tendons[t];
        if (tendon.stiffness == 0 && tendon.damping == 0) continue;
        const Extension now = tendon_extension(m, d, t);
        const real stretch = now.length - clip(now.length, tendon.rest[0], tendon.rest[1]);
        add_tendon_force(m, t, -(tendon.stiffness * stretch + tendon.damping * now.velocity), d.qfrc_smooth);
    }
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

// Computes qfrc_smooth = qfrc_actuator - damping qvel - stiffness (qpos - rest), with the same for the tendons.
OUT_OF_LINE void sum_joint_forces(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++) {
        const Dof& dof = m.dofs[j];
        real force = d.qfrc_actuator[j] - d.dof_constants[j].damping * d.evaluated_qvel[j];
        if (dof.stiffness != 0 && !dof.is_free && !dof.is_ball)
            force = force - dof.stiffness * (d.evaluated_qpos[dof.qpos] - m.coordinates[dof.qpos].spring_rest);
        d.qfrc_smooth[j] = force;
    }
    for (int l = 1; l < m.links.count; l++) {
        const Link& link = m.links[l];
        if (!(link.is_free || link.is_ball) || m.dofs[link.first_hinge].stiffness == 0) continue;
        link.is_free ? add_free_spring(m, d, l)
                     : add_turning_spring(m, d, link.first_hinge, m.dofs[link.first_hinge].qpos);
    }
    if (m.ntendon()) add_tendon_springs(m, d);
}

}  // namespace
}  // namespace widestep::spatial
