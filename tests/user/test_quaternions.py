"""Compares MuJoCo's quaternion functions in a compiled task with MuJoCo's own."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from user_tasks import scratch, started

import widestep

pytest.importorskip("numba")
mujoco = pytest.importorskip("mujoco")

from mujoco import mju_mulQuat  # noqa: E402

STATE = {"q": (float, 4), "r": (float, 4), "v": (float, 3), "x": float, "results": (float, (13, 9))}


def every_function(s, action, p, rng):
    out = s.results
    mujoco.mju_rotVecQuat(out[0, :3], s.v, s.q)
    mujoco.mju_rotVecQuat(res=out[1, :3], vec=(0, 0, -1.5), quat=s.q)
    mju_mulQuat(out[2, :4], s.q, s.r)
    mujoco.mju_negQuat(out[3, :4], s.q)
    mujoco.mju_axisAngle2Quat(out[4, :4], s.v, s.x)
    mujoco.mju_axisAngle2Quat(out[5, :4], [0, 0, 1], 2)
    mujoco.mju_quat2Vel(out[6, :3], s.q, 0.1)
    mujoco.mju_subQuat(out[7, :3], s.q, s.r)
    mujoco.mju_quat2Mat(out[8], s.q)
    mujoco.mju_cross(out[9, :3], s.v, s.r[1:])
    out[10, :3], out[11, :4], out[12, :4] = s.v, s.x * s.r, s.x * s.q
    out[10, 8] = mujoco.mju_normalize3(out[10, :3])
    out[11, 8] = mujoco.mju_normalize4(out[11, :4])
    mujoco.mju_quatIntegrate(out[12, :4], s.v, 0.3)
    mujoco.mju_mulQuat(s.q, s.q, s.r)  # The result replaces an input.
    return 0.0, False


def task_of(step):
    return scratch(step, state=STATE, reset=lambda s, p, rng: None)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_each_function_gives_what_mujocos_does(is_pickled):
    rng, count = np.random.default_rng(0), 200
    q, r = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in rng.normal(size=(2, count, 4)))
    start = {"q": q, "r": r, "v": rng.normal(size=(count, 3)), "x": rng.uniform(-7, 7, count)}
    start["results"] = np.zeros((count, 13, 9))
    # These are the cases in which an axis or a direction is undefined.
    q[0], q[1], r[2], start["v"][3], start["x"][4] = (1, 0, 0, 0), (-1, 0, 0, 0), q[2], 0, 0

    task = task_of(every_function)
    envs = started(pickle.loads(pickle.dumps(task)) if is_pickled else task, count)
    envs.set_state(start)
    envs.step(np.zeros(count, int))
    for index, state in enumerate(envs.get_state()):
        expected = SimpleNamespace(**{name: column[index].copy() for name, column in start.items()})
        every_function(expected, 0, None, None)
        np.testing.assert_allclose(state["results"], expected.results, rtol=1e-12, atol=1e-13)
        np.testing.assert_allclose(state["q"], expected.q, rtol=1e-12, atol=1e-13)


def wrong_lengths(s, action, p, rng):
    if action == 0:
        mujoco.mju_negQuat(s.v, s.q)
    elif action == 1:
        mujoco.mju_negQuat(s.q, s.v)
    else:
        mujoco.mju_rotVecQuat(s.v, s.v[:2], s.q)
    return 0.0, False


@pytest.mark.parametrize(("action", "words"), [(0, "wrong length"), (1, "4 numbers"), (2, "3 numbers")])
def test_a_wrong_length_is_refused(action, words):
    envs = started(task_of(wrong_lengths), 1)
    with pytest.raises(TypeError, match=words):
        envs.step([action])


def test_a_result_of_integers_is_refused():
    def step(s, action, p, rng):
        mujoco.mju_negQuat(np.zeros(4, np.int64), s.q)
        return 0.0, False

    with pytest.raises(TypeError, match="mju_negQuat cannot take a 1-D array of int64"):
        widestep.register(task_of(step), replace=True)
