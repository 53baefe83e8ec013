"""Transitions of many envs over many steps."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from widestep._base.descriptors import overridable
from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.inputs import finite_array, finite_number, real_array
from widestep._base.paths import FilePath
from widestep._base.stored_trees import store_tree, stored_tree
from widestep._base.trees import leaves, map_tree
from widestep._native import returns


@dataclass(eq=False, repr=False)
class Rollout(Stored):
    """What a `Collector` returns. Each array starts with `batch_shape`, which is (T, N) until it is stacked."""

    observations: Any
    actions: Any  # as the policy gave them, before any clipping
    log_probs: Any  # None unless the policy gives them
    rewards: Any
    terminated: Any
    truncated: Any
    next_observations: Any  # the true successor, also where an episode ended
    valid: Any  # False on next-step mode's filler steps
    episode_steps: Any  # how many steps of its episode came before each one
    extras: dict[str, Any]
    policy_version: Any  # how often `set_policy` had been called; an array once stacked

    _KIND = "rollout"
    _FORMAT_VERSION = 1

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.rewards.shape)

    @overridable
    def action_masks(self) -> Any:
        """The choices that were allowed for `observations`, or None. They are kept as `extras["action_mask"]`."""
        return self.extras.get("action_mask")

    @overridable
    def info(self) -> dict[str, Any]:
        """The entries that a widestep task reported for each step. They are kept as `extras["info"]`."""
        return self.extras.get("info", {})

    def __repr__(self) -> str:
        return f"Rollout(batch_shape={self.batch_shape}, policy_version={self.policy_version})"

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def advantages(self, values: Any, next_values: Any, gamma: float = 0.99, lam: float = 0.95) -> Any:
        """Generalised advantage estimates, from the values of `observations` and of `next_observations`.

        They bootstrap through a truncation and not through a termination, and are 0 where `valid` is False.
        The result is float32, or float64 for float64 rewards, and a tensor if this rollout holds tensors.
        """
        shape = self.batch_shape
        dtype = np.float64 if real_array(self.rewards, "rewards").dtype == np.float64 else np.float32
        factors = {"gamma": finite_number(gamma, "gamma"), "lam": finite_number(lam, "lam")}
        for name, factor in factors.items():
            if not 0 <= factor <= 1:
                raise ValueError(f"{name} is {factor}, but must be from 0 to 1")
        numbers = {"rewards": self.rewards, "values": values, "next_values": next_values}
        flags = {"terminated": self.terminated, "truncated": self.truncated, "valid": self.valid}
        inputs = [
            finite_array(given, name, kind, shapes=[shape, (*shape, 1)], copy=False).reshape(shape)
            for group, kind in ((numbers, dtype), (flags, np.bool_))
            for name, given in group.items()
        ]
        inputs[3:] = [flag.view(np.uint8) for flag in inputs[3:]]
        result = np.empty(shape, dtype)
        for index in np.ndindex(shape[:-2]):
            later = np.zeros(shape[-1], dtype)
            returns.advantages(*(array[index] for array in inputs), *factors.values(), result[index], later)
        return result if isinstance(self.rewards, np.ndarray) else _as_tensor(result)

    def to_torch(self) -> Self:
        """A rollout of PyTorch tensors that share this one's memory."""
        arrays = self._fields()
        version = arrays.pop("policy_version")
        return type(self)(**map_tree(_as_tensor, arrays), policy_version=version)

    @classmethod
    def stack(cls, rollouts: Iterable["Rollout"]) -> Self:
        """Join rollouts of the same layout along a new first axis."""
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
        """Write a file for `widestep.load`. Any old file is replaced whole or not at all."""
        try:
            self._from_parts(*self._parts())  # its fields can be edited into what `load` would refuse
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
    """Its fields by name, but for `policy_version`."""
    return {name: tree for name, tree in rollout._fields().items() if name != "policy_version"}


def _as_tensor(array: Any) -> Any:
    import torch

    return torch.as_tensor(array)
