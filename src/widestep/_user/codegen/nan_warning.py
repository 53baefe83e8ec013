"""Warns of a NaN that a task in the tuple form gives. Such envs go on stepping, where typed ones raise."""

import ctypes
import warnings
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from widestep._user.api.task import Task, title
from widestep._user.codegen.block import BlockReader
from widestep._user.codegen.failures import Fault, fault_cause
from widestep._user.dialect.code import BYTE, FLOAT, INT64, call_kernel, is_set

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_FAULTS = {"step": Fault.NAN_REWARD, "observe": Fault.NAN_OBSERVATION}


class NanWarning:
    """It speaks once, and once more after each `rearm`."""

    def __init__(self, task: Task) -> None:
        self._task, self._is_armed, self._callback = task, ctypes.c_uint8(1), _CALLBACK(self._warn)

    def rearm(self) -> None:
        self._is_armed.value = 1

    def _warn(self, env: int, which: int) -> int:
        """It runs on the thread that found the NaN. Nonzero if warnings are errors."""
        role = list(_FAULTS)[which]
        try:
            words = f"{title(self._task, role)} in env {env}: {_FAULTS[role].value}; check_task can show the cause"
            warnings.warn(words, RuntimeWarning, stacklevel=3)
        except Warning:
            return 1
        self._is_armed.value = 0
        return 0

    def emit(self, builder: Any, block: BlockReader, role: str, values: Any, width: int) -> None:
        """Look at the block's rewards or observations, which may be null."""
        flag = builder.inttoptr(INT64(ctypes.addressof(self._is_armed)), BYTE.as_pointer())
        address = INT64(ctypes.cast(self._callback, ctypes.c_void_p).value)
        callback = builder.inttoptr(address, ir.FunctionType(INT64, [INT64, INT64]).as_pointer())
        is_armed = is_set(builder, builder.load_atomic(flag, "monotonic", 1))
        with builder.if_then(builder.and_(is_armed, cgutils.is_not_null(builder, values))):
            arguments = [builder.bitcast(values, FLOAT.as_pointer()), builder.mul(block.count, INT64(width))]
            env = builder.udiv(call_kernel(builder, "first_nan", INT64, arguments), INT64(width))
            with builder.if_then(builder.icmp_signed("<", env, block.count), likely=False):
                answer = builder.call(callback, [block.index_among_all(env), INT64(list(_FAULTS).index(role))])
                block.fail_if(builder.select(is_set(builder, answer), fault_cause(_FAULTS[role], role), INT64(0)), env)
