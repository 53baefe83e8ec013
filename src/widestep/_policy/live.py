"""A policy that follows a network as it is trained, since making a new `MLPPolicy` would take longer than an update."""

import numpy as np

from widestep._policy.frozen_mlp import ArrayPair
from widestep._policy.mlp import MLPPolicy, mlp_of


class LivePolicy:
    """A private copy of a policy, whose compiled weights are overwritten from the views of a network's layers.

    Attributes:
        policy: The policy to collect with. Only its actions follow the network, so it must never reach a user.
    """

    def __init__(self, policy: MLPPolicy, layers: list[ArrayPair]) -> None:
        self.policy, self._packed = policy, mlp_of(policy).packed
        # cext/nn/inference/policy.pxd gives the order of the parameters.
        vector, start = self._packed.parameters[0], 2 * mlp_of(policy).inputs * bool(mlp_of(policy).normalize)
        self._normalization, self._copies = vector[:start], []
        for source in (part for weight, bias in layers for part in (weight.T, bias)):
            self._copies.append((vector[start : start + source.size].reshape(source.shape), source))
            start += source.size
        self.explore = self._packed.explore

    def follow_weights(self) -> None:
        for target, source in self._copies:
            target[...] = source

    def normalize(self, mean: np.ndarray, std: np.ndarray) -> None:
        """Replace the statistics of a policy that normalizes its inputs."""
        self._normalization[...] = np.concatenate([mean, std])
