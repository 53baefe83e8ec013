"""Turns each generator expression into a loop within the function that has it, since Numba compiles none.

A generator expression is a nested function that yields. We inline that function, and replace its `yield` by what the
caller does with each item. So `sum` allocates nothing, and `any`, `all` and `next` stop early, as they do in Python.
Any other caller is given a list.
"""

import operator
from types import CodeType

from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.inline_closurecall import inline_closure_call
from numba.core.ir_utils import build_definitions, get_definition, guard, next_label

from widestep._user.api.references import code_objects, source_line
from widestep._user.dialect.compile_errors import UnsupportedCode
from widestep._user.dialect.conversions import first
from widestep._user.dialect.statements import StatementInserter

_GENERATOR_NAME = "<genexpr>"


def inline_generators(function: numba_ir.FunctionIR) -> None:
    """Replace the function's generator expressions by loops, in place."""
    while found := _next_call(function):
        block, statement, callee = found
        namespace = function.func_id.func.__globals__
        position = [id(each) for each in block.body].index(id(statement))
        consumer = _consumer(function, statement) if callee.code.co_name == _GENERATOR_NAME else None
        inlined, _ = inline_closure_call(function, namespace, block, position, callee)
        if consumer:
            _Loop(function, statement.target, consumer).replace_yield(block, list(inlined.values()))
            function.blocks = _reachable(function.blocks)
        function._definitions = build_definitions(function.blocks)


def _reachable(blocks: dict[int, numba_ir.Block]) -> dict[int, numba_ir.Block]:
    reached = compute_cfg_from_blocks(blocks).nodes()
    return {label: block for label, block in blocks.items() if label in reached}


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
            start.assign(numba_ir.Const(0, self._loc), result)
            each.assign(numba_ir.Expr.binop(operator.add, result, item, self._loc), result)
            extra = self._consumer.value.args[1:]
            total = numba_ir.Expr.binop(operator.add, extra[0], self._generator, self._loc) if extra else None
            self._consumer.value = total or self._generator
        elif self._builtin is any or self._builtin is all:
            stops_at = self._builtin is any
            end.assign(numba_ir.Const(not stops_at, self._loc), result)
            found = self._exit(before.scope, numba_ir.Const(stops_at, self._loc), last.terminator.target)
            rest = self._split(block, yielding)
            truth = StatementInserter(block, block.terminator).insert_call(bool, item)
            block.body[-1] = numba_ir.Branch(truth, *((found, rest) if stops_at else (rest, found)), self._loc)
            self._consumer.value = self._generator
        else:
            start.assign(numba_ir.Expr.build_list([], self._loc), result)
            append = each.insert(numba_ir.Expr.getattr(result, "append", self._loc))
            each.insert(numba_ir.Expr.call(append, [item], (), self._loc))
            if self._builtin is next:
                self._split(block, yielding)
                block.body[-1] = numba_ir.Jump(self._exit(before.scope, result, last.terminator.target), self._loc)
                self._consumer.value.func = start.insert(numba_ir.Global("next", first, self._loc))

    def _exit(self, scope: numba_ir.Scope, value: numba_ir.Var | numba_ir.Const, after: int) -> int:
        """Add a block that leaves the loop early with this value, and return its label."""
        statements = [numba_ir.Assign(value, self._generator, self._loc), numba_ir.Jump(after, self._loc)]
        return self._add_block(scope, statements)

    def _split(self, block: numba_ir.Block, statement: numba_ir.Stmt) -> int:
        """Move the statement and those after it to a new block, and return its label."""
        position = next(k for k, other in enumerate(block.body) if other is statement)
        label = self._add_block(block.scope, block.body[position:])
        block.body[position:] = [numba_ir.Jump(label, self._loc)]
        return label

    def _add_block(self, scope: numba_ir.Scope, statements: list[numba_ir.Stmt]) -> int:
        label = next_label()
        self._function.blocks[label] = numba_ir.Block(scope, self._loc)
        self._function.blocks[label].body = statements
        return label
