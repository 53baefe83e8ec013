// The two mountain cars share a valley of height sin(3 * position), their start, and their picture.
#pragma once

#include "tasks/classic/task.h"

namespace widestep {
inline namespace {

struct Valley : ClassicTask {
    struct State {
        NAMED(real, position, velocity);
    };

    using Observation = State;

    struct Options {
        NAMED(real, low, high);
    };

    template <class Params>
    static INLINE State reset(const Params&, const Options& start, Random& random) {
        return {random.uniform(start.low, start.high), 0.0};
    }

    template <class Params>
    static INLINE Observation observe(const State& s, const Params&) {
        return s;
    }

    template <class Params>
    static INLINE void draw(const State& s, const Params& p, Scene& scene) {
        real scale = 1.7 / maximum(p.max_position - p.min_position, 1.2);  // A closer view would cut off the hills.
        real origin = -0.5 * (p.max_position + p.min_position) * scale;
        real rise = 0.4 * scale;
        scene.add(WAVE, origin, -0.18, 0.0, 2.0 * PI / 3.0 * scale, 2.0 * rise, GREEN);
        scene.add(WAVE, origin, -0.22, 0.0, 2.0 * PI / 3.0 * scale, 2.0 * rise, MEADOW);

        real x = origin + p.goal_position * scale;
        real y = -0.18 + rise * sin(3.0 * p.goal_position);
        scene.add(TRIANGLE, x + 0.1, y + 0.29, -PI / 2.0, 0.16, 0.2, ORANGE);
        scene.add(CAPSULE, x, y + 0.18, 0.0, 0.03, 0.4, INK);

        // The slope is at most 1.2, and up to there this rational function is within 0.003 of the arctangent.
        real slope = 1.2 * cos(3.0 * s.position);
        real tilt = slope * (15.0 + 4.0 * square(slope)) / (15.0 + 9.0 * square(slope));
        real c = cos(tilt), n = sin(tilt);
        x = origin + s.position * scale;
        y = -0.18 + rise * sin(3.0 * s.position);
        scene.add(CAPSULE, x - 0.17 * n - 0.015 * c, y + 0.17 * c - 0.015 * n, tilt, 0.18, 0.13, BLUE);
        scene.add(CAPSULE, x - 0.115 * n, y + 0.115 * c, tilt, 0.32, 0.11, BLUE);
        scene.add(ELLIPSE, x - 0.05 * n - 0.085 * c, y + 0.05 * c - 0.085 * n, 0.0, 0.095, 0.095, INK);
        scene.add(ELLIPSE, x - 0.05 * n + 0.085 * c, y + 0.05 * c + 0.085 * n, 0.0, 0.095, 0.095, INK);
    }
};

}  // namespace
}  // namespace widestep
