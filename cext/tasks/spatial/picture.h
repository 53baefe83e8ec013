// Draws the env in the first lane as flat shapes: a marked floor, the geoms' shadows on it, and then the geoms from the
// farthest to the nearest. The camera is orthographic, so each shape's picture follows from a linear map.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "render/shapes.h"
#include "tasks/spatial/convex/triples.h"
#include "tasks/spatial/mechanics/fields.h"

namespace widestep::spatial {
inline namespace {

constexpr int FLOOR_LINES = 21;  // The floor has this many lines in each direction.
constexpr int FLOOR_SHAPES = 1 + 2 * FLOOR_LINES;
constexpr int SHAPES_PER_GEOM = 21;  // This is the most that one geom and its shadow take.

struct Point {
    double x, y;
    Point operator+(Point p) const { return {x + p.x, y + p.y}; }
    Point operator-(Point p) const { return {x - p.x, y - p.y}; }
    Point operator*(double s) const { return {s * x, s * y}; }
    double dot(Point p) const { return x * p.x + y * p.y; }
    double length() const { return std::sqrt(x * x + y * y); }
    double angle() const { return std::atan2(y, x); }
};

// The camera looks along y, from 25 degrees ahead of the robot and 20 degrees above it. The light is high, behind it.
constexpr Triple RIGHT = {0.906, 0.423, 0}, UP = {-0.145, 0.310, 0.940}, TO_CAMERA = {0.397, -0.852, 0.342};
constexpr Triple TO_LIGHT = {-0.25, -0.35, 0.903};
constexpr Triple FLOOR_COLOUR = {0.84, 0.91, 0.87}, LINE_COLOUR = {0.68, 0.79, 0.73};
constexpr Triple SHADOW_COLOUR = {0.58, 0.67, 0.64};

// A view maps space to the picture. The view of the shadows first moves each point along the light to the floor.
struct View {
    Triple right, up;
    Point middle;

    Point direction(Triple t) const { return {right.dot(t), up.dot(t)}; }
    Point place(Triple t) const { return direction(t) - middle; }

    View of_shadows() const {
        Point drop = direction(TO_LIGHT) * (1 / TO_LIGHT.z);
        return {right + Triple{0, 0, -drop.x}, up + Triple{0, 0, -drop.y}, middle};
    }
};

// A solid is a geom in space. Each axis is as long as the geom's half size along it.
struct Solid {
    int type;
    Triple centre, axes[3], colour;
    Triple sweep;  // A capsule or a cylinder is its `axes` swept this far in both directions.
};

class Painter {
    float* rows;

    OUT_OF_LINE void add(ShapeKind kind, Point centre, double angle, double width, double height, Triple colour) {
        for (double value : {double(kind), centre.x, centre.y, angle, width, height, colour.x, colour.y, colour.z})
            *rows++ = float(value);
    }

    // There is no such shape, so it is made of a rectangle, and an isosceles triangle in each sharp corner.
    OUT_OF_LINE void parallelogram(Point centre, Point a, Point b, Triple colour) {
        if (a.length() < b.length()) std::swap(a, b);
        if (a.dot(b) < 0) b = b * -1;
        if (!(b.length() > 0)) return;
        Point along = a * (1 / a.length()), side = along * b.length();
        double lean = b.dot(along);
        add(RECTANGLE, centre, a.angle(), 2 * (a.length() - lean), 2 * (b - along * lean).length(), colour);
        for (double sign : {1.0, -1.0}) {
            Point outward = (side + b) * sign;
            add(TRIANGLE, centre + (a + b) * sign - outward * 0.5, outward.angle() - PI / 2, 2 * (side - b).length(),
                outward.length(), colour);
        }
    }

    // The picture of an ellipsoid is the ellipse whose second moments are the sum of those of its three axes.
    OUT_OF_LINE void swept_ellipse(const View& view, const Solid& s, double scale, Point shift, Triple colour) {
        double xx = 0, xy = 0, yy = 0;
        for (Triple axis : s.axes) {
            Point p = view.direction(axis) * scale;
            xx += p.x * p.x, xy += p.x * p.y, yy += p.y * p.y;
        }
        double mean = (xx + yy) / 2, spread = std::hypot((xx - yy) / 2, xy), angle = std::atan2(2 * xy, xx - yy) / 2;
        double width = 2 * std::sqrt(mean + spread), height = 2 * std::sqrt(std::max(mean - spread, 0.0));
        Point centre = view.place(s.centre) + shift, sweep = view.direction(s.sweep);
        if (spread < 0.01 * mean) return add(CAPSULE, centre, sweep.angle(), 2 * sweep.length() + width, width, colour);
        add(ELLIPSE, centre + sweep, angle, width, height, colour);
        Point normal = {-sweep.y, sweep.x}, edge = {xx * normal.x + xy * normal.y, xy * normal.x + yy * normal.y};
        if (!(edge.dot(normal) > 0)) return;
        add(ELLIPSE, centre - sweep, angle, width, height, colour);
        parallelogram(centre, sweep, edge * (1 / std::sqrt(edge.dot(normal))), colour);
    }

    static Triple lit(Triple colour, Triple normal) {
        return colour * (0.6 + 0.45 * std::max(normal.dot(TO_LIGHT) / std::sqrt(normal.dot(normal)), 0.0));
    }

    static Triple facing(Triple direction, Triple viewer) { return direction * (direction.dot(viewer) < 0 ? -1 : 1); }

    OUT_OF_LINE void box(const View& view, const Solid& s, bool is_shadow) {
        for (int k = 0; k < 3; k++) {
            Triple normal = facing(s.axes[k], is_shadow ? TO_LIGHT : TO_CAMERA);
            Point a = view.direction(s.axes[(k + 1) % 3]), b = view.direction(s.axes[(k + 2) % 3]);
            parallelogram(view.place(s.centre + normal), a, b, is_shadow ? SHADOW_COLOUR : lit(s.colour, normal));
        }
    }

public:
    explicit Painter(float* rows) : rows(rows) {}

    // The lines stay where they are on the floor, of which `origin` is the point that positions are measured from.
    void floor(const View& view, Triple origin, double spacing) {
        add(RECTANGLE, {0, 0}, 0, 100, 100, FLOOR_COLOUR);
        Point nearest = {-std::fmod(origin.x, spacing), -std::fmod(origin.y, spacing)};
        for (int k = 0; k < FLOOR_LINES; k++) {
            double step = (k - FLOOR_LINES / 2) * spacing;
            add(RECTANGLE, view.place({nearest.x + step, 0, 0}), view.direction({0, 1, 0}).angle(), 100, 0.008,
                LINE_COLOUR);
            add(RECTANGLE, view.place({0, nearest.y + step, 0}), view.direction({1, 0, 0}).angle(), 100, 0.008,
                LINE_COLOUR);
        }
    }

    void shadow(const View& view, const Solid& s) {
        s.type == BOX_GEOM ? box(view.of_shadows(), s, true)
                           : swept_ellipse(view.of_shadows(), s, 1, {0, 0}, SHADOW_COLOUR);
    }

    // A round solid is shaded with smaller and brighter copies of itself, each nearer to the light.
    void solid(const View& view, const Solid& s) {
        if (s.type == BOX_GEOM) return box(view, s, false);
        swept_ellipse(view, s, 1, {0, 0}, s.colour * 0.6);
        if (s.type == CYLINDER_GEOM) {
            Solid cap = s;
            Triple normal = facing(s.sweep, TO_CAMERA);
            cap.centre = s.centre + normal, cap.sweep = {0, 0, 0};
            swept_ellipse(view, s, 0.6, {0, 0}, s.colour * 0.75);
            return swept_ellipse(view, cap, 1, {0, 0}, lit(s.colour, normal));
        }
        double radius = INFINITY;
        for (Triple axis : s.axes) radius = std::min(radius, std::sqrt(axis.dot(axis)));
        for (double scale : {0.85, 0.62, 0.35})
            swept_ellipse(view, s, scale, view.direction(TO_LIGHT) * (0.8 * radius * (1 - scale)),
                          s.colour * (1.35 - 0.6 * scale));
    }
};

// A mesh is drawn as the ellipsoid that fits in its bounding box.
OUT_OF_LINE Solid solid_of(const Model& m, const Data& d, const Geom& geom) {
    const Triple colour = {geom.colour[0], geom.colour[1], geom.colour[2]};
    Solid s = {geom.type, triple_of(point_of(d, geom.link, geom.position)), {}, colour, {}};
    s.centre.z -= m.option().floor_height;
    const Matrix& frame = d.frames[geom.link].rotation;
    const Triple x = triple_of(frame.x), y = triple_of(frame.y), z = triple_of(frame.z);
    const bool has_three_sizes = geom.type == BOX_GEOM || geom.type == ELLIPSOID_GEOM;
    for (int k = 0; k < 3; k++) {
        const scalar* axis = geom.rotation + 3 * k;
        Triple unit = x * axis[0] + y * axis[1] + z * axis[2];
        s.axes[k] = unit * geom.size[has_three_sizes ? k : 0];
        if (geom.type == MESH_GEOM)
            s.axes[k] = unit * geom.half_box[k], s.centre = s.centre + unit * geom.box_centre[k];
        if (k == 2 && (geom.type == CAPSULE_GEOM || geom.type == CYLINDER_GEOM)) s.sweep = unit * geom.size[1];
    }
    if (geom.type == CYLINDER_GEOM) s.axes[2] = {0, 0, 0};
    return s;
}

// The camera follows one tree's centre of mass, and rises only if that would leave the view.
OUT_OF_LINE void draw_picture(const Model& m, Data& d, float* shapes) {
    const double reach = m.option().picture_reach;
    Triple target = triple_of(d.subtree_com[m.option().followed_body]);
    target.z = std::max(0.5 * reach, target.z - m.option().floor_height - 0.5 * reach);
    View view = {RIGHT * (1 / reach), UP * (1 / reach), {0, 0}};
    view.middle = view.direction(target);

    // A solid's depth is kept in the memory of the fields. The shapes that a geom does not need have no area.
    double* depths = reinterpret_cast<double*>(d.field);
    int visible = 0;
    for (int g = 0; g < m.geoms.count; g++) {
        depths[g] = m.geoms[g].is_visible ? solid_of(m, d, m.geoms[g]).centre.dot(TO_CAMERA) : INFINITY;
        visible += m.geoms[g].is_visible;
    }
    std::memset(shapes, 0, (FLOOR_SHAPES + SHAPES_PER_GEOM * visible) * SHAPE_SIZE * sizeof(float));

    Painter painter(shapes);
    painter.floor(view, triple_of(d.origin), std::exp2(std::round(std::log2(reach / 2))));
    for (const Geom& geom : m.geoms)
        if (geom.is_visible) painter.shadow(view, solid_of(m, d, geom));
    for (int k = 0; k < visible; k++) {
        double* farthest = std::min_element(depths, depths + m.geoms.count);
        if (!(*farthest < INFINITY)) break;
        painter.solid(view, solid_of(m, d, m.geoms[farthest - depths]));
        *farthest = INFINITY;
    }
}

}  // namespace
}  // namespace widestep::spatial
