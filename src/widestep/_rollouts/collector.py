"""Defines `Collector`, which collects rollouts for a learner and keeps statistics and a curriculum up to date."""

from collections.abc import Sequence

import gymnasium
import numpy as np

from widestep._base.descriptors import overridable
from widestep._base.guards import Guard
from widestep._base.inputs import whole_number
from widestep._curriculum.curriculum import Curriculum, begin_lessons
from widestep._env.seeding import checked_seeds
from widestep._rollouts.python_policies import Policy, require_policy
from widestep._rollouts.python_steps import require_vector_env
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.runner import RolloutRunner
from widestep._rollouts.stats import Stats
from widestep._rollouts.timers import Timers


class Collector:
    """A source of rollouts, which resets a vector env once and then steps it with a policy.

    A whole rollout runs in the kernel if the envs are widestep's, bare or in `widestep.wrappers`, and the policy is an
    `MLPPolicy` or the random policy. Any other combination is stepped from Python.

    Args:
        envs: Any Gymnasium vector env, in any autoreset mode.
        policy: A callable that maps a batch of observations to `actions` or `(actions, extras)`, where `extras` is a
            dict of (N, ...) arrays. None selects the random policy.
        seed: An int, or a list with a seed for each env. It seeds the envs, and the actions of an `MLPPolicy` or of
            the random policy.
        curriculum: A curriculum, which is applied to the envs before the reset and updated after each `collect`.

    Attributes:
        stats: The statistics of the episodes that have ended, with the methods `summary`, `add` and `clear`.
        timers: A tree of timers that shows where the time went.

    Raises:
        TypeError: If an argument has the wrong type, a space is not made of fixed-shape arrays, or there is a
            curriculum and the envs are not widestep's.
        ValueError: If an `MLPPolicy` does not suit the envs' spaces, or the seed is invalid.

    Examples:
        >>> import widestep
        >>> collector = widestep.Collector(widestep.make_vec("CartPole-v1", 8), seed=0)
        >>> rollout = collector.collect(32)
        >>> rollout.observations.shape
        (32, 8, 4)
    """

    def __init__(
        self,
        envs: gymnasium.vector.VectorEnv,
        policy: Policy = None,
        *,
        seed: int | Sequence[int | None] | np.ndarray | None = None,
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
        self._versioned_policy = policy, 0  # As one tuple, the two are always read and replaced together.
        self._guard = Guard("collector")
        self._gatherer = RolloutRunner(envs, seeds)  # Pickled collectors hold the runner under this name.

    @overridable
    def runs_in_kernel(self) -> bool:
        """Return True if these envs and this policy run in the kernel, and False if they are stepped from Python.

        The answer holds for `evaluate` too.
        """
        return self._gatherer.runs_in_kernel(self._versioned_policy[0])

    def set_policy(self, policy: Policy) -> None:
        """Use another policy from the next rollout on, and add one to the `policy_version` of those rollouts.

        Any thread may call this, even while a rollout is being collected.

        Args:
            policy: Any policy that the constructor takes.

        Raises:
            TypeError: If the policy is neither callable nor None.
            ValueError: If an `MLPPolicy` does not suit the envs' spaces.
        """
        require_policy(self._envs, policy)
        self._versioned_policy = policy, self._versioned_policy[1] + 1

    def collect(self, steps: int, out: Rollout | None = None) -> Rollout:
        """Step every env `steps` times, continuing from where the last call stopped.

        If an exception or Ctrl-C interrupts a call, the next one starts new episodes. So does a call after you have
        stepped or reset the envs yourself, unless they and all their wrappers are widestep's.

        Args:
            steps: The number of steps for each env, at least 1.
            out: An earlier rollout with the same shapes and dtypes, whose arrays are to be overwritten.

        Returns:
            A rollout whose arrays have the shape (steps, N, ...). It is `out`, if that was given.

        Raises:
            TypeError: If `steps` is not an integer, or `out` is not a rollout of NumPy arrays.
            ValueError: If `steps` is below 1, `out` has another layout, or the policy's result is invalid.
            MemoryError: If the rollout would not fit in memory.
            RuntimeError: If another call of `collect` is still running.
        """
        steps = whole_number(steps, "steps", 1)
        if not isinstance(out, Rollout | None):
            raise TypeError(f"out must be an earlier rollout, not {type(out).__name__}")
        with self._guard(), self.timers("collect"):
            return self._collect(steps, out)

    def _collect(self, steps: int, out: Rollout | None) -> Rollout:
        policy, version = self._versioned_policy
        rollout, ended = self._gatherer.run(policy, steps, out, self.timers)
        rollout.policy_version = version
        with self.timers("statistics"):
            self.stats.count_episodes(ended.returns, ended.lengths, ended.valid_steps)
        if self._curriculum is not None:
            with self.timers("curriculum"):
                self._curriculum.update(self._envs, ended.returns)
        return rollout
