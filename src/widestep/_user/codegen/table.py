"""The engine's table for a compiled task, with one set of the user's tables of data."""

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from widestep._native.task_table import TaskTable
from widestep._user.codegen.loops import ARGUMENTS
from widestep._user.dialect.code import BYTE, INT32, INT64

_serial_numbers = itertools.count()


def new_library(context: Any) -> tuple[Any, Any, str]:
    """With a module for it, and a prefix for its names: all compiled code shares one namespace."""
    prefix = f"widestep_task_{next(_serial_numbers)}_"
    return context.codegen().create_library(prefix), context.create_module(prefix), prefix


class Closures:
    """Functions for the engine, each of which calls one of the task's with `data` added: so new data needs no new
    compiling of the task. LLVM never frees code, so these are used again once their table is gone."""

    def __init__(self, context: Any, functions: Mapping[str, int], table_count: int) -> None:
        self.data = np.zeros((table_count, 2), np.uint64)
        with global_compiler_lock:
            self._library, module, prefix = new_library(context)
            for role, address in functions.items():
                given = [BYTE.as_pointer(), *ARGUMENTS[role]]
                function = ir.Function(module, ir.FunctionType(INT32, given), prefix + role)
                builder = ir.IRBuilder(function.append_basic_block())
                kind = ir.FunctionType(INT32, [*given, INT64.as_pointer()]).as_pointer()
                data = builder.inttoptr(INT64(self.data.ctypes.data), INT64.as_pointer())
                builder.ret(builder.call(builder.inttoptr(INT64(address), kind), [*function.args, data]))
            self._library.add_ir_module(module)
            self.functions = {role: self._library.get_pointer_to_function(prefix + role) for role in functions}


class Table:
    """Keeps the data alive. `unused` gets the closures back."""

    def __init__(self, closures: Closures, unused: list[Closures], data: Sequence[np.ndarray], **sizes: Any) -> None:
        for row, array in zip(closures.data, data, strict=True):
            row[:] = array.ctypes.data, len(array)
        functions = {"after_physics" if role == "step" else role: at for role, at in closures.functions.items()}
        self._data, self.struct = data, TaskTable(**sizes, **functions)
        weakref.finalize(self, unused.append, closures)
