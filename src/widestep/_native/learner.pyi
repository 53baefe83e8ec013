from typing import Any

import numpy as np

DISTRIBUTIONS: dict[str, int]

def max_gradient_groups(samples: int) -> int: ...

class Learner:
    state: np.ndarray
    layout: list[tuple[int, int, int]]
    steps: int
    def __init__(
        self,
        kernels: int,
        sizes: list[int],
        activation: int,
        distribution: int,
        choices: np.ndarray,
        batch_size: int,
        threads: int,
    ) -> None: ...
    def values(self, rows: np.ndarray, normalization: tuple[Any, ...]) -> np.ndarray: ...
    def train(
        self,
        rows: np.ndarray,
        normalization: tuple[Any, ...],
        actions: np.ndarray,
        masks: np.ndarray | None,
        log_probs: np.ndarray,
        advantages: np.ndarray,
        returns: np.ndarray,
        orders: np.ndarray,
        *,
        learning_rate: float,
        clip_range: float,
        ent_coef: float,
        vf_coef: float,
        max_grad_norm: float,
    ) -> np.ndarray | None: ...
