"""Finds the values that a user's function reads from outside itself: globals, closure variables and modules."""

import contextlib
import dis
import enum
import linecache
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba"}
_MAX_NESTING = 4


def plain_function(value: Any) -> Any:
    """Return the Python function that a `numba.njit` decorator wraps. Any other value is returned as it is."""
    return getattr(value, "py_func", value) if type(value).__module__.startswith("numba.") else value


def is_users_module(name: str) -> bool:
    """Return True unless the module belongs to the standard library, NumPy or Numba."""
    return name.partition(".")[0] not in _LIBRARIES


def is_users_function(value: object) -> bool:
    """Return True for a Python function from outside the standard library, NumPy and Numba."""
    return isinstance(value, FunctionType) and is_users_module(value.__module__ or "")


def is_namespace(value: object) -> bool:
    """Return True for a user's class or object that a function can use only by reading its attributes."""
    kind = value if isinstance(value, type) else type(value)
    if issubclass(kind, enum.Enum | BaseException | tuple | int | float | str | np.ndarray | ModuleType):
        return False
    # A dataclass from `make_dataclass` may claim to belong to the standard library.
    is_users = is_users_module(kind.__module__) or kind is SimpleNamespace or hasattr(kind, "__dataclass_fields__")
    return is_users and (kind is value or not callable(value))


def is_nested_too_deep(value: object, parents: Iterable[object]) -> bool:
    """Return True for an object that was reached through several others of its class.

    A property such as `opposite` may return a new object each time, and so lead on for ever.
    """
    return is_namespace(value) and sum(type(parent) is type(value) for parent in parents) >= _MAX_NESTING


def data_attributes(namespace: object, names: Iterable[str]) -> dict[str, Any]:
    """Return the current value of each named attribute that the class or object has, other than its methods."""
    values = {}
    for name in sorted(names):
        # Names are matched without knowing whose attribute they are, so a property that fails may well be unused.
        with contextlib.suppress(Exception):
            values[name] = getattr(namespace, name)
    return {name: value for name, value in values.items() if isinstance(value, type) or not callable(value)}


def names_used(functions: Iterable[FunctionType]) -> set[str]:
    """Return the names of the attributes and globals in these functions, and in the helpers that they call."""
    return {name for code in _code_reached(functions) for name in code.co_names}


def strings_used(functions: Iterable[FunctionType]) -> set[str]:
    """Return the strings that are written out in these functions, and in the helpers that they call."""
    return {each for code in _code_reached(functions) for each in code.co_consts if isinstance(each, str)}


def _code_reached(functions: Iterable[FunctionType]) -> list[CodeType]:
    pending, seen = list(functions), set()
    while pending:
        if (function := pending.pop()) not in seen:
            seen.add(function)
            pending += [helper for value, _ in values_used(function) for helper in helpers_in(value)]
    return [code for function in seen for code in code_objects(function.__code__)]


def helpers_in(value: object) -> Iterator[FunctionType]:
    """Yield the value if it is one of the user's functions, or else those that it holds in lists, tuples and dicts."""
    pending, seen = [value], set()
    while pending:
        if is_users_function(item := plain_function(pending.pop())):
            yield item
        elif isinstance(item, list | tuple | dict | MappingProxyType) and id(item) not in seen:
            seen.add(id(item))
            pending += item if isinstance(item, list | tuple) else item.values()


def source_line(file: str, line: int | None) -> str:
    """Return an ending for a message that shows a line of the user's source, as a traceback does."""
    source = linecache.getline(file, line or 0).strip()
    return f'\n  File "{file}", line {line}' + (f"\n    {source}" if source else "")


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and then that of each function, lambda and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def globals_read(function: FunctionType) -> dict[str, Any]:
    """Return the current value of each global that the function reads, by name. Builtins are left out."""
    instructions = (
        instruction for code in code_objects(function.__code__) for instruction in dis.get_instructions(code)
    )
    names = {instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"}
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}


def attributes_read(function: FunctionType, module: ModuleType) -> dict[str, Any]:
    """Return those attributes of the module whose names appear in the function."""
    names = sorted({name for code in code_objects(function.__code__) for name in code.co_names})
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
    for code in code_objects(function.__code__):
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
