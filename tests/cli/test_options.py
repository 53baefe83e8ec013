"""Tests that the command reads values as people write them, and that each option takes effect or is refused."""

import os
import shlex
import warnings
from pathlib import Path

import pytest

import widestep
from widestep._cli import main

SMALL = "--set num_envs=16 --set n_steps=16 --set hidden=8"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("steps", ["1e3", "1_000", "1000.0", "0.1E+4"])
def test_a_count_may_be_written_in_any_usual_way(run, steps):
    run(f"train Pendulum-v1 --steps {steps} --set num_envs=1e1 --set n_steps=1_0 --target -1e1 --checkpoint a.npz")
    assert widestep.load("a.npz").history["timesteps"].tolist() == list(range(100, 1001, 100))


def test_a_sweep_shows_its_steps_and_has_no_best_if_every_run_fails(run):
    lines = run(f"sweep Pendulum-v1 {SMALL} --steps 1e3 --seeds 1 --grid g=1,2").splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["timesteps", "1024", "1024"]
    assert "No point is best" in run(f"sweep Pendulum-v1 {SMALL} --steps 1e4 --seeds 1 --grid learning_rate=1e30,1e31")


def test_spaces_in_a_grid_are_dropped():
    grid = '--grid "activation=tanh, relu" --grid "terminate_when_unhealthy = False, true"'
    assert main(shlex.split(f"sweep Hopper-v5 {SMALL} --steps 1 --seeds 1 {grid} --out s.npz")) == 0
    points = [(run["activation"], run["terminate_when_unhealthy"]) for run in widestep.load("s.npz").runs]
    assert points == [("tanh", False), ("tanh", True), ("relu", False), ("relu", True)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train CartPole-v1 --steps 1.5", "whole number"),
        ("train CartPole-v1 --steps inf", "whole number"),
        ("sweep CartPole-v1 --seeds 1e12", "at most"),
        ("sweep CartPole-v1 --set checkpoint=s.npz", "checkpoint"),
        ("train CartPole-v1 --algo es --set params={'length':1}", "is for --algo ppo"),
        ("train CartPole-v1 --video v.cast --out v.cast.json", "different files"),
        ("train CartPole-v1 --set num_threads=1", "cannot give num_threads"),
        ("train CartPole-v1 --set seed=1", "use --seed"),
        ("train CartPole-v1 --set lr=0.1", "use learning_rate"),
        ("sweep CartPole-v1 --grid norm_adv=true,false", "use normalize_advantage"),
        ("play CartPole-v1 --set lenght=1", "did you mean 'length'"),
        ("play CartPole-v1 --set num_envs=2", "use --envs"),
        ("play CartPole-v1 --set length=1 --config c.yaml", "both give length"),
    ],
)
def test_a_value_that_cannot_take_effect_is_refused(capsys, line, words):
    Path("c.yaml").write_text("environment_parameters: {length: 1.0}")
    assert main(line.split()) == 2
    assert words in capsys.readouterr().err
    assert os.listdir() == ["c.yaml"]


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_a_plot_that_needs_latex_is_refused_before_training(capsys, monkeypatch, command):
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("PATH", "")
    assert main(f"{command} CartPole-v1 --plot a.pgf --out a.npz".split()) == 2
    assert "--plot cannot write a.pgf" in capsys.readouterr().err
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("task", "trained", "options", "played"),
    [
        ("Pendulum-v1", {"g": 1}, "", {"g": 1}),
        ("Pendulum-v1", {"g": 1, "m": 2}, "--set g=5", {"g": 5, "m": 2}),
        ("Pendulum-v1", {"g": 1, "m": 2}, "--config c.yaml", {"g": 3, "m": 2}),
        ("Hopper-v5", {"exclude_current_positions_from_observation": False, "gravity": 3}, "", None),
        ("Hopper-v5", {"terminate_when_unhealthy": False}, "--set terminate_when_unhealthy=True", {}),
    ],
)
def test_play_uses_the_envs_of_a_checkpoint_except_for_what_is_set(run, task, trained, options, played):
    Path("c.yaml").write_text("environment_parameters: {g: 3}")
    agent = widestep.PPO(widestep.make_vec(task, 4, max_episode_steps=60, **trained), seed=0)
    agent.save("a.npz")
    envs = widestep.make_vec(task, 2, max_episode_steps=60, **(trained if played is None else played))
    collector = widestep.Collector(envs, agent.policy(), seed=3)
    collector.collect(60)
    out = run(f"play {task} --policy a.npz --envs 2 --size 2 2 --se 3 {options}")
    assert f"Mean return: {collector.stats.summary()['return_mean']:.1f} " in out


def test_play_sets_a_parameter_without_a_checkpoint(run):
    assert "Mean return: -9" in run("play CartPole-v1 --set fall_reward=-1e3 --steps 100 --size 2 2")


def test_play_warns_when_the_checkpoint_is_of_another_task(capsys):
    widestep.PPO("CartPole-v0", seed=0).save("a.npz")
    assert main(["play", "CartPole-v1", "--policy", "a.npz", "--steps", "1"]) == 0
    assert "holds no envs of CartPole-v1" in capsys.readouterr().err


def test_a_warning_is_one_line_without_widesteps_source():
    shown = []
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *parts: shown.append(warnings.formatwarning(*parts[:4]))
        main(["sweep", "CartPole-v1", "--steps=1", "--seeds=1", "--grid=n_steps=1,2"])
    assert [(text.split(": ")[:3], text.count("\n")) for text in shown] == [
        (["widestep", "warning", "the comparison is unfair"], 1)
    ]
