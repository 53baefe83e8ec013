# The kernels of `reset`, `set_state` and `step`.
#
# Uses blocks.pxi: copy_records, list_ended, offset, pad_list, records_from, report_failure, slice_envs,
#     write_records_to
# Uses copies.pxi: gather_envs, scatter_envs
# Uses episodes.pxi: Endings, advance, endings_in, restart
# Uses actions.pxi: take_actions

from driver.convert cimport copy_past_cache, prefetch_bytes
from driver.jobs cimport BAD_ACTION, EPISODE_OVER, NEXT_STEP, NO_AUTORESET, Batch, Records, ResetJob, Scratch, StepJob
from driver.table cimport ENDED, GROUP, UNCACHED, Block, Task
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from simd.bytes cimport load_bytes, store_bytes
from simd.streams cimport Stream


cdef void reset_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Reset or renew the chosen envs of one block, and then write the records of all its envs."""
    cdef const ResetJob* r = <const ResetJob*>argument
    cdef const Task* task = r.job.batch.task
    cdef const Scratch* scratch = r.job.batch.scratch + slot
    cdef Py_ssize_t i, count = 0, first = item * r.job.block_size
    cdef Block b = slice_envs(&r.job, first, slot)
    cdef bint good = True

    if r.job.watch.should_stop(slot):
        return
    if r.options or r.renews:
        for i in range(b.count):
            scratch.envs[count] = <int32_t>i
            count += r.mask == NULL or r.mask[first + i] != 0
    if r.options:
        b.reset_options = r.options
        good = restart(&r.job, &b, scratch.envs, count)
    elif count and task.functions.renew:
        pad_list(&b, scratch.envs, count)
        good = task.functions.renew(&b, scratch.envs, count)
    write_records_to(&b, scratch.records)
    if good and task.functions.observe(&b):
        copy_records(task, r.records, first, &b)
    else:
        report_failure(&r.job, &b, first)


cdef void check_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Copy a block's actions in without moving it, and report its first env that cannot step."""
    cdef const StepJob* s = <const StepJob*>argument
    cdef const Batch* batch = s.job.batch
    cdef int32_t* ended = batch.scratch[slot].envs
    cdef Py_ssize_t i, first = item * s.job.block_size
    cdef Block b = slice_envs(&s.job, first, slot)

    b.count = min(b.count, s.count - first)
    if not take_actions(batch, s.actions, first, &b, 0, b.count):
        for i in range(b.count):
            if not take_actions(batch, s.actions, first + i, &b, i, 1):
                s.job.watch.report(first + i, BAD_ACTION)
                return
    if s.mode == NO_AUTORESET and s.ids:
        for i in range(first, first + b.count):
            if batch.envs.status[s.ids[i]] & ENDED:
                s.job.watch.report(i, EPISODE_OVER)
                return
    elif s.mode == NO_AUTORESET and list_ended(&b, ended):
        s.job.watch.report(first + ended[0], EPISODE_OVER)


cdef void write_past_cache(const Task* task, const Block* b, void* observations, void* rewards) noexcept nogil:
    """Copy a block's results to memory, and prefetch the next block, since memory can serve both at once."""
    cdef Py_ssize_t i, k, size = task.rewards.item_size, width = task.observations.item_size
    for i from 0 <= i < b.count by GROUP:
        copy_past_cache(offset(observations, i, width), offset(b.observations, i, width), GROUP * width)
        copy_past_cache(offset(rewards, i, size), offset(b.rewards, i, size), GROUP * size)
        prefetch_bytes(b.status + b.count + i, GROUP)
        prefetch_bytes(b.steps + b.count + i, GROUP * sizeof(int32_t))
        for k in range(task.state.rows):
            prefetch_bytes(
                offset(b.state, k * b.stride + b.count + i, task.state.item_size), GROUP * task.state.item_size
            )


cdef void step_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Step one block, whose actions `check_kernel` has copied in."""
    cdef const StepJob* s = <const StepJob*>argument
    cdef const Batch* batch = s.job.batch
    cdef const Scratch* scratch = batch.scratch + slot
    cdef Py_ssize_t k, first = item * s.job.block_size
    cdef Block b
    cdef Endings t = endings_in(scratch, s.repeats)
    cdef Records records = records_from(batch.task, s.records, first)
    cdef void* rewards = offset(s.rewards, first, batch.task.rewards.item_size)
    cdef bint uncached = batch.envs.stride >= UNCACHED and not s.ids

    if s.job.watch.should_stop(slot):
        return
    if s.ids:
        b = gather_envs(&s.job, s.ids, first, min(s.job.block_size, s.count - first), slot)
    else:
        b = slice_envs(&s.job, first, slot)
    # The outputs are padded to whole groups, so even a last, partial block can write straight to them.
    write_records_to(&b, records)
    b.rewards = rewards
    if uncached:
        b.observations, b.rewards = scratch.records.observations, scratch.rewards
    b.terminated = s.terminated + first
    t.truncated = s.truncated + first
    t.wants_ended = s.ended != NULL
    if s.final_records.observations:
        t.successors = records_from(batch.task, s.final_records, first)
    if s.episode_returns:
        t.episode_returns = <double*>memset(s.episode_returns + first, 0, b.count * sizeof(double))
        t.episode_lengths = <int64_t*>memset(s.episode_lengths + first, 0, b.count * sizeof(int64_t))
        t.episode_times = <double*>memset(s.episode_times + first, 0, b.count * sizeof(double))

    if uncached and s.mode == NEXT_STEP:  # Fetch the streams of the envs to reset while the physics runs.
        for k in range(list_ended(&b, t.ended)):
            prefetch_bytes(b.streams + t.ended[k], sizeof(Stream))
    if not advance(&s.job, &b, &t, s.mode):
        report_failure(&s.job, &b, first)
        return

    if s.ids:
        scatter_envs(batch, &b, s.ids + first)
    if uncached:
        write_past_cache(batch.task, &b, records.observations, rewards)
    if s.ended:
        for k from 0 <= k < b.count by GROUP:
            store_bytes(s.ended + first + k, load_bytes(b.terminated + k) | load_bytes(t.truncated + k))
        if t.ended_count:
            s.job.watch.note_episode_end()
