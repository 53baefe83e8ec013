"""Provides `[]`, `in`, `len`, `get`, `keys`, `values` and `items` for global dicts and sets.

A dict is a constant with two columns, `key_column` and `value_column`, and a set has only the first. A lookup goes
through the keys in order. A dict also has a member for each key that is a string, so that `CONFIG["size"]` costs
nothing and has its own type, whatever the other values are.

A column is a pair. Its first part holds the items, in an array where possible, as a long tuple is slow to compile. Its
second part is the first item, whose type shows how to turn a row of that array back into a tuple. Tuples of several
lengths are kept as a tuple of arrays, and the second part is then None.
"""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from widestep._user.dialect.constants import Constant, DictType, constant_object, is_readable
from widestep._user.dialect.jit_options import INLINED, NOT_INLINED
from widestep._user.dialect.tuples import as_tuple, is_sequence, with_one_type

_Column = tuple[Any, Any]


def constant_set(items: Collection[object]) -> Constant | None:
    """Return the constant for a set, or None if compiled code cannot read its items."""
    keys = _column(list(items))
    return constant_object("set", {"key_column": keys}, DictType) if is_readable(keys) else None


def constant_dict(items: Mapping[object, object]) -> Constant | None:
    """Return the constant for a dict, or None if compiled code cannot read its keys."""
    keys = _column(list(items))
    values = _column(list(items.values()))
    if items and all(isinstance(key, str) and _is_number(value) for key, value in items.items()):
        values = tuple(items.values()), 0  # Unlike arrays, tuples of ints and of floats have a common type.
    members: dict[str, object] = {"key_column": keys, "value_column": values}
    members |= {f"key {key}": value for key, value in items.items() if isinstance(key, str)}
    return constant_object("dict", members, DictType) if is_readable(keys) else None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def _column(items: Sequence[Any]) -> _Column:
    if all(map(_is_number, items)):
        return np.array(items), 0
    if all(type(item) is tuple and all(map(_is_number, item)) for item in items):
        if len(set(map(len, items))) > 1:  # A variable cannot hold tuples of several lengths, as a graph's edges have.
            dtype = np.array([number for item in items for number in item]).dtype
            return tuple(np.array(item, dtype) for item in items), None
        if len({type(number) for item in items for number in item}) == 1:
            return np.array(items), items[0]
    return tuple(items), 0


def _item(column: _Column, k: int) -> Any:
    """Stand for item `k` of a column."""


@overload(_item, jit_options=INLINED, strict=False)
def _overload_item(column: types.Type, k: types.Type) -> Callable:
    if isinstance(column[1], types.BaseTuple):
        width = len(column[1])
        return lambda column, k: to_fixed_tuple(column[0][k], width)
    if column[1] == types.none:
        return lambda column, k: as_tuple(column[0][k])
    return lambda column, k: with_one_type(column[0])[k]


@register_jitable(**NOT_INLINED)
def _as_list(column: _Column) -> list[Any]:
    return [_item(column, k) for k in range(len(column[0]))]


def _find(column: _Column, key: object) -> Any:
    """Stand for the position of the key in a column, which is -1 if it is not there."""


@overload(_find, jit_options=NOT_INLINED, strict=False)
def _overload_find(column: types.Type, key: types.Type) -> Callable:
    def search(column: _Column, key: object) -> int:
        for k in range(len(column[0])):
            if _item(column, k) == key:
                return k
        return -1

    if is_sequence(key) and isinstance(column[0], types.Array) and column[0].ndim == 1:
        return lambda column, key: -1  # No tuple equals a number, and an empty set has a column of numbers.
    return search


def _member_name(mapping: DictType, key: types.Type) -> str | None:
    """Return the name of the member for a key that is written out as a string, if the dict has that key."""
    name = f"key {key.literal_value}" if isinstance(key, types.StringLiteral) else None
    return name if name in mapping.members else None


@overload(operator.getitem, jit_options=INLINED, strict=False, prefer_literal=True)
def _overload_get_item(mapping: types.Type, key: types.Type) -> Callable | None:
    def look_up(mapping: Any, key: object) -> object:
        k = _find(mapping.key_column, key)
        if k < 0:
            raise KeyError("a global dict does not have this key")
        return _item(mapping.value_column, k)

    if not isinstance(mapping, DictType) or isinstance(key, types.Array):
        return None
    name = _member_name(mapping, key)
    return (lambda mapping, key: getattr(mapping, name)) if name else look_up


@overload_method(DictType, "get", jit_options=INLINED, strict=False, prefer_literal=True)
def _overload_get(mapping: DictType, key: types.Type, default: types.Type = None) -> Callable:
    def look_up(mapping: Any, key: object, default: object = None) -> object:
        k = _find(mapping.key_column, key)
        return default if k < 0 else _item(mapping.value_column, k)

    if name := _member_name(mapping, key):
        return lambda mapping, key, default=None: getattr(mapping, name)
    if isinstance(key, types.StringLiteral) and "value_column" in mapping.members:
        return lambda mapping, key, default=None: default
    return look_up


@overload(operator.contains, jit_options=INLINED, strict=False)
def _overload_contains(mapping: types.Type, key: types.Type) -> Callable | None:
    if isinstance(mapping, DictType) and not isinstance(key, types.Array):
        return lambda mapping, key: _find(mapping.key_column, key) >= 0
    return None


@overload(len, jit_options=INLINED, strict=False)
def _overload_len(mapping: types.Type) -> Callable | None:
    return (lambda mapping: len(mapping.key_column[0])) if isinstance(mapping, DictType) else None


@overload(bool, jit_options=INLINED, strict=False)
def _overload_bool(mapping: types.Type) -> Callable | None:
    return (lambda mapping: len(mapping) > 0) if isinstance(mapping, DictType) else None


@overload_method(DictType, "keys", jit_options=INLINED, strict=False)
def _overload_keys(mapping: DictType) -> Callable:
    return lambda mapping: _as_list(mapping.key_column)


@overload_method(DictType, "values", jit_options=INLINED, strict=False)
def _overload_values(mapping: DictType) -> Callable:
    return lambda mapping: _as_list(mapping.value_column)


@overload_method(DictType, "items", jit_options=INLINED, strict=False)
def _overload_items(mapping: DictType) -> Callable:
    return lambda mapping: list(zip(mapping.keys(), mapping.values()))  # noqa: B905  # Numba's zip has no `strict`.


def iterable(items: Any) -> Any:
    """Stand for what a loop goes over. That is the keys of a dict or a set, and a tuple with items of one type."""


@overload(iterable, jit_options=INLINED, strict=False)
def _overload_iterable(items: types.Type) -> Callable:
    if isinstance(items, types.DictValuesIterableType):  # Numba's `sum` does not take the values of a local dict.
        return lambda items: list(items)
    return (lambda items: items.keys()) if isinstance(items, DictType) else lambda items: with_one_type(items)
