import numpy as np

from widestep._native.engine import Engine
from widestep._native.policies import BoundPolicy
from widestep._native.wrapper_chain import PackedWrappers

def simulate(
    envs: Engine,
    actions: np.ndarray,
    start: np.ndarray | None,
    stride: int,
    returns: np.ndarray | None,
    lengths: np.ndarray | None,
    status: np.ndarray | None,
    final_state: np.ndarray | None,
    valid: np.ndarray | None,
    observations: np.ndarray | None,
    rewards: np.ndarray | None,
    objects: np.ndarray | None,
    images: np.ndarray | None,
) -> None: ...
def play_episodes(envs: Engine, policy: BoundPolicy, wrappers: PackedWrappers, steps: int) -> np.ndarray: ...
def collect(
    envs: Engine,
    policy: BoundPolicy,
    wrappers: PackedWrappers,
    steps: int,
    returns: np.ndarray,
    *,
    observations: np.ndarray | None,
    action_mask: np.ndarray | None,
    next_action_mask: np.ndarray | None,
    actions: np.ndarray | None,
    log_probs: np.ndarray | None,
    rewards: np.ndarray | None,
    terminated: np.ndarray | None,
    truncated: np.ndarray | None,
    next_observations: np.ndarray | None,
    info: np.ndarray | None,
    valid: np.ndarray | None,
    episode_steps: np.ndarray | None,
    episode_returns: np.ndarray | None,
    repeats_taken: np.ndarray | None,
) -> None: ...
