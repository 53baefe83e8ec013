// Relates forces and motions to the joints: those along a fixed tendon, and those at a point of a link.
#pragma once

#include "tasks/spatial/mechanics/kinematics.h"

namespace widestep::spatial {
inline namespace {

// This is the length of a tendon or of an actuator, and its rate of change.
struct Extension {
    real length, velocity;
};

OUT_OF_LINE Extension tendon_extension(const Model& m, const Data& d, int t) {
    Extension sum = {0.0, 0.0};
    for (int k = m.tendons[t].first_term; k < m.tendons[t].end_term; k++) {
        const TendonTerm& term = m.tendon_terms[k];
        if (term.has_length) sum.length = sum.length + term.coefficient * d.evaluated_qpos[m.dofs[term.dof].qpos];
        sum.velocity = sum.velocity + term.coefficient * d.evaluated_qvel[term.dof];
    }
    return sum;
}

// Adds J' force to `joint_forces`, where J is the tendon's Jacobian.
OUT_OF_LINE void add_tendon_force(const Model& m, int t, const real& force, real* joint_forces) {
    for (int k = m.tendons[t].first_term; k < m.tendons[t].end_term; k++) {
        const TendonTerm& term = m.tendon_terms[k];
        joint_forces[term.dof] = joint_forces[term.dof] + term.coefficient * force;
    }
}

// Does the same for a force and a torque on a mount, in the world's axes.
OUT_OF_LINE void add_mount_force(const Model& m, const Data& d, const Mount& mount, const Spatial& force,
                                 real* joint_forces) {
    const Vector point = locate(d, mount.link, mount.position);
    for (int l = mount.link; l > 0; l = m.links[l].parent) {
        const Link& link = m.links[l];
        const Spatial moved = force_from(point - d.frames[l].position, force);
        for (int j = link.first_dof; j < link.end_dof; j++)
            joint_forces[j] =
                joint_forces[j] + dot(d.dofs[j].axis, j < link.first_hinge ? moved.linear : moved.angular);
    }
}

// Returns the motion of a point that is fixed in a link.
OUT_OF_LINE Spatial velocity_at(const Data& d, int link, const scalar* point) {
    const Frame& frame = d.frames[link];
    return {frame.velocity.angular, motion_at(frame.rotation * vector_of(point), frame.velocity)};
}

// Returns the acceleration of such a point, given that of the link's anchor.
OUT_OF_LINE Spatial acceleration_at(const Data& d, int link, const scalar* point, const Spatial& of_link) {
    const Vector lever = d.frames[link].rotation * vector_of(point), &spin = d.frames[link].velocity.angular;
    return {of_link.angular, motion_at(lever, of_link) + cross(spin, cross(spin, lever))};
}

}  // namespace
}  // namespace widestep::spatial
