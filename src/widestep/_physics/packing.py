"""Lays out a model's tables in memory as the compiled engine reads them. The engine names their columns itself."""

import re
from collections.abc import Mapping

import numpy as np

from widestep._base.compiled import Description, description_of, engine_of, functions_of
from widestep._physics.model import Table
from widestep._physics.shortcuts import with_shortcuts

_FAMILY, _NAME = "spatial", "engine"
_ALIGNMENT = 16


def engine_description() -> Description:
    """Return what `describe_engine` in cext/tasks/spatial/spatial.cpp reports."""
    return description_of(_FAMILY, _NAME)


def engine_address(backend: str, exact: bool) -> int:
    """Return the address of the compiled engine's functions."""
    return engine_of(_FAMILY, _NAME, "exact" if exact else backend)


def engine_functions(backend: str) -> dict[str, int]:
    """Return the addresses of the functions that the engine adds to the table of a user's robot."""
    return functions_of(_FAMILY, _NAME, backend)


def field_number(name: str) -> int:
    """Return the number by which the engine knows a field of MjData."""
    return list(engine_description()["fields"]).index(name)


def columns_of(table: str) -> tuple[str, ...]:
    """Return the names of a table's columns."""
    return _row_dtype(table, exact=True).names or ()


def pack(tables: Mapping[str, Table], exact: bool) -> np.ndarray:
    """Return one buffer that begins with each table's address and length. It cannot be copied, as it points to itself.

    `tables` has those of a model, and may have those of a task too.
    """
    tables = with_shortcuts(tables)
    names = [name for name in engine_description()["tables"] if name in tables]
    rows = [_records(name, tables[name], exact) for name in names]
    sizes = [16 * len(names), *(each.nbytes for each in rows)]
    ends = np.cumsum([-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes]).tolist()
    buffer = np.zeros(ends[-1] // 8, np.uint64)
    for index, (records, start) in enumerate(zip(rows, ends, strict=False)):
        buffer[2 * index : 2 * index + 2] = buffer.ctypes.data + start, len(records)
        buffer.view(np.uint8)[start : start + records.nbytes] = records.view(np.uint8)
    return buffer


def _records(name: str, table: Table, exact: bool) -> np.ndarray:
    dtype = _row_dtype(name, exact)
    columns = {column: np.asarray(values) for column, values in table.items()}
    if "max_D" in columns:  # float64 can bear much stiffer contacts before rounding matters.
        columns["max_D"] = columns["max_D"] * (1e5 if exact else 1)
    if columns.keys() != set(dtype.names or ()):
        raise RuntimeError(f"the table {name} has the columns {list(columns)}, but was compiled with {dtype.names}")
    records = np.zeros(max(len(values) for values in columns.values()), dtype)
    with np.errstate(over="ignore"):  # A bound that float32 cannot hold is as good as infinite.
        for column, values in columns.items():
            records[column] = values.reshape(records[column].shape)
    return records


def _row_dtype(name: str, exact: bool) -> np.dtype:
    members = []
    for kind, dtype in (("integers", np.int32), ("numbers", np.float64 if exact else np.float32)):
        for declaration in engine_description()[f"{name}.{kind}"]:
            column, *size = re.findall(r"\w+", declaration)
            members.append((column, dtype, tuple(map(int, size))))
    row = np.dtype(members, align=True)
    compiled = engine_description()["tables"][name]  # This is the size in exact mode.
    if exact and row.itemsize != compiled:
        raise RuntimeError(f"a row of the table {name} has {row.itemsize} bytes, but was compiled with {compiled}")
    return row
