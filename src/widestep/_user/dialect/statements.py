"""Helps to edit Numba IR, the list of simple statements that Numba makes from a function's bytecode."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from numba.core import ir as numba_ir
from numba.core.ir_utils import get_definition, guard


def redefine(function: numba_ir.FunctionIR, variable: numba_ir.Var, value: numba_ir.Const | numba_ir.Global) -> None:
    """Change what is assigned to a temporary variable."""
    for block in function.blocks.values():
        for statement in block.find_insts(numba_ir.Assign):
            if statement.target.name == variable.name:
                statement.value = value


class StatementInserter:
    """Inserts new statements into a block, just before a given statement.

    Numba IR has no nested expressions, so every intermediate value needs a statement that assigns it to a variable.
    """

    def __init__(self, block: numba_ir.Block, statement: numba_ir.Stmt) -> None:
        self._block, self.statement = block, statement

    def insert(self, value: numba_ir.Expr | numba_ir.Const | numba_ir.Global) -> numba_ir.Var:
        """Assign the value to a new variable, and return that variable."""
        variable = self._block.scope.redefine("$rewritten", self.statement.loc)
        self.assign(value, variable)
        return variable

    def assign(self, value: numba_ir.Expr | numba_ir.Const | numba_ir.Global, variable: numba_ir.Var) -> None:
        """Assign the value to an existing variable."""
        position = next(k for k, other in enumerate(self._block.body) if other is self.statement)
        self._block.body.insert(position, numba_ir.Assign(value, variable, self.statement.loc))

    def insert_global(self, value: object) -> numba_ir.Var:
        """Return a new variable that holds a Python value."""
        return self.insert(numba_ir.Global(getattr(value, "__name__", "constant"), value, self.statement.loc))

    def call_expression(self, function: Callable[..., object], *arguments: numba_ir.Var) -> numba_ir.Expr:
        """Return an expression that calls the function. Only the statement that loads the function is inserted."""
        return numba_ir.Expr.call(self.insert_global(function), list(arguments), (), self.statement.loc)

    def insert_call(self, function: Callable[..., object], *arguments: numba_ir.Var) -> numba_ir.Var:
        """Insert a call to the function, and return the variable that holds its result."""
        return self.insert(self.call_expression(function, *arguments))


class StatementRewriter(StatementInserter):
    """An inserter that can also look up where the variables of a statement come from."""

    def __init__(self, function: numba_ir.FunctionIR, block: numba_ir.Block, statement: numba_ir.Stmt) -> None:
        super().__init__(block, statement)
        self._function = function

    def definition(self, variable: numba_ir.Var) -> numba_ir.Inst:
        """Return what is assigned to the variable, or None unless there is exactly one assignment."""
        return guard(get_definition, self._function, variable)

    def global_value(self, variable: numba_ir.Var) -> Any:
        """Return the constant, the global or the attribute of a module that the variable holds, or else None."""
        found = self.definition(variable)
        if getattr(found, "op", None) == "getattr" and isinstance(owner := self.global_value(found.value), ModuleType):
            return getattr(owner, found.attr, None)
        return found.value if isinstance(found, numba_ir.Const | numba_ir.Global | numba_ir.FreeVar) else None
