# Takes one block through many steps while it is in the cache.

cdef Block copy_envs(const PlayJob* p, Block own, Py_ssize_t first, const Scratch* scratch) noexcept nogil:
    """The block's envs in scratch, from the job's start states if it has them."""
    cdef const Task* task = p.job.batch.task
    cdef Py_ssize_t i, k, size = task.real_size, room = whole_groups(own.count)
    cdef Block b = own
    b.stride, b.state, b.actions = room, scratch.state, scratch.actions
    b.steps, b.status = scratch.steps, scratch.status
    use_scratch_outputs(&b, scratch)
    if own.generators:
        b.generators = <Pcg64*>memcpy(scratch.generators, own.generators, own.count * sizeof(Pcg64))
    memset(b.actions, 0, task.action_size * room * sizeof(float))
    memset(scratch.returns, 0, room * sizeof(double))
    for k in range(task.state_size):
        copy_rows(b.state, k * room, offset(own.state, k * own.stride, size), room, size)
    memcpy(b.steps, own.steps, room * sizeof(int32_t))
    memcpy(b.status, own.status, room)
    if p.start:
        memset(b.steps, 0, room * sizeof(int32_t))
        memset(b.status, 0, room)
        for k in range(task.state_size):
            for i in range(b.count):
                set_real(b.state, k * room + i, get_real(p.start, (first + i) * p.start_step + k, size), size)
    return b


cdef void finish(
    const PlayJob* p, const Block* b, const Transition* t, Py_ssize_t first, Py_ssize_t env, Py_ssize_t length
) noexcept nogil:
    """Write an env's results. Its lane goes on computing, and is ignored."""
    cdef Py_ssize_t k, size = p.job.batch.task.real_size, state_size = p.job.batch.task.state_size
    cdef uint8_t status = b.status[env]
    p.returns[first + env] = t.returns[env]
    if not p.lengths:
        return
    p.lengths[first + env] = length
    p.status[first + env] = 3 if status & INVALID else 1 if status & TERMINATED else status & TRUNCATED  # as in Status
    for k in range(state_size):
        set_real(p.final_state, (first + env) * state_size + k, get_real(b.state, k * b.stride + env, size), size)


cdef bint record_frame(const PlayJob* p, Block* b, Py_ssize_t row, bint any_running, int slot) noexcept nogil:
    """Record the envs that `p.valid` marks from `row` on, and zeros for the others."""
    cdef const Task* task = p.job.batch.task
    cdef Py_ssize_t i, width = task.observation_size * sizeof(float), floats = task.shape_count * SHAPE_SIZE
    cdef float* shapes
    if any_running:
        copy_rows(p.observations, row, b.observations, b.count, width)
        copy_rows(p.rewards, row, b.rewards, b.count, task.real_size)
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
                set_real(p.rewards, row + i, 0, task.real_size)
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


cdef inline void mark_running(const Block* b, uint8_t* to) noexcept nogil:
    cdef Py_ssize_t i, count = b.count
    cdef const uint8_t* status = b.status
    for i in range(count):
        to[i] = status[i] & ENDED == 0


cdef void calm_ended(const Task* task, Block* b, int32_t* envs) noexcept nogil:
    """Left alone, ignored lanes drift to values that are slow to compute with."""
    cdef Py_ssize_t i, k
    for i in range(list_ended(b, envs)):
        for k in range(task.state_size):
            set_real(b.state, k * b.stride + envs[i], 0, task.real_size)


cdef void play_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const PlayJob* p = <const PlayJob*>argument
    cdef const Batch* batch = p.job.batch
    cdef const Scratch* scratch = batch.scratch + slot
    cdef Py_ssize_t i, step, running, total = batch.envs.count, first = item * p.job.block_size
    cdef Py_ssize_t frame_row = first, until_frame = p.stride
    cdef Py_ssize_t action_bytes = batch.task.action_size * item_size(p.actions)
    cdef Block b = copy_envs(p, slice_envs(batch, first, p.job.block_size), first, scratch)
    cdef Transition t = begin_transition(batch, first, scratch)
    cdef bint records, any_running

    t.returns = scratch.returns
    t.start_times = NULL
    if p.network and not batch.task.observe(&b):
        report_failure(&p.job, &b, first)
        return
    running = b.count
    for i in range(list_ended(&b, t.ended)):
        finish(p, &b, &t, first, t.ended[i], 0)
        running -= 1

    for step in range(p.steps):
        if not (running or p.valid) or (step & p.unwatched == 0 and p.job.watch.should_stop(slot)):
            return
        until_frame -= 1
        records = p.valid != NULL and until_frame == 0

        if running and not p.actions.data:
            choose_actions(batch, p.network, &b, first, scratch.log_probs, slot)
            clip_actions(batch, &b)
        elif running and not take_actions(batch, p.actions, step * total + first, &b, 0, b.count):
            for i in range(b.count):
                if not (b.status[i] & ENDED or take_actions(batch, p.actions, step * total + first + i, &b, i, 1)):
                    b.status[i] = INVALID
                    finish(p, &b, &t, first, i, step)
                    running -= 1
        if running and p.actions.data and b.count < total:  # too far from these for the CPU to see them coming
            prefetch_bytes(offset(p.actions.data, (step + 1) * total + first, action_bytes), b.count * action_bytes)
        if records:
            mark_running(&b, p.valid + frame_row)

        any_running = running > 0
        if any_running:
            b.observations = scratch.observations if p.network or (records and p.observations) else NULL
            if not advance(&p.job, &b, &t, NO_AUTORESET):
                report_failure(&p.job, &b, first)
                return
            for i in range(t.ended_count):
                finish(p, &b, &t, first, t.ended[i], step + 1)
            running -= t.ended_count
        if records:
            if not record_frame(p, &b, frame_row, any_running, slot):
                report_failure(&p.job, &b, first)
                return
            frame_row += total
            until_frame = p.stride
        if step % 64 == 63 and 0 < running < b.count:
            calm_ended(batch.task, &b, t.ended)

    for i in range(b.count):
        if not b.status[i] & ENDED:
            finish(p, &b, &t, first, i, p.steps)


cdef void collect_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const CollectJob* c = <const CollectJob*>argument
    cdef const Batch* batch = c.job.batch
    cdef const Task* task = batch.task
    cdef const Scratch* scratch = batch.scratch + slot
    cdef Py_ssize_t step, row, first = item * c.job.block_size
    cdef Block b = slice_envs(batch, first, c.job.block_size)
    cdef Transition t = begin_transition(batch, first, scratch)

    use_scratch_outputs(&b, scratch)
    if not task.observe(&b):
        report_failure(&c.job, &b, first)
        return
    # Outside next-step mode no env should be waiting, but the user may have stepped these by hand.
    if c.mode != NEXT_STEP and not restart(&c.job, &b, &t, t.ended, list_ended(&b, t.ended)):
        report_failure(&c.job, &b, first)
        return

    for step in range(c.steps):
        if c.job.watch.should_stop(slot):
            return
        row = step * batch.envs.count + first
        copy_rows(c.observations, row, b.observations, b.count, task.observation_size * sizeof(float))
        mark_running(&b, c.valid + row)
        choose_actions(batch, c.network, &b, first, scratch.log_probs, slot)
        export_actions(&b, batch.discrete, task.action_size, c.actions, row)
        copy_rows(c.log_probs, row, scratch.log_probs, b.count, sizeof(float))
        clip_actions(batch, &b)

        t.successors = c.next_observations + row * task.observation_size
        if not advance(&c.job, &b, &t, c.mode):
            report_failure(&c.job, &b, first)
            return
        copy_rows(c.rewards, row, b.rewards, b.count, task.real_size)
        copy_rows(c.terminated, row, b.terminated, b.count, 1)
        copy_rows(c.truncated, row, t.truncated, b.count, 1)
