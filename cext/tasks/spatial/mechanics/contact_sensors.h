// Computes the touch sensor and the contact sensor, from the contacts of the last evaluation.
#pragma once

#include "tasks/spatial/mechanics/contacts.h"
#include "tasks/spatial/mechanics/fields.h"
#include "tasks/spatial/mechanics/rays.h"

namespace widestep::spatial {
inline namespace {

// This is where a mount is now.
struct Pose {
    Vector position;
    Matrix rotation;

    INLINE Vector local_point(const Vector& point) const { return transpose_times(rotation, point - position); }
};

OUT_OF_LINE Pose pose_of(const Data& d, const Mount& mount) {
    return {locate(d, mount.link, mount.position), d.frames[mount.link].rotation * matrix_of(mount.rotation)};
}

// This is a contact of either kind, as a sensor sees it. Its normal points from the first geom to the second.
struct SensedContact {
    flag lanes;
    real geom1, geom2, link1, link2, distance;
    Vector point, normal, tangent;
    Spatial force;  // What the first geom exerts on the second, about the point.

    // Exchanges the two geoms in some lanes.
    OUT_OF_LINE void reverse(flag m) {
        const real sign = where(m, -1.0, 1.0), old_geom = geom1, old_link = link1;
        geom1 = where(m, geom2, geom1), geom2 = where(m, old_geom, geom2);
        link1 = where(m, link2, link1), link2 = where(m, old_link, link2);
        normal = sign * normal, tangent = sign * tangent, force = sign * force;
    }
};

INLINE flag is_among(const real& geom, const int32_t* range) { return is_among(geom, range[0], range[1]); }

// Fills in `sensed` from contact k of a list, if some lane has that contact between the two ranges of geoms.
template <class Contact>
INLINE bool sense_contact(const Model& m, const Data& d, const Contacts<Contact>& list, int k, const int32_t* first,
                          const int32_t* second, SensedContact& sensed) {
    const bool is_slot = k >= list.world_count;
    const Slot<Contact>* slot = is_slot ? list.slots + (k - list.world_count) : nullptr;
    const WorldContact<Contact>* world = is_slot ? nullptr : list.world_contacts[k];
    const real geom1 = is_slot ? slot->geom1 : world->pair->geom1, geom2 = is_slot ? slot->geom2 : world->pair->geom2;
    const Contact& c = is_slot ? static_cast<const Contact&>(*slot) : *world;
    const flag is_in_order = is_among(geom1, first) & is_among(geom2, second);
    const flag lanes = (c.D > 0.0) & (is_in_order | (is_among(geom2, first) & is_among(geom1, second)));
    if (!any_lane(lanes)) return false;

    const real link1 = is_slot ? slot->link1 : 0.0, link2 = is_slot ? slot->link2 : world->link;
    const Vector point = is_slot ? c.point : d.frames[world->link].position + c.point;
    sensed = {lanes, geom1, geom2, link1, link2, c.distance, point, c.frame.x, c.tangent, force_on_second_body(m, c)};
    if (!is_slot && world->pair->is_flipped) {  // The engine puts the world first, whatever the order of the geoms.
        sensed.normal = -sensed.normal, sensed.force = -sensed.force;
        std::swap(sensed.link1, sensed.link2);
    }
    sensed.reverse(negated(is_in_order));
    return true;
}

// Goes through the contacts between a geom of the range `first` and one of the range `second`, in that order.
class ContactSearch {
    const Model& m;
    const Data& d;
    const int32_t *first, *second;
    int index = 0;

public:
    ContactSearch(const Model& m, const Data& d, const int32_t* first, const int32_t* second)
        : m(m), d(d), first(first), second(second) {}

    // Fills in the next one, or returns false if there are no more.
    OUT_OF_LINE bool find_next(SensedContact& sensed) {
        const int sliding = d.sliding.world_count + d.sliding.slot_count;
        while (index < sliding)
            if (sense_contact(m, d, d.sliding, index++, first, second, sensed)) return true;
        while (index - sliding < d.rolling.world_count + d.rolling.slot_count)
            if (sense_contact(m, d, d.rolling, index++ - sliding, first, second, sensed)) return true;
        return false;
    }
};

template <class Visit>
INLINE void for_each_contact(const Model& m, const Data& d, const int32_t* first, const int32_t* second, Visit visit) {
    SensedContact sensed;
    for (ContactSearch search(m, d, first, second); search.find_next(sensed);) visit(sensed);
}

// Sums the normal forces on the site's body, of the contacts whose ray out of that body meets the site.
OUT_OF_LINE real sense_touch(const Model& m, const Data& d, const Mount& site) {
    const int32_t own[] = {m.bodies[site.body].first_geom, m.bodies[site.body].end_geom},
                  all[] = {0, int(m.geoms.count)};
    const Pose pose = pose_of(d, site);
    real sum = 0.0;
    for_each_contact(m, d, own, all, [&](const SensedContact& c) {
        Span span =
            span_in_shape(site.type, site.size, pose.local_point(c.point), transpose_times(pose.rotation, c.normal));
        sum = sum + zero_unless(c.lanes & (span.exit >= 0.0), maximum(dot(c.force.linear, c.normal), 0.0));
    });
    return sum;
}

// These have the order of MuJoCo's mjtConDataField, and of the choices for a contact sensor's `reduce`.
enum ContactData { FOUND, FORCE, TORQUE, DISTANCE, POSITION, NORMAL, TANGENT, LINEAR_VELOCITY, ANGULAR_VELOCITY };
enum Reduction { UNSORTED, MIN_DISTANCE, MAX_FORCE, NET_FORCE };

template <class Visit>
INLINE void for_each_match(const Model& m, const Data& d, const ContactQuery& query, Visit visit) {
    for_each_contact(m, d, query.first_geoms, query.second_geoms, [&](SensedContact& c) {
        if (query.site >= 0) {
            const Mount& site = m.mounts[query.site];
            c.lanes = c.lanes & is_inside_shape(site.type, site.size, pose_of(d, site).local_point(c.point));
        }
        visit(c);
    });
}

// Returns the motion of a contact's second link against its first, at its point.
OUT_OF_LINE Spatial relative_velocity(const Model& m, const Data& d, const SensedContact& c) {
    Spatial sum = zero_spatial();
    for (int l = 1; l < m.links.count; l++) {
        const Frame& frame = d.frames[l];
        const Spatial velocity = {frame.velocity.angular, motion_at(c.point - frame.position, frame.velocity)};
        sum = sum + zero_unless(c.link2 == l, velocity) - zero_unless(c.link1 == l, velocity);
    }
    return sum;
}

// Writes the quantities of one contact for its lanes.
OUT_OF_LINE void report_contact(const Model& m, const Data& d, int data, const SensedContact& c, real found,
                                real* out) {
    auto wants = [&](ContactData quantity) { return data >> quantity & 1; };
    auto write = [&](const real& value) { *out = where(c.lanes, value, *out), out++; };
    auto write_vector = [&](const Vector& v) { write(v.x), write(v.y), write(v.z); };
    if (wants(FOUND)) write(found);
    if (data == 1 << FOUND) return;
    const Matrix frame = {c.normal, c.tangent, cross(c.normal, c.tangent)};
    if (wants(FORCE)) write_vector(transpose_times(frame, c.force.linear));
    if (wants(TORQUE)) write_vector(transpose_times(frame, c.force.angular));
    if (wants(DISTANCE)) write(c.distance);
    if (wants(POSITION)) write_vector(c.point + d.origin);
    if (wants(NORMAL)) write_vector(frame.x);
    if (wants(TANGENT)) write_vector(frame.y);
    if (data < 1 << LINEAR_VELOCITY) return;
    const Spatial velocity = relative_velocity(m, d, c);
    if (wants(LINEAR_VELOCITY)) write_vector(transpose_times(frame, velocity.linear));
    if (wants(ANGULAR_VELOCITY)) write_vector(transpose_times(frame, velocity.angular));
}

// Returns one contact that stands for all the matches. It has the world's axes, and lies at their centre, weighted by
// the sizes of their forces.
OUT_OF_LINE SensedContact net_contact(const Model& m, const Data& d, const ContactQuery& query, flag lanes) {
    Spatial force = zero_spatial();
    Vector moment = zero_vector();
    real weight = 0.0;
    for_each_match(m, d, query, [&](const SensedContact& c) {
        const real size = zero_unless(c.lanes, length(c.force.linear));
        weight = weight + size, moment = moment + zero_unless(c.lanes, size * c.point);
        force = force + zero_unless(c.lanes, force_from(c.point, c.force));
    });
    const Vector centre = where(weight > TINY, (1.0 / weight) * moment, -d.origin);
    return {lanes, 0.0, 0.0, 0.0, 0.0, 0.0, centre, {1.0, 0.0, 0.0}, {0.0, 1.0, 0.0}, force_from(-centre, force)};
}

// Fills `size` zeros with the reported contacts. A match goes to the place that is its rank among the others.
OUT_OF_LINE void sense_contacts(const Model& m, const Data& d, const ContactQuery& query, real* out, int size) {
    real found = 0.0;
    for_each_match(m, d, query, [&](const SensedContact& c) { found = found + zero_unless(c.lanes, 1.0); });
    if (!any_lane(found > 0.0)) return;
    if (query.reduction == NET_FORCE)
        return report_contact(m, d, query.data, net_contact(m, d, query, found > 0.0), found, out);
    const int stride = size / query.count;
    if (query.data == 1 << FOUND) {
        for (int place = 0; place < query.count; place++) out[place] = zero_unless(found > place, found);
        return;
    }

    auto key = [&](const SensedContact& c) {
        if (query.reduction == UNSORTED) return real(0.0);
        return query.reduction == MIN_DISTANCE ? c.distance : -dot(c.force.linear, c.force.linear);
    };
    int index = 0;
    for_each_match(m, d, query, [&](SensedContact c) {
        const real own_key = key(c);
        const flag lanes = c.lanes;
        real rank = 0.0;
        int other_index = 0;
        for_each_match(m, d, query, [&](const SensedContact& other) {
            flag is_before = other_index++ < index ? key(other) <= own_key : key(other) < own_key;
            rank = rank + zero_unless(other.lanes & is_before, 1.0);
        });
        for (int place = 0; place < query.count; place++)
            if (c.lanes = lanes & (rank == place); any_lane(c.lanes))
                report_contact(m, d, query.data, c, found, out + place * stride);
        index++;
    });
}

}  // namespace
}  // namespace widestep::spatial
