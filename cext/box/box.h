// Box kernels for every numeric type. Each runs over a flat array, against bounds repeated to match it, so that its
// loops fill whole vectors however narrow the box is.
#pragma once

#include <numpy/random/bitgen.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace box {

// `period` values each, which repeat along the flat array. Every count given to a kernel is a multiple of `period`.
struct Bounds {
    const void* low;
    const void* high;
    size_t period;
};

constexpr size_t TILE = 1024;  // values in one pass: bounds and scratch stay in L1
constexpr size_t WIDE = 128;   // from this width on, a row fills enough vectors to be reduced by itself

inline size_t lesser(size_t a, size_t b) { return a < b ? a : b; }

template <class T>
struct Tile {
    alignas(64) T low_copies[TILE];
    alignas(64) T high_copies[TILE];
    const T* low;
    const T* high;
    size_t length;

    // Covers a whole number of `unit`s, itself a multiple of the period, and no more than the `count` to come.
    __attribute__((noinline)) Tile(Bounds bounds, size_t unit, size_t count)
        : low(static_cast<const T*>(bounds.low)), high(static_cast<const T*>(bounds.high)), length(bounds.period) {
        size_t units = TILE / unit;
        if (units > 64) units -= units % 64;  // leaves no partial vector
        const size_t wanted = lesser(units * unit, count);
        if (wanted <= length) return;
        low = repeat(low, low_copies, wanted);
        high = repeat(high, high_copies, wanted);
        length = wanted;
    }

    const T* repeat(const T* pattern, T* copies, size_t wanted) const {
        std::memcpy(copies, pattern, length * sizeof(T));
        for (size_t done = length; done < wanted; done *= 2)
            std::memcpy(copies + done, copies, lesser(done, wanted - done) * sizeof(T));
        return copies;
    }
};

// An integer as wide as T, so that the results of comparisons need no packing.
template <class T>
using Flag = std::conditional_t<sizeof(T) == 1, uint8_t,
             std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <class T>
inline bool inside(T x, T low, T high) { return (x >= low) & (x <= high); }

template <class T>
__attribute__((noinline)) bool span_inside(const T* x, const T* low, const T* high, size_t count) {
    Flag<T> all = 1;
    for (size_t i = 0; i < count; i++) all &= Flag<T>(inside(x[i], low[i], high[i]));
    return all;
}

template <class T>
bool row_inside(const T* x, size_t width, const Tile<T>& tile) {
    for (size_t at = 0; at < width; at += tile.length)
        if (!span_inside(x + at, tile.low, tile.high, lesser(tile.length, width - at))) return false;
    return true;
}

template <class Word>
inline Word load(const uint8_t* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

// For rows of WORDS words, each of which packs the flags of several values.
template <class Word, size_t WORDS>
inline void rows_without_flags(const uint8_t* __restrict flags, size_t rows, uint8_t* __restrict out) {
    for (size_t row = 0; row < rows; row++) {
        Word any = 0;
        for (size_t word = 0; word < WORDS; word++) any |= load<Word>(flags + (row * WORDS + word) * sizeof(Word));
        out[row] = any == 0;
    }
}

// Out of line, or each type would carry a copy of it.
__attribute__((noinline))
inline void rows_without_flags(const uint8_t* flags, size_t rows, size_t width, uint8_t* out) {
    switch (width) {
        case 1: return rows_without_flags<uint8_t, 1>(flags, rows, out);
        case 2: return rows_without_flags<uint16_t, 1>(flags, rows, out);
        case 3: return rows_without_flags<uint8_t, 3>(flags, rows, out);
        case 4: return rows_without_flags<uint32_t, 1>(flags, rows, out);
        case 6: return rows_without_flags<uint16_t, 3>(flags, rows, out);
        case 8: return rows_without_flags<uint32_t, 2>(flags, rows, out);
    }
    // Any other row is at least five flags wide, and is covered by words of which the last overlaps.
    for (size_t row = 0; row < rows; row++, flags += width) {
        uint64_t any = load<uint32_t>(flags) | load<uint32_t>(flags + width - 4);
        for (size_t at = 4; at + 8 <= width; at += 8) any |= load<uint64_t>(flags + at);
        if (width > 8) any |= load<uint64_t>(flags + width - 8);
        out[row] = any == 0;
    }
}

template <class T>
bool contains(const void* values, size_t count, Bounds bounds) {
    const T* x = static_cast<const T*>(values);
    if (count == bounds.period)
        return span_inside(x, static_cast<const T*>(bounds.low), static_cast<const T*>(bounds.high), count);
    return row_inside(x, count, Tile<T>(bounds, bounds.period, count));
}

template <class T>
void contains_rows(const void* values, size_t rows, size_t width, Bounds bounds, uint8_t* out) {
    const T* x = static_cast<const T*>(values);
    if (width >= WIDE) {
        const Tile<T> tile(bounds, bounds.period, width);
        for (size_t row = 0; row < rows; row++) out[row] = row_inside(x + row * width, width, tile);
        return;
    }
    const Tile<T> tile(bounds, width, rows * width);
    const T *low = tile.low, *high = tile.high;
    const size_t tile_rows = tile.length / width;
    alignas(64) uint8_t outside[TILE];
    for (size_t row = 0; row < rows; row += tile_rows, x += tile.length) {
        const size_t now = lesser(tile_rows, rows - row);
        for (size_t i = 0; i < now * width; i++) outside[i] = !inside(x[i], low[i], high[i]);
        rows_without_flags(outside, now, width, out + row);
    }
}

// `clipped` may be `values` itself. NaN stays NaN.
template <class T>
void clip(const void* values, size_t count, Bounds bounds, void* clipped) {
    const Tile<T> tile(bounds, bounds.period, count);
    const T *low = tile.low, *high = tile.high;
    for (size_t at = 0; at < count; at += tile.length) {
        const T* x = static_cast<const T*>(values) + at;
        T* out = static_cast<T*>(clipped) + at;
        const size_t now = lesser(tile.length, count - at);
        for (size_t i = 0; i < now; i++) {
            const T raised = x[i] < low[i] ? low[i] : x[i];
            out[i] = raised > high[i] ? high[i] : raised;
        }
    }
}

// From 0 to `last`, without bias (Lemire, "Fast random integer generation in an interval", 2019).
inline uint64_t draw_up_to(bitgen_t* rng, uint64_t last) {
    const uint64_t choices = last + 1;
    if (choices == 0) return rng->next_uint64(rng->state);
    for (;;) {
        const __uint128_t scaled = __uint128_t(rng->next_uint64(rng->state)) * choices;
        const uint64_t fraction = uint64_t(scaled);
        if (fraction >= choices || fraction >= -choices % choices) return uint64_t(scaled >> 64);
    }
}

// At most TILE values. Floats follow the arithmetic of NumPy's `uniform`, wherever that does not overflow.
template <class T>
void sample_span(bitgen_t* rng, const T* low, const T* high, size_t count, T* __restrict out) {
    if constexpr (std::is_integral_v<T>) {
        for (size_t i = 0; i < count; i++)
            out[i] = T(uint64_t(low[i]) + draw_up_to(rng, uint64_t(high[i]) - uint64_t(low[i])));
    } else {
        using Wide = std::common_type_t<T, double>;
        alignas(64) double uniform[TILE];
        const bitgen_t source = *rng;
        for (size_t i = 0; i < count; i++) uniform[i] = source.next_double(source.state);
        for (size_t i = 0; i < count; i++) {
            const Wide from = low[i], to = high[i], range = to - from, share = uniform[i];
            Wide value = from + range * share;
            if constexpr (std::is_same_v<T, Wide>) {
                const Wide blend = from * (1 - share) + to * share;
                value = range < Wide(__builtin_inf()) ? value : blend;
            }
            out[i] = T(value);
        }
    }
}

template <class T>
void sample(bitgen_t* rng, size_t count, Bounds bounds, void* samples) {
    const Tile<T> tile(bounds, bounds.period, count);
    for (size_t at = 0; at < count;) {
        const size_t phase = at % tile.length, now = lesser(lesser(TILE, tile.length - phase), count - at);
        sample_span(rng, tile.low + phase, tile.high + phase, now, static_cast<T*>(samples) + at);
        at += now;
    }
}

// Whether NumPy's `uniform` takes these float bounds.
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

struct Kernels {
    bool (*contains)(const void*, size_t, Bounds);
    void (*contains_rows)(const void*, size_t, size_t, Bounds, uint8_t*);
    void (*clip)(const void*, size_t, Bounds, void*);
    void (*sample)(bitgen_t*, size_t, Bounds, void*);
};

template <class T>
constexpr Kernels KERNELS = {contains<T>, contains_rows<T>, clip<T>, sample<T>};

// By a NumPy dtype's kind and item size. Null for bools, half floats and all that is not a real number.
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
