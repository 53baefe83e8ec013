"""A vector wrapper that records video: it decides when clips start and end, and which moments they show."""

import contextlib
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from widestep._base.inputs import finite_number, whole_number
from widestep._base.paths import FilePath, writable_target
from widestep._env.batch import batch_of
from widestep._video.camera import Camera
from widestep._video.clip import Clip, description_path
from widestep._video.encoders import ENCODERS

_LOWEST_FPS = 0.01


class VideoRecorder(VectorWrapper):
    """Streams some of the envs, tiled, to a video: the state that it starts from, and each one after a step or reset.

    The end of a `with` block finishes the video and leaves the envs open; `close` closes them too. A failure in
    mid-run gives a RuntimeWarning and ends the clip, not the run. run.mp4 is described in run.mp4.json.

    Args:
        envs: A widestep env in any render mode, wrapped or not, or another vector env that renders "rgb_array".
        path: A .mp4, .gif or .cast file in a folder that exists. The first two need the `video` extra.
        env_ids: The envs to show. The default is the first 16, or all if there are fewer.
        size: The (height, width) of each env's frame. None fits the grid to a screen.
        fps: Frames a second. None takes the envs' `render_fps`.
        step_trigger: Is given the number of steps so far, before each step. True starts a clip, in a file such as
            run-step-1000.mp4. None records one clip, from the start, to `path` itself.
        clip_length: The steps in a clip, during which the trigger is not asked. None runs until the next clip.
    """

    env: Any

    def __init__(
        self,
        envs: VectorEnv,
        path: FilePath,
        env_ids: Any = range(16),
        *,
        size: tuple[int, int] | None = None,
        fps: float | None = None,
        step_trigger: Callable[[int], bool] | None = None,
        clip_length: int | None = None,
    ) -> None:
        if not isinstance(envs, VectorEnv):
            raise TypeError(f"envs must be a Gymnasium vector env, not {type(envs).__name__}")
        super().__init__(envs)
        self._path = checked_video_path(path)
        self._encoding = ENCODERS[self._path.suffix.lower()]
        self._encoding.version()  # a missing extra shows now, not at the first trigger
        self._camera = Camera(envs, env_ids, size, self._encoding)
        self._fps = self._checked_fps(fps)
        if step_trigger is not None and not callable(step_trigger):
            raise TypeError(f"step_trigger must be a function of the step count, not {step_trigger!r}")
        self._trigger = step_trigger
        self._clip_length = None if clip_length is None else whole_number(clip_length, "clip_length", 1)
        self._task_id = _task_id(envs.unwrapped)

        self._steps = 0
        self._seed: Any = None
        self._clip: Clip | None = None
        self._clip_start = 0
        if step_trigger is None:
            self._new_clip(self._path).begin()

    def _checked_fps(self, fps: Any) -> float:
        highest = self._encoding.HIGHEST_FPS
        rate = finite_number(min(self.metadata.get("render_fps") or 30, highest) if fps is None else fps, "fps")
        if not _LOWEST_FPS <= rate <= highest:
            raise ValueError(f"fps is {fps}, but for {self._path.suffix} must be from {_LOWEST_FPS} to {highest}")
        return int(rate) if rate.is_integer() else rate

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the envs. This adds a frame, unless a `reset_mask` leaves out all that are shown."""
        mask = options.get("reset_mask") if isinstance(options, dict) else None  # Gymnasium's envs remove it
        result = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._seed = seed
        if self._clip and (mask is None or np.asarray(mask)[self._camera.env_ids].any()):
            self._clip.facts["seed"] = self._last_seeded_reset()
            self._clip.add(self._camera.picture)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Step the envs, and add a frame."""
        self._before_step()
        result = self.env.step(actions)
        self._after_step()
        return result

    def step_async(self, actions: Any) -> None:
        """Start a step, if the wrapped env can."""
        start = self.env.step_async
        self._before_step()
        start(actions)

    def step_wait(self, timeout: float | None = None) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """The result of `step_async`. This adds the frame."""
        result = self.env.step_wait(timeout)
        self._after_step()
        return result

    def _before_step(self) -> None:
        # A step that was refused comes here twice, and must not start its clip again.
        in_clip = self._clip is not None and (self._clip_length is not None or self._clip_start == self._steps)
        if self._trigger and not in_clip and self._trigger(self._steps):
            clip = self._new_clip(self._path.with_stem(f"{self._path.stem}-step-{self._steps}"))
            with clip.guarded():
                clip.begin()
        if self._clip and not self._clip.frames and not self._clip.finished:
            picture = None
            with contextlib.suppress(Exception):  # as before a reset; the step or its frame will give the reason
                picture = self._camera.picture()
            if picture is not None:
                self._clip.facts["seed"] = self._last_seeded_reset()
                self._clip.add(lambda: picture)

    def _after_step(self) -> None:
        self._steps += 1
        if self._clip:
            self._clip.add(self._camera.picture)
            if self._steps - self._clip_start == self._clip_length:
                self._end_clip()

    def _new_clip(self, path: Path) -> Clip:
        self._end_clip()
        facts = {
            "task": self._task_id,
            "seed": self._last_seeded_reset(),
            "env_ids": self._camera.env_ids.tolist(),
            "first_step": self._steps,
        }
        self._clip, self._clip_start = Clip(path, self._encoding, self._fps, facts), self._steps
        self._finish_clip = weakref.finalize(self, self._clip.finish)  # also when dropped unclosed, or at exit
        return self._clip

    def _end_clip(self) -> None:
        if self._clip:
            self._clip = None
            self._finish_clip()

    def _last_seeded_reset(self) -> Any:
        batch = batch_of(self.unwrapped)
        return np.array(batch.last_seed if batch else self._seed, object).tolist()

    def close(self, *args: Any, **kwargs: Any) -> None:
        """Finish the video, and close the envs."""
        try:
            self.__exit__()
        finally:
            self.env.close(*args, **kwargs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._trigger = None
        self._end_clip()

    def __del__(self) -> None:
        """Older Gymnasiums would close the envs, which their owner may still be using."""

    def __getattr__(self, name: str) -> Any:
        """The wrapped env's other public attributes, such as `get_state` and `set_params`."""
        if name.startswith("_") or name == "env":
            raise AttributeError(f"VideoRecorder has no attribute {name!r}")
        return getattr(self.env, name)

    def __reduce__(self) -> Any:
        raise TypeError("a VideoRecorder cannot be pickled or copied, because it writes to a file; its `env` can")


def checked_video_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's path, not {path!r}")
    video = Path(path).absolute()  # so that FFmpeg never takes it for a URL, and a change of folder does not move it
    if video.suffix.lower() not in ENCODERS:
        raise ValueError(f"path is {os.fspath(path)!r}, but must end in one of {', '.join(ENCODERS)}")
    for file in (path, description_path(video)):
        writable_target(file, "record to")
    return video


def _task_id(envs: Any) -> str | None:
    if batch := batch_of(envs):
        return batch.task.id
    spec = envs.spec or (envs.get_attr("spec")[0] if hasattr(envs, "get_attr") else None)
    return spec.id if spec else None
