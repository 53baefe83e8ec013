"""Makes the loops of a user's function ask now and then whether to stop, so that Ctrl-C ends even an endless one."""

import functools
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.lowering import Lower

from widestep._user.dialect.code import BIT, INT64, Site, is_set, should_stop
from widestep._user.dialect.elements import Elements

_TURNS_BETWEEN_POLLS = 64
_SHORT_LOOP = 1024  # turns; an innermost loop of plain arithmetic that is no longer than this does not poll


class PollingLower(Lower):
    block: Any  # the one being lowered

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "getiter":
            self._note_length(self.typeof(expr.value.name), self.loadvar(expr.value.name))
        return super().lower_expr(resty, expr)

    @functools.cached_property
    def _counters(self) -> tuple[Any, Any]:
        """The turns of all this function's loops, and whether the loop begun last is a long one."""
        return cgutils.alloca_once(self.builder, INT64), cgutils.alloca_once(self.builder, BIT)

    @functools.cached_property
    def _loops(self) -> dict[int, bool]:
        """By the id of each loop's first block, whether it is a `for` whose every turn is surely quick."""
        loops = compute_cfg_from_blocks(self.blocks).loops()
        return {
            id(self.blocks[header]): any(self.blocks[header].find_exprs("iternext"))
            and not (loop.body - {header}) & loops.keys()
            and not any(self._may_be_slow(e) for label in loop.body for e in self.blocks[label].find_exprs())
            for header, loop in loops.items()
        }

    def _may_be_slow(self, expr: Any) -> bool:
        kinds = (self.typeof(variable.name) for variable in expr.list_vars())
        return expr.op == "arrayexpr" or (
            expr.op == "call"
            and any(isinstance(getattr(kind, "this", kind), types.Dispatcher | types.Array) for kind in kinds)
        )

    def _note_length(self, kind: Any, iterable: Any) -> None:
        is_long = BIT(not isinstance(kind, types.BaseTuple))
        if isinstance(kind, types.RangeType | types.Array):
            is_long = self.builder.icmp_unsigned(">", self._length(kind, iterable), INT64(_SHORT_LOOP))
        self.builder.store(is_long, self._counters[1])

    def _length(self, kind: Any, iterable: Any) -> Any:
        """Or more."""
        if isinstance(kind, types.Array):
            return Elements(Site(self.context, self.builder), kind, iterable).struct.nitems
        ends = self.context.make_helper(self.builder, kind, iterable)
        start, stop = (self.context.cast(self.builder, end, kind.dtype, types.int64) for end in (ends.start, ends.stop))
        is_rising = self.builder.icmp_signed("<", start, stop)
        return self.builder.select(is_rising, self.builder.sub(stop, start), self.builder.sub(start, stop))

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        self.block = block
        if id(block) not in self._loops:
            return
        builder, (turns, is_long) = self.builder, self._counters
        with builder.if_then(builder.load(is_long) if self._loops[id(block)] else BIT(1)):
            builder.store(builder.add(builder.load(turns), INT64(1)), turns)
            is_due = builder.not_(is_set(builder, builder.urem(builder.load(turns), INT64(_TURNS_BETWEEN_POLLS))))
            with builder.if_then(is_due, likely=False), builder.if_then(should_stop(builder), likely=False):
                # Nobody sees it: the engine raises what the signal's handler raised. No `except` can catch it.
                self.call_conv.return_exc(builder)
