"""Holds the weights and options of an `MLPPolicy`: everything that decides how it acts, except for its seed."""

import dataclasses
import functools
import math
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space, spaces

from widestep._native.policies import PackedNetwork
from widestep._policy.action_space import ActionSpec

ACTIVATIONS = {"tanh": 1, "relu": 2, "elu": 3, "silu": 4, "gelu": 5}  # The codes must match activations.h.
LAYER_NORM_EPSILON = 1e-5  # This must match cext/nn/inference/forward.pxi.

ArrayPair = tuple[np.ndarray, np.ndarray]
LogStd = np.ndarray | Literal["outputs"] | None


def gaussian_parameters(log_std: np.ndarray) -> ArrayPair:
    """Return what the kernels take: the standard deviations, and the logarithms of the normalizing constants."""
    wide = log_std.astype(np.float64)
    return np.exp(wide), wide + math.log(2 * math.pi) / 2


@dataclasses.dataclass(frozen=True, eq=False)
class FrozenMLP:
    """A frozen MLP: the checked arguments of an `MLPPolicy`, which never change.

    Build one with `checked_mlp`. All arrays are float32. In a population, an array has a leading axis of members,
    unless the members share it.
    """

    layers: list[ArrayPair]
    activation: str
    log_std: LogStd
    deterministic: bool
    action_spec: ActionSpec | None  # This describes the policy's own `action_space`, if it was given one.
    normalize: ArrayPair | None  # These are the means and standard deviations of the inputs.
    input_limit: float  # Normalized inputs are clipped to plus or minus this.
    layer_norm: list[ArrayPair | None]  # Each hidden layer has a (weight, bias), or None.
    epsilon: float
    squash: bool
    observation_space: Space | None = None  # A learner sets this, so that direct calls can flatten observations.

    @property
    def sizes(self) -> list[int]:
        """Return the number of inputs, followed by the width of each layer."""
        return [self.inputs, *(bias.shape[-1] for _, bias in self.layers)]

    @property
    def inputs(self) -> int:
        return self.layers[0][0].shape[-1]

    @property
    def outputs(self) -> int:
        """Return the number of logits or means. Outputs that give a `log_std` are not counted."""
        return self.layers[-1][1].shape[-1] // (2 if isinstance(self.log_std, str) else 1)

    @property
    def population(self) -> int | None:
        """Return the number of members, or None for a single network."""
        return len(self.layers[0][0]) if self.layers[0][0].ndim == 3 else None

    def select(self, members: int | slice | np.ndarray) -> Self:
        """Return one member of a population, or a smaller population.

        The members' arrays are copied, so that the result does not keep the whole population in memory.
        """

        def pick(array: Any, shared_ndim: int = 1) -> Any:
            return array[members].copy() if np.ndim(array) > shared_ndim else array

        return dataclasses.replace(
            self,
            layers=[(pick(weight, 2), pick(bias)) for weight, bias in self.layers],
            log_std=pick(self.log_std),
            normalize=self.normalize and (pick(self.normalize[0]), pick(self.normalize[1])),
            layer_norm=[pair and (pick(pair[0]), pick(pair[1])) for pair in self.layer_norm],
        )

    @functools.cached_property
    def packed(self) -> PackedNetwork:
        """Return the parameters in the layout that the kernels read, which cext/nn/inference/policy.pxd describes."""
        parameters = [np.atleast_2d(array) for array in self.normalize or ()]
        norms = [*self.layer_norm, None]
        for (weight, bias), norm in zip(self.layers, norms, strict=True):
            parameters.append(weight.reshape(-1, *weight.shape[-2:]).swapaxes(1, 2))
            parameters += map(np.atleast_2d, (bias, *(norm or ())))
        if isinstance(self.log_std, np.ndarray):
            parameters += gaussian_parameters(np.atleast_2d(self.log_std))
        return PackedNetwork(
            parameters,
            self.sizes,
            [norm is not None for norm in norms],
            self.population or 1,
            activation=ACTIVATIONS[self.activation],
            input_limit=self.input_limit if self.normalize else None,
            deterministic=self.deterministic,
            outputs_log_std=isinstance(self.log_std, str),
            squashes=self.squash,
            epsilon=self.epsilon,
        )

    @functools.cached_property
    def direct_call_spec(self) -> ActionSpec:
        """Describe the actions of a direct call, in which no envs supply an action space.

        They are members of the policy's own space if it has one. Otherwise they are indices or unbounded floats.
        """
        if self.action_spec is not None:
            return self.action_spec
        if self.log_std is not None or self.squash or (self.outputs == 1 and self.deterministic):
            return ActionSpec.unbounded(self.outputs)
        if self.outputs == 1:
            raise ValueError("a policy with one output needs log_std or deterministic=True")
        return ActionSpec.indices(self.outputs)

    def seen_part(self, space: Space) -> Space:
        """Return the part of a space that the network sees: its own entries of a `Dict` that has more, or else all."""
        own = self.observation_space
        if isinstance(own, spaces.Dict) and isinstance(space, spaces.Dict) and own.spaces.keys() < space.spaces.keys():
            return spaces.Dict([(key, space[key]) for key in own])
        return space

    def require_inputs_match(self, observation_space: Space) -> None:
        """Raise ValueError unless a flattened observation has one number for each input."""
        observation_space = self.seen_part(observation_space)
        if (size := spaces.flatdim(observation_space)) != self.inputs:
            raise ValueError(f"the policy takes {self.inputs} inputs, but {observation_space} flattens to {size}")

    def require_outputs_match(self, spec: ActionSpec) -> None:
        """Raise ValueError unless the outputs and options suit these actions."""
        if spec.is_box and self.log_std is None and not self.deterministic:
            raise ValueError("continuous actions need a policy with log_std or deterministic=True")
        if not spec.is_box and self.log_std is not None:
            raise ValueError(f"the policy has a log_std, but actions are {spec}")
        if not spec.is_box and self.squash:
            raise ValueError(f"the policy has squash=True, but actions are {spec}")
        if spec.outputs != self.outputs:
            besides = " besides those of its log_std" if isinstance(self.log_std, str) else ""
            raise ValueError(f"the policy has {self.outputs} outputs{besides}, but {spec} needs {spec.outputs}")
        if self.action_spec is not None and not self.action_spec.is_compatible_with(spec):
            raise ValueError(f"the policy's action_space is {self.action_spec}, but the envs' is {spec}")

    def require_bounds_for_epsilon(self, spec: ActionSpec) -> None:
        """Raise ValueError if `epsilon` calls for uniformly random actions, but nothing gives them bounds."""
        if self.epsilon and not (self.squash or spec.is_bounded or (self.action_spec and self.action_spec.is_bounded)):
            raise ValueError(f"epsilon needs an action_space with bounds to draw within, but actions are {spec}")
