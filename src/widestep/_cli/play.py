"""Watch a policy, or random actions: in the terminal, in a window or as a video."""

import argparse
import io
import os
import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from widestep._base import windows
from widestep._base.errors import import_extra
from widestep._base.files import kind_of, load
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.text_frames import as_text
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.algorithms.ppo import PPO, wrappers_before_policy
from widestep._learn.targets import make_limited, step_limit
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.collector import Collector
from widestep._rollouts.python_policies import require_policy
from widestep._video.camera import Camera, require_room
from widestep._video.encoders import CastEncoder, Encoder
from widestep._video.recorder import VideoRecorder, checked_video_path

ENVS = 16
_TERMINAL_ENVS = 1  # more are specks in 24 lines
_LINUX_DISPLAYS = {"x11": "DISPLAY", "wayland": "WAYLAND_DISPLAY"}
_HIDE_CURSOR, _CLEAR, _HOME, _RESTORE = "\x1b[?25l", "\x1b[2J", "\x1b[H", "\x1b[0m\x1b[?25h"

Size = tuple[int, int]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=TASK_HELP)
    parser.add_argument("--policy", type=Path, metavar="policy.npz", help="a policy or agent (default: random)")
    parser.add_argument("--config", type=Path, metavar="FILE.yaml", help="parameters, as in their last lessons")
    parser.add_argument(
        "--envs",
        type=at_least(1),
        metavar="N",
        help=f"envs to show (default: {ENVS}; {_TERMINAL_ENVS} in the terminal)",
    )
    parser.add_argument("--steps", type=at_least(1), metavar="N", help="steps to play (default: the task's limit)")
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="decides the episodes (default: 0)")
    parser.add_argument(
        "--size", type=at_least(1), nargs=2, metavar=("HEIGHT", "WIDTH"), help="pixels for each env (default: to fit)"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--video", type=output_path, metavar="out.mp4", help="write a .mp4, .gif or .cast file")
    where.add_argument("--window", action="store_true", help="open a window")


def run(arguments: argparse.Namespace) -> None:
    count = arguments.envs or (ENVS if arguments.video or arguments.window else _TERMINAL_ENVS)
    require_room(count, arguments.size and tuple(arguments.size))  # before the envs take their time and memory
    if arguments.video:
        checked_video_path(arguments.video)
    params = None if arguments.config is None else last_params(Curriculum.from_yaml(arguments.config))
    envs = make_limited(task_id(arguments.task), count, params=params)
    policy = None if arguments.policy is None else _load_policy(arguments.policy, envs)
    if arguments.video:
        record(envs, policy, arguments.video, seed=arguments.seed, steps=arguments.steps, size=arguments.size)
        return
    collector = Collector(envs, policy, seed=arguments.seed)
    show = _show_in_window if arguments.window else _show_in_terminal
    show(envs, collector, arguments.steps or step_limit(batch_behind(envs).task.id), arguments.size)
    _report(collector)


def record(
    envs: VectorEnv,
    policy: MLPPolicy | None,
    path: Path,
    *,
    seed: int,
    steps: int | None = None,
    size: Size | None = None,
) -> None:
    """Write a video of all the envs, by default as long as their step limit."""
    steps = steps or step_limit(batch_behind(envs).task.id)
    with warnings.catch_warnings():
        # The recorder only warns of a failure, so that training can go on. Here the video is the whole purpose.
        warnings.filterwarnings("error", category=RuntimeWarning, module=r"widestep\._video\.clip")
        try:
            with VideoRecorder(envs, path, range(envs.num_envs), size=size) as recorded:
                collector = Collector(recorded, policy, seed=seed)
                for _ in range(steps):
                    collector.collect(1)
        except RuntimeWarning as failure:
            raise OSError(failure) from None
    print(f"Saved the video to {path}.")


def _load_policy(path: Path, envs: VectorEnv) -> MLPPolicy:
    policy = load(path)
    if isinstance(policy, PPO):
        if wrappers := wrappers_before_policy(policy):
            raise ValueError(f"the agent in {path} learned under {wrappers[0]}, so it can be played only from Python")
        policy = policy.policy()
    if not isinstance(policy, MLPPolicy):
        raise ValueError(f"{path} holds a {kind_of(policy)}, not a policy")
    try:
        require_policy(envs, policy)
    except ValueError as error:
        raise ValueError(f"{path} does not fit {batch_behind(envs).task.id}: {error}") from None
    return policy


def _camera(envs: VectorEnv, size: Size | None, room: Size) -> Camera:
    class Screen(CastEncoder):  # a camera fits its pictures to an encoder's room
        ROOM = room

    return Camera(envs, np.arange(envs.num_envs), size, Screen)


def _pictures(camera: Camera, collector: Collector, steps: int, fps: float | None) -> Iterator[np.ndarray]:
    """The start and the state after each step, no faster than `fps`."""
    for step in range(steps + 1):
        start = time.monotonic()
        if step:
            collector.collect(1)
        yield np.asarray(camera.picture())
        if fps:
            time.sleep(max(0.0, start + 1 / fps - time.monotonic()))


def _show_in_terminal(envs: VectorEnv, collector: Collector, steps: int, size: Size | None) -> None:
    """Into a file or a pipe, frames follow one another at once, with no cursor movement."""
    columns, lines = shutil.get_terminal_size()
    camera = _camera(envs, size, (2 * (lines - 2), columns))  # two pixels a line, and room for the report and a prompt
    live = sys.stdout.isatty()
    if not live and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows gives a file a code page, which may lack the blocks
    try:
        if live:
            windows.allow_escape_codes(sys.stdout.fileno())
            print(_HIDE_CURSOR + _CLEAR, end="")
        for picture in _pictures(camera, collector, steps, envs.metadata["render_fps"] if live else None):
            text = as_text(picture)
            print(_HOME + text if live else text + "\n", flush=True)
    finally:
        if live:
            print(_RESTORE, end="", flush=True)


def _show_in_window(envs: VectorEnv, collector: Collector, steps: int, size: Size | None) -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = import_extra("pygame", "video", "--window")
    camera = _camera(envs, size, Encoder.ROOM)
    if sys.platform == "linux":  # or SDL would fall back without a word to a driver that shows nothing
        drivers = [name for name, variable in _LINUX_DISPLAYS.items() if os.environ.get(variable)]
        if not os.environ.setdefault("SDL_VIDEODRIVER", ",".join(drivers)):
            raise OSError("cannot open a window: neither DISPLAY nor WAYLAND_DISPLAY is set")
    try:
        pygame.display.init()
        pygame.display.set_caption(batch_behind(envs).task.id)
        window = pygame.display.set_mode(np.shape(camera.picture())[1::-1])
        for picture in _pictures(camera, collector, steps, envs.metadata["render_fps"]):
            pygame.surfarray.blit_array(window, picture.swapaxes(0, 1))
            pygame.display.flip()
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
    except pygame.error as error:
        raise OSError(f"cannot open a window: {error}") from None
    finally:
        pygame.quit()


def _report(collector: Collector) -> None:
    summary = collector.stats.summary()
    if summary["episodes"]:
        print(f"Mean return: {summary['return_mean']:.1f} (episodes ended: {summary['episodes']})")
