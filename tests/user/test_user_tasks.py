"""Tests tuple tasks: their results, their errors and their pickles."""

import dataclasses
import functools
import gc
import math
import pickle
import re
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, run_python
from user_tasks import slider, started

import widestep
from widestep._learn.algorithms.evolution import evolve
from widestep._tasks.registry import find_task, remove_task
from widestep._user.api.rng import Rng

pytest.importorskip("numba")

FORCES = [-1, 0.5, 2]


@pytest.fixture(scope="module")
def cartpole():
    task = runpy.run_path(str(Path(__file__).parents[2] / "examples/cartpole_task.py"))["TASK"]
    widestep.register(task)
    return task.id


def test_cartpole_follows_the_built_in_one_from_the_same_streams(cartpole, mode):
    keywords = {"autoreset_mode": mode, "length": widestep.Uniform(0.3, 0.7), "masspole": np.linspace(0.05, 0.2, 333)}
    ours, theirs = (gymnasium.make_vec(f"widestep/{id}", 333, **keywords) for id in (cartpole, "CartPole-v1"))
    np.testing.assert_allclose(ours.reset(seed=5)[0], theirs.reset(seed=5)[0], atol=1e-8)
    ends = 0
    for actions in np.random.default_rng(0).integers(2, size=(40, 333)):
        got, expected = ours.step(actions), theirs.step(actions)
        for one, other in zip(got[:4], expected[:4], strict=True):
            np.testing.assert_allclose(one, other, atol=1e-4)
        ends += got[2].sum()
        if mode == "Disabled":
            for envs in (ours, theirs):
                envs.reset(options={"reset_mask": got[2]})
    assert ends > 333


def test_threads_change_nothing(cartpole):
    one, two = (widestep.make_vec(cartpole, 5000, num_threads=threads) for threads in (1, 2))
    rollouts = [widestep.Collector(envs, seed=1).collect(40) for envs in (one, two)]
    np.testing.assert_array_equal(rollouts[0].observations, rollouts[1].observations)


@pytest.mark.skipif("avx2" not in widestep.available_backends(), reason="needs masked stores")
def test_a_simple_step_is_vectorised(cartpole):
    assert re.search(r"fdiv <\d+ x double>", find_task(cartpole).program.library.get_llvm_str())


def test_exact_mode_drawing_and_a_second_registration_are_refused(cartpole):
    with pytest.raises(ValueError, match="exact"):
        widestep.make_vec(cartpole, exact=True)
    with pytest.raises(ValueError, match="no draw function"):
        widestep.make_vec(cartpole, render_mode="rgb_array")
    with pytest.raises(ValueError, match="already registered"):
        widestep.register(slider(id=cartpole))


def test_draws_have_their_distributions_whether_made_ahead_or_not():
    def step(state, action, p, rng):
        for _ in range(int(p.skip)):
            rng.uniform()
        return (rng.uniform(2, 4), rng.normal(1, scale=3), rng.integers(-2, 3), rng.integers(2)), 0, False

    task = slider(
        state=tuple("abcd"),
        params={"skip": 0},
        reset=lambda p, rng: np.zeros(4),
        step=step,
        observation_space=Box(-np.inf, np.inf, (4,)),
    )
    skips = np.arange(20_000) % 9
    envs = started(task, 20_000, skip=skips)
    first, second = (envs.step(np.zeros(20_000))[0] for _ in range(2))
    np.testing.assert_allclose(first.mean(0), [3, 1, 0, 0.5], atol=0.07)
    np.testing.assert_allclose(first.std(0), [3**-0.5, 3, 2**0.5, 0.5], rtol=0.03)
    assert set(first[:, 2]) == {-2, -1, 0, 1, 2}
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.03
    for env in range(100):
        p = type("Params", (), {"skip": skips[env]})
        np.testing.assert_array_equal(second[env], np.float32(step(None, 0, p, Rng((0, 0, env, 1), "step", 1))[0]))


def test_helpers_lists_arrays_clipped_actions_and_pictures():
    def push(action, gain=2):
        return gain * np.clip(action[0], -5, 5) + FORCES[int(action[2])]

    task = slider(
        params={},
        step=lambda state, action, p, rng: ([push(action), action[1]], action[2], 0),
        observe=lambda state, p: np.sin(np.array(state)),
        draw=lambda state, p: [(0, 0, 0, 0, 1, 1, 1, 0, 0), (1, state[0], 9.5, 0, 1, 1, 0, 0, 1)],
        action_space=Box(np.array([-1, -np.inf, 0]), np.array([1, np.inf, 2]), dtype=np.float64),
    )
    envs = started(task, 2)
    assert type(envs.single_action_space) is widestep.spaces.Box
    assert envs.single_action_space.dtype == np.float32
    actions = np.array([[7, -50, 9], [-0.25, 3, 1]])
    assert envs.simulate(actions[None], record=["objects"]).objects[0, :, 1, 1].tolist() == [4, 0]
    observations, rewards, *_ = envs.step(actions)
    np.testing.assert_allclose(observations, np.sin([[4, -50], [0, 3]]), atol=1e-7)
    assert rewards.tolist() == [2, 1]
    assert envs.render_batch()[0, 42, 42].tolist() == [255, 0, 0]
    assert task.step((0, 0), (1, 5, 0), None, None) == ([1, 5], 0, 0)


def test_discrete_actions_keep_their_start():
    envs = started(slider(action_space=Discrete(3, start=-(2**22)), params={"dt": 1}), 300)
    for policy in (None, widestep.MLPPolicy([(np.zeros((3, 2)), np.zeros(3))])):
        rollout = widestep.Collector(envs, policy, seed=0).collect(1)
        assert set(rollout.actions.ravel() + 2**22) == {0, 1, 2}
        np.testing.assert_array_equal(rollout.next_observations[..., 0], 1 + rollout.actions)


def test_sine_and_cosine_match_libm():
    def errors(state, p):
        return math.sin(state[0]) - reference_sin(state[0]), np.cos(state[0]) - reference_cos(state[0])

    def reference_sin(x):
        return np.sin(np.array([x]))[0]  # The sine of an array is computed by libm.

    def reference_cos(x):
        return np.cos(np.array([x]))[0]

    envs = started(slider(observe=errors), 1)

    @given(st.floats(-(2.0**26), 2.0**26, width=32))
    def check(angle):
        assert abs(envs.set_state([angle, 0])).max() < 1e-15

    check()
    assert abs(envs.set_state([3e38, 0])).max() <= 2


class Stalled(Exception):
    pass


@pytest.fixture(scope="module")
def fragile():
    def reset(p, rng):
        return 1 / p.dt, 0

    def step(state, action, p, rng):
        if state[1] < 0:
            raise Stalled("stepped after its end")
        if action == 1:
            raise Stalled("no fuel")
        if action == 2:
            raise ValueError("too fast", state[0])
        x = np.ones(2)[action] if action == 3 else 1 / (action - 4)
        return (0 if action == 6 else x, -1 if action == 5 else 0), 1 / state[0], action == 5

    task = slider(reset=reset, step=step, observe=lambda state, p: (1 / state[0], 0), action_space=Discrete(7))
    widestep.register(task)
    return task.id


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (1, Stalled, "step failed in env 700: no fuel"),
        (2, ValueError, r"step failed in env 700: \('too fast', 2.0\)"),
        (3, IndexError, "step failed in env 700"),
        (4, ZeroDivisionError, "step failed in env 700: division by zero"),
        (6, ZeroDivisionError, "observe failed in env 700"),
    ],
)
def test_an_exception_names_the_first_env_and_needs_a_reset(fragile, action, kind, words, capfd):
    envs, actions = widestep.make_vec(fragile, 1001), np.zeros(1001, int)
    envs.reset()
    actions[[700, 701, 990]] = action
    with pytest.raises(kind, match=words):
        envs.simulate(actions[None], record=["observations"])
    with pytest.raises(kind, match=words):
        envs.step(actions)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(0 * actions)
    envs.reset()
    assert (envs.step(0 * actions)[1] == 0.5).all()
    assert capfd.readouterr() == ("", "")


def test_a_failed_reset_needs_another(fragile):
    envs = widestep.make_vec(fragile, 3)
    envs.reset()
    envs.set_params(dt=[1, 0, 1])
    with pytest.raises(ZeroDivisionError, match="reset failed in env 1"):
        envs.reset()
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0, 0])


def test_a_failed_reset_needs_another_whatever_its_function_is_called():
    def begin(p, rng):
        if p.dt == 0:
            raise ValueError("no time")
        return 0.0, 0.0

    envs = started(slider(reset=begin, params={"dt": 1.0}, step=lambda state, action, p, rng: (state, 0.0, False)), 2)
    envs.set_params(dt=[1, 0])
    with pytest.raises(ValueError, match=r"reset \(begin\) failed in env 1"):
        envs.reset()
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])


def test_ended_envs_and_spare_lanes_never_fail(fragile):
    envs = widestep.make_vec(fragile, 3)
    envs.reset()
    assert envs.simulate([[5, 0, 0]] + [[1, 0, 0]] * 19, record=["observations"]).lengths.tolist() == [1, 20, 20]
    assert envs.step([5, 0, 0])[2].tolist() == [True, False, False]
    assert envs.step([1, 0, 0])[1].tolist() == [0, -4, -4]


@pytest.mark.parametrize("replaced", [False, True], ids=["plain", "replaced as by Ray"])
def test_a_step_may_print(capfd, monkeypatch, replaced):
    def step(state, action, p, rng):
        print("x is", state[0])
        return state, 0, False

    if replaced:
        started(slider(), 1)
        monkeypatch.setattr("builtins.print", functools.partial(print))
    envs = started(slider(step=step), 2)
    capfd.readouterr()
    envs.step([0, 0])
    assert capfd.readouterr().out == "x is 1.0\n" * 2


def countdown(state, p):
    return countdown(state, p)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"reset": lambda p, rng: (1, 2, 3)}, ValueError, "reset returns, the state has 3 values.*2 values: x, t"),
        ({"observe": lambda s, p: np.zeros(5)}, ValueError, "observe returns, the observation has 5 values"),
        ({"step": lambda s, a, p, rng: (s, 1.0)}, ValueError, "step returns.*state, reward, terminated"),
        ({"step": lambda s, a, p, rng: (s, s, False)}, ValueError, "the reward is of type tuple"),
        ({"draw": lambda s, p: ((0, 1),)}, ValueError, "draw returns, a shape has 2 values"),
        ({"reset": lambda p, rng: (p.dtt, 0)}, TypeError, "reset cannot be compiled.*'dtt'; did you mean 'dt'"),
        ({"reset": lambda p, rng: (rng.zipf(2), 0)}, TypeError, "rng has no method 'zipf'"),
        ({"reset": lambda p, rng: open("file")}, TypeError, "reset cannot be compiled.*open"),  # noqa: SIM115
        ({"observe": countdown}, TypeError, r"observe \(countdown\) cannot be compiled.*recursive"),
        ({"step": lambda state, action: 0}, TypeError, r"called as step\(state, action, p, rng\)"),
        ({"state": "xt"}, TypeError, "tuple of names"),
        ({"id": "a:b"}, ValueError, "id is 'a:b'"),
        ({"params": {"dt": math.nan}}, ValueError, "finite"),
        ({"ranges": {"dt": (1, 2)}}, ValueError, "around its 0.5"),
        ({"action_space": Discrete(2**22 + 1)}, ValueError, "at most 2"),
        ({"observation_space": Box(0, 1, (2, 2))}, ValueError, r"shape \(2, 2\)"),
    ],
)
def test_a_faulty_task_is_refused_and_leaves_its_id_free(changes, kind, words):
    known = widestep.task_ids()
    with pytest.raises(kind, match=words):
        widestep.register(slider(**changes))
    assert widestep.task_ids() == known


def test_a_list_of_the_wrong_length_is_caught_while_running():
    envs = started(slider(observe=lambda state, p: [1.0] * (2 if state[1] < 1 else 1)), 1)
    with pytest.raises(ValueError, match="observe failed in env 0: the observation has the wrong number of values"):
        envs.step([0])


def test_an_env_with_local_functions_loads_in_another_process(tmp_path):
    def noise(rng):
        return math.sin(rng.normal())

    envs = started(slider(step=lambda s, a, p, rng: ((s[0] + noise(rng), a), 1, False), reset=lambda p, rng: (0, 0),
                          observe=lambda s, p: s), 5)  # fmt: skip
    saved = pickle.dumps(envs)
    (tmp_path / "saved").write_bytes(pickle.dumps((saved, envs.step([1] * 5)[0])))
    code = """
import pickle, sys
saved, expected = pickle.load(open(sys.argv[1], "rb"))
for _ in range(2):  # The second time, the same task already has the id.
    assert (pickle.loads(saved).step([1] * 5)[0] == expected).all()
"""
    run_python(code, str(tmp_path / "saved"))


def test_a_stored_pickle_loads():
    """The pickle holds two sliders with dt 0.5 and 0.25 and a time limit of 2, after the actions 1 and -1."""
    envs = pickle.loads((FIXTURES / "user-envs-1.pickle").read_bytes())
    observations, _, _, truncated, _ = envs.step([1, -1])
    assert observations.tolist() == [[2, 2], [0.5, 2]]
    assert truncated.all()


def test_a_pickle_is_refused_where_its_id_means_another_task():
    def with_start(x):
        return lambda p, rng: (x, 0)

    task = slider(reset=with_start(1.0))
    saved = pickle.dumps(started(task, 2))
    assert pickle.loads(saved).get_state().tolist() == [[1, 0], [1, 0]]
    remove_task(task.id)
    widestep.register(dataclasses.replace(task, reset=with_start(2.0)))
    with pytest.raises(ValueError, match="a different task is registered"):
        pickle.loads(saved)


PRINTING = """
import os, warnings, numpy as np, widestep

warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)  # Python 3.12 and later warn of fork.

def step(state, action, p, rng):
    print("moving")
    return state, 0, False

widestep.register(widestep.Task(
    "Printing-v0", state=("x",), reset=lambda p, rng: (0,), step=step, observe=lambda state, p: state,
    observation_space=widestep.spaces.Box(-1, 1, (1,)), action_space=widestep.spaces.Box(-1, 1, (1,)),
))
envs = widestep.make_vec("Printing-v0", 2000)
envs.reset()
envs.step_async(np.zeros(2000))
del envs
envs = widestep.make_vec("Printing-v0", 2000)
envs.reset()
envs.step_async(np.zeros(2000))
if hasattr(os, "fork") and os.fork() == 0:
    os._exit(0)
envs.step_wait()
"""


def test_a_pending_step_that_prints_blocks_neither_deletion_nor_fork():
    run_python(PRINTING)


def test_later_changes_to_globals_reach_neither_the_envs_nor_their_pickles():
    bonus, table = 1.0, np.ones(300_000)

    def step(state, action, p, rng):
        return state, bonus + table[int(state[0])], False

    envs = started(slider(step=step), 1)
    bonus, table[:] = 5.0, 7
    gc.collect()
    saved = pickle.dumps(envs)
    assert pickle.loads(saved).step([0])[1] == 2
    remove_task(envs.spec.kwargs["id"])
    assert pickle.loads(saved).step([0])[1] == envs.step([0])[1] == 2


def test_random_actions_fill_a_box_with_one_bound():
    space = Box(np.float32([5, -np.inf]), np.float32([np.inf, -5]))
    envs = started(slider(step=lambda state, action, p, rng: (state, 0, False), action_space=space), 1000)
    beyond = widestep.Collector(envs, seed=0).collect(10).actions * [1, -1] - 5
    assert beyond.min() >= 0
    np.testing.assert_allclose([beyond.mean(axis=(0, 1)), beyond.std(axis=(0, 1))], 1, atol=0.06)


def test_a_wide_tuple_for_the_observation():
    space = Box(-np.inf, np.inf, (32,))
    envs = started(slider(observe=lambda state, p: twice(twice(twice(twice(state)))), observation_space=space), 70)
    np.testing.assert_array_equal(envs.step(np.ones(70))[0], np.tile([1.5, 1], (70, 16)))


def twice(values):
    return values + values


def test_a_long_observation():
    space = Box(-np.inf, np.inf, (500,))
    envs = started(slider(observe=lambda state, p: state[0] * np.arange(500), observation_space=space), 3)
    np.testing.assert_array_equal(envs.step([-1, 0, 1])[0], np.outer([0.5, 1, 1.5], np.arange(500)))


def changes_its_state(state, action, p, rng):
    state[0] += 1
    return state, 0, False


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (changes_its_state, r"(?s)a tuple, such as the state .*state\[0\] \+= 1"),
        (lambda state, action, p, rng: (state, False, -1.5), "terminated is -1.5"),
    ],
)
def test_first_mistakes_are_named(step, words):
    with pytest.raises((TypeError, ValueError), match=words):
        widestep.register(slider(step=step))


def test_nan_returns_show_in_statistics_and_stop_training():
    envs = started(slider(step=lambda state, action, p, rng: (state, math.nan, False)), 2)
    collector = widestep.Collector(envs)
    with pytest.warns(RuntimeWarning, match="step in env 0: the reward is NaN"):
        collector.collect(20)
    assert np.isnan([collector.stats.summary()[name] for name in ("return_min", "return_max")]).all()
    with pytest.warns(RuntimeWarning), pytest.raises(ValueError, match="a return that is not finite"):
        evolve(envs.spec.kwargs["id"], generations=2)
