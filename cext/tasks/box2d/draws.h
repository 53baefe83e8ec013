// Gives one env its random numbers one by one, since how many a terrain needs depends on the numbers themselves.
#pragma once

#include <utility>

#include "driver/table.h"
#include "tasks/box2d/numbers.h"

namespace widestep::box2d {
inline namespace {

// NumPy makes two whole numbers from each 64 random bits, and keeps the second half for its next call.
struct SpareBits {
    uint32_t has_bits, bits;
};

// In exact mode these are the draws of Gymnasium's generator. Otherwise they were made beforehand, on lanes.
struct Draws {
    Pcg64* generator;
    const scalar* next;

    INLINE double unit() { return EXACT ? generator->uniform01() : *std::exchange(next, next + WIDTH); }
    INLINE double uniform(double low, double high) { return low + (high - low) * unit(); }

    // Returns a whole number from `low` up to `end`. NumPy's method is that of Lemire (2019).
    int integer(int low, int end, SpareBits& spare) {
        const uint32_t range = end - low;
        if (!EXACT) return low + int(unit() * range);
        for (;;) {
            const uint64_t bits = spare.has_bits ? spare.bits : generator->next(),
                           product = (bits & 0xffffffff) * range;
            spare = {!spare.has_bits, uint32_t(bits >> 32)};
            if (uint32_t(product) >= -range % range) return low + int(product >> 32);
        }
    }
};

// This holds up to COUNT draws for each of WIDTH envs.
template <int COUNT>
struct DrawTable {
    scalar units[EXACT ? 1 : COUNT][WIDTH];

    // The list is padded to whole vectors.
    template <class AnyRandom = Random>
    OUT_OF_LINE void fill(const Block& b, const int32_t* envs, Purpose purpose) {
        if constexpr (!EXACT) {
            Stream streams[WIDTH];
            int32_t steps[WIDTH];
            for (int lane = 0; lane < WIDTH; lane++)
                streams[lane] = b.streams[envs[lane]], steps[lane] = purpose == FOR_START ? 0 : b.steps[envs[lane]];
            typename AnyRandom::Storage storage;
            AnyRandom random(storage, streams, nullptr, steps, purpose);
            for (scalar* row : units) store(row, random.uniform01());
        }
    }

    INLINE Draws of_lane(const Block& b, int env, int lane) const {
        return {EXACT ? b.generators + env : nullptr, units[0] + lane};
    }
};

}  // namespace
}  // namespace widestep::box2d
