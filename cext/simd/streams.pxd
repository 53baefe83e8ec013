# Declares to Cython what each env stores in order to draw random numbers. streams.h explains it.

from libc.stdint cimport uint32_t


cdef extern from "simd/streams.h" namespace "widestep" nogil:
    cdef struct Stream:
        uint32_t key_low, key_high, index, episode

    cdef struct Pcg64:
        pass

    cdef enum Purpose:
        FOR_START, FOR_PARAMETERS, FOR_NOISE, FOR_ACTIONS, FOR_CONTROL
