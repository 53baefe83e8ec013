from collections.abc import Sequence
from typing import Any

import numpy as np

BLOCK_OFFSETS: dict[str, int]
GENERATOR_WORDS: int
GROUP_SIZE: int
NUMBERS: dict[np.dtype, int]
SHAPE_FLOATS: int
STATUS_CUT_SHORT: int
STATUS_ENDED: int
STREAM_WORDS: int

_Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]

def clock() -> float: ...

class TaskTable:
    address: int
    def __init__(
        self,
        fields: Any,
        *,
        param_count: int,
        shape_count: int,
        step_cost: int,
        reset: int,
        step: int,
        observe: int,
        draw: int = 0,
    ) -> None: ...

class Output:
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, overwrites: bool, pads: bool = True) -> None: ...
    def take(self) -> np.ndarray: ...

class Engine:
    threads: int
    count: int
    shape_count: int
    started: bool
    moves: int
    arrays: dict[str, np.ndarray]
    def __init__(
        self,
        rules: Any,
        table: int,
        kernels: int,
        count: int,
        *,
        fields: Any,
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
        samplers: Sequence[tuple[int, bool, np.ndarray]],
    ) -> None: ...
    def observe(
        self, options: np.ndarray | None = None, mask: np.ndarray | None = None, completes: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]: ...
    def draw(self, env_ids: np.ndarray, images: np.ndarray) -> None: ...
    def check_actions(self, actions: Any) -> int: ...
    def step(self, actions: Any, env_ids: Any = None, repeats: int = 1) -> _Step: ...
    def step_async(self, actions: Any) -> None: ...
    def step_wait(self, timeout: float) -> _Step | None: ...
    def close(self, timeout: float) -> None: ...

NUMBER_DTYPES: dict[np.dtype, int]

class PackedNetwork:
    def __init__(
        self,
        parameters: Sequence[np.ndarray],
        sizes: Sequence[int],
        layer_norms: Sequence[bool],
        members: int,
        *,
        activation: int,
        input_limit: float | None,
        deterministic: bool,
        outputs_log_std: bool,
        squashes: bool,
        epsilon: float,
    ) -> None: ...

class BoundPolicy:
    def __init__(
        self,
        packed: PackedNetwork | None,
        parts: np.ndarray,
        observation_bytes: int,
        components: np.ndarray,
        action_field: Any,
        threads: int,
        *,
        choice_count: int,
        binary: bool,
        whole: bool,
    ) -> None: ...
    def act(
        self, kernels: int, observations: np.ndarray, action_masks: np.ndarray | None, key: int, call: int
    ) -> tuple[np.ndarray, np.ndarray]: ...

class PackedWrapping:
    def __init__(
        self, envs: Engine, action_maps: Sequence[np.ndarray] = (), stages: Sequence[Any] = (), repeats: int = 1
    ) -> None: ...

def simulate(
    envs: Engine, actions: np.ndarray, start: np.ndarray | None, stride: int, **outputs: np.ndarray | None
) -> None: ...
def play_episodes(envs: Engine, policy: BoundPolicy, wrapping: PackedWrapping, steps: int) -> np.ndarray: ...
def collect(
    envs: Engine,
    policy: BoundPolicy,
    wrapping: PackedWrapping,
    steps: int,
    returns: np.ndarray,
    **outputs: np.ndarray | None,
) -> None: ...

DISTRIBUTIONS: dict[str, int]

def most_gradient_groups(samples: int) -> int: ...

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
