"""Keeps integer arithmetic from giving another answer than Python's in silence.

Numba computes with machine integers. So `2 ** -1` is 0, `10 ** 30` wraps around, `1 << 70` and `int(nan)` are
arbitrary, and the difference of two unsigned numbers is never negative. Where we can, we convert an operand so that the
answer is Python's. In the other cases we emit a check that raises. Sums and products are not checked for overflow.
"""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import Signature
from numba.extending import lower_builtin, overload, type_callable

from widestep._user.dialect.assignment import is_out_of_range
from widestep._user.dialect.emit import BIT, DOUBLE, INT64, Emitter
from widestep._user.dialect.jit_options import INLINED

# This maps each in-place operator to its plain form, such as `operator.iadd` to `operator.add`.
IN_PLACE_OPERATORS = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift")
}

_INTEGER_TYPES = (types.Integer, types.Boolean)
_POWERS = (operator.pow, operator.ipow, pow, np.power)
_SHIFTS = (operator.lshift, operator.ilshift, operator.rshift, operator.irshift)
_CONVERSIONS_TO_INT = (int, round, math.floor, math.ceil, math.trunc)


def as_signed(value: object) -> None:
    """Stand for an operator's left operand in compiled code, where `rewrites.py` inserts the call.

    An unsigned number of up to 32 bits becomes an int64, so that a difference can be negative. Any other value is
    unchanged.
    """


@type_callable(as_signed)
def _type_as_signed(context: TypingContext) -> Callable[..., types.Type]:
    return lambda value: types.int64 if value in (types.uint8, types.uint16, types.uint32) else value


@lower_builtin(as_signed, types.Any)
def _lower_as_signed(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    value = context.cast(builder, arguments[0], signature.args[0], signature.return_type)
    return impl_ret_borrowed(context, builder, signature.return_type, value)


def as_float(x: float | np.ndarray) -> float | np.ndarray:
    """Convert integers to floats. `rewrites.py` applies this to the base of a power such as `2 ** -n`."""
    return x * 1.0


@overload(as_float, jit_options=INLINED, strict=False)
def _overload_as_float(x: types.Type) -> Callable[..., object]:
    return as_float if isinstance(getattr(x, "dtype", x), _INTEGER_TYPES) else lambda x: x


def check_operation(
    emitter: Emitter,
    function: object,
    argument_types: Sequence[types.Type],
    values: Sequence[ir.Value],
    result_type: types.Type,
) -> None:
    """Emit the checks that must run before a call, if it is an integer power, a shift, or a conversion to an integer.

    `function` is an operator, a Python function, or Numba's type for a class such as `np.int32`.
    """
    builder = emitter.builder

    def argument_as(k: int, to_type: types.Type) -> ir.Value:
        return emitter.context.cast(builder, values[k], argument_types[k], to_type)

    def is_among(functions: Sequence[object]) -> bool:
        return any(function is other for other in functions)

    takes_two_integers = len(values) == 2 and all(isinstance(each, _INTEGER_TYPES) for each in argument_types)
    gives_integer = isinstance(result_type, types.Integer)
    if is_among(_POWERS) and takes_two_integers and gives_integer:
        is_negative = builder.icmp_signed("<", argument_as(1, types.int64), INT64(0))
        # The bases -1, 0 and 1 are exempt, since none of their powers is a fraction.
        is_base_large = builder.icmp_unsigned(">", builder.add(argument_as(0, types.int64), INT64(1)), INT64(2))
        is_fraction = builder.and_(is_negative, is_base_large)
        emitter.raise_if(is_fraction, ValueError, "an integer to a negative power needs a float, as in 2.0 ** n")
        overflows = _power_overflows(emitter, argument_as(0, types.float64), values[1], argument_types[1])
        emitter.raise_if(overflows, OverflowError, _overflow_message("power"))
    elif is_among(_SHIFTS) and takes_two_integers:
        is_too_far = builder.icmp_unsigned(">", argument_as(1, types.int64), INT64(63))
        emitter.raise_if(is_too_far, ValueError, "compiled integers have 64 bits, so a shift must be by 0 to 63")
    elif (is_among(_CONVERSIONS_TO_INT) or isinstance(function, types.NumberClass)) and gives_integer:
        if len(values) != 1 or not isinstance(argument_types[0], types.Float):
            return
        is_nan = builder.fcmp_unordered("uno", values[0], values[0])
        emitter.raise_if(is_nan, ValueError, "cannot convert float NaN to integer")
        wide_type = result_type if result_type == types.uint64 else types.int64
        overflows = is_out_of_range(emitter, values[0], argument_types[0], wide_type)
        emitter.raise_if(overflows, OverflowError, _overflow_message("float"))


def _overflow_message(what: str) -> str:
    return f"this {what} is too large for a compiled integer, which has 64 bits"


def _power_overflows(emitter: Emitter, base: ir.Value, exponent: ir.Value, exponent_type: types.Type) -> ir.Value:
    """Return a bit that is set if `base ** exponent` needs more than 63 bits. The base is given as a float64."""
    builder = emitter.builder
    magnitude = builder.call(builder.module.declare_intrinsic("llvm.fabs", [DOUBLE]), [base])
    if isinstance(exponent_type, types.IntegerLiteral):  # A comparison can be vectorised, and a logarithm cannot.
        power = exponent_type.literal_value
        return builder.fcmp_ordered(">", magnitude, DOUBLE(2 ** (63 / power))) if power > 1 else BIT(0)
    exponent = emitter.context.cast(builder, exponent, exponent_type, types.float64)
    bits = builder.fmul(builder.call(builder.module.declare_intrinsic("llvm.log2", [DOUBLE]), [magnitude]), exponent)
    return builder.fcmp_ordered(">=", bits, DOUBLE(63))
