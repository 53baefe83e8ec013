"""Steps any Gymnasium vector env with any policy from Python, for the cases that cannot run in the kernel."""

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
from widestep._rollouts.python_policies import Policy, PolicyCaller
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
        # If any of our wrappers changes the rewards, this is the one that remembers the original ones.
        self._keeper = outermost_reward_wrapper(envs)
        self._batch = batch_of(envs.unwrapped)
        # These are the fields of a widestep task's info by name, or None if there are none.
        self._info: Any = self._batch and self._batch.fields.info and parts_by_name(self._batch.fields.info)
        self._reward_dtype = self._batch.fields.rewards.dtype if self._batch and stack_of(envs) else None

    def reset(self, seed: Seeds = None) -> None:
        observations, info = self._envs.reset(seed=seed)  # type: ignore[arg-type]  # Gymnasium's type omits lists.
        self.resume(observations, info, np.zeros(self._envs.num_envs, np.bool_), is_start=True)
        self.lengths = np.zeros(self._envs.num_envs, np.int32)

    def resume(self, observations: Any, info: Any, ended: NDArray[np.bool_], is_start: bool = False) -> None:
        """Continue from the envs' latest observations and info. `ended` marks the episodes that have just ended."""
        # Envs have masks on every step or on none. For those of other libraries, the reset decides which.
        if is_start or self._batch:
            self._has_masks = self._masks_in(info) is not None
        self._masks = self._masks_or_all(info)
        if self._mode == AutoresetMode.DISABLED and ended.any():
            observations, reset_info = self._envs.reset(options={"reset_mask": ended})
            if self._masks is not None:
                self._masks[ended] = self._masks_or_all(reset_info)[ended]
        self.observations = map_tree(np.array, observations)
        self._awaits_reset = ended & (self._mode == AutoresetMode.NEXT_STEP)

    def _masks_in(self, info: Any) -> NDArray[np.bool_] | None:
        """Return a copy of `info["action_mask"]`, or None.

        Another library's envs may mean anything by that key, so it counts only if its shape fits the action space.
        """
        masks = info.get("action_mask") if isinstance(info, dict) else None
        choices = mask_size(self._envs.single_action_space)
        if not isinstance(masks, np.ndarray) or masks.shape != (self._envs.num_envs, choices):
            return None
        return masks.astype(np.bool_)

    def _masks_or_all(self, info: Any) -> Any:
        """Return the masks for the next step, or None. An env that left its mask out may take any action."""
        if not self._has_masks:
            return None
        if (masks := self._masks_in(info)) is None:
            return np.ones((self._envs.num_envs, mask_size(self._envs.single_action_space) or 0), np.bool_)
        if "_action_mask" in info:  # Gymnasium marks here the envs that gave a mask.
            masks[~info["_action_mask"]] = True
        return masks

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

    def decide(self, policy: Policy, timers: Timers) -> dict[str, Any]:
        """Call the policy, and return the (N, ...) values of the rollout fields that are known before the step."""
        # Another library's masks apply only to a policy that asks for them, so that older programs keep their results.
        masks = self._masks if self._batch or self._caller.asks_for_masks(policy, self._masks) else None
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

    def step(self, decision: dict[str, Any], timers: Timers) -> dict[str, Any]:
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
        self.lengths = np.where(ended, 0, self.lengths + decision["valid"])
        self.resume(next_observations, info, ended)
        return decision | step
