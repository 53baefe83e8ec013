// Defines vectors of three doubles, for the code that works on one env at a time.
#pragma once

#include <cmath>

#include "tasks/spatial/mechanics/algebra.h"

namespace widestep::spatial {
inline namespace {

// This is a point or a direction in space, or a colour.
struct Triple {
    double x, y, z;

    INLINE double& operator[](int k) { return (&x)[k]; }
    INLINE double operator[](int k) const { return (&x)[k]; }
    INLINE Triple operator+(Triple t) const { return {x + t.x, y + t.y, z + t.z}; }
    INLINE Triple operator-(Triple t) const { return {x - t.x, y - t.y, z - t.z}; }
    INLINE Triple operator-() const { return {-x, -y, -z}; }
    INLINE Triple operator*(double s) const { return {s * x, s * y, s * z}; }
    INLINE double dot(Triple t) const { return x * t.x + y * t.y + z * t.z; }
    INLINE Triple cross(Triple t) const { return {y * t.z - z * t.y, z * t.x - x * t.z, x * t.y - y * t.x}; }
    INLINE double length() const { return std::sqrt(dot(*this)); }
    INLINE Triple unit() const { return *this * (1 / length()); }
};

INLINE Triple triple_of(const scalar* v) { return {v[0], v[1], v[2]}; }

INLINE Triple triple_of(const Vector& v, int lane = 0) {
    return {lanes_of(v.x)[lane], lanes_of(v.y)[lane], lanes_of(v.z)[lane]};
}

INLINE void set_lane(Vector& v, int lane, Triple t) {
    for (int k = 0; k < 3; k++) lanes_of(v[k])[lane] = scalar(t[k]);
}

// A placement is the position of a frame, and its three axes.
struct Placement {
    Triple centre = {0, 0, 0}, axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

    INLINE Triple turned(Triple t) const { return axes[0] * t.x + axes[1] * t.y + axes[2] * t.z; }
    INLINE Triple unturned(Triple t) const { return {axes[0].dot(t), axes[1].dot(t), axes[2].dot(t)}; }
    INLINE Triple placed(Triple t) const { return centre + turned(t); }
};

OUT_OF_LINE Placement placement_of(const Vector& centre, const Matrix& rotation, int lane) {
    return {triple_of(centre, lane),
            {triple_of(rotation.x, lane), triple_of(rotation.y, lane), triple_of(rotation.z, lane)}};
}

}  // namespace
}  // namespace widestep::spatial
