"""Rewrites calls of library functions and methods, for `rewrites.py`.

Written                   Compiled as                       Because Numba
a.dot(b)                  matmul(a, b)                      needs SciPy, and takes only floats
a.clip(low, high)         clip(a, low, high)                keeps the dtype of `a`, whatever the bounds are
float(x), np.int32(x)     float(as_number(x))               takes no bool, and no array of one number
tuple(a)                  as_tuple(a)                       must know a tuple's length
Move(n), for an enum      member_with_value(members, n)     cannot call the class
a.mean(axis=0)            mean(a, 0, None)                  has an axis for few reductions
np.mean([x, y])           np.mean(as_array([x, y]))         takes only arrays
np.hstack([a, x])         np.hstack((a, at_least_1d(x)))    joins only a tuple of arrays
np.zeros(n, dtype=int)    np.zeros(n, np.int64)             takes only NumPy's own types as a dtype
"""

import enum
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba.core import ir as numba_ir
from numba.core.dispatcher import Dispatcher

from widestep._user.dialect import conversions, linalg
from widestep._user.dialect.lookups import iterable
from widestep._user.dialect.reductions import OPTIONS, REDUCTIONS
from widestep._user.dialect.statements import StatementRewriter, redefine
from widestep._user.dialect.substitutes import clip
from widestep._user.dialect.tuples import as_tuple, attribute_as_tuple

_JOINING_FUNCTIONS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
_NUMPY_DTYPES = {"int": np.int64, "float": np.float64, "bool": np.bool_}
# The key is the name of a method and its number of arguments.
_METHOD_SUBSTITUTES: dict[tuple[str | None, int], Callable[..., object]] = {
    ("dot", 1): linalg.matmul,
    ("clip", 2): clip,
    ("item", 0): conversions.item,
    ("astype", 1): conversions.astype,
}
_ITERATING_BUILTINS = (list, tuple, sorted, sum, min, max, any, all, enumerate, zip)
_HAVE_AN_AXIS_IN_NUMBA = ("sum", "argmin", "argmax", "count_nonzero")


def enum_member(member: enum.Enum) -> object:
    """Return what compiled code sees for a member of an enum. One that is an int can then go wherever an int can."""
    return np.int64(member) if isinstance(member, int) else member


class CallRewriter(StatementRewriter):
    """Rewrites one statement that assigns the result of a call."""

    def rewrite_call(self) -> None:
        call = self.statement.value
        callee, owner, name = self.global_value(call.func), self._method_owner(call), self.callee_name(call)
        if name not in ("isinstance", "map"):  # These two take `int` or `float` as a class, and not as a dtype.
            call.args = [self._as_numpy_dtype(variable) for variable in call.args]
            call.kws = [(keyword, self._as_numpy_dtype(variable)) for keyword, variable in call.kws]
        if call.vararg:
            return
        is_numpys = callee is not None and (callee is linalg.norm or callee is getattr(np, name or "", None))
        if owner and not call.kws and (substitute := _METHOD_SUBSTITUTES.get((name, len(call.args)))):
            self.statement.value = self.call_expression(substitute, owner, *call.args)
            if call.func.is_temp:  # Numba would still look the method up, and may not have it.
                redefine(self._function, call.func, numba_ir.Const(None, call.loc))
        elif name and (name, False) in REDUCTIONS and (owner or (is_numpys and call.args)):
            self._rewrite_reduction(call, name, owner)
        elif not call.args:
            return
        elif name in _JOINING_FUNCTIONS and is_numpys:
            self._rewrite_join(call, name)
        elif callee is np.array or callee is np.asarray:
            self._convert_first(call, conversions.stacked)
            if callee is np.array:
                call.func = self.insert_global(conversions.array)
        elif isinstance(callee, np.ufunc) or callee is np.where:
            call.args = [self._as_array_if_sequence(variable) for variable in call.args]
        elif any(callee is builtin for builtin in _ITERATING_BUILTINS):
            self._rewrite_iteration(call, callee)
        elif callee is len and (members := self.enum_members(call.args[0])):
            self.statement.value = numba_ir.Const(len(members), call.loc)
        elif isinstance(callee, type) and len(call.args) == 1:
            self._rewrite_conversion(call, callee)

    def callee_name(self, call: numba_ir.Expr) -> str | None:
        """Return the name of the method or library function that is called.

        The result is None for one of the user's own functions, which may share a name with one of NumPy's.
        """
        found = self.definition(call.func)
        if isinstance(self.global_value(call.func), Dispatcher):
            return None
        if getattr(found, "op", None) == "getattr":
            return found.attr
        return found.name if isinstance(found, numba_ir.Global | numba_ir.FreeVar) else None

    def enum_members(self, variable: numba_ir.Var) -> tuple[object, ...]:
        """Return the members of the enum whose class the variable holds, or () if it holds anything else."""
        value = self.global_value(variable)
        return tuple(map(enum_member, value)) if isinstance(value, enum.EnumType) else ()

    def as_iterable(self, variable: numba_ir.Var) -> numba_ir.Var:
        """Return a variable that Numba can loop over, in place of an enum, a dict, a set or a mixed tuple."""
        if members := self.enum_members(variable):
            return self.insert_global(members)
        # Numba looks for calls such as `range` and `literal_unroll` at the head of a loop.
        is_call = getattr(self.definition(variable), "op", None) in ("call", "getiter")
        return variable if is_call else self.insert_call(iterable, variable)

    def _convert_first(self, call: numba_ir.Expr, conversion: Callable[..., object]) -> None:
        call.args = [self.insert_call(conversion, call.args[0]), *call.args[1:]]

    def _rewrite_conversion(self, call: numba_ir.Expr, target: type) -> None:
        if members := self.enum_members(call.func):
            arguments = self.insert_global(members), call.args[0]
            self.statement.value = self.call_expression(conversions.member_with_value, *arguments)
        elif isinstance(self.global_value(call.args[0]), str):  # Numba needs to see the text of `float("inf")`.
            return
        elif target in (float, int):
            self._convert_first(call, conversions.as_number)
        elif target is bool or issubclass(target, np.number | np.bool_):
            self._convert_first(call, conversions.as_scalar)

    def _rewrite_iteration(self, call: numba_ir.Expr, builtin: object) -> None:
        source = self.definition(call.args[0])
        if builtin is tuple and getattr(source, "op", None) == "getattr":
            name = self.insert(numba_ir.Const(source.attr, call.loc))
            self.statement.value = self.call_expression(attribute_as_tuple, source.value, name, call.args[0])
        elif builtin is tuple:
            self.statement.value = self.call_expression(as_tuple, call.args[0])
        elif builtin in (any, all):
            substitute = conversions.any_of if builtin is any else conversions.all_of
            redefine(self._function, call.func, numba_ir.Global(substitute.__name__, substitute, call.loc))
            call.args = [self.as_iterable(call.args[0])]
        elif builtin is zip:
            call.args = [self.as_iterable(variable) for variable in call.args]
        elif builtin not in (min, max) or len(call.args) == 1:
            call.args = [self.as_iterable(call.args[0]), *call.args[1:]]
            if [keyword for keyword, _ in call.kws] == ["default"]:
                call.args, call.kws = [self.insert_call(conversions.or_default, call.args[0], call.kws[0][1])], []

    def _rewrite_reduction(self, call: numba_ir.Expr, name: str, owner: numba_ir.Var | None) -> None:
        if not owner and name != "norm":
            self._convert_first(call, conversions.as_array)
        array, *positional = [owner, *call.args] if owner else call.args
        option_name, option_default = OPTIONS.get(name, ("", None))
        names = ("ord", "axis") if name == "norm" else ("axis",)
        given = dict(zip(names, positional, strict=False)) | dict(call.kws)
        keepdims = self.global_value(given["keepdims"]) if "keepdims" in given else False
        is_known = len(positional) <= len(names) and given.keys() <= {"axis", "keepdims", option_name}
        if not (given and is_known and isinstance(keepdims, bool)):
            return
        if "keepdims" not in given and (name in _HAVE_AN_AXIS_IN_NUMBA or (name == "norm" and "axis" not in given)):
            return
        axis = given.get("axis") or self.insert(numba_ir.Const(None, call.loc))
        option = given.get(option_name) or self.insert(numba_ir.Const(option_default, call.loc))
        self.statement.value = self.call_expression(REDUCTIONS[name, keepdims], array, axis, option)

    def _rewrite_join(self, call: numba_ir.Expr, name: str) -> None:
        """Turn a first argument such as `[a, [x, y]]` into a tuple of arrays, and a `dtype` into `astype`."""
        dtype = dict(call.kws).get("dtype")
        call.kws = [(keyword, variable) for keyword, variable in call.kws if keyword != "dtype"]
        if self._is_literal_sequence(call.args[0]):
            sequence = self.definition(call.args[0])
            if sequence.op == "build_list":  # The list will be unused, but Numba would still reject mixed types.
                sequence.op = "build_tuple"
            conversion = conversions.as_array if name in ("concatenate", "stack") else conversions.at_least_1d
            arrays = [self.insert_call(conversion, variable) for variable in sequence.items]
            if name == "stack":
                arrays = [self.insert_call(np.asarray, variable) for variable in arrays]
            call.args = [self.insert(numba_ir.Expr.build_tuple(arrays, call.loc)), *call.args[1:]]
        elif name in conversions.LIST_JOINERS and len(call.args) == 1 and not call.kws:
            call.func = self.insert_global(conversions.LIST_JOINERS[name])
        if dtype:
            self.statement.value = self.call_expression(conversions.astype, self.insert(call), dtype)

    def _as_array_if_sequence(self, variable: numba_ir.Var) -> numba_ir.Var:
        """Convert an argument of a ufunc, unless it is a constant number or a part of an array expression."""
        is_operator = getattr(self.definition(variable), "op", None) in ("binop", "unary", "call")
        is_number = isinstance(self.global_value(variable), int | float)
        return variable if is_operator or is_number else self.insert_call(conversions.as_array, variable)

    def _as_numpy_dtype(self, variable: numba_ir.Var) -> numba_ir.Var:
        """Return a variable with NumPy's type in place of `int`, `float` or `bool`, or else the same variable."""
        found = self.definition(variable)
        if isinstance(found, numba_ir.Global) and found.name in _NUMPY_DTYPES and isinstance(found.value, type):
            return self.insert_global(_NUMPY_DTYPES[found.name])
        return variable

    def _is_literal_sequence(self, variable: numba_ir.Var) -> bool:
        """Return True for a list or a tuple that is written out where it is used."""
        return variable.is_temp and getattr(self.definition(variable), "op", None) in ("build_list", "build_tuple")

    def _method_owner(self, call: numba_ir.Expr) -> numba_ir.Var | None:
        """Return the variable whose method is called, or None if the callee is not a method."""
        found = self.definition(call.func)
        is_method = getattr(found, "op", None) == "getattr"
        return found.value if is_method and not isinstance(self.global_value(found.value), ModuleType) else None
