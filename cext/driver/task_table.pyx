"""Builds the table through which the driver calls a task, and tells Python how this build lays out a block."""

cimport cython
from driver.table cimport (
    CUT_SHORT, ENDED, GROUP, Block, BlockFunction, DrawFunction, Field, ListFunction, Task, TaskFunctions,
)
from libc.stdint cimport int64_t, uint32_t, uint64_t
from render.shapes cimport SHAPE_SIZE
from simd.streams cimport FOR_CONTROL, FOR_NOISE, FOR_START, Pcg64, Stream


cdef Field size_of(field) except *:
    """Return the size of a Field of _tasks/fields.py, or of None for an array that the task lacks."""
    return Field(0, 0) if field is None else Field(field.rows, field.item_size)


@cython.final
cdef class TaskTable:
    """A task's functions and the sizes of its arrays. Built-in tasks and users' tasks both come as one of these."""

    def __init__(
        self, fields, *, int64_t param_count, int64_t shape_count, int64_t step_cost, size_t reset, size_t observe,
        size_t before_physics=0, size_t physics=0, size_t after_physics=0, size_t renew=0, size_t park=0, size_t draw=0,
        size_t after_reset=0, int64_t option_count=0, int64_t workspace_bytes=0, int64_t sorted_envs=0,
    ):
        """Take each function by its address, which must stay valid for as long as envs use the table."""
        self.fields = fields
        self.task = Task(
            functions=TaskFunctions(
                reset=<ListFunction>reset,
                after_reset=<ListFunction>after_reset,
                before_physics=<BlockFunction>before_physics,
                physics=<BlockFunction>physics,
                after_physics=<BlockFunction>after_physics,
                observe=<BlockFunction>observe,
                renew=<ListFunction>renew,
                park=<ListFunction>park,
                draw=<DrawFunction>draw,
            ),
            state=size_of(fields.state),
            actions=size_of(fields.actions),
            observations=size_of(fields.observations),
            action_masks=size_of(fields.action_masks),
            info=size_of(fields.info),
            rewards=size_of(fields.rewards),
            state_bytes=sum([field.nbytes for field in fields.state_arrays.values()]),
            param_count=param_count,
            option_count=option_count,
            shape_count=shape_count,
            workspace_bytes=workspace_bytes,
            sorted_envs=sorted_envs,
            step_cost=step_cost,
        )


@cython.final
cdef class GuardedCall:
    """Calls a Python function with a block's address, and returns what a table function must.

    An exception is added to the dict `exceptions`, under the cause with which the block then fails. Python code could
    not do this, because a pending Ctrl-C is raised as soon as a Python function begins, before its `try`.
    """

    cdef object function, exceptions, causes

    def __init__(self, function, exceptions, causes):
        self.function, self.exceptions, self.causes = function, exceptions, causes

    def __call__(self, size_t address, *arguments):
        cdef Block* block = <Block*>address
        try:
            self.function(address, *arguments)
        except BaseException as error:
            cause = next(self.causes)
            self.exceptions[cause] = error
            block.failed_env, block.failure_cause = vars(error).pop("failed_env", 0), cause
            return 0
        return 1


cdef inline Py_ssize_t offset_in(const Block* block, const void* member) noexcept:
    return <const char*>member - <const char*>block


cdef dict block_offsets():
    cdef Block b
    return {
        "count": offset_in(&b, &b.count),
        "first_index": offset_in(&b, &b.first_index),
        "ids": offset_in(&b, &b.ids),
        "stride": offset_in(&b, &b.stride),
        "state": offset_in(&b, &b.state),
        "carried": offset_in(&b, &b.carried),
        "episode": offset_in(&b, &b.episode),
        "actions": offset_in(&b, &b.actions),
        "shared_params": offset_in(&b, &b.shared_params),
        "param_rows": offset_in(&b, &b.param_rows),
        "param_offsets": offset_in(&b, &b.param_offsets),
        "reset_options": offset_in(&b, &b.reset_options),
        "context": offset_in(&b, &b.context),
        "workspace": offset_in(&b, &b.workspace),
        "steps": offset_in(&b, &b.steps),
        "status": offset_in(&b, &b.status),
        "streams": offset_in(&b, &b.streams),
        "generators": offset_in(&b, &b.generators),
        "returns": offset_in(&b, &b.returns),
        "start_times": offset_in(&b, &b.start_times),
        "observations": offset_in(&b, &b.observations),
        "action_masks": offset_in(&b, &b.action_masks),
        "info": offset_in(&b, &b.info),
        "rewards": offset_in(&b, &b.rewards),
        "terminated": offset_in(&b, &b.terminated),
        "failed_env": offset_in(&b, &b.failed_env),
        "failure_cause": offset_in(&b, &b.failure_cause),
    }


BLOCK_OFFSETS = block_offsets()
GROUP_SIZE = GROUP
SHAPE_FLOATS = SHAPE_SIZE
STREAM_WORDS = sizeof(Stream) // sizeof(uint32_t)
GENERATOR_WORDS = sizeof(Pcg64) // sizeof(uint64_t)
STATUS_ENDED = ENDED
STATUS_CUT_SHORT = CUT_SHORT
# Each of a user's functions that has an `rng` draws for a purpose of its own.
DRAW_PURPOSES = {"reset": FOR_START, "control": FOR_CONTROL, "step": FOR_NOISE}
