"""Reads the arguments of an `MLPPolicy` from a PyTorch network, and refuses one that a policy cannot reproduce."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

from widestep._policy.frozen_mlp import LAYER_NORM_EPSILON, ArrayPair

_ACTIVATIONS: dict[type[nn.Module], str] = {
    nn.Tanh: "tanh",
    nn.ReLU: "relu",
    nn.ELU: "elu",
    nn.SiLU: "silu",
    nn.GELU: "gelu",
}
_SUPPORTED_MODULES = (nn.Sequential, nn.Linear, nn.LayerNorm, nn.Identity, nn.Flatten, nn.Dropout, *_ACTIVATIONS)
# Calling a module goes through these methods, so overriding any of them can change its outputs.
_CALL_METHODS = ("forward", "__call__", "_call_impl", "_wrapped_call_impl", "__iter__")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")  # PyTorch has no public way to list hooks.


def arguments_from_torch(sequential: nn.Module, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that the network determines, together with the `keywords`, which must agree with them."""
    if not isinstance(sequential, nn.Sequential | nn.Linear):
        raise TypeError(f"from_torch takes a torch.nn.Sequential, not {type(sequential).__name__}")
    doubts: list[str] = []
    if any(getattr(nn.modules.module, f"_global{hooks}", None) for hooks in _HOOKS):
        doubts.append("PyTorch has a forward hook for all modules")
    modules = list(_leaf_modules(sequential, "the network", doubts))
    if doubts and not _matches_plain_layers(sequential, modules):
        raise ValueError(f"{doubts[0]}, which changes its outputs, and which a policy cannot run")
    found: dict[str, Any] = {}
    if modules and isinstance(modules[-1], nn.Tanh):
        if keywords.get("log_std") is None:
            keywords.setdefault("deterministic", True)
        _set_argument(keywords, found, "squash", True, "ends with Tanh")
        modules.pop()
    layers, norms, activation = _read_layers(modules)
    if activation is not None:
        _set_argument(keywords, found, "activation", _ACTIVATIONS[activation], f"has {activation.__name__}")
    if any(norms):
        if keywords.get("layer_norm") is not None:
            raise ValueError("layer_norm is given, but the network has its own")
        found["layer_norm"] = norms
    return {name: _on_cpu(value) for name, value in keywords.items()} | found | {"layers": layers}


def _set_argument(keywords: dict[str, Any], found: dict[str, Any], name: str, value: str | bool, reason: str) -> None:
    """Record an argument that the network determines, or raise ValueError if a keyword gives it another value."""
    if keywords.get(name, value) != value:
        raise ValueError(f"{name} is {keywords[name]!r}, but the network {reason}")
    found[name] = value


def _kind_of(module: nn.Module) -> type[nn.Module] | None:
    """Return the supported class of which the module is an instance, or None."""
    return next((kind for kind in _SUPPORTED_MODULES if isinstance(module, kind)), None)


def _leaf_modules(module: nn.Module, place: str, doubts: list[str]) -> Iterator[nn.Module]:
    """Yield the modules that compute something, in order, or raise ValueError for one that is not supported.

    `place` names the module in messages. A description of each hook and overridden method is appended to `doubts`,
    because those may or may not change the outputs.
    """
    kind = _kind_of(module)
    name = f"{place} is {type(module).__name__}"
    if kind is None:
        supported = ", ".join(kind.__name__ for kind in _SUPPORTED_MODULES)
        raise ValueError(f"{name}, but from_torch takes only {supported}")
    for method in _CALL_METHODS:
        if method in vars(module) or getattr(type(module), method, None) is not getattr(kind, method, None):
            doubts.append(f"{name} with its own {method}")
    if any(getattr(module, hooks) for hooks in _HOOKS):
        doubts.append(f"{name} with a forward hook")
    if problem := _unsupported_setting(module):
        raise ValueError(f"{name} {problem}")
    if isinstance(module, nn.Sequential):
        for index, child in enumerate(module):
            yield from _leaf_modules(child, f"module {index}" if place == "the network" else f"{place}.{index}", doubts)
    elif kind not in (nn.Identity, nn.Flatten, nn.Dropout):
        yield module


@torch.no_grad()
def _matches_plain_layers(network: nn.Module, modules: list[nn.Module]) -> bool:
    """Return True if the network's outputs equal those of its plain layers, on inputs of many magnitudes.

    Calling the network also lets a hook, such as that of `weight_norm`, bring its weights up to date.
    """
    weight = getattr(modules[0], "weight", None) if modules else None
    if weight is None or nn.parameter.is_lazy(weight):
        return False
    magnitudes = torch.logspace(-3, 4, 512)[:, None]
    expected = (magnitudes * torch.randn(512, weight.shape[-1], generator=torch.Generator().manual_seed(0))).to(weight)
    try:
        outputs = network(expected.clone())
        for module in modules:
            kind = _kind_of(module)
            assert kind is not None
            expected = kind.forward(module, expected)
        return torch.equal(outputs, expected)
    except Exception:  # The user's code may take other inputs, or return something other than a tensor.
        return False


def _unsupported_setting(module: nn.Module) -> str | None:
    """Describe a setting of the module that a policy cannot reproduce, or return None if there is none."""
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
    if parametrize.is_parametrized(module) and not _has_stable_weights(module):
        return "with a parametrization that changes on every call; call eval() first"
    return None


def _has_stable_weights(module: Any) -> bool:
    """Return True if a parametrized module gives the same weights each time that they are read.

    Reading them can change the module's buffers, as a spectral norm does in training mode, so those are restored.
    """
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    with torch.no_grad():
        kept = all(torch.equal(getattr(module, name), getattr(module, name)) for name in module.parametrizations)
        for buffer, before in buffers:
            if not torch.equal(buffer, before):
                kept = False
                buffer.copy_(before)
    return kept


def _read_layers(modules: list[nn.Module]) -> tuple[list[ArrayPair], list[ArrayPair | None], type[nn.Module] | None]:
    """Return each layer's (W, b), each hidden layer's LayerNorm parameters or None, and the activation's class.

    A hidden layer must be a Linear, an optional LayerNorm, and an activation.
    """
    layers: list[ArrayPair] = []
    norms: list[ArrayPair | None] = []
    activation: type[nn.Module] | None = None
    previous: type[nn.Module] | None = None
    for module in modules:
        kind = _kind_of(module)
        assert kind is not None
        follows_linear = previous is nn.Linear
        if isinstance(module, nn.Linear) and previous not in (nn.Linear, nn.LayerNorm):
            weight = _as_numpy(module.weight)
            layers.append((weight, np.zeros(len(weight)) if module.bias is None else _as_numpy(module.bias)))
            norms.append(None)
        elif isinstance(module, nn.LayerNorm) and follows_linear:
            # The kernels have a fixed epsilon. Scaling the layer before makes it act as the module's own does.
            size, scale = module.normalized_shape[0], math.sqrt(LAYER_NORM_EPSILON / module.eps)
            layers[-1] = layers[-1][0] * scale, layers[-1][1] * scale
            norms[-1] = (
                np.ones(size) if module.weight is None else _as_numpy(module.weight),
                np.zeros(size) if module.bias is None else _as_numpy(module.bias),
            )
        elif kind in _ACTIVATIONS and (follows_linear or previous is nn.LayerNorm):
            if activation is not None and activation is not kind:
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


def _as_numpy(tensor: torch.Tensor) -> np.ndarray:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_complex():
        raise ValueError("the network has a layer whose weights are not real numbers yet")
    return tensor.detach().cpu().double().numpy()


def _on_cpu(value: Any) -> Any:
    """Return a keyword's value with any tensors in it moved to the CPU."""
    if isinstance(value, tuple | list):
        return [_on_cpu(item) for item in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value
