from collections.abc import Callable, Iterator
from typing import Any

BLOCK_OFFSETS: dict[str, int]
DRAW_PURPOSES: dict[str, int]
GENERATOR_WORDS: int
GROUP_SIZE: int
SHAPE_FLOATS: int
STATUS_CUT_SHORT: int
STATUS_ENDED: int
STREAM_WORDS: int

class GuardedCall:
    def __init__(
        self, function: Callable[..., None], exceptions: dict[int, BaseException], causes: Iterator[int]
    ) -> None: ...
    def __call__(self, address: int, *arguments: object) -> int: ...

class TaskTable:
    fields: Any
    def __init__(
        self,
        fields: Any,
        *,
        param_count: int,
        shape_count: int,
        step_cost: int,
        reset: int,
        observe: int,
        before_physics: int = 0,
        physics: int = 0,
        after_physics: int = 0,
        renew: int = 0,
        park: int = 0,
        draw: int = 0,
        after_reset: int = 0,
        option_count: int = 0,
        workspace_bytes: int = 0,
        sorted_envs: int = 0,
    ) -> None: ...
