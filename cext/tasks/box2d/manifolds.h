// Finds the one or two points at which a body touches a piece of the ground.
//
// One side of either shape is the reference: the side along whose normal the two overlap least. The side of the other
// shape that faces it most directly is cut to its length, and each end that lies within the skins is a point.
#pragma once

#include "tasks/box2d/polygons.h"

namespace widestep::box2d {
inline namespace {

// If `is_on_body` is 1, the reference side is the body's. Its `normal` and `anchor` are then in the body's coordinates,
// and the points in the ground's. Otherwise it is the other way round.
template <class T>
struct Manifold {
    T count, is_on_body;
    Vec<T> normal, anchor, points[2];
    T normal_impulses[2], tangent_impulses[2];
};

constexpr float TOUCHING = 2 * SKIN;

// A feature says which corner or side of each shape makes a point. A point that keeps it also keeps its impulses.
struct Feature {
    uint8_t first, second;

    static constexpr uint8_t SIDE = 0x80;  // This is added to the number of a side.

    INLINE bool operator==(Feature f) const { return first == f.first && second == f.second; }
};

struct End {
    Point point;
    Feature feature;
};

// Cuts off the part of a segment in which normal . point > offset. A new end belongs to the reference side's `corner`.
// Returns false unless a segment is left.
INLINE bool cut(End* ends, Point normal, float offset, int corner) {
    const float first = dot(normal, ends[0].point) - offset, second = dot(normal, ends[1].point) - offset;
    if (first <= 0 && second <= 0) return true;
    if (!(first * second < 0)) return false;
    const Point crossing = ends[0].point + (first / (first - second)) * (ends[1].point - ends[0].point);
    const Feature feature = {uint8_t(corner), uint8_t(ends[0].feature.second | Feature::SIDE)};
    ends[0] = ends[first <= 0 ? 0 : 1], ends[1] = {crossing, feature};
    return true;
}

// The ground's side is the reference unless the body's is clearly better, which keeps the choice from flickering.
INLINE bool prefers_body(float body_gap, float ground_gap) { return body_gap > 0.98f * ground_gap + 0.001f; }

class ManifoldFinder {
    const Polygon &ground, &body;
    const Frame<float>& frame;
    Manifold<float>& manifold;
    Feature* features;

    INLINE void add(const End& end) {
        const bool is_on_body = manifold.is_on_body;
        const int k = int(manifold.count++);
        manifold.points[k] = is_on_body ? end.point : frame.local(end.point);
        features[k] = is_on_body ? Feature{end.feature.second, end.feature.first} : end.feature;
    }

    // Returns the gap between side k of one polygon and the other's deepest corner.
    static INLINE float gap_at(int k, const Polygon& own, const Frame<float>& own_frame, const Polygon& other,
                               const Frame<float>& other_frame) {
        const Point normal = own_frame.rotation.turn(own.normals[k]);
        const int deepest = farthest(other.corners, other.count, -other_frame.rotation.turn_back(normal));
        return dot(other_frame.place(other.corners[deepest]) - own_frame.place(own.corners[k]), normal);
    }

    // Climbs to the side with the widest gap, from the one that faces the other polygon's centroid.
    OUT_OF_LINE static float widest_gap(int& side, const Polygon& own, const Frame<float>& own_frame,
                                        const Polygon& other, const Frame<float>& other_frame) {
        auto gap = [&](int k) { return gap_at(k, own, own_frame, other, other_frame); };
        const Point between = other_frame.place(other.centroid) - own_frame.place(own.centroid);
        side = farthest(own.normals, own.count, own_frame.rotation.turn_back(between));
        float widest = gap(side);
        const float behind = gap(own.before(side));
        const bool goes_back = behind > widest && behind > gap(own.after(side));
        for (;;) {
            const int next = goes_back ? own.before(side) : own.after(side);
            const float there = gap(next);
            if (!(there > widest)) return widest;
            side = next, widest = there;
        }
    }

    OUT_OF_LINE void on_polygon() {
        int ground_side, body_side;
        const float ground_gap = widest_gap(ground_side, ground, GROUND_FRAME, body, frame);
        if (ground_gap > TOUCHING) return;
        const float body_gap = widest_gap(body_side, body, frame, ground, GROUND_FRAME);
        if (body_gap > TOUCHING) return;

        const bool is_on_body = prefers_body(body_gap, ground_gap);
        const Polygon &own = is_on_body ? body : ground, &other = is_on_body ? ground : body;
        const Frame<float>&own_frame = is_on_body ? frame : GROUND_FRAME,
              &other_frame = is_on_body ? GROUND_FRAME : frame;
        const int side = is_on_body ? body_side : ground_side;
        const int facing = farthest(other.normals, other.count,
                                    -other_frame.rotation.turn_back(own_frame.rotation.turn(own.normals[side])));
        auto end_at = [&](int k) {
            return End{other_frame.place(other.corners[k]), {uint8_t(side | Feature::SIDE), uint8_t(k)}};
        };
        End ends[] = {end_at(facing), end_at(other.after(facing))};

        const Point from = own.corners[side], to = own.corners[own.after(side)], local_tangent = normalised(to - from);
        const Point tangent = own_frame.rotation.turn(local_tangent), normal = tangent.to_the_right();
        if (!cut(ends, -tangent, TOUCHING - dot(tangent, own_frame.place(from)), side)) return;
        if (!cut(ends, tangent, dot(tangent, own_frame.place(to)) + TOUCHING, own.after(side))) return;
        manifold.is_on_body = is_on_body, manifold.normal = local_tangent.to_the_right(),
        manifold.anchor = 0.5f * (from + to);
        for (const End& end : ends)
            if (dot(normal, end.point) - dot(normal, own_frame.place(from)) <= TOUCHING) add(end);
    }

    // An edge has no neighbours, and pushes from whichever of its sides the body's centroid is on.
    INLINE void on_edge(const Point* corners) {
        const Point first = ground.corners[0], second = ground.corners[1];
        const bool is_in_front = dot(ground.normals[0], frame.place(body.centroid) - first) >= 0;
        const Point up = is_in_front ? ground.normals[0] : -ground.normals[0];
        float ground_gap = FLT_MAX, body_gap = -FLT_MAX;
        for (int k = 0; k < body.count; k++) ground_gap = minimum(dot(up, corners[k] - first), ground_gap);
        if (ground_gap > TOUCHING) return;

        Point normals[MAX_CORNERS];
        int side = 0;
        for (int k = 0; k < body.count; k++) {
            normals[k] = frame.rotation.turn(body.normals[k]);
            const float gap = minimum(dot(normals[k], first - corners[k]), dot(normals[k], second - corners[k]));
            if (gap > TOUCHING) return;
            if (gap > body_gap) body_gap = gap, side = k;
        }

        const bool is_on_body = prefers_body(body_gap, ground_gap);
        const int facing = farthest(normals, body.count, -up);
        auto end_at = [&](int k) { return End{corners[k], {Feature::SIDE, uint8_t(k)}}; };
        const Feature on_side = {0, uint8_t(side | Feature::SIDE)};
        End ends[] = {is_on_body ? End{first, on_side} : end_at(facing),
                      is_on_body ? End{second, on_side} : end_at(body.after(facing))};
        const int from = is_on_body ? side : !is_in_front, to = is_on_body ? body.after(side) : is_in_front;
        const Point *own = is_on_body ? corners : ground.corners, normal = is_on_body ? normals[side] : up;
        const Point backward = normal.to_the_right();
        if (!cut(ends, backward, dot(backward, own[from]), from) || !cut(ends, -backward, dot(-backward, own[to]), to))
            return;
        manifold.is_on_body = is_on_body;
        manifold.normal = is_on_body ? body.normals[side] : up,
        manifold.anchor = is_on_body ? body.corners[side] : own[from];
        for (const End& end : ends)
            if (dot(normal, end.point - own[from]) <= TOUCHING) add(end);
    }

public:
    INLINE ManifoldFinder(const Polygon& ground, const Polygon& body, const Frame<float>& frame,
                          Manifold<float>& manifold, Feature* features)
        : ground(ground), body(body), frame(frame), manifold(manifold), features(features) {}

    // Fills in all but the impulses. `corners` are those of the body, in the world.
    INLINE void find(const Point* corners) {
        manifold.count = 0;
        ground.count == 2 ? on_edge(corners) : on_polygon();
    }
};

}  // namespace
}  // namespace widestep::box2d
