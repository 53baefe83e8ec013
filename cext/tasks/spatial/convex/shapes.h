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

// A direction meets one face of a cube, each edge of which has this many cells. Each cell lists a hull's farthest
// vertex.
constexpr int DIRECTION_STEPS = 16;

// `id` is the vertex of a hull, or the end of a capsule or a cylinder, where 0 is the one along its z.
struct Support {
    Triple point;
    int id;
};

// A shape is a core with a ball around each of its points. The core of a sphere is a point, and that of a capsule is a
// segment. A box, a mesh and a prism of a height field are all hulls.
struct Shape {
    int type;
    Triple size;
    Placement placement;
    const HullVertex* vertices = nullptr;
    const Polygon* polygons = nullptr;
    const Index* indices = nullptr;
    int latest = -1;  // This is the last vertex that was found, which is often near the next.

    INLINE bool is_hull() const { return vertices; }
    INLINE bool is_round() const { return type == SPHERE_GEOM || type == ELLIPSOID_GEOM; }
    INLINE double radius() const { return type == SPHERE_GEOM || type == CAPSULE_GEOM ? size.x : 0; }
    INLINE Triple local_vertex(int v) const { return triple_of(vertices[v].position); }
    INLINE Triple vertex(int v) const { return placement.placed(local_vertex(v)); }
    INLINE Triple normal(int polygon) const { return placement.turned(triple_of(polygons[polygon].normal)); }

    // Moves `best` to any farther one of the vertices that the indices from `first` up to `end` list.
    INLINE void find_farther(int first, int end, const scalar* direction, int& best, scalar& reach) const {
        for (int k = first; k < end; k++) {
            const scalar other = reach_of(indices[k].value, direction);
            best = other > reach ? indices[k].value : best, reach = other > reach ? other : reach;
        }
    }

    INLINE scalar reach_of(int v, const scalar* direction) const {
        const scalar* at = vertices[v].position;
        return at[0] * direction[0] + at[1] * direction[1] + at[2] * direction[2];
    }

    INLINE int start_toward(const scalar* direction) const {
        const scalar x = std::fabs(direction[0]), y = std::fabs(direction[1]), z = std::fabs(direction[2]);
        const int axis = z > std::max(x, y) ? 2 : y > x;
        const scalar scale = (DIRECTION_STEPS / 2) / std::fabs(direction[axis]);
        int cell = 2 * axis + (direction[axis] > 0);
        for (int other : {axis == 0 ? 1 : 0, axis == 2 ? 1 : 2}) {
            const scalar place = direction[other] * scale + DIRECTION_STEPS / 2;
            cell = DIRECTION_STEPS * cell
                   + int(std::min<scalar>(DIRECTION_STEPS - 1, std::max<scalar>(0, place)));  // NaN gives 0.
        }
        return indices[cell].value;
    }

    // On a convex hull, a vertex that is farther than all its neighbours is the farthest. As in MuJoCo, one that lies
    // inside a nearly flat polygon gives way to a corner of that polygon.
    INLINE int climb_toward(Triple way) {
        const scalar direction[] = {scalar(way.x), scalar(way.y), scalar(way.z)};
        int best = start_toward(direction);
        scalar reach = reach_of(best, direction);
        if (latest >= 0 && reach_of(latest, direction) > reach) best = latest, reach = reach_of(latest, direction);
        do {
            latest = best;
            find_farther(vertices[best].first_neighbour, vertices[best].end_neighbour, direction, best, reach);
        } while (best != latest);
        if (vertices[best].is_corner) return best;
        const Polygon& polygon = polygons[indices[vertices[best].first_polygon].value];
        find_farther(polygon.first_corner, polygon.end_corner, direction, best, reach = -INFINITY);
        return best;
    }

    // A box's vertices are numbered by their signs. A prism has three on top, and then the three below them.
    INLINE int farthest_vertex(Triple direction) {
        if (type == BOX_GEOM) return 4 * (direction.x > 0) + 2 * (direction.y > 0) + (direction.z > 0);
        if (type == MESH_GEOM) return climb_toward(direction);
        const int first = direction.z < 0 ? 3 : 0;
        const double a = local_vertex(first).dot(direction), b = local_vertex(first + 1).dot(direction);
        return first + (local_vertex(first + 2).dot(direction) > std::max(a, b) ? 2 : b > a);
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
        shape.indices = &m.indices[hull.first_index];
    }
    return shape;
}

}  // namespace
}  // namespace widestep::spatial
