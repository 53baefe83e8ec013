"""Steps any Gymnasium vector env with any policy from Python, for the cases that cannot run in the kernel."""

import contextlib
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from widestep._base.trees import map_tree
from widestep._env.batch import batch_of
from widestep._env.final_observations import put_final_observations
from widestep._env.inspection import autoreset_mode_of, require_array_space
from widestep._env.seeding import Seeds
from widestep._policy.in_envs import has_action_space
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.env_masks import EnvMasks
from widestep._rollouts.python_policies import Policy, PolicyCaller
from widestep._rollouts.rollout import NEXT_MASKS
from widestep._rollouts.timers import Timers
from widestep._tasks.fields import mask_size, parts_by_name
from widestep.wrappers._base import outermost_reward_wrapper, stack_of, summing_raw_rewards


def require_vector_env(envs: object) -> None:
    """Raise TypeError unless this is a Gymnasium vector env whose spaces are made of fixed-shape arrays."""
    if not isinstance(envs, gymnasium.vector.VectorEnv):
        raise TypeError(f"envs must be a Gymnasium vector env, not {type(envs).__name__}")
    require_array_space(envs.single_observation_space, "observations")
    require_array_space(envs.single_action_space, "actions")


class PythonStepper:
    """A stepper that takes one step at a time, and hides the differences between the three autoreset modes.

    Call `reset` or `resume` first. After that, call `decide` and then `step` for each step.

    Attributes:
        observations: The observations on which the policy acts next.
        lengths: The number of steps so far in each env's episode.
        own_rewards: The rewards of the last step before our wrappers changed them, or 0 where it was not valid.
    """

    def __init__(self, envs: gymnasium.vector.VectorEnv, seed: Seeds) -> None:
        self._envs = envs
        self._mode = autoreset_mode_of(envs)
        self._caller = PolicyCaller(envs, seed)
        self._masks, self._has_warned = EnvMasks(envs), False
        # If any of our wrappers changes the rewards, this is the one that remembers the original ones.
        self._keeper = outermost_reward_wrapper(envs)
        self._batch = batch_of(envs.unwrapped)
        # These are the fields of a widestep task's info by name, or None if there are none.
        self._info: Any = self._batch and self._batch.fields.info and parts_by_name(self._batch.fields.info)
        self._reward_dtype = self._batch.fields.rewards.dtype if self._batch and stack_of(envs) else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not isinstance(masks := state["_masks"], EnvMasks):  # An older pickle holds the next step's masks, or None.
            self._masks, self._has_warned = EnvMasks(self._envs), False
            self._masks.note({"action_mask": masks}, np.ones(self._envs.num_envs, np.bool_))
            vars(self._caller).pop("_inspected", None)  # It held a bool where a parameter's name now is.

    def reset(self, seed: Seeds = None) -> None:
        observations, info = self._envs.reset(seed=seed)  # type: ignore[arg-type]  # Gymnasium's type omits lists.
        self.resume(observations, info, np.zeros(self._envs.num_envs, np.bool_))
        self.lengths = np.zeros(self._envs.num_envs, np.int32)

    def resume(self, observations: Any, info: Any, ended: NDArray[np.bool_]) -> None:
        """Continue from the envs' latest observations and info. `ended` marks the episodes that have just ended."""
        self._masks.note(info, np.ones_like(ended))
        if self._mode == AutoresetMode.DISABLED and ended.any():
            observations, reset_info = self._envs.reset(options={"reset_mask": ended})
            self._masks.note(reset_info, ended)
        self.observations = map_tree(np.array, observations)
        self._awaits_reset = ended & (self._mode == AutoresetMode.NEXT_STEP)

    def _masks_for(self, policy: Policy) -> NDArray[np.bool_] | None:
        """Return the masks that apply to the policy's next step and that the rollout records, or None."""
        if not self._masks.exist(self.observations):
            return None
        # Another library's masks apply only to a policy that asks for them, so that older programs keep their results.
        could_obey = policy is None or (isinstance(policy, MLPPolicy) and not has_action_space(policy))
        if self._batch if could_obey else self._caller.mask_parameter(policy):
            return self._masks.read(self.observations, self._awaits_reset)
        if self._batch:
            with contextlib.suppress(TypeError, ValueError):  # The policy takes no masks, so they are only recorded.
                return self._masks.read(self.observations, self._awaits_reset)
        elif could_obey and not self._has_warned:
            self._has_warned = True
            who = "the random policy" if policy is None else "an MLPPolicy without an action_space"
            warnings.warn(
                f"the envs give action masks, which {who} obeys only on widestep's envs; "
                "use an MLPPolicy with an action_space, or a function with a parameter action_mask",
                stacklevel=2,
            )
        return None

    def _task_info(self, info: dict[str, Any], ended: NDArray[np.bool_]) -> dict[str, Any]:
        """Return a widestep task's info for one step, with zeros for missing entries.

        Where same-step mode has already reset an env, the values are those of the episode that ended.
        """
        entries, final = {}, info.get("final_info", {})
        for name, part in self._info.items():
            entries[name] = np.array(info[name]) if name in info else np.zeros(*part.layout(len(ended)))
            if name in final:
                entries[name][ended] = final[name][ended]
        return entries

    def _next_masks(self, next_observations: Any, info: Any, ended: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the masks of the observations that a step led to. Envs without masks allow every action."""
        self._masks.note(info, np.ones_like(ended))
        if ended.any() and self._mode == AutoresetMode.SAME_STEP:
            self._masks.note(info.get("final_info", {}) if isinstance(info, dict) else {}, ended)
        if self._masks.exist(next_observations):
            return self._masks.read(next_observations, ended)
        return np.ones((len(ended), mask_size(self._envs.single_action_space) or 0), np.bool_)

    def decide(self, policy: Policy, timers: Timers) -> dict[str, Any]:
        """Call the policy, and return the (N, ...) values of the rollout fields that are known before the step."""
        masks = self._masks_for(policy)
        with timers("policy"):
            starting = (self.lengths == 0) & ~self._awaits_reset
            actions, self._taken, extras = self._caller.call(
                policy, self.observations, masks, starting=starting, ended=self._awaits_reset
            )
        if self._info is not None and "info" in extras:
            raise ValueError("the policy's extras cannot have the key 'info', under which a rollout keeps the task's")
        log_probs = extras.pop("log_probs", None)
        # A PyTorch Gaussian over a single action gives log-probabilities of shape (N, 1).
        if isinstance(log_probs, np.ndarray) and log_probs.shape[1:] == (1,):
            log_probs = log_probs[:, 0]
        return {
            "observations": self.observations,
            "actions": actions,
            "log_probs": log_probs,
            "valid": ~self._awaits_reset,
            "episode_steps": self.lengths,
            "extras": extras if masks is None else {"action_mask": masks} | extras,
        }

    def step_template(self, decision: dict[str, Any]) -> dict[str, Any]:
        """Return arrays with the shapes and dtypes that `step` would give, so that `out` can be checked beforehand.

        The rewards are left out if their dtype is not yet known.
        """
        template = decision | {"next_observations": decision["observations"]}
        template |= dict.fromkeys(("terminated", "truncated"), decision["valid"])
        if self._reward_dtype is not None:
            template["rewards"] = np.zeros(self._envs.num_envs, self._reward_dtype)
        if self._info is not None:
            template["extras"] = decision["extras"] | {"info": self._task_info({}, decision["valid"])}
        return template

    def step(self, decision: dict[str, Any], timers: Timers, next_masks: bool = False) -> dict[str, Any]:
        """Step the envs with the actions from `decide`, and return the (N, ...) values of all rollout fields."""
        with timers("step"), summing_raw_rewards(self._keeper) as own_rewards:
            next_observations, rewards, terminated, truncated, info = self._envs.step(self._taken)
        step = map_tree(np.array, {"next_observations": next_observations, "rewards": rewards})
        step |= {"terminated": np.array(terminated, np.bool_), "truncated": np.array(truncated, np.bool_)}
        self._reward_dtype = step["rewards"].dtype
        self.own_rewards = np.where(decision["valid"], step["rewards"] if own_rewards is None else own_rewards, 0)
        ended = step["terminated"] | step["truncated"]
        if self._info is not None and isinstance(info, dict):
            step["extras"] = decision["extras"] | {"info": self._task_info(info, ended)}
        if ended.any() and self._mode == AutoresetMode.SAME_STEP:
            put_final_observations(step["next_observations"], info, ended)
        if next_masks:
            masks = self._next_masks(step["next_observations"], info, ended)
            step["extras"] = step.get("extras", decision["extras"]) | {NEXT_MASKS: masks}
        self.lengths = np.where(ended, 0, self.lengths + decision["valid"])
        self.resume(next_observations, info, ended)
        return decision | step
