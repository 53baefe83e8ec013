# Declares to Cython the type that holds one byte for each env of a group. bytes.h explains the operations.

from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef extern from "simd/bytes.h" namespace "widestep" nogil:
    cdef cppclass GroupBytes:
        GroupBytes operator&(GroupBytes)
        GroupBytes operator&(int)
        GroupBytes operator|(GroupBytes)
        GroupBytes operator+(GroupBytes)
        GroupBytes equals(int)
        uint64_t nonzero()
    GroupBytes load_bytes(const uint8_t*)
    void store_bytes(uint8_t*, GroupBytes)
    GroupBytes increment_and_compare(int32_t* counts, int32_t limit)
    int lowest_bit(uint64_t)
    int append_set_bits(int32_t* envs, int32_t first, uint64_t bits)
