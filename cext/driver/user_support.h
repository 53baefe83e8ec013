// The part of kernels/user_support.pxi that has to be C++.
#pragma once

#include "simd/philox.h"

namespace widestep {

constexpr int RUN = 4 * simd::LANES;  // Each lane gives four draws.

// Writes RUN successive draws of one stream, as uniforms in [0, 1) or as normals. `first` is a multiple of RUN.
static void draw_run(const Stream* stream, int32_t step, uint32_t purpose, uint32_t first, bool normal, float* to) {
    using simd::Words, simd::LANES, simd::shuffle, simd::Zip;
    Stream copies[LANES];
    Words tags;
    repeat<LANES>([&](auto k) INLINED { copies[k] = *stream, tags[int(k)] = purpose << 24 | (first / 4 + k); });
    Philox philox(copies, Words{} + uint32_t(step), tags);
    repeat<10>([&](auto) INLINED { philox.round(); });

    real units[4 / PARTS];
    repeat<2>([&](auto half) INLINED {
        simd::Floats even = shuffle<Zip<half>>(philox.uniform01(0), philox.uniform01(2));
        simd::Floats odd = shuffle<Zip<half>>(philox.uniform01(1), philox.uniform01(3));
        units[2 * half / PARTS].part[2 * half % PARTS] = shuffle<Zip<0>>(even, odd);
        units[(2 * half + 1) / PARTS].part[(2 * half + 1) % PARTS] = shuffle<Zip<1>>(even, odd);
    });
    for (int k = 0; k < 4 / PARTS; k++) store(to + k * WIDTH, normal ? normal_from_uniform(units[k]) : units[k]);
}

// Returns the index of the first NaN, or `count` if there is none.
inline int64_t first_nan(const float* values, int64_t count) {
    int any = 0;
    for (int64_t k = 0; k < count; k++) any |= values[k] != values[k];
    int64_t k = any ? 0 : count;
    while (k < count && values[k] == values[k]) k++;
    return k;
}

// This is the block that this thread is working on. A loop deep in a user's function needs it to ask whether to stop.
static thread_local const void* current_block;

}  // namespace widestep
