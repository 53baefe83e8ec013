"""Compiles users' functions, and the helpers that they call, from copies: the originals stay plain Python."""

import builtins
import contextlib
import dis
import numbers
import warnings
from collections.abc import Iterator, Mapping, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from widestep._user.api.references import (
    attributes_read,
    closure_read,
    globals_read,
    is_users_function,
    plain_function,
    values_used,
)
from widestep._user.api.task import Task, functions_of, is_typed, title
from widestep._user.dialect import UnknownNumba, rng_methods  # noqa: F401  # which registers them
from widestep._user.dialect.code import INLINED, Refusal
from widestep._user.dialect.messages import explain, fault_of_ours
from widestep._user.dialect.pipeline import Pipeline, TypedPipeline
from widestep._user.dialect.read_only import GlobalRecords
from widestep._user.dialect.substitutes import SUBSTITUTES

_UNCHECKED = (np.lib.stride_tricks.as_strided, numba.carray, numba.farray)
_COMPILED_ELSEWHERE = ("_Intrinsic", "JitClassType", "GUFunc")  # by the names of their classes
_SETTINGS = {"BOUNDSCHECK": 1, "FULL_TRACEBACKS": 0, "DEBUGINFO_DEFAULT": 0, "JIT_COVERAGE": 0, "LOOP_VECTORIZE": 1}
_PRINT = print


@contextlib.contextmanager
def _print_that_numba_knows() -> Iterator[None]:
    """Ray replaces `print` once a worker has written a line, and Numba can then compile no call of it."""
    current, builtins.print = print, _PRINT
    try:
        yield
    finally:
        builtins.print = current


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """In place of what NUMBA_BOUNDSCHECK and its kin ask of the user's other code. Hold the compiler's lock."""
    numba.config.reload_config()
    earlier = {name: value for name, value in vars(numba.config).items() if name in _SETTINGS}
    vars(numba.config).update(_SETTINGS)
    try:
        yield
    finally:
        vars(numba.config).update(earlier)


def _is_unchecked(value: Any) -> bool:
    """Whether it can read memory with no check that we could add."""
    if type(value).__module__.startswith("numba.") and type(value).__name__ in ("DUFunc", "CFunc"):
        inner = getattr(value, "__wrapped__", None)
        steps = dis.get_instructions(inner) if inner else ()
        return any("SUBSCR" in step.opname or step.argrepr == "[]" for step in steps)
    return any(value is other for other in _UNCHECKED)


class Copier:
    """Makes Numba dispatchers whose globals and closures hold only what Numba can use."""

    def __init__(self, is_typed: bool) -> None:
        self._is_typed = is_typed  # the tuple form has always taken what we cannot check, so it only warns
        self._dispatchers: dict[FunctionType, Any] = {}

    @property
    def files(self) -> set[str]:
        return {function.__code__.co_filename for function in self._dispatchers}

    def dispatcher(self, function: FunctionType) -> Any:
        if function not in self._dispatchers:
            self._dispatchers[function] = None
            pipeline = TypedPipeline if self._is_typed else Pipeline
            self._dispatchers[function] = numba.njit(self._copy(function), pipeline_class=pipeline, **INLINED)
        if self._dispatchers[function] is None:  # compiled code has no guard against overflowing the stack
            raise Refusal(f"{function.__name__} is recursive; write it as a loop")
        return self._dispatchers[function]

    def _copy(self, function: FunctionType) -> FunctionType:
        code, closure = function.__code__, closure_read(function)
        if unset := [name for name in code.co_freevars if name not in closure]:
            raise Refusal(f"{function.__name__} uses {unset[0]}, which has no value yet")
        for value, where in values_used(function):
            if _is_unchecked(value) or type(value).__name__ in _COMPILED_ELSEWHERE:
                name = getattr(value, "__name__", value)
                words = f"nothing can check the indices within {name}; write it as a plain function{where}"
                if self._is_typed:
                    raise Refusal(words)
                warnings.warn(words, stacklevel=2)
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
        if isinstance(value, np.ndarray) and value.dtype.names:
            return value.copy("C").view(GlobalRecords)
        return value.copy() if isinstance(value, np.ndarray) else value  # Numba copies only small ones

    def _is_open(self, value: Any) -> bool:
        value = plain_function(value)
        return is_users_function(value) and self._dispatchers.get(value, True) is None


def compile_functions(task: Task, kinds: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """Numba's compile result for each function, by role, given the types of its arguments."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError(f"{task.id} cannot be compiled while NUMBA_DISABLE_JIT is set")
    copier, compiled = Copier(is_typed(task)), {}
    for role, function in functions_of(task).items():
        try:
            dispatcher = copier.dispatcher(function)
            _, arguments = dispatcher.fold_argument_types(tuple(kinds[role]), {})
            with _print_that_numba_knows():
                dispatcher.compile(tuple(arguments))
        except Exception as error:  # Numba reports unsupported code with exceptions of many types
            if fault := fault_of_ours(error):
                raise UnknownNumba(fault) from error
            cause = explain(task, error, copier.files)
            raise TypeError(f"{title(task, role)} cannot be compiled: {cause}") from None
        compiled[role] = dispatcher.overloads[tuple(arguments)]
    return compiled
