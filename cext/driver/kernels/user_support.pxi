# The functions that users' compiled tasks call: for random numbers, to ask whether to stop, and to search for NaN.
#
# Uses blocks.pxi: should_stop

from driver.table cimport GROUP, Block
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, Random, RandomStorage, normal_from_uniform, real, store
from simd.streams cimport Purpose, Stream


cdef extern from "driver/user_support.h" namespace "widestep" nogil:
    enum: RUN
    void draw_run(const Stream* stream, int32_t step, uint32_t purpose, uint32_t first, bint normal, float* to)
    int64_t first_nan(const float* values, int64_t count)
    const void* current_block


cdef void draw_rows(
    const Stream* streams, const int32_t* steps, const int32_t* envs, Py_ssize_t count, Py_ssize_t draws,
    uint64_t normals, Purpose purpose, float* rows,
) noexcept nogil:
    """Make the first `draws` random draws for up to GROUP envs, in `rows` of (draws, 2, GROUP).

    With a list of `envs`, they are the draws that start those envs' episodes. Otherwise they are this step's draws for
    the first `count` envs. Each is given as a uniform in [0, 1), and also as a normal if it has a bit in `normals`.
    """
    cdef RandomStorage storage
    cdef Random random
    cdef real unit
    cdef Py_ssize_t first, k
    debug_assert(count <= GROUP and draws <= 64, "the rows hold one group, and `normals` has a bit for each draw")
    for first from 0 <= first < count by WIDTH:
        if envs:
            random = Random.gathered(storage, streams, NULL, envs + first, <int>min(count - first, WIDTH), purpose)
        else:
            random = Random(storage, streams + first, NULL, steps + first, purpose)
        for k in range(draws):
            unit = random.uniform01()
            store(rows + 2 * k * GROUP + first, unit)
            if normals >> k & 1:
                store(rows + (2 * k + 1) * GROUP + first, normal_from_uniform(unit))


cdef void draw_later(
    const Stream* stream, int32_t step, Purpose purpose, uint32_t first, bint normal, float* to
) noexcept nogil:
    """Make a run of one env's draws from number `first` on, for a function that needs more than `draw_rows` gave."""
    draw_run(stream, step, purpose, first, normal, to)


cdef void enter_block(const Block* b) noexcept nogil:
    """Remember the block that this thread is working on, for `poll_block`."""
    global current_block
    current_block = b


cdef int poll_block() noexcept nogil:
    """Return whether the user's function should stop, as after Ctrl-C."""
    cdef const Block* b = <const Block*>current_block
    cdef int stop = should_stop(b)
    enter_block(b)  # A signal handler may have stepped other envs on this thread.
    return stop


DRAWS_IN_A_RUN = <int>RUN
USER_FUNCTIONS = {
    "draw_rows": <size_t>&draw_rows,
    "draw_later": <size_t>&draw_later,
    "first_nan": <size_t>&first_nan,
    "enter_block": <size_t>&enter_block,
    "poll_block": <size_t>&poll_block,
}
