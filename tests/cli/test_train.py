"""Tests `widestep train` with either algorithm, its checkpoints, and `widestep sweep`."""

import csv
import os
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import widestep
from widestep._base.files import parts_of
from widestep._cli import main, training
from widestep._learn.algorithms import evolution

SMALL = "--set num_envs=16 --set n_steps=16 --set hidden=8"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score_in(output):
    return float(re.search(r"fresh episodes: (\S+)", output)[1])


def weights(path):
    return parts_of(widestep.load(path))[1]


@pytest.mark.parametrize("algorithm", ["es", "ppo"])
def test_a_saved_policy_gets_its_reported_score_in_gymnasium(run, algorithm):
    reported = score_in(run(f"train MountainCarContinuous-v0 --algo {algorithm} --seed 7919 --out policy.npz"))
    env, policy, returns = gymnasium.make("MountainCarContinuous-v0"), widestep.load("policy.npz"), np.zeros(20)
    for episode in range(20):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            action = policy(observation[None])[0]
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[episode], over = returns[episode] + reward, terminated or truncated
    assert reported >= 90
    assert returns.mean() == pytest.approx(reported, abs=1)


@pytest.mark.parametrize(
    ("line", "effort"),
    [
        ("CartPole-v1", "generations"),
        ("CartPole-v1 --set length=0.6", "generations"),
        ("CartPole-v1 --algo ppo", "steps"),
        ("CartPole-v1 --steps 200000", "steps"),
        ("CartPole-v1 --set gamma=0.98", "steps"),
        ("InvertedPendulum-v5 --generations 20", "generations"),
        ("Reacher-v5 --target -20", "steps"),
    ],
)
def test_the_task_or_an_option_chooses_the_algorithm(run, line, effort):
    out = run(f"train {line}")
    assert f"({effort}: " in out
    assert "(solved" in out


@pytest.mark.parametrize("options", ["--generations 3", "--steps 20000"])
def test_set_reaches_the_parameters(run, options):
    assert score_in(run(f"train CartPole-v1 --set force_mag=1e-3 {options}")) < 100


def test_set_reaches_the_settings(run):
    settings = "--set hidden=5,3 --set activation=relu --set anneal=false --set learning_rate=1e-4"
    out = run(f"train CartPole-v1 --steps 1 {settings} --checkpoint agent.npz --target inf")
    expected = {"hidden": (5, 3), "activation": "relu", "anneal": False, "learning_rate": 1e-4}
    assert expected.items() <= widestep.load("agent.npz").settings.items()
    assert "solved" not in out


def test_a_run_that_is_killed_resumes_to_the_same_policy(run, monkeypatch):
    Path("lessons.yaml").write_text("""
environment_parameters:
  g:
    curriculum: [{value: 5.0, completion_criteria: {measure: progress, threshold: 0.6}}, {value: 8.0}]
""")
    line = f"train Pendulum-v1 --steps 5000 --config lessons.yaml {SMALL}"
    whole = run(f"{line} --out whole.npz")
    save = widestep.PPO.save

    def save_until_killed(agent, path):
        if agent.num_timesteps > 2000:
            raise SystemExit
        save(agent, path)

    with monkeypatch.context() as patch:
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(widestep.PPO, "save", save_until_killed)
        with pytest.raises(SystemExit):
            main(f"{line} --checkpoint agent.npz".split())
    assert widestep.load("agent.npz").num_timesteps == 1792
    resumed = run("train Pendulum-v1 --steps 5000 --resume agent.npz --out resumed.npz")
    np.testing.assert_equal(weights("resumed.npz"), weights("whole.npz"))
    assert "g reached lesson 2 of 2" in resumed
    assert score_in(resumed) == score_in(whole)
    assert widestep.load("agent.npz").num_timesteps == 5120


def test_ctrl_c_leaves_a_checkpoint(monkeypatch):
    learn = widestep.PPO.learn

    def interrupted(agent, *_, **__):
        learn(agent, 512)
        raise KeyboardInterrupt

    monkeypatch.setattr(widestep.PPO, "learn", interrupted)
    assert main(f"train CartPole-v1 {SMALL} --checkpoint agent.npz".split()) == 130
    assert widestep.load("agent.npz").num_timesteps == 512


def test_ppo_plots_and_records(run):
    image = pytest.importorskip("matplotlib.image")
    run("train CartPole-v0 --algo ppo --plot curve.png --video run.cast")
    assert image.imread("curve.png").std() > 0
    assert Path("run.cast").stat().st_size > 1000


def test_a_run_that_diverges_says_so(capsys):
    assert main(f"train Pendulum-v1 {SMALL} --set learning_rate=1e30".split()) == 2
    assert "diverged" in capsys.readouterr().err


def test_sweep_prints_a_table_and_saves_the_rest(run):
    image = pytest.importorskip("matplotlib.image")
    grid = "--grid hidden=4,(4,4) --grid activation=tanh,relu --set num_envs=16 --set n_steps=16 --set length=0.7"
    out = run(f"sweep CartPole-v1 --steps 1000 --seeds 2 {grid} --out study.npz --csv runs.csv --plot curves.png")
    study = widestep.load("study.npz")
    assert [run["hidden"] for run in study.runs] == [(4,)] * 4 + [(4, 4)] * 4
    for row, line in zip(study.summary(), out.splitlines()[2:6], strict=True):
        assert line.split()[-6:] == [
            row["activation"],
            "2",
            "0",
            *(f"{row[end]:.1f}" for end in ("iqm", "low", "high")),
        ]
    assert f"Best: hidden={study.best['hidden']}, activation={study.best['activation']}" in out
    with open("runs.csv", newline="") as file:
        assert list(csv.DictReader(file)) == [{key: str(value) for key, value in run.items()} for run in study.runs]
    assert image.imread("curves.png").std() > 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train CartPole-v1 --algo a2c", "--algo"),
        ("train CartPole-v1 --algo sac", "--algo sac cannot train CartPole-v1: SAC takes Box actions"),
        ("train Pendulum-v1 --algo dqn --checkpoint new.npz", "DQN takes Discrete actions"),
        ("sweep CartPole-v1 --algo td3 --out study.npz", "TD3 takes Box actions"),
        ("sweep CartPole-v1 --set algorithm=dqn", "use --algo"),
        ("train Pendulum-v1 --set buffer_size=9", "a setting of SAC, TD3 and DQN, but the algorithm is PPO"),
        ("train Pendulum-v1 --algo sac --set n_steps=9", "train_freq"),
        ("train Pendulum-v1 --algo sac --set preset=cleanrl", "SAC has 'sb3'"),
        ("train Pendulum-v1 --algo td3 --generations 5", "TD3 takes --steps"),
        ("train Acrobot-v1 --resume agent.npz --algo dqn", "was trained with --algo ppo, not dqn"),
        ("train Acrobot-v1 --resume agent.npz --algo es", "--resume is for --algo ppo"),
        ("train Acrobot-v1 --resume agent.npz --set preset=sb3", "--resume takes no --set"),
        ("train CartPole-v1 --algo es --steps 5", "--steps is for --algo ppo"),
        ("train CartPole-v1 --generations 5 --set gamma=0.9", "--set gamma is for --algo ppo"),
        ("train CartPole-v1 --algo ppo --generations 5", "--generations is for --algo es"),
        ("train CartPole-v1 --set gamma", "name=value"),
        ("train CartPole-v1 --set gamma=2", "gamma is 2"),
        ("train CartPole-v1 --set gamma=high", "gamma must be a number"),
        ("train CartPole-v1 --set gamma=0.9 --set gamma=0.8", "gamma twice"),
        ("train CartPole-v1 --set lenght=1", "did you mean 'length'"),
        ("train CartPole-v1 --set n_epoch=1", "did you mean 'n_epochs'"),
        ("train CartPole-v1 --set length=1 --config c.yaml", "both give length"),
        ("sweep CartPole-v1 --grid length=1,2 --config c.yaml", "both give length"),
        ("sweep CartPole-v1 --set seeds=3", "use --seeds"),
        ("train CartPole-v1 --target nan", "--target"),
        ("train CartPole-v1 --checkpoint absent/agent.npz", "cannot write"),
        ("train CartPole-v1 --checkpoint same.npz --out same.npz", "different files"),
        ("train CartPole-v1 --resume absent.npz", "absent.npz"),
        ("train CartPole-v1 --resume policy.npz", "holds a policy"),
        ("train CartPole-v1 --resume agent.npz", "for Acrobot-v1"),
        ("train Acrobot-v1 --resume agent.npz --set gamma=0.9", "--resume takes no --set"),
        ("train Acrobot-v1 --resume agent.npz --out agent.npz", "different files"),
        ("sweep CartPole-v1 --grid gamma=0.9,2", "gamma is 2"),
        ("sweep CartPole-v1 --seeds 0", "--seeds"),
        ("sweep CartPole-v1 --csv absent/runs.csv", "cannot write"),
    ],
)
def test_a_mistake_is_told_before_any_training(capsys, monkeypatch, line, words):
    agent = widestep.PPO("Acrobot-v1", seed=0)
    agent.save("agent.npz")
    agent.policy().save("policy.npz")
    Path("c.yaml").write_text("environment_parameters: {length: 1.0}")
    for owner, name in ((evolution, "evolve"), (widestep.PPO, "learn")):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("training began"))
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert words in err
    assert sorted(os.listdir()) == ["agent.npz", "c.yaml", "policy.npz"]


def test_ranges_with_an_infinite_end_can_be_swept(run):
    run(f"sweep Hopper-v5 {SMALL} --steps 256 --seeds 1 --grid healthy_z_range=(0.5,inf),(2,inf) --out study.npz")
    study = widestep.load("study.npz")
    assert [row["healthy_z_range"] for row in study.runs] == [(0.5, np.inf), (2, np.inf)]
    assert study.runs[0]["return"] > 5 > study.runs[1]["return"]  # The second is unhealthy from the start.


def test_an_agent_is_not_played_without_the_wrappers_that_it_needs(run, capsys):
    for wrapper in (widestep.wrappers.NormalizeReward, widestep.wrappers.NormalizeObservation):
        widestep.PPO(wrapper(widestep.make_vec("Pendulum-v1", 4)), normalize=False).save(f"{wrapper.__name__}.npz")
    run("play Pendulum-v1 --steps 1 --policy NormalizeReward.npz")
    assert main(["play", "Pendulum-v1", "--policy", "NormalizeObservation.npz"]) == 2
    assert "learned under NormalizeObservation" in capsys.readouterr().err
