"""Adapts a task whose state is a record of typed fields, which its functions change in place."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from widestep._native.task_table import STATUS_CUT_SHORT
from widestep._user.api.faults import Fault
from widestep._user.api.task import Task
from widestep._user.codegen.adapter import TaskAdapter, clip, is_true
from widestep._user.codegen.block import Lane
from widestep._user.codegen.failures import cause_of_fault, unless_failed
from widestep._user.codegen.outputs import ObservationBuffer, check_action_mask, offset_of
from widestep._user.dialect.emit import (
    BIT,
    BYTE,
    FLOAT,
    INT64,
    Emitter,
    address_at,
    constant_array,
    load_at,
    stack_buffer,
)
from widestep._user.dialect.records import RecordType, field_type
from widestep._user.dialect.rng import RNG_TYPE

_MASK_TYPE = types.Array(types.boolean, 1, "C")


class TypedAdapter(TaskAdapter):
    """The adapter for a typed state. The arguments `s` and `out` point directly into the engine's arrays."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        state_dtype, space, p = self._fields.state.dtype, task.action_space, self._params_type
        for name in task.state:  # This raises now for a field that Numba cannot compute with, even if it is never used.
            field_type(state_dtype[name], f"s.{name}", mutable=True)
        s, read_only_s = self._state_type(mutable=True), self._state_type(mutable=False)
        action_dtype = np.dtype(np.float32) if space.dtype == np.float16 else space.dtype
        self._action_shape = space.shape or ()
        self._action_type = types.Array(from_dtype(action_dtype), len(self._action_shape), "C", readonly=True)
        self._observation = ObservationBuffer(task.observation_space)
        self.argument_types = {
            "reset": (s, p, RNG_TYPE),
            "step": (s, types.int64 if isinstance(space, Discrete) else self._action_type, p, RNG_TYPE),
            "observe": (read_only_s, p, self._observation.type),
            "action_mask": (read_only_s, p, _MASK_TYPE),
            "draw": (read_only_s, p),
        }

    def _state_type(self, mutable: bool) -> RecordType:
        return RecordType("s", self._fields.state.dtype, mutable)

    def _field_address(self, lane: Lane, name: str) -> ir.Value:
        return self._state_type(mutable=False).field_address(lane.builder, self._state(lane), name)

    def _clear_state(self, lane: Lane) -> None:
        """Emit the code that gives `reset` the state that it starts from."""
        cgutils.memset(lane.builder, lane.address("state"), INT64(self._fields.state.nbytes), 0)

    def reset(self, lane: Lane, rng: ir.Value) -> ir.Value:
        self._clear_state(lane)
        _, cause = self._callers["reset"](lane.builder, self._state(lane), self._params(lane), rng)
        return cause

    def step(self, lane: Lane, rng: ir.Value) -> ir.Value:
        builder = lane.builder
        lane.write("rewards", FLOAT(0))
        lane.write("terminated", BYTE(0))
        return unless_failed(builder, INT64(0), builder.not_(lane.has_ended()), lambda: self._call_step(lane, rng))

    def _call_step(self, lane: Lane, rng: ir.Value) -> ir.Value:
        builder, step = lane.builder, self._callers["step"]
        result, cause = step(builder, self._state(lane), self._action(lane), self._params(lane), rng)
        reward = load_at(builder, result, 0)
        lane.write("rewards", reward)
        lane.write("terminated", builder.zext(is_true(builder, load_at(builder, result, 1)), BYTE))
        is_truncated = is_true(builder, load_at(builder, result, 2)) if step.result_size == 3 else BIT(0)
        with builder.if_then(is_truncated):
            lane.write("status", BYTE(STATUS_CUT_SHORT))
        is_nan = builder.fcmp_unordered("uno", reward, reward)
        return unless_failed(builder, cause, is_nan, lambda: cause_of_fault(Fault.NAN_REWARD, "step"))

    def write_outputs(self, lane: Lane, is_done: ir.Value) -> ir.Value:
        builder = lane.builder
        if self._fields.info:
            with builder.if_then(lane.wants("info")):
                self._copy_info(lane, self._fields.info.dtype)
        cause = unless_failed(builder, INT64(0), lane.wants("observations"), lambda: self._observe(lane))
        if self._fields.action_masks:
            cause = unless_failed(builder, cause, lane.wants("action_masks"), lambda: self._write_mask(lane, is_done))
        return cause

    def _copy_info(self, lane: Lane, info: np.dtype) -> None:
        for name in info.names or ():
            target = address_at(lane.builder, lane.address("info"), offset_of(info, (name,)))
            cgutils.raw_memcpy(lane.builder, target, self._field_address(lane, name), INT64(info[name].itemsize), 1)

    def _state(self, lane: Lane) -> ir.Value:
        return lane.address("state")

    def _action(self, lane: Lane) -> ir.Value:
        """Return the action as an int, or gather it from its rows into an array on the stack. Floats are clipped."""
        space = self._task.action_space
        if isinstance(space, Discrete):
            return self._discrete_action(lane)
        context, builder, stored, item_type = self._context, lane.builder, self._fields.actions, self._action_type.dtype
        action = stack_buffer(builder, context.get_data_type(item_type), stored.size)
        with cgutils.for_range(builder, INT64(stored.size)) as loop:
            value = load_at(builder, lane.address("actions"), builder.mul(loop.index, lane.rows["stride"][0]))
            if isinstance(space, Box) and isinstance(item_type, types.Float):
                bounds = (constant_array(builder, bound, value.type) for bound in (space.low, space.high))
                value = clip(builder, value, *(load_at(builder, bound, loop.index) for bound in bounds))
            item = context.cast(builder, value, from_dtype(stored.dtype), item_type)
            context.pack_value(builder, item_type, item, address_at(builder, action, loop.index))
        return Emitter(context, builder).array_view(self._action_type, action, self._action_shape)

    def _observe(self, lane: Lane) -> ir.Value:
        builder, address = lane.builder, lane.address("observations")
        emitter = Emitter(self._context, builder)
        cgutils.memset(builder, address, INT64(self._fields.observations.nbytes), 0)
        out = self._observation.view(emitter, address)
        _, cause = self._callers["observe"](builder, self._state(lane), self._params(lane), out)
        return unless_failed(builder, cause, BIT(1), lambda: self._observation.check(emitter, address))

    def _write_mask(self, lane: Lane, is_done: ir.Value) -> ir.Value:
        assert self._fields.action_masks
        builder, address, size = lane.builder, lane.address("action_masks"), self._fields.action_masks.size
        cgutils.memset(builder, address, INT64(size), 0)
        out = Emitter(self._context, builder).array_view(_MASK_TYPE, address, [size])
        _, cause = self._callers["action_mask"](builder, self._state(lane), self._params(lane), out)
        space = self._task.action_space
        return unless_failed(builder, cause, builder.not_(is_done), lambda: check_action_mask(builder, space, address))
