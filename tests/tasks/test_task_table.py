"""The task table, through a task whose functions are Python callbacks. It uses every part that the table offers."""

import ctypes
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same_bits, play, random_actions

import widestep
from widestep._base.backends import choose_backend, load_native
from widestep._base.parameters import Parameter
from widestep._native.task_table import BLOCK_OFFSETS, STATUS_ENDED, TaskTable
from widestep._tasks import box2d, built_in, classic
from widestep._tasks.definition import Definition
from widestep._tasks.fields import Field
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import find_task

BLOCK_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)
LIST_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.POINTER(ctypes.c_int32), ctypes.c_ssize_t)
GAIN = 3.0


def view(block):
    """Return a block's arrays. Each has one number for each env, so its rows and its records look alike."""

    def member(name):
        return ctypes.c_size_t.from_address(block + BLOCK_OFFSETS[name]).value

    def array(name, kind, count):
        return np.ctypeslib.as_array((kind * count).from_address(member(name))) if member(name) else np.empty(count)

    floats = ("state", "carried", "episode", "actions", "workspace", "observations", "rewards")
    return SimpleNamespace(
        **{name: array(name, ctypes.c_float, member("count")) for name in floats},
        **{name: array(name, ctypes.c_uint8, member("count")) for name in ("status", "terminated")},
        steps=array("steps", ctypes.c_int32, member("count")),
        context=array("context", ctypes.c_double, 1),
        params=array("shared_params", ctypes.c_double, 2),
    )


class Walk(RegisteredTask):
    """A point that moves by GAIN times its action, until it reaches the goal that was fixed at its reset."""

    id, max_episode_steps, draws = "Walk-v0", 200, False
    definition = Definition(
        state=("x",),
        parameters=(Parameter("start", 1.0, -9, 9), Parameter("goal", 10.0, 0, 99)),
        observation_bounds=lambda p: [(-1e6, 1e6)],
        actions=lambda p: [(-1, 1)],
    )
    parameter_order = ("goal", "start")
    terminated_value = 1

    def __init__(self):
        self.parked, self.callbacks = set(), []

    def fields(self, exact):
        number = Field(np.dtype(np.float32), (1,), in_rows=True)
        return replace(super().fields(exact), carried=number, episode=Field(np.dtype(np.float32)))

    def context(self, lowest, highest, exact):
        return np.array([GAIN])

    def table(self, backend, exact):
        def on_block(method):
            return BLOCK_FUNCTION(lambda block: method(view(block)) or 1)

        def on_list(method):
            return LIST_FUNCTION(lambda block, envs, count: method(view(block), envs[:count]) or 1)

        functions = {name: on_list(getattr(self, name)) for name in ("reset", "renew", "park")}
        functions |= {n: on_block(getattr(self, n)) for n in ("before_physics", "physics", "after_physics", "observe")}
        self.callbacks.append(functions)
        addresses = {name: ctypes.cast(function, ctypes.c_void_p).value for name, function in functions.items()}
        sizes = {"param_count": 2, "shape_count": 0, "step_cost": 10_000, "workspace_bytes": 4 * 1024}
        return TaskTable(self.fields(exact), **sizes, **addresses)

    def reset(self, b, envs):
        b.episode[envs], b.state[envs] = b.params
        self.renew(b, envs)
        b.observations[envs] = b.state[envs]

    def renew(self, b, envs):
        b.carried[envs] = b.state[envs]

    def park(self, b, envs):
        assert (b.status[envs] & STATUS_ENDED).all()
        self.parked.update(envs)

    def before_physics(self, b):
        b.workspace[:] = b.context * b.actions

    def physics(self, b):
        b.state += b.workspace

    def after_physics(self, b):
        b.rewards[:] = (b.state - b.carried) * (b.steps + 1)
        b.carried[:] = b.state
        b.terminated[:] = (b.state >= b.episode) * self.terminated_value
        self.observe(b)

    def observe(self, b):
        b.observations[:] = b.state


def walks(num_envs, task=None, **keywords):
    envs = widestep.make_vec(task or Walk(), num_envs, **keywords)
    envs.reset(seed=0)
    return envs


@pytest.mark.parametrize("num_threads", [1, 2])
def test_the_phases_run_in_order_with_their_context_and_workspace(num_threads):
    envs, rng = walks(300, start=2.0, goal=7.0, num_threads=num_threads), np.random.default_rng(0)
    x, count, ended = np.full(300, 2.0), np.zeros(300), np.zeros(300, bool)
    for _ in range(12):
        actions = rng.integers(-1, 2, 300)
        observations, rewards, terminated, *_ = envs.step(actions.astype(np.float32))
        x, count = np.where(ended, 2.0, x + GAIN * actions), np.where(ended, 0, count + 1)
        np.testing.assert_array_equal([observations[:, 0], rewards, terminated], [x, GAIN * actions * count, x >= 7])
        ended = terminated
    assert (count < 12).any()


def test_a_snapshot_keeps_all_three_arrays_of_state(tmp_path):
    envs = walks(5, goal=4.0)
    actions = random_actions(envs, 30)
    play(envs, actions[:3])
    envs.set_params(goal=90.0)  # Only the episodes that begin from now on have it.
    envs.snapshot().save(tmp_path / "walk.npz")
    other = walks(5)
    other.restore(widestep.load(tmp_path / "walk.npz"))
    expected = play(envs, actions[3:])
    assert expected[2].any()
    assert_same_bits(play(other, actions[3:]), expected)


def test_a_subset_steps_with_its_own_state():
    envs = walks(100)
    envs.step([1.0, -1.0], env_ids=[70, 3])
    assert envs.step([1.0, 1.0], env_ids=[2, 70])[1].tolist() == [GAIN, 2 * GAIN]


def test_set_state_and_simulate_renew_the_carried_state():
    envs = walks(3)
    assert envs.simulate(np.ones((1, 3, 1)), state=[-50.0]).returns.tolist() == [GAIN] * 3
    envs.set_state([-50.0], mask=[True, False, True])
    assert envs.step(np.ones(3))[1].tolist() == [GAIN] * 3


def test_the_task_parks_the_envs_that_end_in_a_simulation():
    task = Walk()
    walks(4, task).simulate(np.tile(np.float32([[1], [0], [1], [0]]), (100, 1, 1)))
    assert task.parked == {0, 2}


def test_the_order_of_a_specifications_parameters_does_not_matter():
    def reordered(compiled):
        definition = classic.PENDULUM.define(compiled)
        return replace(definition, parameters=definition.parameters[::-1])

    task = built_in.BuiltInTask(replace(classic.PENDULUM, define=reordered), classic.PENDULUM.variants[0])
    params = {"g": [1.0, 2.0], "m": 3.0, "max_speed": widestep.Uniform(0.5, 0.5)}
    ours, usual = (walks(2, each, **params) for each in (task, "Pendulum-v1"))
    assert_same_bits(play(ours, random_actions(ours, 20)), play(usual, random_actions(usual, 20)))


def test_a_specification_that_misnames_a_parameter_is_refused():
    def misnamed(compiled):
        definition = classic.PENDULUM.define(compiled)
        return replace(definition, parameters=(Parameter("gee", 1, 0, 1), *definition.parameters[1:]))

    task = built_in.BuiltInTask(replace(classic.PENDULUM, define=misnamed), classic.PENDULUM.variants[0])
    with pytest.raises(RuntimeError, match=r"pendulum specifies the parameters .*'gee'"):
        widestep.make_vec(task)


@pytest.mark.parametrize(("numbers", "read"), [(3, 4), (5, 5)])
def test_a_specification_whose_actions_are_not_those_that_the_task_reads_is_refused(numbers, read):
    walker = box2d.SPECIFICATIONS[-1]

    def resized(compiled, **keywords):
        definition = walker.define(compiled, **keywords)
        settings = {**definition.settings, "actions": read}
        return replace(definition, actions=lambda p: [(-1.0, 1.0)] * numbers, settings=settings)

    task = built_in.Box2DTask(replace(walker, define=resized), walker.variants[0])
    with pytest.raises(RuntimeError, match=f"specifies an action size of {numbers}, but was compiled with 4"):
        widestep.make_vec(task)


def test_a_built_in_task_is_pickled_with_its_keywords():
    task, _ = find_task("HalfCheetah-v5").configured({"frame_skip": 2})
    loaded = pickle.loads(pickle.dumps(task))
    assert (loaded.id, loaded.keywords) == (task.id, {"frame_skip": 2})


def test_only_a_sanitized_build_has_assertions_and_they_stop_a_task_that_breaks_the_contract():
    sanitized = bool(os.environ.get("WIDESTEP_SANITIZE"))
    assert sanitized == load_native("kernels", choose_backend()).HAS_ASSERTIONS
    if sanitized:
        code = "import test_task_table as t; t.Walk.terminated_value = 2; t.walks(1, goal=0.0).step([1.0])"
        path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, env=os.environ | {"PYTHONPATH": path})
        assert b"assumes that a task writes `terminated` as 0 or 1" in done.stderr
