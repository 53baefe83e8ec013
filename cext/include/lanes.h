// `real`: one float for each of WIDTH envs, with ordinary operators. `flag`: one bool for each.
// lanes_exact.h has the same vocabulary for one double.
#pragma once

#include "simd.h"

namespace widestep {

// Physics is a long chain of dependent operations. Two vectors in flight keep the CPU's pipes busy.
constexpr int PARTS = 2;
constexpr int WIDTH = PARTS * simd::LANES;
constexpr bool EXACT = false;
using scalar = float;

struct real {
    simd::Floats a, b;
    real() = default;
    INLINE real(simd::Floats a, simd::Floats b) : a(a), b(b) {}
    INLINE real(double x) : a(simd::broadcast(float(x))), b(a) {}
};

struct flag {
    simd::Mask a, b;
};

INLINE real operator+(real x, real y) { return {x.a + y.a, x.b + y.b}; }
INLINE real operator-(real x, real y) { return {x.a - y.a, x.b - y.b}; }
INLINE real operator*(real x, real y) { return {x.a * y.a, x.b * y.b}; }
INLINE real operator/(real x, real y) { return {x.a / y.a, x.b / y.b}; }
INLINE real operator-(real x) { return {-x.a, -x.b}; }
INLINE flag operator<(real x, real y) { return {simd::less(x.a, y.a), simd::less(x.b, y.b)}; }
INLINE flag operator<=(real x, real y) { return {simd::less_equal(x.a, y.a), simd::less_equal(x.b, y.b)}; }
INLINE flag operator==(real x, real y) { return {simd::equal(x.a, y.a), simd::equal(x.b, y.b)}; }
INLINE flag operator>(real x, real y) { return y < x; }
INLINE flag operator>=(real x, real y) { return y <= x; }
INLINE flag operator&(flag x, flag y) { return {simd::both(x.a, y.a), simd::both(x.b, y.b)}; }
INLINE flag operator|(flag x, flag y) { return {simd::either(x.a, y.a), simd::either(x.b, y.b)}; }

INLINE flag never() { return {simd::Mask{}, simd::Mask{}}; }
INLINE uint32_t lane_bits(flag x) { return simd::bits(x.a) | simd::bits(x.b) << simd::LANES; }
INLINE bool any_lane(flag x) { return simd::bits(simd::either(x.a, x.b)) != 0; }
INLINE bool all_lanes(flag x) { return simd::bits(simd::both(x.a, x.b)) == (1u << simd::LANES) - 1; }
INLINE real where(flag m, real x, real y) { return {simd::select(m.a, x.a, y.a), simd::select(m.b, x.b, y.b)}; }
INLINE real minimum(real x, real y) { return {simd::min(x.a, y.a), simd::min(x.b, y.b)}; }
INLINE real maximum(real x, real y) { return {simd::max(x.a, y.a), simd::max(x.b, y.b)}; }
INLINE real clip(real x, real low, real high) { return minimum(maximum(x, low), high); }
INLINE real sqrt(real x) { return {simd::sqrt(x.a), simd::sqrt(x.b)}; }

// Applies integer arithmetic to the bit patterns of x and y.
template <class Operation>
INLINE real on_bits(real x, real y, Operation operation) {
    using simd::Floats, simd::Words;
    return {(Floats)operation((Words)x.a, (Words)y.a), (Floats)operation((Words)x.b, (Words)y.b)};
}

INLINE real absolute(real x) {
    return on_bits(x, x, [](auto bits, auto) INLINED { return bits & 0x7fffffffu; });
}

// What exact mode needs to tell apart is all the same in float32.
INLINE real square(real x) { return x * x; }
INLINE real pow2(real x) { return x * x; }
INLINE real pow2_32(real x) { return x * x; }
INLINE real round32(real x) { return x; }
INLINE real round32_unless(flag, real x) { return x; }

// A value that is divided by more than once, or that is the same for every env.
struct divisor {
    real reciprocal;
    divisor() = default;
    INLINE explicit divisor(real x) : reciprocal(1.0 / x) {}
};

INLINE real operator/(real x, divisor y) { return x * y.reciprocal; }

INLINE real load(const float* from) { return {simd::load<simd::Floats>(from), simd::load<simd::Floats>(from + simd::LANES)}; }

INLINE void store(float* to, real x) {
    simd::store(to, x.a);
    simd::store(to + simd::LANES, x.b);
}

INLINE void store_flags(uint8_t* to, flag x) {
    simd::Bytes bytes = simd::narrow(x.a, x.b, x.a, x.b);
    std::memcpy(to, &bytes, WIDTH);
}

INLINE flag is_zero(const int32_t* counts) {
    using simd::Ints;
    return {simd::less(simd::load<Ints>(counts), Ints{} + 1), simd::less(simd::load<Ints>(counts + simd::LANES), Ints{} + 1)};
}

INLINE double first_lane(real x) { return x.a[0]; }

// Writes COUNT reals as WIDTH rows of COUNT floats.
template <int COUNT>
INLINE void store_rows(float* to, const real* columns) {
    simd::Floats parts[PARTS * COUNT], rows[PARTS * COUNT];
    repeat<COUNT>([&](auto k) INLINED { parts[k] = columns[k].a, parts[COUNT + k] = columns[k].b; });
    simd::interleave<COUNT>(parts, rows);
    simd::interleave<COUNT>(parts + COUNT, rows + COUNT);
    repeat<PARTS * COUNT>([&](auto k) INLINED { simd::store(to + k * simd::LANES, rows[k]); });
}

}  // namespace widestep
