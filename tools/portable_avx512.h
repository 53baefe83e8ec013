// Put before a source, this makes it take its AVX-512 branches, and gives it their intrinsics as AVX2 code.
// Most come from SIMDe (SIMD Everywhere). tools/avx512.sh uses it.
#pragma once

#include <Python.h>
#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define _kand_mask16(a, b) __mmask16((a) & (b))
#define _kandn_mask16(a, b) __mmask16(~(a) & (b))
#define _kor_mask16(a, b) __mmask16((a) | (b))
#define _mm512_cmplt_epi32_mask(a, b) _mm512_cmpgt_epi32_mask(b, a)
#define _mm512_kunpackw(high, low) __mmask32(uint32_t(uint16_t(high)) << 16 | uint16_t(low))
#define _mm512_kunpackd(high, low) __mmask64(uint64_t(uint32_t(high)) << 32 | uint32_t(low))
#define _mm512_reduce_or_epi64(a) [](__m512i x) { return x[0] | x[1] | x[2] | x[3] | x[4] | x[5] | x[6] | x[7]; }(a)
#define _mm512_stream_ps(to, a) (uintptr_t(to) % 64 ? __builtin_trap() : _mm512_storeu_ps(to, a))

#define __AVX512F__ 1
#define __asm__(...)  // ours only steer the optimiser, and name registers that this CPU lacks
