"""Fills rollouts: in the kernel where it can, and from Python otherwise."""

import threading
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from widestep._env import VectorEnv
from widestep._episodes import RunningEpisodes
from widestep._inputs import Layout, output_arrays, require_fillable, whole_number
from widestep._memory import require_memory
from widestep._native import engine
from widestep._policy import MLPPolicy
from widestep._rollout import Rollout
from widestep._seeding import checked_seeds
from widestep._stats import Stats
from widestep._timers import Timers
from widestep._transitions import Policy, Transitions, require_policy, require_vector_env, runs_in_kernel
from widestep._trees import leaves, map_tree

if TYPE_CHECKING:
    from widestep._curriculum import Curriculum


class Collector:
    """Resets the envs, and then steps them with a policy, a rollout at a time.

    Args:
        envs: Any Gymnasium vector env. With a bare widestep one and an `MLPPolicy` or random actions, a whole
            rollout runs in the kernel.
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
        curriculum: "Curriculum | None" = None,
    ) -> None:
        require_vector_env(envs)
        require_policy(envs, policy)
        seeds = checked_seeds(seed, envs.num_envs)
        if curriculum is not None:
            if not hasattr(curriculum, "lessons") or not hasattr(envs.unwrapped, "set_params"):
                raise TypeError("curriculum must be a widestep.Curriculum, and needs widestep envs")
            curriculum._begin(envs)
        self.stats = Stats()
        self.timers = Timers()
        self._envs, self._curriculum = envs, curriculum
        self._versioned_policy = policy, 0
        self._collecting = threading.Lock()
        self._transitions = Transitions(envs, seeds)
        self._episodes = RunningEpisodes(envs.num_envs)
        self._cut_off = False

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
        if not self._collecting.acquire(blocking=False):
            raise RuntimeError("this collector is in use by another thread")
        try:
            with self.timers("collect"):
                return self._collect(steps, out)
        finally:
            self._collecting.release()

    def _collect(self, steps: int, out: Rollout | None) -> Rollout:
        policy, version = self._versioned_policy
        if self._cut_off:
            self._transitions.reset()
            self._episodes, self._cut_off = RunningEpisodes(self._envs.num_envs), False
        if isinstance(self._envs, VectorEnv) and runs_in_kernel(self._envs, policy):
            arrays = self._fill_in_kernel(self._envs, policy, steps, out)
        else:
            arrays = self._fill_from_python(policy, steps, out)
        rollout = out or Rollout(**arrays, policy_version=version)
        rollout.policy_version = version
        with self.timers("statistics"):
            ended_returns, ended_lengths = self._episodes.follow(rollout)
            self.stats._add_episodes(ended_returns, ended_lengths, int(np.count_nonzero(rollout.valid)))
        if type(self._envs) is VectorEnv:
            self._episodes.note_numbers(self._envs._engine)
        self._cut_off = False
        if self._curriculum is not None:
            with self.timers("curriculum"):
                self._curriculum.update(self._envs, ended_returns)
        return rollout

    def _fill_in_kernel(self, envs: VectorEnv, policy: Policy, steps: int, out: Rollout | None) -> dict[str, Any]:
        arrays = kernel_arrays(envs, policy, steps, out)
        filled = {name: array for name, array in arrays.items() if name != "episode_steps"}
        with self.timers("kernel"), envs._engine:
            self._episodes.catch_up_with(envs._engine)
            self._cut_off = True
            engine.collect(envs._engine, getattr(policy, "_network", None), steps, **filled)
        return arrays | {"extras": {}}

    def _fill_from_python(self, policy: Policy, steps: int, out: Rollout | None) -> dict[str, Any]:
        batch, transitions = (steps, self._envs.num_envs), self._transitions
        if type(self._envs) is VectorEnv:  # the kernel, or the user, may have moved them
            with (own := self._envs._engine):
                own.require_started()
                observations, ended = own.reset(None, None), self._episodes.catch_up_with(own)
            transitions.resume(observations, ended)
        # The rest of the layout is known only once the policy has answered.
        if out is None:
            size = sum(array.nbytes for array in leaves(transitions.observations))
            require_memory(2 * steps * size, f"a rollout of {steps} steps")
        self._cut_off = True
        decision = transitions.decide(policy, self.timers)
        self._cut_off = False  # an unsuitable `out` changes nothing
        if out is not None:
            flags = dict.fromkeys(("terminated", "truncated"), decision["valid"])
            _arrays_for(decision | flags | {"next_observations": decision["observations"]}, steps, out)
            require_fillable(out.episode_steps, "out.episode_steps", batch, np.int32)

        self._cut_off = True
        arrays: dict[str, Any] = {}
        for index in range(steps):
            step = transitions.step(transitions.decide(policy, self.timers) if index else decision, self.timers)
            if index == 0:
                arrays = _arrays_for(step, steps, out)
            if (step["log_probs"] is None) != (arrays["log_probs"] is None):
                raise ValueError("the policy must give log_probs on every step or on none")
            map_tree(lambda rows, row, index=index: np.copyto(rows[index], row), arrays, step)
        return arrays | {"episode_steps": np.empty(batch, np.int32) if out is None else out.episode_steps}


def kernel_arrays(envs: VectorEnv, policy: Policy, steps: int, out: Rollout | None) -> dict[str, Any]:
    """The arrays of a rollout that runs in the kernel: those of `out`, once checked, or else new ones."""
    batch, space = (steps, envs.num_envs), envs.single_action_space
    observations = ((*batch, *(envs.single_observation_space.shape or ())), np.float32)
    layouts: dict[str, Layout | None] = {
        "observations": observations,
        "actions": ((*batch, *(space.shape or ())), np.int64 if isinstance(space, Discrete) else np.float32),
        "log_probs": (batch, np.float32) if isinstance(policy, MLPPolicy) and not policy._deterministic else None,
        "rewards": (batch, envs._engine.state.dtype),
        "next_observations": observations,
        **dict.fromkeys(("terminated", "truncated", "valid"), (batch, np.bool_)),
        "episode_steps": (batch, np.int32),
    }
    if out is not None and out.extras:
        raise ValueError("out has extras, unlike this rollout")
    return output_arrays(layouts, out, f"a rollout of {steps} steps")


def _arrays_for(step: dict[str, Any], steps: int, out: Rollout | None) -> dict[str, Any]:
    if out is not None:
        return {name: _rows_like(tree, steps, getattr(out, name), name) for name, tree in step.items()}
    require_memory(steps * sum(array.nbytes for array in leaves(step)), f"a rollout of {steps} steps")
    return map_tree(lambda row: np.empty((steps, *row.shape), row.dtype), step)


def _rows_like(row: Any, steps: int, rows: Any, name: str) -> Any:
    if (row is None) != (rows is None):
        raise ValueError(f"out {'has' if row is None else 'lacks'} {name}, unlike this rollout")
    if isinstance(row, dict) and isinstance(rows, dict) and row.keys() != rows.keys():
        raise ValueError(f"out.{name} has the keys {list(rows)}, but this rollout has {list(row)}")
    return map_tree(lambda one, many: require_fillable(many, f"out.{name}", (steps, *one.shape), one.dtype), row, rows)
