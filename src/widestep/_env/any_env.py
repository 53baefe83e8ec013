"""Reads what Gymnasium's vector envs and ours say in different ways."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from widestep._base.trees import map_tree


def autoreset_mode_of(envs: gymnasium.vector.VectorEnv) -> AutoresetMode:
    # The attribute comes first: some Gymnasiums share one metadata dict between all vector envs of a task.
    mode = getattr(envs.unwrapped, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


def require_arrays(space: gymnasium.Space, what: str) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for child in space.values() if isinstance(space, spaces.Dict) else space:
            require_arrays(child, what)
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise TypeError(f"{what} must be arrays of a fixed shape, or dicts and tuples of them, not {space}")


def layers_of(envs: Any) -> Iterator[Any]:
    """The envs, and then each that it wraps, down to the bare one."""
    while isinstance(envs, gymnasium.vector.VectorWrapper):
        yield envs
        envs = envs.env
    yield envs


def _is_one_by_one(finals: Any) -> bool:
    """Whether `final_obs` has an object for each env, as Gymnasium's has, and is not a batch, as ours is."""
    return isinstance(finals, list) or (isinstance(finals, np.ndarray) and finals.dtype == object)


def put_final_observations(observations: Any, info: Any, ended: np.ndarray) -> None:
    """Overwrite the ended envs' observations, in same-step mode, with the last ones of their episodes."""
    finals: Any = [one.get("final_obs") for one in info] if isinstance(info, list) else info["final_obs"]
    if not _is_one_by_one(finals):
        map_tree(lambda batch, final: batch.__setitem__(ended, final[ended]), observations, finals)
        return
    for env in np.flatnonzero(ended):
        map_tree(lambda batch, final, env=env: batch.__setitem__(env, final), observations, finals[env])


def change_final_observations(info: Any, observations: Any, change: Callable[[Any], Any]) -> None:
    """Apply a function of a whole batch to same-step mode's `final_obs`, if any episode has ended."""
    if not isinstance(info, dict):
        raise TypeError(f"in same-step mode our wrappers need info as a dict, not {type(info).__name__}")
    if "final_obs" not in info:
        return
    if not _is_one_by_one(info["final_obs"]):
        info["final_obs"] = change(info["final_obs"])
        return
    batch, finals = map_tree(np.array, observations), info["final_obs"].copy()
    put_final_observations(batch, info, info["_final_obs"])
    changed = change(batch)
    for env in np.flatnonzero(info["_final_obs"]):
        finals[env] = map_tree(lambda rows, env=env: rows[env].copy(), changed)
    info["final_obs"] = finals
