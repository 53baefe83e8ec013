"""Helpers that work on any Gymnasium vector env, by hiding the ways in which Gymnasium's envs and ours differ."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from widestep._base.space_trees import leaf_spaces


def autoreset_mode_of(envs: gymnasium.vector.VectorEnv) -> AutoresetMode:
    """Return the envs' autoreset mode. Envs that do not declare one are taken to be in next-step mode."""
    # Prefer the attribute, because some versions of Gymnasium share one metadata dict among all vector envs of a task.
    mode = getattr(envs.unwrapped, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


def require_array_space(space: gymnasium.Space, what: str) -> None:
    """Raise TypeError unless every leaf of the space holds arrays of a fixed shape. `what` names it in the message."""
    for leaf in leaf_spaces(space).values():
        if not isinstance(leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            raise TypeError(f"{what} must be arrays of a fixed shape, or dicts and tuples of them, not {leaf}")


def layers_of(envs: gymnasium.vector.VectorEnv) -> Iterator[Any]:
    """Yield each wrapper from the outermost to the innermost, and then the unwrapped envs."""
    while isinstance(envs, gymnasium.vector.VectorWrapper):
        yield envs
        envs = envs.env
    yield envs
