"""Reads and transforms `info["final_obs"]`, which our envs and Gymnasium's lay out in different ways."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from widestep._base.trees import map_tree
from widestep._env.step_results import Info, Observations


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
