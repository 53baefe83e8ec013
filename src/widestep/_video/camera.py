"""Draws some of the envs of a vector env as one tiled picture."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from widestep._base.memory import require_memory
from widestep._env import drawing
from widestep._env.action_rules import checked_env_ids
from widestep._env.batch import batch_of
from widestep._video.encoders import CastEncoder, Encoder, Picture
from widestep._video.tiles import GAP, grid_shape, tile

_DEFAULT_ENV_COUNT = 16
_MIN_SIDE = 2


class Camera:
    """A source of pictures that show the envs in `env_ids` side by side.

    It uses `render_batch` if the envs have it, which draws only those envs. Otherwise it picks from the frames of
    `render`. `size` is the (height, width) of one env's frame, and None fits the grid to the encoder's screen size.
    """

    def __init__(
        self, envs: VectorEnv, env_ids: ArrayLike | None, size: tuple[int, int] | None, encoder_class: type[Encoder]
    ) -> None:
        self._envs, self._encoder_class = envs, encoder_class
        if env_ids is None or (isinstance(env_ids, range) and env_ids == range(_DEFAULT_ENV_COUNT)):
            env_ids = range(min(_DEFAULT_ENV_COUNT, envs.num_envs))
        self.env_ids = checked_env_ids(env_ids, envs.num_envs)
        if not len(self.env_ids):
            raise ValueError("env_ids is empty, but a video must show an env")
        self._grid = grid_shape(len(self.env_ids))
        self._size = None if size is None else drawing.checked_size(size)

        batch = batch_of(envs.unwrapped)
        task = batch and batch.task
        self._render_batch = getattr(envs.unwrapped, "render_batch", None) if task else None
        if task and self._render_batch:
            drawing.require_drawing(task)
            self._size = self._size or self._shrink_to_fit(task.definition.frame_size)
        elif envs.render_mode != "rgb_array" and (envs.render_mode != "ansi" or encoder_class is not CastEncoder):
            raise ValueError(
                f"render_mode is {envs.render_mode!r}, but to record envs that have no render_batch "
                "it must be 'rgb_array', or for a .cast file 'ansi'"
            )
        if self._size:
            require_grid_fits(len(self.env_ids), self._size)

    def pointed_at(self, envs: VectorEnv) -> "Camera":
        """Return a camera for other envs, whose pictures have the same size and so can go into the same clip."""
        return Camera(envs, self.env_ids, self._size, self._encoder_class)

    def _shrink_to_fit(self, size: tuple[int, ...]) -> tuple[int, int]:
        """Return `size`, scaled down if necessary so that the grid fits the encoder's screen size.

        Scaled sides are even, which keeps the edges of tiles sharp in formats that store colour for pairs of pixels.
        """
        tile_limits = (
            screen_side / count - GAP
            for screen_side, count in zip(self._encoder_class.SCREEN_SIZE, self._grid, strict=True)
        )
        scale = min(limit / side for limit, side in zip(tile_limits, size, strict=True))
        height, width = size if scale >= 1 else (max(_MIN_SIDE, int(side * scale) // 2 * 2) for side in size)
        return height, width

    def picture(self) -> Picture:
        """Draw the envs as they are now. The result is text if they can render only "ansi" frames."""
        if self._render_batch:
            return tile(self._render_batch(self._size, self.env_ids))
        rendered: Any = self._envs.render()
        frames = [rendered[env] for env in self.env_ids]
        if self._envs.render_mode == "ansi":
            return "\n".join(frames)
        self._size = self._size or self._shrink_to_fit(np.shape(frames[0])[:2])
        return tile(np.stack([_resized(np.asarray(frame), self._size) for frame in frames]))


def require_grid_fits(count: int, size: tuple[int, int] | None) -> None:
    """Raise ValueError or MemoryError unless `count` frames of this size fit in one picture.

    If `size` is None, check the smallest size that a camera ever shrinks frames to.
    """
    size = size or (_MIN_SIDE, _MIN_SIDE)
    height, width = (tiles * (side + GAP) - GAP for tiles, side in zip(grid_shape(count), size, strict=True))
    what = f"{count} frames of size {size}, tiled to {height} by {width},"
    if max(height, width) > Encoder.MAX_SIDE:
        raise ValueError(f"{what} are too large: a video's side can be at most {Encoder.MAX_SIDE}")
    require_memory(6 * height * width, what)


def _resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a frame. Each new pixel is the mean of the pixels that it replaces, so that thin lines stay visible."""
    if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
        raise ValueError(f"render gave {frame.dtype} of shape {frame.shape}, not uint8 of shape (height, width, 3)")
    if frame.shape[:2] == size:
        return frame
    rows, columns = (np.arange(new + 1) * old // new for old, new in zip(frame.shape[:2], size, strict=True))
    sums = np.add.reduceat(np.add.reduceat(frame, rows[:-1], axis=0, dtype=np.uint32), columns[:-1], axis=1)
    areas = np.outer(np.diff(rows).clip(1), np.diff(columns).clip(1))
    return (sums // areas[..., None]).astype(np.uint8)
