// Finds the best instruction set that can be used. The CPU must have it, and the OS must save its registers when it
// switches between threads.
#pragma once

namespace widestep {

enum CpuLevel { CPU_BASELINE, CPU_AVX2, CPU_AVX512 };

#if defined(__x86_64__)
struct CpuidResult {
    unsigned a, b, c, d;  // The registers EAX to EDX.
};

// Runs the CPUID instruction. This avoids <cpuid.h>, whose __cpuid macro clashes with a function in Windows'
// <intrin.h>.
inline CpuidResult read_cpuid(unsigned leaf) {
    CpuidResult result;
    __asm__("cpuid" : "=a"(result.a), "=b"(result.b), "=c"(result.c), "=d"(result.d) : "a"(leaf), "c"(0));
    return result;
}

// Returns the best CpuLevel. A level needs every extension that setup.py lets the compiler use for that backend.
inline int cpu_level() {
    // These are bits of ECX in leaf 1.
    constexpr unsigned FMA = 1 << 12, POPCNT = 1 << 23, OSXSAVE = 1 << 27, AVX = 1 << 28;
    // These are bits of EBX in leaf 7.
    constexpr unsigned BMI = 1 << 3, AVX2 = 1 << 5, BMI2 = 1 << 8;
    constexpr unsigned AVX512F = 1 << 16, AVX512DQ = 1 << 17, AVX512BW = 1 << 30, AVX512VL = 1u << 31;
    // These are bits of XCR0, which XGETBV reads. They say which registers the OS saves.
    constexpr unsigned YMM_STATE = 0x06, ZMM_STATE = 0xe6;

    auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    if (read_cpuid(0).a < 7 || !has(read_cpuid(1).c, OSXSAVE | AVX | FMA | POPCNT)) return CPU_BASELINE;

    unsigned saved_state, unused, extensions = read_cpuid(7).b;
    __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(unused) : "c"(0));
    if (!has(saved_state, YMM_STATE) || !has(extensions, AVX2 | BMI | BMI2)) return CPU_BASELINE;
    bool has_avx512 = has(saved_state, ZMM_STATE) && has(extensions, AVX512F | AVX512DQ | AVX512BW | AVX512VL);
    return has_avx512 ? CPU_AVX512 : CPU_AVX2;
}
#else
inline int cpu_level() { return CPU_BASELINE; }
#endif

}  // namespace widestep
