"""No permitted parameter, state or action gives NaN without an error that names the env."""

import re

import numpy as np
import pytest
from support import CLASSIC_TASKS, PLANAR_TASKS, assert_same_bits, play, random_actions

import widestep
from widestep._base.parameters import Parameter
from widestep._tasks.registry import find_task

both_modes = pytest.mark.parametrize("exact", [False, True])
WILD_ACROBOT = {"LINK_MASS_1": 1e-3, "LINK_MOI": 1e-3, "LINK_COM_POS_2": 1e2, "MAX_VEL_2": 1e3, "g": 1e3, "dt": 1.0}


def failing_env(envs, steps):
    """The env that the error names, or None if every output was finite."""
    try:
        envs.reset(seed=0)
        for actions in random_actions(envs, steps):
            observations, rewards, _, _, info = envs.step(actions)
            assert all(np.isfinite(array).all() for array in (observations, rewards, envs.get_state(), *info.values()))
    except FloatingPointError as error:
        return int(re.search(r"overflowed in env (\d+)", str(error))[1])
    return None


@both_modes
@pytest.mark.parametrize("task", [*CLASSIC_TASKS, *PLANAR_TASKS])
def test_parameters_at_the_ends_of_their_ranges(task, exact):
    rng, defaults = np.random.default_rng(0), widestep.make_vec(task).params
    entries = [entry for entry in find_task(task).definition.parameters if isinstance(entry, Parameter)]
    for trial in range(24):
        shape = 3 if trial % 2 else None
        params = {entry.name: rng.choice([entry.low, entry.high, defaults[entry.name][0]], shape) for entry in entries}
        assert failing_env(widestep.make_vec(task, 3, exact=exact, params=params), 25) in (None, 0, 1, 2)


@both_modes
@pytest.mark.parametrize("task", CLASSIC_TASKS)
def test_parameters_near_enough_to_their_defaults_to_go_unchecked(task, exact):
    rng, defaults = np.random.default_rng(0), widestep.make_vec(task, exact=True).params
    entries = [entry for entry in find_task(task).definition.parameters if isinstance(entry, Parameter)]
    params = {entry.name: defaults[entry.name] * rng.choice([0.501, 1.499], 1000) for entry in entries}
    assert failing_env(widestep.make_vec(task, 1000, exact=exact, params=params), 200) is None


def test_only_the_env_at_fault_is_named(backend):
    wild, defaults = np.arange(1500) == 1234, widestep.make_vec("Acrobot-v1").params
    params = {name: np.where(wild, value, defaults[name]) for name, value in WILD_ACROBOT.items()}
    assert failing_env(widestep.make_vec("Acrobot-v1", 1500, backend=backend, params=params), 50) == 1234
    assert failing_env(widestep.make_vec("Acrobot-v1", backend=backend, params=WILD_ACROBOT), 50) == 0


@both_modes
@pytest.mark.parametrize("size", [1e11, 3e38])
@pytest.mark.parametrize("task", PLANAR_TASKS)
def test_a_huge_state_is_named_and_a_reset_recovers(task, size, exact):
    envs, untouched = (widestep.make_vec(task, 70, exact=exact) for _ in range(2))
    envs.reset(seed=0)
    actions = random_actions(envs, 3)
    with pytest.raises(FloatingPointError, match=f"{task} overflowed in env 67"):  # noqa: PT012
        envs.set_state(np.full(envs.get_state().shape, size), mask=np.arange(70) == 67)
        envs.step(actions[0])
    for each in (envs, untouched):
        each.reset(seed=1)
    assert_same_bits(play(envs, actions), play(untouched, actions))


def test_an_action_whose_cost_overflows_is_named():
    envs = widestep.make_vec("HalfCheetah-v5", 3, ctrl_cost_weight=0)
    envs.reset(seed=0)
    with pytest.raises(FloatingPointError, match="env 2"):
        envs.step(np.array([[0], [1e9], [1e30]]) * np.ones(6))


@both_modes
def test_an_env_that_has_ended_cannot_fail(exact):
    envs = widestep.make_vec("Hopper-v5", 2, exact=exact, max_episode_steps=1)
    envs.reset(seed=0)
    envs.step(np.zeros((2, 3)))
    assert np.isfinite(envs.step(np.full((2, 3), 1e30))[1]).all()


@pytest.mark.parametrize(("task", "value"), [("InvertedDoublePendulum-v5", 1e20), ("Reacher-v5", 3e38)])
def test_a_state_that_overflows_at_once_is_refused_and_changes_nothing(task, value):
    envs, untouched = (widestep.make_vec(task, 3) for _ in range(2))
    envs.reset(seed=0), untouched.reset(seed=0)
    with pytest.raises(FloatingPointError, match="overflowed"):
        envs.set_state(np.full_like(envs.get_state(), value))
    actions = envs.action_space.sample()
    np.testing.assert_equal(envs.step(actions), untouched.step(actions))
