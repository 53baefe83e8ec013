"""Gymnasium's Walker2d learns to walk at a commanded speed. This is how to give a built-in body a reward of your own.

    python examples/walker_speed.py

It needs the extras `mujoco` and `numba`.
"""

import math
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import widestep

MODEL = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets" / "walker2d_v5.xml"


def reset(s, p, rng):
    s.qpos[:] += rng.uniform(-0.005, 0.005, 9)
    s.command = rng.uniform(0.0, p.max_speed)


def step(s, action, p, rng):
    height, pitch, speed = s.qpos[1], s.qpos[2], s.qvel[0]
    s.speed_error = abs(speed - s.command)
    reward = 0.5 + math.exp(-2 * s.speed_error) - 0.2 * pitch**2 - 0.02 * np.sum(action**2)
    return reward, height < 0.9 or abs(pitch) > 1.0


def observe(s, p, out):
    out[:8] = s.qpos[1:]
    out[8:17] = np.clip(s.qvel, -10, 10)
    out[17] = s.command


widestep.register(
    widestep.Task(
        "WalkerSpeed-v0",
        model=MODEL,
        frame_skip=8,  # There is no `control` function, so the action is the motors' `ctrl`.
        state={"command": float, "speed_error": float},
        params={"max_speed": 2.0},
        info=("speed_error",),
        reset=reset,
        step=step,
        observe=observe,
        observation_space=Box(-np.inf, np.inf, (18,)),
        action_space=Box(-1.0, 1.0, (6,)),
        max_episode_steps=500,
    )
)


def main():
    agent = widestep.PPO("WalkerSpeed-v0", seed=0, gamma=0.98).learn(3_000_000)
    rollout = widestep.Collector(widestep.make_vec("WalkerSpeed-v0", 100), agent.policy(), seed=1).collect(500)
    error, falls = rollout.info["speed_error"][rollout.valid].mean(), rollout.terminated.sum()
    print(f"After {agent.history['time'][-1]:.0f} s, the mean error in speed is {error:.2f} m/s, with {falls} falls.")
    if error > 0.3:
        raise SystemExit("The policy falls short.")


if __name__ == "__main__":
    main()
