// Which instruction sets this CPU has and this OS saves across context switches.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace widestep {

enum CpuLevel { CPU_BASELINE, CPU_AVX2, CPU_AVX512 };

// Each level needs every extension that setup.py lets the compiler use for it.
inline int cpu_level() {
#if defined(__x86_64__)
    auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return CPU_BASELINE;

    constexpr unsigned YMM_STATE = 0x06, ZMM_STATE = 0xe6;
    unsigned saved;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has(saved, YMM_STATE) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return CPU_BASELINE;
    if (!has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return CPU_BASELINE;
    if (has(saved, ZMM_STATE) && has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL)) return CPU_AVX512;
    return CPU_AVX2;
#else
    return CPU_BASELINE;
#endif
}

}  // namespace widestep
