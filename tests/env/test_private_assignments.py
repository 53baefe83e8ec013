"""Tests the less direct ways in which scripts change an env: private names, edits in place and misspellings."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

import widestep

MAKERS = [
    lambda: gymnasium.make("widestep:widestep/CartPole-v1").unwrapped,
    lambda: widestep.make_vec("CartPole-v1", 3),
]


@pytest.mark.parametrize("make", MAKERS)
def test_a_generator_acts_alike_under_both_of_its_names(make):
    def observation_after(name, generator):
        env = make()
        env.reset(seed=0)
        setattr(env, name, generator)
        return env.reset()[0].tolist()

    expected = observation_after("np_random", np.random.default_rng(7))
    assert observation_after("_np_random", np.random.default_rng(7)) == expected
    assert observation_after("_np_random", None) != observation_after("_np_random", None)


@pytest.mark.parametrize("make", MAKERS)
def test_reading_or_copying_the_generator_leaves_the_episodes_alone(make):
    env = make()
    env.reset()
    twin = pickle.loads(pickle.dumps(env))
    assert env.np_random_seed >= 0
    assert isinstance(twin.np_random, np.random.Generator)
    third = copy.deepcopy(twin)
    assert env.reset()[0].tolist() == twin.reset()[0].tolist() == third.reset()[0].tolist()


def test_a_derived_list_refuses_edits_but_its_copy_does_not():
    env = gymnasium.make("widestep:widestep/Acrobot-v1").unwrapped
    with pytest.raises(TypeError, match="derived from the task's parameters"):
        env.AVAIL_TORQUE[0] = -2.0
    with pytest.raises(TypeError, match="derived from the task's parameters"):
        env.AVAIL_TORQUE.append(2.0)
    torques = copy.copy(env.AVAIL_TORQUE)
    torques[0] = -2.0
    assert (torques, env.AVAIL_TORQUE) == ([-2, 0, 1], [-1, 0, 1])


def test_set_attr_refuses_only_a_real_misspelling():
    envs = widestep.make_vec("Hopper-v5", 2)
    with pytest.raises(AttributeError, match="did you mean 'gravity'"):
        envs.set_attr("gravty", 1)
    envs.set_attr("backward_reward_weight", 2)
    assert envs.get_attr("backward_reward_weight") == (2, 2)
