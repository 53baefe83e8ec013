"""Defines `MLPPolicy`, a multilayer perceptron that runs inside the kernels."""

import copy
import copyreg
import dataclasses
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from widestep._base.files import Arrays, Stored
from widestep._base.guards import Guard
from widestep._base.inputs import whole_number
from widestep._base.paths import FilePath
from widestep._env.seeding import checked_seed, philox_key
from widestep._policy import inference
from widestep._policy.arguments import checked_mlp
from widestep._policy.frozen_mlp import FrozenMLP
from widestep._policy.masks import direct_call_mask
from widestep._policy.storage import FORMAT_VERSION, mlp_from_parts, mlp_to_parts

if TYPE_CHECKING:
    from torch import nn

# Each direct call takes its number under this guard, so that no two calls get the same random numbers.
_call_count_guard = Guard("policy")


class _ReadOnlyUnlessSubclassed(property):
    """A property that is read-only on `MLPPolicy` itself, while a subclass may store its own value under the name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, policy: Any, owner: type | None = None) -> Any:
        attributes = {} if policy is None else vars(policy)
        return attributes[self._name] if self._name in attributes else super().__get__(policy, owner)

    def __set__(self, policy: Any, value: Any) -> None:
        if type(policy) is MLPPolicy:
            raise AttributeError(f"an MLPPolicy never changes: make a new one with other {self._name}")
        vars(policy)[self._name] = value


class MLPPolicy(Stored):
    """A multilayer perceptron that maps observations to actions, and runs in compiled code.

    `Collector` and `evaluate` can run it without returning to Python between steps. It keeps a float32 copy of the
    weights and never changes, so make a new one after each update.

    Args:
        layers: A (W, b) pair for each layer. W is (out, in), as in PyTorch, and b is (out,). For a population of P
            networks, W is (P, out, in) and b is (P, out), and env i uses member i % P.
        activation: "tanh", "relu", "elu", "silu" or "gelu". It follows every layer but the last.
        log_std: The log standard deviations of a diagonal Gaussian whose means are the outputs. It is a number, an
            array of shape (out,) or (P, out), or "outputs" to take them from the second half of the outputs. Leave it
            out for discrete actions, for which the outputs are logits.
        deterministic: If True, take the choice with the largest logit, or the mean, in place of a sample. Continuous
            actions then need no `log_std`.
        seed: The seed for direct calls. `Collector` and `evaluate` use their own seeds.
        action_space: A `Discrete`, `MultiDiscrete`, `MultiBinary` or `Box`. Direct calls return members of it, and
            envs get no action from outside it.
        normalize: (mean, std) or (mean, std, clip). The network sees `(x - mean) / std`, clipped to plus or minus
            `clip`, where x is the flattened observation.
        layer_norm: A (weight, bias) pair, or None, for each hidden layer. It is applied before the activation.
        epsilon: The probability of taking a uniformly random action instead.
        squash: If True, apply tanh to each continuous action, and scale it to `action_space` if there is one.

    Raises:
        TypeError: If an argument has the wrong type.
        ValueError: If a shape is wrong, a number is not finite or out of range, or the outputs and options do not
            suit `action_space`.

    Examples:
        >>> import numpy as np
        >>> import widestep
        >>> weight, bias = np.array([[1.0, 0.0], [0.0, 1.0]]), np.zeros(2)
        >>> policy = widestep.MLPPolicy([(weight, bias)], deterministic=True)
        >>> policy([[3.0, 1.0], [0.0, 2.0]]).tolist()
        [0, 1]
    """

    _KIND = "policy"
    _FORMAT_VERSION = FORMAT_VERSION

    def __init__(
        self,
        layers: Iterable[tuple[ArrayLike, ArrayLike]],
        activation: str = "tanh",
        log_std: ArrayLike | str | None = None,
        deterministic: bool = False,
        seed: int | None = None,
        *,
        action_space: Space | None = None,
        normalize: Sequence[ArrayLike | None] | None = None,
        layer_norm: Iterable[tuple[ArrayLike, ArrayLike] | None] | None = None,
        epsilon: float = 0.0,
        squash: bool = False,
    ) -> None:
        # The pickle of a subclass holds these three attributes by name, so they cannot be renamed.
        self._network = checked_mlp(
            layers,
            activation,
            log_std,
            deterministic,
            action_space=action_space,
            normalize=normalize,
            layer_norm=layer_norm,
            epsilon=epsilon,
            squash=squash,
        )
        self._key, self._calls = philox_key(checked_seed(seed)), 0

    @classmethod
    def from_torch(cls, sequential: "nn.Module", **keywords: Any) -> Self:
        """Make a policy from a copy of a PyTorch network's weights.

        Args:
            sequential: A `torch.nn.Sequential`, or a single `Linear`. Each hidden layer is a `Linear`, an optional
                `LayerNorm` and an activation, which is the same in all layers. The last layer is a `Linear`. A `Tanh`
                after it means `squash=True`, and also `deterministic=True` unless you pass that or a `log_std`.
            **keywords: The other arguments of `MLPPolicy`. Tensors may take the place of arrays.

        Returns:
            A new policy, which later changes to the network do not affect.

        Raises:
            TypeError: If `sequential` is neither a `Sequential` nor a `Linear`.
            ValueError: If the network computes something that a policy cannot, or a keyword contradicts it.
        """
        from widestep._policy.from_torch import arguments_from_torch

        arguments = arguments_from_torch(sequential, keywords)
        return cls(arguments.pop("layers"), **arguments)

    def to_torch(self) -> "nn.Sequential":
        """Convert the policy to a PyTorch module, which can be exported to ONNX.

        Returns:
            A module in eval mode that maps a batch of raw observations to the deterministic actions. It includes the
            normalization, the squash and the clipping to `action_space`, and takes no action mask. Its child `network`
            holds the layers alone.

        Raises:
            ValueError: If the policy is a population, or has a single output and neither a `log_std`, an
                `action_space` nor `deterministic=True`.
        """
        from widestep._policy.to_torch import torch_module

        return torch_module(self._network)

    @_ReadOnlyUnlessSubclassed
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return a float32 copy of each layer's (W, b)."""
        return [(weight.copy(), bias.copy()) for weight, bias in self._network.layers]

    @_ReadOnlyUnlessSubclassed
    def log_std(self) -> np.ndarray | str | None:
        """Return a float32 copy of the log standard deviations, of shape (out,) or (P, out), or "outputs" or None."""
        return copy.copy(self._network.log_std)

    def __call__(self, observations: Any, action_mask: ArrayLike | None = None) -> np.ndarray:
        """Choose an action for each observation in a batch.

        Args:
            observations: An array of shape (N, ...) with one number for each input in each of its N rows. A policy
                from `PPO` also takes a batch of members of its observation space, such as a dict of arrays.
            action_mask: Bools of shape (N, choices), which are True where a choice is allowed, or N masks in any form
                that envs may give. By default the policy obeys a mask in `Dict` observations, if they have one.

        Returns:
            N members of `action_space`, in its dtype. Without an `action_space`, the result is (N,) int64 indices, or
            (N, out) float32 values if the policy has a `log_std`, `squash=True` or a single output.

        Raises:
            TypeError: If the observations or the mask are not arrays of real numbers.
            ValueError: If a shape is wrong, an observation is not finite, a row of the mask allows no action, or the
                outputs overflow. It is also raised if the options do not suit a call without envs, such as an
                `epsilon` with unbounded actions.
        """
        mlp, spec = self._network, self._network.direct_call_spec
        mlp.require_bounds_for_epsilon(spec)
        rows = inference.input_rows(mlp, observations)
        mask = direct_call_mask(spec, observations, action_mask, len(rows))
        with _call_count_guard.in_turn():
            call, self._calls = self._calls, (self._calls + 1) % 2**64
        actions, _ = inference.act_on_rows(mlp, spec, rows, mask, self._key, call)
        return actions if mlp.action_spec is None else spec.nearest_members(actions)

    def __getitem__(self, index: int) -> Self:
        """Return one member of a population as a policy of its own.

        Args:
            index: The member's index. A negative one counts from the end.

        Raises:
            TypeError: If the policy is not a population, or the index is not an integer.
            IndexError: If there is no such member.
        """
        members = self._network.population
        if members is None:
            raise TypeError("this policy is a single network, and not a population")
        if not -members <= (index := whole_number(index, "a member's index", -(2**63))) < members:
            raise IndexError(f"there is no member {index} in a population of {members}")
        member = self.__new__(type(self)) if _is_plain(self) else copy.copy(self)
        member._network, member._key, member._calls = self._network.select(index), self._key, self._calls
        return member

    def __repr__(self) -> str:
        population = f", population={self._network.population}" if self._network.population else ""
        return f"MLPPolicy({'-'.join(map(str, self._network.sizes))}, {self._network.activation}{population})"

    def __reduce__(self) -> tuple[Any, ...]:
        if _is_plain(self):
            return super().__reduce__()
        # The file format has no place for a subclass or for added attributes, so pickle this as an ordinary object.
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def save(self, path: FilePath) -> None:
        """Write the policy to a file that `widestep.load` reads.

        The file always loads as a plain `MLPPolicy`, so saving a subclass that overrides `__call__` gives a warning.

        Args:
            path: Where to write. An existing file is replaced completely or not at all.

        Raises:
            OSError: If the file cannot be written.
        """
        if type(self).__call__ is not MLPPolicy.__call__:
            message = (
                f"the file will load as a plain MLPPolicy, without {type(self).__name__}'s __call__; pickle keeps it"
            )
            warnings.warn(message, stacklevel=2)
        super().save(path)

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = mlp_to_parts(self._network)
        return header | {"key": self._key, "calls": self._calls}, arrays

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        policy = cls.__new__(cls)
        policy._network = mlp_from_parts(header, arrays)
        policy._key, policy._calls = (whole_number(header[name], name, 0, 2**64 - 1) for name in ("key", "calls"))
        return policy


def _is_plain(policy: MLPPolicy) -> bool:
    """Return True if the policy is not of a subclass and has no added attributes, so that a file can hold all of it."""
    return type(policy) is MLPPolicy and vars(policy).keys() == {"_network", "_key", "_calls"}


def mlp_of(policy: MLPPolicy) -> FrozenMLP:
    """Return the frozen MLP that holds the policy's weights and options."""
    return policy._network


def policy_from_mlp(mlp: FrozenMLP, seed: int | None = None) -> MLPPolicy:
    """Return a policy that uses the frozen MLP as it is, without checking or copying it."""
    policy = MLPPolicy.__new__(MLPPolicy)
    policy._network, policy._key, policy._calls = mlp, philox_key(seed), 0
    return policy


def with_observation_space(policy: MLPPolicy, observation_space: Space) -> MLPPolicy:
    """Return an equal policy whose direct calls and `to_torch` module also take unflattened members of the space."""
    policy._network.require_inputs_match(observation_space)
    if isinstance(observation_space, spaces.Box | spaces.MultiBinary) and observation_space.shape:
        return policy  # Every policy takes such arrays already.
    result = policy_from_mlp(
        dataclasses.replace(policy._network, observation_space=policy._network.seen_part(observation_space))
    )
    result._key, result._calls = policy._key, policy._calls
    return result
