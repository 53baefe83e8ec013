"""Each stage of the 3D engine against MuJoCo, in float64.

A stage is singled out by the fields that it computes, or by switching off the stages that follow it.
"""

import mujoco
import numpy as np
import pytest
from physics_oracle import errors, mujoco_rollout, state_errors, visited_states
from random_models import element, random_model

import widestep

SEEDS = range(8)
ROUND_SHAPES = ["sphere", "capsule"]


def disable(model, *flags):
    model.opt.disableflags = sum(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}").value for flag in flags)
    return model


def assert_matches(model, fields, states=None, tolerance=1e-9):
    """Compare one step from each state. Return MuJoCo's result."""
    states = states or visited_states(model, 24)
    ours = widestep.Physics(model, exact=True).rollout(*states, record=fields)
    theirs = mujoco_rollout(model, *states, record=fields)
    for name in fields:
        assert ours[name].shape == theirs[name].shape
        assert errors(ours[name][0], theirs[name][0]).max() < tolerance, name
    return theirs


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "fields",
    [
        pytest.param(("xpos", "xquat", "xmat", "xipos", "site_xpos", "site_xmat", "geom_xpos"), id="kinematics"),
        pytest.param(("subtree_com", "cinert", "cvel"), id="inertias and velocities"),
        pytest.param(("actuator_force", "qfrc_actuator"), id="actuation"),
    ],
)
def test_what_precedes_the_dynamics(fields, seed):
    assert_matches(random_model(seed, integrator="Euler"), fields, tolerance=1e-13)


STAGES = ["gravity", "spring", "damper", "actuation", "limit", "frictionloss", "contact"]


@pytest.mark.parametrize("stage", STAGES)
def test_each_force_alone(stage):
    effects = []
    for seed in SEEDS:
        model = random_model(seed, integrator="Euler", cone="pyramidal")
        states = visited_states(model, 24)
        bare = assert_matches(disable(model, *STAGES), ["qvel"], states)  # Only inertia and the bias force act.
        with_it = assert_matches(disable(model, *set(STAGES) - {stage}), ["qvel"], states)
        effects.append(np.abs(with_it["qvel"] - bare["qvel"]).max())
    assert np.median(effects) > 1e-3


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_integrators(integrator, seed):
    assert_matches(disable(random_model(seed, integrator=integrator), "constraint"), ["qpos", "qvel"], tolerance=1e-12)


@pytest.mark.parametrize("integrator", ["Euler", "RK4", "implicitfast"])
def test_a_lone_body_that_spins_fast(integrator):
    box = element("geom", type="box", size=(0.1, 0.2, 0.4), pos=(0.1, 0.05, 0), quat=(3, 1, 2, 0))
    option = element("option", integrator=integrator, timestep=0.01)
    model = mujoco.MjModel.from_xml_string(
        element("mujoco", option, element("worldbody", element("body", "<freejoint/>", box)))
    )
    rng = np.random.default_rng(0)
    states = rng.normal(size=(20, 7)), 30 * rng.normal(size=(20, 6)), np.zeros((1, 20, 0))
    assert_matches(model, ["qpos", "qvel"], states, tolerance=1e-12)


@pytest.mark.parametrize("dampings", [(-0.1, 0), (-0.1, 0.1)])
def test_negative_damping_with_euler(dampings):
    joints = [element("joint", axis=axis, damping=each) for axis, each in zip(np.eye(3), dampings, strict=False)]
    body = element("body", *joints, element("geom", size=0.1, pos=(0.1, 0.1, 0.1)))
    assert_matches(mujoco.MjModel.from_xml_string(element("mujoco", element("worldbody", body))), ["qvel"])


def two_shapes(first, second, cone="pyramidal", condim=3):
    """A model of a shape that is free, and another that is free too unless it is a plane."""

    def geom(kind):
        return element("geom", type=kind, size=(0.1, 0.15, 0.2), condim=condim, margin=0.005)

    other = geom(first) if first == "plane" else element("body", "<freejoint/>", geom(first))
    world = element("worldbody", other, element("body", "<freejoint/>", geom(second)))
    return mujoco.MjModel.from_xml_string(element("mujoco", element("option", cone=cone, impratio=3), world))


def poses_near_the_origin(model, count=100):
    rng = np.random.default_rng(0)
    qpos = np.concatenate(
        [
            part
            for _ in range(model.njnt)
            for part in (rng.uniform(-0.15, 0.15, (count, 3)), rng.normal(size=(count, 4)))
        ],
        axis=1,
    )
    qpos[:, -5] += 0.1
    return qpos, rng.normal(size=(count, model.nv)), np.zeros((1, count, 0))


@pytest.mark.parametrize(("cone", "condim"), [("pyramidal", 1), ("pyramidal", 3), ("elliptic", 1), ("elliptic", 3)])
@pytest.mark.parametrize(
    "shapes",
    [
        *(("plane", other) for other in [*ROUND_SHAPES, "ellipsoid", "cylinder", "box"]),
        *((one, other) for one in ROUND_SHAPES for other in ROUND_SHAPES),
    ],
    ids="-".join,
)
def test_each_collider_with_each_cone(shapes, cone, condim):
    model = two_shapes(*shapes, cone, condim)
    theirs = assert_matches(model, ["qvel", "cfrc_ext"], poses_near_the_origin(model), tolerance=1e-6)
    assert 0.2 < theirs["cfrc_ext"][0].any(axis=(1, 2)).mean() < 1


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("shapes", "qpos"),
    [
        *((("plane", other), [0, 0, 0.095, 1, 0, 0, 0]) for other in [*ROUND_SHAPES, "ellipsoid", "cylinder", "box"]),
        (("sphere", "sphere"), [0, 0, 0, 1, 0, 0, 0] * 2),
        (("sphere", "capsule"), [0, 0, 0, 1, 0, 0, 0] * 2),
        (("capsule", "capsule"), [0, 0, 0, 1, 0, 0, 0, 0.19, 0, 0.05, 1, 0, 0, 0]),
        (("capsule", "capsule"), [0, 0, 0, 1, 0, 0, 0, 0.19, 0, -0.05, 1, 0, 2e-5, 0]),
        (("capsule", "capsule"), [0, 0, 0, 1, 0, 0, 0, 0.19, 0, -0.05, 1, 0, 9e-5, 0]),
        (("capsule", "capsule"), [0, 0, 0, 1, 0, 0, 0, 0.1, 0, 0.35, 0, 1, 0, 0]),
        (("capsule", "capsule"), [0, 0, 0, 1, 0, 0, 0, 0, 0, 0.48, 1, 0, 0, 0]),
    ],
)
def test_shapes_that_are_exactly_upright_parallel_or_concentric(shapes, qpos, exact):
    model = two_shapes(*shapes)
    states = np.array([qpos], float), np.linspace(-0.2, 0.3, model.nv)[None], np.zeros((1, 1, 0))
    ours, theirs = widestep.Physics(model, exact=exact).rollout(*states), mujoco_rollout(model, *states)
    assert theirs["cfrc_ext"].any()
    assert state_errors(ours, theirs) < (1e-10 if exact else 1e-5)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("shape", ["sphere", "box", "cylinder"])
def test_a_puck_on_slides_that_just_touches_the_floor_has_no_friction(shape, exact):
    slides = [element("joint", type="slide", axis=axis) for axis in np.eye(3)[:2]]
    puck = element("body", *slides, element("geom", type=shape, size=(0.1, 0.1, 0.1), pos=(0, 0, 0.1)))
    world = element("worldbody", element("geom", type="plane", size=(1, 1, 1)), puck)
    model = mujoco.MjModel.from_xml_string(element("mujoco", world))
    states = visited_states(model, 16)
    ours = widestep.Physics(model, exact=exact).rollout(*states)
    assert state_errors(ours, mujoco_rollout(model, *states)).max() < 1e-6


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("tilt", [(0, 0, 0), (90, 0, 0), (0, 90, 0), (20, 15, 10)])
@pytest.mark.parametrize(("shape", "height"), [("capsule", 0.299), ("cylinder", 0.199)])
def test_a_shape_that_stands_square_on_a_tilted_plane_with_unequal_frictions(shape, height, tilt, exact):
    geom = element("geom", name="shape", type=shape, size=(0.1, 0.2))
    plane = element("geom", name="plane", type="plane", size=(1, 1, 1))
    frame = element("frame", plane, element("body", "<freejoint/>", geom, pos=(0, 0, height)), euler=tilt)
    pair = element("contact", element("pair", geom1="plane", geom2="shape", friction=(1, 0.1)))
    model = mujoco.MjModel.from_xml_string(element("mujoco", element("worldbody", frame), pair))
    states = model.qpos0[None], np.linspace(-0.2, 0.3, 6)[None], np.zeros((1, 1, 0))
    ours, theirs = widestep.Physics(model, exact=exact).rollout(*states), mujoco_rollout(model, *states)
    assert theirs["cfrc_ext"].any()
    assert state_errors(ours, theirs) < (1e-10 if exact else 1e-5)
