# Passes over the (T, N) rewards of a rollout, or the (N,) of a step, that carry a sum for each env.
#
# Uses wrappers.pyx: count_rows, empty_like, number_in, standardising
# Uses moments.pxi: merge_sums

cimport numpy as cnp
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t
from widestep._native.arrays cimport pointer
from wrappers.arithmetic cimport TILE, add_steps, count_ends, discount_run, sum_deviations
from wrappers.layout cimport AS_FLOAT32, AS_FLOAT64, Map


ctypedef fused step_count:
    uint8_t
    int32_t

cdef struct Steps:
    Py_ssize_t count, envs  # T * N and N
    const uint8_t* terminated
    const uint8_t* truncated


cdef Steps steps_in(cnp.ndarray rewards, terminated, truncated, Py_ssize_t envs) except *:
    cdef Py_ssize_t count = count_rows(rewards, envs) * envs
    if number_in(rewards) not in (AS_FLOAT32, AS_FLOAT64):
        raise TypeError(f"rewards must be floats, not {rewards.dtype}")
    return Steps(
        count, envs,
        <uint8_t*>pointer(terminated, cnp.NPY_BOOL, count, False),
        <uint8_t*>pointer(truncated, cnp.NPY_BOOL, count, False),
    )


cdef Py_ssize_t discount_rewards(
    Steps s, const floating* rewards, const uint8_t* valid, double gamma, double* returns, const Map* centre,
    double* sums,
) noexcept nogil:
    cdef double[4 * TILE] samples
    cdef Py_ssize_t row, first, k, count, taken = 0
    cdef double shift = centre.shift
    for row from 0 <= row < s.count by s.envs:
        for first from 0 <= first < s.envs by 4 * TILE:
            count, k = min(s.envs - first, <Py_ssize_t>4 * TILE), row + first
            taken += discount_run(
                rewards + k, s.terminated + k, s.truncated + k, valid + k, count, gamma, shift, returns + first, samples
            )
            sum_deviations(AS_FLOAT64, samples, count, 1, centre, sums)
    return taken


def discount(statistics, cnp.ndarray rewards not None, terminated, truncated, valid, double gamma, cnp.ndarray returns):
    """Carry each env's discounted return on, and merge it into the statistics, unless None, after each valid step."""
    cdef Steps s = steps_in(rewards, terminated, truncated, cnp.PyArray_SIZE(returns))
    cdef const uint8_t* counts = <uint8_t*>pointer(valid, cnp.NPY_BOOL, s.count, False)
    cdef double* running = <double*>pointer(returns, cnp.NPY_FLOAT64, s.envs, True)
    cdef cnp.ndarray centre = standardising(0.0 if statistics is None else statistics.mean, 1.0, 0, 0)
    cdef cnp.npy_intp two = 2
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(1, &two, cnp.NPY_FLOAT64, 0)
    cdef const Map* table = <Map*>cnp.PyArray_DATA(centre)
    cdef double* added = <double*>cnp.PyArray_DATA(sums)
    cdef Py_ssize_t taken
    if number_in(rewards) == AS_FLOAT32:
        taken = discount_rewards(s, <const float*>cnp.PyArray_DATA(rewards), counts, gamma, running, table, added)
    else:
        taken = discount_rewards(s, <const double*>cnp.PyArray_DATA(rewards), counts, gamma, running, table, added)
    if statistics is not None:
        merge_sums(statistics, centre, sums, taken)


def discounted_returns(cnp.ndarray rewards not None, terminated, truncated, valid, double gamma, cnp.ndarray returns):
    """Carry each env's discounted return on, as `discount` does, and return its float64 value after each step.

    The rewards must be float32. The result is 0 for a step that is not valid.
    """
    cdef Steps s = steps_in(rewards, terminated, truncated, cnp.PyArray_SIZE(returns))
    cdef const float* values = <float*>pointer(rewards, cnp.NPY_FLOAT32, s.count, False)
    cdef const uint8_t* counts = <uint8_t*>pointer(valid, cnp.NPY_BOOL, s.count, False)
    cdef double* running = <double*>pointer(returns, cnp.NPY_FLOAT64, s.envs, True)
    cdef cnp.ndarray result = empty_like(rewards, cnp.NPY_FLOAT64)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t k
    for k from 0 <= k < s.count by s.envs:
        discount_run(values + k, s.terminated + k, s.truncated + k, counts + k, s.envs, gamma, 0.0, running, out + k)
    return result


cdef tuple sum_episodes(
    Steps s, const floating* rewards, const step_count* taken, double* returns, int64_t* lengths, double* start_times,
    double began, double until,
):
    cdef Py_ssize_t row, i, found = 0
    cdef double now
    cdef cnp.npy_intp ends = count_ends(s.terminated, s.truncated, s.count)
    if ends == 0:
        for row from 0 <= row < s.count by s.envs:
            add_steps(rewards + row, taken + row, s.envs, returns, lengths)
        return None
    cdef cnp.ndarray envs = cnp.PyArray_EMPTY(1, &ends, cnp.NPY_INT64, 0), counts = empty_like(envs, cnp.NPY_INT64)
    cdef cnp.ndarray totals = empty_like(envs, cnp.NPY_FLOAT64), seconds = empty_like(envs, cnp.NPY_FLOAT64)
    for row from 0 <= row < s.count by s.envs:
        add_steps(rewards + row, taken + row, s.envs, returns, lengths)
        now = began + (until - began) * (row + s.envs) / s.count
        for i in range(s.envs):
            if s.terminated[row + i] | s.truncated[row + i] and found < ends:
                (<int64_t*>cnp.PyArray_DATA(envs))[found] = i
                (<double*>cnp.PyArray_DATA(totals))[found] = returns[i]
                (<int64_t*>cnp.PyArray_DATA(counts))[found] = lengths[i]
                (<double*>cnp.PyArray_DATA(seconds))[found] = now - start_times[i]
                returns[i], lengths[i], start_times[i] = 0, 0, now
                found += 1
    return envs, totals, counts, seconds


def follow_episodes(
    cnp.ndarray rewards not None, terminated, truncated, cnp.ndarray taken not None, cnp.ndarray returns not None,
    lengths, start_times, double began, double now,
):
    """Carry each env's return and length on. `taken` has the steps that each reward stands for, as bools or int32.

    Return the env, return, length and seconds of each episode that ended, oldest first, or None if none did. The steps
    are taken to be spread evenly from `began` to `now`.
    """
    cdef Steps s = steps_in(rewards, terminated, truncated, cnp.PyArray_SIZE(returns))
    cdef double* sums = <double*>pointer(returns, cnp.NPY_FLOAT64, s.envs, True)
    cdef int64_t* steps = <int64_t*>pointer(lengths, cnp.NPY_INT64, s.envs, True)
    cdef double* starts = <double*>pointer(start_times, cnp.NPY_FLOAT64, s.envs, True)
    cdef bint flags = cnp.PyArray_TYPE(taken) == cnp.NPY_BOOL
    cdef void* counts = pointer(taken, cnp.NPY_BOOL if flags else cnp.NPY_INT32, s.count, False)
    cdef void* values = cnp.PyArray_DATA(rewards)
    if number_in(rewards) == AS_FLOAT32 and flags:
        return sum_episodes(s, <const float*>values, <const uint8_t*>counts, sums, steps, starts, began, now)
    if number_in(rewards) == AS_FLOAT32:
        return sum_episodes(s, <const float*>values, <const int32_t*>counts, sums, steps, starts, began, now)
    if flags:
        return sum_episodes(s, <const double*>values, <const uint8_t*>counts, sums, steps, starts, began, now)
    return sum_episodes(s, <const double*>values, <const int32_t*>counts, sums, steps, starts, began, now)
