"""Defines `Rollout`, which holds the transitions of many envs over many steps."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.descriptors import overridable
from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.inputs import finite_array, finite_number, real_array
from widestep._base.paths import FilePath
from widestep._base.stored_trees import store_tree, stored_tree
from widestep._base.trees import leaves, map_tree
from widestep._native.advantages import estimate_advantages

NEXT_MASKS = "next_action_mask"  # A learner can ask for the masks of the next observations, as this entry of `extras`.


@dataclass(eq=False, repr=False)
class Rollout(Stored):
    """The transitions of N envs over T steps, as `Collector.collect` returns them.

    The shape of every array starts with `batch_shape`, which is (T, N) unless rollouts have been stacked. `Dict` and
    `Tuple` spaces give dicts and tuples of such arrays. After `to_torch`, the arrays are tensors.

    Attributes:
        observations: What the policy saw.
        actions: What the policy chose, before any clipping to the action space.
        log_probs: The log-probabilities of the actions, or None if the policy gives none.
        rewards: The rewards, after any wrappers.
        terminated: Bools that are True where the step ended its episode in a terminal state.
        truncated: Bools that are True where the step cut its episode short, as a time limit does.
        next_observations: The observation that the action led to. Where an episode ended, this is its final
            observation, and not the first of the next episode.
        valid: Bools that are False on the steps of next-step autoreset mode that only reset an env. A learner must
            skip those.
        episode_steps: How many steps of the same episode came before this one, as int32.
        extras: The policy's other outputs by name, and any "action_mask" and "info" of the envs.
        policy_version: How many times `set_policy` had been called. After stacking, it is an array.

    Examples:
        >>> import numpy as np
        >>> import widestep
        >>> rollout = widestep.Collector(widestep.make_vec("CartPole-v1", 2), seed=0).collect(3)
        >>> values = np.zeros(rollout.batch_shape)
        >>> rollout.advantages(values, values, gamma=0.5, lam=1.0)[:, 0].tolist()
        [1.75, 1.5, 1.0]
    """

    # A field can be a NumPy array or a tensor, and some can be nested dicts and tuples of those.
    observations: Any
    actions: Any
    log_probs: Any
    rewards: Any
    terminated: Any
    truncated: Any
    next_observations: Any
    valid: Any
    episode_steps: Any
    extras: dict[str, Any]
    policy_version: Any

    _KIND = "rollout"
    _FORMAT_VERSION = 1

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Return the leading shape of every array: (T, N), with one more axis in front for each stacking."""
        return tuple(self.rewards.shape)

    @overridable
    def action_masks(self) -> Any:
        """Return `extras["action_mask"]`: the (T, N, choices) bools that mark the allowed choices, or None."""
        return self.extras.get("action_mask")

    @overridable
    def info(self) -> dict[str, Any]:
        """Return `extras["info"]`: the (T, N, ...) arrays that a widestep task reported, by name. It may be empty."""
        return self.extras.get("info", {})

    def __repr__(self) -> str:
        return f"Rollout(batch_shape={self.batch_shape}, policy_version={self.policy_version})"

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def advantages(self, values: ArrayLike, next_values: ArrayLike, gamma: float = 0.99, lam: float = 0.95) -> Any:
        """Compute generalized advantage estimates (GAE).

        The estimates bootstrap from `next_values` at a truncation and at the end of the rollout, but not at a
        termination. They are 0 where `valid` is False.

        Args:
            values: The critic's values of `observations`, of shape `batch_shape` or (*batch_shape, 1).
            next_values: The critic's values of `next_observations`, in either of those shapes.
            gamma: The discount factor, from 0 to 1.
            lam: GAE's lambda, from 0 to 1.

        Returns:
            An array of shape `batch_shape`, or a tensor if this rollout holds tensors. It is float64 if the rewards
            are, and otherwise float32.

        Raises:
            TypeError: If an argument does not hold real numbers.
            ValueError: If a shape is wrong, a value or a reward is not finite, or `gamma` or `lam` is out of range.
        """
        shape = self.batch_shape
        dtype = np.float64 if real_array(self.rewards, "rewards").dtype == np.float64 else np.float32
        factors = {"gamma": finite_number(gamma, "gamma"), "lam": finite_number(lam, "lam")}
        for name, factor in factors.items():
            if not 0 <= factor <= 1:
                raise ValueError(f"{name} is {factor}, but must be from 0 to 1")

        def checked(given: ArrayLike, name: str, dtype: type[np.generic]) -> np.ndarray:
            return finite_array(given, name, dtype, shapes=[shape, (*shape, 1)], copy=False).reshape(shape)

        numbers = {"rewards": self.rewards, "values": values, "next_values": next_values}
        flags = {"terminated": self.terminated, "truncated": self.truncated, "valid": self.valid}
        inputs = [checked(given, name, dtype) for name, given in numbers.items()]
        inputs += [checked(given, name, np.bool_) for name, given in flags.items()]
        result = np.empty(shape, dtype)
        for index in np.ndindex(shape[:-2]):  # Stacked rollouts are taken one (T, N) rollout at a time.
            rewards, now, later, terminated, truncated, valid = (array[index] for array in inputs)
            estimate_advantages(rewards, now, later, terminated, truncated, valid, **factors, out=result[index])
        return result if isinstance(self.rewards, np.ndarray) else _as_tensor(result)

    def to_torch(self) -> Self:
        """View the rollout as PyTorch tensors, without a copy.

        Returns:
            A rollout of tensors that share their memory with this rollout's arrays.
        """
        arrays = self._fields()
        version = arrays.pop("policy_version")
        return type(self)(**map_tree(_as_tensor, arrays), policy_version=version)

    @classmethod
    def stack(cls, rollouts: Iterable["Rollout"]) -> Self:
        """Join rollouts along a new first axis.

        Args:
            rollouts: One or more rollouts with the same fields and shapes.

        Returns:
            A rollout of new arrays, whose `batch_shape` starts with the number of rollouts. It holds tensors if the
            first of the given rollouts does.

        Raises:
            ValueError: If there is no rollout, an item is not a rollout, or their fields or shapes differ.
        """
        given = list(rollouts)
        if not given or not all(isinstance(rollout, Rollout) for rollout in given):
            raise ValueError("stack takes one or more rollouts")
        stacked = {}
        for name in given[0]._fields():
            parts = [getattr(rollout, name) for rollout in given]
            try:
                if len({part is None for part in parts}) > 1:
                    raise ValueError("some have it and some do not")
                stacked[name] = map_tree(lambda *arrays: np.stack(arrays), *parts)
            except (TypeError, ValueError) as error:
                raise ValueError(f"the rollouts differ in {name}: {error}") from None
        rollout = cls(**stacked)
        return rollout if isinstance(given[0].rewards, np.ndarray) else rollout.to_torch()

    def save(self, path: FilePath) -> None:
        """Write the rollout to a file that `widestep.load` reads.

        Args:
            path: Where to write. An existing file is replaced completely or not at all.

        Raises:
            TypeError: If a dict in the rollout has a key that is neither a string nor an int.
            ValueError: If the fields have been changed so that they no longer form a rollout.
            OSError: If the file cannot be written.
        """
        # Users can edit the fields, so check that the file would load before writing it.
        try:
            self._from_parts(*self._parts())
        except (AttributeError, KeyError, ValueError) as error:
            raise ValueError(f"this rollout cannot be saved: {error}") from None
        super().save(path)

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        arrays: Arrays = {}
        return {name: store_tree(tree, name, arrays) for name, tree in self._fields().items()}, arrays

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        trees = {field.name: stored_tree(header[field.name], arrays) for field in fields(cls)}
        version = trees.pop("policy_version")
        shape = trees["rewards"].shape
        if len(shape) < 2 or 0 in shape or trees["rewards"].dtype.kind not in "biuf":
            raise ValueError("rewards is not a batch of numbers")
        for name in ("terminated", "truncated", "valid"):
            require_layout(trees, name, shape, np.bool_)
        if version.shape != shape[:-2] or version.dtype.kind not in "iu":
            raise ValueError("policy_version is not a whole number for each rollout")
        if not isinstance(trees["extras"], dict):
            raise ValueError("extras is not a dict")
        for name, tree in trees.items():
            if tree is None and name != "log_probs":
                raise KeyError(name)
            if any(array.shape[: len(shape)] != shape for array in leaves(tree)):
                raise ValueError(f"{name} does not have the batch shape {shape}")
        return cls(**trees, policy_version=version if version.ndim else int(version))


def arrays_of(rollout: Rollout) -> dict[str, Any]:
    """Return the rollout's fields by name, except for `policy_version`."""
    return {name: tree for name, tree in rollout._fields().items() if name != "policy_version"}


def _as_tensor(array: Any) -> Any:
    import torch

    return torch.as_tensor(array)
