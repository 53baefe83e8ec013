"""Tests that Python as people write it in envs compiles, and gives what it gives uncompiled.

The functions are made by `exec` and have no source, as at a prompt or after unpickling.
"""

import ast
import functools
import pickle
from types import SimpleNamespace

import idioms
import numpy as np
import pytest
from user_tasks import scratch, slider, started

import widestep

pytest.importorskip("numba")

STATE = {
    "x": float,
    "n": int,
    "v": (float, 3),
    "pos": (np.int32, 2),
    "body": (int, (3, 2)),
    "board": (int, (3, 4)),
    "cube": (float, (2, 3, 4)),
    "seen": (float, 24),
}
START = {
    "x": 0.5,
    "n": 3,
    "v": np.array([1.5, -2.0, 0.25]),
    "pos": np.array([1, 2], np.int32),
    "body": np.array([[1, 2], [1, 1], [2, 1]]),
    "board": np.array([[0, 1, 2, 3], [4, 0, 2, 5], [1, 1, 3, 2]]),
    "cube": np.arange(24.0).reshape(2, 3, 4) % 13,
    "seen": np.zeros(24),
}


def step_of(lines):
    """Return a step function in which action k runs line k, and puts its value into `s.seen`."""
    source = ["def step(s, action, p, rng):", "    a = s.n - 1"]
    for k, line in enumerate(lines):
        *statements, value = line.split(" // ")
        statements += [f"r{k} = {value}"]
        is_tuple = isinstance(ast.parse(value, mode="eval").body, ast.Tuple) or value == "q"
        statements += [f"s.seen[: len(r{k})] = r{k}" if is_tuple else f"r{k} = np.asarray(r{k}).ravel()"]
        statements += [] if is_tuple else [f"s.seen[: len(r{k})] = r{k}"]
        source += [f"    if action == {k}:", *(f"        {each}" for each in statements)]
    names = dict(vars(idioms))
    exec("\n".join([*source, "    return 0.0, False"]), names)
    return names["step"]


@functools.cache
def task_of(*lines):
    return scratch(step_of(lines), state=STATE, reset=lambda s, p, rng: None)


def stepped(task, action):
    envs = started(task, 1)
    envs.set_state(START)
    envs.step([action])
    return envs.get_state()[0]


def assert_agrees_with_python(task, action):
    expected = SimpleNamespace(**pickle.loads(pickle.dumps(START)))
    task.step(expected, action, None, None)
    state = stepped(task, action)
    for name in STATE:
        np.testing.assert_allclose(state[name], getattr(expected, name), rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(("kind", "line"), [(kind, line) for kind, lines in idioms.KINDS.items() for line in lines])
def test_an_idiom_gives_what_python_does(kind, line):
    lines = idioms.KINDS[kind]
    assert_agrees_with_python(task_of(*lines), lines.index(line))


FAULTS = {
    "MOVES[a + 5]": (KeyError, "does not have this key"),
    "Move(a + 5), 0": (ValueError, "no member"),
    "s.board[tuple(s.pos + a)], 0": (IndexError, "out of bounds"),
    "s.cube[tuple(s.pos - 1)], 0": (ValueError, "one number for each axis"),
    "s.board.mean(axis=a)": (ValueError, "axis"),
    "s.board[s.board.T > 0]": (IndexError, "shape"),
    "s.board[s.board > 0] = s.pos // s.v": (ValueError, "broadcast"),
    "max(v for v in s.v if v > 9), 0": (ValueError, "empty"),
    "sum(s.v[k] for k in range(a + 2)), 0": (IndexError, "out of bounds"),
    "NEIGHBOURS[a + 5]": (IndexError, "out of"),
    "GOALS.index((a, a)), 0": (ValueError, "did not find"),
    "np.unravel_index(a + 10, (3, 4))": (ValueError, "out of bounds"),
    "s.pos += (1, 1, 1) // s.v": (ValueError, "shape"),
    "float(s.v), 0": (ValueError, "size 1"),
}


@pytest.mark.parametrize("line", FAULTS)
def test_a_fault_in_an_idiom_raises(line):
    with pytest.raises(FAULTS[line][0], match=FAULTS[line][1]):
        stepped(task_of(*FAULTS), list(FAULTS).index(line))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("np.pad(s.v, 1)", r"np\.pad is not available"),
        ("np.einsum('ij->j', s.board)", r"np\.einsum is not available"),
        ("rng.multivariate_normal(s.v, np.eye(3))", "although NumPy's Generator does.*cholesky"),
        ("MOVES[a] = (0, 0) // s.v", "read-only"),
        ("ITEM.price = 3 // s.v", "read-only"),
        ("ITEMS[a] is ITEM", "`is` cannot compare global objects"),
        ("np.hypot(*s.pos + 1)", "can unpack only a tuple or a field"),
        ("ITEM.taxed()", "make a method a plain function"),
        ("(height, count)[a](s=s)", "call each function by its name"),
        ("SETTINGS[NAMES[a]]", "values must be of one type"),
        ("g = (v for v in s.v) // sum(g)", "passed straight to a function"),
        ("min(GOALS, key=lambda g: g[0])", "cannot take a key"),
        ("s.board.cumsum(0, np.int8, None)", "cumsum"),
    ],
)
def test_what_does_not_compile_is_refused_with_its_cause(line, words):
    with pytest.raises(TypeError, match=words):
        widestep.register(task_of(line))


def test_constants_in_a_closure_are_read_once_and_survive_pickling():
    speeds, rules, item = {-1: -2.0, 0: 0.0, 1: 3.0}, idioms.Rules(), idioms.ITEM

    def step(state, action, p, rng):
        return (
            (state[0] + speeds[action], rules._fee),
            sum(v * v for v in state),
            float(action == 1) > item.halved.price,
        )

    envs = started(slider(step=step), 2)
    copy = pickle.loads(pickle.dumps(envs))
    speeds[1], rules._fee = 100.0, 100.0
    for each in (envs, copy):
        each.step([1, -1])
        assert each.get_state().tolist() == [[4, 0.25], [-1, 0.25]]


def test_a_tuple_task_has_the_same_idioms():
    def step(state, action, p, rng):
        x, y = state[0] + idioms.MOVES[action + 1][0], state[1] + idioms.MOVES[action + 1][1]
        return (x, y), float((x, y) in idioms.WALLS) * idioms.ITEM.price, any(v > 1 for v in (x, y))

    envs = started(slider(step=step, reset=lambda p, rng: (1.0, 1.0)), 3)
    observations, rewards, terminated, _, _ = envs.step([-1, 0, 1])
    assert observations.tolist() == [[0, 1], [1, 2], [2, 1]]
    assert (rewards.tolist(), terminated.tolist()) == ([3, 3, 0], [False, True, True])
