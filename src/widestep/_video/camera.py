"""Takes one tiled picture of some of a vector env's envs."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from widestep._base.memory import require_memory
from widestep._env import drawing
from widestep._env.action_rules import checked_env_ids
from widestep._env.batch import batch_of
from widestep._video.encoders import CastEncoder, Encoder, Picture
from widestep._video.tiles import GAP, grid_shape, tile

_SHOWN_BY_DEFAULT = 16
_SHORTEST_SIDE = 2


class Camera:
    """Uses `render_batch` where there is one, and otherwise picks from the frames of `render`."""

    def __init__(self, envs: VectorEnv, env_ids: Any, size: Any, encoding: type[Encoder]) -> None:
        self._envs, self._encoding = envs, encoding
        if env_ids is None or (isinstance(env_ids, range) and env_ids == range(_SHOWN_BY_DEFAULT)):
            env_ids = range(min(_SHOWN_BY_DEFAULT, envs.num_envs))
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
            self._size = self._size or self._fitted(task.definition.frame_size)
        elif envs.render_mode != "rgb_array" and (envs.render_mode != "ansi" or encoding is not CastEncoder):
            raise ValueError(
                f"render_mode is {envs.render_mode!r}, but to record envs that have no render_batch "
                "it must be 'rgb_array', or for a .cast file 'ansi'"
            )
        if self._size:
            require_room(len(self.env_ids), self._size)

    def _fitted(self, size: tuple[int, ...]) -> tuple[int, int]:
        """`size`, shrunk if need be until the grid fits the encoder's room. Even sides keep the tiles sharp."""
        shares = (room / count - GAP for room, count in zip(self._encoding.ROOM, self._grid, strict=True))
        scale = min(share / side for share, side in zip(shares, size, strict=True))
        height, width = size if scale >= 1 else (max(_SHORTEST_SIDE, int(side * scale) // 2 * 2) for side in size)
        return height, width

    def picture(self) -> Picture:
        if self._render_batch:
            return tile(self._render_batch(self._size, self.env_ids))
        rendered: Any = self._envs.render()
        frames = [rendered[env] for env in self.env_ids]
        if self._envs.render_mode == "ansi":
            return "\n".join(frames)
        self._size = self._size or self._fitted(np.shape(frames[0])[:2])
        return tile(np.stack([_resized(np.asarray(frame), self._size) for frame in frames]))


def require_room(count: int, size: tuple[int, int] | None) -> None:
    """Raise unless so many frames fit one picture. Without a size, they are as small as a camera ever makes them."""
    size = size or (_SHORTEST_SIDE, _SHORTEST_SIDE)
    height, width = (tiles * (side + GAP) - GAP for tiles, side in zip(grid_shape(count), size, strict=True))
    what = f"{count} frames of size {size}, tiled to {height} by {width},"
    if max(height, width) > Encoder.LONGEST_SIDE:
        raise ValueError(f"{what} are too large: a video's side can be at most {Encoder.LONGEST_SIDE}")
    require_memory(6 * height * width, what)


def _resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each new pixel is the mean of those that it replaces, so that thin lines survive."""
    if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
        raise ValueError(f"render gave {frame.dtype} of shape {frame.shape}, not uint8 of shape (height, width, 3)")
    if frame.shape[:2] == size:
        return frame
    rows, columns = (np.arange(new + 1) * old // new for old, new in zip(frame.shape[:2], size, strict=True))
    sums = np.add.reduceat(np.add.reduceat(frame, rows[:-1], axis=0, dtype=np.uint32), columns[:-1], axis=1)
    areas = np.outer(np.diff(rows).clip(1), np.diff(columns).clip(1))
    return (sums // areas[..., None]).astype(np.uint8)
