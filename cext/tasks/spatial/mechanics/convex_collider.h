// Runs the colliders of the folder convex/ for a pair of geoms, in those lanes in which their bounding boxes overlap.
#pragma once

#include "tasks/spatial/convex/prisms.h"
#include "tasks/spatial/mechanics/contacts.h"

namespace widestep::spatial {
inline namespace {

class ConvexCollider {
    const Model& m;
    Data& d;
    const Pair& pair;
    const Geom &geom1 = m.geoms[pair.geom1], &geom2 = m.geoms[pair.geom2];
    const Vector &origin = d.geoms[pair.geom1].centre, between = d.geoms[pair.geom2].centre - origin;
    const Matrix &rotation1 = d.geom_rotations[pair.geom1], &rotation2 = d.geom_rotations[pair.geom2];

    // Each lane's points are gathered here, measured from the first geom's centre.
    Touch touches[MAX_POINTS];
    real counts = 0.0;
    int most = 0;

    OUT_OF_LINE void keep(const ContactPoints& found, int lane, const Placement& frame = {}) {
        for (; most < found.count; most++) touches[most] = {never(), 0.0, zero_vector(), {0.0, 0.0, 1.0}, nullptr};
        lanes_of(counts)[lane] = scalar(found.count);
        for (int k = 0; k < found.count; k++) {
            set_lane(touches[k].point, lane, frame.turned(found.points[k].point));
            set_lane(touches[k].normal, lane, frame.turned(found.points[k].normal));
            lanes_of(touches[k].distance)[lane] = scalar(found.points[k].distance);
        }
    }

    static INLINE real reach_of(const Geom& geom, const Vector& direction) {
        return geom.half_box[0] * absolute(direction.x) + geom.half_box[1] * absolute(direction.y)
               + geom.half_box[2] * absolute(direction.z);
    }

    INLINE Vector second_box_centre() const { return between + rotation2 * vector_of(geom2.box_centre); }

    // Returns the widest gap between the two bounding boxes, along any of their six axes.
    OUT_OF_LINE real box_clearance() const {
        const Vector offset = second_box_centre() - rotation1 * vector_of(geom1.box_centre);
        const Matrix cosines = transposed(rotation1) * rotation2, inverse = transposed(cosines);
        real widest = -INFINITY;
        for (int k = 0; k < 3; k++) {
            widest = maximum(widest,
                             absolute(dot(offset, rotation1[k])) - (geom1.half_box[k] + reach_of(geom2, inverse[k])));
            widest = maximum(widest,
                             absolute(dot(offset, rotation2[k])) - (geom2.half_box[k] + reach_of(geom1, cosines[k])));
        }
        return widest;
    }

    INLINE Shape second_shape(int lane) const { return shape_of(m, geom2, placement_of(between, rotation2, lane)); }

    OUT_OF_LINE void plane_mesh(flag lanes) {
        const Vector& up = rotation1.z;
        const real clearance = dot(up, second_box_centre()) - reach_of(geom2, transpose_times(rotation2, up));
        for_each_lane(lanes & (clearance < pair.margin + SLACK), [&](int lane) {
            Shape hull = second_shape(lane);
            ContactPoints found;
            add_hull_on_plane(hull, triple_of(up, lane), pair.margin, found);
            keep(found, lane);
        });
    }

    OUT_OF_LINE void height_field(flag lanes) {
        const Terrain terrain(m, geom1);
        const Matrix turn = transposed(rotation1) * rotation2, rows = transposed(turn);
        const Vector centre = transpose_times(rotation1, between), middle = centre + turn * vector_of(geom2.box_centre);
        Vector half_box = {reach_of(geom2, rows.x), reach_of(geom2, rows.y), reach_of(geom2, rows.z)};
        for (int k = 0; k < 3; k++)
            half_box[k] = minimum(half_box[k], geom2.radius + length(middle - centre)) + (pair.margin + SLACK);
        const Vector low = middle - half_box, high = middle + half_box;
        for_each_lane(lanes & (box_clearance() < pair.margin + SLACK), [&](int lane) {
            Shape shape = shape_of(m, geom2, placement_of(centre, turn, lane));
            ContactPoints found;
            add_terrain_contacts(terrain, shape, triple_of(low, lane), triple_of(high, lane), pair.margin,
                                 1e-3 * std::min(geom1.radius, geom2.radius), m.option().has_multiccd, found,
                                 [&] { return d.watch->should_stop(d.thread); });
            if (found.count) keep(found, lane, placement_of(origin, rotation1, lane));
        });
    }

    // Returns a lower bound on the distance. `axis` is the direction that last separated the two, if it is not zero.
    // It only saves work, so it can change no result.
    OUT_OF_LINE double two_shapes(int lane, Vector& axis) {
        Shape shapes[] = {shape_of(m, geom1, placement_of(zero_vector(), rotation1, lane)), second_shape(lane)};
        if (const Triple known = triple_of(axis, lane); known.dot(known) > 0.5) {
            const double gap = -(shapes[0].reach(known) + shapes[1].reach(-known));
            if (gap > pair.margin + SLACK) return gap;
            shapes[0].latest = shapes[1].latest = -1;
        }
        const double radii = shapes[0].radius() + shapes[1].radius();
        const Separation separation = find_separation(shapes, pair.margin + radii + LOOK_AHEAD);
        const bool touches = separation.is_near && separation.distance - radii < pair.margin;
        set_lane(axis, lane, touches ? Triple{0, 0, 0} : separation.normal);
        if (touches) {
            ContactPoints found;
            add_points(shapes, separation, pair.margin, m.option().has_multiccd, found);
            keep(found, lane);
        }
        return separation.distance - radii;
    }

    // A search goes on until it has shown a gap of this many metres, as a narrower one would soon need another search.
    static constexpr double LOOK_AHEAD = 0.002;

public:
    ConvexCollider(const Model& m, Data& d, const Pair& pair) : m(m), d(d), pair(pair) {}

    // Adds the contacts of the chosen lanes. Returns a lower bound on the distance, which is minus infinity for a plane
    // or a height field.
    INLINE real collide(flag lanes) {
        real clearance = -INFINITY;
        if (geom1.type == PLANE_GEOM) {
            plane_mesh(lanes);
        } else if (geom1.type == HFIELD_GEOM) {
            height_field(lanes);
        } else {
            const int64_t k = &pair - m.pairs.rows;
            clearance = box_clearance();
            lanes = lanes & (clearance < pair.margin + SLACK);
            if (any_lane(lanes) && !d.has_axis[k]) d.has_axis[k] = true, d.separating_axes[k] = zero_vector();
            for_each_lane(
                lanes, [&](int lane) { lanes_of(clearance)[lane] = scalar(two_shapes(lane, d.separating_axes[k])); });
        }
        for (int k = 0; k < most; k++) {
            touches[k].lanes = counts > k, touches[k].point = touches[k].point + origin;
            add_contact(m, d, pair, k, touches[k]);
        }
        return clearance;
    }
};

}  // namespace
}  // namespace widestep::spatial
