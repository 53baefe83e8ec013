"""Evaluations during training, for `evaluate_every` and for a target."""

import pickle
import threading

import gymnasium
import numpy as np
import pytest

import widestep
from widestep import wrappers
from widestep._learn.training_envs import TrainingEnvs

SMALL = {"n_steps": 16, "hidden": (8,), "batch_size": 64}


def bare():
    return widestep.make_vec("Pendulum-v1", 8, max_episode_steps=20, g=widestep.Uniform(5, 10))


def wrapped():
    envs = wrappers.FrameStackObservation(wrappers.NormalizeReward(wrappers.ObservationNoise(bare(), 0.1)), 2)
    envs.lock = threading.Lock()  # A user's attribute need not be one that can be copied.
    return envs


@pytest.mark.parametrize("make", [bare, wrapped])
def test_evaluations_change_nothing_in_the_run(make):
    scored, plain = (widestep.PPO(make(), seed=0, evaluate_every=every, **SMALL).learn(1000) for every in (300, None))
    assert scored.evaluations["timesteps"].tolist() == [384, 640, 1024]
    assert [len(column) for column in plain.evaluations.values()] == [0, 0, 0]
    np.testing.assert_equal(scored.policy().layers, plain.policy().layers)
    np.testing.assert_equal(scored.history | {"time": 0}, plain.history | {"time": 0})


def test_evaluations_do_not_change_when_a_target_stops_the_run():
    scored, plain = (
        widestep.PPO("CartPole-v1", seed=0, evaluate_every=every).learn(100_000, target=100) for every in (1, None)
    )
    assert scored.num_timesteps == plain.num_timesteps < 100_000


def test_an_evaluation_that_overflows_scores_nan_and_raises_only_for_a_target(monkeypatch):
    def overflow(*_):
        raise FloatingPointError("the state has overflowed")

    monkeypatch.setattr(TrainingEnvs, "evaluate", overflow)
    agent = widestep.PPO(bare(), seed=0, evaluate_every=256, **SMALL).learn(512)
    expected = {"timesteps": [256, 512], "return_mean": [np.nan] * 2, "return_std": [np.nan] * 2}
    np.testing.assert_equal(agent.evaluations, expected)
    with pytest.raises(FloatingPointError, match="the state has overflowed"):
        agent.learn(512, target=0)


def test_an_evaluation_scores_the_deterministic_policy():
    agent = widestep.PPO("CartPole-v1", seed=0, evaluate_every=1e3, num_envs=8, **SMALL).learn(1000)
    returns = widestep.evaluate(widestep.make_vec("CartPole-v1", 2000), agent.policy(), seed=0)
    assert agent.evaluations["return_mean"] == pytest.approx([returns.mean()], abs=4 * returns.std() / 32**0.5)
    assert agent.evaluations["return_std"] == pytest.approx([returns.std()], rel=0.6)


def test_evaluations_are_saved_and_go_on():
    whole, cut = (widestep.PPO(bare(), seed=0, evaluate_every=300, **SMALL) for _ in range(2))
    cut = pickle.loads(pickle.dumps(cut.learn(1500, lambda agent: agent.num_timesteps < 700)))
    np.testing.assert_equal(cut.learn(1500 - cut.num_timesteps).evaluations, whole.learn(1500).evaluations)


def test_envs_that_cannot_be_copied_are_refused():
    theirs = gymnasium.make_vec("Pendulum-v1", 8, vectorization_mode="sync")
    with pytest.raises(ValueError, match="evaluate_every needs a copy"):
        widestep.PPO(theirs, evaluate_every=100)
    with pytest.raises(ValueError, match="evaluate_every needs a copy"):
        widestep.PPO(bare(), evaluate_every=100).set_env(theirs)


@pytest.mark.parametrize("value", [0, -1, 2.5, True, "100"])
def test_a_bad_interval_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="evaluate_every"):
        widestep.PPO("CartPole-v1", evaluate_every=value)
