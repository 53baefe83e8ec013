"""A small robot that uses every part of a task with a model: a hopping puck, which chases a mocap ball."""

import mujoco
import numpy as np
from gymnasium.spaces import Box

import widestep

XML = """
<mujoco>
  <option timestep="0.005" tolerance="1e-12"/>
  <worldbody>
    <geom name="floor" type="plane" size="5 5 1"/>
    <body name="ball" mocap="true" pos="0.4 0 0.1"><geom size="0.1"/></body>
    <body name="trunk" pos="0 0 0.3">
      <freejoint/><geom type="capsule" size="0.08 0.1" zaxis="1 0 0"/><site name="imu"/>
      <body name="leg" pos="0 0 -0.1">
        <joint name="hip" axis="0 1 0" range="-60 60" damping="0.2" armature="0.01" frictionloss="0.05"/>
        <joint name="knee" type="slide" range="-0.1 0.1" damping="5"/>
        <geom name="foot" pos="0 0 -0.1" size="0.06"/><site name="foot" pos="0 0 -0.1" size="0.08"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="hip" kp="5"/><motor joint="knee" gear="40"/></actuator>
  <sensor><accelerometer site="imu"/><touch site="foot"/><clock/></sensor>
</mujoco>"""
MODEL = mujoco.MjModel.from_xml_string(XML)
TRUNK = MODEL.body("trunk").id


def reset(s, p, rng):
    s.qpos[2] += rng.uniform(0, 0.05)
    s.qvel[:] = rng.normal(0, 0.1, MODEL.nv)
    s.mocap_pos[0, 1] = rng.uniform(-0.1, 0.1)


def control(s, action, p, rng):
    s.ctrl[:] = p.strength * action
    s.control_draw = rng.uniform()
    s.xfrc_applied[TRUNK] = 0
    if s.control_draw < 0.3:
        s.xfrc_applied[TRUNK] = rng.normal(0, 1, 6) * p.pushes
    s.qfrc_applied[7] = s.time
    s.mocap_pos[0, 0] -= 0.01


def distance_to_ball(s):
    return np.linalg.norm(s.xpos[TRUNK] - s.mocap_pos[0])


def step(s, action, p, rng):
    s.step_draw = rng.uniform()
    s.nearness = -distance_to_ball(s)
    if s.step_draw < 0.1:
        s.qvel[0] += 0.3
    return s.nearness + 0.01 * p.gravity, s["xpos"][TRUNK, 2] < 0.09


def observe(s, p, out):
    out[:9] = s.qpos
    out[9:14] = s.sensordata
    out[14:20] = s.cfrc_ext[TRUNK]
    out[20] = s.time


def hopper(id="Hop-v0", **changes):
    arguments = {
        "model": MODEL,
        "frame_skip": 4,
        "state": {"nearness": float, "control_draw": float, "step_draw": np.float32},
        "params": {"strength": 1.0},
        "tables": {"pushes": np.array([10.0, 10, 10, 0.5, 0.5, 0.5])},
        "info": ("nearness", "time"),
        "reset": reset,
        "control": control,
        "step": step,
        "observe": observe,
        "observation_space": Box(-np.inf, np.inf, (21,)),
        "action_space": Box(-1, 1, (2,)),
        "max_episode_steps": 30,
    }
    return widestep.Task(id, **arguments | changes)
