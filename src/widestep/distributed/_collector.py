"""Collects rollouts and evaluates policies in Ray workers, so that only weights and results cross the network."""

import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.error import ClosedEnvironmentError
from numpy.typing import NDArray

from widestep._base.guards import Guard
from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory
from widestep._base.outputs import require_fillable, require_separate
from widestep._base.trees import leaves, map_tree
from widestep._curriculum.curriculum import Curriculum, begin_lessons
from widestep._env.seeding import Seeds, checked_seeds
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.kernel_steps import RolloutLayout, runs_in_kernel
from widestep._rollouts.python_policies import Policy, require_policy
from widestep._rollouts.rollout import Rollout, arrays_of
from widestep._rollouts.runner import EndedEpisodes
from widestep._rollouts.stats import Stats
from widestep._rollouts.timers import Timers
from widestep.distributed._env import SeedLike, make_vec, sharded_batch_of
from widestep.distributed._policies import SentPolicy, send_policy
from widestep.distributed._shard import Shard
from widestep.distributed._workers import Call


class Collector:
    """A collector that works as `widestep.Collector` does, on envs that it makes in Ray workers.

    Use it in a `with` block, or call `close`, to stop the workers. Its methods raise `ClosedEnvironmentError` after
    that. They raise `RuntimeError` if a worker is lost and cannot be replaced.

    Args:
        id: The task's id, which is one of `widestep.task_ids()`.
        num_envs: The total number of envs, called N below.
        policy: An `MLPPolicy`, or None for the random policy. Any other callable is pickled, and each worker calls its
            own copy with the observations of its own envs.
        num_workers: The number of Ray actors, from 1 to `num_envs`.
        seed: An int, or a list with one for each env. It seeds the envs, and the actions that an `MLPPolicy` or the
            random policy samples.
        curriculum: A curriculum that is applied to the envs now, and updated after each `collect`.
        **keywords: The keywords of `widestep.distributed.make_vec`.

    Attributes:
        stats: The statistics of the episodes that have ended.
        timers: The time spent so far. "collect" and "evaluate" are wall time in this process, and "workers" is the sum
            of the workers' own timers for `collect`.

    Raises:
        TypeError, ValueError: If an argument is invalid, or the policy does not fit the task or cannot be pickled.
        RuntimeError: If the workers cannot be started, or have another version of widestep.

    Examples:
        >>> from widestep import distributed
        >>> with distributed.Collector("CartPole-v1", 100, num_workers=2, seed=0) as collector:  # doctest: +SKIP
        ...     collector.collect(32).rewards.shape
        (32, 100)
    """

    def __init__(
        self,
        id: str,
        num_envs: int,
        policy: Policy = None,
        *,
        num_workers: int,
        seed: SeedLike = None,
        curriculum: Curriculum | None = None,
        **keywords: Any,
    ) -> None:
        seeds = checked_seeds(seed, whole_number(num_envs, "num_envs", 1))
        if curriculum is not None and not isinstance(curriculum, Curriculum):
            raise TypeError("curriculum must be a widestep.Curriculum")
        self.stats = Stats()
        self.timers = Timers()
        self._curriculum = curriculum
        self._guard = Guard("collector")
        self._last_evaluated: tuple[weakref.ref[Any], list[SentPolicy]] | None = None
        self._envs = make_vec(id, num_envs, num_workers=num_workers, **keywords)
        self._sharded = sharded_batch_of(self._envs)
        try:
            self._versioned_policy = policy, self._send(policy), 0
            if curriculum is not None:
                begin_lessons(curriculum, self._envs)
            self._start_episodes(seeds)
        except BaseException:
            self.close()
            raise

    def set_policy(self, policy: Policy) -> None:
        """Use this policy from the next rollout on, and add 1 to the rollouts' `policy_version`.

        Any thread may call this method, even while another is collecting.

        Args:
            policy: An `MLPPolicy`, another callable, or None for the random policy. It is copied now, so later changes
                to it do not reach the workers.

        Raises:
            TypeError: If the policy is not callable, or cannot be pickled.
            ValueError: If an `MLPPolicy` does not fit the task's spaces.
        """
        self._versioned_policy = policy, self._send(policy), self._versioned_policy[2] + 1

    def collect(self, steps: int, out: Rollout | None = None) -> Rollout:
        """Run the policy for `steps` steps in every env, going on from where the last call stopped.

        If an exception or Ctrl-C interrupts a call, the next call starts new episodes.

        Args:
            steps: The number of steps for each env.
            out: An earlier rollout of the same layout, to fill again in place of a new one.

        Returns:
            A `Rollout` whose arrays have the leading shape (steps, N). It is `out` if that was given.

        Raises:
            TypeError, ValueError: If `steps` or `out` is invalid.
            RuntimeError: If another thread is in `collect` or `evaluate`.
        """
        steps = whole_number(steps, "steps", 1)
        if not isinstance(out, Rollout | None):
            raise TypeError(f"out must be an earlier rollout, not {type(out).__name__}")
        self._require_open()
        with self._guard(), self.timers("collect"):
            rollout, ended_returns = self._collect(steps, out)
            if self._curriculum is not None:
                with self.timers("curriculum"):
                    self._curriculum.update(self._envs, ended_returns)
            return rollout

    def evaluate(self, policy: Policy, seed: SeedLike = None) -> NDArray[np.float64]:
        """Run one episode in each of this collector's envs, as `widestep.evaluate` does.

        Args:
            policy: An `MLPPolicy`, which may be a population, another callable, or None for the random policy.
            seed: An int, or a list with one for each env. With a seed, the envs are restored afterwards, so the
                evaluation has no effect on later rollouts.

        Returns:
            The (N,) float64 returns of the episodes.

        Raises:
            TypeError, ValueError: If the policy or the seed is invalid, or the envs have no step limit.
            RuntimeError: If another thread is in `collect` or `evaluate`.
        """
        self._require_open()
        with self._guard(), self.timers("evaluate"):
            seeds = checked_seeds(seed, self._envs.num_envs)
            if self._last_evaluated is not None and policy is not None and self._last_evaluated[0]() is policy:
                parts = self._last_evaluated[1]
            else:
                parts = self._send(policy)
                if type(policy) is MLPPolicy:  # It is immutable, so the workers' copy stays valid.
                    self._last_evaluated = weakref.ref(policy), parts
            calls = [
                Call(Shard.evaluate, (sent, own), sent.nbytes + nbytes, sent.is_native)
                for sent, (own, nbytes) in zip(parts, self._sharded.seeds_by_shard(seeds), strict=True)
            ]
            return np.concatenate(self._run(calls))

    def close(self) -> None:
        """Stop the workers. `stats` and `timers` can still be read."""
        self._envs.close()
        self._versioned_policy, self._last_evaluated = (None, [], 0), None  # This frees the object store.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._envs.closed:
            raise ClosedEnvironmentError("this collector is closed")
        self._sharded.workers.require_alive()

    def _run(self, calls: list[Call]) -> list[Any]:
        with self._sharded.lock_when_idle():
            return self._sharded.workers.run(calls)

    def _send(self, policy: Policy) -> list[SentPolicy]:
        self._require_open()
        require_policy(self._envs, policy)
        return send_policy(policy, self._sharded.shards)

    def _start_episodes(self, seeds: Seeds) -> None:
        self._run([Call(Shard.start_collecting, (own,), nbytes) for own, nbytes in self._sharded.seeds_by_shard(seeds)])
        self._interrupted = False

    def _collect(self, steps: int, out: Rollout | None) -> tuple[Rollout, np.ndarray]:
        """Return the next rollout, and the returns of the episodes that ended in it."""
        policy, parts, version = self._versioned_policy
        arrays = self._output_arrays(policy, steps, out)
        if self._interrupted:
            self._start_episodes(None)
        # Whether `out` suits a callable depends on what it returns, so the workers check that before they step.
        out_like = None if runs_in_kernel(policy) else map_tree(lambda array: array[:, :0].copy(), arrays)
        calls = [Call(Shard.collect, (sent, steps, out_like), sent.nbytes, sent.is_native) for sent in parts]
        self._interrupted = True
        try:
            with self.timers("wait"):
                replies = self._run(calls)
        except (TypeError, ValueError):
            # If the workers refused `out` before any env moved, the episodes can go on.
            self._interrupted = out_like is None or any(self._run([Call(Shard.last_collect_moved)] * len(parts)))
            raise
        rollouts, episodes, timers = zip(*replies, strict=True)
        with self.timers("merge"):
            arrays = _join_rollouts(rollouts, arrays)
            ended = _merge_episodes(episodes)
            self.stats.count_episodes(ended.returns, ended.lengths, ended.valid_steps)
        for tree in timers:
            self.timers.child("workers").merge(tree)
        rollout = out or Rollout(**arrays, policy_version=version)
        rollout.policy_version = version
        self._interrupted = False
        return rollout, ended.returns

    def _output_arrays(self, policy: Policy, steps: int, out: Rollout | None) -> dict[str, Any] | None:
        """Return the arrays to fill, or None if their layout depends on what a callable policy will return."""
        template = self._sharded.template
        if runs_in_kernel(policy):
            return RolloutLayout(template, (template.observation_space, template.action_space), policy).arrays(
                steps, out
            )
        if out is None:
            require_memory(
                2 * steps * template.count * template.fields.observations.nbytes, f"a rollout of {steps} steps"
            )
            return None
        arrays = arrays_of(out)
        for name, tree in arrays.items():
            for array in leaves(tree):
                rest, dtype = getattr(array, "shape", ())[2:], getattr(array, "dtype", None)
                require_fillable(array, f"out.{name}", (steps, template.count, *rest), dtype)
        require_separate(arrays)
        return arrays


def _join_rollouts(rollouts: Sequence[Rollout], into: dict[str, Any] | None) -> dict[str, Any]:
    """Concatenate the shards' arrays along the env axis, into the arrays of `into` if it is given."""
    parts = [arrays_of(rollout) for rollout in rollouts]
    if len({part["log_probs"] is None for part in parts}) > 1:
        raise ValueError("the policy must give log_probs in every worker or in none")
    if into is None:
        return map_tree(lambda *pieces: np.concatenate(pieces, axis=1), *parts)
    map_tree(lambda whole, *pieces: np.concatenate(pieces, axis=1, out=whole), into, *parts)
    return into


def _merge_episodes(episodes: Sequence[EndedEpisodes]) -> EndedEpisodes:
    """Merge the shards' episodes in the order in which one local env would list them.

    The order decides how the statistics round, and which episodes a curriculum judges.
    """
    steps = np.concatenate([part.steps for part in episodes])
    order = np.argsort(steps, kind="stable")
    return EndedEpisodes(
        np.concatenate([part.returns for part in episodes])[order],
        np.concatenate([part.lengths for part in episodes])[order],
        steps[order],
        sum(part.valid_steps for part in episodes),
    )
