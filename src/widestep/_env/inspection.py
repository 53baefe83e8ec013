"""Helpers that work on any Gymnasium vector env, by hiding the ways in which Gymnasium's envs and ours differ."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from widestep._base.space_trees import leaf_spaces
from widestep._base.trees import map_tree
from widestep._env.step_results import Info, Observations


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


def _has_object_per_env(final_obs: object) -> bool:
    """Return True if `final_obs` holds a separate object for each env, as Gymnasium's does. Ours is a dense batch."""
    return isinstance(final_obs, list) or (isinstance(final_obs, np.ndarray) and final_obs.dtype == object)


def put_final_observations(observations: Observations, info: Info | list[Info], ended: NDArray[np.bool_]) -> None:
    """Overwrite the rows of the `ended` envs with the last observations of their episodes.

    This is for same-step mode, where a step returns the first observation of the new episode and puts the last one of
    the old episode in `info`. That may be one dict for the batch, or a list with a dict for each env.
    """
    final_obs: Observations = [one.get("final_obs") for one in info] if isinstance(info, list) else info["final_obs"]
    if not _has_object_per_env(final_obs):
        map_tree(lambda batch, final: batch.__setitem__(ended, final[ended]), observations, final_obs)
        return
    for env in np.flatnonzero(ended):
        map_tree(lambda batch, final, env=env: batch.__setitem__(env, final), observations, final_obs[env])


def map_final_observations(
    info: Info, observations: Observations, change: Callable[[Observations], Observations]
) -> None:
    """Transform `info["final_obs"]`, if this same-step result has it, and keep its layout.

    `change` takes and returns a whole batch. If `final_obs` has an object for each env, a batch is first built from
    it, with `observations` filling the rows of the envs that have not ended.
    """
    if not isinstance(info, dict):
        raise TypeError(f"in same-step mode our wrappers need info as a dict, not {type(info).__name__}")
    if "final_obs" not in info:
        return
    if not _has_object_per_env(info["final_obs"]):
        info["final_obs"] = change(info["final_obs"])
        return
    batch, final_obs = map_tree(np.array, observations), info["final_obs"].copy()
    put_final_observations(batch, info, info["_final_obs"])
    changed = change(batch)
    for env in np.flatnonzero(info["_final_obs"]):
        final_obs[env] = map_tree(lambda rows, env=env: rows[env].copy(), changed)
    info["final_obs"] = final_obs
