// Forces inlining and unrolling. SIMD values stay in registers only if every call on them is inlined, and every short
// loop over them is unrolled.
#pragma once

#include <utility>

// INLINE goes before a function, and INLINED after a lambda's parameters.
#define INLINED __attribute__((always_inline))
#define INLINE inline INLINED

// This marks the large stages of the dynamics, so that each is compiled only once, however many callers it has.
#define OUT_OF_LINE inline __attribute__((noinline))

namespace widestep {

template <class Body, int... I>
INLINE void repeat(Body body, std::integer_sequence<int, I...>) {
    (body(std::integral_constant<int, I>{}), ...);
}

// Calls body(0) to body(COUNT - 1) in order. Each index is a compile-time constant if the body takes it as `auto`.
template <int COUNT, class Body>
INLINE void repeat(Body body) {
    repeat(body, std::make_integer_sequence<int, COUNT>{});
}

}  // namespace widestep
