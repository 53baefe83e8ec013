"""Rewrites expressions that Numba would reject, or would give another meaning than Python and NumPy do.

This runs on Numba IR before types are inferred, so it goes by how an expression is written.

    Written                   Compiled as               Because Numba
    a @ b                     matmul(a, b)              needs SciPy, and takes only floats
    x ** -n, pow(x, -n)       as_float(x) ** -n         gives an integer for an integer base
    a += x                    a += as_operand(a, x)     takes no tuple, and does not give an int an unsigned dtype
    x - y                     as_signed(x) - y          keeps the result unsigned (rewritten for typed state only)
    a[[i, j]]                 a[np.array([i, j])]       does not take a list as an index
    a[tuple(b)]               a[as_index(a, tuple(b))]  must know how many arrays an index has
    x in items                contains(items, x)        finds no tuple from `tuple(array)`, and reads no set
    for x in items            for x in iterable(items)  cannot loop over an enum, a dict or a tuple of mixed types
    Cell.WALL, of an IntEnum  its int                   takes the member in few of the places that take an int

`calls.py` has the rewrites of calls.
"""

import enum
import operator

import numpy as np
from numba.core import ir as numba_ir
from numba.core.ir_utils import build_definitions

from widestep._user.dialect import masks  # noqa: F401  # Importing it registers the masks with Numba.
from widestep._user.dialect.arithmetic import IN_PLACE_OPERATORS, as_float, as_signed
from widestep._user.dialect.assignment import as_operand
from widestep._user.dialect.calls import CallRewriter, enum_member
from widestep._user.dialect.linalg import matmul
from widestep._user.dialect.lookups import constant_set
from widestep._user.dialect.statements import redefine
from widestep._user.dialect.tuples import as_index, contains

_OPERATOR_EXPRESSIONS = ("binop", "inplace_binop", "unary")
_ARITHMETIC_OPERATORS = {*IN_PLACE_OPERATORS, *IN_PLACE_OPERATORS.values(), operator.neg, operator.invert}


def rewrite_statements(function: numba_ir.FunctionIR, is_typed: bool) -> None:
    """Apply the rewrites to each statement of the function, in place."""
    function._definitions = build_definitions(function.blocks)  # Numba leaves out some, such as those for `(*a, b)`.
    for block in function.blocks.values():
        for statement in list(block.body):
            rewriter = _Rewriter(function, block, statement)
            if isinstance(statement, numba_ir.SetItem):
                rewriter.convert_index(statement.target, statement)
            elif isinstance(statement, numba_ir.Assign) and isinstance(statement.value, numba_ir.Expr):
                rewriter.rewrite_expression()
                if is_typed and isinstance(statement.value, numba_ir.Expr):
                    rewriter.make_operand_signed()


class _Rewriter(CallRewriter):
    """Rewrites one statement."""

    def rewrite_expression(self) -> None:
        expr = self.statement.value
        if expr.op == "binop" and expr.fn is operator.matmul:
            self.statement.value = self.call_expression(matmul, expr.lhs, expr.rhs)
        elif expr.op == "binop" and expr.fn is operator.pow and self._looks_negative(expr.rhs):
            expr.lhs = self.insert_call(as_float, expr.lhs)
        elif expr.op == "inplace_binop":
            expr.rhs = self.insert_call(as_operand, expr.lhs, expr.rhs)
        elif expr.op == "getitem":
            self.convert_index(expr.value, expr)
        elif expr.op == "binop" and expr.fn is operator.contains:
            self._rewrite_search(expr)
        elif expr.op == "getiter":
            expr.value = self.as_iterable(expr.value)
        elif expr.op == "getattr" and isinstance(owner := self.global_value(expr.value), enum.EnumType):
            if expr.attr in owner.__members__:
                self.statement.value = numba_ir.Global(expr.attr, enum_member(owner[expr.attr]), expr.loc)
        elif expr.op == "call" and self.callee_name(expr) == "pow" and len(expr.args) == 2:
            if self._looks_negative(expr.args[1]):
                expr.args = [self.insert_call(as_float, expr.args[0]), expr.args[1]]
        elif expr.op == "call":
            self.rewrite_call()

    def _rewrite_search(self, expr: numba_ir.Expr) -> None:
        if isinstance(items := self.global_value(expr.lhs), frozenset):  # Python stores `{1, 2}` here as a constant.
            redefine(self._function, expr.lhs, numba_ir.Global("set", constant_set(items) or items, expr.loc))
        self.statement.value = self.call_expression(contains, expr.lhs, expr.rhs)

    def convert_index(self, container: numba_ir.Var, access: numba_ir.Expr | numba_ir.SetItem) -> None:
        index = self.definition(access.index)
        if getattr(index, "op", None) == "build_list":
            access.index = self.insert_call(np.array, access.index)
        elif getattr(index, "op", None) == "call" and self.global_value(index.func) is tuple:
            access.index = self.insert_call(as_index, container, access.index)

    def make_operand_signed(self) -> None:
        """Wrap the first operand of an arithmetic operator in `as_signed`.

        The result of another operator is left alone. It is signed already, and a call between two array operators
        would keep Numba from merging them into one loop.
        """
        expr = self.statement.value
        if expr.op in _OPERATOR_EXPRESSIONS and expr.fn in _ARITHMETIC_OPERATORS:
            side = "value" if expr.op == "unary" else "lhs"
            operand = getattr(expr, side)
            definition = self.definition(operand)
            if not (isinstance(definition, numba_ir.Const) or getattr(definition, "op", None) in _OPERATOR_EXPRESSIONS):
                setattr(expr, side, self.insert_call(as_signed, operand))

    def _looks_negative(self, variable: numba_ir.Var) -> bool:
        """Return True for a constant negative int, and for any expression that is written with a minus sign."""
        found = self.definition(variable)
        if isinstance(found, numba_ir.Const | numba_ir.Global | numba_ir.FreeVar):
            return isinstance(found.value, int) and found.value < 0
        return getattr(found, "op", None) == "unary" and found.fn is operator.neg
