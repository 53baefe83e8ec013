"""Collects rollouts and scores policies on Ray actors: weights go out, and only results come back."""

import weakref
from typing import Any, Self

import numpy as np
from gymnasium.error import ClosedEnvironmentError

from widestep._base.guards import Guard
from widestep._base.inputs import require_fillable, require_separate, whole_number
from widestep._base.memory import require_memory
from widestep._base.trees import leaves, map_tree
from widestep._curriculum.curriculum import Curriculum, begin_lessons
from widestep._env.seeding import Seeds, checked_seeds
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.gathering import Episodes
from widestep._rollouts.kernel_steps import RolloutLayout, runs_in_kernel
from widestep._rollouts.python_policies import Policy, require_policy
from widestep._rollouts.rollout import Rollout, arrays_of
from widestep._rollouts.stats import Stats
from widestep._rollouts.timers import Timers
from widestep.distributed._env import fleet_of, make_vec
from widestep.distributed._policies import SentPolicy, send_policy
from widestep.distributed._shard import Shard
from widestep.distributed._workers import Call


class Collector:
    """A `widestep.Collector` over envs that it makes on Ray actors.

    Args:
        id: One of `widestep.task_ids()`.
        num_envs: How many envs in all.
        policy: An `MLPPolicy`, or None for random actions. Any other callable is pickled, and each worker calls its
            own copy with the observations of its own envs.
        num_workers: How many actors.
        seed: For the envs, and for the actions of an `MLPPolicy` or the random ones.
        curriculum: Applied to the envs now, and updated after each `collect`.
        **keywords: Those of `widestep.distributed.make_vec`.
    """

    def __init__(
        self,
        id: str,
        num_envs: int,
        policy: Policy = None,
        *,
        num_workers: int,
        seed: Any = None,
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
        self._fleet = fleet_of(self._envs)
        try:
            self._versioned_policy = policy, self._send(policy), 0
            if curriculum is not None:
                begin_lessons(curriculum, self._envs)
            self._start_episodes(seeds)
        except BaseException:
            self.close()
            raise

    def set_policy(self, policy: Policy) -> None:
        """Use this policy, as it is now, from the next rollout on. Any thread may call it."""
        self._versioned_policy = policy, self._send(policy), self._versioned_policy[2] + 1

    def collect(self, steps: int, out: Rollout | None = None) -> Rollout:
        """The next `steps` steps of every env. `out` is an earlier rollout to refill.

        If an exception or Ctrl-C cuts a call off, the next one starts new episodes.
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

    def evaluate(self, policy: Policy, seed: Any = None) -> np.ndarray:
        """As `widestep.evaluate` on this collector's envs. With a seed, it puts them back as they were."""
        self._require_open()
        with self._guard(), self.timers("evaluate"):
            seeds = checked_seeds(seed, self._envs.num_envs)
            if self._last_evaluated is not None and policy is not None and self._last_evaluated[0]() is policy:
                parts = self._last_evaluated[1]
            else:
                parts = self._send(policy)
                if type(policy) is MLPPolicy:  # which never changes
                    self._last_evaluated = weakref.ref(policy), parts
            calls = [
                Call(Shard.evaluate, (sent, own), sent.size + size, sent.is_native)
                for sent, (own, size) in zip(parts, self._fleet.seeds_by_shard(seeds), strict=True)
            ]
            return np.concatenate(self._run(calls))

    def close(self) -> None:
        """Stop the workers. `stats` and `timers` can still be read."""
        self._envs.close()
        self._versioned_policy, self._last_evaluated = (None, [], 0), None  # frees the object store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._envs.closed:
            raise ClosedEnvironmentError("this collector is closed")
        self._fleet.workers.require_alive()

    def _run(self, calls: list[Call]) -> list[Any]:
        with self._fleet.idle():
            return self._fleet.workers.run(calls)

    def _send(self, policy: Policy) -> list[SentPolicy]:
        self._require_open()
        require_policy(self._envs, policy)
        return send_policy(policy, self._fleet.shards)

    def _start_episodes(self, seeds: Seeds) -> None:
        self._run([Call(Shard.start_collecting, (own,), size) for own, size in self._fleet.seeds_by_shard(seeds)])
        self._cut_off = False

    def _collect(self, steps: int, out: Rollout | None) -> tuple[Rollout, np.ndarray]:
        policy, parts, version = self._versioned_policy
        arrays = self._known_arrays(policy, steps, out)
        if self._cut_off:
            self._start_episodes(None)
        # Only a callable's answers show whether `out` suits it, so the workers check that, before they step.
        out_like = None if runs_in_kernel(policy) else map_tree(lambda array: array[:, :0].copy(), arrays)
        calls = [Call(Shard.collect, (sent, steps, out_like), sent.size, sent.is_native) for sent in parts]
        self._cut_off = True
        try:
            with self.timers("wait"):
                replies = self._run(calls)
        except (TypeError, ValueError):
            self._cut_off = out_like is None or any(self._run([Call(Shard.last_collect_moved)] * len(parts)))
            raise
        rollouts, episodes, timers = zip(*replies, strict=True)
        with self.timers("merge"):
            arrays = _joined(rollouts, arrays)
            ended = _in_order_of_time(episodes)
            self.stats.count_episodes(ended.returns, ended.lengths, ended.valid_steps)
        for tree in timers:
            self.timers.child("workers").merge(tree)
        rollout = out or Rollout(**arrays, policy_version=version)
        rollout.policy_version = version
        self._cut_off = False
        return rollout, ended.returns

    def _known_arrays(self, policy: Policy, steps: int, out: Rollout | None) -> dict[str, Any] | None:
        """The arrays to fill, or None if only a callable's answers can tell their layout."""
        model = self._fleet.model
        if runs_in_kernel(policy):
            return RolloutLayout(model, (model.observation_space, model.action_space), policy).arrays(steps, out)
        if out is None:
            require_memory(2 * steps * model.count * model.fields.observations.nbytes, f"a rollout of {steps} steps")
            return None
        arrays = arrays_of(out)
        for name, tree in arrays.items():
            for array in leaves(tree):
                rest, dtype = getattr(array, "shape", ())[2:], getattr(array, "dtype", None)
                require_fillable(array, f"out.{name}", (steps, model.count, *rest), dtype)
        require_separate(arrays)
        return arrays


def _joined(rollouts: tuple[Rollout, ...], into: dict[str, Any] | None) -> dict[str, Any]:
    """The shards' arrays side by side."""
    parts = [arrays_of(rollout) for rollout in rollouts]
    if len({part["log_probs"] is None for part in parts}) > 1:
        raise ValueError("the policy must give log_probs in every worker or in none")
    if into is None:
        return map_tree(lambda *pieces: np.concatenate(pieces, axis=1), *parts)
    map_tree(lambda whole, *pieces: np.concatenate(pieces, axis=1, out=whole), into, *parts)
    return into


def _in_order_of_time(episodes: tuple[Episodes, ...]) -> Episodes:
    """As one env lists them, which decides how statistics round and what a curriculum judges."""
    steps = np.concatenate([part.steps for part in episodes])
    order = np.argsort(steps, kind="stable")
    return Episodes(
        np.concatenate([part.returns for part in episodes])[order],
        np.concatenate([part.lengths for part in episodes])[order],
        steps[order],
        sum(part.valid_steps for part in episodes),
    )
