"""Computes `out[:] = a * b + 1` straight into `out`. Numba would allocate an array for it, which takes longer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numba import types
from numba.core import ir

from widestep._user.dialect.code import REALS, Site
from widestep._user.dialect.elements import Elements
from widestep._user.dialect.records import RecordType
from widestep._user.dialect.stores import Formula, is_real_array

_HARMLESS = ("getattr", "static_getitem", "build_tuple", "binop", "unary")


def is_stored_at_once(step: Any, body: Sequence[Any], type_of: Callable[[str], Any]) -> bool:
    """Whether the statement is an expression of arrays, whose next use fills a view, with no side effect between."""
    if getattr(step.value, "op", None) != "arrayexpr" or not step.target.is_temp:
        return False
    kinds = [type_of(variable.name) for variable in step.list_vars()]
    if not all(is_real_array(kind) or isinstance(kind, REALS) for kind in kinds):
        return False
    start = next(k for k, other in enumerate(body) if other is step) + 1
    for k, later in enumerate(body[start:], start):
        if isinstance(later, ir.SetItem | ir.StaticSetItem | ir.SetAttr):
            is_last_use = any(isinstance(rest, ir.Del) and rest.value == step.target.name for rest in body[k:])
            is_used_again = any(step.target in rest.list_vars() for rest in body[k + 1 :])
            return later.value == step.target and is_last_use and not is_used_again and _fills_a_view(later, type_of)
        if not isinstance(later, ir.Del) and (step.target in later.list_vars() or not _is_harmless(later, type_of)):
            return False
    return False


def _is_harmless(step: Any, type_of: Callable[[str], Any]) -> bool:
    if not isinstance(step, ir.Assign):
        return False
    is_slice = isinstance(type_of(step.target.name), types.SliceType)
    return is_slice or not isinstance(step.value, ir.Expr) or step.value.op in _HARMLESS


def _fills_a_view(store: Any, type_of: Callable[[str], Any]) -> bool:
    target = type_of(store.target.name)
    if isinstance(target, RecordType):
        return is_real_array(target.stored_type(store.attr if isinstance(store, ir.SetAttr) else store.index))
    variable = getattr(store, "index_var", None) or getattr(store, "index", None)
    if not (is_real_array(target) and isinstance(variable, ir.Var)):
        return False
    index = type_of(variable.name)
    parts = index if isinstance(index, types.BaseTuple) else [index]
    return all(isinstance(part, types.Integer | types.SliceType | types.EllipsisType) for part in parts)


def formula_of(site: Site, tree: Any, operands: Mapping[str, tuple[Any, Any]], dtype: Any) -> Formula:
    """`tree` is Numba's: an operator or ufunc with its arguments, each a variable, a constant or such a tree."""
    arrays = {name: Elements(site, *operand) for name, operand in operands.items() if is_real_array(operand[0])}
    site = site.as_in_numpy()
    context = site.context

    def compute(items: list[Any]) -> Any:
        elements = {name: (array.kind.dtype, item) for (name, array), item in zip(arrays.items(), items, strict=True)}

        def evaluate(node: Any) -> tuple[Any, Any]:
            if isinstance(node, ir.Var):
                return elements.get(node.name) or operands[node.name]
            if isinstance(node, ir.Const):
                kind = context.typing_context.resolve_value_type(node.value)
                return kind, context.get_constant(kind, node.value)
            kinds, values = zip(*map(evaluate, node[1]), strict=True)
            return site.apply(node[0], [types.unliteral(kind) for kind in kinds], values)

        kind, value = evaluate(tree)
        return context.cast(site.builder, value, kind, dtype)

    return Formula(dtype, list(arrays.values()), compute)
