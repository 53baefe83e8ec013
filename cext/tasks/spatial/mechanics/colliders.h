// Finds where two geoms touch, on lanes, for the pairs of shapes that are common and simple. These give the same points
// as MuJoCo's colliders for the same shapes.
//
// Each collider adds its contacts, and returns the distance between the two surfaces, or else something smaller.
#pragma once

#include "tasks/spatial/mechanics/contacts.h"

namespace widestep::spatial {
inline namespace {

class Collider {
    const Model& m;
    Data& d;
    const Pair& pair;
    const Geom &geom1, &geom2;
    const PlacedGeom &first, &second;

    INLINE flag within_margin(real distance) const { return d.running & (distance < pair.margin); }

    // The first geom is a plane in all of these.

    INLINE real height_of(const Vector& offset) const { return dot(first.axis, offset); }
    INLINE real centre_height() const { return height_of(second.centre - first.centre); }

    // Tests a ball around the point at `offset` from the second geom's centre, whose height is given.
    INLINE real ball_on_plane(int point, real height, const Vector& offset, scalar radius,
                              const Vector* guide = nullptr) const {
        real distance = height - radius;
        if (flag lanes = within_margin(distance); any_lane(lanes)) {
            Vector place = second.centre + offset - (radius + 0.5 * distance) * first.axis;
            add_contact(m, d, pair, point, {lanes, distance, place, first.axis, guide});
        }
        return distance;
    }

    INLINE Matrix second_rotation() const { return d.frames[geom2.link].rotation * matrix_of(geom2.rotation); }

    INLINE real plane_sphere() const { return ball_on_plane(0, centre_height(), zero_vector(), geom2.size[0]); }

    // A capsule touches with the balls at its ends, and its friction is aligned with its axis.
    INLINE real plane_capsule() const {
        Vector half = real(geom2.size[1]) * second.axis;
        real height = centre_height(), rise = height_of(half);
        real one = ball_on_plane(0, height + rise, half, geom2.size[0], &second.axis);
        return minimum(one, ball_on_plane(1, height - rise, -half, geom2.size[0], &second.axis));
    }

    // An ellipsoid with the radii S touches at -S S n / |S n|, where n is the normal in its own axes.
    OUT_OF_LINE real plane_ellipsoid() const {
        Matrix rotation = second_rotation();
        Vector stretched = transpose_times(rotation, first.axis), lowest;
        for (int k = 0; k < 3; k++) stretched[k] = geom2.size[k] * stretched[k];
        real drop = length(stretched);
        for (int k = 0; k < 3; k++) lowest[k] = -geom2.size[k] * stretched[k] / drop;
        return ball_on_plane(0, centre_height() - drop, rotation * lowest, 0);
    }

    // A box touches with the lower end of each of its four long diagonals.
    OUT_OF_LINE real plane_box() const {
        Matrix rotation = second_rotation();
        real height = centre_height(), nearest = height;
        for (int k = 0; k < 4; k++) {
            const scalar* size = geom2.size;
            Vector corner = rotation * Vector{k & 1 ? size[0] : -size[0], k & 2 ? size[1] : -size[1], -size[2]};
            real rise = height_of(corner);
            nearest =
                minimum(nearest, ball_on_plane(k, height - absolute(rise), where(rise > 0.0, -corner, corner), 0));
        }
        return nearest;
    }

    // A cylinder touches with the lowest point of each rim, and with two more points of the lower rim, each a third of
    // a turn from its lowest. If it stands upright, its own x takes the place of the direction to the lowest point.
    OUT_OF_LINE real plane_cylinder() const {
        Vector down = where(height_of(second.axis) > 0.0, -second.axis, second.axis);
        Vector outward = cross(down, cross(down, first.axis));
        real size = length(outward);
        outward = real(geom2.size[0]) * where(size > PARALLEL, (1.0 / size) * outward, second_rotation().x);
        Vector end = real(geom2.size[1]) * down, sideways = real(0.8660254037844386) * cross(outward, down);
        Vector opposite = end - real(0.5) * outward;
        Vector offsets[] = {outward + end, outward - end, opposite + sideways, opposite - sideways};
        real height = centre_height(), nearest = height;
        for (int k = 0; k < 4; k++)
            nearest = minimum(nearest, ball_on_plane(k, height + height_of(offsets[k]), offsets[k], 0));
        return nearest;
    }

    // A sphere touches a box at the box's nearest point. If its centre is inside, it leaves by the nearest face.
    OUT_OF_LINE real sphere_box() const {
        const Matrix& rotation = d.geom_rotations[pair.geom2];
        const Vector centre = transpose_times(rotation, first.centre - second.centre);
        Vector gap, inward = zero_vector();
        for (int k = 0; k < 3; k++) gap[k] = clip(centre[k], -geom2.size[k], geom2.size[k]) - centre[k];
        const real apart = length(gap);
        const flag lanes = within_margin(apart - geom1.size[0]), is_inside = apart <= TINY;
        if (!any_lane(lanes)) return apart - geom1.size[0];

        real above = -INFINITY;
        for (int k = 0; k < 3; k++) {
            Vector axis = zero_vector();
            axis[k] = where(centre[k] > 0.0, -1.0, 1.0);
            const real height = absolute(centre[k]) - geom2.size[k];
            inward = where(height > above, axis, inward), above = maximum(above, height);
        }
        const real distance = where(is_inside, above, apart) - geom1.size[0];
        const Vector normal = rotation * where(is_inside, inward, (1.0 / apart) * gap);
        add_contact(m, d, pair, 0,
                    {lanes, distance, first.centre + (geom1.size[0] + 0.5 * distance) * normal, normal, nullptr});
        return distance;
    }

    // Both geoms are spheres or capsules in the rest. Each of those is a ball around every point of a segment.

    // Tests the balls around the point `start` of the first geom, and around `start + gap` of the second.
    OUT_OF_LINE void add_balls(int point, flag wanted, const Vector& start, const Vector& gap) const {
        real apart = length(gap), distance = apart - (geom1.size[0] + geom2.size[0]);
        flag lanes = wanted & within_margin(distance);
        if (!any_lane(lanes)) return;
        Vector normal = (1.0 / apart) * gap;
        if (flag coincide = apart < TINY; any_lane(coincide)) {
            Vector across = cross(first.axis, second.axis);
            real size = length(across);
            normal = where(coincide, where(size > TINY, (1.0 / size) * across, Vector{1.0, 0.0, 0.0}), normal);
        }
        add_contact(m, d, pair, point,
                    {lanes, distance, start + (geom1.size[0] + 0.5 * distance) * normal, normal, nullptr});
    }

    // Does the same for the nearest points, which lie this far along each axis from the centres. If the balls touch,
    // `refined` may make the gap between those points more precise.
    template <class Refine>
    INLINE real nearest_balls(flag wanted, const Vector& between, real along1, real along2, Refine refined) const {
        Vector offset = along1 * first.axis, gap = between + along2 * second.axis - offset;
        real distance = length(gap) - (geom1.size[0] + geom2.size[0]);
        if (any_lane(wanted & within_margin(distance))) add_balls(0, wanted, first.centre + offset, refined(gap));
        return distance;
    }

    static INLINE real on_segment(real along, const Geom& capsule) {
        return clip(along, -capsule.size[1], capsule.size[1]);
    }

    INLINE real sphere_and_other() const {
        Vector between = second.centre - first.centre;
        real along = geom2.type == CAPSULE_GEOM ? on_segment(-dot(between, second.axis), geom2) : 0.0;
        return nearest_balls(d.running, between, 0.0, along, [](const Vector& gap) { return gap; });
    }

    // Parallel capsules touch at both ends of the stretch along which they overlap. Those coincide if there is none.
    OUT_OF_LINE void parallel_capsules(flag lanes, const Vector& between) const {
        for (int point = 1; point <= 2; point++) {
            real end = point == 1 ? -geom2.size[1] : geom2.size[1];
            real opposite = dot(between + end * second.axis, first.axis), along1 = on_segment(opposite, geom1);
            Vector offset = along1 * first.axis;
            real along2 = where(along1 == opposite, end, on_segment(dot(offset - between, second.axis), geom2));
            add_balls(point, lanes, first.centre + offset, between + along2 * second.axis - offset);
        }
    }

    // This finds the first segment's nearest point to the second one's whole line, then the second's nearest point to
    // that, and then the first's nearest point again. The cross product keeps its precision for nearly parallel axes.
    INLINE real two_capsules() const {
        Vector between = second.centre - first.centre, across = cross(first.axis, second.axis);
        real sine_squared = dot(across, across), cosine = dot(first.axis, second.axis);
        real ahead1 = dot(between, first.axis), ahead2 = dot(between, second.axis);
        flag is_parallel = sine_squared < 1e-8;  // This is MuJoCo's threshold.
        real along1 = on_segment(zero_if(is_parallel, dot(cross(between, second.axis), across) / sine_squared), geom1);
        real along2 = on_segment(along1 * cosine - ahead2, geom2);
        along1 = on_segment(along2 * cosine + ahead1, geom1);
        // Unless it ends at a segment's end, the gap is square to both axes. If it is short, rounding would tilt it.
        real distance = nearest_balls(negated(is_parallel), between, along1, along2, [&](const Vector& gap) INLINED {
            flag is_square = (absolute(along1) < geom1.size[1]) & (absolute(along2) < geom2.size[1]);
            return where(is_square & (sine_squared > 0.01), (dot(gap, across) / sine_squared) * across, gap);
        });
        if (flag lanes = is_parallel & within_margin(distance); any_lane(lanes)) parallel_capsules(lanes, between);
        return distance;
    }

public:
    INLINE Collider(const Model& m, Data& d, const Pair& pair)
        : m(m), d(d), pair(pair), geom1(m.geoms[pair.geom1]), geom2(m.geoms[pair.geom2]), first(d.geoms[pair.geom1]),
          second(d.geoms[pair.geom2]) {}

    // Returns a lower bound on the distance between the surfaces, less the margin, from the geoms' bounding spheres.
    INLINE real rough_clearance() const {
        return (geom1.type == PLANE_GEOM ? centre_height() : length(second.centre - first.centre)) - pair.reach;
    }

    // Returns a bound on the rounding error of a clearance. It grows with the geoms' sizes and their distance.
    INLINE real clearance_error() const {
        const Vector between = second.centre - first.centre;
        return SLACK + 0x1p-20 * ((absolute(between.x) + absolute(between.y)) + (absolute(between.z) + pair.reach));
    }

    // Returns whether `collide` knows this pair of shapes.
    INLINE bool has_shapes() const {
        if (geom1.type == PLANE_GEOM) return geom2.type != MESH_GEOM;
        return geom1.type != HFIELD_GEOM
               && (geom2.type <= CAPSULE_GEOM || (geom1.type == SPHERE_GEOM && geom2.type == BOX_GEOM));
    }

    INLINE real collide() const {
        if (geom1.type == SPHERE_GEOM) return geom2.type == BOX_GEOM ? sphere_box() : sphere_and_other();
        if (geom1.type == CAPSULE_GEOM) return two_capsules();
        switch (geom2.type) {
            case SPHERE_GEOM: return plane_sphere();
            case CAPSULE_GEOM: return plane_capsule();
            case ELLIPSOID_GEOM: return plane_ellipsoid();
            case CYLINDER_GEOM: return plane_cylinder();
            default: return plane_box();
        }
    }
};

}  // namespace
}  // namespace widestep::spatial
