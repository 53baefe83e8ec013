"""Checks the arguments of an `MLPPolicy`, and copies its arrays."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from widestep._base.errors import suggestion
from widestep._base.inputs import boolean, finite_array, finite_number, first_entry
from widestep._policy.action_space import ActionSpec
from widestep._policy.frozen_mlp import ACTIVATIONS, ArrayPair, FrozenMLP, LogStd

_MAX_LOG_STD = 80.0  # The exponential of a value not much larger overflows a float32.

_WeightAndBias = tuple[ArrayLike, ArrayLike]


def checked_mlp(
    layers: Iterable[_WeightAndBias],
    activation: str,
    log_std: ArrayLike | str | None,
    deterministic: bool,
    *,
    action_space: Space | None = None,
    normalize: Sequence[ArrayLike | None] | None = None,
    layer_norm: Iterable[_WeightAndBias | None] | None = None,
    epsilon: float = 0.0,
    squash: bool = False,
) -> FrozenMLP:
    """Return a frozen MLP for the arguments of `MLPPolicy`. They come from a user or a file, so none is trusted."""
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(f"activation is {activation!r}; {suggestion(activation, ACTIVATIONS)}")
    if action_space is not None and not isinstance(action_space, Space):
        raise TypeError(f"action_space must be a Gymnasium space, not {type(action_space).__name__}")
    if not 0 <= (epsilon := finite_number(epsilon, "epsilon")) <= 1:
        raise ValueError(f"epsilon is {epsilon}, but must be from 0 to 1")
    weights = _checked_layers(layers)
    mean_and_std, input_limit = _checked_normalize(normalize, weights[0][0])
    mlp = FrozenMLP(
        layers=weights,
        activation=activation,
        log_std=_checked_log_std(log_std, weights[-1][1].shape),
        deterministic=boolean(deterministic, "deterministic"),
        action_spec=None if action_space is None else ActionSpec.from_space(action_space),
        normalize=mean_and_std,
        input_limit=input_limit,
        layer_norm=_checked_layer_norm(layer_norm, [bias.shape for _, bias in weights[:-1]]),
        epsilon=epsilon,
        squash=boolean(squash, "squash"),
    )
    if mlp.action_spec is not None or mlp.squash:
        mlp.require_outputs_match(mlp.direct_call_spec)
    if mlp.action_spec is not None:
        mlp.require_bounds_for_epsilon(mlp.action_spec)
        if mlp.squash and not mlp.action_spec.is_bounded:
            raise ValueError(f"squash=True needs an action_space with bounds to scale to, not {action_space}")
    return mlp


def _checked_layers(layers: Iterable[_WeightAndBias]) -> list[ArrayPair]:
    """Return float32 copies of the layers, after checking that each one takes the outputs of the one before."""
    try:
        pairs = [(weight, bias) for weight, bias in layers]
    except (TypeError, ValueError):
        raise TypeError("layers must be a list of (W, b) pairs") from None
    if not pairs:
        raise ValueError("layers is empty, but a policy needs at least one")
    checked: list[ArrayPair] = []
    for index, (weight, bias) in enumerate(pairs):
        name = f"layer {index}'s W"
        weight = finite_array(weight, name, np.float32)
        if weight.ndim not in (2, 3) or not weight.size:
            raise ValueError(f"{name} has shape {weight.shape}, but must have (out, in) or (P, out, in)")
        if checked and (*weight.shape[:-2], weight.shape[-1]) != checked[-1][1].shape:
            raise ValueError(f"{name} has shape {weight.shape}, which cannot follow {checked[-1][0].shape}")
        checked.append((weight, finite_array(bias, f"layer {index}'s b", np.float32, shapes=[weight.shape[:-1]])))
    return checked


def _checked_log_std(log_std: ArrayLike | str | None, bias_shape: tuple[int, ...]) -> LogStd:
    """Return None, "outputs", or an array that has a value for each output, and perhaps for each member."""
    outputs = bias_shape[-1]
    if isinstance(log_std, str):
        if log_std != "outputs":
            raise ValueError(f"log_std is {log_std!r}, but must be numbers or 'outputs'")
        if outputs % 2:
            raise ValueError(f"log_std='outputs' needs a log_std for each mean, but there are {outputs} outputs")
        return "outputs"
    if log_std is None:
        return None
    shapes = list(dict.fromkeys([(), (outputs,), (1, outputs), bias_shape]))
    values = finite_array(log_std, "log_std", np.float32, shapes=shapes)
    if (too_large := values > _MAX_LOG_STD).any():
        raise ValueError(f"{first_entry('log_std', values, too_large)}, but can be at most {_MAX_LOG_STD:g}")
    return values if values.shape == bias_shape else np.full(outputs, values.reshape(-1))


def _checked_normalize(
    normalize: Sequence[ArrayLike | None] | None, first_weight: np.ndarray
) -> tuple[ArrayPair | None, float]:
    """Return the inputs' means and standard deviations, or None, and the limit to which inputs are clipped."""
    if normalize is None:
        return None, math.inf
    try:
        mean, std, clip = (*normalize, None) if len(normalize) == 2 else normalize
    except (TypeError, ValueError):
        raise TypeError("normalize must be (mean, std) or (mean, std, clip)") from None
    mean = _per_input(mean, "normalize's mean", first_weight)
    std = _per_input(std, "normalize's std", first_weight)
    if std.min() <= 0:
        raise ValueError(f"normalize's {first_entry('std', std, std <= 0)}, but must be above 0")
    if clip is None or (isinstance(clip, float | np.floating) and clip == math.inf):
        return (mean, std), math.inf
    if (limit := finite_number(clip, "normalize's clip")) <= 0:
        raise ValueError(f"normalize's clip is {limit}, but must be above 0")
    return (mean, std), limit


def _per_input(values: ArrayLike | None, name: str, first_weight: np.ndarray) -> np.ndarray:
    """Return a value for each input, given a number, an array shaped like an observation, or a row for each member."""
    array, inputs = finite_array(values, name, np.float32), first_weight.shape[-1]
    if array.shape == (*first_weight.shape[:-2], inputs):
        return array
    if array.ndim and array.size != inputs:
        raise ValueError(f"{name} has shape {array.shape}, but the policy has {inputs} inputs")
    return np.full(inputs, array.reshape(-1))


def _checked_layer_norm(
    layer_norm: Iterable[_WeightAndBias | None] | None, bias_shapes: list[tuple[int, ...]]
) -> list[ArrayPair | None]:
    """Return a (weight, bias), or None, for each hidden layer. The members of a population may share them."""
    if layer_norm is None:
        return [None] * len(bias_shapes)
    try:
        pairs = [None if pair is None else dict(zip(("weight", "bias"), pair, strict=True)) for pair in layer_norm]
    except (TypeError, ValueError):
        raise TypeError("layer_norm must be a list of (weight, bias) pairs") from None
    if len(pairs) != len(bias_shapes):
        raise ValueError(f"layer_norm has length {len(pairs)}, but there are {len(bias_shapes)} hidden layers")

    def checked(pair: dict[str, ArrayLike], part: str, index: int) -> np.ndarray:
        shapes = list(dict.fromkeys([bias_shapes[index][-1:], bias_shapes[index]]))
        return finite_array(pair[part], f"layer_norm {index}'s {part}", np.float32, shapes=shapes)

    return [
        None if pair is None else (checked(pair, "weight", index), checked(pair, "bias", index))
        for index, pair in enumerate(pairs)
    ]
