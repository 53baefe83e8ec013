// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011) on lanes.
// The key is the stream's; the counter is (index, episode, step, purpose << 24 | draw / 4), and gives four draws.
#pragma once

#include "simd/lanes_math.h"
#include "simd/streams.h"

namespace widestep {
inline namespace {

class Philox {
    using Words = simd::Words;
    Words key[2], counter[4];

    template <int HALF>
    struct Halves {  // the low or high half of each product, back in the lane that it came from
        static constexpr int at(int i) { return i / 2 * 2 + HALF + i % 2 * simd::LANES; }
    };

    static INLINE void multiply(Words x, uint32_t by, Words& high, Words& low) {
        Words even = (Words)simd::multiply_even(x, Words{} + by);
        Words odd = (Words)simd::multiply_even((Words)((simd::Longs)x >> 32), Words{} + by);
        low = simd::shuffle<Halves<0>>(even, odd);
        high = simd::shuffle<Halves<1>>(even, odd);
    }

public:
    Philox() = default;
    template <class Tag>  // one number, or Words with one for each lane
    INLINE Philox(const Stream* streams, Words steps, Tag tag) {
        using simd::shuffle, simd::Unzip;
        Words rows[4];
        repeat<4>([&](auto k) INLINED { rows[k] = simd::load<Words>(streams + k * simd::LANES / 4); });
        Words even[2] = {shuffle<Unzip<0>>(rows[0], rows[1]), shuffle<Unzip<0>>(rows[2], rows[3])};
        Words odd[2] = {shuffle<Unzip<1>>(rows[0], rows[1]), shuffle<Unzip<1>>(rows[2], rows[3])};
        key[0] = shuffle<Unzip<0>>(even[0], even[1]);
        key[1] = shuffle<Unzip<0>>(odd[0], odd[1]);
        counter[0] = shuffle<Unzip<1>>(even[0], even[1]);
        counter[1] = shuffle<Unzip<1>>(odd[0], odd[1]);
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

    INLINE simd::Floats unit(int k) const {
        return __builtin_convertvector((simd::Ints)(counter[k] >> 8), simd::Floats) * 0x1p-24f;
    }
};

// COUNT vectors of streams, from vector `first` on, side by side: each round waits for the one before.
template <int COUNT>
INLINE void draw_parts(const Stream* streams, const int32_t* steps, int first, uint32_t tag, real* units) {
    using simd::Words, simd::LANES;
    Philox parts[COUNT];
    repeat<COUNT>([&](auto k) INLINED {
        int lane = (first + k) * LANES;
        parts[k] = Philox(streams + lane, steps ? simd::load<Words>(steps + lane) : Words{}, tag);
    });
    repeat<10 * COUNT>([&](auto k) INLINED { parts[k % COUNT].round(); });
    repeat<4 * COUNT>([&](auto k) INLINED { units[k % 4].part[first + k / 4] = parts[k / 4].unit(k % 4); });
}

// Draws 4 * group to 4 * group + 3, in [0, 1), for at least the first `lanes` streams. `steps` is null for step 0.
__attribute__((noinline)) inline void draw_four(
    const Stream* streams, const int32_t* steps, int lanes, uint32_t purpose, uint32_t group, real* units
) {
    using simd::LANES;
    uint32_t tag = purpose << 24 | group;
    int part = 0;
    for (; (part + 1) * LANES < lanes; part += 2) draw_parts<2>(streams, steps, part, tag, units);
    if (part * LANES < lanes) draw_parts<1>(streams, steps, part++, tag, units);
    for (; part < PARTS; part++) repeat<4>([&](auto k) INLINED { units[k].part[part] = simd::Floats{}; });
}

// The middle of each of the 2^24 cells, stretched over (-1, 1), is exactly a float.
INLINE real normal_from(real unit) { return erfinv((unit * 2.0 - 1.0) + 0x1p-24) * 1.4142135623730951; }

// Successive draws for WIDTH envs.
class Random {
    const Stream* streams;
    const int32_t* steps;
    int lanes = WIDTH;
    uint32_t purpose, drawn;
    real* units;

public:
    // Apart from the generator, so that a generator that is never used costs nothing.
    struct Storage {
        Stream streams[WIDTH];
        real units[4];
    };

    Random() = default;

    // For consecutive envs, within a step.
    INLINE Random(Storage& storage, const Stream* streams, Pcg64*, const int32_t* steps, uint32_t purpose)
        : streams(streams), steps(steps), purpose(purpose), drawn(0), units(storage.units) {}

    // For the first `count` listed envs, at most WIDTH, at the start of their episodes.
    static INLINE Random gathered(
        Storage& storage, const Stream* streams, Pcg64*, const int32_t* envs, int count, uint32_t purpose
    ) {
        for (int i = 0; i < count; i += simd::LANES)
            repeat<simd::LANES>([&](auto k) INLINED { storage.streams[i + k] = streams[envs[i + k]]; });
        Random random(storage, storage.streams, nullptr, nullptr, purpose);
        random.lanes = count;
        return random;
    }

    // Moves forward to draw number `draw`.
    INLINE void skip_to(uint32_t draw) {
        if (draw % 4 && (drawn + 3) / 4 <= draw / 4) draw_four(streams, steps, lanes, purpose, draw / 4, units);
        drawn = draw;
    }

    INLINE real unit() {
        if (drawn % 4 == 0) draw_four(streams, steps, lanes, purpose, drawn / 4, units);
        return units[drawn++ % 4];
    }

    INLINE real uniform(real low, real high) { return low + (high - low) * unit(); }

    INLINE real normal() { return normal_from(unit()); }

    // Always two draws: with rejection, one lane's later draws would depend on the others' luck.
    INLINE void within_disc(double radius, real& x, real& y) {
        real distance = radius * sqrt(unit());
        sincos(uniform(-PI, PI), y, x);
        x = distance * x, y = distance * y;
    }
};

}  // namespace
}  // namespace widestep
