// Finds when a moving body first comes within IMPACT_GAP of a piece of the ground, by conservative advancement (Catto,
// "Continuous Collision", 2013).
//
// The nearest features at some time give an axis that separates the shapes. The search goes on to the time at which the
// gap along that axis has closed, and then finds a new axis.
#pragma once

#include "tasks/box2d/distance.h"

namespace widestep::box2d {
inline namespace {

// The skins already overlap at this gap, so the contact that follows an impact is sure to have points.
constexpr float IMPACT_GAP = LINEAR_SLOP, GAP_TOLERANCE = 0.25f * LINEAR_SLOP;

// A sweep is a body's steady motion from `start`, at the fraction `clock` of the step, to `end`.
struct Sweep {
    Pose<float> start, end;
    float clock;

    INLINE Pose<float> at(float t) const {
        return {(1 - t) * start.centre + t * end.centre, (1 - t) * start.angle + t * end.angle};
    }
    INLINE void advance(float to) { start = at((to - clock) / (1 - clock)), clock = to; }
};

// This is an axis between two corners, or the normal of a side of either shape.
class SeparatingAxis {
    const Polygon &ground, &body;
    enum { BETWEEN_CORNERS, OF_GROUND, OF_BODY } kind;
    Point axis, anchor = {0, 0};

public:
    int ground_corner = 0, body_corner = 0;

    OUT_OF_LINE SeparatingAxis(const Polygon& ground, const Polygon& body, const Simplex& simplex,
                               const Frame<float>& frame)
        : ground(ground), body(body) {
        const Simplex::Vertex &a = simplex.vertices[0], &b = simplex.vertices[1];
        ground_corner = a.ground_corner, body_corner = a.body_corner;
        if (simplex.count == 1) {
            kind = BETWEEN_CORNERS, axis = normalised(a.difference);
            return;
        }
        kind = a.ground_corner == b.ground_corner ? OF_BODY : OF_GROUND;
        const Point from = kind == OF_BODY ? body.corners[a.body_corner] : a.on_ground,
                    to = kind == OF_BODY ? body.corners[b.body_corner] : b.on_ground;
        axis = normalised((to - from).to_the_right()), anchor = 0.5f * (from + to);
        if (gap(frame) < 0) axis = -axis;
    }

    // Returns the gap along the axis at the two chosen corners.
    INLINE float gap(const Frame<float>& frame) const {
        if (kind == OF_BODY) return dot(ground.corners[ground_corner] - frame.place(anchor), frame.rotation.turn(axis));
        return dot(
            frame.place(body.corners[body_corner]) - (kind == OF_GROUND ? anchor : ground.corners[ground_corner]),
            axis);
    }

    INLINE void choose_deepest(const Frame<float>& frame) {
        ground_corner = farthest(ground.corners, ground.count, kind == OF_BODY ? -frame.rotation.turn(axis) : axis);
        body_corner = farthest(body.corners, body.count, frame.rotation.turn_back(-axis));
    }
};

class ImpactSearch {
    const Polygon& ground;
    const Part& part;
    Sweep sweep;

    INLINE Frame<float> frame_at(float t) const { return sweep.at(t).frame(part.local_centre); }

    // Finds when the chosen corners reach the gap, by bisection and the secant rule in turn. It gives `late` if it
    // fails.
    OUT_OF_LINE float find_root(const SeparatingAxis& axis, float early, float early_gap, float late,
                                float late_gap) const {
        constexpr int MAX_ITERATIONS = 50;
        const float latest = late;
        for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
            const float t = iteration % 2 ? early + (IMPACT_GAP - early_gap) * (late - early) / (late_gap - early_gap)
                                          : 0.5f * (early + late);
            const float gap = axis.gap(frame_at(t));
            if (absolute(gap - IMPACT_GAP) < GAP_TOLERANCE) return t;
            gap > IMPACT_GAP ? (early = t, early_gap = gap) : (late = t, late_gap = gap);
        }
        return latest;
    }

public:
    static constexpr float NONE = -1;

    INLINE ImpactSearch(const Polygon& ground, const Part& part, const Sweep& whole)
        : ground(ground), part(part), sweep(whole) {
        const float whole_turns = 2 * HALF_TURN * std::floor(sweep.start.angle / (2 * HALF_TURN));
        sweep.start.angle -= whole_turns, sweep.end.angle -= whole_turns;
    }

    // Returns the fraction of the sweep at which the shapes meet, or NONE. Shapes that overlap already have no impact.
    OUT_OF_LINE float find() const {
        constexpr int MAX_AXES = 20, MAX_CORNERS_TRIED = 16;
        constexpr float NEAR = IMPACT_GAP - GAP_TOLERANCE, FAR = IMPACT_GAP + GAP_TOLERANCE;
        Simplex simplex(ground, part.shape);
        float now = 0;
        for (int axes = 0; axes < MAX_AXES; axes++) {
            const Frame<float> frame = frame_at(now);
            if (const float distance = simplex.distance(frame); !(distance >= FAR)) return distance > 0 ? now : NONE;
            SeparatingAxis axis(ground, part.shape, simplex, frame);
            float later = 1;
            for (int tried = 0; tried < MAX_CORNERS_TRIED; tried++) {
                const Frame<float> later_frame = frame_at(later);
                axis.choose_deepest(later_frame);
                const float later_gap = axis.gap(later_frame);
                if (later_gap > FAR) return NONE;
                if (later_gap > NEAR) {
                    now = later;
                    break;
                }
                const float gap = axis.gap(frame);
                if (!(gap > FAR)) return gap < NEAR ? NONE : now;
                later = find_root(axis, now, gap, later, later_gap);
            }
        }
        return NONE;
    }
};

}  // namespace
}  // namespace widestep::box2d
