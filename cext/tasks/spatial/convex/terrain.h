// Finds where a convex shape or a ray meets a height field. Everything here is in the height field's own frame.
//
// Each cell of the grid is two triangles, and each triangle is the top of a prism. A shape is tested against each prism
// that it may reach. The seams between prisms are not real edges, so a contact there is corrected, as in MuJoCo.
#pragma once

#include "tasks/spatial/convex/manifold.h"

namespace widestep::spatial {
inline namespace {

class Terrain {
    const HeightField& field;
    const Height* heights;
    const double spacing[2] = {2.0 * field.size[0] / (field.columns - 1), 2.0 * field.size[1] / (field.rows - 1)};

    struct Triangle {
        Triple corners[3], normal;
    };

    INLINE Triple node(int column, int row) const {
        return {column * spacing[0] - field.size[0], row * spacing[1] - field.size[1],
                heights[row * field.columns + column].value};
    }

    // The corners go anticlockwise, as seen from above. The normal is not yet a unit vector.
    INLINE Triangle triangle(int column, int row, int half) const {
        const Triple a = node(column, row), far = node(column + 1, row + 1);
        const Triple b = half ? node(column + 1, row) : far, c = half ? far : node(column, row + 1);
        return {{a, b, c}, (b - a).cross(c - a)};
    }

    // Returns the cell that has a coordinate, or else the nearest one.
    INLINE int cell(int axis, double coordinate) const {
        const double place = (coordinate + field.size[axis]) / spacing[axis];
        return place > 0 ? int(std::min<double>(place, (axis ? field.rows : field.columns) - 2)) : 0;
    }

    static INLINE bool is_under(const Triangle& t, Triple point, double slack) {
        for (int k = 0; k < 3; k++)
            if ((t.corners[(k + 1) % 3] - t.corners[k]).cross(point - t.corners[k]).z < -slack) return false;
        return true;
    }

    // Returns whether the ground around one of its points lies wholly behind the plane with this normal. Only then can
    // that be the normal of a contact.
    OUT_OF_LINE bool is_outward(Triple point, Triple normal) const {
        const double near = 1e-5 * (spacing[0] + spacing[1]);
        for (int row = cell(1, point.y - near); row <= cell(1, point.y + near); row++)
            for (int column = cell(0, point.x - near); column <= cell(0, point.x + near); column++)
                for (int half = 0; half < 2; half++) {
                    const Triangle t = triangle(column, row, half);
                    for (int k = 0; k < 3 && is_under(t, point, near * spacing[0]); k++)
                        if ((t.corners[k] - point).dot(normal) > near) return false;
                }
        return true;
    }

    // Corrects a contact with a seam, and returns false if it should be dropped. `plane_depth` is how far the shape
    // reaches below the triangle's plane. The contact takes the triangle's normal, unless it merely grazes the seam, or
    // the ground is flat there. The share 0.145 was measured from the contacts that MuJoCo 4.2 keeps.
    OUT_OF_LINE bool correct_seam(ContactPoint& c, const Triangle& t, double plane_depth, double margin) const {
        const Triple on_ground = c.point - c.normal * (c.distance / 2),
                     on_shape = c.point + c.normal * (c.distance / 2);
        const double cosine = c.normal.dot(t.normal);
        if (cosine > 1 - 1e-12 || is_outward(on_ground, c.normal)) return true;
        if (cosine <= 0 || margin - c.distance < 0.145 * plane_depth || is_flat_at(on_ground, t.normal)) return false;
        c.distance = (c.distance - margin) * cosine + margin;
        c.normal = t.normal, c.point = on_shape - t.normal * (c.distance / 2);
        return true;
    }

    OUT_OF_LINE bool is_flat_at(Triple point, Triple normal) const {
        const double near = 1e-5 * (spacing[0] + spacing[1]);
        for (int row = cell(1, point.y - near); row <= cell(1, point.y + near); row++)
            for (int column = cell(0, point.x - near); column <= cell(0, point.x + near); column++)
                for (int half = 0; half < 2; half++) {
                    const Triangle t = triangle(column, row, half);
                    if (is_under(t, point, near * spacing[0]) && t.normal.unit().cross(normal).length() > 1e-4)
                        return false;
                }
        return true;
    }

    OUT_OF_LINE static void add_sphere(const Triangle& t, const Shape& sphere, double margin, ContactPoints& found) {
        const Triple centre = sphere.placement.centre;
        const double height = (centre - t.corners[0]).dot(t.normal), radius = sphere.radius();
        Triple normal = t.normal;
        double apart = height;
        if (height > TINY) {
            const Triple gap =
                -nearest_on_triangle(t.corners[0] - centre, t.corners[1] - centre, t.corners[2] - centre).point;
            apart = gap.length(), normal = gap.unit();
        } else if (!is_under(t, centre, 0)) {
            return;
        }
        if (apart - radius < margin) found.add(centre - normal * ((apart + radius) / 2), normal, apart - radius);
    }

    OUT_OF_LINE void add_on_prism(const Triangle& t, const Shape& shape, double margin, bool has_many,
                                  ContactPoints& found) const {
        // The indices list all six vertices, as the neighbours of each. Then come the top's corners, and its number.
        static constexpr Index INDICES[] = {{0}, {1}, {2}, {3}, {4}, {5}, {0}, {1}, {2}, {0}};
        const Triple centre = (t.corners[0] + t.corners[1] + t.corners[2]) * (1.0 / 3);
        const Polygon top = {6, 9, {scalar(t.normal.x), scalar(t.normal.y), scalar(t.normal.z)}};
        HullVertex vertices[6];
        for (int k = 0; k < 6; k++) {
            Triple at = t.corners[k % 3] - centre;
            if (k >= 3) at.z = -field.size[3] - centre.z;
            vertices[k] = {0, 6, 9, k < 3 ? 10 : 9, true, {scalar(at.x), scalar(at.y), scalar(at.z)}};
        }
        Shape pair[] = {{MESH_GEOM, {}, {centre}, vertices, &top, INDICES}, shape};
        const double limit = margin + shape.radius();
        if (const Separation s = find_separation(pair, limit); s.is_near && s.distance < limit)
            add_points(pair, s, margin, has_many, found);
    }

    // Returns how far along a ray it meets a triangle, or infinity.
    static INLINE double ray_on(const Triangle& t, Triple start, Triple direction, double slack) {
        const double along = (t.corners[0] - start).dot(t.normal) / direction.dot(t.normal);
        return along >= 0 && is_under(t, start + direction * along, slack) ? along : INFINITY;
    }

    INLINE double height_at(Triple point) const {
        const int column = cell(0, point.x), row = cell(1, point.y);
        const Triple corner = node(column, row);
        const Triangle t = triangle(column, row, (point.x - corner.x) / spacing[0] > (point.y - corner.y) / spacing[1]);
        return point.z - (point - corner).dot(t.normal) / t.normal.z;
    }

public:
    Terrain(const Model& m, const Geom& geom)
        : field(m.height_fields[geom.data]), heights(&m.heights[field.first_height]) {}

    // `half_box` bounds the shape along the height field's axes, around `middle`.
    OUT_OF_LINE void add_contacts(Shape& shape, Triple middle, Triple half_box, double margin, bool has_many,
                                  ContactPoints& found) const {
        const Triple low = middle - half_box - Triple{margin, margin, margin},
                     high = middle + half_box + Triple{margin, margin, margin};
        for (int row = cell(1, low.y), last_row = cell(1, high.y); row <= last_row; row++)
            for (int column = cell(0, low.x), last_column = cell(0, high.x); column <= last_column; column++)
                for (int half = 0; half < 2; half++) {
                    Triangle t = triangle(column, row, half);
                    if (std::max({t.corners[0].z, t.corners[1].z, t.corners[2].z}) < low.z) continue;
                    t.normal = t.normal.unit();
                    const double plane_depth = margin + shape.reach(-t.normal) + t.corners[0].dot(t.normal);
                    if (!(plane_depth > 0)) continue;
                    ContactPoints own;
                    shape.type == SPHERE_GEOM ? add_sphere(t, shape, margin, own)
                                              : add_on_prism(t, shape, margin, has_many, own);
                    for (ContactPoint* c = own.points; c != own.points + own.count; c++) {
                        auto coincides = [&](const ContactPoint& known) {
                            return (known.point - c->point).length() < 1e-6;
                        };
                        if (correct_seam(*c, t, plane_depth, margin)
                            && std::none_of(found.points, found.points + found.count, coincides))
                            found.add(c->point, c->normal, c->distance);
                    }
                }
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
            return (start + direction * along).z <= height_at(start + direction * along);
        };
        if (entry >= 0 && is_in_ground(entry)) return entry;

        // Walk through the cells that the ray crosses, in its order.
        const Triple first = start + direction * std::max(entry, 0.0);
        int at[2] = {cell(0, first.x), cell(1, first.y)};
        while (0 <= at[0] && at[0] < field.columns - 1 && 0 <= at[1] && at[1] < field.rows - 1) {
            const double slack = 1e-9 * spacing[0] * spacing[1];
            const double hit = std::min(ray_on(triangle(at[0], at[1], 0), start, direction, slack),
                                        ray_on(triangle(at[0], at[1], 1), start, direction, slack));
            if (hit < INFINITY) return hit;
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
