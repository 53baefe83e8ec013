"""Tests that `widestep train` and `widestep sweep` keep all finished work, whatever stops them."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import widestep
from widestep._cli import main, training

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

SMALL = "--set num_envs=16 --set n_steps=16 --set hidden=8"  # A rollout has 256 steps.
TRAIN = f"train Pendulum-v1 {SMALL} --steps 2048"
SWEEP = f"sweep Pendulum-v1 {SMALL} --steps 256 --seeds 4 --set num_threads=1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(widestep.__file__).parents[1]))
    # A test run in the background inherits ignored signals, which the command would leave ignored.
    numbers = (signal.SIGINT, signal.SIGHUP)
    handlers = [signal.signal(number, signal.default_int_handler) for number in numbers]
    yield
    for number, handler in zip(numbers, handlers, strict=True):
        signal.signal(number, handler)


@pytest.fixture
def stopped(capsys):
    """Return a function that runs a command, calls `event` before its third update, and returns status and output."""

    def run(line, event):
        update, calls = widestep.PPO._collect_and_update, iter(range(10**6))

        def counted(*arguments):
            if next(calls) == 2:
                event()
            return update(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(widestep.PPO, "_collect_and_update", counted)
            status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run


def sending(name):
    return lambda: signal.raise_signal(getattr(signal, name))


def raising(kind):
    def event():
        raise kind("the task is broken")

    return event


def returns(path):
    return [run["return"] for run in widestep.load(path).runs]


STOPS = [(sending("SIGINT"), 130), (sending("SIGTERM"), 143), (sending("SIGHUP"), 129), (raising(ValueError), 2)]


@pytest.mark.parametrize(("event", "status"), STOPS)
def test_a_stopped_run_writes_its_outputs_and_the_same_command_goes_on(run, stopped, event, status):
    line = f"{TRAIN} --checkpoint a.npz --resume a.npz --out p.npz"
    assert stopped(f"{line} --video v.cast", event)[0] == status
    assert widestep.load("a.npz").num_timesteps == 512
    np.testing.assert_equal(widestep.load("p.npz").layers, widestep.load("a.npz").policy().layers)
    run(line)
    run(f"{TRAIN} --out whole.npz")
    np.testing.assert_equal(widestep.load("p.npz").layers, widestep.load("whole.npz").layers)
    assert sorted(os.listdir()) == ["a.npz", "p.npz", "v.cast", "v.cast.json", "whole.npz"]


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGUSR2", "SIGXCPU"])
def test_a_schedulers_warning_stops_the_run_in_good_order(stopped, name):
    assert stopped(f"{TRAIN} --checkpoint a.npz", sending(name))[0] == 128 + getattr(signal, name)
    assert widestep.load("a.npz").num_timesteps == 512


def test_a_signal_that_lands_in_a_finalizer_still_stops_the_run(stopped):
    class Finalized:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    status, output = stopped(f"{TRAIN} --steps 3e6 --target inf --checkpoint a.npz", Finalized)
    assert (status, output.split()[0]) == (143, "Stopped")
    assert "Traceback" not in output


def test_an_unexpected_exception_is_raised_after_the_outputs(stopped):
    pytest.importorskip("matplotlib")
    with pytest.raises(ZeroDivisionError):
        stopped(f"{TRAIN} --out p.npz --plot c.png", raising(ZeroDivisionError))
    assert sorted(os.listdir()) == ["c.png", "p.npz"]


def test_an_ignored_signal_stays_ignored(stopped):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert stopped(f"{TRAIN} --checkpoint a.npz", sending("SIGHUP"))[0] == 0
    assert widestep.load("a.npz").num_timesteps == 2048


@pytest.mark.parametrize(("first", "status"), [(sending("SIGTERM"), 143), (lambda: None, 130)])
def test_a_signal_while_saving_waits(stopped, monkeypatch, first, status):
    fsync = os.fsync
    monkeypatch.setattr("widestep._cli.signals._REPEAT_SECONDS", 0)
    monkeypatch.setattr(os, "fsync", lambda file: (signal.raise_signal(signal.SIGINT), fsync(file)))
    assert stopped(f"{TRAIN} --checkpoint a.npz --out p.npz", first)[0] == status
    np.testing.assert_equal(widestep.load("p.npz").layers, widestep.load("a.npz").policy().layers)


@pytest.mark.long
def test_a_terminal_that_closes_loses_nothing():
    screen, terminal = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(terminal, (24, 80))
    line = f"-m widestep train Pendulum-v1 {SMALL} --steps 1e9 --target inf --checkpoint a.npz --out p.npz"
    with subprocess.Popen([sys.executable, *line.split()], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        output = b""
        while b"return" not in output:
            output += os.read(screen, 4096)
        os.close(screen)
        time.sleep(0.3)  # The progress bar now writes to the closed terminal.
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 129
    np.testing.assert_equal(widestep.load("p.npz").layers, widestep.load("a.npz").policy().layers)


def test_a_checkpoint_that_does_not_fit_spares_the_rest(run, capsys, monkeypatch):
    resource = pytest.importorskip("resource")
    run(f"{TRAIN} --checkpoint a.npz --out whole.npz")
    earlier, limits = Path("a.npz").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        status = main(f"{TRAIN} --checkpoint a.npz --out p.npz".split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2
    assert [line.split(": ")[1:3] for line in capsys.readouterr().err.splitlines()] == [
        ["warning", "cannot save a.npz"],
        ["error", "cannot save a.npz"],
    ]
    np.testing.assert_equal(widestep.load("p.npz").layers, widestep.load("whole.npz").layers)
    assert Path("a.npz").read_bytes() == earlier


@pytest.mark.parametrize(("options", "status"), [("", 0), ("--out s.npz", 2)])
def test_a_study_that_does_not_fit_spares_the_rest_of_the_sweep(capsys, options, status):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.warns(UserWarning, match="cannot save"):
            assert main(f"{SWEEP} --csv runs.csv {options}".split()) == status
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Trained Pendulum-v1 4 times" in capsys.readouterr().out
    assert os.listdir() == ["runs.csv"]
    assert len(Path("runs.csv").read_text().splitlines()) == 5


@pytest.mark.parametrize("earlier", [f"{TRAIN} --checkpoint", f"{SWEEP} --seeds 1 --out"])
@pytest.mark.parametrize("later", [f"{TRAIN} --checkpoint", f"{TRAIN} --out", f"{SWEEP} --out", f"{SWEEP} --csv"])
def test_no_output_destroys_an_earlier_run(run, monkeypatch, earlier, later):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    run(f"{earlier} run.npz")
    stored = Path("run.npz").read_bytes()
    Path("run.1.npz").write_text("taken")
    assert "kept as run.2.npz" in run(f"{later} run.npz")
    assert Path("run.2.npz").read_bytes() == stored
    assert sorted(os.listdir()) == ["run.1.npz", "run.2.npz", "run.npz"]


def test_a_refused_command_moves_nothing(run):
    run(f"{TRAIN} --checkpoint run.npz")
    for line in (f"{SWEEP} --set gamma=2 --out run.npz", f"{TRAIN} --set gamma=2 --checkpoint run.npz"):
        assert main(line.split()) == 2
    assert os.listdir() == ["run.npz"]


def test_resume_goes_on_to_the_end_that_the_file_holds(run):
    # The file is past the task's default of 500,000 steps.
    agent = widestep.PPO("CartPole-v1", seed=0, num_envs=1024, n_steps=32, n_epochs=1, hidden=(8,))
    agent.learn(20 * 32768, lambda agent: agent.num_timesteps < 500_000).save("a.npz")
    run("train CartPole-v1 --resume a.npz")
    np.testing.assert_equal(widestep.load("a.npz").policy().layers, agent.learn(4 * 32768).policy().layers)


def test_a_run_without_a_target_is_resumed_without_one(run):
    agent = widestep.PPO("CartPole-v1", seed=0).learn(400_000, lambda agent: agent.num_timesteps < 300_000)
    assert widestep.evaluate(widestep.make_vec("CartPole-v1", 100), agent.policy(), 0).mean() > 490
    agent.save("a.npz")
    run("train CartPole-v1 --resume a.npz")
    assert widestep.load("a.npz").num_timesteps >= 400_000


def test_a_finished_run_goes_on_to_the_tasks_default_steps_and_no_further(run):
    widestep.PPO("CartPole-v1", seed=0, num_envs=1024, n_steps=32, n_epochs=1, hidden=(8,)).learn(1).save("a.npz")
    run("train CartPole-v1 --resume a.npz --target inf")
    before = Path("a.npz").read_bytes()
    assert "already has 524,288 steps" in run("train CartPole-v1 --resume a.npz")
    assert Path("a.npz").read_bytes() == before


@pytest.mark.parametrize("options", ["--steps 2048", "--steps 1000"])
def test_resuming_for_no_steps_changes_nothing(run, options):
    run(f"{TRAIN} --checkpoint a.npz")
    before = Path("a.npz").stat().st_ino
    out = run(f"train Pendulum-v1 --resume a.npz --out p.npz {options}")
    assert "already has 2,048 steps" in out
    assert "Trained" not in out
    assert Path("a.npz").stat().st_ino == before
    np.testing.assert_equal(widestep.load("p.npz").layers, widestep.load("a.npz").policy().layers)


def test_resume_takes_only_the_values_that_the_run_has(run, capsys):
    for mass in (1, 2):
        Path(f"{mass}.yaml").write_text(f"environment_parameters: {{m: {mass}}}")
    run(f"{TRAIN} --set g=3.7 --config 1.yaml --checkpoint a.npz")
    assert "4,096" in run(f"{TRAIN} --set g=3.7 --config 1.yaml --resume a.npz --steps 4096")
    for options in ("--set g=3", "--set l=2", "--set max_episode_steps=9", "--set exact=true", "--config 2.yaml"):
        assert main(f"{TRAIN} --resume a.npz {options}".split()) == 2
        assert "changes the run" in capsys.readouterr().err


@pytest.mark.parametrize(("event", "status"), STOPS)
def test_a_stopped_sweep_writes_its_finished_runs_and_goes_on(run, stopped, event, status):
    line = f"{SWEEP} --out s.npz --csv runs.csv"
    assert stopped(line, event)[0] == status
    with open("runs.csv", newline="") as file:
        assert [float(row["return"]) for row in csv.DictReader(file)] == returns("s.npz")
    assert len(returns("s.npz")) == 2
    assert "Trained Pendulum-v1 2 times" in run(line)
    run(f"{SWEEP} --out whole.npz")
    assert returns("s.npz") == returns("whole.npz")


def test_a_sweep_without_out_goes_on_too(run, stopped):
    assert stopped(f"{SWEEP} --csv runs.csv", sending("SIGTERM"))[0] == 143
    assert "Trained Pendulum-v1 2 times" in run(f"{SWEEP} --csv runs.csv")
    assert os.listdir() == ["runs.csv"]
    assert len(Path("runs.csv").read_text().splitlines()) == 5


def test_a_sweep_replaces_a_file_that_holds_no_training(run):
    Path("s.npz").touch()
    run(f"{SWEEP} --out s.npz")
    assert (os.listdir(), len(returns("s.npz"))) == (["s.npz"], 4)
