# Applies the wrappers to one block inside a rollout's kernel. Observations pass through the observation transforms on
# their way to the policy, and actions pass through the action maps on their way to the task. In each function, `first`
# is the index in the batch of the block's first env.
#
# Uses blocks.pxi: offset
# Uses exporting.pxi: clip_actions

from driver.jobs cimport MAX_BLOCK, Job
from driver.table cimport ENDED, GROUP, Block, Task, whole_groups
from libc.stdint cimport uint8_t
from nn.inference.policy cimport Policy
from runtime.debug cimport debug_assert
from wrappers.arithmetic cimport add_noise, map_to_floats, push_frame, sum_deviations
from wrappers.layout cimport ADD_NOISE, AS_FLOAT32, NORMALIZE, ObservationTransform, WrapperChain


cdef inline Block view_for_policy(
    const Job* job, const WrapperChain* w, const Block* b, Py_ssize_t first
) noexcept nogil:
    """Return the block as the policy sees it, with the observations that come out of the last transform.

    A policy writes its actions as floats. If the task reads doubles, the view has separate rows for them.
    """
    cdef Block view = b[0]
    cdef const ObservationTransform* last
    if job.batch.task.actions.item_size != sizeof(float):
        view.actions, view.stride = job.batch.scratch[b.slot].chosen, whole_groups(b.count)
    if w.transform_count:
        last = w.transforms + w.transform_count - 1
        view.observations = offset(last.outputs, first, last.output_bytes)
    return view


cdef void pass_actions_to_task(
    const Task* task, const WrapperChain* w, const Policy* policy, Block* view, Block* b
) noexcept nogil:
    """Clip the view's actions, apply the action maps, and leave the results in the block's rows of actions."""
    cdef Py_ssize_t i, k, wrapper
    cdef float* row
    cdef double origin
    debug_assert(policy.action_size == task.actions.rows, "the policy and the task have the same action components")
    clip_actions(policy, view)
    for k in range(task.actions.rows):
        row = view.actions + k * view.stride
        for wrapper in range(w.action_wrappers):
            map_to_floats(AS_FLOAT32, row, row, b.count, 1, w.action_maps + wrapper * task.actions.rows + k)
        if view.actions != b.actions:
            origin = policy.components[k].origin
            for i in range(b.count):
                (<double*>b.actions)[k * b.stride + i] = row[i] + origin


cdef void add_noise_to(
    const ObservationTransform* t, const Block* b, Py_ssize_t env, Py_ssize_t count, const char* inputs, char* outputs
) noexcept nogil:
    """Apply an ADD_NOISE transform to `count` envs, from the block's `env` on."""
    cdef uint8_t[MAX_BLOCK] ended
    cdef Py_ssize_t i
    debug_assert(t.output_bytes == t.input_bytes, "noise keeps an observation's shape and dtype")
    for i in range(count):
        ended[i] = b.status[env + i] & ENDED
    add_noise(t.value_type, inputs, outputs, count, t.size, t.std, t.purpose, b.streams + env, b.steps + env, ended)


cdef void transform_observations(
    const WrapperChain* w, const Block* b, Py_ssize_t first, Py_ssize_t env, Py_ssize_t count, bint moved
) noexcept nogil:
    """Take the observations of `count` envs, from the block's `env` on, through all the transforms.

    `moved` says that the observations are new. Otherwise the stacks of frames hold them already, and only the stack of
    an env that is at the start of its episode is written.
    """
    cdef const ObservationTransform* t = w.transforms
    cdef const char* inputs
    cdef char* outputs
    cdef Py_ssize_t i, k, depth
    debug_assert(0 <= env and env + count <= b.count, "only envs of the block are transformed")
    for k in range(w.transform_count):
        t = w.transforms + k
        inputs = outputs if k else <char*>offset(b.observations, env, t.input_bytes)
        outputs = t.outputs + (first + env) * t.output_bytes
        if t.kind == NORMALIZE:
            debug_assert(t.output_bytes == t.size * <Py_ssize_t>sizeof(float), "normalized observations are float32")
            map_to_floats(t.value_type, inputs, <float*>outputs, count, t.size, t.maps)
        elif t.kind == ADD_NOISE:
            add_noise_to(t, b, env, count, inputs, outputs)
        else:
            depth = t.output_bytes // t.input_bytes
            debug_assert(depth * t.input_bytes == t.output_bytes, "a stack is a whole number of frames")
            for i in range(count):
                if moved or b.steps[env + i] == 0:
                    push_frame(
                        outputs + i * t.output_bytes, depth, inputs + i * t.input_bytes, t.input_bytes,
                        b.steps[env + i] == 0, t.padding,
                    )


cdef void sum_for_normalizers(const WrapperChain* w, const Block* b, Py_ssize_t first) noexcept nogil:
    """Add the inputs of each NORMALIZE transform to its sums, from which its statistics are updated after the rollout.

    Each group of envs has its own sums. Sums for each block would depend on the number of threads, as its size does.
    """
    cdef const ObservationTransform* t
    cdef const void* inputs = b.observations
    cdef Py_ssize_t i, k
    debug_assert(first % GROUP == 0, "no two blocks add to the sums of one group")
    for k in range(w.transform_count):
        t = w.transforms + k
        if t.sums:
            for i from 0 <= i < b.count by GROUP:
                sum_deviations(
                    t.value_type, offset(inputs, i, t.input_bytes), min(b.count - i, <Py_ssize_t>GROUP), t.size,
                    t.maps, t.sums + (first + i) // GROUP * 2 * t.size,
                )
        inputs = t.outputs + first * t.output_bytes
