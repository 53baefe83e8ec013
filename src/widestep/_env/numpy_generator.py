"""Provides the `np_random` and `np_random_seed` of our env classes, which leave assignments to the user.

Scripts replace an env's generator through `_np_random` as well as `np_random`, and either must reach the task.
Gymnasium's own properties and its `reset` assign to `_np_random` too, so with them an env could not tell who assigns.
"""

from typing import Any

import gymnasium
import numpy as np


def seed_np_random(env: Any, seed: int | None) -> None:
    """Give the env a new NumPy generator, and leave its task's random streams alone."""
    vars(env)["_np_random"], vars(env)["_np_random_seed"] = gymnasium.utils.seeding.np_random(seed)


def _generator(env: Any) -> Any:
    """A NumPy generator that `reset` seeds. The task does not draw from it, but assigning one reseeds the task."""
    if env._np_random is None:
        seed_np_random(env, None)
    return env._np_random


def _assign_generator(env: Any, generator: np.random.Generator | None) -> None:
    env._np_random, env._np_random_seed = generator, -1


def _seed(env: Any) -> Any:
    """The seed of `np_random`, or -1 if that generator was assigned."""
    _generator(env)
    return -1 if env._np_random_seed is None else env._np_random_seed


NP_RANDOM: Any = property(_generator, _assign_generator)
NP_RANDOM_SEED: Any = property(_seed)
