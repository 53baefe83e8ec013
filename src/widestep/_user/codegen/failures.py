"""Carries an exception out of compiled code, which runs without the GIL and so cannot create one.

A failure travels as one int64, its *cause*, which the engine hands back to `exception_for`. The low three bits give the
role of the function that failed. The other bits hold one of these:

- The address of Numba's record of an exception that the user's function raised.
- The number of a `Fault` that our own generated code found. It is too small to be an address.
- Zero, if the function failed without an exception, as it does when it is interrupted.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import njit, types
from numba.core import callconv, cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic

from widestep._user.api.faults import Fault
from widestep._user.api.task import ROLES, Task, function_label
from widestep._user.dialect.emit import INT64, is_nonzero

_ROLES = (None, *ROLES)  # Roles are numbered from 1, so that the cause of a failure is never 0.
_ALIGNMENT = 8  # Numba's record holds pointers, so its address is a multiple of this.


_FAULTS = (None, *Fault)


def cause_of_fault(fault: Fault, role: str) -> ir.Constant:
    """Return the cause that blames a fault on the function with the given role."""
    return INT64(_FAULTS.index(fault) * _ALIGNMENT + _ROLES.index(role))


def cause_of_status(builder: ir.IRBuilder, status: callconv.Status, role: str) -> ir.Value:
    """Return the cause for the status that a call to a Numba function gave. It is 0 if the call succeeded."""
    record = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, INT64), INT64(0))
    return builder.select(status.is_error, builder.add(record, INT64(_ROLES.index(role))), INT64(0))


def unless_failed(
    builder: ir.IRBuilder, cause: ir.Value, condition: ir.Value, emit: Callable[[], ir.Value]
) -> ir.Value:
    """Emit code that runs only if `cause` is 0 and the condition holds, and return the cause after it.

    `emit` adds that code, and returns its cause.
    """
    result = cgutils.alloca_once_value(builder, cause)
    with builder.if_then(builder.and_(builder.not_(is_nonzero(builder, cause)), condition)):
        builder.store(emit(), result)
    return builder.load(result)


def exception_for(task: Task, env: int, cause: int) -> Exception:
    """Return the exception for a failure, with the task, the function and the env in its message.

    Its attribute `failed_role` is the role of that function, such as "reset". Call this only once for each failure,
    because it may free Numba's record of the exception.
    """
    role = str(_ROLES[cause % _ALIGNMENT])
    error = _exception_with_prefix(cause, f"{function_label(task, role)} failed in env {env}")
    vars(error)["failed_role"] = role  # The class is the user's own, so only an attribute can carry this.
    return error


def _exception_with_prefix(cause: int, prefix: str) -> Exception:
    fault_number, role_number = divmod(cause, _ALIGNMENT)
    if 0 < fault_number < len(_FAULTS):
        return list(Fault)[fault_number - 1].exception(prefix)
    try:
        _raise_recorded(cause - role_number)
    except Exception as original:
        return _with_prefix(original.with_traceback(None), prefix)
    return RuntimeError(prefix)


@intrinsic
def _propagate(typing_context: TypingContext, record: types.Type) -> tuple[Signature, Callable]:
    """Make the calling function fail with the exception that is recorded at an address, unless that is 0."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        pointer = builder.inttoptr(values[0], callconv.excinfo_ptr_t)
        status = callconv.Status(**dict.fromkeys(callconv.Status._fields))
        with builder.if_then(builder.icmp_unsigned("!=", values[0], INT64(0))):
            context.call_conv.return_status_propagate(
                builder, status._replace(code=callconv.RETCODE_USEREXC, excinfoptr=pointer)
            )
        return context.get_dummy_value()

    return types.none(types.int64), emit


@njit
def _raise_recorded(record: int) -> None:
    """Raise the exception that is recorded at an address. Numba's wrapper for Python callers is what builds it."""
    _propagate(record)


def _with_prefix(original: Exception, prefix: str) -> Exception:
    """Return an exception like the original, with a prefix. It is a `RuntimeError` if the class cannot take that."""
    message = f"{prefix}: {str(original) or type(original).__name__}"
    try:
        error = type(original)(message)
    except Exception:
        error = RuntimeError(message)
    if prefix not in str(error):
        error = RuntimeError(message)
    if type(error) is not type(original):
        error.__cause__ = original
    return error
