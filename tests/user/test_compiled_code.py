"""Tests that the code in a user's functions gives NumPy's results, raises, or is refused with a clear message."""

import collections
import enum
import linecache
import math
import os
import random
import re

import numpy as np
import pytest
from gymnasium.spaces import Box
from support import run_python
from user_tasks import scratch, slider, started

import widestep

numba = pytest.importorskip("numba")

GRID, COSTS, LIST = np.arange(6).reshape(2, 3), collections.defaultdict(float), [1, 2, 3]
GENERATOR = np.random.default_rng(0)
UNIT = np.dtype([("health", np.int8), ("place", np.float32, 2)], align=True)
UNITS = np.array([(5, (1, 2)), (6, (3, 4))], UNIT)
Phase = enum.IntEnum("Phase", "EARLY LATE")


def cell(s, row):
    return s.grid[row, 0]


@numba.njit(boundscheck=False)
def jitted(array, index):
    return array[0, index]


@numba.vectorize
def looked_up(index):
    return GRID[0, index]


def step_of(*lines):
    """Return a step function in which action k runs line k, with `a` equal to 7 at run time.

    One function for all the lines compiles faster than one for each. " // then " stands for a line break.
    """
    source = ["def step(s, action, p, rng):", "    a = len(p.data) + 3"]
    for k, line in enumerate(lines):
        source += [f"    if action == {k}:", *(f"        {part}" for part in line.split(" // then "))]
    source.append("    return 0.0, False")
    name, names = f"<step {hash(lines)}>", globals() | {"math": math, "random": random}
    linecache.cache[name] = 1, None, [f"{line}\n" for line in source], name
    exec(compile("\n".join(source), name, "exec"), names)
    return names["step"]


IDIOMS = [
    "s.row[1:] = s.row[:-1]; s.seen[:4] = s.row; s.seen[1:] += s.seen[:-1]; s.grid[...] = s.grid.T",
    "s.grid = s.grid.T * 2 + p.data[a - 6]; s.row[1:] = np.minimum(s.row[:-1] + a, 10)",
    "s.seen[:3] = s.x, s.n, True; s.grid[:, 1] *= 2; s.row = 5; s['n'] = cell(s, -1) + s['row'][0]",
    "s.seen[:] = np.concatenate([s.row, s.grid[0], [s.x, 2]])",
    "s.grid = np.roll(s.grid, -a, axis=1); s.grid = np.roll(s.grid, a - 6, axis=0)",
    "s.row = np.clip(s.row - 2, 0, 1); s.x = sum(s.row) + s.grid.sum() + np.linalg.norm(s.grid[:, 0])",
    "s.seen[:3] = np.linalg.solve(s.grid, s.grid @ s.row[:3]); s.x = s.row.dot(s.row)",
    "s.x = 2**-a + pow(3, -a) + a**-2 + 2**a + GRID.flat[-1]; s.row.flat[-2] = 9",
    "if a > 9: s.n = [k for k in range(a)][0] // then s.x = [k for k in range(a)][-1]",
    "b = np.zeros(2, dtype=np.uint8); b += a; s.n = b[0] + np.zeros(2, dtype=int)[0]",
    "s.row[1:] ^= s.row[:-1]; s.grid += 1; s.grid[1:] /= s.grid[:-1]; s.row[1:] %= s.row[:-1] + 3; s.row <<= 1",
    "s.grid[:] = s.grid - np.broadcast_to(s.grid[0], (3, 3)); s.row[[0, 2]] = a",
    "s.n = Phase.LATE; s.x = np.where(a > 0, 1.5, 2.5); s.seen[:4] = s.row.clip(1.5, 2.5); s.byte = (-1) ** (1 - a)",
    "b = np.full(2, 4 * 10**9, np.uint32); b *= 1664525; s.n = b[0]; np.clip(s.grid, 1, 2, s.grid)",
    "b = s.row if a > 9 else None // then s.n = 1 if b is None else b[0]",
]


@pytest.fixture(scope="module")
def idioms():
    return scratch(step_of(*IDIOMS))


@pytest.mark.parametrize("action", range(len(IDIOMS)), ids=IDIOMS)
def test_an_idiom_gives_what_numpy_does(idioms, action):
    envs = started(idioms, 1)
    expected = envs.get_state().view(np.recarray)
    idioms.step(expected[0], action, type("Params", (), dict(idioms.tables)), None)
    envs.step([action])
    for name in expected.dtype.names:
        np.testing.assert_allclose(envs.get_state()[name], expected[name], rtol=1e-12)


FAULTS = {
    "s.x = s.row[a]": IndexError,
    "s.grid[0, -a] = 1": IndexError,
    "s.x = p.data[a, 0]": IndexError,
    "s.x = GRID.flat[a]": IndexError,
    "s.row.flat[-a] = 1": IndexError,
    "s.x = s.row[[0, a]][0]": IndexError,
    "s.row[s.row + 1] = 1": IndexError,
    "s.seen[s.row > 0] = 1": IndexError,
    "s.byte = 40 * a": OverflowError,
    "s.row = s.row * 2**30": OverflowError,
    "s.n = int(math.inf * a)": OverflowError,
    "s.x = 10 ** (3 * a)": OverflowError,
    "s.row = s.grid[0]": ValueError,
    "s.row[s.row % 2] = s.row + 2**40 * np.ones(4, int)": OverflowError,
    "s.seen /= s.grid[0]": ValueError,
    "np.add(s.seen, s.grid[0], s.seen)": ValueError,
    "s.x = 2 ** (1 - a)": ValueError,
    "s.n = 1 << 10 * a": ValueError,
    "s.n = round(math.nan * a)": ValueError,
    "if a > 9: y = 1 // then s.n = y": UnboundLocalError,
}
INDEXED_ELSEWHERE = [
    "s.x = GRID.take(a)",
    "s.x = LIST[a]",
    "s.x = [1, 2][a]",
    "s.x = jitted(GRID, a)",
    "s.x = cell(s, a)",
]


@pytest.fixture(scope="module")
def faulty():
    return scratch(step_of(*FAULTS, *INDEXED_ELSEWHERE))


@pytest.mark.parametrize(("action", "line"), list(enumerate([*FAULTS, *INDEXED_ELSEWHERE])))
def test_a_run_time_error_names_its_env_and_line(faulty, action, line):
    shown = re.escape(line.split(" // then ")[-1]) if line in FAULTS else ""
    with pytest.raises(FAULTS.get(line, IndexError), match=f"(?s)step failed in env 1: .*{shown}"):
        started(faulty, 3).step([-1, action, action])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("s.grid[s.x, 0] = 1", r"an index must be an int, but this one is a float; write int\("),
        ("s.x = COSTS[a]", "COSTS is a .*defaultdict.*use a plain dict"),
        ("s.xx = 1", "s has no field 'xx'; did you mean 'x'"),
        ("s.x = s.row", "s.x is a float, and cannot be given a 1-D array of int32"),
        ("p.data[0, 0] = 1", "read-only"),
        ("p.size = 3", "p is read-only"),
        ("s.row += 0.5", "in place, an array cannot take"),
        ("s.x = GENERATOR.random()", "draw from the argument rng"),
        ("s.x = np.einsum('i->', s.row)", "einsum is not available.*loops"),
        ("g = (k for k in range(3)); s.x = sum(g)", "generator expression.*use a list"),
        ("s.x = nothing", "nothing is not defined"),
        ("s.x = GRID.ctypes.data", r"nothing can check what is read through \.ctypes"),
        ("s.x = np.lib.stride_tricks.as_strided(GRID, (99,), (8,))[a]", "nothing can check.*as_strided"),
        ("s.x = looked_up(a)", "nothing can check.*looked_up"),
    ],
)
def test_a_compile_error_names_its_line_and_cause(line, words):
    with pytest.raises(TypeError, match=f"step cannot be compiled: .*{words}") as caught:
        widestep.register(scratch(step_of(line)))
    assert str(caught.value).endswith(f", line 4\n    {line}")
    assert not re.search("(?i)numba|nopython|pipeline|UniTuple|candidate", str(caught.value))


def test_a_compile_error_in_a_helper_names_the_helpers_line():
    with pytest.raises(TypeError, match=r"(?s)an index must be an int.*return s.grid\[row, 0\]"):
        widestep.register(scratch(step_of("s.x = cell(s, s.x)")))


def test_only_reset_and_step_may_change_the_state():
    def observe(s, p, out):
        s.n = 1

    with pytest.raises(TypeError, match=r"observe cannot be compiled: s\.n is read-only here"):
        widestep.register(scratch(step_of(), observe=observe))


def test_an_observation_that_is_returned_is_refused():
    with pytest.raises(ValueError, match=r"observe returns.*must be None: write into out"):
        widestep.register(scratch(step_of(), observe=lambda s, p, out: s.row))


def test_the_limits_of_a_tuple_state_name_their_cause():
    with pytest.raises(TypeError, match="an index must be an int"):
        widestep.register(slider(observe=lambda state, p: (GRID[state[0], state[1]], 0)))
    with pytest.raises(ValueError, match=r"1001 variables.*at most 1000.*dict of typed fields"):
        slider(state=tuple(f"x{k}" for k in range(1001)))
    with pytest.warns(UserWarning, match="Box of uint8.*float32.*typed fields") as caught:
        slider(observation_space=Box(0, 255, (2,), np.uint8))
    assert caught[0].filename.endswith("user_tasks.py")


def test_draws_that_ignore_the_seed_are_warned_of():
    def noise():
        return random.random()

    with pytest.warns(UserWarning, match="draws from np.random or random.*rng") as caught:
        widestep.register(slider(reset=lambda p, rng: (np.random.rand(), noise())))  # noqa: NPY002
    lines = [str(warning.message).splitlines()[-1] for warning in caught]
    assert ["np.random.rand()" in lines[0], lines[1].strip()] == [True, "return random.random()"]


def test_numbas_settings_neither_matter_nor_change():
    code = """
        import numba, numpy as np, widestep
        from user_tasks import slider, started
        GRID = np.zeros(3)
        envs = started(slider(step=lambda state, action, p, rng: (state, GRID[10**9 * action], False)), 1)
        try:
            envs.step([1])
        except IndexError:
            print("raised", numba.config.BOUNDSCHECK)
    """
    settings = {"NUMBA_BOUNDSCHECK": "0", "NUMBA_OPT": "0", "NUMBA_FULL_TRACEBACKS": "1", "NUMBA_DEBUGINFO": "1"}
    tests = os.path.dirname(os.path.dirname(__file__))
    assert run_python(code, env=os.environ | settings, cwd=tests) == "raised 0"


@pytest.mark.parametrize("name", ["numba.core.lowering.Lower.pre_block", "numba.core.cgutils.loop_nest"])
def test_a_numba_that_lacks_what_we_use_is_named(monkeypatch, name):
    monkeypatch.delattr(name)
    if name.endswith("pre_block"):
        monkeypatch.delattr("numba.core.lowering.BaseLower.pre_block")
    with pytest.raises(RuntimeError, match=f"cannot compile tasks with Numba {numba.__version__}.*install numba=="):
        widestep.register(scratch(step_of()))


def test_a_task_with_a_tuple_state_still_accepts_a_jitclass():
    @numba.experimental.jitclass([("speed", numba.float64)])
    class Motor:
        def __init__(self, speed):
            self.speed = speed

        def moved(self, x):
            return x + self.speed

    def step(state, action, p, rng):
        return (Motor(2.0 * action).moved(state[0]), 0.0), 0.0, False

    with pytest.warns(UserWarning, match="nothing can check the indices within Motor"):
        widestep.register(task := slider(step=step))
    envs = widestep.make_vec(task.id, 2)
    envs.reset(seed=0)
    assert envs.step([1, -1])[0][:, 0].tolist() == [3, -1]


def with_units(*lines, **changes):
    """Return a task that runs the lines, and has a structured array in its state and another in its tables."""
    state = {"n": int, "units": (UNIT, 2), "bytes": (np.uint8, 2)}
    tables = {"data": np.zeros(4), "units": UNITS.copy()}
    return scratch(step_of(*lines), state=state, tables=tables, reset=lambda s, p, rng: None, **changes)


def test_records_in_an_array_are_stored_as_fields_are():
    lines = [
        "s.units[0] = p.units[1]; s.units[1] = UNITS[0]; s.n = p.units['health'].sum() + int(p.units[1].place[0])",
        "for unit in s.units: unit.place = np.ones(1); unit['health'] += a",
        "s.units[0].health = 40 * a",
    ]
    envs = started(with_units(*lines), 1)
    envs.step([0])
    assert (envs.get_state()["units"][0] == UNITS[::-1]).all()
    assert envs.get_state()["n"] == 14
    envs.step([1])
    assert (envs.get_state()["units"][0] == np.array([(13, (1, 1)), (12, (1, 1))], UNIT)).all()
    with pytest.raises(OverflowError, match=r"does not fit the record\.health"):
        envs.step([2])


@pytest.mark.parametrize(
    "line",
    [
        "p.units[0].health = 1",
        "for unit in p.units: unit['health'] += 1",
        "p.units[0].place[0] = 1",
        "p.units['health'][0] = 1",
        "UNITS[0].health = 1",
    ],
)
def test_records_of_tables_and_globals_are_read_only(line):
    with pytest.raises(TypeError, match="read-only"):
        widestep.register(with_units(line))


def test_observe_may_not_change_a_record_in_an_array():
    def observe(s, p, out):
        s.units[0].health += 1

    with pytest.raises(TypeError, match=r"observe cannot be compiled: .*health is read-only"):
        widestep.register(with_units(observe=observe))


def test_set_state_checks_records_member_by_member():
    envs = started(with_units(), 1)
    reordered = np.array([((1, 2), 5), ((3, 4), 6)], [("place", float, 2), ("health", int)])
    envs.set_state({"n": 0, "units": reordered, "bytes": [0, 0]})
    reordered["health"] = 300
    with pytest.raises(ValueError, match=r"state\['units'\]\['health'\]\[0\] is 300"):
        envs.set_state({"n": 0, "units": reordered, "bytes": [0, 0]})
    assert (envs.get_state()["units"][0] == UNITS).all()


def test_unsigned_elements_have_negative_differences_and_check_task_agrees():
    task = with_units("s.bytes[:] = 1, 3; s.n = s.bytes[0] + s.bytes[0] - s.bytes[1]; s.bytes[:] = ~s.bytes")
    envs = started(task, 1)
    envs.step([0])
    assert (envs.get_state()["n"].tolist(), envs.get_state()["bytes"].tolist()) == ([-1], [[254, 252]])
    widestep.check_task(task)


def test_a_mask_may_be_empty_on_a_step_that_truncates():
    def step(s, action, p, rng):
        s.n += rng.choice(range(1, 4))
        return 0.0, False, True

    def action_mask(s, p, out):
        out[:] = s.n == 0

    *_, truncated, info = started(scratch(step, action_mask=action_mask), 1).step([0])
    assert (truncated.all(), info["action_mask"].any()) == (True, False)


def dot(vector):
    return vector[0] * vector[1]


def stack(items):
    items.append(3.0)
    return sum(items)


def first_or_zero(array):
    return 0.0 if array is None else array[0]


def test_a_task_with_a_tuple_state_accepts_what_the_first_release_did():
    def step(state, action, p, rng):
        results = np.zeros(5)
        results[0] = dot((2.0, 3.0)) + stack([1.0, 2.0])
        results[1] = np.roll(state, 1)[1] + np.roll([1.0, 2.0], action > 0)[0]
        results[2] = first_or_zero(np.ones(1) if action < 0 else None)
        results[3] = np.where(action > 0, 1.0, 2.0)
        results[4] = looked_up(action + 1)
        return state, (results * 10.0 ** np.arange(5)).sum(), False

    with pytest.warns(UserWarning, match="nothing can check the indices within looked_up"):
        envs = started(slider(step=step), 2)
    assert envs.step([1, -1])[1].tolist() == [step((1.0, 0.0), action, None, None)[1] for action in (1, -1)]


def test_rebinding_out_without_filling_it_is_refused():
    def observe(s, p, out):
        out = s.row[:2] / 4  # noqa: F841

    with pytest.raises(TypeError, match=r"(?s)fills nothing in; write out\[:\].*out = s.row"):
        widestep.register(scratch(step_of(), observe=observe))
