# The structs and constants of table.pxd as this build has them, for Python and for users' compiled tasks.

cdef inline Py_ssize_t within(const void* whole, const void* member) noexcept:
    return <const char*>member - <const char*>whole


cdef dict block_offsets():
    cdef Block b
    return {
        "count": within(&b, &b.count),
        "first_index": within(&b, &b.first_index),
        "ids": within(&b, &b.ids),
        "stride": within(&b, &b.stride),
        "state": within(&b, &b.state),
        "actions": within(&b, &b.actions),
        "shared_params": within(&b, &b.shared_params),
        "param_rows": within(&b, &b.param_rows),
        "param_offsets": within(&b, &b.param_offsets),
        "reset_options": within(&b, &b.reset_options),
        "steps": within(&b, &b.steps),
        "status": within(&b, &b.status),
        "streams": within(&b, &b.streams),
        "generators": within(&b, &b.generators),
        "returns": within(&b, &b.returns),
        "start_times": within(&b, &b.start_times),
        "observations": within(&b, &b.observations),
        "action_masks": within(&b, &b.action_masks),
        "info": within(&b, &b.info),
        "rewards": within(&b, &b.rewards),
        "terminated": within(&b, &b.terminated),
        "failed_env": within(&b, &b.failed_env),
        "failure_cause": within(&b, &b.failure_cause),
    }


cdef inline Field sized(field) except *:
    return Field(0, 0) if field is None else Field(field.rows, field.item_size)


@cython.final
cdef class TaskTable:
    """The table of a task whose functions were compiled elsewhere. They are given by their addresses."""

    cdef Task task

    def __init__(
        self, fields, *, int64_t param_count, int64_t shape_count, int64_t step_cost, size_t reset, size_t step,
        size_t observe, size_t draw=0,
    ):
        self.task = Task(
            version=TABLE_VERSION,
            size=sizeof(Task),
            state=sized(fields.state),
            actions=sized(fields.actions),
            observations=sized(fields.observations),
            action_masks=sized(fields.action_masks),
            info=sized(fields.info),
            rewards=sized(fields.rewards),
            hidden_rows=0,
            param_count=param_count,
            option_count=0,
            shape_count=shape_count,
            step_cost=step_cost,
            steps_idle_lanes=False,
            reset=<int (*)(Block*, const int32_t*, Py_ssize_t) noexcept nogil>reset,
            step=<int (*)(Block*) noexcept nogil>step,
            observe=<int (*)(Block*) noexcept nogil>observe,
            complete=NULL,
            draw=<int (*)(Block*, Py_ssize_t, float*) noexcept nogil>draw,
        )

    @property
    def address(self):
        return <size_t>&self.task


cdef int require_match(const Task* t, fields) except -1:
    if t.version != TABLE_VERSION or t.size != sizeof(Task):
        raise RuntimeError(f"a task table of version {t.version} met an engine of version {TABLE_VERSION}")
    compiled = dict(
        state=t.state, actions=t.actions, observations=t.observations, action_masks=t.action_masks, info=t.info,
        rewards=t.rewards,
    )
    for name, size in compiled.items():
        described = sized(getattr(fields, name))
        if size["rows"] != described.rows or size["item_size"] != described.item_size:
            raise RuntimeError(f"a task's {name} is compiled as {size}, but described as {getattr(fields, name)}")
    if t.hidden_rows != fields.hidden_rows:
        raise RuntimeError(f"a task has {t.hidden_rows} hidden rows of state, but describes {fields.hidden_rows}")
    return 0


BLOCK_OFFSETS = block_offsets()
GROUP_SIZE = GROUP
SHAPE_FLOATS = SHAPE_SIZE
STREAM_WORDS = sizeof(Stream) // sizeof(uint32_t)
GENERATOR_WORDS = sizeof(Pcg64) // sizeof(uint64_t)
STATUS_ENDED = ENDED
STATUS_CUT_SHORT = CUT_SHORT
