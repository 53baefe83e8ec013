// Elementary functions on lanes. They use only operations that IEEE 754 rounds exactly, so every backend gives the
// same bits. The polynomials are minimax fits unless a source is named.
#pragma once

#include <cmath>

#include "simd/lanes.h"

namespace widestep {
inline namespace {

constexpr double PI = 3.141592653589793;

// Adding this rounds a float to a whole number, which is then in the low bits of the sum.
constexpr double ROUNDER = 0x1.8p23;

// The coefficients run from the constant term up.
INLINE real polynomial(real, double constant) { return constant; }

template <class... Rest>
INLINE real polynomial(real x, double constant, Rest... rest) {
    return constant + x * polynomial(x, rest...);
}

__attribute__((noinline, cold)) inline void shrink_angles(float* angles, float limit) {
    for (int i = 0; i < WIDTH; i++)
        if (std::fabs(angles[i]) > limit) angles[i] = float(std::remainder(double(angles[i]), 2 * PI));
}

// The same angle, small enough for subtract_turns to keep its precision.
INLINE real moderate(real x) {
    constexpr float LIMIT = 400;
    if (__builtin_expect(any_lane(absolute(x) > LIMIT), 0)) {
        float angles[WIDTH];
        store(angles, x);
        shrink_angles(angles, LIMIT);
        return load(angles);
    }
    return x;
}

// x - count * unit * pi, by Cody and Waite's method: the first product is exact.
INLINE real subtract_turns(real x, real count, double unit) {
    constexpr double PI_HIGH = 3.140625;
    return x - count * (unit * PI_HIGH) - count * (unit * (PI - PI_HIGH));
}

// Negates x where bit BIT of `rounded`, a sum with ROUNDER, is set.
template <int BIT>
INLINE real negate_by(real rounded, real x) {
    return on_bits(x, rounded, [](auto bits, auto count) INLINED { return bits ^ (count >> BIT << 31); });
}

INLINE real sin_within_quadrant(real x) {
    real z = x * x;
    return x + x * z * ((-0.16666657 + z * 0.00833301488) + z * z * (-0.000198064402 + z * 2.59966559e-06));
}

// Neither result ever exceeds 1 in size, so observations should come from here.
INLINE void sincos(real x, real& sine, real& cosine) {
    x = moderate(x);
    real rounded = x * (2 / PI) + ROUNDER, r = subtract_turns(x, rounded - ROUNDER, 0.5), z = r * r;
    real s = r + r * z * polynomial(z, -0.166666504, 0.0083319648, -0.000194938768);
    real c = polynomial(z, 1.0, -0.499998932, 0.0416561884, -0.00135963416);
    flag swapped = EACH_PART(flag, simd::less((simd::Ints)((simd::Words)rounded.part[k] << 31), simd::Ints{}));
    sine = negate_by<1>(rounded, where(swapped, c, s));
    cosine = negate_by<1>(rounded + 1.0, where(swapped, s, c));
}

// Turns WIDTH angles into their sines and then their cosines. Out of line, it takes no registers from its caller.
__attribute__((noinline, cold)) inline void sincos_in_place(float* values) {
    real sine, cosine;
    sincos(load(values), sine, cosine);
    store(values, sine), store(values + WIDTH, cosine);
}

// As accurate as sincos, with shorter polynomials for angles up to 0.3. No lane's bits depend on another lane.
INLINE void sincos_of_small(real x, real& sine, real& cosine) {
    real z = x * x;
    sine = x + x * z * polynomial(z, -0.16666583, 0.00830661066);
    cosine = polynomial(z, 1.0, -0.499995101, 0.0414917818);
    flag large = z > 0.09;
    if (__builtin_expect(any_lane(large), 0)) {
        float values[2 * WIDTH];
        store(values, x);
        sincos_in_place(values);
        sine = where(large, load(values), sine), cosine = where(large, load(values + WIDTH), cosine);
    }
}

INLINE real sin(real x) {
    x = moderate(x);
    real rounded = x * (1 / PI) + ROUNDER;
    return negate_by<0>(rounded, sin_within_quadrant(subtract_turns(x, rounded - ROUNDER, 1)));
}

INLINE real sin_by_cos(real x) { return sin(x); }

INLINE real cos(real x) {
    x = moderate(x);
    real rounded = x * (1 / PI) + 0.5 + ROUNDER;
    return negate_by<0>(rounded, sin_within_quadrant(subtract_turns(x, rounded - ROUNDER - 0.5, 1)));
}

// The same angle in [-pi, pi]. Exact mode needs the three names.
INLINE real wrap_by_turns(real x) {
    x = moderate(x);
    return subtract_turns(x, x * (0.5 / PI) + ROUNDER - ROUNDER, 2);
}
INLINE real wrap_by_modulo(real x) { return wrap_by_turns(x); }
INLINE real wrap_for_precision(real x) { return wrap_by_turns(x); }

// For 0 <= x < 2^22.
INLINE real round_down(real x) {
    real nearest = x + ROUNDER - ROUNDER;
    return where(nearest > x, nearest - 1.0, nearest);
}

// For x <= 0.
INLINE real exp(real x) {
    real power = maximum(x, -87.0) * 1.4426950408889634, rounded = power + ROUNDER;
    real mantissa = polynomial(
        power - (rounded - ROUNDER), 1.0, 0.693146978, 0.24022242, 0.0555073375, 0.00967151667, 0.00132647387
    );
    return on_bits(mantissa, rounded, [](auto bits, auto exponent) INLINED { return bits + (exponent << 23); });
}

// For normal x > 0, by the series of 2 atanh((m - 1) / (m + 1)) with the mantissa m in [sqrt(1/2), sqrt(2)).
INLINE real log(real x) {
    real offset = on_bits(x, x, [](auto bits, auto) INLINED { return (bits - 0x3f3504f3u) & 0xff800000u; });
    real mantissa = on_bits(x, offset, [](auto bits, auto shift) INLINED { return bits - shift; });
    real exponent = on_bits(offset, offset, [](auto shift, auto) INLINED {
        return __builtin_convertvector((simd::Ints)shift >> 23, simd::Floats);
    });
    real s = (mantissa - 1.0) / (mantissa + 1.0);
    return exponent * 0.6931471805599453 + s * polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
}

// For -1 < x < 1. The coefficients are from M. Giles, "Approximating the erfinv function" (2011).
INLINE real erfinv(real x) {
    real w = -log((1.0 - x) * (1.0 + x));
    real result = polynomial(w - 2.5, 1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
                             -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08);
    if (any_lane(w >= 5.0))
        result = where(w < 5.0, result,
                       polynomial(sqrt(w) - 3.0, 2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
                                  -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257));
    return result * x;
}

}  // namespace
}  // namespace widestep
