"""How one env's arrays become the arguments of a task's functions, and their results go back, for each form of task.

Each method emits code for a lane, and returns the cause of its failure, or else 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numba import from_dtype, types
from numba.core import cgutils

from widestep._native.engine import STATUS_CUT_SHORT
from widestep._user.compiler import outputs
from widestep._user.compiler.block import Lane
from widestep._user.compiler.calls import Call
from widestep._user.compiler.code import BIT, BYTE, DOUBLE, FLOAT, INT32, INT64, Site, at, is_set, on_stack, read
from widestep._user.compiler.failures import Fault, fault_cause
from widestep._user.compiler.records import RecordType, type_of
from widestep._user.compiler.rng import RNG
from widestep._user.layout import fields_of
from widestep._user.plain import out_dtype, params_class
from widestep._user.task import Task

_MOST_UNROLLED = 64  # values; a longer copy would be slow to compile, and would not be vectorised across envs


class Form(ABC):
    """`kinds` has the types of each function's arguments. `context` and `calls` are given once those are compiled."""

    context: Any
    calls: Mapping[str, Call]
    kinds: dict[str, tuple[Any, ...]]

    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, fields_of(task)
        self._space: Any = task.action_space
        self._tables = [types.Array(from_dtype(t.dtype), t.ndim, "C", readonly=True) for t in task.tables.values()]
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


def _clipped(builder: Any, value: Any, low: Any, high: Any) -> Any:
    raised = builder.select(builder.fcmp_ordered("<", value, low), low, value)
    return builder.select(builder.fcmp_ordered(">", raised, high), high, raised)


def _flag(builder: Any, value: Any) -> Any:
    return builder.fcmp_ordered("!=", value, FLOAT(0))


def unless_failed(builder: Any, cause: Any, condition: Any, emit: Callable[[], Any]) -> Any:
    """The cause so far, or if there is none and the condition holds, that of the code which `emit` adds."""
    result = cgutils.alloca_once_value(builder, cause)
    with builder.if_then(builder.and_(builder.not_(is_set(builder, cause)), condition)):
        builder.store(emit(), result)
    return builder.load(result)


class TupleForm(Form):
    """Its stores are unconditional, as a masked store is many times as slow on some CPUs."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        state, p = types.UniTuple(types.float64, len(task.state)), self._p
        action = types.int64 if isinstance(self._space, Discrete) else types.UniTuple(types.float64, *self._space.shape)
        self.kinds = {"reset": (p, RNG), "step": (state, action, p, RNG), "observe": (state, p), "draw": (state, p)}

    def _state(self, lane: Lane) -> list[Any]:
        return [lane.builder.fpext(lane.read("state", k), DOUBLE) for k in range(len(self._task.state))]

    def _action(self, lane: Lane) -> Any:
        if isinstance(self._space, Discrete):
            return self._choice(lane)
        builder, bounds = lane.builder, zip(self._space.low.tolist(), self._space.high.tolist(), strict=True)
        return [
            _clipped(builder, builder.fpext(lane.read("actions", k), DOUBLE), DOUBLE(low), DOUBLE(high))
            for k, (low, high) in enumerate(bounds)
        ]

    def reset(self, lane: Lane, rng: Any) -> Any:
        state, cause = self.calls["reset"](lane.builder, self._params(lane), rng)
        for k in range(len(self._task.state)):
            lane.write("state", read(lane.builder, state, k), k)
        return cause

    def step(self, lane: Lane, rng: Any) -> Any:
        builder, size = lane.builder, len(self._task.state)
        result = on_stack(builder, FLOAT, size + 2)
        for k, value in enumerate([*(lane.read("state", k) for k in range(size)), FLOAT(0), FLOAT(0)]):
            builder.store(value, at(builder, result, k))
        arguments = self._state(lane), self._action(lane), self._params(lane), rng
        is_running = builder.not_(lane.has_ended())
        cause = unless_failed(
            builder, INT64(0), is_running, lambda: self.calls["step"](builder, *arguments, out=result)[1]
        )
        for k in range(size):
            lane.write("state", read(builder, result, k), k)
        lane.write("rewards", read(builder, result, size))
        lane.write("terminated", builder.zext(_flag(builder, read(builder, result, size + 1)), BYTE))
        return cause

    def show(self, lane: Lane, is_over: Any) -> Any:
        return unless_failed(lane.builder, INT64(0), lane.wants("observations"), lambda: self._observe(lane))

    def _observe(self, lane: Lane) -> Any:
        builder, call = lane.builder, self.calls["observe"]
        out = builder.bitcast(lane.address("observations"), FLOAT.as_pointer())
        if call.size > _MOST_UNROLLED:
            return call(builder, self._state(lane), self._params(lane), out=out)[1]
        observation, cause = call(builder, self._state(lane), self._params(lane))
        for k in range(call.size):
            builder.store(read(builder, observation, k), at(builder, out, k))
        return cause


class TypedForm(Form):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        fields, p = self._fields, self._p
        for name in task.state:
            type_of(fields.state.dtype[name], f"s.{name}", True)
        s, seen = (RecordType("s", fields.state.dtype, mutable) for mutable in (True, False))
        self._action_dtype = np.dtype(np.float32) if self._space.dtype == np.float16 else self._space.dtype
        self._action_kind = types.Array(from_dtype(self._action_dtype), len(self._space.shape), "C", readonly=True)
        self._out = outputs.Observation(task.observation_space, out_dtype(task.observation_space))
        self._mask_kind = types.Array(types.boolean, 1, "C")
        self.kinds = {
            "reset": (s, p, RNG),
            "step": (s, types.int64 if isinstance(self._space, Discrete) else self._action_kind, p, RNG),
            "observe": (seen, p, self._out.kind),
            "action_mask": (seen, p, self._mask_kind),
            "draw": (seen, p),
        }

    def _state(self, lane: Lane) -> Any:
        return lane.address("state")

    def _action(self, lane: Lane) -> Any:
        if isinstance(self._space, Discrete):
            return self._choice(lane)
        context, builder, rows, to = self.context, lane.builder, self._fields.actions, self._action_kind.dtype
        action = on_stack(builder, context.get_data_type(to), rows.size)
        with cgutils.for_range(builder, INT64(rows.size)) as loop:
            value = read(builder, lane.address("actions"), builder.mul(loop.index, lane.rows["stride"][0]))
            if self._action_dtype.kind == "f":
                ends = (outputs.constants(builder, end, value.type) for end in (self._space.low, self._space.high))
                value = _clipped(builder, value, *(read(builder, end, loop.index) for end in ends))
            item = context.cast(builder, value, from_dtype(rows.dtype), to)
            context.pack_value(builder, to, item, at(builder, action, loop.index))
        return Site(context, builder).array(self._action_kind, action, self._space.shape)

    def reset(self, lane: Lane, rng: Any) -> Any:
        cgutils.memset(lane.builder, self._state(lane), INT64(self._fields.state.nbytes), 0)
        return self.calls["reset"](lane.builder, self._state(lane), self._params(lane), rng)[1]

    def step(self, lane: Lane, rng: Any) -> Any:
        builder, call = lane.builder, self.calls["step"]

        def move() -> Any:
            result, cause = call(builder, self._state(lane), self._action(lane), self._params(lane), rng)
            reward = read(builder, result, 0)
            lane.write("rewards", reward)
            lane.write("terminated", builder.zext(_flag(builder, read(builder, result, 1)), BYTE))
            with builder.if_then(_flag(builder, read(builder, result, 2)) if call.size == 3 else BIT(0)):
                lane.write("status", BYTE(STATUS_CUT_SHORT))
            is_nan = builder.fcmp_unordered("uno", reward, reward)
            return unless_failed(builder, cause, is_nan, lambda: fault_cause(Fault.NAN_REWARD, "step"))

        lane.write("rewards", FLOAT(0))
        lane.write("terminated", BYTE(0))
        return unless_failed(builder, INT64(0), builder.not_(lane.has_ended()), move)

    def show(self, lane: Lane, is_over: Any) -> Any:
        builder = lane.builder
        if self._fields.info:
            with builder.if_then(lane.wants("info")):
                outputs.copy_info(builder, self._fields, self._state(lane), lane.address("info"))
        cause = unless_failed(builder, INT64(0), lane.wants("observations"), lambda: self._observe(lane))
        if self._fields.action_masks:
            cause = unless_failed(builder, cause, lane.wants("action_masks"), lambda: self._mask(lane, is_over))
        return cause

    def _observe(self, lane: Lane) -> Any:
        builder, address = lane.builder, lane.address("observations")
        cgutils.memset(builder, address, INT64(self._fields.observations.nbytes), 0)
        out = self._out.over(Site(self.context, builder), address)
        _, cause = self.calls["observe"](builder, self._state(lane), self._params(lane), out)
        return unless_failed(builder, cause, BIT(1), lambda: self._out.check(self.context, builder, address))

    def _mask(self, lane: Lane, is_over: Any) -> Any:
        assert self._fields.action_masks
        builder, address, size = lane.builder, lane.address("action_masks"), self._fields.action_masks.size
        cgutils.memset(builder, address, INT64(size), 0)
        out = Site(self.context, builder).array(self._mask_kind, address, [size])
        _, cause = self.calls["action_mask"](builder, self._state(lane), self._params(lane), out)
        goes_on = builder.not_(is_over)
        return unless_failed(builder, cause, goes_on, lambda: outputs.check_mask(builder, self._space, address))
