"""Rewrites expressions that Numba would reject, or would give another meaning than Python and NumPy do.

This runs on Numba IR before types are inferred, so it goes by how an expression is written.

    Written                   Compiled as               Because Numba
    a @ b, a.dot(b)           matmul(a, b)              needs SciPy, and takes only floats
    a.clip(low, high)         clip(a, low, high)        keeps the dtype of `a`, whatever the bounds are
    x ** -n, pow(x, -n)       as_float(x) ** -n         gives an integer for an integer base
    a += x                    a += as_operand(a, x)     does not give an int the dtype of an unsigned array
    x - y                     as_signed(x) - y          keeps the result unsigned (rewritten for typed state only)
    a[[i, j]]                 a[np.array([i, j])]       does not take a list as an index
    np.stack([a, b])          np.stack((a, b))          joins only a tuple of arrays
    np.zeros(n, dtype=int)    np.zeros(n, np.int64)     takes only NumPy's own types as a dtype
"""

import operator
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba.core import ir as numba_ir
from numba.core.dispatcher import Dispatcher
from numba.core.ir_utils import get_definition, guard

from widestep._user.dialect.arithmetic import IN_PLACE_OPERATORS, as_float, as_signed
from widestep._user.dialect.assignment import as_operand
from widestep._user.dialect.linalg import matmul
from widestep._user.dialect.substitutes import clip

_JOINING_FUNCTIONS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
_NUMPY_DTYPES = {"int": np.int64, "float": np.float64, "bool": np.bool_}
# The key is the name of a method and its number of arguments.
_METHOD_SUBSTITUTES: dict[tuple[str | None, int], Callable[..., object]] = {("dot", 1): matmul, ("clip", 2): clip}
_OPERATOR_EXPRESSIONS = ("binop", "inplace_binop", "unary")
_ARITHMETIC_OPERATORS = {*IN_PLACE_OPERATORS, *IN_PLACE_OPERATORS.values(), operator.neg, operator.invert}


def rewrite_statements(function: numba_ir.FunctionIR, is_typed: bool) -> None:
    """Apply the rewrites to each statement of the function, in place."""
    for block in function.blocks.values():
        for statement in list(block.body):
            rewriter = _Rewriter(function, block, statement)
            if isinstance(statement, numba_ir.SetItem):
                rewriter.convert_list_index(statement)
            elif isinstance(statement, numba_ir.Assign) and isinstance(statement.value, numba_ir.Expr):
                rewriter.rewrite_expression()
                if is_typed:
                    rewriter.make_operand_signed()


class StatementInserter:
    """Inserts new statements into a block, just before a given statement.

    Numba IR has no nested expressions, so every intermediate value needs a statement that assigns it to a variable.
    """

    def __init__(self, block: numba_ir.Block, statement: numba_ir.Stmt) -> None:
        self._block, self._statement = block, statement

    def insert(self, value: numba_ir.Expr | numba_ir.Const | numba_ir.Global) -> numba_ir.Var:
        """Assign the value to a new variable, and return that variable."""
        variable = self._block.scope.redefine("$rewritten", self._statement.loc)
        position = next(k for k, other in enumerate(self._block.body) if other is self._statement)
        self._block.body.insert(position, numba_ir.Assign(value, variable, self._statement.loc))
        return variable

    def call_expression(self, function: Callable[..., object], *arguments: numba_ir.Var) -> numba_ir.Expr:
        """Return an expression that calls the function. Only the statement that loads the function is inserted."""
        callee = self.insert(numba_ir.Global(function.__name__, function, self._statement.loc))
        return numba_ir.Expr.call(callee, list(arguments), (), self._statement.loc)

    def insert_call(self, function: Callable[..., object], *arguments: numba_ir.Var) -> numba_ir.Var:
        """Insert a call to the function, and return the variable that holds its result."""
        return self.insert(self.call_expression(function, *arguments))


class _Rewriter(StatementInserter):
    """Rewrites one statement."""

    def __init__(self, function: numba_ir.FunctionIR, block: numba_ir.Block, statement: numba_ir.Stmt) -> None:
        super().__init__(block, statement)
        self._function = function

    def rewrite_expression(self) -> None:
        expr = self._statement.value
        if expr.op == "binop" and expr.fn is operator.matmul:
            self._statement.value = self.call_expression(matmul, expr.lhs, expr.rhs)
        elif expr.op == "binop" and expr.fn is operator.pow and self._looks_negative(expr.rhs):
            expr.lhs = self.insert_call(as_float, expr.lhs)
        elif expr.op == "inplace_binop":
            expr.rhs = self.insert_call(as_operand, expr.lhs, expr.rhs)
        elif expr.op == "getitem":
            self.convert_list_index(expr)
        elif expr.op == "call":
            self._rewrite_call(expr)

    def convert_list_index(self, access: numba_ir.Expr | numba_ir.SetItem) -> None:
        if getattr(self._definition(access.index), "op", None) == "build_list":
            access.index = self.insert_call(np.array, access.index)

    def make_operand_signed(self) -> None:
        """Wrap the first operand of an arithmetic operator in `as_signed`.

        The result of another operator is left alone. It is signed already, and a call between two array operators
        would keep Numba from merging them into one loop.
        """
        expr = self._statement.value
        if expr.op in _OPERATOR_EXPRESSIONS and expr.fn in _ARITHMETIC_OPERATORS:
            side = "value" if expr.op == "unary" else "lhs"
            operand = getattr(expr, side)
            definition = self._definition(operand)
            if not (isinstance(definition, numba_ir.Const) or getattr(definition, "op", None) in _OPERATOR_EXPRESSIONS):
                setattr(expr, side, self.insert_call(as_signed, operand))

    def _rewrite_call(self, call: numba_ir.Expr) -> None:
        name = self._callee_name(call)
        if name == "pow" and len(call.args) == 2:
            if self._looks_negative(call.args[1]):
                call.args = [self.insert_call(as_float, call.args[0]), call.args[1]]
        elif name in _JOINING_FUNCTIONS and call.args:
            self._pass_arrays_as_tuple(call)
        elif (substitute := _METHOD_SUBSTITUTES.get((name, len(call.args)))) and not call.kws:
            if owner := self._method_owner(call):
                self._statement.value = self.call_expression(substitute, owner, *call.args)
        elif name not in ("isinstance", "map"):  # These two take `int` or `float` as a class, and not as a dtype.
            call.args = [self._as_numpy_dtype(variable) for variable in call.args]
            call.kws = [(keyword, self._as_numpy_dtype(variable)) for keyword, variable in call.kws]

    def _as_numpy_dtype(self, variable: numba_ir.Var) -> numba_ir.Var:
        """Return a variable with NumPy's type in place of `int`, `float` or `bool`, or else the same variable."""
        found = self._definition(variable)
        if isinstance(found, numba_ir.Global) and found.name in _NUMPY_DTYPES and isinstance(found.value, type):
            return self.insert(numba_ir.Global(found.name, _NUMPY_DTYPES[found.name], self._statement.loc))
        return variable

    def _pass_arrays_as_tuple(self, call: numba_ir.Expr) -> None:
        """Turn a first argument such as `[a, [x, y]]` into `(a, np.array([x, y]))`."""
        if not self._is_literal_sequence(call.args[0]):
            return
        sequence = self._definition(call.args[0])
        arrays = [self.insert_call(np.array, v) if self._is_literal_sequence(v) else v for v in sequence.items]
        if sequence.op == "build_list":  # The list is now unused, but Numba would still reject items of mixed types.
            sequence.op = "build_tuple"
        call.args = [self.insert(numba_ir.Expr.build_tuple(arrays, call.loc)), *call.args[1:]]

    def _definition(self, variable: numba_ir.Var) -> numba_ir.Inst:
        """Return what is assigned to the variable, or None unless there is exactly one assignment."""
        return guard(get_definition, self._function, variable)

    def _is_literal_sequence(self, variable: numba_ir.Var) -> bool:
        """Return True for a list or a tuple that is written out where it is used."""
        return variable.is_temp and getattr(self._definition(variable), "op", None) in ("build_list", "build_tuple")

    def _callee_name(self, call: numba_ir.Expr) -> str | None:
        """Return the name of the method or library function that is called.

        The result is None for one of the user's own functions, which may share a name with one of NumPy's.
        """
        found = self._definition(call.func)
        if getattr(found, "op", None) == "getattr":
            name, value = found.attr, getattr(self._module(found.value), found.attr, None)
        elif isinstance(found, numba_ir.Global | numba_ir.FreeVar):
            name, value = found.name, found.value
        else:
            return None
        return None if isinstance(value, Dispatcher) else name

    def _method_owner(self, call: numba_ir.Expr) -> numba_ir.Var | None:
        """Return the variable whose method is called, or None if the callee is not a method."""
        found = self._definition(call.func)
        return found.value if getattr(found, "op", None) == "getattr" and not self._module(found.value) else None

    def _module(self, variable: numba_ir.Var) -> ModuleType | None:
        """Return the module that the variable holds, if it holds one."""
        found = self._definition(variable)
        value = found.value if isinstance(found, numba_ir.Global | numba_ir.FreeVar) else None
        return value if isinstance(value, ModuleType) else None

    def _looks_negative(self, variable: numba_ir.Var) -> bool:
        """Return True for a constant negative int, and for any expression that is written with a minus sign."""
        found = self._definition(variable)
        if isinstance(found, numba_ir.Const | numba_ir.Global | numba_ir.FreeVar):
            return isinstance(found.value, int) and found.value < 0
        return getattr(found, "op", None) == "unary" and found.fn is operator.neg
