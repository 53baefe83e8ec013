"""Raises where machine arithmetic would give another number than Python's, and say nothing."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import lower_builtin, type_callable

from widestep._user.dialect.code import BIT, DOUBLE, INT64, Site
from widestep._user.dialect.stores import misfit

_WHOLE = (types.Integer, types.Boolean)
_POWERS = (operator.pow, operator.ipow, pow, np.power)
_SHIFTS = (operator.lshift, operator.ilshift, operator.rshift, operator.irshift)
_TO_WHOLE = (int, round, math.floor, math.ceil, math.trunc)


def as_signed(value: Any) -> Any:
    """An operator's left side. A narrow unsigned number becomes an int, so that a difference can be negative."""


@type_callable(as_signed)
def _signed_type(context: Any) -> Any:
    return lambda value: types.int64 if value in (types.uint8, types.uint16, types.uint32) else value


@lower_builtin(as_signed, types.Any)
def _emit_signed(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[0], signature.args[0], signature.return_type)
    return impl_ret_borrowed(context, builder, signature.return_type, value)


def check_operation(site: Site, function: Any, kinds: Sequence[Any], values: Sequence[Any], result: Any) -> None:
    """`function` is an operator, a function, or the type of a class such as np.int32."""
    builder = site.builder

    def argument(k: int, to: Any) -> Any:
        return site.context.cast(builder, values[k], kinds[k], to)

    def is_among(functions: Sequence[Any]) -> bool:
        return any(function is other for other in functions)

    are_whole = len(kinds) == 2 and all(isinstance(kind, _WHOLE) for kind in kinds)
    if is_among(_POWERS) and are_whole and isinstance(result, types.Integer):
        is_negative = builder.icmp_signed("<", argument(1, types.int64), INT64(0))
        is_large = builder.icmp_unsigned(">", builder.add(argument(0, types.int64), INT64(1)), INT64(2))
        is_negative = builder.and_(is_negative, is_large)  # (-1) ** n is whole for any n
        site.raise_if(is_negative, ValueError, "an integer to a negative power needs a float, as in 2.0 ** n")
        site.raise_if(_power_overflows(site, argument(0, types.float64), values[1], kinds[1]), *_overflow("power"))
    elif is_among(_SHIFTS) and are_whole:
        is_beyond = builder.icmp_unsigned(">", argument(1, types.int64), INT64(63))
        site.raise_if(is_beyond, ValueError, "compiled integers have 64 bits, so a shift must be by 0 to 63")
    elif (is_among(_TO_WHOLE) or isinstance(function, types.NumberClass)) and isinstance(result, types.Integer):
        if len(kinds) != 1 or not isinstance(kinds[0], types.Float):
            return
        is_nan = builder.fcmp_unordered("uno", values[0], values[0])
        site.raise_if(is_nan, ValueError, "cannot convert float NaN to integer")
        wide = result if result == types.uint64 else types.int64
        site.raise_if(misfit(site, values[0], kinds[0], wide), *_overflow("float"))


def _overflow(what: str) -> tuple[type[Exception], str]:
    return OverflowError, f"this {what} is too large for a compiled integer, which has 64 bits"


def _power_overflows(site: Site, base: Any, exponent: Any, kind: Any) -> Any:
    builder = site.builder
    size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [DOUBLE]), [base])
    if isinstance(kind, types.IntegerLiteral):  # a comparison, which can be vectorised
        count = kind.literal_value
        return builder.fcmp_ordered(">", size, DOUBLE(2 ** (63 / count))) if count > 1 else BIT(0)
    exponent = site.context.cast(builder, exponent, kind, types.float64)
    bits = builder.fmul(builder.call(builder.module.declare_intrinsic("llvm.log2", [DOUBLE]), [size]), exponent)
    return builder.fcmp_ordered(">=", bits, DOUBLE(63))
