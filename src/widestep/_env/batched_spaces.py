"""Builds the spaces of a batch of envs, in time and memory that do not grow with the number of envs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space
from gymnasium.vector.utils import batch_space

from widestep import spaces
from widestep._base.space_trees import children

_SPACE_NAMES = ("observation_space", "action_space", "single_observation_space", "single_action_space")


def batched(space: Space, num_envs: int) -> Space:
    """Return the space of `num_envs` members of `space`, equal to what Gymnasium's `batch_space` returns.

    Where possible, its bounds are read-only broadcast views of a single row. Those within a `Tuple` are full arrays.
    """
    if not isinstance(space, Dict):
        return _batched_leaf(space, num_envs)
    batch: Any = batch_space(space, 1)  # Gymnasium decides the order of the keys and copies the generator.
    batch.spaces.update({key: batched(child, num_envs) for key, child in children(space).items()})
    return batch


def _batched_leaf(space: Space, num_envs: int) -> Space:
    """Batch the space for one env, and then broadcast that row to `num_envs`. Unfamiliar spaces are batched in full."""
    batch: Any = batch_space(space, 1)
    if not isinstance(space, spaces.Box | Discrete) and type(batch) is not Box:
        return batch_space(space, num_envs)
    batch._shape = (num_envs, *batch.shape[1:])
    arrays = (
        ("nvec", "start") if isinstance(batch, MultiDiscrete) else ("low", "high", "bounded_below", "bounded_above")
    )
    for name in arrays:
        setattr(batch, name, np.broadcast_to(getattr(batch, name), batch.shape))
    if isinstance(batch, Box):
        batch.low_repr = batch.high_repr = None
    return batch


class VectorSpaces:
    """The four spaces of a vector env: the observation and action spaces of one env, and their batched forms."""

    def __init__(self, observation_space: Space, action_space: Space, num_envs: int) -> None:
        self._num_envs = num_envs
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batched(observation_space, num_envs)
        self.action_space = batched(action_space, num_envs)

    def update_bounds(self, observation_space: Space, action_space: Space) -> None:
        """Adopt these spaces of one env where a change of parameters has moved their bounds.

        A new space takes over the generator of the one that it replaces, so a seeded `sample` stays seeded.
        """
        for name, space in (("observation_space", observation_space), ("action_space", action_space)):
            if isinstance(space, Box) and not _same_bounds(getattr(self, f"single_{name}"), space):
                for attribute, new in ((f"single_{name}", space), (name, batched(space, self._num_envs))):
                    new._np_random = getattr(self, attribute)._np_random
                    setattr(self, attribute, new)

    def generators(self) -> dict[str, np.random.Generator | None]:
        """Return each space's random generator by the space's name, or None where it has not made one yet."""
        return {name: getattr(self, name)._np_random for name in _SPACE_NAMES}

    def set_generators(self, generators: Mapping[str, np.random.Generator | None]) -> None:
        """Give the spaces the generators that `generators` returned."""
        for name, generator in generators.items():
            getattr(self, name)._np_random = generator


def _same_bounds(one: Box, other: Box) -> bool:
    """Compare the bounds exactly, since `==` on a `Box` has a tolerance."""
    return np.array_equal(one.low, other.low) and np.array_equal(one.high, other.high)
