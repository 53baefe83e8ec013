"""A multilayer perceptron that runs inside the kernels."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from widestep._base.backends import choose_backend, load_native
from widestep._base.files import Arrays, Stored
from widestep._base.inputs import boolean, finite_array, first_entry, whole_number
from widestep._base.threads import choose_threads
from widestep._env.seeding import checked_seed, philox_key
from widestep._native.engine import GROUP_SIZE, BoundPolicy, PackedNetwork
from widestep._tasks.fields import Field, action_bounds

_ACTIVATIONS = {"tanh": 1, "relu": 2}  # as in dense.h
_LARGEST_LOG_STD = 80.0  # exp of more is no float32


class MLPPolicy(Stored):
    """A network from observations to actions. It keeps a copy of the weights, so it never changes.

    Args:
        layers: (W, b) for each layer. W is (out, in) as in PyTorch, or (P, out, in) with b (P, out) for a
            population, of which env i uses member i % P.
        activation: "tanh" or "relu", after every layer but the last.
        log_std: Makes the outputs the means of a diagonal Gaussian. Without it they are a categorical's logits.
        deterministic: Take the largest logit, or the mean. Continuous actions then need no `log_std`.
        seed: For direct calls. `Collector` and `evaluate` draw from their own seeds.
    """

    _KIND = "policy"
    _FORMAT_VERSION = 1

    def __init__(
        self,
        layers: Iterable[tuple[Any, Any]],
        activation: str = "tanh",
        log_std: Any = None,
        deterministic: bool = False,
        seed: int | None = None,
    ) -> None:
        if not isinstance(activation, str) or activation not in _ACTIVATIONS:
            raise ValueError(f"activation is {activation!r}, but must be 'tanh' or 'relu'")
        self._layers = _checked_layers(layers)
        self._inputs, self._outputs = self._layers[0][0].shape[-1], self._layers[-1][0].shape[-2]
        self._activation, self._deterministic = activation, boolean(deterministic, "deterministic")
        self._log_std = None if log_std is None else _checked_log_std(log_std, self._outputs)
        self._key, self._calls = philox_key(checked_seed(seed)), 0
        self._network = PackedNetwork(
            [(weight.reshape(-1, *weight.shape[-2:]), np.atleast_2d(bias)) for weight, bias in self._layers],
            _ACTIVATIONS[activation],
            np.zeros(self._outputs, np.float32) if self._log_std is None else self._log_std,
            self._deterministic,
        )

    @classmethod
    def from_torch(cls, sequential: Any, **keywords: Any) -> Self:
        """Copy a `torch.nn.Sequential` of Linear layers with all Tanh or all ReLU between them."""
        import torch

        if not isinstance(sequential, torch.nn.Sequential | torch.nn.Linear):
            raise TypeError(f"from_torch takes a torch.nn.Sequential, not {type(sequential).__name__}")
        modules = list(_flattened(sequential, torch.nn))
        names = {torch.nn.Tanh: "tanh", torch.nn.ReLU: "relu"}
        for index, module in enumerate(modules):
            if index % 2 == 0 and not isinstance(module, torch.nn.Linear):
                raise ValueError(f"module {index} is {type(module).__name__}, but must be Linear")
            if index % 2 and (type(module) not in names or type(module) is not type(modules[1])):
                raise ValueError(
                    f"module {index} is {type(module).__name__}, but activations must be all Tanh or all ReLU"
                )
        if len(modules) % 2 == 0:
            raise ValueError("the network must end with a Linear layer")
        if len(modules) > 1 and keywords.setdefault("activation", names[type(modules[1])]) != names[type(modules[1])]:
            raise ValueError(
                f"activation is {keywords['activation']!r}, but the network has {type(modules[1]).__name__}"
            )
        if isinstance(keywords.get("log_std"), torch.Tensor):
            keywords["log_std"] = keywords["log_std"].cpu()
        layers = [
            (linear.weight.cpu(), np.zeros(linear.out_features) if linear.bias is None else linear.bias.cpu())
            for linear in modules[::2]
        ]
        return cls(layers, **keywords)

    def __call__(self, observations: Any) -> np.ndarray:
        """Actions for (N, in) observations: (N,) indices, or (N, out) floats with a `log_std` or a single output."""
        discrete = self._log_std is None and (self._outputs > 1 or not self._deterministic)
        if discrete and self._outputs == 1:
            raise ValueError("a policy with one output needs log_std or deterministic=True")
        space = Discrete(self._outputs) if discrete else Box(-np.inf, np.inf, (self._outputs,))
        actions, _ = act(self, observations, space, self._key, self._calls)
        self._calls += 1
        return actions

    def __repr__(self) -> str:
        sizes = "-".join(map(str, [self._inputs, *(bias.shape[-1] for _, bias in self._layers)]))
        population = f", population={len(self._layers[0][0])}" if self._layers[0][0].ndim == 3 else ""
        return f"MLPPolicy({sizes}, {self._activation}{population})"

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        header = {
            "depth": len(self._layers),
            "activation": self._activation,
            "deterministic": self._deterministic,
            "gaussian": self._log_std is not None,
            "key": self._key,
            "calls": self._calls,
        }
        arrays = {} if self._log_std is None else {"log_std": self._log_std}
        for index, (weight, bias) in enumerate(self._layers):
            arrays |= {f"weight.{index}": weight, f"bias.{index}": bias}
        return header, arrays

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        layers = [(arrays[f"weight.{index}"], arrays[f"bias.{index}"]) for index in range(header["depth"])]
        log_std = arrays["log_std"] if header["gaussian"] else None
        policy = cls(layers, header["activation"], log_std, header["deterministic"])
        policy._key, policy._calls = (whole_number(header[name], name, 0, 2**64 - 1) for name in ("key", "calls"))
        return policy


def require_fit(policy: MLPPolicy, observation_space: Space, action_space: Space) -> None:
    """Raise unless the policy can act in an env with these single spaces."""
    if observation_space.shape != (policy._inputs,):
        raise ValueError(f"the policy takes {policy._inputs} inputs, but observations are {observation_space}")
    if isinstance(action_space, Discrete):
        if policy._log_std is not None:
            raise ValueError(f"the policy has a log_std, but actions are {action_space}")
        needed = int(action_space.n)
    elif isinstance(action_space, Box) and len(action_space.shape) == 1:
        if policy._log_std is None and not policy._deterministic:
            raise ValueError("continuous actions need a policy with log_std or deterministic=True")
        needed = action_space.shape[0]
    else:
        raise ValueError(f"an MLPPolicy gives Discrete or flat Box actions, not {action_space}")
    if needed != policy._outputs:
        raise ValueError(f"the policy has {policy._outputs} outputs, but {action_space} needs {needed}")


def gives_log_probs(policy: MLPPolicy | None) -> bool:
    return policy is not None and not policy._deterministic


def arguments_of(policy: MLPPolicy) -> tuple[Any, ...]:
    """Those that make it again, but for its seed."""
    return policy._layers, policy._activation, policy._log_std, policy._deterministic


def recorded_actions(action_space: Space) -> Field:
    """How the kernels give the actions of this space."""
    return Field(np.dtype(np.int64 if isinstance(action_space, Discrete) else np.float32), action_space.shape or ())


def bind_policy(policy: MLPPolicy | None, observation_space: Any, action_space: Space, threads: int) -> BoundPolicy:
    """For one job in the kernels, in these single spaces. None acts at random."""
    network = None if policy is None else policy._network
    inputs = math.prod(observation_space.shape or ())
    return BoundPolicy(network, inputs, recorded_actions(action_space), action_bounds(action_space), threads)


def act(policy: MLPPolicy, observations: Any, action_space: Space, key: int, call: int) -> tuple[Any, np.ndarray]:
    """Actions, before any clipping, and their log-probabilities. Each key and call number has draws of its own."""
    rows = finite_array(observations, "observations", np.float32, copy=False)
    if rows.ndim != 2 or rows.shape[1] != policy._inputs:
        raise ValueError(f"observations has shape {rows.shape}, but the policy takes (N, {policy._inputs})")
    threads = choose_threads() if len(rows) > GROUP_SIZE else 1
    field, bounds = recorded_actions(action_space), action_bounds(action_space)
    bound = BoundPolicy(policy._network, policy._inputs, field, bounds, threads)
    return bound.act(load_native("kernels", choose_backend()).TABLE_ADDRESS, rows, key, call)


def _flattened(module: Any, nn: Any) -> Iterable[Any]:
    if isinstance(module, nn.Sequential):
        return itertools.chain.from_iterable(_flattened(child, nn) for child in module)
    return [] if isinstance(module, nn.Identity) else [module]


def _checked_layers(layers: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    try:
        pairs = [(weight, bias) for weight, bias in layers]
    except (TypeError, ValueError):
        raise TypeError("layers must be a list of (W, b) pairs") from None
    if not pairs:
        raise ValueError("layers is empty, but a policy needs at least one")
    checked: list[tuple[np.ndarray, np.ndarray]] = []
    for index, (weight, bias) in enumerate(pairs):
        name = f"layer {index}'s W"
        weight = finite_array(weight, name, np.float32)
        if weight.ndim not in (2, 3) or not weight.size:
            raise ValueError(f"{name} has shape {weight.shape}, but must have (out, in) or (P, out, in)")
        if checked and (*weight.shape[:-2], weight.shape[-1]) != checked[-1][1].shape:
            raise ValueError(f"{name} has shape {weight.shape}, which cannot follow {checked[-1][0].shape}")
        checked.append((weight, finite_array(bias, f"layer {index}'s b", np.float32, shapes=[weight.shape[:-1]])))
    return checked


def _checked_log_std(log_std: Any, outputs: int) -> np.ndarray:
    values = finite_array(log_std, "log_std", np.float32, shapes=[(), (outputs,), (1, outputs)])
    if (too_large := values > _LARGEST_LOG_STD).any():
        raise ValueError(f"{first_entry('log_std', values, too_large)}, but can be at most {_LARGEST_LOG_STD:g}")
    return np.broadcast_to(values.reshape(-1), (outputs,)).copy()
