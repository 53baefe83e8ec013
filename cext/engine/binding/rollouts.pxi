# Many steps in one call. The caller holds the envs' lock.

cdef Py_ssize_t rollout_block(Envs envs) noexcept:
    """The largest block that still gives each thread a few."""
    if envs.threads == 1:
        return envs.block_size
    return min(envs.block_size, padded(block_count(envs.count, 4 * envs.threads)))


cdef void* state_pointer(Envs envs, array, Py_ssize_t count, bint written) except? NULL:
    """Of the visible state of `count` envs."""
    if array is None:
        return NULL
    cdef const Task* t = envs.batch.task
    if array.dtype != envs.fields.state.dtype:
        raise TypeError("the state was not converted")
    return pointer(array, cnp.PyArray_TYPE(<cnp.ndarray?>array), count * (t.state.rows - t.hidden_rows), written)


def simulate(
    Engine envs not None, cnp.ndarray actions not None, start, Py_ssize_t stride, returns, lengths, status, final_state,
    valid, observations, rewards, objects, images,
):
    cdef const Task* t = envs.batch.task
    cdef Py_ssize_t n = envs.count, steps = len(actions), rows = steps // stride * n
    cdef Py_ssize_t height = 0, width = 0
    cdef bint shared_start = start is not None and start.ndim == len(envs.fields.state.shape)
    if action_dtype(actions) < 0 or actions.size != steps * n * t.actions.rows:
        raise TypeError("the actions were not converted")
    if images is not None:
        height, width = images.shape[2:4]
    cdef Wrapping bare = Wrapping(NULL, 0, NULL, 0, 1)
    cdef PlayJob p = PlayJob(
        job=envs.job(rollout_block(envs)),
        steps=steps,
        stride=stride,
        unwatched=7 if envs.keeps_gil else 0,  # reading the clock is much of a quick step
        actions=Actions(<char*>cnp.PyArray_DATA(actions), action_dtype(actions)),
        actor=NULL,
        wrapping=&bare,
        start=state_pointer(envs, start, 1 if shared_start else n, False),
        start_step=0 if shared_start else t.state.rows - t.hidden_rows,
        returns=<double*>pointer(returns, cnp.NPY_FLOAT64, n, True),
        lengths=<int64_t*>pointer(lengths, cnp.NPY_INT64, n, True),
        status=<uint8_t*>pointer(status, cnp.NPY_UINT8, n, True),
        final_state=state_pointer(envs, final_state, n, True),
        valid=<uint8_t*>pointer(valid, cnp.NPY_BOOL, rows, True),
        observations=field_pointer(observations, envs.fields.observations, rows),
        rewards=pointer(rewards, envs.real_type, rows, True),
        objects=<float*>pointer(objects, cnp.NPY_FLOAT32, rows * t.shape_count * SHAPE_SIZE, True),
        images=Canvas(<uint8_t*>pointer(images, cnp.NPY_UINT8, rows * height * width * 3, True), height, width),
    )
    envs.run_blocks(envs.kernels.play, &p.job, steps * (t.step_cost + 0.5 * height * width / stride))


def play_episodes(Envs envs not None, BoundPolicy policy not None, PackedWrapping wrapping not None, Py_ssize_t steps):
    """The return of each env's running episode under the policy."""
    cdef const Task* t = envs.batch.task
    cdef PlayJob p
    returns = np.empty(envs.count, np.float64)
    memset(&p, 0, sizeof(p))
    # A block runs until its last episode ends, and a population's weights must fit the cache: both want it small.
    p.job, p.steps, p.stride, p.returns = envs.job(GROUP), steps, 1, <double*>cnp.PyArray_DATA(returns)
    p.actor = policy.actor_for(wrapping.observations.nbytes, t.actions.rows, envs.threads)
    p.wrapping = &wrapping.wrapping
    cdef double cost = policy.cost + t.step_cost * <double>p.wrapping.repeats
    envs.run_blocks(envs.kernels.play, &p.job, min(steps, 100) * cost)
    return returns


def collect(
    Engine envs not None, BoundPolicy policy not None, PackedWrapping wrapping not None, Py_ssize_t steps, returns, *,
    observations, action_mask, actions, log_probs, rewards, terminated, truncated, next_observations, info, valid,
    episode_steps, episode_returns, repeats_taken,
):
    """`returns` are those of the running episodes, and are carried on."""
    cdef const Task* t = envs.batch.task
    cdef Py_ssize_t rows = steps * envs.count
    cdef CollectJob c = CollectJob(
        job=envs.job(GROUP if policy.wants_small_blocks() else rollout_block(envs)),
        steps=steps,
        mode=NEXT_STEP if envs.stepping.job.mode == NEXT_STEP else SAME_STEP,
        actor=policy.actor_for(wrapping.observations.nbytes, t.actions.rows, envs.threads),
        wrapping=&wrapping.wrapping,
        observation_bytes=wrapping.observations.nbytes,
        returns=<double*>pointer(returns, cnp.NPY_FLOAT64, envs.count, True),
        before=envs.records_in(None, action_mask, None, rows),
        after=envs.records_in(None, None, info, rows),
        actions=field_pointer(actions, policy.action_field, rows),
        log_probs=<float*>pointer(log_probs, cnp.NPY_FLOAT32, rows, True),
        rewards=pointer(rewards, envs.real_type, rows, True),
        terminated=<uint8_t*>pointer(terminated, cnp.NPY_BOOL, rows, True),
        truncated=<uint8_t*>pointer(truncated, cnp.NPY_BOOL, rows, True),
        valid=<uint8_t*>pointer(valid, cnp.NPY_BOOL, rows, True),
        episode_steps=<int32_t*>pointer(episode_steps, cnp.NPY_INT32, rows, True),
        episode_returns=<double*>pointer(episode_returns, cnp.NPY_FLOAT64, rows, True),
        repeats_taken=<int32_t*>pointer(repeats_taken, cnp.NPY_INT32, rows, True),
    )
    c.before.observations = field_pointer(observations, wrapping.observations, rows)
    c.after.observations = field_pointer(next_observations, wrapping.observations, rows)
    envs.require_started()
    envs.started = False  # if it is cut off, blocks are left at different steps
    envs.moves += 1
    envs.run_blocks(envs.kernels.collect, &c.job, steps * (policy.cost + t.step_cost * <double>c.wrapping.repeats))
    envs.started = True
