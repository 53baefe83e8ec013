"""A policy that follows a network as it is trained, since making a new `MLPPolicy` would take longer than an update."""

import numpy as np
from gymnasium import Space, spaces

from widestep._policy.frozen_mlp import ArrayPair, gaussian_parameters
from widestep._policy.mlp import MLPPolicy, mlp_of


def is_same_space(copied: Space | None, now: Space) -> bool:
    """Return True if a live policy still fits the action space, given a copy of the one that it was made for.

    A user may have edited the bounds in place. Gymnasium's own comparison of boxes is slow, and allows a tolerance.
    """
    if isinstance(copied, spaces.Box) and isinstance(now, spaces.Box):
        return copied.low.tobytes() == now.low.tobytes() and copied.high.tobytes() == now.high.tobytes()
    return copied == now


class LivePolicy:
    """A private copy of a policy, whose compiled weights are overwritten from a network's layers.

    Attributes:
        policy: The policy to collect with. Only its actions follow the network, so it must never reach a user.
    """

    def __init__(self, policy: MLPPolicy) -> None:
        self.policy, self._packed = policy, mlp_of(policy).packed
        # cext/nn/inference/policy.pxd gives the order of the parameters.
        vector, start = self._packed.parameters[0], 2 * mlp_of(policy).inputs * bool(mlp_of(policy).normalize)
        self._normalization, self._layers = vector[:start], []
        for weight, bias in mlp_of(policy).layers:
            middle, end = start + weight.size, start + weight.size + bias.size
            self._layers.append((vector[start:middle].reshape(weight.T.shape).T, vector[middle:end]))
            start = end
        self._gaussians = vector[start:]
        self.explore = self._packed.explore

    def follow_weights(self, layers: list[ArrayPair]) -> None:
        for (weight, bias), given in zip(self._layers, layers, strict=True):
            weight[...], bias[...] = given

    def set_log_std(self, log_std: np.ndarray) -> None:
        """Replace the `log_std` of a policy that was made with an array for it."""
        self._gaussians[...] = np.concatenate(gaussian_parameters(log_std.astype(np.float32)))

    def normalize(self, mean: np.ndarray, std: np.ndarray) -> None:
        """Replace the statistics of a policy that normalizes its inputs."""
        self._normalization[...] = np.concatenate([mean, std])
