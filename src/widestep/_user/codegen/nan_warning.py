"""Warns when a task with a tuple state gives a reward or an observation that is NaN.

Such envs go on stepping, whereas a task with typed state raises. The search runs over the whole block after the loop
over envs, so it does not get in the way of vectorising that loop.
"""

import ctypes
import warnings

from llvmlite import ir
from numba.core import cgutils

from widestep._user.api.faults import Fault
from widestep._user.api.task import Task, function_label
from widestep._user.codegen.block import BlockReader
from widestep._user.codegen.failures import cause_of_fault
from widestep._user.dialect.emit import BYTE, FLOAT, INT64, call_kernel, is_nonzero

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_FAULT_BY_ROLE = {"step": Fault.NAN_REWARD, "observe": Fault.NAN_OBSERVATION}


class NanWarning:
    """A warning that compiled code can issue once, and then once more after each `rearm`.

    The compiled code holds the addresses of this object's flag and callback, so the object must outlive that code.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._is_armed, self._callback = task, ctypes.c_uint8(1), _CALLBACK(self._warn)

    def rearm(self) -> None:
        """Let the next NaN cause a warning again."""
        self._is_armed.value = 1

    def emit_check(self, builder: ir.IRBuilder, block: BlockReader, role: str, values: ir.Value, width: int) -> None:
        """Emit a search of the block's rewards or observations, which have `width` floats an env and may be null."""
        flag = builder.inttoptr(INT64(ctypes.addressof(self._is_armed)), BYTE.as_pointer())
        address = INT64(ctypes.cast(self._callback, ctypes.c_void_p).value)
        callback = builder.inttoptr(address, ir.FunctionType(INT64, [INT64, INT64]).as_pointer())
        is_armed = is_nonzero(builder, builder.load_atomic(flag, "monotonic", 1))
        with builder.if_then(builder.and_(is_armed, cgutils.is_not_null(builder, values))):
            arguments = [builder.bitcast(values, FLOAT.as_pointer()), builder.mul(block.count, INT64(width))]
            env = builder.udiv(call_kernel(builder, "first_nan", INT64, arguments), INT64(width))
            with builder.if_then(builder.icmp_signed("<", env, block.count), likely=False):
                must_fail = builder.call(callback, [block.index_in_batch(env), INT64(list(_FAULT_BY_ROLE).index(role))])
                cause = cause_of_fault(_FAULT_BY_ROLE[role], role)
                block.fail_if(builder.select(is_nonzero(builder, must_fail), cause, INT64(0)), env)

    def _warn(self, env: int, role_index: int) -> int:
        """Issue the warning, on the thread that found the NaN. Return 1 if a filter turned it into an error, else 0."""
        role = list(_FAULT_BY_ROLE)[role_index]
        try:
            problem = _FAULT_BY_ROLE[role].value
            message = f"{function_label(self._task, role)} in env {env}: {problem}; check_task can show the cause"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        except Warning:
            return 1
        self._is_armed.value = 0
        return 0
