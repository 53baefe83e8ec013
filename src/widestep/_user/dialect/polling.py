"""Makes the loops in a user's function poll for Ctrl-C, so that even an endless loop can be interrupted.

Code that Numba compiles never looks for signals. A poll is a call, which keeps LLVM from vectorising, so a short
innermost `for` loop of plain arithmetic does not poll. If its length is a constant, LLVM removes the polling code.
"""

import functools

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.lowering import Lower

from widestep._user.dialect.arrays import ArrayValue
from widestep._user.dialect.emit import BIT, INT64, Emitter, is_nonzero, should_stop

_ITERATIONS_BETWEEN_POLLS = 64
_MAX_UNPOLLED_ITERATIONS = 1024


class PollingLower(Lower):
    """Numba's lowering, with a poll at the top of each loop."""

    block: numba_ir.Block  # The basic block that is being lowered.

    def lower_expr(self, resty: types.Type, expr: numba_ir.Expr) -> ir.Value:
        """Emit one expression. If it begins a `for` loop, first record whether that loop is long."""
        if expr.op == "getiter":
            self._record_if_long(self.typeof(expr.value.name), self.loadvar(expr.value.name))
        return super().lower_expr(resty, expr)

    def pre_block(self, block: numba_ir.Block) -> None:
        """Emit a poll if the block is the top of a loop. Numba calls this before it lowers each basic block."""
        super().pre_block(block)
        self.block = block
        if id(block) not in self._is_simple_loop:
            return
        builder, (counter, is_long) = self.builder, self._poll_state
        with builder.if_then(builder.load(is_long) if self._is_simple_loop[id(block)] else BIT(1)):
            builder.store(builder.add(builder.load(counter), INT64(1)), counter)
            remainder = builder.urem(builder.load(counter), INT64(_ITERATIONS_BETWEEN_POLLS))
            is_due = builder.not_(is_nonzero(builder, remainder))
            with builder.if_then(is_due, likely=False), builder.if_then(should_stop(builder), likely=False):
                # This returns an error with no exception object, which no `except` in the user's code can catch. The
                # engine then raises whatever the signal's handler raised.
                self.call_conv.return_exc(builder)

    @functools.cached_property
    def _poll_state(self) -> tuple[ir.Value, ir.Value]:
        """Two stack variables: an iteration count that all loops share, and whether the latest `for` loop is long."""
        return cgutils.alloca_once(self.builder, INT64), cgutils.alloca_once(self.builder, BIT)

    @functools.cached_property
    def _is_simple_loop(self) -> dict[int, bool]:
        """Whether each loop is an innermost `for` with a cheap body, by the id of the loop's first block."""
        loops = compute_cfg_from_blocks(self.blocks).loops()
        return {
            id(self.blocks[header]): any(self.blocks[header].find_exprs("iternext"))
            and not (loop.body - {header}) & loops.keys()
            and not any(self._may_be_slow(expr) for label in loop.body for expr in self.blocks[label].find_exprs())
            for header, loop in loops.items()
        }

    def _may_be_slow(self, expr: numba_ir.Expr) -> bool:
        """Return True for array arithmetic, and for a call that involves an array or one of the user's functions."""
        variable_types = (self.typeof(variable.name) for variable in expr.list_vars())
        owners = (getattr(each, "this", each) for each in variable_types)  # A method keeps its object in `this`.
        return expr.op == "arrayexpr" or (
            expr.op == "call" and any(isinstance(owner, types.Dispatcher | types.Array) for owner in owners)
        )

    def _record_if_long(self, iterable_type: types.Type, iterable: ir.Value) -> None:
        """Store whether a loop over the iterable is long. A tuple is short, and an unknown length counts as long."""
        is_long = BIT(not isinstance(iterable_type, types.BaseTuple))
        if isinstance(iterable_type, types.RangeType | types.Array):
            bound = self._max_iterations(iterable_type, iterable)
            is_long = self.builder.icmp_unsigned(">", bound, INT64(_MAX_UNPOLLED_ITERATIONS))
        self.builder.store(is_long, self._poll_state[1])

    def _max_iterations(self, iterable_type: types.RangeType | types.Array, iterable: ir.Value) -> ir.Value:
        """Return an upper bound on the number of iterations."""
        context, builder = self.context, self.builder
        if isinstance(iterable_type, types.Array):
            return ArrayValue(Emitter(context, builder), iterable_type, iterable).struct.nitems
        ends = context.make_helper(builder, iterable_type, iterable)
        start, stop = (context.cast(builder, end, iterable_type.dtype, types.int64) for end in (ends.start, ends.stop))
        is_rising = builder.icmp_signed("<", start, stop)
        return builder.select(is_rising, builder.sub(stop, start), builder.sub(start, stop))
