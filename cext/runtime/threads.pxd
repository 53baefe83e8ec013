# The types that a job on the thread pool is made of. The headers explain them, and pool.pyx runs the jobs.

from libc.stdint cimport int64_t, uint32_t

# A kernel does one item of a job, on any thread. `slot` numbers the job's threads, and is 0 on the calling thread.
ctypedef void (*Kernel)(const void* job, Py_ssize_t item, int slot) noexcept nogil

cdef extern from "runtime/watch.h" namespace "widestep" nogil:
    int64_t nanoseconds()

    cdef cppclass Watch:
        int64_t failed_index, cause
        void begin(int (*interrupted)() noexcept nogil)
        bint should_stop(int slot)
        void stop()
        bint was_stopped()
        void note_episode_end()
        bint any_episode_ended()
        uint32_t all_notices()
        void report(int64_t index, int64_t cause)
