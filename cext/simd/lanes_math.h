// Defines elementary functions on lanes. They use only operations whose rounding IEEE 754 fixes, so every backend gives
// the same bits. The polynomials are minimax fits unless a comment names another source.
#pragma once

#include <cmath>

#include "simd/lanes.h"

namespace widestep {
inline namespace {

constexpr double PI = 3.141592653589793;

// Floats of this size have no bits left for a fraction, so `x + ROUNDER - ROUNDER` rounds x to the nearest integer.
// That integer can also be read from the low bits of `x + ROUNDER`.
constexpr double ROUNDER = 0x1.8p23;

// Evaluates a polynomial by Horner's rule. The coefficients run from the constant term up.
INLINE real polynomial(real, double constant) { return constant; }

template <class... Rest>
INLINE real polynomial(real x, double constant, Rest... rest) {
    return constant + x * polynomial(x, rest...);
}

// Wraps into [-pi, pi] those of WIDTH angles that are larger than `limit`. This is slow, and seldom needed.
__attribute__((noinline, cold)) inline void reduce_large_angles(float* angles, float limit) {
    for (int i = 0; i < WIDTH; i++)
        if (std::fabs(angles[i]) > limit) angles[i] = float(std::remainder(double(angles[i]), 2 * PI));
}

// Returns an equivalent angle that is small enough for subtract_pi_times to be precise.
INLINE real reduce_if_large(real x) {
    constexpr float LIMIT = 400;
    if (__builtin_expect(any_lane(absolute(x) > LIMIT), 0)) {
        float angles[WIDTH];
        store(angles, x);
        reduce_large_angles(angles, LIMIT);
        return load(angles);
    }
    return x;
}

// Returns x - count * unit * pi, by Cody and Waite's method. PI_HIGH has so few bits that the first product is exact.
INLINE real subtract_pi_times(real x, real count, double unit) {
    constexpr double PI_HIGH = 3.140625;
    return x - count * (unit * PI_HIGH) - count * (unit * (PI - PI_HIGH));
}

// Negates x in the lanes where an integer has bit number BIT set. `rounded` is that integer plus ROUNDER.
template <int BIT>
INLINE real negate_if_bit(real rounded, real x) {
    return on_bits(x, rounded, [](auto bits, auto count) INLINED { return bits ^ (count >> BIT << 31); });
}

// Returns the sine of an angle in [-pi/2, pi/2].
INLINE real sin_of_reduced(real x) {
    real z = x * x;
    return x + x * z * ((-0.16666657 + z * 0.00833301488) + z * z * (-0.000198064402 + z * 2.59966559e-06));
}

// Computes the sine and the cosine together. Neither ever leaves [-1, 1], which `sin` and `cos` do not promise, so use
// this for observations.
INLINE void sincos(real x, real& sine, real& cosine) {
    x = reduce_if_large(x);
    // Write x as n pi/2 + r, with r in [-pi/4, pi/4]. Then n decides the signs, and whether the two results swap.
    real rounded = x * (2 / PI) + ROUNDER, r = subtract_pi_times(x, rounded - ROUNDER, 0.5), z = r * r;
    real s = r + r * z * polynomial(z, -0.166666504, 0.0083319648, -0.000194938768);
    real c = polynomial(z, 1.0, -0.499998932, 0.0416561884, -0.00135963416);
    flag swapped = EACH_PART(flag, simd::less((simd::Ints)((simd::Words)rounded.part[k] << 31), simd::Ints{}));
    sine = negate_if_bit<1>(rounded, where(swapped, c, s));
    cosine = negate_if_bit<1>(rounded + 1.0, where(swapped, s, c));
}

// Replaces WIDTH angles with their sines, and writes their cosines after them. It is kept out of line so that it takes
// no registers from its caller.
__attribute__((noinline, cold)) inline void sincos_in_place(float* values) {
    real sine, cosine;
    sincos(load(values), sine, cosine);
    store(values, sine), store(values + WIDTH, cosine);
}

// Computes the sine and the cosine as accurately as `sincos`, but faster if no angle exceeds 0.3 in size. Only the
// lanes with larger angles take their results from `sincos`, so no lane's bits depend on another lane.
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
    x = reduce_if_large(x);
    real rounded = x * (1 / PI) + ROUNDER;
    return negate_if_bit<0>(rounded, sin_of_reduced(subtract_pi_times(x, rounded - ROUNDER, 1)));
}

// Exact mode computes this sine as cos(x - pi/2), which is how Gymnasium's Acrobot writes it.
INLINE real sin_by_cos(real x) { return sin(x); }

INLINE real cos(real x) {
    x = reduce_if_large(x);
    real rounded = x * (1 / PI) + 0.5 + ROUNDER;
    return negate_if_bit<0>(rounded, sin_of_reduced(subtract_pi_times(x, rounded - ROUNDER - 0.5, 1)));
}

// These three wrap an angle into [-pi, pi]. They differ only in exact mode, and lanes_exact.h says how.
INLINE real wrap_by_turns(real x) {
    x = reduce_if_large(x);
    return subtract_pi_times(x, x * (0.5 / PI) + ROUNDER - ROUNDER, 2);
}
INLINE real wrap_by_modulo(real x) { return wrap_by_turns(x); }
INLINE real wrap_for_precision(real x) { return wrap_by_turns(x); }

// Returns the floor of x, for 0 <= x < 2^22.
INLINE real round_down(real x) {
    real nearest = x + ROUNDER - ROUNDER;
    return where(nearest > x, nearest - 1.0, nearest);
}

// Returns e^x, for x <= 0. Anything below -87 is treated as -87, so that the result does not underflow.
INLINE real exp(real x) {
    real power = maximum(x, -87.0) * 1.4426950408889634, rounded = power + ROUNDER;
    real mantissa = polynomial(
        power - (rounded - ROUNDER), 1.0, 0.693146978, 0.24022242, 0.0555073375, 0.00967151667, 0.00132647387
    );
    return on_bits(mantissa, rounded, [](auto bits, auto exponent) INLINED { return bits + (exponent << 23); });
}

// Returns the natural logarithm of a positive x that is not subnormal. It splits x into a power of two and a mantissa m
// in [sqrt(1/2), sqrt(2)), and sums the series of log(m) = 2 atanh((m - 1) / (m + 1)).
INLINE real log(real x) {
    real offset = on_bits(x, x, [](auto bits, auto) INLINED { return (bits - 0x3f3504f3u) & 0xff800000u; });
    real mantissa = on_bits(x, offset, [](auto bits, auto shift) INLINED { return bits - shift; });
    real exponent = on_bits(offset, offset, [](auto shift, auto) INLINED {
        return __builtin_convertvector((simd::Ints)shift >> 23, simd::Floats);
    });
    real s = (mantissa - 1.0) / (mantissa + 1.0);
    return exponent * 0.6931471805599453 + s * polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
}

// Returns the inverse error function, for -1 < x < 1. The coefficients are from M. Giles, "Approximating the erfinv
// function" (2011).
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
