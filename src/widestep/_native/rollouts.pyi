import numpy as np

from widestep._native.engine import Engine
from widestep._native.policies import BoundPolicy
from widestep._native.wrapper_chain import PackedWrappers

def simulate(
    envs: Engine, actions: np.ndarray, start: np.ndarray | None, stride: int, **outputs: np.ndarray | None
) -> None: ...
def play_episodes(envs: Engine, policy: BoundPolicy, wrappers: PackedWrappers, steps: int) -> np.ndarray: ...
def collect(
    envs: Engine,
    policy: BoundPolicy,
    wrappers: PackedWrappers,
    steps: int,
    returns: np.ndarray,
    **outputs: np.ndarray | None,
) -> None: ...
