"""Tests that `evaluate` gives the same returns as a plain loop over `step`."""

import gymnasium
import numpy as np
import pytest
from networks import policy_for
from support import ALL_BUT_HUMANOIDS

import widestep

ENGINES = [{"backend": backend} for backend in widestep.available_backends()] + [{"exact": True}]


def plain_loop(envs, policy, seed):
    observations, _ = envs.reset(seed=seed)
    returns, running, space = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool), envs.single_action_space
    while running.any():
        actions = policy(observations)
        actions = np.clip(actions, space.low, space.high) if isinstance(space, gymnasium.spaces.Box) else actions
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += running * rewards
        running &= ~(terminated | truncated)
    return returns


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("task", ALL_BUT_HUMANOIDS)
@pytest.mark.parametrize("members", [None, 37])
def test_equals_a_plain_loop(task, engine, members, monkeypatch):
    envs = widestep.make_vec(task, 301, max_episode_steps=80, **engine)
    monkeypatch.setenv("WIDESTEP_BACKEND", envs.backend)  # Direct calls must use the same backend as the envs.
    policy, _ = policy_for(envs, members, deterministic=True)
    np.testing.assert_array_equal(widestep.evaluate(envs, policy, seed=3), plain_loop(envs, policy, 3), strict=True)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_every_path_gives_the_same_returns(task, mode):
    ours = widestep.make_vec(task, 3, exact=True, autoreset_mode=mode)
    policy, _ = policy_for(ours, 2, deterministic=True)
    expected = plain_loop(gymnasium.make_vec(task, 3, "sync"), policy, 5)
    theirs = [gymnasium.make_vec(task, 3, kind, {"autoreset_mode": mode}) for kind in ("sync", "async")]
    for envs in (ours, *theirs):
        for form in (policy, lambda observations: (policy(observations), {"unused": observations})):
            np.testing.assert_array_equal(widestep.evaluate(envs, form, seed=5), expected)
        envs.close()


def test_wrappers_are_stepped_through():
    envs = widestep.make_vec("CartPole-v1", 50)
    policy, _ = policy_for(envs, deterministic=True)
    doubled = gymnasium.wrappers.vector.TransformReward(envs, lambda rewards: 2 * rewards)
    np.testing.assert_array_equal(widestep.evaluate(doubled, policy, 0), 2 * widestep.evaluate(envs, policy, 0))


def test_gymnasiums_numpy_cartpole():
    envs = gymnasium.make_vec("CartPole-v1", 20)
    policy, _ = policy_for(envs, deterministic=True)
    np.testing.assert_array_equal(widestep.evaluate(envs, policy, 0), plain_loop(envs, policy, 0))


def test_a_list_of_seeds_gives_members_the_same_starts():
    envs = widestep.make_vec("Pendulum-v1", 15)
    population, layers = policy_for(envs, 5)
    scores = widestep.evaluate(envs, population, np.repeat([7, 8, 9], 5)).reshape(3, 5)
    for member in range(5):
        alone = widestep.MLPPolicy([(weight[member], bias[member]) for weight, bias in layers], log_std=0.5)
        expected = widestep.evaluate(widestep.make_vec("Pendulum-v1", 3), alone, [7, 8, 9])
        np.testing.assert_array_equal(scores[:, member], expected)


def test_sampled_actions_depend_only_on_the_seed():
    few, many = (widestep.make_vec("Pendulum-v1", n, num_threads=threads) for n, threads in [(70, 1), (1000, 2)])
    policy, _ = policy_for(few)
    returns = widestep.evaluate(few, policy, 1)
    np.testing.assert_array_equal(returns, widestep.evaluate(many, policy, 1)[:70])
    collected = widestep.Collector(few, policy, seed=1).collect(200).rewards
    np.testing.assert_array_equal(returns, collected.sum(0, np.float64))
    assert (returns != widestep.evaluate(few, policy, 2)).all()
    assert (widestep.evaluate(few, policy) != widestep.evaluate(few, policy)).all()


@pytest.mark.parametrize("kind", ["widestep", "sync", "async"])
def test_envs_without_a_step_limit_are_refused(kind):
    if kind == "widestep":
        envs = widestep.make_vec("CartPole-v1", 2, max_episode_steps=-1)
    else:
        envs = gymnasium.make_vec("CartPole-v1", 2, kind, max_episode_steps=-1)
    with pytest.raises(ValueError, match="step limit"):
        widestep.evaluate(envs, policy_for(envs)[0])
    assert envs.reset()[0].shape == (2, 4)
    envs.close()


def test_bad_arguments_are_refused():
    envs = widestep.make_vec("CartPole-v1", 2)
    with pytest.raises(TypeError, match="vector env"):
        widestep.evaluate(gymnasium.make("CartPole-v1"), None)
    with pytest.raises(TypeError, match="callable"):
        widestep.evaluate(envs, "policy.npz")
    with pytest.raises(ValueError, match="seed has length 3"):
        widestep.evaluate(envs, None, [1, 2, 3])
