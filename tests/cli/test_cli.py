"""Tests the `widestep` command. It runs in this process, unless signals or terminals matter."""

import contextlib
import importlib.util
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import user_tasks
from support import run_python

import widestep
from widestep._cli import main, timing
from widestep._learn.algorithms import evolution
from widestep._tasks.built_in import BUILT_IN

COMMAND = [sys.executable, "-m", "widestep"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or terminals")

OWN_TASK = """
import numpy as np
import widestep

def reset(p, rng):
    return (rng.uniform(99.0, 101.0), 7.0)

def step(state, action, p, rng):
    return state, -abs(action[0] - (state[0] - 80.0)) - abs(action[1] + 1.0), False

def observe(state, p):
    return state

widestep.register(widestep.Task(
    "Guess-v0", state=("x", "constant"), params={}, reset=reset, step=step, observe=observe,
    observation_space=widestep.spaces.Box(-np.inf, np.inf, (2,)),
    action_space=widestep.spaces.Box(np.float32([18, -np.inf]), np.float32([22, np.inf])),
    max_episode_steps=10,
))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", str(Path(widestep.__file__).parents[1]))
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")


@pytest.fixture
def refuse(capsys, monkeypatch):
    """Return a function that runs a bad command and returns its error. It must not train or leave a file."""
    monkeypatch.setattr(evolution, "evolve", lambda *_, **__: pytest.fail("training began"))

    def message(line):
        before = set(os.listdir())
        status = main(line.split())
        out, err = capsys.readouterr()
        assert (status, out) == (2, "")
        assert re.fullmatch(r"widestep: error: .+\n", err)
        assert set(os.listdir()) - {"__pycache__"} == before
        return err

    return message


def decoded(path):
    with pytest.importorskip("av").open(path) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def number_after(words, text):
    return float(re.search(rf"{words}: (-?[\d.]+)", text)[1])


def test_no_command_lists_the_commands(run):
    assert {"info", "bench", "train", "play"} <= set(run("").split())


def test_info(run, monkeypatch):
    monkeypatch.setenv("WIDESTEP_BACKEND", "baseline")
    out = run("info")
    assert {widestep.__version__, *widestep.task_ids()} <= set(out.split())
    assert re.search(r"backend +baseline", out)
    assert re.search(r"threads +[1-9]", out)


def test_info_on_a_task_lists_its_parameters(run):
    assert set(widestep.make_vec("Acrobot-v1").params) <= set(run("info Acrobot-v1").split())


def test_bench_has_a_row_for_each_task_without_mujoco():
    script = """
    import sys
    sys.modules["mujoco"] = None
    from widestep._cli import main
    sys.exit(main("bench --envs 8 --seconds 0.01".split()))
    """
    out = run_python(script)
    assert re.findall(r"^widestep +(\S+) +8 ", out, re.MULTILINE) == [
        task.id for task in BUILT_IN if not task.family.reads_models
    ]
    assert re.findall(r"^Gymnasium \w+ +(\S+)", out, re.MULTILINE) == [
        task.id
        for task in BUILT_IN
        if not task.family.oracle or (task.family.oracle == "Box2D" and importlib.util.find_spec("Box2D"))
        for _ in range(1 + ("CartPole" in task.id))
    ]
    # A task has one ratio for each of Gymnasium's implementations of it.
    for task, ratios in {"CartPole-v1": 2, "Pendulum-v1": 1, "Walker2d-v5": 0}.items():
        assert len(re.findall(r"\dx", re.search(rf"^widestep +{task} .*", out, re.MULTILINE)[0])) == ratios


def test_bench_sets_a_planar_task_beside_mujoco(run):
    pytest.importorskip("mujoco")
    ours, *_, theirs = json.loads(run("bench Hopper-v5 --json --envs 20 --seconds 0.01"))["results"]
    assert (theirs["library"], theirs["task"], theirs["envs"]) == ("Gymnasium Sync", "Hopper-v5", 16)
    assert ours["ratio_to_sync"] == ours["steps_per_second"] / theirs["steps_per_second"]
    assert ours["ratio"] is None


@pytest.fixture(scope="module")
def typed_tasks():
    pytest.importorskip("numba")
    for _ in user_tasks.forget_tasks_afterwards():
        tasks = user_tasks.walk(), user_tasks.shop(), user_tasks.dot()
        for task in tasks:
            widestep.register(task)
        yield [task.id for task in tasks]


def test_info_and_bench_take_typed_tasks(run, typed_tasks):
    for task, words in zip(typed_tasks, ["Discrete(16)", "weekday", "uint8"], strict=True):
        assert words in run(f"info {task}")
        assert task in run(f"bench {task} --envs 2 --seconds 0.001")


def test_play_takes_typed_and_planar_tasks_and_a_saved_agent(run, refuse, typed_tasks):
    walk, shop, _ = typed_tasks
    for task in (walk, "Hopper-v5"):
        widestep.PPO(task, seed=0).save("agent.npz")
        assert "Mean return" in run(f"play {task} --policy agent.npz --steps 200 --size 4 4")
        run(f"play {task} --steps 3 --envs 2 --size 8 8 --video run.cast")
        assert len({json.loads(line)[2] for line in Path("run.cast").read_text("utf-8").splitlines()[1:]}) > 1
    assert "cannot be drawn" in refuse(f"play {shop}")


def test_bench_as_json(run):
    report = json.loads(run("bench CartPole-v1 --json --envs 8 --threads 1 --backend baseline --seconds 0.01"))
    assert (report["backend"], report["threads"]) == ("baseline", 1)
    ours, yardstick, _ = report["results"]
    assert (ours["task"], ours["envs"], yardstick["library"]) == ("CartPole-v1", 8, "Gymnasium NumPy")
    assert ours["steps_per_second"] == np.median(ours["rounds"])
    assert ours["ratio"] == ours["steps_per_second"] / yardstick["steps_per_second"]


def test_a_race_takes_turns_and_gives_seconds_a_call(monkeypatch):
    costs, calls = {"quick": 1, "slow": 500}, []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(costs[name] for name in calls))
    times = timing.time_interleaved(
        {name: lambda name=name: calls.append(name) for name in costs}, seconds=80, rounds=3
    )
    assert times == {"quick": [1, 1, 1], "slow": [500, 500, 500]}
    assert calls[-33:] == (["quick"] * 10 + ["slow"]) * 3


def test_a_step_function_takes_one_step_a_call():
    step = timing.make_step_function(widestep.make_vec("Pendulum-v1", 4, max_episode_steps=3))
    assert [step()[3].all() for _ in range(3)] == [False, False, True]


def test_train_saves_the_policy_that_it_scores_and_play_uses_it(run):
    out = run("train Acrobot-v1 --seed 2 --out policy.npz")
    score = widestep.evaluate(widestep.make_vec("Acrobot-v1", 100), widestep.load("policy.npz"), seed=2).mean()
    assert f"100 fresh episodes: {score:.1f} (solved" in out
    assert os.listdir() == ["policy.npz"]
    assert number_after("Mean return", run("play Acrobot-v1 --policy policy.npz --size 2 2 --envs 4")) > -150
    assert number_after("Mean return", run("play Acrobot-v1 --size 2 2 --envs 4")) < -400


def test_train_says_when_it_fell_short(run):
    assert "not solved" in run("train Pendulum-v1 --generations 1")


def test_train_scores_under_the_configuration(run):
    Path("weak.yaml").write_text("environment_parameters: {force_mag: 0.001}")
    assert number_after("episodes", run("train CartPole-v1 --config weak.yaml --generations 3")) < 100


def test_train_plots_and_records(run):
    image = pytest.importorskip("matplotlib.image")
    pytest.importorskip("av")
    run("train CartPole-v0 --plot curve.png --video run.mp4")
    assert image.imread("curve.png").std() > 0
    assert len(decoded("run.mp4")) == 201


def test_train_takes_a_users_task_from_the_current_directory():
    pytest.importorskip("numba")
    Path("guess.py").write_text(OWN_TASK)
    # -P leaves the current directory off the path, as the installed script does.
    line = [sys.executable, "-P", *COMMAND[1:], "train", "guess:Guess-v0", "--generations", "30"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert number_after("episodes", done.stdout) > -4  # No constant action gets more than -5.
    assert "solved" not in done.stdout


def test_play_writes_a_video(run):
    pytest.importorskip("av")
    run("play Pendulum-v1 --envs 1 --steps 3 --size 40 60 --seed 5 --video run.gif")
    envs = widestep.make_vec("Pendulum-v1")
    envs.reset(seed=5)
    frames = decoded("run.gif")
    assert len(frames) == 4
    np.testing.assert_allclose(frames[0], envs.render_batch((40, 60))[0].astype(int), atol=16)


def test_a_video_that_breaks_is_an_error(capsys, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr("widestep._video.encoders.CastEncoder.write", full_disk)
    assert main(["play", "CartPole-v1", "--video", "run.cast"]) == 2
    assert re.fullmatch(r"widestep: error: .*run\.cast is broken.*no space left\n", capsys.readouterr().err)


def test_play_fits_the_terminal_and_ends_at_the_step_limit(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("LINES", "12")
    *frames, _ = re.sub(r"\x1b\[[\d;]*m", "", run("play MountainCar-v0")).split("\n\n")
    assert len(frames) == 201
    assert len(set(frames)) > 1
    lines = frames[0].split("\n")
    assert len(lines) <= 10
    assert 20 < len(lines[0]) <= 30


def test_play_shows_the_envs_in_a_window(run, monkeypatch):
    pygame, shown = pytest.importorskip("pygame"), []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
    )
    run("play CartPole-v1 --window --envs 1 --steps 2 --size 40 60")
    envs = widestep.make_vec("CartPole-v1")
    envs.reset(seed=0)
    assert len(shown) == 3
    np.testing.assert_array_equal(shown[0].swapaxes(0, 1), envs.render_batch((40, 60))[0])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_window_needs_a_display(refuse, monkeypatch):
    pytest.importorskip("pygame")
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.setenv(variable, "")
    assert "DISPLAY" in refuse("play CartPole-v1 --window")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dance", "dance"),
        ("train", "TASK"),
        ("info Cartpole", "did you mean"),
        ("info absent:Task-v0", "cannot import absent"),
        ("info faulty:Task-v0", "cannot import faulty: ZeroDivisionError"),
        ("bench --envs 0", "--envs"),
        ("bench --envs many", "many"),
        ("bench --envs 999999999999", "num_envs"),
        ("bench --backend gpu", "gpu"),
        ("bench --seconds nan", "--seconds"),
        ("bench --seconds 0", "--seconds"),
        ("train CartPole-v1 --seed -1", "--seed"),
        ("train CartPole-v1 --config absent.yaml", "absent.yaml"),
        ("train CartPole-v1 --config broken.yaml", "broken.yaml"),
        ("train CartPole-v1 --config typo.yaml", "did you mean 'length'"),
        ("train CartPole-v1 --out absent/policy.npz", "cannot write"),
        ("train CartPole-v1 --out .", "names a folder"),
        ("train CartPole-v1 --plot absent/curve.png", "cannot write"),
        ("train CartPole-v1 --out same.png --plot same.png", "different files"),
        ("train CartPole-v1 --out policy.npz --video run.avi", "run.avi"),
        ("play CartPole-v1 --policy absent.npz", "absent.npz"),
        ("play CartPole-v1 --policy typo.yaml", "typo.yaml"),
        ("play CartPole-v1 --policy rollout.npz", "not a policy"),
        ("play CartPole-v1 --policy pendulum.npz --video run.cast", "does not fit CartPole-v1"),
        ("play CartPole-v1 --video run.cast --window", "not allowed"),
        ("play CartPole-v1 --size 99999 99999", "too large"),
        ("play CartPole-v1 --envs 100000000 --video x.mp4", "at most 8192"),
        ("play CartPole-v1 --envs 100000000", "at most 8192"),
        ("play CartPole-v1 --video x.mp4/", "names a folder"),
    ],
)
def test_a_mistake_is_one_line(refuse, line, words):
    Path("faulty.py").write_text("1 / 0")
    Path("broken.yaml").write_text("environment_parameters:\n  length: [1,\n gravity: }")
    Path("typo.yaml").write_text("environment_parameters: {lenght: 1.0}")
    widestep.MLPPolicy([(np.ones((1, 3)), np.ones(1))], deterministic=True).save("pendulum.npz")
    widestep.Collector(widestep.make_vec("CartPole-v1")).collect(1).save("rollout.npz")
    assert words in refuse(line)


def test_an_unknown_plot_format_is_refused(refuse):
    pytest.importorskip("matplotlib")
    assert "xyz" in refuse("train CartPole-v1 --plot curve.xyz")


@pytest.mark.parametrize(
    ("line", "module", "extra"),
    [
        ("train CartPole-v1 --plot curve.png", "matplotlib.figure", "plot"),
        ("train CartPole-v1 --video run.mp4", "av", "video"),
        ("play CartPole-v1 --video run.gif", "av", "video"),
        ("play CartPole-v1 --window", "pygame", "video"),
    ],
)
def test_a_missing_extra_is_named(refuse, monkeypatch, line, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"widestep[{extra}]" in refuse(line)


@posix_only
def test_a_closed_pipe_is_quiet():
    line = [*COMMAND, "play", "CartPole-v1", "--steps", "100000"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("info >&-", 0, ""),
        ("info Nothing-v0 2>&-", 2, ""),
        ("play CartPole-v1 --steps 2 >&- <&-", 0, ""),
        pytest.param(
            "info >/dev/full",
            2,
            "widestep: error: .*No space left.*\n",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full"),
        ),
    ],
)
def test_a_closed_or_full_stream_gives_no_traceback(line, status, complaint):
    done = subprocess.run(f"{shlex.join(COMMAND)} {line}", shell=True, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (status, "")
    assert re.fullmatch(complaint, done.stderr)


def in_terminal(line, interrupt_at):
    """Run a command in a terminal, and return its status and output. Send Ctrl-C once it prints `interrupt_at`."""
    screen, terminal = os.openpty()
    pytest.importorskip("termios").tcsetwinsize(terminal, (24, 80))
    # A background job inherits an ignored SIGINT, but a handler goes back to the default in the child.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*COMMAND, *line.split()], stdout=terminal, stderr=terminal)
    signal.signal(signal.SIGINT, handler)
    os.close(terminal)
    output = b""
    with process, open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):  # Linux ends in EIO.
        while chunk := reader.read(65536):
            output += chunk
            if interrupt_at and interrupt_at in output:
                process.send_signal(signal.SIGINT)
                interrupt_at = None
    return process.returncode, output


@posix_only
@pytest.mark.parametrize(("steps", "interrupt_at", "expected"), [(2, None, 0), (1000, b"\x1b[H", 130)])
def test_play_gives_the_cursor_back(steps, interrupt_at, expected):
    status, output = in_terminal(f"play Pendulum-v1 --steps {steps}", interrupt_at)
    assert status == expected
    assert output.startswith(b"\x1b[?25l")
    assert output.endswith(b"\x1b[?25h")


@posix_only
def test_ctrl_c_ends_training_quietly():
    Path("hopeless.yaml").write_text("environment_parameters: {force: 0.0}")
    status, output = in_terminal(
        "train MountainCar-v0 --config hopeless.yaml --generations 5000 --out p.npz", b"return"
    )
    assert status == 130
    assert b"Traceback" not in output
    assert sorted(os.listdir()) == ["hopeless.yaml", "p.npz"]
    assert widestep.load("p.npz")(np.zeros((1, 2), np.float32)).shape == (1,)


def test_play_takes_the_last_lessons_of_a_configuration(run):
    Path("c.yaml").write_text("""
environment_parameters:
  fall_reward:
    curriculum: [{value: 0, completion_criteria: {threshold: 1}}, {value: -1000}]
""")
    assert re.search(r"Mean return: -9\d\d", run("play CartPole-v1 --config c.yaml --steps 100"))


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("./mine.py:Mine-v0", "give mine:Mine-v0"),
        ("Mine-v0", "module:Id"),
        ("unregistered:Mine-v0", "must call widestep.register"),
        ("misspelt:Mine-v0", "misspelt.py, line 2)"),
    ],
)
def test_a_task_of_ones_own_that_is_not_found_gets_a_hint(refuse, task, words):
    Path("unregistered.py").write_text("")
    Path("misspelt.py").write_text("import math\nmaths.pi")
    assert words in refuse(f"info {task}")
