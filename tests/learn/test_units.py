"""Default PPO solves a small task in any units of its observations, actions and rewards."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

import widestep
from widestep._learn import settings
from widestep._policy.mlp import mlp_of


class Cue(gymnasium.vector.VectorEnv):
    """Each step shows one of two cues, and pays for an action that is a quarter or three quarters up its range.

    The observations and the rewards are each an (offset, scale) away from the numbers 0 to 1. An episode has `length`
    steps, and is truncated if it has more than one, unless `terminates` is True.
    """

    def __init__(
        self, actions=None, observations=(0, 1), rewards=(0, 1), length=1, terminates=False, span=None, num_envs=64
    ):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = Box(-np.inf, np.inf, (1,))
        self.single_action_space = actions or Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observations, self.rewards, self.length = observations, rewards, length
        self.terminates = terminates or length == 1
        self.span = span or (actions and (actions.low.astype(float), actions.high.astype(float)))

    def observe(self, cues):
        return (self.observations[0] + self.observations[1] * cues[:, None]).astype(np.float32)

    def score(self, cues, actions):
        """Return 1 for the best action, and less for others."""
        if self.span is None:
            return (actions == cues).astype(float)
        low, high = self.span
        return 1 - np.abs((actions - low) / (high - low) - 0.25 - 0.5 * cues[:, None]).mean(axis=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.cues = 0, self.np_random.integers(2, size=self.num_envs)
        return self.observe(self.cues), {}

    def step(self, actions):
        self.steps = (self.steps + 1) % (self.length + 1)
        rewards = (self.rewards[0] + self.rewards[1] * self.score(self.cues, actions)) * (self.steps > 0)
        self.cues = self.np_random.integers(2, size=self.num_envs)
        ended = np.full(self.num_envs, self.steps == self.length)
        return self.observe(self.cues), rewards, ended & self.terminates, ended & (not self.terminates), {}


def final_score(envs, agent):
    """Return the mean score. Discrete actions are sampled, since the likelier of two can be right by chance."""
    cues = np.arange(1000) % 2
    return envs.score(cues, agent.policy(deterministic=envs.span is not None)(envs.observe(cues))).mean()


UNITS = [
    {"actions": Box(20, 100, (1,))},
    {"actions": Box(-3e-6, -1e-6, (1,))},
    {"actions": Box(np.float32([0, -1e9]), np.float32([1e-3, 3e9]))},
    {"actions": Box(10_000, 10_004, (1,))},
    {"actions": Box(0, 400, (1,), np.int64)},
    {"actions": Box(200, 204, (1,), np.uint8)},
    {"actions": Box(20, np.inf, (1,)), "span": (20, 100)},
    {"actions": Box(np.finfo("f").min, np.finfo("f").max, (1,)), "span": (-1, 1)},
    {"observations": (1e6, 1)},
    {"observations": (0, 1e-9)},
    {"observations": (-1e15, 1e12)},
    {"rewards": (20, 1)},
    {"rewards": (-1e9, 1)},
    {"rewards": (0, 1e-12)},
    {"rewards": (1e20, 1e18)},
    {"rewards": (1e5, 1), "length": 20},
    {"rewards": (20, 1), "length": 5, "terminates": True},
    {"rewards": (1e4, 1), "length": 10, "terminates": True},
    {"actions": Box(20, 100, (2,)), "observations": (1e6, 1), "rewards": (-500, 0.01), "length": 10},
]


@pytest.mark.parametrize("units", UNITS, ids=str)
def test_the_defaults_solve_the_task(units):
    envs = Cue(**units)
    agent = widestep.PPO(envs, seed=0).learn(250_000 if "actions" in units else 60_000)
    assert final_score(envs, agent) > 0.95


@pytest.mark.parametrize("length", [1, 4])
def test_a_single_env_learns_despite_an_offset_in_its_rewards(length):
    envs = Cue(rewards=(1e6, 1), length=length, terminates=True, num_envs=1)
    assert final_score(envs, widestep.PPO(envs, seed=0, n_steps=200, batch_size=20).learn(1200)) > 0.9


def test_small_costs_do_not_stop_the_search_for_a_distant_goal(monkeypatch):
    monkeypatch.setattr(settings, "is_registered", lambda task: False)  # The task then gets the general defaults.
    agent = widestep.PPO("MountainCarContinuous-v0", seed=0).learn(250_000)
    assert agent.settings["log_std_init"] is None
    assert widestep.evaluate(widestep.make_vec("MountainCarContinuous-v0", 32), agent.policy(), seed=0).mean() > 90


def test_the_policy_standardises_observations_by_their_true_spread():
    agent = widestep.PPO(Cue(observations=(1e6, 1)), seed=0).learn(4096)
    mean, std = mlp_of(agent.policy()).normalize
    np.testing.assert_allclose([mean[0] - 1e6, std[0]], 0.5, atol=0.04)


@pytest.mark.parametrize(
    ("units", "value"),
    [
        ({"rewards": (-300, 2)}, -298),
        ({"rewards": (1e-6, 1e-8), "length": 20}, 1.01e-6 / (1 - 0.9)),
        ({"rewards": (50, 1), "length": 2, "terminates": True}, 51 * (1 + 0.9 / 2)),
    ],
    ids=str,
)
def test_values_are_in_the_units_of_the_rewards(units, value):
    envs = Cue(**units)
    agent = widestep.PPO(envs, seed=0, gamma=0.9, gae_lambda=1).learn(80_000)
    np.testing.assert_allclose(agent.value(envs.observe(np.array([0, 1]))), value, rtol=0.01)


def test_the_entropy_and_the_log_probs_are_in_the_units_of_the_actions():
    agent = widestep.PPO(Cue(Box(20, 100, (3,))), seed=0, learning_rate=0).learn(4096)
    np.testing.assert_allclose(agent.policy(deterministic=False).log_std, np.log(40), rtol=1e-6)
    np.testing.assert_allclose(agent.history["entropy"], 3 * np.log(40 * np.sqrt(2 * np.pi * np.e)), rtol=1e-5)
    assert abs(agent.history["approx_kl"][0]) < 1e-6


def test_log_std_init_keeps_the_units_of_the_envs():
    policy = widestep.PPO(Cue(Box(20, 100, (1,))), seed=0, log_std_init=0.5).policy(deterministic=False)
    assert (policy.log_std.tolist(), policy.layers[-1][1].tolist()) == ([0.5], [0])


def test_a_saved_agent_keeps_its_units(tmp_path):
    units = {"actions": Box(20, 100, (1,)), "observations": (1e6, 1), "rewards": (500, 1), "length": 10}
    agent = widestep.PPO(Cue(**units), seed=0).learn(8192)
    with warnings.catch_warnings(action="ignore"):  # These envs are not widestep's, so the file leaves them out.
        agent.save(tmp_path / "agent.npz")
    loaded = widestep.load(tmp_path / "agent.npz")
    observations = Cue(**units).observe(np.array([0, 1]))
    for each in (agent, loaded):
        each.set_env(Cue(**units))
        each.learn(4096)
    np.testing.assert_array_equal(loaded.policy()(observations), agent.policy()(observations))
    np.testing.assert_array_equal(loaded.value(observations), agent.value(observations))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4, 8))
def test_a_constant_cost_for_each_step_still_leads_to_the_goal(seed, monkeypatch):
    def make(count):
        return gymnasium.wrappers.vector.TransformReward(widestep.make_vec("Acrobot-v1", count), lambda r: 1e-7 * r)

    monkeypatch.setattr(settings, "is_registered", lambda task: False)  # The task then gets the general defaults.
    agent = widestep.PPO(make(64), seed=seed).learn(100_000)
    assert agent.settings["log_std_init"] is None
    assert widestep.evaluate(make(32), agent.policy(), seed=0).mean() > -120e-7
