"""Adapts widestep's envs to Tianshou's vector env interface. It needs the `tianshou` extra."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.errors import import_extra
from widestep._base.trees import leaves
from widestep._env import attributes, per_env
from widestep._env.action_rules import checked_env_ids
from widestep._env.seeding import checked_seed
from widestep._env.step_results import info_of_env, observation_of_env
from widestep._env.vector import VectorEnv, batch_behind

import_extra("tianshou", "tianshou", "widestep.tianshou")

from tianshou.env import BaseVectorEnv  # noqa: E402

__all__ = ["make_vec_env"]

_EnvIds = int | Sequence[int] | np.ndarray | None

_FIXED_KEYWORDS = {
    "autoreset_mode": "Tianshou's collectors reset each env themselves",
    "copy": "Tianshou keeps a step's arrays, so they are always copies",
}


def make_vec_env(id: str, num_envs: int, seed: int | None = None, **keywords: Any) -> BaseVectorEnv:
    """Make a vector env that acts as Tianshou's `DummyVectorEnv` does.

    Args:
        id: The task's id, which is one of `widestep.task_ids()`.
        num_envs: The number of envs.
        seed: The seed for the envs and their action spaces, which is passed to their `seed` method.
        **keywords: The keywords of `widestep.make_vec`, except `autoreset_mode` and `copy`.

    Returns:
        A Tianshou `BaseVectorEnv`. It never resets an env by itself, because Tianshou's collectors do that.

    Raises:
        TypeError: If a keyword is unknown or not supported, or an argument has the wrong type.
        ValueError: If the task is unknown, or a value is invalid.

    Examples:
        >>> import widestep
        >>> envs = widestep.tianshou.make_vec_env("CartPole-v1", 8, seed=0)
        >>> observations, infos = envs.reset()
        >>> observations.shape
        (8, 4)
    """
    for name, reason in _FIXED_KEYWORDS.items():
        if name in keywords:
            raise TypeError(f"make_vec_env does not take {name!r}: {reason}")
    seed = checked_seed(seed)
    envs = _Envs(VectorEnv(id, num_envs, autoreset_mode="Disabled", **keywords))
    envs.seed(seed)
    return envs


class _Envs(BaseVectorEnv):
    """A Tianshou vector env over one widestep vector env.

    The base class keeps a worker for each env. This class has none, so it does not call the base class's `__init__`.
    Below, an `id` or `env_id` argument is one env's index, several indices, or None for all envs. K is the number of
    envs that it chooses. An index that is out of range raises `ValueError`.
    """

    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        self.env_num = self.wait_num = envs.num_envs
        self.is_async = self.is_closed = False
        self.waiting_id: list[int] = []

    @functools.cached_property
    def _own_objects(self) -> per_env.OwnObjects:
        return per_env.OwnObjects()

    def _ids(self, ids: _EnvIds) -> np.ndarray:
        return checked_env_ids([ids] if np.isscalar(ids) else ids, self.env_num)

    def seed(self, seed: Any = None) -> list[list[int | None]]:
        """Restart the random streams of the envs and of their action spaces. This also resets the envs.

        Args:
            seed: One int, a list with an int for each env, or None.

        Returns:
            A one-element list for each env, which holds that env's seed, as in Tianshou.
        """
        self._envs.reset(seed=seed)
        seeds = [None if seed is None else seed + env for env in range(self.env_num)] if np.ndim(seed) == 0 else seed
        self._own_objects.seed_action_spaces([checked_seed(one) for one in seeds])
        return [[one] for one in seeds]

    def reset(
        self, env_id: _EnvIds = None, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Start a new episode in the chosen envs.

        Args:
            env_id: The envs to reset.
            seed: A seed. As in `DummyVectorEnv`, every env that is reset gets the same one.
            options: The task's reset options.

        Returns:
            The (K, ...) observations, and a (K,) array of info dicts. `Dict` observations come as an array of dicts.
        """
        ids, mask = self._ids(env_id), np.zeros(self.env_num, np.bool_)
        mask[ids] = True
        seeds = None if seed is None else [seed] * self.env_num
        observations, info = self._envs.reset(seed=seeds, options={**(options or {}), "reset_mask": mask})
        return _rows(observations, ids), np.array([info_of_env(info, env) for env in ids])

    def step(
        self, action: ArrayLike, id: _EnvIds = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Step the chosen envs once.

        Args:
            action: One action for each chosen env.
            id: The envs to step.

        Returns:
            The observations as from `reset`, the (K,) float64 rewards, the (K,) bool arrays `terminated` and
            `truncated`, and a (K,) array of info dicts, each of which has "env_id".

        Raises:
            TypeError, ValueError: If an action is invalid.
            ResetNeeded: If a chosen env's episode has ended.
        """
        ids = self._ids(id)
        observations, rewards, terminated, truncated, info = self._envs.step(action, ids)
        infos = [info_of_env(info, row) | {"env_id": env} for row, env in enumerate(ids.tolist())]
        return _rows(observations, slice(None)), rewards.astype(np.float64), terminated, truncated, np.array(infos)

    def get_env_attr(self, key: str, id: _EnvIds = None) -> list[Any]:
        """Read an attribute of the chosen envs.

        Args:
            key: Any name that `widestep.VectorEnv.get_attr` takes, such as a physics parameter or "state".
            id: The envs to read.

        Returns:
            One value for each chosen env. Each env has spaces, `metadata` and a `spec` of its own.

        Raises:
            AttributeError: If the envs have no such attribute.
        """
        batch, ids = batch_behind(self._envs), self._ids(id).tolist()
        # Tianshou asks every env for a reward range, although Gymnasium has dropped it.
        if key == "reward_range" and key not in batch.user_attributes:
            return [(-np.inf, np.inf)] * len(ids)
        values = attributes.read_attribute(self._envs, batch, key)
        if key in per_env.OWN_OBJECTS:
            return [self._own_objects.get(key, env, values[env]) for env in ids]
        return [values[env] for env in ids]

    def set_env_attr(self, key: str, value: Any, id: _EnvIds = None) -> None:
        """Set an attribute of the chosen envs.

        Args:
            key: A physics parameter, "state", or a name of your own.
            value: The value that every chosen env gets.
            id: The envs to change.

        Raises:
            AttributeError: If the attribute is read-only, or `id` leaves out envs and the attribute is new.
            ValueError: If the value is invalid, or `id` leaves out envs and the parameter is drawn from a sampler.
        """
        ids = self._ids(id).tolist()
        for_all = len(set(ids)) == self.env_num
        per_env.require_settable(self._envs, key, for_all=for_all)
        if for_all:
            self._envs.set_attr(key, [value] * self.env_num)
            return
        values = self.get_env_attr(key)
        for env in ids:
            values[env] = value
        per_env.write_chosen(self._envs, key, values, ids)

    def render(self) -> list[Any]:
        """Return a frame for each env, or None for each env if there is no `render_mode`."""
        return list(self._envs.render() or [None] * self.env_num)

    def close(self) -> None:
        """Close the envs, which cannot be used afterwards."""
        self._envs.close()
        self.is_closed = True


def _rows(observations: Any, rows: np.ndarray | slice) -> np.ndarray:
    """Return the chosen rows of the observations. Tianshou takes `Dict` observations as an array of dicts."""
    if not isinstance(observations, dict):
        return observations[rows]
    count = len(leaves(observations)[0])
    return np.array([observation_of_env(observations, env) for env in np.arange(count)[rows]])
