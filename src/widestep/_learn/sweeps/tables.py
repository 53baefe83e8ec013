"""Stores a table for each run of a study as one set of arrays. The runs need not have the same columns."""

from collections.abc import Sequence

import numpy as np

from widestep._base.files import Arrays, require_layout

EVALUATION_COLUMNS = ("timesteps", "return_mean", "return_std")


def column_dtype(name: str) -> type[np.generic]:
    return np.int64 if name in ("timesteps", "episodes") else np.float64


def table_lengths(tables: Sequence[Arrays]) -> np.ndarray:
    return np.array([len(table["timesteps"]) for table in tables], np.int64)


def joined_columns(tables: Sequence[Arrays]) -> Arrays:
    """Return each column with the rows of all the tables that have it."""
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.concatenate([table[name] for table in tables if name in table]) for name in names}


def split_columns(columns: Arrays, names: Sequence[Sequence[str]], lengths: np.ndarray) -> list[Arrays]:
    """Return the tables that `joined_columns` stored, given the names of the columns and the length of each."""
    if (lengths < 0).any():
        raise ValueError("a curve has a negative length")
    tables, ends = [], dict[str, int]()
    for own_names, length in zip(names, lengths.tolist(), strict=True):
        if "timesteps" not in own_names:
            raise ValueError("a curve has no timesteps")
        ends |= {name: ends.get(name, 0) + length for name in own_names}
        tables.append({name: columns[name][ends[name] - length : ends[name]] for name in own_names})
    for name, end in ends.items():
        require_layout(columns, name, (end,), column_dtype(name))
    return tables
