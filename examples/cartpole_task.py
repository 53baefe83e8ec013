"""Defines CartPole as a tuple task of your own, and balances the pole with a linear controller.

The equations are those of Barto, Sutton and Anderson (1983), and the constants are Gymnasium's.
"""

import math

import gymnasium
import numpy as np

import widestep


def reset(p, rng):
    return rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)


def step(state, action, p, rng):
    x, x_dot, theta, theta_dot = state
    sine, cosine = math.sin(theta), math.cos(theta)
    force = p.force_mag if action == 1 else -p.force_mag
    inverse_mass = 1 / (p.masscart + p.masspole)

    thrust = (force + p.masspole * p.length * theta_dot**2 * sine) * inverse_mass
    theta_acc = (p.gravity * sine - cosine * thrust) / (p.length * (4 / 3 - p.masspole * cosine**2 * inverse_mass))
    x_acc = thrust - p.masspole * p.length * theta_acc * cosine * inverse_mass

    x, theta = x + p.tau * x_dot, theta + p.tau * theta_dot
    fell = abs(x) > 2.4 or abs(theta) > math.radians(12)
    return (x, x_dot + p.tau * x_acc, theta, theta_dot + p.tau * theta_acc), 1.0, fell


def observe(state, p):
    return state


LIMITS = np.array([4.8, np.inf, math.radians(24), np.inf], np.float32)
TASK = widestep.Task(
    "PlainCartPole-v0",
    state=("x", "x_dot", "theta", "theta_dot"),
    params={"gravity": 9.8, "masscart": 1.0, "masspole": 0.1, "length": 0.5, "force_mag": 10.0, "tau": 0.02},
    reset=reset,
    step=step,
    observe=observe,
    observation_space=gymnasium.spaces.Box(-LIMITS, LIMITS),
    action_space=gymnasium.spaces.Discrete(2),
    max_episode_steps=500,
)

if __name__ == "__main__":
    widestep.register(TASK)
    widestep.check_task(TASK)
    # The controller pushes the cart toward the side to which the pole is falling.
    controller = widestep.MLPPolicy([([[0, 0, 0, 0], [0.1, 0.5, 10, 2]], [0, 0])], deterministic=True)
    returns = widestep.evaluate(widestep.make_vec(TASK.id, 4096), controller, seed=0)
    print(f"mean return of a linear controller: {returns.mean():.1f}")
    if returns.mean() < 475:
        raise SystemExit("the pole did not stay up")
