# Many steps in one call. The caller holds the envs' lock.

cdef Py_ssize_t rollout_block(Envs envs, Py_ssize_t most) noexcept:
    """The largest block that still gives each thread a few."""
    if envs.threads == 1:
        return most
    return min(most, padded(block_count(envs.count, 4 * envs.threads)))


def simulate(
    Engine envs not None, cnp.ndarray actions not None, start, Py_ssize_t stride, returns, lengths, status, final_state,
    valid, observations, rewards, objects, images,
):
    cdef const Task* t = envs.batch.task
    cdef Py_ssize_t n = envs.count, steps = len(actions), rows = steps // stride * n
    cdef Py_ssize_t height = 0, width = 0
    cdef bint shared_start = start is not None and start.ndim == 1
    if action_dtype(actions) < 0 or actions.size != steps * n * t.action_size:
        raise TypeError("the actions were not converted")
    if images is not None:
        height, width = images.shape[2:4]
    cdef PlayJob p = PlayJob(
        job=envs.job(rollout_block(envs, BLOCK)),
        steps=steps,
        stride=stride,
        unwatched=7 if envs.keeps_gil else 0,  # reading the clock is much of a quick step
        actions=Actions(<char*>cnp.PyArray_DATA(actions), action_dtype(actions)),
        network=NULL,
        start=pointer(start, envs.real_type, t.state_size * (1 if shared_start else n), False),
        start_step=0 if shared_start else t.state_size,
        returns=<double*>pointer(returns, cnp.NPY_FLOAT64, n, True),
        lengths=<int64_t*>pointer(lengths, cnp.NPY_INT64, n, True),
        status=<uint8_t*>pointer(status, cnp.NPY_UINT8, n, True),
        final_state=pointer(final_state, envs.real_type, n * t.state_size, True),
        valid=<uint8_t*>pointer(valid, cnp.NPY_BOOL, rows, True),
        observations=<float*>pointer(observations, cnp.NPY_FLOAT32, rows * t.observation_size, True),
        rewards=pointer(rewards, envs.real_type, rows, True),
        objects=<float*>pointer(objects, cnp.NPY_FLOAT32, rows * t.shape_count * SHAPE_SIZE, True),
        images=Canvas(<uint8_t*>pointer(images, cnp.NPY_UINT8, rows * height * width * 3, True), height, width),
    )
    envs.run_blocks(envs.kernels.play, &p.job, steps * (2 + 0.5 * height * width / stride))


def play_episodes(Envs envs not None, PackedNetwork policy, Py_ssize_t steps):
    """The return of each env's running episode, under the policy or, for None, random actions."""
    cdef Network network
    cdef PlayJob p
    returns = np.empty(envs.count, np.float64)
    memset(&p, 0, sizeof(p))
    # A block runs until its last episode ends, and a population's weights must fit the cache: both want it small.
    p.job, p.steps, p.stride, p.returns = envs.job(GROUP), steps, 1, <double*>cnp.PyArray_DATA(returns)
    room = None
    if policy is not None:
        room = policy.lend_to(&network, envs)
        p.network = &network
    envs.run_blocks(envs.kernels.play, &p.job, min(steps, 100) * (2 if policy is None else policy.cost))
    del room
    return returns


def collect(
    Engine envs not None, PackedNetwork policy, Py_ssize_t steps, observations, actions, log_probs, rewards, terminated,
    truncated, next_observations, valid,
):
    cdef const Task* t = envs.batch.task
    cdef Py_ssize_t rows = steps * envs.count
    # A population's weights must fit the cache, and a step of a large network must not keep Ctrl-C waiting.
    cdef bint small_blocks = policy is not None and (policy.network.members > 1 or policy.cost > 10_000)
    cdef Network network
    cdef CollectJob c = CollectJob(
        job=envs.job(GROUP if small_blocks else rollout_block(envs, BLOCK)),
        steps=steps,
        mode=NEXT_STEP if envs.stepping.job.mode == NEXT_STEP else SAME_STEP,
        network=NULL,
        observations=<float*>pointer(observations, cnp.NPY_FLOAT32, rows * t.observation_size, True),
        actions=pointer(actions, cnp.NPY_INT64 if envs.batch.discrete else cnp.NPY_FLOAT32, rows * t.action_size, True),
        log_probs=<float*>pointer(log_probs, cnp.NPY_FLOAT32, rows, True),
        rewards=pointer(rewards, envs.real_type, rows, True),
        terminated=<uint8_t*>pointer(terminated, cnp.NPY_BOOL, rows, True),
        truncated=<uint8_t*>pointer(truncated, cnp.NPY_BOOL, rows, True),
        next_observations=<float*>pointer(next_observations, cnp.NPY_FLOAT32, rows * t.observation_size, True),
        valid=<uint8_t*>pointer(valid, cnp.NPY_BOOL, rows, True),
    )
    room = None
    if policy is not None:
        room = policy.lend_to(&network, envs)
        c.network = &network
    envs.require_started()
    envs.started = False  # if it is cut off, blocks are left at different steps
    envs.run_blocks(envs.kernels.collect, &c.job, steps * (4 if policy is None else policy.cost))
    envs.started = True
    del room
