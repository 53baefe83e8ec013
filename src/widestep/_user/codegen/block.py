"""Reads the engine's Block in IR."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from widestep._native.task_table import BLOCK_OFFSETS, GROUP_SIZE, STATUS_ENDED, STREAM_WORDS
from widestep._tasks.fields import Fields
from widestep._user.dialect.code import BYTE, DOUBLE, FLOAT, INT32, INT64, at, is_set, read

Rows = Mapping[str, list[Any]]  # pointers and values by name, for consecutive envs

RECORDS = ("observations", "action_masks", "info")


def _items(fields: Fields) -> dict[str, tuple[Any, int]]:
    """For each array of the block, the type of its items, and how many of them an env has in a row."""
    return {
        "state": (BYTE, fields.state.nbytes) if fields.state.dtype.names else (FLOAT, 1),
        "actions": (DOUBLE if fields.actions.dtype == np.float64 else FLOAT, 1),
        "steps": (INT32, 1),
        "status": (BYTE, 1),
        "streams": (INT32, STREAM_WORDS),
        "rewards": (FLOAT, 1),
        "terminated": (BYTE, 1),
        **{name: (BYTE, field.nbytes) for name, field in zip(RECORDS, fields.records, strict=True) if field},
    }


@dataclass
class Lane:
    """One of the envs that `rows` point to."""

    builder: Any
    fields: Fields
    rows: Rows
    index: Any

    def address(self, name: str, row: int = 0) -> Any:
        width = _items(self.fields)[name][1]
        return at(self.builder, self.rows[name][row], self.builder.mul(self.index, INT64(width)))

    def read(self, name: str, row: int = 0) -> Any:
        return self.builder.load(self.address(name, row))

    def write(self, name: str, value: Any, row: int = 0) -> None:
        self.builder.store(value, self.address(name, row))

    def wants(self, record: str) -> Any:
        return self.rows[f"wants {record}"][0]

    def has_ended(self) -> Any:
        return is_set(self.builder, self.builder.and_(self.read("status"), BYTE(STATUS_ENDED)))

    def params(self) -> list[Any]:
        """A parameter is the sum of a shared value and an entry of a row, and one of the two is always -0.0, which
        changes nothing. So one loop, with no branch, serves any mixture. Without rows, LLVM hoists what it can."""
        builder, values = self.builder, self.rows["shared"]
        if "params" in self.rows:
            own = (read(builder, row, self.index) for row in self.rows["params"])
            values = [builder.fadd(*pair) for pair in zip(own, values, strict=True)]
        return [builder.fpext(value, DOUBLE) for value in values]


class BlockReader:
    def __init__(self, fields: Fields, param_count: int, builder: Any, block: Any) -> None:
        self._fields, self._builder, self._block = fields, builder, block
        self._arrays = {name: self._load(name, item.as_pointer()) for name, (item, _) in _items(fields).items()}
        self.count, self._stride = self._load("count", INT64), self._load("stride", INT64)
        self._param_rows = self._load("param_rows", FLOAT.as_pointer())
        self.shares_all_params = cgutils.is_null(builder, self._param_rows)
        self.wants_observations = cgutils.is_not_null(builder, self._arrays["observations"])

        zeros = ir.ArrayType(FLOAT, GROUP_SIZE)([-0.0] * GROUP_SIZE)
        self._zeros = builder.bitcast(cgutils.global_constant(builder, "zeros", zeros), FLOAT.as_pointer())
        offsets, shared = (
            self._load("param_offsets", INT64.as_pointer()),
            self._load("shared_params", DOUBLE.as_pointer()),
        )
        self._offsets = [read(builder, offsets, k) for k in range(param_count)]
        self._is_shared = [builder.icmp_signed("<", offset, INT64(0)) for offset in self._offsets]
        self._shared = [
            builder.select(is_shared, builder.fptrunc(read(builder, shared, k), FLOAT), FLOAT(-0.0))
            for k, is_shared in enumerate(self._is_shared)
        ]

    def _address(self, name: str, kind: Any) -> Any:
        return self._builder.bitcast(at(self._builder, self._block, BLOCK_OFFSETS[name]), kind.as_pointer())

    def _load(self, name: str, kind: Any) -> Any:
        return self._builder.load(self._address(name, kind))

    def rows(self, first: Any) -> dict[str, list[Any]]:
        """Of up to GROUP envs, from the block's env `first` on."""
        builder, counts = self._builder, {"state": self._fields.state.rows, "actions": self._fields.actions.rows}
        rows = {"shared": self._shared, "stride": [self._stride]}
        for name, (_, width) in _items(self._fields).items():
            start = builder.gep(self._arrays[name], [builder.mul(first, INT64(width))])
            count = 1 if name == "actions" and self._fields.state.dtype.names else counts.get(name, 1)
            rows[name] = [builder.gep(start, [builder.mul(self._stride, INT64(k))]) for k in range(count)]
            if name in RECORDS:
                rows[f"wants {name}"] = [cgutils.is_not_null(builder, self._arrays[name])]
        start = builder.gep(self._param_rows, [first])
        rows["params"] = [
            builder.select(is_shared, self._zeros, builder.gep(start, [offset]))
            for is_shared, offset in zip(self._is_shared, self._offsets, strict=True)
        ]
        return rows

    def index_among_all(self, env: Any) -> Any:
        builder, ids = self._builder, self._load("ids", INT32.as_pointer())
        place = cgutils.alloca_once_value(builder, env)
        with builder.if_then(cgutils.is_not_null(builder, ids)):
            builder.store(builder.sext(read(builder, ids, env), INT64), place)
        return builder.add(self._load("first_index", INT64), builder.load(place))

    def fail_if(self, cause: Any, env: Any) -> None:
        """Unless the cause is 0, record the failure and return from the table's function."""
        builder = self._builder
        with builder.if_then(is_set(builder, cause), likely=False):
            builder.store(env, self._address("failed_env", INT64))
            builder.store(cause, self._address("failure_cause", INT64))
            builder.ret(INT32(0))
