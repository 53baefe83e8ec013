// The activations of a network, and their slopes. Each is within 2e-6 of PyTorch's, or 2 parts in 10^7 where it is
// large, and a NaN gives a NaN value.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "simd/simd.h"

namespace widestep {

enum Activation { LINEAR, TANH, RELU, ELU, SILU, GELU };

// The coefficients run from the highest power down.
INLINE simd::Floats horner(simd::Floats x, float highest, std::initializer_list<float> rest) {
    simd::Floats sum = simd::broadcast(highest);
    for (float coefficient : rest) sum = simd::multiply_add(sum, x, simd::broadcast(coefficient));
    return sum;
}

INLINE simd::Floats within(float limit, simd::Floats x) {
    return simd::min(simd::broadcast(limit), simd::max(simd::broadcast(-limit), x));
}

INLINE simd::Floats magnitude(simd::Floats x) { return (simd::Floats)((simd::Words)x & 0x7fffffffu); }

// A minimax rational function, within 1e-6 of tanh.
INLINE simd::Floats fast_tanh(simd::Floats x) {
    x = within(7.7f, x);
    simd::Floats z = x * x, p = horner(z, 1.19405365e-05f, {0.00299704164f, 0.12968057f, 1.0f});
    return x * p / horner(z, 2.62639132e-07f, {0.000245253957f, 0.0240024337f, 0.463013278f, 1.0f});
}

// e^-x for 0 <= x <= 87.
INLINE simd::Floats decay(simd::Floats x) {
    constexpr float TO_WHOLE = 0x1.8p23f;  // a sum with this has the nearest whole number in its low bits
    simd::Floats power = x * -1.44269504f, rounded = power + TO_WHOLE, fraction = power - (rounded - TO_WHOLE);
    simd::Floats mantissa =
        horner(fraction, 0.00132647387f, {0.00967151667f, 0.0555073375f, 0.24022242f, 0.693146978f, 1.0f});
    return (simd::Floats)((simd::Words)mantissa + ((simd::Words)rounded << 23));
}

struct Activated {
    simd::Floats value, slope;  // a slope that is not read costs nothing
};

// Tails are cut off where they are below 1e-10, so that no later product is subnormal, and slow.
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
        Floats slope = decay(simd::min(simd::max(-x, zero), broadcast(30)));
        return {simd::max(zero, x) + (slope - one), slope};
    } else if constexpr (KIND == SILU) {
        Floats near = within(30, x), tail = decay(magnitude(near)), larger = one / (one + tail);
        Floats sigmoid = select(positive, larger, tail * larger);
        return {select(positive, x, near) * sigmoid, multiply_add(near * tail, larger * larger, sigmoid)};
    } else if constexpr (KIND == GELU) {
        // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun's Handbook (1964).
        Floats near = within(7.5f, x), density = decay(near * near * 0.5f) * 0.39894228f;
        Floats t = one / multiply_add(magnitude(near), broadcast(0.2316419f), one);
        Floats tail = density * t * horner(t, 1.330274429f, {-1.821255978f, 1.781477937f, -0.356563782f, 0.31938153f});
        Floats below = select(positive, one - tail, tail);
        return {select(positive, x, near) * below, multiply_add(near, density, below)};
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
