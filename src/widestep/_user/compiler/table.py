"""Builds a task's table, and keeps alive all that it points to."""

import itertools
from typing import Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from widestep._native.engine import SHAPE_FLOATS, TaskTable
from widestep._tasks.fields import Fields
from widestep._user.compiler.calls import Call
from widestep._user.compiler.failures import exception_for
from widestep._user.compiler.functions import compile_functions
from widestep._user.compiler.loops import Loops
from widestep._user.plain import Trial, WrongResult, try_out
from widestep._user.results import result_form
from widestep._user.task import Task, title

_STEP_COST = 4  # nanoseconds, at a guess
_serial_numbers = itertools.count()  # all compiled code shares one namespace


class Table:
    def __init__(self, task: Task, fields: Fields) -> None:
        self._task, self._compiled = task, compile_functions(task)
        trial = try_out(task)
        shape_count = self._shape_count(trial)
        with global_compiler_lock:
            functions = self._link(trial, shape_count)
        self._struct = TaskTable(
            fields, param_count=len(task.params), shape_count=shape_count, step_cost=_STEP_COST, **functions
        )
        self.address = self._struct.address

    def failure(self, env: int, cause: int) -> Exception:
        return exception_for(self._task, env, cause)

    def _shape_count(self, trial: Trial) -> int:
        if "draw" not in self._compiled:
            return 0
        if trial.picture_size is not None:
            return trial.picture_size // SHAPE_FLOATS
        if isinstance(kind := self._compiled["draw"].signature.return_type, types.BaseTuple):
            return len(kind)
        raise ValueError(f"{title(self._task, 'draw')} raises for a first state, so its shapes cannot be counted")

    def _link(self, trial: Trial, shape_count: int) -> dict[str, Any]:
        """The address of each of the table's functions, with the user's inlined into them."""
        context, prefix = self._compiled["step"].target_context, f"widestep_task_{next(_serial_numbers)}_"
        self.library = library = context.codegen().create_library(prefix)
        module, calls = context.create_module(prefix), {}
        library.add_linking_library(rtsys.library)
        with context.push_code_library(library):
            for role, compiled in self._compiled.items():
                library.add_linking_library(compiled.library)
                try:
                    calls[role] = Call(module, role, compiled, result_form(self._task, role, shape_count))
                except WrongResult as error:
                    raise WrongResult(f"in what {title(self._task, role)} returns, {error}") from None
            Loops(self._task, trial, module, calls, prefix)
        library.add_ir_module(module)
        return {role: library.get_pointer_to_function(prefix + role) for role in calls}
