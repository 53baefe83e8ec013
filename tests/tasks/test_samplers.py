"""Parameters that are redrawn at every reset."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import widestep
from widestep import MultiUniform, Normal, Uniform
from widestep._base.parameters import Parameter
from widestep._tasks.built_in import BUILT_IN

stats = pytest.importorskip("scipy.stats")

BACKENDS = widestep.available_backends()
MIXED = {"length": Uniform(0.3, 0.7), "masspole": Normal(0.1, 0.1), "force_mag": MultiUniform([(7, 8), (11, 14)])}


def drawn(name, sampler, count=50_000, **keywords):
    envs = widestep.make_vec("CartPole-v1", count, **{name: sampler}, **keywords)
    envs.reset(seed=0)
    return envs.params[name].astype(np.float64)


def history(num_envs, params=MIXED, seed=3, steps=40, **keywords):
    """The observations and parameters of each step, by name, as (steps, N, ...)."""
    envs = widestep.make_vec("CartPole-v1", num_envs, **params, **keywords)
    rows = [{"observations": envs.reset(seed=seed)[0], **envs.params}]
    rows += [{"observations": envs.step(np.ones(num_envs, int))[0], **envs.params} for _ in range(steps)]
    return {name: np.stack([row[name] for row in rows]) for name in ("observations", *params)}


def truncated(mean, std, low, high):
    return stats.truncnorm((low - mean) / std, (high - mean) / std, mean, std).cdf


def mixture(*intervals):
    total = sum(high - low for low, high in intervals)
    return lambda x: sum(np.clip(x - low, 0, high - low) for low, high in intervals) / total


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("name", "sampler", "cdf"),
    [
        ("length", Uniform(0.3, 0.7), stats.uniform(0.3, 0.4).cdf),
        ("gravity", Uniform(-1000, 1000), stats.uniform(-1000, 2000).cdf),
        ("gravity", Normal(9.8, 2), stats.norm(9.8, 2).cdf),
        ("masspole", Normal(0.1, 0.2), truncated(0.1, 0.2, 1e-4, 1e4)),
        ("force_mag", Normal(0, 3), stats.halfnorm(0, 3).cdf),
        ("tau", Normal(0.7, 0.5), truncated(0.7, 0.5, 1e-6, 1)),
        ("tau", Normal(0.02, 1e300), stats.uniform(1e-6, 1 - 1e-6).cdf),
        ("force_mag", MultiUniform([(11, 14), (7, 8)]), mixture((7, 8), (11, 14))),
        ("force_mag", MultiUniform([(1, 5), (20, 20), (3, 6), (9, 9.5)]), mixture((1, 5), (3, 6), (9, 9.5))),
    ],
)
def test_draws_follow_their_distribution(name, sampler, cdf, exact):
    assert stats.kstest(drawn(name, sampler, exact=exact), cdf).pvalue > 1e-3


def test_a_normal_has_its_tails():
    values = drawn("gravity", Normal(0, 1), 500_000)
    for side in (values, -values):
        assert stats.binomtest(int((side > 3.5).sum()), len(side), stats.norm.sf(3.5)).pvalue > 1e-3


def test_single_points_are_equally_likely():
    values, counts = np.unique(drawn("force_mag", MultiUniform([(1, 1), (2, 2), (7, 7)])), return_counts=True)
    assert values.tolist() == [1, 2, 7]
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("sampler", [Uniform(0.3, 0.3), Normal(0.3, 0), MultiUniform([(0.3, 0.3)])])
def test_a_sampler_of_no_width_gives_exact_mode_its_very_value(sampler):
    assert (drawn("length", sampler, 20, exact=True) == 0.3).all()


def test_draws_are_independent_across_parameters_episodes_envs_seeds_and_starts():
    envs = widestep.make_vec("CartPole-v1", 20_001, length=Uniform(1, 2), masspole=Uniform(1, 2))
    columns = []
    for seed in (0, None, 1):
        columns += [*envs.reset(seed=seed)[0].T, envs.params["length"], envs.params["masspole"]]
    correlations = np.corrcoef([column[1:] for column in columns] + [column[:-1] for column in columns])
    assert np.abs(correlations - np.eye(len(correlations))).max() < 4.5 / np.sqrt(20_000)


@pytest.mark.parametrize("task", BUILT_IN, ids=lambda task: task.id)
@pytest.mark.parametrize("kind", ["uniform", "normal", "several"])
def test_every_parameter_is_sampled_within_its_range_to_the_same_bits_on_every_backend(task, kind):
    entries = [entry for entry in task.definition.parameters if isinstance(entry, Parameter)]
    make = {
        "uniform": Uniform,
        "normal": lambda low, high: Normal(low, high - low),
        "several": lambda low, high: MultiUniform([(low, (low + high) / 2), (low, high)]),
    }[kind]
    draws = []
    for backend in BACKENDS:
        envs = widestep.make_vec(task.id, 301, backend=backend, **{e.name: make(e.low, e.high) for e in entries})
        envs.reset(seed=0)
        draws.append(dict(envs.params))
        np.testing.assert_equal(draws[-1], draws[0])
    for entry in entries:
        values = draws[0][entry.name]
        assert np.float32(entry.low) <= values.min() < values.max() <= np.float32(entry.high)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("num_envs", "num_threads"), [(5, 1), (300, 1), (40_000, 2)])
def test_episodes_do_not_depend_on_the_batch_the_threads_or_the_backend(backend, num_envs, num_threads):
    expected = history(40_000, steps=14, num_threads=1)
    found = history(num_envs, steps=14, backend=backend, num_threads=num_threads)
    for name, values in found.items():
        assert np.array_equal(values, expected[name][:, :num_envs])


@pytest.mark.parametrize("exact", [False, True])
def test_adding_a_sampler_moves_no_other_draw(exact):
    keywords = {"exact": exact, "max_episode_steps": 1, "autoreset_mode": "SameStep"}  # every observation is a start
    together = history(20, **keywords)
    np.testing.assert_array_equal(history(20, {}, **keywords)["observations"], together["observations"])
    for name, sampler in MIXED.items():
        np.testing.assert_array_equal(history(20, {name: sampler}, **keywords)[name], together[name])


def test_equal_seeds_in_a_list_give_equal_draws():
    lengths = history(3, seed=[7, 8, 7])["length"]
    assert (lengths[:, 0] == lengths[:, 2]).all()
    assert (lengths[:, 0] != lengths[:, 1]).all()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("exact", [False, True])
def test_a_sampler_applies_at_each_envs_resets_and_at_no_other_time(mode, exact):
    envs, rng = widestep.make_vec("CartPole-v1", 70, exact=exact, autoreset_mode=mode), np.random.default_rng(0)
    envs.reset(seed=0)
    envs.set_params(length=Uniform(0.6, 0.9))
    before, ended = envs.params["length"], np.zeros(70, bool)
    assert (before == 0.5).all()
    for step in range(120):
        envs.set_params(gravity=9 + step % 2)  # which must leave the draws alone
        ended_earlier, ended = ended, envs.step(rng.integers(2, size=70))[2]
        if mode == "Disabled" and ended.any():
            envs.reset(options={"reset_mask": ended})
        np.testing.assert_array_equal(envs.params["length"] != before, ended_earlier if mode == "NextStep" else ended)
        before = envs.params["length"]
    assert (before >= 0.6).all()


@pytest.mark.parametrize("exact", [False, True])
def test_the_physics_uses_the_values_that_params_shows(exact):
    sampled, fixed = (widestep.make_vec("CartPole-v1", 50, exact=exact, autoreset_mode="SameStep") for _ in range(2))
    sampled.set_params(**MIXED)
    sampled.reset(seed=0), fixed.reset(seed=0)
    for _ in range(40):
        fixed.set_params(**sampled.params)
        np.testing.assert_array_equal(sampled.step([1] * 50)[0], fixed.step([1] * 50)[0])


def test_looking_at_params_before_the_first_reset_changes_nothing():
    envs = widestep.make_vec("CartPole-v1", 9, **MIXED)
    assert len(set(envs.params["length"])) == 9
    envs.reset(seed=3)
    np.testing.assert_array_equal(envs.params["length"], history(9, steps=0)["length"][0])


torques = st.floats(0, 1e4)
intervals = st.tuples(torques, torques).map(sorted)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.one_of(
        intervals.map(lambda ends: Uniform(*ends)),
        st.builds(Normal, torques, st.floats(0, allow_infinity=False)),
        st.builds(MultiUniform, st.lists(intervals, min_size=1, max_size=5)),
    )
)
def test_any_sampler_stays_within_its_intervals_and_the_space(sampler):
    envs = widestep.make_vec("Pendulum-v1", 200, max_torque=sampler)
    envs.reset(seed=0)
    values = envs.params["max_torque"]
    assert ((values >= 0) & (values <= min(1e4, envs.single_action_space.high[0]))).all()
    if not isinstance(sampler, Normal):
        low, high = np.float32(getattr(sampler, "intervals", None) or [(sampler.low, sampler.high)]).T
        assert ((values[:, None] >= low) & (values[:, None] <= high)).any(axis=1).all()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Uniform(2, 1), ValueError, "low is 2.0"),
        (lambda: Uniform(0, np.inf), ValueError, "high is inf"),
        (lambda: Uniform("0", 1), TypeError, "low must be a number"),
        (lambda: Normal(np.nan, 1), ValueError, "mean is nan"),
        (lambda: Normal(0, -1), ValueError, "std is -1"),
        (lambda: MultiUniform([]), ValueError, "at least one"),
        (lambda: MultiUniform([1, 2]), TypeError, "pairs"),
        (lambda: MultiUniform([(1, 2, 3)]), TypeError, "pairs"),
        (lambda: MultiUniform([(1, 2), (4, 3)]), ValueError, r"intervals\[1\]"),
    ],
)
def test_a_bad_sampler_says_what_is_wrong(make, error, message):
    with pytest.raises(error, match=message):
        make()
