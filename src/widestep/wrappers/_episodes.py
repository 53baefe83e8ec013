"""The wrapper that reports each episode's return, length and duration."""

import sys
import time
from collections import deque
from typing import Any

import gymnasium
import numpy as np

from widestep._base.inputs import whole_number
from widestep.wrappers._base import EpisodeFollower, StepResult, as_flags, as_floats, as_ids
from widestep.wrappers._stages import Outcome, Plan


class RecordEpisodeStatistics(EpisodeFollower):
    """When episodes end, adds `info[stats_key]`, with (N,) arrays of return "r", length "l" and seconds "t".

    `return_queue`, `length_queue` and `time_queue` keep those of the last `buffer_length` episodes, and
    `episode_count` counts them all.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, buffer_length: int = 100, stats_key: str = "episode") -> None:
        super().__init__(env)
        if not isinstance(stats_key, str):
            raise TypeError(f"stats_key must be a string, not {stats_key!r}")
        length = None if buffer_length is None else whole_number(buffer_length, "buffer_length", 0, sys.maxsize)
        self._stats_key = stats_key
        self.episode_count = 0
        self.episode_returns = np.zeros(self.num_envs)
        self.episode_lengths = np.zeros(self.num_envs, np.int64)
        self.episode_start_times = np.full(self.num_envs, time.perf_counter())
        self.return_queue: deque[float] = deque(maxlen=length)
        self.length_queue: deque[int] = deque(maxlen=length)
        self.time_queue: deque[float] = deque(maxlen=length)

    def _follow(
        self,
        rewards: np.ndarray,
        terminated: Any,
        truncated: Any,
        taken: Any,
        ids: Any = None,
        began: float | None = None,
    ) -> Any:
        """The row, return, length and seconds of each episode that ended, or None if none did."""
        running = self.episode_returns, self.episode_lengths, self.episode_start_times
        parts = running if ids is None else [array[ids] for array in running]
        now = time.perf_counter()
        ended = self._stages.follow_episodes(rewards, terminated, truncated, taken, *parts, began or now, now)
        if ids is not None:
            for array, part in zip(running, parts, strict=True):
                array[ids] = part
        if ended is not None and not self._frozen:
            self.episode_count += len(ended[0])
            queues: list[deque] = [self.return_queue, self.length_queue, self.time_queue]
            for queue, values in zip(queues, ended[1:], strict=True):
                queue.extend(values[-(queue.maxlen or 0) :].tolist())
        return ended

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        result = _, rewards, terminated, truncated, info = super().step(actions, env_ids)
        if not len(rewards):
            return result
        ids, ends = as_ids(env_ids), (as_flags(terminated), as_flags(truncated))
        ended = self._follow(as_floats(rewards), *ends, self._note_step(*ends, ids), ids)
        if ended is not None:
            self._report(info, ends[0] | ends[1], *ended)
        return result

    def _report(self, info: Any, mask: np.ndarray, rows: np.ndarray, *figures: np.ndarray) -> None:
        if not isinstance(info, dict):
            raise TypeError(f"RecordEpisodeStatistics needs info as a dict, not {type(info).__name__}")
        if self._stats_key in info:
            raise ValueError(f"info has {self._stats_key!r} already: give RecordEpisodeStatistics another stats_key")
        info[self._stats_key], info[f"_{self._stats_key}"] = (entry := {}), mask
        for key, values in zip("rlt", figures, strict=True):
            entry[key] = np.zeros(len(mask), values.dtype)
            entry[key][rows] = values

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        self.episode_returns[chosen] = self.episode_lengths[chosen] = 0
        self.episode_start_times[chosen] = time.perf_counter()
        return super()._after_reset(observations, chosen)

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        super()._finish(plan, outcome)
        self._follow(outcome.rewards, outcome.terminated, outcome.truncated, outcome.steps_taken, began=plan.began)

    def __getstate__(self) -> dict[str, Any]:
        """With the episodes' ages, since another process has another clock."""
        state = super().__getstate__()
        state["attributes"]["episode_start_times"] = self.episode_start_times - time.perf_counter()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.episode_start_times = self.episode_start_times + time.perf_counter()
