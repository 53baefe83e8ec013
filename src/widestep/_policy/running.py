"""Hands a network, or chance, to the kernels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.backends import choose_backend, load_native
from widestep._base.flattening import flattened
from widestep._base.inputs import finite_array
from widestep._base.threads import choose_threads
from widestep._native.engine import GROUP_SIZE, BoundPolicy
from widestep._policy.action_space import Actions, component_table
from widestep._policy.inputs import input_table, row_table
from widestep._policy.network import Network
from widestep._tasks.fields import Field, field_of

_FLOAT32 = np.dtype(np.float32)


def require_inputs(network: Network, observation_space: Space) -> None:
    if (size := spaces.flatdim(observation_space)) != network.inputs:
        raise ValueError(f"the policy takes {network.inputs} inputs, but {observation_space} flattens to {size}")


def recorded_field(actions: Actions, *, at_random: bool) -> Field:
    """A network's draws in a Box stay the floats that their log-probabilities belong to."""
    if actions.kind is spaces.Discrete:
        return Field(np.dtype(np.int64))
    floats = actions.is_box and (not at_random or actions.dtype == np.float16)
    return Field(_FLOAT32 if floats else actions.dtype, actions.shape)


def bind(network: Network | None, observation_space: Space | None, actions: Actions, threads: int) -> BoundPolicy:
    """With no observation space, a network reads rows of float32."""
    if network is None:
        parts, observation_bytes = row_table(0), 0
        components = component_table(actions, None, squash=False, at_random=True)
    else:
        components = component_table(actions, network.actions, squash=network.squash, at_random=False)
        if observation_space is None or (
            isinstance(observation_space, spaces.Box) and observation_space.dtype == _FLOAT32
        ):
            inputs = network.inputs if observation_space is None else observation_space.low.size
            parts, observation_bytes = row_table(inputs), inputs * _FLOAT32.itemsize
        else:
            record = field_of(observation_space)
            parts, observation_bytes = input_table(observation_space, record.dtype), record.nbytes
    return BoundPolicy(
        None if network is None else network.packed,
        parts,
        observation_bytes,
        components,
        recorded_field(actions, at_random=network is None),
        threads,
        choice_count=sum(actions.choices),
        binary=actions.kind is spaces.MultiBinary,
        whole=actions.is_whole,
    )


def input_rows(network: Network, observations: Any, space: Space | None = None) -> np.ndarray:
    """(N, inputs) float32, from members of the space if one is known, or else from N arrays of any shape."""
    own = network.observation_space
    if space is None and own is not None and _are_members(observations, own):
        space = own
    if space is not None:
        rows = flattened(space, observations)
    elif isinstance(observations, Mapping):
        raise TypeError("observations must be an array: flatten a dict as gymnasium.spaces.flatten does")
    else:
        rows = finite_array(observations, "observations", np.float32, copy=False)
    if rows.ndim < 2 or math.prod(rows.shape[1:]) != network.inputs:
        raise ValueError(f"observations has shape {rows.shape}, but the policy takes (N, {network.inputs})")
    return rows.reshape(len(rows), network.inputs)


def _are_members(observations: Any, space: Space) -> bool:
    """As against rows that the caller has flattened."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return isinstance(observations, Mapping | tuple)
    return np.shape(observations)[1:] == space.shape


def act_on_rows(
    network: Network, actions: Actions, rows: np.ndarray, mask: np.ndarray | None, key: int, call: int
) -> tuple[np.ndarray, np.ndarray]:
    bound = bind(network, None, actions, choose_threads() if len(rows) > GROUP_SIZE else 1)
    return bound.act(load_native("kernels", choose_backend()).TABLE_ADDRESS, rows, mask, key, call)
