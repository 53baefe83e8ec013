"""Numba's last pass, as it runs on users' functions: with our records, stores and checks."""

import functools
import operator
from typing import Any

from numba import types
from numba.core import ir

from widestep._user.compiler.arithmetic import check_operation
from widestep._user.compiler.code import REALS, Refusal, Site
from widestep._user.compiler.elements import Elements
from widestep._user.compiler.formulas import formula_of, is_stored_at_once
from widestep._user.compiler.indexing import check_index, flat_position, is_basic, parts_of, position
from widestep._user.compiler.polling import PollingLower
from widestep._user.compiler.records import RecordType, get_field, set_field
from widestep._user.compiler.stores import assign, converted, is_assignable, is_real_array
from widestep._user.compiler.substitutes import require_assigned
from widestep._user.references import place

_IN_PLACE = {operator.iadd: operator.add, operator.isub: operator.sub, operator.imul: operator.mul}


class CheckedLower(PollingLower):
    def _source(self, variable: Any) -> tuple[Any, Any]:
        """What is to be stored. It may be a formula."""
        kind, value = self._typed(variable)
        return kind, self._formulas.get(variable.name, (value,))[0]

    @functools.cached_property
    def _formulas(self) -> dict[str, tuple[Any, list[tuple[Any, Any]]]]:
        """By the variable that each stands for, with the references that it holds."""
        return {}

    def _typed(self, variable: Any) -> tuple[Any, Any]:
        kind, value = self.typeof(variable.name), self.loadvar(variable.name)
        if isinstance(kind, types.Optional) and isinstance(kind.type, types.Array):
            return kind.type, self.context.cast(self.builder, value, kind, kind.type)
        return kind, value

    @property
    def _site(self) -> Site:
        return Site(self.context, self.builder, place(self.loc.filename, self.loc.line))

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
            set_field(self._site, *self._typed(inst.target), name, *self._source(inst.value))
        elif isinstance(inst, ir.Assign) and is_stored_at_once(inst, self.block.body, self.typeof):
            return self._put_off(inst)
        elif not (is_item and self._set_item(inst)):
            super().lower_inst(inst)
        if is_item or isinstance(inst, ir.SetAttr):
            for operand in self._formulas.pop(inst.value.name, (None, []))[1]:
                self.decref(*operand)

    def _put_off(self, inst: Any) -> None:
        kind, name = self.typeof(inst.target.name), inst.target.name
        operands = {variable.name: self._typed(variable) for variable in inst.value.list_vars()}
        for operand in operands.values():
            self.incref(*operand)
        self._formulas[name] = formula_of(self._site, inst.value.expr, operands, kind.dtype), list(operands.values())
        self.storevar(self.context.get_constant_null(kind), name)

    def _set_item(self, inst: Any) -> bool:
        """False if the store is left to Numba."""
        site, variable = self._site, inst.index if isinstance(inst, ir.SetItem) else inst.index_var
        (kind, target), (value_kind, value) = self._typed(inst.target), self._source(inst.value)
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
            is_whole = not kind.ndim or index_kind == types.ellipsis
            view = (kind, target) if is_whole else site.apply(operator.getitem, [kind, index_kind], [target, index])
            assign(site, Elements(site, *view), value_kind, value, name)
            if not is_whole:
                self.decref(*view)
        elif isinstance(value_kind, types.Tuple):
            raise Refusal(f"with this index, {name} needs an array or values of one type{site.place}")
        else:
            if isinstance(value_kind, REALS):
                converted(site, value, value_kind, kind.dtype, name)
            return False
        return True

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        result = None
        if expr.op in ("getitem", "static_getitem"):
            result = self._get_item(resty, expr)
        elif expr.op in ("binop", "inplace_binop"):
            result = self._operate(resty, expr)
        elif expr.op == "call" and not (expr.vararg or expr.kws) and 1 <= len(expr.args) <= 2:
            callee = self.typeof(expr.func.name)
            function = callee.typing_key if isinstance(callee, types.Function) else callee
            if function is require_assigned:
                name, is_assigned = self.func_ir.get_definition(expr.args[1]).value, self.loadvar(expr.args[0].name)
                self._site.raise_if(self.builder.not_(is_assigned), UnboundLocalError, f"{name} has no value yet")
                return self.context.get_dummy_value()
            kinds, values = zip(*map(self._typed, expr.args), strict=True)
            check_operation(self._site, function, kinds, values, resty)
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
        is_plain = is_real_array(kind) and kind.mutable and kind.dtype != types.boolean and is_assignable(right_kind)
        if not (is_plain and expr.fn in _IN_PLACE):
            return None
        assign(site, Elements(site, kind, left), right_kind, right, name, _IN_PLACE[expr.fn])
        self.incref(kind, left)
        return self.context.cast(self.builder, left, kind, resty)
