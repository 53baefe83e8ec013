"""What users do with an agent and its envs between updates."""

import copy
import os
import pickle
import weakref
from types import SimpleNamespace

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


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("kind", ["sync", "their wrapper"])
def test_a_collector_goes_on_from_new_episodes_of_envs_that_it_cannot_follow(kind, move):
    envs, policy = ENVS[kind](), widestep.PPO(ENVS[kind](), **SMALL).policy()
    collector = widestep.Collector(envs, policy, seed=0)
    assert [collector.collect(3).episode_steps[0].tolist() for _ in range(2)] == [[0, 0], [3, 3]]
    MOVES[move](envs, SimpleNamespace(policy=lambda: policy))
    assert collector.collect(10).episode_steps[:, 0].tolist() == list(range(10))
    summary = collector.stats.summary()
    assert (summary["episodes"], summary["return_mean"]) == (2, 10)


@pytest.mark.parametrize(("is_moved", "first_step"), [(False, 3), (True, 0)])
def test_a_copy_of_a_collector_goes_on_as_the_original_does(is_moved, first_step):
    envs = ENVS["sync"]()
    collector = widestep.Collector(envs, seed=0)
    collector.collect(3)
    if is_moved:
        envs.step([0, 0])
    for each in (copy.deepcopy(collector), pickle.loads(pickle.dumps(collector)), collector):
        assert each.collect(1).episode_steps.tolist() == [[first_step] * 2]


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_call_a_policy_that_was_counting_a_call():
    program = """
import os, signal, numpy as np, widestep
from widestep._policy import mlp

policy = widestep.MLPPolicy([(np.ones((2, 4)), np.zeros(2))])
with mlp._call_count_guard.in_turn():
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(len(policy(np.zeros((3, 4)))))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
"""
    run_python(program)
