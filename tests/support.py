"""What several test files need: actions, the Gymnasium oracle, and comparisons."""

import subprocess
import sys
import textwrap
from pathlib import Path

import gymnasium
import numpy as np

import widestep
from widestep._tasks.box2d import BOX2D
from widestep._tasks.built_in import ids_in
from widestep._tasks.classic import CLASSIC
from widestep._tasks.planar import PLANAR
from widestep._tasks.spatial import SPATIAL

FIXTURES = Path(__file__).parent / "fixtures"
PLANAR_TASKS, SPATIAL_TASKS, BOX2D_TASKS = ids_in(PLANAR), ids_in(SPATIAL), ids_in(BOX2D)
MUJOCO_TASKS = [*PLANAR_TASKS, *SPATIAL_TASKS]
# In tests that take many steps, Ant stands for the slower 3D tasks.
ALL_BUT_HUMANOIDS = [task for task in widestep.task_ids() if "Humanoid" not in task]
CLASSIC_TASKS = [task for task in ids_in(CLASSIC) if task != "CartPole-v0"]  # It differs from v1 only in its limit.


def random_actions(envs, steps, seed=0):
    """(steps, N, ...), with continuous ones reaching beyond their bounds."""
    rng, space = np.random.default_rng(seed), envs.single_action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        return rng.integers(space.n, size=(steps, envs.num_envs))
    return rng.uniform(1.3 * space.low, 1.3 * space.high, (steps, envs.num_envs, *space.shape)).astype(np.float32)


def sync_envs(task, num_envs, mode="NextStep", **keywords):
    mode = gymnasium.vector.AutoresetMode(mode)
    return gymnasium.make_vec(
        task, num_envs, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **keywords
    )


def play(envs, actions):
    """The observations, rewards and flags of every step, each (steps, N, ...). It resets by hand where it must."""
    steps = []
    for action in actions:
        steps.append([np.copy(array) for array in envs.step(action)[:4]])
        ended = steps[-1][2] | steps[-1][3]
        if ended.any() and envs.metadata["autoreset_mode"].value == "Disabled":
            envs.reset(options={"reset_mask": ended})
    return [np.stack(arrays) for arrays in zip(*steps, strict=True)]


def assert_same_bits(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert one.dtype == other.dtype
        np.testing.assert_array_equal(one, other, strict=True)
        assert one.tobytes() == other.tobytes()


def assert_same_info(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, values in theirs.items():
        if key == "final_info":
            assert_same_info(ours[key], values)
        elif key == "final_obs":
            ended = theirs["_final_obs"]
            np.testing.assert_allclose(ours[key][ended], np.stack(values[ended]), rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_allclose(ours[key], values, rtol=1e-5, atol=1e-6)


def run_python(code, *arguments, **keywords):
    """The output of a fresh interpreter, which must exit cleanly and quietly."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
