# Runs a job on the pool, listening for Ctrl-C.

cdef extern from "background.h" namespace "widestep" nogil:
    int64_t nanoseconds()
    void run_on_pool "widestep::Pool::run"(Kernel kernel, const void* job, Py_ssize_t items, int threads, Watch* watch)
    void prepare_for_forks()
    void wait_for_all_steps "widestep::Background::wait_for_all"()

    cdef cppclass Pacer:
        int begin(int limit)
        void end()

    cdef cppclass Background:
        void start(void (*function)(void*) noexcept nogil, void* argument) except +
        bint wait(double seconds)

cdef extern from *:
    """
    // Leaves a handler's exception set, for the caller to raise once the job has stopped.
    static int signal_raised() {
        PyGILState_STATE gil = PyGILState_Ensure();
        int failed = PyErr_CheckSignals();
        PyGILState_Release(gil);
        return failed;
    }
    """
    int signal_raised() noexcept nogil

cdef enum:
    WORTH_WAKING = 150_000  # ns of work, at a guess, for which a job that runs once should wake the workers

cdef size_t main_thread = threading.main_thread().ident


def adopt_main_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()


def finish_pending_steps():
    """`fork` waits for them too, but holding the GIL, which a user's step takes to print."""
    with nogil:
        wait_for_all_steps()


prepare_for_forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=finish_pending_steps, after_in_child=adopt_main_thread)


cdef inline void begin_watch(Watch* watch) noexcept:
    # Only the main thread runs signal handlers, so no other need take the GIL to look.
    if <size_t>PyThread_get_thread_ident() == main_thread:
        watch.begin(signal_raised)
    else:
        watch.begin(NULL)


cdef inline Py_ssize_t block_count(Py_ssize_t count, Py_ssize_t block_size) noexcept nogil:
    return (count + block_size - 1) // block_size


cdef inline int raise_if_interrupted(Watch* watch) except -1:
    return -1 if watch.was_stopped() else 0  # the handler's exception is already set


cdef int run(Kernel kernel, Job* job, Py_ssize_t items, int threads, double cost) except -1:
    """`cost` is a guess at the job's nanoseconds on one thread."""
    begin_watch(job.watch)
    with nogil:
        run_on_pool(kernel, job, items, threads if cost > WORTH_WAKING else 1, job.watch)
    return raise_if_interrupted(job.watch)


def clock():
    """Seconds on the clock that episode times come from."""
    return nanoseconds() * 1e-9
