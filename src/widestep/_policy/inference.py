"""Passes an MLP policy, or the random policy, to the kernels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from widestep._base.backends import choose_backend, load_native
from widestep._base.flattening import flattened
from widestep._base.inputs import finite_array
from widestep._base.space_trees import is_nested
from widestep._base.threads import choose_threads
from widestep._native.policies import BoundPolicy
from widestep._native.task_table import GROUP_SIZE
from widestep._policy.action_space import ActionSpec
from widestep._policy.frozen_mlp import FrozenMLP
from widestep._policy.kernel_tables import component_table, flat_input_table, input_table
from widestep._tasks.fields import Field, field_of

_FLOAT32 = np.dtype(np.float32)


def action_field(spec: ActionSpec, *, random_policy: bool) -> Field:
    """Return the dtype and shape in which the kernels record one action.

    A network's samples for a `Box` stay float32, because their log-probabilities belong to those exact values.
    """
    if spec.kind is spaces.Discrete:
        return Field(np.dtype(np.int64))
    as_float32 = spec.is_box and (not random_policy or spec.dtype == np.float16)
    return Field(_FLOAT32 if as_float32 else spec.dtype, spec.shape)


def bind(mlp: FrozenMLP | None, observation_space: Space | None, spec: ActionSpec, threads: int) -> BoundPolicy:
    """Return the compiled object that runs an MLP, or for None the random policy, in the given spaces.

    Without an observation space, the MLP reads flat rows of float32.
    """
    if mlp is None:
        input_parts, observation_bytes = flat_input_table(0), 0
        components = component_table(spec, None, squash=False, random_policy=True)
    else:
        components = component_table(spec, mlp.action_spec, squash=mlp.squash, random_policy=False)
        if observation_space is None or (
            isinstance(observation_space, spaces.Box) and observation_space.dtype == _FLOAT32
        ):
            inputs = mlp.inputs if observation_space is None else observation_space.low.size
            input_parts, observation_bytes = flat_input_table(inputs), inputs * _FLOAT32.itemsize
        else:
            record = field_of(observation_space)
            input_parts, observation_bytes = input_table(mlp.seen_part(observation_space), record.dtype), record.nbytes
    return BoundPolicy(
        None if mlp is None else mlp.packed,
        input_parts,
        observation_bytes,
        components,
        action_field(spec, random_policy=mlp is None),
        threads,
        choice_count=spec.mask_size,
        binary=spec.kind is spaces.MultiBinary,
        whole_actions=spec.is_integer,
    )


def input_rows(mlp: FrozenMLP, observations: Any, space: Space | None = None) -> NDArray[np.float32]:
    """Return a batch of observations with shape (N, inputs).

    The observations are members of `space`, if that is given. Otherwise they are members of the MLP's own observation
    space, or N arrays of any shape.
    """
    if space is None and mlp.observation_space is not None and _are_unflattened(observations, mlp.observation_space):
        space = mlp.observation_space
    if space is not None:
        space = mlp.seen_part(space)
        if isinstance(mlp.observation_space, spaces.Dict) and isinstance(space, spaces.Dict):
            observations = _own_entries(observations, space)
        rows = flattened(space, observations)
    elif isinstance(observations, Mapping):
        raise TypeError("observations must be an array: flatten a dict as gymnasium.spaces.flatten does")
    else:
        rows = finite_array(observations, "observations", np.float32, copy=False)
    if rows.ndim < 2 or math.prod(rows.shape[1:]) != mlp.inputs:
        raise ValueError(f"observations has shape {rows.shape}, but the policy takes (N, {mlp.inputs})")
    return rows.reshape(len(rows), mlp.inputs)


def _own_entries(observations: Any, space: spaces.Dict) -> Any:
    """Leave out of a dict the entries that only a critic saw. Anything else is left for `flattened` to refuse."""
    has_more = isinstance(observations, Mapping) and observations.keys() > space.spaces.keys()
    return {key: observations[key] for key in space} if has_more else observations


def _are_unflattened(observations: Any, space: Space) -> bool:
    """Return True if the observations have the form of the space's members, and are not yet flattened."""
    if is_nested(space):
        return isinstance(observations, Mapping | tuple)
    return np.shape(observations)[1:] == space.shape


def act_on_rows(
    mlp: FrozenMLP, spec: ActionSpec, rows: NDArray[np.float32], mask: NDArray[np.bool_] | None, key: int, call: int
) -> tuple[np.ndarray, NDArray[np.float32]]:
    """Return the actions for (N, inputs) rows, and their log-probabilities.

    The Philox `key` and the number of the `call` together select the random numbers.
    """
    bound = bind(mlp, None, spec, choose_threads() if len(rows) > GROUP_SIZE else 1)
    return bound.act(load_native("kernels", choose_backend()).TABLE_ADDRESS, rows, mask, key, call)
