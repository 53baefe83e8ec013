"""Everything that runs over blocks of envs, apart from physics. It is built once a backend."""

from cython cimport floating
from jobs cimport *
from lanes cimport *
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memset
from networks cimport *
from staging cimport *
from streams cimport *
from table cimport *


cdef extern from "task.h" namespace "widestep" nogil:
    real exp(real)
    real log(real)
    real erfinv(real)
    real normal_from(real unit)
    real round_down(real)
    double first_lane(real)
    uint64_t lane_bits(flag)
    real lane_numbers()
    void store_truncated(int32_t*, real)

cdef extern from "octets.h" namespace "widestep" nogil:
    cdef cppclass octets:
        octets operator&(octets)
        octets operator&(int)
        octets operator|(octets)
        octets operator+(octets)
        octets equals(int)
        uint64_t nonzero()
    octets load_octets(const uint8_t*)
    void store_octets(uint8_t*, octets)
    octets count_up(int32_t* counts, int32_t most)
    int lowest_bit(uint64_t)
    int append_set_bits(int32_t* envs, int32_t first, uint64_t bits)

cdef extern from "convert.h" namespace "widestep" nogil:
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

cdef extern from "dense.h" namespace "widestep" nogil:
    enum: LINEAR
    cdef struct Layer:
        const float* weights
        Py_ssize_t inputs, outputs, members
        int activation
    void dense(Layer layer, const float* inputs, float* outputs, Py_ssize_t lanes)

include "kernels/blocks.pxi"
include "kernels/copies.pxi"
include "kernels/samplers.pxi"
include "kernels/driver.pxi"
include "kernels/actions.pxi"
include "kernels/stepping.pxi"
include "kernels/policy.pxi"
include "kernels/raster.pxi"
include "kernels/stage_functions.pxi"
include "kernels/acting.pxi"
include "kernels/playing.pxi"
include "kernels/collecting.pxi"
include "kernels/draws.pxi"

cdef Kernels kernels = Kernels(
    reset=reset_kernel,
    check_actions=check_kernel,
    step=step_kernel,
    play=play_kernel,
    collect=collect_kernel,
    act=act_kernel,
    draw=draw_kernel,
)

TABLE_ADDRESS = <size_t>&kernels
SHOULD_STOP_ADDRESS = <size_t>&should_stop
