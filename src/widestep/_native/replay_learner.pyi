from collections.abc import Sequence
from typing import Any

import numpy as np

from widestep._native.networks import NativeNetwork

NOISE_PADDING: int

class ReplayLearner:
    learning_rate: float
    gamma: float
    tau: float
    max_grad_norm: float
    target_policy_noise: float
    target_noise_clip: float
    ent_coef: float
    target_entropy: float
    policy_delay: int
    target_interval: int
    entropy_state: np.ndarray
    sums: np.ndarray
    terms: np.ndarray
    def __init__(
        self,
        kernels: int,
        critics: Sequence[NativeNetwork],
        target_critics: Sequence[NativeNetwork],
        actor: NativeNetwork | None,
        target_actor: NativeNetwork | None,
    ) -> None: ...
    def update_targets(self) -> None: ...
    def train(
        self,
        records: np.ndarray,
        count: int,
        forbidden: np.ndarray | None,
        normalization: tuple[Any, ...],
        draws: np.ndarray,
        noise: np.ndarray | None,
    ) -> bool: ...
