"""Random calls on planar, typed and wrapped envs and on the learner, against twins that only ever take plain steps."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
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


@pytest.mark.parametrize("kind", ["planar", "wrapped", "typed"])
def test_envs(kind, own_tasks):
    if kind == "typed":
        widestep.register(task := shop())
    machine = calls_on(task.id if kind == "typed" else "Hopper-v5", wrapped if kind == "wrapped" else lambda envs: envs)
    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=20))


class Learning(RuleBasedStateMachine):
    @initialize(task=st.sampled_from(["CartPole-v1", "Hopper-v5"]), seed=SEEDS)
    def make(self, task, seed):
        sizes = {"num_envs": 9, "n_steps": 8, "batch_size": 24, "hidden": (7,), "anneal": False}
        self.agent, self.twin = (widestep.PPO(task, seed=seed, num_threads=threads, **sizes) for threads in (None, 1))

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


TestLearning = Learning.TestCase
TestLearning.settings = settings(max_examples=12, stateful_step_count=10)
