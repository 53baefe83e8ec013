"""An array's elements in IR, and how they lie against another's."""

import functools
from collections.abc import Sequence
from typing import Any

from numba.core import cgutils
from numba.np.arrayobj import extents_may_overlap, get_array_memory_extents, load_item, store_item

from widestep._user.dialect.code import BIT, INT64, Site


def all_equal(builder: Any, these: Sequence[Any], those: Sequence[Any]) -> Any:
    tests = [builder.icmp_signed("==", *pair) for pair in zip(these, those, strict=False)]
    return functools.reduce(builder.and_, tests, BIT(len(these) == len(those)))


class Elements:
    def __init__(self, site: Site, kind: Any, value: Any, may_be_shared: bool = True) -> None:
        self._site, self.kind, self.may_be_shared = site, kind, may_be_shared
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

    def is_stored(self) -> Any:
        """Whether it lies in the state or an output, and not in an array that the function made."""
        return cgutils.is_null(self._site.builder, self.struct.meminfo)

    def _aligned(self, values: Sequence[Any], missing: Any) -> list[Any]:
        """One for each of this array's axes, counting from the last."""
        extra = self.kind.ndim - len(values)
        return [missing] * extra + list(values)[max(-extra, 0) :]

    def _repeats(self) -> list[Any]:
        return [self._site.builder.icmp_signed("==", length, INT64(1)) for length in self.shape]

    def fits(self, target: "Elements") -> Any:
        """Whether it broadcasts to the target's shape."""
        builder, fits = self._site.builder, BIT(1)
        for own, other, repeats in zip(self.shape, self._aligned(target.shape, INT64(1)), self._repeats(), strict=True):
            fits = builder.and_(fits, builder.or_(repeats, builder.icmp_signed("==", own, other)))
        return fits

    def broadcast(self, index: Sequence[Any]) -> list[Any]:
        """Its own index for one of a target's."""
        pairs = zip(self._repeats(), self._aligned(index, INT64(0)), strict=True)
        return [self._site.builder.select(repeats, INT64(0), k) for repeats, k in pairs]

    def is_tangled_with(self, target: "Elements") -> Any:
        """Whether storing one of the target's elements could change another of this array's."""
        if not self.may_be_shared:
            return BIT(0)
        context, builder = self._site.context, self._site.builder
        extents, layouts = [], []
        for array in (self, target):
            data = array.struct.data
            extents += get_array_memory_extents(
                context, builder, array.kind, array.struct, array.shape, array.strides, data
            )
            layouts.append([builder.ptrtoint(data, INT64), array.struct.itemsize, *array.shape, *array.strides])
        return builder.and_(extents_may_overlap(context, builder, *extents), builder.not_(all_equal(builder, *layouts)))
