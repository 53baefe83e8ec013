"""The envs as a Tianshou vector env. It needs the `tianshou` extra."""

from typing import Any

import numpy as np

from widestep._base.errors import import_extra
from widestep._base.trees import leaves
from widestep._env import attributes
from widestep._env.actions import checked_env_ids
from widestep._env.reporting import info_of_env, observation_of_env
from widestep._env.seeding import checked_seed
from widestep._env.vector import VectorEnv, batch_behind

import_extra("tianshou", "tianshou", "widestep.tianshou")

from tianshou.env import BaseVectorEnv  # noqa: E402

__all__ = ["make_vec_env"]

_FIXED_KEYWORDS = {
    "autoreset_mode": "Tianshou's collectors reset each env themselves",
    "copy": "Tianshou keeps a step's arrays, so they are always copies",
}


def make_vec_env(id: str, num_envs: int, seed: int | None = None, **keywords: Any) -> BaseVectorEnv:
    """Make a vector env that acts as Tianshou's `DummyVectorEnv` does.

    Args:
        id: One of `task_ids()`.
        num_envs: How many envs.
        seed: For the envs and their action space, as their `seed` method takes it.
        **keywords: Those of `make_vec`, but for `autoreset_mode` and `copy`.
    """
    for name, reason in _FIXED_KEYWORDS.items():
        if name in keywords:
            raise TypeError(f"make_vec_env does not take {name!r}: {reason}")
    seed = checked_seed(seed)
    envs = _Envs(VectorEnv(id, num_envs, autoreset_mode="Disabled", **keywords))
    envs.seed(seed)
    return envs


class _Envs(BaseVectorEnv):
    """It has none of the base class's workers."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        self.env_num = self.wait_num = envs.num_envs
        self.is_async = self.is_closed = False
        self.waiting_id: list[int] = []

    def _ids(self, ids: Any) -> np.ndarray:
        return checked_env_ids([ids] if np.isscalar(ids) else ids, self.env_num)

    def seed(self, seed: Any = None) -> list[Any]:
        """Restart the envs' random streams, from an int or from a list with one for each env."""
        self._envs.reset(seed=seed)
        seeds = [None if seed is None else seed + env for env in range(self.env_num)] if np.ndim(seed) == 0 else seed
        self._envs.single_action_space.seed(checked_seed(seeds[0]))
        return [[one] for one in seeds]

    def reset(self, env_id: Any = None, *, seed: int | None = None, options: Any = None) -> tuple[Any, np.ndarray]:
        """As in `DummyVectorEnv`, every env that is reset gets the same `seed`."""
        ids, mask = self._ids(env_id), np.zeros(self.env_num, np.bool_)
        mask[ids] = True
        seeds = None if seed is None else [seed] * self.env_num
        observations, info = self._envs.reset(seed=seeds, options={**(options or {}), "reset_mask": mask})
        return _rows(observations, ids), np.array([info_of_env(info, env) for env in ids])

    def step(self, action: Any, id: Any = None) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        ids = self._ids(id)
        observations, rewards, terminated, truncated, info = self._envs.step(action, ids)
        infos = [info_of_env(info, row) | {"env_id": env} for row, env in enumerate(ids.tolist())]
        return _rows(observations, slice(None)), rewards.astype(np.float64), terminated, truncated, np.array(infos)

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        if key == "reward_range":  # which Tianshou asks of every env, though Gymnasium has dropped it
            return [(-np.inf, np.inf)] * len(self._ids(id))
        values = attributes.read_attribute(self._envs, batch_behind(self._envs), key)
        return [values[env] for env in self._ids(id)]

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        values = [value] * self.env_num if id is None else self.get_env_attr(key)
        for env in () if id is None else self._ids(id):
            values[env] = value
        self._envs.set_attr(key, values)

    def render(self) -> list[Any]:
        return list(self._envs.render() or [None] * self.env_num)

    def close(self) -> None:
        self._envs.close()
        self.is_closed = True


def _rows(observations: Any, rows: Any) -> np.ndarray:
    """Tianshou takes Dict observations as an array with a dict for each env."""
    if not isinstance(observations, dict):
        return observations[rows]
    count = len(leaves(observations)[0])
    return np.array([observation_of_env(observations, env) for env in np.arange(count)[rows]])
