"""Calls a compiled function for one env, and brings its result, of whatever types, into flat float32."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from widestep._user.api.results import Form, Nothing, Number, Row, WrongResult, size_of, wrong_kind, wrong_length
from widestep._user.codegen.failures import cause_of
from widestep._user.dialect.code import FLOAT, INT64, REALS, Site, at, on_stack
from widestep._user.dialect.words import words_for

_OUT = types.CPointer(types.float32)


class Call:
    """Wraps the function in one of Numba's calling convention, within which lists and arrays may raise."""

    def __init__(self, module: Any, role: str, compiled: Any, form: Form) -> None:
        self._role, self._context, self.size = role, compiled.target_context, size_of(form)
        context, signature = self._context, compiled.signature
        given = [kind for kind in signature.args if not isinstance(kind, types.Omitted)]
        self._kinds = (_OUT, *given)
        self._function = ir.Function(module, context.call_conv.get_function_type(types.none, self._kinds), role)
        self._function.linkage = "internal"
        self._function.attributes.add("alwaysinline")

        builder = ir.IRBuilder(self._function.append_basic_block())
        self._site = Site(context, builder)
        out, *arguments = context.call_conv.decode_arguments(builder, self._kinds, self._function)
        arguments += [context.get_constant_null(kind) for kind in signature.args[len(given) :]]
        result = context.call_internal(builder, compiled.fndesc, signature, arguments)
        self._flatten(form, signature.return_type, result, out)
        context.nrt.decref(builder, signature.return_type, result)
        context.call_conv.return_native_none(builder)

    def __call__(self, builder: Any, *arguments: Any, out: Any = None) -> tuple[Any, Any]:
        """Emit a call, with lists for tuples. Return where its result is, and the cause of its failure or else 0.

        Without `out` the result is on the stack, and so must be small.
        """
        context = self._context
        if out is None:
            out = on_stack(builder, FLOAT, self.size)
            cgutils.memset(builder, out, INT64(4 * self.size), 0)
        values = [
            context.make_tuple(builder, kind, value) if isinstance(value, list) else value
            for kind, value in zip(self._kinds, (out, *arguments), strict=True)
        ]
        status, _ = context.call_conv.call_function(builder, self._function, types.none, self._kinds, values)
        return out, cause_of(builder, status, self._role)

    def _flatten(self, form: Form, kind: Any, value: Any, out: Any) -> None:
        context, builder = self._context, self._site.builder
        if isinstance(form, Nothing) and kind == types.none:
            return
        if isinstance(form, Number) and isinstance(kind, REALS):
            if form.is_flag:
                kind, value = types.boolean, context.is_true(builder, kind, value)
            builder.store(context.cast(builder, value, kind, types.float32), out)
        elif isinstance(form, Row) and isinstance(kind, types.BaseTuple):
            if len(kind) != len(form):
                raise WrongResult(wrong_length(form, len(kind)))
            for index, item_kind in enumerate(kind):
                self._flatten(form[index], item_kind, builder.extract_value(value, index), out)
                out = at(builder, out, size_of(form[index]))
        elif isinstance(form, Row) and _is_sequence(kind) and len(set(map(type, form.items))) <= 1:
            self._flatten_sequence(form, kind, value, out)
        else:
            words = "None on some paths" if isinstance(kind, types.Optional) else words_for(kind)
            raise WrongResult(wrong_kind(form, words))

    def _flatten_sequence(self, form: Row, kind: Any, value: Any, out: Any) -> None:
        site, builder, count = self._site, self._site.builder, INT64(len(form))
        _, length = site.apply(len, [kind], [value])
        site.raise_if(builder.icmp_signed("!=", length, count), ValueError, wrong_length(form, None))
        for item_form in form.items[:1]:
            with cgutils.for_range(builder, count) as loop:
                item_kind, item = site.apply(operator.getitem, [kind, types.intp], [value, loop.index])
                place = at(builder, out, builder.mul(loop.index, INT64(size_of(item_form))))
                self._flatten(item_form, item_kind, item, place)
                self._context.nrt.decref(builder, item_kind, item)


def _is_sequence(kind: Any) -> bool:
    return isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim > 0)
