"""Asks the CPU which backends it can run. This module is built for the baseline, so it is safe to import anywhere."""

cdef extern from "runtime/cpu.h" namespace "widestep":
    int cpu_level()


def supported_backends():
    """Return the backends that this CPU and its OS support, best first."""
    return ("avx512", "avx2", "baseline")[2 - cpu_level():]
