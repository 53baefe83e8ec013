"""Frames of the envs, as pixels or as text."""

import math
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from widestep._inputs import first_entry, real_array, require_fillable, whole_number
from widestep._memory import require_memory
from widestep._registry import RegisteredTask

if TYPE_CHECKING:
    from widestep._env import VectorEnv

MODES = ("rgb_array", "ansi")
LONGEST_SIDE = 2**15  # beyond this, float32 cannot place an edge within a pixel
TEXT_HEIGHT = 40  # pixels, two a line
GAP = 2  # pixels between tiles: a line of text, and a colour sample of H.264
_GAP_COLOUR = (214, 220, 227)
_BACKGROUND = 250  # as in raster.pxi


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


def checked_env_ids(env_ids: Any, num_envs: int) -> np.ndarray:
    if env_ids is None:
        return np.arange(num_envs, dtype=np.int64)
    if isinstance(env_ids, range):  # a longer one is sure to hold a bad id by then
        env_ids = env_ids[: num_envs + 1]
    ids = real_array(env_ids, "env_ids")
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"env_ids must be a list of integers, but is {ids.dtype} of shape {ids.shape}")
    if (outside := (ids < 0) | (ids >= num_envs)).any():
        raise ValueError(f"{first_entry('env_ids', ids, outside)}, but there are {num_envs} envs")
    return ids.astype(np.int64)


def draw(envs: "VectorEnv", size: Any, env_ids: Any, out: Any) -> np.ndarray:
    require_drawing(envs._task)
    envs._engine.require_started()
    ids, (height, width) = checked_env_ids(env_ids, envs.num_envs), checked_size(size)
    shape = (len(ids), height, width, 3)
    if out is None:
        require_memory(len(ids) * height * width * 3, f"{len(ids)} frames of {height} by {width}")
    require_drawable_size(height, width)
    images = np.empty(shape, np.uint8) if out is None else require_fillable(out, "out", shape, np.uint8)
    envs._engine.draw(ids, images)
    return images


def frames(envs: "VectorEnv") -> tuple[Any, ...] | None:
    if envs.render_mode is None:
        gymnasium.logger.warn("render() needs a render_mode, 'rgb_array' or 'ansi', given to make_vec")
        return None
    size = envs._task.definition.frame_size
    if envs.render_mode == "rgb_array":
        return tuple(envs.render_batch(size))
    return tuple(map(as_text, envs.render_batch((TEXT_HEIGHT, TEXT_HEIGHT * size[1] // size[0]))))


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns in which `tile` lays out `count` frames."""
    columns = math.isqrt(count - 1) + 1
    return -(-count // columns), columns


def tile(frames: np.ndarray) -> np.ndarray:
    """(n, height, width, 3) frames as one image: a near-square grid, filled row by row, with GAP between them."""
    count, height, width, _ = frames.shape
    rows, columns = grid_shape(count)
    sheet = np.empty((rows * (height + GAP) - GAP, columns * (width + GAP) - GAP, 3), np.uint8)
    sheet[:] = np.full(sheet.shape[1:], _GAP_COLOUR, np.uint8)  # by rows, which is far quicker than by pixels
    for index, frame in enumerate(frames):
        top, left = index // columns * (height + GAP), index % columns * (width + GAP)
        sheet[top : top + height, left : left + width] = frame
    return sheet


def as_text(image: np.ndarray) -> str:
    """A (height, width, 3) image as lines of half blocks in 24-bit colour. Its outline shows without them."""
    if len(image) % 2:
        image = np.concatenate([image, image[-1:]])
    cells = np.concatenate([image[::2], image[1::2]], axis=2)  # the upper colour, then the lower
    lines = []
    for row, changes in zip(cells, (cells[:, 1:] != cells[:, :-1]).any(axis=2), strict=True):
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        runs = zip(row[starts].tolist(), starts, [*starts[1:], len(row)], strict=True)
        lines.append("".join(_run_of_cells(cell[:3], cell[3:], end - start) for cell, start, end in runs) + "\x1b[0m")
    return "\n".join(lines)


def _run_of_cells(top: list[int], bottom: list[int], length: int) -> str:
    if top == bottom:
        glyph, ink, paper = " " if top == [_BACKGROUND] * 3 else "█", top, top
    else:
        glyph, ink, paper = ("▀", top, bottom) if sum(top) < sum(bottom) else ("▄", bottom, top)
    return "\x1b[38;2;{};{};{};48;2;{};{};{}m".format(*ink, *paper) + glyph * length
