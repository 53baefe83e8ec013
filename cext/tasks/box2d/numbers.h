// Defines the numbers and vectors of the Box2D tasks.
//
// These tasks are defined by the arithmetic of Box2D 2.3, by Erin Catto, whose solver does not converge in the
// iterations that Gymnasium gives it. So this folder evaluates Box2D's equations in float32, with the same rounding.
// Do not reorder a sum or a product here. The files build on one another in this order:
//
//   numbers.h, polygons.h, ground.h     vectors; convex shapes and their masses; the terrain
//   manifolds.h                         where two shapes touch
//   distance.h, impact.h                how far apart they are, and when they first meet
//   contact_solver.h, joint_solver.h    one iteration on one constraint
//   world.h                             what an env keeps, and its list of contacts
//   island.h, continuous.h              a step of many envs on lanes; the sub-steps at each env's impacts
//   draws.h, picture.h                  random numbers, and drawing
//   block_functions.h                   what the driver calls
//
// Code that takes its type of number as T runs both on one env, with float, and on many, with Lanes.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <type_traits>

#include "simd/real.h"

namespace widestep::box2d {
inline namespace {

// Exact mode has one lane, which is a float32 too, since Box2D's numbers are.
using Lanes = std::conditional_t<EXACT, float, real>;

template <class T>
using Flag = decltype(T() < T());

using widestep::where, widestep::minimum, widestep::maximum, widestep::absolute, widestep::sqrt, widestep::zero_unless;

INLINE float where(bool m, float x, float y) { return m ? x : y; }
INLINE float zero_unless(bool m, float x) { return m ? x : 0; }
INLINE float minimum(float x, float y) { return x < y ? x : y; }
INLINE float maximum(float x, float y) { return x > y ? x : y; }
INLINE float absolute(float x) { return std::fabs(x); }
INLINE float sqrt(float x) { return std::sqrt(x); }

template <class Mask>
INLINE bool any(Mask m) {
    if constexpr (std::is_same_v<Mask, bool>) return m;
    else return any_lane(m);
}

template <class Mask>
INLINE bool all(Mask m) {
    if constexpr (std::is_same_v<Mask, bool>) return m;
    else return all_lanes(m);
}

template <class T>
INLINE T clamp(T x, T low, T high) { return maximum(low, minimum(x, high)); }

template <class T>
INLINE T inverse_unless_zero(T x) { return where(x == 0.0f, T(0.0f), 1.0f / x); }

// These copy a struct of floats to or from one lane of the same struct of Lanes.
template <class Many, class One>
INLINE void put_lane(Many& many, int lane, const One& one) {
    static_assert(sizeof(Many) == WIDTH * sizeof(One));
    for (size_t k = 0; k < sizeof(One) / sizeof(float); k++)
        reinterpret_cast<float*>(&many)[k * WIDTH + lane] = reinterpret_cast<const float*>(&one)[k];
}

// Adding zero turns -0 into 0. The sign of a zero is all that another lane's contacts can change.
template <class One, class Many>
INLINE void get_lane(One& one, const Many& many, int lane) {
    static_assert(sizeof(Many) == WIDTH * sizeof(One));
    for (size_t k = 0; k < sizeof(One) / sizeof(float); k++)
        reinterpret_cast<float*>(&one)[k] = reinterpret_cast<const float*>(&many)[k * WIDTH + lane] + 0.0f;
}

template <class T>
struct Vec {
    T x, y;

    friend INLINE Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y}; }
    friend INLINE Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y}; }
    friend INLINE Vec operator-(Vec a) { return {-a.x, -a.y}; }
    friend INLINE Vec operator*(T s, Vec a) { return {s * a.x, s * a.y}; }
    friend INLINE T dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y; }
    friend INLINE T cross(Vec a, Vec b) { return a.x * b.y - a.y * b.x; }

    INLINE void operator+=(Vec b) { x = x + b.x, y = y + b.y; }
    INLINE void operator-=(Vec b) { x = x - b.x, y = y - b.y; }

    INLINE T length() const { return sqrt(x * x + y * y); }
    INLINE Vec to_the_right() const { return {y, -x}; }
    INLINE Vec to_the_left() const { return {-y, x}; }
};

using Point = Vec<float>;

template <class T>
INLINE Vec<T> in_all_lanes(Point p) { return {p.x, p.y}; }

template <class T>
INLINE Vec<T> where(Flag<T> m, Vec<T> a, Vec<T> b) { return {where(m, a.x, b.x), where(m, a.y, b.y)}; }

INLINE Point normalised(Point v) { return v.length() < FLT_EPSILON ? v : (1 / v.length()) * v; }

template <class T>
struct Rotation {
    T sine, cosine;

    INLINE Vec<T> turn(Vec<T> v) const { return {cosine * v.x - sine * v.y, sine * v.x + cosine * v.y}; }
    INLINE Vec<T> turn_back(Vec<T> v) const { return {cosine * v.x + sine * v.y, cosine * v.y - sine * v.x}; }
};

// Exact mode has the C library's sine, as Box2D does. Otherwise ours gives the same bits on every machine.
template <class T>
INLINE Rotation<T> rotation_by(T angle) {
    if constexpr (EXACT) {
        return {std::sin(angle), std::cos(angle)};
    } else {
        real sine, cosine;
        sincos(angle, sine, cosine);
        if constexpr (std::is_same_v<T, float>) return {float(first_lane(sine)), float(first_lane(cosine))};
        else return {sine, cosine};
    }
}

// A frame takes points from a body's own coordinates to the world's.
template <class T>
struct Frame {
    Vec<T> origin;
    Rotation<T> rotation;

    INLINE Vec<T> place(Vec<T> v) const { return rotation.turn(v) + origin; }
    INLINE Vec<T> local(Vec<T> v) const { return rotation.turn_back(v - origin); }
};

constexpr Frame<float> GROUND_FRAME = {{0, 0}, {0, 1}};

// This is where a body's centre of mass is, and how the body is turned.
template <class T>
struct Pose {
    Vec<T> centre;
    T angle;

    INLINE Frame<T> frame(Point local_centre) const {
        const Rotation<T> rotation = rotation_by(angle);
        return {centre - rotation.turn(in_all_lanes<T>(local_centre)), rotation};
    }
};

template <class T>
struct Motion {
    Vec<T> velocity;
    T spin;

    INLINE Vec<T> at(Vec<T> lever) const { return {velocity.x - spin * lever.y, velocity.y + spin * lever.x}; }
};

// These are Box2D's constants, in metres and radians. A slop is an error that the solver leaves alone.
constexpr float HALF_TURN = 3.14159265359f;
constexpr float LINEAR_SLOP = 0.005f, ANGULAR_SLOP = 2.0f / 180.0f * HALF_TURN;
constexpr float SKIN = 2 * LINEAR_SLOP;  // Every shape is this much larger than its corners say.

// Gymnasium gives lengths in pixels, of which a metre has this many.
constexpr double PIXELS = 30;

constexpr Point pixels(double x, double y) { return {float(x / PIXELS), float(y / PIXELS)}; }

// Gymnasium takes 50 steps a second, with these many iterations.
constexpr float TIME_STEP = 0.02f;
constexpr int VELOCITY_ITERATIONS = 180, POSITION_ITERATIONS = 60;

}  // namespace
}  // namespace widestep::box2d
