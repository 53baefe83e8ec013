// Defines the ground of one episode: a line of edges between evenly spaced heights, and perhaps some obstacles.
//
// Its pieces are numbered in the order in which Gymnasium creates them, with the obstacles first. New contacts are
// listed in that order, which decides the order in which they are solved.
#pragma once

#include "tasks/box2d/polygons.h"

namespace widestep::box2d {
inline namespace {

// The task gives NODES, SPACING, MAX_OBSTACLES and the frictions. An obstacle without height is an edge.
template <class Task>
struct Ground {
    static constexpr int FIRST_EDGE = Task::MAX_OBSTACLES, EDGES = Task::NODES - 1, PIECES = FIRST_EDGE + EDGES;

    int32_t obstacle_count;
    Bounds obstacles[Task::MAX_OBSTACLES];
    float heights[Task::NODES];

    void add_obstacle(double left, double right, double bottom, double top) {
        DEBUG_ASSERT(obstacle_count < Task::MAX_OBSTACLES, "the terrain has no more obstacles than can fit on it");
        obstacles[obstacle_count++] = {{float(left), float(bottom)}, {float(right), float(top)}};
    }

    INLINE int obstacles_in_use() const { return std::min<uint32_t>(obstacle_count, Task::MAX_OBSTACLES); }
    INLINE Point node(int k) const { return {float(k * Task::SPACING), heights[k]}; }

    // Returns the edge that lies under x, or else the nearest one.
    static INLINE int edge_under(float x) {
        return int(minimum(maximum(x * float(1 / Task::SPACING), 0.0f), float(EDGES - 1)));
    }

    static INLINE float friction(int piece) {
        return piece < FIRST_EDGE ? Task::OBSTACLE_FRICTION : Task::GROUND_FRICTION;
    }

    INLINE Bounds wide_bounds(int piece) const {
        const int k = piece - FIRST_EDGE;
        return (k < 0 ? obstacles[piece] : Bounds{node(k), node(k)}.with(node(k + 1)))
            .widened(SKIN)
            .widened(LOOK_AHEAD);
    }

    INLINE void get_shape(int piece, Polygon& shape) const {
        const int k = piece - FIRST_EDGE;
        const auto [from, to] = k < 0 ? obstacles[piece] : Bounds{node(k), node(k + 1)};
        if (k < 0 && from.y < to.y) {
            shape = polygon_of({{to.x, from.y}, to, {from.x, to.y}, from});
        } else {
            shape.count = 2, shape.corners[0] = from, shape.corners[1] = to;
            shape.normals[0] = normalised(to - from).to_the_right();
        }
    }

    // Calls `visit` in order with each piece whose wide bounds overlap these.
    template <class Visit>
    INLINE void for_each_near(const Bounds& bounds, Visit visit) const {
        constexpr float MARGIN = SKIN + LOOK_AHEAD + 0.01f;
        for (int piece = 0; piece < obstacles_in_use(); piece++)
            if (wide_bounds(piece).overlap(bounds)) visit(piece);
        for (int k = edge_under(bounds.low.x - MARGIN), last = edge_under(bounds.high.x + MARGIN); k <= last; k++)
            if (wide_bounds(FIRST_EDGE + k).overlap(bounds)) visit(FIRST_EDGE + k);
    }

    // Returns the fraction of the way at which a ray first hits the ground, or 1. It must not point to the left.
    OUT_OF_LINE float cast_ray(Point start, Point end) const {
        constexpr float CLEARLY = 1e-3f;  // This is far more than any rounding error here.
        const Point path = end - start;
        const Bounds crossed = Bounds{start, start}.with(end);
        float nearest = 1;
        Polygon shape;
        for (int piece = 0; piece < obstacles_in_use(); piece++)
            if (obstacles[piece].overlap(crossed))
                get_shape(piece, shape), nearest = ray_on_polygon(shape, start, path, nearest);
        int k = edge_under(start.x - CLEARLY);
        for (float side = cross(path, node(k) - start); k < EDGES && node(k).x < start.x + nearest * path.x + CLEARLY;
             k++) {
            const float next_side = cross(path, node(k + 1) - start);
            if (minimum(side, next_side) < CLEARLY && maximum(side, next_side) > -CLEARLY)
                get_shape(FIRST_EDGE + k, shape), nearest = ray_on_edge(shape, start, path, nearest);
            side = next_side;
        }
        return nearest;
    }
};

}  // namespace
}  // namespace widestep::box2d
