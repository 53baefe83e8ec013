// Draws random numbers on lanes, with Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
// as 1, 2, 3", 2011).
//
// Philox has no state to advance: it scrambles a counter under a key, and each counter gives four draws. The key is
// that of the env's Stream. The counter is (index, episode, step, tag), where the tag is `purpose << 24 | draw / 4`.
#pragma once

#include "runtime/debug.h"
#include "simd/lanes_math.h"
#include "simd/streams.h"

namespace widestep {
inline namespace {

// This scrambles one counter in each lane of a native vector. Call `round` ten times, and then read the draws.
class Philox {
    using Words = simd::Words;
    Words key[2], counter[4];

    // This shuffle puts the low (0) or high (1) half of each 64-bit product back in the lane that it came from.
    template <int HALF>
    struct ProductHalves {
        static constexpr int at(int i) { return i / 2 * 2 + HALF + i % 2 * simd::LANES; }
    };

    static INLINE void multiply(Words x, uint32_t multiplier, Words& high, Words& low) {
        Words even = (Words)simd::multiply_even(x, Words{} + multiplier);
        Words odd = (Words)simd::multiply_even((Words)((simd::Longs)x >> 32), Words{} + multiplier);
        low = simd::shuffle<ProductHalves<0>>(even, odd);
        high = simd::shuffle<ProductHalves<1>>(even, odd);
    }

public:
    Philox() = default;

    // Loads the keys and counters of LANES consecutive streams. `tag` is one number, or Words with one for each lane.
    template <class Tag>
    INLINE Philox(const Stream* streams, Words steps, Tag tag) {
        simd::Floats members[4];
        simd::load_members(streams, members);
        key[0] = (Words)members[0], key[1] = (Words)members[1];
        counter[0] = (Words)members[2], counter[1] = (Words)members[3];
        counter[2] = steps;
        counter[3] = Words{} + tag;
    }

    INLINE void round() {
        Words high0, low0, high1, low1;
        multiply(counter[0], 0xd2511f53, high0, low0);
        multiply(counter[2], 0xcd9e8d57, high1, low1);
        counter[0] = high1 ^ counter[1] ^ key[0], counter[1] = low1;
        counter[2] = high0 ^ counter[3] ^ key[1], counter[3] = low0;
        key[0] += 0x9e3779b9, key[1] += 0xbb67ae85;
    }

    // Returns draw k of the four, as a multiple of 2^-24 in [0, 1).
    INLINE simd::Floats uniform01(int k) const {
        return __builtin_convertvector((simd::Ints)(counter[k] >> 8), simd::Floats) * 0x1p-24f;
    }
};

// Fills in COUNT parts of each of the four `units`, from part `first` on. Each round must wait for the one before it,
// so the parts take their rounds in turn, which hides that latency.
template <int COUNT>
INLINE void draw_parts(const Stream* streams, const int32_t* steps, int first, uint32_t tag, real* units) {
    using simd::Words, simd::LANES;
    Philox parts[COUNT];
    repeat<COUNT>([&](auto k) INLINED {
        int lane = (first + k) * LANES;
        parts[k] = Philox(streams + lane, steps ? simd::load<Words>(steps + lane) : Words{}, tag);
    });
    repeat<10 * COUNT>([&](auto k) INLINED { parts[k % COUNT].round(); });
    repeat<4 * COUNT>([&](auto k) INLINED { units[k % 4].part[first + k / 4] = parts[k / 4].uniform01(k % 4); });
}

// Writes draws number 4 * group to 4 * group + 3 to `units`, as uniforms in [0, 1). It draws for at least the first
// `lanes` streams, and zeroes the parts that have none of them. If `steps` is null, every env is at step 0.
__attribute__((noinline)) inline void draw_four(
    const Stream* streams, const int32_t* steps, int lanes, uint32_t purpose, uint32_t group, real* units
) {
    using simd::LANES;
    DEBUG_ASSERT(0 < lanes && lanes <= WIDTH, "the streams fit in one `real`");
    DEBUG_ASSERT(purpose < 1 << 8 && group < 1 << 24, "the purpose and the draw's number do not overlap in the tag");
    uint32_t tag = purpose << 24 | group;
    int part = 0;
    for (; (part + 1) * LANES < lanes; part += 2) draw_parts<2>(streams, steps, part, tag, units);
    if (part * LANES < lanes) draw_parts<1>(streams, steps, part++, tag, units);
    for (; part < PARTS; part++) repeat<4>([&](auto k) INLINED { units[k].part[part] = simd::Floats{}; });
}

// Turns a uniform draw into a standard normal one, by inverting the distribution function. The draw is one of 2^24
// equal cells, and this takes the cell's midpoint on (-1, 1). That is exactly a float, and is never -1 or 1.
INLINE real normal_from_uniform(real unit) { return erfinv((unit * 2.0 - 1.0) + 0x1p-24) * 1.4142135623730951; }

// This makes successive draws for WIDTH envs, all for one purpose within one step. random_exact.h has exact mode's.
class Random {
    const Stream* streams;
    const int32_t* steps;  // This is null at the start of an episode.
    int lanes = WIDTH;     // The number of lanes that need draws.
    uint32_t purpose, next_draw;
    real* units;  // The latest group of four draws.

public:
    // The caller provides this memory. Since it is not a member, a Random that never draws is optimised away.
    struct Storage {
        Stream streams[WIDTH];
        real units[4];
    };

    Random() = default;

    // Draws for WIDTH consecutive envs, at their current steps.
    INLINE Random(Storage& storage, const Stream* streams, Pcg64*, const int32_t* steps, uint32_t purpose)
        : streams(streams), steps(steps), purpose(purpose), next_draw(0), units(storage.units) {}

    // Draws for the first `count` listed envs, at the start of their episodes. The list is padded to whole vectors.
    static INLINE Random gathered(
        Storage& storage, const Stream* streams, Pcg64*, const int32_t* envs, int count, uint32_t purpose
    ) {
        DEBUG_ASSERT(0 < count && count <= WIDTH, "the listed envs fit in one `real`");
        for (int i = 0; i < count; i += simd::LANES)
            repeat<simd::LANES>([&](auto k) INLINED { storage.streams[i + k] = streams[envs[i + k]]; });
        Random random(storage, storage.streams, nullptr, nullptr, purpose);
        random.lanes = count;
        return random;
    }

    // Moves forward, so that the next draw is number `draw`.
    INLINE void skip_to(uint32_t draw) {
        DEBUG_ASSERT(draw >= next_draw, "no draw is used twice");
        // `unit` computes a group only at its first draw, so landing inside a new group must compute it here.
        if (draw % 4 && (next_draw + 3) / 4 <= draw / 4) draw_four(streams, steps, lanes, purpose, draw / 4, units);
        next_draw = draw;
    }

    // Returns a uniform draw in [0, 1).
    INLINE real uniform01() {
        if (next_draw % 4 == 0) draw_four(streams, steps, lanes, purpose, next_draw / 4, units);
        return units[next_draw++ % 4];
    }

    INLINE real uniform(real low, real high) { return low + (high - low) * uniform01(); }

    INLINE real normal() { return normal_from_uniform(uniform01()); }

    // Draws a point uniformly from a disc around the origin. It always takes two draws: with rejection sampling, one
    // lane's later draws would depend on how many retries the other lanes needed.
    INLINE void within_disc(double radius, real& x, real& y) {
        real distance = radius * sqrt(uniform01());
        sincos(uniform(-PI, PI), y, x);
        x = distance * x, y = distance * y;
    }
};

}  // namespace
}  // namespace widestep
