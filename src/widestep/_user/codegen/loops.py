"""Generates the functions of the task table, each of which loops over a block of envs.

These are to a user's task what `block_functions.h` is to a built-in one. They take the block one group at a time.

If the task is *vectorisable*, the loops over a group in `step` and `observe` are shaped for LLVM's vectoriser. They
have no early exit: each env's cause is only stored, and failures are looked for afterwards. For any other task the same
loops stop at the first failure, and poll for Ctrl-C every few envs.
"""

import contextlib
from collections.abc import Callable, Iterator

from llvmlite import ir
from numba.core import cgutils

from widestep._native.task_table import GROUP_SIZE
from widestep._user.api.dry_run import DryRun
from widestep._user.api.engine_fields import fields_of, parameters_of
from widestep._user.api.faults import Fault
from widestep._user.api.task import Task, robot_of
from widestep._user.codegen.adapter import TaskAdapter
from widestep._user.codegen.block import BlockReader, Lane, Rows
from widestep._user.codegen.failures import cause_of_fault, unless_failed
from widestep._user.codegen.nan_warning import NanWarning
from widestep._user.codegen.random_draws import new_rng, precompute_draws
from widestep._user.dialect.emit import (
    BIT,
    BYTE,
    FLOAT,
    INT32,
    INT64,
    VOID,
    address_at,
    call_kernel,
    is_nonzero,
    load_at,
    should_stop,
    stack_buffer,
)

# These are the arguments that the table's functions take after the block, if they take any.
_LIST = INT32.as_pointer(), INT64
_ARGUMENTS = {"reset": _LIST, "after_reset": _LIST, "draw": (INT64, FLOAT.as_pointer())}

_ENVS_BETWEEN_POLLS = 4
_INTERLEAVED_VECTORS = 4
# A task is small if its state and observation have at most this many numbers together. Only then is it worth the
# compile time to make several copies of its step.
_MAX_SMALL_SIZE = 24

# A function that emits the code for one env, and returns its cause.
_LaneBody = Callable[[Lane], ir.Value]


class BlockLoops:
    """Generates the table's functions. Creating it adds one named `prefix + name` to the module for each of `names`."""

    def __init__(
        self,
        task: Task,
        adapter: TaskAdapter,
        dry_run: DryRun,
        is_vectorisable: bool,
        nan_warning: NanWarning | None,
        module: ir.Module,
        prefix: str,
    ) -> None:
        self._task, self._fields, self._adapter, self._dry_run = task, fields_of(task), adapter, dry_run
        self._nan_warning, self._module, self._prefix = nan_warning, module, prefix
        self._is_vectorisable = is_vectorisable
        self._is_small = self._fields.state.size + self._fields.observations.size <= _MAX_SMALL_SIZE
        self._is_robot = robot_of(task) is not None
        self.names: list[str] = []
        self._emit_reset()
        if self._is_robot:
            self._emit_after_reset()
            self._emit_before_physics()
        self._emit_step()
        self._emit_observe()
        if task.draw is not None:
            self._emit_draw()

    # The table's functions

    @contextlib.contextmanager
    def _table_function(self, name: str) -> Iterator[tuple[ir.IRBuilder, BlockReader, list[ir.Value]]]:
        """Begin one of the table's functions, and yield its builder, its block and its `_ARGUMENTS`.

        The function returns 1, for success, if it reaches the end of the code that the `with` emits.
        """
        function_type = ir.FunctionType(INT32, [BYTE.as_pointer(), *_ARGUMENTS.get(name, ())])
        function = ir.Function(self._module, function_type, self._prefix + name)
        builder = ir.IRBuilder(function.append_basic_block())
        block, *arguments = function.args
        if not self._is_vectorisable:  # Polls from within the user's functions must know which block they belong to.
            call_kernel(builder, "enter_block", VOID, [block])
        positions = [position for position, _ in parameters_of(self._task).values()]
        reader = BlockReader(self._fields, positions, builder, block)
        self._tables = reader.data_tables(len(self._task.tables))
        yield builder, reader, arguments
        builder.ret(INT32(1))
        self.names.append(name)

    def _rows(self, block: BlockReader, first: ir.Value) -> dict[str, list[ir.Value]]:
        return block.rows(first) | {"tables": self._tables}

    def _emit_reset(self) -> None:
        """Emit `reset`, which starts new episodes for the `count` envs whose indices are at `envs`."""
        expected = self._dry_run.draws["reset"]
        with self._table_function("reset") as (builder, block, (envs, count)), _groups(builder, count) as (first, size):
            indices, rows = address_at(builder, envs, first), block.rows(INT64(0))
            draws = precompute_draws(builder, "reset", expected, rows["streams"][0], rows["steps"][0], indices, size)
            with cgutils.for_range(builder, size) as loop:
                env, lane = self._listed_lane(builder, block, indices, loop.index)
                column = address_at(builder, draws, loop.index)
                rng = new_rng(builder, "reset", column, expected, lane.address("streams"), INT32(0))
                block.fail_if(self._adapter.reset(lane, rng), env)
                cause = INT64(0) if self._is_robot else self._adapter.write_outputs(lane, is_done=BIT(0))
                block.fail_if(self._poll(builder, cause, loop.index), env)

    def _emit_after_reset(self) -> None:
        """Emit `after_reset`, which writes a robot's first outputs once the physics has computed its fields."""
        with self._table_function("after_reset") as (builder, block, (envs, count)):  # noqa: SIM117
            with cgutils.for_range(builder, count) as loop:
                env, lane = self._listed_lane(builder, block, envs, loop.index)
                block.fail_if(self._poll(builder, self._adapter.write_outputs(lane, is_done=BIT(0)), loop.index), env)

    def _listed_lane(
        self, builder: ir.IRBuilder, block: BlockReader, envs: ir.Value, k: ir.Value
    ) -> tuple[ir.Value, Lane]:
        """Return entry k of a list of envs, and its lane."""
        env = builder.sext(load_at(builder, envs, k), INT64)
        return env, Lane(builder, self._fields, self._rows(block, env), INT64(0))

    def _rows_with_draws(
        self, builder: ir.IRBuilder, block: BlockReader, role: str, first: ir.Value, size: ir.Value
    ) -> Rows:
        rows, expected = self._rows(block, first), self._dry_run.draws[role]
        draws = precompute_draws(builder, role, expected, rows["streams"][0], rows["steps"][0], None, size)
        return rows | {"draws": [draws]}

    def _emit_before_physics(self) -> None:
        with self._table_function("before_physics") as (builder, block, _), _groups(builder, block.count) as group:
            self._for_each_lane(
                builder, block, *group, self._control_lane, self._rows_with_draws(builder, block, "control", *group)
            )

    def _emit_step(self) -> None:
        with self._table_function("after_physics") as (builder, block, _):
            with _groups(builder, block.count) as (first, size):
                rows = self._rows_with_draws(builder, block, "step", first, size)
                if self._is_vectorisable and self._is_small:
                    self._step_specialised(builder, block, first, size, rows)
                elif self._is_vectorisable:
                    self._step_in_two_passes(builder, block, first, size, rows)
                else:
                    self._for_each_lane(builder, block, first, size, self._step_lane, rows)
            self._check_for_nan(builder, block, "step", "rewards")
            self._check_for_nan(builder, block, "observe", "observations")

    def _emit_observe(self) -> None:
        with self._table_function("observe") as (builder, block, _):
            with _groups(builder, block.count) as (first, size):
                self._for_each_lane(builder, block, first, size, self._observe_lane, self._rows(block, first))
            self._check_for_nan(builder, block, "observe", "observations")

    def _emit_draw(self) -> None:
        with self._table_function("draw") as (builder, block, (env, shapes)):
            lane = Lane(builder, self._fields, self._rows(block, env), INT64(0))
            block.fail_if(self._adapter.draw(lane, shapes), env)

    def _check_for_nan(self, builder: ir.IRBuilder, block: BlockReader, role: str, array: str) -> None:
        if self._nan_warning:
            values, width = block.rows(INT64(0))[array][0], getattr(self._fields, array).size
            self._nan_warning.emit_check(builder, block, role, values, width)

    # Two ways to step a group of a vectorisable task

    def _step_specialised(
        self, builder: ir.IRBuilder, block: BlockReader, first: ir.Value, size: ir.Value, rows: Rows
    ) -> None:
        """Emit a copy of the loop for each case of whether parameters are shared and observations are wanted.

        The vectoriser makes poor code for a condition that is the same for all envs, so we test these outside the loop.
        """
        for is_shared in (True, False) if self._task.params else (True,):
            for is_observed in (True, False):
                is_this_case = builder.and_(
                    builder.icmp_unsigned("==", block.shares_all_params, BIT(is_shared)),
                    builder.icmp_unsigned("==", block.wants_observations, BIT(is_observed)),
                )
                case_rows = {name: values for name, values in rows.items() if name != "params" or not is_shared}
                case_rows["wants observations"] = [BIT(is_observed)]
                with builder.if_then(is_this_case):
                    self._for_each_lane(builder, block, first, size, self._step_lane, case_rows)

    def _step_in_two_passes(
        self, builder: ir.IRBuilder, block: BlockReader, first: ir.Value, size: ir.Value, rows: Rows
    ) -> None:
        """Emit one loop that steps, and a second that observes if that is wanted. This needs one copy of the step."""
        self._for_each_lane(builder, block, first, size, self._step_lane, {**rows, "wants observations": [BIT(0)]})
        with builder.if_then(block.wants_observations):
            self._for_each_lane(builder, block, first, size, self._observe_stepped_lane, rows)

    # The code for one env

    def _rng(self, lane: Lane, role: str) -> ir.Value:
        column = address_at(lane.builder, lane.rows["draws"][0], lane.index)
        return new_rng(
            lane.builder, role, column, self._dry_run.draws[role], lane.address("streams"), lane.read("steps")
        )

    def _control_lane(self, lane: Lane) -> ir.Value:
        return self._adapter.control(lane, self._rng(lane, "control"))

    def _step_lane(self, lane: Lane) -> ir.Value:
        """Emit a step and its outputs. If the env had already ended, those are never used, so they cannot fail."""
        builder, had_ended = lane.builder, lane.has_ended()
        cause = self._adapter.step(lane, self._rng(lane, "step"))

        def write_outputs() -> ir.Value:
            is_done = builder.or_(had_ended, is_nonzero(builder, lane.read("terminated")))
            if self._fields.action_masks:  # The status shows whether the step truncated the episode.
                is_done = builder.or_(is_done, is_nonzero(builder, lane.read("status")))
            return builder.select(had_ended, INT64(0), self._adapter.write_outputs(lane, is_done))

        if self._is_vectorisable:  # A failed step leaves a tuple state as it was, so observing it needs no branch.
            return builder.select(is_nonzero(builder, cause), cause, write_outputs())
        return unless_failed(builder, cause, BIT(1), write_outputs)

    def _observe_lane(self, lane: Lane) -> ir.Value:
        return self._adapter.write_outputs(lane, lane.has_ended())

    def _observe_stepped_lane(self, lane: Lane) -> ir.Value:
        """Emit the outputs after a step, and ignore their failure if the env had ended before that step."""
        return lane.builder.select(lane.has_ended(), INT64(0), self._observe_lane(lane))

    def _poll(self, builder: ir.IRBuilder, cause: ir.Value, index: ir.Value) -> ir.Value:
        """Emit a poll for Ctrl-C on every few values of the index, and return the cause after it."""
        if self._is_vectorisable:
            return cause
        is_due = builder.not_(is_nonzero(builder, builder.urem(index, INT64(_ENVS_BETWEEN_POLLS))))
        stopped = cause_of_fault(Fault.STOPPED, "step")
        return unless_failed(builder, cause, is_due, lambda: builder.select(should_stop(builder), stopped, INT64(0)))

    # The loop over a group

    def _for_each_lane(
        self, builder: ir.IRBuilder, block: BlockReader, first: ir.Value, size: ir.Value, body: _LaneBody, rows: Rows
    ) -> None:
        """Emit code that runs `body` for each env of a group, and then reports the first env that failed."""
        causes = stack_buffer(builder, INT64, GROUP_SIZE)
        arguments = [size, causes, *(value for values in rows.values() for value in values)]
        any_cause = builder.call(self._lane_loop_function(body, rows, arguments), arguments)
        with builder.if_then(is_nonzero(builder, any_cause), likely=False), cgutils.for_range(builder, size) as loop:
            block.fail_if(load_at(builder, causes, loop.index), builder.add(first, loop.index))

    def _lane_loop_function(self, body: _LaneBody, rows: Rows, arguments: list[ir.Value]) -> ir.Function:
        """Return a new function that holds the loop. It stores each env's cause, and returns nonzero if any failed.

        The loop has a function of its own so that each row can be a `noalias` argument. That promises the vectoriser
        that the rows do not overlap.
        """
        function_type = ir.FunctionType(INT64, [value.type for value in arguments])
        function = ir.Function(self._module, function_type, self._module.get_unique_name(body.__name__))
        function.linkage = "internal"
        function.attributes.add("noinline")
        for parameter in function.args:
            if isinstance(parameter.type, ir.PointerType):
                parameter.add_attribute("noalias")
        # A constant argument is used directly, so that LLVM can remove the branches that it decides.
        inner_values = (
            argument if isinstance(argument, ir.Constant) else parameter
            for argument, parameter in zip(arguments, function.args, strict=True)
        )
        size, causes = next(inner_values), next(inner_values)
        inner_rows = {name: [next(inner_values) for _ in values] for name, values in rows.items()}

        builder = ir.IRBuilder(function.append_basic_block())
        any_cause = cgutils.alloca_once_value(builder, INT64(0))
        with cgutils.for_range(builder, size) as loop:
            cause = self._poll(builder, body(Lane(builder, self._fields, inner_rows, loop.index)), loop.index)
            builder.store(cause, address_at(builder, causes, loop.index))
            builder.store(builder.or_(builder.load(any_cause), cause), any_cause)
            with builder.if_then(BIT(0) if self._is_vectorisable else is_nonzero(builder, cause), likely=False):
                builder.ret(cause)
            last_block = builder.block
        if self._is_vectorisable and self._is_small:
            _request_interleaving(self._module, last_block.terminator)
        builder.ret(builder.load(any_cause))
        return function


def _request_interleaving(module: ir.Module, back_branch: ir.Instruction) -> None:
    """Ask LLVM to process several vectors in each iteration of the loop that ends with this branch.

    Physics is one long chain of dependent operations, and several independent chains keep the CPU busy.
    """
    hint = module.add_metadata(["llvm.loop.interleave.count", INT32(_INTERLEAVED_VECTORS)])
    # LLVM requires a loop's metadata to begin with a reference to itself, which `add_metadata` cannot express.
    loop = ir.MDValue(module, (), str(len(module.metadata)))
    loop.operands = (loop, hint)
    back_branch.set_metadata("llvm.loop", loop)


@contextlib.contextmanager
def _groups(builder: ir.IRBuilder, count: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Emit a loop over `count` envs in groups, and yield the first index and the size of the current group."""
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(GROUP_SIZE)) as (first, _):
        left = builder.sub(count, first)
        yield first, builder.select(builder.icmp_signed("<", left, INT64(GROUP_SIZE)), left, INT64(GROUP_SIZE))
