from typing import Any

import numpy as np

from widestep._native.networks import NativeNetwork

DISTRIBUTIONS: dict[str, int]

class PPOLearner:
    def __init__(
        self, kernels: int, actor: NativeNetwork, critic: NativeNetwork, distribution: int, choices: np.ndarray
    ) -> None: ...
    def train(
        self,
        actor_inputs: tuple[np.ndarray, tuple[Any, ...]],
        critic_inputs: tuple[np.ndarray, tuple[Any, ...]],
        actions: np.ndarray,
        masks: np.ndarray | None,
        log_probs: np.ndarray,
        advantages: np.ndarray,
        returns: np.ndarray,
        values: np.ndarray | None,
        orders: np.ndarray,
        *,
        batch_size: int,
        learning_rate: float,
        clip_range: float,
        clip_range_vf: float,
        ent_coef: float,
        vf_coef: float,
        max_grad_norm: float,
        max_kl: float,
        normalize_advantage: bool,
    ) -> np.ndarray | None: ...
