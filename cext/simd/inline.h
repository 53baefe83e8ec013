// Lane types stay in registers only if every call on them is inlined and every short loop unrolled.
#pragma once

#include <utility>

#define INLINED __attribute__((always_inline))
#define INLINE inline INLINED

namespace widestep {

template <class Body, int... I>
INLINE void repeat(Body body, std::integer_sequence<int, I...>) {
    (body(std::integral_constant<int, I>{}), ...);
}

// Calls body(0) ... body(COUNT - 1), each with a compile-time index.
template <int COUNT, class Body>
INLINE void repeat(Body body) {
    repeat(body, std::make_integer_sequence<int, COUNT>{});
}

}  // namespace widestep
