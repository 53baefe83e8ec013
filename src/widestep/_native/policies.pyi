from collections.abc import Sequence
from typing import Any

import numpy as np

DTYPE_CODES: dict[np.dtype, int]

class OverflowedOutputs(ValueError): ...

class PackedNetwork:
    parameters: np.ndarray
    def __init__(
        self,
        parameters: Sequence[np.ndarray],
        sizes: Sequence[int],
        layer_norms: Sequence[bool],
        members: int,
        *,
        activation: int,
        input_limit: float | None,
        deterministic: bool,
        outputs_log_std: bool,
        squashes: bool,
        epsilon: float,
    ) -> None: ...
    def explore(self, epsilon: float, action_noise: float, max_log_std: float) -> None: ...

class BoundPolicy:
    def __init__(
        self,
        packed: PackedNetwork | None,
        parts: np.ndarray,
        observation_bytes: int,
        components: np.ndarray,
        action_field: Any,
        threads: int,
        *,
        choice_count: int,
        binary: bool,
        whole_actions: bool,
    ) -> None: ...
    def act(
        self, kernels: int, observations: np.ndarray, action_masks: np.ndarray | None, key: int, call: int
    ) -> tuple[np.ndarray, np.ndarray]: ...
