// Finds the distance between the cores of two convex shapes, or the least move that would end their overlap.
//
// Both follow from the set of all differences (a point of the first) - (a point of the second), which is convex too.
// If the origin is outside it, the algorithm of Gilbert, Johnson and Keerthi (1988) finds its nearest point. If the
// origin is inside, the expanding polytope algorithm (van den Bergen, 2001) finds the nearest point of its surface.
#pragma once

#include "tasks/spatial/convex/shapes.h"

namespace widestep::spatial {
inline namespace {

// Both algorithms stop once the distance is known this well, in metres. The error of a normal on a curved surface goes
// as the square root of this, so it must be far below the precision of a position.
constexpr double DISTANCE_TOLERANCE = EXACT ? 1e-15 : 1e-11;
constexpr int MAX_REFINEMENTS = EXACT ? 120 : 60;

struct Difference {
    Triple point;
    Support of[2];
};

INLINE Difference farthest_difference(Shape* shapes, Triple direction) {
    const Support first = shapes[0].support(direction), second = shapes[1].support(-direction);
    return {first.point - second.point, {first, second}};
}

// This is a point of a triangle or of a segment, with the weight of each corner.
struct Blend {
    Triple point;
    double weights[3];
};

// These two return the point that is nearest to the origin.
INLINE Blend nearest_on_segment(Triple a, Triple b) {
    const Triple edge = b - a;
    const double ahead = -a.dot(edge), whole = edge.dot(edge), t = ahead <= 0 ? 0 : ahead >= whole ? 1 : ahead / whole;
    return {t == 1 ? b : a + edge * t, {1 - t, t, 0}};
}

// Returns the origin's projection on the plane of a triangle. A weight is negative if it lies beyond the opposite edge.
INLINE Blend projection_on(Triple a, Triple b, Triple c) {
    const Triple ab = b - a, ac = c - a, normal = ab.cross(ac);
    const double inverse = 1 / normal.dot(normal), u = normal.dot(ac.cross(a)) * inverse,
                 v = normal.dot(a.cross(ab)) * inverse;
    return {normal * (normal.dot(a) * inverse), {1 - u - v, u, v}};
}

OUT_OF_LINE Blend nearest_on_triangle(Triple a, Triple b, Triple c) {
    const Triple corners[] = {a, b, c};
    const Blend projection = projection_on(a, b, c);
    Blend best = projection;
    double least = INFINITY;
    for (int k = 0; k < 3; k++) {
        if (projection.weights[k] >= 0 && projection.weights[k] < INFINITY) continue;  // A sliver tries every edge.
        const int i = (k + 1) % 3, j = (k + 2) % 3;
        const Blend on_edge = nearest_on_segment(corners[i], corners[j]);
        if (double size = on_edge.point.dot(on_edge.point); size < least) {
            least = size, best.point = on_edge.point;
            best.weights[k] = 0, best.weights[i] = on_edge.weights[0], best.weights[j] = on_edge.weights[1];
        }
    }
    return best;
}

// A simplex is up to four differences. Their weights give its nearest point to the origin.
struct Simplex {
    Difference corners[4];
    double weights[4];
    int count = 0;

    Triple witness(int side) const {
        Triple sum = {0, 0, 0};
        for (int k = 0; k < count; k++) sum = sum + corners[k].of[side].point * weights[k];
        return sum;
    }

    // Adds a corner, moves `nearest`, and drops the corners that it does not need. Four remain only if they hold the
    // origin. It returns false, and changes nothing, unless the new point is nearer than `distance`.
    OUT_OF_LINE bool approach(const Difference& added, double distance, Triple& nearest) {
        corners[count++] = added;
        auto at = [&](int k) { return corners[k].point; };
        Blend best = count == 2 ? nearest_on_segment(at(0), at(1)) : Blend{at(0), {1, 0, 0}};
        int left_out = 3;
        if (count == 3) best = nearest_on_triangle(at(0), at(1), at(2));
        if (count == 4) {
            double least = INFINITY;
            for (int k = 0; k < 4; k++) {
                const Triple a = at(k < 1), b = at(1 + (k < 2)), c = at(2 + (k < 3)), normal = (b - a).cross(c - a);
                if (normal.dot(a) * normal.dot(at(k) - a) < 0)
                    continue;  // The origin is on the inner side of this face.
                const Blend on_face = nearest_on_triangle(a, b, c);
                if (double size = on_face.point.dot(on_face.point); size < least)
                    least = size, best = on_face, left_out = k;
            }
            if (least == INFINITY) return nearest = {0, 0, 0}, true;
        }
        if (!(best.point.length() < distance)) return count--, false;
        const int old_count = std::min(count, 3);
        count = 0;
        for (int k = 0; k < old_count; k++) {
            if (!(best.weights[k] > 0)) continue;
            if (const int from = k + (k >= left_out); from != count) corners[count] = corners[from];
            weights[count++] = best.weights[k];
        }
        return nearest = best.point, true;
    }
};

// `distance` is between the two cores, and is negative if they overlap. `normal` points from the first to the second,
// and `simplex` has the points that are nearest or deepest. If the cores are known to be farther apart than was asked
// for, `is_near` is false, and `distance` is only a lower bound along `normal`.
struct Separation {
    bool is_near;
    double distance;
    Triple normal;
    Simplex simplex;
};

class Polytope {
    struct Face {
        Triple normal;
        double distance;
        uint8_t corners[3];
    };

    static constexpr int MAX_CORNERS = 4 + MAX_REFINEMENTS, MAX_FACES = 2 * MAX_CORNERS;
    Difference corners[MAX_CORNERS];
    Face faces[MAX_FACES];
    int corner_count = 0, face_count = 0;

    // The corners go anticlockwise, as seen from outside. Returns false if the face has no area or no memory.
    OUT_OF_LINE bool add_face(int a, int b, int c) {
        const Triple normal = (corners[b].point - corners[a].point).cross(corners[c].point - corners[a].point);
        if (!(normal.dot(normal) > 0) || face_count == MAX_FACES) return false;
        const Triple unit = normal.unit();
        faces[face_count++] = {unit, unit.dot(corners[a].point), {uint8_t(a), uint8_t(b), uint8_t(c)}};
        return true;
    }

    // Adds corners to a simplex that touches the origin until it has a volume, each as far as can be from the others.
    OUT_OF_LINE void fill_out(Shape* shapes) {
        for (; corner_count < 4; corner_count++) {
            const Triple base = corners[0].point, edge = corner_count > 1 ? corners[1].point - base : Triple{0, 1, 0};
            const Triple other = std::fabs(edge.x) > std::fabs(edge.z) ? Triple{0, 0, 1} : Triple{1, 0, 0};
            const Triple direction = edge.cross(corner_count == 3 ? corners[2].point - base : other);
            const Difference ahead = farthest_difference(shapes, direction),
                             behind = farthest_difference(shapes, -direction);
            corners[corner_count] =
                direction.dot(ahead.point - base) >= direction.dot(base - behind.point) ? ahead : behind;
        }
    }

    // Replaces the faces that the last corner can see by a fan from it to their outline.
    OUT_OF_LINE bool expand() {
        const int apex = corner_count - 1;
        uint8_t outline[3 * MAX_FACES][2];
        int edges = 0;
        for (int f = face_count - 1; f >= 0; f--) {
            if (!(faces[f].normal.dot(corners[apex].point) - faces[f].distance > 0.1 * DISTANCE_TOLERANCE)) continue;
            for (int k = 0; k < 3; k++) {
                const uint8_t from = faces[f].corners[k], to = faces[f].corners[(k + 1) % 3];
                int twin = 0;
                while (twin < edges && !(outline[twin][0] == to && outline[twin][1] == from)) twin++;
                if (twin < edges)
                    edges--, outline[twin][0] = outline[edges][0], outline[twin][1] = outline[edges][1];
                else
                    outline[edges][0] = from, outline[edges++][1] = to;
            }
            faces[f] = faces[--face_count];
        }
        for (int k = 0; k < edges; k++)
            if (!add_face(outline[k][0], outline[k][1], apex)) return false;
        return edges > 0;
    }

    INLINE Blend projection(const Face& face) const {
        return projection_on(corners[face.corners[0]].point, corners[face.corners[1]].point,
                             corners[face.corners[2]].point);
    }

    // A flat part of the surface is several faces at the same distance. This is the one that the origin lies under.
    OUT_OF_LINE Face nearest_face() const {
        auto is_nearer = [](const Face& a, const Face& b) { return a.distance < b.distance; };
        const Face* best = std::min_element(faces, faces + face_count, is_nearer);
        auto least_weight = [&](const Face& face) {
            const Blend blend = projection(face);
            return std::min({blend.weights[0], blend.weights[1], blend.weights[2]});
        };
        const double limit = best->distance + DISTANCE_TOLERANCE;
        for (const Face* face = faces; face != faces + face_count; face++)
            if (face != best && face->distance <= limit && least_weight(*face) > least_weight(*best)) best = face;
        return *best;
    }

public:
    // Fills in the overlap, given a simplex that holds the origin. It leaves `result` as it is if the shapes are flat.
    OUT_OF_LINE void find_overlap(Shape* shapes, Separation& result) {
        corner_count = result.simplex.count;
        std::copy_n(result.simplex.corners, corner_count, corners);
        fill_out(shapes);
        const Triple base = corners[0].point;
        if ((corners[1].point - base).cross(corners[2].point - base).dot(corners[3].point - base) > 0)
            std::swap(corners[1], corners[2]);
        if (!(add_face(0, 1, 2) && add_face(0, 3, 1) && add_face(1, 3, 2) && add_face(2, 3, 0))) return;

        Face face = nearest_face();
        while (corner_count < MAX_CORNERS) {
            const Difference& added = corners[corner_count++] = farthest_difference(shapes, face.normal);
            if (!(face.normal.dot(added.point) - face.distance > DISTANCE_TOLERANCE) || !expand()) break;
            const Face next = nearest_face();
            if (next.distance < face.distance - 10 * DISTANCE_TOLERANCE)
                break;  // Only rounding can shrink the polytope.
            face = next;
        }
        const Blend blend = projection(face);
        result.distance = -face.distance, result.normal = face.normal, result.simplex.count = 3;
        for (int k = 0; k < 3; k++)
            result.simplex.corners[k] = corners[face.corners[k]], result.simplex.weights[k] = blend.weights[k];
    }
};

// The search is slow to settle on a curved surface. This finds the separation at once if a sphere's centre or a
// capsule's segment is outside a cylinder, and is nearest to its side. Otherwise it returns false.
OUT_OF_LINE bool separate_from_side(const Shape& round, const Shape& cylinder, Separation& result) {
    const Triple half = round.placement.axes[2] * (round.type == CAPSULE_GEOM ? round.size.y : 0);
    const Triple a = cylinder.placement.unturned(round.placement.centre + half - cylinder.placement.centre);
    const Triple b = cylinder.placement.unturned(round.placement.centre - half - cylinder.placement.centre);
    const Blend seen_along_axis = nearest_on_segment({a.x, a.y, 0}, {b.x, b.y, 0});
    const Triple nearest = a * seen_along_axis.weights[0] + b * seen_along_axis.weights[1];
    const double distance = seen_along_axis.point.length() - cylinder.size.x;
    if (!(distance > 0 && std::fabs(nearest.z) < cylinder.size.y)) return false;
    const Triple normal = -cylinder.placement.turned(seen_along_axis.point.unit()),
                 point = cylinder.placement.placed(nearest);
    result.is_near = true, result.distance = distance, result.normal = normal;
    result.simplex.corners[0] = {normal * -distance, {{point, 0}, {point + normal * distance, 0}}};
    result.simplex.count = 1, result.simplex.weights[0] = 1;
    return true;
}

// Returns the separation of the two shapes' cores. It stops as soon as they are known to be more than `limit` apart.
OUT_OF_LINE Separation find_separation(Shape* shapes, double limit) {
    constexpr double TOUCHING = 1e-9;  // Cores that are this near give no normal, so they count as overlapping.
    Separation result;
    if (shapes[0].radius() > 0 && shapes[1].type == CYLINDER_GEOM && separate_from_side(shapes[0], shapes[1], result))
        return result;
    Simplex& simplex = result.simplex;
    Triple nearest = shapes[0].placement.centre - shapes[1].placement.centre;
    if (!(nearest.length() > TOUCHING)) nearest = {1, 0, 0};
    result.is_near = true, result.distance = INFINITY;
    for (int refinement = 0; refinement < MAX_REFINEMENTS; refinement++) {
        result.normal = -nearest.unit();
        const Difference added = farthest_difference(shapes, result.normal);
        const double lower_bound = -result.normal.dot(added.point);
        if (!(lower_bound <= limit)) return result.is_near = false, result.distance = lower_bound, result;
        if (result.distance - lower_bound <= DISTANCE_TOLERANCE) break;

        if (!simplex.approach(added, result.distance, nearest)) break;  // Rounding has the last word.
        result.distance = nearest.length();
        if (result.distance <= TOUCHING) {
            Polytope polytope;
            polytope.find_overlap(shapes, result);
            if (simplex.count == 4) result.is_near = false;
            return result;
        }
    }
    result.normal = -nearest.unit(), result.is_near = simplex.count > 0;
    return result;
}

}  // namespace
}  // namespace widestep::spatial
