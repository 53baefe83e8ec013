"""Steps any Gymnasium vector env with any policy, from Python, for what cannot run in the kernel."""

import copy
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from widestep._base.inputs import real_array
from widestep._base.trees import leaves, map_tree
from widestep._env.any_env import autoreset_mode_of, put_final_observations
from widestep._env.batch import batch_of
from widestep._env.seeding import Seeds, philox_key
from widestep._rollouts.policy import MLPPolicy, act, choose_among_allowed, gives_log_probs, require_fit, taken_actions
from widestep._rollouts.timers import Timers
from widestep._tasks.fields import mask_size, parts_by_name

Policy = Callable[[Any], Any] | None


def require_vector_env(envs: Any) -> None:
    if not isinstance(envs, gymnasium.vector.VectorEnv):
        raise TypeError(f"envs must be a Gymnasium vector env, not {type(envs).__name__}")
    _require_arrays(envs.single_observation_space, "observations")
    _require_arrays(envs.single_action_space, "actions")


def _require_arrays(space: gymnasium.Space, what: str) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for child in space.values() if isinstance(space, spaces.Dict) else space:
            _require_arrays(child, what)
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise TypeError(f"{what} must be arrays of a fixed shape, or dicts and tuples of them, not {space}")


def require_policy(envs: gymnasium.vector.VectorEnv, policy: Any) -> None:
    if isinstance(policy, MLPPolicy):
        require_fit(policy, envs.single_observation_space, envs.single_action_space)
    elif policy is not None and not callable(policy):
        raise TypeError(f"policy must be callable, or None for random actions, not {type(policy).__name__}")


class PythonStepper:
    """One step at a time, with the three autoreset modes made to look alike. Begin with `reset` or `resume`."""

    def __init__(self, envs: gymnasium.vector.VectorEnv, seed: Seeds) -> None:
        self._envs = envs
        self._mode = autoreset_mode_of(envs)
        entropy = [one for one in seed if one is not None] or None if isinstance(seed, list) else seed
        # Apart from the envs' own streams, which the same seed starts.
        self._seed = int(np.random.SeedSequence(entropy, spawn_key=(1,)).generate_state(1, np.uint64)[0])
        self._calls = itertools.count()
        self._batch = batch_of(envs.unwrapped)
        self._info = self._batch and self._batch.fields.info and parts_by_name(self._batch.fields.info)
        self._reward_dtype = self._batch.fields.rewards.dtype if self._batch and envs is envs.unwrapped else None
        self._sampled: gymnasium.Space | None = None

    def reset(self, seed: Any = None) -> None:
        self.resume(*self._envs.reset(seed=seed), np.zeros(self._envs.num_envs, np.bool_))
        self.lengths = np.zeros(self._envs.num_envs, np.int32)  # of the running episodes

    def resume(self, observations: Any, info: Any, ended: np.ndarray) -> None:
        """Go on from these observations and this info, with the `ended` envs still to be reset."""
        if self._mode == AutoresetMode.DISABLED and ended.any():
            observations, started = self._envs.reset(options={"reset_mask": ended})
            self._masks = _merged_masks(self._masks_in(info), self._masks_in(started), ended)
        else:
            self._masks = self._masks_in(info)
        self.observations = map_tree(np.array, observations)
        self._awaits_reset = ended & (self._mode == AutoresetMode.NEXT_STEP)

    def _masks_in(self, info: Any) -> np.ndarray | None:
        """Other libraries' envs may mean anything by the key, so it counts only if it fits the action space."""
        masks = info.get("action_mask") if isinstance(info, dict) else None
        choices = mask_size(self._envs.single_action_space)
        if not isinstance(masks, np.ndarray) or masks.shape != (self._envs.num_envs, choices):
            return None
        return masks.astype(np.bool_)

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
        with timers("policy"):
            actions, extras = self._act(policy, map_tree(np.array, self.observations))  # a copy, for it to change
        space = self._envs.single_action_space
        self._taken = taken_actions(policy, space, actions) if type(policy) is MLPPolicy else _within(space, actions)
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
            "extras": extras if self._masks is None else {"action_mask": self._masks} | extras,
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
        """Take the decision's actions, and return it with the fields that the step gives."""
        with timers("step"):
            successors, rewards, terminated, truncated, info = self._envs.step(self._taken)
        step = map_tree(np.array, {"next_observations": successors, "rewards": rewards})
        step |= {"terminated": np.array(terminated, np.bool_), "truncated": np.array(truncated, np.bool_)}
        self._reward_dtype = step["rewards"].dtype
        ended = step["terminated"] | step["truncated"]
        if self._info is not None and isinstance(info, dict):
            step["extras"] = decision["extras"] | {"info": self._reported(info, ended)}
        if ended.any() and self._mode == AutoresetMode.SAME_STEP:
            put_final_observations(step["next_observations"], info, ended)
        self.lengths = np.where(ended, 0, self.lengths + decision["valid"])
        self.resume(successors, info, ended)
        return decision | step

    def _act(self, policy: Policy, observations: Any) -> tuple[Any, dict[str, Any]]:
        space, count = self._envs.single_action_space, self._envs.num_envs
        key, ended = philox_key(self._seed), self._awaits_reset
        if policy is None and self._masks is not None:
            return choose_among_allowed(space, self._masks, key, next(self._calls), ended=ended), {}
        if policy is None:
            if self._sampled is None:
                self._sampled = copy.deepcopy(self._envs.action_space)
                self._sampled.seed(self._seed)
            return self._sampled.sample(), {}
        if type(policy) is MLPPolicy:
            actions, log_probs = act(
                policy,
                observations,
                space,
                key,
                next(self._calls),
                observation_space=self._envs.single_observation_space,
                action_mask=self._masks,
                ended=ended,
            )
            return actions, {"log_probs": log_probs} if gives_log_probs(policy) else {}

        result = policy(observations)
        actions, extras = result if _has_extras(result, space) else (result, {})
        extras = map_tree(_as_array, extras)
        for name, values in extras.items():
            for leaf in leaves(values):
                if leaf.shape[:1] != (count,):
                    raise ValueError(f"extras[{name!r}] has shape {leaf.shape}, but there are {count} envs")
        return _shaped(space, actions, count), extras


def _merged_masks(running: Any, started: Any, ended: np.ndarray) -> np.ndarray | None:
    return None if running is None or started is None else np.where(ended[:, None], started, running)


def _has_extras(result: Any, space: gymnasium.Space) -> bool:
    """A pair that ends in a dict is (actions, extras), unless that is just what the space's actions look like."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        return False
    last = space[1] if isinstance(space, spaces.Tuple) and len(space) == 2 else None
    return not (isinstance(last, spaces.Dict) and result[1].keys() == last.keys())


def _as_array(values: Any) -> np.ndarray:
    return np.array(real_array(values.cpu(), "a tensor of the policy") if hasattr(values, "detach") else values)


def _shaped(space: gymnasium.Space, actions: Any, num_envs: int) -> Any:
    """A policy's actions as arrays of the batched space's shapes and, where that hides no bad action, its dtypes."""
    if isinstance(space, spaces.Dict):
        if not isinstance(actions, Mapping) or actions.keys() != space.keys():
            raise ValueError(f"the policy must give a dict of actions with the keys {list(space)}")
        return {key: _shaped(child, actions[key], num_envs) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(actions, tuple | list) or len(actions) != len(space):
            raise ValueError(f"the policy must give a tuple of {len(space)} arrays of actions")
        return tuple(_shaped(child, part, num_envs) for child, part in zip(space, actions, strict=True))
    array, shape = _as_array(actions), (num_envs, *(space.shape or ()))
    if array.shape != shape and (*array.shape, 1) != shape and array.shape != (*shape, 1):
        raise ValueError(f"the policy gave actions of shape {array.shape}, but the envs take {shape}")
    dtype = np.dtype(space.dtype)
    if np.can_cast(array.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
        array = array.astype(dtype, copy=False)
    return array.reshape(shape)


def _within(space: gymnasium.Space, actions: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _within(child, actions[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_within, space, actions))
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        # An infinite action is a fault, and is left for the env to refuse.
        return np.where(np.isinf(actions), actions, np.clip(actions, space.low, space.high)).astype(space.dtype)
    return actions
