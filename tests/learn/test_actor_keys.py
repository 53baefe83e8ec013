"""PPO's `actor_keys`, with which the critic sees more than the actor."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from user_tasks import registered

import widestep


def reset(s, p, rng):
    s.bonus, s.cue = rng.integers(2), rng.integers(2)


def step(s, action, p, rng):
    return (action == s.cue) + 3.0 * s.bonus, True


def observe(s, p, out):
    out["bonus"][:] = s.bonus
    out["cue"][0] = s.cue


@pytest.fixture(scope="module")
def agent():
    space = spaces.Dict(bonus=spaces.Box(0, 1, (3,)), cue=spaces.Discrete(2))
    functions = {"reset": reset, "step": step, "observe": observe}
    task = widestep.Task(
        "Cued-v0",
        state={"bonus": int, "cue": int},
        observation_space=space,
        action_space=spaces.Discrete(2),
        **functions,
    )
    with registered(task):
        yield widestep.PPO("Cued-v0", seed=0, actor_keys=["cue"], hidden=(16,), learning_rate=0.01).learn(30_000)


def test_the_actor_needs_only_its_keys_while_the_critic_sees_them_all(agent, tmp_path):
    whole = {"bonus": np.repeat([[0.0], [1.0]], 3, axis=1), "cue": np.array([1, 0])}
    assert agent.value(whole) == pytest.approx([1, 4], abs=0.2)
    agent.save(tmp_path / "agent.npz"), agent.policy().save(tmp_path / "policy.npz")
    for policy in (widestep.load(tmp_path / "agent.npz").learn(1).policy(), widestep.load(tmp_path / "policy.npz")):
        assert policy.layers[0][0].shape == (16, 2)
        assert policy(whole).tolist() == policy({"cue": whole["cue"]}).tolist() == [1, 0]
        assert policy.to_torch()({"cue": torch.tensor([1, 0])}).tolist() == [1, 0]


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_its_policy_runs_in_envs_that_have_more_keys(agent, mode):
    returns = widestep.evaluate(
        gymnasium.make_vec("widestep/Cued-v0", 20, mode, max_episode_steps=5), agent.policy(), seed=0
    )
    assert set(returns) == {1, 4}


def test_bad_keys(agent):
    with pytest.raises(ValueError, match="actor_keys has 'cues', which the observations lack; did you mean 'cue'"):
        widestep.PPO("Cued-v0", actor_keys=["cues"])
    with pytest.raises(ValueError, match="needs Dict observations"):
        widestep.PPO("CartPole-v1", actor_keys=["cue"])
