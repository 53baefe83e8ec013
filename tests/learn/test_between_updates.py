"""What users do with an agent and its envs between updates."""

import copy
import os
import pickle
import weakref

import gymnasium
import numpy as np
import pytest
from support import run_python

import widestep
from widestep import wrappers

SMALL = {"seed": 0, "n_steps": 5, "hidden": (4,)}


class TenSteps(gymnasium.Env):
    """Pays 1 on each step, and always looks the same."""

    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


def ten_steps():
    return gymnasium.wrappers.TimeLimit(TenSteps(), 10)


def cartpoles(**keywords):
    """With no force, a pole stands for all ten steps."""
    return widestep.make_vec("CartPole-v1", 2, max_episode_steps=10, force_mag=1e-3, **keywords)


ENVS = {
    "sync": lambda: gymnasium.vector.SyncVectorEnv([ten_steps] * 2),
    "async": lambda: gymnasium.vector.AsyncVectorEnv([ten_steps] * 2),
    "ours": cartpoles,
    "our wrapper": lambda: wrappers.FrameStackObservation(cartpoles(episode_stats=True), 2),
    "their wrapper": lambda: gymnasium.wrappers.vector.ClipReward(cartpoles(), 0, 1),
}
MOVES = {
    "evaluate": lambda envs, agent: widestep.evaluate(envs, agent.policy()),
    "reset": lambda envs, agent: envs.reset(),
    "partial reset": lambda envs, agent: envs.unwrapped.reset(options={"reset_mask": np.array([True, False])}),
    "step": lambda envs, agent: envs.step(np.zeros(2, int)),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", ENVS)
def test_returns_are_right_after_the_envs_have_been_moved(kind, move):
    envs = ENVS[kind]()
    agent = widestep.PPO(envs, **SMALL).learn(10)
    MOVES[move](envs, agent)
    history = agent.learn(60).history
    envs.close()
    assert set(history["return_mean"][history["episodes"] > 0]) == {10}
    assert history["length_mean"][-1] == 10


@pytest.mark.parametrize("kind", ["ours", "their wrapper"])
def test_returns_are_right_after_a_restore(kind):
    envs = ENVS[kind]()
    agent = widestep.PPO(envs, **SMALL).learn(10)
    snapshot = envs.unwrapped.snapshot()
    agent.learn(10)
    envs.unwrapped.restore(snapshot)
    assert agent.learn(60).history["return_mean"][-1] == 10


@pytest.mark.parametrize("kind", ["sync", "their wrapper"])
def test_envs_that_are_only_looked_at_keep_their_episodes(kind):
    agent = widestep.PPO(ENVS[kind](), **SMALL).learn(20, lambda agent: agent.get_env().unwrapped.get_attr("spec"))
    assert agent.history["episodes"].tolist() == [0, 2]


def test_gymnasiums_envs_can_still_be_copied_and_freed():
    envs = ENVS["sync"]()
    widestep.PPO(envs, **SMALL).learn(10)
    assert b"widestep" not in pickle.dumps(envs)
    for each in (copy.deepcopy(envs), pickle.loads(pickle.dumps(envs)), envs):
        assert [each.step([0, 0])[3].all() for _ in range(5)] == [False] * 4 + [True]
    reference = weakref.ref(envs)
    del envs, each
    assert reference() is None


def test_each_sampling_policy_has_fresh_draws_that_leave_the_run_alone():
    agent, twin, other = (widestep.PPO("Pendulum-v1", num_envs=2, **SMALL) for _ in range(3))
    draws, again = ([each.policy(False)(np.zeros((1, 3))).item() for _ in range(5)] for each in (agent, twin))
    assert len(set(draws)) == 5
    assert draws == again
    agent.learn(50, lambda agent: agent.policy(deterministic=False))
    np.testing.assert_equal(agent.policy().layers, other.learn(50).policy().layers)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_never_waits_for_a_thread_that_it_lacks():
    program = """
import os, signal, threading, gymnasium, widestep

def in_child():
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            agent.policy()
        except RuntimeError:
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def pause(rewards):
    inside.set()
    resume.wait()
    return rewards

inside, resume = threading.Event(), threading.Event()
agent = widestep.PPO(gymnasium.wrappers.vector.TransformReward(widestep.make_vec("CartPole-v1", 2), pause), n_steps=4)
thread = threading.Thread(target=agent.learn, args=(1,))
thread.start()
inside.wait()
during = in_child()
resume.set()
thread.join()
assert (during, in_child()) == (1, 0)
"""
    run_python(program)
