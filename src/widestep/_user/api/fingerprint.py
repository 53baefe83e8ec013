"""Reduces functions and data to values that can be compared, to tell whether a pickled task is a registered one."""

from collections.abc import Hashable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from widestep._user.api.data_tables import array_digest
from widestep._user.api.references import (
    attributes_read,
    closure_read,
    data_attributes,
    globals_read,
    is_namespace,
    is_nested_too_deep,
    is_users_function,
    is_users_module,
    names_used,
    plain_function,
)


def fingerprint(value: Any, reader: FunctionType | None = None, ancestors: tuple[object, ...] = ()) -> Hashable:
    """Return a summary that is equal for two functions with the same code and data, wherever they were defined.

    The other arguments serve the recursion. `reader` is the function that refers to the value, which decides what
    matters about a module. `ancestors` has the values that lead to this one, so that a cycle ends.
    """
    value = plain_function(value)
    if id(value) in (ids := list(map(id, ancestors))):
        return ids.index(id(value))
    if is_nested_too_deep(value, ancestors):
        return None

    def of(part: object) -> Hashable:
        return fingerprint(part, value if isinstance(value, FunctionType) else reader, (*ancestors, value))

    if is_users_function(value):
        return of([value.__code__, value.__defaults__, value.__kwdefaults__, globals_read(value), closure_read(value)])
    if isinstance(value, CodeType):
        return of([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, ModuleType) and reader and is_users_module(value.__name__):
        return of(attributes_read(reader, value))
    if isinstance(value, dict):
        return of(list(value.items()))
    if isinstance(value, tuple | list):
        return tuple(map(of, value))
    if isinstance(value, np.ndarray):
        return str(value.dtype), repr(value) if value.dtype.hasobject else array_digest(value)
    if isinstance(value, set | frozenset):  # The order of its repr can differ between processes.
        return frozenset(map(of, value))
    if reader and is_namespace(value):  # Its repr may have its address, and may lack its data.
        return of(data_attributes(value, names_used([reader])))
    return getattr(value, "__name__", None) or repr(value)
