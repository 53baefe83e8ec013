"""Builds a PyTorch module that computes a policy's deterministic actions, using only operations that ONNX has.

Users can pickle the result, so the classes here must keep their names and their attributes.
"""

import math
from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from widestep._base.space_trees import children, is_nested
from widestep._policy.action_space import ActionSpec
from widestep._policy.frozen_mlp import LAYER_NORM_EPSILON, FrozenMLP

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}


def torch_module(mlp: FrozenMLP) -> nn.Sequential:
    """Return a module in eval mode with three children, which are named inputs, network and actions."""
    if mlp.population:
        raise ValueError("to_torch takes one network, but this is a population: pick a member with policy[i]")
    spec = mlp.direct_call_spec
    parts: dict[str, nn.Module] = {
        "inputs": Inputs(mlp),
        "network": _layers(mlp),
        "actions": BoxActions(spec, mlp) if spec.is_box else BestChoices(spec),
    }
    return nn.Sequential(OrderedDict(parts)).eval()


def _layers(mlp: FrozenMLP) -> nn.Sequential:
    modules: list[nn.Module] = []
    for index, (weight, bias) in enumerate(mlp.layers):
        # The meta device skips random initialization, which would advance the caller's random number generator.
        modules.append(_with_parameters(nn.Linear(weight.shape[1], len(weight), device="meta"), weight, bias))
        if index < len(mlp.layer_norm):
            if norm := mlp.layer_norm[index]:
                modules.append(_with_parameters(nn.LayerNorm(len(bias), LAYER_NORM_EPSILON), *norm))
            modules.append(_ACTIVATIONS[mlp.activation]())
    return nn.Sequential(*modules)


def _with_parameters(module: nn.Module, weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    module.weight, module.bias = nn.Parameter(torch.tensor(weight)), nn.Parameter(torch.tensor(bias))
    return module


class Inputs(nn.Module):
    """A module that flattens a batch of observations and normalizes it."""

    mean: Tensor
    std: Tensor

    def __init__(self, mlp: FrozenMLP) -> None:
        super().__init__()
        self.space, self.limit = mlp.observation_space, mlp.input_limit
        mean, std = mlp.normalize or (np.float32(0), np.float32(1))
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("std", torch.tensor(std))

    def forward(self, observations: Any) -> Tensor:
        rows = (_flattened(self.space, observations).to(self.mean.dtype) - self.mean) / self.std
        return rows.clamp(-self.limit, self.limit) if math.isfinite(self.limit) else rows


def _flattened(space: Space | None, observations: Any) -> Tensor:
    """Flatten each observation as `gymnasium.spaces.flatten` does, unless the caller has already done so."""
    if space is not None and is_nested(space) and not isinstance(observations, Tensor):
        return torch.cat([_flattened(child, observations[key]).float() for key, child in children(space).items()], 1)
    rows = observations.unsqueeze(-1).flatten(1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete) or observations.shape[1:] != space.shape:
        return rows
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    ranges = [(start, start + count) for start, count in zip(np.ravel(space.start).tolist(), counts, strict=True)]
    one_hots = [rows[:, k : k + 1] == torch.arange(*ends, device=rows.device) for k, ends in enumerate(ranges)]
    return torch.cat(one_hots, 1)


def _torch_dtype(dtype: np.dtype) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


class BestChoices(nn.Module):
    """A module that picks the choice with the largest logit for each component. Of equal logits, the first wins."""

    start: Tensor

    def __init__(self, spec: ActionSpec) -> None:
        super().__init__()
        self.choices, self.binary = spec.choices, spec.kind is spaces.MultiBinary
        self.shape, self.dtype = [-1, *spec.shape], _torch_dtype(spec.dtype)
        self.register_buffer("start", torch.tensor(np.array(spec.low, np.int64)))

    def forward(self, logits: Tensor) -> Tensor:
        if self.binary:
            return (logits > 0).to(self.dtype).reshape(self.shape)
        chosen = torch.stack([part.argmax(1) for part in torch.split(logits, self.choices, 1)], 1)
        return (chosen + self.start).to(self.dtype).reshape(self.shape)


class BoxActions(nn.Module):
    """A module that takes the means, squashes them if the policy does, and rounds and clips them into the space."""

    low: Tensor
    high: Tensor
    middle: Tensor
    radius: Tensor

    def __init__(self, spec: ActionSpec, mlp: FrozenMLP) -> None:
        super().__init__()
        self.size, self.squash, self.whole = spec.size, mlp.squash, spec.is_integer
        self.shape, self.dtype = [-1, *spec.shape], _torch_dtype(spec.dtype)
        low, high = spec.limits()
        middle, radius = ((high + low) / 2, (high - low) / 2) if mlp.squash and mlp.action_spec else (0, 1)
        buffer_dtype = torch.float32 if spec.dtype.kind == "f" and spec.dtype.itemsize <= 4 else torch.float64
        for name, values in {"low": low, "high": high, "middle": middle, "radius": radius}.items():
            self.register_buffer(name, torch.tensor(values, dtype=buffer_dtype))

    def forward(self, outputs: Tensor) -> Tensor:
        actions = outputs[:, : self.size]
        actions = actions.tanh() * self.radius + self.middle if self.squash else actions.to(self.low.dtype)
        actions = torch.minimum(torch.maximum(actions.round() if self.whole else actions, self.low), self.high)
        return actions.to(self.dtype).reshape(self.shape)
