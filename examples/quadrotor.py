"""Defines a planar quadrotor with two thrusters as a tuple task, and trains it to fly to the origin and hover."""

import math

import gymnasium
import numpy as np

import widestep

RECTANGLE, ELLIPSE = 0, 1


def reset(p, rng):
    return rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(-0.3, 0.3), 0, 0, 0


def step(state, action, p, rng):
    x, y, tilt, vx, vy, spin = state
    left, right = p.thrust * (1 + action[0]), p.thrust * (1 + action[1])  # in newtons
    vx += p.dt * (-(left + right) * math.sin(tilt) + rng.normal(0, p.gust)) / p.mass
    vy += p.dt * ((left + right) * math.cos(tilt) / p.mass - p.gravity)
    spin += p.dt * (right - left) * p.arm / p.inertia
    x, y, tilt = x + p.dt * vx, y + p.dt * vy, tilt + p.dt * spin
    lost = abs(x) > 2 or abs(y) > 2 or abs(tilt) > math.pi / 2
    return (x, y, tilt, vx, vy, spin), 1 / (1 + 4 * (x**2 + y**2)), lost


def observe(state, p):
    return state


def draw(state, p):
    x, y, tilt = state[0] / 2, state[1] / 2, state[2]
    dx, dy = p.arm / 2 * math.cos(tilt), p.arm / 2 * math.sin(tilt)
    return (
        (ELLIPSE, 0, 0, 0, 0.08, 0.08, 0.2, 0.6, 0.4),
        (RECTANGLE, x, y, tilt, p.arm, 0.03, 0.15, 0.2, 0.3),
        (ELLIPSE, x - dx, y - dy, tilt, 0.12, 0.05, 0.2, 0.4, 0.8),
        (ELLIPSE, x + dx, y + dy, tilt, 0.12, 0.05, 0.2, 0.4, 0.8),
    )


TASK = widestep.Task(
    "Quadrotor-v0",
    state=("x", "y", "tilt", "vx", "vy", "spin"),
    params={"mass": 1.0, "inertia": 0.1, "arm": 0.25, "thrust": 5.0, "gravity": 9.8, "gust": 0.5, "dt": 0.02},
    ranges={"mass": (0.01, 100), "inertia": (0.001, 100)},
    reset=reset,
    step=step,
    observe=observe,
    draw=draw,
    observation_space=gymnasium.spaces.Box(-np.inf, np.inf, (6,)),
    action_space=gymnasium.spaces.Box(-1, 1, (2,)),
    max_episode_steps=250,
)
widestep.register(TASK)


def linear_policy(weights):
    """Return the policy for weights of shape (2, 7), or (P, 2, 7) for a population. The last column is the bias."""
    return widestep.MLPPolicy([(weights[..., :-1], weights[..., -1])], deterministic=True)


def train(generations=60, population=256, episodes=8):
    """Train by the cross-entropy method, which draws weights from a Gaussian and refits it to the best of them."""
    rng = np.random.default_rng(0)
    envs = widestep.make_vec(TASK.id, population * episodes)
    mean, std = np.zeros((2, 7)), np.ones((2, 7))
    for _ in range(generations):
        weights = rng.normal(mean, std, (population, 2, 7))
        # Every member of the population gets the same seeds, so that their scores can be compared.
        seeds = rng.integers(2**32, size=episodes).repeat(population)
        scores = widestep.evaluate(envs, linear_policy(weights), seeds).reshape(episodes, population).mean(axis=0)
        best = weights[np.argsort(scores)[-population // 8 :]]
        mean, std = best.mean(axis=0), best.std(axis=0) + 0.02
    return linear_policy(mean)


if __name__ == "__main__":
    widestep.check_task(TASK)
    envs = widestep.make_vec(TASK.id, 1024)
    before, after = (widestep.evaluate(envs, policy, 1).mean() for policy in (linear_policy(np.zeros((2, 7))), train()))
    print(f"mean return, of at most 250: {before:.0f} untrained, {after:.0f} trained")
    if after < 180:
        raise SystemExit("it did not learn to hover")
