"""Random calls on each kind of env, on each agent and on a network, against twins that only ever take plain steps."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from robots import hopper
from user_tasks import forget_tasks_afterwards, shop

import widestep
from widestep import wrappers
from widestep._base.trees import map_tree

N = 67
JUNK = st.sampled_from([None, "x", -1, float("nan"), [[]], [0, "x"], {"a": 1}, np.zeros((2, 2, 2)), [2**80] * N])
SEEDS = st.integers(0, 9)

own_tasks = pytest.fixture(forget_tasks_afterwards)


def wrapped(envs):
    envs = wrappers.ObservationNoise(wrappers.RepeatAction(wrappers.ClipAction(envs), 2), 0.1)
    return wrappers.RecordEpisodeStatistics(wrappers.ClipReward(wrappers.FrameStackObservation(envs, 2), 0, 1))


def calls_on(task, wrap):
    class Calls(RuleBasedStateMachine):
        @initialize(
            mode=st.sampled_from(["NextStep", "SameStep"]), backend=st.sampled_from(widestep.available_backends())
        )
        def make(self, mode, backend):
            keywords = {"autoreset_mode": mode, "max_episode_steps": 5}
            self.envs = wrap(widestep.make_vec(task, N, backend=backend, **keywords))
            self.twin = wrap(widestep.make_vec(task, N, num_threads=1, **keywords))
            np.testing.assert_equal(self.envs.reset(seed=0), self.twin.reset(seed=0))

        def actions(self, seed):
            self.twin.action_space.seed(seed)
            return self.twin.action_space.sample()

        @rule(seed=SEEDS)
        def step(self, seed):
            np.testing.assert_equal(self.envs.step(self.actions(seed))[:4], self.twin.step(self.actions(seed))[:4])

        @rule(seed=SEEDS, first=st.integers(0, N))
        def step_in_two_groups(self, seed, first):
            actions = self.actions(seed)
            expected = self.twin.step(actions)[:4]
            for ids in np.split(np.random.default_rng(seed).permutation(N), [first]):
                rows = map_tree(lambda array, ids=ids: array[ids], expected)
                np.testing.assert_equal(self.envs.step(actions[ids], env_ids=ids)[:4], rows)

        @rule(seed=SEEDS, share=st.sampled_from([0, 0.3, 1]))
        def reset(self, seed, share):
            options = {"reset_mask": np.random.default_rng(seed).random(N) < share}
            np.testing.assert_equal(*(envs.reset(seed=seed, options=options) for envs in (self.envs, self.twin)))

        @rule(seed=SEEDS, steps=st.integers(1, 7))
        def collect(self, seed, steps):
            rollout = widestep.Collector(self.envs, seed=seed).collect(steps)
            self.twin.reset(seed=seed)
            for step, actions in enumerate(rollout.actions):
                np.testing.assert_equal(self.twin.step(actions)[1:3], (rollout.rewards[step], rollout.terminated[step]))

        @rule()
        def replace_by_a_pickle(self):
            self.envs = pickle.loads(pickle.dumps(self.envs))

        @precondition(lambda self: self.envs is self.envs.unwrapped)
        @rule(seed=SEEDS)
        def look_ahead_and_come_back(self, seed):
            snapshot = self.envs.snapshot()
            self.envs.simulate([self.actions(seed)] * 6, record=["observations"])
            self.envs.step(self.actions(seed))
            self.envs.restore(snapshot)

        @rule(junk=JUNK, which=st.integers(0, 2))
        def call_badly(self, junk, which):
            call = [
                lambda: self.envs.step(junk),
                lambda: self.envs.step(self.actions(0)[:1], env_ids=[junk]),
                lambda: self.envs.reset(options={"reset_mask": junk}),
            ][which]
            with pytest.raises((TypeError, ValueError)):
                call()

    return Calls


@pytest.mark.parametrize("task", ["Hopper-v5", "wrapped", "Ant-v5", "LunarLander-v3", "BipedalWalker-v3", shop, hopper])
def test_envs(task, own_tasks):
    if callable(task):
        widestep.register(own := task())
        task = own.id
    machine = calls_on("Hopper-v5", wrapped) if task == "wrapped" else calls_on(task, lambda envs: envs)
    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=20))


REPLAY = {"train_freq": 8, "gradient_steps": 3, "learning_starts": 0, "buffer_size": 200}


class Learning(RuleBasedStateMachine):
    def __init__(self, algorithm, tasks, settings):
        super().__init__()
        self.algorithm, self.tasks, self.own_settings = algorithm, tasks, settings

    @initialize(which=st.integers(0, 1), seed=SEEDS)
    def make(self, which, seed):
        sizes = {"num_envs": 9, "batch_size": 24, "hidden": (7,), "anneal": False, **self.own_settings}
        self.agent, self.twin = (
            self.algorithm(self.tasks[which], seed=seed, num_threads=threads, **sizes) for threads in (None, 1)
        )

    @rule(rate=st.sampled_from([1e-4, 1e-2]))
    def change_the_learning_rate(self, rate):
        self.agent.learning_rate = self.twin.learning_rate = rate

    @rule(updates=st.integers(1, 3))
    def learn(self, updates):
        self.agent.learn(72 * updates)
        for _ in range(updates):
            self.twin.learn(72)
        np.testing.assert_equal(self.agent.policy().layers, self.twin.policy().layers)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.agent.save(Path(folder, "agent.npz"))
            self.agent = widestep.load(Path(folder, "agent.npz"))

    @rule(junk=JUNK, method=st.sampled_from(["learn", "update", "value"]))
    def call_badly(self, junk, method):
        with pytest.raises((TypeError, ValueError)):
            getattr(self.agent, method)(junk)


@pytest.mark.parametrize(
    ("algorithm", "tasks", "own_settings"),
    [
        (widestep.PPO, ["CartPole-v1", "Hopper-v5"], {"n_steps": 8}),
        (widestep.SAC, ["Pendulum-v1", "Ant-v5"], REPLAY),
        (widestep.TD3, ["Pendulum-v1", "BipedalWalker-v3"], REPLAY),
        # The schedule of exploration spans one call of `learn`, so here it is flat.
        (widestep.DQN, ["CartPole-v1", "LunarLander-v3"], REPLAY | {"exploration_final_eps": 1.0}),
    ],
)
def test_agents(algorithm, tasks, own_settings):
    run_state_machine_as_test(
        lambda: Learning(algorithm, tasks, own_settings), settings=settings(max_examples=12, stateful_step_count=10)
    )


class NetworkCalls(RuleBasedStateMachine):
    @initialize(layer_norm=st.booleans(), seed=SEEDS)
    def make(self, layer_norm, seed):
        self.net, self.twin = (
            widestep.Network(3, (9, 5), 2, layer_norm=layer_norm, seed=seed, num_threads=threads)
            for threads in (None, 1)
        )

    @rule(seed=SEEDS, count=st.sampled_from([1, 65, 700]), steps=st.booleans())
    def train(self, seed, count, steps):
        x, results = np.random.default_rng(seed).normal(size=(count, 3)), []
        for net in (self.net, self.twin):
            y, backward = net.vjp(x)
            results.append((y, backward(y - 1)))
            net.step() if steps else net.zero_grad()
        np.testing.assert_equal(*results)

    @rule(seed=SEEDS)
    def look_without_learning(self, seed):
        y, backward = self.net.vjp(np.random.default_rng(seed).normal(size=(5, 3)))
        backward(y, weights=False)
        self.net.copy().move_toward(self.net, 0.5)

    @rule(by_pickle=st.booleans())
    def replace_by_a_copy(self, by_pickle):
        with tempfile.TemporaryDirectory() as folder:
            self.net.save(path := Path(folder, "network.npz"))
            self.net = pickle.loads(pickle.dumps(self.net)) if by_pickle else widestep.load(path)

    @rule(junk=JUNK, which=st.integers(0, 2))
    def call_badly(self, junk, which):
        call = [self.net.vjp, self.net.vjp(np.ones((4, 3)))[1], lambda junk: self.net.move_toward(junk, 0.5)][which]
        with pytest.raises((TypeError, ValueError, FloatingPointError)):  # The last is what it documents for NaN.
            call(junk)


TestNetworkCalls = NetworkCalls.TestCase
TestNetworkCalls.settings = settings(max_examples=20, stateful_step_count=15)
