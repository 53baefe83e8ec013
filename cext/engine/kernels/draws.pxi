# The random streams, for users' tasks, which are compiled elsewhere. A draw is given as a unit and as a normal.

cdef void draw_rows(
    const Stream* streams, const int32_t* steps, const int32_t* envs, Py_ssize_t count, Py_ssize_t draws, float* rows
) noexcept nogil:
    """Fill (draws, 2, GROUP) rows, for at most GROUP envs: the starts of those listed, or else noise for the first."""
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
            store(rows + (2 * k + 1) * GROUP + first, normal_from(unit))


cdef float draw_one(const Stream* stream, int32_t step, bint at_start, uint32_t draw, bint normal) noexcept nogil:
    cdef Stream[WIDTH] streams
    cdef int32_t[WIDTH] steps
    cdef RandomStorage storage
    cdef Random random
    cdef int lane
    for lane in range(WIDTH):
        streams[lane], steps[lane] = stream[0], step
    random = Random(storage, streams, NULL, steps, FOR_START if at_start else FOR_NOISE)
    random.skip_to(draw)
    if normal:
        return <float>first_lane(random.normal())
    return <float>first_lane(random.unit())


DRAW_ROWS_ADDRESS = <size_t>&draw_rows
DRAW_ONE_ADDRESS = <size_t>&draw_one
