"""Carries an exception out of compiled code without the GIL.

A failure's cause is the address of Numba's record of the exception, with the function's role in its low bits. For
a fault that our own loops find, a small number stands in for the address.
"""

import enum
from typing import Any

from numba import njit, types
from numba.core import callconv
from numba.extending import intrinsic

from widestep._user.api.task import ROLES, Task, title
from widestep._user.dialect.code import INT64

_ROLES = (None, *ROLES)  # so that no cause is 0
_ALIGNMENT = 8  # of the record, which holds pointers


class NotANumber(FloatingPointError, ValueError):
    pass


class Fault(enum.Enum):
    STOPPED = "it was interrupted"
    NAN_REWARD = "the reward is NaN"
    NAN_OBSERVATION = "the observation has a NaN"
    OUTSIDE_SPACE = "a Discrete or MultiDiscrete observation is outside observation_space"
    EMPTY_MASK = "the mask allows no action, though the episode goes on; allow one, or have step terminate"
    EMPTY_COMPONENT = "the mask allows no choice for a component of the action; allow one, or have step terminate"


_FAULTS = (None, *Fault)


def fault_cause(fault: Fault, role: str) -> Any:
    return INT64(_FAULTS.index(fault) * _ALIGNMENT + _ROLES.index(role))


def cause_of(builder: Any, status: Any, role: str) -> Any:
    """Emit the cause for a call's status, which is 0 for success."""
    record = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, INT64), INT64(0))
    return builder.select(status.is_error, builder.add(record, INT64(_ROLES.index(role))), INT64(0))


@intrinsic
def _propagate(typing_context: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], callconv.excinfo_ptr_t)
        status = callconv.Status(**dict.fromkeys(callconv.Status._fields))
        with builder.if_then(builder.icmp_unsigned("!=", arguments[0], INT64(0))):
            context.call_conv.return_status_propagate(
                builder, status._replace(code=callconv.RETCODE_USEREXC, excinfoptr=pointer)
            )
        return context.get_dummy_value()

    return types.none(types.int64), emit


@njit
def _raise_recorded(record: int) -> None:
    """Numba's wrapper builds the exception, and frees a record that was allocated: so use each only once."""
    _propagate(record)


def exception_for(task: Task, env: int, cause: int) -> Exception:
    role = cause % _ALIGNMENT
    place = f"{title(task, str(_ROLES[role]))} failed in env {env}"
    if 0 < cause // _ALIGNMENT < len(_FAULTS):
        fault = list(Fault)[cause // _ALIGNMENT - 1]
        return (NotANumber if fault.name.startswith("NAN") else ValueError)(f"{place}: {fault.value}")
    try:
        _raise_recorded(cause - role)
    except Exception as original:
        return _reworded(original.with_traceback(None), place)
    return RuntimeError(place)


def _reworded(original: Exception, place: str) -> Exception:
    """Of the same type, unless that type cannot carry our message."""
    message = f"{place}: {str(original) or type(original).__name__}"
    try:
        error = type(original)(message)
    except Exception:
        error = RuntimeError(message)
    if place not in str(error):
        error = RuntimeError(message)
    if type(error) is not type(original):
        error.__cause__ = original
    return error
