// Describes a convex geom by its support function, which gives its farthest point in any direction.
//
// The files of this folder find the contacts that have no collider on lanes. They work on one env at a time, in double
// precision, and build on one another in this order:
//
//   triples.h, shapes.h    vectors, and shapes
//   separation.h           the distance between two shapes, or the depth of their overlap
//   manifold.h             the several points at which flat parts touch
//   terrain.h, prisms.h    height fields, and contacts with them
#pragma once

#include <algorithm>

#include "tasks/spatial/convex/triples.h"
#include "tasks/spatial/mechanics/model.h"

namespace widestep::spatial {
inline namespace {

// A direction is rounded to this many steps along each axis, to look up a vertex near the farthest one.
constexpr int DIRECTION_STEPS = 5;

// `id` is the vertex of a hull, or the end of a capsule or a cylinder, where 0 is the one along its z.
struct Support {
    Triple point;
    int id;
};

// A shape is a core with a ball around each of its points. The core of a sphere is a point, and that of a capsule is a
// segment. A box and a mesh are both hulls.
struct Shape {
    int type;
    Triple size;
    Placement placement;
    const HullVertex* vertices = nullptr;
    const Polygon* polygons = nullptr;
    const Index *indices = nullptr, *starts = nullptr;
    int latest = -1;  // This is the last vertex that was found, which is often near the next.

    INLINE bool is_hull() const { return vertices; }
    INLINE bool is_round() const { return type == SPHERE_GEOM || type == ELLIPSOID_GEOM; }
    INLINE double radius() const { return type == SPHERE_GEOM || type == CAPSULE_GEOM ? size.x : 0; }
    INLINE Triple local_vertex(int v) const { return triple_of(vertices[v].position); }
    INLINE Triple vertex(int v) const { return placement.placed(local_vertex(v)); }
    INLINE Triple normal(int polygon) const { return placement.turned(triple_of(polygons[polygon].normal)); }

    // Returns the farthest of `best` and the vertices that the indices from `first` up to `end` list.
    INLINE int farthest_among(int first, int end, int best, Triple direction) const {
        double reach = best < 0 ? -INFINITY : local_vertex(best).dot(direction);
        for (int k = first; k < end; k++)
            if (double other = local_vertex(indices[k].value).dot(direction); other > reach)
                reach = other, best = indices[k].value;
        return best;
    }

    INLINE int start_toward(Triple direction) const {
        if (!starts) return 0;
        const double largest = std::max({std::fabs(direction.x), std::fabs(direction.y), std::fabs(direction.z)});
        int cell = 0;
        for (int k = 0; k < 3; k++) {
            const double place = direction[k] / largest * (DIRECTION_STEPS / 2) + DIRECTION_STEPS / 2.0;
            cell = DIRECTION_STEPS * cell + (place > 0 ? int(place) : 0);  // The test also stops NaN.
        }
        return starts[cell].value;
    }

    // On a convex hull, a vertex that is farther than all its neighbours is the farthest. As in MuJoCo, one that lies
    // inside a nearly flat polygon gives way to a corner of that polygon.
    INLINE int farthest_vertex(Triple direction) {
        int best = start_toward(direction);
        if (latest >= 0 && local_vertex(latest).dot(direction) > local_vertex(best).dot(direction)) best = latest;
        do {
            latest = best;
            best = farthest_among(vertices[best].first_neighbour, vertices[best].end_neighbour, best, direction);
        } while (best != latest);
        if (vertices[best].is_corner) return best;
        const Polygon& polygon = polygons[indices[vertices[best].first_polygon].value];
        return std::max(farthest_among(polygon.first_corner, polygon.end_corner, -1, direction), 0);
    }

    OUT_OF_LINE Support support(Triple world_direction) {
        if (type == SPHERE_GEOM) return {placement.centre, 0};
        const Triple direction = placement.unturned(world_direction);
        if (is_hull()) {
            const int v = farthest_vertex(direction);
            return {vertex(v), v};
        }
        if (type == ELLIPSOID_GEOM) {
            const Triple unit = Triple{size.x * direction.x, size.y * direction.y, size.z * direction.z}.unit();
            return {placement.placed({size.x * unit.x, size.y * unit.y, size.z * unit.z}), 0};
        }
        const int end = direction.z < 0;
        const double across =
            type == CYLINDER_GEOM ? std::sqrt(direction.x * direction.x + direction.y * direction.y) : 0;
        const double scale = across > 0 ? size.x / across : 0;
        return {placement.placed({scale * direction.x, scale * direction.y, end ? -size.y : size.y}), end};
    }

    // Returns how far the whole shape reaches along a unit vector.
    INLINE double reach(Triple direction) { return support(direction).point.dot(direction) + radius(); }
};

OUT_OF_LINE Shape shape_of(const Model& m, const Geom& geom, const Placement& placement) {
    Shape shape = {geom.type, triple_of(geom.size), placement};
    if (geom.type == BOX_GEOM || geom.type == MESH_GEOM) {
        const Hull& hull = m.hulls[geom.data];
        shape.vertices = &m.hull_vertices[hull.first_vertex], shape.polygons = m.polygons.rows + hull.first_polygon;
        shape.indices = &m.indices[hull.first_index], shape.starts = shape.indices;
    }
    return shape;
}

}  // namespace
}  // namespace widestep::spatial
