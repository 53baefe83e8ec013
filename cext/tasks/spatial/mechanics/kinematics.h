// Computes the forward kinematics: each link's pose and velocity, and the acceleration that it would have if no joint
// accelerated. For a link whose anchor lies at r from its parent's, and slides at the velocity s relative to the
// parent,
//
//   v = v_parent + w_parent x r + s
//   a = a_parent + alpha_parent x r + w_parent x (w_parent x r + 2 s)
//
// Each hinge then adds its angular velocity u to w, and w x u to alpha. The world accelerates upward in place of
// gravity.
#pragma once

#include "tasks/spatial/mechanics/data.h"

namespace widestep::spatial {
inline namespace {

INLINE Vector vector_at(const real* values) { return {values[0], values[1], values[2]}; }
INLINE Quaternion quaternion_at(const real* values) { return {values[0], vector_at(values + 1)}; }
INLINE void put(real* values, const Vector& v) { values[0] = v.x, values[1] = v.y, values[2] = v.z; }
INLINE void put(real* values, const Quaternion& q) { values[0] = q.w, put(values + 1, q.v); }

// Takes the horizontal position of each free link out of qpos, and puts the origin under the first. Motion within a
// step is then as precise far away as it is at the start. `restore_positions` undoes this.
OUT_OF_LINE void centre_positions(const Model& m, Data& d) {
    d.origin = zero_vector();
    for (int l = int(m.links.count) - 1; l > 0; l--) {
        if (!m.links[l].is_free) continue;
        real* position = d.qpos + m.dofs[m.links[l].first_dof].qpos;
        d.origin = d.bases[l] = {position[0], position[1], 0.0};
        position[0] = position[1] = 0.0;
    }
    Frame& world = d.frames[0];
    const Options& option = m.option();
    world.rotation = {{1.0, 0.0, 0.0}, {0.0, 1.0, 0.0}, {0.0, 0.0, 1.0}};
    world.position = -d.origin;
    world.velocity = world.acceleration = zero_spatial();
    const Vector against_gravity = {-option.sideways_gravity[0], -option.sideways_gravity[1], d.parameters.gravity};
    world.acceleration.linear = real(option.has_gravity) * against_gravity;
}

OUT_OF_LINE void restore_positions(const Model& m, Data& d) {
    d.travel = zero_vector();
    for (int l = int(m.links.count) - 1; l > 0; l--) {
        if (!m.links[l].is_free) continue;
        real* position = d.qpos + m.dofs[m.links[l].first_dof].qpos;
        d.travel = {position[0], position[1], 0.0};
        position[0] = d.bases[l].x + position[0], position[1] = d.bases[l].y + position[1];
    }
}

// A free joint's linear velocity is in the world's axes, and its angular velocity is in the body's own.
INLINE void move_free_link(const Model& m, Data& d, int l) {
    const int first = m.links[l].first_dof;
    const real *qpos = d.evaluated_qpos + m.dofs[first].qpos, *qvel = d.evaluated_qvel + first;
    const Matrix rotation = rotation_of(normalised(quaternion_at(qpos + 3)));
    d.frames[l] = {
        rotation,
        (d.bases[l] - d.origin) + vector_at(qpos),
        {rotation * vector_at(qvel + 3), vector_at(qvel)},
        d.frames[0].acceleration,
    };
    for (int k = 0; k < 3; k++) d.dofs[first + k].axis = d.frames[0].rotation[k];
    d.dofs[first + 3].axis = rotation.x, d.dofs[first + 4].axis = rotation.y, d.dofs[first + 5].axis = rotation.z;
}

// As in MuJoCo, a mocap body has no velocity, however its pose changes.
OUT_OF_LINE void move_mocap_link(Data& d, int l, int mocap) {
    d.frames[l] = d.frames[0];
    d.frames[l].rotation = rotation_of(normalised(quaternion_at(d.mocap_quat + 4 * mocap)));
    d.frames[l].position = vector_at(d.mocap_pos + 3 * mocap) - d.origin;
}

// Returns how far a slide or a hinge has moved from the pose in which the model was defined.
INLINE real displacement(const Model& m, const Data& d, const Dof& dof) {
    return d.evaluated_qpos[dof.qpos] - m.coordinates[dof.qpos].initial;
}

// Returns a ball joint's rotation from the pose in which the model was defined.
INLINE Quaternion ball_rotation(const Model& m, const Data& d, int dof) {
    return normalised(quaternion_at(d.evaluated_qpos + m.dofs[dof].qpos));
}

// Each sine is a long chain of operations. In a loop of their own, the CPU works on several at once.
OUT_OF_LINE void find_joint_sines(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++)
        if (const Dof& dof = m.dofs[j]; !dof.is_free && !dof.is_ball)
            sincos(displacement(m, d, dof), d.dofs[j].sine, d.dofs[j].cosine);
}

// Adds the slides of link l to its offset, and gives its frame the rotation and the angular motion that come after
// them. Returns the velocity of the sliding.
OUT_OF_LINE Vector slide_link(const Model& m, Data& d, int l) {
    const Link& link = m.links[l];
    Frame& frame = d.frames[l] = d.frames[link.parent];
    Vector sliding = zero_vector();
    for (int j = link.first_dof; j < link.first_hinge; j++) {
        frame.rotation = frame.rotation * matrix_of(m.dofs[j].turn);
        const Vector& axis = d.dofs[j].axis = frame.rotation.z;
        d.links[l].offset = d.links[l].offset + displacement(m, d, m.dofs[j]) * axis;
        sliding = sliding + d.evaluated_qvel[j] * axis;
    }
    return sliding;
}

// Returns a rotation followed by a dof's `turn`. Most of those only swap and flip axes, which takes far less work.
INLINE Matrix turned_to_dof(const Matrix& rotation, const Dof& dof) {
    const int32_t* sources = dof.source_axes;
    if (sources[0] < 0) return rotation * matrix_of(dof.turn);
    auto axis = [&](int k) INLINED { return real(dof.turn[3 * k + sources[k]]) * rotation[sources[k]]; };
    return {axis(0), axis(1), axis(2)};
}

// These three write the rotation or the angular motion that follows a joint. `frame` may be the same as `before`.

INLINE void add_spin(const Vector& own_spin, const Frame& before, Frame& frame) {
    const Vector spin = before.velocity.angular;
    frame.acceleration.angular = before.acceleration.angular + cross(spin, own_spin);
    frame.velocity.angular = spin + own_spin;
}

INLINE void turn_hinge(const Model& m, Data& d, int j, const Frame& before, Frame& frame) {
    const real &sine = d.dofs[j].sine, &cosine = d.dofs[j].cosine;
    const Matrix turned = turned_to_dof(before.rotation, m.dofs[j]);
    frame.rotation = {cosine * turned.x + sine * turned.y, cosine * turned.y - sine * turned.x, turned.z};
    d.dofs[j].axis = turned.z;
    add_spin(d.evaluated_qvel[j] * turned.z, before, frame);
}

// A ball joint's angular velocity is in the body's own axes.
OUT_OF_LINE void turn_ball(const Model& m, Data& d, int first, const Frame& before, Frame& frame) {
    frame.rotation = (before.rotation * matrix_of(m.dofs[first].turn)) * rotation_of(ball_rotation(m, d, first));
    for (int k = 0; k < 3; k++) d.dofs[first + k].axis = frame.rotation[k];
    add_spin(frame.rotation * vector_at(d.evaluated_qvel + first), before, frame);
}

INLINE void move_jointed_link(const Model& m, Data& d, int l) {
    const Link& link = m.links[l];
    const Frame& parent = d.frames[link.parent];
    Frame& frame = d.frames[l];
    const Vector& offset = d.links[l].offset = parent.rotation * vector_of(link.offset);
    const bool slides = link.first_hinge > link.first_dof;
    const Vector sliding = slides ? slide_link(m, d, l) : zero_vector();

    const Vector& spin = parent.velocity.angular;
    const Vector relative = cross(spin, offset) + sliding;
    frame.position = parent.position + offset;
    frame.velocity.linear = parent.velocity.linear + relative;
    frame.acceleration.linear = motion_at(offset, parent.acceleration) + cross(spin, relative + sliding);

    const Frame* before = slides ? &frame : &parent;
    if (link.is_ball) return turn_ball(m, d, link.first_hinge, *before, frame);
    for (int j = link.first_hinge; j < link.end_dof; j++, before = &frame) turn_hinge(m, d, j, *before, frame);
}

// Fills in the frame of link l. Its parent's frame and the joints' sines must be known.
INLINE void move_link(const Model& m, Data& d, int l) {
    if (m.links[l].mocap >= 0) return move_mocap_link(d, l, m.links[l].mocap);
    m.links[l].is_free ? move_free_link(m, d, l) : move_jointed_link(m, d, l);
}

// The signs of MuJoCo's quaternions come from multiplying them down the tree, so a matrix would not give them.
OUT_OF_LINE void find_link_quaternions(const Model& m, Data& d) {
    d.quaternions[0] = {1.0, zero_vector()};
    for (int l = 1; l < m.links.count; l++) {
        const Link& link = m.links[l];
        Quaternion& q = d.quaternions[l] = d.quaternions[link.parent];
        if (link.mocap >= 0) q = normalised(quaternion_at(d.mocap_quat + 4 * link.mocap));
        if (link.is_free) q = normalised(quaternion_at(d.evaluated_qpos + m.dofs[link.first_dof].qpos + 3));
        for (int j = link.first_dof; j < link.end_dof && !link.is_free; j++) {
            q = q * quaternion_of(m.dofs[j].turn_quaternion);
            if (j == link.first_hinge && link.is_ball) q = q * ball_rotation(m, d, j);
            if (j >= link.first_hinge && !link.is_ball) q = q * exponential({0.0, 0.0, displacement(m, d, m.dofs[j])});
        }
    }
}

// Returns where a point that is fixed in a link lies.
INLINE Vector locate(const Data& d, int link, const scalar* point) {
    return d.frames[link].position + d.frames[link].rotation * vector_of(point);
}

}  // namespace
}  // namespace widestep::spatial
