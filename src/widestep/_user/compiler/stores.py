"""Assignment to numbers and arrays, as NumPy means it: shapes broadcast, and a value that does not fit raises.

Numba's own wraps such values, divides for each element, and takes seconds to compile the wording of its errors.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.listobj import ListInstance
from numba.np.arrayobj import extents_may_overlap, get_array_memory_extents, load_item, store_item

from widestep._user.compiler.code import BIT, INT64, REALS, Site, at, on_stack
from widestep._user.state import DoesNotFit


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


def converted(site: Site, value: Any, kind: Any, to: Any, name: str) -> Any:
    site.raise_if(misfit(site, value, kind, to), DoesNotFit, _does_not_fit(name, to))
    return site.context.cast(site.builder, value, kind, to)


def _does_not_fit(name: str, to: Any) -> str:
    limits = f", from {to.minval} to {to.maxval}" if isinstance(to, types.Integer) else ""
    return f"a value does not fit {name}, which holds {to}{limits}"


class Elements:
    """An array in IR."""

    def __init__(self, site: Site, kind: Any, value: Any) -> None:
        self._site, self.kind = site, kind
        self.struct = site.context.make_array(kind)(site.context, site.builder, value)
        self.shape = cgutils.unpack_tuple(site.builder, self.struct.shape, kind.ndim)
        self.strides = cgutils.unpack_tuple(site.builder, self.struct.strides, kind.ndim)

    def pointer(self, index: Any) -> Any:
        site, layout = self._site, self.kind.layout
        return cgutils.get_item_pointer2(
            site.context, site.builder, self.struct.data, self.shape, self.strides, layout, list(index)
        )

    def load(self, index: Any) -> Any:
        return load_item(self._site.context, self._site.builder, self.kind, self.pointer(index))

    def store(self, index: Any, value: Any) -> None:
        store_item(self._site.context, self._site.builder, self.kind, value, self.pointer(index))

    def extents(self) -> Any:
        site, data = self._site, self.struct.data
        return get_array_memory_extents(
            site.context, site.builder, self.kind, self.struct, self.shape, self.strides, data
        )


def assign(site: Site, target: Elements, kind: Any, value: Any, name: str, combine: Any = None) -> None:
    """`target[...] = value`, or with an operator to `combine` them, `target += value` and its kin."""
    context, builder, to = site.context, site.builder, target.kind.dtype
    any_misfit = cgutils.alloca_once_value(builder, BIT(0))

    def fill(item_kind: Any, item_at: Callable[[Any], Any]) -> None:
        with cgutils.loop_nest(builder, target.shape, INT64) as index:
            result_kind, result = item_kind, item_at(index)
            if combine:
                result_kind, result = _combined(site, combine, to, target.load(index), item_kind, result)
            bad = misfit(site, result, result_kind, to)
            builder.store(builder.or_(builder.load(any_misfit), bad), any_misfit)
            fitting = builder.select(bad, result.type(0), result)
            target.store(index, context.cast(builder, fitting, result_kind, to))

    if isinstance(kind, REALS):
        fill(kind, lambda index: value)
    else:
        _from_array(site, target, _as_array(site, kind, value, to, name), name, fill, skips_itself=not combine)
    site.raise_if(builder.load(any_misfit), DoesNotFit, _does_not_fit(name, to))


def _combined(site: Site, combine: Any, to: Any, old: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    if isinstance(to, types.Integer) and to != types.uint64:  # so that a difference below zero shows as one
        to, old = types.int64, site.context.cast(site.builder, old, to, types.int64)
    if to == types.uint64:
        kind, value = to, site.context.cast(site.builder, value, kind, to)
    return site.apply(combine, [to, kind], [old, value])


def _as_array(site: Site, kind: Any, value: Any, to: Any, name: str) -> Elements:
    context, builder = site.context, site.builder
    if isinstance(kind, types.Array):
        return Elements(site, kind, value)
    if isinstance(kind, types.List):
        items, row = ListInstance(context, builder, kind, value), types.Array(kind.dtype, 1, "C", readonly=True)
        return Elements(site, row, site.array(row, items.data, [items.size]))
    row = types.Array(to, 1, "C", readonly=True)
    source = Elements(site, row, site.array(row, on_stack(builder, context.get_data_type(to), len(kind)), [len(kind)]))
    for k, item_kind in enumerate(kind):
        source.store([INT64(k)], converted(site, builder.extract_value(value, k), item_kind, to, name))
    return source


def _from_array(
    site: Site, target: Elements, source: Elements, name: str, fill: Callable[..., None], skips_itself: bool
) -> None:
    context, builder, item_kind = site.context, site.builder, source.kind.dtype

    def all_equal(these: Any, those: Any) -> Any:
        tests = [builder.icmp_signed("==", *pair) for pair in zip(these, those, strict=False)]
        return functools.reduce(builder.and_, tests, BIT(len(these) == len(those)))

    extra = source.kind.ndim - target.kind.ndim
    wanted = [INT64(1)] * extra + target.shape[max(-extra, 0) :]
    repeats = [builder.icmp_signed("==", length, INT64(1)) for length in source.shape]
    for length, other, is_repeated in zip(source.shape, wanted, repeats, strict=True):
        differs = builder.not_(builder.or_(is_repeated, builder.icmp_signed("==", length, other)))
        site.raise_if(differs, ValueError, f"the value's shape does not match that of {name}")

    def broadcast(index: Any) -> Any:
        own = [INT64(0)] * extra + list(index)[max(-extra, 0) :]
        return source.load([builder.select(repeat, INT64(0), k) for repeat, k in zip(repeats, own, strict=True)])

    overlaps = is_itself = BIT(0)
    if source.kind.mutable:
        overlaps = extents_may_overlap(context, builder, *source.extents(), *target.extents())
    if skips_itself and item_kind == target.kind.dtype:  # as at the end of `s.stock += order`
        one, other = ([builder.ptrtoint(a.struct.data, INT64), *a.shape, *a.strides] for a in (source, target))
        is_itself = all_equal(one, other)

    with builder.if_then(builder.not_(is_itself)), builder.if_else(overlaps, likely=False) as (staged, direct):
        with staged:
            _through_copy(site, target, item_kind, broadcast, fill)
        with direct, builder.if_else(all_equal(source.shape, target.shape), likely=True) as (same, repeated):
            with same:
                if not extra:
                    fill(item_kind, source.load)
            with repeated:
                fill(item_kind, broadcast)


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
    fill(kind, lambda index: builder.load(place(index)))
    context.nrt.free(builder, memory)
