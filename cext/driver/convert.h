// Loops over arrays of the caller's dtypes. They have no branches, so that the compiler vectorises them.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "simd/simd.h"

namespace widestep {

// Copies integer actions as floats. Returns false unless all are from low to high.
template <class T>
INLINE bool convert_integers(
    const T* __restrict from, float* __restrict to, ptrdiff_t count, int32_t low, int32_t high
) {
    using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    Unsigned above_low = 0;  // A value that is below `low`, or too large for an int32, sets a high bit of this.
    int32_t highest = low;
    ptrdiff_t i = 0;
#if defined(__AVX2__)
    // GCC's own loop shuffles more, and loads each vector twice, which is slow where they straddle cache lines.
    if constexpr (sizeof(T) == 8) {
        using namespace simd;
        Longs seen{};
        Ints largest = Ints{} + low;
        for (; i + LANES <= count; i += LANES) {
            Longs first = simd::load<Longs>(from + i), second = simd::load<Longs>(from + i + LANES / 2);
            __asm__("" : "+v"(first), "+v"(second));
            seen |= (first - uint64_t(low)) | (second - uint64_t(low));
            Ints values = low_halves(first, second);
            largest = values > largest ? values : largest;
            simd::store(to + i, __builtin_convertvector(values, Floats));
        }
        for (int k = 0; k < LANES / 2; k++) above_low |= seen[k];
        for (int k = 0; k < LANES; k++) highest = std::max(highest, largest[k]);
    }
#endif
    for (; i < count; i++) {
        above_low |= Unsigned(from[i]) - Unsigned(low);
        highest = std::max(highest, int32_t(from[i]));
        to[i] = float(int32_t(from[i]));
    }
    return above_low >> 30 == 0 && highest <= high;
}

// Copies discrete actions as floats. Returns false unless all are whole numbers from low to high.
template <class T>
bool convert_discrete(const T* __restrict from, float* __restrict to, ptrdiff_t count, int32_t low, int32_t high) {
    if constexpr (std::is_integral_v<T>) {
        return low == 0 ? convert_integers(from, to, count, 0, high) : convert_integers(from, to, count, low, high);
    } else {
        int32_t bad = 0;
        for (ptrdiff_t i = 0; i < count; i++) {
            T above = from[i] > T(low) ? from[i] : T(low);
            int32_t whole = int32_t(above < T(high) ? above : T(high));
            bad |= T(whole) != from[i];
            to[i] = float(whole);
        }
        return !bad;
    }
}

// Copies one component of actions whose numbers lie `step` apart. Returns false unless all are whole numbers from low
// to high, which are whole numbers that a Real can hold.
template <class T, class Real>
bool convert_whole(
    const T* __restrict from, Real* __restrict to, ptrdiff_t count, ptrdiff_t step, double low, double high
) {
    bool good = true;
    for (ptrdiff_t i = 0; i < count; i++) {
        T value = from[i * step];
        if constexpr (std::is_integral_v<T>) {
            good &= uint64_t(int64_t(value)) - uint64_t(int64_t(low)) <= uint64_t(int64_t(high - low));
        } else {
            double above = value > low ? value : low;
            good &= double(int64_t(above < high ? above : high)) == value;
        }
        to[i] = Real(value);
    }
    return good;
}

// Copies one component of continuous actions, `step` apart. Returns false unless all are finite.
template <class T, class Real>
bool convert_continuous(const T* __restrict from, Real* __restrict to, ptrdiff_t count, ptrdiff_t step) {
    int32_t bad = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        T value = from[i * step];
        if constexpr (std::is_floating_point_v<T>) bad |= value - value != 0;
        if constexpr (std::is_same_v<T, double> && std::is_same_v<Real, float>) {
            value = value > -FLT_MAX ? value : -FLT_MAX;
            value = value < FLT_MAX ? value : FLT_MAX;
        }
        to[i] = Real(value);
    }
    return !bad;
}

template <class T>
void add_to(double* __restrict totals, const T* __restrict values, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) totals[i] += values[i];
}

template <class Total, class T>
void add_where(
    Total* __restrict totals, const T* __restrict values, const uint8_t* __restrict chosen, ptrdiff_t count
) {
    for (ptrdiff_t i = 0; i < count; i++) {
        T value = values[i];
        totals[i] += chosen[i] ? value : 0;
    }
}

// Copies items[envs[i]] to to[places[i]], for items of `size` bytes. A null list stands for i itself.
inline void copy_items(
    void* to, const int32_t* places, const void* items, const int32_t* envs, ptrdiff_t count, ptrdiff_t size
) {
    auto copy = [&](auto bytes) INLINED {
        for (ptrdiff_t i = 0; i < count; i++) {
            ptrdiff_t place = places ? places[i] : i, env = envs ? envs[i] : i;
            std::memcpy(static_cast<char*>(to) + place * bytes, static_cast<const char*>(items) + env * bytes, bytes);
        }
    };
    switch (size) {  // With a constant size, memcpy needs no call.
        case 1: return copy(std::integral_constant<int, 1>{});
        case 4: return copy(std::integral_constant<int, 4>{});
        case 8: return copy(std::integral_constant<int, 8>{});
        case 16: return copy(std::integral_constant<int, 16>{});
        default: return copy(size);
    }
}

// Prefetches memory that will be read after some other work.
INLINE void prefetch_bytes(const void* from, ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < size; i += 64) __builtin_prefetch(static_cast<const char*>(from) + i);
}

// Copies whole, aligned cache lines to memory without first reading what they replace. The pool fences these stores.
inline void copy_past_cache(void* to, const void* from, ptrdiff_t size) {
    using simd::Floats;
    for (ptrdiff_t i = 0; i < size; i += sizeof(Floats))
        simd::store_past_cache(static_cast<char*>(to) + i, simd::load<Floats>(static_cast<const char*>(from) + i));
}

}  // namespace widestep
