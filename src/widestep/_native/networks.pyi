from collections.abc import Sequence
from typing import Any

import numpy as np

def count_groups(samples: int) -> int: ...

class NativeNetwork:
    state: np.ndarray
    layout: list[tuple[int, int, int]]
    threads: int
    steps: int
    has_gradient: bool
    def __init__(
        self,
        kernels: int,
        sizes: Sequence[int],
        activation: int,
        *,
        layer_norm: bool,
        saves_derivatives: bool,
        extras: int,
        threads: int,
    ) -> None: ...
    def tape_bytes(self, count: int) -> int: ...
    def forward(
        self, rows: np.ndarray, normalization: tuple[Any, ...], tapes: np.ndarray | None = None
    ) -> np.ndarray: ...
    def backward(
        self, tapes: np.ndarray, output_gradients: np.ndarray, *, weights: bool, inputs: bool
    ) -> np.ndarray | None: ...
    def step(self, learning_rate: float, max_norm: float) -> bool: ...
    def move_toward(self, other: NativeNetwork, tau: float) -> None: ...
    def weights_changed(self) -> None: ...
