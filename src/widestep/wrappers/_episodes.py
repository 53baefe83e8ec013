"""The wrapper that reports the return, length and duration of each episode."""

import sys
import time
from collections import deque
from typing import Any, ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.assignments import checked
from widestep._base.files import Arrays
from widestep._base.inputs import whole_number
from widestep._env.step_results import Observations, StepResult
from widestep._native.arrays import as_flags, as_floats
from widestep.wrappers._attributes import checked_queue, per_env
from widestep.wrappers._base import EnvIndex, EpisodeWrapper, as_ids
from widestep.wrappers._kernel_setup import KernelSetup, RolloutSteps

# The rows, returns, lengths and durations in seconds of the episodes that ended.
_EndedEpisodes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_QUEUE_DTYPES = {"return_queue": np.float64, "length_queue": np.int64, "time_queue": np.float64}


def _checked_key(key: object, name: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"stats_key must be a string, not {key!r}")
    return key


class RecordEpisodeStatistics(EpisodeWrapper):
    """A wrapper that records the return, length and duration of each episode.

    On a step in which any episode ends, `info[stats_key]` is a dict of (N,) arrays: the returns "r", the lengths "l"
    and the durations "t" in seconds. The mask `info["_" + stats_key]` marks the envs whose episodes ended.

    Args:
        env: A Gymnasium vector env.
        buffer_length: How many of the latest episodes the queues keep.
        stats_key: The key of the statistics in `info`.

    Attributes:
        episode_count: The number of episodes that have ended.
        return_queue: The returns of the latest episodes.
        length_queue: The lengths of the latest episodes.
        time_queue: The durations of the latest episodes, in seconds.
        episode_returns: The (N,) float64 returns of the running episodes so far.
        episode_lengths: The (N,) int64 lengths of the running episodes so far.
        episode_start_times: The (N,) values of `time.perf_counter()` at the starts of the running episodes.

    Raises:
        TypeError: If `env` is not a vector env, `buffer_length` is not an integer, or `stats_key` is not a string.
        ValueError: If `buffer_length` is negative.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.RecordEpisodeStatistics(widestep.make_vec("CartPole-v1", 2, max_episode_steps=1))
        >>> observations, info = envs.reset(seed=0)
        >>> *_, info = envs.step([0, 1])
        >>> info["episode"]["r"].tolist(), envs.episode_count
        ([1.0, 1.0], 2)
    """

    _PICKLED_STATE: ClassVar = {
        "stats_key": "_stats_key",
        "episode_count": "episode_count",
        "episode_returns": "episode_returns",
        "episode_lengths": "episode_lengths",
        "episode_start_times": "episode_start_times",
        "return_queue": "return_queue",
        "length_queue": "length_queue",
        "time_queue": "time_queue",
    }
    _REFUSED = ("buffer_length", "stats_key", "prev_dones", "_autoreset_mode")

    _stats_key: str = checked(_checked_key)  # Gymnasium's wrapper has this name too.
    episode_count: int = checked(lambda value, name: whole_number(value, name, 0))
    episode_returns: np.ndarray = per_env(np.float64)
    episode_lengths: np.ndarray = per_env(np.int64)
    episode_start_times: np.ndarray = per_env(np.float64)
    return_queue: deque[float] = checked(checked_queue)
    length_queue: deque[int] = checked(checked_queue)
    time_queue: deque[float] = checked(checked_queue)

    def __init__(self, env: gymnasium.vector.VectorEnv, buffer_length: int = 100, stats_key: str = "episode") -> None:
        super().__init__(env)
        length = None if buffer_length is None else whole_number(buffer_length, "buffer_length", 0, sys.maxsize)
        self._stats_key = stats_key
        self.episode_count = 0
        self.episode_returns = np.zeros(self.num_envs)
        self.episode_lengths = np.zeros(self.num_envs, np.int64)
        self.episode_start_times = np.full(self.num_envs, time.perf_counter())
        self.return_queue = deque(maxlen=length)
        self.length_queue = deque(maxlen=length)
        self.time_queue = deque(maxlen=length)

    def _record_steps(
        self,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        steps_taken: np.ndarray,
        ids: np.ndarray | None = None,
        start_time: float | None = None,
    ) -> _EndedEpisodes | None:
        """Add one step, or a rollout that began at `start_time`, to the running episodes. Return any that ended."""
        running = self.episode_returns, self.episode_lengths, self.episode_start_times
        stepped = running if ids is None else [array[ids] for array in running]
        now = time.perf_counter()
        ended = self._kernels.track_episodes(
            rewards, terminated, truncated, steps_taken, *stepped, start_time or now, now
        )
        if ids is not None:
            for array, rows in zip(running, stepped, strict=True):
                array[ids] = rows
        if ended is not None and not self._frozen:
            self.__dict__["episode_count"] += len(ended[0])
            queues: list[deque] = [self.return_queue, self.length_queue, self.time_queue]
            for queue, values in zip(queues, ended[1:], strict=True):
                queue.extend(values[-(queue.maxlen or 0) :].tolist())
        return ended

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, and add the statistics of any episodes that ended to `info`. See `Wrapper.step`."""
        result = _, rewards, terminated, truncated, info = super().step(actions, env_ids)
        if not len(rewards):
            return result
        ids, ends = as_ids(env_ids), (as_flags(terminated), as_flags(truncated))
        ended = self._record_steps(as_floats(rewards), *ends, self._track_step(*ends, ids), ids)
        if ended is not None:
            self._add_to_info(info, ends[0] | ends[1], *ended)
        return result

    def _add_to_info(self, info: dict[str, Any], mask: np.ndarray, rows: np.ndarray, *statistics: np.ndarray) -> None:
        if not isinstance(info, dict):
            raise TypeError(f"RecordEpisodeStatistics needs info as a dict, not {type(info).__name__}")
        if self._stats_key in info:
            raise ValueError(f"info has {self._stats_key!r} already: give RecordEpisodeStatistics another stats_key")
        entry: dict[str, np.ndarray] = {}
        info[self._stats_key], info[f"_{self._stats_key}"] = entry, mask
        for key, values in zip("rlt", statistics, strict=True):
            entry[key] = np.zeros(len(mask), values.dtype)
            entry[key][rows] = values

    def _after_reset(self, observations: Observations, reset_envs: EnvIndex) -> Observations:
        self.episode_returns[reset_envs] = self.episode_lengths[reset_envs] = 0
        self.episode_start_times[reset_envs] = time.perf_counter()
        return super()._after_reset(observations, reset_envs)

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        super()._after_rollout(setup, steps)
        self._record_steps(steps.rewards, steps.terminated, steps.truncated, steps.steps_taken, None, setup.start_time)

    def _running_state(self) -> Arrays:
        return super()._running_state() | {
            "episode_count": np.array(self.episode_count, np.int64),
            "episode_returns": self.episode_returns,
            "episode_lengths": self.episode_lengths,
            "episode_seconds": time.perf_counter() - self.episode_start_times,
            **{name: np.array(getattr(self, name), dtype) for name, dtype in _QUEUE_DTYPES.items()},
        }

    def _restore_state(self, state: Arrays, observations: Observations) -> Observations:
        self.__dict__["episode_count"] = int(state["episode_count"])
        self.episode_returns[...], self.episode_lengths[...] = state["episode_returns"], state["episode_lengths"]
        self.episode_start_times[...] = time.perf_counter() - state["episode_seconds"]
        for name in _QUEUE_DTYPES:
            getattr(self, name).clear()
            getattr(self, name).extend(state[name].tolist())
        return super()._restore_state(state, observations)

    def __getstate__(self) -> dict[str, Any]:
        """Store the start times relative to the present, because `perf_counter` has another origin in each process."""
        pickled = super().__getstate__()
        pickled["state"]["episode_start_times"] = self.episode_start_times - time.perf_counter()
        return pickled

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        super().__setstate__(pickled)
        self.episode_start_times = self.episode_start_times + time.perf_counter()
