"""Tests that our Box can replace Gymnasium's, by comparing the two."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, flatten, flatten_space, unflatten
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers import vector
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from widestep import spaces
from widestep._base import backends
from widestep._env.batched_spaces import batched
from widestep.spaces import Box

GymBox = gymnasium.spaces.Box
DTYPES = [np.dtype(code) for code in ("f4", "f8", "f2", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?")]
ARRAYS = ("low", "high", "bounded_below", "bounded_above")
quick = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(params=backends.available_backends())
def backend(request, monkeypatch):
    module = backends.load_native("box", request.param)
    monkeypatch.setattr(spaces, "_native", lambda: module)
    monkeypatch.setattr(Box, "contains", module.contains)


def outcome(function, *args, **keywords):
    """Return the result or the type of error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **keywords)
        except Exception as error:
            result = type(error)
    return result, [str(warning.message) for warning in caught]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    np.testing.assert_array_equal(ours, theirs, strict=True)


def laid_out(array, layout):
    if layout == "strided":
        return np.stack([array, array], axis=-1)[..., 0]
    if layout == "columns":
        return np.array(array, order="F")
    if layout == "swapped":
        return array.astype(array.dtype.newbyteorder())
    if layout == "unaligned":
        return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    return array


layouts = st.sampled_from(["plain", "plain", "plain", "strided", "columns", "swapped", "unaligned"])


def values(dtype, shape, nan=True):
    if dtype.char == "g":  # On Windows a long double equals float64.
        return values(np.dtype("f8"), shape, nan).map(lambda array: array.astype(dtype))
    return hnp.arrays(dtype, shape, elements={"allow_nan": nan} if dtype.kind == "f" else None)


@st.composite
def bounds(draw):
    dtype = draw(st.sampled_from(DTYPES[:2] * 4 + DTYPES))
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))
    ends = np.sort(draw(values(dtype, (2, *shape), nan=False)), axis=0)
    return {"low": ends[0, ...], "high": ends[1, ...], "dtype": dtype}


@pytest.mark.parametrize(
    "arguments",
    [
        (-1, 1),
        (0.0, np.inf, (2, 3)),
        (np.zeros(3), 2),
        (np.zeros(3), np.ones(3), None, np.float16),
        (np.array([-np.inf, 0]), np.array([3, np.inf]), None, np.int16),
        (-np.inf, np.inf, [np.int64(2)], np.int64),
        (0, 1, (2,), bool),
        (1, 0),
        (np.nan, 1),
        (0, 300, (2,), np.uint8),
        (0, np.inf, (2,), np.uint8),
        (np.zeros(2), np.ones(3)),
        ([0], [1]),
        (0, 1, 3),
        (0, 1, (2,), None),
        (0, 1, (2,), complex),
    ],
)
def test_constructor_is_gymnasiums_but_keeps_the_callers_arrays(arguments):
    given_to_ours = copy.deepcopy(arguments)
    ours, our_warnings = outcome(Box, *given_to_ours)
    theirs, their_warnings = outcome(GymBox, *copy.deepcopy(arguments))
    np.testing.assert_equal(given_to_ours, arguments)
    assert our_warnings == their_warnings
    assert ours == theirs
    assert theirs == ours
    if isinstance(theirs, GymBox):
        assert repr(ours) == repr(theirs)
        for name in ARRAYS:
            assert_same(getattr(ours, name), getattr(theirs, name))


@quick
@given(bounds(), layouts, st.data())
def test_contains_gives_gymnasiums_answer(backend, arguments, layout, data):
    ours, theirs = Box(**arguments), GymBox(**arguments)
    dtype = data.draw(st.sampled_from([ours.dtype] * 20 + DTYPES))
    shape = data.draw(st.sampled_from([ours.shape] * 6 + [(1, *ours.shape), ours.shape[1:]]))
    x = data.draw(values(dtype, shape))
    candidates = [x, ours.low, ours.high]
    if shape == ours.shape and dtype == ours.dtype:
        candidates.append(np.asarray(np.clip(x, ours.low, ours.high)))
    for candidate in candidates:
        candidate = laid_out(candidate, layout)
        assert ours.contains(candidate) is theirs.contains(candidate)
        assert (candidate in ours) is theirs.contains(candidate)


@pytest.mark.parametrize(
    "x",
    [[0.5, 0.5], (2, 0), "ab", None, 0.5, [[0], [0, 1]], np.array([1j, 0]), np.ma.array([9, 0], "f4", mask=[1, 0])],
    ids=repr,
)
def test_contains_of_other_things(x):
    assert outcome(Box(0, 1, (2,)).contains, x) == outcome(GymBox(0, 1, (2,)).contains, x)


@quick
@given(bounds(), st.integers(0, 2**32))
def test_sample_gives_gymnasiums_stream(backend, arguments, seed):
    # NumPy takes the range from 0 to -0 for a negative one, so Gymnasium has no sample to compare with.
    assume(not np.any((arguments["low"] == 0) & np.signbit(arguments["high"]) & ~np.signbit(arguments["low"])))
    ours, theirs = Box(**arguments, seed=seed), GymBox(**arguments, seed=seed)
    for _ in range(2):
        assert_same(outcome(ours.sample)[0], outcome(theirs.sample)[0])
    assert ours.np_random.bit_generator.state == theirs.np_random.bit_generator.state


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("bit_generator", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_large_samples_from_any_generator(backend, dtype, bit_generator):
    low = np.random.default_rng(0).normal(size=(1001, 3)).astype(dtype)
    ours, theirs = (kind(low, low + 3, None, dtype, np.random.Generator(bit_generator(1))) for kind in (Box, GymBox))
    assert_same(ours.sample(), theirs.sample())


def test_sample_refuses_a_mask():
    for keyword in ("mask", "probability"):
        with pytest.raises(gymnasium.error.Error, match="mask"):
            Box(0, 1).sample(**{keyword: np.ones(1)})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("low", np.full(3, 0.6, "f4")),
        ("low", np.full(3, 0.6)),
        ("low", np.full(3, 2, "f4")),
        ("low", np.full(3, np.nan, "f4")),
        ("low", np.zeros(2, "f4")),
        ("low", np.arange(6, dtype="f4")[::2] / 9),
        ("low", np.broadcast_to(np.float32(0.6), 3)),
        ("low", 0.6),
        ("high", np.full(3, np.inf, "f4")),
        ("high", None),
        ("bounded_above", np.array([True, False, True])),
        ("dtype", np.dtype("f2")),
        ("dtype", np.dtype("f8")),
        ("_shape", (4,)),
        ("_shape", (2**70,)),
        ("_np_random", np.random.RandomState(0)),
    ],
)
def test_assigned_attributes_act_as_in_gymnasium(name, value):
    ours, theirs = Box(0, 1, (3,), seed=0), GymBox(0, 1, (3,), seed=0)
    x = np.full(3, 0.5, "f4")
    assert ours.contains(x)
    setattr(ours, name, value)
    setattr(theirs, name, copy.deepcopy(value))
    assert outcome(ours.contains, x) == outcome(theirs.contains, x)
    assert_same(outcome(ours.sample)[0], outcome(theirs.sample)[0])


def test_bounds_edited_in_place_take_effect():
    box, x = Box(0, 1, (2,)), np.full(2, 0.5, "f4")
    assert box.contains(x)
    box.low[1] = box.high[1] = 7
    assert not box.contains(x)
    assert not box.contains_batch(x)
    assert box.sample()[1] == box.sample_batch(1)[0, 1] == box.clip_batch(x)[1] == 7


def test_usual_boxes_do_not_fall_back_to_gymnasium(backend):
    single = Box(np.float32([-1, 0]), 2)
    for box in (single, batched(single, 100), copy.deepcopy(batched(single, 100)), pickle.loads(pickle.dumps(single))):
        called = []
        box.sample()
        sys.setprofile(lambda frame, event, _, called=called: called.append(frame.f_code))
        try:
            inside = box.contains(box.sample())
        finally:
            sys.setprofile(None)
        assert inside
        assert GymBox.contains.__code__ not in called
        assert GymBox.sample.__code__ not in called


SPACES = [
    Box(-2, 2, (1,)),
    Box(np.float32([-1, 0, 3]), np.float32([1, 0, 8])),
    Box(np.array([-np.inf, 0]), np.array([np.inf, np.inf]), dtype=np.float64),
    Box(-np.inf, 5, (2, 2), np.int16),
    Box(0, 1, ()),
    Discrete(3, start=-1),
]


@pytest.mark.parametrize("batch", [batch_space, batched])
@pytest.mark.parametrize("n", [1, 700])
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_batched_spaces_are_gymnasiums(backend, space, n, batch):
    plain = GymBox.__new__(GymBox) if isinstance(space, Box) else Discrete(1)
    space.seed(3)
    vars(plain).update(copy.deepcopy(vars(space)))
    ours, theirs = batch(space, n), batch_space(plain, n)
    assert type(ours) is (Box if isinstance(space, Box) else gymnasium.spaces.MultiDiscrete)
    assert ours == theirs
    assert theirs == ours
    assert repr(ours) == repr(theirs)
    assert batch_space(ours, 2) == batch_space(theirs, 2)
    assert flatten_space(ours) == flatten_space(theirs)
    for name in ARRAYS if isinstance(space, Box) else ("nvec", "start"):
        assert_same(getattr(ours, name), getattr(theirs, name))

    sample = ours.sample()
    assert_same(sample, theirs.sample())
    assert sample in ours
    assert_same(unflatten(ours, flatten(ours, sample)), sample)
    assert len(list(iterate(ours, sample))) == n
    sample.flat[-1] = -9
    assert (sample in ours) == (sample in theirs)
    assert_same(space.sample(), plain.sample())

    following = theirs.sample()
    for twin in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)):
        assert type(twin) is type(ours)
        assert twin == ours
        assert_same(twin.sample(), following)


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_batched_takes_no_memory_for_each_env(space):
    batched(space, 1)
    tracemalloc.start()
    try:
        assert batched(space, 10**7).shape == (10**7, *space.shape)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "wrap",
    [
        vector.ClipAction,
        vector.FlattenObservation,
        vector.NormalizeObservation,
        lambda envs: vector.RescaleAction(envs, 0.0, 1.0),
        lambda envs: vector.RescaleObservation(envs, 0.0, 1.0),
        lambda envs: vector.DtypeObservation(envs, np.float64),
    ],
)
@pytest.mark.filterwarnings("ignore:::gymnasium.spaces.box")
def test_vector_wrappers_take_batched_spaces(wrap):
    ours, theirs = (gymnasium.make_vec("Pendulum-v1", 3, vectorization_mode="sync") for _ in range(2))
    for name in ("observation_space", "action_space"):
        single = getattr(ours, f"single_{name}")
        single = Box(single.low, single.high)
        setattr(ours, f"single_{name}", single)
        setattr(ours, name, batched(single, 3))
    ours, theirs = wrap(ours), wrap(theirs)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    for envs in (ours, theirs):
        envs.reset(seed=0)
        envs.action_space.seed(0)
    assert_same(*(envs.step(envs.action_space.sample())[0] for envs in (ours, theirs)))


def test_a_bad_backend_is_reported_at_first_use_and_a_good_one_is_installed():
    script = """
import os, numpy as np
from widestep.spaces import Box
box = Box(0, 1)
try:
    box.contains(box.low)
except ValueError as error:
    print(error)
os.environ["WIDESTEP_BACKEND"] = "baseline"
print(box.contains(box.low), box.contains(x=box.low - 1), type(Box.contains).__name__)
"""
    environment = {**os.environ, "WIDESTEP_BACKEND": "mmx"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert "WIDESTEP_BACKEND is 'mmx'" in run.stdout
    assert "True False cython_function_or_method" in run.stdout
