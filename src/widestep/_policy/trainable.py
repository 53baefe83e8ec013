"""The Python interface to a compiled network that can be trained. `Network` and every agent are built on it."""

import itertools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from widestep._base.backends import choose_backend, load_native
from widestep._base.files import Arrays, require_layout
from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory
from widestep._native.networks import NativeNetwork, count_groups
from widestep._policy.frozen_mlp import ACTIVATIONS, ArrayPair

MAX_UNITS, MAX_LAYERS = 2**14, 64
_STATE_ROWS = ("weights", "first_moments", "second_moments")  # These are the rows of a compiled network's `state`.


class InputScaling(NamedTuple):
    """The scaling of a network's inputs, which are `clip((observation - mean) * scale, -limit, limit)`."""

    mean: np.ndarray
    scale: np.ndarray
    limit: float

    @classmethod
    def identity(cls, inputs: int) -> "InputScaling":
        return cls(np.zeros(inputs, np.float32), np.ones(inputs, np.float32), math.inf)


def learner_kernels(backend: str | None) -> ModuleType:
    """Return the compiled module that has a backend's kernels for training."""
    return load_native("learner_kernels", choose_backend(backend))


def checked_widths(hidden: object) -> tuple[int, ...]:
    """Return the widths of the hidden layers as a tuple, or raise TypeError or ValueError."""
    if not (isinstance(hidden, list | tuple) or (isinstance(hidden, np.ndarray) and hidden.ndim == 1)):
        raise TypeError(f"hidden must list the widths of the hidden layers, such as (64, 64), not {hidden!r}")
    if len(hidden) > MAX_LAYERS:
        raise ValueError(f"hidden has {len(hidden)} layers, but can have at most {MAX_LAYERS}")
    return tuple(whole_number(width, f"hidden[{index}]", 1, MAX_UNITS) for index, width in enumerate(hidden))


def checked_activation(activation: object) -> str:
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(f"activation is {activation!r}, but must be one of {', '.join(ACTIVATIONS)}")
    return activation


class TrainableMLP:
    """A multilayer perceptron with the state of Adam. Its weights start at 0.

    After writing to its views, call `native.weights_changed()`.

    Args:
        sizes: The number of inputs, followed by the width of each layer.
        activation: The activation that follows every layer but the last.
        threads: The most threads that its passes use.
        backend: The instruction set, or None for the default.
        layer_norm: Whether each hidden layer has a LayerNorm before its activation.
        extras: The number of further parameters, which only a loss uses.
        batch_size: The size of the batches, for the estimate of its memory.

    Attributes:
        layers: Views of each layer's live (outputs, inputs) weight and (outputs,) bias.
        norms: Views of each LayerNorm's weight and bias, if it has any.
        extras: A view of the further parameters.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        threads: int,
        backend: str | None,
        *,
        layer_norm: bool = False,
        extras: int = 0,
        batch_size: int = 1,
    ) -> None:
        self.sizes, self.activation, self._layer_norm, self._extras = list(sizes), activation, layer_norm, extras
        # Training needs several float32 vectors as long as the parameters, and a gradient for each group of samples.
        weights = sum(map(math.prod, itertools.pairwise(sizes)))
        require_memory(4 * (5 + count_groups(batch_size)) * weights, f"networks with hidden={tuple(sizes[1:-1])}")
        self.native = NativeNetwork(
            learner_kernels(backend).NETWORK_TABLE_ADDRESS,
            self.sizes,
            ACTIVATIONS[activation],
            layer_norm=layer_norm,
            saves_derivatives=activation not in ("relu", "tanh"),
            extras=extras,
            threads=threads,
        )
        views, depth = self._views(self.native.state[0]), len(sizes) - 1
        self.layers: list[ArrayPair] = [(views[f"{k}.weight"], views[f"{k}.bias"]) for k in range(depth)]
        self.norms = [(views[f"{k}.norm_weight"], views[f"{k}.norm_bias"]) for k in range(layer_norm * (depth - 1))]
        self.extras = views["extras"]

    def _views(self, vector: np.ndarray) -> Arrays:
        """Return named views of the parameters in a flat vector, without the backend's padding."""
        *layout, (extras_start, _, _) = self.native.layout
        views: Arrays = {}
        for index, (start, padded_inputs, stride) in enumerate(layout):
            inputs, outputs = self.sizes[index : index + 2]
            if index == len(layout) - 1:
                matrix = vector[start : start + outputs * stride].reshape(outputs, stride).T
                names = ["bias"]
            else:
                names = ["bias", "norm_weight", "norm_bias"] if self._layer_norm else ["bias"]
                matrix = vector[start : start + (padded_inputs + len(names)) * stride].reshape(-1, stride)[:, :outputs]
            views[f"{index}.weight"] = matrix[:inputs].T
            views |= {f"{index}.{name}": matrix[padded_inputs + row] for row, name in enumerate(names)}
        return views | {"extras": vector[extras_start : extras_start + self._extras]}

    def initialize_uniform(self, rng: np.random.Generator) -> None:
        """Draw the weights and the biases as PyTorch's `Linear` does, within 1 / sqrt(inputs) of zero."""
        for weight, bias in self.layers:
            bound = weight.shape[1] ** -0.5
            weight[...], bias[...] = rng.uniform(-bound, bound, weight.shape), rng.uniform(-bound, bound, bias.shape)
        for weight, _ in self.norms:
            weight[...] = 1
        self.native.weights_changed()

    def initialize_orthogonal(self, rng: np.random.Generator, last_gain: float) -> None:
        """Draw orthogonal weights, with a gain of sqrt(2) in the hidden layers. The biases stay 0."""
        for index, (weight, _) in enumerate(self.layers, 1):
            q, r = np.linalg.qr(rng.standard_normal((max(weight.shape), min(weight.shape))))
            q *= np.sign(np.diagonal(r)) * (last_gain if index == len(self.layers) else math.sqrt(2))
            weight[...] = q if q.shape == weight.shape else q.T
        self.native.weights_changed()

    def _state_views(self, name: str, extras_name: str | None, with_moments: bool) -> Arrays:
        """Return a view of each parameter, and of Adam's moments, under the names that files give them."""
        named: Arrays = {}
        for row, vector in zip(_STATE_ROWS if with_moments else _STATE_ROWS[:1], self.native.state, strict=False):
            views = self._views(vector)
            extras = views.pop("extras")
            named |= {f"{row}.{name}.{part}": view for part, view in views.items()}
            named |= {f"{row}.{extras_name}": extras} if extras_name else {}
        return named

    def state(self, name: str, extras_name: str | None = None, with_moments: bool = True) -> Arrays:
        """Return copies of the parameters and of Adam's moments, in a form that does not depend on the backend."""
        return {key: view.copy() for key, view in self._state_views(name, extras_name, with_moments).items()}

    def restore(self, arrays: Arrays, name: str, extras_name: str | None = None, with_moments: bool = True) -> None:
        """Load the arrays that `state` returned, or raise ValueError if they are invalid."""
        for key, view in self._state_views(name, extras_name, with_moments).items():
            view[...] = require_layout(arrays, key, view.shape, np.float32)
        if not np.isfinite(self.native.state).all() or self.native.state[2].min() < 0:
            raise ValueError("its weights or their moments are impossible")
        self.native.weights_changed()

    def restore_steps(self, arrays: Arrays, name: str) -> None:
        """Load the number of steps that Adam has taken."""
        self.native.steps = whole_number(require_layout(arrays, name, (), np.int64), name, 0)

    def has_overflowed(self) -> bool:
        """Return True if a weight has grown too large to compute with."""
        weights = self.native.state[0]
        return not max(weights.max(), -weights.min()) < 1.8e19  # This is the square root of the largest float32.
