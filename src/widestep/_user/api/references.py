"""Finds the values that a user's function reads from outside itself: globals, closure variables and modules."""

import contextlib
import dis
import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba"}


def plain_function(value: Any) -> Any:
    """Return the Python function that a `numba.njit` decorator wraps. Any other value is returned as it is."""
    return getattr(value, "py_func", value) if type(value).__module__.startswith("numba.") else value


def is_users_module(name: str) -> bool:
    """Return True unless the module belongs to the standard library, NumPy or Numba."""
    return name.partition(".")[0] not in _LIBRARIES


def is_users_function(value: object) -> bool:
    """Return True for a Python function from outside the standard library, NumPy and Numba."""
    return isinstance(value, FunctionType) and is_users_module(value.__module__ or "")


def source_line(file: str, line: int | None) -> str:
    """Return an ending for a message that shows a line of the user's source, as a traceback does."""
    source = linecache.getline(file, line or 0).strip()
    return f'\n  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and then that of each function, lambda and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def globals_read(function: FunctionType) -> dict[str, Any]:
    """Return the current value of each global that the function reads, by name. Builtins are left out."""
    instructions = (
        instruction for code in _code_objects(function.__code__) for instruction in dis.get_instructions(code)
    )
    names = {instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"}
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}


def attributes_read(function: FunctionType, module: ModuleType) -> dict[str, Any]:
    """Return those attributes of the module whose names appear in the function."""
    names = sorted({name for code in _code_objects(function.__code__) for name in code.co_names})
    # NumPy imports these two on first use. Asking a module for any other name that it lacks could warn or import.
    lazy = {"random", "fft"} if module is np else set()
    return {name: getattr(module, name) for name in names if name in vars(module) or name in lazy}


def closure_read(function: FunctionType) -> dict[str, Any]:
    """Return the current value of each variable that the function takes from an enclosing function, by name."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has not been assigned yet.
            values[name] = cell.cell_contents
    return values


def values_used(function: FunctionType) -> Iterator[tuple[Any, str]]:
    """Yield the value and the source line of each use of a global, a closure variable or a module's attribute."""
    names = globals_read(function) | closure_read(function)
    for code in _code_objects(function.__code__):
        value: Any = None
        for instruction in dis.get_instructions(code):
            if instruction.opname == "EXTENDED_ARG":
                continue
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = plain_function(names.get(instruction.argval))
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                value = plain_function(attributes_read(function, value).get(instruction.argval))
            else:
                value = None
            if value is not None:
                yield value, source_line(code.co_filename, instruction.positions and instruction.positions.lineno)
