"""The CPU check. It is built for the baseline, so it is safe to import anywhere."""

cdef extern from "cpu.h" namespace "widestep":
    enum: BUILT "WIDESTEP_BACKEND_COUNT"
    int cpu_level()


def supported_backends():
    return ("avx512", "avx2", "baseline")[2 - min(cpu_level(), BUILT - 1):]
