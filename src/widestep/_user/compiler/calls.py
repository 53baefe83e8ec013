"""Calls a compiled function for one env, and brings its result, of whatever types, into flat float32."""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from widestep._user.compiler.code import FLOAT, INT64, at, on_stack
from widestep._user.compiler.failures import cause_of
from widestep._user.plain import WrongResult
from widestep._user.results import Form, Number, Row, size_of, wrong_kind, wrong_length

_OUT = types.CPointer(types.float32)


class Call:
    """Wraps the function in one of Numba's calling convention, within which lists and arrays may raise."""

    def __init__(self, module: Any, role: str, compiled: Any, form: Row) -> None:
        self._role, self._context, self.size = role, compiled.target_context, size_of(form)
        context, signature = self._context, compiled.signature
        given = [kind for kind in signature.args if not isinstance(kind, types.Omitted)]
        self._kinds = (_OUT, *given)
        self._function = ir.Function(module, context.call_conv.get_function_type(types.none, self._kinds), role)
        self._function.linkage = "internal"
        self._function.attributes.add("alwaysinline")

        self._builder = builder = ir.IRBuilder(self._function.append_basic_block())
        out, *arguments = context.call_conv.decode_arguments(builder, self._kinds, self._function)
        arguments += [context.get_constant_null(kind) for kind in signature.args[len(given) :]]
        result = context.call_internal(builder, compiled.fndesc, signature, arguments)
        self._flatten(form, signature.return_type, result, out)
        context.nrt.decref(builder, signature.return_type, result)
        context.call_conv.return_native_none(builder)

    def __call__(self, builder: Any, *arguments: Any) -> tuple[Any, Any]:
        """Emit a call, with lists for tuples. Return where its result is, and the cause of its failure or else 0."""
        context, out = self._context, on_stack(builder, FLOAT, self.size)
        values = [
            context.make_tuple(builder, kind, value) if isinstance(value, list) else value
            for kind, value in zip(self._kinds, (out, *arguments), strict=True)
        ]
        cgutils.memset(builder, out, INT64(4 * self.size), 0)
        status, _ = context.call_conv.call_function(builder, self._function, types.none, self._kinds, values)
        return out, cause_of(builder, status, self._role)

    def _flatten(self, form: Form, kind: Any, value: Any, out: Any) -> None:
        context, builder = self._context, self._builder
        if isinstance(form, Number):
            if not isinstance(kind, types.Float | types.Integer | types.Boolean):
                raise WrongResult(wrong_kind(form, _words(kind)))
            if form.is_flag:
                kind, value = types.boolean, context.is_true(builder, kind, value)
            builder.store(context.cast(builder, value, kind, types.float32), out)
        elif isinstance(kind, types.BaseTuple):
            if len(kind) != len(form.items):
                raise WrongResult(wrong_length(form, len(kind)))
            for index, item_form in enumerate(form.items):
                self._flatten(item_form, kind[index], builder.extract_value(value, index), out)
                out = at(builder, out, size_of(item_form))
        elif isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim):
            self._flatten_sequence(form, kind, value, out)
        else:
            raise WrongResult(wrong_kind(form, _words(kind)))

    def _flatten_sequence(self, form: Row, kind: Any, value: Any, out: Any) -> None:
        context, builder, count = self._context, self._builder, INT64(len(form.items))
        if len(set(map(type, form.items))) > 1:
            raise WrongResult(wrong_kind(form, _words(kind)))
        _, length = self._apply(len, [kind], [value])
        with builder.if_then(builder.icmp_signed("!=", length, count), likely=False):
            context.call_conv.return_user_exc(builder, ValueError, (wrong_length(form, None),))
        for item_form in form.items[:1]:
            with cgutils.for_range(builder, count) as loop:
                item_kind, item = self._apply(operator.getitem, [kind, types.intp], [value, loop.index])
                place = at(builder, out, builder.mul(loop.index, INT64(size_of(item_form))))
                self._flatten(item_form, item_kind, item, place)
                context.nrt.decref(builder, item_kind, item)

    def _apply(self, function: Any, kinds: Sequence[Any], values: Sequence[Any]) -> tuple[Any, Any]:
        typing = self._context.typing_context
        callee = typing.resolve_value_type(function)
        signature = callee.get_call_type(typing, tuple(kinds), {})
        return signature.return_type, self._context.get_function(callee, signature)(self._builder, values)


def _words(kind: Any) -> str:
    if isinstance(kind, types.NoneType | types.Optional):
        return "None" if kind == types.none else "None on some paths"
    return f"of type {types.unliteral(kind)}"
