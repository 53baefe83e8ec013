# The kernel of `Collector`. It takes one block through all the steps of a rollout, while the block is in the cache.
#
# Uses blocks.pxi: copy_rows, list_ended, mark_running, report_failure, slice_envs, use_scratch_outputs
# Uses episodes.pxi: Endings, advance, endings_in, restart
# Uses exporting.pxi: export_actions
# Uses choosing.pxi: choose_actions
# Uses in_rollouts.pxi: pass_actions_to_task, sum_for_normalizers, transform_observations, view_for_policy

from driver.jobs cimport NEXT_STEP, NO_AUTORESET, Batch, CollectJob, Records, Scratch
from driver.table cimport ENDED, Block, Task
from libc.stdint cimport int32_t, uint8_t
from wrappers.layout cimport WrapperChain


cdef inline void count_steps(const Block* b, Py_ssize_t repeats, int32_t* to) noexcept nogil:
    """Write how many of the policy's steps each episode has taken. An env that awaits a reset has taken none."""
    cdef Py_ssize_t i, count = b.count
    cdef const uint8_t* status = b.status
    cdef const int32_t* steps = b.steps
    for i in range(count):
        to[i] = steps[i] * (status[i] & ENDED == 0)
    if repeats > 1:
        for i in range(count):
            to[i] = <int32_t>((to[i] + repeats - 1) // repeats)


cdef inline void record(const CollectJob* c, Records to, Py_ssize_t row, const Block* view) noexcept nogil:
    """Copy the block's records, as the policy sees them, into a rollout's arrays from `row` on."""
    cdef const Task* task = c.job.batch.task
    copy_rows(to.observations, row, view.observations, view.count, c.observation_bytes)
    copy_rows(to.action_masks, row, view.action_masks, view.count, task.action_masks.item_size)
    copy_rows(to.info, row, view.info, view.count, task.info.item_size)


cdef bint collect_block(const CollectJob* c, Block* b, Py_ssize_t first, int slot) noexcept nogil:
    """Fill the block's columns of the rollout. Return False if the task or the policy fails."""
    cdef const Batch* batch = c.job.batch
    cdef const Task* task = batch.task
    cdef const WrapperChain* w = c.wrappers
    cdef const Scratch* scratch = batch.scratch + slot
    cdef Endings t = endings_in(scratch, w.repeats)
    cdef Block view
    cdef Py_ssize_t step, row, k

    use_scratch_outputs(b, scratch)
    b.returns = c.returns + first
    t.wants_ended = True
    view = view_for_policy(&c.job, w, b, first)
    if not task.functions.observe(b):
        return False
    # Outside next-step mode, an env awaits a reset only if the user has stepped it by hand.
    if c.mode != NEXT_STEP and not restart(&c.job, b, t.ended, list_ended(b, t.ended)):
        return False
    transform_observations(w, b, first, 0, b.count, False)

    for step in range(c.steps):
        if c.job.watch.should_stop(slot):
            break
        row = step * batch.envs.count + first
        record(c, c.before, row, &view)
        mark_running(b, c.valid + row)
        count_steps(b, w.repeats, c.episode_steps + row)
        if not choose_actions(c.policy, &view, batch.first_index + first, scratch.log_probs, slot):
            b.failed_env, b.failure_cause = view.failed_env, view.failure_cause
            return False
        export_actions(c.policy, &view, c.actions, row)
        copy_rows(c.log_probs, row, scratch.log_probs, b.count, sizeof(float))
        pass_actions_to_task(task, w, c.policy, &view, b)

        # Same-step resets wait until the wrappers have seen the episodes' last observations.
        t.episode_returns = c.episode_returns + row
        if not advance(&c.job, b, &t, NEXT_STEP if c.mode == NEXT_STEP else NO_AUTORESET):
            return False
        transform_observations(w, b, first, 0, b.count, True)
        record(c, c.after, row, &view)
        copy_rows(c.rewards, row, b.rewards, b.count, task.rewards.item_size)
        copy_rows(c.terminated, row, b.terminated, b.count, 1)
        copy_rows(c.truncated, row, t.truncated, b.count, 1)
        copy_rows(c.repeats_taken, row, scratch.repeats_taken, b.count, sizeof(int32_t))
        if c.mode != NEXT_STEP:
            if not restart(&c.job, b, t.ended, t.ended_count):
                return False
            for k in range(t.ended_count if w.transform_count else 0):
                transform_observations(w, b, first, t.ended[k], 1, True)
        sum_for_normalizers(w, b, first)
    return True


cdef void collect_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const CollectJob* c = <const CollectJob*>argument
    cdef Py_ssize_t first = item * c.job.block_size
    cdef Block b = slice_envs(&c.job, first, slot)
    if not collect_block(c, &b, first, slot):
        report_failure(&c.job, &b, first)
