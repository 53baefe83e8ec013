// Implements `contains`, `clip` and `sample` for a Box space of any numeric type.
//
// Each kernel treats a batch as one flat array, and repeats the bounds to match it. So the compiler can vectorise the
// loops, and they fill whole vectors even if the box has only a few values.
#pragma once

#include <numpy/random/bitgen.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/debug.h"

namespace box {

// `low` and `high` each point to `period` values, which repeat along the flat array. The period is less than the box's
// size if its bounds are broadcast. Every count or width that a kernel is given is a multiple of the period.
struct Bounds {
    const void* low;
    const void* high;
    size_t period;
};

// A kernel works on about this many values at a time, so that the bounds and its scratch memory stay in the L1 cache.
constexpr size_t TILE = 1024;

// A row of at least this many values fills enough vectors to be checked by itself.
constexpr size_t WIDE_ROW = 128;

inline size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

// A tile holds the bounds, repeated to at most TILE values. If the period is longer, it just points to the bounds.
template <class T>
struct Tile {
    alignas(64) T low_copies[TILE];
    alignas(64) T high_copies[TILE];
    const T* low;
    const T* high;
    size_t length;  // The number of values that `low` and `high` point to.

    // Makes the length a multiple of `unit`, and no more than `count`, which is the number of values to be processed.
    __attribute__((noinline)) Tile(Bounds bounds, size_t unit, size_t count)
        : low(static_cast<const T*>(bounds.low)), high(static_cast<const T*>(bounds.high)), length(bounds.period) {
        DEBUG_ASSERT(bounds.period > 0 && unit % bounds.period == 0, "a unit is a whole number of periods");
        DEBUG_ASSERT(unit > 0 && count % unit == 0, "the values are a whole number of units");
        size_t units = TILE / unit;
        if (units > 64) units -= units % 64;  // The tile then ends on a whole vector, whatever T is.
        const size_t wanted = min_size(units * unit, count);
        if (wanted <= length) return;
        low = repeat(low, low_copies, wanted);
        high = repeat(high, high_copies, wanted);
        length = wanted;
    }

    // Fills `copies` with `wanted` values by repeating the pattern. Each pass doubles the part that is filled.
    const T* repeat(const T* pattern, T* copies, size_t wanted) const {
        std::memcpy(copies, pattern, length * sizeof(T));
        for (size_t done = length; done < wanted; done *= 2)
            std::memcpy(copies + done, copies, min_size(done, wanted - done) * sizeof(T));
        return copies;
    }
};

// This is an integer as wide as T, so that a vector of comparisons need not be packed into narrower lanes.
template <class T>
using Flag = std::conditional_t<sizeof(T) == 1, uint8_t,
             std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <class T>
inline bool inside(T x, T low, T high) { return (x >= low) & (x <= high); }

// Returns true if all `count` values are within their bounds. It has no early exit, so that it can be vectorised.
template <class T>
__attribute__((noinline)) bool span_inside(const T* x, const T* low, const T* high, size_t count) {
    Flag<T> all = 1;
    for (size_t i = 0; i < count; i++) all &= Flag<T>(inside(x[i], low[i], high[i]));
    return all;
}

// Returns true if all `width` values are within the bounds. It checks them one tile at a time.
template <class T>
bool row_inside(const T* x, size_t width, const Tile<T>& tile) {
    for (size_t at = 0; at < width; at += tile.length)
        if (!span_inside(x + at, tile.low, tile.high, min_size(tile.length, width - at))) return false;
    return true;
}

template <class Word>
inline Word load(const uint8_t* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

// Does the work of the next function for rows that are exactly WORDS words long, reading a word of flags at a time.
template <class Word, size_t WORDS>
inline void find_clear_rows(const uint8_t* __restrict flags, size_t rows, uint8_t* __restrict out) {
    for (size_t row = 0; row < rows; row++) {
        Word any = 0;
        for (size_t word = 0; word < WORDS; word++) any |= load<Word>(flags + (row * WORDS + word) * sizeof(Word));
        out[row] = any == 0;
    }
}

// Sets out[row] to 1 if all `width` one-byte flags of that row are 0, and to 0 otherwise. It is kept out of line, or
// each numeric type would have its own copy.
__attribute__((noinline))
inline void find_clear_rows(const uint8_t* flags, size_t rows, size_t width, uint8_t* out) {
    switch (width) {
        case 1: return find_clear_rows<uint8_t, 1>(flags, rows, out);
        case 2: return find_clear_rows<uint16_t, 1>(flags, rows, out);
        case 3: return find_clear_rows<uint8_t, 3>(flags, rows, out);
        case 4: return find_clear_rows<uint32_t, 1>(flags, rows, out);
        case 6: return find_clear_rows<uint16_t, 3>(flags, rows, out);
        case 8: return find_clear_rows<uint32_t, 2>(flags, rows, out);
    }
    // Cover any other row with words that may overlap, so that no load goes past its end.
    DEBUG_ASSERT(width > 4, "the row is longer than the first word that is loaded");
    for (size_t row = 0; row < rows; row++, flags += width) {
        uint64_t any = load<uint32_t>(flags) | load<uint32_t>(flags + width - 4);
        for (size_t at = 4; at + 8 <= width; at += 8) any |= load<uint64_t>(flags + at);
        if (width > 8) any |= load<uint64_t>(flags + width - 8);
        out[row] = any == 0;
    }
}

// Returns true if all `count` values are within the bounds. NaN never is.
template <class T>
bool contains(const void* values, size_t count, Bounds bounds) {
    const T* x = static_cast<const T*>(values);
    if (count == bounds.period)
        return span_inside(x, static_cast<const T*>(bounds.low), static_cast<const T*>(bounds.high), count);
    return row_inside(x, count, Tile<T>(bounds, bounds.period, count));
}

// Sets out[row] to whether all `width` values of that row are within the bounds.
template <class T>
void contains_rows(const void* values, size_t rows, size_t width, Bounds bounds, uint8_t* out) {
    const T* x = static_cast<const T*>(values);
    if (width >= WIDE_ROW) {
        const Tile<T> tile(bounds, bounds.period, width);
        for (size_t row = 0; row < rows; row++) out[row] = row_inside(x + row * width, width, tile);
        return;
    }

    // Narrow rows are compared many at a time, and the flags are then reduced row by row.
    const Tile<T> tile(bounds, width, rows * width);
    DEBUG_ASSERT(tile.length <= TILE && tile.length % width == 0, "a tile is whole rows, and its flags fit the buffer");
    const T *low = tile.low, *high = tile.high;
    const size_t tile_rows = tile.length / width;
    alignas(64) uint8_t outside[TILE];
    for (size_t row = 0; row < rows; row += tile_rows, x += tile.length) {
        const size_t length = min_size(tile_rows, rows - row);
        for (size_t i = 0; i < length * width; i++) outside[i] = !inside(x[i], low[i], high[i]);
        find_clear_rows(outside, length, width, out + row);
    }
}

// Clips `count` values to the bounds. `clipped` may be `values` itself. NaN stays NaN.
template <class T>
void clip(const void* values, size_t count, Bounds bounds, void* clipped) {
    const Tile<T> tile(bounds, bounds.period, count);
    const T *low = tile.low, *high = tile.high;
    for (size_t at = 0; at < count; at += tile.length) {
        const T* x = static_cast<const T*>(values) + at;
        T* out = static_cast<T*>(clipped) + at;
        const size_t length = min_size(tile.length, count - at);
        for (size_t i = 0; i < length; i++) {
            const T raised = x[i] < low[i] ? low[i] : x[i];
            out[i] = raised > high[i] ? high[i] : raised;
        }
    }
}

// Returns a uniform integer from 0 to `max` inclusive, without bias (Lemire, "Fast random integer generation in an
// interval", 2019).
inline uint64_t draw_up_to(bitgen_t* rng, uint64_t max) {
    const uint64_t choices = max + 1;
    if (choices == 0) return rng->next_uint64(rng->state);  // The range is all 2^64 values.
    for (;;) {
        const __uint128_t scaled = __uint128_t(rng->next_uint64(rng->state)) * choices;
        const uint64_t fraction = uint64_t(scaled);
        if (fraction >= choices || fraction >= -choices % choices) return uint64_t(scaled >> 64);
    }
}

// Draws `count` values uniformly between their bounds. Floats follow the arithmetic of NumPy's `uniform`, and so have
// the same bits, unless high - low overflows.
template <class T>
void sample_span(bitgen_t* rng, const T* low, const T* high, size_t count, T* __restrict out) {
    DEBUG_ASSERT(count <= TILE, "the draws fit the buffer");
    if constexpr (std::is_integral_v<T>) {
        for (size_t i = 0; i < count; i++)
            out[i] = T(uint64_t(low[i]) + draw_up_to(rng, uint64_t(high[i]) - uint64_t(low[i])));
    } else {
        using Wide = std::common_type_t<T, double>;
        alignas(64) double uniform[TILE];
        const bitgen_t source = *rng;
        for (size_t i = 0; i < count; i++) uniform[i] = source.next_double(source.state);
        for (size_t i = 0; i < count; i++) {
            const Wide from = low[i], to = high[i], range = to - from, fraction = uniform[i];
            Wide value = from + range * fraction;
            if constexpr (std::is_same_v<T, Wide>) {  // A float32 range cannot overflow a double.
                const Wide blend = from * (1 - fraction) + to * fraction;
                value = range < Wide(__builtin_inf()) ? value : blend;
            }
            out[i] = T(value);
        }
    }
}

// Draws `count` values uniformly between the bounds.
template <class T>
void sample(bitgen_t* rng, size_t count, Bounds bounds, void* samples) {
    const Tile<T> tile(bounds, bounds.period, count);
    for (size_t at = 0; at < count;) {
        const size_t offset = at % tile.length;
        const size_t length = min_size(min_size(TILE, tile.length - offset), count - at);
        sample_span(rng, tile.low + offset, tile.high + offset, length, static_cast<T*>(samples) + at);
        at += length;
    }
}

// Returns true if NumPy's `uniform` accepts these float bounds, which it does if high - low is finite and not negative.
template <class T>
bool ranges_are_finite(Bounds bounds) {
    const T *low = static_cast<const T*>(bounds.low), *high = static_cast<const T*>(bounds.high);
    uint64_t all = 1;
    for (size_t i = 0; i < bounds.period; i++) {
        const double range = double(high[i]) - double(low[i]);
        all &= uint64_t(inside(range, 0.0, __DBL_MAX__));
    }
    return all;
}

// These are the kernels for one numeric type.
struct Kernels {
    bool (*contains)(const void*, size_t, Bounds);
    void (*contains_rows)(const void*, size_t, size_t, Bounds, uint8_t*);
    void (*clip)(const void*, size_t, Bounds, void*);
    void (*sample)(bitgen_t*, size_t, Bounds, void*);
};

template <class T>
constexpr Kernels KERNELS = {contains<T>, contains_rows<T>, clip<T>, sample<T>};

// Returns the kernels for a NumPy dtype's kind and item size. It returns null for bools, half floats, and anything that
// is not a real number.
inline const Kernels* kernels_for(char kind, size_t size) {
    if (kind == 'f') {
        if (size == sizeof(float)) return &KERNELS<float>;
        if (size == sizeof(double)) return &KERNELS<double>;
        if (size == sizeof(long double)) return &KERNELS<long double>;
    } else if (kind == 'i' || kind == 'u') {
        const bool is_signed = kind == 'i';
        if (size == 1) return is_signed ? &KERNELS<int8_t> : &KERNELS<uint8_t>;
        if (size == 2) return is_signed ? &KERNELS<int16_t> : &KERNELS<uint16_t>;
        if (size == 4) return is_signed ? &KERNELS<int32_t> : &KERNELS<uint32_t>;
        if (size == 8) return is_signed ? &KERNELS<int64_t> : &KERNELS<uint64_t>;
    }
    return nullptr;
}

}  // namespace box
