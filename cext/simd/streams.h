// What is stored of each env's random numbers.
#pragma once

#include <cstdint>

namespace widestep {

// With the step count, a purpose and a draw number, this names one Philox output.
struct Stream {
    uint32_t key_low, key_high, index, episode;
};

enum Purpose : uint32_t { FOR_START, FOR_PARAMETERS, FOR_NOISE, FOR_ACTIONS };

// This is the address of NumPy's random_standard_normal, which exact mode calls. It is set as a family of tasks loads.
inline void* numpy_normal;

// NumPy's PCG64, the XSL-RR 128/64 generator of M. O'Neill (2014). Only exact mode has one for each env.
struct Pcg64 {
    uint64_t state_low, state_high, increment_low, increment_high;

    double unit() { return double(next() >> 11) * 0x1p-53; }

    uint64_t next() {
        using Wide = unsigned __int128;
        constexpr Wide MULTIPLIER = Wide(0x2360ed051fc65da4) << 64 | 0x4385df649fccf645;
        Wide state = (Wide(state_high) << 64 | state_low) * MULTIPLIER + (Wide(increment_high) << 64 | increment_low);
        state_low = uint64_t(state), state_high = uint64_t(state >> 64);
        uint64_t folded = state_high ^ state_low;
        unsigned turn = state_high >> 58;
        return folded >> turn | folded << (-turn & 63);
    }
};

}  // namespace widestep
