"""Turns each generator expression into a loop within the function that has it, since Numba compiles none.

A generator expression is a nested function that yields. We inline that function, and replace its `yield` by what the
caller does with each item. So `sum` allocates nothing, and `any`, `all` and `next` stop early, as they do in Python.
Any other caller is given a list.
"""

import operator
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from numba import types
from numba.core import inline_closurecall, ir_utils
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler import run_frontend
from numba.core.ir_utils import build_definitions, get_definition, guard, next_label
from numba.extending import overload

from widestep._user.api.references import code_objects, source_line
from widestep._user.dialect.compile_errors import UnsupportedCode
from widestep._user.dialect.conversions import first
from widestep._user.dialect.jit_options import INLINED
from widestep._user.dialect.statements import StatementInserter, redefine

_GENERATOR_NAME = "<genexpr>"


def inline_generators(function: numba_ir.FunctionIR) -> None:
    """Replace the function's generator expressions by loops, in place."""
    while found := _next_call(function):
        block, statement, callee = found
        consumer = _consumer(function, statement) if callee.code.co_name == _GENERATOR_NAME else None
        inlined = _inline(function, block, statement, callee)
        if statement.value.func.is_temp:  # Numba would otherwise try to compile the function that is now unused.
            redefine(function, statement.value.func, numba_ir.Const(None, statement.loc))
        if consumer:
            _Loop(function, statement.target, consumer).replace_yield(block, inlined)
            # `next` never resumes its generator.
            reached = compute_cfg_from_blocks(function.blocks).nodes()
            function.blocks = {label: each for label, each in function.blocks.items() if label in reached}
        function._definitions = build_definitions(function.blocks)


def _inline(
    function: numba_ir.FunctionIR, block: numba_ir.Block, call: numba_ir.Assign, callee: numba_ir.Expr
) -> list[numba_ir.Block]:
    """Replace the call by the blocks of a nested function, and return those.

    Numba's own inliner cannot do this, as it refuses a function with a generator in it.
    """
    cells = tuple(CellType(None) for _ in callee.code.co_freevars)
    blocks = run_frontend(FunctionType(callee.code, function.func_id.func.__globals__, closure=cells)).blocks
    ir_utils.remove_dels(blocks)
    offset = max(next_label(), *function.blocks) + 1
    blocks = ir_utils.add_offset_to_labels(blocks, offset)
    ir_utils._the_max_label.update(max(blocks))
    variables = blocks[min(blocks)].scope.localvars._con
    renamed = {name: block.scope.redefine(f"{name.replace('.', '_')}_{offset}", call.loc) for name in variables}
    ir_utils.replace_vars(blocks, renamed)
    if cells:
        inline_closurecall._replace_freevars(blocks, function.get_definition(callee.closure).items)
    inline_closurecall._replace_args_with(
        blocks, inline_closurecall._get_callee_args(call.value, callee, call.loc, function)
    )
    after = _split(function, block, call)
    del function.blocks[after].body[0]
    block.body[-1] = numba_ir.Jump(min(blocks), call.loc)
    inline_closurecall._replace_returns(blocks, call.target, after)
    for each in blocks.values():
        each.scope = block.scope
    function.blocks.update(blocks)
    return list(blocks.values())


def _add_block(function: numba_ir.FunctionIR, statements: list[numba_ir.Stmt]) -> int:
    """Add a block with these statements to the function, and return its label."""
    label, block = next_label(), numba_ir.Block(function.blocks[min(function.blocks)].scope, statements[0].loc)
    function.blocks[label], block.body = block, statements
    return label


def _split(function: numba_ir.FunctionIR, block: numba_ir.Block, statement: numba_ir.Stmt) -> int:
    """Move the statement and those after it to a new block, and return its label."""
    position = next(k for k, other in enumerate(block.body) if other is statement)
    label = _add_block(function, block.body[position:])
    block.body[position:] = [numba_ir.Jump(label, statement.loc)]
    return label


def _has_generator(code: CodeType) -> bool:
    return any(each.co_name == _GENERATOR_NAME for each in code_objects(code))


def _next_call(function: numba_ir.FunctionIR) -> tuple[numba_ir.Block, numba_ir.Assign, numba_ir.Expr] | None:
    """Find a call to a generator expression, or to a comprehension or local function that contains one."""
    for block in function.blocks.values():
        for statement in block.find_insts(numba_ir.Assign):
            if getattr(statement.value, "op", None) == "call":
                callee = guard(get_definition, function, statement.value.func)
                if getattr(callee, "op", None) == "make_function" and _has_generator(callee.code):
                    return block, statement, callee
    return None


def _consumer(function: numba_ir.FunctionIR, generator: numba_ir.Assign) -> numba_ir.Assign:
    """Return the statement that uses up the generator. One that is kept for later would have to be lazy."""
    for block in function.blocks.values() if generator.target.is_temp else ():
        for statement in block.find_insts(numba_ir.Assign):
            is_eager = getattr(statement.value, "op", None) in ("call", "exhaust_iter")
            if is_eager and generator.target in statement.value.list_vars():
                return statement
    raise UnsupportedCode(
        "a generator expression must be passed straight to a function such as sum; use a list in brackets here"
        + source_line(generator.loc.filename, generator.loc.line)
    )


def _added(total: Any, item: Any) -> Any:
    """Stand for a running sum with one more item. The sum starts as None.

    If it started as 0, Numba would take it for an int at first, and could not revise the type of an array made from it.
    """


@overload(_added, jit_options=INLINED, strict=False)
def _overload_added(total: types.Type, item: types.Type) -> Callable:
    if total == types.none:
        return lambda total, item: 0 + item
    return lambda total, item: 0 + item if total is None else total + item


def _total(total: Any) -> Any:
    """Stand for the finished sum, which is 0 if there were no items."""


@overload(_total, jit_options=INLINED, strict=False)
def _overload_total(total: types.Type) -> Callable | None:
    def of_arrays(total: Any) -> Any:
        if total is None:
            raise ValueError("a compiled sum of arrays needs at least one array")
        return total + 0

    if not isinstance(total, types.Optional):
        return None
    return of_arrays if isinstance(total.type, types.Array) else lambda total: 0 if total is None else total + 0


class _Loop:
    """Rewrites one inlined generator, together with the statement that consumes it."""

    def __init__(self, function: numba_ir.FunctionIR, generator: numba_ir.Var, consumer: numba_ir.Assign) -> None:
        self._function, self._generator, self._consumer, self._loc = function, generator, consumer, generator.loc
        call = consumer.value
        self._builtin: object = None
        if call.op == "call" and not call.kws and call.args[0] == generator:
            self._builtin = getattr(guard(get_definition, function, call.func), "value", None)

    def replace_yield(self, before: numba_ir.Block, blocks: list[numba_ir.Block]) -> None:
        """Rewrite the generator's `blocks`, which the block `before` jumps to."""
        result = before.scope.redefine("$generated", self._loc)
        block, yielding = next(
            (block, statement)
            for block in blocks
            for statement in block.find_insts(numba_ir.Assign)
            if isinstance(statement.value, numba_ir.Yield)
        )
        last, returning = next(
            (block, statement)
            for block in blocks
            for statement in block.find_insts(numba_ir.Assign)
            if statement.target == self._generator
        )
        item, yielding.value = yielding.value.value, numba_ir.Const(None, self._loc)
        start, each = StatementInserter(before, before.terminator), StatementInserter(block, yielding)
        end = StatementInserter(last, returning)
        returning.value = result
        if self._builtin is sum:
            start.assign(numba_ir.Const(None, self._loc), result)
            each.assign(each.call_expression(_added, result, item), result)
            returning.value = end.call_expression(_total, result)
            extra = self._consumer.value.args[1:]
            total = numba_ir.Expr.binop(operator.add, extra[0], self._generator, self._loc) if extra else None
            self._consumer.value = total or self._generator
        elif self._builtin is any or self._builtin is all:
            stops_at = self._builtin is any
            end.assign(numba_ir.Const(not stops_at, self._loc), result)
            found = self._exit(numba_ir.Const(stops_at, self._loc), last.terminator.target)
            rest = _split(self._function, block, yielding)
            truth = StatementInserter(block, block.terminator).insert_call(bool, item)
            block.body[-1] = numba_ir.Branch(truth, *((found, rest) if stops_at else (rest, found)), self._loc)
            redefine(self._function, self._consumer.value.func, numba_ir.Const(None, self._loc))  # Numba lacks both.
            self._consumer.value = self._generator
        else:
            start.assign(numba_ir.Expr.build_list([], self._loc), result)
            append = each.insert(numba_ir.Expr.getattr(result, "append", self._loc))
            each.insert(numba_ir.Expr.call(append, [item], (), self._loc))
            if self._builtin is next:
                _split(self._function, block, yielding)
                block.body[-1] = numba_ir.Jump(self._exit(result, last.terminator.target), self._loc)
                self._consumer.value.func = start.insert(numba_ir.Global("next", first, self._loc))

    def _exit(self, value: numba_ir.Var | numba_ir.Const, after: int) -> int:
        """Add a block that leaves the loop early with this value, and return its label."""
        statements = [numba_ir.Assign(value, self._generator, self._loc), numba_ir.Jump(after, self._loc)]
        return _add_block(self._function, statements)
