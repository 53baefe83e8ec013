// Detects collisions: it places the geoms, and runs a collider on each pair that may be touching in some lane.
//
// Most pairs of links are far apart for many evaluations on end. So each geom has an odometer, which adds up how far
// any of its points can have moved. A pair is skipped until its two odometers have used up the clearance that it last
// had. Motion is measured against the first link, since moving a whole robot brings none of its parts nearer.
#pragma once

#include "tasks/spatial/mechanics/colliders.h"
#include "tasks/spatial/mechanics/convex_collider.h"
#include "tasks/spatial/mechanics/kinematics.h"

namespace widestep::spatial {
inline namespace {

// These are the values of a geom's `collides`.
enum Collides { WITH_NOTHING, WITH_WORLD_ONLY, WITH_LINKS };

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

INLINE void advance_odometer(Data& d, const Geom& geom, int g, const real& turned) {
    PlacedGeom now = {d.geoms[g].centre - d.frames[1].position, d.geoms[g].axis}, &last = d.last_geoms[g];
    if (d.evaluation > 1) {
        real moved = length(now.centre - last.centre);
        if (geom.type == CAPSULE_GEOM) moved = moved + geom.size[1] * length(now.axis - last.axis);
        if (geom.type > CAPSULE_GEOM) moved = moved + geom.radius * turned;
        d.odometers[g] = (d.odometers[g] + moved) * (1 + 0x1p-22);  // The factor makes up for any rounding down.
    }
    last = now;
}

OUT_OF_LINE void place_geoms(const Model& m, Data& d) {
    for (int g = 0; g < m.geoms.count; g++) {
        const Geom& geom = m.geoms[g];
        if (geom.collides == WITH_NOTHING) continue;
        d.geoms[g] = {locate(d, geom.link, geom.position), d.frames[geom.link].rotation * vector_of(geom.rotation + 6)};
        const real turned = geom.needs_rotation ? turn_geom(d, geom, g) : 0.0;
        if (geom.collides == WITH_LINKS) advance_odometer(d, geom, g, turned);
    }
}

// A ConvexCollider is large, so it has a stack frame of its own.
OUT_OF_LINE real collide_convex(const Model& m, Data& d, const Pair& pair, flag lanes) {
    return ConvexCollider(m, d, pair).collide(lanes);
}

INLINE real travelled_by(const Data& d, const Pair& pair) { return d.odometers[pair.geom1] + d.odometers[pair.geom2]; }

// Returns the lanes in which pair k has used up its clearance. A pair with the world is always awake.
INLINE flag awake_lanes(const Model& m, const Data& d, int k) {
    return m.pairs[k].link1 ? unless(travelled_by(d, m.pairs[k]) < d.wake_distances[k], d.running) : d.running;
}

INLINE void test_pair(const Model& m, Data& d, int k) {
    const Pair& pair = m.pairs[k];
    Collider collider(m, d, pair);
    real clearance = collider.rough_clearance();
    if (flag near = awake_lanes(m, d, k) & (clearance < SLACK); any_lane(near))
        clearance = collider.has_shapes() ? collider.collide() - pair.margin
                                          : maximum(clearance, collide_convex(m, d, pair, near) - pair.margin);
    if (pair.link1) d.wake_distances[k] = maximum(d.wake_distances[k], travelled_by(d, pair) + (clearance - SLACK));
}

OUT_OF_LINE void find_contacts(const Model& m, Data& d) {
    place_geoms(m, d);
    for_each_kind(d, [](auto& list) INLINED {
        list.previous_slot_count = list.slot_count;
        list.world_count = list.slot_count = 0, list.slot_counts = 0.0;
    });
    // A branch on each pair would often be mispredicted, so the awake pairs are first marked in a bit mask.
    for (int first = 0; first < m.pairs.count; first += 64) {
        uint64_t awake = 0;
        for (int k = std::min<int>(first + 64, m.pairs.count) - 1; k >= first; k--)
            awake = 2 * awake + any_lane(awake_lanes(m, d, k));
        for (; awake; awake &= awake - 1) test_pair(m, d, first + __builtin_ctzll(awake));
    }
}

}  // namespace
}  // namespace widestep::spatial
