// Turns the points at which geoms touch into constraints. They are kept in two ways:
//
//   - A contact with the world acts on one link, so it just adds to that link's inertia and force. Each point at which
//     a pair can touch has its own memory, and those that no lane has are skipped.
//   - A contact between two links closes a loop, which coupling.h handles. Many pairs can touch but few do, so each
//     lane puts such a contact into its own first free slot.
//
// Sliding and rolling contacts have separate lists, so that only the rolling ones pay for six rows.
//
// A contact that a lane had in the last evaluation keeps its residual, as the solver's first guess.
#pragma once

#include "tasks/spatial/mechanics/rolling.h"

namespace widestep::spatial {
inline namespace {

// This is what a collider finds. The point lies midway between the two surfaces, and the normal points from the pair's
// first geom to its second. `guide` is the direction to which the first tangent is aligned, or null for the default.
struct Touch {
    flag lanes;
    real distance;
    Vector point, normal;
    const Vector* guide;
};

// Returns the first guess for a contact that the last evaluation did not have. In the first evaluation, it has probably
// been there for a while, and sticks. In a later one it has just landed, and pushes against the velocity that it has.
template <class Rows>
INLINE Rows first_residual(const Data& d, const Rows& aref) {
    Rows residual = d.evaluation == 1 ? zeros<Rows>() : -aref;
    residual[0] = minimum(residual[0], -1.0);
    return residual;
}

// Two unit vectors count as parallel if their cross product is shorter than this, since its direction is then noise.
constexpr double PARALLEL = EXACT ? TINY : 1e-6;

// Returns the contact's frame, with unit tangents. By default the first follows the world's y, or its z if the normal
// is too near y. A guide that is parallel to the normal gives way to the world's x, and that in turn to the default.
INLINE Matrix contact_frame(const Vector& normal, const Vector* guide) {
    Vector second = where(absolute(normal.y) < 0.5, Vector{-normal.z, 0.0, normal.x}, Vector{normal.y, -normal.x, 0.0});
    if (guide) {
        Vector guided = cross(normal, *guide);
        flag is_guided = dot(guided, guided) > PARALLEL * PARALLEL;
        if (any_lane(negated(is_guided))) {
            Vector across_x = {0.0, normal.z, -normal.y};
            second = where(dot(across_x, across_x) > PARALLEL * PARALLEL, across_x, second);
        }
        second = where(is_guided, guided, second);
    }
    second = (1.0 / length(second)) * second;
    return {normal, cross(second, normal), second};
}

struct SoftContact {
    Matrix frame;
    real D, mu_squared, spring;
};

INLINE real friction_of(const Data& d, const Pair& pair, int k) {
    constexpr double MIN_FRICTION = 1e-5;
    return maximum(d.parameters.friction_scale * pair.friction[k], MIN_FRICTION);
}

// Returns a contact's coefficients, which are zero in the lanes that lack it.
//
// MuJoCo gives each edge of a pyramid the inverse weight 2 mu^2 (1 + friction^2) w, where mu^2 = friction^2 / impratio.
// Without friction, the four edges coincide, so each takes a quarter of the contact. D is limited to the pair's
// `max_D`, at which a contact is as good as rigid, because more would drown the link's own inertia in rounding error.
INLINE SoftContact soften(const Model& m, const Data& d, const Pair& pair, const Touch& touch) {
    const Softness& soft = m.softnesses[pair.softness];
    const bool is_elliptic = m.option().is_elliptic;
    real depth = pair.margin - touch.distance, impedance = impedance_at(soft, depth);
    real inverse_weight = (1.0 - impedance) * pair.inverse_weight, mu_squared = 1.0, max_D = pair.max_D;
    Vector normal = pair.is_flipped ? -touch.normal : touch.normal;
    Matrix frame = {zero_unless(touch.lanes, normal), zero_vector(), zero_vector()};
    if (pair.condim > 1) {
        real friction1 = friction_of(d, pair, 0), friction2 = friction_of(d, pair, 1);
        Matrix unit = contact_frame(normal, touch.guide);
        frame.y = zero_unless(touch.lanes, friction1 * unit.y), frame.z = zero_unless(touch.lanes, friction2 * unit.z);
        mu_squared = square(friction1) * (1 / m.option().impratio);
        if (!is_elliptic) inverse_weight = inverse_weight * (2.0 * mu_squared * (1.0 + square(friction1)));
    } else if (!is_elliptic) {
        inverse_weight = 4.0 * inverse_weight;
    }
    real D = minimum(impedance / inverse_weight, max_D);
    return {frame, zero_unless(touch.lanes, D), mu_squared,
            zero_unless(touch.lanes, soft.stiffness * impedance * depth)};
}

INLINE Vector reference_acceleration(real spring, real damping, real friction_damping, const Vector& velocity) {
    return {spring - damping * velocity.x, -(friction_damping * velocity.y), -(friction_damping * velocity.z)};
}

INLINE Spatial reference_acceleration(real spring, real damping, real friction_damping, const Spatial& velocity) {
    return {-friction_damping * velocity.angular,
            reference_acceleration(spring, damping, friction_damping, velocity.linear)};
}

// What the other lanes hold does not matter until they have a contact here too.
template <class Contact>
OUT_OF_LINE void keep_for_sensors(Contact& c, flag lanes, const Touch& touch) {
    c.tangent = where(lanes, contact_frame(touch.normal, touch.guide).y, c.tangent);
    c.distance = where(lanes, touch.distance, c.distance);
}

// Gives some lanes of a rolling contact the members that a sliding one lacks.
OUT_OF_LINE void set_spin_frame(const Data& d, const Pair& pair, const SoftContact& soft, flag lanes,
                                RollingContact& c) {
    auto rolling = [&](int k) {
        return pair.condim == 6 ? friction_of(d, pair, 3 + k) / friction_of(d, pair, k) : 0.0;
    };
    c.spin_frame.x = where(lanes, friction_of(d, pair, 2) * soft.frame.x, c.spin_frame.x);
    c.spin_frame.y = where(lanes, rolling(0) * soft.frame.y, c.spin_frame.y);
    c.spin_frame.z = where(lanes, rolling(1) * soft.frame.z, c.spin_frame.z);
    c.rolling_D = where(lanes, pair.condim == 6 ? soft.D : 0.0, c.rolling_D);
}

template <class Contact>
INLINE void add_world_contact(const Model& m, Data& d, Contacts<Contact>& list, const Pair& pair, int point,
                              const Touch& touch, const SoftContact& soft) {
    DEBUG_ASSERT(pair.first_point + point < m.option().world_points[IS_ROLLING<Contact>], "the point has memory");
    WorldContact<Contact>& c = list.world_points[pair.first_point + point];
    int& evaluation = list.point_evaluations[pair.first_point + point];
    const Frame& link = d.frames[pair.link2];
    flag was_touching = evaluation == d.evaluation - 1 ? c.D > 0.0 : never();
    evaluation = d.evaluation;
    c.link = pair.link2, c.pair = &pair;
    c.frame = soft.frame, c.D = soft.D, c.mu_squared = soft.mu_squared;
    if constexpr (IS_ROLLING<Contact>) set_spin_frame(d, pair, soft, negated(never()), c);
    if (m.contact_queries.count) keep_for_sensors(c, touch.lanes, touch);
    c.point = zero_unless(touch.lanes, touch.point - link.position);
    c.aref = reference_acceleration(soft.spring, m.softnesses[pair.softness].damping, pair.friction_damping,
                                    motion_in_rows(c, link.velocity));
    c.residual = where(was_touching, c.residual, first_residual(d, c.aref));
    list.world_contacts[list.world_count++] = &c;
}

// Adds a slot that is empty in every lane.
template <class Contact>
INLINE void open_slot(Contacts<Contact>& list) {
    Slot<Contact>& slot = list.slots[list.slot_count];
    slot.previous_id = list.slot_count++ < list.previous_slot_count ? slot.id : -1.0;
    slot.frame = zeros<Matrix>(), slot.point = zero_vector();
    slot.D = slot.spring = slot.damping = slot.friction_damping = 0.0;
    slot.link1 = slot.link2 = slot.condim = 0.0, slot.geom1 = slot.geom2 = -1.0;
    slot.mu_squared = 1.0, slot.id = -1.0, slot.rows = 1;
    if constexpr (IS_ROLLING<Contact>) slot.spin_frame = zeros<Matrix>(), slot.rolling_D = 0.0;
}

template <class Contact>
INLINE void add_to_slots(const Model& m, Data& d, Contacts<Contact>& list, const Pair& pair, int point,
                         const Touch& touch, const SoftContact& soft) {
    flag waiting = touch.lanes;
    for (int s = 0; any_lane(waiting); s++) {
        flag here = waiting & (list.slot_counts == double(s));
        if (!any_lane(here)) continue;
        if (s == m.option().slots[IS_ROLLING<Contact>]) {
            d.overflowed = d.overflowed | here;
            break;
        }
        if (s == list.slot_count) open_slot(list);
        Slot<Contact>& slot = list.slots[s];
        auto take = [&](auto& member, const auto& value) INLINED { member = where(here, value, member); };
        take(slot.frame.x, soft.frame.x), take(slot.point, touch.point);
        take(slot.D, soft.D), take(slot.spring, soft.spring);
        if (m.contact_queries.count) keep_for_sensors(slot, here, touch);
        take(slot.damping, real(m.softnesses[pair.softness].damping));
        take(slot.link1, real(pair.link1)), take(slot.link2, real(pair.link2));
        take(slot.geom1, real(pair.geom1)), take(slot.geom2, real(pair.geom2)), take(slot.condim, real(pair.condim));
        take(slot.id, real((&pair - m.pairs.rows) * MAX_POINTS + point));
        if (pair.condim > 1) {
            take(slot.frame.y, soft.frame.y), take(slot.frame.z, soft.frame.z), take(slot.mu_squared, soft.mu_squared);
            take(slot.friction_damping, real(pair.friction_damping));
            slot.rows = std::max(slot.rows, pair.condim);
        }
        if constexpr (IS_ROLLING<Contact>) set_spin_frame(d, pair, soft, here, slot);
        waiting = unless(here, waiting);
    }
    list.slot_counts = list.slot_counts + zero_unless(unless(waiting, touch.lanes), 1.0);
}

template <class Contact>
OUT_OF_LINE void add_to_list(const Model& m, Data& d, Contacts<Contact>& list, const Pair& pair, int point,
                             const Touch& touch) {
    SoftContact soft = soften(m, d, pair, touch);
    pair.link1 ? add_to_slots(m, d, list, pair, point, touch, soft)
               : add_world_contact(m, d, list, pair, point, touch, soft);
}

// Adds point number `point` of a pair, for the lanes that have it.
INLINE void add_contact(const Model& m, Data& d, const Pair& pair, int point, const Touch& touch) {
    pair.condim > 3 ? add_to_list(m, d, d.rolling, pair, point, touch)
                    : add_to_list(m, d, d.sliding, pair, point, touch);
}

}  // namespace
}  // namespace widestep::spatial
