// Which instruction sets this CPU has and this OS saves across context switches.
#pragma once

namespace widestep {

enum CpuLevel { CPU_BASELINE, CPU_AVX2, CPU_AVX512 };

#if defined(__x86_64__)
struct CpuLeaf {
    unsigned a, b, c, d;
};

// Not <cpuid.h>'s: its __cpuid macro clashes with the function in Windows' <intrin.h>.
inline CpuLeaf cpu_leaf(unsigned number) {
    CpuLeaf leaf;
    __asm__("cpuid" : "=a"(leaf.a), "=b"(leaf.b), "=c"(leaf.c), "=d"(leaf.d) : "a"(number), "c"(0));
    return leaf;
}

// Each level needs every extension that setup.py lets the compiler use for it.
inline int cpu_level() {
    constexpr unsigned FMA = 1 << 12, POPCNT = 1 << 23, OSXSAVE = 1 << 27, AVX = 1 << 28;  // of leaf 1's c
    constexpr unsigned BMI = 1 << 3, AVX2 = 1 << 5, BMI2 = 1 << 8;                         // of leaf 7's b
    constexpr unsigned AVX512F = 1 << 16, AVX512DQ = 1 << 17, AVX512BW = 1 << 30, AVX512VL = 1u << 31;
    constexpr unsigned YMM_STATE = 0x06, ZMM_STATE = 0xe6;
    auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    if (cpu_leaf(0).a < 7 || !has(cpu_leaf(1).c, OSXSAVE | AVX | FMA | POPCNT)) return CPU_BASELINE;

    unsigned saved, unused, extensions = cpu_leaf(7).b;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    if (!has(saved, YMM_STATE) || !has(extensions, AVX2 | BMI | BMI2)) return CPU_BASELINE;
    return has(saved, ZMM_STATE) && has(extensions, AVX512F | AVX512DQ | AVX512BW | AVX512VL) ? CPU_AVX512 : CPU_AVX2;
}
#else
inline int cpu_level() { return CPU_BASELINE; }
#endif

}  // namespace widestep
