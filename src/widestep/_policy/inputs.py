"""Where a network's inputs lie in the record of an observation."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from widestep._native.engine import NUMBER_DTYPES

_Part = tuple[int, int, int, int, int]  # the InputPart of cext/engine/networks.pxd


def input_table(space: Any, record: np.dtype) -> np.ndarray:
    """A row for each InputPart, in the order of `gymnasium.spaces.flatten`. `record` is the dtype of `field_of`."""
    return np.array(list(_parts(space, record, 0)), np.int64).reshape(-1, 5)


@functools.lru_cache(maxsize=64)
def row_table(inputs: int) -> np.ndarray:
    """The same for observations that are already rows of float32."""
    return np.array([(0, NUMBER_DTYPES[np.dtype(np.float32)], inputs, 0, 0)], np.int64)


def _parts(space: Any, record: Any, offset: int) -> Iterator[_Part]:
    if isinstance(space, spaces.Dict):
        for key, child in space.items():
            dtype, start = record.fields[key][:2]
            yield from _parts(child, dtype.base, offset + start)
    elif record not in NUMBER_DTYPES:
        raise TypeError(f"an MLPPolicy cannot read observations of {record} inside the kernel")
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        for index, (count, start) in enumerate(zip(counts, np.ravel(space.start).astype(np.int64), strict=True)):
            yield offset + index * record.itemsize, NUMBER_DTYPES[record], 1, count, int(start)
    else:
        yield offset, NUMBER_DTYPES[record], spaces.flatdim(space), 0, 0
