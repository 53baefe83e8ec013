"""Takes a policy to the workers through Ray's object store."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from widestep._rollouts.policy import MLPPolicy, arguments_of
from widestep._rollouts.python_steps import Policy
from widestep.distributed._cluster import pickled


@dataclass(frozen=True)
class SentPolicy:
    """What one shard gets of a policy."""

    stored: Any = None  # an ObjectRef, or None for random actions
    size: int = 0
    is_native: bool = True  # it has no state of its own, and runs in the kernel
    own_members: bool = False  # only the shard's members of a population, in the order of its envs

    @property
    def name(self) -> str:
        """Tells a worker whether it has this policy already."""
        return "" if self.stored is None else self.stored.hex()

    def fetch(self, first_index: int) -> Policy:
        if self.stored is None:
            return None
        if not self.is_native:
            return pickle.loads(ray.get(self.stored))
        layers, *settings = ray.get(self.stored)
        if self.own_members and (shift := first_index % len(layers[0][0])):  # env i takes member i % P
            layers = [(np.roll(weight, shift, 0), np.roll(bias, shift, 0)) for weight, bias in layers]
        return MLPPolicy(layers, *settings)


def send_policy(policy: Policy, shards: list[slice]) -> list[SentPolicy]:
    if policy is None:
        return [SentPolicy()] * len(shards)
    if type(policy) is not MLPPolicy:
        try:
            data = pickled(policy)
        except Exception as error:
            raise TypeError(f"the policy cannot be pickled for the workers: {error}") from error
        return [SentPolicy(ray.put(data), len(data), is_native=False)] * len(shards)

    all_layers, *settings = arguments_of(policy)

    def send(members: slice, own_members: bool) -> SentPolicy:
        layers = [(weight[members], bias[members]) for weight, bias in all_layers]
        stored = ray.put((layers, *settings))
        return SentPolicy(stored, sum(weight.nbytes + bias.nbytes for weight, bias in layers), own_members=own_members)

    first_weight = all_layers[0][0]
    if first_weight.ndim == 3 and len(first_weight) >= shards[-1].stop:
        return [send(shard, True) for shard in shards]
    return [send(slice(None), False)] * len(shards)
