"""Emits the code that finds each env's data in the engine's `Block` struct, which cext/driver/table.h declares.

The block's arrays are stored in rows, and a row has one entry for each env. An entry is a single number for a tuple
state or an action, which have a row for each component. It is a whole record for a typed state or an output.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from widestep._native.task_table import BLOCK_OFFSETS, GROUP_SIZE, STATUS_ENDED, STREAM_WORDS
from widestep._tasks.fields import Fields
from widestep._user.dialect.emit import BYTE, DOUBLE, FLOAT, INT32, INT64, address_at, is_nonzero, load_at

# Everything that the code for a group of envs needs, by name. It is flat so that it can be passed as the arguments of
# a generated function. Each array of the block maps to pointers to its rows, at the group's first env.
# The other keys are:
#   "shared"          the value of each parameter that all envs share, and -0.0 for the others
#   "params"          a row for each parameter, which holds -0.0 for a shared one; it may be absent if all are shared
#   "stride"          the number of items from one row of the state or the actions to the next
#   "wants <output>"  a bit that is set if the caller needs that output
#   "tables"          the address and the length of each of the user's tables, which `loops.py` adds
#   "draws"           the precomputed random draws, which `loops.py` adds for a step
Rows = Mapping[str, list[ir.Value]]

_ROBOT_CONTEXT_WORDS = 2  # The RobotContext of cext/tasks/spatial/robot.h comes before the data tables.
_OUTPUTS = ("observations", "action_masks", "info")


def _array_layouts(fields: Fields) -> dict[str, tuple[ir.Type, int]]:
    """Return, for each array of the block, the type of its items and the number of items in one env's entry."""
    return {
        "state": (BYTE, fields.state.nbytes) if fields.state.dtype.names else (FLOAT, 1),
        **({"carried": (BYTE, fields.carried.nbytes)} if fields.carried else {}),
        "actions": (DOUBLE if fields.actions.dtype == np.float64 else FLOAT, 1),
        "steps": (INT32, 1),
        "status": (BYTE, 1),
        "streams": (INT32, STREAM_WORDS),
        "rewards": (FLOAT, 1),
        "terminated": (BYTE, 1),
        **{name: (BYTE, field.nbytes) for name, field in zip(_OUTPUTS, fields.records, strict=True) if field},
    }


@dataclass
class Lane:
    """One env of a group, with methods that emit the loads and stores of its data."""

    builder: ir.IRBuilder
    fields: Fields
    rows: Rows
    index: ir.Value  # The env's position in the group.

    def address(self, name: str, row: int = 0) -> ir.Value:
        """Return the address of the env's entry in a row of the named array."""
        _, width = _array_layouts(self.fields)[name]
        return address_at(self.builder, self.rows[name][row], self.builder.mul(self.index, INT64(width)))

    def read(self, name: str, row: int = 0) -> ir.Value:
        return self.builder.load(self.address(name, row))

    def write(self, name: str, value: ir.Value, row: int = 0) -> None:
        self.builder.store(value, self.address(name, row))

    def wants(self, output: str) -> ir.Value:
        """Return a bit that is set if the engine needs the output on this call."""
        return self.rows[f"wants {output}"][0]

    def has_ended(self) -> ir.Value:
        """Return a bit that is set if the env's episode has ended and it has not yet been reset."""
        return is_nonzero(self.builder, self.builder.and_(self.read("status"), BYTE(STATUS_ENDED)))

    def params(self) -> list[ir.Value]:
        """Return the env's parameters as float64.

        Each is the sum of a shared value and an entry of a row. One of the two is always -0.0, and adding that changes
        no bit, so one loop without branches serves any mixture of shared and per-env parameters. If there are no rows,
        LLVM can move arithmetic on the parameters out of the loop.
        """
        builder, values = self.builder, self.rows["shared"]
        if "params" in self.rows:
            per_env = (load_at(builder, row, self.index) for row in self.rows["params"])
            values = [builder.fadd(*pair) for pair in zip(per_env, values, strict=True)]
        return [builder.fpext(value, DOUBLE) for value in values]


class BlockReader:
    """The `Block` that one of the table's functions receives. Creating a reader emits the loads of its members.

    `parameters` has the positions of those parameters that the task's functions are given.
    """

    def __init__(self, fields: Fields, parameters: Sequence[int], builder: ir.IRBuilder, block: ir.Value) -> None:
        self._fields, self._builder, self._block = fields, builder, block
        self._arrays = {name: self._load(name, item.as_pointer()) for name, (item, _) in _array_layouts(fields).items()}
        self.count, self._stride = self._load("count", INT64), self._load("stride", INT64)
        self._param_rows = self._load("param_rows", FLOAT.as_pointer())
        self.shares_all_params = cgutils.is_null(builder, self._param_rows)
        self.wants_observations = cgutils.is_not_null(builder, self._arrays["observations"])

        # `Lane.params` explains the negative zeros.
        zeros = ir.ArrayType(FLOAT, GROUP_SIZE)([-0.0] * GROUP_SIZE)
        self._zeros = builder.bitcast(cgutils.global_constant(builder, "zeros", zeros), FLOAT.as_pointer())
        offsets = self._load("param_offsets", INT64.as_pointer())
        shared = self._load("shared_params", DOUBLE.as_pointer())
        self._offsets = [load_at(builder, offsets, k) for k in parameters]
        self._is_shared = [builder.icmp_signed("<", offset, INT64(0)) for offset in self._offsets]
        self._shared = [
            builder.select(is_shared, builder.fptrunc(load_at(builder, shared, k), FLOAT), FLOAT(-0.0))
            for k, is_shared in zip(parameters, self._is_shared, strict=True)
        ]

    def rows(self, first: ir.Value) -> dict[str, list[ir.Value]]:
        """Return the `Rows` of the group that starts at the block's env `first`."""
        builder, fields = self._builder, self._fields
        # A task with typed state may have very many action components, so it reaches their rows through the stride.
        row_counts = {"state": fields.state.rows, "actions": 1 if fields.state.dtype.names else fields.actions.rows}
        rows = {"shared": self._shared, "stride": [self._stride]}
        for name, (_, width) in _array_layouts(fields).items():
            start = builder.gep(self._arrays[name], [builder.mul(first, INT64(width))])
            count = row_counts.get(name, 1)
            rows[name] = [builder.gep(start, [builder.mul(self._stride, INT64(k))]) for k in range(count)]
            if name in _OUTPUTS:
                rows[f"wants {name}"] = [cgutils.is_not_null(builder, self._arrays[name])]
        start = builder.gep(self._param_rows, [first])
        rows["params"] = [
            builder.select(is_shared, self._zeros, builder.gep(start, [offset]))
            for is_shared, offset in zip(self._is_shared, self._offsets, strict=True)
        ]
        return rows

    def data_tables(self, count: int) -> list[ir.Value]:
        """Return the address and then the length of each of the user's tables. The block's context lists them."""
        context = self._load("context", INT64.as_pointer())
        first = _ROBOT_CONTEXT_WORDS if self._fields.carried else 0
        values = [load_at(self._builder, context, first + k) for k in range(2 * count)]
        values[::2] = [self._builder.inttoptr(address, BYTE.as_pointer()) for address in values[::2]]
        return values

    def index_in_batch(self, env: ir.Value) -> ir.Value:
        """Return the index by which the user knows one of the block's envs."""
        builder, ids = self._builder, self._load("ids", INT32.as_pointer())
        offset = cgutils.alloca_once_value(builder, env)
        with builder.if_then(cgutils.is_not_null(builder, ids)):
            builder.store(builder.sext(load_at(builder, ids, env), INT64), offset)
        return builder.add(self._load("first_index", INT64), builder.load(offset))

    def fail_if(self, cause: ir.Value, env: ir.Value) -> None:
        """Emit code that, unless the cause is 0, records the failure in the block and returns 0 to the engine."""
        builder = self._builder
        with builder.if_then(is_nonzero(builder, cause), likely=False):
            builder.store(env, self._address("failed_env", INT64))
            builder.store(cause, self._address("failure_cause", INT64))
            builder.ret(INT32(0))

    def _address(self, member: str, member_type: ir.Type) -> ir.Value:
        address = address_at(self._builder, self._block, BLOCK_OFFSETS[member])
        return self._builder.bitcast(address, member_type.as_pointer())

    def _load(self, member: str, member_type: ir.Type) -> ir.Value:
        return self._builder.load(self._address(member, member_type))
