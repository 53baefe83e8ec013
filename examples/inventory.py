"""Trains PPO to run a shop, which orders ten products each day and sells them to meet Poisson demand.

The task shows an array in the state, MultiDiscrete actions, and a step that allocates nothing.
"""

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

import widestep

PRODUCTS = 10
SHELF = 30  # The shop can stock this many units of each product.
CASE, MAX_CASES = 2, 5  # An action orders up to 5 cases of each product, with 2 units in a case.
MEAN_DEMAND = np.linspace(1, 6, PRODUCTS)  # in units per day


def reset(s, p, rng):
    s.stock[:] = 10


def step(s, action, p, rng):
    profit = 0.0
    for k in range(PRODUCTS):
        bought = CASE * action[k]
        offered = min(s.stock[k] + bought, SHELF)
        sold = min(offered, rng.poisson(MEAN_DEMAND[k]))
        s.stock[k] = offered - sold
        profit += p.price * sold - p.cost * bought - p.holding * s.stock[k]
    s.cash += profit
    return profit, False


def observe(s, p, out):
    out[:] = s.stock


TASK = widestep.Task(
    "Inventory-v0",
    state={"cash": float, "stock": (np.int32, PRODUCTS)},
    params={"price": 2.0, "cost": 1.0, "holding": 0.125},
    info=("cash",),
    reset=reset,
    step=step,
    observe=observe,
    observation_space=Box(0, SHELF, (PRODUCTS,), np.float32),
    action_space=MultiDiscrete([MAX_CASES + 1] * PRODUCTS),
    max_episode_steps=100,
)
widestep.register(TASK)


def order_the_mean(observations):
    """Return the actions of a baseline policy, which orders the mean demand every day."""
    return np.tile(np.round(MEAN_DEMAND / CASE).astype(int), (len(observations), 1))


if __name__ == "__main__":
    agent = widestep.PPO(TASK.id, seed=0, gamma=0.8, gae_lambda=0.8, learning_rate=0.003).learn(400_000)
    envs = widestep.make_vec(TASK.id, 500)
    steady, trained = (widestep.evaluate(envs, policy, seed=1).mean() for policy in (order_the_mean, agent.policy()))
    print(f"mean profit in 100 days: {steady:.0f} ordering the mean demand, {trained:.0f} trained")
    if trained <= steady:
        raise SystemExit("it did not beat a steady order")
