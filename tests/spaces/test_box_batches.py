"""Tests Box's batch methods against exact arithmetic and plain NumPy."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_box import DTYPES, assert_same, backend, bounds, laid_out, layouts, quick, values  # noqa: F401

from widestep._env.batched_spaces import batched
from widestep.spaces import Box

pytestmark = pytest.mark.usefixtures("backend")
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
FLOATS = [dtype for dtype in DTYPES if dtype.kind == "f"]


def exact(array):
    """Return Python numbers, which compare without rounding."""

    def number(value):
        if array.dtype.kind != "f":
            return int(value)
        return Fraction(*value.as_integer_ratio()) if np.isfinite(value) else float(value)

    return np.array([number(value) for value in array.flat], dtype=object).reshape(array.shape)


def exactly_inside(box, x):
    with np.errstate(invalid="ignore"):
        inside = np.asarray((exact(x) >= exact(box.low)) & (exact(x) <= exact(box.high)))
    return np.asarray(inside.all(axis=tuple(range(x.ndim - len(box.shape), x.ndim))))


def edges(dtype):
    """Return the values of `dtype` at and next to the ends of every dtype's range and precision, in order."""
    if dtype.kind == "b":
        return np.array([False, True])
    whole = [
        sign * 2**power + step for sign in (-1, 1) for power in (0, 7, 8, 24, 31, 53, 63, 64) for step in (-1, 0, 1)
    ]
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return np.unique(
            np.array([limits.min, limits.max, *(n for n in whole if limits.min <= n <= limits.max)], dtype)
        )
    with np.errstate(over="ignore", under="ignore"):
        near = np.array([-np.inf, np.inf, 0.1, -0.5, *map(float, whole[1::3])]).astype(dtype)
        return np.unique([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])


@quick
@given(bounds(), st.sampled_from(DTYPES), st.sampled_from([(), (0,), (5,), (2, 3)]), layouts, st.data())
def test_any_batch_is_judged_and_clipped_exactly(arguments, dtype, leading, layout, data):
    box = Box(**arguments)
    dtype = data.draw(st.sampled_from([box.dtype, dtype]))
    x = laid_out(data.draw(values(dtype, (*leading, *box.shape), nan=box.dtype.kind == "f")), layout)
    assert_same(box.contains_batch(x), exactly_inside(box, x))

    clipped = box.clip_batch(x)
    with np.errstate(over="ignore", invalid="ignore"):
        under, over = exact(x) < exact(box.low), exact(x) > exact(box.high)
        assert_same(clipped, np.where(under, box.low, np.where(over, box.high, x.astype(box.dtype))))
    assert_same(box.contains_batch(clipped), exactly_inside(box, clipped))


@pytest.mark.parametrize("box_dtype", DTYPES, ids=str)
def test_every_pair_of_dtypes_at_the_ends_of_their_ranges(box_dtype):
    ends = edges(box_dtype)
    for dtype in DTYPES:
        x = edges(dtype)
        exact_x = exact(x)
        for end, exact_end in zip(ends, exact(ends), strict=True):
            box = Box(0, 1, (), box_dtype)
            box.low, box.high = np.array(end), np.array(end)
            assert_same(box.contains_batch(x), exact_x == exact_end)
        box.low, box.high = np.array(ends[0]), np.array(ends[-1])
        assert_same(box.contains_batch(x), exactly_inside(box, x))
        assert box.contains_batch(box.clip_batch(x)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i8"])
def test_one_bad_value_is_found_in_every_column_of_every_width(dtype):
    for width in [*range(1, 26), 63, 127, 128, 129, 600, 1025]:
        low = (np.arange(width) % 50 + 1).astype(dtype)
        box = Box(low, low + 1, dtype=dtype)
        x = np.tile(low, (max(2 * width + 1, 3000 // width), 1))
        bad = np.arange(1, len(x), 2)
        x[bad, bad // 2 % width] = np.where(bad % 3, 100, np.nan if dtype[0] == "f" else 0)
        assert_same(box.contains_batch(x), np.arange(len(x)) % 2 == 0)
        assert_same(box.clip_batch(x), np.clip(x, box.low, box.high))


@pytest.mark.parametrize(("n", "rows"), [(2, 200_001), (5, 300), (2000, 4)])
def test_broadcast_bounds_and_long_batches(n, rows):
    single = Box(np.float32([0, 1, 2]), np.float32([1, 3, 9]), seed=0)
    box = batched(single, n)
    x = box.sample_batch(rows)
    assert_same(x, single.sample_batch(rows * n).reshape(x.shape))
    x[::3, -1, 1] = 4
    for batch in (x, x.astype("f8")):
        assert_same(box.contains_batch(batch), np.arange(rows) % 3 != 0)
        assert_same(box.clip_batch(batch), np.clip(x, box.low, box.high))


def test_values_are_judged_before_any_cast():
    box = Box(0, 10, (2,), np.int8)
    x = [(10.9, 0), (9.5, 0), (-0.5, 0), (256, 0), (np.nan, 0)]
    assert box.contains_batch(x).tolist() == [False, True, False, False, False]
    assert not Box(-5, -1, (1,), np.int64).contains_batch(np.uint64([2**64 - 1]))


def test_bounds_of_another_kind_can_be_assigned():
    box = Box(0, 10, (2,), np.int8, seed=0)
    box.low, box.high = 2.5, [4, 300]
    assert box.contains_batch([(3, 300), (2, 3)]).tolist() == [True, False]
    assert box.clip_batch([0, 999]).tolist() == [3, 127]
    assert set(box.sample_batch(50)[:, 0]) == {3, 4}
    box.low = 5
    with pytest.raises(ValueError, match=r"low\[0\] is 5, but must not be above high"):
        box.sample_batch(1)
    box.low = np.zeros(3)
    with pytest.raises(ValueError, match=r"low has shape \(3,\), but the box has shape \(2,\)"):
        box.contains_batch([0, 0])


@pytest.mark.parametrize("method", ["contains_batch", "clip_batch"])
def test_bad_batches_are_refused(method):
    call = getattr(Box(0, 1, (2, 3)), method)
    for shape in [(), (3,), (3, 2), (4, 6)]:
        with pytest.raises(ValueError, match="must end in the box's shape"):
            call(np.zeros(shape, "f4"))
    with pytest.raises(TypeError, match="real numbers"):
        call(np.zeros((2, 3), complex))
    with pytest.raises(MemoryError, match="would need"):
        call(np.broadcast_to(np.float32(0), (10**14, 2, 3)))


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        ([[0, 0]] * 3, TypeError, "NumPy array"),
        (np.zeros((3, 2)), TypeError, "dtype float64"),
        (np.zeros((2, 2), "f4"), ValueError, "shape"),
        (np.zeros((2, 3), "f4").T, ValueError, "contiguous"),
        (np.frombuffer(bytes(24), "f4").reshape(3, 2), ValueError, "read-only"),
    ],
)
def test_an_unsuitable_out_is_refused_and_untouched(out, error, message):
    with pytest.raises(error, match=message):
        Box(1, 2, (2,)).clip_batch(np.ones((3, 2), "f4"), out)
    assert not np.any(out)


def test_out_may_be_x_or_overlap_it():
    box = Box(10, 90, (1,))
    for source, target in itertools.product([slice(0, 99), slice(1, 100)], repeat=2):
        memory = np.arange(100, dtype="f4")[:, None]
        expected, out = np.clip(memory[source], 10, 90), memory[target]
        assert box.clip_batch(out if source == target else memory[source], out) is out
        assert_same(out, expected)


def test_nan_cannot_be_clipped_to_integers():
    out = np.zeros((2, 1), "i4")
    with pytest.raises(ValueError, match=r"x\[1, 0\] is nan"):
        Box(1, 5, (1,), np.int32).clip_batch([[2.0], [np.nan]], out)
    assert not out.any()


@quick
@given(bounds())
def test_samples_are_members_and_follow_the_seed(arguments):
    box = Box(**arguments, seed=0)
    samples = box.sample_batch(20)
    assert (samples.shape, samples.dtype) == ((20, *box.shape), box.dtype)
    assert np.all((samples >= box.low) & (samples <= box.high))
    assert_same(Box(**arguments, seed=0).sample_batch(20), samples)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_batches_are_gymnasiums_samples_in_turn(dtype):
    arguments = (np.array([-1, 0.1, 5], dtype), 7, None, dtype, 4)
    theirs = gymnasium.spaces.Box(*arguments)
    assert_same(Box(*arguments).sample_batch(400), np.array([theirs.sample() for _ in range(400)]))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_are_uniform_at_the_ends_of_their_range(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    for low in (least, most - 3, (most + 1) // 8):  # the last is 2**60 for int64
        found, counts = np.unique(Box(low, low + 3, (1,), dtype, seed=0).sample_batch(4000), return_counts=True)
        assert found.tolist() == list(range(low, low + 4))
        assert counts.min() > 900
    whole = Box(least, most, (1,), dtype, seed=0).sample_batch(4000)
    assert np.mean(whole > (least + most) // 2) == pytest.approx(0.5, abs=0.04)
    assert np.mean(whole % 2) == pytest.approx(0.5, abs=0.04)


def test_a_range_that_does_not_divide_the_random_word_has_no_bias():
    samples = Box(0, 3 * 2**62 - 1, (1,), np.uint64, seed=0).sample_batch(6000)
    assert np.mean(samples % 3 == 0) == pytest.approx(1 / 3, abs=0.03)  # a half, if no word were rejected


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_floats_are_uniform_over_their_whole_range(dtype):
    most = np.finfo(dtype).max
    shares = Box(-most, most, (1,), dtype, seed=0).sample_batch(4000) / most
    assert np.quantile(shares, [0, 0.25, 0.5, 1]) == pytest.approx([-1, -0.5, 0, 1], abs=0.06)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_unbounded_coordinates_have_gymnasiums_distributions(dtype):
    low, high = np.float32([-np.inf, 3, -np.inf, 0]), np.float32([np.inf, np.inf, -4, 2])
    ours = Box(low, high, dtype=dtype, seed=0).sample_batch(20_000)
    theirs = gymnasium.spaces.Box(np.tile(low, (20_000, 1)), np.tile(high, (20_000, 1)), dtype=dtype, seed=1).sample()
    assert ours.mean(0) == pytest.approx(theirs.mean(0), abs=0.05)
    assert ours.std(0) == pytest.approx(theirs.std(0), abs=0.05)


def test_half_bounded_integers_do_not_wrap():
    assert set(Box(2**63 - 2, np.inf, (), np.int64, seed=0).sample_batch(200).tolist()) == {2**63 - 2, 2**63 - 1}
    assert set(Box(-np.inf, -127, (), np.int8, seed=0).sample_batch(200).tolist()) == {-128, -127}


def test_bad_counts_are_refused_before_any_draw():
    box = Box(0, 1, (4,), seed=0)
    for n, error in [(-1, ValueError), (2.0, TypeError), (10**14, MemoryError), (10**400, MemoryError)]:
        with pytest.raises(error, match=r"^n |^sample_batch"):
            box.sample_batch(n)
    assert box.sample_batch(0).shape == (0, 4)
    assert_same(box.sample(), Box(0, 1, (4,), seed=0).sample())


def test_threads_share_one_stream_without_repeats():
    box, alone = (Box(0, 1, (1,), np.float64, seed=0) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(box.sample_batch, [20_000] * 8))
    assert_same(np.sort(parts, axis=None), np.sort(alone.sample_batch(160_000), axis=None))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_a_long_draw_answers_signals():
    box, finished = Box(0, 255, (1,), np.uint8, seed=0), np.random.PCG64(0).advance(10**8)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            box.sample_batch(10**8)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert box.np_random.bit_generator.state != finished.state
    assert box.sample_batch(1).shape == (1, 1)
