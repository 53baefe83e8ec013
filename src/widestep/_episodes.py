"""Follows each env's running episode from rollout to rollout."""

import numpy as np

from widestep._native import returns
from widestep._native.engine import STATUS_ENDED, Engine
from widestep._rollout import Rollout
from widestep._seeding import episode_numbers


class RunningEpisodes:
    def __init__(self, num_envs: int) -> None:
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, np.int32)
        self._unknown = np.zeros(num_envs, np.bool_)  # returns of episodes that were partly played elsewhere
        self._numbers: np.ndarray | None = None

    def follow(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Fill in `episode_steps`, and return the returns and lengths of the episodes that ended, oldest first."""
        room = np.count_nonzero(rollout.terminated) + np.count_nonzero(rollout.truncated)
        ended_returns, ended_lengths = np.empty(room), np.empty(room, np.int64)
        rewards = rollout.rewards if rollout.rewards.dtype == np.float32 else np.asarray(rollout.rewards, np.float64)
        flags = (flag.view(np.uint8) for flag in (rollout.terminated, rollout.truncated, rollout.valid))
        count = returns.follow_episodes(
            rewards, *flags, self._returns, self._lengths, rollout.episode_steps, ended_returns, ended_lengths
        )
        ended_returns, ended_lengths = ended_returns[:count], ended_lengths[:count]
        if not self._unknown.any():
            return ended_returns, ended_lengths
        envs, first_ends = np.unique(np.nonzero(rollout.terminated | rollout.truncated)[1], return_index=True)
        left_out = first_ends[self._unknown[envs]]
        self._unknown[envs] = False
        return np.delete(ended_returns, left_out), np.delete(ended_lengths, left_out)

    def note_numbers(self, engine: Engine) -> None:
        self._numbers = episode_numbers(engine).copy()

    def catch_up_with(self, engine: Engine) -> np.ndarray:
        """Notice what the user has done to the envs since the last rollout. Return which envs await a reset."""
        ended = engine.status[: engine.count] & STATUS_ENDED != 0
        lengths = np.where(ended, 0, engine.steps[: engine.count])
        if engine.returns is not None:
            self._returns[:] = engine.returns[: engine.count]
        else:
            self._unknown |= lengths != self._lengths
            if self._numbers is not None:
                self._unknown |= episode_numbers(engine) != self._numbers
        self._lengths[:] = lengths
        self._returns[lengths == 0], self._unknown[lengths == 0] = 0, False
        return ended
