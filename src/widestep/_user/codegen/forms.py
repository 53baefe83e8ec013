"""How one env's arrays become the arguments of a task's functions, and their results go back, for each form of task.

Each method emits code for a lane, and returns the cause of its failure, or else 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from numba import types
from numba.core import cgutils

from widestep._user.api.layout import fields_of
from widestep._user.api.plain import params_class
from widestep._user.api.task import Task
from widestep._user.codegen.block import Lane
from widestep._user.codegen.calls import Call
from widestep._user.dialect.code import FLOAT, INT32, INT64, Site, is_set
from widestep._user.dialect.read_only import read_only_array


class Form(ABC):
    """`kinds` has the types of each function's arguments. `context` and `calls` are given once those are compiled."""

    context: Any
    calls: Mapping[str, Call]
    kinds: dict[str, tuple[Any, ...]]

    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, fields_of(task)
        self._space: Any = task.action_space
        self._tables = [read_only_array(table.dtype, table.ndim) for table in task.tables.values()]
        self._p = types.BaseTuple.from_types([types.float64] * len(task.params) + self._tables, params_class(task))

    @abstractmethod
    def reset(self, lane: Lane, rng: Any) -> Any: ...

    @abstractmethod
    def step(self, lane: Lane, rng: Any) -> Any:
        """An env that has ended is left alone: its state may be one that the user's function cannot handle."""

    @abstractmethod
    def show(self, lane: Lane, is_over: Any) -> Any:
        """Write those of the env's records that are wanted. The mask of an env that `is_over` may be empty."""

    @abstractmethod
    def _state(self, lane: Lane) -> Any: ...

    def draw(self, lane: Lane, shapes: Any) -> Any:
        return self.calls["draw"](lane.builder, self._state(lane), self._params(lane), out=shapes)[1]

    def _params(self, lane: Lane) -> list[Any]:
        """The tables come as an address and a length each."""
        site, values = Site(self.context, lane.builder), lane.params()
        for k, (kind, table) in enumerate(zip(self._tables, self._task.tables.values(), strict=True)):
            address, length = lane.rows["tables"][2 * k : 2 * k + 2]
            values.append(site.array(kind, address, [length, *table.shape[1:]]))
        return values

    def _choice(self, lane: Lane) -> Any:
        # Before AVX-512, no vector converts to int64.
        return lane.builder.sext(lane.builder.fptosi(lane.read("actions"), INT32), INT64)


def clipped(builder: Any, value: Any, low: Any, high: Any) -> Any:
    raised = builder.select(builder.fcmp_ordered("<", value, low), low, value)
    return builder.select(builder.fcmp_ordered(">", raised, high), high, raised)


def flag(builder: Any, value: Any) -> Any:
    return builder.fcmp_ordered("!=", value, FLOAT(0))


def unless_failed(builder: Any, cause: Any, condition: Any, emit: Callable[[], Any]) -> Any:
    """The cause so far, or if there is none and the condition holds, that of the code which `emit` adds."""
    result = cgutils.alloca_once_value(builder, cause)
    with builder.if_then(builder.and_(builder.not_(is_set(builder, cause)), condition)):
        builder.store(emit(), result)
    return builder.load(result)
