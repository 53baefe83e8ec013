"""Assignment to numbers and arrays, as NumPy means it: shapes broadcast, and a value that does not fit raises.

Numba's own wraps such values, divides for each element, and takes seconds to compile the wording of its errors.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.listobj import ListInstance
from numba.extending import lower_builtin, type_callable

from widestep._user.api.state import DoesNotFit
from widestep._user.dialect.code import BIT, INT64, REALS, Site, at, on_stack
from widestep._user.dialect.elements import Elements, all_equal


def is_real_array(kind: Any) -> bool:
    return isinstance(kind, types.Array) and isinstance(kind.dtype, REALS)


def is_assignable(kind: Any) -> bool:
    """Whether `assign` takes it as a source."""
    if isinstance(kind, types.BaseTuple):
        return len(kind) > 0 and all(isinstance(item, REALS) for item in kind)
    return isinstance(kind.dtype if isinstance(kind, types.Array | types.List) else kind, REALS)


@infer_global(operator.setitem)
class _SliceFromMixedTuple(AbstractTemplate):
    """As in `out[:] = s.cash, s.day`."""

    def generic(self, arguments: Any, keywords: Any) -> Any:
        target, index, value = arguments
        is_mixed = isinstance(value, types.Tuple) and is_assignable(value)
        if is_mixed and is_real_array(target) and target.mutable:
            return types.none(target, index, value)
        return None


def as_operand(target: Any, value: Any) -> Any:
    """The right side of `target += value`. An int takes on an unsigned array's dtype, as in NumPy."""


@type_callable(as_operand)
def _operand_type(context: Any) -> Any:
    def typer(target: Any, value: Any) -> Any:
        is_unsigned = is_real_array(target) and not getattr(target.dtype, "signed", True)
        return target.dtype if is_unsigned and isinstance(value, types.Integer) else value

    return typer


@lower_builtin(as_operand, types.Any, types.Any)
def _emit_operand(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = converted(Site(context, builder), arguments[1], signature.args[1], signature.return_type, "the array")
    return impl_ret_borrowed(context, builder, signature.return_type, value)


def misfit(site: Site, value: Any, kind: Any, to: Any) -> Any:
    """Whether a number lies outside what an integer type holds. A fraction is cut off, as by NumPy."""
    builder, kind = site.builder, types.unliteral(kind)
    if not isinstance(to, types.Integer) or not isinstance(kind, types.Integer | types.Float):
        return BIT(0)
    if isinstance(kind, types.Float):
        wide = site.context.cast(builder, value, kind, types.float64)
        low = builder.fcmp_unordered("<" if to.minval < -(2**53) else "<=", wide, wide.type(to.minval - 1.0))
        return builder.or_(low, builder.fcmp_unordered(">=", wide, wide.type(to.maxval + 1.0)))
    compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
    low = compare("<", value, value.type(to.minval)) if kind.minval < to.minval else BIT(0)
    return builder.or_(low, compare(">", value, value.type(to.maxval)) if kind.maxval > to.maxval else BIT(0))


def _is_refused(site: Site, value: Any, kind: Any, to: Any, array: Elements | None) -> Any:
    """Integers wrap in an array that the function made, as hashes rely on."""
    bad = misfit(site, value, kind, to)
    return site.builder.and_(bad, array.is_stored()) if array and isinstance(kind, types.Integer) else bad


def converted(site: Site, value: Any, kind: Any, to: Any, name: str, array: Elements | None = None) -> Any:
    """For a field, or for an element of `array`."""
    site.raise_if(_is_refused(site, value, kind, to, array), DoesNotFit, _does_not_fit(name, to))
    return site.context.cast(site.builder, value, kind, to)


def _does_not_fit(name: str, to: Any) -> str:
    limits = f", from {to.minval} to {to.maxval}" if isinstance(to, types.Integer) else ""
    return f"a value does not fit {name}, which holds {to}{limits}"


@dataclass
class Formula:
    """An array that is never made: `compute` gives each of its elements, of type `dtype`, from those of `arrays`."""

    dtype: Any
    arrays: list[Elements]
    compute: Callable[[list[Any]], Any]


def require_shape(site: Site, array: Elements, target: Elements, name: str) -> None:
    site.raise_if(site.builder.not_(array.fits(target)), ValueError, f"the value's shape does not match that of {name}")


def assign(site: Site, target: Elements, kind: Any, value: Any, name: str, combine: Any = None) -> None:
    """`target[...] = value`, or with an operator to `combine` them, `target += value` and its kin."""
    context, builder, to = site.context, site.builder, target.kind.dtype
    formula = _as_formula(site, kind, value, target, name)
    any_misfit = cgutils.alloca_once_value(builder, BIT(0))

    def fill(item_at: Callable[[Any], Any]) -> None:
        with cgutils.loop_nest(builder, target.shape, INT64) as index:
            result_kind, result = formula.dtype, item_at(index)
            if combine:
                result_kind, result = _combined(site, combine, to, target.load(index), result_kind, result)
            bad = _is_refused(site, result, result_kind, to, target)
            builder.store(builder.or_(builder.load(any_misfit), bad), any_misfit)
            fitting = builder.select(bad, result.type(0), result)
            target.store(index, context.cast(builder, fitting, result_kind, to))

    def broadcast(index: Any) -> Any:
        return formula.compute([array.load(array.broadcast(index)) for array in formula.arrays])

    is_plain, is_tangled = BIT(1), BIT(0)
    for array in formula.arrays:
        require_shape(site, array, target, name)
        is_plain = builder.and_(is_plain, all_equal(builder, array.shape, target.shape))
        is_tangled = builder.or_(is_tangled, array.is_tangled_with(target))
    with builder.if_else(is_tangled, likely=False) as (staged, direct):
        with staged:
            if any(array.may_be_shared for array in formula.arrays):
                _through_copy(site, target, formula.dtype, broadcast, fill)
        with direct, builder.if_else(is_plain, likely=True) as (plain, repeated):
            with plain:
                if all(array.kind.ndim == target.kind.ndim for array in formula.arrays):
                    fill(lambda index: formula.compute([array.load(index) for array in formula.arrays]))
            with repeated:
                fill(broadcast)
    site.raise_if(builder.load(any_misfit), DoesNotFit, _does_not_fit(name, to))


def _combined(site: Site, combine: Any, to: Any, old: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    if isinstance(to, types.Integer) and to != types.uint64:  # so that a difference below zero shows as one
        to, old = types.int64, site.context.cast(site.builder, old, to, types.int64)
    if to == types.uint64:
        kind, value = to, site.context.cast(site.builder, value, kind, to)
    return site.as_in_numpy().apply(combine, [to, kind], [old, value])


def _as_formula(site: Site, kind: Any, value: Any, target: Elements, name: str) -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(kind, REALS):
        return Formula(kind, [], lambda items: value)
    array = _as_array(site, kind, value, target, name)
    return Formula(array.kind.dtype, [array], lambda items: items[0])


def _as_array(site: Site, kind: Any, value: Any, target: Elements, name: str) -> Elements:
    context, builder, to = site.context, site.builder, target.kind.dtype
    if isinstance(kind, types.Array):
        return Elements(site, kind, value)
    if isinstance(kind, types.List):
        items, row = ListInstance(context, builder, kind, value), types.Array(kind.dtype, 1, "C", readonly=True)
        return Elements(site, row, site.array(row, items.data, [items.size]), may_be_shared=False)
    row = types.Array(to, 1, "C", readonly=True)
    room = on_stack(builder, context.get_data_type(to), len(kind))
    source = Elements(site, row, site.array(row, room, [len(kind)]), may_be_shared=False)
    for k, item_kind in enumerate(kind):
        source.store([INT64(k)], converted(site, builder.extract_value(value, k), item_kind, to, name, target))
    return source


def _through_copy(site: Site, target: Elements, kind: Any, item_at: Any, fill: Callable[..., None]) -> None:
    context, builder = site.context, site.builder
    item = context.get_value_type(kind)
    size = builder.mul(builder.add(target.struct.nitems, INT64(1)), INT64(context.get_abi_sizeof(item)))
    memory = context.nrt.allocate(builder, size)

    def place(index: Any) -> Any:
        flat = INT64(0)
        for k, length in zip(index, target.shape, strict=True):
            flat = builder.add(builder.mul(flat, length), k)
        return at(builder, builder.bitcast(memory, item.as_pointer()), flat)

    with cgutils.loop_nest(builder, target.shape, INT64) as index:
        builder.store(item_at(index), place(index))
    fill(lambda index: builder.load(place(index)))
    context.nrt.free(builder, memory)
