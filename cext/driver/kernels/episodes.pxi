# The episode loop: time limits, autoreset and statistics. Stepping and every kind of rollout go through `advance`.
#
# Uses blocks.pxi: copy_records, list_ended, list_envs, mark_running, pad_list, should_stop
# Uses copies.pxi: copy_stepped
# Uses samplers.pxi: draw_params

from cython cimport floating
from driver.convert cimport add_to, add_where
from driver.jobs cimport NEXT_STEP, SAME_STEP, Batch, Job, Records, Scratch
from driver.table cimport CUT_SHORT, ENDED, GROUP, TERMINATED, TRUNCATED, Block, Task, TaskFunctions
from libc.stdint cimport int32_t, int64_t, uint32_t, uint8_t
from libc.string cimport memcpy, memset
from runtime.debug cimport ASSERTIONS_ARE_ON, debug_assert
from simd.bytes cimport GroupBytes, increment_and_compare, load_bytes, store_bytes
from simd.streams cimport Stream


# What `advance` reports about the episodes that end on a step. The task itself writes the other outputs.
cdef struct Endings:
    Py_ssize_t repeats  # The number of the task's steps in one step of the env, unless the episode ends first.
    uint8_t* truncated
    int32_t* ended  # The envs whose episodes ended on this step. The list is valid only if `wants_ended`.
    Py_ssize_t ended_count
    bint wants_ended
    # The rest may be null. The three statistics are written only for the envs that ended.
    Records successors  # The records before any same-step reset.
    double* episode_returns
    int64_t* episode_lengths
    double* episode_times


cdef inline Endings endings_in(const Scratch* scratch, Py_ssize_t repeats) noexcept nogil:
    """Return endings that use the thread's buffers, and ask for nothing optional."""
    return Endings(repeats, scratch.truncated, scratch.envs, 0, False, Records(NULL, NULL, NULL), NULL, NULL, NULL)


cdef inline void zero_listed(floating* values, const int32_t* envs, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        values[envs[k]] = 0


cdef bint restart(const Job* job, Block* b, int32_t* envs, Py_ssize_t count) noexcept nogil:
    """Begin new episodes for the listed envs. Return False if the task fails."""
    cdef Py_ssize_t k
    cdef int32_t env
    cdef const TaskFunctions* task = &job.batch.task.functions
    cdef Stream* streams = b.streams
    cdef int32_t* steps = b.steps
    cdef uint8_t* status = b.status
    if count == 0:
        return True
    pad_list(b, envs, count)
    for k in range(count):
        env = envs[k]
        streams[env].episode += 1
        steps[env] = 0
        status[env] = 0
    if b.returns:
        zero_listed(b.returns, envs, count)
    if b.start_times:
        for k in range(count):
            b.start_times[envs[k]] = job.now
    if job.batch.sampler_count:
        draw_params(job.batch, b, envs, count)
    if not task.reset(b, envs, count):
        return False
    return not task.after_reset or (task.renew(b, envs, count) and task.after_reset(b, envs, count))


cdef inline Py_ssize_t update_statuses(
    const Batch* batch, Block* b, uint8_t* truncations, int32_t* envs, bint list_idle
) noexcept nogil:
    """Count the step, apply the time limit, and mark the episodes that end.

    List the envs that had ended before this step if `list_idle`, and otherwise those that end on it. Return how many.
    """
    cdef GroupBytes status, idle, running, terminated, truncated
    cdef Py_ssize_t i, listed = 0, count = b.count
    cdef int32_t* steps = b.steps
    cdef uint8_t* statuses = b.status
    cdef uint8_t* terminations = b.terminated
    cdef int32_t max_untruncated_steps = batch.max_untruncated_steps
    for i from 0 <= i < count by GROUP:
        status = load_bytes(statuses + i)
        idle = status & ENDED
        running = idle.equals(0)
        terminated = load_bytes(terminations + i) & running
        truncated = (increment_and_compare(steps + i, max_untruncated_steps) | status.equals(CUT_SHORT)) & running
        store_bytes(terminations + i, terminated)
        store_bytes(truncations + i, truncated)
        store_bytes(statuses + i, idle | terminated | (truncated + truncated))
        listed += list_envs(envs + listed, i, count, idle if list_idle else terminated | truncated)
    return listed


cdef inline Py_ssize_t move(
    const Batch* batch, Block* b, uint8_t* truncations, int32_t* envs, bint list_idle
) noexcept nogil:
    """Take one step of the task. Return the number of envs that `update_statuses` lists, or -1 if the task fails."""
    cdef const TaskFunctions* task = &batch.task.functions
    cdef Py_ssize_t i
    if task.before_physics and not task.before_physics(b):
        return -1
    if task.physics and not task.physics(b):
        return -1
    if task.after_physics and not task.after_physics(b):
        return -1
    if ASSERTIONS_ARE_ON:
        for i in range(b.count):
            debug_assert(b.status[i] & ENDED or b.terminated[i] <= 1, "a task writes `terminated` as 0 or 1")
    return update_statuses(batch, b, truncations, envs, list_idle)


cdef inline void add_rewards(floating* sums, const floating* rewards, const Block* b, uint8_t* running) noexcept nogil:
    add_where(sums, rewards, running, b.count)
    if b.returns:
        add_where(b.returns, rewards, running, b.count)


cdef Py_ssize_t move_repeatedly(const Job* job, Block* b, Endings* t, bint list_idle) noexcept nogil:
    """Call `move` up to `t.repeats` times with the same actions, and sum the rewards.

    A task may go on moving an env that has ended. So each such env is copied aside as it ends, and put back afterwards.
    """
    cdef const Batch* batch = job.batch
    cdef const Scratch* scratch = batch.scratch + b.slot
    cdef Block held = scratch.held
    cdef int32_t* envs = scratch.held_envs
    cdef Py_ssize_t _, i, found, ended = 0, idle = list_ended(b, t.ended), size = batch.task.rewards.item_size

    debug_assert(scratch.running != NULL, "the buffers for repeats have been allocated")
    memset(held.rewards, 0, b.count * size)
    memset(scratch.repeats_taken, 0, b.count * sizeof(int32_t))
    for _ in range(t.repeats):
        mark_running(b, scratch.running)
        found = -1 if should_stop(b) else move(batch, b, t.truncated, envs + ended, False)
        if found < 0:
            return -1
        if size == sizeof(float):
            add_rewards(<float*>held.rewards, <float*>b.rewards, b, scratch.running)
        else:
            add_rewards(<double*>held.rewards, <double*>b.rewards, b, scratch.running)
        add_where(scratch.repeats_taken, scratch.running, scratch.running, b.count)
        copy_stepped(batch, &held, b, envs + ended, found)
        ended += found
        debug_assert(idle + ended <= b.count, "an episode ends only once")
        if idle + ended == b.count:
            break
    copy_stepped(batch, b, &held, envs, ended)
    memcpy(b.rewards, held.rewards, b.count * size)
    for i in range(ended):
        b.terminated[envs[i]] = b.status[envs[i]] & TERMINATED != 0
        t.truncated[envs[i]] = b.status[envs[i]] & TRUNCATED != 0
    if list_idle:
        return idle
    memcpy(t.ended, envs, ended * sizeof(int32_t))
    return ended


cdef bint advance(const Job* job, Block* b, Endings* t, int mode) noexcept nogil:
    """Take one step with the actions that are in the block, and autoreset as `mode` says. Return False on a failure."""
    cdef const Task* task = job.batch.task
    cdef Py_ssize_t k, listed, size = task.rewards.item_size
    cdef int32_t env

    if t.repeats > 1:
        listed = move_repeatedly(job, b, t, mode == NEXT_STEP)
    else:
        listed = move(job.batch, b, t.truncated, t.ended, mode == NEXT_STEP)
        if b.returns and size == sizeof(float):
            add_to(b.returns, <float*>b.rewards, b.count)
        elif b.returns:
            add_to(b.returns, <double*>b.rewards, b.count)
    if listed < 0:
        return False

    if mode == NEXT_STEP:  # The listed envs ended on the step before, so this step only resets them.
        if size == sizeof(float):
            zero_listed(<float*>b.rewards, t.ended, listed)
        else:
            zero_listed(<double*>b.rewards, t.ended, listed)
        if not restart(job, b, t.ended, listed):
            return False
        listed = list_ended(b, t.ended) if t.wants_ended else 0
    t.ended_count = listed

    copy_records(task, t.successors, 0, b)
    if t.episode_returns:
        for k in range(listed):
            t.episode_returns[t.ended[k]] = b.returns[t.ended[k]]
    if t.episode_lengths:
        for k in range(listed):
            env = t.ended[k]
            t.episode_lengths[env] = <uint32_t>b.steps[env]
            t.episode_times[env] = job.now - b.start_times[env]
    return mode != SAME_STEP or restart(job, b, t.ended, listed)
