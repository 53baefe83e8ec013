"""The plot of a study."""

import math

import numpy as np
import pytest
from support import FIXTURES

import widestep
from widestep._learn.sweeps.study import Study

matplotlib = pytest.importorskip("matplotlib")
from matplotlib.figure import Figure  # noqa: E402


def study_of(returns, diverged=()):
    """Return a study whose evaluations at 100, 200, ... steps are `returns[point][seed]`."""
    runs, evaluations = [], []
    for point, seeds in enumerate(returns):
        for seed, scores in enumerate(seeds):
            steps = 100 * np.arange(1, len(scores) + 1)
            result = {"return": scores[-1], "timesteps": steps[-1], "diverged": (point, seed) in diverged}
            runs.append({"a_rather_long_name": point, "length": widestep.Uniform(0.25, 0.75), "seed": seed} | result)
            evaluations.append({"timesteps": steps, "return_mean": np.array(scores, float)})
    return Study("Task-v0", ["a_rather_long_name", "length"], runs, [], evaluations, {"the task": "Task-v0"})


def styles(axes):
    return {
        (matplotlib.colors.to_hex(line.get_color()), line.get_linestyle(), line.get_marker()) for line in axes.lines
    }


def test_the_curves_end_at_the_scores_though_no_training_episode_has_ended(tmp_path):
    settings = {"num_envs": 8, "n_steps": 4, "hidden": (8,), "max_episode_steps": 50}
    study = widestep.sweep("HalfCheetah-v5", 96, seeds=range(2), grid={"gravity": [2, 9]}, **settings)
    assert all(np.isnan(curve["return_mean"]).all() for curve in study.curves)
    axes = study.plot(tmp_path / "curves.png")
    for line, band, row in zip(axes.lines, axes.collections, study.summary(), strict=True):
        assert line.get_xdata().tolist() == [32, 64, 96]
        assert np.isfinite(line.get_ydata()).all()
        assert line.get_ydata()[-1] == row["iqm"]
        assert {y for x, y in band.get_paths()[0].vertices if x == 96} == {row["low"], row["high"]}
    assert "Interquartile mean (IQM) of 2 seeds, with 95% bootstrap interval" in axes.get_title()


def test_a_diverged_run_counts_as_the_worst_from_where_it_stopped(tmp_path):
    returns = [[[1, 2, 3], [2, 3, 4], [3, 4, 5], [4, 900]], [[1, 2, 3], [3, 900]]]
    axes = study_of(returns, diverged=[(0, 3), (1, 1)]).plot(tmp_path / "curves.png")
    np.testing.assert_equal([line.get_ydata() for line in axes.lines], [[2.5, 2.5, 3.5], [2, math.nan, math.nan]])
    assert axes.lines[1].get_label().endswith("(1 of 2 diverged)")
    assert "2 to 4 seeds" in axes.get_title()


@pytest.mark.parametrize("count", [12, 24, 70])
def test_many_lines_differ_and_their_legend_fits_beside_them(count, tmp_path):
    axes = study_of([[[point, 2 * point]] for point in range(count)]).plot(tmp_path / "curves.png")
    assert len(styles(axes)) == len(axes.get_legend().get_texts()) == count
    legend, figure = axes.get_legend().get_window_extent(), axes.figure.bbox
    assert axes.bbox.x1 <= legend.x0 < legend.x1 <= figure.x1
    assert figure.y0 <= legend.y0 < legend.y1 <= figure.y1
    assert axes.bbox.width > 4 * axes.figure.dpi


def test_studies_share_the_callers_axes(tmp_path):
    figure, study = Figure(figsize=(5, 4)), study_of([[[1, 2]], [[3, 4]]])
    axes = figure.subfigures(1, 2)[0].subplots()
    assert study.plot(ax=axes) is study.plot(tmp_path / "both.png", ax=axes) is axes
    assert len(styles(axes)) == 4
    assert matplotlib.image.imread(tmp_path / "both.png").shape[:2] == (4 * figure.dpi, 5 * figure.dpi)
    with pytest.raises(TypeError, match="ax must be one Matplotlib Axes, not ndarray"):
        study.plot(ax=Figure().subplots(2))


def test_only_a_plot_without_a_path_belongs_to_pyplot(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    study, before = study_of([[[1, 2]]]), pyplot.get_fignums()
    study.plot(tmp_path / "curves.png")
    assert pyplot.get_fignums() == before
    assert study.plot().figure is pyplot.gcf()
    pyplot.close()


def test_a_study_of_format_1_shows_its_training_returns_and_its_scores(tmp_path):
    study = widestep.load(FIXTURES / "study-1.npz")
    axes = study.plot(tmp_path / "curves.png")
    expected = (study.curves[0]["return_mean"] + study.curves[1]["return_mean"]) / 2
    np.testing.assert_allclose(axes.lines[0].get_ydata(), expected)
    assert axes.collections[-1].get_offsets().tolist() == [[256, row["iqm"]] for row in study.summary()]


def test_a_study_with_nothing_to_draw_says_why(tmp_path):
    assert "No run has finished" in study_of([]).plot(tmp_path / "empty.png").get_title()
    axes = study_of([[[math.nan]]], diverged=[(0, 0)]).plot(tmp_path / "failed.png")
    assert axes.get_legend().get_texts()[0].get_text().endswith("(1 of 1 diverged)")


def test_against_seconds_each_evaluation_is_at_the_time_in_its_history(tmp_path):
    study = widestep.sweep("CartPole-v1", 512, seeds=[0], num_envs=8, n_steps=16, hidden=(8,))
    axes = study.plot(tmp_path / "curves.png", x="seconds")
    np.testing.assert_equal(
        axes.lines[0].get_xydata().T, [study.curves[0]["time"], study.evaluations[0]["return_mean"]]
    )
    assert axes.get_xlabel() == "Seconds of training"
    with pytest.raises(ValueError, match="x is 'time', but must be 'steps' or 'seconds'"):
        study.plot(x="time")


def test_against_seconds_a_run_keeps_its_score_until_the_slowest_ends(tmp_path):
    study = study_of([[[0, 10], [0, 20]]])
    study.runs[0]["time"], study.runs[1]["time"] = 1.0, 4.0
    study.curves = [{"timesteps": np.zeros(0, int)}] * 2
    assert study.plot(tmp_path / "curves.png", x="seconds").lines[0].get_xydata().tolist() == [[2, 5], [4, 15]]


def test_shared_axes_name_each_algorithm_and_all_the_seeds():
    axes, small = Figure().subplots(), {"num_envs": 8, "hidden": (8,)}
    widestep.sweep("CartPole-v1", 512, seeds=range(2), n_steps=16, **small).plot(ax=axes)
    assert axes.get_title().startswith("PPO on CartPole-v1\n")
    widestep.sweep("CartPole-v1", 512, seeds=[0], algorithm=widestep.DQN, grid={"gamma": [0.9]}, **small).plot(ax=axes)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["PPO", "DQN, gamma=0.9"]
    assert axes.get_title().startswith("CartPole-v1\nInterquartile mean (IQM) of 1 to 2 seeds")
