"""A few words for writing LLVM's IR."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

BYTE, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()


def at(builder: Any, pointer: Any, index: Any) -> Any:
    """The address of `pointer[index]`."""
    return builder.gep(pointer, [INT64(index) if isinstance(index, int) else index], inbounds=True)


def read(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(at(builder, pointer, index))


def on_stack(builder: Any, kind: Any, count: int = 1) -> Any:
    """Room for `count` values, taken once however often the current block runs."""
    with builder.goto_entry_block():
        return builder.bitcast(builder.alloca(ir.ArrayType(kind, count)), kind.as_pointer())


def call_address(builder: Any, address: int, result: Any, arguments: Sequence[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(INT64(address), kind.as_pointer()), arguments)
