"""Runs jobs on the thread pool, and listens for Ctrl-C meanwhile.

Each compiled module has its own copy of any C++ global. So every other module runs its jobs through this one, and the
process has one pool.
"""

from cpython.pythread cimport PyThread_get_thread_ident
from runtime.threads cimport Kernel, Watch, nanoseconds

import os
import threading


cdef extern from "runtime/pool.h" namespace "widestep" nogil:
    void pool_run "widestep::Pool::run"(Kernel kernel, const void* job, Py_ssize_t items, int threads, Watch* watch)
    void pool_forget "widestep::Pool::forget"()

cdef extern from "runtime/background.h" namespace "widestep" nogil:
    void prepare_for_forks(void (*in_child)() noexcept nogil)
    void wait_for_all_steps "widestep::Background::wait_for_all"()
    void start "widestep::Background::start"(Background*, void (*)(void*) noexcept nogil, void* argument) except +

cdef extern from *:
    """
    // Runs Python's signal handlers. If one raises, its exception stays set until the job has stopped.
    static int signal_raised() {
        PyGILState_STATE gil = PyGILState_Ensure();
        int failed = PyErr_CheckSignals();
        PyGILState_Release(gil);
        return failed;
    }
    """
    int signal_raised() noexcept nogil

cdef enum:
    MAX_TIMED_ITEMS = 256

cdef size_t main_thread = threading.main_thread().ident
cdef bint is_timing = False
cdef double[MAX_TIMED_ITEMS + 1] seconds_by_items


cdef void run_on_pool(Kernel kernel, const void* job, Py_ssize_t items, int threads, Watch* watch) noexcept nogil:
    """Call the kernel once for each item, on at most `threads` threads."""
    cdef double start = nanoseconds() if is_timing else 0
    pool_run(kernel, job, items, threads, watch)
    if start:
        seconds_by_items[min(items, <Py_ssize_t>MAX_TIMED_ITEMS)] += (nanoseconds() - start) * 1e-9


cdef int run_job(Kernel kernel, const void* job, Py_ssize_t items, int threads, Watch* watch, double cost) except -1:
    """Run a job without the GIL, and raise if Ctrl-C stops it. `cost` estimates its nanoseconds on one thread."""
    begin_watch(watch)
    with nogil:
        run_on_pool(kernel, job, items, threads if cost > WORTH_WAKING else 1, watch)
    return raise_if_interrupted(watch)


cdef void begin_watch(Watch* watch) noexcept:
    """Prepare the watch for a new job. Only the main thread runs signal handlers, so only it polls for them."""
    if <size_t>PyThread_get_thread_ident() == main_thread:
        watch.begin(signal_raised)
    else:
        watch.begin(NULL)


cdef int start_in_background(Background* background, void (*function)(void*) noexcept nogil, void* argument) except -1:
    """Call the function on a thread of its own. A fork waits until the call is over."""
    start(background, function, argument)
    return 0


def clock():
    """Return the seconds on the clock that measures episode times."""
    return nanoseconds() * 1e-9


def time_jobs(function):
    """Call the function, and return a dict from a number of items to the seconds spent in jobs with that many.

    The benchmarks estimate from this what more cores would gain. No other Python thread may run jobs meanwhile.
    """
    global is_timing
    cdef Py_ssize_t items
    for items in range(MAX_TIMED_ITEMS + 1):
        seconds_by_items[items] = 0
    is_timing = True
    try:
        function()
    finally:
        is_timing = False
    return {items: seconds_by_items[items] for items in range(1, MAX_TIMED_ITEMS + 1) if seconds_by_items[items]}


def adopt_main_thread():
    """Note that the thread that forked is the main thread of the child."""
    global main_thread
    main_thread = PyThread_get_thread_ident()


def finish_pending_steps():
    """Wait for background steps without the GIL, which a user's step needs in order to print.

    The C handler of `fork` waits for them too, but it holds the GIL.
    """
    with nogil:
        wait_for_all_steps()


prepare_for_forks(pool_forget)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=finish_pending_steps, after_in_child=adopt_main_thread)
