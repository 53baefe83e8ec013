"""Collects rollouts for a learner, and keeps their statistics and its curriculum up to date."""

from typing import Any

import gymnasium

from widestep._base.descriptors import overridable
from widestep._base.guards import Guard
from widestep._base.inputs import whole_number
from widestep._curriculum.curriculum import Curriculum, begin_lessons
from widestep._env.seeding import checked_seeds
from widestep._rollouts.gathering import Gatherer
from widestep._rollouts.python_policies import Policy, require_policy
from widestep._rollouts.python_steps import require_vector_env
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.stats import Stats
from widestep._rollouts.timers import Timers


class Collector:
    """Resets the envs, and then steps them with a policy, a rollout at a time.

    Args:
        envs: Any Gymnasium vector env. With a widestep one, bare or in `widestep.wrappers`, and an `MLPPolicy` or
            random actions, a whole rollout runs in the kernel.
        policy: A callable from observations to `actions` or `(actions, extras)`, or None for random actions.
        seed: For the envs, and for the actions of an `MLPPolicy` or the random ones.
        curriculum: Applied to the envs now, and updated after each `collect`.
    """

    def __init__(
        self,
        envs: gymnasium.vector.VectorEnv,
        policy: Policy = None,
        *,
        seed: Any = None,
        curriculum: Curriculum | None = None,
    ) -> None:
        require_vector_env(envs)
        require_policy(envs, policy)
        seeds = checked_seeds(seed, envs.num_envs)
        if curriculum is not None:
            if not isinstance(curriculum, Curriculum) or not hasattr(envs.unwrapped, "set_params"):
                raise TypeError("curriculum must be a widestep.Curriculum, and needs widestep envs")
            begin_lessons(curriculum, envs)
        self.stats = Stats()
        self.timers = Timers()
        self._envs, self._curriculum = envs, curriculum
        self._versioned_policy = policy, 0
        self._guard = Guard("collector")
        self._gatherer = Gatherer(envs, seeds)

    @overridable
    def runs_in_kernel(self) -> bool:
        """Whether these envs and this policy run in the kernel, here and in `evaluate`, or are stepped from Python."""
        return self._gatherer.runs_in_kernel(self._versioned_policy[0])

    def set_policy(self, policy: Policy) -> None:
        """Use this policy from the next rollout on. Any thread may call it."""
        require_policy(self._envs, policy)
        self._versioned_policy = policy, self._versioned_policy[1] + 1

    def collect(self, steps: int, out: Rollout | None = None) -> Rollout:
        """The next `steps` steps of every env. `out` is an earlier rollout to refill.

        If an exception or Ctrl-C cuts a call off, the next one starts new episodes.
        """
        steps = whole_number(steps, "steps", 1)
        if not isinstance(out, Rollout | None):
            raise TypeError(f"out must be an earlier rollout, not {type(out).__name__}")
        with self._guard(), self.timers("collect"):
            return self._collect(steps, out)

    def _collect(self, steps: int, out: Rollout | None) -> Rollout:
        policy, version = self._versioned_policy
        rollout, ended = self._gatherer.gather(policy, steps, out, self.timers)
        rollout.policy_version = version
        with self.timers("statistics"):
            self.stats.count_episodes(ended.returns, ended.lengths, ended.valid_steps)
        if self._curriculum is not None:
            with self.timers("curriculum"):
                self._curriculum.update(self._envs, ended.returns)
        return rollout
