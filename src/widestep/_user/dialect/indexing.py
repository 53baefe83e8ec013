"""Checks every index of an array. Numba checks only integers, and only while NUMBA_BOUNDSCHECK lets it."""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance

from widestep._user.dialect.code import INT64, Site
from widestep._user.dialect.elements import Elements

_BASIC = (types.Integer, types.SliceType, types.EllipsisType, types.NoneType)


def parts_of(site: Site, kind: Any, index: Any) -> list[tuple[Any, Any]]:
    """The type and the value of each of an index's parts."""
    if isinstance(kind, types.BaseTuple):
        return [(part, site.builder.extract_value(index, k)) for k, part in enumerate(kind)]
    return [(kind, index)]


def is_basic(parts: list[tuple[Any, Any]]) -> bool:
    """Whether it gives an element or a view, and no copy."""
    return all(isinstance(kind, _BASIC) for kind, _ in parts)


def position(site: Site, kind: Any, index: Any, length: Any) -> Any:
    """From the start, for an index that may count from the end."""
    builder = site.builder
    index = site.context.cast(builder, index, kind, types.int64)
    if getattr(kind, "signed", False):
        index = builder.select(builder.icmp_signed("<", index, INT64(0)), builder.add(index, length), index)
    site.raise_if(builder.icmp_unsigned(">=", index, length), IndexError, "index is out of bounds")
    return index


def check_index(site: Site, array: Elements, parts: list[tuple[Any, Any]]) -> None:
    lengths = iter(array.shape)
    for kind, value in parts:
        if isinstance(kind, types.EllipsisType):
            for _ in range(array.kind.ndim - sum(_axes_taken(other) for other, _ in parts)):
                next(lengths)
        elif isinstance(kind, types.Array) and kind.dtype == types.boolean:
            for own in Elements(site, kind, value).shape:
                _require_mask_length(site, own, next(lengths))
        elif _axes_taken(kind):
            _check_axis(site, kind, value, next(lengths))


def _axes_taken(kind: Any) -> int:
    if isinstance(kind, types.Array) and kind.dtype == types.boolean:
        return kind.ndim
    return int(not isinstance(kind, types.EllipsisType | types.NoneType))


def _require_mask_length(site: Site, own: Any, length: Any) -> None:
    differs = site.builder.icmp_signed("!=", own, length)
    site.raise_if(differs, IndexError, "a boolean index does not have the shape of the array")


def _check_axis(site: Site, kind: Any, value: Any, length: Any) -> None:
    if isinstance(kind, types.List) and kind.dtype == types.boolean:
        _require_mask_length(site, ListInstance(site.context, site.builder, kind, value).size, length)
        return
    for item_kind, item in _integers_in(site, kind, value):
        position(site, item_kind, item, length)


def _integers_in(site: Site, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """What the caller emits for each is within a loop, where there is need of one."""
    if isinstance(kind, types.Integer):
        yield kind, value
    elif isinstance(kind, types.BaseTuple):
        for part in parts_of(site, kind, value):
            yield from _integers_in(site, *part)
    elif isinstance(kind, types.Array):
        indices = Elements(site, kind, value)
        with cgutils.loop_nest(site.builder, indices.shape, INT64) as index:
            yield kind.dtype, indices.load(index)
    elif isinstance(kind, types.List):
        items = ListInstance(site.context, site.builder, kind, value)
        with cgutils.for_range(site.builder, items.size) as loop:
            yield from _integers_in(site, kind.dtype, items.getitem(loop.index))


def flat_position(site: Site, flat_kind: Any, flat: Any, kind: Any, index: Any) -> Any:
    array = site.context.make_helper(site.builder, flat_kind, flat).array
    return position(site, kind, index, Elements(site, flat_kind.array_type, array).struct.nitems)
