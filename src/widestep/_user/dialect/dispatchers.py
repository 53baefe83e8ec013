"""Wraps copies of a user's functions for Numba, so that the originals stay plain Python.

Numba can call only functions that are decorated with `njit`, and it cannot read a global list. So each copy gets
globals of its own, in which helper functions are decorated, lists are tuples, dicts, sets and objects are
constants, and library functions are our substitutes. A helper that the user has decorated is unwrapped and compiled
again, so that it gets our checks too.
"""

import dis
import enum
import numbers
import re
import warnings
from collections import OrderedDict
from collections.abc import Iterable
from types import CellType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

from widestep._user.api.references import (
    attributes_read,
    closure_read,
    data_attributes,
    globals_read,
    is_namespace,
    is_nested_too_deep,
    is_users_function,
    names_used,
    plain_function,
    values_used,
)
from widestep._user.dialect.calls import enum_member
from widestep._user.dialect.compile_errors import MJDATA_CLASS, UnsupportedCode
from widestep._user.dialect.constants import constant_object, is_known_to_numba
from widestep._user.dialect.helpers import Helper
from widestep._user.dialect.jit_options import INLINED
from widestep._user.dialect.lookups import constant_dict, constant_set
from widestep._user.dialect.pipeline import TuplePipeline, TypedPipeline
from widestep._user.dialect.quaternions import mujoco_substitute
from widestep._user.dialect.read_only import GlobalRecords
from widestep._user.dialect.substitutes import SUBSTITUTES

_RAW_MEMORY_FUNCTIONS = (np.lib.stride_tricks.as_strided, numba.carray, numba.farray)
_PRECOMPILED_CLASS_NAMES = ("_Intrinsic", "JitClassType", "GUFunc")


class DispatcherFactory:
    """Makes a dispatcher, which is what `numba.njit` returns, for each function of one task and for its helpers."""

    def __init__(self, is_typed: bool, functions: Iterable[FunctionType]) -> None:
        self._is_typed = is_typed
        self._names = names_used(functions)  # Of an object's attributes, only those with these names are converted.
        # The entry for a function is None while that function is being copied.
        self._dispatchers: dict[FunctionType, Dispatcher | None] = {}

    @property
    def source_files(self) -> set[str]:
        """The files that define the functions seen so far."""
        return {function.__code__.co_filename for function in self._dispatchers}

    def dispatcher_for(self, function: FunctionType) -> Dispatcher:
        """Return the dispatcher for a copy of the function. Nothing is compiled yet."""
        if function not in self._dispatchers:
            self._dispatchers[function] = None
            pipeline = TypedPipeline if self._is_typed else TuplePipeline
            options = {"nopython": True, **INLINED}
            self._dispatchers[function] = Helper(self._copy(function), targetoptions=options, pipeline_class=pipeline)
        if self._dispatchers[function] is None:  # Compiled code has no guard against overflowing the stack.
            raise UnsupportedCode(f"{function.__name__} is recursive; write it as a loop")
        return self._dispatchers[function]

    def _copy(self, function: FunctionType) -> FunctionType:
        """Return a function with the same code, whose globals, closure and defaults are converted for Numba."""
        code, closure = function.__code__, closure_read(function)
        if unset := [name for name in code.co_freevars if name not in closure]:
            raise UnsupportedCode(f"{function.__name__} uses {unset[0]}, which has no value yet")
        for value, location in values_used(function):
            if _bypasses_index_checks(value):
                name = getattr(value, "__name__", value)
                message = f"nothing can check the indices within {name}; write it as a plain function{location}"
                if self._is_typed:
                    raise UnsupportedCode(message)
                warnings.warn(message, stacklevel=2)  # Released versions accept this when the state is a tuple.
        namespace = {name: self._convert(value, function) for name, value in globals_read(function).items()}
        cells = tuple(CellType(self._convert(value, function)) for value in closure.values())
        defaults = tuple(self._convert(value, function) for value in function.__defaults__ or ())
        copy = FunctionType(code, {"__name__": __name__, **namespace}, function.__name__, defaults or None, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def _convert(self, value: object, reader: FunctionType, parents: tuple[object, ...] = ()) -> object:
        """Return what the copy of `reader` should see in place of the value.

        `parents` are the values through which this one was reached. They end the recursion if they form a cycle.
        """
        if substitute := SUBSTITUTES.get(id(value)) or mujoco_substitute(value):
            return substitute
        plain = plain_function(value)
        if is_users_function(plain):
            return self.dispatcher_for(plain)
        if any(plain is parent for parent in parents) or is_nested_too_deep(plain, parents):
            return plain

        def convert(item: object) -> Any:
            return self._convert(item, reader, (*parents, plain))

        if re.match(MJDATA_CLASS, f"{type(plain).__module__}.{type(plain).__name__}"):
            return plain  # It belongs to no env. Numba cannot read it as it is, and so refuses any use of it.
        if isinstance(plain, ModuleType):
            return self._convert_module(plain, reader, parents)
        if isinstance(plain, enum.Enum):
            return enum_member(plain)
        if type(plain) in (list, tuple):
            return _with_one_number_type(tuple(map(convert, plain)))
        if isinstance(plain, tuple) and hasattr(plain, "_make"):
            return plain._make(map(convert, plain))
        if type(plain) in (set, frozenset):
            return constant_set([convert(item) for item in plain]) or plain
        if type(plain) in (dict, OrderedDict, MappingProxyType):
            return constant_dict({convert(key): convert(item) for key, item in plain.items()}) or plain
        if is_namespace(plain) and not isinstance(plain, dict) and not is_known_to_numba(plain):
            members = {name: convert(item) for name, item in data_attributes(plain, self._names).items()}
            return constant_object((plain if isinstance(plain, type) else type(plain)).__name__, members)
        if isinstance(plain, np.ndarray) and plain.dtype.names:
            return plain.copy("C").view(GlobalRecords)
        if isinstance(plain, np.ndarray):
            plain = plain.copy()  # Numba copies only small arrays, so later changes to a large one would be seen.
            plain.flags.writeable = False  # Numba would let a function write to one within an object or a dict.
        return plain

    def _convert_module(self, module: ModuleType, reader: FunctionType, parents: tuple[object, ...]) -> ModuleType:
        """Return a stand-in for the module, with the converted values of the attributes that `reader` may use."""
        # Attributes are matched by name alone, so `p.step` also matches a module's function `step`. If that function is
        # being copied, it is left out, as it would be mistaken for recursion.
        used = {name: item for name, item in attributes_read(reader, module).items() if not self._is_being_copied(item)}
        stand_in = ModuleType(module.__name__)
        vars(stand_in).update({name: self._convert(item, reader, (*parents, module)) for name, item in used.items()})
        return stand_in

    def _is_being_copied(self, value: object) -> bool:
        function = plain_function(value)
        return is_users_function(function) and self._dispatchers.get(function, True) is None


def _with_one_number_type(items: tuple) -> tuple:
    """Convert numbers of mixed types to ints or to floats, since a variable can index only a tuple of one type."""
    if all(isinstance(item, numbers.Real) for item in items) and len(set(map(type, items))) > 1:
        are_integers = all(isinstance(item, numbers.Integral) for item in items)
        return tuple(map(int if are_integers else float, items))
    return items


def _bypasses_index_checks(value: object) -> bool:
    """Return True for a function or class that can access memory in code to which we cannot add checks."""
    value_class = type(value)
    if value_class.__module__.startswith("numba.") and value_class.__name__ in ("DUFunc", "CFunc"):
        # These come from `numba.vectorize` and `numba.cfunc`, and are safe unless they index something.
        wrapped = getattr(value, "__wrapped__", None)
        instructions = dis.get_instructions(wrapped) if wrapped else ()
        return any("SUBSCR" in each.opname or each.argrepr == "[]" for each in instructions)
    return value_class.__name__ in _PRECOMPILED_CLASS_NAMES or any(value is other for other in _RAW_MEMORY_FUNCTIONS)
