"""Tests that each env of a `VecEnv` has objects of its own, and that no assignment to an env is ignored."""

import pickle

import numpy as np
import pytest

import widestep

env_util = pytest.importorskip("stable_baselines3.common.env_util")


@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1"])
def test_each_env_has_spaces_of_its_own(id):
    def draws(envs):
        assert envs.get_attr("action_space")[0] is envs.action_space
        first = [[space.sample() for _ in range(20)] for space in envs.get_attr("action_space")]
        for index in range(3):
            envs.get_attr("action_space", index)[0].seed(10 + index)
            envs.env_method("get_wrapper_attr", "observation_space", indices=index)[0].seed(20 + index)
        spaces = envs.get_attr("action_space") + envs.get_attr("observation_space")
        return first, [[space.sample() for _ in range(20)] for space in spaces]

    ours, theirs = (make(id, 3, seed=5, start_index=2) for make in (widestep.sb3.make_vec_env, env_util.make_vec_env))
    np.testing.assert_equal(draws(ours), draws(theirs))
    twin = pickle.loads(pickle.dumps(ours))
    np.testing.assert_equal(*([space.sample() for space in envs.get_attr("action_space")] for envs in (ours, twin)))


def test_unseeded_spaces_draw_independently():
    envs = widestep.sb3.make_vec_env("Pendulum-v1", 4)
    assert len({space.sample().item() for space in envs.get_attr("action_space")}) == 4


def test_an_edit_of_metadata_stays_in_its_env():
    envs = widestep.sb3.make_vec_env("CartPole-v1", 2)
    envs.get_attr("metadata", 1)[0]["label"] = "second"
    assert ["label" in metadata for metadata in envs.get_attr("metadata")] == [False, True]


@pytest.mark.parametrize("name", ["step", "reset", "action_space", "allow_early_resets", "info_keywords"])
@pytest.mark.parametrize("indices", [None, 1])
def test_an_assignment_that_could_have_no_effect_is_refused(name, indices):
    with pytest.raises(AttributeError, match=name):
        widestep.sb3.make_vec_env("CartPole-v1", 2).set_attr(name, None, indices)


@pytest.mark.parametrize("exact", [False, True])
def test_setting_one_state_leaves_the_other_envs_alone(exact):
    edited, untouched = (widestep.sb3.make_vec_env("Hopper-v5", 2, seed=0, exact=exact) for _ in range(2))
    np.testing.assert_array_equal(edited.reset(), untouched.reset())
    start = edited.get_attr("state", 0)[0]
    for actions in np.random.default_rng(0).uniform(-0.2, 0.2, (40, 2, 3)):
        np.testing.assert_array_equal(edited.step(actions)[0][1], untouched.step(actions)[0][1])
        edited.set_attr("state", start, 0)
        np.testing.assert_array_equal(edited.get_attr("state", 0)[0], start)
