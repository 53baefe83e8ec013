"""Sweeps on threads, and their statistics."""

import itertools
import math
import os
import signal
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import FIXTURES, run_python

import widestep
from widestep._learn.sweeps.statistics import iqm_with_interval
from widestep._learn.sweeps.study import Study
from widestep._learn.training_envs import TrainingEnvs

SMALL = {"num_envs": 16, "n_steps": 16, "hidden": (8,)}


def timeless(study):
    return [
        [{key: value for key, value in row.items() if key != "time"} for row in rows]
        for rows in (study.runs, study.curves)
    ]


@pytest.fixture(scope="module")
def study():
    grid = {"learning_rate": np.array([1e30, 0.0, 0.01]), "force_mag": [10.0, 0.001]}
    return widestep.sweep("CartPole-v1", 8000, seeds=range(4), grid=grid, **SMALL)


def test_each_run_is_the_agent_of_its_seed_and_point(study):
    assert list(study.runs[0]) == ["learning_rate", "force_mag", "seed", "return", "timesteps", "time", "diverged"]
    assert len(study.runs) == len(study.curves) == 24
    run, curve = study.runs[-1], study.curves[-1]
    assert (run["learning_rate"], run["force_mag"], run["seed"], run["timesteps"]) == (0.01, 0.001, 3, 8192)
    envs = widestep.make_vec("CartPole-v1", 16, autoreset_mode="SameStep", force_mag=0.001)
    alone = widestep.PPO(envs, seed=3, learning_rate=0.01, **SMALL).learn(8000)
    np.testing.assert_equal(curve | {"time": 0}, alone.history | {"time": 0})


def test_a_run_that_diverges_ends_no_other(study):
    assert [row["diverged"] for row in study.summary()] == [4, 4, 0, 0, 0, 0]
    assert study.best == {"learning_rate": 0.01, "force_mag": 10.0}


def test_the_summary_has_each_points_interquartile_mean(study):
    for index, row in enumerate(study.summary()):
        returns = [-math.inf if run["diverged"] else run["return"] for run in study.runs[4 * index : 4 * index + 4]]
        assert row["iqm"] == pytest.approx(stats.trim_mean(returns, 0.25))
        assert min(returns) <= row["low"] <= row["iqm"] <= row["high"] <= max(returns)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_the_interquartile_mean_is_scipys(scores):
    assert iqm_with_interval(np.array([*scores, math.nan]))[0] == pytest.approx(stats.trim_mean(scores, 0.25), abs=1e-6)


def test_the_interval_is_scipys():
    scores = np.random.default_rng(0).exponential(size=40)
    theirs = stats.bootstrap([scores], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=1)
    assert iqm_with_interval(scores)[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.04)


def test_threads_change_no_result():
    one, two = (
        widestep.sweep("Pendulum-v1", 4000, seeds=[3, 1, 2], num_threads=threads, **SMALL) for threads in (1, 2)
    )
    np.testing.assert_equal(timeless(one), timeless(two))
    assert [run["seed"] for run in one.runs] == [3, 1, 2]
    assert one.best == {}


def study_of(**returns):
    """Return a study with a point for each keyword, whose runs have these returns. A negative one has diverged."""
    runs = [
        {"name": name, "seed": seed, "return": abs(score), "timesteps": 1, "time": 0.0, "diverged": not score >= 0}
        for name, scores in returns.items()
        for seed, score in enumerate(scores)
    ]
    return Study("Task-v0", ["name"], runs, [], [], {})


def test_a_run_that_diverged_counts_as_the_worst():
    assert study_of(lucky=[900, -900, -900, -900], steady=[1, 2, 3, 4]).best == {"name": "steady"}
    assert study_of(lucky=[900, math.nan, math.nan], steady=[1, 2, 3]).best == {"name": "steady"}
    assert study_of(all=[-9, -9, -9], most=[9, -9, -9], some=[1, 1, -9]).best == {"name": "some"}
    assert study_of(one=[-9, -9], other=[math.nan, math.nan]).best is None
    (row,) = study_of(one_failure=[10, 20, 30, -900]).summary()
    assert (row["diverged"], row["iqm"], row["low"], row["high"]) == (1, 15, -math.inf, 30)


def test_points_that_train_for_very_different_steps_bring_a_warning():
    with pytest.warns(UserWarning, match="n_steps=256 train for 2,048 steps, and those with n_steps=16 for 512"):
        study = widestep.sweep("CartPole-v1", 500, seeds=[0], grid={"n_steps": [16, 256]}, num_envs=8, hidden=(8,))
    assert [row["timesteps"] for row in study.summary()] == [512, 2048]
    with pytest.warns(UserWarning, match="num_envs=128 train for 2,048 steps"):
        widestep.sweep("CartPole-v1", 500, seeds=[0], grid={"num_envs": [8, 128]}, n_steps=16, hidden=(8,))
    with warnings.catch_warnings(action="error"):
        widestep.sweep("CartPole-v1", 500, seeds=[0], grid={"n_steps": [16, 24]}, num_envs=8, hidden=(8,))


def test_a_runs_evaluations_are_its_agents_and_end_at_its_score(study):
    for run, evaluations in zip(study.runs[8:], study.evaluations[8:], strict=True):
        assert len(evaluations["timesteps"]) == 10
        assert (evaluations["timesteps"][-1], evaluations["return_mean"][-1]) == (run["timesteps"], run["return"])
    (ours,) = widestep.sweep("CartPole-v1", 1024, seeds=[1], evaluate_every=256, **SMALL).evaluations
    theirs = widestep.PPO("CartPole-v1", seed=1, evaluate_every=256, **SMALL).learn(1024).evaluations
    assert ours["timesteps"].tolist() == [256, 512, 768, 1024]
    np.testing.assert_equal(ours["return_mean"][:-1], theirs["return_mean"][:-1])


def test_an_overflow_in_an_evaluation_along_the_way_changes_no_result(monkeypatch):
    def overflow(*_):
        raise FloatingPointError

    expected = timeless(widestep.sweep("CartPole-v1", 2000, seeds=[0], **SMALL))
    monkeypatch.setattr(TrainingEnvs, "evaluate", overflow)
    np.testing.assert_equal(timeless(widestep.sweep("CartPole-v1", 2000, seeds=[0], **SMALL)), expected)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_study_of_each_format_loads_with_its_scores_as_its_last_evaluations(version):
    study = widestep.load(FIXTURES / f"study-{version}.npz")
    assert [table["timesteps"].tolist() for table in study.evaluations] == [[128, 256][-version:]] * 4
    assert [table["return_mean"][-1] for table in study.evaluations] == [run["return"] for run in study.runs]


def test_a_study_is_saved_whole(study, tmp_path):
    study.save(tmp_path / "study.npz")
    loaded = widestep.load(tmp_path / "study.npz")
    np.testing.assert_equal((loaded.runs, loaded.curves, loaded.summary()), (study.runs, study.curves, study.summary()))
    np.testing.assert_equal(loaded.evaluations, study.evaluations)


def test_the_plot_has_a_curve_for_each_point(study, tmp_path):
    pytest.importorskip("matplotlib")
    study.plot(tmp_path / "curves.svg")
    drawing = (tmp_path / "curves.svg").read_text()
    assert drawing.count("force_mag=") == 6
    assert "learning_rate=0.01, force_mag=0.001" in drawing


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seeds": 10}, "seeds"),
        ({"seeds": []}, "seeds"),
        ({"seeds": [1, 1]}, "seeds"),
        ({"seed": 1}, "seeds, not seed"),
        ({"grid": [1]}, "grid"),
        ({"grid": {"gamma": 0.9}}, "gamma"),
        ({"grid": {"gamma": []}}, "gamma"),
        ({"grid": {"gamma": [0.9, 0.9]}}, "gamma"),
        ({"grid": {"gamma": [0.9, 2]}}, "gamma is 2"),
        ({"grid": {"length": [0.5, -1]}}, "length"),
        ({"grid": {"lenght": [0.5]}}, "did you mean 'length'"),
        ({"grid": {"learning_rat": [0.5]}}, "did you mean 'learning_rate'"),
        ({"grid": {"gamma": [0.9]}, "gamma": 0.9}, "also a keyword"),
        ({"num_workers": 0}, "num_workers"),
        ({"seeds": range(10**8)}, "at most 100,000"),
        ({"seeds": itertools.count()}, "at most 100,000"),
        ({"grid": {"length": range(1, 10**8)}}, "at most 100,000"),
        ({"grid": {"length": range(1, 10**4 + 1), "gravity": range(10**4)}}, "100,000,000 points.*at most 100,000"),
        ({"grid": {"length": range(1, 1001)}, "seeds": range(101)}, "101,000 runs"),
        ({"grid": {"params.lenght": [0.5]}}, "did you mean 'length'"),
        ({"grid": {"params.length": [0.5]}, "length": 1}, "the same parameter"),
    ],
)
def test_a_mistake_is_refused_before_any_run(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        widestep.sweep("CartPole-v1", 10**12, **keywords)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_every_run():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        widestep.sweep("CartPole-v1", 10**12, **SMALL)
    signal.signal(signal.SIGINT, handler)
    assert not [thread for thread in threading.enumerate() if "sweep" in thread.name]


def test_runs_are_scored_in_the_last_lessons_even_if_they_never_reach_them(tmp_path):
    (tmp_path / "c.yaml").write_text("""
        environment_parameters:
          fall_reward:
            curriculum:
              - {value: 1, completion_criteria: {measure: reward, threshold: 9000}}
              - {value: -1000}
    """)
    curriculum = widestep.Curriculum.from_yaml(tmp_path / "c.yaml")
    study = widestep.sweep("CartPole-v1", 512, seeds=[0], curriculum=curriculum, learning_rate=0, **SMALL)
    assert study.curves[0]["return_mean"][-1] > 0 > study.runs[0]["return"]
    for clash in ({"grid": {"fall_reward": [1, 2]}}, {"fall_reward": 1}, {"params": {"fall_reward": 1}}):
        with pytest.raises(ValueError, match="both give fall_reward"):
            widestep.sweep("CartPole-v1", 512, curriculum=curriculum, **clash)


def test_a_sweep_runs_after_ctrl_c_has_left_tqdms_lock_taken():
    code = f"""
        import faulthandler, tqdm, widestep
        faulthandler.dump_traceback_later(60, exit=True)
        with tqdm.tqdm.get_lock():
            print(len(widestep.sweep("CartPole-v1", 256, seeds=range(2), num_threads=2, **{SMALL}).runs))
    """
    assert run_python(code) == "2"
