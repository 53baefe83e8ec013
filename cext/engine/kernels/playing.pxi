# Plays a copy of one block to the ends of its episodes, while it is in the cache.

cdef enum:
    STEPS_BETWEEN_ZEROINGS = 64  # too few for an idle lane to drift far


cdef Block copy_envs(const PlayJob* p, Block own, Py_ssize_t first, const Scratch* scratch) noexcept nogil:
    """The block's envs in scratch, from the job's start states if it has them."""
    cdef const Batch* batch = p.job.batch
    cdef const PerEnv* array
    cdef Py_ssize_t i, k, size, room = whole_groups(own.count)
    cdef Block b = own
    cdef void* copy
    b.stride = room
    b.start_times = NULL
    b.returns = <double*>memset(scratch.returns, 0, room * sizeof(double))
    use_scratch_outputs(&b, scratch)
    b.info = NULL
    for i in range(batch.array_count):
        array = batch.arrays + i
        if array.played:
            size = array.field.item_size
            copy = array_in(&scratch.copy, array)[0]
            array_in(&b, array)[0] = copy
            for k in range(array.field.rows):
                copy_rows(copy, k * room, offset(array_in(&own, array)[0], k * own.stride, size), room, size)
    if p.start:
        memset(b.steps, 0, room * sizeof(int32_t))
        memset(b.status, 0, room)
        for k in range(batch.task.state.rows - batch.task.hidden_rows):
            for i in range(b.count):
                copy_item(b.state, k * room + i, p.start, (first + i) * p.start_step + k, batch.task.state.item_size)
    return b


cdef inline uint8_t as_status(uint8_t bits) noexcept nogil:
    """The value of `widestep.Status`, in which 0 is RUNNING."""
    cdef uint8_t invalid = 3
    return invalid if bits & INVALID else TERMINATED if bits & TERMINATED else bits & TRUNCATED


cdef void finish(const PlayJob* p, const Block* b, Py_ssize_t first, Py_ssize_t env, Py_ssize_t length) noexcept nogil:
    """Write an env's results. Its lane may go on computing, and is ignored."""
    cdef const Task* task = p.job.batch.task
    cdef Py_ssize_t k, rows = task.state.rows - task.hidden_rows
    p.returns[first + env] = b.returns[env]
    if not p.lengths:
        return
    p.lengths[first + env] = length
    p.status[first + env] = as_status(b.status[env])
    for k in range(rows):
        copy_item(p.final_state, (first + env) * rows + k, b.state, k * b.stride + env, task.state.item_size)


cdef bint record_frame(const PlayJob* p, Block* b, Py_ssize_t row, bint any_running, int slot) noexcept nogil:
    """Record the envs that `p.valid` marks from `row` on, and zeros for the others."""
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
            if not task.draw(b, i, shapes):
                return False
            if p.images.pixels:
                rasterise(shapes, task.shape_count, frame_of(p.images, row + i), p.job.watch, slot)
    return True


cdef void zero_ended_lanes(const Task* task, Block* b, int32_t* envs) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(list_ended(b, envs)):
        for k in range(task.state.rows):
            set_real(b.state, k * b.stride + envs[i], 0, task.state.item_size)


cdef void play_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const PlayJob* p = <const PlayJob*>argument
    cdef const Batch* batch = p.job.batch
    cdef const Scratch* scratch = batch.scratch + slot
    cdef Py_ssize_t i, step, running, total = batch.envs.count, first = item * p.job.block_size
    cdef Py_ssize_t frame_row = first, until_frame = p.stride
    cdef Py_ssize_t action_bytes = batch.task.actions.rows * item_size(p.actions)
    cdef Block b = copy_envs(p, slice_envs(&p.job, first, slot), first, scratch)
    cdef Block view = view_for_actor(&p.job, p.wrapping, &b, first)
    cdef Endings t = endings_in(scratch, p.wrapping.repeats)
    cdef bint records, any_running, observes = p.actor != NULL and (p.actor.network != NULL or b.action_masks != NULL)

    if observes and not batch.task.observe(&b):
        report_failure(&p.job, &b, first)
        return
    running = b.count
    for i in range(list_ended(&b, t.ended)):
        finish(p, &b, first, t.ended[i], 0)
        running -= 1

    for step in range(p.steps):
        if not (running or p.valid) or (step & p.unwatched == 0 and p.job.watch.should_stop(slot)):
            return
        until_frame -= 1
        records = p.valid != NULL and until_frame == 0

        if running and not p.actions.data:
            if observes:
                run_stages(p.wrapping, &b, first, 0, b.count, step > 0)
            if not choose_actions(p.actor, &view, batch.first_index + first, scratch.log_probs, slot):
                report_failure(&p.job, &view, first)
                return
            hand_over_actions(batch.task, p.wrapping, p.actor, &view, &b)
        elif running and not take_actions(batch, p.actions, step * total + first, &b, 0, b.count):
            for i in range(b.count):
                if not (b.status[i] & ENDED or take_actions(batch, p.actions, step * total + first + i, &b, i, 1)):
                    b.status[i] = INVALID
                    finish(p, &b, first, i, step)
                    running -= 1
        if running and p.actions.data and b.count < total:  # too far from these for the CPU to see them coming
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
        if records:
            if not record_frame(p, &b, frame_row, any_running, slot):
                report_failure(&p.job, &b, first)
                return
            frame_row += total
            until_frame = p.stride
        if (step + 1) % STEPS_BETWEEN_ZEROINGS == 0 and 0 < running < b.count and batch.task.steps_idle_lanes:
            zero_ended_lanes(batch.task, &b, t.ended)

    for i in range(b.count):
        if not b.status[i] & ENDED:
            finish(p, &b, first, i, p.steps)
