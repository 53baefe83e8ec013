// Defines the `Random` of exact mode, which draws what Gymnasium's env would draw from its NumPy generator. Tasks call
// it just as they call the one in philox.h.
#pragma once

#include <numpy/random/bitgen.h>

#include "runtime/debug.h"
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

    // Exact mode steps one env at a time, so there are no neighbours to keep in step with.
    INLINE void skip_to(uint32_t) {}

    INLINE real uniform(real low, real high) { return low + (high - low) * generator->uniform01(); }

    // Returns a standard normal draw. NumPy's own function makes it, from this env's generator.
    INLINE real normal() {
        DEBUG_ASSERT(numpy_normal, "the module was given NumPy's function as it loaded");
        auto next = [](void* pcg) { return static_cast<Pcg64*>(pcg)->next(); };
        auto unit = [](void* pcg) { return static_cast<Pcg64*>(pcg)->uniform01(); };
        bitgen_t bits = {generator, next, nullptr, unit, next};
        return reinterpret_cast<double (*)(bitgen_t*)>(numpy_normal)(&bits);
    }

    // Draws a point uniformly from a disc around the origin, by rejection sampling, as Gymnasium's Reacher does.
    INLINE void within_disc(double radius, real& x, real& y) {
        do x = uniform(-radius, radius), y = uniform(-radius, radius);
        while (sqrt(square(x) + square(y)) >= radius);
    }
};

}  // namespace widestep
