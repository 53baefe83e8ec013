"""All that decides how an `MLPPolicy` acts, but for its seed."""

import dataclasses
import functools
import math
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space

from widestep._native.engine import PackedNetwork
from widestep._policy.action_space import Actions

ACTIVATIONS = {"tanh": 1, "relu": 2, "elu": 3, "silu": 4, "gelu": 5}  # as in activations.h
LAYER_NORM_EPSILON = 1e-5  # as in kernels/policy/forward.pxi

Pair = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """Checked, and never changed. Arrays are float32, and have a leading axis where each member has its own."""

    layers: list[Pair]
    activation: str
    log_std: np.ndarray | Literal["outputs"] | None
    deterministic: bool
    actions: Actions | None
    normalize: Pair | None  # the means and the deviations
    input_limit: float
    layer_norm: list[Pair | None]  # for each hidden layer
    epsilon: float
    squash: bool
    observation_space: Space | None = None  # that direct calls flatten, where a learner has told it

    @property
    def sizes(self) -> list[int]:
        return [self.inputs, *(bias.shape[-1] for _, bias in self.layers)]

    @property
    def inputs(self) -> int:
        return self.layers[0][0].shape[-1]

    @property
    def outputs(self) -> int:
        """The logits or the means, without any that are a log_std."""
        return self.layers[-1][1].shape[-1] // (2 if isinstance(self.log_std, str) else 1)

    @property
    def population(self) -> int | None:
        return len(self.layers[0][0]) if self.layers[0][0].ndim == 3 else None

    def select(self, members: int | slice | np.ndarray) -> Self:
        """One member of a population, or a population of several. It shares no memory with the others."""

        def of(array: Any, dimensions: int = 1) -> Any:
            return array[members].copy() if np.ndim(array) > dimensions else array

        return dataclasses.replace(
            self,
            layers=[(of(weight, 2), of(bias)) for weight, bias in self.layers],
            log_std=of(self.log_std),
            normalize=self.normalize and (of(self.normalize[0]), of(self.normalize[1])),
            layer_norm=[pair and (of(pair[0]), of(pair[1])) for pair in self.layer_norm],
        )

    @functools.cached_property
    def packed(self) -> PackedNetwork:
        """In the order of the Network of cext/engine/networks.pxd."""
        parameters = [np.atleast_2d(array) for array in self.normalize or ()]
        norms = [*self.layer_norm, None]
        for (weight, bias), norm in zip(self.layers, norms, strict=True):
            parameters.append(weight.reshape(-1, *weight.shape[-2:]).swapaxes(1, 2))
            parameters += map(np.atleast_2d, (bias, *(norm or ())))
        if isinstance(self.log_std, np.ndarray):
            log_std = np.atleast_2d(self.log_std).astype(np.float64)
            parameters += np.exp(log_std), log_std + math.log(2 * math.pi) / 2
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
    def direct_actions(self) -> Actions:
        """What it gives where there are no envs: members of its own space, or else indices or plain numbers."""
        if self.actions is not None:
            return self.actions
        choices = self.log_std is None and not self.squash and (self.outputs > 1 or not self.deterministic)
        if choices and self.outputs == 1:
            raise ValueError("a policy with one output needs log_std or deterministic=True")
        return Actions.plain(self.outputs, choices=choices)

    def require_fit(self, actions: Actions) -> None:
        """Raise unless it can give such actions."""
        own = self.actions
        if actions.is_box and self.log_std is None and not self.deterministic:
            raise ValueError("continuous actions need a policy with log_std or deterministic=True")
        if not actions.is_box and self.log_std is not None:
            raise ValueError(f"the policy has a log_std, but actions are {actions}")
        if not actions.is_box and self.squash:
            raise ValueError(f"the policy has squash=True, but actions are {actions}")
        if actions.outputs != self.outputs:
            besides = " besides those of its log_std" if isinstance(self.log_std, str) else ""
            raise ValueError(f"the policy has {self.outputs} outputs{besides}, but {actions} needs {actions.outputs}")
        if own is not None and _outline(own) != _outline(actions):
            raise ValueError(f"the policy's action_space is {own}, but the envs' is {actions}")

    def require_range_to_explore(self, actions: Actions) -> None:
        if self.epsilon and not (self.squash or actions.is_bounded or (self.actions and self.actions.is_bounded)):
            raise ValueError(f"epsilon needs an action_space with bounds to draw within, but actions are {actions}")


def _outline(actions: Actions) -> tuple[Any, ...]:
    """Two spaces that agree in this take the same actions, once those of a Box are clipped."""
    bounds = None if actions.is_box else (actions.low, actions.high)
    return actions.kind, actions.shape, actions.is_whole, bounds
