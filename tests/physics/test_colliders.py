"""The contacts of every pair of shapes against MuJoCo's, point for point."""

import itertools

import mujoco
import numpy as np
import pytest
from physics_oracle import converge, mujoco_rollout, state_errors
from random_models import element

import widestep

SOLIDS = {
    "sphere": {"size": 0.06},
    "capsule": {"type": "capsule", "size": (0.04, 0.08)},
    "ellipsoid": {"type": "ellipsoid", "size": (0.05, 0.07, 0.09)},
    "cylinder": {"type": "cylinder", "size": (0.06, 0.07)},
    "box": {"type": "box", "size": (0.05, 0.07, 0.09)},
    "rock": {"type": "mesh", "mesh": "rock"},
    "brick": {"type": "mesh", "mesh": "brick"},
}
GROUNDS = {"plane": {"type": "plane", "size": (1, 1, 1)}, "hills": {"type": "hfield", "hfield": "hills"}}
PAIRS = [*itertools.product(GROUNDS, SOLIDS), *itertools.combinations_with_replacement(SOLIDS, 2)]
POSES = 60


def scene(fixed, moving, margin=0, **flags):
    rng = np.random.default_rng(0)
    corners = np.array(list(itertools.product((-1, 1), repeat=3)))
    assets = (
        element("mesh", name="rock", vertex=rng.normal(size=(30, 3)) * (0.05, 0.04, 0.03)),
        element("mesh", name="brick", vertex=corners * (0.05, 0.06, 0.08)),
        element("hfield", name="hills", nrow=9, ncol=8, size=(0.3, 0.3, 0.04, 1), elevation=rng.random(72)),
    )
    body = element("body", "<freejoint/>", element("geom", name="moving", **SOLIDS[moving]))
    return converge(
        mujoco.MjModel.from_xml_string(
            element(
                "mujoco",
                element("option", element("flag", **flags)),
                element("asset", *assets),
                element("worldbody", element("geom", margin=margin, **(SOLIDS | GROUNDS)[fixed]), body),
                element("sensor", element("contact", geom2="moving", num=50, data="found dist pos normal")),
            )
        )
    )


def touching_poses(model, tilt, depth=0.005):
    """Poses in which the moving geom has come down on the other from a random side, and sunk in a little."""
    rng, data, poses = np.random.default_rng(1), mujoco.MjData(model), []
    for _ in range(POSES):
        direction, turn = np.append(rng.uniform(-0.4, 0.4, 2), 1), np.append(1, rng.normal(size=3) * (tilt, tilt, 1))
        if rng.random() < 0.5:  # This lays it on its side.
            mujoco.mju_mulQuat(turn, turn.copy(), np.array([1.0, 1, 0, 0]))
        near, far = 0, 0.4
        for _ in range(10):
            data.qpos = *direction * (middle := (near + far) / 2), *turn
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            near, far = (middle, far) if data.ncon else (near, middle)
        poses.append([*direction * (near - rng.uniform(0, depth)), *turn / np.linalg.norm(turn)])
    return np.array(poses)


def contacts(model, poses):
    """For each pose, our contacts and MuJoCo's, with a row for each: its distance, its point and its normal."""
    result = widestep.Physics(model, exact=True).rollout(
        poses, np.zeros(6), np.zeros((1, POSES, 0)), record="sensordata"
    )
    data = mujoco.MjData(model)
    for pose, ours in zip(poses, result["sensordata"][0], strict=True):
        data.qpos = pose
        mujoco.mj_forward(model, data)
        yield [rows[rows[:, 0] > 0, 1:] for rows in (ours.reshape(-1, 8), data.sensordata.reshape(-1, 8))]


def are_same(ours, theirs):
    """Whether each contact of either list is in the other. MuJoCo lists a few of a capsule's on a box twice."""
    differences = np.abs(ours[:, None] - theirs).max(axis=2)
    return len(ours) > 0 and all(differences.min(axis=axis).max() < 1e-4 for axis in (0, 1))


def share_that_agree(model, tilt, agree=are_same, **keywords):
    return np.mean([agree(*both) for both in contacts(model, touching_poses(model, tilt, **keywords))])


@pytest.mark.parametrize("margin", [0, 0.004])
@pytest.mark.parametrize(("fixed", "moving"), PAIRS)
def test_shapes_at_any_angle_have_mujocos_contacts(fixed, moving, margin):
    is_simple = fixed in ("plane", "sphere") or fixed == moving == "box"
    assert share_that_agree(scene(fixed, moving, margin), tilt=1) >= (1 if is_simple else 0.9)


@pytest.mark.parametrize(("fixed", "moving"), PAIRS)
def test_shapes_that_are_nearly_aligned_have_mujocos_contacts(fixed, moving):
    def have_same_number_and_normal(ours, theirs):
        return len(ours) == len(theirs) and np.abs(ours[0, 4:] - theirs[0, 4:]).max() < 1e-4

    # A cylinder's end touches at four of its sixteen corners, and several choices of those are equally good.
    agree = have_same_number_and_normal if "cylinder" in (fixed, moving) and fixed not in GROUNDS else are_same
    assert share_that_agree(scene(fixed, moving), 0.02, agree) >= 0.9


@pytest.mark.parametrize("moving", SOLIDS)
def test_a_shape_that_has_sunk_into_a_height_field_has_mujocos_contacts(moving):
    assert share_that_agree(scene("hills", moving), tilt=1, depth=0.1) >= 0.8


@pytest.mark.parametrize("fixed", ["hills", "brick", "cylinder"])
def test_without_multiccd_flat_faces_touch_at_one_point(fixed):
    assert share_that_agree(scene(fixed, "brick", multiccd="disable"), tilt=0.02) >= 0.9


def test_a_face_with_very_many_corners_bears_a_load_all_over():
    angles = np.linspace(0, 2 * np.pi, 1200, endpoint=False)
    rim = [(np.cos(angle), np.sin(angle), z) for angle in angles for z in (-0.1, 0)]
    box = element("body", "<freejoint/>", element("geom", **SOLIDS["box"]))
    world = element("worldbody", element("geom", type="mesh", mesh="table"), box)
    table = element("asset", element("mesh", name="table", vertex=np.array(rim)))
    model = mujoco.MjModel.from_xml_string(element("mujoco", table, world))
    poses = np.array([(0.7 * np.cos(angle), 0.7 * np.sin(angle), 0.089, 1, 0, 0, 0) for angle in angles[::100]])
    start = poses, np.zeros((len(poses), 6)), np.zeros((1, len(poses), 0))
    assert state_errors(widestep.Physics(model, exact=True).rollout(*start), mujoco_rollout(model, *start)).max() < 1e-6
