"""Draws the envs of a batch as images or as text, and checks the arguments that ask for it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory
from widestep._base.outputs import require_fillable
from widestep._env.action_rules import checked_env_ids
from widestep._env.batch import Batch
from widestep._env.text_frames import as_text
from widestep._tasks.registered_task import RegisteredTask

RENDER_MODES = ("rgb_array", "ansi")
_MAX_SIDE = 2**15  # In a larger image, float32 cannot place an edge to within a pixel.
_TEXT_HEIGHT = 40  # This is in pixels, and each line of text shows two rows of them.


def require_drawing(task: RegisteredTask) -> None:
    """Raise ValueError if the task has no `draw` function."""
    if not task.draws:
        raise ValueError(f"{task.id} cannot be drawn: it has no draw function")


def checked_render_mode(task: RegisteredTask, mode: str | None) -> str | None:
    """Return the render mode, or raise ValueError if it is unknown or the task cannot be drawn."""
    if mode is not None:
        if not isinstance(mode, str) or mode not in RENDER_MODES:
            hint = "; for a window, wrap 'rgb_array' in gymnasium.wrappers.vector.HumanRendering"
            raise ValueError(f"render_mode is {mode!r}, but must be 'rgb_array', 'ansi' or None{hint}")
        require_drawing(task)
    return mode


def checked_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return (height, width) as Python ints, or raise if `size` is not a pair of positive integers."""
    try:
        height, width = size
    except (TypeError, ValueError):
        raise TypeError(f"size must be (height, width), not {size!r}") from None
    return whole_number(height, "size's height", 1), whole_number(width, "size's width", 1)


def require_drawable_size(height: int, width: int) -> None:
    """Raise ValueError if a side is too long for the rasteriser."""
    if max(height, width) > _MAX_SIDE:
        raise ValueError(f"size is {(height, width)}, but a side can be at most {_MAX_SIDE}")


def draw_images(
    batch: Batch, size: tuple[int, int], env_ids: ArrayLike | None = None, out: NDArray[np.uint8] | None = None
) -> NDArray[np.uint8]:
    """Implement `VectorEnv.render_batch`. The caller must hold the batch's lock."""
    require_drawing(batch.task)
    batch.require_started()
    ids, (height, width) = checked_env_ids(env_ids, batch.count), checked_size(size)
    shape = (len(ids), height, width, 3)
    if out is None:
        require_memory(len(ids) * height * width * 3, f"{len(ids)} frames of {height} by {width}")
    require_drawable_size(height, width)
    images = np.empty(shape, np.uint8) if out is None else require_fillable(out, "out", shape, np.uint8)
    batch.task.paint(batch.engine, ids, images)
    return images


def render_frames(batch: Batch, mode: str) -> tuple[Any, ...]:
    """Return an image of each env at the task's own size, or in "ansi" mode a string. The caller must hold the lock."""
    height, width = batch.task.definition.frame_size
    if mode == "rgb_array":
        return tuple(draw_images(batch, (height, width)))
    return tuple(map(as_text, draw_images(batch, (_TEXT_HEIGHT, _TEXT_HEIGHT * width // height))))
