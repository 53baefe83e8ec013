"""Whole steps of random models with the features of real robots, against MuJoCo and across backends."""

import copy
import functools

import mujoco
import numpy as np
import pytest
from physics_oracle import FIELDS, edit_model, errors, mujoco_rollout, renew_cached_masses, state_errors, visited_states
from random_features import LINKAGE_SENSORS, LinkageWriter, ShapeWriter
from random_models import random_model
from random_sensors import sensor_errors
from support import assert_same_bits

import widestep

RECORD = (*FIELDS, "sensordata")
STATES = 24


@functools.cache
def cases(writer):
    """For each of many models: the model, some states, their activations, and MuJoCo's step from each."""
    found = []
    for seed in range(48 if writer is LinkageWriter else 24):
        model = random_model(seed, writer)
        start = visited_states(model, STATES, gap=12 if writer is LinkageWriter else 40)
        act = np.random.default_rng(seed).uniform(-0.3, 0.2, (STATES, model.na)).astype(np.float32)
        found.append((model, start, act, mujoco_rollout(model, *start, record=RECORD, act=act)))
    return found


@functools.cache
def results(writer, exact):
    return [
        (model, widestep.Physics(model, exact=exact).rollout(*start, record=RECORD, act=act), theirs)
        for model, start, act, theirs in cases(writer)
    ]


def test_the_models_have_every_feature():
    models = [case[0] for case in cases(LinkageWriter)]

    def kinds(field):
        return set(np.concatenate([getattr(model, field) for model in models]).tolist())

    assert kinds("eq_type") == kinds("jnt_type") == kinds("actuator_dyntype") == {0, 1, 2, 3}
    assert (kinds("actuator_trntype"), kinds("geom_condim")) == ({0, 3, 4}, {1, 3, 4, 6})
    assert {(model.opt.integrator, model.opt.density > 0) for model in models} >= {(0, True), (1, True), (3, True)}


def test_linkages_match_mujoco_in_exact_mode():
    both = [(ours, theirs) for _, ours, theirs in results(LinkageWriter, exact=True)]
    assert np.quantile([state_errors(*each) for each in both], 0.99) < 1e-7
    for name in FIELDS:
        found = [errors(ours[name][0], theirs[name][0]) for ours, theirs in both]
        assert np.median(found, axis=1).max() < (1e-5 if name == "cfrc_ext" else 1e-7), name


def test_linkages_match_mujoco_in_float32():
    found = [state_errors(ours, theirs) for _, ours, theirs in results(LinkageWriter, exact=False)]
    assert np.median(found) < 1e-5
    assert np.median(found, axis=1).max() < 1e-4
    assert np.quantile(found, 0.99) < 1e-3


@pytest.mark.parametrize("exact", [False, True])
def test_models_of_every_shape_match_mujoco(exact):
    found = [state_errors(ours, theirs) for _, ours, theirs in results(ShapeWriter, exact)]
    assert np.median(found) < 1e-5
    assert np.quantile(found, 0.85) < 1e-3  # Some of these bodies begin deep in one another, or in the ground.


@pytest.mark.parametrize("kind", [*LINKAGE_SENSORS, "actuatorpos", "actuatorvel", "force", "torque", "rangefinder"])
def test_a_sensor_reads_what_mujocos_does(kind):
    found = []
    for model, ours, theirs in results(ShapeWriter if kind == "rangefinder" else LinkageWriter, exact=True):
        found += sensor_errors(model, ours["sensordata"], theirs["sensordata"]).get(kind, [])
    differences, sizes = np.concatenate(found).T
    assert np.count_nonzero(sizes) > 50
    assert np.count_nonzero(differences > 1e-5) <= np.count_nonzero(sizes) / 200


@pytest.mark.parametrize("name", ["mass_scale", "friction_scale", "gear_scale", "frictionloss_scale", "damping_scale"])
def test_a_parameter_acts_as_the_edit_of_the_model_does(name):
    for original, start, act, _ in cases(LinkageWriter)[:12]:
        model = renew_cached_masses(edit_model(copy.copy(original), original, {name: 1.6}))
        ours = widestep.Physics(original, exact=True).rollout(*start, act=act, **{name: 1.6})
        assert np.median(state_errors(ours, mujoco_rollout(model, *start, act=act))) < 1e-7


@pytest.mark.parametrize("writer", [LinkageWriter, ShapeWriter])
def test_the_bits_depend_on_no_backend_thread_count_or_neighbour(writer, backend):
    rng = np.random.default_rng(0)
    for model, (qpos, qvel, ctrl), act, _ in cases(writer)[:14]:
        keywords = {"frame_skip": 6, "record": RECORD}
        expected = widestep.Physics(model, backend="baseline", num_threads=1).rollout(
            qpos, qvel, ctrl, act=act, **keywords
        )
        physics = widestep.Physics(model, backend=backend, num_threads=2)
        for order in (rng.permutation(STATES)[:19], np.repeat(rng.permutation(STATES)[:2], 16)):
            ours = physics.rollout(qpos[order], qvel[order], ctrl[:, order], act=act[order], **keywords)
            assert_same_bits([ours[name] for name in RECORD], [expected[name][:, order] for name in RECORD])


@pytest.mark.parametrize("condims", [(1, 1, 3, 3), (4, 4, 6, 6)])
def test_the_bits_of_a_crowded_env_do_not_depend_on_its_neighbours_condim(condims):
    body = '<body pos="{} {} {}"><freejoint/><geom type="box" size=".05 .04 .05" condim="{}"/></body>'
    pile = "".join(body.format(0.03 * (k % 2), 0.01 * k, 0.05 + 0.1 * k, each) for k, each in enumerate(condims))
    model = mujoco.MjModel.from_xml_string(f'<mujoco><option cone="elliptic"/><worldbody>{pile}</worldbody></mujoco>')
    rng, qpos, ctrl = np.random.default_rng(0), np.tile(model.qpos0, (64, 1)), np.zeros((12, 64, 0))
    qpos[:, 2::7] *= rng.uniform(0.2, 1.1, (64, 1))
    physics, qvel = widestep.Physics(model), rng.normal(size=(64, model.nv))
    alone = [physics.rollout(*start, ctrl[:, :1])["qvel"] for start in zip(qpos, qvel, strict=True)]
    assert_same_bits([physics.rollout(qpos, qvel, ctrl)["qvel"]], [np.concatenate(alone, axis=1)])


@pytest.mark.parametrize(
    ("count", "size", "cone"), [(3, 0.02, "pyramidal"), (2, 0.05, "elliptic"), (5, 0.05, "elliptic")]
)
def test_a_stack_of_equal_boxes_comes_to_rest_in_float32(count, size, cone):
    box = '<body pos="0 0 {}"><freejoint/><geom type="box" size="{size} {size} {size}"/></body>'
    boxes = "".join(box.format((2 * k + 1) * size, size=size) for k in range(count))
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option cone="{cone}"/><worldbody><geom type="plane" size="1 1 1"/>{boxes}</worldbody></mujoco>'
    )
    result = widestep.Physics(model).rollout(model.qpos0, np.zeros(model.nv), np.zeros((200, 1, 0)), frame_skip=10)
    assert np.abs(result["qvel"][100:]).max() < 1e-4


def test_skipping_distant_pairs_misses_no_contact():
    """A rollout skips pairs by how far they have moved, but its first step tests them all."""
    for model, (qpos, qvel, ctrl), _, _ in cases(ShapeWriter)[:10]:
        physics, record = widestep.Physics(model, exact=True), ("qpos", "qvel")
        whole = physics.rollout(qpos[:6], 3 * qvel[:6], ctrl[:, :6].repeat(40, axis=0))
        starts = (whole[name][:-1].reshape(39 * 6, -1) for name in record)
        afresh = physics.rollout(*starts, np.tile(ctrl[:, :6], (1, 39, 1)))
        assert np.quantile(errors(afresh["qvel"][0], whole["qvel"][1:].reshape(39 * 6, -1)), 0.99) < 1e-4


@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
def test_thrown_rods_meet_the_world_and_each_other_as_in_mujoco(integrator):
    """Their pairs sleep while they fly. A pair that woke late would change the rest of the flight."""
    rod = '<body pos="{} 0 1"><freejoint/><geom type="capsule" size="0.03 0.3"/></body>'
    world = '<geom type="plane" size="1 1 1"/><geom type="sphere" pos="0 1 1" size="0.5"/>'
    rods = "".join(map(rod.format, (-0.4, 0.4, 1.2)))
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option integrator="{integrator}"/><worldbody>{world}{rods}</worldbody></mujoco>'
    )
    qvel = np.random.default_rng(0).normal(size=(16, 3, 6)) * [2, 2, 2, 10, 10, 10]
    start = np.tile(model.qpos0, (16, 1)), qvel.reshape(16, -1), np.zeros((250, 16, 0))
    ours, theirs = widestep.Physics(model, exact=True).rollout(*start), mujoco_rollout(model, *start)
    np.testing.assert_allclose(ours["qpos"], theirs["qpos"], atol=1e-3)


@pytest.mark.parametrize(
    ("floor", "place", "gravity"),
    [
        ('type="plane" size="1 1 1"', "0 0 0.103", 9.81),
        ('type="plane" size="1 1 1" zaxis="0.3 -0.3 1"', "8000 8000 0.11", 0),
        ('type="box" size="30000 30000 30000" pos="0 0 -30000"', "0 0 0.103", 9.81),
    ],
)
def test_a_sleeping_pair_wakes_in_time_without_its_neighbours(floor, place, gravity):
    """Each env gives the same bits alone as in a batch, where a neighbour could wake the pair for it."""
    balls = '<body><freejoint/><geom size="0.1"/></body><body pos="0.5 0.5 0"><freejoint/><geom size="0.1"/></body>'
    world = f'<worldbody><geom {floor}/><frame pos="{place}">{balls}</frame></worldbody>'
    model = mujoco.MjModel.from_xml_string(f'<mujoco><option gravity="0 0 -{gravity}"/>{world}</mujoco>')
    physics, rng = widestep.Physics(model), np.random.default_rng(0)
    qpos, qvel = np.tile(model.qpos0, (128, 1)), rng.normal(0, 0.01, (128, 12))
    qpos[:, [2, 9]] += rng.uniform(-0.001, 0.002, (128, 2))
    qvel[:, [2, 8]] = -0.01

    def run(envs):
        return physics.rollout(qpos[envs], qvel[envs], np.zeros((30, len(envs), 0)), frame_skip=10)["qvel"]

    together = run(range(128))
    assert (together[-1, :, 2] > -0.009).any()  # The floor has stopped some of the balls.
    assert_same_bits([together], [np.concatenate([run([env]) for env in range(128)], axis=1)])


@pytest.mark.parametrize("writer", [LinkageWriter, ShapeWriter])
@pytest.mark.parametrize("exact", [False, True])
def test_wild_states_give_finite_results_or_diverge(writer, exact):
    rng = np.random.default_rng(0)

    def wild(*shape):
        return rng.normal(size=shape) * 10.0 ** rng.choice([-40, -8, 0, 0, 3, 9, 30], (*shape[:-1], 1))

    for model, *_ in cases(writer)[:8]:
        states = wild(32, model.nq), wild(32, model.nv), wild(2, 32, model.nu)
        result = widestep.Physics(model, exact=exact).rollout(*states, act=wild(32, model.na), record=RECORD)
        assert all(np.isfinite(result[name][:, ~result["diverged"]]).all() for name in ("qpos", "qvel", "act"))


@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_a_drone_flies_as_in_mujoco(integrator):
    rotors = [(x, y) for x in (-0.1, 0.1) for y in (-0.1, 0.1)]
    sites = "".join(f'<site name="rotor{k}" pos="{x} {y} 0"/>' for k, (x, y) in enumerate(rotors))
    motors = "".join(
        f'<general site="rotor{k}" gear="0 0 3 0 0 {x * y}" dyntype="filterexact" dynprm="0.03"/>'
        for k, (x, y) in enumerate(rotors)
    )
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option integrator="{integrator}" timestep="0.01" density="1.2" viscosity="0.02" wind="3 0 0"/>
          <worldbody>
            <body><freejoint name="root"/><geom type="box" size=".1 .12 .01" pos=".01 0 0"/>{sites}</body>
          </worldbody>
          <actuator>{motors}<motor joint="root" gear="1 0 0 0 0.01 0"/></actuator>
        </mujoco>""")
    start = model.qpos0[None], np.zeros((1, 6)), np.random.default_rng(0).uniform(0, 2, (100, 1, 5))
    ours = widestep.Physics(model, exact=True).rollout(*start)
    assert np.abs(ours["qvel"][-1]).min() > 0.01
    assert state_errors(ours, mujoco_rollout(model, *start)) < 1e-9
