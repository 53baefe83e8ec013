"""Sweeps over a task whose parameters have the names of settings, arguments and results."""

import warnings

import pytest
from gymnasium import spaces

import widestep
from widestep._tasks.registry import remove_task

pytest.importorskip("numba")

SMALL = {"seeds": [0], "num_envs": 4, "n_steps": 4, "hidden": (4,)}


def reset(s, p, rng):
    s.x = 0.0


def step(s, action, p, rng):
    return p.gamma + 10 * p.checkpoint + 100 * p.low, True


def observe(s, p, out):
    out[0] = s.x


@pytest.fixture(scope="module")
def task():
    """Register a task whose one-step episodes return gamma + 10 * checkpoint + 100 * low."""
    widestep.register(
        widestep.Task(
            "Namesakes-v0",
            state={"x": float},
            params={"gamma": 1.0, "checkpoint": 0.0, "low": 0.0, "exact": 0.0},
            reset=reset,
            step=step,
            observe=observe,
            observation_space=spaces.Box(-1, 1, (1,)),
            action_space=spaces.Discrete(2),
        )
    )
    yield "Namesakes-v0"
    remove_task("Namesakes-v0")


def scores(task, **keywords):
    return [run["return"] for run in widestep.sweep(task, 16, **SMALL, **keywords).runs]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"grid": {"gamma": [0.5]}}, r"'gamma' is taken to mean PPO's setting.*'params\.gamma'"),
        ({"gamma": 0.5}, r"'gamma' is taken to mean PPO's setting.*params=\{'gamma': \.\.\.\}"),
        ({"exact": False}, "'exact' is taken to mean the argument of make_vec"),
    ],
)
def test_a_warning_says_which_is_meant_and_how_to_choose_the_other(task, keywords, message):
    with pytest.warns(UserWarning, match=message) as caught:
        assert scores(task, **keywords) == [1]
    assert [warning.filename for warning in caught] == [__file__]


def test_the_tasks_parameter_can_be_chosen(task):
    with warnings.catch_warnings(action="error"):
        assert scores(task, grid={"params.gamma": [2, 3]}, params={"low": 1}, gamma=0.5) == [102, 103]
        assert scores(task, grid={"gamma": [0.5, 0.9]}, params={"gamma": 4}) == [4, 4]
        assert scores(task, grid={"params.low": [1, 2]}) == [101, 201]
    with pytest.raises(ValueError, match=r"also a result.*'params\.low'"):
        scores(task, grid={"low": [1, 2]})


def test_a_curriculum_for_the_parameter_leaves_the_setting_free(task, tmp_path):
    (tmp_path / "c.yaml").write_text("environment_parameters: {gamma: 7}")
    curriculum = widestep.Curriculum.from_yaml(tmp_path / "c.yaml")
    assert scores(task, grid={"gamma": [0.5]}, curriculum=curriculum) == [7]
    with pytest.raises(ValueError, match="both give gamma"):
        scores(task, grid={"params.gamma": [0.5]}, curriculum=curriculum)


def test_a_checkpoint_that_is_no_path_is_the_tasks_parameter(task, tmp_path):
    assert scores(task, checkpoint=2) == [21]
    assert scores(task, checkpoint=tmp_path / "study.npz", params={"checkpoint": 3}) == [31]
    assert widestep.load(tmp_path / "study.npz").runs[0]["return"] == 31
