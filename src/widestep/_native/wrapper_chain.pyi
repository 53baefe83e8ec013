from collections.abc import Sequence
from typing import Any

import numpy as np

from widestep._native.envs import Envs

READABLE_DTYPES: dict[np.dtype, int]

class PackedWrappers:
    def __init__(
        self, envs: Envs, action_maps: Sequence[np.ndarray] = (), transforms: Sequence[Any] = (), repeats: int = 1
    ) -> None: ...
