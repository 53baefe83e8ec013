"""Gymnasium's Box, compiled, with methods for whole batches."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

__all__ = ["Box"]


class Box(gymnasium.spaces.Box):
    """A `gymnasium.spaces.Box` with the same answers and the same random stream."""

    def __init__(
        self,
        low: Any,
        high: Any,
        shape: Any = None,
        dtype: Any = np.float32,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        # Gymnasium overwrites the infinities in the arrays it is given for an integer box.
        low, high = (bound.copy() if isinstance(bound, np.ndarray) else bound for bound in (low, high))
        super().__init__(low, high, shape, dtype, seed)

    def __repr__(self) -> str:
        # Before 1.4, Gymnasium expects these from the constructor, which a broadcast box has not been through.
        if self.low_repr is None or self.high_repr is None:
            self.low_repr, self.high_repr = map(gymnasium.spaces.box.array_short_repr, (self.low, self.high))
        return super().__repr__()


@batch_space.register(Box)
def _batch_box(space: Box, n: int = 1) -> Box:
    batch = Box.__new__(Box)
    vars(batch).update(vars(batch_space.dispatch(gymnasium.spaces.Box)(space, n)))
    return batch
