"""Defines the sequence of passes with which Numba compiles a user's function.

It is Numba's default sequence with some passes of ours, which rewrite statements. The pass that emits LLVM IR uses
`CheckedLower`.
"""

from numba.core.compiler import CompilerBase, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.typed_passes import NativeLowering, NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes, WithLifting

from widestep._user.dialect.calls import replace_array_calls
from widestep._user.dialect.generators import inline_generators
from widestep._user.dialect.lowering import IS_TYPED, CheckedLower
from widestep._user.dialect.rewrites import rewrite_statements
from widestep._user.dialect.tuples import keep_from_array_expressions
from widestep._user.dialect.variables import guard_unassigned_variables, refuse_rebound_output


class _Pass(FunctionPass):
    def __init__(self) -> None:  # Numba declares this method abstract.
        super().__init__()


@register_pass(mutates_CFG=True, analysis_only=False)
class _EarlyRewritePass(_Pass):
    _name = "widestep_early_rewrites"

    def run_pass(self, state: StateDict) -> bool:
        inline_generators(state.func_ir)
        replace_array_calls(state.func_ir)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _TypedRewritePass(_Pass):
    _name = "widestep_typed_rewrites"

    def run_pass(self, state: StateDict) -> bool:
        keep_from_array_expressions(state.func_ir, state.typemap)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _RewritePass(_Pass):
    _name = "widestep_rewrites"

    def run_pass(self, state: StateDict) -> bool:
        """Rewrite the function in place, and return True to tell Numba that it has changed."""
        function, is_typed = state.func_ir, state.metadata[IS_TYPED]
        rewrite_statements(function, is_typed)
        if is_typed:
            refuse_rebound_output(function)
        guard_unassigned_variables(function)
        function._definitions = build_definitions(function.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLoweringPass(NativeLowering):
    _name = "widestep_lowering"

    @property
    def lowering_class(self) -> type[CheckedLower]:
        return CheckedLower


class TuplePipeline(CompilerBase):
    """The compiler for the functions of a task whose state is a tuple."""

    is_typed = False

    def define_pipelines(self) -> list[PassManager]:
        self.state.metadata[IS_TYPED] = self.is_typed
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(_EarlyRewritePass, WithLifting)
        manager.add_pass_after(_RewritePass, InlineClosureLikes)
        manager.add_pass_after(_TypedRewritePass, NopythonTypeInference)
        index = [pass_class for pass_class, _ in manager.passes].index(NativeLowering)
        manager.passes[index] = _CheckedLoweringPass, "lowering, with checks"
        manager.finalize()
        return [manager]


class TypedPipeline(TuplePipeline):
    """The compiler for the functions of a task with typed state. Numba takes a class, so the flag needs a subclass."""

    is_typed = True
