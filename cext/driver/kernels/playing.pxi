# The kernel of `simulate` and `evaluate`. It plays a copy of one block to the ends of its episodes, while the block is
# in the cache.
#
# Uses blocks.pxi: array_in, copy_item, copy_rows, list_ended, mark_running, offset, pad_list, report_failure, set_real,
#     slice_envs, use_scratch_outputs
# Uses episodes.pxi: Endings, advance, endings_in
# Uses actions.pxi: action_item_size, take_actions
# Uses choosing.pxi: choose_actions
# Uses raster.pxi: frame_of, rasterise
# Uses in_rollouts.pxi: pass_actions_to_task, transform_observations, view_for_policy

from driver.convert cimport prefetch_bytes
from driver.jobs cimport NO_AUTORESET, Batch, EnvArray, PlayJob, Scratch
from driver.table cimport ENDED, INVALID, TERMINATED, TRUNCATED, Block, Task, whole_groups
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr, memset
from render.shapes cimport SHAPE_SIZE
from runtime.debug cimport debug_assert


cdef enum:
    STEPS_BETWEEN_PARKINGS = 64  # An idle lane cannot drift far in this many steps.


cdef Block copy_envs(const PlayJob* p, Block own, Py_ssize_t first, const Scratch* scratch) noexcept nogil:
    """Copy the block into the thread's scratch block, with the job's start states if it has any, and return that."""
    cdef const Batch* batch = p.job.batch
    cdef const EnvArray* array
    cdef Py_ssize_t i, k, size, lanes = whole_groups(own.count)
    cdef Block b = own
    cdef void* copy
    b.stride = lanes
    b.start_times = NULL
    b.returns = <double*>memset(scratch.returns, 0, lanes * sizeof(double))
    use_scratch_outputs(&b, scratch)
    b.info = NULL
    for i in range(batch.array_count):
        array = batch.arrays + i
        if array.copied:
            size = array.field.item_size
            copy = array_in(&scratch.copy, array)[0]
            array_in(&b, array)[0] = copy
            for k in range(array.field.rows):
                copy_rows(copy, k * lanes, offset(array_in(&own, array)[0], k * own.stride, size), lanes, size)
    if p.start:
        memset(b.steps, 0, lanes * sizeof(int32_t))
        memset(b.status, 0, lanes)
        for k in range(batch.task.state.rows):
            for i in range(b.count):
                copy_item(b.state, k * lanes + i, p.start, (first + i) * p.start_step + k, batch.task.state.item_size)
    return b


cdef inline uint8_t as_status(uint8_t bits) noexcept nogil:
    """Return the value of `widestep.Status` for these status bits. In that enum, 0 is RUNNING."""
    cdef uint8_t invalid = 3
    return invalid if bits & INVALID else TERMINATED if bits & TERMINATED else bits & TRUNCATED


cdef void finish(const PlayJob* p, const Block* b, Py_ssize_t first, Py_ssize_t env, Py_ssize_t length) noexcept nogil:
    """Write an env's results. Its lane may go on computing, but is ignored from now on."""
    cdef const Task* task = p.job.batch.task
    cdef Py_ssize_t k, rows = task.state.rows
    p.returns[first + env] = b.returns[env]
    if not p.lengths:
        return
    p.lengths[first + env] = length
    p.status[first + env] = as_status(b.status[env])
    for k in range(rows):
        copy_item(p.final_state, (first + env) * rows + k, b.state, k * b.stride + env, task.state.item_size)


cdef bint record_frame(const PlayJob* p, Block* b, Py_ssize_t row, bint any_running, int slot) noexcept nogil:
    """Record one frame from `row` on, with zeros for envs that `p.valid` does not mark. Return False on a failure."""
    cdef const Task* task = p.job.batch.task
    cdef Py_ssize_t i, width = task.observations.item_size, floats = task.shape_count * SHAPE_SIZE
    cdef float* shapes
    if any_running:
        copy_rows(p.observations, row, b.observations, b.count, width)
        copy_rows(p.rewards, row, b.rewards, b.count, task.rewards.item_size)
    if not (p.objects or p.images.pixels or memchr(p.valid + row, 0, b.count)):
        return True
    for i in range(b.count):
        shapes = p.objects + (row + i) * floats if p.objects else p.job.batch.scratch[slot].shapes
        if p.images.pixels and p.job.watch.should_stop(slot):
            break
        if not p.valid[row + i]:
            if p.observations:
                memset(offset(p.observations, row + i, width), 0, width)
            if p.rewards:
                set_real(p.rewards, row + i, 0, task.rewards.item_size)
            if p.objects:
                memset(shapes, 0, floats * sizeof(float))
            if p.images.pixels:
                memset(frame_of(p.images, row + i).pixels, 0, p.images.height * p.images.width * 3)
        elif p.objects or p.images.pixels:
            if not task.functions.draw(b, i, shapes):
                return False
            if p.images.pixels:
                rasterise(shapes, task.shape_count, frame_of(p.images, row + i), p.job.watch, slot)
    return True


cdef bint renew_all(const Task* task, Block* b, int32_t* envs) noexcept nogil:
    """Derive the carried state of every env from its visible state. Return False if the task fails."""
    cdef Py_ssize_t i
    for i in range(b.count):
        envs[i] = <int32_t>i
    pad_list(b, envs, b.count)
    return task.functions.renew(b, envs, b.count)


cdef void park_ended(const Task* task, Block* b, int32_t* envs) noexcept nogil:
    cdef Py_ssize_t count = list_ended(b, envs)
    pad_list(b, envs, count)
    task.functions.park(b, envs, count)


cdef void play_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const PlayJob* p = <const PlayJob*>argument
    cdef const Batch* batch = p.job.batch
    cdef const Scratch* scratch = batch.scratch + slot
    cdef Py_ssize_t i, step, running, total = batch.envs.count, first = item * p.job.block_size
    cdef Py_ssize_t frame_row = first, until_frame = p.stride
    cdef Py_ssize_t action_bytes = batch.task.actions.rows * action_item_size(p.actions)
    cdef Block b = copy_envs(p, slice_envs(&p.job, first, slot), first, scratch)
    cdef Block view = view_for_policy(&p.job, p.wrappers, &b, first)
    cdef Endings t = endings_in(scratch, p.wrappers.repeats)
    cdef bint records, any_running, observes = p.policy != NULL and (p.policy.network != NULL or b.action_masks != NULL)

    if p.start and batch.task.functions.renew and not renew_all(batch.task, &b, t.ended):
        report_failure(&p.job, &b, first)
        return
    if observes and not batch.task.functions.observe(&b):
        report_failure(&p.job, &b, first)
        return
    running = b.count
    for i in range(list_ended(&b, t.ended)):
        finish(p, &b, first, t.ended[i], 0)
        running -= 1

    for step in range(p.steps):
        if not (running or p.valid) or (step & p.poll_mask == 0 and p.job.watch.should_stop(slot)):
            return
        until_frame -= 1
        records = p.valid != NULL and until_frame == 0

        if running and not p.actions.data:
            if observes:
                transform_observations(p.wrappers, &b, first, 0, b.count, step > 0)
            if not choose_actions(p.policy, &view, batch.first_index + first, scratch.log_probs, slot):
                report_failure(&p.job, &view, first)
                return
            pass_actions_to_task(batch.task, p.wrappers, p.policy, &view, &b)
        elif running and not take_actions(batch, p.actions, step * total + first, &b, 0, b.count):
            for i in range(b.count):
                if not (b.status[i] & ENDED or take_actions(batch, p.actions, step * total + first + i, &b, i, 1)):
                    b.status[i] = INVALID
                    finish(p, &b, first, i, step)
                    running -= 1
        # The next step's actions lie too far from these for the CPU to prefetch them by itself.
        if running and p.actions.data and b.count < total:
            prefetch_bytes(offset(p.actions.data, (step + 1) * total + first, action_bytes), b.count * action_bytes)
        if records:
            mark_running(&b, p.valid + frame_row)

        any_running = running > 0
        if any_running:
            b.observations = scratch.records.observations if observes or (records and p.observations) else NULL
            b.action_masks = scratch.records.action_masks if observes else NULL
            if not advance(&p.job, &b, &t, NO_AUTORESET):
                report_failure(&p.job, &b, first)
                return
            for i in range(t.ended_count):
                finish(p, &b, first, t.ended[i], step + 1)
            running -= t.ended_count
            debug_assert(running >= 0, "an episode ends only once")
        if records:
            if not record_frame(p, &b, frame_row, any_running, slot):
                report_failure(&p.job, &b, first)
                return
            frame_row += total
            until_frame = p.stride
        if (step + 1) % STEPS_BETWEEN_PARKINGS == 0 and 0 < running < b.count and batch.task.functions.park:
            park_ended(batch.task, &b, t.ended)

    for i in range(b.count):
        if not b.status[i] & ENDED:
            finish(p, &b, first, i, p.steps)
