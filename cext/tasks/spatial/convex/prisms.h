// Finds where a convex shape touches a height field, by the rules of MuJoCo 4.2.
//
// Each triangle is the top of a prism, and the shape is tested against each prism that it may reach. The walls between
// prisms are not real, and nor are their top edges unless the ground bends down there. A contact with such a part
// takes the normal of the triangle, if the shape really reaches into that triangle, and is otherwise dropped.
#pragma once

#include "tasks/spatial/convex/manifold.h"
#include "tasks/spatial/convex/terrain.h"

namespace widestep::spatial {
inline namespace {

// Lengths and sines below the first of these count as 0, and cosines above the second as 1.
constexpr double NEARLY_ZERO = 1e-5, NEARLY_ONE = 0.99999;

// This says what a contact's normal leans over. A flat seam is one between two triangles in the same plane.
enum Backing { REAL_SURFACE, HIDDEN_SURFACE, FLAT_SEAM };

class Prism {
    const Terrain& terrain;
    const Tile tile;
    const Triangle& top;
    const double margin;
    Shape pair[2];  // These are the prism, and the shape that meets it.
    HullVertex vertices[6];
    Polygon polygons[5];

    // These two measure as if the prism and the shape had each grown by half the margin.
    INLINE double height_of(Triple point) const { return (point - top.corners[0]).dot(top.normal) - margin / 2; }
    INLINE Triple farthest(Triple way) { return pair[1].support(way).point + way * (pair[1].radius() + margin / 2); }

    INLINE bool is_over_top(Triple point) const { return top.covers(point, top.normal, NEARLY_ZERO); }
    INLINE Triple centroid() const { return (top.corners[0] + top.corners[1] + top.corners[2]) * (1.0 / 3); }
    INLINE Triple wall_normal(int k) const { return top.edge(k).cross({0, 0, 1}).unit(); }

    // Vertices 0 to 2 are the top's corners, and 3 to 5 lie under them. The polygons are the top, the walls and the
    // base.
    OUT_OF_LINE void make_hull() {
        // The indices list the three polygons of each vertex, and then the corners of each polygon.
        static constexpr Index INDICES[] = {
            {0}, {1}, {3}, {0}, {1}, {2}, {0}, {2}, {3}, {4}, {1}, {3}, {4}, {1}, {2}, {4}, {2}, {3},
            {0}, {1}, {2}, {1}, {0}, {3}, {4}, {2}, {1}, {4}, {5}, {0}, {2}, {5}, {3}, {5}, {4}, {3},
        };
        constexpr int POLYGON_STARTS[] = {18, 21, 25, 29, 33, 36};
        const Triple centre = centroid();
        for (int k = 0; k < 6; k++) {
            Triple at = top.corners[k % 3] - centre;
            if (k >= 3) at.z = -terrain.field.size[3] - centre.z;
            vertices[k] = {0, 0, 3 * k, 3 * k + 3, true, {scalar(at.x), scalar(at.y), scalar(at.z)}};
        }
        for (int k = 0; k < 5; k++) {
            const Triple normal = k == 0 ? top.normal : Triple{0, 0, 0};  // Only the top can have an edge lying on it.
            polygons[k] = {
                POLYGON_STARTS[k], POLYGON_STARTS[k + 1], {scalar(normal.x), scalar(normal.y), scalar(normal.z)}};
        }
        pair[0] = {HFIELD_GEOM, {}, {centre}, vertices, polygons, INDICES};
    }

    // Most prisms that a box comes near lie beyond one of its faces, or it lies beyond one of their walls.
    OUT_OF_LINE bool is_clear_of_box() const {
        const Placement& box = pair[1].placement;
        const Triple size = pair[1].size + Triple{margin, margin, margin};
        Triple corners[3];
        for (int k = 0; k < 3; k++) {
            const Triple outward = box.unturned(top.edge(k).cross({0, 0, 1}));
            corners[k] = box.unturned(top.corners[k] - box.centre);
            if (-corners[k].dot(outward) > size.dot({std::fabs(outward.x), std::fabs(outward.y), std::fabs(outward.z)}))
                return true;
        }
        for (int k = 0; k < 3; k++) {
            const double up = box.axes[k].z < 0 ? -1 : 1;
            if (std::max({up * corners[0][k], up * corners[1][k], up * corners[2][k]}) < -size[k]) return true;
        }
        return false;
    }

    // A sphere whose centre is above the top needs no search.
    OUT_OF_LINE Separation separate() {
        const Triple centre = pair[1].placement.centre;
        const double limit = margin + pair[1].radius();
        if (pair[1].type == SPHERE_GEOM && (centre - top.corners[0]).dot(top.normal) > TINY) {
            const Blend nearest =
                nearest_on_triangle(top.corners[0] - centre, top.corners[1] - centre, top.corners[2] - centre);
            Separation result = {true, nearest.point.length(), -nearest.point.unit(), {}};
            Simplex& simplex = result.simplex;
            for (int k = 0; k < 3; k++) {
                if (!(nearest.weights[k] > 0)) continue;
                simplex.weights[simplex.count] = nearest.weights[k];
                simplex.corners[simplex.count++] = {top.corners[k] - centre, {{top.corners[k], k}, {centre, 0}}};
            }
            if (result.normal.z >= 0) return result;
        }
        make_hull();
        return find_separation(pair, limit);
    }

    // A normal may lean over an edge only as far as the normal of the next triangle.
    OUT_OF_LINE Backing judge_seam(int k, Triple normal, bool& leans) const {
        const Triple edge = top.edge(k).unit(), outward = edge.cross(top.normal);
        if (!(normal.dot(outward) > NEARLY_ZERO)) return REAL_SURFACE;
        leans = true;
        if (!terrain.has(Terrain::across(tile, k))) return REAL_SURFACE;
        const Triple next = terrain.triangle(Terrain::across(tile, k)).normal.unit();
        if (next.dot(outward) <= NEARLY_ZERO) return next.dot(top.normal) > NEARLY_ONE ? FLAT_SEAM : HIDDEN_SURFACE;
        return normal.dot(edge.cross(next)) > NEARLY_ZERO ? HIDDEN_SURFACE : REAL_SURFACE;
    }

    OUT_OF_LINE Backing judge(const Separation& s) const {
        int touched = 0;  // This has a bit for each vertex of the prism that the contact lies between.
        for (int k = 0; k < s.simplex.count; k++) touched |= 1 << s.simplex.corners[k].of[0].id;
        if (touched < 8 && s.normal.dot(top.normal) >= NEARLY_ONE) return REAL_SURFACE;
        if (touched % 8 == 0 && -s.normal.z >= NEARLY_ONE) return REAL_SURFACE;

        Backing worst = REAL_SURFACE;
        bool leans = false;
        for (int k = 0; k < 3; k++) {
            const int ends = 1 << k | 1 << (k + 1) % 3;
            if (touched & ~(ends | ends << 3)) continue;
            const bool is_outer = !terrain.has(Terrain::across(tile, k));
            if (is_outer && (touched == ends || touched == ends << 3 || s.normal.dot(wall_normal(k)) >= NEARLY_ONE))
                return REAL_SURFACE;
            if (touched < 8 && s.normal.dot(top.normal) > NEARLY_ZERO)
                worst = std::max(worst, judge_seam(k, s.normal, leans));
        }
        return leans ? worst : HIDDEN_SURFACE;
    }

    // Looks for the point of the shape with which it touches the top, in place of `hidden`. The shape's lowest point is
    // the first choice, then the hidden contact's own, and then one under the centroid. Returns false if none will do.
    OUT_OF_LINE bool find_under_top(const ContactPoint& hidden, Backing backing, Triple& point) {
        constexpr double MAX_DEEPENING = 7, TILT = 0.25;
        const Triple lowest = farthest(-top.normal), centre = pair[1].placement.centre,
                     half = hidden.normal * ((hidden.distance - margin) / 2);
        const double slack = margin + NEARLY_ZERO, max_depth = MAX_DEEPENING * (margin - hidden.distance) + slack;
        const bool reaches_above = height_of(farthest(top.normal)) >= -NEARLY_ZERO;
        auto accepts = [&](Triple candidate) {
            return point = candidate, (candidate - centre).dot(top.normal) <= slack && height_of(candidate) < 0;
        };
        point = lowest;
        if (reaches_above && is_over_top(lowest) && (lowest - (hidden.point - half)).dot(hidden.normal) <= slack)
            return true;
        if (reaches_above && backing != FLAT_SEAM && -height_of(lowest) <= max_depth) {
            if (is_over_top(hidden.point + half)) {
                if (accepts(hidden.point + half)) return true;
            } else {
                const Triple toward = (centroid() - lowest) + top.normal * (height_of(lowest) + margin / 2);
                const Triple rise = farthest((toward.unit() * TILT - top.normal).unit()) - lowest;
                const double needed = toward.length(), available = rise.dot(toward.unit());
                if (available > TINY && needed <= available + NEARLY_ZERO
                    && accepts(lowest + rise * std::min(1.0, needed / available)))
                    return point = centroid() + top.normal * (height_of(point) + margin / 2), true;
            }
        }
        // A shape that has sunk into the ground is pushed up by the triangle that is over its centre.
        point = lowest;
        const bool has_sunk = backing == FLAT_SEAM ? !reaches_above : height_of(centre) + margin / 2 <= slack;
        return has_sunk && centre.z >= -terrain.field.size[3] - slack && is_over_top(centre);
    }

    // Adds the points at which an edge or a face of the shape lies on the top. Returns false if there are none.
    OUT_OF_LINE bool add_aligned_with_top(ContactPoints& found) {
        Separation on_top = {true, 0, top.normal, {}};
        const Support lowest = pair[1].support(-top.normal);
        for (int k = 0; k < 3; k++)
            on_top.simplex.corners[on_top.simplex.count++] = {{}, {{top.corners[k], k}, lowest}};
        return Manifold(pair, on_top, margin, found).add_aligned();
    }

public:
    // `top` has a unit normal.
    Prism(const Terrain& terrain, Tile tile, const Triangle& top, const Shape& shape, double margin)
        : terrain(terrain), tile(tile), top(top), margin(margin), pair{{HFIELD_GEOM, {}, {}}, shape} {}

    // Adds the contacts. If it drops one that is deeper than `dropped`, that takes its place.
    OUT_OF_LINE void add_contacts(bool has_many, ContactPoints& found, ContactPoint& dropped) {
        if (pair[1].type == BOX_GEOM && is_clear_of_box()) return;
        const Separation s = separate();
        if (!s.is_near || !(s.distance < margin + pair[1].radius())) return;
        const Backing backing = judge(s);
        if (backing == REAL_SURFACE) return add_points(pair, s, margin, has_many, found);
        const ContactPoint hidden = nearest_contact(pair, s);
        Triple point;
        if (!find_under_top(hidden, backing, point)) {
            if (hidden.distance < dropped.distance) dropped = hidden;
        } else if (!has_many || pair[1].is_round() || !add_aligned_with_top(found)) {
            found.add({point - top.normal * (height_of(point) / 2), top.normal, height_of(point) + margin});
        }
    }
};

// Adds a contact, unless one within `nearness` has nearly its normal. The deeper of those two then stays.
OUT_OF_LINE void merge_contact(const ContactPoint& c, double nearness, ContactPoints& found) {
    for (ContactPoint* known = found.points; known != found.points + found.count; known++) {
        const Triple apart = known->point - c.point;
        if (apart.dot(apart) > nearness * nearness || known->normal.dot(c.normal) <= 0.99) continue;
        if (c.distance < known->distance) *known = c;
        return;
    }
    found.add(c);
}

// `low` and `high` bound the shape with its margin. If every contact is dropped, the deepest comes back. A large shape
// on a fine grid takes long, so the search ends early if `should_stop()`.
template <class Stop>
OUT_OF_LINE void add_terrain_contacts(const Terrain& terrain, Shape& shape, Triple low, Triple high, double margin,
                                      double nearness, bool has_many, ContactPoints& found, Stop should_stop) {
    ContactPoint dropped = {{}, {}, INFINITY};
    uint32_t prisms = 0;
    const int first_column = terrain.cell(0, low.x), last_column = terrain.cell(0, high.x),
              last_row = terrain.cell(1, high.y);
    for (int row = terrain.cell(1, low.y); row <= last_row && found.count < MAX_POINTS; row++)
        for (int column = first_column; column <= last_column; column++)
            for (int half = 0; half < 2; half++) {
                if (++prisms % 256 == 0 && should_stop()) return;
                Triangle top = terrain.triangle({column, row, half});
                if (std::max({top.corners[0].z, top.corners[1].z, top.corners[2].z}) < low.z) continue;
                top.normal = top.normal.unit();
                if (!(margin + shape.reach(-top.normal) + top.corners[0].dot(top.normal) > 0)) continue;
                ContactPoints own;
                Prism(terrain, {column, row, half}, top, shape, margin).add_contacts(has_many, own, dropped);
                for (int k = 0; k < own.count; k++) merge_contact(own.points[k], nearness, found);
            }
    if (!found.count && dropped.distance < INFINITY) found.add(dropped);
}

}  // namespace
}  // namespace widestep::spatial
