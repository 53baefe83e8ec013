"""Helpers for writing LLVM IR, which both this package and `codegen` use. They change nothing in Numba."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import callconv, cgutils
from numba.core.base import BaseContext
from numba.np.arrayobj import populate_array
from numpy.typing import ArrayLike

from widestep._user.api.rng import kernels

# These are LLVM's types. Calling one makes a constant, as in INT64(0).
BIT, BYTE, INT32, INT64 = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOAT, DOUBLE, VOID = ir.FloatType(), ir.DoubleType(), ir.VoidType()

# These are Numba's classes of real scalar types, for use with `isinstance`.
REAL_TYPES = (types.Boolean, types.Integer, types.Float)

# An LLVM value does not say which Python type it stands for, so it often travels with its Numba type.
TypedValue = tuple[types.Type, ir.Value]

# LLVM's linker needs the address of each kernel function that `call_kernel` can name.
for _name, _address in kernels().USER_FUNCTIONS.items():
    binding.add_symbol(f"widestep_{_name}", _address)


def address_at(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value | int) -> ir.Value:
    """Return the address of `pointer[index]`."""
    return builder.gep(pointer, [INT64(index) if isinstance(index, int) else index], inbounds=True)


def load_at(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value | int) -> ir.Value:
    """Return the value of `pointer[index]`."""
    return builder.load(address_at(builder, pointer, index))


def stack_buffer(builder: ir.IRBuilder, item_type: ir.Type, count: int = 1) -> ir.Value:
    """Return a pointer to `count` uninitialised items on the stack.

    They are allocated at the start of the function, so that the stack does not grow if the current code is in a loop.
    """
    with builder.goto_entry_block():
        return builder.bitcast(builder.alloca(ir.ArrayType(item_type, count)), item_type.as_pointer())


def constant_array(builder: ir.IRBuilder, values: ArrayLike, item_type: ir.Type) -> ir.Value:
    """Store the flattened values as a constant of the module, and return a pointer to the first."""
    items = np.ravel(values).tolist()
    name = builder.module.get_unique_name("constants")
    array = cgutils.global_constant(builder, name, ir.ArrayType(item_type, len(items))(items))
    return builder.bitcast(array, item_type.as_pointer())


def is_nonzero(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Return a bit that is set if the integer is not zero."""
    return builder.icmp_unsigned("!=", value, value.type(0))


def call_kernel(builder: ir.IRBuilder, name: str, result_type: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
    """Emit a call to one of the functions that the kernels export for users' tasks, in `user_support.pxi`."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"widestep_{name}"), arguments)


def should_stop(builder: ir.IRBuilder) -> ir.Value:
    """Return a bit that is set if the engine wants the current call to stop, as it does after Ctrl-C."""
    return is_nonzero(builder, call_kernel(builder, "poll_block", INT32, []))


@dataclass
class Emitter:
    """An IR builder together with Numba's context, which knows how Numba's types are represented in LLVM.

    Code that raises can be emitted only into a function that has Numba's calling convention.
    """

    context: BaseContext
    builder: ir.IRBuilder
    location: str = ""  # The user's file and line, which is appended to error messages.

    def with_numpy_errors(self) -> "Emitter":
        """Return an emitter for the same position whose arithmetic is NumPy's, so that 1 / 0 is inf and no error."""
        context = self.context.subtarget(error_model=callconv.create_error_model("numpy", self.context))
        return Emitter(context, self.builder, self.location)

    def raise_if(self, condition: ir.Value, exception: type[BaseException], message: str) -> None:
        """Emit code that raises the exception if the condition holds at run time."""
        with self.builder.if_then(condition, likely=False):
            self.context.call_conv.return_user_exc(self.builder, exception, (message + self.location,))

    def call(self, function: object, argument_types: Sequence[types.Type], values: Sequence[ir.Value]) -> TypedValue:
        """Emit a call to any function or operator that Numba supports, and return the result with its type.

        The caller owns a new reference to the result, and must release it if it is an array or a list.
        """
        context, builder = self.context, self.builder
        callee = context.typing_context.resolve_value_type(function)
        signature = callee.get_call_type(context.typing_context, tuple(argument_types), {})
        cast = [context.cast(builder, *each) for each in zip(values, argument_types, signature.args, strict=True)]
        return signature.return_type, context.get_function(callee, signature)(builder, cast)

    def array_view(self, array_type: types.Array, data: ir.Value, shape: Sequence[ir.Value | int]) -> ir.Value:
        """Return a C-contiguous array that views the memory at `data` without owning it.

        The first length in `shape` may be a run-time value. The others must be ints.
        """
        context, builder = self.context, self.builder
        array, item_type = context.make_array(array_type)(context, builder), context.get_data_type(array_type.dtype)
        item_size = context.get_abi_sizeof(item_type)
        populate_array(
            array,
            data=builder.bitcast(data, item_type.as_pointer()),
            shape=[INT64(length) if isinstance(length, int) else length for length in shape],
            strides=[INT64(item_size * int(np.prod(shape[axis + 1 :]))) for axis in range(len(shape))],
            itemsize=INT64(item_size),
            meminfo=None,
        )
        return array._getvalue()
