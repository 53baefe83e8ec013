"""Reads the engine's Block in IR."""

from typing import Any

from gymnasium.spaces import Discrete
from llvmlite import ir
from numba.core import cgutils

from widestep._native.engine import BLOCK_OFFSETS, GROUP_SIZE, STREAM_WORDS
from widestep._user.compiler.code import BYTE, DOUBLE, FLOAT, INT32, INT64, at, read
from widestep._user.task import Task

_ITEMS = {
    "state": FLOAT,
    "actions": FLOAT,
    "shared_params": DOUBLE,
    "param_rows": FLOAT,
    "param_offsets": INT64,
    "steps": INT32,
    "status": BYTE,
    "streams": INT32,
    "observations": FLOAT,
    "rewards": FLOAT,
    "terminated": BYTE,
}


def action_size(task: Task) -> int:
    return 1 if isinstance(task.action_space, Discrete) else task.action_space.shape[0]


class BlockReader:
    """Its methods give pointers to the rows of up to GROUP envs, from the block's env `first` on."""

    def __init__(self, task: Task, builder: Any, block: Any) -> None:
        self._task, self._builder, self._block = task, builder, block
        self._fields = {name: builder.load(self._address(name)) for name in ("count", "stride", *_ITEMS)}
        self.count = self._fields["count"]
        self.wants_observations = cgutils.is_not_null(builder, self._fields["observations"])

        # A parameter is the sum of a shared value and an entry of a row, and one of the two is always -0.0, which
        # changes nothing. So a single loop, with no branch, serves shared parameters and each env's own.
        zeros = ir.ArrayType(FLOAT, GROUP_SIZE)([-0.0] * GROUP_SIZE)
        self._zeros = builder.bitcast(cgutils.global_constant(builder, "zeros", zeros), FLOAT.as_pointer())
        self._offsets = [read(builder, self._fields["param_offsets"], k) for k in range(len(task.params))]
        self._is_shared = [builder.icmp_signed("<", offset, INT64(0)) for offset in self._offsets]
        self.shared_params = [
            builder.select(
                is_shared, builder.fptrunc(read(builder, self._fields["shared_params"], k), FLOAT), FLOAT(-0.0)
            )
            for k, is_shared in enumerate(self._is_shared)
        ]

    def _address(self, name: str) -> Any:
        kind = _ITEMS[name].as_pointer() if name in _ITEMS else INT64
        return self._builder.bitcast(at(self._builder, self._block, BLOCK_OFFSETS[name]), kind.as_pointer())

    def row(self, name: str, first: Any) -> Any:
        width = {"streams": STREAM_WORDS, "observations": self._task.observation_space.shape[0]}.get(name, 1)
        return at(self._builder, self._fields[name], self._builder.mul(first, INT64(width)))

    def rows(self, name: str, first: Any) -> list[Any]:
        """Of the state or the actions."""
        count = len(self._task.state) if name == "state" else action_size(self._task)
        start, stride = self.row(name, first), self._fields["stride"]
        return [at(self._builder, start, self._builder.mul(stride, INT64(k))) for k in range(count)]

    def param_rows(self, first: Any) -> list[Any]:
        builder, start = self._builder, self.row("param_rows", first)
        return [
            builder.select(is_shared, self._zeros, at(builder, start, offset))
            for is_shared, offset in zip(self._is_shared, self._offsets, strict=True)
        ]

    def fail_if(self, cause: Any, env: Any) -> None:
        """Unless the cause is 0, record the failure and return from the table's function."""
        builder = self._builder
        with builder.if_then(builder.icmp_unsigned("!=", cause, INT64(0)), likely=False):
            builder.store(env, self._address("failed_env"))
            builder.store(cause, self._address("failure_cause"))
            builder.ret(INT32(0))
