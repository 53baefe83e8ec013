"""The spaces of a batch of envs. Their cost does not grow with the number of envs."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space
from gymnasium.vector.utils import batch_space

from widestep import spaces

SPACE_NAMES = ("observation_space", "action_space", "single_observation_space", "single_action_space")


def batched(space: Space, num_envs: int) -> Any:
    """What `batch_space` gives. Where it can, its arrays are read-only views of a single row."""
    batch: Any = batch_space(space, 1)
    if isinstance(space, Dict):
        batch.spaces.update({key: batched(child, num_envs) for key, child in space.items()})
        return batch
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


class Spaces:
    """The four spaces of a vector env."""

    def __init__(self, observation_space: Space, action_space: Space, num_envs: int) -> None:
        self._num_envs = num_envs
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batched(observation_space, num_envs)
        self.action_space = batched(action_space, num_envs)

    def follow(self, observation_space: Space, action_space: Space) -> None:
        """Take on the bounds that parameters have moved, and keep the generators that sample the spaces."""
        for name, space in (("observation_space", observation_space), ("action_space", action_space)):
            if isinstance(space, Box) and not _same_bounds(getattr(self, f"single_{name}"), space):
                for attribute, new in ((f"single_{name}", space), (name, batched(space, self._num_envs))):
                    new._np_random = getattr(self, attribute)._np_random
                    setattr(self, attribute, new)

    def generators(self) -> dict[str, Any]:
        return {name: getattr(self, name)._np_random for name in SPACE_NAMES}

    def set_generators(self, generators: dict[str, Any]) -> None:
        for name, generator in generators.items():
            getattr(self, name)._np_random = generator


def _same_bounds(one: Any, other: Any) -> bool:
    return np.array_equal(one.low, other.low) and np.array_equal(one.high, other.high)  # Box's == has a tolerance
