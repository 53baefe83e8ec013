// Finds the distance between a piece of the ground and a body, by the algorithm of Gilbert, Johnson and Keerthi (1988).
//
// The differences between a corner of the body and one of the ground span a convex set. A simplex of up to three of
// them moves toward the origin, until no difference lies nearer.
#pragma once

#include "tasks/box2d/polygons.h"

namespace widestep::box2d {
inline namespace {

class Simplex {
public:
    struct Vertex {
        int ground_corner, body_corner;
        Point on_ground, on_body, difference;
        float weight;
    };

    Vertex vertices[3];
    int count = 0;

private:
    const Polygon &ground, &body;
    float last_size = 0;

    INLINE Point at(int k) const { return vertices[k].difference; }

    INLINE Vertex vertex_of(int ground_corner, int body_corner, const Frame<float>& frame) const {
        const Point on_ground = ground.corners[ground_corner], on_body = frame.place(body.corners[body_corner]);
        return {ground_corner, body_corner, on_ground, on_body, on_body - on_ground, 0};
    }

    INLINE float size() const {
        return count == 2 ? (at(0) - at(1)).length() : count == 3 ? cross(at(1) - at(0), at(2) - at(0)) : 0;
    }

    // These are the barycentric coordinates of the origin's projection on a side, before they are made to sum to 1.
    struct Shares {
        float first, second;
        INLINE bool are_positive() const { return first > 0 && second > 0; }
    };

    INLINE Shares shares(int i, int j) const { return {dot(at(j), at(j) - at(i)), -dot(at(i), at(j) - at(i))}; }

    INLINE void keep_corner(int k) { vertices[0] = vertices[k], vertices[0].weight = 1, count = 1; }

    INLINE void keep_side(int i, int j, Shares s) {
        const float scale = 1 / (s.first + s.second);
        vertices[i].weight = s.first * scale, vertices[j].weight = s.second * scale, count = 2;
        if (j == 2) vertices[1 - i] = vertices[2];
    }

    // Keeps the corner, the side or the triangle that is nearest to the origin.
    INLINE void reduce() {
        if (count == 1) return;
        const Shares s01 = shares(0, 1);
        if (count == 2)
            return s01.second <= 0 ? keep_corner(0) : s01.first <= 0 ? keep_corner(1) : keep_side(0, 1, s01);
        const Shares s02 = shares(0, 2), s12 = shares(1, 2);
        const float area = cross(at(1) - at(0), at(2) - at(0));
        if (s01.second <= 0 && s02.second <= 0) return keep_corner(0);
        if (s01.are_positive() && area * cross(at(0), at(1)) <= 0) return keep_side(0, 1, s01);
        if (s02.are_positive() && area * cross(at(2), at(0)) <= 0) return keep_side(0, 2, s02);
        if (s01.first <= 0 && s12.second <= 0) return keep_corner(1);
        if (s02.first <= 0 && s12.first <= 0) return keep_corner(2);
        if (s12.are_positive() && area * cross(at(1), at(2)) <= 0) keep_side(1, 2, s12);
    }

    // Begins with the last search's corners, unless their simplex has changed greatly in size.
    INLINE void begin(const Frame<float>& frame) {
        for (int k = 0; k < count; k++)
            vertices[k] = vertex_of(vertices[k].ground_corner, vertices[k].body_corner, frame);
        if (const float now = size(); count > 1 && (now < 0.5f * last_size || 2 * last_size < now || now < FLT_EPSILON))
            count = 0;
        if (count == 0) vertices[count++] = vertex_of(0, 0, frame);
    }

public:
    INLINE Simplex(const Polygon& ground, const Polygon& body) : ground(ground), body(body) {}

    // Returns the distance between the shapes without their skins, which is 0 if they overlap.
    OUT_OF_LINE float distance(const Frame<float>& frame) {
        constexpr int MAX_ITERATIONS = 20;
        begin(frame);
        for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
            int tried[3];
            const int tried_count = count;
            auto key = [](const Vertex& v) { return MAX_CORNERS * v.ground_corner + v.body_corner; };
            std::transform(vertices, vertices + count, tried, key);
            reduce();
            if (count == 3) break;
            Point direction = -at(0);
            if (count == 2) {
                const Point side = at(1) - at(0);
                direction = cross(side, direction) > 0 ? side.to_the_left() : side.to_the_right();
            }
            if (dot(direction, direction) < FLT_EPSILON * FLT_EPSILON) break;
            vertices[count] = vertex_of(farthest(ground.corners, ground.count, -direction),
                                        farthest(body.corners, body.count, frame.rotation.turn_back(direction)), frame);
            if (std::count(tried, tried + tried_count, key(vertices[count]))) break;
            count++;
        }
        last_size = size();
        const Vertex &a = vertices[0], &b = vertices[1];
        if (count != 2) return count == 1 ? a.difference.length() : 0;
        return ((a.weight * a.on_ground + b.weight * b.on_ground) - (a.weight * a.on_body + b.weight * b.on_body))
            .length();
    }
};

}  // namespace
}  // namespace widestep::box2d
