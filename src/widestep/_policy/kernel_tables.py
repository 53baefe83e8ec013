"""Builds the tables that tell the kernels how to read a policy's observations and how to produce its actions."""

import functools
from collections.abc import Iterator

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from widestep._base.space_trees import KeyPath, leaf_spaces
from widestep._native.policies import DTYPE_CODES
from widestep._policy.action_space import ActionSpec

_MAX_FLOAT32_INTEGER = 2**24  # Up to here, a float32 holds every integer.

# These are the members of InputPart in cext/nn/inference/policy.pxd: offset, dtype, count, one_hot and start.
_InputPart = tuple[int, int, int, int, int]


def input_table(space: Space, record: np.dtype) -> NDArray[np.int64]:
    """Return where a network's inputs lie in a stored observation, whose dtype is `record` (see `field_of`).

    Each row is an InputPart. The rows are in the order of `gymnasium.spaces.flatten`.
    """
    leaves = leaf_spaces(space)
    parts = [part for path, leaf in leaves.items() for part in _input_parts(leaf, *_locate(record, path))]
    return np.array(parts, np.int64).reshape(-1, 5)


@functools.lru_cache(maxsize=64)
def flat_input_table(inputs: int) -> NDArray[np.int64]:
    """Return the input table for observations that are already flat rows of float32."""
    return np.array([(0, DTYPE_CODES[np.dtype(np.float32)], inputs, 0, 0)], np.int64)


def _locate(record: np.dtype, path: KeyPath) -> tuple[np.dtype, int]:
    """Return the element dtype and the byte offset of one member of a nested record."""
    dtype, offset = record, 0
    for key in path:
        assert dtype.fields is not None
        member, start = dtype.fields[key][:2]
        dtype, offset = member.base, offset + start
    return dtype, offset


def _input_parts(leaf: Space, dtype: np.dtype, offset: int) -> Iterator[_InputPart]:
    """Yield a one-hot part for each component of a discrete space, or else one part for all of the numbers."""
    if dtype not in DTYPE_CODES:
        raise TypeError(f"an MLPPolicy cannot read observations of {dtype} inside the kernel")
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
        for index, (count, start) in enumerate(zip(counts, np.ravel(leaf.start).astype(np.int64), strict=True)):
            yield offset + index * dtype.itemsize, DTYPE_CODES[dtype], 1, count, int(start)
    else:
        yield offset, DTYPE_CODES[dtype], spaces.flatdim(leaf), 0, 0


@functools.lru_cache(maxsize=64)
def component_table(
    env_spec: ActionSpec, policy_spec: ActionSpec | None, *, squash: bool, random_policy: bool
) -> NDArray[np.float64]:
    """Return a read-only table whose rows are the ActionComponent structs of cext/nn/inference/policy.pxd.

    `env_spec` describes the envs' action space, and `policy_spec` the policy's own, if it has one. A row holds the
    *limits*, to which an action is clipped before an env gets it, and the *span*, which uniform samples and squashed
    samples cover. Both are relative to the row's *origin*.
    """
    limits = env_spec.limits()
    if policy_spec is not None:
        limits = policy_spec.limits().clip(*limits)

    if squash:
        span = np.tile([[-1.0], [1.0]], env_spec.size) if policy_spec is None else policy_spec.limits()
    elif random_policy:
        span = np.array([env_spec.low, env_spec.high]).reshape(2, -1)
    else:
        # For a Box of integers, an extra half at each end makes uniform samples round to every integer equally often.
        span = limits + np.array([[-0.5], [0.5]]) * (env_spec.is_box and env_spec.is_integer)
    width = span[1] - span[0]

    # The kernels compute in float32, so integers that are too large for it are counted from the start of their span.
    origin = np.zeros(env_spec.size)
    if env_spec.is_integer and (random_policy or not env_spec.is_box):
        needs_origin = (np.abs(limits).max(axis=0) > _MAX_FLOAT32_INTEGER) & (width < _MAX_FLOAT32_INTEGER)
        origin = np.where(needs_origin, span[0], 0)

    log_width = np.log(np.where(width > 0, width, 1))
    table = np.column_stack([origin, *_rounded_inward(limits - origin), *(span - origin), log_width])
    table.flags.writeable = False
    return table


def _rounded_inward(bounds: np.ndarray) -> NDArray[np.float32]:
    """Round (2, size) lower and upper bounds to float32, in such a way that no interval becomes wider."""
    with np.errstate(over="ignore"):
        rounded = bounds.astype(np.float32)
    inward = np.array([[np.inf], [-np.inf]], np.float32)
    return np.where([rounded[0] < bounds[0], rounded[1] > bounds[1]], np.nextafter(rounded, inward), rounded)
