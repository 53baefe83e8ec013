"""The arguments and results of `Physics.rollout`, and what it does when things go wrong."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
import pytest
from physics_oracle import mujoco_rollout, state_errors
from random_models import element
from support import FIXTURES, assert_same_bits

import widestep

QUADRUPED = Path(__file__).parents[2] / "examples" / "quadruped.xml"
MODEL = mujoco.MjModel.from_xml_path(str(QUADRUPED))
QPOS, QVEL = MODEL.key("home").qpos, np.zeros(MODEL.nv)
CTRL = MODEL.key("home").ctrl + np.random.default_rng(0).uniform(-0.5, 0.5, (6, 21, MODEL.nu))


@pytest.fixture(scope="module")
def physics():
    return widestep.Physics(MODEL)


def run(physics, **keywords):
    return list(physics.rollout(QPOS, QVEL, CTRL, frame_skip=5, **keywords).values())


def test_the_result_has_only_what_was_asked_for(physics):
    result = physics.rollout(QPOS, QVEL, CTRL)
    assert {name: (array.shape, array.dtype) for name, array in result.items()} == {
        "qpos": ((6, 21, 19), np.float32),
        "qvel": ((6, 21, 18), np.float32),
        "diverged": ((21,), np.bool_),
    }
    result = physics.rollout(QPOS, QVEL, CTRL, record=["act", "sensordata", "site_xmat"], act=np.zeros(0))
    assert [array.shape for array in result.values()] == [(6, 21, 0), (6, 21, 10), (6, 21, 5, 9), (21,)]
    assert list(physics.rollout(QPOS, QVEL, CTRL, record="xpos")) == ["xpos", "diverged"]


@pytest.mark.parametrize("shape", [(0, 21), (6, 0)])
def test_no_steps_or_no_sequences(physics, shape):
    assert physics.rollout(QPOS, QVEL, np.zeros((*shape, 12)))["qpos"].shape == (*shape, 19)


def test_every_form_of_an_argument_gives_the_same_bits(physics):
    starts = np.asfortranarray(np.tile(QPOS, (21, 1))), [[0] * 18] * 21
    other = physics.rollout(*starts, np.asfortranarray(CTRL), frame_skip=np.int64(5), gravity=[9.81] * 21)
    assert_same_bits(other.values(), run(physics))


def test_a_model_is_copied_and_may_be_a_path(physics, tmp_path):
    model = copy.copy(MODEL)
    copied = widestep.Physics(model)
    model.body_mass[:], model.opt.gravity[:], model.dof_damping[:] = 1, 0, 9
    mujoco.mj_saveModel(MODEL, str(tmp_path / "model.mjb"))
    for other in (copied, *map(widestep.Physics, (QUADRUPED, str(QUADRUPED), tmp_path / "model.mjb"))):
        assert_same_bits(run(other), run(physics))


def test_copies_and_stored_pickles(physics):
    stored = pickle.loads((FIXTURES / "physics-1.pickle").read_bytes())
    for other in (copy.deepcopy(physics), pickle.loads(pickle.dumps(physics))):
        assert_same_bits(run(other), run(physics))
    np.testing.assert_allclose(run(stored)[0], run(physics)[0], atol=1e-4)


def test_threads_may_share_one_physics(physics):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda gravity: run(physics, gravity=gravity), range(12)))
    for gravity, result in enumerate(results):
        assert_same_bits(result, run(physics, gravity=gravity))


def test_float32_loses_nothing_far_from_the_origin(physics):
    far = physics.rollout(QPOS + np.eye(19)[0] * 1e5, QVEL, CTRL, frame_skip=5)["qvel"]
    np.testing.assert_allclose(far, run(physics)[1], atol=1e-4)


def test_a_sequence_that_diverges_holds_nan_and_the_others_run_on():
    xml = '<mujoco><worldbody><body><joint name="j" type="slide"/><geom size="1"/></body></worldbody>'
    physics = widestep.Physics(mujoco.MjModel.from_xml_string(xml + '<actuator><motor joint="j"/></actuator></mujoco>'))
    ctrl, record = np.ones((5, 20, 1)), ("qpos", "xpos", "time", "ctrl")
    clean = physics.rollout([0], [0], ctrl, record=record)
    ctrl[2, 7] = 1e30
    result = physics.rollout([0], [0], ctrl, record=record)
    assert np.flatnonzero(result["diverged"]).tolist() == [7]
    for name in record:
        clean[name][2:, 7] = np.nan
        np.testing.assert_array_equal(result[name], clean[name])


def heap_of_balls(count):
    """Balls whose every pair touches, if they are all near the origin."""
    balls = [element("body", "<freejoint/>", '<geom size="0.1"/>', pos=(k, 0, 0)) for k in range(count)]
    model = mujoco.MjModel.from_xml_string(element("mujoco", element("worldbody", *balls)))
    heap = model.qpos0.reshape(count, 7).copy()
    heap[:, :3] = np.random.default_rng(0).uniform(-0.05, 0.05, (count, 3))
    return model, heap.ravel()


def test_contacts_up_to_the_limit_are_solved():
    model, heap = heap_of_balls(16)  # These have 120 contacts.
    states = heap[None], np.zeros((1, model.nv)), np.zeros((1, 1, 0))
    assert state_errors(widestep.Physics(model, exact=True).rollout(*states), mujoco_rollout(model, *states)) < 1e-9


def test_contacts_beyond_the_limit_stop_that_sequence_with_a_warning():
    model, heap = heap_of_balls(17)  # These have 136.
    with pytest.warns(RuntimeWarning, match="sequence 1 had more than 128 contacts"):
        result = widestep.Physics(model).rollout([model.qpos0, heap], np.zeros(model.nv), np.zeros((2, 2, 0)))
    assert result["diverged"].tolist() == [False, True]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")
@pytest.mark.parametrize("num_threads", [1, 2])
def test_ctrl_c_stops_a_rollout_that_would_take_an_hour(num_threads):
    physics, earlier = widestep.Physics(MODEL, num_threads=num_threads), signal.getsignal(signal.SIGALRM)
    expected, ctrl = run(physics), np.broadcast_to(CTRL[0, 0], (4000, 1000, 12)).astype(np.float32)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            physics.rollout(QPOS, QVEL, ctrl, frame_skip=1000, record=())
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert_same_bits(run(physics), expected)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"qpos": np.zeros(18)}, ValueError, r"qpos has shape \(18,\)"),
        ({"qvel": np.zeros((20, 18))}, ValueError, r"qvel has shape \(20, 18\)"),
        ({"qvel": np.full(18, np.nan)}, ValueError, r"qvel\[0\] is nan"),
        ({"ctrl": CTRL[0]}, ValueError, r"ctrl has shape \(21, 12\), but must have \(steps, sequences, 12\)"),
        ({"ctrl": CTRL * np.inf}, ValueError, r"ctrl\[0, 0, 0\] is -?inf"),
        ({"ctrl": np.broadcast_to(0.0, (10**6, 10**6, 12))}, MemoryError, "1000000 steps"),
        ({"act": np.zeros(12)}, ValueError, r"act has shape \(12,\)"),
        ({"frame_skip": 0}, ValueError, "frame_skip is 0"),
        ({"record": ["qpos", "xposs"]}, ValueError, "did you mean 'xpos'"),
        ({"gravty": 1}, TypeError, "did you mean 'gravity'"),
        ({"trunk_mass": -1}, ValueError, "trunk_mass is -1"),
        ({"friction_scale": [1, 2]}, ValueError, r"friction_scale has shape \(2,\)"),
    ],
)
def test_bad_arguments(physics, changes, error, words):
    with pytest.raises(error, match=words):
        physics.rollout(**{"qpos": QPOS, "qvel": QVEL, "ctrl": CTRL} | changes)
