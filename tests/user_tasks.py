"""A small task of a user's own, for tests to vary."""

import itertools

import numpy as np
from gymnasium.spaces import Box, Discrete

import widestep
from widestep._tasks.registry import remove_task

_numbers = itertools.count()


def reset(p, rng):
    return 1.0, 0


def step(state, action, p, rng):
    return (state[0] + p.dt * action, state[1] + 1), 1, False


def observe(state, p):
    return state


def slider(**changes):
    fields = {
        "id": f"Slider{next(_numbers)}-v0",
        "state": ("x", "t"),
        "params": {"dt": 0.5},
        "reset": reset,
        "step": step,
        "observe": observe,
        "observation_space": Box(-np.inf, np.inf, (2,)),
        "action_space": Discrete(3, start=-1),
        "max_episode_steps": 20,
    }
    return widestep.Task(**fields | changes)


def forget_tasks_afterwards():
    """For a fixture: other tests expect only the built-in ids."""
    known = widestep.task_ids()
    yield
    for id in set(widestep.task_ids()) - set(known):
        remove_task(id)
