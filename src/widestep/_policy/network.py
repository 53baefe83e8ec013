"""Defines `Network`, a multilayer perceptron that trains in compiled code under a loss that the user writes."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widestep._base.files import Arrays, Stored
from widestep._base.guards import Guard
from widestep._base.inputs import boolean, finite_array, number_in_range, real_array, whole_number
from widestep._base.memory import require_memory
from widestep._base.threads import choose_threads
from widestep._env.seeding import checked_seed
from widestep._policy.frozen_mlp import ArrayPair
from widestep._policy.mlp import MLPPolicy
from widestep._policy.trainable import InputScaling, TrainableMLP, checked_activation, checked_widths

_MAX_INPUTS = 2**24
_FIXED = ("inputs", "hidden", "outputs", "activation", "seed", "num_threads")
_PYTORCH_NAMES = ("lr", "betas", "eps", "weight_decay")  # PyTorch's Adam has these settings.


class Network(Stored):
    """A multilayer perceptron whose passes, Adam and target updates run in compiled code.

    The loss stays in NumPy or PyTorch, so you can change an algorithm and keep most of the built-in agents' speed. It
    computes in float32, and its results do not depend on the number of threads.

    Args:
        inputs: The number of inputs.
        hidden: The widths of the hidden layers, such as (64, 64).
        outputs: The number of outputs. The last layer is linear.
        activation: "relu", "tanh", "elu", "silu" or "gelu".
        layer_norm: Whether each hidden layer has a LayerNorm before its activation.
        seed: The seed of the first weights, which are drawn as those of PyTorch's `Linear` are.
        learning_rate: Adam's learning rate. Its other constants are PyTorch's defaults.
        max_grad_norm: `step` scales a gradient down to this norm.
        num_threads: The maximum number of threads. By default, it may use every core that the process may.

    Raises:
        TypeError: If an argument has the wrong type.
        ValueError: If an argument is out of range.
        MemoryError: If the network would not fit in memory.

    Examples:
        >>> import numpy as np
        >>> import widestep
        >>> net = widestep.Network(1, (32,), 1, seed=0, learning_rate=0.01)
        >>> x = np.linspace(-1, 1, 100)[:, None]
        >>> for _ in range(300):
        ...     y, backward = net.vjp(x)
        ...     dx = backward(2 * (y - x**2) / len(x))  # This is the gradient of the mean squared error.
        ...     net.step()
        >>> bool(np.abs(net(x) - x**2).max() < 0.05)
        True
    """

    _KIND = "network"
    _FORMAT_VERSION = 1

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: str = "relu",
        layer_norm: bool = False,
        seed: int | None = None,
        learning_rate: float = 3e-4,
        max_grad_norm: float = math.inf,
        num_threads: int | None = None,
    ) -> None:
        inputs, outputs = (
            whole_number(inputs, "inputs", 1, _MAX_INPUTS),
            whole_number(outputs, "outputs", 1, _MAX_INPUTS),
        )
        self.learning_rate, self.max_grad_norm = learning_rate, max_grad_norm
        rng, self._has_norms = np.random.default_rng(checked_seed(seed)), boolean(layer_norm, "layer_norm")
        sizes, threads = [inputs, *checked_widths(hidden), outputs], choose_threads(num_threads)
        self._mlp = TrainableMLP(sizes, checked_activation(activation), threads, None, layer_norm=self._has_norms)
        self._mlp.initialize_uniform(rng)
        self._thread_limit = num_threads if num_threads is None else int(num_threads)
        self._scaling, self._guard = InputScaling.identity(inputs), Guard("network")
        self._version = 0  # This counts the changes of the weights, after which a recorded pass is stale.

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and type(self) is Network:
            raise AttributeError(f"a Network's {name} cannot be changed: make a new one")
        if name in _PYTORCH_NAMES and type(self) is Network:
            raise AttributeError(f"a Network has no {name}: only learning_rate and max_grad_norm change its steps")
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> float:
        """Adam's learning rate. Assign it to follow a schedule."""
        return self._learning_rate

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self._learning_rate = number_in_range(value, "learning_rate", 0, 1e38)

    @property
    def max_grad_norm(self) -> float:
        """The norm to which `step` scales a larger gradient down. It can be assigned."""
        return self._max_grad_norm

    @max_grad_norm.setter
    def max_grad_norm(self, value: float) -> None:
        self._max_grad_norm = number_in_range(value, "max_grad_norm", 0, math.inf)

    @property
    def layers(self) -> tuple[ArrayPair, ...]:
        """A read-only copy of each layer's (W, b), where W is (out, in). Assign them all to set the weights."""
        return self._copies(self._mlp.layers)

    @layers.setter
    def layers(self, pairs: Iterable[tuple[ArrayLike, ArrayLike]]) -> None:
        self._assign(self._mlp.layers, pairs, "layers")

    @property
    def layer_norm(self) -> tuple[ArrayPair, ...]:
        """A read-only copy of each LayerNorm's (weight, bias), if there are any. They can be assigned too."""
        return self._copies(self._mlp.norms)

    @layer_norm.setter
    def layer_norm(self, pairs: Iterable[tuple[ArrayLike, ArrayLike]]) -> None:
        self._assign(self._mlp.norms, pairs, "layer_norm")

    def _copies(self, views: list[ArrayPair]) -> tuple[ArrayPair, ...]:
        with self._guard.in_turn():
            copies = tuple((weight.copy(), bias.copy()) for weight, bias in views)
        for weight, bias in copies:  # Otherwise a user could edit them, and believe that the network had changed.
            weight.flags.writeable = bias.flags.writeable = False
        return copies

    def _assign(self, views: list[ArrayPair], pairs: Iterable[tuple[ArrayLike, ArrayLike]], name: str) -> None:
        try:
            given = [(weight, bias) for weight, bias in pairs]
        except (TypeError, ValueError):
            raise TypeError(f"{name} must be a list of (weight, bias) pairs") from None
        if len(given) != len(views):
            raise ValueError(f"{name} has {len(given)} pairs, but the network has {len(views)}")
        checked = [
            (view, finite_array(values, f"{name}[{index}][{part}]", np.float32, shapes=[view.shape]))
            for index, (own, pair) in enumerate(zip(views, given, strict=True))
            for part, (view, values) in enumerate(zip(own, pair, strict=True))
        ]
        with self._guard.in_turn():
            self._version += 1
            for view, values in checked:
                view[...] = values
            self._mlp.native.weights_changed()

    def __call__(self, x: Any) -> Any:
        """Run the network.

        Args:
            x: An array or a CPU tensor of shape (..., inputs).

        Returns:
            Float32 outputs of shape (..., outputs). A tensor gives a tensor in PyTorch's autograd graph, whose backward
            pass adds to this network's gradients. Anything else gives a NumPy array.

        Raises:
            TypeError: If `x` does not hold real numbers.
            ValueError: If `x` has the wrong shape.
            FloatingPointError: If `x` is not finite. The backward pass raises it if the loss's gradient is not.
        """
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(x, torch.Tensor):
            return self._forward(x, records=False)[0]
        from widestep._policy.autograd import call_on_tensor

        return call_on_tensor(self._forward, x)

    def vjp(self, x: ArrayLike) -> tuple[NDArray[np.float32], Callable[..., NDArray[np.float32]]]:
        """Run the network, and return a function that takes a loss's gradient back through this pass.

        Args:
            x: An array of shape (..., inputs).

        Returns:
            The outputs `y`, and a function `backward(dy, weights=True)`. It takes the loss's gradient with respect to
            `y`, and returns that with respect to `x`. Unless `weights` is False, it also adds to the network's
            gradients. It may be called many times, but raises RuntimeError once the weights have changed.

        Raises:
            TypeError: If `x` does not hold real numbers.
            ValueError: If `x` has the wrong shape.
            FloatingPointError: If `x` is not finite. The backward pass raises it if the loss's gradient is not.
        """
        y, recorded = self._forward(x, records=True)

        def backward(dy: ArrayLike, weights: bool = True) -> NDArray[np.float32]:
            return recorded(dy, boolean(weights, "weights"), True)

        return y, backward

    def _forward(self, x: ArrayLike, records: bool) -> tuple[np.ndarray, Callable[[ArrayLike, bool, bool], Any]]:
        """Return the outputs and a backward pass, which may be called only if `records` is True."""
        native, inputs = self._mlp.native, self._mlp.sizes[0]
        array = _finite_floats(x, "x", "the network's inputs are not finite")
        if array.shape[-1:] != (inputs,):
            raise ValueError(f"x has shape {array.shape}, but the network takes (..., {inputs})")
        rows, x_shape, y_shape = array.reshape(-1, inputs), array.shape, (*array.shape[:-1], self._mlp.sizes[-1])
        tape_bytes = native.tape_bytes(len(rows)) if records else 0
        require_memory(tape_bytes + 4 * math.prod(y_shape), f"a pass over {len(rows)} samples")
        tapes = np.empty(tape_bytes, np.uint8) if records else None
        with self._guard.in_turn():
            y, version = native.forward(rows, self._scaling, tapes), self._version

        def backward(dy: ArrayLike, weights: bool, gives_dx: bool) -> np.ndarray | None:
            assert tapes is not None
            gradients = _finite_floats(dy, "dy", "the loss's gradient for the network's outputs is not finite")
            if gradients.shape != y_shape:
                raise ValueError(f"dy has shape {gradients.shape}, but must have {y_shape}")
            with self._guard.in_turn():
                if version != self._version:
                    raise RuntimeError("the network's weights have changed since this forward pass: run it again")
                dx = native.backward(tapes, gradients.reshape(-1, y_shape[-1]), weights=weights, inputs=gives_dx)
            return None if dx is None else dx.reshape(x_shape)

        return y.reshape(y_shape), backward

    def step(self) -> None:
        """Clip the gradient that the backward passes have added up, take a step of Adam, and clear the gradient.

        As in PyTorch, nothing happens if there has been no backward pass since the gradient was last cleared.

        Raises:
            FloatingPointError: If the gradient is not finite. It is cleared, and the weights stay as they were.
        """
        with self._guard.in_turn():
            self._version += self._mlp.native.has_gradient
            if not self._mlp.native.step(self._learning_rate, self._max_grad_norm):
                raise FloatingPointError("the network's gradient is not finite, so it has taken no step")

    def zero_grad(self) -> None:
        """Clear the gradient without taking a step."""
        with self._guard.in_turn():
            self._mlp.native.has_gradient = False

    def copy(self) -> Self:
        """Copy the network, as for a target network.

        Returns:
            A network with the same weights, settings and state of Adam, and a clear gradient.
        """
        return self._from_parts(*self._parts())

    def move_toward(self, other: "Network", tau: float) -> None:
        """Set the weights to `(1 - tau) * own + tau * other's`, as a target network's are.

        Args:
            other: A network of the same shape.
            tau: The fraction of the way to move, from 0 to 1.

        Raises:
            TypeError: If `other` is not a `Network`.
            ValueError: If its shape differs, or `tau` is out of range.
        """
        if not isinstance(other, Network):
            raise TypeError(f"other must be a Network, not {type(other).__name__}")
        if repr(other) != repr(self):
            raise ValueError(f"other is a {other!r}, but this is a {self!r}")
        tau = number_in_range(tau, "tau", 0, 1)
        with self._guard.in_turn():
            self._version += 1
            self._mlp.native.move_toward(other._mlp.native, tau)

    def policy(self, **keywords: Any) -> MLPPolicy:
        """Make a policy from a copy of the weights, for `Collector` and `evaluate` to run in compiled code.

        Args:
            **keywords: The arguments of `MLPPolicy` that the network does not decide, such as `log_std` or `squash`.

        Returns:
            A policy that further training does not change.

        Raises:
            TypeError: If a keyword is unknown, or has the wrong type.
            ValueError: If the keywords do not suit the network's outputs.
        """
        with self._guard.in_turn():
            mlp = self._mlp
            return MLPPolicy(layers=mlp.layers, activation=mlp.activation, layer_norm=mlp.norms or None, **keywords)

    def __repr__(self) -> str:
        sizes = "-".join(map(str, self._mlp.sizes))
        return f"Network({sizes}, {self._mlp.activation}{', layer_norm' if self._has_norms else ''})"

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        header = {
            "sizes": self._mlp.sizes,
            "activation": self._mlp.activation,
            "layer_norm": self._has_norms,
            "learning_rate": self._learning_rate,
            "max_grad_norm": self._max_grad_norm,
            "num_threads": self._thread_limit,
        }
        with self._guard.in_turn():
            return header, self._mlp.state("layers") | {"adam_steps": np.array(self._mlp.native.steps, np.int64)}

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        network, (inputs, *hidden, outputs) = cls.__new__(cls), header["sizes"]
        names = "activation", "layer_norm", "learning_rate", "max_grad_norm", "num_threads"
        Network.__init__(network, inputs, hidden, outputs, seed=0, **{name: header[name] for name in names})
        network._mlp.restore(arrays, "layers")
        network._mlp.restore_steps(arrays, "adam_steps")
        return network


def _finite_floats(values: ArrayLike, name: str, problem: str) -> np.ndarray:
    """Return a float32 array, or raise FloatingPointError, by which a sweep knows that a run has diverged."""
    given = real_array(values, name)
    if given.dtype == np.float32 and given.flags.carray and np.isfinite(given).all():
        return given  # This is the usual case, in which `finite_array` would take as long as a small pass.
    try:
        return finite_array(given, name, np.float32, copy=False)
    except ValueError as error:
        raise FloatingPointError(f"{problem}: {error}") from None
