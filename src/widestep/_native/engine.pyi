from collections.abc import Sequence
from typing import Any

import numpy as np

STATUS_ENDED: int
STATUS_CUT_SHORT: int

_Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]

def clock() -> float: ...

class Engine:
    threads: int
    count: int
    stride: int
    shape_count: int
    started: bool
    state: np.ndarray
    steps: np.ndarray
    status: np.ndarray
    streams: np.ndarray
    action_bounds: np.ndarray
    generators: np.ndarray | None
    returns: np.ndarray | None
    start_times: np.ndarray | None
    def __init__(
        self,
        rules: Any,
        table: int,
        kernels: int,
        count: int,
        *,
        first_index: int,
        threads: int,
        step_limit: int | None,
        episode_stats: bool,
        action_bounds: np.ndarray,
        discrete: bool,
        reset_options: np.ndarray,
        mode: int,
        copy: bool,
        quick: bool,
    ) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def require_started(self) -> int: ...
    def new_param_rows(self, rows: int) -> np.ndarray: ...
    def set_params(
        self,
        shared: np.ndarray,
        row_of: Sequence[int],
        rows: np.ndarray,
        samplers: Sequence[tuple[int, bool, np.ndarray]],
    ) -> None: ...
    def reset(self, options: np.ndarray | None, mask: np.ndarray | None) -> np.ndarray: ...
    def draw(self, env_ids: np.ndarray, images: np.ndarray) -> None: ...
    def check_actions(self, actions: Any) -> int: ...
    def step(self, actions: Any) -> _Step: ...
    def step_async(self, actions: Any) -> None: ...
    def step_wait(self, timeout: float) -> _Step | None: ...
    def close(self, timeout: float) -> None: ...

class PackedNetwork:
    def __init__(
        self, layers: Sequence[tuple[np.ndarray, np.ndarray]], activation: int, log_std: np.ndarray, deterministic: bool
    ) -> None: ...
    def act(
        self, kernels: int, observations: np.ndarray, discrete: bool, key: int, call: int, threads: int
    ) -> tuple[np.ndarray, np.ndarray]: ...

def simulate(
    envs: Engine, actions: np.ndarray, start: np.ndarray | None, stride: int, **outputs: np.ndarray | None
) -> None: ...
def play_episodes(envs: Engine, policy: PackedNetwork | None, steps: int) -> np.ndarray: ...
def collect(envs: Engine, policy: PackedNetwork | None, steps: int, **outputs: np.ndarray | None) -> None: ...
