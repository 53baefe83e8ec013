"""An agent's own rollouts use a live policy and strided views. They must give the bits of new policies and copies."""

import copy

import gymnasium
import numpy as np
import pytest
from user_tasks import registered, shop

import widestep
from widestep._learn.algorithms.ppo.model import PPOModel
from widestep._rollouts.runner import RolloutRunner


def widen_by_a_parameter(envs):
    envs.set_params(max_torque=5.0)


def narrow_in_place(envs):
    envs.single_action_space.low[...], envs.single_action_space.high[...] = -0.1, 0.1


def trained(make, change, **settings):
    agent = widestep.PPO(make(), seed=0, n_steps=8, batch_size=32, n_epochs=2, **settings).learn(192)
    change(agent.get_env())
    agent.learn(192)
    return agent.policy().layers, {name: column for name, column in agent.history.items() if name != "time"}


def assert_same_without_the_shortcuts(monkeypatch, make, change=lambda envs: None, **settings):
    quick, run = trained(make, change, **settings), RolloutRunner.run
    monkeypatch.setattr(PPOModel, "live_policy", lambda model: model.policy(deterministic=False, seed=0))
    monkeypatch.setattr(RolloutRunner, "run", lambda *arguments, strided=False: run(*arguments))
    np.testing.assert_equal(quick, trained(make, change, **settings))


def test_bounds_that_a_parameter_moves(monkeypatch):
    assert_same_without_the_shortcuts(monkeypatch, lambda: widestep.make_vec("Pendulum-v1", 8), widen_by_a_parameter)


def test_bounds_that_are_edited_in_place(monkeypatch):
    assert_same_without_the_shortcuts(monkeypatch, lambda: widestep.make_vec("Pendulum-v1", 8), narrow_in_place)


def test_gymnasiums_envs_whose_bounds_are_edited(monkeypatch):
    def make():
        envs = gymnasium.make_vec("Pendulum-v1", 8, "sync")
        envs.single_action_space = gymnasium.spaces.Box(-2, 2, (1,))  # The envs themselves keep their own bounds.
        return envs

    assert_same_without_the_shortcuts(monkeypatch, make, narrow_in_place)


@pytest.mark.parametrize("actor_keys", [None, ["prices", "weekday"]])
def test_dict_observations_with_masks_and_info(actor_keys, monkeypatch):
    with registered(shop()) as task:
        assert_same_without_the_shortcuts(monkeypatch, lambda: widestep.make_vec(task, 8), actor_keys=actor_keys)


def test_sac_follows_bounds_that_are_edited_in_place():
    def weights_after(change):
        envs = widestep.make_vec("Pendulum-v1", 8)
        agent = widestep.SAC(envs, seed=0, learning_starts=16, batch_size=16).learn(64)
        change(envs)
        return agent.learn(64).policy().layers[0][0]

    def narrow_a_copy(envs):
        envs.single_action_space = copy.deepcopy(envs.single_action_space)
        narrow_in_place(envs)

    np.testing.assert_array_equal(weights_after(narrow_in_place), weights_after(narrow_a_copy))
    assert (weights_after(narrow_in_place) != weights_after(lambda envs: None)).any()
