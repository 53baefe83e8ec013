// Detects collisions: it places the geoms, and runs a collider on each pair that may be touching in some lane.
//
// Most pairs of links are far apart for many evaluations on end. So each geom has an odometer, which adds up how far
// any of its points can have moved. A pair is skipped until its two odometers have used up the clearance that it last
// had. Motion is measured against the first link, since moving a whole robot brings none of its parts nearer.
#pragma once

#include "tasks/spatial/mechanics/colliders.h"
#include "tasks/spatial/mechanics/kinematics.h"

namespace widestep::spatial {
inline namespace {

// These are the values of a geom's `collides`.
enum Collides { WITH_NOTHING, WITH_WORLD_ONLY, WITH_LINKS };

INLINE void advance_odometer(Data& d, const Geom& geom, int g) {
    PlacedGeom now = {d.geoms[g].centre - d.frames[1].position, d.geoms[g].axis}, &last = d.last_geoms[g];
    if (d.evaluation == 1) {
        d.odometers[g] = 0.0;
    } else {
        real moved = length(now.centre - last.centre);
        if (geom.type == CAPSULE_GEOM) moved = moved + geom.size[1] * length(now.axis - last.axis);
        d.odometers[g] = (d.odometers[g] + moved) * (1 + 0x1p-22);  // The factor makes up for any rounding down.
    }
    last = now;
}

OUT_OF_LINE void place_geoms(const Model& m, Data& d) {
    for (int g = 0; g < m.geoms.count; g++) {
        const Geom& geom = m.geoms[g];
        if (geom.collides == WITH_NOTHING) continue;
        d.geoms[g] = {locate(d, geom.link, geom.position), d.frames[geom.link].rotation * vector_of(geom.rotation + 6)};
        if (geom.collides == WITH_LINKS) advance_odometer(d, geom, g);
    }
}

OUT_OF_LINE void find_contacts(const Model& m, Data& d) {
    constexpr double SLACK = 1e-4;  // This is far more than the rounding error of a clearance, in metres.
    place_geoms(m, d);
    d.previous_slot_count = d.slot_count;
    d.world_contact_count = d.slot_count = 0;
    d.slot_counts = 0.0;
    for (int k = 0; k < m.pairs.count; k++) {
        const Pair& pair = m.pairs[k];
        real travelled = 0.0;
        if (pair.link1) {
            travelled = d.odometers[pair.geom1] + d.odometers[pair.geom2];
            if (d.evaluation > 1 && !any_lane(d.running & (travelled >= d.wake_distances[k]))) continue;
        }
        Collider collider(m, d, pair);
        real clearance = collider.rough_clearance();
        if (any_lane(d.running & (clearance < SLACK))) clearance = collider.collide() - pair.margin;
        if (pair.link1) d.wake_distances[k] = travelled + (clearance - SLACK);
    }
}

}  // namespace
}  // namespace widestep::spatial
