// A task's picture is a list of shapes. Each is a row of floats: kind, x, y, angle, width, height, red, green, blue.
#pragma once

namespace widestep {

enum ShapeKind { RECTANGLE, ELLIPSE, CAPSULE, TRIANGLE, WAVE };

constexpr int SHAPE_SIZE = 9;

}  // namespace widestep
