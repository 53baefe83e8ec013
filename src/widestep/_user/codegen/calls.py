"""Emits calls to a user's compiled functions, and flattens their results into float32 buffers.

A function may return any mixture of tuples, lists and arrays of any real numbers. Flattening gives the rest of the
generated code one layout to deal with.
"""

import operator
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler import CompileResult

from widestep._user.api.result_forms import (
    NoneForm,
    NumberForm,
    ResultForm,
    SequenceForm,
    WrongResult,
    size_of,
    wrong_kind,
    wrong_length,
)
from widestep._user.codegen.failures import cause_of_status
from widestep._user.dialect.arrays import ArrayValue, is_real_array
from widestep._user.dialect.emit import FLOAT, INT64, REAL_TYPES, Emitter, address_at, stack_buffer
from widestep._user.dialect.type_names import describe_type

# An argument of a user's function. A list of values is passed as a tuple.
Argument: TypeAlias = ir.Value | list[ir.Value]


class FunctionCaller:
    """Emits calls to one of the user's functions.

    Creating it adds a wrapper to the module, which calls the function and flattens the result. The wrapper has Numba's
    calling convention, so that it can raise if a list or an array turns out to have the wrong length. A mismatch with
    the `expected` structure that the types already show raises `WrongResult` at once.
    """

    def __init__(self, module: ir.Module, role: str, compiled: CompileResult, expected: ResultForm) -> None:
        self._role, self._context, self.result_size = role, compiled.target_context, size_of(expected)
        context, signature = self._context, compiled.signature
        passed_types = [each for each in signature.args if not isinstance(each, types.Omitted)]
        self._argument_types = (types.CPointer(types.float32), *passed_types)
        self._wrapper = ir.Function(module, context.call_conv.get_function_type(types.none, self._argument_types), role)
        self._wrapper.linkage = "internal"
        self._wrapper.attributes.add("alwaysinline")

        builder = ir.IRBuilder(self._wrapper.append_basic_block())
        self._emitter = Emitter(context, builder)
        out, *arguments = context.call_conv.decode_arguments(builder, self._argument_types, self._wrapper)
        # An argument that is left at its default has that value in its type, and needs only a placeholder.
        arguments += [context.get_constant_null(omitted) for omitted in signature.args[len(passed_types) :]]
        result = context.call_internal(builder, compiled.fndesc, signature, arguments)
        self._flatten(expected, signature.return_type, result, out)
        context.nrt.decref(builder, signature.return_type, result)
        context.call_conv.return_native_none(builder)

    def __call__(
        self, builder: ir.IRBuilder, *arguments: Argument, out: ir.Value | None = None
    ) -> tuple[ir.Value, ir.Value]:
        """Emit a call. Return a pointer to the flattened result, and the cause of the call's failure, or 0.

        The result is written to `out`. Without that it goes on the stack, and so must be small.
        """
        context = self._context
        if out is None:
            out = stack_buffer(builder, FLOAT, self.result_size)
            cgutils.memset(builder, out, INT64(4 * self.result_size), 0)
        values = [
            context.make_tuple(builder, argument_type, value) if isinstance(value, list) else value
            for argument_type, value in zip(self._argument_types, (out, *arguments), strict=True)
        ]
        status, _ = context.call_conv.call_function(builder, self._wrapper, types.none, self._argument_types, values)
        return out, cause_of_status(builder, status, self._role)

    def _flatten(self, expected: ResultForm, value_type: types.Type, value: ir.Value, out: ir.Value) -> None:
        """Emit the stores that write a result, or a part of one, to `out`."""
        context, builder = self._context, self._emitter.builder
        if isinstance(expected, NoneForm) and value_type == types.none:
            return
        if is_real_array(value_type) and not value_type.ndim:  # np.where returns such an array when given numbers.
            value_type, value = value_type.dtype, ArrayValue(self._emitter, value_type, value).load([])
        if isinstance(expected, NumberForm) and isinstance(value_type, REAL_TYPES):
            if expected.is_flag:
                value_type, value = types.boolean, context.is_true(builder, value_type, value)
            builder.store(context.cast(builder, value, value_type, types.float32), out)
        elif isinstance(expected, SequenceForm) and isinstance(value_type, types.BaseTuple):
            if len(value_type) != len(expected):
                raise WrongResult(wrong_length(expected, len(value_type)))
            for index, item_type in enumerate(value_type):
                self._flatten(expected[index], item_type, builder.extract_value(value, index), out)
                out = address_at(builder, out, size_of(expected[index]))
        elif (
            isinstance(expected, SequenceForm)
            and _is_list_or_array(value_type)
            and len(set(map(type, expected.items))) <= 1
        ):
            self._flatten_sequence(expected, value_type, value, out)
        else:
            found = "None on some paths" if isinstance(value_type, types.Optional) else describe_type(value_type)
            raise WrongResult(wrong_kind(expected, found))

    def _flatten_sequence(self, expected: SequenceForm, value_type: types.Type, value: ir.Value, out: ir.Value) -> None:
        """Emit a loop that flattens a list or an array, whose length is known only at run time."""
        emitter, builder, count = self._emitter, self._emitter.builder, INT64(len(expected))
        _, length = emitter.call(len, [value_type], [value])
        emitter.raise_if(builder.icmp_signed("!=", length, count), ValueError, wrong_length(expected, None))
        if not expected.items:
            return
        expected_item = expected.items[0]
        with cgutils.for_range(builder, count) as loop:
            item_type, item = emitter.call(operator.getitem, [value_type, types.intp], [value, loop.index])
            item_out = address_at(builder, out, builder.mul(loop.index, INT64(size_of(expected_item))))
            self._flatten(expected_item, item_type, item, item_out)
            self._context.nrt.decref(builder, item_type, item)


def _is_list_or_array(value_type: types.Type) -> bool:
    return isinstance(value_type, types.List) or (isinstance(value_type, types.Array) and value_type.ndim > 0)
