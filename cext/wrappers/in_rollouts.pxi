# Between a task and a policy: observations go out through the wrappers' stages, and actions come in through theirs.
#
# Uses blocks.pxi: offset
# Uses exporting.pxi: clip_actions

from driver.jobs cimport MAX_BLOCK, Job
from driver.table cimport ENDED, GROUP, Block, Task, whole_groups
from libc.stdint cimport uint8_t
from nn.actor cimport Actor
from wrappers.arithmetic cimport add_noise, map_to_floats, push_frame, sum_deviations
from wrappers.layout cimport ADD_NOISE, AS_FLOAT32, NORMALIZE, Stage, WrapperChain


cdef inline Block view_for_actor(const Job* job, const WrapperChain* w, const Block* b, Py_ssize_t first) noexcept nogil:
    """The block as an actor sees it. An actor writes floats, which only a task that reads floats can share."""
    cdef Block view = b[0]
    if job.batch.task.actions.item_size != sizeof(float):
        view.actions, view.stride = job.batch.scratch[b.slot].chosen, whole_groups(b.count)
    if w.stage_count:
        view.observations = offset(w.stages[w.stage_count - 1].given, first, w.stages[w.stage_count - 1].given_bytes)
    return view


cdef void hand_over_actions(
    const Task* task, const WrapperChain* w, const Actor* actor, Block* view, Block* b
) noexcept nogil:
    cdef Py_ssize_t i, k, wrapper
    cdef float* row
    cdef double origin
    clip_actions(actor, view)
    for k in range(task.actions.rows):
        row = view.actions + k * view.stride
        for wrapper in range(w.action_wrappers):
            map_to_floats(AS_FLOAT32, row, row, b.count, 1, w.action_maps + wrapper * task.actions.rows + k)
        if view.actions != b.actions:
            origin = actor.components[k].origin
            for i in range(b.count):
                (<double*>b.actions)[k * b.stride + i] = row[i] + origin


cdef void add_noise_to(
    const Stage* stage, const Block* b, Py_ssize_t env, Py_ssize_t count, const char* taken, char* given
) noexcept nogil:
    cdef uint8_t[MAX_BLOCK] ended
    cdef Py_ssize_t i
    for i in range(count):
        ended[i] = b.status[env + i] & ENDED
    add_noise(
        stage.number, taken, given, count, stage.size, stage.std, stage.purpose, b.streams + env, b.steps + env, ended
    )


cdef void run_stages(
    const WrapperChain* w, const Block* b, Py_ssize_t first, Py_ssize_t env, Py_ssize_t count, bint moved
) noexcept nogil:
    """For `count` envs from the block's `env` on. Unless they have `moved`, stacks hold their frames already."""
    cdef const Stage* stage = w.stages
    cdef const char* taken
    cdef char* given
    cdef Py_ssize_t i, k, depth
    for k in range(w.stage_count):
        stage = w.stages + k
        taken = given if k else <char*>offset(b.observations, env, stage.taken_bytes)
        given = stage.given + (first + env) * stage.given_bytes
        if stage.kind == NORMALIZE:
            map_to_floats(stage.number, taken, <float*>given, count, stage.size, stage.maps)
        elif stage.kind == ADD_NOISE:
            add_noise_to(stage, b, env, count, taken, given)
        else:
            depth = stage.given_bytes // stage.taken_bytes
            for i in range(count):
                if moved or b.steps[env + i] == 0:
                    push_frame(
                        given + i * stage.given_bytes, depth, taken + i * stage.taken_bytes, stage.taken_bytes,
                        b.steps[env + i] == 0, stage.padding,
                    )


cdef void sum_for_normalizers(const WrapperChain* w, const Block* b, Py_ssize_t first) noexcept nogil:
    """Group by group, because the size of a block depends on the number of threads."""
    cdef const Stage* stage
    cdef const void* taken = b.observations
    cdef Py_ssize_t i, k
    for k in range(w.stage_count):
        stage = w.stages + k
        if stage.sums:
            for i from 0 <= i < b.count by GROUP:
                sum_deviations(
                    stage.number, offset(taken, i, stage.taken_bytes), min(b.count - i, <Py_ssize_t>GROUP), stage.size,
                    stage.maps, stage.sums + (first + i) // GROUP * 2 * stage.size,
                )
        taken = stage.given + first * stage.given_bytes
