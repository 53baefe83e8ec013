// Describes a height field, and finds where a ray meets it. Everything here is in the height field's own frame.
#pragma once

#include "tasks/spatial/convex/shapes.h"

namespace widestep::spatial {
inline namespace {

// Each cell of the grid is two triangles. The first `half` lies on the side of its diagonal toward the next row.
struct Tile {
    int column, row, half;
};

// The corners go anticlockwise, as seen from above.
struct Triangle {
    Triple corners[3], normal;

    INLINE Triple edge(int k) const { return corners[(k + 1) % 3] - corners[k]; }

    // Returns whether a point lies over the triangle, as seen along `up`, or no more than `slack` metres outside it.
    INLINE bool covers(Triple point, Triple up, double slack) const {
        for (int k = 0; k < 3; k++) {
            const Triple outward = edge(k).cross(up);
            const double beyond = outward.dot(point - corners[k]);
            if (beyond > 0 && beyond * beyond > slack * slack * outward.dot(outward)) return false;
        }
        return true;
    }
};

class Terrain {
    const Height* heights;

    INLINE Triple node(int column, int row) const {
        return {column * spacing[0] - field.size[0], row * spacing[1] - field.size[1],
                heights[row * field.columns + column].value};
    }

    // Returns how far along a ray it meets a triangle, or infinity.
    static INLINE double ray_on(const Triangle& t, Triple start, Triple direction) {
        const double along = (t.corners[0] - start).dot(t.normal) / direction.dot(t.normal);
        return along >= 0 && t.covers(start + direction * along, {0, 0, 1}, 1e-9) ? along : INFINITY;
    }

    INLINE double height_at(Triple point) const {
        const int column = cell(0, point.x), row = cell(1, point.y);
        const Triple corner = node(column, row);
        const Triangle t =
            triangle({column, row, (point.x - corner.x) / spacing[0] > (point.y - corner.y) / spacing[1]});
        return point.z - (point - corner).dot(t.normal) / t.normal.z;
    }

public:
    const HeightField& field;
    const double spacing[2] = {2.0 * field.size[0] / (field.columns - 1), 2.0 * field.size[1] / (field.rows - 1)};

    Terrain(const Model& m, const Geom& geom)
        : heights(&m.heights[m.height_fields[geom.data].first_height]), field(m.height_fields[geom.data]) {}

    INLINE bool has(Tile tile) const {
        return 0 <= tile.column && tile.column < field.columns - 1 && 0 <= tile.row && tile.row < field.rows - 1;
    }

    // The normal is not yet a unit vector.
    INLINE Triangle triangle(Tile tile) const {
        const auto [column, row, half] = tile;
        const Triple a = node(column, row), far = node(column + 1, row + 1);
        const Triple b = half ? node(column + 1, row) : far, c = half ? far : node(column, row + 1);
        return {{a, b, c}, (b - a).cross(c - a)};
    }

    // Returns the tile on the other side of edge k, which the height field may not have.
    static INLINE Tile across(Tile tile, int k) {
        const int sign = tile.half ? 1 : -1, columns = k == 2 - tile.half, rows = k == 1 - tile.half;
        return {tile.column + sign * columns, tile.row - sign * rows, 1 - tile.half};
    }

    // Returns the cell that has a coordinate, or else the nearest one.
    INLINE int cell(int axis, double coordinate) const {
        const double place = (coordinate + field.size[axis]) / spacing[axis];
        return place > 0 ? int(std::min<double>(place, (axis ? field.rows : field.columns) - 2)) : 0;
    }

    // Returns how far along a ray it first meets the ground, its sides or its base, or else infinity.
    OUT_OF_LINE double cast_ray(Triple start, Triple direction) const {
        const Triple low = {-field.size[0], -field.size[1], -field.size[3]},
                     high = {field.size[0], field.size[1], field.size[2]};
        double entry = -INFINITY, exit = INFINITY;
        for (int k = 0; k < 3; k++) {
            const double one = (low[k] - start[k]) / direction[k], other = (high[k] - start[k]) / direction[k];
            entry = std::max(entry, std::min(one, other)), exit = std::min(exit, std::max(one, other));
        }
        if (!(std::max(entry, 0.0) <= exit && exit < INFINITY)) return INFINITY;
        auto is_in_ground = [&](double along) {
            return (start + direction * along).z <= height_at(start + direction * along) + 1e-12;
        };
        if (entry >= 0 && is_in_ground(entry)) return entry;

        // As in MuJoCo, a ray that begins in the ground also stops where the hills meet the base.
        if (const double level = -start.z / direction.z; std::max(entry, 0.0) <= level && level < exit) exit = level;

        // Walk through the cells that the ray crosses, in its order.
        const Triple first = start + direction * std::max(entry, 0.0);
        int at[2] = {cell(0, first.x), cell(1, first.y)};
        while (has({at[0], at[1], 0})) {
            const double hit = std::min(ray_on(triangle({at[0], at[1], 0}), start, direction),
                                        ray_on(triangle({at[0], at[1], 1}), start, direction));
            if (hit < INFINITY) return std::min(hit, exit);
            double leaves[2];
            for (int k = 0; k < 2; k++)
                leaves[k] = direction[k]
                                ? ((at[k] + (direction[k] > 0)) * spacing[k] - field.size[k] - start[k]) / direction[k]
                                : INFINITY;
            const int axis = leaves[1] < leaves[0];
            if (!(leaves[axis] < exit)) break;
            at[axis] += direction[axis] > 0 ? 1 : -1;
        }
        return is_in_ground(exit) ? exit : INFINITY;
    }
};

}  // namespace
}  // namespace widestep::spatial
