"""Adapts a task that has a model. Its state is two records, one of which only the physics writes."""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from widestep._user.api.robot import Robot
from widestep._user.api.task import Task
from widestep._user.codegen.block import Lane
from widestep._user.codegen.failures import unless_failed
from widestep._user.codegen.typed_adapter import TypedAdapter
from widestep._user.dialect.arrays import ArrayValue
from widestep._user.dialect.emit import (
    BYTE,
    DOUBLE,
    INT64,
    Emitter,
    address_at,
    constant_array,
    is_nonzero,
    stack_buffer,
)
from widestep._user.dialect.records import RecordType, RobotStateType


class RobotAdapter(TypedAdapter):
    """The adapter for a robot. The argument `s` points to the addresses of its state and its carried state."""

    def __init__(self, task: Task, robot: Robot) -> None:
        self._robot = robot
        super().__init__(task)
        self.argument_types["control"] = self.argument_types["step"]

    def _state_type(self, mutable: bool) -> RecordType:
        return RobotStateType(self._robot.whole_dtype, self._robot.state_dtype.itemsize, mutable)

    def _state(self, lane: Lane) -> ir.Value:
        builder = lane.builder
        pair = stack_buffer(builder, BYTE.as_pointer(), 2)
        for k, array in enumerate(("state", "carried")):
            builder.store(lane.address(array), address_at(builder, pair, k))
        return builder.bitcast(pair, BYTE.as_pointer())

    def _clear_state(self, lane: Lane) -> None:
        builder, robot = lane.builder, self._robot
        super()._clear_state(lane)
        cgutils.memset(builder, lane.address("carried"), INT64(robot.carried_dtype.itemsize), 0)
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            if (values := robot.start[name]).size:
                target = self._field_address(lane, name)
                cgutils.raw_memcpy(builder, target, constant_array(builder, values, DOUBLE), INT64(values.nbytes), 1)

    def control(self, lane: Lane, rng: ir.Value) -> ir.Value:
        builder = lane.builder

        def call() -> ir.Value:
            return self._callers["control"](builder, self._state(lane), self._action(lane), self._params(lane), rng)[1]

        is_running = builder.not_(lane.has_ended())
        return unless_failed(
            builder, INT64(0), is_running, call if self._task.control else lambda: self._set_ctrl(lane)
        )

    def _set_ctrl(self, lane: Lane) -> ir.Value:
        builder = lane.builder
        action = ArrayValue(Emitter(self._context, builder), self._action_type, self._action(lane))
        ctrl = builder.bitcast(self._field_address(lane, "ctrl"), DOUBLE.as_pointer())
        with cgutils.for_range(builder, INT64(self._robot.model.nu)) as loop:
            value = self._context.cast(builder, action.load([loop.index]), self._action_type.dtype, types.float64)
            builder.store(value, address_at(builder, ctrl, loop.index))
        return INT64(0)

    def _call_step(self, lane: Lane, rng: ir.Value) -> ir.Value:
        """An env whose physics has diverged terminates with no reward, and the user's `step` never sees it."""
        builder, call_step = lane.builder, super()._call_step
        diverged = builder.load(self._field_address(lane, "diverged"))
        lane.write("terminated", diverged)
        return unless_failed(
            builder, INT64(0), builder.not_(is_nonzero(builder, diverged)), lambda: call_step(lane, rng)
        )
