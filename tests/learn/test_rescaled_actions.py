"""PPO warns if a wrapper rescales its actions, because its policy would then be wrong for the bare task."""

import contextlib
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import widestep
from widestep import wrappers


def one_env(limit):
    env = gymnasium.make("Pendulum-v1")
    env = gymnasium.wrappers.RescaleAction(env, -limit, limit) if limit else env
    return gymnasium.wrappers.RecordEpisodeStatistics(env)


def pendulums():
    return widestep.make_vec("Pendulum-v1", 2)


ENVS = {
    "our wrapper": lambda limit: wrappers.ClipAction(wrappers.RescaleAction(pendulums(), -limit, limit)),
    "their wrapper": lambda limit: gymnasium.wrappers.vector.RescaleAction(pendulums(), -limit, limit),
    "sync": lambda limit: SyncVectorEnv([lambda: one_env(limit)] * 2),
    "async": lambda limit: AsyncVectorEnv([lambda: one_env(limit)]),
}


@pytest.mark.parametrize("kind", ENVS)
def test_rescaled_actions_cause_a_warning(kind):
    with contextlib.closing(ENVS[kind](np.float32(1))) as envs, pytest.warns(match="RescaleAction") as caught:
        widestep.PPO(envs)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(("kind", "limit"), [("our wrapper", 2), ("their wrapper", 2), ("sync", 2), ("async", 0)])
def test_actions_in_the_tasks_own_units_cause_none(kind, limit):
    with contextlib.closing(ENVS[kind](np.float32(limit))) as envs, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        widestep.PPO(envs)
    assert caught == []
