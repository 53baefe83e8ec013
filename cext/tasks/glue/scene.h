// A task draws an env by adding shapes to a scene. docs/guides/drawing.md describes the shapes and their coordinates.
#pragma once

#include "render/shapes.h"
#include "simd/real.h"

namespace widestep {
inline namespace {

enum Colour : uint32_t {
    INK = 0x263445,
    GREY = 0xB4BEC9,
    BLUE = 0x2B6CD4,
    ORANGE = 0xF2762E,
    GREEN = 0x2E9E6B,
    MEADOW = 0xBFE3CB,
    WHITE = 0xFFFFFF,
};

// Collects the shapes of the env in the first lane.
struct Scene {
    float* rows;  // If this is null, the shapes are only counted.
    int count = 0;

    INLINE void add(ShapeKind kind, real x, real y, real angle, real width, real height, uint32_t rgb) {
        add_row(kind, first_lane(x), first_lane(y), first_lane(angle), first_lane(width), first_lane(height), rgb);
    }

private:
    __attribute__((noinline)) void add_row(
        int kind, double x, double y, double angle, double width, double height, uint32_t rgb
    ) {
        double red = (rgb >> 16) / 255.0, green = (rgb >> 8 & 255) / 255.0, blue = (rgb & 255) / 255.0;
        double row[SHAPE_SIZE] = {double(kind), x, y, angle, width, height, red, green, blue};
        if (rows)
            for (double value : row) *rows++ = float(value);
        count++;
    }
};

}  // namespace
}  // namespace widestep
