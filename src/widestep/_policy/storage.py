"""Converts a frozen MLP to and from the JSON header and named arrays that files and pickles hold."""

import copyreg
import dataclasses
import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays, require_readable_version
from widestep._base.inputs import boolean
from widestep._base.stored_spaces import store_space, stored_space
from widestep._policy.arguments import checked_mlp
from widestep._policy.frozen_mlp import FrozenMLP

FORMAT_VERSION = 2


def mlp_to_parts(mlp: FrozenMLP) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays, which are not copies."""
    arrays: Arrays = {"log_std": mlp.log_std} if isinstance(mlp.log_std, np.ndarray) else {}
    for index, (weight, bias) in enumerate(mlp.layers):
        arrays |= {f"weight.{index}": weight, f"bias.{index}": bias}
    for index, pair in enumerate(mlp.layer_norm):
        if pair:
            arrays |= {f"norm_weight.{index}": pair[0], f"norm_bias.{index}": pair[1]}
    if mlp.normalize:
        arrays |= {"input_mean": mlp.normalize[0], "input_std": mlp.normalize[1]}
    spec, observations = mlp.action_spec, mlp.observation_space
    header = {
        "depth": len(mlp.layers),
        "activation": mlp.activation,
        "deterministic": mlp.deterministic,
        "log_std": "stored" if isinstance(mlp.log_std, np.ndarray) else mlp.log_std,
        "normalize": mlp.normalize is not None,
        "input_limit": mlp.input_limit if math.isfinite(mlp.input_limit) else None,
        "layer_norm": [pair is not None for pair in mlp.layer_norm],
        "epsilon": mlp.epsilon,
        "squash": mlp.squash,
        "action_space": None if spec is None else store_space(spec.to_space(), "action_space", arrays),
        "bounded": None if spec is None else np.isfinite([spec.low, spec.high]).tolist(),
        "observation_space": None if observations is None else store_space(observations, "observation_space", arrays),
    }
    return header, arrays


def mlp_from_parts(header: dict[str, Any], arrays: Arrays) -> FrozenMLP:
    """Rebuild a frozen MLP from any format version. Everything is checked again, since a file may be damaged."""
    layers = [(arrays[f"weight.{index}"], arrays[f"bias.{index}"]) for index in range(header["depth"])]
    if "gaussian" in header:  # Only format version 1 has this key.
        log_std = arrays["log_std"] if header["gaussian"] else None
        return checked_mlp(layers, header["activation"], log_std, header["deterministic"])
    action_space = _optional_space(header, "action_space", arrays)
    if isinstance(action_space, spaces.Box):
        # A Box of integers has finite `low` and `high` even where it is unbounded, so the flags are stored too.
        bounded = np.array(header["bounded"], np.bool_).reshape(2, *action_space.shape)
        action_space.bounded_below, action_space.bounded_above = bounded
    normalizes = boolean(header["normalize"], "normalize")
    mlp = checked_mlp(
        layers,
        header["activation"],
        arrays["log_std"] if header["log_std"] == "stored" else header["log_std"],
        header["deterministic"],
        action_space=action_space,
        normalize=(arrays["input_mean"], arrays["input_std"], header["input_limit"]) if normalizes else None,
        layer_norm=[
            (arrays[f"norm_weight.{index}"], arrays[f"norm_bias.{index}"]) if present else None
            for index, present in enumerate(header["layer_norm"])
        ],
        epsilon=header["epsilon"],
        squash=header["squash"],
    )
    return dataclasses.replace(mlp, observation_space=_optional_space(header, "observation_space", arrays))


def _optional_space(header: dict[str, Any], name: str, arrays: Arrays) -> Space | None:
    return None if header[name] is None else stored_space(header[name], name, arrays)


def unpickle_network(version: int, header: dict[str, Any], arrays: Arrays) -> FrozenMLP:
    """Rebuild a pickled frozen MLP. Pickles refer to this function by its module and name."""
    require_readable_version("policy", version, FORMAT_VERSION)
    return mlp_from_parts(header, arrays)


# A frozen MLP is pickled in the versioned file format, so that its class and attributes are free to change.
copyreg.pickle(FrozenMLP, lambda mlp: (unpickle_network, (FORMAT_VERSION, *mlp_to_parts(mlp))))
