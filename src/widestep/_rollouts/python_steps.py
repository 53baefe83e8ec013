"""Steps any Gymnasium vector env with any policy, from Python, for what cannot run in the kernel."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from widestep._base.trees import map_tree
from widestep._env.any_env import autoreset_mode_of, put_final_observations, require_arrays
from widestep._env.batch import batch_of
from widestep._env.seeding import Seeds
from widestep._rollouts.python_policies import Policy, PolicyCaller
from widestep._rollouts.timers import Timers
from widestep._tasks.fields import mask_size, parts_by_name
from widestep.wrappers._base import keeper_of_own_rewards, stack_of, tally_of_own_rewards


def require_vector_env(envs: Any) -> None:
    if not isinstance(envs, gymnasium.vector.VectorEnv):
        raise TypeError(f"envs must be a Gymnasium vector env, not {type(envs).__name__}")
    require_arrays(envs.single_observation_space, "observations")
    require_arrays(envs.single_action_space, "actions")


class PythonStepper:
    """One step at a time, with the three autoreset modes made to look alike. Begin with `reset` or `resume`."""

    def __init__(self, envs: gymnasium.vector.VectorEnv, seed: Seeds) -> None:
        self._envs = envs
        self._mode = autoreset_mode_of(envs)
        self._caller = PolicyCaller(envs, seed)
        self._keeper = keeper_of_own_rewards(envs)
        self._batch = batch_of(envs.unwrapped)
        self._info: Any = self._batch and self._batch.fields.info and parts_by_name(self._batch.fields.info)
        self._reward_dtype = self._batch.fields.rewards.dtype if self._batch and stack_of(envs) else None

    def reset(self, seed: Any = None) -> None:
        observations, info = self._envs.reset(seed=seed)
        self.resume(observations, info, np.zeros(self._envs.num_envs, np.bool_), is_start=True)
        self.lengths = np.zeros(self._envs.num_envs, np.int32)  # of the running episodes

    def resume(self, observations: Any, info: Any, ended: np.ndarray, is_start: bool = False) -> None:
        """Go on from these observations and this info, with the `ended` envs still to be reset."""
        if is_start or self._batch:  # envs have masks throughout or not at all, as their reset says
            self._has_masks = self._masks_in(info) is not None
        self._masks = self._masks_or_all(info)
        if self._mode == AutoresetMode.DISABLED and ended.any():
            observations, started = self._envs.reset(options={"reset_mask": ended})
            if self._masks is not None:
                self._masks[ended] = self._masks_or_all(started)[ended]
        self.observations = map_tree(np.array, observations)
        self._awaits_reset = ended & (self._mode == AutoresetMode.NEXT_STEP)

    def _masks_in(self, info: Any) -> np.ndarray | None:
        """Other libraries' envs may mean anything by the key, so it counts only if it fits the action space."""
        masks = info.get("action_mask") if isinstance(info, dict) else None
        choices = mask_size(self._envs.single_action_space)
        if not isinstance(masks, np.ndarray) or masks.shape != (self._envs.num_envs, choices):
            return None
        return masks.astype(np.bool_)

    def _masks_or_all(self, info: Any) -> Any:
        if not self._has_masks:
            return None
        if (masks := self._masks_in(info)) is None:
            return np.ones((self._envs.num_envs, mask_size(self._envs.single_action_space) or 0), np.bool_)
        if "_action_mask" in info:  # which envs gave one
            masks[~info["_action_mask"]] = True
        return masks

    def _reported(self, info: Any, ended: np.ndarray) -> dict[str, Any]:
        """The entries of a widestep task's info for one step, with zeros for those that an env does not have."""
        entries, final = {}, info.get("final_info", {})
        for name, part in self._info.items():
            entries[name] = np.array(info[name]) if name in info else np.zeros(*part.layout(len(ended)))
            if name in final:
                entries[name][ended] = final[name][ended]
        return entries

    def decide(self, policy: Policy, timers: Timers) -> dict[str, Any]:
        """A value of (N, ...) for each field of a rollout that is known before the envs move."""
        # On other libraries' envs a policy must ask for them, so that programs from before masks act as they did.
        masks = self._masks if self._batch or self._caller.asks_for_masks(policy, self._masks) else None
        with timers("policy"):
            begun = (self.lengths == 0) & ~self._awaits_reset
            actions, self._taken, extras = self._caller.call(
                policy, self.observations, masks, begun=begun, ended=self._awaits_reset
            )
        if self._info is not None and "info" in extras:
            raise ValueError("the policy's extras cannot have the key 'info', under which a rollout keeps the task's")
        log_probs = extras.pop("log_probs", None)
        if isinstance(log_probs, np.ndarray) and log_probs.shape[1:] == (1,):  # as of a Gaussian over one action
            log_probs = log_probs[:, 0]
        return {
            "observations": self.observations,
            "actions": actions,
            "log_probs": log_probs,
            "valid": ~self._awaits_reset,
            "episode_steps": self.lengths,
            "extras": extras if masks is None else {"action_mask": masks} | extras,
        }

    def foreseen(self, decision: dict[str, Any]) -> dict[str, Any]:
        """Arrays like those that `step` would give, for checking `out` first. Unknown rewards are left out."""
        count, like = self._envs.num_envs, dict(decision)
        like |= {"next_observations": decision["observations"]}
        like |= dict.fromkeys(("terminated", "truncated"), decision["valid"])
        if self._reward_dtype is not None:
            like["rewards"] = np.zeros(count, self._reward_dtype)
        if self._info is not None:
            like["extras"] = decision["extras"] | {"info": self._reported({}, decision["valid"])}
        return like

    def step(self, decision: dict[str, Any], timers: Timers) -> dict[str, Any]:
        """Take the decision's actions, and return it with the fields that the step gives.

        `own_rewards` are then the envs' own, which our wrappers have not changed.
        """
        with timers("step"), tally_of_own_rewards(self._keeper) as tally:
            successors, rewards, terminated, truncated, info = self._envs.step(self._taken)
        step = map_tree(np.array, {"next_observations": successors, "rewards": rewards})
        step |= {"terminated": np.array(terminated, np.bool_), "truncated": np.array(truncated, np.bool_)}
        self._reward_dtype = step["rewards"].dtype
        self.own_rewards = np.where(decision["valid"], step["rewards"] if tally is None else tally, 0)
        ended = step["terminated"] | step["truncated"]
        if self._info is not None and isinstance(info, dict):
            step["extras"] = decision["extras"] | {"info": self._reported(info, ended)}
        if ended.any() and self._mode == AutoresetMode.SAME_STEP:
            put_final_observations(step["next_observations"], info, ended)
        self.lengths = np.where(ended, 0, self.lengths + decision["valid"])
        self.resume(successors, info, ended)
        return decision | step
