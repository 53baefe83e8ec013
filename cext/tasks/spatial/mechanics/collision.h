// Detects collisions: it places the geoms, and runs a collider on each pair that may be touching in some lane.
//
// Most pairs are far apart for many evaluations on end. So a geom has an odometer, which adds up how far any of its
// points can have moved. A pair sleeps until its two odometers have used up the clearance that it last had. Motion is
// measured against the first link, since moving a whole robot brings none of its parts nearer. The odometer of a geom
// of the world therefore runs whenever that link moves.
//
// Only the geoms of the pairs that `can_sleep` have odometers. The other pairs are tested in every evaluation.
#pragma once

#include "tasks/spatial/mechanics/colliders.h"
#include "tasks/spatial/mechanics/convex_collider.h"
#include "tasks/spatial/mechanics/kinematics.h"

namespace widestep::spatial {
inline namespace {

// Sets the odometers to zero and gives each pair its two, so that the next evaluation tests every pair.
INLINE void reset_odometers(const Model& m, Data& d) {
    std::fill_n(d.odometers, m.geoms.count, real(0.0));
    for (int k = 0; k < m.pairs.count; k++) {
        d.wake_distances[k] = -INFINITY;
        d.pair_odometers[k] = {d.odometers + m.pairs[k].geom1, d.odometers + m.pairs[k].geom2};
    }
}

// Stores all the axes of a geom. Returns how far that turn has moved a point at a distance of 1 from its centre, at
// most.
OUT_OF_LINE real turn_geom(Data& d, const Geom& geom, int g) {
    const Matrix now = d.frames[geom.link].rotation * matrix_of(geom.rotation);
    real squares = 0.0;
    for (int k = 0; k < 3 && d.evaluation > 1; k++) {
        const Vector change = now[k] - d.geom_rotations[g][k];
        squares = squares + dot(change, change);
    }
    d.geom_rotations[g] = now;
    return sqrt(0.5 * squares);
}

// Returns how far a geom's centre has moved, or for a capsule, how far the ends of its segment have.
INLINE real distance_moved(const Geom& geom, const PlacedGeom& last, const PlacedGeom& now, const Vector& drift) {
    const Vector shift = (now.centre - last.centre) - drift;
    if (geom.type != CAPSULE_GEOM) return length(shift);
    const Vector swing = real(geom.size[1]) * (now.axis - last.axis);  // The ends move by shift +- swing.
    return sqrt((dot(shift, shift) + dot(swing, swing)) + 2.0 * absolute(dot(shift, swing)));
}

OUT_OF_LINE void place_geoms(const Model& m, Data& d) {
    const Vector& first_link = d.frames[m.links.count > 1].position;
    const Vector drift = d.evaluation > 1 ? first_link - d.last_position : zero_vector();
    d.last_position = first_link;
    for (int g = 0; g < m.geoms.count; g++) {
        const Geom& geom = m.geoms[g];
        if (!geom.collides) continue;
        const real turned = geom.needs_rotation ? turn_geom(d, geom, g) : 0.0;
        const Matrix& rotation = d.frames[geom.link].rotation;
        const PlacedGeom now = {locate(d, geom.link, geom.position), rotation * vector_of(geom.rotation + 6)};
        if (geom.has_odometer && d.evaluation > 1) {
            real moved = distance_moved(geom, d.geoms[g], now, drift);
            if (geom.type > CAPSULE_GEOM) moved = moved + geom.radius * turned;
            d.odometers[g] = (d.odometers[g] + moved) * (1 + 0x1p-22);  // The factor makes up for any rounding down.
        }
        d.geoms[g] = now;
    }
}

// A ConvexCollider is large, so it has a stack frame of its own.
OUT_OF_LINE real collide_convex(const Model& m, Data& d, const Pair& pair, flag lanes) {
    return ConvexCollider(m, d, pair).collide(lanes);
}

// Adds the contacts of a pair that may touch in the `near` lanes. Returns a lower bound on its clearance.
INLINE real collide(const Model& m, Data& d, const Pair& pair, flag near, const real& rough_clearance) {
    const Collider collider(m, d, pair);
    return collider.has_shapes() ? collider.collide() - pair.margin
                                 : maximum(rough_clearance, collide_convex(m, d, pair, near) - pair.margin);
}

INLINE real travelled_by(const Data& d, int k) { return *d.pair_odometers[k].first + *d.pair_odometers[k].second; }

// Returns the lanes in which pair k has some of its clearance left.
INLINE flag sleeping_lanes(const Data& d, int k) { return travelled_by(d, k) < d.wake_distances[k]; }

INLINE void test_pair(const Model& m, Data& d, int k) {
    const Pair& pair = m.pairs[k];
    const flag awake = pair.can_sleep ? unless(sleeping_lanes(d, k), d.running) : d.running;
    if (pair.can_sleep && !any_lane(awake)) return;
    const Collider bounds(m, d, pair);
    const real error = bounds.clearance_error();
    real clearance = bounds.rough_clearance();
    if (flag near = awake & (clearance < error); any_lane(near)) clearance = collide(m, d, pair, near, clearance);
    if (pair.can_sleep) d.wake_distances[k] = maximum(d.wake_distances[k], travelled_by(d, k) + (clearance - error));
}

OUT_OF_LINE void find_contacts(const Model& m, Data& d) {
    place_geoms(m, d);
    for_each_kind(d, [](auto& list) INLINED {
        list.previous_slot_count = list.slot_count;
        list.world_count = list.slot_count = 0, list.slot_counts = 0.0;
    });
    constexpr int GROUP = 8;  // Few pairs are awake, so one branch skips this many.
    for (int first = 0; first < m.pairs.count; first += GROUP) {
        if (first + GROUP <= m.pairs.count) {
            flag all_sleep = negated(never());
            repeat<GROUP>([&](auto n) INLINED { all_sleep = all_sleep & sleeping_lanes(d, first + n); });
            if (!any_lane(unless(all_sleep, d.running))) continue;
        }
        for (int k = first; k < std::min<int>(first + GROUP, m.pairs.count); k++) test_pair(m, d, k);
    }
}

}  // namespace
}  // namespace widestep::spatial
