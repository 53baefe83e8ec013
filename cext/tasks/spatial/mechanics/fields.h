// Computes fields of MuJoCo's MjData, with its names and its order of entries. All but the state and the controls are
// from the last evaluation of the dynamics, as they are after mj_step and mj_rnePostConstraint.
//
// The fields whose names begin with "c" are in the world's axes, about the centre of mass of the body's whole tree.
// They put rotation first.
#pragma once

#include "tasks/spatial/mechanics/coupled_rows.h"
#include "tasks/spatial/mechanics/forces.h"
#include "tasks/spatial/mechanics/rolling.h"

namespace widestep::spatial {
inline namespace {

#define FIELD_LIST                                                                                              \
    qpos, qvel, xpos, xquat, xmat, xipos, site_xpos, site_xmat, geom_xpos, subtree_com, cinert, cvel, cfrc_ext, \
    actuator_force, qfrc_actuator, ten_length, ten_velocity, sensordata, act

enum class Field { FIELD_LIST };
constexpr const char* FIELD_NAMES = EXPANDED_TEXT_OF(FIELD_LIST);

OUT_OF_LINE Vector point_of(const Data& d, int link, const scalar* point) { return locate(d, link, point); }

// Fills in `Data::subtree_com`. A subtree without mass has its first body's own centre.
OUT_OF_LINE void find_centres_of_mass(const Model& m, Data& d) {
    for (int b = 0; b < m.nbody(); b++) d.subtree_mass[b] = 0.0, d.subtree_com[b] = zero_vector();
    for (int b = m.nbody() - 1; b >= 0; b--) {
        const Body& body = m.bodies[b];
        Vector centre = point_of(d, body.link, body.centre), moment = d.subtree_com[b] + d.body_mass[b] * centre;
        real mass = d.subtree_mass[b] + d.body_mass[b];
        d.subtree_com[b] = where(mass > TINY, (1.0 / mass) * moment, centre);
        if (b == 0) break;
        d.subtree_mass[body.parent] = d.subtree_mass[body.parent] + mass;
        d.subtree_com[body.parent] = d.subtree_com[body.parent] + moment;
    }
}

OUT_OF_LINE void write_quaternions(const Model& m, Data& d, real* out) {
    find_link_quaternions(m, d);
    for (const Body& body : m.bodies) put(out, d.quaternions[body.link] * quaternion_of(body.quaternion)), out += 4;
}

// MuJoCo stores a matrix row by row.
OUT_OF_LINE void write_rotation(const Data& d, int link, const scalar* rotation, real* out) {
    Matrix rows = transposed(d.frames[link].rotation * matrix_of(rotation));
    put(out, rows.x), put(out + 3, rows.y), put(out + 6, rows.z);
}

// An entry of cinert is the rotational inertia, the first moment and the mass.
OUT_OF_LINE void write_inertias(const Model& m, const Data& d, real* out) {
    for (int b = 0; b < m.nbody(); b++, out += 10) {
        const Body& body = m.bodies[b];
        Vector centre = point_of(d, body.link, body.centre) - d.subtree_com[body.root];
        Symmetric inertia =
            in_world(d.frames[body.link].rotation, symmetric_of(body.inertia)) + point_inertia(d.body_mass[b], centre);
        std::copy_n(&inertia.xx, 6, out);
        put(out + 6, d.body_mass[b] * centre), out[9] = d.body_mass[b];
    }
}

OUT_OF_LINE void write_velocities(const Model& m, const Data& d, real* out) {
    for (const Body& body : m.bodies) {
        const Frame& frame = d.frames[body.link];
        put(out, frame.velocity.angular);
        put(out + 3, motion_at(d.subtree_com[body.root] - frame.position, frame.velocity));
        out += 6;
    }
}

OUT_OF_LINE void add_external_force(const Model& m, const Data& d, int b, const Vector& point, const Spatial& force,
                                    real* out) {
    if (b == 0) return;  // MuJoCo leaves out the world's forces.
    const Spatial about_centre = force_from(point - d.subtree_com[m.bodies[b].root], force);
    out += 6 * b;
    put(out, vector_at(out) + about_centre.angular), put(out + 3, vector_at(out + 3) + about_centre.linear);
}

// Returns what a contact exerts on its second body, about its point and in the world's axes.
template <class Contact>
OUT_OF_LINE Spatial force_on_second_body(const Model& m, const Contact& c) {
    return from_rows(c, force_at(m, c, c.next));
}

template <class Contact>
OUT_OF_LINE void add_contact_forces(const Model& m, const Data& d, const Contacts<Contact>& list, real* out) {
    for (int k = 0; k < list.world_count; k++) {
        const WorldContact<Contact>& c = *list.world_contacts[k];
        const Vector point = d.frames[c.link].position + c.point;
        const Spatial force = force_on_second_body<Contact>(m, c);
        add_external_force(m, d, c.pair->body1, point, -force, out);
        add_external_force(m, d, c.pair->body2, point, force, out);
    }
    for (int s = 0; s < list.slot_count; s++) {
        const Slot<Contact>& slot = list.slots[s];
        const Spatial force = force_on_second_body<Contact>(m, slot);
        for (int b = 1; b < m.nbody(); b++) {
            const Body& body = m.bodies[b];
            flag is_first = is_among(slot.geom1, body.first_geom, body.end_geom);
            flag is_either = is_first | is_among(slot.geom2, body.first_geom, body.end_geom);
            if (any_lane(is_either))
                add_external_force(m, d, b, slot.point, zero_unless(is_either, where(is_first, -1.0, 1.0) * force),
                                   out);
        }
    }
}

OUT_OF_LINE void add_attachment_forces(const Model& m, const Data& d, const Equality& e, real* out) {
    const Attachment ends(m, d, e);
    Spatial force = zero_spatial();
    for (int k = 0; k < ends.rows; k++) {
        const JointRow& row = d.stored_rows[e.first_row + k];
        force = force + force_at(row, row.next) * ends.wrench(k);
    }
    add_external_force(m, d, ends.one.body, point_of(d, ends.one.link, ends.one.position), force, out);
    add_external_force(m, d, ends.other.body, point_of(d, ends.other.link, ends.other.position), -force, out);
}

OUT_OF_LINE void write_external_forces(const Model& m, const Data& d, real* out) {
    std::fill_n(out, 6 * m.nbody(), real(0.0));
    for (int b = 1; d.has_applied_forces && b < m.nbody(); b++)
        add_external_force(m, d, b, point_of(d, m.bodies[b].link, m.bodies[b].centre), applied_force(d, b), out);
    for_each_kind(d, [&](const auto& list) INLINED { add_contact_forces(m, d, list, out); });
    for (const Equality& e : m.equalities)
        if (e.type != LENGTHS && d.evaluation > 0) add_attachment_forces(m, d, e, out);
}

// Returns a field's entries, which are valid until the next call. Call `find_centres_of_mass` before asking for a field
// from `subtree_com` to `cfrc_ext`. `sensordata` is only valid if the last step was asked for it.
OUT_OF_LINE const real* compute_field(const Model& m, Data& d, Field field) {
    real* out = d.field;
    auto write_point = [&](int link, const scalar* point) { put(out, point_of(d, link, point) + d.origin), out += 3; };
    switch (field) {
        case Field::qpos: return d.qpos;
        case Field::qvel: return d.qvel;
        case Field::act: return d.act;
        case Field::actuator_force: return d.actuator_force;
        case Field::qfrc_actuator: return d.qfrc_actuator;
        case Field::sensordata: return d.sensordata;
        case Field::xquat: write_quaternions(m, d, out); break;
        case Field::cinert: write_inertias(m, d, out); break;
        case Field::cvel: write_velocities(m, d, out); break;
        case Field::cfrc_ext: write_external_forces(m, d, out); break;
        case Field::xpos:
        case Field::xipos:
            for (const Body& body : m.bodies)
                write_point(body.link, field == Field::xpos ? body.position : body.centre);
            break;
        case Field::site_xpos:
        case Field::geom_xpos:
            for (const Geom& geom : field == Field::site_xpos ? m.sites : m.geoms)
                write_point(geom.link, geom.position);
            break;
        case Field::xmat:
            for (const Body& body : m.bodies) write_rotation(d, body.link, body.rotation, out), out += 9;
            break;
        case Field::site_xmat:
            for (const Geom& site : m.sites) write_rotation(d, site.link, site.rotation, out), out += 9;
            break;
        case Field::subtree_com:
            for (int b = 0; b < m.nbody(); b++) put(out + 3 * b, d.subtree_com[b] + d.origin);
            break;
        case Field::ten_length:
        case Field::ten_velocity:
            for (int t = 0; t < m.ntendon(); t++) {
                const Extension tendon = tendon_extension(m, d, t);
                out[t] = field == Field::ten_length ? tendon.length : tendon.velocity;
            }
    }
    return d.field;
}

INLINE bool needs_centres_of_mass(Field field) { return Field::subtree_com <= field && field <= Field::cfrc_ext; }

// Returns x with -0 turned into 0. The sign of a zero is all that a constraint of another lane can change.
INLINE real without_negative_zero(const real& x) { return x + 0.0; }

}  // namespace
}  // namespace widestep::spatial
