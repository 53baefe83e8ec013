"""Compiles users' functions, and the helpers that they call, from copies: the originals stay plain Python."""

import builtins
import contextlib
import numbers
import re
from collections.abc import Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from gymnasium.spaces import Discrete
from numba import types

from widestep._base.errors import suggestion
from widestep._user.compiler.rng import RNG
from widestep._user.compiler.substitutes import INLINED, SUBSTITUTES
from widestep._user.plain import params_class
from widestep._user.references import attributes_read, closure_read, globals_read, is_users_function, plain_function
from widestep._user.task import ARGUMENTS, Task, functions_of, title

_PRINT = print


@contextlib.contextmanager
def _print_that_numba_knows() -> Iterator[None]:
    """Ray replaces `print` once a worker has written a line, and Numba can then compile no call of it."""
    current, builtins.print = print, _PRINT
    try:
        yield
    finally:
        builtins.print = current


class Copier:
    """Makes Numba dispatchers whose globals and closures hold only what Numba can use."""

    def __init__(self) -> None:
        self._dispatchers: dict[FunctionType, Any] = {}

    def dispatcher(self, function: FunctionType) -> Any:
        if function not in self._dispatchers:
            self._dispatchers[function] = None
            self._dispatchers[function] = numba.njit(self._copy(function), boundscheck=True, **INLINED)
        if self._dispatchers[function] is None:  # compiled code has no guard against overflowing the stack
            raise TypeError(f"{function.__name__} is recursive; write it as a loop")
        return self._dispatchers[function]

    def _copy(self, function: FunctionType) -> FunctionType:
        code, closure = function.__code__, closure_read(function)
        if unset := [name for name in code.co_freevars if name not in closure]:
            raise TypeError(f"{function.__name__} uses {unset[0]}, which has no value yet")
        namespace = {name: self._usable(value, function) for name, value in globals_read(function).items()}
        cells = tuple(CellType(self._usable(value, function)) for value in closure.values())
        defaults = tuple(self._usable(value, function) for value in function.__defaults__ or ())
        copy = FunctionType(code, {"__name__": __name__, **namespace}, function.__name__, defaults or None, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def _usable(self, value: Any, reader: FunctionType, within: tuple[ModuleType, ...] = ()) -> Any:
        if id(value) in SUBSTITUTES:
            return SUBSTITUTES[id(value)]
        value = plain_function(value)
        if is_users_function(value):
            return self.dispatcher(value)
        if isinstance(value, ModuleType) and value not in within:
            # A name may be meant for another object, as `step` in `p.step`, so a module's attribute may be the reader.
            read = {name: item for name, item in attributes_read(reader, value).items() if not self._is_open(item)}
            module = ModuleType(value.__name__)
            vars(module).update({name: self._usable(item, reader, (*within, value)) for name, item in read.items()})
            return module
        if type(value) in (list, tuple):
            items = tuple(self._usable(item, reader, within) for item in value)
            if all(isinstance(item, numbers.Real) for item in items) and len(set(map(type, items))) > 1:
                whole = all(isinstance(item, numbers.Integral) for item in items)
                return tuple(map(int if whole else float, items))  # a variable can index only a tuple of one type
            return items
        return value.copy() if isinstance(value, np.ndarray) else value  # Numba copies only small ones

    def _is_open(self, value: Any) -> bool:
        value = plain_function(value)
        return is_users_function(value) and self._dispatchers.get(value, True) is None


def compile_functions(task: Task) -> dict[str, Any]:
    """Numba's compile result for each function, by role."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError(f"{task.id} cannot be compiled while NUMBA_DISABLE_JIT is set")
    space = task.action_space
    kinds = {
        "state": types.UniTuple(types.float64, len(task.state)),
        "action": types.int64 if isinstance(space, Discrete) else types.UniTuple(types.float64, space.shape[0]),
        "p": types.BaseTuple.from_types([types.float64] * len(task.params), params_class(task)),
        "rng": RNG,
    }
    copier, compiled = Copier(), {}
    for role, function in functions_of(task).items():
        try:
            dispatcher = copier.dispatcher(function)
            _, arguments = dispatcher.fold_argument_types(tuple(kinds[name] for name in ARGUMENTS[role]), {})
            with _print_that_numba_knows():
                dispatcher.compile(tuple(arguments))
        except Exception as error:  # Numba reports unsupported code with exceptions of many types
            raise TypeError(f"{title(task, role)} cannot be compiled: {_cause(task, error)}") from None
        compiled[role] = dispatcher.overloads[tuple(arguments)]
    return compiled


def _cause(task: Task, error: Exception) -> str:
    """Numba's message, which quotes the user's line, without its colours and its account of its own passes."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    text = re.sub(r"(?m)^\s*(Failed in nopython mode pipeline|During: Pass ).*\n?", "", text).strip()
    if unknown := re.match(r"Unknown attribute '(\w+)' of type (Params|rng)\b.*", text):
        name, is_rng = unknown[1], unknown[2] == "rng"
        owner, choices = ("rng has no method", RNG.methods) if is_rng else ("there is no parameter", task.params)
        return f"{owner} {name!r}; {suggestion(name, choices)}{text[unknown.end() :]}"
    if re.match(r"No implementation of function .*<built-in function .*\s+>>> \w+\(.*UniTuple\(float64", text):
        where = text[text.rfind('\nFile "') :] if '\nFile "' in text else ""
        return f"a tuple, such as the state or a Box action, cannot be changed or used as a number or an array{where}"
    return text or type(error).__name__
