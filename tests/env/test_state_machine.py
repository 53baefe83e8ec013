"""Tests random sequences of valid and invalid calls against a plain model built on Gymnasium's single envs."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import error
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import widestep

N = 3
SEEDS = st.none() | st.integers(0, 5) | st.lists(st.none() | st.integers(0, 5), min_size=N, max_size=N)
MASKS = st.lists(st.booleans(), min_size=N, max_size=N).map(np.array)
ACTIONS = st.lists(st.integers(0, 1), min_size=N, max_size=N)
JUNK = st.sampled_from(
    [object(), "x", -1, 1e400, float("nan"), [[]], [0, "x", 1], {"a": 1}, np.zeros((2, 2, 2)), 1j, b"", [2**80] * 7]
)


class Model:
    """A reference vector env that keeps a list of Gymnasium's CartPoles."""

    def __init__(self, mode, limit):
        self.mode, self.limit = mode, limit
        self.envs = [gymnasium.make("CartPole-v1").unwrapped for _ in range(N)]
        self.lengths, self.returns, self.ended = [0] * N, [0.0] * N, [False] * N

    def restart(self, index, seed=None):
        self.envs[index].reset(seed=seed)
        self.lengths[index], self.returns[index], self.ended[index] = 0, 0.0, False

    def reset(self, seed, mask):
        seeds = seed if isinstance(seed, list) else [None if seed is None else seed + index for index in range(N)]
        for index in np.flatnonzero(mask):
            self.restart(index, seeds[index])

    def step(self, actions):
        """Return each env's reward and flags, and the return and length of its episode if that has just ended."""
        return [self.step_one(index, action) for index, action in enumerate(actions)]

    def step_one(self, index, action):
        if self.ended[index]:
            self.restart(index)
            return 0, False, False, 0, 0
        self.envs[index].steps_beyond_terminated = None
        _, reward, terminated, _, _ = self.envs[index].step(action)
        self.lengths[index] += 1
        self.returns[index] += reward
        truncated = self.lengths[index] >= self.limit
        self.ended[index] = terminated or truncated
        episode = (self.returns[index], self.lengths[index]) if self.ended[index] else (0, 0)
        if self.ended[index] and self.mode == "SameStep":
            self.restart(index)
        return reward, terminated, truncated, *episode

    def states(self):
        return np.array([env.state for env in self.envs])


def when_idle(function):
    return precondition(lambda self: self.pending is None)(function)


class Calls(RuleBasedStateMachine):
    """A Hypothesis state machine that makes each call on both our envs and the model, and compares them."""

    @initialize(
        mode=st.sampled_from(["NextStep", "SameStep", "Disabled"]),
        limit=st.integers(1, 6),
        backend=st.sampled_from(widestep.available_backends()),
    )
    def make(self, mode, limit, backend):
        self.envs = widestep.make_vec(
            "CartPole-v1",
            N,
            exact=True,
            autoreset_mode=mode,
            max_episode_steps=limit,
            backend=backend,
            episode_stats=True,
        )
        self.model, self.pending = Model(mode, limit), None
        self.reset(0, np.ones(N, bool))
        self.take_snapshot()

    @when_idle
    @rule(seed=SEEDS, mask=MASKS)
    def reset(self, seed, mask):
        self.model.reset(seed, mask)
        observations, _ = self.envs.reset(seed=seed, options={"reset_mask": mask})
        np.testing.assert_array_equal(observations, self.model.states().astype(np.float32))

    def check_step(self, result, expected):
        observations, rewards, terminated, truncated, info = result
        episode = info.get("episode", {"r": [0] * N, "l": [0] * N})
        assert list(zip(rewards, terminated, truncated, episode["r"], episode["l"], strict=True)) == expected
        np.testing.assert_array_equal(observations, self.model.states().astype(np.float32))

    @when_idle
    @rule(sequence=st.lists(ACTIONS, min_size=1, max_size=4), last_waits=st.booleans())
    def step(self, sequence, last_waits):
        for actions in sequence:
            if self.model.mode == "Disabled" and any(self.model.ended):
                with pytest.raises(error.ResetNeeded, match=f"env {self.model.ended.index(True)} "):
                    self.envs.step(actions)
            elif last_waits and actions is sequence[-1]:
                self.envs.step_async(actions)
                self.pending = self.model.step(actions)
                return
            else:
                self.check_step(self.envs.step(actions), self.model.step(actions))

    @when_idle
    @rule(order=st.permutations(range(N)), count=st.integers(0, N), actions=ACTIONS)
    def step_some(self, order, count, actions):
        ids = [env for env in order[:count] if not (self.model.mode == "Disabled" and self.model.ended[env])]
        observations, *outcome, _ = self.envs.step(actions[: len(ids)], env_ids=ids)
        expected = [self.model.step_one(env, action)[:3] for env, action in zip(ids, actions, strict=False)]
        assert list(zip(*outcome, strict=True)) == expected
        np.testing.assert_array_equal(observations, self.model.states()[ids].astype(np.float32))

    @rule()
    def step_wait(self):
        if self.pending is None:
            with pytest.raises(error.NoAsyncCallError):
                self.envs.step_wait()
        else:
            self.check_step(self.envs.step_wait(), self.pending)
            self.pending = None

    @when_idle
    @rule(angle=st.floats(-0.25, 0.25), mask=MASKS)
    def set_state(self, angle, mask):
        self.envs.set_state([0, 0, angle, 1], mask)
        for index in np.flatnonzero(mask):
            self.model.envs[index].state, self.model.ended[index] = np.array([0, 0, angle, 1]), False

    @when_idle
    @rule(name=st.sampled_from(["gravity", "force_mag"]), value=st.integers(1, 20) | st.permutations([2, 9, 15]))
    def set_params(self, name, value):
        self.envs.set_params(**{name: value})
        for env, own in zip(self.model.envs, np.broadcast_to(value, N), strict=True):
            setattr(env, name, float(own))

    @when_idle
    @rule()
    def take_snapshot(self):
        self.saved = self.envs.snapshot(), copy.deepcopy(self.model)

    @when_idle
    @rule()
    def restore(self):
        self.envs.restore(self.saved[0])
        self.model = copy.deepcopy(self.saved[1])

    @when_idle
    @rule()
    def replace_by_a_pickle(self):
        old, self.envs = self.envs, pickle.loads(pickle.dumps(self.envs))
        old.close()
        with pytest.raises(error.ClosedEnvironmentError):
            old.reset()

    @when_idle
    @rule(sequence=st.lists(ACTIONS, min_size=1, max_size=4))
    def look_without_moving(self, sequence):
        ahead, returns = copy.deepcopy(self.model), np.zeros(N)
        ahead.mode = "Disabled"
        for actions in sequence:
            for index in np.flatnonzero(np.logical_not(ahead.ended)):
                returns[index] += ahead.step_one(index, actions[index])[0]
        result = self.envs.simulate(sequence, record=["images"], size=(5, 7))
        np.testing.assert_array_equal(result.returns, returns)
        np.testing.assert_array_equal(result.final_state, ahead.states())

    @rule(junk=JUNK, which=st.integers(0, 14))
    def call_badly(self, junk, which):
        envs = self.envs
        call = [
            lambda: envs.step(junk),
            lambda: envs.step_async(junk),
            lambda: envs.step([0], env_ids=junk),
            lambda: envs.reset(seed=junk),
            lambda: envs.reset(seed=1, options={"reset_mask": junk}),
            lambda: envs.set_state(junk),
            lambda: envs.set_state(np.zeros(4), junk),
            lambda: envs.set_params(gravity=1, length=junk),
            lambda: envs.set_attr("kinematics_integrator", junk),
            lambda: envs.restore(junk),
            lambda: envs.simulate(junk),
            lambda: envs.simulate([[0] * N], state=junk),
            lambda: envs.simulate([[0] * N], stride=junk),
            lambda: envs.render_batch(size=junk),
            lambda: envs.render_batch(env_ids=junk, out=junk),
        ][which]
        with pytest.raises((TypeError, ValueError, error.AlreadyPendingCallError)):
            call()

    @invariant()
    def states_agree(self):
        if self.pending is None:
            np.testing.assert_array_equal(self.envs.get_state(), self.model.states())


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=120, stateful_step_count=40)
