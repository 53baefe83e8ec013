// The activation functions and their derivatives, which inference and training share. Each differs from PyTorch's by
// at most 2e-6, or by 2 parts in 10^7 where it is large. The activation of a NaN is a NaN.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "simd/simd.h"

namespace widestep {

// Python passes these by number, so they must match ACTIVATIONS in _policy/frozen_mlp.py.
enum Activation { LINEAR, TANH, RELU, ELU, SILU, GELU };

// Evaluates a polynomial, whose coefficients run from the highest power down.
INLINE simd::Floats horner(simd::Floats x, float highest, std::initializer_list<float> rest) {
    simd::Floats sum = simd::broadcast(highest);
    for (float coefficient : rest) sum = simd::multiply_add(sum, x, simd::broadcast(coefficient));
    return sum;
}

// Clips x to [-limit, limit]. With the operands in this order, a NaN stays a NaN.
INLINE simd::Floats clip_magnitude(float limit, simd::Floats x) {
    return simd::min(simd::broadcast(limit), simd::max(simd::broadcast(-limit), x));
}

INLINE simd::Floats magnitude(simd::Floats x) { return (simd::Floats)((simd::Words)x & 0x7fffffffu); }

// Approximates tanh by a minimax rational function, with an error below 1e-6.
INLINE simd::Floats fast_tanh(simd::Floats x) {
    x = clip_magnitude(7.7f, x);
    simd::Floats z = x * x, p = horner(z, 1.19405365e-05f, {0.00299704164f, 0.12968057f, 1.0f});
    return x * p / horner(z, 2.62639132e-07f, {0.000245253957f, 0.0240024337f, 0.463013278f, 1.0f});
}

// Returns e^-x, for 0 <= x <= 87.
INLINE simd::Floats exp_of_minus(simd::Floats x) {
    constexpr float TO_WHOLE = 0x1.8p23f;  // Adding this leaves the nearest whole number in a float's low bits.
    simd::Floats power = x * -1.44269504f, rounded = power + TO_WHOLE, fraction = power - (rounded - TO_WHOLE);
    simd::Floats mantissa =
        horner(fraction, 0.00132647387f, {0.00967151667f, 0.0555073375f, 0.24022242f, 0.693146978f, 1.0f});
    return (simd::Floats)((simd::Words)mantissa + ((simd::Words)rounded << 23));
}

// An activation's value and its derivative. The compiler drops the work for a derivative that is never read.
struct Activated {
    simd::Floats value, derivative;
};

// Applies one activation function. A tail is held constant once it is below 1e-10, because smaller values would make
// later products subnormal, which is slow.
template <int KIND>
INLINE Activated activate(simd::Floats x) {
    using simd::Floats, simd::broadcast, simd::multiply_add, simd::select;
    const Floats zero{}, one = broadcast(1);
    const simd::Mask positive = simd::less(zero, x);
    if constexpr (KIND == TANH) {
        Floats y = fast_tanh(x);
        return {y, multiply_add(-y, y, one)};
    } else if constexpr (KIND == RELU) {
        return {simd::max(zero, x), select(positive, one, zero)};
    } else if constexpr (KIND == ELU) {
        Floats derivative = exp_of_minus(simd::min(simd::max(-x, zero), broadcast(30)));
        return {simd::max(zero, x) + (derivative - one), derivative};
    } else if constexpr (KIND == SILU) {
        // `larger` is sigmoid(|x|), and `tail * larger` is sigmoid(-|x|). Neither can overflow.
        Floats clipped = clip_magnitude(30, x), tail = exp_of_minus(magnitude(clipped)), larger = one / (one + tail);
        Floats sigmoid = select(positive, larger, tail * larger);
        return {select(positive, x, clipped) * sigmoid, multiply_add(clipped * tail, larger * larger, sigmoid)};
    } else if constexpr (KIND == GELU) {
        // The normal distribution's tail comes from formula 26.2.17 of Abramowitz and Stegun's Handbook (1964).
        Floats clipped = clip_magnitude(7.5f, x), density = exp_of_minus(clipped * clipped * 0.5f) * 0.39894228f;
        Floats t = one / multiply_add(magnitude(clipped), broadcast(0.2316419f), one);
        Floats tail = density * t * horner(t, 1.330274429f, {-1.821255978f, 1.781477937f, -0.356563782f, 0.31938153f});
        Floats cdf = select(positive, one - tail, tail);
        return {select(positive, x, clipped) * cdf, multiply_add(clipped, density, cdf)};
    } else {
        return {x, one};
    }
}

// Calls body(kind), with the kind as a compile-time constant for `activate<kind>`.
template <class Body>
INLINE void with_activation(int activation, Body body) {
    switch (activation) {
        case TANH: return body(std::integral_constant<int, TANH>{});
        case RELU: return body(std::integral_constant<int, RELU>{});
        case ELU: return body(std::integral_constant<int, ELU>{});
        case SILU: return body(std::integral_constant<int, SILU>{});
        case GELU: return body(std::integral_constant<int, GELU>{});
        default: return body(std::integral_constant<int, LINEAR>{});
    }
}

}  // namespace widestep
