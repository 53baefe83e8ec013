"""Trains PPO to trade on a long table of prices, of which it observes a recent window.

The task shows how to share data between envs as a table, and how to replace it with unseen data for testing.
"""

import numpy as np
from gymnasium.spaces import Box, Discrete

import widestep

WINDOW, EPISODE = 32, 250  # in days


def synthetic_prices(seed, days=200_000):
    """Return a random walk whose drift persists for some weeks, so that recent prices help to predict it."""
    rng = np.random.default_rng(seed)
    drift = np.convolve(rng.normal(0, 0.001, days), 0.95 ** np.arange(200), "same")
    moves = drift + rng.normal(0, 0.01, days)
    level = np.cumsum(moves)
    # Subtracting a long moving average keeps the price from wandering far.
    return 100 * np.exp(level - np.convolve(level, np.ones(2001) / 2001, "same"))


def reset(s, p, rng):
    s.day = rng.integers(WINDOW, len(p.prices) - EPISODE)
    s.wealth = 1_000_000


def step(s, action, p, rng):
    gain = action * (p.prices[s.day + 1] / p.prices[s.day] - 1) - p.fee * abs(action - s.position)
    s.day, s.position = s.day + 1, action
    s.wealth *= 1 + gain
    return 100 * gain, False, s.day == len(p.prices) - 1


def observe(s, p, out):
    out[:WINDOW] = p.prices[s.day - WINDOW : s.day] * (1 / p.prices[s.day]) - 1
    out[WINDOW] = s.position


TASK = widestep.Task(
    "Replay-v0",
    state={"day": int, "position": np.int8, "wealth": float},
    params={"fee": 0.0005},
    tables={"prices": synthetic_prices(seed=0)},
    info=("wealth",),
    reset=reset,
    step=step,
    observe=observe,
    observation_space=Box(-1, np.inf, (WINDOW + 1,), np.float32),
    action_space=Discrete(3, start=-1),  # The action is the position: short, none or long.
    max_episode_steps=EPISODE,
)
widestep.register(TASK)


def buy_and_hold(observations):
    return np.ones(len(observations), int)


if __name__ == "__main__":
    agent = widestep.PPO(TASK.id, seed=0, hidden=(32,), gamma=0.5).learn(300_000)
    envs = widestep.make_vec(TASK.id, 1000, prices=synthetic_prices(seed=1))
    held, trained = (widestep.evaluate(envs, policy, seed=1).mean() for policy in (buy_and_hold, agent.policy()))
    print(f"mean of a year's gains on unseen prices, in percent: {held:.1f} holding, {trained:.1f} trained")
    if trained < held + 10:
        raise SystemExit("it did not beat holding")
