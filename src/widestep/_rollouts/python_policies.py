"""Calls any policy from Python, and converts what it returns into the form of the action space."""

import copy
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from widestep._base.inputs import real_array
from widestep._base.space_trees import is_nested, leaf_values, map_space
from widestep._base.trees import leaves, map_tree
from widestep._env.seeding import Seeds, philox_key
from widestep._policy.in_envs import (
    act,
    actions_for_envs,
    gives_log_probs,
    require_spaces_match,
    sample_allowed_actions,
)
from widestep._policy.mlp import MLPPolicy

# A policy maps observations to `actions` or to `(actions, extras)`. None stands for the random policy.
Policy = Callable[..., Any] | None


def require_policy(envs: gymnasium.vector.VectorEnv, policy: object) -> None:
    """Raise TypeError if this is no policy, and ValueError if it is an `MLPPolicy` that does not suit the envs."""
    if isinstance(policy, MLPPolicy):
        require_spaces_match(policy, envs.single_observation_space, envs.single_action_space)
    elif policy is not None and not callable(policy):
        advice = "; for an agent, pass agent.policy()" if callable(getattr(policy, "policy", None)) else ""
        raise TypeError(f"policy must be callable, or None for random actions, not {type(policy).__name__}{advice}")


class PolicyCaller:
    """An adapter that calls every kind of policy in the same way, for one vector env.

    It supplies the random numbers for an `MLPPolicy` and for the random policy.
    """

    # Inspecting a signature is slow, so each of these keeps the last policy that was inspected, and the answer.
    _inspected: tuple[Policy, str | None] = None, None  # Which of its parameters takes the masks?
    _inspected_hook: tuple[Policy, bool] = None, False  # Does its `on_episode_start` take one argument?

    def __init__(self, envs: gymnasium.vector.VectorEnv, seed: Seeds) -> None:
        self._envs = envs
        entropy = [one for one in seed if one is not None] or None if isinstance(seed, list) else seed
        # The same seed starts the envs' random streams. The spawn key makes the policy's independent of those.
        self._seed = int(np.random.SeedSequence(entropy, spawn_key=(1,)).generate_state(1, np.uint64)[0])
        self._calls = itertools.count()
        self._sampled: Space | None = None  # The random policy samples from this copy of the batched action space.

    def call(
        self,
        policy: Policy,
        observations: Any,
        masks: NDArray[np.bool_] | None,
        *,
        starting: NDArray[np.bool_],
        ended: NDArray[np.bool_],
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Return the actions as the policy gave them, the actions to pass to the envs, and the policy's extras.

        `starting` marks the envs that are on the first step of an episode, and `ended` those that await a reset.
        """
        if (hook := getattr(policy, "on_episode_start", None)) and starting.any() and self._can_call_hook(policy, hook):
            hook(starting)
        # The policy gets a copy of the observations, so that it is free to change them.
        actions, extras = self._choose(policy, map_tree(np.array, observations), masks, ended)
        space = self._envs.single_action_space
        for_envs = actions_for_envs(policy, space, actions) if type(policy) is MLPPolicy else _clipped(space, actions)
        return actions, for_envs, extras

    def mask_parameter(self, policy: Policy) -> str | None:
        """Return the name of the parameter through which the policy takes action masks, or None if it has none."""
        if policy is not self._inspected[0]:
            # A PyTorch module declares its parameters on `forward`.
            self._inspected = policy, _mask_parameter(getattr(policy, "forward", policy))
        return self._inspected[1]

    def _can_call_hook(self, policy: Policy, hook: Callable[..., Any]) -> bool:
        """Return False for an `on_episode_start` that cannot take a mask, and so serves some purpose of the user's."""
        if policy is not self._inspected_hook[0]:
            self._inspected_hook = policy, _takes_one_argument(hook)
        return self._inspected_hook[1]

    def _choose(
        self, policy: Policy, observations: Any, masks: NDArray[np.bool_] | None, ended: NDArray[np.bool_]
    ) -> tuple[Any, dict[str, Any]]:
        """Return the policy's actions and extras, as NumPy arrays with a row for each env."""
        space, num_envs = self._envs.single_action_space, self._envs.num_envs
        key = philox_key(self._seed)
        if policy is None and masks is not None:
            return sample_allowed_actions(space, masks, key, next(self._calls), ended=ended), {}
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

        parameter = None if masks is None else self.mask_parameter(policy)
        result = policy(observations, **{parameter: masks}) if parameter else policy(observations)
        actions, extras = result if _has_extras(result, space) else (result, {})
        extras = map_tree(_as_array, extras)
        for name, values in extras.items():
            for leaf in leaves(values):
                if leaf.shape[:1] != (num_envs,):
                    raise ValueError(f"extras[{name!r}] has shape {leaf.shape}, but there are {num_envs} envs")
        return _checked_actions(space, actions, num_envs), extras


def _mask_parameter(function: Any) -> str | None:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-in callables have no signature.
        return None
    return next((name for name in ("action_mask", "action_masks") if name in parameters), None)


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # Some built-in callables have no signature.
        pass
    return True


def _has_extras(result: object, space: Space) -> bool:
    """Return True if a policy's result is `(actions, extras)`.

    Any pair that ends with a dict counts, unless the actions of the space have just that form.
    """
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        return False
    last = space[1] if isinstance(space, spaces.Tuple) and len(space) == 2 else None
    return not (isinstance(last, spaces.Dict) and result[1].keys() == last.keys())


def _as_array(values: Any) -> np.ndarray:
    """Return a NumPy copy of an array, a list, or a PyTorch tensor on any device."""
    return np.array(real_array(values.cpu(), "a tensor of the policy") if hasattr(values, "detach") else values)


def _checked_actions(space: Space, actions: Any, num_envs: int) -> Any:
    """Return a policy's actions as arrays with the structure and shapes of the batched space, or raise ValueError."""
    if not is_nested(space):
        return _checked_leaf(space, actions, num_envs)
    parts = leaf_values(space, actions, "the policy's actions")
    return map_space(lambda leaf, path: _checked_leaf(leaf, parts[path], num_envs), space)


def _checked_leaf(space: Space, actions: Any, num_envs: int) -> np.ndarray:
    shape = (num_envs, *(space.shape or ()))
    if isinstance(actions, tuple) and len(actions) != num_envs:
        raise ValueError(
            f"the policy gave a tuple of {len(actions)}, but must give actions of shape {shape}, or those and a dict, "
            "as in (actions, {'log_probs': log_probs})"
        )
    array = _as_array(actions)
    # A last axis of length 1 may be missing or added.
    if array.shape != shape and (*array.shape, 1) != shape and array.shape != (*shape, 1):
        raise ValueError(f"the policy gave actions of shape {array.shape}, but the envs take {shape}")
    # A cast that could hide a bad action, such as from 0.9 to 0, is left out, so that the env can refuse the action.
    dtype = np.dtype(space.dtype)
    if np.can_cast(array.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
        array = array.astype(dtype, copy=False)
    return array.reshape(shape)


def _clipped(space: Space, actions: Any) -> Any:
    """Return checked actions with those of each floating-point `Box` clipped to its bounds."""
    return map_space(lambda leaf, path: _clipped_leaf(leaf, functools.reduce(operator.getitem, path, actions)), space)


def _clipped_leaf(space: Space, actions: np.ndarray) -> np.ndarray:
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        # An infinite action is a fault of the policy, so it is left for the env to refuse.
        return np.where(np.isinf(actions), actions, np.clip(actions, space.low, space.high)).astype(space.dtype)
    return actions
