// Finds where a ray meets a shape. The ray is `start + t direction` for t >= 0, in the shape's own frame.
//
// Each shape is convex, so the whole line is inside it over one span of t. A box or a cylinder is an intersection of
// simpler solids, and its span is the overlap of theirs.
#pragma once

#include <cmath>

#include "tasks/spatial/mechanics/algebra.h"
#include "tasks/spatial/mechanics/model.h"

namespace widestep::spatial {
inline namespace {

// A span is empty if its entry lies beyond its exit.
struct Span {
    real entry, exit;

    INLINE flag holds(real t) const { return (entry <= t) & (t <= exit); }
    INLINE Span emptied_unless(flag m) const { return {where(m, entry, INFINITY), where(m, exit, -INFINITY)}; }
};

INLINE Span overlap(const Span& a, const Span& b) {
    Span both = {maximum(a.entry, b.entry), minimum(a.exit, b.exit)};
    return both.emptied_unless(both.entry <= both.exit);
}

// This is right for the parts of one convex solid, as their spans leave no gap.
INLINE Span joined(const Span& a, const Span& b) { return {minimum(a.entry, b.entry), maximum(a.exit, b.exit)}; }

// Returns the span within `radius` of the origin. It is measured from the line's nearest point, which keeps precision.
OUT_OF_LINE Span span_in_ball(const Vector& start, const Vector& direction, real radius) {
    real speed_squared = dot(direction, direction);
    flag moves = speed_squared > TINY;
    real nearest = zero_unless(moves, -dot(start, direction) / speed_squared);
    Vector offset = start + nearest * direction;
    real room = square(radius) - dot(offset, offset), half = where(moves, sqrt(room / speed_squared), INFINITY);
    return Span{nearest - half, nearest + half}.emptied_unless(room >= 0.0);
}

// Returns the span in which one coordinate is within `half_width` of 0.
OUT_OF_LINE Span span_in_slab(real start, real speed, real half_width) {
    flag moves = absolute(speed) > TINY;
    real middle = zero_unless(moves, -start / speed), half = where(moves, half_width / absolute(speed), INFINITY);
    return Span{middle - half, middle + half}.emptied_unless(moves | (absolute(start) <= half_width));
}

// `type` and `size` are those of a sphere, a capsule, an ellipsoid, a cylinder or a box.
OUT_OF_LINE Span span_in_shape(int type, const scalar* size, const Vector& start, const Vector& direction) {
    if (type == SPHERE_GEOM) return span_in_ball(start, direction, size[0]);
    if (type == ELLIPSOID_GEOM) {
        auto shrunk = [&](const Vector& v) { return Vector{v.x / size[0], v.y / size[1], v.z / size[2]}; };
        return span_in_ball(shrunk(start), shrunk(direction), 1.0);
    }
    if (type == BOX_GEOM) {
        Span span = {-INFINITY, INFINITY};
        for (int k = 0; k < 3; k++) span = overlap(span, span_in_slab(start[k], direction[k], size[k]));
        return span;
    }
    Span span = overlap(span_in_ball({start.x, start.y, 0.0}, {direction.x, direction.y, 0.0}, size[0]),
                        span_in_slab(start.z, direction.z, size[1]));
    if (type == CAPSULE_GEOM)
        for (scalar end : {size[1], -size[1]})
            span = joined(span, span_in_ball({start.x, start.y, start.z - end}, direction, size[0]));
    return span;
}

INLINE flag is_inside_shape(int type, const scalar* size, const Vector& point) {
    return span_in_shape(type, size, point, zero_vector()).holds(0.0);
}

}  // namespace
}  // namespace widestep::spatial
