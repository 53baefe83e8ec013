"""Sweeps and commands for a task whose parameters have the names of settings, arguments and results."""

import re
import warnings

import pytest
from gymnasium import spaces

import widestep
from widestep._cli import main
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


def train(task, *options):
    return main(["train", task, "--steps=16", "--set=num_envs=4", "--set=n_steps=4", *map(str, options)])


def test_train_warns_of_a_name_with_two_meanings(task, capsys):
    with pytest.warns(UserWarning, match=r"'gamma' is taken to mean PPO's setting.*'params\.gamma'.*--set"):
        assert train(task, "--set=gamma=0.5") == 0
    assert "episodes: 1.0" in capsys.readouterr().out


def test_the_commands_can_choose_the_tasks_parameter(task, tmp_path, capsys):
    path = tmp_path / "agent.npz"
    with warnings.catch_warnings(action="error"):
        assert train(task, "--set=gamma=0.5", "--set=params.gamma=3", "--checkpoint", path) == 0
        assert "episodes: 3.0" in capsys.readouterr().out
        assert train(task, "--set=params.gamma=3", "--resume", path) == 0
        for changed in ("params.gamma=4", "params={'gamma': 4}"):
            assert train(task, "--set=gamma=0.5", "--set", changed, "--resume", path) == 2
            assert "has another params.gamma" in capsys.readouterr().err
        options = ["--steps=16", "--seeds=1", "--set=num_envs=4", "--set=n_steps=4", "--grid=params.gamma=2,5"]
        assert main(["sweep", task, *options]) == 0
    assert "Best: params.gamma=5" in capsys.readouterr().out


def test_play_takes_a_parameter_under_its_longer_name(capsys):
    for given in ("g=100", "params.g=100", "g=10"):
        assert main(["play", "Pendulum-v1", "--set", given, "--set=max_episode_steps=5", "--size", "4", "4"]) == 0
    short, long, default = re.findall(r"Mean return: (\S+)", capsys.readouterr().out)
    assert short == long != default
