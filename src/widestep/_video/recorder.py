"""Defines `VideoRecorder`, the wrapper that decides when clips start and end, and which states they show."""

import contextlib
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from widestep._base.inputs import finite_number, whole_number
from widestep._base.paths import FilePath, writable_target
from widestep._env.batch import batch_of
from widestep._video.camera import Camera
from widestep._video.clip import Clip, metadata_path
from widestep._video.encoders import ENCODERS
from widestep.wrappers._attributes import GuardedWrapper

_MIN_FPS = 0.01

_Seed = int | list[int | None] | None
_StepResult = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class VideoRecorder(GuardedWrapper):
    """A vector env wrapper that records some of the envs, side by side in a grid, to a video file.

    A video shows the state that it starts from, and the state after each step or reset. Leaving a `with` block
    finishes the video and keeps the envs open, whereas `close` closes them too. If drawing or writing fails during
    the run, the clip ends with a RuntimeWarning and the run continues. The metadata of run.mp4 goes to run.mp4.json.

    Args:
        envs: A widestep env, wrapped or not, in any render mode. Another vector env must render "rgb_array" frames,
            or for a .cast file it may render "ansi".
        path: A .mp4, .gif or .cast file in a folder that exists. The first two formats need the `video` extra.
        env_ids: The indices of the envs to show. The default is the first 16, or all if there are fewer.
        size: The (height, width) of each env's frame. None shrinks the frames, if necessary, to fit a screen.
        fps: The number of frames per second. None uses the envs' `render_fps`.
        step_trigger: A function that is called before each step with the number of steps so far. If it returns True,
            a new clip starts, in a file such as run-step-1000.mp4. None records one clip, from the start, to `path`.
        clip_length: The number of steps in a clip. The trigger is not called during them. With None, a clip runs
            until the next one starts.

    Raises:
        ImportError: If the format needs the `video` extra, and that is not installed.
        MemoryError: If one picture of the grid would not fit in memory.
        OSError: If `path` cannot be written.
        TypeError: If an argument has the wrong type.
        ValueError: If the suffix is unknown, an argument is out of range, or the envs cannot be drawn.

    Examples:
        >>> import os, tempfile
        >>> import widestep
        >>> envs = widestep.make_vec("CartPole-v1", 4)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with widestep.VideoRecorder(envs, f"{folder}/run.cast") as recorder:
        ...         _ = recorder.reset(seed=0)
        ...         _ = recorder.step([0, 1, 0, 1])
        ...     sorted(os.listdir(folder))
        ['run.cast', 'run.cast.json']
    """

    _REFUSED = (
        *("path", "env_ids", "size", "fps", "step_trigger", "clip_length"),
        *("episode_trigger", "video_length", "video_folder", "name_prefix", "frames_per_sec", "recording"),
    )

    def __init__(
        self,
        envs: VectorEnv,
        path: FilePath,
        env_ids: ArrayLike | None = range(16),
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
        self._encoder_class = ENCODERS[self._path.suffix.lower()]
        self._encoder_class.version()  # Report a missing extra now, and not when the first clip starts.
        self._camera = Camera(envs, env_ids, size, self._encoder_class)
        self._fps = self._checked_fps(fps)
        if step_trigger is not None and not callable(step_trigger):
            raise TypeError(f"step_trigger must be a function of the step count, not {step_trigger!r}")
        self._trigger = step_trigger
        self._clip_length = None if clip_length is None else whole_number(clip_length, "clip_length", 1)
        self._task_id = _task_id(envs.unwrapped)

        self._steps = 0
        self._seed: _Seed = None
        self._clip: Clip | None = None
        self._clip_start = 0
        self._pending_reset: tuple[_Seed, ArrayLike | None] = None, None
        if step_trigger is None:
            self._new_clip(self._path).begin()

    def _owns(self, name: str) -> bool:
        return name.startswith("_") or super()._owns(name)

    def _replace_env(self, env: VectorEnv) -> None:
        self._camera, self._task_id = self._camera.pointed_at(env), _task_id(env.unwrapped)
        super()._replace_env(env)

    def _checked_fps(self, fps: float | None) -> float:
        max_fps = self._encoder_class.MAX_FPS
        rate = finite_number(min(self.metadata.get("render_fps") or 30, max_fps) if fps is None else fps, "fps")
        if not _MIN_FPS <= rate <= max_fps:
            raise ValueError(f"fps is {fps}, but for {self._path.suffix} must be from {_MIN_FPS} to {max_fps}")
        return int(rate) if rate.is_integer() else rate

    def reset(self, *, seed: _Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the envs and record a frame, unless `options["reset_mask"]` excludes every env that is shown.

        Args:
            seed: Passed to the wrapped envs, and noted in the clip's metadata.
            options: Passed to the wrapped envs.

        Returns:
            The wrapped envs' `(observations, info)`.
        """
        mask = _reset_mask(options)
        result = self.env.reset(seed=seed, options=options)
        self._after_reset(seed, mask)
        return result

    def reset_async(self, seed: _Seed = None, options: dict[str, Any] | None = None) -> None:
        """Start a reset. `reset_wait` finishes it.

        Args:
            seed: The seed, as for `reset`.
            options: The options, as for `reset`.

        Raises:
            AttributeError: If the wrapped envs have no `reset_async`.
        """
        mask = _reset_mask(options)
        self.env.reset_async(seed=seed, options=options)
        self._pending_reset = seed, mask

    def reset_wait(self, timeout: float | None = None) -> tuple[Any, dict[str, Any]]:
        """Wait for the reset that `reset_async` started, and record a frame as `reset` does.

        Args:
            timeout: The maximum number of seconds to wait, or None for no limit. It is passed to the wrapped envs.

        Returns:
            The wrapped envs' `(observations, info)`.
        """
        result = self.env.reset_wait(timeout)
        self._after_reset(*self._pending_reset)
        return result

    def _after_reset(self, seed: _Seed, mask: ArrayLike | None) -> None:
        if seed is not None:
            self._seed = seed
        if self._clip and (mask is None or np.asarray(mask)[self._camera.env_ids].any()):
            self._clip.metadata["seed"] = self._last_seed()
            self._clip.add(self._camera.picture)

    def step(self, actions: Any) -> _StepResult:
        """Step the envs and record a frame.

        Args:
            actions: One action for each env, in any form that the wrapped envs accept.

        Returns:
            The wrapped envs' `(observations, rewards, terminated, truncated, info)`.
        """
        self._before_step()
        result = self.env.step(actions)
        self._after_step()
        return result

    def step_async(self, actions: Any) -> None:
        """Start a step in the background. `step_wait` finishes it.

        Args:
            actions: One action for each env, in any form that the wrapped envs accept.

        Raises:
            AttributeError: If the wrapped envs have no `step_async`.
        """
        start = self.env.step_async
        self._before_step()
        start(actions)

    def step_wait(self, timeout: float | None = None) -> _StepResult:
        """Wait for the step that `step_async` started, and record a frame.

        Args:
            timeout: The maximum number of seconds to wait, or None for no limit. It is passed to the wrapped envs.

        Returns:
            The wrapped envs' `(observations, rewards, terminated, truncated, info)`.
        """
        result = self.env.step_wait(timeout)
        self._after_step()
        return result

    def _before_step(self) -> None:
        """Start a clip if the trigger asks for one, and record the starting state of a clip that has no frame yet."""
        # If the envs refuse a step, the retry has the same step count, and must not start the same clip again.
        in_clip = self._clip is not None and (self._clip_length is not None or self._clip_start == self._steps)
        if self._trigger and not in_clip and self._trigger(self._steps):
            clip = self._new_clip(self._path.with_stem(f"{self._path.stem}-step-{self._steps}"))
            with clip.catching_errors():
                clip.begin()
        if self._clip and not self._clip.frames and not self._clip.finished:
            picture = None
            # Drawing fails if the envs have not been reset, for example. The step or its frame will report the cause.
            with contextlib.suppress(Exception):
                picture = self._camera.picture()
            if picture is not None:
                self._clip.metadata["seed"] = self._last_seed()
                self._clip.add(lambda: picture)

    def _after_step(self) -> None:
        self.__dict__["_steps"] += 1
        if self._clip:
            self._clip.add(self._camera.picture)
            if self._steps - self._clip_start == self._clip_length:
                self._end_clip()

    def _new_clip(self, path: Path) -> Clip:
        self._end_clip()
        metadata = {
            "task": self._task_id,
            "seed": self._last_seed(),
            "env_ids": self._camera.env_ids.tolist(),
            "first_step": self._steps,
        }
        self._clip, self._clip_start = Clip(path, self._encoder_class, self._fps, metadata), self._steps
        # The finalizer also finishes the clip if the recorder is garbage-collected unclosed, or the program exits.
        self._finish_clip = weakref.finalize(self, self._clip.finish)
        return self._clip

    def _end_clip(self) -> None:
        if self._clip:
            self._clip = None
            self._finish_clip()

    def _last_seed(self) -> _Seed:
        """Return the seed of the last reset that was given one, in a form that JSON can hold."""
        batch = batch_of(self.unwrapped)
        return np.array(batch.last_seed if batch else self._seed, object).tolist()

    def close(self, *args: Any, **kwargs: Any) -> None:
        """Finish the video and close the envs.

        Args:
            *args: Positional arguments for the wrapped envs' `close`.
            **kwargs: Keyword arguments for the same.
        """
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
        """Do nothing. In older versions of Gymnasium the base class closes the envs, which may still be in use."""

    def __getattr__(self, name: str) -> Any:
        """Forward the wrapped envs' other public attributes, such as `get_state` and `set_params`."""
        if name.startswith("_") or name == "env":
            raise AttributeError(f"VideoRecorder has no attribute {name!r}")
        return getattr(self.env, name)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a VideoRecorder cannot be pickled or copied, because it writes to a file; its `env` can")


def checked_video_path(path: FilePath) -> Path:
    """Return `path` as an absolute path, or raise unless a video and its metadata can be written there."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's path, not {path!r}")
    # FFmpeg never mistakes an absolute path for a URL, and a later change of working directory does not affect it.
    video = Path(path).absolute()
    if video.suffix.lower() not in ENCODERS:
        raise ValueError(f"path is {os.fspath(path)!r}, but must end in one of {', '.join(ENCODERS)}")
    for file in (path, metadata_path(video)):
        writable_target(file, "record to")
    return video


def _reset_mask(options: object) -> ArrayLike | None:
    """Return the mask of a partial reset. Call this first, because Gymnasium's envs remove it from the dict."""
    return options.get("reset_mask") if isinstance(options, dict) else None


def _task_id(envs: Any) -> str | None:
    """Return the id of the task that unwrapped envs run, or None if it is unknown."""
    if batch := batch_of(envs):
        return batch.task.id
    spec = envs.spec or (envs.get_attr("spec")[0] if hasattr(envs, "get_attr") else None)
    return spec.id if spec else None
