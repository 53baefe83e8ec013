from collections.abc import Sequence
from typing import Any

import numpy as np

from widestep._native.envs import Envs
from widestep._native.task_table import TaskTable

_Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]

class Engine(Envs):
    def __init__(
        self,
        rules: Any,
        table: TaskTable,
        kernels: int,
        count: int,
        *,
        arrays: Sequence[Any],
        first_index: int,
        threads: int,
        step_limit: int | None,
        action_bounds: np.ndarray,
        whole_actions: bool,
        reset_options: np.ndarray,
        mode: int,
        copy: bool,
        quick: bool,
        reporter: Any,
    ) -> None: ...
    def check_actions(self, actions: Any) -> int: ...
    def step(self, actions: Any, env_ids: Any = None, repeats: int = 1) -> _Step: ...
    def step_async(self, actions: Any) -> None: ...
    def step_wait(self, timeout: float) -> _Step | None: ...
    def close(self, timeout: float) -> None: ...
