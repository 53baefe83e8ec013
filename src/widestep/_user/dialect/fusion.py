"""Computes a statement such as `out[:] = a * b + 1` directly into `out`, with no temporary array.

Numba already merges the operators on the right into one "array expression". But it allocates a new array for the result
and then copies that, which for small arrays takes longer than the arithmetic. So `lowering.py` skips the expression
when it reaches it, and evaluates it element by element within the store.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import ir as numba_ir

from widestep._user.dialect.arrays import ArrayValue, is_real_array
from widestep._user.dialect.assignment import LazyArray
from widestep._user.dialect.emit import REAL_TYPES, Emitter, TypedValue
from widestep._user.dialect.records import RecordType

# Numba keeps an array expression as a tree. A node is a variable, a constant, or a function with its operands.
_Tree: TypeAlias = "numba_ir.Var | numba_ir.Const | tuple[object, Sequence[_Tree]]"

# A function that returns the type of the variable with a given name.
_TypeOf = Callable[[str], types.Type]

_WITHOUT_SIDE_EFFECTS = ("getattr", "static_getitem", "build_tuple", "binop", "unary")


def can_fuse(statement: numba_ir.Assign, body: Sequence[numba_ir.Stmt], type_of: _TypeOf) -> bool:
    """Return True if the statement is an array expression that can be deferred until its result is stored.

    The result must be used only once, to fill a view of an array later in the same `body`. No statement in between may
    have a side effect, since that could change the operands.
    """
    result = statement.target
    if getattr(statement.value, "op", None) != "arrayexpr" or not result.is_temp:
        return False
    variable_types = [type_of(variable.name) for variable in statement.list_vars()]
    if not all(is_real_array(each) or isinstance(each, REAL_TYPES) for each in variable_types):
        return False
    start = next(k for k, other in enumerate(body) if other is statement) + 1
    for k, later in enumerate(body[start:], start):
        if isinstance(later, numba_ir.SetItem | numba_ir.StaticSetItem | numba_ir.SetAttr):
            is_deleted = any(isinstance(rest, numba_ir.Del) and rest.value == result.name for rest in body[k:])
            is_used_again = any(result in rest.list_vars() for rest in body[k + 1 :])
            return later.value == result and is_deleted and not is_used_again and _fills_a_view(later, type_of)
        if not isinstance(later, numba_ir.Del) and (result in later.list_vars() or not _is_pure(later, type_of)):
            return False
    return False


def _is_pure(statement: numba_ir.Stmt, type_of: _TypeOf) -> bool:
    """Return True if the statement is known to have no side effect."""
    if not isinstance(statement, numba_ir.Assign):
        return False
    makes_slice = isinstance(type_of(statement.target.name), types.SliceType)
    return makes_slice or not isinstance(statement.value, numba_ir.Expr) or statement.value.op in _WITHOUT_SIDE_EFFECTS


def _fills_a_view(store: numba_ir.Stmt, type_of: _TypeOf) -> bool:
    """Return True if the store is to an array field of a record, or to an array with only integers and slices."""
    target_type = type_of(store.target.name)
    if isinstance(target_type, RecordType):
        field = store.attr if isinstance(store, numba_ir.SetAttr) else store.index
        return is_real_array(target_type.stored_type(field))
    index = getattr(store, "index_var", None) or getattr(store, "index", None)
    if not (is_real_array(target_type) and isinstance(index, numba_ir.Var)):
        return False
    index_type = type_of(index.name)
    parts = index_type if isinstance(index_type, types.BaseTuple) else [index_type]
    return all(isinstance(part, types.Integer | types.SliceType | types.EllipsisType) for part in parts)


def lazy_expression(emitter: Emitter, tree: _Tree, operands: Mapping[str, TypedValue], dtype: types.Type) -> LazyArray:
    """Return an array expression as a `LazyArray`. `operands` has the value of each variable in the tree, by name."""
    arrays = {name: ArrayValue(emitter, *operand) for name, operand in operands.items() if is_real_array(operand[0])}
    emitter = emitter.with_numpy_errors()
    context = emitter.context

    def compute(items: list[ir.Value]) -> ir.Value:
        elements = {name: (array.type.dtype, item) for (name, array), item in zip(arrays.items(), items, strict=True)}

        def evaluate(node: _Tree) -> TypedValue:
            if isinstance(node, tuple):
                function, children = node
                child_types, values = zip(*map(evaluate, children), strict=True)
                return emitter.call(function, [types.unliteral(each) for each in child_types], values)
            if isinstance(node, numba_ir.Var):
                return elements.get(node.name) or operands[node.name]
            constant_type = context.typing_context.resolve_value_type(node.value)
            return constant_type, context.get_constant(constant_type, node.value)

        result_type, result = evaluate(tree)
        return context.cast(emitter.builder, result, result_type, dtype)

    return LazyArray(dtype, list(arrays.values()), compute)
