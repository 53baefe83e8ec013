"""Lists the results of a user's functions that count as failures, and finds them in plain Python."""

import enum

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete

from widestep._base.space_trees import leaf_spaces
from widestep._user.api.state import NotANumber
from widestep._user.api.task_spaces import choice_counts


class Fault(enum.Enum):
    """A failure that widestep finds, although no function has raised. Each value is its message."""

    STOPPED = "it was interrupted"
    NAN_REWARD = "the reward is NaN"
    NAN_OBSERVATION = "the observation has a NaN"
    OUTSIDE_SPACE = "a Discrete or MultiDiscrete observation is outside observation_space"
    EMPTY_MASK = "the mask allows no action, though the episode goes on; allow one, or have step terminate"
    EMPTY_COMPONENT = "the mask allows no choice for a component of the action; allow one, or have step terminate"

    def exception(self, prefix: str) -> ValueError:
        """Return the exception to raise. `prefix` says which function failed."""
        return (NotANumber if self.name.startswith("NAN") else ValueError)(f"{prefix}: {self.value}")


def observation_fault(space: Space, observation: np.ndarray) -> Fault | None:
    """Return what is wrong with one env's observation, which is a record for a Dict space, or None."""
    for path, leaf in leaf_spaces(space).items():
        values = observation
        for name in path:
            values = values[name]
        if values.dtype.kind == "f" and np.isnan(values).any():
            return Fault.NAN_OBSERVATION
        if isinstance(leaf, Discrete | MultiDiscrete):
            choices = (values.astype(np.int64) - leaf.start).ravel()
            if ((choices < 0) | (choices >= choice_counts(leaf))).any():
                return Fault.OUTSIDE_SPACE
    return None


def mask_fault(space: Space, mask: np.ndarray) -> Fault | None:
    """Return what is wrong with the action mask of an env whose episode goes on, or None."""
    components = np.split(mask, np.cumsum(choice_counts(space))[:-1])
    if all(component.any() for component in components):
        return None
    return Fault.EMPTY_MASK if len(components) == 1 else Fault.EMPTY_COMPONENT
