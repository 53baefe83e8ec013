"""The table's four functions over a block, in IR: what task_footer.pxi is to a built-in task.

`step` and `observe` are shaped for LLVM's vectoriser. Their inner loops have no early exit, as a failure is only noted
and looked for afterwards, and they get their rows as arguments that are promised not to overlap.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gymnasium.spaces import Discrete
from llvmlite import ir
from numba.core import cgutils

from widestep._native.engine import GROUP_SIZE, STATUS_ENDED, STREAM_WORDS
from widestep._user.compiler.block import BlockReader
from widestep._user.compiler.calls import Call
from widestep._user.compiler.code import BYTE, DOUBLE, FLOAT, INT32, INT64, at, on_stack, read
from widestep._user.compiler.rng import MOST_AHEAD, draw_ahead, new_rng
from widestep._user.plain import Trial
from widestep._user.task import Task

Rows = Mapping[str, list[Any]]

_MOST_UNROLLED = 64  # values; a longer copy would be slow to compile, and would not be vectorised across envs


class Loops:
    """Adds a function named `prefix + role` to the module for each of the calls."""

    def __init__(self, task: Task, trial: Trial, module: Any, calls: Mapping[str, Call], prefix: str) -> None:
        self._task, self._module, self._calls, self._prefix = task, module, calls, prefix
        self._reset_draws, self._step_draws = min(trial.reset_draws, MOST_AHEAD), min(trial.step_draws, MOST_AHEAD)
        self._observation_size = task.observation_space.shape[0]
        self._emit_reset()
        self._emit_step()
        self._emit_observe()
        if "draw" in calls:
            self._emit_draw()

    @contextlib.contextmanager
    def _entry(self, role: str, *kinds: Any) -> Iterator[tuple[Any, ...]]:
        function = ir.Function(self._module, ir.FunctionType(INT32, [BYTE.as_pointer(), *kinds]), self._prefix + role)
        builder = ir.IRBuilder(function.append_basic_block())
        yield builder, BlockReader(self._task, builder, function.args[0]), *function.args[1:]
        builder.ret(INT32(1))

    def _emit_reset(self) -> None:
        with (
            self._entry("reset", INT32.as_pointer(), INT64) as (builder, block, envs, count),
            _groups(builder, count) as (first, lanes),
        ):
            listed, streams, steps = at(builder, envs, first), *(block.row(n, INT64(0)) for n in ("streams", "steps"))
            ahead = draw_ahead(builder, self._reset_draws, streams, steps, listed, lanes)
            with cgutils.for_range(builder, lanes) as loop:
                env = builder.sext(read(builder, listed, loop.index), INT64)
                rows, column = _env_rows(block, env), at(builder, ahead, loop.index)
                rng = new_rng(builder, column, self._reset_draws, block.row("streams", env), None)
                state, cause = self._calls["reset"](builder, _params(builder, rows, INT64(0)), rng)
                block.fail_if(cause, env)
                _scatter(builder, state, rows["state"], INT64(0))
                with builder.if_then(block.wants_observations):
                    block.fail_if(self._observe_into(builder, rows, INT64(0), block.row("observations", env)), env)

    def _emit_step(self) -> None:
        with self._entry("step") as (builder, block), _groups(builder, block.count) as (first, lanes):
            rows = _env_rows(block, first) | {"actions": block.rows("actions", first)}
            rows |= {name: [block.row(name, first)] for name in ("status", "steps", "streams", "rewards", "terminated")}
            rows["ahead"] = [draw_ahead(builder, self._step_draws, rows["streams"][0], rows["steps"][0], None, lanes)]
            self._over_lanes(builder, block, first, lanes, self._step_lane, rows)
            with builder.if_then(block.wants_observations):
                self._observe_group(builder, block, first, lanes, excused=STATUS_ENDED)

    def _emit_observe(self) -> None:
        with self._entry("observe") as (builder, block), _groups(builder, block.count) as (first, lanes):
            self._observe_group(builder, block, first, lanes, excused=0)

    def _emit_draw(self) -> None:
        with self._entry("draw", INT64, FLOAT.as_pointer()) as (builder, block, env, shapes):
            rows, call = _env_rows(block, env), self._calls["draw"]
            picture, cause = call(builder, _gather(builder, rows["state"], INT64(0)), _params(builder, rows, INT64(0)))
            block.fail_if(cause, env)
            cgutils.memcpy(builder, shapes, picture, INT64(call.size))

    def _step_lane(self, builder: Any, rows: Rows, lane: Any) -> Any:
        """An env that has ended is left alone: its state may be one that the user's function cannot handle."""
        cause, reward, terminated = (cgutils.alloca_once_value(builder, kind(0)) for kind in (INT64, FLOAT, FLOAT))
        state, p = _gather(builder, rows["state"], lane), _params(builder, rows, lane)
        action = self._action(builder, _gather(builder, rows["actions"], lane))
        stream = at(builder, rows["streams"][0], builder.mul(lane, INT64(STREAM_WORDS)))
        column, steps = at(builder, rows["ahead"][0], lane), read(builder, rows["steps"][0], lane)
        with builder.if_then(builder.not_(_has_status(builder, rows, lane, BYTE(STATUS_ENDED)))):
            rng = new_rng(builder, column, self._step_draws, stream, steps)
            result, failure = self._calls["step"](builder, state, action, p, rng)
            _scatter(builder, result, rows["state"], lane)
            builder.store(read(builder, result, len(state)), reward)
            builder.store(read(builder, result, len(state) + 1), terminated)
            builder.store(failure, cause)
        builder.store(builder.load(reward), at(builder, rows["rewards"][0], lane))
        flag = builder.fcmp_ordered("!=", builder.load(terminated), FLOAT(0))
        builder.store(builder.zext(flag, BYTE), at(builder, rows["terminated"][0], lane))
        return builder.load(cause)

    def _action(self, builder: Any, values: list[Any]) -> Any:
        space = self._task.action_space
        if isinstance(space, Discrete):
            return builder.sext(builder.fptosi(values[0], INT32), INT64)  # before AVX-512, no vector converts to int64
        clipped = []
        for value, low, high in zip(values, space.low.tolist(), space.high.tolist(), strict=True):
            raised = builder.select(builder.fcmp_ordered("<", value, DOUBLE(low)), DOUBLE(low), value)
            clipped.append(builder.select(builder.fcmp_ordered(">", raised, DOUBLE(high)), DOUBLE(high), raised))
        return clipped

    def _observe_group(self, builder: Any, block: BlockReader, first: Any, lanes: Any, excused: int) -> None:
        """Failures do not count in envs whose status has any of the `excused` bits."""
        rows = _env_rows(block, first) | {name: [block.row(name, first)] for name in ("status", "observations")}
        self._over_lanes(builder, block, first, lanes, self._observe_lane, rows | {"excused": [BYTE(excused)]})

    def _observe_lane(self, builder: Any, rows: Rows, lane: Any) -> Any:
        out = at(builder, rows["observations"][0], builder.mul(lane, INT64(self._observation_size)))
        cause = self._observe_into(builder, rows, lane, out)
        return builder.select(_has_status(builder, rows, lane, rows["excused"][0]), INT64(0), cause)

    def _observe_into(self, builder: Any, rows: Rows, lane: Any, out: Any) -> Any:
        state, p = _gather(builder, rows["state"], lane), _params(builder, rows, lane)
        observation, cause = self._calls["observe"](builder, state, p)
        if self._observation_size > _MOST_UNROLLED:
            cgutils.memcpy(builder, out, observation, INT64(self._observation_size))
            return cause
        for k in range(self._observation_size):
            builder.store(read(builder, observation, k), at(builder, out, k))
        return cause

    def _over_lanes(
        self, builder: Any, block: BlockReader, first: Any, lanes: Any, body: Callable[..., Any], rows: Rows
    ) -> None:
        """Run `body`, which gives a cause, for each of a group's envs. Then fail for the first cause that is not 0."""
        causes = on_stack(builder, INT64, GROUP_SIZE)
        arguments = [lanes, causes, *(value for values in rows.values() for value in values)]
        function = self._module.globals.get(body.__name__) or self._lane_loop(body, rows, arguments)
        with builder.if_then(builder.icmp_unsigned("!=", builder.call(function, arguments), INT64(0)), likely=False):  # noqa: SIM117
            with cgutils.for_range(builder, lanes) as loop:
                block.fail_if(read(builder, causes, loop.index), builder.add(first, loop.index))

    def _lane_loop(self, body: Callable[..., Any], rows: Rows, arguments: list[Any]) -> Any:
        function = ir.Function(self._module, ir.FunctionType(INT64, [value.type for value in arguments]), body.__name__)
        function.linkage = "internal"
        function.attributes.add("noinline")
        for argument in function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")
        lanes, causes, *rest = function.args
        own_rows = {name: [rest.pop(0) for _ in values] for name, values in rows.items()}

        builder = ir.IRBuilder(function.append_basic_block())
        any_cause = cgutils.alloca_once_value(builder, INT64(0))
        with cgutils.for_range(builder, lanes) as loop:
            cause = body(builder, own_rows, loop.index)
            builder.store(cause, at(builder, causes, loop.index))
            builder.store(builder.or_(builder.load(any_cause), cause), any_cause)
        builder.ret(builder.load(any_cause))
        return function


@contextlib.contextmanager
def _groups(builder: Any, count: Any) -> Iterator[tuple[Any, Any]]:
    """A loop that gives the first index and the size of each group."""
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(GROUP_SIZE)) as (first, _):
        left = builder.sub(count, first)
        yield first, builder.select(builder.icmp_signed("<", left, INT64(GROUP_SIZE)), left, INT64(GROUP_SIZE))


def _env_rows(block: BlockReader, first: Any) -> dict[str, list[Any]]:
    return {"state": block.rows("state", first), "params": block.param_rows(first), "shared": block.shared_params}


def _gather(builder: Any, rows: list[Any], lane: Any) -> list[Any]:
    return [builder.fpext(read(builder, row, lane), DOUBLE) for row in rows]


def _scatter(builder: Any, values: Any, rows: list[Any], lane: Any) -> None:
    for k, row in enumerate(rows):
        builder.store(read(builder, values, k), at(builder, row, lane))


def _params(builder: Any, rows: Rows, lane: Any) -> list[Any]:
    pairs = zip(rows["params"], rows["shared"], strict=True)
    return [builder.fpext(builder.fadd(read(builder, row, lane), shared), DOUBLE) for row, shared in pairs]


def _has_status(builder: Any, rows: Rows, lane: Any, bits: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.and_(read(builder, rows["status"][0], lane), bits), BYTE(0))
