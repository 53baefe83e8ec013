# Keeps running sums of each env's rewards: discounted returns for scaling rewards, and the returns of episodes. The
# rewards are either those of a rollout, (T, N), or those of one step, (N,).
#
# Uses wrappers.pyx: count_rows, empty_like, standardizing_maps, value_type_of
# Uses moments.pxi: merge_sums

cimport numpy as cnp
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t
from widestep._native.arrays cimport pointer
from wrappers.arithmetic cimport VALUES_PER_TILE, add_step_to_episodes, count_ends, discount_step, sum_deviations
from wrappers.layout cimport AS_FLOAT32, AS_FLOAT64, AffineMap


# The number of env steps that a reward stands for is a bool, or an int32 if actions are repeated.
ctypedef fused step_count:
    uint8_t
    int32_t

# The size of an array of rewards, and the flags that say where its episodes end.
cdef struct RewardSteps:
    Py_ssize_t count, envs  # These are T * N and N.
    const uint8_t* terminated
    const uint8_t* truncated


cdef RewardSteps steps_in(cnp.ndarray rewards, terminated, truncated, Py_ssize_t envs) except *:
    """Return checked pointers to the flags, or raise unless the rewards are floats for `envs` envs."""
    cdef Py_ssize_t count = count_rows(rewards, envs) * envs
    if value_type_of(rewards) not in (AS_FLOAT32, AS_FLOAT64):
        raise TypeError(f"rewards must be floats, not {rewards.dtype}")
    return RewardSteps(
        count, envs,
        <uint8_t*>pointer(terminated, cnp.NPY_BOOL, count, False),
        <uint8_t*>pointer(truncated, cnp.NPY_BOOL, count, False),
    )


cdef Py_ssize_t discount_rewards(
    RewardSteps s, const floating* rewards, const uint8_t* valid, double gamma, double* returns,
    const AffineMap* centre, double* sums,
) noexcept nogil:
    """Advance the discounted returns through all the steps, and return the number of valid steps.

    After each valid step, the return's deviation from `centre.shift` is added to sums[0], and its square to sums[1].
    """
    cdef double[4 * VALUES_PER_TILE] samples
    cdef Py_ssize_t row, first, k, count, valid_count = 0
    cdef double shift = centre.shift
    for row from 0 <= row < s.count by s.envs:
        for first from 0 <= first < s.envs by 4 * VALUES_PER_TILE:
            count, k = min(s.envs - first, <Py_ssize_t>4 * VALUES_PER_TILE), row + first
            valid_count += discount_step(
                rewards + k, s.terminated + k, s.truncated + k, valid + k, count, gamma, shift, returns + first, samples
            )
            sum_deviations(AS_FLOAT64, samples, count, 1, centre, sums)
    return valid_count


def update_discounted_returns(
    statistics, cnp.ndarray rewards not None, terminated, truncated, valid, double gamma, cnp.ndarray returns
):
    """Advance each env's discounted return in `returns`, in place.

    The return after each valid step is added to `statistics`, which is a `RunningMeanStd` or None.
    """
    cdef RewardSteps s = steps_in(rewards, terminated, truncated, cnp.PyArray_SIZE(returns))
    cdef const uint8_t* is_valid = <uint8_t*>pointer(valid, cnp.NPY_BOOL, s.count, False)
    cdef double* running = <double*>pointer(returns, cnp.NPY_FLOAT64, s.envs, True)
    cdef cnp.ndarray centre = standardizing_maps(0.0 if statistics is None else statistics.mean, 1.0, 0, 0)
    cdef cnp.npy_intp two = 2
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(1, &two, cnp.NPY_FLOAT64, 0)
    cdef const AffineMap* table = <AffineMap*>cnp.PyArray_DATA(centre)
    cdef double* added = <double*>cnp.PyArray_DATA(sums)
    cdef Py_ssize_t count
    if value_type_of(rewards) == AS_FLOAT32:
        count = discount_rewards(s, <const float*>cnp.PyArray_DATA(rewards), is_valid, gamma, running, table, added)
    else:
        count = discount_rewards(s, <const double*>cnp.PyArray_DATA(rewards), is_valid, gamma, running, table, added)
    if statistics is not None:
        merge_sums(statistics, centre, sums, count)


def discounted_returns(cnp.ndarray rewards not None, terminated, truncated, valid, double gamma, cnp.ndarray returns):
    """Advance each env's discounted return through the steps, and return its float64 value after each of them.

    The rewards must be float32. The result is 0 for a step that is not valid.
    """
    cdef RewardSteps s = steps_in(rewards, terminated, truncated, cnp.PyArray_SIZE(returns))
    cdef const float* values = <float*>pointer(rewards, cnp.NPY_FLOAT32, s.count, False)
    cdef const uint8_t* is_valid = <uint8_t*>pointer(valid, cnp.NPY_BOOL, s.count, False)
    cdef double* running = <double*>pointer(returns, cnp.NPY_FLOAT64, s.envs, True)
    cdef cnp.ndarray result = empty_like(rewards, cnp.NPY_FLOAT64)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t k
    for k from 0 <= k < s.count by s.envs:
        discount_step(values + k, s.terminated + k, s.truncated + k, is_valid + k, s.envs, gamma, 0.0, running, out + k)
    return result


def still_running(cnp.ndarray terminated not None, truncated):
    """Return a bool array that is True where neither flag is set."""
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(terminated)
    cdef const uint8_t* first = <uint8_t*>pointer(terminated, cnp.NPY_BOOL, count, False)
    cdef const uint8_t* second = <uint8_t*>pointer(truncated, cnp.NPY_BOOL, count, False)
    cdef cnp.ndarray running = empty_like(terminated, cnp.NPY_BOOL)
    cdef uint8_t* out = <uint8_t*>cnp.PyArray_DATA(running)
    for i in range(count):
        out[i] = (first[i] | second[i]) == 0
    return running


cdef tuple sum_episodes(
    RewardSteps s, const floating* rewards, const step_count* taken, double* returns, int64_t* lengths,
    double* start_times, double began, double until,
):
    """Do the work of `track_episodes` for one pair of dtypes."""
    cdef Py_ssize_t row, i, found = 0
    cdef double now
    cdef cnp.npy_intp ends = count_ends(s.terminated, s.truncated, s.count)
    if ends == 0:
        for row from 0 <= row < s.count by s.envs:
            add_step_to_episodes(rewards + row, taken + row, s.envs, returns, lengths)
        return None
    cdef cnp.ndarray envs = cnp.PyArray_EMPTY(1, &ends, cnp.NPY_INT64, 0), counts = empty_like(envs, cnp.NPY_INT64)
    cdef cnp.ndarray totals = empty_like(envs, cnp.NPY_FLOAT64), seconds = empty_like(envs, cnp.NPY_FLOAT64)
    for row from 0 <= row < s.count by s.envs:
        add_step_to_episodes(rewards + row, taken + row, s.envs, returns, lengths)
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


def track_episodes(
    cnp.ndarray rewards not None, terminated, truncated, cnp.ndarray taken not None, cnp.ndarray returns not None,
    lengths, start_times, double began, double now,
):
    """Add the steps to the `returns` and `lengths` of the running episodes, and report the episodes that ended.

    `taken` has the number of env steps that each reward stands for, as bools or int32. The result is None if no episode
    ended. Otherwise it is four arrays, with the env, return, length and duration of each such episode, oldest first.
    Durations are in seconds, and assume that the steps were spread evenly from the time `began` to `now`.
    """
    cdef RewardSteps s = steps_in(rewards, terminated, truncated, cnp.PyArray_SIZE(returns))
    cdef double* sums = <double*>pointer(returns, cnp.NPY_FLOAT64, s.envs, True)
    cdef int64_t* steps = <int64_t*>pointer(lengths, cnp.NPY_INT64, s.envs, True)
    cdef double* starts = <double*>pointer(start_times, cnp.NPY_FLOAT64, s.envs, True)
    cdef bint are_bools = cnp.PyArray_TYPE(taken) == cnp.NPY_BOOL
    cdef void* counts = pointer(taken, cnp.NPY_BOOL if are_bools else cnp.NPY_INT32, s.count, False)
    cdef void* values = cnp.PyArray_DATA(rewards)
    if value_type_of(rewards) == AS_FLOAT32 and are_bools:
        return sum_episodes(s, <const float*>values, <const uint8_t*>counts, sums, steps, starts, began, now)
    if value_type_of(rewards) == AS_FLOAT32:
        return sum_episodes(s, <const float*>values, <const int32_t*>counts, sums, steps, starts, began, now)
    if are_bools:
        return sum_episodes(s, <const double*>values, <const uint8_t*>counts, sums, steps, starts, began, now)
    return sum_episodes(s, <const double*>values, <const int32_t*>counts, sums, steps, starts, began, now)
