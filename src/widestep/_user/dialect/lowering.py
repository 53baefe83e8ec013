"""Numba's last pass, as it runs on users' functions: with our records, stores and checks."""

import functools
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir

from widestep._user.api.references import place
from widestep._user.dialect.arithmetic import as_signed, check_operation
from widestep._user.dialect.code import INT64, REALS, Refusal, Site
from widestep._user.dialect.elements import Elements
from widestep._user.dialect.formulas import formula_of, is_stored_at_once
from widestep._user.dialect.indexing import check_index, flat_position, is_basic, parts_of, position
from widestep._user.dialect.polling import PollingLower
from widestep._user.dialect.records import RecordType, get_field, set_field
from widestep._user.dialect.stores import assign, converted, is_assignable, is_real_array, require_shape
from widestep._user.dialect.substitutes import require_assigned

IS_TYPED = "has typed state"  # a key of the compiler's metadata
IN_PLACE = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift")
}


class CheckedLower(PollingLower):
    def _source(self, variable: Any) -> tuple[Any, Any]:
        """What is to be stored. It may be a formula."""
        kind, value = self._typed(variable)
        if variable.name in self._formulas:
            return kind, self._formulas[variable.name][0]
        if is_real_array(kind) and not kind.ndim:  # as np.where gives for numbers
            return kind.dtype, Elements(self._site, kind, value).load([])
        return kind.dtype if isinstance(kind, types.IntEnumMember) else kind, value

    @functools.cached_property
    def _formulas(self) -> dict[str, tuple[Any, list[tuple[Any, Any]]]]:
        """By the variable that each stands for, with the references that it holds."""
        return {}

    def _as_it_is(self, variable: Any) -> tuple[Any, Any]:
        return self.typeof(variable.name), self.loadvar(variable.name)

    def _typed(self, variable: Any) -> tuple[Any, Any]:
        """Where an array is needed: one that may be None raises if it is."""
        kind, value = self._as_it_is(variable)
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
                if getattr(expression, "op", None) == "call" and self._callee(expression) is as_signed:
                    return self._name_of(expression.args[0])
        return "the array"

    def _callee(self, call: Any) -> Any:
        kind = self.typeof(call.func.name)
        return kind.typing_key if isinstance(kind, types.Function) else kind

    def lower_inst(self, inst: Any) -> None:
        is_item = isinstance(inst, ir.SetItem | ir.StaticSetItem)
        is_store = is_item or isinstance(inst, ir.SetAttr)
        if is_store and isinstance(self.typeof(inst.target.name), RecordType | types.Record):
            self._set_field(inst, inst.index if is_item else inst.attr)
        elif isinstance(inst, ir.Assign) and is_stored_at_once(inst, self.block.body, self.typeof):
            return self._put_off(inst)
        elif not (is_item and self._set_item(inst)):
            super().lower_inst(inst)
        if is_store:
            for operand in self._formulas.pop(inst.value.name, (None, []))[1]:
                self.decref(*operand)

    def _set_field(self, inst: Any, name: Any) -> None:
        kind, record = self._typed(inst.target)
        if isinstance(kind, types.Record):  # an element of an array
            kind = RecordType("the record", kind.dtype, kind.mutable)
            record = self.builder.bitcast(record, cgutils.voidptr_t)
            name = self.typeof(name.name).literal_value if isinstance(name, ir.Var) else name
            name = (kind.fields.names or ())[name] if isinstance(name, int) else name
        set_field(self._site, kind, record, name, *self._source(inst.value))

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
        kind, target = self._typed(inst.target)
        if variable is None or not isinstance(kind, types.Array | types.NumpyFlatType):
            return False
        value_kind, value = self._source(inst.value)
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
            array.store(places, converted(site, value, value_kind, kind.dtype, name, array))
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
                converted(site, value, value_kind, kind.dtype, name, array)
            elif isinstance(value_kind, types.Array):
                source = Elements(site, value_kind, value)
                with cgutils.loop_nest(self.builder, source.shape, INT64) as at:
                    converted(site, source.load(at), value_kind.dtype, kind.dtype, name, array)
            return False
        return True

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        result = None
        if expr.op in ("getitem", "static_getitem"):
            result = self._get_item(resty, expr)
        elif expr.op in ("binop", "inplace_binop"):
            result = self._operate(resty, expr)
        elif expr.op == "call" and self._callee(expr) is require_assigned:
            name, is_assigned = self.func_ir.get_definition(expr.args[1]).value, self.loadvar(expr.args[0].name)
            self._site.raise_if(self.builder.not_(is_assigned), UnboundLocalError, f"{name} has no value yet")
            result = self.context.get_dummy_value()
        elif expr.op == "call" and expr.args and not (expr.vararg or expr.kws):
            self._check_call(resty, self._callee(expr), expr.args)
        elif expr.op == "getattr" and expr.attr == "ctypes" and self.metadata[IS_TYPED]:
            raise Refusal(f"nothing can check what is read through .ctypes; index the array{self._site.place}")
        return super().lower_expr(resty, expr) if result is None else result

    def _check_call(self, resty: Any, function: Any, arguments: list[Any]) -> None:
        kinds, values = zip(*map(self._as_it_is, arguments), strict=True)
        check_operation(self._site, function, kinds, values, resty)
        if isinstance(function, np.ufunc) and len(arguments) > function.nin:  # the last is its output
            self._require_shapes(arguments[-1], arguments[:-1])

    def _require_shapes(self, output: Any, inputs: list[Any]) -> None:
        site, target = self._site, self._typed(output)
        for kind, value in map(self._typed, inputs):
            if isinstance(kind, types.Array) and isinstance(target[0], types.Array):
                require_shape(site, Elements(site, kind, value), Elements(site, *target), self._name_of(output))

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
        kinds, values = zip(self._as_it_is(expr.lhs), self._as_it_is(expr.rhs), strict=True)
        check_operation(self._site, expr.fn, kinds, values, resty)
        return None if expr.op == "binop" else self._operate_in_place(resty, expr)

    def _operate_in_place(self, resty: Any, expr: Any) -> Any:
        site, (kind, left), (right_kind, right) = self._site, self._typed(expr.lhs), self._typed(expr.rhs)
        if not (is_real_array(kind) and kind.mutable and is_assignable(right_kind) and expr.fn in IN_PLACE):
            return self._require_shapes(expr.lhs, [expr.rhs])
        assign(site, Elements(site, kind, left), right_kind, right, self._name_of(expr.lhs), IN_PLACE[expr.fn])
        self.incref(kind, left)
        return self.context.cast(self.builder, left, kind, resty)
