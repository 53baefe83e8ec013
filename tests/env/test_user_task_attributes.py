"""Tests the attributes of a user's task, and that a call in which the task raises changes nothing."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import widestep
from widestep._tasks.registry import remove_task

pytest.importorskip("numba")


def reset(s, p, rng):
    s.day, s.noise[:] = int(p.start), rng.uniform(0, 1, 2)


def step(s, action, p, rng):
    s.day += 1
    return rng.uniform(0, 1), s.day > 2


def observe(s, p, out):
    out[0] = p.prices[s.day + int(p.ahead)] * p.scale + s.noise[1]


@pytest.fixture(scope="module")
def task_id():
    task = widestep.Task(
        id="Prices-v0",
        state={"day": int, "noise": (float, 2)},
        params={"start": 0.0, "ahead": 0.0, "scale": 1.0},
        tables={"prices": np.arange(5.0)},
        reset=reset,
        step=step,
        observe=observe,
        observation_space=Box(-np.inf, np.inf, (1,)),
        action_space=Discrete(2),
    )
    widestep.register(task)
    yield task.id
    remove_task(task.id)


def test_tables_and_state_fields_are_read_and_refuse_assignment(task_id):
    envs = widestep.make_vec(task_id, 2, prices=np.arange(9.0))
    env = gymnasium.make(envs.get_attr("spec")[0])
    assert not hasattr(env.unwrapped, "day")
    env.reset(seed=0), envs.reset(seed=0)
    for assign in (envs.set_attr, envs.__setattr__, env.set_wrapper_attr, env.unwrapped.__setattr__):
        for name, value, words in [("prices", [1.0] * 5, "make_vec"), ("day", 1, "set_state")]:
            with pytest.raises(AttributeError, match=words):
                assign(name, value)
    with pytest.raises(TypeError, match="table 'prices' cannot change"):
        envs.set_params(prices=np.ones(5))
    assert envs.get_attr("prices")[1].tolist() == env.unwrapped.prices.tolist() == list(range(9))
    assert envs.get_attr("day") == (0, 0)
    for array in (env.unwrapped.prices, env.unwrapped.noise):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def set_bad_state(envs, mask=None):
    state = envs.get_state()
    state["day"] = [1, 99, 1]
    envs.set_state(state, mask)


def reset_badly(envs, **keywords):
    envs.set_params(start=99)
    try:
        envs.reset(**keywords)
    finally:
        envs.set_params(start=0)


def restore_badly(envs):
    other = widestep.make_vec(envs.spec.kwargs["id"], 3, episode_stats=True)
    other.reset(seed=9)
    other.set_params(ahead=99)
    envs.restore(other.snapshot())


@pytest.mark.parametrize(
    "call",
    [
        set_bad_state,
        lambda envs: set_bad_state(envs, [True, True, False]),
        lambda envs: reset_badly(envs, seed=5),
        lambda envs: reset_badly(envs, options={"reset_mask": [False, True, False]}),
        restore_badly,
    ],
)
def test_a_call_in_which_observe_raises_changes_nothing(task_id, call):
    envs, twin = (widestep.make_vec(task_id, 3, scale=widestep.Uniform(1, 2), episode_stats=True) for _ in range(2))
    for each in (envs, twin):
        each.reset(seed=0)
        each.step([0, 0, 0])
    with pytest.raises(IndexError):
        call(envs)
    for _ in range(8):
        np.testing.assert_equal(envs.step([0, 0, 0])[:4], twin.step([0, 0, 0])[:4])
