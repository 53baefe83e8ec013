// Defines the types that let code for one env run on WIDTH envs at once. A `real` holds one float for each env, in
// that env's lane, and has the ordinary operators. A comparison gives a `flag`, which holds one bool for each env.
// lanes_exact.h defines the same names for a single double.
//
// The tasks in one module can choose different widths, so all that depends on the width is in an unnamed namespace.
// That keeps the linker from giving one task's functions to another.
#pragma once

#include "runtime/debug.h"
#include "simd/simd.h"

namespace widestep {
inline namespace {

// A `real` is made of PARTS native vectors. Physics is one long chain of dependent operations, and running several
// independent chains side by side hides their latency. To choose the number, define this before any include.
#if !defined(WIDESTEP_PARTS)
#define WIDESTEP_PARTS 2
#endif
constexpr int PARTS = WIDESTEP_PARTS;
constexpr int WIDTH = PARTS * simd::LANES;
constexpr bool EXACT = false;
using scalar = float;  // This is the type of one lane.

// Builds a real or a flag, given an expression in k for its part number k.
#define EACH_PART(Type, expression)                                          \
    [&]() INLINED {                                                          \
        Type result;                                                         \
        repeat<PARTS>([&](auto k) INLINED { result.part[k] = expression; }); \
        return result;                                                       \
    }()

struct real {
    simd::Floats part[PARTS];
    real() = default;

    // A plain number converts to a `real` that has it in every lane.
    INLINE real(double x) {
        repeat<PARTS>([&](auto k) INLINED { part[k] = simd::broadcast(float(x)); });
    }
};

struct flag {
    simd::Mask part[PARTS];
};

INLINE real operator+(real x, real y) { return EACH_PART(real, x.part[k] + y.part[k]); }
INLINE real operator-(real x, real y) { return EACH_PART(real, x.part[k] - y.part[k]); }
INLINE real operator*(real x, real y) { return EACH_PART(real, x.part[k] * y.part[k]); }
INLINE real operator/(real x, real y) { return EACH_PART(real, x.part[k] / y.part[k]); }
INLINE real operator-(real x) { return EACH_PART(real, -x.part[k]); }
INLINE flag operator<(real x, real y) { return EACH_PART(flag, simd::less(x.part[k], y.part[k])); }
INLINE flag operator<=(real x, real y) { return EACH_PART(flag, simd::less_equal(x.part[k], y.part[k])); }
INLINE flag operator==(real x, real y) { return EACH_PART(flag, simd::equal(x.part[k], y.part[k])); }
INLINE flag operator>(real x, real y) { return y < x; }
INLINE flag operator>=(real x, real y) { return y <= x; }
INLINE flag operator&(flag x, flag y) { return EACH_PART(flag, simd::both(x.part[k], y.part[k])); }
INLINE flag operator|(flag x, flag y) { return EACH_PART(flag, simd::either(x.part[k], y.part[k])); }
INLINE flag operator^(flag x, flag y) { return EACH_PART(flag, simd::differ(x.part[k], y.part[k])); }

// Returns `x and not veto`.
INLINE flag unless(flag veto, flag x) { return EACH_PART(flag, simd::unless(veto.part[k], x.part[k])); }

// These are cheaper than `where` with a zero. They give 0 even if x is NaN.
INLINE real zero_unless(flag m, real x) { return EACH_PART(real, simd::zero_unless(m.part[k], x.part[k])); }
INLINE real zero_if(flag m, real x) { return EACH_PART(real, simd::zero_if(m.part[k], x.part[k])); }

// Returns a flag that is false in every lane.
INLINE flag never() { return EACH_PART(flag, simd::Mask{}); }
INLINE flag negated(flag x) { return x ^ (real(0.0) == 0.0); }

// Returns x in the lanes where m is true, and y in the others. It takes the place of a branch.
INLINE real where(flag m, real x, real y) { return EACH_PART(real, simd::select(m.part[k], x.part[k], y.part[k])); }

// These two return y if either argument is NaN, so `clip` turns NaN into `low`.
INLINE real minimum(real x, real y) { return EACH_PART(real, simd::min(x.part[k], y.part[k])); }
INLINE real maximum(real x, real y) { return EACH_PART(real, simd::max(x.part[k], y.part[k])); }
INLINE real clip(real x, real low, real high) { return minimum(maximum(x, low), high); }

INLINE real sqrt(real x) { return EACH_PART(real, simd::sqrt(x.part[k])); }

INLINE bool any_lane(flag x) {
    simd::Mask merged = x.part[0];
    repeat<PARTS - 1>([&](auto k) INLINED { merged = simd::either(merged, x.part[k + 1]); });
    return simd::bits(merged) != 0;
}

INLINE bool all_lanes(flag x) {
    simd::Mask merged = x.part[0];
    repeat<PARTS - 1>([&](auto k) INLINED { merged = simd::both(merged, x.part[k + 1]); });
    return simd::bits(merged) == (1u << simd::LANES) - 1;
}

// Returns an integer whose bit i is set if lane i is true.
INLINE uint64_t lane_bits(flag x) {
    uint64_t bits = 0;
    repeat<PARTS>([&](auto k) INLINED { bits |= uint64_t(simd::bits(x.part[k])) << k * simd::LANES; });
    return bits;
}

// Returns the number of the first lane that is true.
INLINE int lowest_lane(flag x) {
    DEBUG_ASSERT(any_lane(x), "some lane is true");
    return __builtin_ctzll(lane_bits(x));
}

// Applies integer arithmetic to the bit patterns of x and y.
template <class Operation>
INLINE real on_bits(real x, real y, Operation operation) {
    return EACH_PART(real, (simd::Floats)operation((simd::Words)x.part[k], (simd::Words)y.part[k]));
}

INLINE real absolute(real x) {
    return on_bits(x, x, [](auto bits, auto) INLINED { return bits & 0x7fffffffu; });
}

// Exact mode needs these to round just as Gymnasium does, and lanes_exact.h explains them. Here they are trivial.
INLINE real square(real x) { return x * x; }
INLINE real pow2(real x) { return x * x; }
INLINE real pow2_32(real x) { return x * x; }
INLINE real round32(real x) { return x; }
INLINE real round32_unless(flag, real x) { return x; }

// A divisor turns division into multiplication by the reciprocal, which is faster. Use it for a value that is divided
// by more than once, or that is the same for every env.
struct divisor {
    real reciprocal;
    divisor() = default;
    INLINE explicit divisor(real x) : reciprocal(1.0 / x) {}
};

INLINE real operator/(real x, divisor y) { return x * y.reciprocal; }

INLINE real load(const float* from) { return EACH_PART(real, simd::load<simd::Floats>(from + k * simd::LANES)); }

INLINE void store(float* to, real x) {
    repeat<PARTS>([&](auto k) INLINED { simd::store(to + k * simd::LANES, x.part[k]); });
}

// Stores each lane as an integer, rounded toward zero.
INLINE void store_truncated(int32_t* to, real x) {
    repeat<PARTS>([&](auto k) INLINED {
        simd::store(to + k * simd::LANES, __builtin_convertvector(x.part[k], simd::Ints));
    });
}

// Returns 0, 1, ..., WIDTH - 1.
INLINE real lane_numbers() {
    float numbers[WIDTH];
    repeat<WIDTH>([&](auto k) INLINED { numbers[k] = k; });
    return load(numbers);
}

// Stores WIDTH bytes, each 0 or 1.
INLINE void store_flags(uint8_t* to, flag x) {
    static_assert(PARTS <= 4);
    simd::Bytes bytes = simd::narrow(x.part[0], x.part[1 % PARTS], x.part[2 % PARTS], x.part[3 % PARTS]);
    std::memcpy(to, &bytes, WIDTH);
}

// Returns which of WIDTH counts are 0. A negative count is treated as 0.
INLINE flag is_zero(const int32_t* counts) {
    return EACH_PART(flag, simd::less(simd::load<simd::Ints>(counts + k * simd::LANES), simd::Ints{} + 1));
}

INLINE double first_lane(real x) { return x.part[0][0]; }

// Transposes COUNT reals, and stores them as WIDTH records of COUNT floats each.
template <int COUNT>
INLINE void store_rows(float* to, const real* columns) {
    repeat<PARTS>([&](auto part) INLINED {
        simd::Floats vectors[COUNT], rows[COUNT];
        repeat<COUNT>([&](auto k) INLINED { vectors[k] = columns[k].part[part]; });
        simd::interleave<COUNT>(vectors, rows);
        repeat<COUNT>([&](auto k) INLINED { simd::store(to + (part * COUNT + k) * simd::LANES, rows[k]); });
    });
}

}  // namespace
}  // namespace widestep
