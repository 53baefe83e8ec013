"""A few words for writing LLVM's IR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import callconv, cgutils
from numba.np.arrayobj import populate_array

from widestep._user.api.rng import kernels

BIT, BYTE, INT32, INT64 = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOAT, DOUBLE, VOID = ir.FloatType(), ir.DoubleType(), ir.VoidType()
REALS = (types.Boolean, types.Integer, types.Float)

INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
CALLED: dict[str, Any] = INLINED | {"forceinline": False}

for _name, _address in kernels().USER_FUNCTIONS.items():
    binding.add_symbol(f"widestep_{_name}", _address)


class Refusal(Exception):
    """Code that we will not compile, with the whole of the reason. It passes through Numba as it is."""


def at(builder: Any, pointer: Any, index: Any) -> Any:
    """The address of `pointer[index]`."""
    return builder.gep(pointer, [INT64(index) if isinstance(index, int) else index], inbounds=True)


def read(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(at(builder, pointer, index))


def on_stack(builder: Any, kind: Any, count: int = 1) -> Any:
    """Room for `count` values, taken once however often the current block runs."""
    with builder.goto_entry_block():
        return builder.bitcast(builder.alloca(ir.ArrayType(kind, count)), kind.as_pointer())


def is_set(builder: Any, value: Any) -> Any:
    return builder.icmp_unsigned("!=", value, value.type(0))


def call_kernel(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """One of the functions of draws.pxi."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"widestep_{name}"), arguments)


def should_stop(builder: Any) -> Any:
    return is_set(builder, call_kernel(builder, "poll_block", INT32, []))


@dataclass
class Site:
    """Where code is being emitted, in a function of Numba's calling convention. `place` ends its errors' messages."""

    context: Any
    builder: Any
    place: str = ""

    def as_in_numpy(self) -> "Site":
        """The same place, where 1 / 0 is inf."""
        context = self.context.subtarget(error_model=callconv.create_error_model("numpy", self.context))
        return Site(context, self.builder, self.place)

    def raise_if(self, condition: Any, kind: type[BaseException], message: str) -> None:
        with self.builder.if_then(condition, likely=False):
            self.context.call_conv.return_user_exc(self.builder, kind, (message + self.place,))

    def apply(self, function: Any, kinds: Sequence[Any], values: Sequence[Any]) -> tuple[Any, Any]:
        """Emit a call of anything that Numba knows. Return the result's type, and a new reference to it."""
        context, builder = self.context, self.builder
        callee = context.typing_context.resolve_value_type(function)
        signature = callee.get_call_type(context.typing_context, tuple(kinds), {})
        cast = [context.cast(builder, *each) for each in zip(values, kinds, signature.args, strict=True)]
        return signature.return_type, context.get_function(callee, signature)(builder, cast)

    def array(self, kind: Any, data: Any, shape: Sequence[Any]) -> Any:
        """A C-contiguous array over memory that it does not own. Only its first length may be a variable."""
        context, builder = self.context, self.builder
        array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        size = context.get_abi_sizeof(item)
        populate_array(
            array,
            data=builder.bitcast(data, item.as_pointer()),
            shape=[INT64(length) if isinstance(length, int) else length for length in shape],
            strides=[INT64(size * int(np.prod(shape[axis + 1 :]))) for axis in range(len(shape))],
            itemsize=INT64(size),
            meminfo=None,
        )
        return array._getvalue()
