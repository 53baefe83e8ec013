from runtime.threads cimport Kernel, Watch


cdef extern from "runtime/pacer.h" namespace "widestep" nogil:
    cdef cppclass Pacer:
        int begin(int limit)
        void end()

cdef extern from "runtime/background.h" namespace "widestep" nogil:
    cdef cppclass Background:
        bint wait(double seconds)

cdef enum:
    WORTH_WAKING = 150_000  # A job that runs once wakes the workers only if it takes about this many nanoseconds.

cdef void run_on_pool(Kernel kernel, const void* job, Py_ssize_t items, int threads, Watch* watch) noexcept nogil
cdef int run_job(Kernel kernel, const void* job, Py_ssize_t items, int threads, Watch* watch, double cost) except -1
cdef void begin_watch(Watch* watch) noexcept
cdef int start_in_background(Background* background, void (*function)(void*) noexcept nogil, void* argument) except -1


cdef inline int raise_if_interrupted(Watch* watch) except -1:
    return -1 if watch.was_stopped() else 0  # The signal handler has already set its exception.
