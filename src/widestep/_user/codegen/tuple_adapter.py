"""Adapts a task whose state is a tuple of numbers, which its functions take as an argument and return."""

from gymnasium.spaces import Box, Discrete
from llvmlite import ir
from numba import types

from widestep._user.api.task import Task
from widestep._user.codegen.adapter import TaskAdapter, clip, is_true
from widestep._user.codegen.block import Lane
from widestep._user.codegen.calls import Argument
from widestep._user.codegen.failures import unless_failed
from widestep._user.dialect.emit import BYTE, DOUBLE, FLOAT, INT64, address_at, load_at, stack_buffer
from widestep._user.dialect.rng import RNG_TYPE

# An observation of up to this many values is copied out by one store for each. For a longer one, that would be slow to
# compile and would not be vectorised across envs, so it is written in place.
_MAX_UNROLLED = 64


class TupleAdapter(TaskAdapter):
    """The adapter for a tuple state. Each variable is stored as a row of float32, and is passed as a float64."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        state, p = types.UniTuple(types.float64, len(task.state)), self._params_type
        is_discrete = isinstance(task.action_space, Discrete)
        action = types.int64 if is_discrete else types.UniTuple(types.float64, self._fields.actions.size)
        self.argument_types = {
            "reset": (p, RNG_TYPE),
            "step": (state, action, p, RNG_TYPE),
            "observe": (state, p),
            "draw": (state, p),
        }

    def reset(self, lane: Lane, rng: ir.Value) -> ir.Value:
        state, cause = self._callers["reset"](lane.builder, self._params(lane), rng)
        for k in range(len(self._task.state)):
            lane.write("state", load_at(lane.builder, state, k), k)
        return cause

    def step(self, lane: Lane, rng: ir.Value) -> ir.Value:
        # The result starts as the old state with a reward of 0, and is stored whether or not the call replaces it.
        # Conditional stores would be vectorised as masked stores, which are many times as slow on some CPUs.
        builder, size = lane.builder, len(self._task.state)
        result = stack_buffer(builder, FLOAT, size + 2)
        for k, value in enumerate([*(lane.read("state", k) for k in range(size)), FLOAT(0), FLOAT(0)]):
            builder.store(value, address_at(builder, result, k))
        arguments = self._state(lane), self._action(lane), self._params(lane), rng
        is_running = builder.not_(lane.has_ended())
        cause = unless_failed(
            builder, INT64(0), is_running, lambda: self._callers["step"](builder, *arguments, out=result)[1]
        )
        for k in range(size):
            lane.write("state", load_at(builder, result, k), k)
        lane.write("rewards", load_at(builder, result, size))
        lane.write("terminated", builder.zext(is_true(builder, load_at(builder, result, size + 1)), BYTE))
        return cause

    def write_outputs(self, lane: Lane, is_done: ir.Value) -> ir.Value:
        return unless_failed(lane.builder, INT64(0), lane.wants("observations"), lambda: self._observe(lane))

    def _state(self, lane: Lane) -> list[ir.Value]:
        return [lane.builder.fpext(lane.read("state", k), DOUBLE) for k in range(len(self._task.state))]

    def _action(self, lane: Lane) -> Argument:
        """Return the action as an int, or as floats that are clipped to the Box."""
        builder, space = lane.builder, self._task.action_space
        if not isinstance(space, Box):
            return self._discrete_action(lane)
        return [
            clip(builder, builder.fpext(lane.read("actions", k), DOUBLE), DOUBLE(low), DOUBLE(high))
            for k, (low, high) in enumerate(zip(space.low.tolist(), space.high.tolist(), strict=True))
        ]

    def _observe(self, lane: Lane) -> ir.Value:
        builder, observe = lane.builder, self._callers["observe"]
        out = builder.bitcast(lane.address("observations"), FLOAT.as_pointer())
        if observe.result_size > _MAX_UNROLLED:
            return observe(builder, self._state(lane), self._params(lane), out=out)[1]
        observation, cause = observe(builder, self._state(lane), self._params(lane))
        for k in range(observe.result_size):
            builder.store(load_at(builder, observation, k), address_at(builder, out, k))
        return cause
