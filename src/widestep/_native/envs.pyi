from collections.abc import Sequence
from typing import Any

import numpy as np

from widestep._native.task_table import TaskTable

class Envs:
    threads: int
    count: int
    shape_count: int
    started: bool
    moves: int
    arrays: dict[str, np.ndarray]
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
    ) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def defer(self, call: str, result: Any) -> None: ...
    def deferred_result(self, call: str) -> Any: ...
    def require_started(self) -> int: ...
    def new_param_rows(self, rows: int) -> np.ndarray: ...
    def set_params(
        self,
        shared: np.ndarray,
        row_of: Sequence[int],
        rows: np.ndarray,
        samplers: Sequence[tuple[int, int, bool, np.ndarray]],
        context: np.ndarray,
    ) -> None: ...
    def observe(
        self, options: np.ndarray | None = None, mask: np.ndarray | None = None, renews: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]: ...
    def draw(self, env_ids: np.ndarray, images: np.ndarray) -> None: ...
