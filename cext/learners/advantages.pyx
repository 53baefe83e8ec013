"""Generalised advantage estimation (Schulman et al., 2016) over the (T, N) arrays of a rollout."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.stdint cimport uint8_t
from widestep._native.arrays cimport pointer

cnp.import_array()

cdef enum:
    VALUES_BETWEEN_SIGNALS = 10_000_000  # Ctrl-C is checked after this many, which take some tens of milliseconds.

# The (T, N) flags of a rollout.
cdef struct StepFlags:
    const uint8_t* terminated
    const uint8_t* truncated
    const uint8_t* valid


cdef void estimate_step(
    const floating* rewards, const floating* values, const floating* next_values, StepFlags flags, Py_ssize_t first,
    Py_ssize_t count, floating gamma, floating lam, floating* out, floating* later,
) noexcept nogil:
    """Estimate one step of `count` envs, which begins at index `first`. `later` holds the next step's estimates."""
    cdef floating advantage, zero = 0
    cdef Py_ssize_t i, k
    for i in range(count):
        k = first + i
        advantage = rewards[k] + gamma * (zero if flags.terminated[k] else next_values[k]) - values[k]
        advantage += gamma * lam * (zero if flags.terminated[k] | flags.truncated[k] else later[i])
        later[i] = out[k] = advantage if flags.valid[k] else zero


def estimate_advantages(
    rewards, values, next_values, terminated, truncated, valid, double gamma, double lam, cnp.ndarray out not None
):
    """Fill `out`, which is (T, N), with the advantages. A step that is not valid gets 0.

    The first three arrays have the dtype of `out`, which is float32 or float64. The three flags are bools.
    """
    cdef int dtype = cnp.NPY_FLOAT64 if cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT64 else cnp.NPY_FLOAT32
    cdef Py_ssize_t t, start, stop = len(out), size = cnp.PyArray_SIZE(out)
    cdef cnp.npy_intp count = size // stop if stop else 0
    cdef void* r = pointer(rewards, dtype, size, False)
    cdef void* v = pointer(values, dtype, size, False)
    cdef void* next_v = pointer(next_values, dtype, size, False)
    cdef void* result = pointer(out, dtype, size, True)
    cdef StepFlags flags = StepFlags(
        <uint8_t*>pointer(terminated, cnp.NPY_BOOL, size, False),
        <uint8_t*>pointer(truncated, cnp.NPY_BOOL, size, False),
        <uint8_t*>pointer(valid, cnp.NPY_BOOL, size, False),
    )
    cdef cnp.ndarray carried = cnp.PyArray_ZEROS(1, &count, dtype, 0)
    cdef void* later = cnp.PyArray_DATA(carried)
    while stop > 0 and count > 0:
        start = max(stop - 1 - VALUES_BETWEEN_SIGNALS // count, 0)
        with nogil:
            for t in range(stop - 1, start - 1, -1):
                if dtype == cnp.NPY_FLOAT32:
                    estimate_step[float](
                        <float*>r, <float*>v, <float*>next_v, flags, t * count, count, gamma, lam, <float*>result,
                        <float*>later,
                    )
                else:
                    estimate_step[double](
                        <double*>r, <double*>v, <double*>next_v, flags, t * count, count, gamma, lam, <double*>result,
                        <double*>later,
                    )
        stop = start
        PyErr_CheckSignals()
