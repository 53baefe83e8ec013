"""A network as a header and named arrays."""

import copyreg
import dataclasses
import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays, require_readable_version
from widestep._base.inputs import boolean
from widestep._base.stored_spaces import store_space, stored_space
from widestep._policy.arguments import checked_network
from widestep._policy.network import Network

FORMAT_VERSION = 2


def network_parts(network: Network) -> tuple[dict[str, Any], Arrays]:
    arrays: Arrays = {"log_std": network.log_std} if isinstance(network.log_std, np.ndarray) else {}
    for index, (weight, bias) in enumerate(network.layers):
        arrays |= {f"weight.{index}": weight, f"bias.{index}": bias}
    for index, pair in enumerate(network.layer_norm):
        if pair:
            arrays |= {f"norm_weight.{index}": pair[0], f"norm_bias.{index}": pair[1]}
    if network.normalize:
        arrays |= {"input_mean": network.normalize[0], "input_std": network.normalize[1]}
    actions, observations = network.actions, network.observation_space
    header = {
        "depth": len(network.layers),
        "activation": network.activation,
        "deterministic": network.deterministic,
        "log_std": "stored" if isinstance(network.log_std, np.ndarray) else network.log_std,
        "normalize": network.normalize is not None,
        "input_limit": network.input_limit if math.isfinite(network.input_limit) else None,
        "layer_norm": [pair is not None for pair in network.layer_norm],
        "epsilon": network.epsilon,
        "squash": network.squash,
        "action_space": None if actions is None else store_space(actions.space(), "action_space", arrays),
        "bounded": None if actions is None else np.isfinite([actions.low, actions.high]).tolist(),
        "observation_space": None if observations is None else store_space(observations, "observation_space", arrays),
    }
    return header, arrays


def network_from_parts(header: dict[str, Any], arrays: Arrays) -> Network:
    layers = [(arrays[f"weight.{index}"], arrays[f"bias.{index}"]) for index in range(header["depth"])]
    if "gaussian" in header:  # format 1
        log_std = arrays["log_std"] if header["gaussian"] else None
        return checked_network(layers, header["activation"], log_std, header["deterministic"])
    action_space: Any = _space(header, "action_space", arrays)
    if isinstance(action_space, spaces.Box):  # one of whole numbers has finite bounds even where it is unbounded
        bounded = np.array(header["bounded"], np.bool_).reshape(2, *action_space.shape)
        action_space.bounded_below, action_space.bounded_above = bounded
    normalizes = boolean(header["normalize"], "normalize")
    network = checked_network(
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
    return dataclasses.replace(network, observation_space=_space(header, "observation_space", arrays))


def _space(header: dict[str, Any], name: str, arrays: Arrays) -> Space | None:
    return None if header[name] is None else stored_space(header[name], name, arrays)


def unpickle_network(version: int, header: dict[str, Any], arrays: Arrays) -> Network:
    """Pickles name this function."""
    require_readable_version("policy", version, FORMAT_VERSION)
    return network_from_parts(header, arrays)


copyreg.pickle(Network, lambda network: (unpickle_network, (FORMAT_VERSION, *network_parts(network))))
