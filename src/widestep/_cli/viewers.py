"""Shows a running policy live for `widestep play`, in the terminal or in a window."""

import io
import os
import shutil
import sys
import time
from collections.abc import Iterator

import numpy as np

from widestep._base import windows
from widestep._base.displays import require_display
from widestep._base.errors import import_extra
from widestep._env.text_frames import as_text
from widestep._env.vector import VectorEnv, batch_behind
from widestep._rollouts.collector import Collector
from widestep._user.robots.robot_task import RobotTask
from widestep._video.camera import Camera
from widestep._video.encoders import CastEncoder, Encoder

_HIDE_CURSOR, _CLEAR, _HOME, _RESTORE = "\x1b[?25l", "\x1b[2J", "\x1b[H", "\x1b[0m\x1b[?25h"

Size = tuple[int, int]  # This is (height, width) in pixels.


def _camera(envs: VectorEnv, size: Size | None, max_size: Size) -> Camera:
    """Return a camera that tiles all the envs. Unless `size` is given, it shrinks the tiles to fit into `max_size`."""

    class Screen(CastEncoder):  # A camera reads its maximum picture size from an encoder class.
        SCREEN_SIZE = max_size

    return Camera(envs, np.arange(envs.num_envs), size, Screen)


def _moments(collector: Collector, steps: int, fps: float | None) -> Iterator[None]:
    """Step the envs, and yield at the start and after each step, at no more than `fps` times a second."""
    for step in range(steps + 1):
        start = time.monotonic()
        if step:
            collector.collect(1)
        yield
        if fps:
            time.sleep(max(0.0, start + 1 / fps - time.monotonic()))


def _frames(camera: Camera, collector: Collector, steps: int, fps: float | None) -> Iterator[np.ndarray]:
    return (np.asarray(camera.picture()) for _ in _moments(collector, steps, fps))


def show_in_terminal(envs: VectorEnv, collector: Collector, steps: int, size: Size | None) -> None:
    """Run the collector's policy, and draw the envs as coloured text.

    If stdout is a file or a pipe, the frames follow one another with no pause and no cursor movement.
    """
    columns, lines = shutil.get_terminal_size()
    # A line of text is two pixels high. Two lines are left free for the report and the shell's prompt.
    camera = _camera(envs, size, (2 * (lines - 2), columns))
    live = sys.stdout.isatty()
    if not live and isinstance(sys.stdout, io.TextIOWrapper):
        # Windows encodes a redirected stream in a code page, which may lack the block characters.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        if live:
            windows.allow_escape_codes(sys.stdout.fileno())
            print(_HIDE_CURSOR + _CLEAR, end="")
        for frame in _frames(camera, collector, steps, envs.metadata["render_fps"] if live else None):
            text = as_text(frame)
            print(_HOME + text if live else text + "\n", flush=True)
    finally:
        if live:
            print(_RESTORE, end="", flush=True)


def show_in_window(envs: VectorEnv, collector: Collector, steps: int, size: Size | None) -> None:
    """Run the collector's policy, and draw the envs in a pygame window until the steps end or it is closed."""
    if isinstance(task := batch_behind(envs).task, RobotTask) and task.on_mujoco:
        return _show_in_mujoco(envs, task, collector, steps, size)
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = import_extra("pygame", "video", "--window")
    camera = _camera(envs, size, Encoder.SCREEN_SIZE)
    # Left to itself, SDL would silently fall back to a driver that shows nothing.
    if not os.environ.get("SDL_VIDEODRIVER") and (servers := require_display()):
        os.environ["SDL_VIDEODRIVER"] = ",".join(servers)
    try:
        pygame.display.init()
        pygame.display.set_caption(batch_behind(envs).task.id)
        window = pygame.display.set_mode(np.shape(camera.picture())[1::-1])
        for frame in _frames(camera, collector, steps, envs.metadata["render_fps"]):
            pygame.surfarray.blit_array(window, frame.swapaxes(0, 1))
            pygame.display.flip()
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
    except pygame.error as error:
        raise OSError(f"cannot open a window: {error}") from None
    finally:
        pygame.quit()


def _show_in_mujoco(envs: VectorEnv, task: RobotTask, collector: Collector, steps: int, size: Size | None) -> None:
    if envs.num_envs > 1 or size:
        raise ValueError("MuJoCo's viewer shows one env in a window of its own size, so it takes no --envs or --size")
    with task.pictures.viewer() as show:
        for _ in _moments(collector, steps, envs.metadata["render_fps"]):
            if not show(envs.get_state()[0]):
                return
