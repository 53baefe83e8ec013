"""Tests the commands with SAC, TD3 and DQN."""

import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import widestep
from widestep._base.files import parts_of
from widestep._cli import main, training

SMALL = "--set num_envs=8 --set hidden=8 --set batch_size=16 --set learning_starts=64 --set buffer_size=2000"
EACH = pytest.mark.parametrize(
    ("algo", "task"), [("sac", "Pendulum-v1"), ("td3", "Pendulum-v1"), ("dqn", "CartPole-v1")]
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weights(path):
    return parts_of(widestep.load(path))[1]


@EACH
def test_a_stopped_run_resumes_as_its_own_algorithm_to_the_same_policy(run, capsys, monkeypatch, algo, task):
    line, kind = f"train {task} --algo {algo} {SMALL} --steps 1024 --target inf", getattr(widestep, algo.upper())
    run(f"{line} --out whole.npz")
    save = kind.save

    def save_and_stop(agent, path):
        save(agent, path)
        if agent.num_timesteps == 512:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(kind, "save", save_and_stop)
        assert main(f"{line} --checkpoint agent.npz --out stopped.npz".split()) == 143
    assert "(steps: 512)" in capsys.readouterr().out
    np.testing.assert_equal(weights("stopped.npz"), parts_of(widestep.load("agent.npz").policy())[1])
    assert "(steps: 1,024)" in run(f"train {task} --resume agent.npz --set buffer_size=2000 --out resumed.npz")
    np.testing.assert_equal(weights("resumed.npz"), weights("whole.npz"))
    assert "Mean return" in run(f"play {task} --policy agent.npz --size 2 2 --set max_episode_steps=5")


def test_a_preset_starts_and_continues_a_run_with_every_output(run):
    image = pytest.importorskip("matplotlib.image")
    line = "train CartPole-v0 --algo dqn --set preset=sb3 --set hidden=8 --checkpoint a.npz --resume a.npz"
    run(f"{line} --steps 200")
    run(f"{line} --steps 400 --plot curve.png --video run.cast")
    agent = widestep.load("a.npz")
    assert agent.settings == widestep.DQN("CartPole-v0", preset="sb3", hidden=(8,)).settings
    assert agent.num_timesteps == 400
    assert image.imread("curve.png").std() > 0
    assert Path("run.cast").stat().st_size > 1000


@pytest.mark.parametrize(("save_seconds", "saves"), [(0.1, 9), (2, 5), (20, 1)])
def test_slow_checkpoints_are_written_less_often(monkeypatch, save_seconds, saves):
    agent, saved = widestep.PPO("CartPole-v1", num_envs=2, n_steps=2, hidden=(2,)), []
    # On this clock, each of the 99 updates takes a second.
    clock = SimpleNamespace(
        monotonic=lambda: agent.num_timesteps // 4 + save_seconds * len(saved) + 1e-6 * agent.num_timesteps
    )
    monkeypatch.setattr(training, "time", clock)
    training.AgentTraining(agent, 396, None, lambda: saved.append(None)).train()
    assert len(saved) == saves


def test_a_sweep_of_another_algorithm_keeps_the_earlier_study(run):
    line = f"sweep Pendulum-v1 {SMALL} --steps 256 --seeds 1 --grid tau=0.1,0.2 --out study.npz"
    run(f"{line} --algo sac")
    assert "Took 2 finished runs" in run(f"{line} --algo sac")
    assert "kept as study.1.npz" in run(f"{line} --algo td3")
    for path, kind in (("study.1.npz", widestep.SAC), ("study.npz", widestep.TD3)):
        assert widestep.load(path).curves[0].keys() == kind("Pendulum-v1", buffer_size=1).history.keys()
