"""Numba's last pass, as it runs on users' functions: with our records and stores, checks, and an ear for Ctrl-C."""

import functools
import operator
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.lowering import Lower

from widestep._user.compiler.arithmetic import check_operation
from widestep._user.compiler.code import BIT, INT64, REALS, Refusal, Site, is_set, should_stop
from widestep._user.compiler.indexing import check_index, flat_position, is_basic, parts_of, position
from widestep._user.compiler.records import RecordType, get_field, set_field
from widestep._user.compiler.stores import Elements, assign, converted, is_assignable, is_real_array
from widestep._user.references import place

_TURNS_BETWEEN_POLLS = 64
_SHORT_LOOP = 1024  # turns; an innermost loop of plain arithmetic that is no longer than this does not poll
_IN_PLACE = {operator.iadd: operator.add, operator.isub: operator.sub, operator.imul: operator.mul}


class CheckedLower(Lower):
    @property
    def _site(self) -> Site:
        return Site(self.context, self.builder, place(self.loc.filename, self.loc.line))

    def _typed(self, variable: Any) -> tuple[Any, Any]:
        kind, value = self.typeof(variable.name), self.loadvar(variable.name)
        if isinstance(kind, types.Optional) and isinstance(kind.type, types.Array):
            return kind.type, self.context.cast(self.builder, value, kind, kind.type)
        return kind, value

    def _name_of(self, variable: Any) -> str:
        """As the user wrote it, if that is simple."""
        if not variable.is_temp:
            return variable.unversioned_name
        for block in self.blocks.values():
            for expression in (step.value for step in block.find_insts(ir.Assign) if step.target == variable):
                if getattr(expression, "op", None) == "getattr":
                    return f"{self._name_of(expression.value)}.{expression.attr}"
        return "the array"

    def lower_inst(self, inst: Any) -> None:
        is_item = isinstance(inst, ir.SetItem | ir.StaticSetItem)
        if (is_item or isinstance(inst, ir.SetAttr)) and isinstance(self.typeof(inst.target.name), RecordType):
            name = inst.index if is_item else inst.attr
            set_field(self._site, *self._typed(inst.target), name, *self._typed(inst.value))
        elif not (is_item and self._set_item(inst)):
            super().lower_inst(inst)

    def _set_item(self, inst: Any) -> bool:
        """False if the store is left to Numba."""
        site, variable = self._site, inst.index if isinstance(inst, ir.SetItem) else inst.index_var
        (kind, target), (value_kind, value) = self._typed(inst.target), self._typed(inst.value)
        if variable is None or not isinstance(kind, types.Array | types.NumpyFlatType):
            return False
        (index_kind, index), name = self._typed(variable), self._name_of(inst.target)
        if isinstance(kind, types.NumpyFlatType):
            if not kind.array_type.mutable:
                raise Refusal(f"the array of this .flat is read-only{site.place}")
            item = converted(site, value, value_kind, kind.array_type.dtype, name)
            values = [target, flat_position(site, kind, target, index_kind, index), item]
            site.apply(operator.setitem, [kind, types.int64, kind.array_type.dtype], values)
            return True
        array, parts = Elements(site, kind, target), parts_of(site, index_kind, index)
        check_index(site, array, parts)
        if not (is_real_array(kind) and is_assignable(value_kind)):
            return False
        if len(parts) == kind.ndim and all(isinstance(part, types.Integer) for part, _ in parts):
            if not isinstance(value_kind, REALS):
                raise Refusal(f"one element of {name} cannot be given several values{site.place}")
            places = [position(site, *part, length) for part, length in zip(parts, array.shape, strict=True)]
            array.store(places, converted(site, value, value_kind, kind.dtype, name))
        elif is_basic(parts):
            view_kind, view = (kind, target) if not kind.ndim else self._view(kind, target, index_kind, index)
            assign(site, Elements(site, view_kind, view), value_kind, value, name)
            if kind.ndim:
                self.decref(view_kind, view)
        elif isinstance(value_kind, types.Tuple):
            raise Refusal(f"with this index, {name} needs an array or values of one type{site.place}")
        else:
            if isinstance(value_kind, REALS):
                converted(site, value, value_kind, kind.dtype, name)
            return False
        return True

    def _view(self, kind: Any, array: Any, index_kind: Any, index: Any) -> tuple[Any, Any]:
        return self._site.apply(operator.getitem, [kind, index_kind], [array, index])

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        result = None
        if expr.op in ("getitem", "static_getitem"):
            result = self._get_item(resty, expr)
        elif expr.op in ("binop", "inplace_binop"):
            result = self._operate(resty, expr)
        elif expr.op == "call" and not (expr.vararg or expr.kws) and 1 <= len(expr.args) <= 2:
            callee = self.typeof(expr.func.name)
            function = callee.typing_key if isinstance(callee, types.Function) else callee
            check_operation(self._site, function, *zip(*map(self._typed, expr.args), strict=True), resty)
        elif expr.op == "getiter":
            self._note_length(*self._typed(expr.value))
        elif expr.op == "getattr" and isinstance(self.typeof(expr.value.name), types.Array) and expr.attr == "ctypes":
            raise Refusal(f"nothing can check what is read through .ctypes; index the array{self._site.place}")
        return super().lower_expr(resty, expr) if result is None else result

    def _get_item(self, resty: Any, expr: Any) -> Any:
        site, variable = self._site, expr.index if expr.op == "getitem" else expr.index_var
        kind, container = self._typed(expr.value)
        if isinstance(kind, RecordType):
            field = get_field(site, kind, container, expr.index)
            return self.context.cast(self.builder, field, kind.read_type(expr.index), resty)
        if isinstance(kind, types.NumpyFlatType):
            index = flat_position(site, kind, container, *self._typed(variable))
            item_kind, item = site.apply(operator.getitem, [kind, types.int64], [container, index])
            return self.context.cast(self.builder, item, item_kind, resty)
        if isinstance(kind, types.Array) and variable is not None and not isinstance(expr.index, str):
            check_index(site, Elements(site, kind, container), parts_of(site, *self._typed(variable)))
        return None

    def _operate(self, resty: Any, expr: Any) -> Any:
        site, (kind, left), (right_kind, right) = self._site, self._typed(expr.lhs), self._typed(expr.rhs)
        check_operation(site, expr.fn, [kind, right_kind], [left, right], resty)
        if expr.op == "binop" or not isinstance(kind, types.Array):
            return None
        name = self._name_of(expr.lhs)
        if not kind.mutable:  # Numba would make a new array, and leave this one as it was
            raise Refusal(f"{name} is read-only; change a copy, made with .copy(){site.place}")
        is_plain = is_real_array(kind) and kind.dtype != types.boolean and is_assignable(right_kind)
        if not (is_plain and expr.fn in _IN_PLACE):
            return None
        assign(site, Elements(site, kind, left), right_kind, right, name, _IN_PLACE[expr.fn])
        self.incref(kind, left)
        return self.context.cast(self.builder, left, kind, resty)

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
            return Elements(self._site, kind, iterable).struct.nitems
        ends = self.context.make_helper(self.builder, kind, iterable)
        start, stop = (self.context.cast(self.builder, end, kind.dtype, types.int64) for end in (ends.start, ends.stop))
        is_rising = self.builder.icmp_signed("<", start, stop)
        return self.builder.select(is_rising, self.builder.sub(stop, start), self.builder.sub(start, stop))

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        if id(block) not in self._loops:
            return
        builder, (turns, is_long) = self.builder, self._counters
        with builder.if_then(builder.load(is_long) if self._loops[id(block)] else BIT(1)):
            builder.store(builder.add(builder.load(turns), INT64(1)), turns)
            is_due = builder.not_(is_set(builder, builder.urem(builder.load(turns), INT64(_TURNS_BETWEEN_POLLS))))
            with builder.if_then(is_due, likely=False), builder.if_then(should_stop(builder), likely=False):
                # Nobody sees it: the engine raises what the signal's handler raised. No `except` can catch it.
                self.call_conv.return_exc(builder)
