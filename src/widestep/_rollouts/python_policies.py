"""Calls any policy from Python, and brings its answer into the form of the action space."""

import copy
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from widestep._base.inputs import real_array
from widestep._base.trees import leaves, map_tree
from widestep._env.seeding import Seeds, philox_key
from widestep._policy.mlp import (
    MLPPolicy,
    act,
    choose_among_allowed,
    gives_log_probs,
    knows_action_space,
    require_fit,
    taken_actions,
)

Policy = Callable[..., Any] | None


def require_policy(envs: gymnasium.vector.VectorEnv, policy: Any) -> None:
    if isinstance(policy, MLPPolicy):
        require_fit(policy, envs.single_observation_space, envs.single_action_space)
    elif policy is not None and not callable(policy):
        raise TypeError(f"policy must be callable, or None for random actions, not {type(policy).__name__}")


class PolicyCaller:
    """It has the random numbers of an `MLPPolicy`, and of None, which stands for random actions."""

    def __init__(self, envs: gymnasium.vector.VectorEnv, seed: Seeds) -> None:
        self._envs = envs
        entropy = [one for one in seed if one is not None] or None if isinstance(seed, list) else seed
        # Apart from the envs' own streams, which the same seed starts.
        self._seed = int(np.random.SeedSequence(entropy, spawn_key=(1,)).generate_state(1, np.uint64)[0])
        self._calls = itertools.count()
        self._sampled: gymnasium.Space | None = None
        self._inspected: tuple[Policy, bool] = None, False

    def call(
        self, policy: Policy, observations: Any, masks: Any, *, begun: np.ndarray, ended: np.ndarray
    ) -> tuple[Any, Any, dict[str, Any]]:
        """The actions as the policy gave them, as the envs are to take them, and the policy's extras."""
        if (tell := getattr(policy, "on_episode_start", None)) and begun.any() and _takes_a_mask(tell):
            tell(begun)
        actions, extras = self._choose(policy, map_tree(np.array, observations), masks, ended)  # a copy, to change
        space = self._envs.single_action_space
        taken = taken_actions(policy, space, actions) if type(policy) is MLPPolicy else _within(space, actions)
        return actions, taken, extras

    def asks_for_masks(self, policy: Policy, masks: Any) -> bool:
        if isinstance(policy, MLPPolicy) and not knows_action_space(policy):
            return False
        return policy is not None and self._gets_masks(policy, masks)

    def _gets_masks(self, policy: Callable[..., Any], masks: Any) -> bool:
        """A policy that has a parameter `action_mask` does. That of a PyTorch module would be on its `forward`."""
        if masks is not None and policy is not self._inspected[0]:
            try:
                self._inspected = (
                    policy,
                    "action_mask" in inspect.signature(getattr(policy, "forward", policy)).parameters,
                )
            except (TypeError, ValueError):  # some built-in callables have no signature
                self._inspected = policy, False
        return masks is not None and self._inspected[1]

    def _choose(self, policy: Policy, observations: Any, masks: Any, ended: np.ndarray) -> tuple[Any, dict[str, Any]]:
        space, count = self._envs.single_action_space, self._envs.num_envs
        key = philox_key(self._seed)
        if policy is None and masks is not None:
            return choose_among_allowed(space, masks, key, next(self._calls), ended=ended), {}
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
                action_mask=masks,
                ended=ended,
            )
            return actions, {"log_probs": log_probs} if gives_log_probs(policy) else {}

        result = policy(observations, action_mask=masks) if self._gets_masks(policy, masks) else policy(observations)
        actions, extras = result if _has_extras(result, space) else (result, {})
        extras = map_tree(_as_array, extras)
        for name, values in extras.items():
            for leaf in leaves(values):
                if leaf.shape[:1] != (count,):
                    raise ValueError(f"extras[{name!r}] has shape {leaf.shape}, but there are {count} envs")
        return _shaped(space, actions, count), extras


def _takes_a_mask(method: Any) -> bool:
    """A policy may have a method of that name for a purpose of its own."""
    try:
        inspect.signature(method).bind(None)
    except TypeError:
        return False
    except ValueError:  # some built-in callables have no signature
        pass
    return True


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
    shape = (num_envs, *(space.shape or ()))
    if isinstance(actions, tuple) and len(actions) != num_envs:
        raise ValueError(
            f"the policy gave a tuple of {len(actions)}, but must give actions of shape {shape}, or those and a dict, "
            "as in (actions, {'log_probs': log_probs})"
        )
    array = _as_array(actions)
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
