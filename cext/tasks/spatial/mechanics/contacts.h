// Turns the points at which geoms touch into constraints. There are two kinds:
//
//   - A contact with the world acts on one link, so it just adds to that link's inertia and force. Each point at which
//     a pair can touch has its own memory, and those that no lane has are skipped.
//   - A contact between two links closes a loop, which coupling.h handles. Many pairs can touch but few do, so each
//     lane puts such a contact into its own first free slot.
//
// A contact that a lane had in the last evaluation keeps its residual, as the solver's first guess.
#pragma once

#include "tasks/spatial/mechanics/constraints.h"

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

constexpr int MAX_POINTS = 4;  // No collider numbers more points than this.

// This is the first guess for a new contact, which is that it sticks.
INLINE Vector sticking_residual() { return {-1.0, 0.0, 0.0}; }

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
    if (pair.has_friction) {
        constexpr double MIN_FRICTION = 1e-5;
        real friction1 = maximum(d.parameters.friction_scale * pair.friction[0], MIN_FRICTION);
        real friction2 = maximum(d.parameters.friction_scale * pair.friction[1], MIN_FRICTION);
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

// What the other lanes hold does not matter until they have a contact here too.
OUT_OF_LINE void keep_for_sensors(Contact& c, flag lanes, const Touch& touch) {
    c.tangent = where(lanes, contact_frame(touch.normal, touch.guide).y, c.tangent);
    c.distance = where(lanes, touch.distance, c.distance);
}

INLINE void add_world_contact(const Model& m, Data& d, const Pair& pair, int point, const Touch& touch,
                              const SoftContact& soft) {
    DEBUG_ASSERT(pair.first_point + point < m.option().world_points, "the point has memory");
    WorldContact& c = d.world_points[pair.first_point + point];
    int& evaluation = d.point_evaluations[pair.first_point + point];
    const Frame& link = d.frames[pair.link2];
    flag was_touching = evaluation == d.evaluation - 1 ? c.D > 0.0 : never();
    evaluation = d.evaluation;
    c.link = pair.link2, c.pair = &pair;
    c.frame = soft.frame, c.D = soft.D, c.mu_squared = soft.mu_squared;
    if (m.contact_queries.count) keep_for_sensors(c, touch.lanes, touch);
    c.point = zero_unless(touch.lanes, touch.point - link.position);
    Vector velocity = transpose_times(soft.frame, motion_at(c.point, link.velocity));
    c.aref = reference_acceleration(soft.spring, m.softnesses[pair.softness].damping, pair.friction_damping, velocity);
    c.residual = where(was_touching, c.residual, sticking_residual());
    d.world_contacts[d.world_contact_count++] = &c;
}

// Adds a slot that is empty in every lane.
INLINE void open_slot(Data& d) {
    Slot& slot = d.slots[d.slot_count];
    slot.previous_id = d.slot_count++ < d.previous_slot_count ? slot.id : -1.0;
    slot.frame = zeros<Matrix>(), slot.point = zero_vector();
    slot.D = slot.spring = slot.damping = slot.friction_damping = 0.0;
    slot.link1 = slot.link2 = 0.0, slot.geom1 = slot.geom2 = -1.0;
    slot.mu_squared = 1.0, slot.id = -1.0, slot.rows = 1;
}

INLINE void add_to_slots(const Model& m, Data& d, const Pair& pair, int point, const Touch& touch,
                         const SoftContact& soft) {
    flag waiting = touch.lanes;
    for (int s = 0; any_lane(waiting); s++) {
        flag here = waiting & (d.slot_counts == double(s));
        if (!any_lane(here)) continue;
        if (s == m.option().slots) {
            d.overflowed = d.overflowed | here;
            break;
        }
        if (s == d.slot_count) open_slot(d);
        Slot& slot = d.slots[s];
        auto take = [&](auto& member, const auto& value) INLINED { member = where(here, value, member); };
        take(slot.frame.x, soft.frame.x), take(slot.point, touch.point);
        take(slot.D, soft.D), take(slot.spring, soft.spring);
        if (m.contact_queries.count) keep_for_sensors(slot, here, touch);
        take(slot.damping, real(m.softnesses[pair.softness].damping));
        take(slot.link1, real(pair.link1)), take(slot.link2, real(pair.link2));
        take(slot.geom1, real(pair.geom1)), take(slot.geom2, real(pair.geom2));
        take(slot.id, real((&pair - m.pairs.rows) * MAX_POINTS + point));
        if (pair.has_friction) {
            take(slot.frame.y, soft.frame.y), take(slot.frame.z, soft.frame.z), take(slot.mu_squared, soft.mu_squared);
            take(slot.friction_damping, real(pair.friction_damping));
            slot.rows = 3;
        }
        waiting = unless(here, waiting);
    }
    d.slot_counts = d.slot_counts + zero_unless(unless(waiting, touch.lanes), 1.0);
}

// Adds point number `point` of a pair, for the lanes that have it.
OUT_OF_LINE void add_contact(const Model& m, Data& d, const Pair& pair, int point, const Touch& touch) {
    SoftContact soft = soften(m, d, pair, touch);
    pair.link1 ? add_to_slots(m, d, pair, point, touch, soft) : add_world_contact(m, d, pair, point, touch, soft);
}

}  // namespace
}  // namespace widestep::spatial
