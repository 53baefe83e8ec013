// Defines convex polygons, their masses, and where a ray meets them.
#pragma once

#include <initializer_list>

#include "tasks/box2d/numbers.h"

namespace widestep::box2d {
inline namespace {

constexpr int MAX_CORNERS = 6;

// The corners go anticlockwise, and side k runs from corner k to the next. An edge of the ground has two corners.
struct Polygon {
    int count;
    Point corners[MAX_CORNERS], normals[MAX_CORNERS], centroid;

    INLINE int after(int k) const { return k + 1 < count ? k + 1 : 0; }
    INLINE int before(int k) const { return k > 0 ? k - 1 : count - 1; }
};

// Returns the first of `count` points that is farthest along a direction.
INLINE int farthest(const Point* points, int count, Point direction) {
    int best = 0;
    float reach = dot(points[0], direction);
    for (int k = 1; k < count; k++)
        if (const float other = dot(points[k], direction); other > reach) best = k, reach = other;
    return best;
}

// As in Box2D, the corners must begin with the lowest of those that are farthest right.
inline Polygon polygon_of(std::initializer_list<Point> corners) {
    Polygon p = {int(corners.size())};
    std::copy(corners.begin(), corners.end(), p.corners);
    float area = 0;
    for (int k = 0; k < p.count; k++) {
        const Point from = p.corners[k], to = p.corners[p.after(k)];
        p.normals[k] = normalised((to - from).to_the_right());
        const float slice = 0.5f * cross(from, to);
        area += slice, p.centroid = p.centroid + (slice * (1.0f / 3)) * (from + to);
    }
    p.centroid = (1 / area) * p.centroid;
    return p;
}

inline Polygon rectangle(double half_width, double half_height) {
    const float x = float(half_width), y = float(half_height);
    return {4, {{-x, -y}, {x, -y}, {x, y}, {-x, y}}, {{0, -1}, {1, 0}, {0, 1}, {-1, 0}}, {0, 0}};
}

// A part is a moving body, as it is in every env. `reach` is the distance from its centre of mass to its farthest
// corner.
struct Part {
    Polygon shape;
    float friction, inverse_mass, inverse_inertia, reach;
    Point local_centre;
};

// Sums the area and its first and second moments over a fan of triangles from the mean corner. The parallel axis
// theorem then takes the inertia to the body's origin, and back to its centre of mass.
inline Part part_of(const Polygon& shape, float density, float friction) {
    Point apex = {0, 0}, moment = {0, 0};
    for (int k = 0; k < shape.count; k++) apex = apex + shape.corners[k];
    apex = (1.0f / shape.count) * apex;
    float area = 0, second_moment = 0;
    for (int k = 0; k < shape.count; k++) {
        const Point a = shape.corners[k] - apex, b = shape.corners[shape.after(k)] - apex;
        const float twice = cross(a, b);
        area += 0.5f * twice, moment = moment + (0.5f * twice * (1.0f / 3)) * (a + b);
        second_moment +=
            (0.25f * (1.0f / 3) * twice) * ((a.x * a.x + b.x * a.x + b.x * b.x) + (a.y * a.y + b.y * a.y + b.y * b.y));
    }
    const float mass = density * area;
    const Point from_apex = (1 / area) * moment, centre = from_apex + apex;
    const float about_origin = density * second_moment + mass * (dot(centre, centre) - dot(from_apex, from_apex));
    Part part = {shape, friction, 1 / mass, 0, 0, (1 / mass) * (mass * centre)};
    part.inverse_inertia = 1 / (about_origin - mass * dot(part.local_centre, part.local_centre));
    for (int k = 0; k < shape.count; k++) part.reach = maximum(part.reach, (shape.corners[k] - centre).length());
    return part;
}

// Bounds are a box along the world's axes.
struct Bounds {
    Point low, high;

    INLINE Bounds widened(float by) const { return {low - Point{by, by}, high + Point{by, by}}; }
    INLINE Bounds with(Point p) const {
        return {{minimum(low.x, p.x), minimum(low.y, p.y)}, {maximum(high.x, p.x), maximum(high.y, p.y)}};
    }
    INLINE bool overlap(const Bounds& b) const {
        return b.low.x <= high.x && b.low.y <= high.y && low.x <= b.high.x && low.y <= b.high.y;
    }
    INLINE bool hold(const Bounds& b) const {
        return low.x <= b.low.x && low.y <= b.low.y && b.high.x <= high.x && b.high.y <= high.y;
    }
};

// Contacts are kept for shapes whose bounds overlap, after those have been widened by this many metres.
constexpr float LOOK_AHEAD = 0.1f;

// These two return the fraction of `path` at which a ray from `start` hits, or else `limit` if that is nearer.

INLINE float ray_on_edge(const Polygon& edge, Point start, Point path, float limit) {
    const float fraction = dot(edge.normals[0], edge.corners[0] - start) / dot(edge.normals[0], path);
    if (!(0 <= fraction && fraction <= limit)) return limit;
    const Point along = edge.corners[1] - edge.corners[0];
    const float place = dot((start + fraction * path) - edge.corners[0], along) / dot(along, along);
    return 0 <= place && place <= 1 ? fraction : limit;
}

// A ray that begins inside the polygon does not hit it.
inline float ray_on_polygon(const Polygon& p, Point start, Point path, float limit) {
    float entry = 0, exit = limit;
    bool enters = false;
    for (int k = 0; k < p.count; k++) {
        const float depth = dot(p.normals[k], p.corners[k] - start), speed = dot(p.normals[k], path);
        if (speed < 0 && depth < entry * speed) entry = depth / speed, enters = true;
        if (speed > 0 && depth < exit * speed) exit = depth / speed;
        if (exit < entry || (speed == 0 && depth < 0)) return limit;
    }
    return enters ? entry : limit;
}

}  // namespace
}  // namespace widestep::box2d
