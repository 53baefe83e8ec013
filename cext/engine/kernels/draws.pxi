# For users' tasks, which are compiled elsewhere: the random streams, whether to stop, and a search for NaN.

cdef extern from "draws.h" namespace "widestep" nogil:
    enum: RUN
    void draw_run(const Stream* stream, int32_t step, uint32_t purpose, uint32_t first, bint normal, float* to)
    int64_t first_nan(const float* values, int64_t count)
    const void* current_block


cdef void draw_rows(
    const Stream* streams, const int32_t* steps, const int32_t* envs, Py_ssize_t count, Py_ssize_t draws,
    uint64_t normals, float* rows,
) noexcept nogil:
    """Fill (draws, 2, GROUP) rows, for at most GROUP envs: the starts of those listed, or else noise for the first.

    Each draw is given as a unit, and those with a bit in `normals` as a normal too.
    """
    cdef RandomStorage storage
    cdef Random random
    cdef real unit
    cdef Py_ssize_t first, k
    for first from 0 <= first < count by WIDTH:
        if envs:
            random = Random.gathered(storage, streams, NULL, envs + first, <int>min(count - first, WIDTH), FOR_START)
        else:
            random = Random(storage, streams + first, NULL, steps + first, FOR_NOISE)
        for k in range(draws):
            unit = random.unit()
            store(rows + 2 * k * GROUP + first, unit)
            if normals >> k & 1:
                store(rows + (2 * k + 1) * GROUP + first, normal_from(unit))


cdef void draw_later(
    const Stream* stream, int32_t step, bint at_start, uint32_t first, bint normal, float* to
) noexcept nogil:
    draw_run(stream, step, FOR_START if at_start else FOR_NOISE, first, normal, to)


cdef void enter_block(const Block* b) noexcept nogil:
    global current_block
    current_block = b


cdef int poll_block() noexcept nogil:
    cdef const Block* b = <const Block*>current_block
    cdef int stop = should_stop(b)
    enter_block(b)  # a signal's handler may have stepped other envs
    return stop


DRAWS_IN_A_RUN = <int>RUN
USER_FUNCTIONS = {
    "draw_rows": <size_t>&draw_rows,
    "draw_later": <size_t>&draw_later,
    "first_nan": <size_t>&first_nan,
    "enter_block": <size_t>&enter_block,
    "poll_block": <size_t>&poll_block,
}
