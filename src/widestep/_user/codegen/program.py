"""Compiles a whole task. This is the entry point of the package."""

import itertools
import re

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from widestep._native.task_table import SHAPE_FLOATS
from widestep._user.api.dry_run import do_dry_run
from widestep._user.api.engine_fields import fields_of
from widestep._user.api.result_forms import WrongResult, result_form
from widestep._user.api.task import Task, function_label, is_typed, robot_of
from widestep._user.codegen.adapter import TaskAdapter
from widestep._user.codegen.calls import FunctionCaller
from widestep._user.codegen.failures import exception_for
from widestep._user.codegen.loops import BlockLoops
from widestep._user.codegen.nan_warning import NanWarning
from widestep._user.codegen.robot_adapter import RobotAdapter
from widestep._user.codegen.tuple_adapter import TupleAdapter
from widestep._user.codegen.typed_adapter import TypedAdapter
from widestep._user.dialect.compilation import compile_functions, fixed_numba_settings

# These are guesses at the nanoseconds that a step of one env takes. They decide how finely threads share the work.
_VECTORISED_STEP_COST, _MIN_SCALAR_STEP_COST = 4, 20

# With more state variables than this, vectorising takes long to compile and gains little.
_MAX_VECTORISED_STATE_SIZE = 64

# In LLVM IR, these symbols show a loop that polls, an allocation by Numba's runtime, or a global array.
_SIGNS_OF_SLOW_CODE = re.compile(r"@widestep_poll_block|@NRT_|@numba\.dynamic|@\.const\.array")

# All compiled code shares one namespace, so each task's functions get a prefix with a number of its own.
_serial_numbers = itertools.count()


def _adapter_for(task: Task) -> TaskAdapter:
    if robot := robot_of(task):
        return RobotAdapter(task, robot)
    return TypedAdapter(task) if is_typed(task) else TupleAdapter(task)


class Program:
    """A task's machine code, together with everything that the code points to. Creating it compiles the task.

    Attributes:
        addresses: The addresses of the task table's functions, as keywords for `TaskTable`.
        shape_count: The number of shapes that the task's `draw` returns.
        step_cost: An estimate of the nanoseconds that the functions take in a step of one env.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, fields_of(task)
        self._adapter = _adapter_for(task)
        self.nan_warning = None if is_typed(task) else NanWarning(task)
        with global_compiler_lock, fixed_numba_settings():
            self._compiled = compile_functions(task, self._adapter.argument_types)
        self._context = self._compiled["step"].target_context
        self._dry_run, self._is_vectorisable = do_dry_run(task), self._can_vectorise()
        self.shape_count = self._count_shapes()
        with global_compiler_lock, fixed_numba_settings():
            self.addresses = self._link()
        size = self._fields.state.nbytes + self._fields.observations.nbytes
        self.step_cost = _VECTORISED_STEP_COST if self._is_vectorisable else _MIN_SCALAR_STEP_COST + size // 8

    def failure(self, env: int, cause: int) -> Exception:
        """Return the exception to raise for a failure that the engine reports."""
        return exception_for(self._task, env, cause)

    def _can_vectorise(self) -> bool:
        """Return True if the task is plain arithmetic on a small tuple state, with no long loop and no array."""
        if is_typed(self._task) or self._task.tables or self._fields.state.size > _MAX_VECTORISED_STATE_SIZE:
            return False
        return not any(_SIGNS_OF_SLOW_CODE.search(each.library.get_llvm_str()) for each in self._compiled.values())

    def _count_shapes(self) -> int:
        """Return the number of shapes that `draw` returns, from the dry run or else from its return type."""
        if "draw" not in self._compiled:
            return 0
        if self._dry_run.picture_size is not None:
            return self._dry_run.picture_size // SHAPE_FLOATS
        if isinstance(return_type := self._compiled["draw"].signature.return_type, types.BaseTuple):
            return len(return_type)
        raise ValueError(
            f"{function_label(self._task, 'draw')} raises for a first state, so its shapes cannot be counted"
        )

    def _link(self) -> dict[str, int]:
        """Generate the table's functions, link the user's functions into them, and return their addresses."""
        prefix = f"widestep_task_{next(_serial_numbers)}_"
        self.library, module = self._context.codegen().create_library(prefix), self._context.create_module(prefix)
        self.library.add_linking_library(rtsys.library)
        callers = {}
        with self._context.push_code_library(self.library):
            for role, compiled in self._compiled.items():
                self.library.add_linking_library(compiled.library)
                return_type = compiled.signature.return_type
                tuple_length = len(return_type) if isinstance(return_type, types.BaseTuple) else 0
                expected = result_form(self._task, role, self.shape_count if role == "draw" else tuple_length)
                try:
                    callers[role] = FunctionCaller(module, role, compiled, expected)
                except WrongResult as error:
                    raise WrongResult(f"in what {function_label(self._task, role)} returns, {error}") from None
            self._adapter.bind(self._context, callers)
            loops = BlockLoops(
                self._task, self._adapter, self._dry_run, self._is_vectorisable, self.nan_warning, module, prefix
            )
        self.library.add_ir_module(module)
        return {name: self.library.get_pointer_to_function(prefix + name) for name in loops.names}
