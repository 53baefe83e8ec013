"""Each long or locking call is interrupted at many moments, and its object must then work as before.

To add a case, write a generator that yields the call and the check, and mark it with `@case`.
"""

import contextlib
import copy
import functools
import os
import pickle
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from interrupts import interrupt_often
from networks import random_layers
from robots import MODEL, hopper
from support import play, random_actions
from user_tasks import registered

import widestep

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")

CASES = {}
SLOW = ("saves", "learning", "state_and_snapshots", "evaluations", "calls_on")
N = 8
PUSH = np.ones(N, int)


def case(generator, *arguments, name=None):
    CASES[name or generator.__name__] = functools.partial(contextlib.contextmanager(generator), *arguments)


def cartpoles(**keywords):
    envs = widestep.make_vec("CartPole-v1", N, **keywords)
    envs.reset(seed=0)
    return envs


def network(**keywords):
    return widestep.MLPPolicy(random_layers((4, 8, 2)), **keywords)


def works_like(envs, twin):
    """Return a check that the envs, once reset, step exactly as an undisturbed copy does."""
    expected = twin.reset(seed=1)[0], twin.step(PUSH)[:4]
    return lambda: np.testing.assert_equal((envs.reset(seed=1)[0], envs.step(PUSH)[:4]), expected)


def collects_soundly(collector):
    def check():
        top = collector.timers["collect"]
        count, steps = top.count, collector.stats.summary()["steps"]
        rollout = collector.collect(3)
        assert (list(collector.timers), top.count) == (["collect"], count + 1)
        assert "collect" not in top
        assert collector.stats.summary()["steps"] == steps + rollout.valid.sum()
        going_on = rollout.valid[:-1] & ~(rollout.terminated | rollout.truncated)[:-1]
        np.testing.assert_array_equal(rollout.observations[1:][going_on], rollout.next_observations[:-1][going_on])

    return check


@case
def steps_and_resets():
    envs = cartpoles(episode_stats=True, autoreset_mode="SameStep")
    twin = cartpoles(episode_stats=True, autoreset_mode="SameStep")
    yield lambda: (envs.reset(), envs.step(PUSH), envs.step([0] * N)), works_like(envs, twin)


@case
def asynchronous_steps():
    envs = cartpoles()
    works = works_like(envs, cartpoles())

    def check():
        with contextlib.suppress(gymnasium.error.NoAsyncCallError):
            envs.step_wait()
        works()

    yield lambda: (envs.step_async(PUSH), envs.step_wait()), check


@case
def state_and_snapshots():
    envs = cartpoles()
    snapshot = envs.snapshot()

    def call():
        envs.restore(snapshot)
        envs.set_state(envs.get_state())
        envs.get_attr("length")
        pickle.dumps(envs)

    yield call, works_like(envs, cartpoles())


@case
def restoring():
    """The envs are as in one snapshot or the other, or else they ask for a reset."""
    envs, snapshots, outcomes = cartpoles(), [], []
    for seed, length in enumerate((0.3, 0.9)):
        envs.set_params(length=length)
        envs.reset(seed=seed)
        snapshots.append(envs.snapshot())
        outcomes.append((envs.step(PUSH)[0].tolist(), envs.reset()[0].tolist()))

    def check():
        with contextlib.suppress(gymnasium.error.ResetNeeded):
            assert (envs.step(PUSH)[0].tolist(), envs.reset()[0].tolist()) in outcomes
        envs.restore(snapshots[1])

    yield lambda: [envs.restore(snapshot) for snapshot in snapshots], check


@case
def parameters():
    """Whichever values it leaves, those that are reported must be those in use."""
    envs, lengths = cartpoles(), np.linspace(0.3, 0.9, N)

    def check():
        works_like(envs, cartpoles(length=envs.get_attr("length"), gravity=envs.get_attr("gravity")))()

    yield lambda: (envs.set_params(length=lengths, gravity=5), envs.set_params(length=0.5, gravity=20)), check


@case
def simulations_and_pictures():
    envs, actions = cartpoles(), np.ones((20, N), int)
    expected = vars(envs.simulate(actions)), envs.render_batch((8, 8))

    def call():
        return vars(envs.simulate(actions)), envs.render_batch((8, 8))

    yield call, lambda: np.testing.assert_equal(call(), expected)


@case
def evaluations():
    envs, policy = cartpoles(max_episode_steps=9), network()
    expected = widestep.evaluate(envs, policy, seed=3)
    yield (
        lambda: (widestep.evaluate(envs, policy), widestep.evaluate(envs, lambda _: PUSH)),
        lambda: np.testing.assert_equal(widestep.evaluate(envs, policy, seed=3), expected),
    )


@case
def policy_calls():
    policy, observations = network(seed=0), np.zeros((N, 4))

    def check():
        np.testing.assert_equal(copy.deepcopy(policy)(observations), policy(observations))

    yield lambda: policy(observations), check


@case
def rollouts_in_the_kernel():
    collector = widestep.Collector(cartpoles(), network())
    yield lambda: collector.collect(2), collects_soundly(collector)


@case
def rollouts_from_python():
    collector = widestep.Collector(cartpoles(), lambda _: PUSH)
    yield lambda: collector.collect(2), collects_soundly(collector)


@case
def rollouts_with_a_curriculum():
    curriculum = widestep.Curriculum.from_yaml(Path(__file__).parents[2] / "examples" / "curriculum.yaml")
    collector = widestep.Collector(cartpoles(), curriculum=curriculum)
    yield lambda: collector.collect(2), collects_soundly(collector)


@case
def timers_and_statistics():
    collector = widestep.Collector(cartpoles())
    timers = collector.timers

    def call():
        with timers("outer"), timers("inner"):
            collector.stats.add("loss", 2.0)

    def check():
        call()
        assert (list(timers), list(timers["outer"]), list(timers["outer"]["inner"])) == (["outer"], ["inner"], [])
        assert collector.stats.summary()["loss"] == 2

    yield call, check


@case
def prefetching():
    with widestep.prefetch({"pole": widestep.Collector(cartpoles())}, steps=1, depth=1) as stream:

        def call():
            assert next(stream)[0] == "pole"

        yield call, call


@case
def learning():
    agent = widestep.PPO("CartPole-v1", seed=0, num_envs=N, n_steps=4, batch_size=16, n_epochs=1, hidden=(8,))

    def check():
        steps, twin = agent.num_timesteps, copy.deepcopy(agent)
        assert agent.learn(4 * N).num_timesteps == twin.learn(4 * N).num_timesteps == steps + 4 * N
        assert {len(column) for column in agent.history.values()} == {agent.num_timesteps // (4 * N)}
        assert np.isfinite(agent.value(np.zeros((1, 4)))).all()

    yield lambda: agent.learn(4 * N), check


def learning_from_a_replay_buffer(algorithm, task):
    settings = {"num_envs": N, "train_freq": 4, "gradient_steps": 2, "batch_size": 16, "learning_starts": 0}
    agent = algorithm(task, seed=0, hidden=(8,), buffer_size=100, **settings)

    def check():
        steps, twin = agent.num_timesteps, copy.deepcopy(agent)
        assert agent.learn(4 * N).num_timesteps == twin.learn(4 * N).num_timesteps == steps + 4 * N
        assert {len(column) for column in agent.history.values()} == {agent.num_timesteps // (4 * N)}
        assert np.isfinite(agent.value(agent.get_env().observation_space.sample())).all()

    yield lambda: agent.learn(4 * N), check


case(learning_from_a_replay_buffer, widestep.SAC, "Pendulum-v1", name="learning_by_sac")
case(learning_from_a_replay_buffer, widestep.TD3, "Pendulum-v1", name="learning_by_td3")
case(learning_from_a_replay_buffer, widestep.DQN, "CartPole-v1", name="learning_by_dqn")


def calls_on(task):
    """These tasks carry contacts from step to step, which an interrupted call must not leave half made."""
    envs, twin = (widestep.make_vec(task, N, max_episode_steps=3) for _ in range(2))
    collector, actions = widestep.Collector(envs), random_actions(envs, 2)
    expected = twin.reset(seed=1)[0], play(twin, actions)

    def call():
        envs.reset(), envs.step(actions[0]), envs.set_state(envs.get_state()), envs.restore(envs.snapshot())
        envs.simulate(actions), collector.collect(2)

    yield call, lambda: np.testing.assert_equal((envs.reset(seed=1)[0], play(envs, actions)), expected)


case(calls_on, "Ant-v5", name="calls_on_a_3d_task")
case(calls_on, "BipedalWalker-v3", name="calls_on_a_box2d_task")


@case
def calls_on_a_robot():
    with registered(hopper()) as task:
        yield from calls_on(task)


@case
def rollouts_of_physics():
    physics = widestep.Physics(MODEL)
    start = MODEL.qpos0, np.zeros(MODEL.nv), np.ones((5, N, MODEL.nu))
    expected = physics.rollout(*start)
    yield lambda: physics.rollout(*start), lambda: np.testing.assert_equal(physics.rollout(*start), expected)


@case
def steps_of_a_network():
    net, x = widestep.Network(3, (8,), 2, seed=0), np.ones((5, 3))

    def train(net):
        net.zero_grad()
        y, backward = net.vjp(x)
        backward(y - 1)
        net.step()
        return net(x)

    def check():
        twin = net.copy()
        np.testing.assert_array_equal(train(net), train(twin))

    yield lambda: train(net), check


def wrapped_cartpoles():
    envs = widestep.wrappers.RecordEpisodeStatistics(widestep.wrappers.RepeatAction(cartpoles(), 2))
    return widestep.wrappers.FrameStackObservation(widestep.wrappers.ClipReward(envs, 0, 1), 3)


@case
def wrapped_steps():
    envs = wrapped_cartpoles()
    yield lambda: (envs.reset(), envs.step(PUSH), envs.step(PUSH)), works_like(envs, wrapped_cartpoles())


@case
def wrapped_rollouts():
    envs = widestep.wrappers.NormalizeReward(widestep.wrappers.NormalizeObservation(wrapped_cartpoles()))
    collector = widestep.Collector(envs)
    yield lambda: collector.collect(2), collects_soundly(collector)


@case
def saves():
    policy = network()

    def check():
        assert os.listdir() == ["policy.npz"]
        assert isinstance(widestep.load("policy.npz"), widestep.MLPPolicy)

    yield lambda: policy.save("policy.npz"), check


@case
def recordings():
    envs = cartpoles()
    with widestep.VideoRecorder(envs, "run.cast", [0], size=(4, 4)) as recorded:
        yield lambda: recorded.step(PUSH), works_like(recorded, cartpoles())
    assert sorted(os.listdir()) == ["run.cast", "run.cast.json"]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", CASES)
def test_it_is_usable_after_ctrl_c(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with CASES[name]() as (call, check):
        interrupt_often(call, check, times=60 if name.startswith(SLOW) else 300)
