"""The CPU check. It is built for the baseline, so it is safe to import anywhere."""

cdef extern from "cpu.h" namespace "widestep":
    int cpu_level()


def supported_backends():
    return ("avx512", "avx2", "baseline")[2 - cpu_level():]
