"""A task whose robot has the parts that makers ship: a mesh, a ball joint, filters, a weld, and rough ground."""

import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box
from support import assert_same_bits

import widestep

mujoco = pytest.importorskip("mujoco")
pytest.importorskip("numba")

XML = """
<mujoco>
  <asset>
    <hfield name="ground" nrow="9" ncol="8" size="2 2 .1 .1" elevation="{elevation}"/>
    <mesh name="stone" vertex="{vertices}"/>
  </asset>
  <worldbody>
    <geom type="hfield" hfield="ground"/>
    <body name="hand" mocap="true" pos="0 0 1"/>
    <body pos="0 0 .2">
      <freejoint/>
      <geom type="mesh" mesh="stone"/>
      <site name="eye" euler="180 0 0"/>
      <body pos=".1 0 0">
        <joint name="shoulder" type="ball" range="0 40" damping=".01"/>
        <geom type="box" size=".05 .02 .02" pos=".05 0 0"/>
      </body>
    </body>
    <body name="can" pos="0 0 1"><freejoint/><geom type="cylinder" size=".1 .1"/></body>
  </worldbody>
  <equality><weld body1="hand" body2="can"/></equality>
  <actuator>
    <general joint="shoulder" gear="0 .05 0" dyntype="filterexact" dynprm=".05"/>
    <general site="eye" gear="0 0 1 0 0 0" dyntype="integrator"/>
  </actuator>
  <sensor><rangefinder site="eye"/></sensor>
</mujoco>
"""


def reset(s, p, rng):
    s.act[0] = 0.5
    s.mocap_pos[0, 0] = 0.05
    s.mocap_quat[0, 3] = 0.3


def step(s, action, p, rng):
    s.act[1] *= 0.9
    return s.act[0], False


def observe(s, p, out):
    out[:2] = s.act
    out[2] = s.sensordata[0]
    out[3:21] = s.qpos
    out[21:] = s.actuator_force


@pytest.fixture(scope="module")
def model(_tidy_registry):
    rng = np.random.default_rng(0)
    elevation, vertices = (" ".join(map(str, numbers)) for numbers in (rng.random(72), rng.normal(0, 0.03, 120)))
    model = mujoco.MjModel.from_xml_string(XML.format(elevation=elevation, vertices=vertices))
    spaces = {"observation_space": Box(-np.inf, np.inf, (23,)), "action_space": Box(-1, 1, (2,))}
    functions = {"reset": reset, "step": step, "observe": observe}
    widestep.register(widestep.Task("Parts-v0", model=model, frame_skip=4, state={}, **functions, **spaces))
    return model


def test_episodes_are_those_of_a_plain_loop_over_mujoco(model):
    actions = np.random.default_rng(1).uniform(-1, 1, (12, 1, 2)).astype(np.float32)
    envs, data, expected = widestep.make_vec("Parts-v0", 1), mujoco.MjData(model), np.zeros(23)
    envs.reset(seed=0)
    reset(data, None, None)
    for action in actions:
        data.ctrl = action[0]
        mujoco.mj_step(model, data, 4)
        step(data, action[0], None, None)
        observe(data, None, expected)
        np.testing.assert_allclose(envs.step(action)[0][0], expected, atol=1e-4)


def test_the_activations_are_part_of_the_state(model):
    actions = np.random.default_rng(2).uniform(-1, 1, (3, 2)).astype(np.float32)
    envs, other = (widestep.make_vec("Parts-v0", 3) for _ in range(2))
    envs.reset(seed=0)
    other.reset(seed=0)
    for _ in range(20):
        envs.step(actions)
    twin = pickle.loads(pickle.dumps(envs))
    other.set_state(envs.get_state())
    expected = envs.step(actions)[0]
    assert_same_bits([twin.step(actions)[0]], [expected])
    np.testing.assert_allclose(other.step(actions)[0], expected, atol=1e-4)
