"""A policy's deterministic actions as PyTorch modules, in operations that ONNX has."""

import math
from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from widestep._policy.action_space import Actions
from widestep._policy.network import LAYER_NORM_EPSILON, Network

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}


def torch_module(network: Network) -> nn.Sequential:
    if network.population:
        raise ValueError("to_torch takes one network, but this is a population: pick a member with policy[i]")
    actions = network.direct_actions
    stages: dict[str, nn.Module] = {
        "inputs": Inputs(network),
        "network": _layers(network),
        "actions": BoxActions(actions, network) if actions.is_box else BestChoices(actions),
    }
    return nn.Sequential(OrderedDict(stages)).eval()


def _layers(network: Network) -> nn.Sequential:
    modules: list[nn.Module] = []
    for index, (weight, bias) in enumerate(network.layers):
        # On the meta device, so that no weights are drawn from the caller's generator only to be replaced.
        modules.append(_holding(nn.Linear(weight.shape[1], len(weight), device="meta"), weight, bias))
        if index < len(network.layer_norm):
            if norm := network.layer_norm[index]:
                modules.append(_holding(nn.LayerNorm(len(bias), LAYER_NORM_EPSILON), *norm))
            modules.append(_ACTIVATIONS[network.activation]())
    return nn.Sequential(*modules)


def _holding(module: nn.Module, weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    module.weight, module.bias = nn.Parameter(torch.tensor(weight)), nn.Parameter(torch.tensor(bias))
    return module


class Inputs(nn.Module):
    """Flattens a batch of observations, and normalizes it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.space, self.limit = network.observation_space, network.input_limit
        mean, std = network.normalize or (np.float32(0), np.float32(1))
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("std", torch.tensor(std))

    def forward(self, observations: Any) -> Tensor:
        rows = (_flattened(self.space, observations).to(self.mean.dtype) - self.mean) / self.std
        return rows.clamp(-self.limit, self.limit) if math.isfinite(self.limit) else rows


def _flattened(space: Any, observations: Any) -> Tensor:
    if isinstance(space, spaces.Dict | spaces.Tuple) and not isinstance(observations, Tensor):
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return torch.cat([_flattened(space[key], observations[key]).float() for key in keys], 1)
    rows = observations.unsqueeze(-1).flatten(1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete) or observations.shape[1:] != space.shape:
        return rows
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    ranges = [(start, start + count) for start, count in zip(np.ravel(space.start).tolist(), counts, strict=True)]
    return torch.cat(
        [rows[:, k : k + 1] == torch.arange(*ends, device=rows.device) for k, ends in enumerate(ranges)], 1
    )


def _torch_dtype(dtype: np.dtype) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


class BestChoices(nn.Module):
    """The first largest logit of each component."""

    start: Tensor

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.choices, self.binary = actions.choices, actions.kind is spaces.MultiBinary
        self.shape, self.dtype = [-1, *actions.shape], _torch_dtype(actions.dtype)
        self.register_buffer("start", torch.tensor(np.array(actions.low, np.int64)))

    def forward(self, logits: Tensor) -> Tensor:
        if self.binary:
            return (logits > 0).to(self.dtype).reshape(self.shape)
        chosen = torch.stack([part.argmax(1) for part in torch.split(logits, self.choices, 1)], 1)
        return (chosen + self.start).to(self.dtype).reshape(self.shape)


class BoxActions(nn.Module):
    """The means, squashed if the policy squashes, and brought into the space."""

    low: Tensor
    high: Tensor
    middle: Tensor
    radius: Tensor

    def __init__(self, actions: Actions, network: Network) -> None:
        super().__init__()
        self.size, self.squash, self.whole = actions.size, network.squash, actions.is_whole
        self.shape, self.dtype = [-1, *actions.shape], _torch_dtype(actions.dtype)
        low, high = actions.limits()
        middle, radius = ((high + low) / 2, (high - low) / 2) if network.squash and network.actions else (0, 1)
        exact = torch.float32 if actions.dtype.kind == "f" and actions.dtype.itemsize <= 4 else torch.float64
        for name, values in {"low": low, "high": high, "middle": middle, "radius": radius}.items():
            self.register_buffer(name, torch.tensor(values, dtype=exact))

    def forward(self, outputs: Tensor) -> Tensor:
        actions = outputs[:, : self.size]
        actions = actions.tanh() * self.radius + self.middle if self.squash else actions.to(self.low.dtype)
        actions = torch.minimum(torch.maximum(actions.round() if self.whole else actions, self.low), self.high)
        return actions.to(self.dtype).reshape(self.shape)
