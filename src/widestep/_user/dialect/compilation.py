"""Compiles each of a task's functions. This is the entry point of the package."""

import builtins
import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numba
from numba import types
from numba.core.compiler import CompileResult
from numba.core.errors import NumbaExperimentalFeatureWarning

from widestep._user.api.task import Task, function_label, functions_of, is_typed
from widestep._user.dialect import rng_methods  # noqa: F401  # Importing it registers the methods with Numba.
from widestep._user.dialect.compile_errors import explain
from widestep._user.dialect.dispatchers import DispatcherFactory
from widestep._user.dialect.numba_version import UnknownNumba, is_numba_mismatch

_SETTINGS = {"BOUNDSCHECK": 1, "FULL_TRACEBACKS": 0, "DEBUGINFO_DEFAULT": 0, "JIT_COVERAGE": 0, "LOOP_VECTORIZE": 1}
_ORIGINAL_PRINT = print


def compile_functions(task: Task, argument_types: Mapping[str, Sequence[types.Type]]) -> dict[str, CompileResult]:
    """Compile each of the task's functions for the given argument types. Both mappings are by role, such as "step".

    Raises:
        TypeError: If a function cannot be compiled. The message gives the cause and the user's line.
        RuntimeError: If NUMBA_DISABLE_JIT is set, or the installed Numba lacks something that we use.
    """
    if numba.config.DISABLE_JIT:
        raise RuntimeError(f"{task.id} cannot be compiled while NUMBA_DISABLE_JIT is set")
    factory, compiled = DispatcherFactory(is_typed(task), functions_of(task).values()), {}
    for role, function in functions_of(task).items():
        try:
            # Numba gives this warning for any tuple of functions, although `helpers.py` does without that feature.
            with _original_print(), warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):
                dispatcher = factory.dispatcher_for(function)
                _, with_defaults = dispatcher.fold_argument_types(tuple(argument_types[role]), {})
                dispatcher.compile(tuple(with_defaults))
        except Exception as error:  # Numba reports unsupported code with exceptions of many types.
            if is_numba_mismatch(error):
                raise UnknownNumba(error) from error
            cause = explain(task, error, factory.source_files)
            raise TypeError(f"{function_label(task, role)} cannot be compiled: {cause}") from None
        compiled[role] = dispatcher.overloads[tuple(with_defaults)]
    return compiled


@contextlib.contextmanager
def fixed_numba_settings() -> Iterator[None]:
    """Override settings such as NUMBA_BOUNDSCHECK for a while, so that a task compiles the same way everywhere.

    The settings are global, so the caller must hold Numba's compiler lock.
    """
    numba.config.reload_config()
    previous = {name: value for name, value in vars(numba.config).items() if name in _SETTINGS}
    vars(numba.config).update(_SETTINGS)
    try:
        yield
    finally:
        vars(numba.config).update(previous)


@contextlib.contextmanager
def _original_print() -> Iterator[None]:
    """Restore the built-in `print` for a while.

    Ray replaces `print` once a worker has written a line, and Numba cannot compile a call to the replacement.
    """
    current, builtins.print = print, _ORIGINAL_PRINT
    try:
        yield
    finally:
        builtins.print = current
