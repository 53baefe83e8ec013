"""Batched spaces whose cost does not grow with the number of envs."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space
from gymnasium.vector.utils import batch_space

from widestep.spaces import Box


def batched(space: Space, num_envs: int) -> Any:
    """What `batch_space` gives. For our Box and for Discrete, its arrays are read-only views of a single row."""
    if not isinstance(space, Box | Discrete):
        return batch_space(space, num_envs)
    batch: Any = batch_space(space, 1)
    batch._shape = (num_envs, *batch.shape[1:])
    for name in ("low", "high", "bounded_below", "bounded_above") if isinstance(space, Box) else ("nvec", "start"):
        setattr(batch, name, np.broadcast_to(getattr(batch, name), batch.shape))
    if isinstance(space, Box):
        batch.low_repr = batch.high_repr = None
    return batch
