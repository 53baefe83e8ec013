"""Reads what Gymnasium's vector envs and ours say in different ways."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from widestep._base.trees import map_tree


def autoreset_mode_of(envs: gymnasium.vector.VectorEnv) -> AutoresetMode:
    # The attribute comes first: some Gymnasiums share one metadata dict between all vector envs of a task.
    mode = getattr(envs.unwrapped, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


def layers_of(envs: Any) -> Iterator[Any]:
    """The envs, and then each that it wraps, down to the bare one."""
    while isinstance(envs, gymnasium.vector.VectorWrapper):
        yield envs
        envs = envs.env
    yield envs


def is_one_by_one(finals: Any) -> bool:
    """Whether `final_obs` has an object for each env, as Gymnasium's has, and is not a batch, as ours is."""
    return isinstance(finals, list) or (isinstance(finals, np.ndarray) and finals.dtype == object)


def put_final_observations(observations: Any, info: Any, ended: np.ndarray) -> None:
    """Overwrite the ended envs' observations, in same-step mode, with the last ones of their episodes."""
    finals: Any = [one.get("final_obs") for one in info] if isinstance(info, list) else info["final_obs"]
    if not is_one_by_one(finals):
        map_tree(lambda batch, final: batch.__setitem__(ended, final[ended]), observations, finals)
        return
    for env in np.flatnonzero(ended):
        map_tree(lambda batch, final, env=env: batch.__setitem__(env, final), observations, finals[env])
