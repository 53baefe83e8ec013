"""Lets tuples serve as positions: made from arrays, compared, searched for, used as indices and added to arrays.

Numba must know a tuple's length when it compiles, but does not know an array's. So `tuple(array)` gives a type of our
own, which is stored as a list. The exception is a field of the state, whose length is in its dtype.
"""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import ir as numba_ir
from numba.core.base import BaseContext
from numba.core.datamodel.models import ListModel
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.cpython.listobj import ListInstance
from numba.extending import intrinsic, lower_cast, overload, register_model
from numba.np.unsafe.ndarray import to_fixed_tuple

from widestep._user.dialect.arithmetic import IN_PLACE_OPERATORS
from widestep._user.dialect.emit import INT64, REAL_TYPES, Emitter
from widestep._user.dialect.jit_options import INLINED
from widestep._user.dialect.records import RecordType

_MAX_FIXED_LENGTH = 16  # A longer tuple is slow to compile.
_ONE_FOR_EACH_AXIS = (
    "an index from tuple(...) must have one number for each axis; otherwise write it out, as in a[i[0], i[1]]"
)
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


class RunTimeTuple(types.List):
    """The type of a tuple whose length is known only at run time."""

    def __init__(self, dtype: types.Type) -> None:
        super().__init__(dtype)
        self.name = f"Tuple({dtype} x n)"

    def __unliteral__(self) -> "RunTimeTuple":
        return self

    def unify(self, context: TypingContext, other: types.Type) -> types.Type | None:
        """Let a variable hold this on one path and an ordinary tuple on another. The lengths must then agree."""
        dtype = context.unify_types(self.dtype, *other) if isinstance(other, types.BaseTuple) else None
        return None if dtype is None else types.UniTuple(dtype, len(other))

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        # Numba chooses the safest conversions for a call, so this one must not count as safe.
        return Conversion.unsafe if self.unify(context, other) == other else None


register_model(RunTimeTuple)(ListModel)


def fixed_tuple(emitter: Emitter, source: RunTimeTuple, target: types.UniTuple, value: ir.Value, why: str) -> ir.Value:
    """Return the value as an ordinary tuple. If its length differs, raise a ValueError with the message `why`."""
    context, builder = emitter.context, emitter.builder
    items = ListInstance(context, builder, source, value)
    emitter.raise_if(builder.icmp_signed("!=", items.size, INT64(len(target))), ValueError, why)
    values = [context.cast(builder, items.getitem(INT64(k)), source.dtype, target.dtype) for k in range(len(target))]
    return context.make_tuple(builder, target, values)


@lower_cast(RunTimeTuple, types.UniTuple)
def _lower_cast(
    context: BaseContext, builder: ir.IRBuilder, source: RunTimeTuple, target: types.UniTuple, value: ir.Value
) -> ir.Value:
    why = "tuples that share a variable or a list must have the same length"
    return fixed_tuple(Emitter(context, builder), source, target, value, why)


def is_sequence(value_type: types.Type) -> bool:
    """Return True for the type of a tuple or a list."""
    return isinstance(value_type, types.BaseTuple | types.List)


def _common_type(item_types: Sequence[types.Type]) -> types.Type | None:
    """Return a type that can hold a value of each of these types, or None if there is none."""
    return cpu_target.typing_context.unify_types(*map(types.unliteral, item_types)) if item_types else None


def _retyped(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> Any:
    return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])


@intrinsic
def _list_as_tuple(context: TypingContext, items: types.List) -> tuple[Signature, Callable]:
    return RunTimeTuple(items.dtype)(items), _retyped


@intrinsic
def _flattened(context: TypingContext, rows: types.Tuple) -> tuple[Signature, Callable]:
    """Return the items of a tuple of tuples as one tuple."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> Any:
        places = [(k, j) for k, row in enumerate(rows) for j in range(len(row))]
        values = [builder.extract_value(arguments[0], place) for place in places]
        return impl_ret_borrowed(context, builder, result, context.make_tuple(builder, result, values))

    result = types.Tuple([item for row in rows for item in row])
    return result(rows), emit


@intrinsic
def with_one_type(context: TypingContext, items: types.Type) -> tuple[Signature, Callable]:
    """Give a tuple's items one type if they have a common one, as `(0, 0.5)` has. Return any other value as it is."""
    common = _common_type(items) if isinstance(items, types.Tuple) else None
    result = items if common is None else types.UniTuple(common, len(items))
    return result(result), _retyped


def as_tuple(items: Any) -> Any:
    """Stand for `tuple(items)`."""


@overload(as_tuple, jit_options=INLINED, strict=False)
def _overload_as_tuple(items: types.Type) -> Callable:
    if isinstance(items, types.BaseTuple):
        return lambda items: items
    if isinstance(getattr(items, "dtype", None), types.Integer) and getattr(items, "ndim", 1) == 1:
        return lambda items: _list_as_tuple([np.int64(item) for item in items])
    return lambda items: _list_as_tuple([item for item in items])  # noqa: C416


def attribute_as_tuple(owner: Any, name: str, items: Any) -> Any:
    """Stand for `tuple(owner.name)`, whose argument is `items`."""


@overload(attribute_as_tuple, jit_options=INLINED, strict=False, prefer_literal=True)
def _overload_attribute_as_tuple(owner: types.Type, name: types.Type, items: types.Type) -> Callable | None:
    if not isinstance(name, types.StringLiteral):
        return None
    shape = owner.fields[name.literal_value].shape if isinstance(owner, RecordType) else ()
    if len(shape) != 1 or (length := shape[0]) > _MAX_FIXED_LENGTH:
        return lambda owner, name, items: as_tuple(items)
    return lambda owner, name, items: to_fixed_tuple(items, length)


# Comparing and searching


def _equal(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False
    for k, item in enumerate(with_one_type(second)):  # noqa: SIM110
        if first[k] != item:
            return False
    return True


@overload(operator.eq, jit_options=INLINED, strict=False)
def _overload_equal(first: types.Type, second: types.Type) -> Callable | None:
    """Compare a tuple with a `RunTimeTuple`, or with any list, since a global list is compiled as a tuple."""
    if isinstance(first, types.BaseTuple) and isinstance(second, types.List):
        return lambda first, second: second == first
    return _equal if isinstance(first, types.List) and isinstance(second, types.BaseTuple) else None


@overload(operator.ne, jit_options=INLINED, strict=False)
def _overload_not_equal(first: types.Type, second: types.Type) -> Callable | None:
    return (lambda first, second: not first == second) if _overload_equal(first, second) else None  # noqa: SIM201


def contains(container: Any, item: Any) -> Any:
    """Stand for `item in container`."""


@overload(contains, jit_options=INLINED, strict=False)
def _overload_contains(container: types.Type, item: types.Type) -> Callable:
    def search(container: Any, item: Any) -> bool:
        for other in with_one_type(container):  # noqa: SIM110
            if other == item:
                return True
        return False

    if isinstance(container, types.BaseTuple) and not container:
        return lambda container, item: False
    if is_sequence(container) and (is_sequence(item) or isinstance(container, types.Tuple)):
        return search
    return lambda container, item: item in container


def index_of(items: Any, item: Any) -> Any:
    """Stand for `items.index(item)`."""


@overload(index_of, jit_options=INLINED, strict=False)
def _overload_index_of(items: types.Type, item: types.Type) -> Callable:
    def search(items: Any, item: Any) -> int:
        for k, other in enumerate(with_one_type(items)):
            if other == item:
                return k
        raise ValueError("index did not find the item")

    return search if is_sequence(items) else lambda items, item: items.index(item)


@overload(operator.add, jit_options=INLINED, strict=False)
def _overload_add(first: types.Type, second: types.Type) -> Callable | None:
    """Join a `RunTimeTuple` and an ordinary tuple, as `(*position, 0)` does."""
    if isinstance(first, RunTimeTuple) and isinstance(second, types.BaseTuple):
        return lambda first, second: _list_as_tuple(list(first) + list(with_one_type(second)))
    if not (isinstance(first, types.BaseTuple) and isinstance(second, RunTimeTuple)):
        return None
    if not first:
        return lambda first, second: second
    return lambda first, second: _list_as_tuple(list(with_one_type(first)) + list(second))


# Indexing


@intrinsic
def as_index(context: TypingContext, array: types.Type, index: types.Type) -> tuple[Signature, Callable]:
    """Give an index such as `tuple(positions.T)` one array for each axis. Return any other index as it is."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]) -> Any:
        value = arguments[1]
        if result != index:
            value = fixed_tuple(Emitter(context, builder), index, result, value, _ONE_FOR_EACH_AXIS)
        return impl_ret_borrowed(context, builder, result, value)

    has_arrays = isinstance(index, RunTimeTuple) and isinstance(index.dtype, types.Array)
    result = types.UniTuple(index.dtype, array.ndim) if has_arrays and isinstance(array, types.Array) else index
    return result(array, index), emit


def fixed_index(emitter: Emitter, index_type: RunTimeTuple, index: ir.Value, ndim: int) -> tuple[types.Type, ir.Value]:
    """Return a tuple from `tuple(array)` as an ordinary one, with an index for each of `ndim` axes."""
    fixed_type = types.UniTuple(types.int64, ndim)
    return fixed_type, fixed_tuple(emitter, index_type, fixed_type, index, _ONE_FOR_EACH_AXIS)


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _IndexByTuple(AbstractTemplate):
    """The typing rule for an element of an array whose index comes from `tuple(array)`. `lowering.py` emits it."""

    def generic(self, arguments: Sequence[types.Type], keywords: Mapping[str, types.Type]) -> Signature | None:
        array, index, *value = arguments
        if not (isinstance(array, types.Array) and index == RunTimeTuple(types.int64)):
            return None
        if not value:
            return array.dtype(*arguments)
        return types.none(*arguments) if array.mutable and isinstance(value[0], REAL_TYPES) else None


@overload(operator.getitem, jit_options=INLINED, strict=False)
def _overload_get_item(items: types.Type, index: types.Type) -> Callable | None:
    """Let a variable index a tuple whose items have a common type, or are rows of several lengths."""

    def row(items: Any, index: int) -> Any:
        flat = with_one_type(_flattened(items))
        return _list_as_tuple([flat[k] for k in range(starts[index], ends[index])])

    if not (isinstance(items, types.Tuple) and isinstance(index, types.Integer)):
        return None
    if _common_type(items):
        return lambda items, index: with_one_type(items)[index]
    if not all(isinstance(each, types.BaseTuple) for each in items):
        return None
    ends = tuple(itertools.accumulate(map(len, items)))
    starts = (0, *ends[:-1])
    return row if _common_type([item for each in items for item in each]) else None


# Arithmetic with arrays


def _is_array_and_sequence(first: types.Type, second: types.Type) -> bool:
    return any(isinstance(a, types.Array) and is_sequence(b) for a, b in ((first, second), (second, first)))


def _register_operator(operation: Callable[[Any, Any], Any]) -> None:
    @overload(operation, jit_options=INLINED, strict=False)
    def _overload(first: types.Type, second: types.Type) -> Callable | None:
        if _is_array_and_sequence(first, second):
            return lambda first, second: operation(np.asarray(first), np.asarray(second))
        return None


for _operation in (*IN_PLACE_OPERATORS.values(), *_COMPARISONS):
    _register_operator(_operation)


def keep_from_array_expressions(function: numba_ir.FunctionIR, type_of: Mapping[str, types.Type]) -> None:
    """Keep Numba from merging `array + tuple` into an array expression, where it would take the tuple for a number.

    Numba merges only plain operators, and emits an in-place operator whose function is a plain one as that.
    """
    for block in function.blocks.values():
        for expr in block.find_exprs("binop"):
            if _is_array_and_sequence(type_of[expr.lhs.name], type_of[expr.rhs.name]):
                expr.op, expr.immutable_fn = "inplace_binop", expr.fn
