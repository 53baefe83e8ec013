"""Provides the arrays that a step returns, and uses each again once the caller has dropped it."""

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from driver.jobs cimport StepJob
from driver.table cimport whole_groups
from libc.stdint cimport uint8_t
from widestep._native.arrays cimport ALIGNMENT, aligned

import numpy as np

cnp.import_array()

cdef extern from "runtime/free_threading.h":
    """
    // Returns true if the only reference to an array is ours, and no view shares its memory.
    static inline bool is_forgotten(PyObject* object) {
        auto array = (PyArrayObject_fields*)object;
        using widestep::has_one_reference;
        return has_one_reference(object) && !array->weakreflist && array->base && has_one_reference(array->base);
    }

    // Returns an array with the dtype and shape of another, over memory that it does not own.
    static inline PyObject* array_over(PyObject* object, void* data) {
        auto like = (PyArrayObject*)object;
        Py_INCREF(PyArray_DESCR(like));
        return PyArray_NewFromDescr(
            &PyArray_Type, PyArray_DESCR(like), PyArray_NDIM(like), PyArray_DIMS(like), NULL, data, NPY_ARRAY_CARRAY,
            NULL
        );
    }
    """
    bint is_forgotten(PyObject*)
    object array_over(PyObject*, void* data)

cdef enum:
    SPARE_ARRAYS = 3


@cython.final
cdef class Output:
    """The source of one of a step's arrays, whose memory is padded to whole groups of envs.

    An array is used again once nothing refers to it or to its memory. Creating one is a large part of a small step, and
    in a large step the page faults of fresh memory cost more than the physics. If `overwrites`, it is always reused.
    """

    def __cinit__(self, tuple shape, dtype, bint overwrites, bint pads=True):
        self.arrays, self.overwrites = [], overwrites
        self.pattern = np.ndarray(shape, dtype, bytes(dtype.itemsize), 0, (0,) * len(shape))
        self.size = self.pattern.nbytes // max(shape[0], 1) * (whole_groups(shape[0]) if pads else shape[0])

    def take(self):
        """Return an array that the caller may fill."""
        return self.next()

    cdef cnp.ndarray next(self):
        cdef PyObject* array
        cdef Py_ssize_t k
        for k in range(len(self.arrays)):
            array = PyList_GET_ITEM(self.arrays, k)
            if (self.overwrites or is_forgotten(array)) and self.is_intact(<cnp.ndarray>array):
                self.data = cnp.PyArray_BYTES(<cnp.ndarray>array)
                return <cnp.ndarray>array
        return self.make()

    cdef bint is_intact(self, cnp.ndarray array) noexcept:
        """Return False if the array's last user changed its shape, dtype, flags or memory in place."""
        cdef int axis
        if array.ndim != self.pattern.ndim:
            return False
        for axis in range(array.ndim):
            if array.shape[axis] != self.pattern.shape[axis]:
                return False
        return (
            cnp.PyArray_ISCARRAY(array)
            and not cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_OWNDATA)
            and <PyObject*>cnp.PyArray_DESCR(array) == <PyObject*>cnp.PyArray_DESCR(self.pattern)
            and cnp.PyArray_CheckExact(<object>cnp.PyArray_BASE(array))
        )

    cdef cnp.ndarray make(self):
        cdef cnp.npy_intp size = self.size + ALIGNMENT
        cdef cnp.ndarray buffer = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.data = aligned(buffer)
        cdef cnp.ndarray array = array_over(<PyObject*>self.pattern, self.data)
        cnp.set_array_base(array, buffer)
        if len(self.arrays) < SPARE_ARRAYS:
            self.arrays.append(array)
        else:
            self.arrays[self.oldest] = array
            self.oldest = (self.oldest + 1) % SPARE_ARRAYS
        return array


cdef object next_or_none(Output output, void** data):
    """Return the output's next array and point `data` at it, or return None if there is no such output."""
    if output is None:
        data[0] = NULL
        return None
    array = output.next()
    data[0] = output.data
    return array


cdef class Outputs:
    """All the arrays that a step of `count` envs returns."""

    def __cinit__(self, Py_ssize_t count, fields, bint same_step, bint episode_stats, bint overwrites):
        def columns(*dtypes):
            return [Output((count,), np.dtype(dtype), overwrites) for dtype in dtypes]

        def records():
            return [field and Output((count, *field.shape), field.dtype, overwrites) for field in fields.records]

        self.count = count
        self.observations, self.action_masks, self.info = records()
        self.rewards, self.terminated, self.truncated = columns(fields.rewards.dtype, bool, bool)
        self.has_records = self.action_masks is not None or self.info is not None
        self.records = None, None, None, None
        if same_step or episode_stats:
            (self.ended,) = columns(bool)
        if same_step:
            self.final_observations, self.final_action_masks, self.final_info = records()
        if episode_stats:
            self.episode_returns, self.episode_lengths, self.episode_times = columns(np.float64, np.int64, np.float64)

    cdef int prepare(self, StepJob* job) except -1:
        """Pick the next arrays, and point the job at them."""
        self.result = (self.observations.next(), self.rewards.next(), self.terminated.next(), self.truncated.next(), {})
        job.records.observations, job.rewards = self.observations.data, self.rewards.data
        job.terminated, job.truncated = <uint8_t*>self.terminated.data, <uint8_t*>self.truncated.data
        if self.has_records:
            self.records = (
                next_or_none(self.action_masks, <void**>&job.records.action_masks),
                next_or_none(self.info, &job.records.info),
                next_or_none(self.final_action_masks, <void**>&job.final_records.action_masks),
                next_or_none(self.final_info, &job.final_records.info),
            )
        if self.ended is None:
            return 0
        self.ended_array = next_or_none(self.ended, <void**>&job.ended)
        self.final_array = next_or_none(self.final_observations, &job.final_records.observations)
        if self.episode_returns is not None:
            self.episode_arrays = {
                "r": next_or_none(self.episode_returns, <void**>&job.episode_returns),
                "l": next_or_none(self.episode_lengths, <void**>&job.episode_lengths),
                "t": next_or_none(self.episode_times, <void**>&job.episode_times),
            }
        return 0

    cdef tuple take_result(self, bint any_ended):
        """Return the step's five results, and drop our references so that only the caller holds the arrays."""
        cdef tuple result = self.result
        cdef dict info = <dict>result[4]
        if any_ended and self.final_array is not None:
            info["final_obs"] = self.final_array
            info["_final_obs"] = cnp.PyArray_Copy(self.ended_array)
            info["final_info"] = {}
            info["_final_info"] = cnp.PyArray_Copy(self.ended_array)
        if any_ended and self.episode_arrays is not None:
            info["episode"] = self.episode_arrays
            info["_episode"] = self.ended_array
        self.result = self.ended_array = self.final_array = self.episode_arrays = None
        return result

    cdef tuple take_records(self):
        """Return the action masks, the info, the final action masks and the final info, and drop our references."""
        records, self.records = self.records, (None, None, None, None)
        return records
