"""The stub of wrappers_<backend>."""

from typing import Any

import numpy as np

def is_readable(values: Any) -> bool: ...
def apply_maps(rows: np.ndarray, maps: np.ndarray, keeps_float64: bool = True) -> np.ndarray: ...
def standardizing_maps(mean: Any, var: Any, epsilon: float, clip: float) -> np.ndarray: ...
def merge_sums(statistics: Any, maps: np.ndarray, sums: np.ndarray, count: float) -> None: ...
def merge_rows(statistics: Any, rows: np.ndarray, size: int) -> None: ...
def with_noise(
    rows: np.ndarray, std: np.ndarray, purpose: int, streams: np.ndarray, steps: np.ndarray, ended: np.ndarray
) -> np.ndarray: ...
def push_frames(stacks: np.ndarray, frames: np.ndarray, first: np.ndarray, padding: np.ndarray | None) -> None: ...
def update_discounted_returns(
    statistics: Any,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    gamma: float,
    returns: np.ndarray,
) -> None: ...
def discounted_returns(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    gamma: float,
    returns: np.ndarray,
) -> np.ndarray: ...
def track_episodes(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    taken: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
    start_times: np.ndarray,
    began: float,
    now: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | None: ...
def still_running(terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray: ...
