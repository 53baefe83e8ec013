// Defines the CPU's native SIMD vectors, and the few operations on them that differ between instruction sets. All
// others are written with the vector operators of GCC and Clang. A "lane" is one element of a vector.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#if !defined(__clang__)  // GCC 12 warns about _mm512_undefined_ps in its own headers.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "widestep needs x86-64 or aarch64"
#endif

#include "runtime/debug.h"
#include "simd/inline.h"

namespace widestep::simd {

// This is the number of 32-bit lanes in a vector.
#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

// All of these fill one register, so a cast from one to another keeps the bits.
typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint64_t Longs __attribute__((vector_size(4 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(4 * LANES)));

// Neither `load` nor `store` needs an aligned address.
template <class Vector>
INLINE Vector load(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
}

template <class Vector>
INLINE void store(void* to, Vector vector) {
    std::memcpy(to, &vector, sizeof vector);
}

// Returns x in every lane. It subtracts 0 because adding 0 would turn -0 into 0.
INLINE Floats broadcast(float x) { return x - Floats{}; }

template <class Pick, class Vector, int... I>
INLINE Vector shuffle(Vector a, Vector b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Pick::at(I)...);
#else
    return __builtin_shuffle(a, b, Ints{Pick::at(I)...});
#endif
}

// Returns a vector whose lane i is lane Pick::at(i) of a and b laid end to end.
template <class Pick, class Vector>
INLINE Vector shuffle(Vector a, Vector b) {
    return shuffle<Pick>(a, b, std::make_integer_sequence<int, LANES>{});
}

// Each instruction set below defines the same operations, and a Mask, which holds one bool for each lane.
//
//   both, either, differ   are the "and", "or" and "exclusive or" of two masks.
//   unless(a, b)           is "b and not a".
//   select(m, a, b)        takes a where the mask is true, and b elsewhere.
//   min, max               return their second argument on a tie or a NaN, as x86 does.
//   multiply_add           is fused if the CPU can do that. Its bits differ between backends, so physics never uses it.
//   multiply_even          returns the 64-bit products of the even-numbered 32-bit lanes.
//   store_non_temporal     is what store_past_cache does.
//   bits                   packs a mask into an integer, with bit i for lane i.
//   nonzero                returns an integer whose bit i is set if byte i is not 0.
//   narrow                 packs four masks, in order, into one vector of bytes that are each 0 or 1.
#if defined(__AVX512F__)

using Mask = __mmask16;
INLINE Mask less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
INLINE Mask less_equal(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
INLINE Mask equal(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
INLINE Mask less(Ints a, Ints b) { return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b); }
INLINE Mask both(Mask a, Mask b) { return _kand_mask16(a, b); }
INLINE Mask either(Mask a, Mask b) { return _kor_mask16(a, b); }
INLINE Mask differ(Mask a, Mask b) { return _kxor_mask16(a, b); }
INLINE Mask unless(Mask a, Mask b) { return _kandn_mask16(a, b); }
INLINE Floats zero_unless(Mask m, Floats a) { return _mm512_maskz_mov_ps(m, a); }
INLINE Floats zero_if(Mask m, Floats a) { return _mm512_mask_mov_ps(a, m, Floats{}); }
INLINE Floats select(Mask m, Floats a, Floats b) { return _mm512_mask_blend_ps(m, b, a); }
INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats sqrt(Floats a) { return _mm512_sqrt_ps(a); }
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Longs multiply_even(Words a, Words b) { return (Longs)_mm512_mul_epu32((__m512i)a, (__m512i)b); }
INLINE void store_non_temporal(void* to, Floats a) { _mm512_stream_ps((float*)to, a); }
INLINE uint32_t bits(Mask m) { return m; }
INLINE uint64_t nonzero(Bytes a) { return _mm512_test_epi8_mask((__m512i)a, (__m512i)a); }
INLINE Bytes narrow(Mask a, Mask b, Mask c, Mask d) {
    return (Bytes)_mm512_maskz_mov_epi8(
        _mm512_kunpackd(_mm512_kunpackw(d, c), _mm512_kunpackw(b, a)), _mm512_set1_epi8(1)
    );
}

#else

// Without AVX-512's mask registers, a true lane has all of its bits set, and a false lane has none.
using Mask = Ints;
INLINE Mask less(Floats a, Floats b) { return a < b; }
INLINE Mask less_equal(Floats a, Floats b) { return a <= b; }
INLINE Mask equal(Floats a, Floats b) { return a == b; }
INLINE Mask less(Ints a, Ints b) { return a < b; }
INLINE Mask both(Mask a, Mask b) { return a & b; }
INLINE Mask either(Mask a, Mask b) { return a | b; }
INLINE Mask differ(Mask a, Mask b) { return a ^ b; }
INLINE Mask unless(Mask a, Mask b) { return ~a & b; }
INLINE Floats zero_unless(Mask m, Floats a) { return (Floats)(m & (Ints)a); }
INLINE Floats zero_if(Mask m, Floats a) { return (Floats)(~m & (Ints)a); }

#if defined(__AVX2__)

INLINE Floats select(Mask m, Floats a, Floats b) { return _mm256_blendv_ps(b, a, (Floats)m); }
INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats sqrt(Floats a) { return _mm256_sqrt_ps(a); }
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Longs multiply_even(Words a, Words b) { return (Longs)_mm256_mul_epu32((__m256i)a, (__m256i)b); }
INLINE void store_non_temporal(void* to, Floats a) { _mm256_stream_ps((float*)to, a); }
INLINE uint32_t bits(Mask m) { return _mm256_movemask_ps((Floats)m); }
INLINE uint64_t nonzero(Bytes a) { return ~uint32_t(_mm256_movemask_epi8((__m256i)(a == 0))); }
INLINE Bytes narrow(Mask a, Mask b, Mask c, Mask d) {
    __m256i packed =
        _mm256_packs_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b), _mm256_packs_epi32((__m256i)c, (__m256i)d));
    return (Bytes)_mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)) & 1;
}

#elif defined(__x86_64__)  // SSE2

INLINE Floats select(Mask m, Floats a, Floats b) { return (Floats)((m & (Ints)a) | (~m & (Ints)b)); }
INLINE Floats min(Floats a, Floats b) { return _mm_min_ps(a, b); }
INLINE Floats max(Floats a, Floats b) { return _mm_max_ps(a, b); }
INLINE Floats sqrt(Floats a) { return _mm_sqrt_ps(a); }
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
INLINE Longs multiply_even(Words a, Words b) { return (Longs)_mm_mul_epu32((__m128i)a, (__m128i)b); }
INLINE void store_non_temporal(void* to, Floats a) { _mm_stream_ps((float*)to, a); }
INLINE uint32_t bits(Mask m) { return _mm_movemask_ps((Floats)m); }
INLINE uint64_t nonzero(Bytes a) { return _mm_movemask_epi8((__m128i)(a == 0)) ^ 0xffff; }
INLINE Bytes narrow(Mask a, Mask b, Mask c, Mask d) {
    return (Bytes)_mm_packs_epi16(_mm_packs_epi32((__m128i)a, (__m128i)b), _mm_packs_epi32((__m128i)c, (__m128i)d)) & 1;
}

#else  // NEON

INLINE Floats select(Mask m, Floats a, Floats b) {
    return (Floats)vbslq_f32((uint32x4_t)m, (float32x4_t)a, (float32x4_t)b);
}
INLINE Floats min(Floats a, Floats b) { return select(a < b, a, b); }
INLINE Floats max(Floats a, Floats b) { return select(b < a, a, b); }
INLINE Floats sqrt(Floats a) { return (Floats)vsqrtq_f32((float32x4_t)a); }
INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
INLINE Longs multiply_even(Words a, Words b) {
    return (Longs)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}
INLINE void store_non_temporal(void* to, Floats a) { store(to, a); }
INLINE uint32_t bits(Mask m) { return vaddvq_u32((uint32x4_t)(m & Ints{1, 2, 4, 8})); }
INLINE uint64_t nonzero(Bytes a) {
    auto weighted = (uint8x16_t)((Bytes)(a != 0) & Bytes{1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128});
    return vaddv_u8(vget_low_u8(weighted)) | vaddv_u8(vget_high_u8(weighted)) << 8;
}
INLINE Bytes narrow(Mask a, Mask b, Mask c, Mask d) {
    uint16x8_t low = vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b), high = vuzp1q_u16((uint16x8_t)c, (uint16x8_t)d);
    return (Bytes)vuzp1q_u8((uint8x16_t)low, (uint8x16_t)high) & 1;
}

#endif
#endif

// Writes a vector straight to memory, without first loading its cache line. On Arm it is an ordinary store.
INLINE void store_past_cache(void* to, Floats a) {
    DEBUG_ASSERT(uintptr_t(to) % sizeof(Floats) == 0, "the address is aligned to a whole vector");
    store_non_temporal(to, a);
}

// The next four structs are patterns for `shuffle`.

// Takes lanes from the two vectors in turn, so Zip<0> gives a0 b0 a1 b1 and so on. It reads the first or the second
// HALF of each run of SPAN lanes.
template <int HALF, int SPAN = LANES>
struct Zip {
    static constexpr int at(int i) { return i / SPAN * SPAN + HALF * SPAN / 2 + i % SPAN / 2 + i % 2 * LANES; }
};

// Takes the even lanes of both vectors if PARITY is 0, and the odd lanes if it is 1. It does so in each run of SPAN
// lanes.
template <int PARITY, int SPAN = LANES>
struct Unzip {
    static constexpr int at(int i) { return i / SPAN * SPAN + (2 * i + PARITY) % SPAN + 2 * i / SPAN % 2 * LANES; }
};

// Builds up output vector OUT of a transpose of COUNT columns. The second vector is column COLUMN, and its values go to
// their places. The first vector is the output so far, except that for COLUMN 1 it is column 0, which is placed too.
template <int COUNT, int OUT, int COLUMN, int SPAN>
struct MergeColumn {
    static constexpr int at(int i) {
        int place = OUT * SPAN + i % SPAN, lane = i / SPAN * SPAN + place / COUNT;
        return place % COUNT == COLUMN ? LANES + lane : COLUMN == 1 ? lane : i;
    }
};

// Takes half number FIRST of the first vector, and then half number SECOND of the second. Each is 0 or 1.
template <int FIRST, int SECOND>
struct JoinHalves {
    static constexpr int at(int i) { return i + (i < LANES / 2 ? FIRST : SECOND + 1) * LANES / 2; }
};

// Does what `interleave` does, but separately in each run of SPAN lanes. The columns lie STEP vectors apart.
template <int COUNT, int SPAN, int STEP = 1>
INLINE void interleave_runs(const Floats* columns, Floats* rows) {
    if constexpr (COUNT % 2 == 0) {
        Floats even[COUNT / 2], odd[COUNT / 2];
        interleave_runs<COUNT / 2, SPAN, 2 * STEP>(columns, even);
        interleave_runs<COUNT / 2, SPAN, 2 * STEP>(columns + STEP, odd);
        repeat<COUNT / 2>([&](auto k) INLINED {
            rows[2 * k] = shuffle<Zip<0, SPAN>>(even[k], odd[k]);
            rows[2 * k + 1] = shuffle<Zip<1, SPAN>>(even[k], odd[k]);
        });
    } else {
        repeat<COUNT>([&](auto out) INLINED {
            Floats row = columns[0];
            repeat<COUNT - 1>([&](auto k) INLINED {
                using Pick = MergeColumn<COUNT, decltype(out)::value, decltype(k)::value + 1, SPAN>;
                row = shuffle<Pick>(row, columns[(k + 1) * STEP]);
            });
            rows[out] = row;
        });
    }
}

// Transposes COUNT vectors. Laid end to end, `rows` then holds lane 0 of every column, followed by lane 1 of every
// column, and so on.
template <int COUNT>
INLINE void interleave(const Floats* columns, Floats* rows) {
    if constexpr (LANES == 8) {
        // AVX2 is slow to move lanes between the halves of a vector, so that is done only once, at the end.
        Floats halves[COUNT];
        interleave_runs<COUNT, 4>(columns, halves);
        repeat<COUNT>([&](auto k) INLINED {
            constexpr int first = 2 * decltype(k)::value, second = first + 1;
            rows[k] = shuffle<JoinHalves<first / COUNT, second / COUNT>>(halves[first % COUNT], halves[second % COUNT]);
        });
    } else {
        interleave_runs<COUNT, LANES>(columns, rows);
    }
}

// Returns the low halves of the 64-bit lanes of both vectors, in order.
INLINE Ints low_halves(Longs a, Longs b) {
#if defined(__AVX2__) && !defined(__AVX512F__)  // GCC would take five shuffles, where two will do.
    Floats pairs = shuffle<Unzip<0, 4>>((Floats)a, (Floats)b);
    return (Ints)_mm256_permute4x64_pd((__m256d)pairs, _MM_SHUFFLE(3, 1, 2, 0));
#else
    return shuffle<Unzip<0>>((Ints)a, (Ints)b);
#endif
}

// Loads LANES records of four 32-bit members, so that each member fills a vector.
INLINE void load_members(const void* records, Floats* members) {
    // AVX2 is slow to move lanes between the halves of a vector, so each record is loaded into the half where it stays.
    constexpr int SPAN = LANES == 8 ? 4 : LANES;
    Floats rows[4];
    repeat<4>([&](auto k) INLINED {
#if defined(__AVX2__) && !defined(__AVX512F__)
        const float* record = static_cast<const float*>(records) + 4 * k;
        rows[k] = _mm256_loadu2_m128(record + 16, record);
#else
        rows[k] = load<Floats>(static_cast<const float*>(records) + k * LANES);
#endif
    });
    repeat<2>([&](auto k) INLINED {
        using Pick = Unzip<decltype(k)::value, SPAN>;
        Floats first = shuffle<Pick>(rows[0], rows[1]), second = shuffle<Pick>(rows[2], rows[3]);
        members[k] = shuffle<Unzip<0, SPAN>>(first, second), members[k + 2] = shuffle<Unzip<1, SPAN>>(first, second);
    });
}

}  // namespace widestep::simd
