"""Converts between one env's data in a block and the arguments and results of a task's functions.

The functions have different signatures for a tuple state and for a typed state. Each has a subclass of `TaskAdapter`,
so that `loops.py` can treat them alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext

from widestep._user.api.engine_fields import fields_of, parameters_of
from widestep._user.api.plain_task import params_class
from widestep._user.api.task import Task
from widestep._user.codegen.block import Lane
from widestep._user.codegen.calls import Argument, FunctionCaller
from widestep._user.dialect.emit import FLOAT, INT32, INT64, Emitter
from widestep._user.dialect.read_only import read_only_array_type


class TaskAdapter(ABC):
    """Emits the code that resets, steps, observes or draws one env. Each such method returns the cause, or 0.

    It is used in two stages. The user's functions are first compiled for its `argument_types`. It is then given the
    results through `bind`, and only after that can it emit code.
    """

    argument_types: dict[str, tuple[types.Type, ...]]  # The key is the function's role.

    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, fields_of(task)
        self._table_types = [read_only_array_type(table.dtype, table.ndim) for table in task.tables.values()]
        member_types = [types.float64] * len(parameters_of(task)) + self._table_types
        self._params_type = types.BaseTuple.from_types(member_types, params_class(task))

    def bind(self, context: BaseContext, callers: Mapping[str, FunctionCaller]) -> None:
        """Provide the compiled functions, by role, and the context in which they were compiled."""
        self._context, self._callers = context, callers

    @abstractmethod
    def reset(self, lane: Lane, rng: ir.Value) -> ir.Value:
        """Emit the code that writes the first state of an episode."""

    def control(self, lane: Lane, rng: ir.Value) -> ir.Value:
        """Emit the code that comes before the physics. Only a robot has any."""
        raise NotImplementedError

    @abstractmethod
    def step(self, lane: Lane, rng: ir.Value) -> ir.Value:
        """Emit the code that advances the state, and writes the reward and `terminated`.

        The user's function is not called for an env that has ended, because it may be unable to handle that state.
        """

    @abstractmethod
    def write_outputs(self, lane: Lane, is_done: ir.Value) -> ir.Value:
        """Emit the code that writes the outputs which the engine wants. If `is_done`, the action mask may be empty."""

    def draw(self, lane: Lane, shapes: ir.Value) -> ir.Value:
        """Emit the code that writes the env's picture to the buffer `shapes`."""
        _, cause = self._callers["draw"](lane.builder, self._state(lane), self._params(lane), out=shapes)
        return cause

    @abstractmethod
    def _state(self, lane: Lane) -> Argument:
        """Return the state, as the user's functions receive it."""

    def _params(self, lane: Lane) -> list[ir.Value]:
        """Return the members of `p`: the parameters, and then the tables."""
        emitter, values = Emitter(self._context, lane.builder), lane.params()
        for k, (table_type, table) in enumerate(zip(self._table_types, self._task.tables.values(), strict=True)):
            address, length = lane.rows["tables"][2 * k : 2 * k + 2]
            values.append(emitter.array_view(table_type, address, [length, *table.shape[1:]]))
        return values

    def _discrete_action(self, lane: Lane) -> ir.Value:
        """Return a Discrete action as an int64. The engine stores it as a float."""
        # It goes through int32 because no vector instruction converts floats to int64 before AVX-512.
        return lane.builder.sext(lane.builder.fptosi(lane.read("actions"), INT32), INT64)


def clip(builder: ir.IRBuilder, value: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    """Return a float clipped to the range from `low` to `high`."""
    raised = builder.select(builder.fcmp_ordered("<", value, low), low, value)
    return builder.select(builder.fcmp_ordered(">", raised, high), high, raised)


def is_true(builder: ir.IRBuilder, flag: ir.Value) -> ir.Value:
    """Return a flag of a flattened result, which is a float32 there, as a bit."""
    return builder.fcmp_ordered("!=", flag, FLOAT(0))
