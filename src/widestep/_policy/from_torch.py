"""Reads the arguments of an `MLPPolicy` from PyTorch's modules, and refuses whatever computes something else."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

from widestep._policy.network import LAYER_NORM_EPSILON

_ACTIVATIONS = {nn.Tanh: "tanh", nn.ReLU: "relu", nn.ELU: "elu", nn.SiLU: "silu", nn.GELU: "gelu"}
_KINDS = (nn.Sequential, nn.Linear, nn.LayerNorm, nn.Identity, nn.Flatten, nn.Dropout, *_ACTIVATIONS)
_COMPUTING = ("forward", "__call__", "_call_impl", "_wrapped_call_impl", "__iter__")  # what a call goes through
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")  # PyTorch has no public way to list them


def arguments_from_torch(sequential: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Those that the modules decide, and the `keywords`, which must agree with them."""
    if not isinstance(sequential, nn.Sequential | nn.Linear):
        raise TypeError(f"from_torch takes a torch.nn.Sequential, not {type(sequential).__name__}")
    doubts: list[str] = []
    if any(getattr(nn.modules.module, f"_global{hooks}", None) for hooks in _HOOKS):
        doubts.append("PyTorch has a forward hook for all modules")
    modules = list(_leaves(sequential, "the network", doubts))
    if doubts and not _computes_as_its_layers(sequential, modules):
        raise ValueError(f"{doubts[0]}, which changes its outputs, and which a policy cannot run")
    found: dict[str, Any] = {}
    if modules and isinstance(modules[-1], nn.Tanh):
        if keywords.get("log_std") is None:
            keywords.setdefault("deterministic", True)
        _agree(keywords, found, "squash", True, "ends with Tanh")
        modules.pop()
    layers, norms, activation = _read_layers(modules)
    if activation is not None:
        _agree(keywords, found, "activation", _ACTIVATIONS[activation], f"has {activation.__name__}")
    if any(norms):
        if keywords.get("layer_norm") is not None:
            raise ValueError("layer_norm is given, but the network has its own")
        found["layer_norm"] = norms
    return {name: _on_cpu(value) for name, value in keywords.items()} | found | {"layers": layers}


def _agree(keywords: dict[str, Any], found: dict[str, Any], name: str, value: Any, reason: str) -> None:
    if keywords.get(name, value) != value:
        raise ValueError(f"{name} is {keywords[name]!r}, but the network {reason}")
    found[name] = value


def _kind_of(module: Any) -> Any:
    return next((kind for kind in _KINDS if isinstance(module, kind)), None)


def _leaves(module: Any, place: str, doubts: list[str]) -> Iterator[nn.Module]:
    """The modules that compute something, in order. `doubts` gets whatever could make them compute more."""
    kind = _kind_of(module)
    name = f"{place} is {type(module).__name__}"
    if kind is None:
        takes = ", ".join(kind.__name__ for kind in _KINDS)
        raise ValueError(f"{name}, but from_torch takes only {takes}")
    for method in _COMPUTING:
        if method in vars(module) or getattr(type(module), method, None) is not getattr(kind, method, None):
            doubts.append(f"{name} with its own {method}")
    if any(getattr(module, hooks) for hooks in _HOOKS):
        doubts.append(f"{name} with a forward hook")
    if unlike := _unusual_setting(module):
        raise ValueError(f"{name} {unlike}")
    if kind is nn.Sequential:
        for index, child in enumerate(module):
            yield from _leaves(child, f"module {index}" if place == "the network" else f"{place}.{index}", doubts)
    elif kind not in (nn.Identity, nn.Flatten, nn.Dropout):
        yield module


@torch.no_grad()
def _computes_as_its_layers(network: nn.Module, modules: list[nn.Module]) -> bool:
    """On inputs of many sizes. The call also lets a hook such as `weight_norm`'s bring its weights up to date."""
    weight = getattr(modules[0], "weight", None) if modules else None
    if weight is None or nn.parameter.is_lazy(weight):
        return False
    sizes = torch.logspace(-3, 4, 512)[:, None]
    expected = (sizes * torch.randn(512, weight.shape[-1], generator=torch.Generator().manual_seed(0))).to(weight)
    try:
        outputs = network(expected.clone())
        for module in modules:
            expected = _kind_of(module).forward(module, expected)
        return torch.equal(outputs, expected)
    except Exception:  # it is the user's code, and takes other inputs or gives other outputs
        return False


def _unusual_setting(module: nn.Module) -> str | None:
    if isinstance(module, nn.ELU) and module.alpha != 1:
        return f"with alpha={module.alpha}, but a policy's has 1"
    if isinstance(module, nn.GELU) and module.approximate != "none":
        return f"with approximate={module.approximate!r}, but a policy's is exact"
    if isinstance(module, nn.Dropout) and module.training and module.p:
        return "in training mode; call eval() first"
    if isinstance(module, nn.Flatten) and (module.start_dim, module.end_dim) != (1, -1):
        return "of other dimensions than all but the first"
    if isinstance(module, nn.LayerNorm) and (len(module.normalized_shape) != 1 or module.eps <= 0):
        return "over several dimensions, or with no eps"
    if parametrize.is_parametrized(module) and not _keeps_its_weights(module):
        return "with a parametrization that changes on every call; call eval() first"
    return None


def _keeps_its_weights(module: Any) -> bool:
    """Tried on the same buffers as the caller's next call will find: a spectral norm moves them in training mode."""
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    with torch.no_grad():
        kept = all(torch.equal(getattr(module, name), getattr(module, name)) for name in module.parametrizations)
        for buffer, before in buffers:
            if not torch.equal(buffer, before):
                kept = False
                buffer.copy_(before)
    return kept


def _read_layers(modules: list[nn.Module]) -> tuple[list[Any], list[Any], Any]:
    """A hidden layer is a Linear, perhaps a LayerNorm, and an activation."""
    layers: list[tuple[np.ndarray, np.ndarray]] = []
    norms: list[tuple[np.ndarray, np.ndarray] | None] = []
    activation, previous = None, None
    for module in modules:
        kind = _kind_of(module)
        follows_linear = previous is nn.Linear
        if isinstance(module, nn.Linear) and previous not in (nn.Linear, nn.LayerNorm):
            weight = _array(module.weight)
            layers.append((weight, _array(module.bias, np.zeros(len(weight)))))
            norms.append(None)
        elif isinstance(module, nn.LayerNorm) and follows_linear:
            size, scale = module.normalized_shape[0], math.sqrt(LAYER_NORM_EPSILON / module.eps)
            layers[-1] = layers[-1][0] * scale, layers[-1][1] * scale  # which gives its eps the effect of ours
            norms[-1] = _array(module.weight, np.ones(size)), _array(module.bias, np.zeros(size))
        elif kind in _ACTIVATIONS and (follows_linear or previous is nn.LayerNorm):
            if activation not in (None, kind):
                raise ValueError(f"the network has {activation.__name__} and {kind.__name__}, but must have one kind")
            activation = kind
        else:
            place = f"after {previous.__name__}" if previous else "first"
            raise ValueError(
                f"the network has {kind.__name__} {place}, but a hidden layer must be Linear, any LayerNorm, "
                "and an activation"
            )
        previous = kind
    if previous is not nn.Linear:
        raise ValueError("the network must end with a Linear layer, or with that and Tanh")
    return layers, norms[:-1], activation


def _array(tensor: Any, default: Any = None) -> np.ndarray:
    if tensor is None:
        return default
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_complex():
        raise ValueError("the network has a layer whose weights are not real numbers yet")
    return tensor.detach().cpu().double().numpy()


def _on_cpu(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_on_cpu(item) for item in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value
