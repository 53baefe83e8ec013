"""Make a quadruped walk by model-predictive control, with no learning.

On each step, `Physics.rollout` tries many variations of the current plan. The new plan is their mean, weighted towards
those that cost least (MPPI; Williams and others, 2017). The robot itself runs in plain MuJoCo, and follows the plan's
first step.

python examples/robot_planner.py [--seed N] [--speed M/S] [--seconds S]
"""

import argparse
import time
from pathlib import Path

import mujoco
import numpy as np

import widestep

CANDIDATES = 128
HORIZON = 16  # A plan has this many control steps, which is about one stride.
FRAME_SKIP = 5  # Each control step is this many steps of the physics, or 20 ms.
HOLD = 4  # A candidate's random change to the plan stays constant for this many control steps.
NOISE = 0.15  # This is the size of that change, in radians.
TEMPERATURE = 0.2  # The lower this is, the more the best candidates count.

model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("quadruped.xml")))
HOME, TRUNK = model.key("home"), model.body("trunk").id


def costs(result, speed):
    """Return each candidate's cost, which is low if the trunk keeps its height, its heading and the speed."""
    qpos, qvel, rotation = result["qpos"], result["qvel"], result["xmat"][:, :, TRUNK]
    each_step = (
        (qvel[..., 0] - speed) ** 2
        + qvel[..., 1] ** 2
        + 100 * (qpos[..., 2] - 0.27) ** 2
        + 10 * (2 - rotation[..., 0] - rotation[..., 8])
        + 0.1 * ((qpos[..., 7:] - HOME.qpos[7:]) ** 2).sum(axis=-1)
    )
    return np.where(result["diverged"], np.inf, each_step.sum(axis=0))


def walk(seed, speed, seconds):
    """Control the robot for this long, and return its MjData."""
    rng, physics, robot = np.random.default_rng(seed), widestep.Physics(model), mujoco.MjData(model)
    robot.qpos = HOME.qpos
    plan = np.tile(HOME.ctrl, (HORIZON, 1))
    plans, start = 0, time.perf_counter()
    while robot.time < seconds:
        changes = NOISE * rng.normal(size=(HORIZON // HOLD, CANDIDATES, model.nu))
        changes[:, 0] = 0  # The first candidate is the current plan, unchanged.
        candidates = plan[:, None] + changes.repeat(HOLD, axis=0)
        result = physics.rollout(
            robot.qpos, robot.qvel, candidates, frame_skip=FRAME_SKIP, record=("qpos", "qvel", "xmat")
        )
        cost = costs(result, speed)
        plan = np.average(candidates, axis=1, weights=np.exp((cost.min() - cost) / TEMPERATURE))

        robot.ctrl = plan[0]
        mujoco.mj_step(model, robot, FRAME_SKIP)
        plan, plans = np.vstack([plan[1:], HOME.ctrl]), plans + 1

    rate = plans / (time.perf_counter() - start)
    print(f"{rate:.0f} plans a second, {rate * CANDIDATES * HORIZON * FRAME_SKIP:,.0f} physics steps a second")
    return robot


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speed", type=float, default=0.6, help="the forward speed to keep, in m/s")
    parser.add_argument("--seconds", type=float, default=4.0, help="how long to walk, in the robot's time")
    arguments = parser.parse_args()
    robot = walk(arguments.seed, arguments.speed, arguments.seconds)
    mean_speed, height = robot.qpos[0] / robot.time, robot.qpos[2]
    print(f"mean speed {mean_speed:.2f} m/s, final height {height:.2f} m")
    if height < 0.2 or abs(mean_speed - arguments.speed) > 0.25:
        raise SystemExit("the robot did not keep its speed")
