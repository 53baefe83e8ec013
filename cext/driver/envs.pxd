cimport numpy as cnp
from driver.jobs cimport Batch, Job, Kernels, Records
from driver.table cimport Block
from libc.stdint cimport uint64_t
from nn.inference.policy cimport FLOAT32, FLOAT64, INT32, INT64, UINT8
from runtime.threads cimport Kernel, Watch


cdef extern from "runtime/free_threading.h" namespace "widestep":
    cdef cppclass Phase:
        int move(int start, int end)
        void set(int phase)

cdef enum:  # These are the phases of the lock on a batch.
    IDLE
    IN_USE
    PENDING  # A step is running in the background.
    DEFERRED  # The result of `reset_async` or `call_async` is waiting to be taken.
    CLOSED


cdef class Envs:
    cdef Batch batch
    cdef const Kernels* kernels
    cdef Watch watch
    cdef Phase phase
    cdef int real_type  # NumPy's number for the dtype of the rewards and the parameters.
    cdef Py_ssize_t stride, block_size, listed_arrays
    cdef readonly int threads
    cdef readonly Py_ssize_t count, shape_count
    cdef readonly dict arrays
    cdef readonly cnp.ndarray action_bounds
    cdef public bint started  # Whether the envs have been reset, and no call that moves them was cut off since.
    cdef public uint64_t moves  # The number of calls that have moved the envs within their episodes.
    cdef object rules, fields
    cdef list owned  # This and `param_arrays` keep alive the memory that `batch` points to.
    cdef tuple param_arrays
    cdef tuple deferred

    cdef char* allocate(self, Py_ssize_t size) except? NULL
    cdef int allocate_arrays(self, arrays) except -1
    cdef int allocate_scratch(self) except -1
    cdef int allocate_for_repeats(self) except -1
    cdef Records allocate_records(self, Py_ssize_t rows) except *
    cdef int allocate_block(self, Block* b, Py_ssize_t rows) except -1
    cdef int acquire(self) except -1
    cdef object refusal(self, int phase)
    cpdef int require_started(self) except -1
    cdef Job job(self, Py_ssize_t block_size) noexcept
    cdef int run_blocks(self, Kernel kernel, Job* job, double cost_per_env) except -1
    cdef int raise_failure(self) except -1
    cdef Records records_in(self, observations, action_masks, info, Py_ssize_t count) except *


cdef inline int action_dtype(cnp.ndarray actions) noexcept:
    """Return the dtype with which the kernels can read these actions in place, or -1 if they cannot."""
    cdef int dtype = cnp.PyArray_TYPE(actions)
    if not cnp.PyArray_ISCARRAY_RO(actions):
        return -1
    if cnp.PyTypeNum_ISSIGNED(dtype) and cnp.PyArray_ITEMSIZE(actions) >= 4:
        return INT64 if cnp.PyArray_ITEMSIZE(actions) == 8 else INT32
    if dtype == cnp.NPY_FLOAT32:
        return FLOAT32
    if dtype == cnp.NPY_FLOAT64:
        return FLOAT64
    return UINT8 if dtype == cnp.NPY_UINT8 or dtype == cnp.NPY_BOOL else -1
