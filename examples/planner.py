"""Swings Pendulum up with no learning: each step, try many torque sequences with `simulate` and follow the best.

python examples/planner.py [--seed N]
"""

import argparse
import time

import numpy as np

import widestep

CANDIDATES = 1024
HORIZON = 30  # steps; long enough to see a swing away from the top pay off
HOLD = 3  # steps for which a candidate's change to the plan stays the same
NOISE = np.geomspace(0.02, 3.0, CANDIDATES)[:, None]  # N m; small changes balance, and large ones find new swings


def swing_up(seed):
    """Play one episode. Return its return, and the final angle from upright."""
    rng = np.random.default_rng(seed)
    env = widestep.make_vec("Pendulum-v1", 1)
    model = widestep.make_vec("Pendulum-v1", CANDIDATES)
    torques = env.single_action_space
    env.reset(seed=seed)
    env.set_state([np.pi, 0.0])  # hanging at rest, the hardest start

    plan = np.zeros((HORIZON, 1, 1))
    total, steps, done, start = 0.0, 0, False, time.perf_counter()
    while not done:
        changes = NOISE * rng.normal(size=(HORIZON // HOLD, CANDIDATES, 1))
        changes[:, 0] = 0  # the old plan stays in the running
        candidates = np.clip(plan + changes.repeat(HOLD, axis=0), torques.low, torques.high)
        best = model.simulate(candidates, state=env.get_state()[0]).returns.argmax()

        _, rewards, terminated, truncated, _ = env.step(candidates[0, [best]])
        plan = np.concatenate([candidates[1:, [best]], np.zeros((1, 1, 1))])
        total, steps, done = total + float(rewards[0]), steps + 1, terminated[0] or truncated[0]

    seconds = time.perf_counter() - start
    print(
        f"{steps / seconds:,.0f} plans a second, {steps * CANDIDATES * HORIZON / seconds:,.0f} simulated steps a second"
    )
    return total, float(env.get_state()[0, 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    total, angle = swing_up(parser.parse_args().seed)
    print(f"return {total:.0f}, final angle {angle:+.3f} rad")
    if abs(angle) > 0.1:
        raise SystemExit("the pendulum is not upright")
