"""Frames of the envs, as pixels or as text."""

from typing import Any

import numpy as np

from widestep._base.inputs import require_fillable, whole_number
from widestep._base.memory import require_memory
from widestep._env.actions import checked_env_ids
from widestep._env.batch import Batch
from widestep._env.text_frames import as_text
from widestep._tasks.registry import RegisteredTask

MODES = ("rgb_array", "ansi")
LONGEST_SIDE = 2**15  # beyond this, float32 cannot place an edge within a pixel
TEXT_HEIGHT = 40  # pixels, two a line


def require_drawing(task: RegisteredTask) -> None:
    if not task.draws:
        raise ValueError(f"{task.id} cannot be drawn: it has no draw function")


def checked_mode(task: RegisteredTask, mode: Any) -> str | None:
    if mode is not None:
        if not isinstance(mode, str) or mode not in MODES:
            hint = "; for a window, wrap 'rgb_array' in gymnasium.wrappers.vector.HumanRendering"
            raise ValueError(f"render_mode is {mode!r}, but must be 'rgb_array', 'ansi' or None{hint}")
        require_drawing(task)
    return mode


def checked_size(size: Any) -> tuple[int, int]:
    try:
        height, width = size
    except (TypeError, ValueError):
        raise TypeError(f"size must be (height, width), not {size!r}") from None
    return whole_number(height, "size's height", 1), whole_number(width, "size's width", 1)


def require_drawable_size(height: int, width: int) -> None:
    if max(height, width) > LONGEST_SIDE:
        raise ValueError(f"size is {(height, width)}, but a side can be at most {LONGEST_SIDE}")


def draw(batch: Batch, size: Any, env_ids: Any, out: Any) -> np.ndarray:
    require_drawing(batch.task)
    batch.require_started()
    ids, (height, width) = checked_env_ids(env_ids, batch.count), checked_size(size)
    shape = (len(ids), height, width, 3)
    if out is None:
        require_memory(len(ids) * height * width * 3, f"{len(ids)} frames of {height} by {width}")
    require_drawable_size(height, width)
    images = np.empty(shape, np.uint8) if out is None else require_fillable(out, "out", shape, np.uint8)
    batch.engine.draw(ids, images)
    return images


def frames(batch: Batch, mode: str) -> tuple[Any, ...]:
    """What `render` returns."""
    height, width = batch.task.definition.frame_size
    if mode == "rgb_array":
        return tuple(draw(batch, (height, width), None, None))
    return tuple(map(as_text, draw(batch, (TEXT_HEIGHT, TEXT_HEIGHT * width // height), None, None)))
