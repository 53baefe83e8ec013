"""A task whose state is a record, which its functions change in place."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numba import from_dtype, types
from numba.core import cgutils

from widestep._native.task_table import STATUS_CUT_SHORT
from widestep._user.api.plain import out_dtype
from widestep._user.api.task import Task
from widestep._user.codegen import outputs
from widestep._user.codegen.block import Lane
from widestep._user.codegen.failures import Fault, fault_cause
from widestep._user.codegen.forms import Form, clipped, flag, unless_failed
from widestep._user.dialect.code import BIT, BYTE, FLOAT, INT64, Site, at, on_stack, read
from widestep._user.dialect.records import RecordType, type_of
from widestep._user.dialect.rng import RNG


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
                value = clipped(builder, value, *(read(builder, end, loop.index) for end in ends))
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
            lane.write("terminated", builder.zext(flag(builder, read(builder, result, 1)), BYTE))
            with builder.if_then(flag(builder, read(builder, result, 2)) if call.size == 3 else BIT(0)):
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
