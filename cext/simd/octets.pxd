# Declares to Cython the type that holds one byte for each env of a group. octets.h explains the operations.

from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef extern from "simd/octets.h" namespace "widestep" nogil:
    cdef cppclass octets:
        octets operator&(octets)
        octets operator&(int)
        octets operator|(octets)
        octets operator+(octets)
        octets equals(int)
        uint64_t nonzero()
    octets load_octets(const uint8_t*)
    void store_octets(uint8_t*, octets)
    octets count_up(int32_t* counts, int32_t limit)
    int lowest_bit(uint64_t)
    int append_set_bits(int32_t* envs, int32_t first, uint64_t bits)
