"""Numba's passes as they run on users' functions, with a few rewrites before types are known."""

import dis
import operator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.analysis import compute_use_defs
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineClosureLikes

from widestep._user.api.references import place
from widestep._user.dialect.algebra import matmul
from widestep._user.dialect.arithmetic import as_signed
from widestep._user.dialect.code import Refusal
from widestep._user.dialect.lowering import IN_PLACE, IS_TYPED, CheckedLower
from widestep._user.dialect.stores import as_operand
from widestep._user.dialect.substitutes import as_float, clip, require_assigned

_JOINERS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")  # Numba's take only tuples
_DTYPES = {"int": np.int64, "float": np.float64, "bool": np.bool_}
_METHODS: dict[tuple[str | None, int], Any] = {("dot", 1): matmul, ("clip", 2): clip}  # by name and arguments
_OPERATIONS = ("binop", "inplace_binop", "unary")
_ARITHMETIC = {*IN_PLACE, *IN_PLACE.values(), operator.neg, operator.invert}


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrites(FunctionPass):
    _name = "widestep_rewrites"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        for block in function.blocks.values():
            for step in list(block.body):
                rewriter = _Rewriter(function, block, step)
                if isinstance(step, ir.SetItem):
                    rewriter.index_by_array(step)
                elif isinstance(step, ir.Assign) and isinstance(step.value, ir.Expr):
                    rewriter.rewrite()
                    if state.metadata[IS_TYPED]:
                        rewriter.make_signed()
        if state.metadata[IS_TYPED]:
            _refuse_lost_output(function)
        _guard_unassigned(function)
        function._definitions = build_definitions(function.blocks)
        return True


def _refuse_lost_output(function: Any) -> None:
    """`out = ...` would leave the observation at zeros, and nothing else would show that."""
    steps = [step for block in function.blocks.values() for step in block.body]
    stores = [step for step in steps if isinstance(step, ir.Assign) and step.target.unversioned_name == "out"]
    uses = sum(variable.unversioned_name == "out" for step in steps for variable in step.list_vars())
    if "out" in function.arg_names and uses == len(stores) > 1:  # the argument itself is one
        where = place(stores[-1].loc.filename, stores[-1].loc.line)
        raise Refusal(f"this gives the name out to something else, and fills nothing in; write out[:] = ...{where}")


def _read_before_assigned(blocks: Any) -> set[str]:
    """On some path from the function's start."""
    live, assigned = compute_use_defs(blocks)
    total = -1
    while total != (total := sum(map(len, live.values()))):
        for label in sorted(blocks, reverse=True):
            for successor in blocks[label].terminator.get_targets():
                live[label] |= live[successor] - assigned[label]
    return live[min(blocks)]


def _guard_unassigned(function: Any) -> None:
    """Numba reads a variable that has no value yet as zero. Give each that might be so a flag, which its uses check."""
    blocks, entry = function.blocks, function.blocks[min(function.blocks)]
    code = function.func_id.code
    # From Python 3.12 on, a comprehension saves any outer variable that has its own's name, with a value or not.
    saved = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_FAST_AND_CLEAR"}
    doubtful = _read_before_assigned(blocks) & {*code.co_varnames, *code.co_cellvars} - saved
    flags = {name: entry.scope.redefine("$assigned", entry.loc) for name in sorted(doubtful)}
    for block in blocks.values():
        for step in list(block.body):
            target = step.target.name if isinstance(step, ir.Assign) else None
            source = step.value if target else step
            read = [source] if isinstance(source, ir.Var) else getattr(source, "list_vars", list)()
            for name in sorted({variable.name for variable in read} & flags.keys()):
                _Rewriter(function, block, step).require(flags[name], name)
            if target in flags:
                block.insert_after(ir.Assign(ir.Const(True, step.loc), flags[target], step.loc), step)
    for flag in flags.values():
        entry.prepend(ir.Assign(ir.Const(False, entry.loc), flag, entry.loc))


class _Rewriter:
    """Changes one statement, and puts what that needs before it."""

    def __init__(self, function: Any, block: Any, step: Any) -> None:
        self._function, self._block, self._step = function, block, step

    def rewrite(self) -> None:
        expr = self._step.value
        if expr.op == "binop" and expr.fn is operator.matmul:
            self._step.value = self._call(matmul, expr.lhs, expr.rhs)
        elif expr.op == "binop" and expr.fn is operator.pow and self._is_negative(expr.rhs):
            expr.lhs = self._variable(self._call(as_float, expr.lhs))
        elif expr.op == "call" and len(expr.args) == 2 and self._callee(expr) == "pow":
            if self._is_negative(expr.args[1]):
                expr.args = [self._variable(self._call(as_float, expr.args[0])), expr.args[1]]
        elif expr.op == "call" and expr.args and self._callee(expr) in _JOINERS:
            self._join_a_tuple(expr)
        elif expr.op == "inplace_binop":
            expr.rhs = self._variable(self._call(as_operand, expr.lhs, expr.rhs))
        elif expr.op == "getitem":
            self.index_by_array(expr)
        elif expr.op == "call" and (method := _METHODS.get((self._callee(expr), len(expr.args)))) and not expr.kws:
            if owner := self._owner(expr):
                self._step.value = self._call(method, owner, *expr.args)
        elif expr.op == "call" and self._callee(expr) not in ("isinstance", "map"):
            expr.args = [self._as_dtype(variable) for variable in expr.args]
            expr.kws = [(name, self._as_dtype(variable)) for name, variable in expr.kws]

    def index_by_array(self, access: Any) -> None:
        if getattr(self._definition(access.index), "op", None) == "build_list":
            access.index = self._variable(self._call(np.array, access.index))

    def make_signed(self) -> None:
        """An operator's result is signed already, and a call around it would keep arrays' operators from fusing."""
        expr = self._step.value
        if expr.op in _OPERATIONS and expr.fn in _ARITHMETIC:
            side = "value" if expr.op == "unary" else "lhs"
            found = self._definition(operand := getattr(expr, side))
            if not (isinstance(found, ir.Const) or getattr(found, "op", None) in _OPERATIONS):
                setattr(expr, side, self._variable(self._call(as_signed, operand)))

    def require(self, flag: Any, name: str) -> None:
        self._variable(self._call(require_assigned, flag, self._variable(ir.Const(name, self._step.loc))))

    def _as_dtype(self, variable: Any) -> Any:
        """Numba takes only NumPy's own types for `dtype=int`."""
        found = self._definition(variable)
        if isinstance(found, ir.Global) and found.name in _DTYPES and isinstance(found.value, type):
            return self._variable(ir.Global(found.name, _DTYPES[found.name], self._step.loc))
        return variable

    def _join_a_tuple(self, call: Any) -> None:
        if self._is_written_out(call.args[0]):
            parts = self._definition(call.args[0])
            items = [self._variable(self._call(np.array, v)) if self._is_written_out(v) else v for v in parts.items]
            if parts.op == "build_list":  # which could not be typed, if its arrays differ
                parts.op = "build_tuple"
            call.args = [self._variable(ir.Expr.build_tuple(items, call.loc)), *call.args[1:]]

    def _definition(self, variable: Any) -> Any:
        return guard(get_definition, self._function, variable)

    def _is_written_out(self, variable: Any) -> bool:
        return variable.is_temp and getattr(self._definition(variable), "op", None) in ("build_list", "build_tuple")

    def _callee(self, call: Any) -> str | None:
        """The name of a method or a library's function. A user's own may have any name, and gets None."""
        found = self._definition(call.func)
        if getattr(found, "op", None) == "getattr":
            name, value = found.attr, getattr(self._module(found.value), found.attr, None)
        elif isinstance(found, ir.Global | ir.FreeVar):
            name, value = found.name, found.value
        else:
            return None
        return None if isinstance(value, Dispatcher) else name

    def _owner(self, call: Any) -> Any:
        """The variable whose method is called, if it is a method."""
        found = self._definition(call.func)
        return found.value if getattr(found, "op", None) == "getattr" and not self._module(found.value) else None

    def _module(self, variable: Any) -> ModuleType | None:
        found = self._definition(variable)
        value = found.value if isinstance(found, ir.Global | ir.FreeVar) else None
        return value if isinstance(value, ModuleType) else None

    def _is_negative(self, variable: Any) -> bool:
        found = self._definition(variable)
        if isinstance(found, ir.Const | ir.Global | ir.FreeVar):
            return isinstance(found.value, int) and found.value < 0
        return getattr(found, "op", None) == "unary" and found.fn is operator.neg

    def _variable(self, value: Any) -> Any:
        variable = self._block.scope.redefine("$rewritten", self._step.loc)
        position = next(k for k, step in enumerate(self._block.body) if step is self._step)
        self._block.body.insert(position, ir.Assign(value, variable, self._step.loc))
        return variable

    def _call(self, function: Any, *arguments: Any) -> Any:
        callee = self._variable(ir.Global(function.__name__, function, self._step.loc))
        return ir.Expr.call(callee, list(arguments), (), self._step.loc)


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(NativeLowering):
    _name = "widestep_lowering"

    @property
    def lowering_class(self) -> Any:
        return CheckedLower


class Pipeline(CompilerBase):
    is_typed = False

    def define_pipelines(self) -> list[Any]:
        self.state.metadata[IS_TYPED] = self.is_typed
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(_Rewrites, InlineClosureLikes)
        index = [kind for kind, _ in manager.passes].index(NativeLowering)
        manager.passes[index] = _CheckedLowering, "lowering, with checks"
        manager.finalize()
        return [manager]


class TypedPipeline(Pipeline):
    is_typed = True
