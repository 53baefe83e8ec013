"""Tests VideoRecorder, by decoding every file that it writes."""

import gc
import json
import os
import pickle
import re
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import widestep
from widestep import VideoRecorder
from widestep._env.text_frames import as_text
from widestep._video.encoders import ENCODERS
from widestep._video.tiles import tile

av = pytest.importorskip("av")

SIZE = (48, 64)
every_format = pytest.mark.parametrize("suffix", [".mp4", ".gif", ".cast"])


def pendulums(num_envs=3, **keywords):
    """Return envs whose long time step makes each frame clearly different from the previous one."""
    return widestep.make_vec("Pendulum-v1", num_envs, dt=0.3, **keywords)


def push(envs):
    return envs.step(np.full((envs.num_envs, 1), 2.0, np.float32))


def picture(envs, env_ids=None):
    return tile(envs.unwrapped.render_batch(SIZE, env_ids))


def decode(path):
    if path.suffix == ".cast":
        header, *events = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        assert header["version"] == 2
        return [text for _, _, text in events]
    with av.open(str(path)) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


def description(path):
    return json.loads(path.with_name(f"{path.name}.json").read_text())


def assert_plays(path, pictures):
    frames = decode(path)
    assert len(frames) == len(pictures)
    for frame, expected in zip(frames, pictures, strict=True):
        if path.suffix == ".cast":
            assert frame == "\x1b[H" + as_text(expected).replace("\n", "\r\n")
            continue
        error = frame[: expected.shape[0], : expected.shape[1]].astype(int) - expected
        if path.suffix == ".gif":
            assert abs(error).max() <= 32  # half a step of the palette's cube
            assert abs(error).mean() < 0.2
        else:
            assert abs(error @ [0.299, 0.587, 0.114]).max() < 64  # H.264 keeps brightness; it halves colour's detail
            assert abs(error).mean() < 4


def run(recorded, steps, env_ids=None):
    recorded.reset(seed=7)
    pictures = [picture(recorded, env_ids)]
    for _ in range(steps):
        push(recorded)
        pictures.append(picture(recorded, env_ids))
    return pictures


@every_format
def test_three_steps_give_four_frames_and_a_description(tmp_path, suffix):
    path = tmp_path / f"run{suffix}"
    recorded = VideoRecorder(pendulums(), path, size=SIZE)
    pictures = run(recorded, 3)
    recorded.close()
    recorded.close()
    assert recorded.env.closed
    assert_plays(path, pictures)
    with pytest.raises(AssertionError):
        assert_plays(path, pictures[:3] + pictures[2:3])

    facts = description(path)
    assert (widestep.__version__ if suffix == ".cast" else av.__version__) in facts.pop("encoder")
    assert facts == {
        **{"task": "Pendulum-v1", "seed": 7, "env_ids": [0, 1, 2], "first_step": 0, "fps": 30},
        **{"frames": 4, "empty": False, "broken": False, "error": None},
    }


@pytest.mark.parametrize(("suffix", "shape"), [(".mp4", (50, 66, 3)), (".gif", (49, 65, 3)), (".cast", None)])
def test_odd_sizes(tmp_path, suffix, shape):
    path = tmp_path / f"odd{suffix}"
    with VideoRecorder(pendulums(1), path, size=(49, 65)) as recorded:
        recorded.reset(seed=0)
    expected = recorded.render_batch((49, 65))[0]
    if shape:
        assert decode(path)[0].shape == shape
    assert_plays(path, [expected if shape else np.vstack([expected, expected[-1:]])])


@every_format
@pytest.mark.parametrize("fps", [0.5, 12.5, 50])
def test_frames_come_at_the_rate(tmp_path, suffix, fps):
    path = tmp_path / f"run{suffix}"
    with VideoRecorder(pendulums(), path, size=SIZE, fps=fps) as recorded:
        run(recorded, 4)
    if suffix == ".cast":
        times = [json.loads(line)[0] for line in path.read_text(encoding="utf-8").splitlines()[1:]]
    else:
        with av.open(str(path)) as file:
            times = [frame.time for frame in file.decode(video=0)]
    assert times == pytest.approx(np.arange(5) / fps)
    assert description(path)["fps"] == fps


def test_the_default_is_sixteen_envs_on_one_screen_in_h264(tmp_path):
    path = tmp_path / "run.MP4"
    with VideoRecorder(widestep.make_vec("CartPole-v1", 100), str(path)) as recorded:
        recorded.reset()
    with av.open(str(path)) as file:
        (stream,) = file.streams
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.frames) == ("h264", "yuv420p", 1)
        assert 700 < stream.codec_context.height <= 720
        assert stream.codec_context.width <= 1280
    assert description(path).items() >= {"env_ids": list(range(16)), "seed": None, "fps": 50}.items()


def test_a_casts_header_fits_its_frames(tmp_path):
    path = tmp_path / "run.cast"
    with VideoRecorder(pendulums(5), path) as recorded:
        recorded.reset()
    header = json.loads(path.read_text(encoding="utf-8").splitlines()[0])
    lines = re.sub("\x1b\\[[0-9;]*[mH]", "", decode(path)[0]).split("\r\n")
    assert len(lines) == header["height"] <= 40
    assert set(map(len, lines)) == {header["width"]}


def test_a_gif_shows_colours_that_its_first_frame_lacks(tmp_path):
    path, envs = tmp_path / "run.gif", widestep.make_vec("MountainCar-v0", goal_position=50.0)
    with VideoRecorder(envs, path, size=SIZE) as recorded:
        recorded.reset(seed=0)
        first = picture(envs)
        recorded.set_params(goal_position=0.5)
        recorded.step([1])
    assert_plays(path, [first, picture(envs)])


@pytest.mark.parametrize("render_mode", [None, "ansi", "rgb_array"])
def test_only_the_chosen_envs_are_drawn_also_through_wrappers(tmp_path, monkeypatch, render_mode):
    path, envs, drawn = tmp_path / "run.gif", pendulums(1000, render_mode=render_mode), set()
    render_batch = envs.render_batch
    monkeypatch.setattr(envs, "render_batch", lambda size, ids: drawn.update(ids) or render_batch(size, ids))
    with VideoRecorder(gymnasium.wrappers.vector.NormalizeReward(envs), path, [999, 4], size=SIZE) as recorded:
        pictures = run(recorded, 2, [999, 4])
    assert drawn == {4, 999}
    assert_plays(path, pictures)


def test_recording_changes_no_result_and_the_envs_outlive_it(tmp_path):
    path, plain = tmp_path / "run.mp4", pendulums()
    with VideoRecorder(pendulums(), path, size=SIZE) as recorded:
        np.testing.assert_equal(recorded.reset(seed=1), plain.reset(seed=1))
        np.testing.assert_equal(push(recorded), push(plain))
    np.testing.assert_equal(push(recorded), push(plain))
    np.testing.assert_equal(recorded.get_state(), plain.get_state())
    assert len(decode(path)) == 2
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(recorded)


def test_envs_that_are_under_way_and_step_async(tmp_path):
    path, envs = tmp_path / "run.gif", pendulums()
    envs.reset(seed=[5, None, 6])
    pictures = [picture(envs)]
    with VideoRecorder(envs, path, size=SIZE) as recorded:
        recorded.step_async(np.ones((3, 1)))
        recorded.step_wait()
    assert_plays(path, [*pictures, picture(envs)])
    assert description(path)["seed"] == [5, None, 6]


def test_a_partial_reset_adds_a_frame_only_if_it_shows(tmp_path):
    path = tmp_path / "run.gif"
    with VideoRecorder(pendulums(autoreset_mode="Disabled"), path, [0], size=SIZE) as recorded:
        pictures = run(recorded, 1, [0])
        recorded.reset(options={"reset_mask": np.array([False, True, True])})
        recorded.reset(options={"reset_mask": np.array([True, False, False])})
    assert_plays(path, [*pictures, picture(recorded, [0])])
    assert description(path)["seed"] == 7


def test_collector_and_evaluate_are_recorded(tmp_path):
    policy = widestep.MLPPolicy([(np.zeros((1, 3)), np.ones(1))], deterministic=True)
    with VideoRecorder(pendulums(max_episode_steps=5), tmp_path / "evaluate.mp4", size=SIZE) as recorded:
        widestep.evaluate(recorded, policy, seed=0)
    with VideoRecorder(pendulums(), tmp_path / "collect.mp4", size=SIZE) as recorded:
        widestep.Collector(recorded, policy, seed=0).collect(8)
    assert (len(decode(tmp_path / "evaluate.mp4")), len(decode(tmp_path / "collect.mp4"))) == (6, 9)


@every_format
@pytest.mark.parametrize(
    ("period", "clip_length", "clips"),
    [
        (4, 2, {0: 2, 4: 6, 8: 9}),
        (4, None, {0: 4, 4: 8, 8: 9}),
        (1, 5, {0: 5, 5: 9}),
    ],
)
def test_each_triggered_clip_has_its_own_file(tmp_path, suffix, period, clip_length, clips):
    keywords = {"size": SIZE, "step_trigger": lambda step: step % period == 0, "clip_length": clip_length}
    with VideoRecorder(pendulums(), tmp_path / f"run{suffix}", **keywords) as recorded:
        pictures = run(recorded, 9)
    assert len(os.listdir(tmp_path)) == 2 * len(clips)
    for first, last in clips.items():
        path = tmp_path / f"run-step-{first}{suffix}"
        assert_plays(path, pictures[first : last + 1])
        assert description(path).items() >= {"first_step": first, "frames": last + 1 - first, "seed": 7}.items()


def test_clip_length_without_a_trigger(tmp_path):
    path = tmp_path / "run.mp4"
    recorded = VideoRecorder(pendulums(), path, size=SIZE, clip_length=2)
    assert_plays(path, run(recorded, 5)[:3])
    assert not description(path)["broken"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("trigger", "name"), [(None, "run.gif"), (lambda step: step == 0, "run-step-0.gif")])
def test_a_refused_step_leaves_the_clip_whole(tmp_path, trigger, name):
    with VideoRecorder(pendulums(), tmp_path / "run.gif", size=SIZE, step_trigger=trigger) as recorded:
        with pytest.raises(gymnasium.error.ResetNeeded):
            push(recorded)
        pictures = run(recorded, 0)
        with pytest.raises(ValueError, match="actions"):
            recorded.step(np.full((3, 1), np.nan))
        push(recorded)
    assert_plays(tmp_path / name, [*pictures, picture(recorded)])


@every_format
def test_an_empty_clip_leaves_only_its_description(tmp_path, suffix):
    path = tmp_path / f"run{suffix}"
    VideoRecorder(pendulums(), path).close()
    assert not path.exists()
    assert description(path).items() >= {"frames": 0, "empty": True, "broken": False}.items()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=[".mp4", ".gif", ".cast"])
def old_video(request, tmp_path):
    path = tmp_path / f"run-step-0{request.param}"
    with VideoRecorder(pendulums(), path, size=SIZE) as recorded:
        run(recorded, 5)
    return path


def test_an_old_video_and_its_description_outlive_a_clip_with_no_frame(old_video, tmp_path, monkeypatch):
    before = contents(tmp_path)
    recorded = VideoRecorder(pendulums(), old_video)
    assert contents(tmp_path) == before
    recorded.close()
    recorded = VideoRecorder(pendulums(), old_video.with_stem("run"), step_trigger=lambda step: True)
    with pytest.raises(gymnasium.error.ResetNeeded), recorded:
        push(recorded)
    monkeypatch.setattr(ENCODERS[old_video.suffix], "write", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="was not written"), VideoRecorder(pendulums(), old_video) as recorded:
        run(recorded, 2)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("steps", [0, 3])
def test_an_old_video_gives_way_only_to_one_that_plays(old_video, tmp_path, steps):
    link = old_video.with_stem("latest")
    link.symlink_to(old_video)
    old_video.chmod(0o600)
    with old_video.open("rb") as reader, VideoRecorder(pendulums(), link, size=SIZE) as recorded:
        old_bytes, pictures = old_video.read_bytes(), run(recorded, 0)
        for _ in range(steps):
            assert decode(old_video)
            push(recorded)
            pictures.append(picture(recorded))
        assert reader.read() == old_bytes
    assert_plays(old_video, pictures)
    assert (description(link)["frames"], old_video.stat().st_mode & 0o777) == (steps + 1, 0o600)
    assert len(os.listdir(tmp_path)) == 4


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"path": "run.avi"}, ValueError, r"\.mp4, \.gif, \.cast"),
        ({"path": "missing/run.mp4"}, FileNotFoundError, "folder does not exist"),
        ({"path": "folder.mp4"}, FileExistsError, "not a regular file"),
        ({"path": "new.mp4/"}, IsADirectoryError, "names a folder"),
        ({"path": "n" * 300 + ".mp4"}, OSError, "too long"),
        ({"path": None}, TypeError, "path"),
        ({"envs": "CartPole-v1"}, TypeError, "vector env"),
        ({"env_ids": [3]}, ValueError, "there are 3 envs"),
        ({"env_ids": []}, ValueError, "empty"),
        ({"size": (5000, 5000)}, ValueError, "10002 by 10002"),
        ({"size": (0, 5)}, ValueError, "height"),
        ({"fps": 0}, ValueError, "fps"),
        ({"fps": np.nan}, ValueError, "fps"),
        ({"fps": 60, "path": "run.gif"}, ValueError, "to 50"),
        ({"step_trigger": 100}, TypeError, "step_trigger"),
        ({"clip_length": 0}, ValueError, "clip_length"),
    ],
)
def test_bad_arguments_fail_at_construction_and_change_nothing(tmp_path, monkeypatch, keywords, error, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.mp4").mkdir()
    envs = pendulums()
    with pytest.raises(error, match=words):
        VideoRecorder(**{"envs": envs, "path": "run.mp4", **keywords})
    gc.collect(0)
    assert not envs.closed
    assert os.listdir(tmp_path) == ["folder.mp4"]


def test_only_cast_works_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"widestep\[video\]"):
        VideoRecorder(pendulums(), tmp_path / "run.gif", step_trigger=lambda step: False)
    with VideoRecorder(pendulums(), tmp_path / "run.cast", size=SIZE) as recorded:
        pictures = run(recorded, 1)
    assert_plays(tmp_path / "run.cast", pictures)


@every_format
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_frames_play_after_an_exception(tmp_path, suffix, error):
    path = tmp_path / f"run{suffix}"
    recorded = VideoRecorder(pendulums(), path, size=SIZE)
    pictures = run(recorded, 3)
    with pytest.raises(error), recorded:
        raise error
    assert_plays(path, pictures)


def test_a_dropped_recorder_finishes_its_clip(tmp_path):
    path, envs = tmp_path / "run.mp4", pendulums()
    assert_plays(path, run(VideoRecorder(envs, path, size=SIZE), 3))
    assert not envs.closed


def test_a_clip_that_cannot_be_opened_warns_and_the_next_is_recorded(tmp_path):
    (tmp_path / "run-step-0.mp4").mkdir()
    keywords = {"size": SIZE, "step_trigger": lambda step: step % 2 == 0}
    recorded = VideoRecorder(pendulums(), tmp_path / "run.mp4", **keywords)
    with pytest.warns(RuntimeWarning, match="run-step-0.mp4 is broken") as caught, recorded:
        pictures = run(recorded, 4)
    assert len(caught) == 1
    assert description(tmp_path / "run-step-0.mp4").items() >= {"broken": True, "empty": True}.items()
    assert_plays(tmp_path / "run-step-2.mp4", pictures[2:])


THREE_RECORDERS = """
import os, resource, signal, sys, numpy as np, widestep
recorded = envs = widestep.make_vec("Pendulum-v1", 3, dt=0.3)
for suffix in (".mp4", ".gif", ".cast"):
    recorded = widestep.VideoRecorder(recorded, "run" + suffix, size=(48, 64))
def push(steps):
    for _ in range(steps):
        recorded.step(np.full((3, 1), 2.0))
recorded.reset(seed=7)
push(9)
"""


def run_script(folder, ending):
    package_root = os.path.dirname(os.path.dirname(widestep.__file__))
    script = f"import sys; sys.path.insert(0, {package_root!r})\n{THREE_RECORDERS}{ending}"
    return subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("signal.signal(signal.SIGINT, signal.default_int_handler); signal.raise_signal(signal.SIGINT)", -2),
        ("os.kill(os.getpid(), signal.SIGKILL)", -9),
    ],
    ids=["exit", "ctrl-c", "kill"],
)
def test_frames_play_with_no_close(tmp_path, ending, status):
    assert run_script(tmp_path, ending).returncode == status
    pictures, killed = run(pendulums(), 9), status == -signal.SIGKILL
    for suffix in (".mp4", ".gif", ".cast"):
        path = tmp_path / f"run{suffix}"
        assert_plays(path, pictures[:-1] if killed and suffix != ".cast" else pictures)
        assert description(path)["broken"] == killed


def test_a_full_disk_warns_and_the_run_goes_on(tmp_path):
    ending = "resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)); push(300); recorded.close(); print('done')"
    process = run_script(tmp_path, ending)
    assert (process.returncode, process.stdout) == (0, "done\n")
    for suffix in (".mp4", ".gif", ".cast"):
        path = tmp_path / f"run{suffix}"
        assert process.stderr.count(f"{path.name} is broken") == 1
        facts = description(path)
        assert facts["broken"]
        assert 10 <= facts["frames"] < 310
        assert len(decode(path)) >= facts["frames"] - 1


def test_a_forked_child_leaves_the_files_alone(tmp_path):
    ending = "os.fork() or (push(2), sys.exit()); os.wait(); push(3)"
    assert run_script(tmp_path, ending).returncode == 0
    for suffix in (".mp4", ".gif", ".cast"):
        assert_plays(tmp_path / f"run{suffix}", run(pendulums(), 12))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_length(tmp_path):
    ending = """
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()
push(50); before = resident(); push(300); print(resident() - before)
"""
    frame_bytes = 98 * 130 * 3
    assert int(run_script(tmp_path, ending).stdout) < 300 * frame_bytes / 10


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_gymnasiums_own_vector_envs(tmp_path, mode):
    pytest.importorskip("pygame")
    path, envs = tmp_path / "run.gif", gymnasium.make_vec("CartPole-v1", 3, mode, render_mode="rgb_array")
    recorded = VideoRecorder(envs, path, [2, 0], size=(100, 150))
    recorded.reset(seed=3)
    for _ in range(5):
        recorded.step(np.ones(3, int))
    quartered = np.reshape(envs.render(), (3, 100, 4, 150, 4, 3)).mean(axis=(2, 4)).astype(np.uint8)
    recorded.close()
    frames = decode(path)
    assert len(frames) == 6
    assert abs(frames[-1].astype(int) - tile(quartered[[2, 0]])).max() <= 32
    assert description(path).items() >= {"task": "CartPole-v1", "seed": 3, "fps": 50}.items()


def test_gymnasiums_text_frames_go_only_to_a_cast(tmp_path):
    envs = gymnasium.make_vec("FrozenLake-v1", 2, render_mode="ansi")
    with pytest.raises(ValueError, match="must be 'rgb_array'"):
        VideoRecorder(envs, tmp_path / "run.mp4")
    with VideoRecorder(envs, tmp_path / "run.cast") as recorded:
        recorded.reset(seed=0)
        recorded.step(np.ones(2, int))
    assert decode(tmp_path / "run.cast")[1].replace("\r", "").endswith("\n".join(envs.render()))
