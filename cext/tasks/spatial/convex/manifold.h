// Finds the points at which two convex shapes touch.
//
// Their separation gives one point. That would let a flat face rock on another, so, as in MuJoCo, a face or an edge
// that lies within five degrees of a face of the other shape is clipped to it, and touches at the corners that remain.
#pragma once

#include "tasks/spatial/convex/separation.h"

namespace widestep::spatial {
inline namespace {

constexpr int MAX_POLYGON_CORNERS = 256;

// The point lies midway between the two surfaces, and the normal points from the first shape to the second.
struct ContactPoint {
    Triple point, normal;
    double distance;
};

struct ContactPoints {
    ContactPoint points[MAX_POINTS];
    int count = 0;

    INLINE void add(const ContactPoint& contact) {
        if (count < MAX_POINTS) points[count++] = contact;
    }
};

// An outline is a convex polygon that goes anticlockwise about its normal, or a segment.
struct Outline {
    Triple corners[2 * MAX_POLYGON_CORNERS];
    int count = 0;

    INLINE void add(Triple corner) {
        if (count < 2 * MAX_POLYGON_CORNERS) corners[count++] = corner;
    }

    // Cuts off the part that lies ahead of a plane. In float32, an edge that lies in the plane would cross it at
    // random, and a stack of equal boxes would never rest. So the plane gives way by a little more than the rounding
    // error.
    OUT_OF_LINE void clip(Triple on_plane, Triple normal) {
        Outline kept;
        const double give = EXACT ? 0 : 2e-6 * normal.length();
        auto ahead = [&](int k) { return (corners[k] - on_plane).dot(normal) - give; };
        for (int k = 0; k < count; k++) {
            const int next = (k + 1) % count;
            const double from = ahead(k), to = ahead(next);
            if ((from > 0) != (to > 0) && !(count == 2 && k == 1))
                kept.add(corners[k] + (corners[next] - corners[k]) * (from / (from - to)));
            if (!(to > 0)) kept.add(corners[next]);
        }
        count = kept.count;
        std::copy_n(kept.corners, count, corners);
    }

    // Keeps the four corners whose quadrilateral is the largest. One of them is the first, if `keeps_first`.
    OUT_OF_LINE void keep_four(bool keeps_first) {
        if (count <= 4) return;
        Triple best[4] = {corners[0], corners[1], corners[2], corners[3]};
        double largest = 0;
        for (int a = 0; a < (keeps_first ? 1 : count - 3); a++)
            // As the diagonal from a to c turns, the farthest corner on each side of it can only move on.
            for (int c = a + 2, b = a + 1, d = a + 3; c < count - 1; c++) {
                auto area = [&](int k) { return (corners[c] - corners[a]).cross(corners[k] - corners[a]).length(); };
                for (d = std::max(d, c + 1); d + 1 < count && area(d + 1) >= area(d);) d++;
                while (b + 1 < c && area(b + 1) >= area(b)) b++;
                if (!(area(b) + area(d) > largest)) continue;
                largest = area(b) + area(d);
                best[0] = corners[a], best[1] = corners[b], best[2] = corners[c], best[3] = corners[d];
            }
        count = 4, std::copy_n(best, 4, corners);
    }
};

// These belong to the largest angle at which an edge or a face counts as lying on a face.
constexpr double ALIGNED_SINE = 0.0888, ALIGNED_COSINE = 0.996;

// This is the part of one shape that is nearest to the other: a corner, an edge or a face, by up to three supports.
class Feature {
    const Shape& shape;
    Support supports[3];
    Triple outward;  // This is the direction to the other shape.

    INLINE const HullVertex& vertex(int k) const { return shape.vertices[supports[k].id]; }

    bool is_on(int polygon) const {
        auto is_it = [&](Index index) { return index.value == polygon; };
        for (int k = 1; k < count; k++)
            if (std::none_of(shape.indices + vertex(k).first_polygon, shape.indices + vertex(k).end_polygon, is_it))
                return false;
        return true;
    }

public:
    int count = 0;

    OUT_OF_LINE Feature(const Shape& shape, const Separation& separation, int side)
        : shape(shape), outward(side ? -separation.normal : separation.normal) {
        for (int k = 0; k < separation.simplex.count; k++) {
            const Support& support = separation.simplex.corners[k].of[side];
            if (std::none_of(supports, supports + count, [&](const Support& known) { return known.id == support.id; }))
                supports[count++] = support;
        }
    }

    // Calls `visit` with the number and the normal of each face that has this feature, and looks toward the other
    // shape.
    template <class Visit>
    INLINE void for_each_face(Visit visit) const {
        auto offer = [&](int face, Triple normal) {
            if (normal.dot(outward) > ALIGNED_COSINE) visit(face, normal);
        };
        if (shape.type == CYLINDER_GEOM && count == 1)
            offer(supports[0].id, shape.placement.axes[2] * (supports[0].id ? -1 : 1));
        if (!shape.is_hull()) return;
        for (int k = vertex(0).first_polygon; k < vertex(0).end_polygon; k++)
            if (const int polygon = shape.indices[k].value; is_on(polygon)) offer(polygon, shape.normal(polygon));
    }

    // Calls `visit` with the two ends of each edge that has this feature.
    template <class Visit>
    INLINE void for_each_edge(Visit visit) const {
        const Triple start = supports[0].point + outward * shape.radius();
        if (shape.type == CAPSULE_GEOM || shape.type == CYLINDER_GEOM)
            visit(start, start + shape.placement.axes[2] * (2 * shape.size.y * (supports[0].id ? 1 : -1)));
        if (!shape.is_hull() || count == 3) return;
        if (count == 2) return visit(start, supports[1].point);
        for (int k = vertex(0).first_polygon; k < vertex(0).end_polygon; k++) {
            const Polygon& polygon = shape.polygons[shape.indices[k].value];
            for (int c = polygon.first_corner, before = polygon.end_corner - 1; c < polygon.end_corner; before = c++)
                if (shape.indices[c].value == supports[0].id) visit(start, shape.vertex(shape.indices[before].value));
        }
    }

    // As in MuJoCo, the end of a cylinder counts as a polygon of sixteen sides.
    OUT_OF_LINE void get_face(int face, Outline& outline) const {
        if (shape.is_hull()) {
            for (int c = shape.polygons[face].end_corner - 1; c >= shape.polygons[face].first_corner; c--)
                outline.add(shape.vertex(shape.indices[c].value));
            return;
        }
        constexpr double COSINE = 0.9238795325112867, SINE = 0.3826834323650898;
        const double sign = face ? -1 : 1;
        Triple corner = {shape.size.x, 0, sign * shape.size.y};
        for (int k = 0; k < 16; k++) {
            outline.add(shape.placement.placed(corner));
            corner = {COSINE * corner.x + sign * SINE * corner.y, COSINE * corner.y - sign * SINE * corner.x, corner.z};
        }
    }
};

class Manifold {
    const Feature features[2];
    const double margin;
    ContactPoints& found;

    // Clips `outline` to a face of the shape `side`, and adds its corners that are within the margin of that face.
    // `away` is the direction of the contacts, from that shape to the other.
    OUT_OF_LINE bool add_clipped(Outline& outline, int side, int face, Triple normal, Triple away, int max_points) {
        Outline border;
        features[side].get_face(face, border);
        for (int k = 0; k < border.count && outline.count; k++)
            outline.clip(border.corners[k], normal.cross(border.corners[(k + 1) % border.count] - border.corners[k]));
        auto height = [&](Triple corner) { return (corner - border.corners[0]).dot(normal); };
        auto is_clear = [&](Triple corner) { return !(height(corner) < margin); };
        outline.count =
            int(std::remove_if(outline.corners, outline.corners + outline.count, is_clear) - outline.corners);
        if (outline.count > max_points) outline.keep_four(false);
        for (int k = 0; k < outline.count; k++) {
            const double above = height(outline.corners[k]), distance = above * normal.dot(away);
            found.add({outline.corners[k] - normal * above + away * (distance / 2), side ? -away : away, distance});
        }
        return outline.count > 0;
    }

    // Returns whether the best matched faces are aligned. It then sets `is_added`.
    OUT_OF_LINE bool try_faces(bool& is_added) {
        int faces[2] = {-1, -1};
        Triple normals[2];
        double best = -ALIGNED_COSINE;
        features[0].for_each_face([&](int first, Triple one) {
            features[1].for_each_face([&](int second, Triple other) {
                if (one.dot(other) < best)
                    best = one.dot(other), faces[0] = first, faces[1] = second, normals[0] = one, normals[1] = other;
            });
        });
        if (faces[0] < 0) return false;
        Outline outline;
        features[1].get_face(faces[1], outline);
        is_added = add_clipped(outline, 0, faces[0], normals[0], -normals[1], 4);
        return true;
    }

    // Tries the edges of the shape `side` on the faces of the other.
    OUT_OF_LINE bool try_edges(int side) {
        Outline edge;
        int face = -1;
        Triple normal;
        features[1 - side].for_each_face([&](int each, Triple its_normal) {
            features[side].for_each_edge([&](Triple start, Triple end) {
                if (face >= 0 || !(std::fabs((end - start).unit().dot(its_normal)) < ALIGNED_SINE)) return;
                face = each, normal = its_normal, edge.add(start), edge.add(end);
            });
        });
        return face >= 0 && add_clipped(edge, 1 - side, face, normal, normal, 4);
    }

public:
    Manifold(const Shape* shapes, const Separation& separation, double margin, ContactPoints& found)
        : features{{shapes[0], separation, 0}, {shapes[1], separation, 1}}, margin(margin), found(found) {}

    // Adds the points of an aligned face or edge. Returns false if there are none.
    OUT_OF_LINE bool add_aligned() {
        bool is_added = false, has_faces[2] = {};
        if (try_faces(is_added)) return is_added;
        for (int side = 0; side < 2; side++) features[side].for_each_face([&](int, Triple) { has_faces[side] = true; });
        const bool first_has_edge =
            features[0].count < 3 && has_faces[1] && (features[0].count <= features[1].count || !has_faces[0]);
        return try_edges(first_has_edge ? 0 : 1) || try_edges(first_has_edge ? 1 : 0);
    }

    // Two boxes that meet along the normal of a face touch all over that face, at any angle, and in up to eight points.
    // As in MuJoCo, such a normal also replaces one between two edges that is nearly the same, and hardly better.
    OUT_OF_LINE bool add_box_faces(const Shape* shapes, const Separation& separation) {
        constexpr int FACES = 6;
        int faces[2] = {0, 0};
        double distances[2];
        auto fit = [&](int side, int face) {
            return shapes[side].normal(face).dot(separation.normal) * (side ? -1 : 1);
        };
        for (int side = 0; side < 2; side++) {
            for (int face = 1; face < FACES; face++)
                if (fit(side, face) > fit(side, faces[side])) faces[side] = face;
            Shape own = shapes[side], other = shapes[1 - side];
            distances[side] = -(own.reach(own.normal(faces[side])) + other.reach(-own.normal(faces[side])));
        }
        const int side = distances[1] > distances[0] + 1e-12;
        const double allowed = separation.distance - 0.05 * std::fabs(distances[side]) - 1e-7;
        if (fit(side, faces[side]) < 0.99 || distances[side] < allowed) return false;
        const Triple own = shapes[side].normal(faces[side]);
        Outline outline;
        features[1 - side].get_face(faces[1 - side], outline);
        return add_clipped(outline, side, faces[side], own, own, 8);
    }
};

// Returns the one point of contact that a separation gives.
OUT_OF_LINE ContactPoint nearest_contact(const Shape* shapes, const Separation& separation) {
    const double distance = separation.distance - (shapes[0].radius() + shapes[1].radius());
    return {separation.simplex.witness(0) + separation.normal * (shapes[0].radius() + distance / 2), separation.normal,
            distance};
}

// A capsule on a box also touches at the far end of the part of its segment that lies over the nearest face or edge.
OUT_OF_LINE void add_second_ball(const Shape* shapes, const Separation& separation, double margin,
                                 ContactPoints& found) {
    const Placement &capsule = shapes[0].placement, &box = shapes[1].placement;
    const double half = shapes[0].size.y, along = (separation.simplex.witness(0) - capsule.centre).dot(capsule.axes[2]);
    const Triple start = box.unturned(capsule.centre - box.centre), axis = box.unturned(capsule.axes[2]);
    const Triple normal = box.unturned(separation.normal);
    double low = -half, high = half;
    for (int k = 0; k < 3; k++) {
        if (std::fabs(normal[k]) > 0.5 || std::fabs(axis[k]) < TINY) continue;
        const double middle = -start[k] / axis[k], reach = shapes[1].size[k] / std::fabs(axis[k]);
        low = std::max(low, middle - reach), high = std::min(high, middle + reach);
    }
    const double far = high - along > along - low ? high : low;
    if (low > high || std::fabs(far - along) < 1e-6) return;
    Shape pair[] = {{SPHERE_GEOM, shapes[0].size, capsule}, shapes[1]};
    pair[0].placement.centre = capsule.placed({0, 0, far});
    const double limit = margin + pair[0].radius();
    if (const Separation ball = find_separation(pair, limit); ball.is_near && ball.distance < limit)
        found.add(nearest_contact(pair, ball));
}

// Adds all the points of a separation that is within the margin. `has_many` is MuJoCo's flag multiccd.
OUT_OF_LINE void add_points(const Shape* shapes, const Separation& separation, double margin, bool has_many,
                            ContactPoints& found) {
    if (shapes[0].is_round() || shapes[1].is_round()) return found.add(nearest_contact(shapes, separation));
    if (shapes[0].type == CAPSULE_GEOM && shapes[1].type == BOX_GEOM) {
        found.add(nearest_contact(shapes, separation));
        return add_second_ball(shapes, separation, margin, found);
    }
    Manifold manifold(shapes, separation, margin, found);
    const bool are_boxes = shapes[0].type == BOX_GEOM && shapes[1].type == BOX_GEOM;
    if (!(are_boxes ? manifold.add_box_faces(shapes, separation) : has_many && manifold.add_aligned()))
        found.add(nearest_contact(shapes, separation));
}

// A hull touches a plane with its deepest vertex, and with up to three more corners of the face there that is most
// nearly level. Returns the height of that vertex. The plane passes through the origin.
OUT_OF_LINE double add_hull_on_plane(Shape& hull, Triple up, double margin, ContactPoints& found) {
    const Support deepest = hull.support(-up);
    const double least = deepest.point.dot(up);
    if (!(least < margin)) return least;
    const HullVertex& vertex = hull.vertices[deepest.id];
    int face = -1;
    for (int k = vertex.first_polygon; k < vertex.end_polygon; k++)
        if (const int other = hull.indices[k].value; face < 0 || hull.normal(other).dot(up) < hull.normal(face).dot(up))
            face = other;

    Outline outline;
    if (face >= 0) {
        for (int c = hull.polygons[face].first_corner; c < hull.polygons[face].end_corner; c++)
            outline.add(hull.vertex(hull.indices[c].value));
        auto is_lower = [&](Triple a, Triple b) { return a.dot(up) < b.dot(up); };
        Triple* end = outline.corners + outline.count;
        std::rotate(outline.corners, std::min_element(outline.corners, end, is_lower), end);
        outline.keep_four(true);
    } else {
        outline.add(deepest.point);
    }
    for (int k = 0; k < outline.count; k++) {
        const double height = outline.corners[k].dot(up);
        if (height < margin && (k == 0 || height <= hull.placement.centre.dot(up)))
            found.add({outline.corners[k] - up * (height / 2), up, height});
    }
    return least;
}

}  // namespace
}  // namespace widestep::spatial
