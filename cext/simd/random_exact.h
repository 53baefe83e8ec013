// The `Random` of exact mode, which draws what Gymnasium's env would draw from its NumPy generator.
#pragma once

#include <numpy/random/bitgen.h>

#include "simd/lanes_exact.h"
#include "simd/streams.h"

namespace widestep {

// As in Gymnasium, each env has one generator, whatever the purpose of a draw.
class Random {
    Pcg64* generator;

public:
    struct Storage {};
    Random() = default;
    INLINE Random(Storage&, const Stream*, Pcg64* generator, const int32_t*, uint32_t) : generator(generator) {}
    static INLINE Random gathered(
        Storage& storage, const Stream*, Pcg64* generators, const int32_t* envs, int, uint32_t purpose
    ) {
        return Random(storage, nullptr, generators + *envs, nullptr, purpose);
    }
    INLINE real uniform(real low, real high) { return low + (high - low) * generator->unit(); }

    INLINE real normal() {
        auto next = [](void* pcg) { return static_cast<Pcg64*>(pcg)->next(); };
        auto unit = [](void* pcg) { return static_cast<Pcg64*>(pcg)->unit(); };
        bitgen_t bits = {generator, next, nullptr, unit, next};
        return reinterpret_cast<double (*)(bitgen_t*)>(numpy_normal)(&bits);
    }

    INLINE void within_disc(double radius, real& x, real& y) {
        do x = uniform(-radius, radius), y = uniform(-radius, radius);
        while (sqrt(square(x) + square(y)) >= radius);
    }
};

}  // namespace widestep
