// Defines what each env stores in order to draw random numbers.
#pragma once

#include <cstdint>

namespace widestep {

// A stream identifies one episode of one env. With the step count, a purpose and the draw's number, it determines a
// draw, as philox.h describes. That file loads the four members in this order.
struct Stream {
    uint32_t key_low, key_high;  // Philox's key, which comes from the seed.
    uint32_t index, episode;     // The first two words of Philox's counter.
};

// Each purpose has its own draws, so drawing more for one never changes those of another.
enum Purpose : uint32_t { FOR_START, FOR_PARAMETERS, FOR_NOISE, FOR_ACTIONS, FOR_CONTROL };

// This is the address of NumPy's random_standard_normal, which exact mode calls. It is set as a family of tasks loads.
inline void* numpy_normal;

// This is NumPy's PCG64, the XSL-RR 128/64 generator of M. O'Neill (2014). In exact mode each env has one.
struct Pcg64 {
    uint64_t state_low, state_high, increment_low, increment_high;

    // Returns a uniform draw in [0, 1), as NumPy's `Generator.random` does.
    double uniform01() { return double(next() >> 11) * 0x1p-53; }

    // Advances the state, and returns 64 random bits.
    uint64_t next() {
        using Uint128 = unsigned __int128;
        constexpr Uint128 MULTIPLIER = Uint128(0x2360ed051fc65da4) << 64 | 0x4385df649fccf645;
        Uint128 state =
            (Uint128(state_high) << 64 | state_low) * MULTIPLIER + (Uint128(increment_high) << 64 | increment_low);
        state_low = uint64_t(state), state_high = uint64_t(state >> 64);
        uint64_t folded = state_high ^ state_low;
        unsigned rotation = state_high >> 58;
        return folded >> rotation | folded << (-rotation & 63);
    }
};

}  // namespace widestep
