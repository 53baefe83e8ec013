"""A task whose state is a tuple of float32 numbers, which lie in rows."""

from typing import Any

from gymnasium.spaces import Discrete
from numba import types

from widestep._user.api.task import Task
from widestep._user.codegen.block import Lane
from widestep._user.codegen.forms import Form, clipped, flag, unless_failed
from widestep._user.dialect.code import BYTE, DOUBLE, FLOAT, INT64, at, on_stack, read
from widestep._user.dialect.rng import RNG

_MAX_UNROLLED = 64  # values; a longer copy would be slow to compile, and would not be vectorised across envs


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
            clipped(builder, builder.fpext(lane.read("actions", k), DOUBLE), DOUBLE(low), DOUBLE(high))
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
        lane.write("terminated", builder.zext(flag(builder, read(builder, result, size + 1)), BYTE))
        return cause

    def show(self, lane: Lane, is_over: Any) -> Any:
        return unless_failed(lane.builder, INT64(0), lane.wants("observations"), lambda: self._observe(lane))

    def _observe(self, lane: Lane) -> Any:
        builder, call = lane.builder, self.calls["observe"]
        out = builder.bitcast(lane.address("observations"), FLOAT.as_pointer())
        if call.size > _MAX_UNROLLED:
            return call(builder, self._state(lane), self._params(lane), out=out)[1]
        observation, cause = call(builder, self._state(lane), self._params(lane))
        for k in range(call.size):
            builder.store(read(builder, observation, k), at(builder, out, k))
        return cause
