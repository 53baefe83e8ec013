// Defines the names of lanes.h and lanes_math.h for exact mode, in which a `real` is a single double. Each function
// rounds where Gymnasium's NumPy code does, so that a task can reproduce Gymnasium's bits.
#pragma once

#include <cmath>
#include <cstdint>

#include "simd/inline.h"

namespace widestep {

constexpr int WIDTH = 1;
constexpr bool EXACT = true;
constexpr double PI = 3.141592653589793;
using scalar = double;
using flag = bool;

struct real {
    double value;
    real() = default;
    INLINE real(double x) : value(x) {}
};

INLINE real operator+(real x, real y) { return x.value + y.value; }
INLINE real operator-(real x, real y) { return x.value - y.value; }
INLINE real operator*(real x, real y) { return x.value * y.value; }
INLINE real operator/(real x, real y) { return x.value / y.value; }
INLINE real operator-(real x) { return -x.value; }
INLINE flag operator<(real x, real y) { return x.value < y.value; }
INLINE flag operator<=(real x, real y) { return x.value <= y.value; }
INLINE flag operator==(real x, real y) { return x.value == y.value; }
INLINE flag operator>(real x, real y) { return y < x; }
INLINE flag operator>=(real x, real y) { return y <= x; }

INLINE flag unless(flag veto, flag x) { return x && !veto; }
INLINE real zero_unless(flag m, real x) { return m ? x : 0.0; }
INLINE real zero_if(flag m, real x) { return m ? 0.0 : x; }
INLINE flag never() { return false; }
INLINE bool any_lane(flag x) { return x; }
INLINE bool all_lanes(flag x) { return x; }
INLINE flag negated(flag x) { return !x; }
INLINE int lowest_lane(flag) { return 0; }
INLINE real where(flag m, real x, real y) { return m ? x : y; }
INLINE real minimum(real x, real y) { return y < x ? y : x; }
INLINE real maximum(real x, real y) { return y > x ? y : x; }
INLINE real clip(real x, real low, real high) { return minimum(maximum(x, low), high); }
INLINE real sqrt(real x) { return std::sqrt(x.value); }
INLINE real absolute(real x) { return std::fabs(x.value); }

// Returns Python's x**2. That calls libm's pow, whose result is not always x * x. The volatile stops the compiler from
// replacing the call with a product, and the `const` attribute still lets it reuse a result.
template <class Float>
__attribute__((noinline, const)) Float libm_square(Float x) {
    volatile Float two = 2;
    return std::pow(x, Float(two));
}

// These stand for np.square(x), for x**2 on a float64, and for x**2 on a float32.
INLINE real square(real x) { return x * x; }
INLINE real pow2(real x) { return libm_square(x.value); }
INLINE real pow2_32(real x) { return libm_square(float(x.value)); }

// These round to float32, for the places where Gymnasium computes in that type.
INLINE real round32(real x) { return float(x.value); }
INLINE real round32_unless(flag is_double, real x) { return is_double ? x : round32(x); }

// In exact mode this really divides, since multiplying by the reciprocal would round differently.
struct divisor {
    real value;
    divisor() = default;
    INLINE explicit divisor(real x) : value(x) {}
};

INLINE real operator/(real x, divisor y) { return x / y.value; }

INLINE real exp(real x) { return std::exp(x.value); }
INLINE real log(real x) { return std::log(x.value); }
INLINE real sin(real x) { return std::sin(x.value); }
INLINE real cos(real x) { return std::cos(x.value); }
INLINE real sin_by_cos(real x) { return cos(x - PI / 2); }
INLINE void sincos(real x, real& sine, real& cosine) { sine = sin(x), cosine = cos(x); }
INLINE void sincos_of_small(real x, real& sine, real& cosine) { sincos(x, sine, cosine); }

// Wraps an angle into [-pi, pi] by adding or subtracting one turn at a time, as Gymnasium's Acrobot does.
INLINE real wrap_by_turns(real x) {
    double angle = x.value;
    if (std::fabs(angle) > 1e4) return std::remainder(angle, 2 * PI);  // The loops would be slow, or never end.
    while (angle > PI) angle -= 2 * PI;
    while (angle < -PI) angle += 2 * PI;
    return angle;
}

// Wraps an angle as (x + pi) % (2 pi) - pi, as Gymnasium's Pendulum does.
INLINE real wrap_by_modulo(real x) {
    double rest = std::fmod(x.value + PI, 2 * PI);
    return (rest < 0 ? rest + 2 * PI : rest) - PI;
}

// This marks an angle that Gymnasium lets grow. Only float32 has to wrap it, to keep its precision.
INLINE real wrap_for_precision(real x) { return x; }

template <class Float>
INLINE real load(const Float* from) { return *from; }
INLINE void store(double* to, real x) { *to = x.value; }
INLINE void store_flags(uint8_t* to, flag x) { *to = x; }
INLINE flag is_zero(const int32_t* counts) { return *counts == 0; }
INLINE real lane_numbers() { return 0.0; }
INLINE double first_lane(real x) { return x.value; }

template <int COUNT>
INLINE void store_rows(float* to, const real* columns) {
    for (int k = 0; k < COUNT; k++) to[k] = float(columns[k].value);
}

}  // namespace widestep
