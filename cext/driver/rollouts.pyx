"""Takes many steps in one call, for `simulate`, `evaluate` and `Collector`. The caller holds the envs' lock."""

cimport numpy as cnp
from driver.jobs cimport NEXT_STEP, SAME_STEP, Actions, CollectJob, PlayJob
from driver.table cimport GROUP, Task, whole_groups
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset
from render.shapes cimport SHAPE_SIZE, Canvas
from widestep._native.arrays cimport divide_up, field_pointer, pointer
from widestep._native.engine cimport Engine
from widestep._native.envs cimport Envs, action_dtype
from widestep._native.policies cimport BoundPolicy
from widestep._native.wrapper_chain cimport PackedWrappers
from wrappers.layout cimport WrapperChain

import numpy as np

cnp.import_array()


cdef Py_ssize_t rollout_block(Envs envs) noexcept:
    """Return the largest block size that still gives each thread a few blocks."""
    if envs.threads == 1:
        return envs.block_size
    return min(envs.block_size, whole_groups(divide_up(envs.count, 4 * envs.threads)))


cdef void* state_pointer(Envs envs, array, Py_ssize_t count, bint written) except? NULL:
    """Return the data of an array that holds the visible state of `count` envs, or null for None."""
    if array is None:
        return NULL
    if array.dtype != envs.fields.state.dtype:
        raise TypeError("the state was not converted")
    return pointer(array, cnp.PyArray_TYPE(<cnp.ndarray?>array), count * envs.batch.task.state.rows, written)


def simulate(
    Engine envs not None, cnp.ndarray actions not None, start, Py_ssize_t stride, returns, lengths, status, final_state,
    valid, observations, rewards, objects, images,
):
    """Run (steps, N, ...) actions on a copy of the envs, and fill the arrays of a `Simulation` that are not None."""
    cdef const Task* t = envs.batch.task
    cdef Py_ssize_t n = envs.count, steps = len(actions), rows = steps // stride * n
    cdef Py_ssize_t height = 0, width = 0
    cdef bint shared_start = start is not None and start.ndim == len(envs.fields.state.shape)
    if action_dtype(actions) < 0 or actions.size != steps * n * t.actions.rows:
        raise TypeError("the actions were not converted")
    if images is not None:
        height, width = images.shape[2:4]
    cdef WrapperChain bare = WrapperChain(NULL, 0, NULL, 0, 1)
    cdef PlayJob p = PlayJob(
        job=envs.job(rollout_block(envs)),
        steps=steps,
        stride=stride,
        poll_mask=7 if envs.keeps_gil else 0,  # Reading the clock would be a large part of a quick step.
        actions=Actions(<char*>cnp.PyArray_DATA(actions), action_dtype(actions)),
        policy=NULL,
        wrappers=&bare,
        start=state_pointer(envs, start, 1 if shared_start else n, False),
        start_step=0 if shared_start else t.state.rows,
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


def play_episodes(Envs envs not None, BoundPolicy policy not None, PackedWrappers wrappers not None, Py_ssize_t steps):
    """Play each env's running episode to its end, on a copy of the envs, and return the (N,) returns."""
    cdef const Task* t = envs.batch.task
    cdef PlayJob p
    returns = np.empty(envs.count, np.float64)
    memset(&p, 0, sizeof(p))
    # Blocks are small, because each runs until its last episode ends, and a population's weights must fit the cache.
    p.job, p.steps, p.stride, p.returns = envs.job(GROUP), steps, 1, <double*>cnp.PyArray_DATA(returns)
    p.policy = policy.checked(wrappers.observations.nbytes, t.actions.rows, envs.threads)
    p.wrappers = &wrappers.chain
    cdef double cost = policy.cost + t.step_cost * <double>p.wrappers.repeats
    envs.run_blocks(envs.kernels.play, &p.job, min(steps, 100) * cost)
    return returns


def collect(
    Engine envs not None, BoundPolicy policy not None, PackedWrappers wrappers not None, Py_ssize_t steps, returns, *,
    observations, action_mask, actions, log_probs, rewards, terminated, truncated, next_observations, next_action_mask,
    info, valid, episode_steps, episode_returns, repeats_taken,
):
    """Step the envs under the policy, and fill a rollout's arrays. Add to `returns`, those of the running episodes."""
    cdef const Task* t = envs.batch.task
    cdef Py_ssize_t rows = steps * envs.count
    cdef CollectJob c = CollectJob(
        job=envs.job(GROUP if policy.wants_small_blocks() else rollout_block(envs)),
        steps=steps,
        mode=NEXT_STEP if envs.stepping.job.mode == NEXT_STEP else SAME_STEP,
        policy=policy.checked(wrappers.observations.nbytes, t.actions.rows, envs.threads),
        wrappers=&wrappers.chain,
        observation_bytes=wrappers.observations.nbytes,
        returns=<double*>pointer(returns, cnp.NPY_FLOAT64, envs.count, True),
        before=envs.records_in(None, action_mask, None, rows),
        after=envs.records_in(None, next_action_mask, info, rows),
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
    c.before.observations = field_pointer(observations, wrappers.observations, rows)
    c.after.observations = field_pointer(next_observations, wrappers.observations, rows)
    envs.require_started()
    envs.started = False  # A rollout that is cut off leaves the blocks at different steps.
    envs.moves += 1
    envs.run_blocks(envs.kernels.collect, &c.job, steps * (policy.cost + t.step_cost * <double>c.wrappers.repeats))
    envs.started = True
