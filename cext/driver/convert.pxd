# Loops over arrays of the caller's dtypes. convert.h explains them.

from libc.stdint cimport int32_t


cdef extern from "driver/convert.h" namespace "widestep" nogil:
    bint convert_discrete(...)
    bint convert_whole(...)
    bint convert_continuous(...)
    void copy_past_cache(void* to, const void* source, Py_ssize_t size)
    void prefetch_bytes(const void* source, Py_ssize_t size)
    void add_to(...)
    void add_where(...)
    void copy_items(
        void* to, const int32_t* places, const void* items, const int32_t* envs, Py_ssize_t count, Py_ssize_t size
    )
