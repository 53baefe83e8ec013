# The wrappers' arithmetic. arithmetic.h explains each function. Those that take `...` are templates.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from simd.streams cimport Stream
from wrappers.layout cimport AffineMap


cdef extern from "wrappers/arithmetic.h" namespace "widestep" nogil:
    enum: VALUES_PER_TILE
    void map_typed(...)
    void map_to_floats(
        int value_type, const void* rows, float* out, Py_ssize_t count, Py_ssize_t size, const AffineMap* maps
    )
    void sum_deviations(
        int value_type, const void* rows, Py_ssize_t count, Py_ssize_t size, const AffineMap* maps, double* sums
    )
    void add_noise(
        int value_type, const void* rows, void* out, Py_ssize_t count, Py_ssize_t size, const double* std,
        uint32_t purpose, const Stream* streams, const int32_t* steps, const uint8_t* ended,
    )
    void push_frame(char* stack, Py_ssize_t depth, const char* frame, Py_ssize_t size, bint first, const char* padding)
    Py_ssize_t discount_step(...)
    void add_step_to_episodes(...)
    Py_ssize_t count_ends(const uint8_t* terminated, const uint8_t* truncated, Py_ssize_t count)
