"""Exact mode against SyncVectorEnv, bit for bit."""

import numpy as np
import pytest
from support import CLASSIC_TASKS, assert_same_bits, play, random_actions, sync_envs

import widestep


@pytest.fixture(params=CLASSIC_TASKS)
def task(request):
    """The planar tasks meet MuJoCo in test_planar_*.py."""
    return request.param


def assert_same_observations(task, ours, theirs, first):
    """Gymnasium takes Acrobot's first sines in float32, so those may differ in the last bit."""
    loose = first & (task == "Acrobot-v1")
    assert_same_bits([ours[~loose]], [theirs[~loose]])
    np.testing.assert_array_max_ulp(ours[loose], theirs[loose], maxulp=1)


def swinging(task, observations, noise):
    """Actions that pump energy in, so that goals, walls and speed limits are reached."""
    if task == "CartPole-v1":
        return noise
    push = np.sign(observations[:, -1])
    if task == "Acrobot-v1":
        push = np.sign(observations[:, 5] - observations[:, 4])
    if noise.dtype.kind == "f":
        return np.abs(noise) * push[:, None]
    return np.where(np.arange(len(noise)) % 2, noise, push.astype(int) + 1)


def test_thousands_of_steps(task, mode):
    ours, theirs = widestep.make_vec(task, 6, exact=True, autoreset_mode=mode), sync_envs(task, 6, mode)
    everywhere = np.ones(6, bool)
    observations = theirs.reset(seed=7)[0]
    assert_same_observations(task, ours.reset(seed=7)[0], observations, everywhere)
    ended, episodes, terminations = ~everywhere, 0, 0
    for noise in random_actions(ours, 2100):
        actions = swinging(task, observations, noise)
        (mine, *rest, my_info), (observations, *expected, info) = ours.step(actions), theirs.step(actions)
        assert_same_bits(rest, expected)
        was_ended, ended = ended, expected[1] | expected[2]
        first = {"NextStep": was_ended, "SameStep": ended, "Disabled": ~everywhere}[mode]
        assert_same_observations(task, mine, observations, first)
        assert my_info.keys() == info.keys()
        if ended.any() and mode == "SameStep":
            assert_same_bits([my_info["final_obs"][ended]], [np.stack(info["final_obs"][ended])])
            assert_same_bits([my_info["_final_obs"], my_info["_final_info"]], [info["_final_obs"], info["_final_info"]])
        if ended.any() and mode == "Disabled":
            observations = theirs.reset(options={"reset_mask": ended.copy()})[0]
            assert_same_observations(task, ours.reset(options={"reset_mask": ended})[0], observations, ended)
        episodes, terminations = episodes + ended.sum(), terminations + expected[1].sum()
    assert episodes >= 12
    assert terminations > 0 or task == "Pendulum-v1"


def test_list_seeds_partial_resets_and_options(task, mode):
    ours = widestep.make_vec(task, 4, exact=True, autoreset_mode=mode, max_episode_steps=9)
    theirs = sync_envs(task, 4, mode, max_episode_steps=9)
    options = {"x_init": 0.3, "y_init": 2.0} if task == "Pendulum-v1" else {"low": -0.15, "high": 0.02}
    some = {"reset_mask": np.array([True, False, False, True])}
    for index, (seed, given) in enumerate(
        [
            ([5, 5, 2**70, 0], {}),
            (None, options),
            ([None, 3, None, 4], {}),
            (11, some),
            (None, some | options),
            (2**64, {}),
        ]
    ):
        ours.reset(seed=seed, options=given)
        theirs.reset(seed=seed, options=dict(given))
        np.testing.assert_array_equal(ours.get_state(), theirs.get_attr("state"))
        actions = random_actions(ours, 23, index)
        mine, expected = play(ours, actions), play(theirs, actions)
        assert_same_bits(mine[1:], expected[1:])
        np.testing.assert_array_max_ulp(mine[0], expected[0], maxulp=task == "Acrobot-v1")
        np.testing.assert_array_equal(ours.get_state(), theirs.get_attr("state"))


def test_threads_and_backends_change_nothing(task, backend):
    runs = []
    for keywords in ({"num_threads": 1}, {"num_threads": 2, "backend": backend}):
        envs = widestep.make_vec(task, 2100, exact=True, max_episode_steps=7, **keywords)
        envs.reset(seed=0)
        runs.append(play(envs, random_actions(envs, 20)))
    assert_same_bits(*runs)


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 3.7}),
        ("MountainCar-v0", {"goal_velocity": 0.05}),
    ],
)
def test_gymnasiums_keywords(task, keywords):
    ours, theirs = widestep.make_vec(task, 3, exact=True, **keywords), sync_envs(task, 3, **keywords)
    options = {"low": 0.5, "high": 0.55} if task == "MountainCar-v0" else None
    for envs in (ours, theirs):
        envs.reset(seed=0, options=options)
    actions = random_actions(ours, 100)
    assert_same_bits(play(ours, actions), play(theirs, actions))
