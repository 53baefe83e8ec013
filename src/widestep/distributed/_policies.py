"""Sends a policy to the workers through Ray's object store."""

import pickle
from dataclasses import dataclass

import numpy as np
import ray

from widestep._policy.frozen_mlp import FrozenMLP
from widestep._policy.mlp import MLPPolicy, mlp_of, policy_from_mlp
from widestep._rollouts.python_policies import Policy
from widestep.distributed._cluster import pickled


@dataclass(frozen=True)
class SentPolicy:
    """A handle from which one shard can fetch a policy.

    Attributes:
        ref: The policy in the object store, or None for the random policy.
        nbytes: The memory that the policy takes there.
        is_native: True if the policy has no state of its own and runs in the kernels.
        own_members: True if only this shard's members of a population were sent, in the order of its envs.
    """

    ref: "ray.ObjectRef | None" = None
    nbytes: int = 0
    is_native: bool = True
    own_members: bool = False

    @property
    def name(self) -> str:
        """The id by which a worker can tell that it has fetched this policy already."""
        return "" if self.ref is None else self.ref.hex()

    def fetch(self, first_index: int) -> Policy:
        """Return the policy for a shard whose first env has this index in the whole batch."""
        if self.ref is None:
            return None
        if not self.is_native:
            return pickle.loads(ray.get(self.ref))
        network = ray.get(self.ref)
        # Env i of the whole batch runs member i % P, so the members are rotated to start at the shard's first env.
        if self.own_members and (shift := first_index % network.population):
            network = network.select(np.roll(np.arange(network.population), shift))
        return policy_from_mlp(network)


def send_policy(policy: Policy, shards: list[slice]) -> list[SentPolicy]:
    """Put the policy into the object store, and return a handle for each shard."""
    if policy is None:
        return [SentPolicy()] * len(shards)
    if type(policy) is not MLPPolicy:
        try:
            data = pickled(policy)
        except Exception as error:
            raise TypeError(f"the policy cannot be pickled for the workers: {error}") from error
        return [SentPolicy(ray.put(data), len(data), is_native=False)] * len(shards)

    network = mlp_of(policy)
    if network.population and network.population >= shards[-1].stop:
        return [_send_network(network.select(shard), own_members=True) for shard in shards]
    return [_send_network(network, own_members=False)] * len(shards)


def _send_network(network: FrozenMLP, *, own_members: bool) -> SentPolicy:
    nbytes = sum(weight.nbytes + bias.nbytes for weight, bias in network.layers)
    return SentPolicy(ray.put(network), nbytes, own_members=own_members)
