"""Takes a policy to the workers through Ray's object store."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from widestep._policy.mlp import MLPPolicy, network_of, policy_around
from widestep._policy.network import Network
from widestep._rollouts.python_policies import Policy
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
        network = ray.get(self.stored)
        if self.own_members and (shift := first_index % network.population):  # env i takes member i % P
            network = network.select(np.roll(np.arange(network.population), shift))
        return policy_around(network)


def send_policy(policy: Policy, shards: list[slice]) -> list[SentPolicy]:
    if policy is None:
        return [SentPolicy()] * len(shards)
    if type(policy) is not MLPPolicy:
        try:
            data = pickled(policy)
        except Exception as error:
            raise TypeError(f"the policy cannot be pickled for the workers: {error}") from error
        return [SentPolicy(ray.put(data), len(data), is_native=False)] * len(shards)

    network = network_of(policy)
    if network.population and network.population >= shards[-1].stop:
        return [_send_network(network.select(shard), own_members=True) for shard in shards]
    return [_send_network(network, own_members=False)] * len(shards)


def _send_network(network: Network, *, own_members: bool) -> SentPolicy:
    size = sum(weight.nbytes + bias.nbytes for weight, bias in network.layers)
    return SentPolicy(ray.put(network), size, own_members=own_members)
