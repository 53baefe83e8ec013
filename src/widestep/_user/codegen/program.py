"""Compiles a task, and keeps alive all that its code points to."""

import re
from collections.abc import Sequence

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from widestep._native.task_table import SHAPE_FLOATS
from widestep._user.api.layout import fields_of
from widestep._user.api.results import WrongResult, result_form
from widestep._user.api.task import Task, is_typed, title
from widestep._user.api.trial import try_out
from widestep._user.codegen.calls import Call
from widestep._user.codegen.failures import exception_for
from widestep._user.codegen.loops import Loops
from widestep._user.codegen.nan_warning import NanWarning
from widestep._user.codegen.table import Closures, Table, new_library
from widestep._user.codegen.tuple_form import TupleForm
from widestep._user.codegen.typed_form import TypedForm
from widestep._user.dialect.functions import compile_functions, own_settings

_QUICK_COST, _LEAST_OTHER_COST = 4, 20  # nanoseconds for a step, at a guess
_MAX_QUICK_NUMBERS = 64  # of state; beyond that, vectorising takes long and gains little
_SIGNS_OF_SLOW_CODE = re.compile(r"@widestep_poll_block|@NRT_|@numba\.dynamic|@\.const\.array")


class Program:
    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, fields_of(task)
        self._form = TypedForm(task) if is_typed(task) else TupleForm(task)
        self.nan_warning = None if is_typed(task) else NanWarning(task)
        with global_compiler_lock, own_settings():
            self._compiled = compile_functions(task, self._form.kinds)
        self._context = self._compiled["step"].target_context
        self._trial, self._quick = try_out(task), self._is_quick()
        self._shape_count = self._count_shapes()
        with global_compiler_lock, own_settings():
            self._functions = self._link()
        self._unused: list[Closures] = []

    def table(self, data: Sequence[np.ndarray]) -> Table:
        try:
            closures = self._unused.pop()
        except IndexError:
            closures = Closures(self._context, self._functions, len(data))
        size = self._fields.state.nbytes + self._fields.observations.nbytes
        return Table(
            closures,
            self._unused,
            data,
            fields=self._fields,
            param_count=len(self._task.params),
            shape_count=self._shape_count,
            step_cost=_QUICK_COST if self._quick else _LEAST_OTHER_COST + size // 8,
        )

    def failure(self, env: int, cause: int) -> Exception:
        return exception_for(self._task, env, cause)

    def _is_quick(self) -> bool:
        """Whether it is arithmetic on a few numbers, with no long loop and no array."""
        if is_typed(self._task) or self._task.tables or self._fields.state.size > _MAX_QUICK_NUMBERS:
            return False
        return not any(_SIGNS_OF_SLOW_CODE.search(each.library.get_llvm_str()) for each in self._compiled.values())

    def _count_shapes(self) -> int:
        if "draw" not in self._compiled:
            return 0
        if self._trial.picture_size is not None:
            return self._trial.picture_size // SHAPE_FLOATS
        if isinstance(kind := self._compiled["draw"].signature.return_type, types.BaseTuple):
            return len(kind)
        raise ValueError(f"{title(self._task, 'draw')} raises for a first state, so its shapes cannot be counted")

    def _link(self) -> dict[str, int]:
        """The address of each of the table's functions, with the user's inlined into them."""
        self.library, module, prefix = new_library(self._context)
        self.library.add_linking_library(rtsys.library)
        calls = {}
        with self._context.push_code_library(self.library):
            for role, compiled in self._compiled.items():
                self.library.add_linking_library(compiled.library)
                kind = compiled.signature.return_type
                length = self._shape_count if role == "draw" else len(kind) if isinstance(kind, types.BaseTuple) else 0
                try:
                    calls[role] = Call(module, role, compiled, result_form(self._task, role, length))
                except WrongResult as error:
                    raise WrongResult(f"in what {title(self._task, role)} returns, {error}") from None
            self._form.context, self._form.calls = self._context, calls
            loops = Loops(self._task, self._form, self._trial, self._quick, self.nan_warning, module, prefix)
        self.library.add_ir_module(module)
        return {role: self.library.get_pointer_to_function(prefix + role) for role in loops.roles}
