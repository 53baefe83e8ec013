"""Swing Pendulum up by model-predictive control, with no learning.

On each step, `simulate` tries many variations of the current plan, and the env takes the first action of the best one.

python examples/planner.py [--seed N]
"""

import argparse
import time

import numpy as np

import widestep

CANDIDATES = 1024
HORIZON = 30  # A plan has this many steps, which is enough to see a swing away from the top pay off.
HOLD = 3  # A candidate's random change to the plan stays constant for this many steps.
# Each candidate has its own noise level, in N m. Small changes keep the balance, and large ones find new swings.
NOISE = np.geomspace(0.02, 3.0, CANDIDATES)[:, None]


def swing_up(seed):
    """Play one episode, and return its total reward and the final angle from upright."""
    rng = np.random.default_rng(seed)
    env = widestep.make_vec("Pendulum-v1", 1)
    model = widestep.make_vec("Pendulum-v1", CANDIDATES)
    torques = env.single_action_space
    env.reset(seed=seed)
    env.set_state([np.pi, 0.0])  # The pendulum hangs at rest, which is the hardest start.

    plan = np.zeros((HORIZON, 1, 1))
    total, steps, done, start = 0.0, 0, False, time.perf_counter()
    while not done:
        changes = NOISE * rng.normal(size=(HORIZON // HOLD, CANDIDATES, 1))
        changes[:, 0] = 0  # The first candidate is the current plan, unchanged.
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
