"""Tests the shapes that tasks draw, the pixels that the rasteriser makes of them, and text frames."""

import re
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import widestep
from widestep._video.tiles import tile

TASKS = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
RECTANGLE, ELLIPSE, CAPSULE, TRIANGLE, WAVE = range(5)
BACKGROUND = 250
ORANGE, BLUE = (0xF2, 0x76, 0x2E), (0x2B, 0x6C, 0xD4)


def started(task="CartPole-v1", num_envs=4, **keywords):
    envs = widestep.make_vec(task, num_envs, **keywords)
    envs.reset(seed=0)
    return envs


def random_actions(envs, steps):
    envs.action_space.seed(0)
    return np.array([envs.action_space.sample() for _ in range(steps)])


def contains(shape, x, y):
    """Return which points lie inside the shape, by the definitions in docs/guides/drawing.md."""
    kind, centre_x, centre_y, angle, width, height = shape[:6]
    turned = (x - centre_x + 1j * (y - centre_y)) * np.exp(-1j * angle)
    u, v = turned.real, turned.imag
    if kind == RECTANGLE:
        return (abs(u) < width / 2) & (abs(v) < height / 2)
    if kind == ELLIPSE:
        return np.hypot(u / width, v / height) < 0.5
    if kind == CAPSULE:
        along, across = (u, v) if width > height else (v, u)
        reach = abs(width - height) / 2
        return np.hypot(along - along.clip(-reach, reach), across) < min(width, height) / 2
    if kind == TRIANGLE:
        return (v > -height / 2) & (abs(u) < width / 2 * (0.5 - v / height))
    assert kind == WAVE
    return v < height / 2 * np.sin(2 * np.pi * u / width)


def supersampled(shapes, size, samples=16):
    """Return a reference image of the shapes, made by testing many points within each pixel."""
    height, width = size
    x = ((np.arange(width * samples) + 0.5) / samples - width / 2) * 2 / min(size)
    y = (height / 2 - (np.arange(height * samples) + 0.5) / samples) * 2 / min(size)
    image = np.full((height, width, 3), float(BACKGROUND))
    for shape in np.asarray(shapes, float):
        covered = contains(shape, x, y[:, None]).reshape(height, samples, width, samples, 1).mean(axis=(1, 3))
        image += covered * (255 * shape[6:] - image)
    return image


def assert_shows(image, shapes):
    """Assert that the image matches the reference: exactly away from edges, and closely along them.

    The rasteriser estimates a pixel's coverage from its distance to an edge, which is close except at sharp corners.
    """
    expected = supersampled(shapes, image.shape[:2])
    error = abs(image - expected).max(axis=2)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(expected, ((1,), (1,), (0,)), "edge"), (3, 3), (0, 1))
    near_edge = np.ptp(around, axis=(3, 4)).max(axis=2) > 0.01
    inner = np.s_[1:-1, 1:-1]  # Skip the border, since `expected` cannot show an edge just outside the frame.
    assert error[inner][~near_edge[inner]].max(initial=0) <= 1
    assert error[near_edge].sum() <= 0.02 * 255 * near_edge.sum()
    assert error.max() <= 0.35 * 255


@pytest.mark.parametrize("size", [(84, 84), (49, 65), (101, 47)])
@pytest.mark.parametrize("task", TASKS)
def test_pixels_are_the_objects_supersampled(task, size):
    envs = started(task, 2)
    result = envs.simulate(random_actions(envs, 6), stride=6, record=("objects", "images"), size=size)
    assert result.valid.all()
    for image, shapes in zip(result.images[0], result.objects[0], strict=True):
        assert_shows(image, shapes)


@pytest.fixture(scope="module")
def draw_shape():
    """Provide a function that draws any one shape, through a task whose state is that shape."""
    pytest.importorskip("numba")
    widestep.register(
        widestep.Task(
            "AnyShape-v0",
            state=("kind", "x", "y", "angle", "width", "height"),
            params={},
            reset=lambda p, rng: (0.0, 0.0, 0.0, 0.0, 1.0, 1.0),
            step=lambda state, action, p, rng: (state, 0.0, False),
            observe=lambda state, p: state,
            draw=lambda s, p: ((s[0], s[1], s[2], s[3], s[4], s[5], 0.0, 0.2, 1.0),),
            observation_space=gymnasium.spaces.Box(-np.inf, np.inf, (6,)),
            action_space=gymnasium.spaces.Discrete(2),
            max_episode_steps=10,
        )
    )
    envs = started("AnyShape-v0", 1)

    def draw(shape, size):
        result = envs.simulate([[0]], state=shape, record=("objects", "images"), size=size)
        np.testing.assert_array_equal(result.objects[0, 0], np.float32([[*shape, 0.0, 0.2, 1.0]]))
        return result.images[0, 0], result.objects[0, 0]

    yield draw
    del widestep._tasks.registry._tasks["AnyShape-v0"], gymnasium.registry["widestep/AnyShape-v0"]


@pytest.mark.parametrize("kind", range(5))
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    centre=st.tuples(st.floats(-0.9, 0.9), st.floats(-0.9, 0.9)),
    angle=st.just(0.0) | st.floats(-7, 7),
    sides=st.tuples(st.floats(0.5, 1.5), st.floats(0.5, 1.5)),
    size=st.tuples(st.integers(40, 70), st.integers(40, 70)),
)
def test_every_kind_of_shape_at_any_place_angle_and_size(draw_shape, kind, centre, angle, sides, size):
    shape = (kind, *centre, angle, *sides)
    assert_shows(*draw_shape(shape, size))


def test_a_triangles_sharp_tip(draw_shape):
    assert_shows(*draw_shape((TRIANGLE, 0, 0, 0, 0.5, 1), (40, 41)))


@pytest.mark.parametrize(
    "shape", [(0, 9, 0, 0, 1, 1), (1, 0, 0, 0, 0, 1), (2, 0, 0, 0, 1, -1), (3, 1e30, -1e30, 0, 1, 1)]
)
def test_a_shape_out_of_view_or_of_no_size_paints_nothing(draw_shape, shape):
    assert (draw_shape(shape, (20, 31))[0] == BACKGROUND).all()


@pytest.mark.parametrize("task", TASKS)
def test_every_backend_and_thread_count_paints_the_same_pixels(task):
    def pictures(**keywords):
        envs = started(task, 67, **keywords)
        for actions in random_actions(envs, 5):
            envs.step(actions)
        return envs.render_batch((83, 101))

    expected = pictures(backend="baseline", num_threads=1)
    for backend in widestep.available_backends():
        for threads in (1, 2, 5):
            np.testing.assert_array_equal(pictures(backend=backend, num_threads=threads), expected)


@pytest.mark.parametrize("task", TASKS)
def test_exact_mode_draws_the_same_scene(task):
    fast, exact = started(task), started(task, exact=True)
    exact.set_state(fast.get_state())
    assert abs(fast.render_batch().astype(int) - exact.render_batch()).max() <= 2


@pytest.mark.parametrize("size", [(1, 1), (1, 37), (37, 1), (3, 15), (16, 16), (5, 17), (33, 65)])
@pytest.mark.parametrize("backend", widestep.available_backends())
def test_out_is_filled_whole_and_nothing_around_it(backend, size):
    envs = started("MountainCar-v0", 3, backend=backend)
    buffer = np.full((5, *size, 3), 7, np.uint8)
    out = buffer[1:4]
    assert envs.render_batch(size, out=out) is out
    np.testing.assert_array_equal(out, envs.render_batch(size))
    assert (out != 7).all()
    assert (buffer[[0, 4]] == 7).all()


def test_env_ids_pick_envs_in_any_order_and_drawing_moves_none():
    envs = started("Pendulum-v1", 600, l=np.linspace(0.3, 2, 600))
    state, everything = envs.get_state(), envs.render_batch((20, 20))
    for ids in ([599, 0, 300, 0], range(250, 600, 50), np.array([3], np.uint8)):
        np.testing.assert_array_equal(envs.render_batch((20, 20), ids), everything[list(ids)])
    assert envs.render_batch(env_ids=[]).shape == (0, 84, 84, 3)
    np.testing.assert_array_equal(envs.get_state(), state)


def pixels_of(colour, image):
    """Return the rows and columns of the pixels that have this colour."""
    return np.nonzero((image == colour).all(axis=2))


@pytest.mark.parametrize(
    ("task", "states", "colour", "rightwards"),
    [
        ("CartPole-v1", [[-2, 0, 0, 0], [0, 0, 0, 0], [2, 0, 0, 0]], BLUE, True),
        ("CartPole-v1", [[0, 0, -0.2, 0], [0, 0, 0, 0], [0, 0, 0.2, 0]], ORANGE, True),
        ("Pendulum-v1", [[-1, 0], [0, 0], [1, 0]], BLUE, False),
        ("Acrobot-v1", [[-1, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]], BLUE, True),
        ("Acrobot-v1", [[0, -1, 0, 0], [0, 0, 0, 0], [0, 1, 0, 0]], ORANGE, True),
        ("MountainCar-v0", [[-1.2, 0], [-0.5, 0], [0.5, 0]], BLUE, True),
        ("MountainCarContinuous-v0", [[-1.2, 0], [-0.5, 0], [0.5, 0]], BLUE, True),
    ],
)
def test_pictures_follow_the_state(task, states, colour, rightwards):
    envs = started(task, 3)
    envs.set_state(states)
    moves = np.diff([pixels_of(colour, image)[1].mean() for image in envs.render_batch()])
    assert ((moves if rightwards else -moves) > 2).all()


@pytest.mark.parametrize(
    ("task", "name", "colour"),
    [
        ("CartPole-v1", "length", ORANGE),
        ("Pendulum-v1", "l", ORANGE),
        ("Pendulum-v1", "m", BLUE),
        ("Acrobot-v1", "LINK_LENGTH_1", BLUE),
        ("Acrobot-v1", "LINK_LENGTH_2", ORANGE),
    ],
)
def test_a_larger_part_looks_larger_and_stays_in_view(task, name, colour):
    envs = started(task, 4)
    envs.set_state(np.zeros_like(envs.get_state()))
    envs.set_params(**{name: [0.3, 0.6, 1.5, 4.0]})
    images = envs.render_batch((168, 168))
    assert (np.diff([np.ptp(pixels_of(colour, image)[0]) for image in images]) > 0).all()
    assert not (images[:, [0, -1]] == colour).all(axis=3).any()


def test_the_flag_stands_at_the_goal_and_the_car_shows_between_close_walls():
    left, right = started("MountainCar-v0", 2, goal_position=[0.0, 0.4]).render_batch()
    assert pixels_of(ORANGE, left)[1].mean() + 10 < pixels_of(ORANGE, right)[1].mean()
    for image in started("MountainCar-v0", min_position=-0.6, max_position=-0.4).render_batch():
        assert len(pixels_of(BLUE, image)[0]) > 20


@pytest.mark.parametrize("task", TASKS)
def test_render_gives_frames_of_gymnasiums_size_and_rate(task):
    pytest.importorskip("pygame")
    with gymnasium.make(task, render_mode="rgb_array") as theirs:
        theirs.reset(seed=0)
        shape = theirs.render().shape
    envs = started(task, 2, render_mode="rgb_array")
    assert envs.metadata["render_fps"] == theirs.metadata["render_fps"]
    assert isinstance(envs.render(), tuple)
    np.testing.assert_array_equal(envs.render(), envs.render_batch(shape[:2]), strict=True)


def test_render_without_a_mode_warns():
    with pytest.warns(UserWarning, match="render_mode"):
        assert started().render() is None


def as_a_terminal_shows(text):
    """Decode a text frame back into an image."""
    rows = []
    for line in text.split("\n"):
        assert line.endswith("\x1b[0m")
        cells = []
        for codes, glyphs in re.findall("\x1b\\[38;2;([0-9;]+)m([^\x1b]+)", line):
            numbers = list(map(int, codes.split(";")))
            fore, back = numbers[:3], numbers[5:]
            halves = {" ": (back, back), "█": (fore, fore), "▀": (fore, back), "▄": (back, fore)}
            cells += [halves[glyph] for glyph in glyphs]
        rows += zip(*cells, strict=True)
    return np.array(rows, np.uint8)


@pytest.mark.parametrize("task", TASKS)
def test_text_frames_hold_the_same_picture(task):
    envs = started(task, 3, render_mode="ansi")
    shown = np.array([as_a_terminal_shows(text) for text in envs.render()])
    assert shown.shape[1] == 40
    assert shown.shape[2] <= 80
    np.testing.assert_array_equal(shown, envs.render_batch(shown.shape[1:3]))


@pytest.mark.parametrize(("count", "rows", "columns"), [(1, 1, 1), (2, 1, 2), (3, 2, 2), (5, 2, 3), (16, 4, 4)])
def test_tile_lays_frames_out_row_by_row(count, rows, columns):
    frames = np.random.default_rng(0).integers(0, 100, (count, 5, 7, 3), np.uint8)
    sheet = tile(frames)
    assert sheet.shape == (7 * rows - 2, 9 * columns - 2, 3)
    for index, frame in enumerate(frames):
        np.testing.assert_array_equal(sheet[7 * (index // columns) :, 9 * (index % columns) :][:5, :7], frame)
    assert (sheet < 100).sum() == frames.size


@pytest.mark.filterwarnings("ignore:.*Overwriting existing videos")
def test_gymnasiums_record_video(tmp_path):
    av = pytest.importorskip("av")
    pytest.importorskip("moviepy")
    envs = widestep.make_vec("CartPole-v1", 2, render_mode="rgb_array")
    recorded = gymnasium.wrappers.vector.RecordVideo(envs, str(tmp_path), episode_trigger=lambda episode: True)
    recorded.reset(seed=0)
    for _ in range(3):
        recorded.step(np.ones(2, int))
    expected = envs.render()
    recorded.close()
    with av.open(str(next(tmp_path.glob("*.mp4")))) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert len(frames) == 4
    layout = np.hstack(expected) if frames[-1].shape[0] == 400 else np.vstack(expected)
    assert (abs(frames[-1].astype(int) - layout).max(axis=2) > 100).mean() < 1e-4


def test_gymnasiums_human_rendering(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    pygame = pytest.importorskip("pygame")
    pytest.importorskip("cv2")
    envs = widestep.make_vec("CartPole-v1", 4, render_mode="rgb_array")
    shown = gymnasium.wrappers.vector.HumanRendering(envs)
    shown.reset(seed=0)
    shown.step(np.ones(4, int))
    window = pygame.surfarray.array3d(shown.window).swapaxes(0, 1)
    halved = np.reshape(envs.render()[0], (200, 2, 300, 2, 3)).mean(axis=(1, 3))
    shown.close()
    assert abs(window[:200, :300] - halved).max() <= 1


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"size": (10**6, 10**6)}, MemoryError, r"4 frames of 1000000 by 1000000 would need 10\.91 TiB"),
        ({"size": (1, 40000)}, ValueError, "at most 32768"),
        ({"size": (0, 84)}, ValueError, "height is 0"),
        ({"size": (84, 8.5)}, TypeError, "width must be an integer"),
        ({"size": 84}, TypeError, r"\(height, width\)"),
        ({"env_ids": [0, 4]}, ValueError, r"env_ids\[1\] is 4, but there are 4 envs"),
        ({"env_ids": [-1]}, ValueError, r"env_ids\[0\] is -1"),
        ({"env_ids": [0.5]}, TypeError, "integers"),
        ({"env_ids": [True] * 4}, TypeError, "integers"),
        ({"env_ids": 1}, TypeError, "list of integers"),
        ({"env_ids": range(10**15)}, ValueError, r"env_ids\[4\] is 4"),
        ({"out": np.zeros((3, 84, 84, 3), np.uint8)}, ValueError, r"shape \(4, 84, 84, 3\)"),
        ({"out": np.zeros((4, 84, 84, 3), np.float32)}, ValueError, "must be uint8"),
        ({"out": np.zeros((8, 84, 84, 3), np.uint8)[::2]}, ValueError, "C-contiguous"),
        ({"out": np.frombuffer(bytes(4 * 84 * 84 * 3), np.uint8).reshape(4, 84, 84, 3)}, ValueError, "writable"),
        ({"out": []}, TypeError, "NumPy array"),
    ],
)
def test_render_batch_refuses(keywords, error, words):
    with pytest.raises(error, match=words):
        started().render_batch(**keywords)


def test_drawing_needs_a_reset_and_a_known_mode():
    with pytest.raises(gymnasium.error.ResetNeeded):
        widestep.make_vec("CartPole-v1").render_batch()
    with pytest.raises(ValueError, match="HumanRendering"):
        widestep.make_vec("CartPole-v1", render_mode="human")


def test_simulate_refuses_images_larger_than_memory():
    with pytest.raises(MemoryError, match="TiB"):
        started().simulate(np.zeros((10_000, 4), int), record=("images",), size=(10_000, 10_000))


@pytest.mark.parametrize("stride", [1, 3, 40])
@pytest.mark.parametrize(("task", "exact"), [*((task, False) for task in TASKS), ("CartPole-v1", True)])
def test_simulate_records_what_a_loop_of_steps_shows(task, exact, stride):
    envs = started(task, 19, exact=exact, max_episode_steps=22)
    actions, size = random_actions(envs, 29), (21, 34)
    keywords = {"stride": stride, "record": ("objects", "images"), "size": size}
    result = envs.simulate(actions, **keywords)
    result.objects[...], result.images[...] = 9, 9  # This shows that the call itself writes the zeros.
    envs.simulate(actions, out=result, **keywords)

    running, valid, objects, images = np.ones(19, bool), [], [], []
    for action in actions:
        objects.append(envs.simulate(action[None], record=("objects",)).objects[0] * running[:, None, None])
        _, _, terminated, truncated, _ = envs.step(action)
        images.append(envs.render_batch(size) * running[:, None, None, None])
        valid.append(running)
        running = running & ~terminated & ~truncated
    assert not valid[-1].any()
    for recorded, looped in ((result.valid, valid), (result.objects, objects), (result.images, images)):
        np.testing.assert_array_equal(recorded, np.array(looped)[stride - 1 :: stride], strict=True)


INTERRUPTED_RENDER = """
import os, signal, threading, numpy as np, widestep
envs = widestep.make_vec("MountainCar-v0", 400, num_threads={threads})
envs.reset(seed=0)
before = envs.render_batch(env_ids=[0])
out = np.zeros((400, 1000, 1000, 3), np.uint8)  # Only the pages that get painted take memory.

def interrupt_once_under_way():
    while not out[0, 0, 0, 0]:
        pass
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt_once_under_way, daemon=True).start()
try:
    envs.render_batch((1000, 1000), out=out)
except KeyboardInterrupt:
    print(np.count_nonzero(out[:, 0, 0, 0]), (envs.render_batch(env_ids=[0]) == before).all())
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_render(threads):
    script = INTERRUPTED_RENDER.format(threads=threads)
    painted, still_works = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split()
    assert 0 < int(painted) < 400
    assert still_works == "True"
