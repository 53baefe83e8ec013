"""A shop orders ten products each day, and meets Poisson demand: an array for state, and MultiDiscrete actions."""

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

import widestep

PRODUCTS, SHELF, CASE, MAX_CASES = 10, 30, 2, 5  # a shelf holds 30 units, and a case has 2
MEAN_DEMAND = np.linspace(1, 6, PRODUCTS)  # units a day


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
    return np.tile(np.round(MEAN_DEMAND / CASE).astype(int), (len(observations), 1))


if __name__ == "__main__":
    agent = widestep.PPO(TASK.id, seed=0, gamma=0.8, gae_lambda=0.8, learning_rate=0.003).learn(400_000)
    envs = widestep.make_vec(TASK.id, 500)
    steady, trained = (widestep.evaluate(envs, policy, seed=1).mean() for policy in (order_the_mean, agent.policy()))
    print(f"mean profit in 100 days: {steady:.0f} ordering the mean demand, {trained:.0f} trained")
    if trained <= steady:
        raise SystemExit("it did not beat a steady order")
