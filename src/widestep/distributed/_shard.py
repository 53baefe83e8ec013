"""The state of one worker: its envs, and the collector over them. Every method is a call from the driver."""

import os
import pickle
import warnings
from typing import Any

import numpy as np
import ray

import widestep
from widestep._base.backends import available_backends
from widestep._base.trees import map_tree
from widestep._env.batch import Batch, cut_episodes_short
from widestep._env.reporting import StepResult
from widestep._env.seeding import Seeds
from widestep._env.snapshot import restore_snapshot
from widestep._env.vector import VectorEnv, batch_behind
from widestep._rollouts.evaluate import evaluate
from widestep._rollouts.gathering import Episodes, Gatherer
from widestep._rollouts.kernel_steps import runs_in_kernel
from widestep._rollouts.python_policies import Policy
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.timers import Timers
from widestep._tasks.registry import BuiltInTask, add_task, is_free
from widestep.distributed._cluster import pickled
from widestep.distributed._policies import SentPolicy

Extremes = dict[str, tuple[float, float]]


class Shard:
    envs: VectorEnv

    def __init__(self) -> None:
        self._gatherer: Gatherer | None = None
        self._collected_with: tuple[str, Policy] = "", None
        self._evaluated: tuple[str, Policy] = "", None
        self._moves_before = 0  # the engine's count, before the last `collect`

    @property
    def _batch(self) -> Batch:
        return batch_behind(self.envs)

    def describe(self) -> tuple[str, tuple[str, ...]]:
        return widestep.__version__, available_backends()

    def make_envs(self, stored_task: Any, arguments: dict[str, Any], seed: int) -> None:
        """With streams from the driver's seed, so that no replay draws its own.

        The task and its keywords, which may hold large tables, lie once in Ray's object store for all workers.
        """
        task, keywords = ray.get(stored_task)
        if is_free(task.id) and not isinstance(task, BuiltInTask):
            add_task(task)
        own = {"id": task, "backend": _use_backend(arguments["backend"]), "params": arguments["params"] | keywords}
        self.envs = VectorEnv(**arguments | own)
        self.envs.reset(seed=seed)

    def set_params(self, changes: dict[str, Any], extremes: Extremes) -> None:
        """`extremes` are the whole batch's, because they decide the spaces, which clip and draw actions."""
        self._batch.set_params(changes)
        self._batch.set_param_extremes(extremes)

    def cut_episodes_short(self) -> None:
        cut_episodes_short(self.envs)

    def reset(self, seeds: Seeds, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return self.envs.reset(seed=seeds, options=options)

    def step(self, actions: np.ndarray) -> StepResult:
        return self.envs.step(actions)

    def start_collecting(self, seeds: Seeds) -> None:
        self._gatherer = Gatherer(self.envs, seeds)

    def collect(self, sent: SentPolicy, steps: int, out_like: Any) -> tuple[Rollout, Episodes, Timers]:
        """The episodes go back one by one: sums made shard by shard would round differently from one env's.

        `out_like` is None, or the arrays of the driver's `out` with no envs in them, which the rollout must match.
        """
        assert self._gatherer is not None
        self._moves_before, count = self._batch.engine.moves, self._batch.count
        if sent.name != self._collected_with[0]:
            self._collected_with = sent.name, sent.fetch(self._batch.first_index)
        arrays = map_tree(lambda like: np.empty((steps, count, *like.shape[2:]), like.dtype), out_like)
        out, timers = arrays and Rollout(**arrays, policy_version=0), Timers()
        with timers("collect"):
            rollout, episodes = self._gatherer.gather(self._collected_with[1], steps, out, timers)
        return rollout, episodes, timers

    def last_collect_moved(self) -> bool:
        return self._batch.engine.moves != self._moves_before

    def evaluate(self, sent: SentPolicy, seeds: Seeds) -> np.ndarray:
        if sent.name != self._evaluated[0]:
            self._evaluated = sent.name, sent.fetch(self._batch.first_index)
        if seeds is None:
            return evaluate(self.envs, self._evaluated[1])
        # They are put back, or the rollouts after each such call would repeat their starts and noise.
        snapshot, returns = self.envs.snapshot(), self._running_returns()
        try:
            return evaluate(self.envs, self._evaluated[1], seeds)
        finally:
            self.envs.restore(snapshot)
            if self._gatherer:
                self._gatherer.go_on_from(returns)

    def _running_returns(self) -> np.ndarray | None:
        return None if self._gatherer is None else self._gatherer.running_returns().copy()

    def checkpoint(self) -> bytes:
        """All that changes after `make_envs`. Each call names its policy, and only a callable has state of its own."""
        own_policy = None if runs_in_kernel(self._collected_with[1]) else self._collected_with
        return pickled((self.envs.snapshot(), self._running_returns(), own_policy))

    def restore(self, checkpoint: bytes) -> None:
        snapshot, returns, own_policy = pickle.loads(checkpoint)
        with self._batch.lock:
            restore_snapshot(self._batch, snapshot)
        self._batch.seeded = True  # also if a fault of the task has left them in need of a reset
        if returns is not None:
            self._gatherer = Gatherer(self.envs, None, returns)
        self._collected_with = own_policy or self._collected_with


def _use_backend(wanted: str) -> str:
    """A replacement may be on a machine that lacks it. The variable reaches an MLPPolicy that a callable calls."""
    backend = wanted if wanted in available_backends() else available_backends()[0]
    if backend != wanted:
        warnings.warn(
            f"a new worker lacks the backend {wanted}, and uses {backend}: its envs give the same results, "
            "but an MLPPolicy may round differently there",
            RuntimeWarning,
            stacklevel=1,
        )
    os.environ["WIDESTEP_BACKEND"] = backend
    return backend
