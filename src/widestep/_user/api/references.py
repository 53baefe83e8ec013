"""What a function reads from outside itself: globals, closure, defaults, and through them other functions."""

import contextlib
import dis
import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from widestep._user.api.tables import digest

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba"}


def plain_function(value: Any) -> Any:
    """The function under `numba.njit`, or else the value itself."""
    return getattr(value, "py_func", value) if type(value).__module__.startswith("numba.") else value


def is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and (value.__module__ or "").partition(".")[0] not in _LIBRARIES


def place(file: str, line: int | None) -> str:
    """The end of a message, which shows a line of the user's as a traceback does."""
    source = linecache.getline(file, line or 0).strip()
    return f'\n  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def globals_read(function: FunctionType) -> dict[str, Any]:
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}


def attributes_read(function: FunctionType, module: ModuleType) -> dict[str, Any]:
    """Those of the module's attributes whose names the function uses."""
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    lazy = {"random", "fft"} if module is np else set()  # asking for any other missing name could warn or import
    return {name: getattr(module, name) for name in names if name in vars(module) or name in lazy}


def closure_read(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def values_used(function: FunctionType) -> Iterator[tuple[Any, str]]:
    """Each use of a global, of a variable of the closure, or of a module's attribute, with its `place`."""
    names = globals_read(function) | closure_read(function)
    for code in _codes(function.__code__):
        value: Any = None
        for step in dis.get_instructions(code):
            if step.opname == "EXTENDED_ARG":
                continue
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = plain_function(names.get(step.argval))
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                value = plain_function(attributes_read(function, value).get(step.argval))
            else:
                value = None
            if value is not None:
                yield value, place(code.co_filename, step.positions and step.positions.lineno)


def fingerprint(value: Any, reader: FunctionType | None = None, within: tuple[int, ...] = ()) -> Any:
    """Equal for two functions with the same code and constants, in whatever file or process they were defined."""
    value = plain_function(value)
    if id(value) in within:
        return within.index(id(value))

    def of(part: Any) -> Any:
        return fingerprint(part, value if isinstance(value, FunctionType) else reader, (*within, id(value)))

    if is_users_function(value):
        return of([value.__code__, value.__defaults__, value.__kwdefaults__, globals_read(value), closure_read(value)])
    if isinstance(value, CodeType):
        return of([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, ModuleType) and reader and value.__name__.partition(".")[0] not in _LIBRARIES:
        return of(attributes_read(reader, value))
    if isinstance(value, dict):
        return of(list(value.items()))
    if isinstance(value, tuple | list):
        return tuple(map(of, value))
    if isinstance(value, np.ndarray):
        return str(value.dtype), repr(value) if value.dtype.hasobject else digest(value)
    if isinstance(value, frozenset):
        return value
    return getattr(value, "__name__", None) or repr(value)
