"""The one list of the arrays that have an entry for each env. Blocks, copies, snapshots and estimates all read it."""

from dataclasses import dataclass

import numpy as np

from widestep._native.engine import GENERATOR_WORDS, STREAM_WORDS
from widestep._tasks.fields import Field, Fields


@dataclass(frozen=True)
class PerEnv:
    name: str  # of its member of Block, in cext/engine/table.pxd
    field: Field
    played: bool = False  # playing ahead changes it, and so works on a copy
    stored: bool = True  # a snapshot keeps it as it is


def per_env_arrays(fields: Fields, exact: bool, episode_stats: bool) -> list[PerEnv]:
    arrays = [
        PerEnv("state", fields.state, played=True),
        PerEnv("actions", fields.actions, played=True, stored=False),
        PerEnv("steps", Field(np.dtype(np.int32)), played=True),
        PerEnv("status", Field(np.dtype(np.uint8)), played=True),
        PerEnv("streams", Field(np.dtype(np.uint32), (STREAM_WORDS,))),
    ]
    if exact:
        arrays.append(PerEnv("generators", Field(np.dtype(np.uint64), (GENERATOR_WORDS,)), played=True))
    if episode_stats:
        arrays.append(PerEnv("returns", Field(np.dtype(np.float64))))
        arrays.append(PerEnv("start_times", Field(np.dtype(np.float64)), stored=False))  # a snapshot keeps their age
    return arrays


def bytes_an_env(fields: Fields, arrays: list[PerEnv]) -> int:
    """Of those arrays, and of what one step returns."""
    flags = 2 * np.dtype(np.bool_).itemsize
    outputs = [field for field in (*fields.records, fields.rewards) if field]
    return sum(field.nbytes for field in (*(array.field for array in arrays), *outputs)) + flags
