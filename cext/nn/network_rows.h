// A policy's network works on rows, each of which holds one number for each of WIDTH envs. These functions transpose
// the envs' records into such rows, and apply an activation function to rows.
#pragma once

#include <cstddef>

#include "nn/activations.h"
#include "runtime/debug.h"
#include "simd/lanes.h"

namespace widestep {

// A quad is four floats side by side.
typedef float Quad __attribute__((vector_size(16)));

// Loads four numbers of type T from any address, and converts them to floats.
template <class T>
INLINE Quad load_quad(const char* from) {
    typedef T Four __attribute__((vector_size(4 * sizeof(T))));
    Four numbers;
    std::memcpy(&numbers, from, sizeof numbers);
    return __builtin_convertvector(numbers, Quad);
}

// Fills a vector with quads that lie `step` bytes apart in memory.
template <class T>
INLINE simd::Floats load_quads(const char* from, ptrdiff_t step) {
    auto quad = [&](int k) INLINED { return load_quad<T>(from + k * step); };
#if defined(__AVX512F__)
    __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(quad(0)), quad(1), 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(half, quad(2), 2), quad(3), 3);
#elif defined(__AVX2__)
    return _mm256_insertf128_ps(_mm256_castps128_ps256(quad(0)), quad(1), 1);
#else
    return quad(0);
#endif
}

// A shuffle that interleaves two vectors within each quad. It takes RUN lanes from each vector in turn, out of the
// quad's first half if HALF is 0, and out of its second half if HALF is 1.
template <int RUN, int HALF>
struct ZipQuads {
    static constexpr int at(int i) {
        return i / 4 * 4 + 2 * HALF + (RUN == 1 ? i % 4 / 2 : i % 2) + i / RUN % 2 * simd::LANES;
    }
};

// Reads four numbers from each of LANES records, and writes them as one vector in each of four rows.
template <class T>
INLINE void transpose_quads(const char* from, ptrdiff_t step, float* rows) {
    using simd::Floats, simd::shuffle;
    Floats records[4];
    repeat<4>([&](auto k) INLINED { records[k] = load_quads<T>(from + k * step, 4 * step); });
    repeat<2>([&](auto half) INLINED {
        using Pairs = ZipQuads<1, decltype(half)::value>;
        Floats first = shuffle<Pairs>(records[0], records[1]), second = shuffle<Pairs>(records[2], records[3]);
        simd::store(rows + 2 * half * WIDTH, shuffle<ZipQuads<2, 0>>(first, second));
        simd::store(rows + (2 * half + 1) * WIDTH, shuffle<ZipQuads<2, 1>>(first, second));
    });
}

// Does the work of `gather_rows` one number at a time, which reads and writes nothing extra.
template <class T>
__attribute__((noinline)) void gather_one_by_one(
    const char* from, ptrdiff_t step, ptrdiff_t lanes, ptrdiff_t count, float* rows
) {
    for (ptrdiff_t k = 0; k < count; k++, rows += WIDTH) {
        store(rows, 0.0);
        for (ptrdiff_t lane = 0; lane < lanes; lane++) rows[lane] = reinterpret_cast<const T*>(from + lane * step)[k];
    }
}

// Makes `count` rows from `lanes` records that lie `step` bytes apart, and puts zeros in the other lanes. It reads
// nothing at or beyond `end`. It works on four rows at a time, so it may write up to three rows more than `count`.
template <class T>
INLINE void gather_rows(
    const T* numbers, ptrdiff_t step, ptrdiff_t lanes, const void* end, ptrdiff_t count, float* rows
) {
    DEBUG_ASSERT(0 < lanes && lanes <= WIDTH, "a row holds all the envs");
    constexpr ptrdiff_t QUAD = 4 * sizeof(T);  // The number of bytes in one quad.
    const char* from = reinterpret_cast<const char*>(numbers);
    // This is how many bytes may be read from the last lane's record. Partly filled rows take the slow path.
    ptrdiff_t readable = lanes < WIDTH ? 0 : static_cast<const char*>(end) - from - (WIDTH - 1) * step;
    for (; count > 0 && readable >= QUAD; count -= 4, readable -= QUAD, from += QUAD, rows += 4 * WIDTH)
        repeat<PARTS>([&](auto part) INLINED {
            transpose_quads<T>(from + part * simd::LANES * step, step, rows + part * simd::LANES);
        });
    if (count > 0) gather_one_by_one<T>(from, step, lanes, count, rows);
}

// Applies an activation function to `count` rows.
inline void activate_in_place(int activation, float* rows, ptrdiff_t count) {
    with_activation(activation, [&](auto kind) INLINED {
        for (float* at = rows; at != rows + count * WIDTH; at += simd::LANES)
            simd::store(at, activate<decltype(kind)::value>(simd::load<simd::Floats>(at)).value);
    });
}

}  // namespace widestep
