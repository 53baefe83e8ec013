"""Every type of sensor, on seeded random models, against MuJoCo."""

import functools

import mujoco
import numpy as np
import pytest
from physics_oracle import mujoco_rollout, state_errors, visited_states
from random_models import random_model
from random_sensors import TYPES, SensorWriter, sensor_errors
from support import assert_same_bits

import widestep

RECORD = ("qpos", "qvel", "sensordata")


@functools.cache
def cases():
    models = [random_model(seed, SensorWriter) for seed in range(30)]
    states = [visited_states(model, 32) for model in models]
    return [(m, start, mujoco_rollout(m, *start, 2, RECORD)) for m, start in zip(models, states, strict=True)]


@functools.cache
def results(exact):
    return [widestep.Physics(m, exact=exact).rollout(*start, frame_skip=2, record=RECORD) for m, start, _ in cases()]


@functools.cache
def errors_by_type(exact):
    found = {kind: [] for kind in TYPES}
    for (model, _, theirs), ours in zip(cases(), results(exact), strict=True):
        for kind, errors in sensor_errors(model, ours["sensordata"], theirs["sensordata"]).items():
            found[kind] += errors
    return {kind: np.concatenate(errors) for kind, errors in found.items()}


@pytest.mark.parametrize("kind", TYPES)
def test_a_sensor_reads_what_mujocos_does(kind):
    errors, sizes = errors_by_type(exact=True)[kind].T
    assert np.count_nonzero(sizes) > 50
    assert np.count_nonzero(errors > 1e-6) <= np.count_nonzero(sizes) / 200
    errors, sizes = errors_by_type(exact=False)[kind].T
    assert np.quantile(errors[sizes > 0], 0.9) < 1e-3


def test_mocap_bodies_and_what_hangs_from_them_act_as_in_mujoco():
    errors = [state_errors(ours, theirs) for (_, _, theirs), ours in zip(cases(), results(True), strict=True)]
    assert np.quantile(errors, 0.99) < 1e-7


def test_reading_the_sensors_changes_no_step_and_depends_on_no_neighbour(backend):
    rng = np.random.default_rng(0)
    for (model, (qpos, qvel, ctrl), _), expected in zip(cases()[:12], results(False), strict=False):
        physics, order = widestep.Physics(model, backend=backend), rng.permutation(32)[:21]
        for record in (RECORD, RECORD[:2]):
            ours = physics.rollout(qpos[order], qvel[order], ctrl[:, order], frame_skip=2, record=record)
            assert_same_bits([ours[name] for name in record], [expected[name][:, order] for name in record])


def puck(sensors, option=""):
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>{option}<worldbody>
          <geom name="floor" type="plane" size="1 1 1"/>
          <body name="puck" pos="0 0 0.09"><freejoint/><geom name="puck" size="0.1"/><site name="site"/></body>
          <camera name="camera" mode="targetbody" target="puck" pos="1 0 1"/>
        </worldbody><sensor>{sensors}</sensor></mujoco>""")


def sensed(model):
    return widestep.Physics(model).rollout(model.qpos0, np.ones(6), np.zeros((3, 1, 0)), record="sensordata")


@pytest.mark.parametrize(
    ("sensor", "reason"),
    [
        ('<distance name="it" geom1="floor" geom2="puck"/>', "the type geomdist"),
        ('<gyro name="it" site="site" delay="0.01" nsample="5"/>', "a delay or an interval"),
        ('<framepos name="it" objtype="camera" objname="camera"/>', "a camera that is not fixed"),
    ],
)
def test_a_sensor_that_the_engine_lacks_matters_only_if_it_is_recorded(sensor, reason):
    model = puck(sensor)
    widestep.Physics(model).rollout(model.qpos0, np.zeros(6), np.zeros((1, 1, 0)))
    with pytest.raises(NotImplementedError, match=rf"sensor 'it' \({reason}\)"):
        sensed(model)


def test_a_rangefinder_does_not_silently_see_through_a_signed_distance_field():
    rock = """
        <asset><mesh name="rock" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>
        <worldbody><geom type="sdf" mesh="rock" contype="0" conaffinity="0"/></worldbody>"""
    with pytest.raises(NotImplementedError, match="signed distance field"):
        sensed(puck('<rangefinder site="site"/>', rock))


def test_disabled_sensors_read_zero():
    gyro = '<gyro site="site"/>'
    assert sensed(puck(gyro))["sensordata"].all()
    assert not sensed(puck(gyro, '<option><flag sensor="disable"/></option>'))["sensordata"].any()


def test_unsorted_contacts_are_all_reported():
    model = puck('<contact geom1="puck" num="2" data="found dist normal"/>')
    np.testing.assert_allclose(sensed(model)["sensordata"][0, 0], [1, -0.01, 0, 0, -1, 0, 0, 0, 0, 0], atol=1e-7)


def test_the_centre_of_a_net_force_is_weighted_by_the_forces_and_not_their_torques():
    model = mujoco.MjModel.from_xml_string("""
    <mujoco>
      <worldbody>
        <geom type="plane" size="1 1 1"/>
        <body pos="0 0 0.095"><freejoint/>
          <geom size="0.1" pos="-0.2 0 0" condim="6" friction="1 0.5 0.5"/><geom size="0.1" pos="0.2 0 0"/>
        </body>
      </worldbody>
      <sensor><contact reduce="netforce" data="force torque pos"/></sensor>
    </mujoco>""")
    start = (
        np.tile(model.qpos0, (8, 1)),
        np.random.default_rng(0).normal(size=(8, 6)) * [0, 0, 0, 3, 0, 1],
        np.zeros((1, 8, 0)),
    )
    ours = widestep.Physics(model, exact=True).rollout(*start, record=["sensordata"])["sensordata"]
    np.testing.assert_allclose(ours, mujoco_rollout(model, *start, record=["sensordata"])["sensordata"], atol=1e-6)
