"""Tests `rng` against SciPy's distributions, and its compiled methods against the plain Python ones."""

import inspect
import itertools

import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy import stats
from user_tasks import scratch, slider, started

from widestep._user.api.rng import METHODS, Rng

pytest.importorskip("numba")

ENVS = 20_000
MEANS = np.array([0.05, 1, 4.37, 15.99, 16, 300, 1e12])
TRIALS, PROBABILITIES = np.array([1, 20, 40, 1000, 10**10]), np.array([0.3, 0.1, 0.95, 0.4, 0.25])
SHAPES = np.array([0.1, 1, 7.5])
WEIGHTS = (0.1, 0.0, 0.2, 0.7)
DISTRIBUTIONS = [
    stats.uniform(),
    stats.norm(),
    stats.expon(scale=2),
    stats.lognorm(0.5, scale=np.e),
    stats.randint(-2, 4),
    stats.randint(0, 3 * 2**61),
    stats.rv_discrete(values=(range(4), WEIGHTS)),
    *map(stats.poisson, MEANS),
    *map(stats.binom, TRIALS, PROBABILITIES),
    *(stats.gamma(shape, scale=3) for shape in SHAPES),
    *(stats.beta(shape, 2) for shape in SHAPES),
]


def step(s, action, p, rng):
    s.drawn[:4] = rng.random(), rng.standard_normal(), rng.exponential(2), rng.lognormal(1, sigma=0.5)
    s.drawn[4:7] = rng.integers(-2, 3, endpoint=True), rng.integers(3 * 2**61), rng.choice(4, p=WEIGHTS)
    s.drawn[7:14] = rng.poisson(MEANS)
    for k in range(5):
        s.drawn[14 + k] = rng.binomial(TRIALS[k], PROBABILITIES[k])
    for k in range(3):
        s.drawn[19 + k], s.drawn[22 + k] = rng.gamma(SHAPES[k], 3), rng.beta(SHAPES[k], 2)
    s.normals = rng.normal(SHAPES, 2, size=(2, 3))
    s.order = rng.permutation(3)
    s.deck = 0, 1, 2
    rng.shuffle(s.deck)
    s.pair = rng.choice(4, 2, replace=False, p=WEIGHTS)
    return 0, False


@pytest.fixture(scope="module")
def drawn():
    fields = {"drawn": (float, 25), "normals": (float, (2, 3)), "order": (int, 3), "deck": (int, 3), "pair": (int, 2)}
    envs = started(scratch(step, state=fields, reset=lambda s, p, rng: None), ENVS)
    envs.step(np.zeros(ENVS))
    return envs.get_state()


@pytest.mark.parametrize("column", range(len(DISTRIBUTIONS)))
def test_distribution(drawn, column):
    values, distribution = drawn["drawn"][:, column], DISTRIBUTIONS[column]
    shares = distribution.cdf(values)
    if hasattr(distribution, "pmf"):  # Spreading each count over its step of the CDF makes the shares uniform.
        shares -= np.random.default_rng(0).random(ENVS) * (shares - distribution.cdf(values - 1))
    assert stats.kstest(shares, "uniform").pvalue > 1e-3


def test_sizes_broadcast_and_draws_are_independent(drawn):
    assert stats.kstest(((drawn["normals"] - SHAPES) / 2).ravel(), "norm").pvalue > 1e-3
    columns = np.hstack([drawn["drawn"], drawn["normals"].reshape(ENVS, -1)])
    assert abs(np.corrcoef(columns.T) - np.eye(31)).max() < 0.035


@pytest.mark.parametrize("name", ["order", "deck"])
def test_every_order_is_as_likely(drawn, name):
    orders, counts = np.unique(drawn[name], axis=0, return_counts=True)
    assert list(map(tuple, orders)) == list(itertools.permutations(range(3)))
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_choice_without_replacement(drawn):
    pairs, counts = np.unique(drawn["pair"], axis=0, return_counts=True)
    assert list(map(tuple, pairs)) == list(itertools.permutations((0, 2, 3), 2))
    expected = [ENVS * WEIGHTS[first] * WEIGHTS[second] / (1 - WEIGHTS[first]) for first, second in pairs]
    assert stats.chisquare(counts, expected).pvalue > 1e-3


def test_plain_python_draws_the_same(drawn):
    for env in range(30):
        s = np.zeros(1, drawn.dtype).view(np.recarray)[0]
        step(s, 0, None, Rng((0, 0, env, 1), "step"))
        for name in drawn.dtype.names:
            np.testing.assert_allclose(drawn[name][env], s[name], rtol=1e-12)


@pytest.mark.parametrize("name", METHODS)
def test_arguments_have_numpys_names_and_order(name):
    ours = list(inspect.signature(METHODS[name]).parameters)[1:]
    theirs = getattr(np.random.Generator, name).__doc__.strip().split(")")[0].split("(")[1]
    assert ours == [part.split("=")[0].strip() for part in theirs.split(",")][: len(ours)]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("poisson", (-1,)),
        ("poisson", (np.nan,)),
        ("binomial", (5, 1.5)),
        ("gamma", (np.nan,)),
        ("beta", (0, 1)),
        ("exponential", (-1,)),
        ("integers", (3, 3)),
        ("choice", (0,)),
        ("choice", (2, 3, False)),
        ("choice", (2, None, True, (0.5, 0.6))),
        ("choice", (2, 2, False, (1, 0))),
    ],
)
def test_bad_arguments_are_refused(name, arguments):
    with pytest.raises(ValueError, match=f"rng.{name}"):
        getattr(Rng((0, 0, 0, 0), "step"), name)(*arguments)


def test_the_tuple_forms_draws_are_the_first_releases():
    def reset(p, rng):
        return rng.uniform(), rng.normal(), rng.integers(1000)

    def move(state, action, p, rng):
        total = 0.0
        for _ in range(40 * (action + 1)):  # This goes well past the draws that are made in advance.
            total += rng.uniform() * rng.normal()
        return (total, rng.normal(), rng.integers(-5, 2**31)), 0, False

    envs = started(slider(state=tuple("abc"), reset=reset, step=move, observation_space=Box(-9, 9, (3,))), 3)
    assert [envs.get_state().tobytes().hex(), envs.step([-1, 0, 1])[0].tobytes().hex()] == RELEASED


RELEASED = [
    "8aa1d53ecf50af3f0080e1433042db3eca789f3f0000764480e4c13d02e7883d00809d43",
    "000000002068343e97cef44e67cc16bfd4928f3fa72f134e38b52340a143fabf51edcb4e",
]
