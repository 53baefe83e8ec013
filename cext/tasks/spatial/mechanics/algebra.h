// Defines vectors, matrices and quaternions in three dimensions, with one env in each lane.
#pragma once

#include "simd/real.h"

namespace widestep::spatial {
inline namespace {

// Gives access to the lanes of a real one by one.
INLINE scalar* lanes_of(real& x) { return reinterpret_cast<scalar*>(&x); }
INLINE const scalar* lanes_of(const real& x) { return reinterpret_cast<const scalar*>(&x); }

// Calls `visit` with the number of each lane in which the flag is set.
template <class Visit>
INLINE void for_each_lane(flag lanes, Visit visit) {
    uint8_t is_set[WIDTH];
    store_flags(is_set, lanes);
    for (int lane = 0; lane < WIDTH; lane++)
        if (is_set[lane]) visit(lane);
}

// Returns the lanes in which a whole number is one of those from `first` up to `end`.
INLINE flag is_among(const real& number, int first, int end) { return (number >= first) & (number < end); }

struct Vector {
    real x, y, z;

    INLINE real& operator[](int k) { return (&x)[k]; }
    INLINE const real& operator[](int k) const { return (&x)[k]; }
};

INLINE Vector zero_vector() { return {0.0, 0.0, 0.0}; }

// Returns three of the model's numbers as a vector that is the same in every lane.
INLINE Vector vector_of(const scalar* v) { return {v[0], v[1], v[2]}; }

INLINE Vector operator+(const Vector& a, const Vector& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vector operator-(const Vector& a, const Vector& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE Vector operator-(const Vector& a) { return {-a.x, -a.y, -a.z}; }
INLINE Vector operator*(const real& s, const Vector& a) { return {s * a.x, s * a.y, s * a.z}; }
INLINE real dot(const Vector& a, const Vector& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE real dot(const real& a, const real& b) { return a * b; }
INLINE real length(const Vector& a) { return sqrt(dot(a, a)); }

INLINE Vector cross(const Vector& a, const Vector& b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

using widestep::where, widestep::zero_unless;

INLINE Vector where(flag m, const Vector& a, const Vector& b) {
    return {where(m, a.x, b.x), where(m, a.y, b.y), where(m, a.z, b.z)};
}

INLINE Vector zero_unless(flag m, const Vector& a) {
    return {zero_unless(m, a.x), zero_unless(m, a.y), zero_unless(m, a.z)};
}

// MuJoCo treats a length below this as zero.
constexpr double TINY = 1e-15;

// This is far more than the rounding error of a distance between two geoms of a robot's size, in metres.
constexpr double SLACK = 1e-4;

// Returns 1 / x, or 0 if x is not above `threshold`.
INLINE real reciprocal_above(real x, real threshold) { return zero_unless(x > threshold, 1.0 / x); }

// A matrix is stored as its three columns. Those of a rotation are the axes of the rotated frame.
struct Matrix {
    Vector x, y, z;

    INLINE const Vector& operator[](int k) const { return (&x)[k]; }
};

INLINE Matrix matrix_of(const scalar* columns) {
    return {vector_of(columns), vector_of(columns + 3), vector_of(columns + 6)};
}

INLINE Matrix operator+(const Matrix& a, const Matrix& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vector operator*(const Matrix& m, const Vector& v) { return v.x * m.x + v.y * m.y + v.z * m.z; }
INLINE Matrix operator*(const Matrix& a, const Matrix& b) { return {a * b.x, a * b.y, a * b.z}; }
INLINE Vector transpose_times(const Matrix& m, const Vector& v) { return {dot(m.x, v), dot(m.y, v), dot(m.z, v)}; }

INLINE Matrix transposed(const Matrix& m) {
    return {{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}};
}

// Returns the matrix whose columns are v x m.x, v x m.y and v x m.z.
INLINE Matrix cross(const Vector& v, const Matrix& m) { return {cross(v, m.x), cross(v, m.y), cross(v, m.z)}; }

struct Symmetric {
    real xx, yy, zz, xy, xz, yz;

    INLINE Matrix full() const { return {{xx, xy, xz}, {xy, yy, yz}, {xz, yz, zz}}; }
};

INLINE Symmetric symmetric_of(const scalar* v) { return {v[0], v[1], v[2], v[3], v[4], v[5]}; }

// Returns the upper triangle of a matrix that is known to be symmetric. The compiler never computes the rest.
INLINE Symmetric upper(const Matrix& m) { return {m.x.x, m.y.y, m.z.z, m.y.x, m.z.x, m.z.y}; }

INLINE Symmetric operator+(const Symmetric& a, const Symmetric& b) {
    return {a.xx + b.xx, a.yy + b.yy, a.zz + b.zz, a.xy + b.xy, a.xz + b.xz, a.yz + b.yz};
}

INLINE Vector operator*(const Symmetric& m, const Vector& v) { return m.full() * v; }

// Returns M S M', which takes S from the axes that are M's columns to the world's.
INLINE Symmetric in_world(const Matrix& m, const Symmetric& s) { return upper((m * s.full()) * transposed(m)); }

// Returns m - a b'.
INLINE Matrix minus_outer(const Matrix& m, const Vector& a, const Vector& b) {
    return {m.x - b.x * a, m.y - b.y * a, m.z - b.z * a};
}

// Returns the rotational inertia of a point mass at r.
INLINE Symmetric point_inertia(real mass, const Vector& r) {
    Vector h = mass * r;
    real xx = h.x * r.x, yy = h.y * r.y, zz = h.z * r.z;
    return {yy + zz, xx + zz, xx + yy, -(h.x * r.y), -(h.x * r.z), -(h.y * r.z)};
}

// This is a motion or a force of a rigid body. Its linear motion, or its torque, belongs to some reference point.
struct Spatial {
    Vector angular, linear;

    // The three linear entries are numbered first, as MuJoCo numbers the rows of a constraint.
    INLINE real& operator[](int k) { return k < 3 ? linear[k] : angular[k - 3]; }
    INLINE const real& operator[](int k) const { return k < 3 ? linear[k] : angular[k - 3]; }
};

INLINE Spatial zero_spatial() { return {zero_vector(), zero_vector()}; }
INLINE Spatial operator+(const Spatial& a, const Spatial& b) { return {a.angular + b.angular, a.linear + b.linear}; }
INLINE Spatial operator-(const Spatial& a, const Spatial& b) { return {a.angular - b.angular, a.linear - b.linear}; }
INLINE Spatial operator-(const Spatial& a) { return {-a.angular, -a.linear}; }
INLINE Spatial operator*(const real& s, const Spatial& a) { return {s * a.angular, s * a.linear}; }
INLINE real dot(const Spatial& a, const Spatial& b) { return dot(a.angular, b.angular) + dot(a.linear, b.linear); }

INLINE Spatial zero_unless(flag m, const Spatial& a) { return {zero_unless(m, a.angular), zero_unless(m, a.linear)}; }

INLINE Spatial where(flag m, const Spatial& a, const Spatial& b) {
    return {where(m, a.angular, b.angular), where(m, a.linear, b.linear)};
}

// Returns the linear motion of the point that lies at `lever` from the reference point.
INLINE Vector motion_at(const Vector& lever, const Spatial& motion) {
    return motion.linear + cross(motion.angular, lever);
}

// Returns the same force about a new reference point, from which the old one lies at `lever`.
INLINE Spatial force_from(const Vector& lever, const Spatial& force) {
    return {force.angular + cross(lever, force.linear), force.linear};
}

struct Quaternion {
    real w;
    Vector v;
};

INLINE Quaternion quaternion_of(const scalar* q) { return {q[0], vector_of(q + 1)}; }

INLINE Quaternion conjugate(const Quaternion& q) { return {q.w, -q.v}; }

INLINE Quaternion operator*(const Quaternion& a, const Quaternion& b) {
    return {a.w * b.w - dot(a.v, b.v), a.w * b.v + b.w * a.v + cross(a.v, b.v)};
}

// As in MuJoCo, a quaternion of zeros stands for no rotation.
INLINE Quaternion normalised(const Quaternion& q) {
    real norm = sqrt(q.w * q.w + dot(q.v, q.v)), scale = reciprocal_above(norm, TINY);
    return {where(norm <= TINY, 1.0, scale * q.w), scale * q.v};
}

INLINE Matrix rotation_of(const Quaternion& q) {
    Vector v = q.v, twice = v + v, w = q.w * twice;
    real xx = twice.x * v.x, yy = twice.y * v.y, zz = twice.z * v.z;
    real xy = twice.x * v.y, xz = twice.x * v.z, yz = twice.y * v.z;
    return {{1.0 - (yy + zz), xy + w.z, xz - w.y},
            {xy - w.z, 1.0 - (xx + zz), yz + w.x},
            {xz + w.y, yz - w.x, 1.0 - (xx + yy)}};
}

// Returns the rotation about the direction of `turn`, by an angle that is its length.
INLINE Quaternion exponential(const Vector& turn) {
    real angle = length(turn), sine, cosine;
    sincos(0.5 * angle, sine, cosine);
    return {cosine, (sine * reciprocal_above(angle, TINY)) * turn};
}

// This is the inverse of `exponential` for a unit quaternion. The angle is at most half a turn.
INLINE Vector logarithm(const Quaternion& q) {
    // Each iteration adds the sine of the error in the half angle, which cubes that error.
    real sine = length(q.v), cosine = absolute(q.w), half_angle = sine;
    for (int iteration = 0; iteration < 4; iteration++) {
        real s, c;
        sincos(half_angle, s, c);
        half_angle = half_angle + (sine * c - cosine * s);
    }
    return (where(q.w < 0.0, -2.0, 2.0) * half_angle * reciprocal_above(sine, TINY)) * q.v;
}

}  // namespace
}  // namespace widestep::spatial
