"""The worker's side of a sharded batch."""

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
from widestep._env.seeding import Seeds
from widestep._env.snapshot import restore_snapshot
from widestep._env.step_results import StepResult
from widestep._env.vector import VectorEnv, batch_behind
from widestep._rollouts.evaluate import evaluate
from widestep._rollouts.kernel_steps import runs_in_kernel
from widestep._rollouts.python_policies import Policy
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.runner import EndedEpisodes, RolloutRunner
from widestep._rollouts.timers import Timers
from widestep._tasks.built_in import BuiltInTask
from widestep._tasks.registry import add_task, is_free
from widestep.distributed._cluster import pickled
from widestep.distributed._policies import SentPolicy

ParamRanges = dict[str, tuple[float, float]]  # This maps a parameter to its min and max over the whole batch.


class Shard:
    """The state of one worker: its share of the envs, and what it needs to collect rollouts from them.

    The driver calls every public method remotely, through `StatefulWorkers`.
    """

    envs: VectorEnv

    def __init__(self) -> None:
        self._runner: RolloutRunner | None = None
        # Each of these caches the last policy that was fetched, under its `SentPolicy.name`.
        self._collect_policy: tuple[str, Policy] = "", None
        self._evaluate_policy: tuple[str, Policy] = "", None
        self._moves_before = 0  # This is the engine's move count from before the last `collect`.

    @property
    def _batch(self) -> Batch:
        return batch_behind(self.envs)

    def describe(self) -> tuple[str, tuple[str, ...]]:
        """Return the version of widestep on this machine, and the backends that its CPU runs."""
        return widestep.__version__, available_backends()

    def make_envs(self, task_ref: ray.ObjectRef, arguments: dict[str, Any], seed: int) -> None:
        """Make the envs and seed them with the driver's seed, so that a replay gets the same random streams.

        The task and its keywords may hold large tables, so all workers share one copy in Ray's object store.
        """
        task, keywords = ray.get(task_ref)
        if is_free(task.id) and not isinstance(task, BuiltInTask):
            add_task(task)
        own = {"id": task, "backend": _use_backend(arguments["backend"]), "params": arguments["params"] | keywords}
        self.envs = VectorEnv(**arguments | own)
        self.envs.reset(seed=seed)

    def set_params(self, changes: dict[str, Any], extremes: ParamRanges) -> None:
        """Change the shard's parameters.

        `extremes` covers the whole batch. It decides the bounds of the spaces, by which actions are clipped and drawn.
        """
        self._batch.set_params(changes)
        self._batch.set_param_extremes(extremes)

    def cut_episodes_short(self) -> None:
        cut_episodes_short(self.envs)

    def reset(self, seeds: Seeds, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return self.envs.reset(seed=seeds, options=options)

    def step(self, actions: np.ndarray) -> StepResult:
        return self.envs.step(actions)

    def start_collecting(self, seeds: Seeds) -> None:
        """Start new episodes for the rollouts that follow."""
        self._runner = RolloutRunner(self.envs, seeds)

    def collect(
        self, sent: SentPolicy, steps: int, out_like: dict[str, Any] | None
    ) -> tuple[Rollout, EndedEpisodes, Timers]:
        """Return the shard's rollout, the episodes that ended in it, and its timers.

        Episodes are returned one by one, because sums over each shard would round differently from a local env's.
        If `out_like` is given, the rollout must match its layout. It has the arrays of the user's `out`, cut to 0 envs.
        """
        assert self._runner is not None
        self._moves_before, count = self._batch.engine.moves, self._batch.count
        if sent.name != self._collect_policy[0]:
            self._collect_policy = sent.name, sent.fetch(self._batch.first_index)
        arrays = map_tree(lambda like: np.empty((steps, count, *like.shape[2:]), like.dtype), out_like)
        out, timers = arrays and Rollout(**arrays, policy_version=0), Timers()
        with timers("collect"):
            rollout, episodes = self._runner.run(self._collect_policy[1], steps, out, timers)
        return rollout, episodes, timers

    def last_collect_moved(self) -> bool:
        """Return True if the last `collect` changed the envs, even though it may then have raised."""
        return self._batch.engine.moves != self._moves_before

    def evaluate(self, sent: SentPolicy, seeds: Seeds) -> np.ndarray:
        """Return the return of one episode in each env. A seeded evaluation leaves the envs as they were."""
        if sent.name != self._evaluate_policy[0]:
            self._evaluate_policy = sent.name, sent.fetch(self._batch.first_index)
        if seeds is None:
            return evaluate(self.envs, self._evaluate_policy[1])
        # Without the restore, the rollouts after each seeded evaluation would repeat the same starts and noise.
        snapshot, returns = self.envs.snapshot(), self._running_returns()
        try:
            return evaluate(self.envs, self._evaluate_policy[1], seeds)
        finally:
            self.envs.restore(snapshot)
            if self._runner:
                self._runner.set_running_returns(returns)

    def _running_returns(self) -> np.ndarray | None:
        return None if self._runner is None else self._runner.running_returns().copy()

    def checkpoint(self) -> bytes:
        """Return a pickle of everything that has changed since `make_envs`.

        Each call names its own policy, so the policy is included only if it is a callable, which may have state.
        """
        own_policy = None if runs_in_kernel(self._collect_policy[1]) else self._collect_policy
        return pickled((self.envs.snapshot(), self._running_returns(), own_policy))

    def restore(self, checkpoint: bytes) -> None:
        """Bring the shard to the state in which `checkpoint` found it."""
        snapshot, returns, own_policy = pickle.loads(checkpoint)
        with self._batch.lock:
            restore_snapshot(self._batch, snapshot)
        # The restored random streams stay valid even if an error in the task has left the envs in need of a reset.
        self._batch.seeded = True
        if returns is not None:
            self._runner = RolloutRunner(self.envs, None, returns)
        self._collect_policy = own_policy or self._collect_policy


def _use_backend(wanted: str) -> str:
    """Select the wanted backend for this process, or else the best one, and return it.

    A replacement worker may be on a machine whose CPU lacks the backend that the first workers agreed on.
    """
    backend = wanted if wanted in available_backends() else available_backends()[0]
    if backend != wanted:
        warnings.warn(
            f"a new worker lacks the backend {wanted}, and uses {backend}: its envs give the same results, "
            "but an MLPPolicy may round differently there",
            RuntimeWarning,
            stacklevel=1,
        )
    os.environ["WIDESTEP_BACKEND"] = backend  # This also reaches an MLPPolicy inside a user's callable.
    return backend
