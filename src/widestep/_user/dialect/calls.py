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
reversed(items)           backwards(items)                  lacks it, as it does `a.tolist()` and `math.log(x, base)`
f(*s.pos)                 f(*tuple(s.pos))                  unpacks only a tuple
np.zeros(n, dtype=int)    np.zeros(n, np.int64)             takes only NumPy's own types as a dtype
"""

import enum
import math
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numba.core import ir as numba_ir
from numba.core.dispatcher import Dispatcher
from numba.core.ir_utils import build_definitions

from widestep._user.dialect import conversions, library, linalg
from widestep._user.dialect.constants import Constant
from widestep._user.dialect.lookups import iterable
from widestep._user.dialect.reductions import OPTIONS, REDUCTIONS
from widestep._user.dialect.statements import StatementRewriter, redefine
from widestep._user.dialect.substitutes import clip
from widestep._user.dialect.tuples import as_tuple, attribute_as_tuple, index_of

_JOINING_FUNCTIONS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
_NUMPY_DTYPES = {"int": np.int64, "float": np.float64, "bool": np.bool_}
# The key is the name of a method and its number of arguments, which counts those that are passed by keyword.
_METHOD_SUBSTITUTES: dict[tuple[str | None, int], Callable[..., object]] = {
    ("dot", 1): linalg.matmul,
    **{("clip", count): clip for count in (1, 2, 3)},
    ("item", 0): conversions.item,
    ("tolist", 0): conversions.tolist,
    **{("astype", count): conversions.astype for count in (1, 2)},
    ("repeat", 2): library.repeat,
    ("index", 1): index_of,
}
_ITERATING_BUILTINS = (list, tuple, sorted, sum, min, max, any, all, enumerate, zip)
_HAVE_AN_AXIS_IN_NUMBA = ("sum", "argmin", "argmax", "count_nonzero")


def enum_member(member: enum.Enum) -> object:
    """Return what compiled code sees for a member of an enum. One that is an int can then go wherever an int can."""
    return np.int64(member) if isinstance(member, int) else member


def replace_array_calls(function: numba_ir.FunctionIR) -> None:
    """Call our `array` in place of NumPy's, before Numba merges it with a comprehension whose items may be rows."""
    for block in function.blocks.values():
        for statement in list(block.find_insts(numba_ir.Assign)):
            rewriter, call = StatementRewriter(function, block, statement), statement.value
            if getattr(call, "op", None) == "call" and rewriter.global_value(call.func) is np.array:
                call.func = rewriter.insert_global(conversions.array)
    function._definitions = build_definitions(function.blocks)


class CallRewriter(StatementRewriter):
    """Rewrites one statement that assigns the result of a call."""

    def rewrite_call(self) -> None:
        call = self.statement.value
        callee, owner, name = self.global_value(call.func), self._method_owner(call), self.callee_name(call)
        if name not in ("isinstance", "map"):  # These two take `int` or `float` as a class, and not as a dtype.
            call.args = [self._as_numpy_dtype(variable) for variable in call.args]
            call.kws = [(keyword, self._as_numpy_dtype(variable)) for keyword, variable in call.kws]
        if callee is math.hypot and not call.kws and (call.vararg or len(call.args) != 2):
            self._rewrite_hypot(call)
            return
        if call.vararg:
            call.vararg = self._as_tuple_if_attribute(call.vararg)
            return
        is_numpys = callee is not None and (callee is linalg.norm or callee is getattr(np, name or "", None))
        if owner and (substitute := _METHOD_SUBSTITUTES.get((name, len(call.args) + len(call.kws)))):
            self._rewrite_method(call, substitute, owner)
        elif callee is clip:
            self._name_bounds(call)
        elif name and (name, False) in REDUCTIONS and (owner or (is_numpys and call.args)):
            self._rewrite_reduction(call, name, owner)
        elif not call.args:
            return
        elif name in _JOINING_FUNCTIONS and is_numpys:
            self._rewrite_join(call, name)
        elif callee is conversions.array or callee is np.array or callee is np.asarray:
            self._unify_rows(call.args[0])
            self._convert_first(call, conversions.stacked)
            if callee is np.array:  # This call was still within a nested function when `replace_array_calls` ran.
                call.func = self.insert_global(conversions.array)
        elif callee is library.product and call.kws and type(count := self.global_value(call.kws[0][1])) is int:
            call.args, call.kws = list(call.args) * count, []  # Its only keyword is `repeat`.
        elif isinstance(callee, np.ufunc) or callee is np.where:
            call.args = [self._as_array_if_sequence(variable) for variable in call.args]
        elif callee is np.allclose or callee is np.isclose:
            call.args = [*(self.insert_call(conversions.as_float64, each) for each in call.args[:2]), *call.args[2:]]
        elif callee is math.log and len(call.args) == 2:
            call.func = self.insert_global(library.log)
        elif callee is reversed:
            self._replace_callee(call, library.backwards)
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

    def _replace_callee(self, call: numba_ir.Expr, substitute: Callable[..., object]) -> None:
        """Call the substitute, and drop the lookup of the original, for which Numba may have no type."""
        if call.func.is_temp:
            redefine(self._function, call.func, numba_ir.Const(None, call.loc))
        call.func = self.insert_global(substitute)

    def _rewrite_method(self, call: numba_ir.Expr, substitute: Callable[..., object], owner: numba_ir.Var) -> None:
        self._replace_callee(call, substitute)
        call.args = [owner, *call.args]
        if substitute is clip:
            self._name_bounds(call)
        elif substitute is conversions.astype and isinstance(dtype := self.global_value(call.args[-1]), str):
            call.args[-1] = self.insert_global(np.dtype(dtype).type)

    def _name_bounds(self, call: numba_ir.Expr) -> None:
        """Give `clip` both of its bounds. NumPy also takes them as `min` and `max`, and lets either be left out."""
        given = {f"a_{keyword}" if keyword in ("min", "max") else keyword: variable for keyword, variable in call.kws}
        for name in ("a_min", "a_max")[max(len(call.args) - 1, 0) :]:
            given[name] = given.get(name) or self.insert(numba_ir.Const(None, call.loc))
        call.kws = list(given.items())

    def _rewrite_hypot(self, call: numba_ir.Expr) -> None:
        coordinates = call.vararg or self.insert(numba_ir.Expr.build_tuple(call.args, call.loc))
        self.statement.value = self.call_expression(library.hypot, coordinates)

    def _as_tuple_if_attribute(self, variable: numba_ir.Var) -> numba_ir.Var:
        """Return `tuple(variable)` if it holds an attribute, since a field of the state has a known length."""
        source = self.definition(variable)
        if getattr(source, "op", None) != "getattr":
            return variable
        name = self.insert(numba_ir.Const(source.attr, variable.loc))
        return self.insert_call(attribute_as_tuple, source.value, name, variable)

    def _unify_rows(self, matrix: numba_ir.Var) -> None:
        """Let the rows of a matrix such as `[[c, -s], [0, 1]]` differ in type, by making it a tuple of tuples."""
        if not (self._is_literal_sequence(matrix) and (outer := self.definition(matrix)).items):
            return
        rows = [self.definition(row) for row in outer.items if self._is_literal_sequence(row)]
        if len(rows) == len(outer.items) and len({len(row.items) for row in rows}) == 1 and rows[0].items:
            for sequence in (outer, *rows):
                sequence.op = "build_tuple"

    def _rewrite_conversion(self, call: numba_ir.Expr, target: type) -> None:
        if issubclass(target, enum.IntFlag):  # Any combination of its members is a member too.
            self.statement.value = self.call_expression(np.int64, call.args[0])
        elif members := self.enum_members(call.func):
            arguments = self.insert_global(members), call.args[0]
            self.statement.value = self.call_expression(conversions.member_with_value, *arguments)
        elif isinstance(self.global_value(call.args[0]), str):  # Numba needs to see the text of `float("inf")`.
            return
        elif target in (float, int):
            self._convert_first(call, conversions.as_number)
        elif target is bool or issubclass(target, np.number | np.bool_):
            self._convert_first(call, conversions.as_scalar)

    def _rewrite_iteration(self, call: numba_ir.Expr, builtin: object) -> None:
        if builtin is tuple:
            is_collection = isinstance(self.global_value(call.args[0]), Constant | enum.EnumType)
            items = self.as_iterable(call.args[0]) if is_collection else call.args[0]
            self.statement.value = self.call_expression(as_tuple, self._as_tuple_if_attribute(items))
        elif builtin in (any, all):
            self._replace_callee(call, conversions.any_of if builtin is any else conversions.all_of)
            call.args = [self.as_iterable(call.args[0])]
        elif builtin in (min, max) and len(call.args) > 1:
            call.args = [self.insert_call(conversions.as_scalar, variable) for variable in call.args]
        elif builtin is zip:
            call.args = [self.as_iterable(variable) for variable in call.args]
        elif builtin is sum and not self.enum_members(call.args[0]):
            self._convert_first(call, iterable)
        else:
            call.args = [self.as_iterable(call.args[0]), *call.args[1:]]
            if [keyword for keyword, _ in call.kws] == ["default"]:
                call.args, call.kws = [self.insert_call(conversions.or_default, call.args[0], call.kws[0][1])], []
            elif builtin in (min, max):
                self._convert_first(call, conversions.not_empty)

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
            axis = self.definition(dict(call.kws)["axis"]) if "axis" in dict(call.kws) else None
            if name == "concatenate" and isinstance(axis, numba_ir.Const) and axis.value is None:
                conversion, call.kws = conversions.flat, [pair for pair in call.kws if pair[0] != "axis"]
            arrays = [self.insert_call(conversion, variable) for variable in sequence.items]
            if name == "stack":
                arrays = [self.insert_call(np.asarray, variable) for variable in arrays]
            call.args = [self.insert(numba_ir.Expr.build_tuple(arrays, call.loc)), *call.args[1:]]
        elif name in conversions.LIST_JOINERS:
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
        """Return True for a list or a tuple that is written out in full where it is used."""
        found = self.definition(variable)
        if not (variable.is_temp and getattr(found, "op", None) in ("build_list", "build_tuple")):
            return False
        # A comprehension, or a list such as `[*a, b]`, goes on to call `append` or `extend`.
        owners = (expr.value for block in self._function.blocks.values() for expr in block.find_exprs("getattr"))
        return not any(self.definition(owner) is found for owner in owners)

    def _method_owner(self, call: numba_ir.Expr) -> numba_ir.Var | None:
        """Return the variable whose method is called, or None if the callee is not a method."""
        found = self.definition(call.func)
        is_method = getattr(found, "op", None) == "getattr"
        return found.value if is_method and not isinstance(self.global_value(found.value), ModuleType) else None
