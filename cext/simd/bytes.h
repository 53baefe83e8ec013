// Lets the driver work on the status bytes and flags of a whole group of envs at once.
#pragma once

#include "simd/simd.h"

namespace widestep {

// This holds one byte for each of GROUP envs, in COUNT native vectors of SIZE bytes. Its operators work byte by byte.
struct GroupBytes {
    static constexpr int GROUP = 64, SIZE = sizeof(simd::Bytes), COUNT = GROUP / SIZE;
    simd::Bytes part[COUNT];

    // Returns the bytes whose vector number k is part_at(k).
    template <class Part>
    static INLINE GroupBytes from(Part part_at) {
        GroupBytes result;
        repeat<COUNT>([&](auto k) INLINED { result.part[k] = (simd::Bytes)part_at(k); });
        return result;
    }

    INLINE GroupBytes operator&(GroupBytes y) const { return from([&](int k) INLINED { return part[k] & y.part[k]; }); }
    INLINE GroupBytes operator|(GroupBytes y) const { return from([&](int k) INLINED { return part[k] | y.part[k]; }); }
    INLINE GroupBytes operator+(GroupBytes y) const { return from([&](int k) INLINED { return part[k] + y.part[k]; }); }
    INLINE GroupBytes operator&(int y) const { return from([&](int k) INLINED { return part[k] & uint8_t(y); }); }

    // Returns 1 for each byte that equals y, and 0 for the others.
    INLINE GroupBytes equals(int y) const {
        return from([&](int k) INLINED { return (simd::Bytes)(part[k] == uint8_t(y)) & 1; });
    }

    // Returns an integer whose bit i is set if byte i is not 0.
    INLINE uint64_t nonzero() const {
        uint64_t bits = 0;
        repeat<COUNT>([&](auto k) INLINED { bits |= simd::nonzero(part[k]) << k * SIZE; });
        return bits;
    }
};

INLINE GroupBytes load_bytes(const uint8_t* from) {
    return GroupBytes::from([&](int k) INLINED { return simd::load<simd::Bytes>(from + k * GroupBytes::SIZE); });
}

INLINE void store_bytes(uint8_t* to, GroupBytes x) {
    repeat<GroupBytes::COUNT>([&](auto k) INLINED { simd::store(to + k * GroupBytes::SIZE, x.part[k]); });
}

// Adds one to each of GROUP counts in place. Returns 1 for each count that then exceeds `limit`, and 0 for the others.
INLINE GroupBytes increment_and_compare(int32_t* counts, int32_t limit) {
    return GroupBytes::from([&](int k) INLINED {
        simd::Mask above[4];
        repeat<4>([&](auto j) INLINED {
            int32_t* at = counts + (4 * k + j) * simd::LANES;
            simd::Ints count = (simd::Ints)(simd::load<simd::Words>(at) + 1);
            simd::store(at, count);
            above[j] = simd::less(simd::Ints{} + limit, count);
        });
        return simd::narrow(above[0], above[1], above[2], above[3]);
    });
}

// Returns the position of the lowest set bit. It is safe to call with 0, but the result then means nothing.
INLINE int lowest_bit(uint64_t bits) {
#if defined(__BMI__)
    return int(_tzcnt_u64(bits));
#else
    return __builtin_ctzll(bits | 1ull << 63);
#endif
}

// Writes first + i to the list for each set bit i, and returns the number of set bits. The list needs space for 6 more
// entries than that, because writing 6 at a time costs less than a loop whose end the CPU cannot predict.
INLINE int append_set_bits(int32_t* list, int32_t first, uint64_t bits) {
    int count = __builtin_popcountll(bits);
    do {
        repeat<6>([&](auto k) INLINED {
            // Without the volatile, GCC gathers the entries into a vector first, which is slower.
            const_cast<volatile int32_t*>(list)[k] = first + lowest_bit(bits);
            bits &= bits - 1;
        });
        list += 6;
    } while (bits);
    return count;
}

}  // namespace widestep
