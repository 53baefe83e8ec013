// Defines the state of WIDTH envs, and all that the engine computes from it. It is our counterpart of MuJoCo's MjData,
// and lies in the workspace of the thread that steps those envs.
//
// Vectors are in the world's axes. A link's spatial quantities are about its own anchor, which keeps the numbers small.
// For the same reason, positions are measured from `origin`, a point on the ground that follows the robot.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>

#include "runtime/watch.h"
#include "tasks/glue/fields.h"
#include "tasks/spatial/mechanics/algebra.h"
#include "tasks/spatial/mechanics/model.h"

namespace widestep::spatial {
inline namespace {

// These are the parameters that every model has. The masses of its bodies follow them.
struct Parameters {
    NAMED(real, gravity, mass_scale, friction_scale, damping_scale, gear_scale, armature_scale, frictionloss_scale,
          gain_scale);
};

// This is a rigid body's inertia about some point. `moment` is its mass times the position of its centre of mass.
struct Inertia {
    real mass;
    Vector moment;
    Symmetric rotational;
};

// This is the equation of motion of a link with all that hangs from it, for the link's acceleration (alpha, a):
//
//   | angular    coupling | | alpha |
//   | coupling'  linear   | |   a   |  =  force + whatever its joint exerts
struct Articulated {
    Symmetric angular;
    Matrix coupling;
    Symmetric linear;
    Spatial force;
};

// kinematics.h fills this in.
struct Frame {
    Matrix rotation;
    Vector position;
    Spatial velocity;
    Spatial acceleration;  // This is for zero joint accelerations, and then for those of the latest solution.
};

// This is all that the articulated-body algorithm reads of a link.
struct LinkDynamics {
    Vector offset;  // The vector from the parent's anchor to this link's.
    Inertia inertia;
    Spatial force;  // This is the negative of the bias force, so it includes gravity.
};

struct DofDynamics {
    real sine, cosine;  // These are of the joint's displacement, and only a hinge uses them.
    Vector axis;
    real inertia, force;  // These are the armature and the applied force, together with the joint's constraints.
    // Eliminating the dof leaves qacc = free_force * inverse_inertia - gain . (the acceleration before it).
    Spatial gain;
    real inverse_inertia, free_force;
};

struct DofConstants {
    real armature, damping;
};

struct PlacedGeom {
    Vector centre, axis;  // The axis is the geom's own z.
};

// This is the slope of the solver's cost along a line, and the derivative of that slope.
struct Slope {
    real value, derivative;
};

// This is a joint limit or a joint's friction. constraints.h explains the members.
struct JointRow {
    real D, aref, min_force, max_force;
    real residual, next, implied, predicted, start_slope;
    Slope end_slope;
    int dof;
    int evaluation;  // The last evaluation in which some lane had this row.
};

// This is such a row on several joints. Its Jacobian has an entry for each dof.
struct CoupledRow : JointRow {
    real* jacobian;
};

// constraints.h explains these members too.
template <class Rows>
struct ContactOf {
    using Residual = Rows;
    static constexpr int ROWS = sizeof(Rows) / sizeof(real);

    Matrix frame;  // The normal, and then the two tangents, each multiplied by its coefficient of friction.
    Vector point;  // For a contact with the world, this is measured from the link's anchor.
    real D;
    Rows aref, residual, next;
    real mu_squared;
    Rows implied, predicted;
    real start_slope;
    Slope end_slope;
    Vector tangent;  // This unit vector and the distance are kept only for a model that has a contact sensor.
    real distance;
};

// A sliding contact has a condim of 1 or 3. A rolling one has 4 or 6, and so also resists turning about its axes.
using SlidingContact = ContactOf<Vector>;

struct RollingContact : ContactOf<Spatial> {
    Matrix spin_frame;  // The same three axes, each multiplied by its coefficient of torsional or rolling friction.
    real rolling_D;     // This is D for a condim of 6, and otherwise 0.
};

template <class Contact>
constexpr bool IS_ROLLING = Contact::ROWS == 6;

template <class Contact>
struct WorldContact : Contact {
    int link;
    const Pair* pair;
};

struct LinkPair {
    real link1, link2;
};

// A slot holds one contact between two links for each lane, which may be a different pair of links in each.
template <class Contact>
struct Slot : Contact, LinkPair {
    real geom1, geom2, condim;
    real id, previous_id;  // These identify the point of contact, or are -1 in a lane that has none.
    real spring, damping, friction_damping;
    int rows;  // This is the largest condim in any lane.
};

// These are all the contacts of one kind. contacts.h explains them.
template <class Contact>
struct Contacts {
    real slot_counts;
    WorldContact<Contact> *world_points, **world_contacts;
    int* point_evaluations;  // The last evaluation in which some lane had each contact with the world.
    Slot<Contact>* slots;
    real* jacobians;
    int world_count, slot_count, previous_slot_count;
};

struct Data {
    Parameters parameters;
    Vector origin;
    Vector travel;  // How far the origin would have to move to keep up with the last step.
    Vector last_position;  // Where the first link was at the last evaluation.
    Contacts<SlidingContact> sliding;
    Contacts<RollingContact> rolling;
    flag running;  // The other lanes are idle, and have no constraints.
    flag diverged, overflowed;

    Watch* watch;
    int thread;
    int evaluation;  // This counts the evaluations of the dynamics since these envs were loaded.

    // The state, and the point at which the dynamics were last evaluated.
    real *qpos, *qvel, *ctrl, *evaluated_qpos, *evaluated_qvel, *qacc;
    real *act, *evaluated_act, *act_dot;
    real *summed_rate, *summed_qacc, *summed_act_dot, *rate;  // These belong to the integrators.
    Vector* bases;  // What has been taken out of each free link's position in qpos.

    // A user's task can set these. The applied forces count only if `has_applied_forces`.
    real *qfrc_applied, *xfrc_applied, *mocap_pos, *mocap_quat;
    bool has_applied_forces;
    real time;

    real* body_mass;
    Inertia* local_inertias;
    DofConstants* dof_constants;

    Frame* frames;
    LinkDynamics* links;
    DofDynamics* dofs;
    real *actuator_force, *qfrc_actuator, *qfrc_smooth;
    PlacedGeom* geoms;
    Matrix* geom_rotations;
    real *odometers, *wake_distances;  // collision.h explains these.
    std::pair<const real*, const real*>* pair_odometers;  // These are much quicker to scan than the model's pairs.
    Vector* separating_axes;  // convex_collider.h explains these two.
    bool* has_axis;

    JointRow *friction_rows, *limit_rows, **joint_rows;
    CoupledRow *stored_rows, **coupled_rows;
    int joint_row_count, coupled_row_count;
    real* row_jacobians;

    // coupling.h writes the first three of these, and woodbury.h works in the others.
    real *coupling_rows, *coupling_pivots, *coupling_forces;
    real* settled_forces;  // solver.h explains these.
    real *coupling_columns, *coupling_matrix, *lane_forces;
    int* own_rows;

    Articulated* link_damping;  // implicit.h explains this.
    Articulated* limb_equations;
    Spatial* limb_forces;
    bool* limb_changed;

    Vector* subtree_com;
    real *subtree_mass, *field;
    Quaternion* quaternions;
    real* sensordata;
    Spatial *accelerations, *subtree_forces;  // sensors.h explains these.
};

// Calls `visit` with the sliding contacts, and then with the rolling ones.
template <class AnyData, class Visit>
INLINE void for_each_kind(AnyData& d, Visit visit) {
    visit(d.sliding), visit(d.rolling);
}

// Hands out pieces of a workspace. With no workspace, it only adds up their sizes.
struct Arena {
    char* memory;
    size_t used = 0;

    template <class Item>
    void take(Item*& items, int64_t count) {
        items = memory ? reinterpret_cast<Item*>(memory + used) : nullptr;
        used += (count * sizeof(Item) + 63) / 64 * 64;
    }
};

template <class Contact>
void allocate(const Model& m, Contacts<Contact>& contacts, Arena& arena) {
    const int points = m.option().world_points[IS_ROLLING<Contact>], slots = m.option().slots[IS_ROLLING<Contact>];
    arena.take(contacts.world_contacts, points), arena.take(contacts.point_evaluations, points);
    arena.take(contacts.world_points, points), arena.take(contacts.slots, slots);
    arena.take(contacts.jacobians, Contact::ROWS * slots * m.nv());
}

// With more rows than this, woodbury.h solves for the joints' forces, and not for those of the rows.
INLINE int crowded_rows(const Model& m) { return 2 * m.nv(); }

// Points each array of `d` into the arena. Those that every evaluation uses lie together, and the large ones last.
inline void allocate(const Model& m, Data& d, Arena& arena) {
    const int nq = m.nq(), nv = m.nv(), stored = m.coupled_constraints() + int(m.tendons.count);
    const int rows = stored + 3 * m.option().slots[0] + 6 * m.option().slots[1];
    const int64_t links = m.links.count, limbs = m.limbs.count, geoms = m.geoms.count;
    arena.take(d.qpos, nq), arena.take(d.evaluated_qpos, nq);
    for (real** each :
         {&d.qvel, &d.evaluated_qvel, &d.qacc, &d.summed_rate, &d.summed_qacc, &d.rate, &d.settled_forces})
        arena.take(*each, nv);
    arena.take(d.qfrc_actuator, nv), arena.take(d.qfrc_smooth, nv);
    arena.take(d.dof_constants, nv), arena.take(d.dofs, nv);
    arena.take(d.ctrl, m.nu()), arena.take(d.actuator_force, m.nu());
    for (real** each : {&d.act, &d.evaluated_act, &d.act_dot, &d.summed_act_dot}) arena.take(*each, m.na());
    arena.take(d.bases, links), arena.take(d.local_inertias, links);
    arena.take(d.frames, links), arena.take(d.links, links);
    arena.take(d.limb_equations, limbs), arena.take(d.limb_forces, 3 * limbs), arena.take(d.limb_changed, limbs);
    arena.take(d.geoms, geoms), arena.take(d.odometers, geoms);
    arena.take(d.wake_distances, m.pairs.count), arena.take(d.pair_odometers, m.pairs.count);
    arena.take(d.friction_rows, m.frictions.count), arena.take(d.limit_rows, m.limits.count);
    arena.take(d.joint_rows, m.frictions.count + m.limits.count);
    arena.take(d.body_mass, m.nbody()), arena.take(d.subtree_mass, m.nbody()), arena.take(d.subtree_com, m.nbody());
    arena.take(d.quaternions, links);
    arena.take(d.mocap_pos, 3 * m.mocaps.count), arena.take(d.mocap_quat, 4 * m.mocaps.count);
    arena.take(d.sensordata, m.option().nsensordata), arena.take(d.accelerations, links);
    arena.take(d.subtree_forces, m.nbody());
    arena.take(d.qfrc_applied, nv), arena.take(d.xfrc_applied, 6 * m.nbody());
    arena.take(d.field, std::max<int64_t>({10 * m.nbody(), 9 * m.sites.count, 3 * geoms, nq, m.nu(), m.ntendon()}));
    arena.take(d.geom_rotations, geoms), arena.take(d.link_damping, m.fluid_boxes.count ? links : 0);
    arena.take(d.has_axis, m.pairs.count), arena.take(d.separating_axes, m.pairs.count);
    arena.take(d.stored_rows, stored), arena.take(d.coupled_rows, stored), arena.take(d.row_jacobians, stored * nv);
    allocate(m, d.sliding, arena), allocate(m, d.rolling, arena);
    arena.take(d.coupling_pivots, rows), arena.take(d.coupling_forces, rows), arena.take(d.own_rows, rows);
    const int dense_rows = std::min(rows, crowded_rows(m));
    arena.take(d.lane_forces, dense_rows), arena.take(d.coupling_matrix, dense_rows * dense_rows);
    arena.take(d.coupling_rows, rows * nv), arena.take(d.coupling_columns, 2 * rows * nv);
}

inline size_t workspace_bytes(const Model& m) {
    Arena arena = {nullptr};
    Data d, *place;
    arena.take(place, 1);
    allocate(m, d, arena);
    return arena.used;
}

// Lays out a Data in a workspace that is aligned to 64 bytes. No force is applied, and mocap bodies are at home.
inline Data& data_in(void* workspace, const Model& m, Watch* watch, int thread) {
    Arena arena = {static_cast<char*>(workspace)};
    Data* d;
    arena.take(d, 1);
    allocate(m, *new (d) Data, arena);
    d->watch = watch, d->thread = thread, d->has_applied_forces = false;
    for (int k = 0; k < m.mocaps.count; k++) {
        std::copy_n(m.mocaps[k].position, 3, d->mocap_pos + 3 * k);
        std::copy_n(m.mocaps[k].quaternion, 4, d->mocap_quat + 4 * k);
    }
    return *d;
}

}  // namespace
}  // namespace widestep::spatial
