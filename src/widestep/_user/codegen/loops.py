"""The table's four functions over a block, in IR: what task_footer.pxi is to a built-in task.

For a task that is `quick`, `step` and `observe` are shaped for LLVM's vectoriser. Their inner loops have no early exit,
as a failure is only noted and looked for afterwards, and they get their rows as arguments that are promised not to
overlap. For other tasks the same loops leave at the first failure, and ask every few envs whether to stop.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from widestep._native.task_table import GROUP_SIZE
from widestep._user.api.layout import fields_of
from widestep._user.api.task import Task
from widestep._user.api.trial import Trial
from widestep._user.codegen.block import BlockReader, Lane, Rows
from widestep._user.codegen.failures import Fault, fault_cause
from widestep._user.codegen.forms import Form, unless_failed
from widestep._user.codegen.nan_warning import NanWarning
from widestep._user.dialect.code import (
    BIT,
    BYTE,
    FLOAT,
    INT32,
    INT64,
    VOID,
    at,
    call_kernel,
    is_set,
    on_stack,
    read,
    should_stop,
)
from widestep._user.dialect.rng import draw_ahead, new_rng

# What each function takes after the block. Last comes the address and the length of each of the user's tables.
ARGUMENTS = {"reset": (INT32.as_pointer(), INT64), "step": (), "observe": (), "draw": (INT64, FLOAT.as_pointer())}

_ENVS_BETWEEN_POLLS = 4
_VECTORS_SIDE_BY_SIDE = 4
_MAX_SPECIALISED = 24  # numbers of state and observation; with more, several copies of the step are slow to compile


class Loops:
    """Adds a function named `prefix + role` to the module for each of `roles`."""

    def __init__(
        self, task: Task, form: Form, trial: Trial, quick: bool, nan: NanWarning | None, module: Any, prefix: str
    ) -> None:
        self._task, self._form, self._trial, self._quick, self._nan = task, form, trial, quick, nan
        self._fields, self._module, self._prefix = fields_of(task), module, prefix
        self._is_small = self._fields.state.size + self._fields.observations.size <= _MAX_SPECIALISED
        self.roles: list[str] = []
        self._emit_reset()
        self._emit_step()
        self._emit_observe()
        if task.draw is not None:
            with self._entry("draw") as (builder, block, env, shapes):
                block.fail_if(form.draw(Lane(builder, self._fields, self._rows(block, env), INT64(0)), shapes), env)

    @contextlib.contextmanager
    def _entry(self, role: str) -> Iterator[tuple[Any, ...]]:
        kind = ir.FunctionType(INT32, [BYTE.as_pointer(), *ARGUMENTS[role], INT64.as_pointer()])
        function = ir.Function(self._module, kind, self._prefix + role)
        builder, (block, *arguments, tables) = ir.IRBuilder(function.append_basic_block()), function.args
        if not self._quick:
            call_kernel(builder, "enter_block", VOID, [block])
        self._tables = [read(builder, tables, k) for k in range(2 * len(self._task.tables))]
        self._tables[::2] = [builder.inttoptr(address, BYTE.as_pointer()) for address in self._tables[::2]]
        yield builder, BlockReader(self._fields, len(self._task.params), builder, block), *arguments
        builder.ret(INT32(1))
        self.roles.append(role)

    def _rows(self, block: BlockReader, first: Any) -> dict[str, list[Any]]:
        return block.rows(first) | {"tables": self._tables}

    def _emit_reset(self) -> None:
        draws = self._trial.reset_draws
        with self._entry("reset") as (builder, block, envs, count), _groups(builder, count) as (first, lanes):
            listed, start = at(builder, envs, first), block.rows(INT64(0))
            ahead = draw_ahead(builder, draws, start["streams"][0], start["steps"][0], listed, lanes)
            with cgutils.for_range(builder, lanes) as loop:
                env = builder.sext(read(builder, listed, loop.index), INT64)
                lane = Lane(builder, self._fields, self._rows(block, env), INT64(0))
                rng = new_rng(builder, at(builder, ahead, loop.index), draws, lane.address("streams"), None)
                block.fail_if(self._form.reset(lane, rng), env)
                block.fail_if(self._or_stopped(builder, self._form.show(lane, BIT(0)), loop.index), env)

    def _emit_step(self) -> None:
        with self._entry("step") as (builder, block):
            with _groups(builder, block.count) as (first, lanes):
                rows = self._rows(block, first)
                streams, steps = rows["streams"][0], rows["steps"][0]
                rows["ahead"] = [draw_ahead(builder, self._trial.step_draws, streams, steps, None, lanes)]
                if self._quick and self._is_small:
                    self._step_quickly(builder, block, first, lanes, rows)
                elif self._quick:
                    self._step_then_show(builder, block, first, lanes, rows)
                else:
                    self._over_lanes(builder, block, first, lanes, self._step_lane, rows)
            self._warn_of_nan(builder, block, "step", "rewards")
            self._warn_of_nan(builder, block, "observe", "observations")

    def _emit_observe(self) -> None:
        with self._entry("observe") as (builder, block):
            with _groups(builder, block.count) as (first, lanes):
                self._over_lanes(builder, block, first, lanes, self._show_lane, self._rows(block, first))
            self._warn_of_nan(builder, block, "observe", "observations")

    def _warn_of_nan(self, builder: Any, block: BlockReader, role: str, name: str) -> None:
        if self._nan:
            self._nan.emit(builder, block, role, block.rows(INT64(0))[name][0], getattr(self._fields, name).size)

    def _step_quickly(self, builder: Any, block: BlockReader, first: Any, lanes: Any, rows: Rows) -> None:
        """A loop for each case, as the vectoriser does badly with a condition that holds for all lanes or none."""
        for shared in (True, False) if self._task.params else (True,):
            for observed in (True, False):
                is_case = builder.and_(
                    builder.icmp_unsigned("==", block.shares_all_params, BIT(shared)),
                    builder.icmp_unsigned("==", block.wants_observations, BIT(observed)),
                )
                own = {name: values for name, values in rows.items() if name != "params" or not shared}
                own["wants observations"] = [BIT(observed)]
                with builder.if_then(is_case):
                    self._over_lanes(builder, block, first, lanes, self._step_lane, own)

    def _step_then_show(self, builder: Any, block: BlockReader, first: Any, lanes: Any, rows: Rows) -> None:
        self._over_lanes(builder, block, first, lanes, self._step_lane, {**rows, "wants observations": [BIT(0)]})
        with builder.if_then(block.wants_observations):
            self._over_lanes(builder, block, first, lanes, self._show_stepped_lane, rows)

    def _show_stepped_lane(self, lane: Lane) -> Any:
        return lane.builder.select(lane.has_ended(), INT64(0), self._show_lane(lane))

    def _step_lane(self, lane: Lane) -> Any:
        """What an env shows after it has ended is never used, so neither does its failure count."""
        builder, had_ended = lane.builder, lane.has_ended()
        column = at(builder, lane.rows["ahead"][0], lane.index)
        rng = new_rng(builder, column, self._trial.step_draws, lane.address("streams"), lane.read("steps"))
        cause = self._form.step(lane, rng)

        def show() -> Any:
            is_over = builder.or_(had_ended, is_set(builder, lane.read("terminated")))
            if self._fields.action_masks:  # the step may have truncated the episode
                is_over = builder.or_(is_over, is_set(builder, lane.read("status")))
            return builder.select(had_ended, INT64(0), self._form.show(lane, is_over))

        if self._quick:  # whose state stays as it was if its step fails
            return builder.select(is_set(builder, cause), cause, show())
        return unless_failed(builder, cause, BIT(1), show)

    def _show_lane(self, lane: Lane) -> Any:
        return self._form.show(lane, lane.has_ended())

    def _or_stopped(self, builder: Any, cause: Any, index: Any) -> Any:
        if self._quick:
            return cause
        is_due = builder.not_(is_set(builder, builder.urem(index, INT64(_ENVS_BETWEEN_POLLS))))
        stopped = fault_cause(Fault.STOPPED, "step")
        return unless_failed(builder, cause, is_due, lambda: builder.select(should_stop(builder), stopped, INT64(0)))

    def _over_lanes(
        self, builder: Any, block: BlockReader, first: Any, lanes: Any, body: Callable[[Lane], Any], rows: Rows
    ) -> None:
        """Run `body`, which gives a cause, for each of a group's envs. Then fail for the first cause that is not 0."""
        causes = on_stack(builder, INT64, GROUP_SIZE)
        arguments = [lanes, causes, *(value for values in rows.values() for value in values)]
        failed = builder.call(self._lane_loop(body, rows, arguments), arguments)
        with builder.if_then(is_set(builder, failed), likely=False), cgutils.for_range(builder, lanes) as loop:
            block.fail_if(read(builder, causes, loop.index), builder.add(first, loop.index))

    def _lane_loop(self, body: Callable[[Lane], Any], rows: Rows, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(INT64, [value.type for value in arguments])
        function = ir.Function(self._module, kind, self._module.get_unique_name(body.__name__))
        function.linkage = "internal"
        function.attributes.add("noinline")
        for argument in function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")
        own = (
            given if isinstance(given, ir.Constant) else a for given, a in zip(arguments, function.args, strict=True)
        )
        lanes, causes = next(own), next(own)
        own_rows = {name: [next(own) for _ in values] for name, values in rows.items()}

        builder = ir.IRBuilder(function.append_basic_block())
        any_cause = cgutils.alloca_once_value(builder, INT64(0))
        with cgutils.for_range(builder, lanes) as loop:
            cause = self._or_stopped(builder, body(Lane(builder, self._fields, own_rows, loop.index)), loop.index)
            builder.store(cause, at(builder, causes, loop.index))
            builder.store(builder.or_(builder.load(any_cause), cause), any_cause)
            with builder.if_then(BIT(0) if self._quick else is_set(builder, cause), likely=False):
                builder.ret(cause)
            last = builder.block
        if self._quick and self._is_small:
            _interleave(self._module, last.terminator)
        builder.ret(builder.load(any_cause))
        return function


def _interleave(module: Any, latch: Any) -> None:
    """Physics is one long chain of dependent operations. Several vectors side by side keep the CPU's pipes busy."""
    hint = module.add_metadata(["llvm.loop.interleave.count", INT32(_VECTORS_SIDE_BY_SIDE)])
    loop = ir.MDValue(module, (), str(len(module.metadata)))
    loop.operands = (loop, hint)
    latch.set_metadata("llvm.loop", loop)


@contextlib.contextmanager
def _groups(builder: Any, count: Any) -> Iterator[tuple[Any, Any]]:
    """A loop that gives the first index and the size of each group."""
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(GROUP_SIZE)) as (first, _):
        left = builder.sub(count, first)
        yield first, builder.select(builder.icmp_signed("<", left, INT64(GROUP_SIZE)), left, INT64(GROUP_SIZE))
