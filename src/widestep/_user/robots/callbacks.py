"""Lets Python functions stand in a task table, and gives them the arrays of the block that they are called on."""

import ctypes
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widestep._native.task_table import BLOCK_OFFSETS, STATUS_ENDED, STREAM_WORDS, GuardedCall
from widestep._tasks.fields import Field, Fields

BLOCK_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)
_LIST_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.POINTER(ctypes.c_int32), ctypes.c_ssize_t)


def _array_at(address: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, memoryview((ctypes.c_char * size).from_address(address)))


class BlockView:
    """The Block of cext/driver/table.h. Each array has the envs on its first axis, and lives only for the call."""

    def __init__(self, address: int, fields: Fields) -> None:
        assert fields.carried
        self.address, self._fields = address, fields
        self.count, self.first_index = self._member("count").value, self._member("first_index").value
        self.state, self.carried = self._array("state", fields.state), self._array("carried", fields.carried)
        self.steps = self._array("steps", Field(np.dtype(np.int32)))
        self.status = self._array("status", Field(np.dtype(np.uint8)))
        self.streams = self._array("streams", Field(np.dtype(np.uint32), (STREAM_WORDS,)))

    def _member(self, name: str) -> ctypes.c_int64:
        return ctypes.c_int64.from_address(self.address + BLOCK_OFFSETS[name])

    def _array(self, name: str, field: Field) -> np.ndarray:
        return _array_at(self._member(name).value, field.dtype, (self.count, *field.shape))

    def output(self, name: str) -> np.ndarray | None:
        """Return the named output, or None if the task lacks it or nobody needs it."""
        field = Field(np.dtype(np.bool_)) if name == "terminated" else getattr(self._fields, name)
        return self._array(name, field) if field and self._member(name).value else None

    def running_envs(self) -> list[int]:
        return np.flatnonzero(self.status & STATUS_ENDED == 0).tolist()

    def actions(self) -> np.ndarray:
        """Return the actions, each as a flat row of floats."""
        field, stride = self._fields.actions, self._member("stride").value
        rows = _array_at(self._member("actions").value, field.dtype, ((field.rows - 1) * stride + self.count,))
        return rows[np.arange(self.count)[:, None] + stride * np.arange(field.rows)]

    def parameters(self, count: int) -> list[list[float]]:
        """Return each env's values of all the parameters."""
        shared = _array_at(self._member("shared_params").value, np.dtype(np.float64), (count,))
        offsets = _array_at(self._member("param_offsets").value, np.dtype(np.int64), (count,))
        values = np.tile(shared, (self.count, 1))
        for k in np.flatnonzero(offsets >= 0):
            row = self._member("param_rows").value + 4 * int(offsets[k])
            values[:, k] = _array_at(row, np.dtype(np.float32), (self.count,))
        return values.tolist()


class Callbacks:
    """Turns Python functions into the addresses of table functions, and keeps those valid.

    No exception can pass through the driver. So one that a function raises is kept here, and the block fails with a
    cause for which `exception` returns it. Its attribute `failed_env` may say which of the block's envs it is about.
    """

    def __init__(self, fields: Fields) -> None:
        self._fields, self._alive = fields, list[object]()
        self._exceptions, self._causes = dict[int, BaseException](), itertools.count(1)

    def on_block(self, function: Callable[[BlockView], None]) -> int:
        return self._address(BLOCK_FUNCTION, lambda block: function(BlockView(block, self._fields)))

    def on_list(self, function: Callable[[BlockView, list[int]], None]) -> int:
        return self._address(
            _LIST_FUNCTION, lambda block, envs, count: function(BlockView(block, self._fields), envs[:count])
        )

    @property
    def has_exception(self) -> bool:
        return bool(self._exceptions)

    def exception(self, cause: int) -> BaseException:
        return self._exceptions.pop(cause)

    def _address(self, prototype: Callable[..., Any], function: Callable[..., None]) -> int:
        self._alive.append(callback := prototype(GuardedCall(function, self._exceptions, self._causes)))
        return ctypes.cast(callback, ctypes.c_void_p).value or 0
