from collections.abc import Sequence
from typing import Any

import numpy as np

from widestep._native.envs import Envs

NUMBERS: dict[np.dtype, int]

class PackedWrappers:
    def __init__(
        self, envs: Envs, action_maps: Sequence[np.ndarray] = (), stages: Sequence[Any] = (), repeats: int = 1
    ) -> None: ...
