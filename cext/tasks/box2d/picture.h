// Draws the parts that the Box2D tasks share. The view is 20 metres wide, with the ground's zero at its lower edge.
#pragma once

#include "tasks/glue/scene.h"
#include "tasks/box2d/world.h"

namespace widestep::box2d {
inline namespace {

constexpr double VIEW_WIDTH = 20, VIEW_HEIGHT = 400 / PIXELS;

class Painter {
    Scene scene;
    double left;

public:
    Painter(float* shapes, double left) : scene{shapes}, left(left) {}

    OUT_OF_LINE void add(ShapeKind kind, Point centre, double angle, double width, double height, uint32_t colour) {
        constexpr double SCALE = 2 / VIEW_HEIGHT;
        scene.add(kind, (centre.x - left - VIEW_WIDTH / 2) * SCALE, centre.y * SCALE - 1, angle, width * SCALE,
                  height * SCALE, colour);
    }

    void line(Point from, Point to, double thickness, uint32_t colour) {
        add(CAPSULE, 0.5f * (from + to), std::atan2(to.y - from.y, to.x - from.x), (to - from).length() + thickness,
            thickness, colour);
    }

    void box(const Bounds& b, uint32_t colour) {
        add(RECTANGLE, 0.5f * (b.low + b.high), 0, b.high.x - b.low.x, b.high.y - b.low.y, colour);
    }

    // This is an isosceles triangle.
    void wedge(Point base, Point apex, double width, uint32_t colour) {
        add(TRIANGLE, 0.5f * (base + apex), std::atan2(base.x - apex.x, apex.y - base.y), width, (apex - base).length(),
            colour);
    }

    // Fills the space between a side and the line `depth` behind it, which suits a polygon without sharp corners.
    void band(Point from, Point to, float depth, uint32_t colour) {
        const Point centre = 0.5f * (from + to) + (depth / 2) * normalised(to - from).to_the_left();
        add(RECTANGLE, centre, std::atan2(to.y - from.y, to.x - from.x), (to - from).length(), depth, colour);
    }

    // Leaves shapes without area, so that those that follow keep their places in the list.
    void skip(int shapes) { scene.rows += shapes * SHAPE_SIZE; }

    // A body takes two shapes for each side. `depth` is how far in from its sides it must be painted to be filled.
    void body(const Part& part, const Placement& placement, float depth, uint32_t colour) {
        const Point* corners = placement.corners;
        for (int k = 0; k < part.shape.count; k++) band(corners[k], corners[part.shape.after(k)], depth, colour);
        for (int k = 0; k < part.shape.count; k++) line(corners[k], corners[part.shape.after(k)], 0.04, INK);
    }

    // An edge takes four shapes. Under it are a rectangle and a right triangle, which is two isosceles ones.
    void slope(Point from, Point to, uint32_t fill, uint32_t surface) {
        constexpr float OVERLAP = 0.03f;  // This hides the seams.
        const Point high = from.y < to.y ? to : from, middle = 0.5f * (from + to);
        const float low = minimum(from.y, to.y);
        box({{from.x - OVERLAP, -1}, {to.x + OVERLAP, low + OVERLAP}}, fill);
        wedge({middle.x, low - OVERLAP}, middle + Point{0, OVERLAP}, (to.x - from.x) * 1.1, fill);
        wedge({high.x + (high.x > middle.x ? OVERLAP : -OVERLAP), middle.y}, middle, (high.y - low) * 1.02, fill);
        line(from, to, 0.08, surface);
    }

    void flag(Point foot, uint32_t colour) {
        line(foot, foot + Point{0, 1.7f}, 0.05, INK);
        wedge(foot + Point{0, 1.5f}, foot + Point{0.8f, 1.5f}, 0.4, colour);
    }
};

}  // namespace
}  // namespace widestep::box2d
