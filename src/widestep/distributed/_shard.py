"""The state of one worker: its envs, and the collector over them. Every method is a call from the driver."""

import os
import pickle
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import widestep
from widestep._backends import available_backends, choose_backend
from widestep._collector import Collector
from widestep._env import StepResult, VectorEnv
from widestep._evaluate import evaluate
from widestep._registry import RegisteredTask, add_task, task_ids
from widestep._rollout import Rollout
from widestep._seeding import Seeds
from widestep._stats import Stats
from widestep._timers import Timers
from widestep._transitions import Policy, runs_in_kernel
from widestep.distributed._cluster import pickled
from widestep.distributed._policies import SentPolicy

Extremes = dict[str, tuple[float, float]]


@dataclass
class Episodes:
    """Those that ended in a rollout, in the order of time and then of envs."""

    returns: np.ndarray
    lengths: np.ndarray
    valid_steps: int


class _LastEpisodes(Stats):
    """Keeps the episodes themselves: sums made shard by shard would round differently from one env's."""

    def _add_episodes(self, returns: np.ndarray, lengths: np.ndarray, steps: int) -> None:
        self.episodes = Episodes(returns, lengths, steps)


class Shard:
    envs: VectorEnv

    def __init__(self) -> None:
        self._collector: Collector | None = None
        self._collected_with: tuple[str, Policy] = "", None
        self._evaluated: tuple[str, Policy] = "", None

    def describe(self) -> tuple[str, tuple[str, ...]]:
        return widestep.__version__, available_backends()

    def make_envs(self, task: RegisteredTask, arguments: dict[str, Any], seed: int) -> None:
        """With streams from the driver's seed, so that no replay draws its own."""
        _use_backend(arguments["backend"])
        if task.id not in task_ids():
            add_task(task)
        self.envs = VectorEnv(**arguments)
        self.envs.reset(seed=seed)

    def set_params(self, changes: dict[str, Any], extremes: Extremes) -> None:
        """`extremes` are the whole batch's, because they decide the spaces, which clip and draw actions."""
        self.envs.set_params(**changes)
        settings = self.envs._settings
        self.envs._use_settings(
            {name: replace(settings[name], least=least, most=most) for name, (least, most) in extremes.items()}
        )

    def cut_episodes_short(self) -> None:
        self.envs._cut_episodes_short()

    def reset(self, seeds: Seeds, options: dict[str, Any]) -> np.ndarray:
        return self.envs.reset(seed=seeds, options=options)[0]

    def step(self, actions: np.ndarray) -> StepResult:
        return self.envs.step(actions)

    def start_collecting(self, seeds: Seeds) -> None:
        self._collector = Collector(self.envs, seed=seeds)

    def collect(self, sent: SentPolicy, steps: int) -> tuple[Rollout, Episodes, np.ndarray, Timers]:
        """Also returns how many episodes ended on each step."""
        collector = self._collector
        assert collector is not None
        if sent.name != self._collected_with[0]:
            self._collected_with = sent.name, sent.fetch(self.envs._first_index)
        collector.set_policy(self._collected_with[1])
        collector.stats = stats = _LastEpisodes()
        collector.timers = Timers()
        rollout = collector.collect(steps)
        ends = np.count_nonzero(rollout.terminated | rollout.truncated, axis=1)
        return rollout, stats.episodes, ends, collector.timers

    def evaluate(self, sent: SentPolicy, seeds: Seeds) -> np.ndarray:
        if sent.name != self._evaluated[0]:
            self._evaluated = sent.name, sent.fetch(self.envs._first_index)
        if seeds is None:
            return evaluate(self.envs, self._evaluated[1])
        snapshot = self.envs.snapshot()  # or the rollouts after each such call would repeat their starts and noise
        try:
            return evaluate(self.envs, self._evaluated[1], seeds)
        finally:
            self.envs.restore(snapshot)

    def __getstate__(self) -> dict[str, Any]:
        """Weights are left out: each call names its policy, and only a callable has state of its own."""
        return {
            "backend": self.envs.backend,
            "envs": pickled(self.envs),  # to be loaded once the backend is set
            "episodes": self._collector and self._collector._episodes,
            "callable": None if runs_in_kernel(self.envs, self._collected_with[1]) else self._collected_with,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Shard.__init__(self)
        _use_backend(state["backend"])
        self.envs = envs = pickle.loads(state["envs"])
        if state["episodes"] is not None:
            snapshot = envs.snapshot()
            self._collector = Collector(envs)
            self._collector._episodes = state["episodes"]
            envs.restore(snapshot)
        envs._seeded = True  # also if a fault of the task has left them in need of a reset
        self._collected_with = state["callable"] or self._collected_with


def _use_backend(backend: str) -> None:
    """Raises if this CPU lacks it. The variable reaches an MLPPolicy that a callable calls."""
    os.environ["WIDESTEP_BACKEND"] = choose_backend(backend)
