"""Lists the arrays that have an entry for each env. Blocks, copies, snapshots and memory estimates all use the list."""

from dataclasses import dataclass

import numpy as np

from widestep._native.task_table import GENERATOR_WORDS, STREAM_WORDS
from widestep._tasks.fields import Field, Fields


@dataclass(frozen=True)
class EnvArray:
    """One array with an entry for each env.

    Attributes:
        name: The name of its member of Block, in cext/driver/table.h.
        field: The dtype and shape of one entry.
        copied: Whether `simulate` and `evaluate`, which must leave the envs as they are, work on a copy of it.
        stored: Whether a snapshot keeps it as it is.
    """

    name: str
    field: Field
    copied: bool = False
    stored: bool = True


def env_arrays(fields: Fields, exact: bool, episode_stats: bool) -> list[EnvArray]:
    """Return the arrays of a batch whose task has these fields."""
    arrays = [
        *(EnvArray(name, field, copied=True) for name, field in fields.state_arrays.items()),
        EnvArray("actions", fields.actions, copied=True, stored=False),
        EnvArray("steps", Field(np.dtype(np.int32)), copied=True),
        EnvArray("status", Field(np.dtype(np.uint8)), copied=True),
        EnvArray("streams", Field(np.dtype(np.uint32), (STREAM_WORDS,))),
    ]
    if exact:
        arrays.append(EnvArray("generators", Field(np.dtype(np.uint64), (GENERATOR_WORDS,)), copied=True))
    if episode_stats:
        arrays.append(EnvArray("returns", Field(np.dtype(np.float64))))
        # A snapshot may be restored under another clock, so it keeps each episode's age and not its start time.
        arrays.append(EnvArray("start_times", Field(np.dtype(np.float64)), stored=False))
    return arrays


def bytes_per_env(fields: Fields, arrays: list[EnvArray]) -> int:
    """Return the memory that one env takes in those arrays and in the results of one step."""
    flags = 2 * np.dtype(np.bool_).itemsize
    outputs = [field for field in (*fields.records, fields.rewards) if field]
    return sum(field.nbytes for field in (*(array.field for array in arrays), *outputs)) + flags
