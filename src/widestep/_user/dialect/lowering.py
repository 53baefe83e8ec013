"""Translates the statements of a user's function into LLVM IR, with our checks and our stores.

Numba's `Lower` class does this one statement at a time. Our subclass emits a check before some statements, and takes
over others entirely: assignments to records and arrays, and in-place operators on arrays. The rest are left to Numba.
Overriding the class, where Numba's extension API would register changes globally, keeps them from other Numba code.
"""

import functools
import operator

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core import ir as numba_ir

from widestep._user.api.references import source_line
from widestep._user.dialect.arithmetic import IN_PLACE_OPERATORS, as_signed, check_operation
from widestep._user.dialect.arrays import ArrayValue, is_real_array
from widestep._user.dialect.assignment import LazyArray, assign, checked_cast, is_assignable, require_broadcastable
from widestep._user.dialect.compile_errors import UnsupportedCode
from widestep._user.dialect.constants import ConstantType
from widestep._user.dialect.emit import INT64, REAL_TYPES, Emitter, TypedValue
from widestep._user.dialect.fusion import can_fuse, lazy_expression
from widestep._user.dialect.indexing import (
    check_index,
    checked_flat_position,
    checked_position,
    index_parts,
    is_basic_index,
)
from widestep._user.dialect.polling import PollingLower
from widestep._user.dialect.records import RecordType, get_field, set_field
from widestep._user.dialect.tuples import RunTimeTuple, fixed_index
from widestep._user.dialect.variables import require_assigned

# Under this key, the metadata of a compilation says whether the task has typed state. Such tasks have stricter rules.
IS_TYPED = "has typed state"


def _unnamed(index_type: types.Type) -> types.Type:
    """Return a plain tuple's type in place of a namedtuple's, which Numba accepts as an index but cannot emit."""
    return types.Tuple(index_type.types) if isinstance(index_type, types.BaseNamedTuple) else index_type


class CheckedLower(PollingLower):
    """Numba's lowering, with checks on indices, stores and integer arithmetic."""

    def lower_inst(self, inst: numba_ir.Stmt) -> None:
        """Emit one statement. Numba calls this for each statement in turn."""
        is_item_store = isinstance(inst, numba_ir.SetItem | numba_ir.StaticSetItem)
        is_store = is_item_store or isinstance(inst, numba_ir.SetAttr)
        if is_store and isinstance(self.typeof(inst.target.name), RecordType | types.Record):
            self._set_field(inst, inst.index if is_item_store else inst.attr)
        elif isinstance(inst, numba_ir.Assign) and can_fuse(inst, self.block.body, self.typeof):
            self._defer(inst)
        elif not (is_item_store and self._try_set_item(inst)):
            super().lower_inst(inst)
        if is_store and inst.value.name in self._deferred:
            _, operands = self._deferred.pop(inst.value.name)
            for operand in operands:
                self.decref(*operand)

    def lower_expr(self, resty: types.Type, expr: numba_ir.Expr) -> ir.Value:
        """Emit one expression, and return its value as the type `resty`. Numba calls this for each expression."""
        result = None
        if expr.op in ("getitem", "static_getitem"):
            result = self._get_item(resty, expr)
        elif expr.op in ("binop", "inplace_binop"):
            result = self._binary_operation(resty, expr)
        elif expr.op == "call" and self._callee(expr) is require_assigned:
            name, is_assigned = self.func_ir.get_definition(expr.args[1]).value, self.loadvar(expr.args[0].name)
            self._emitter.raise_if(self.builder.not_(is_assigned), UnboundLocalError, f"{name} has no value yet")
            result = self.context.get_dummy_value()
        elif expr.op == "call" and expr.args and not (expr.vararg or expr.kws):
            self._check_call(resty, self._callee(expr), expr.args)
        elif expr.op == "getattr" and expr.attr == "ctypes" and self.metadata[IS_TYPED]:
            location = self._emitter.location
            raise UnsupportedCode(f"nothing can check what is read through .ctypes; index the array{location}")
        return super().lower_expr(resty, expr) if result is None else result

    # Reading variables

    @property
    def _emitter(self) -> Emitter:
        """An emitter whose errors name the user's current line."""
        return Emitter(self.context, self.builder, source_line(self.loc.filename, self.loc.line))

    def _load(self, variable: numba_ir.Var) -> TypedValue:
        return self.typeof(variable.name), self.loadvar(variable.name)

    def _load_unwrapped(self, variable: numba_ir.Var) -> TypedValue:
        """Load a variable. One that holds an array or None is returned as the array, and raises if it is None."""
        value_type, value = self._load(variable)
        if isinstance(value_type, types.Optional) and isinstance(value_type.type, types.Array):
            return value_type.type, self.context.cast(self.builder, value, value_type, value_type.type)
        return value_type, value

    def _load_source(self, variable: numba_ir.Var) -> tuple[types.Type, ir.Value | LazyArray]:
        """Load the right side of an assignment, in a form that `assign` and `checked_cast` accept."""
        value_type, value = self._load_unwrapped(variable)
        if variable.name in self._deferred:
            return value_type, self._deferred[variable.name][0]
        if is_real_array(value_type) and not value_type.ndim:  # np.where returns such an array when given numbers.
            return value_type.dtype, ArrayValue(self._emitter, value_type, value).load([])
        return value_type.dtype if isinstance(value_type, types.IntEnumMember) else value_type, value

    def _display_name(self, variable: numba_ir.Var) -> str:
        """Return the name that the user wrote for an array, such as `s.grid`, or "the array" if it has none."""
        if not variable.is_temp:
            return variable.unversioned_name
        for block in self.blocks.values():
            for expr in (each.value for each in block.find_insts(numba_ir.Assign) if each.target == variable):
                if getattr(expr, "op", None) == "getattr":
                    return f"{self._display_name(expr.value)}.{expr.attr}"
                if getattr(expr, "op", None) == "call" and self._callee(expr) is as_signed:
                    return self._display_name(expr.args[0])
        return "the array"

    def _callee(self, call: numba_ir.Expr) -> object:
        """Return the Python function that is called, or Numba's type for any other callable."""
        callee_type = self.typeof(call.func.name)
        return callee_type.typing_key if isinstance(callee_type, types.Function) else callee_type

    # Stores

    @functools.cached_property
    def _deferred(self) -> dict[str, tuple[LazyArray, list[TypedValue]]]:
        """The array expressions that wait for their store, by variable, each with the operands that it keeps alive."""
        return {}

    def _defer(self, inst: numba_ir.Assign) -> None:
        """Skip an array expression, so that it can be fused with the store that follows. See `fusion.py`."""
        name = inst.target.name
        array_type = self.typeof(name)
        operands = {variable.name: self._load_unwrapped(variable) for variable in inst.value.list_vars()}
        for operand in operands.values():  # Numba may delete their variables before the store is reached.
            self.incref(*operand)
        expression = lazy_expression(self._emitter, inst.value.expr, operands, array_type.dtype)
        self._deferred[name] = expression, list(operands.values())
        self.storevar(self.context.get_constant_null(array_type), name)

    def _set_field(self, inst: numba_ir.Stmt, field: str | int | numba_ir.Var) -> None:
        """Emit `record.field = value` or `record[field] = value`."""
        record_type, record = self._load_unwrapped(inst.target)
        if isinstance(record_type, types.Record):  # An element of a structured array has Numba's own record type.
            record_type = RecordType("the record", record_type.dtype, record_type.mutable)
            record = self.builder.bitcast(record, cgutils.voidptr_t)
        key = self.typeof(field.name).literal_value if isinstance(field, numba_ir.Var) else field
        name = (record_type.fields.names or ())[key] if isinstance(key, int) else key
        set_field(self._emitter, record_type, record, name, *self._load_source(inst.value))

    def _try_set_item(self, inst: numba_ir.SetItem | numba_ir.StaticSetItem) -> bool:
        """Check `target[index] = value`, and emit it if we can. Return False if Numba must still emit the store."""
        emitter = self._emitter
        index_variable = inst.index if isinstance(inst, numba_ir.SetItem) else inst.index_var
        target_type, target = self._load_unwrapped(inst.target)
        if index_variable is None or not isinstance(target_type, types.Array | types.NumpyFlatType):
            return False
        value_type, value = self._load_source(inst.value)
        index_type, index = self._load_unwrapped(index_variable)
        name = self._display_name(inst.target)

        if isinstance(target_type, types.NumpyFlatType):
            dtype = target_type.array_type.dtype
            if not target_type.array_type.mutable:
                raise UnsupportedCode(f"the array of this .flat is read-only{emitter.location}")
            item = checked_cast(emitter, value, value_type, dtype, name)
            position = checked_flat_position(emitter, target_type, target, index_type, index)
            emitter.call(operator.setitem, [target_type, types.int64, dtype], [target, position, item])
            return True

        if isinstance(index_type, RunTimeTuple):
            index_type, index = fixed_index(emitter, index_type, index, target_type.ndim)
        array, parts = ArrayValue(emitter, target_type, target), index_parts(emitter, index_type, index)
        check_index(emitter, array, parts)
        if not (is_real_array(target_type) and is_assignable(value_type)):
            return False
        if len(parts) == target_type.ndim and all(isinstance(part_type, types.Integer) for part_type, _ in parts):
            if not isinstance(value_type, REAL_TYPES):
                raise UnsupportedCode(f"one element of {name} cannot be given several values{emitter.location}")
            element = [checked_position(emitter, *part, size) for part, size in zip(parts, array.shape, strict=True)]
            array.store(element, checked_cast(emitter, value, value_type, target_type.dtype, name, array))
            return True
        if not is_basic_index(parts):
            self._check_advanced_store(array, value_type, value, name)
            return False
        if not target_type.ndim or index_type == types.ellipsis:
            assign(emitter, ArrayValue(emitter, target_type, target), value_type, value, name)
        else:
            view = emitter.call(operator.getitem, [target_type, _unnamed(index_type)], [target, index])
            assign(emitter, ArrayValue(emitter, *view), value_type, value, name)
            self.decref(*view)
        return True

    def _check_advanced_store(self, array: ArrayValue, value_type: types.Type, value: ir.Value, name: str) -> None:
        """Check that the values fit the array, before Numba stores them through a mask or an array of indices."""
        emitter = self._emitter
        if isinstance(value_type, types.Tuple) and len(set(map(types.unliteral, value_type))) > 1:
            raise UnsupportedCode(f"with this index, {name} needs an array or values of one type{emitter.location}")
        if isinstance(value_type, REAL_TYPES):
            checked_cast(emitter, value, value_type, array.type.dtype, name, array)
        elif isinstance(value_type, types.BaseTuple):
            for k, item_type in enumerate(value_type):
                checked_cast(emitter, self.builder.extract_value(value, k), item_type, array.type.dtype, name, array)
        elif isinstance(value_type, types.Array):
            source = ArrayValue(emitter, value_type, value)
            with cgutils.loop_nest(self.builder, source.shape, INT64) as index:
                checked_cast(emitter, source.load(index), value_type.dtype, array.type.dtype, name, array)

    # Expressions

    def _get_item(self, result_type: types.Type, expr: numba_ir.Expr) -> ir.Value | None:
        """Check `container[index]`. Return its value, or None if Numba must still emit the load."""
        emitter, index_variable = self._emitter, expr.index if expr.op == "getitem" else expr.index_var
        container_type, container = self._load_unwrapped(expr.value)
        if isinstance(container_type, RecordType):
            field = get_field(emitter, container_type, container, expr.index)
            return self.context.cast(self.builder, field, container_type.read_type(expr.index), result_type)
        if isinstance(container_type, types.NumpyFlatType):
            position = checked_flat_position(emitter, container_type, container, *self._load_unwrapped(index_variable))
            item_type, item = emitter.call(operator.getitem, [container_type, types.int64], [container, position])
            return self.context.cast(self.builder, item, item_type, result_type)
        if isinstance(container_type, types.Array) and index_variable is not None and not isinstance(expr.index, str):
            array = ArrayValue(emitter, container_type, container)
            index_type, index = self._load_unwrapped(index_variable)
            if isinstance(index_type, RunTimeTuple):
                parts = index_parts(emitter, *fixed_index(emitter, index_type, index, container_type.ndim))
                item = array.load([checked_position(emitter, *p, n) for p, n in zip(parts, array.shape, strict=True)])
                return self.context.cast(self.builder, item, container_type.dtype, result_type)
            check_index(emitter, array, index_parts(emitter, index_type, index))
            if isinstance(index_type, types.BaseNamedTuple):
                index_types = [container_type, _unnamed(index_type)]
                item_type, item = emitter.call(operator.getitem, index_types, [container, index])
                return self.context.cast(self.builder, item, item_type, result_type)
        return None

    def _binary_operation(self, result_type: types.Type, expr: numba_ir.Expr) -> ir.Value | None:
        """Check an operator such as `**` or `+=`. Return its value, or None if Numba must still emit it."""
        emitter = self._emitter
        operand_types, values = zip(self._load(expr.lhs), self._load(expr.rhs), strict=True)
        if expr.fn in (operator.is_, operator.is_not) and all(isinstance(each, ConstantType) for each in operand_types):
            # Numba would find them different, even if they were one object.
            raise UnsupportedCode(f"`is` cannot compare global objects; compare their attributes{emitter.location}")
        check_operation(emitter, expr.fn, operand_types, values, result_type)
        if expr.op == "binop":
            return None
        (left_type, left), (right_type, right) = self._load_unwrapped(expr.lhs), self._load_unwrapped(expr.rhs)
        operation = IN_PLACE_OPERATORS.get(expr.fn)
        if not (is_real_array(left_type) and left_type.mutable and is_assignable(right_type) and operation):
            self._check_shapes(expr.lhs, [expr.rhs])
            return None
        target = ArrayValue(emitter, left_type, left)
        assign(emitter, target, right_type, right, self._display_name(expr.lhs), operation)
        self.incref(left_type, left)
        return self.context.cast(self.builder, left, left_type, result_type)

    def _check_call(self, result_type: types.Type, function: object, arguments: list[numba_ir.Var]) -> None:
        argument_types, values = zip(*map(self._load, arguments), strict=True)
        check_operation(self._emitter, function, argument_types, values, result_type)
        if isinstance(function, np.ufunc) and len(arguments) > function.nin:  # The last argument is the output.
            self._check_shapes(arguments[-1], arguments[:-1])

    def _check_shapes(self, output: numba_ir.Var, inputs: list[numba_ir.Var]) -> None:
        """Emit code that raises unless each input array can be broadcast to the output. Numba does not check that."""
        emitter, (output_type, output_value) = self._emitter, self._load_unwrapped(output)
        for input_type, value in map(self._load_unwrapped, inputs):
            if isinstance(input_type, types.Array) and isinstance(output_type, types.Array):
                source, target = ArrayValue(emitter, input_type, value), ArrayValue(emitter, output_type, output_value)
                require_broadcastable(emitter, source, target, self._display_name(output))
