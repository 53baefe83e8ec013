"""Shows the envs of a robot with MuJoCo's own renderer or viewer."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from widestep._base.displays import require_display
from widestep._physics.reading import import_mujoco
from widestep._user.api.robot import Robot

_POSE_FIELDS = "qpos", "mocap_pos", "mocap_quat"


@contextlib.contextmanager
def _explaining_opengl_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", module="glfw")  # It only warns when it finds no display.
            yield
    except Exception as error:  # Each of MuJoCo's three OpenGL backends has errors of its own.
        raise OSError(
            f"MuJoCo cannot render here ({error}). Without a display, set MUJOCO_GL=egl or MUJOCO_GL=osmesa"
        ) from None


class MujocoPictures:
    """Poses a copy of the model as one env after another, under a camera that follows the robot."""

    def __init__(self, robot: Robot) -> None:
        self._mujoco, self._options = import_mujoco('physics="mujoco"'), robot.model.tables["options"]
        self._model: Any = copy.copy(robot.mujoco_model)
        self._data = self._mujoco.MjData(self._model)
        self._renderer: Any = None
        self._outer_context: Any = None

    def _pose(self, state: np.ndarray) -> None:
        for name in _POSE_FIELDS:
            setattr(self._data, name, state[name])
        self._mujoco.mj_fwdKinematics(self._model, self._data)

    def _aim(self, camera: Any) -> Any:
        camera.type = self._mujoco.mjtCamera.mjCAMERA_TRACKING
        camera.trackbodyid = np.ravel(self._options["followed_body"])[0]
        camera.distance, camera.azimuth, camera.elevation = 2.5 * np.ravel(self._options["picture_reach"])[0], 115, -20
        return camera

    def paint(self, states: np.ndarray, images: np.ndarray) -> None:
        """Render each state into its (height, width, 3) image."""
        with self._borrowed_thread():
            renderer, camera = self._renderer_of_size(*images.shape[1:3]), self._aim(self._mujoco.MjvCamera())
            for state, image in zip(states, images, strict=True):
                self._pose(state)
                renderer.update_scene(self._data, camera)
                renderer.render(out=image)

    def _borrowed_thread(self) -> contextlib.AbstractContextManager[None]:
        """Return a context manager that leaves the thread with the OpenGL context that it had.

        A Renderer leaves its own context current, and no other thread could then use it or free it.
        """
        if self._outer_context is None:
            with _explaining_opengl_errors():
                # Without this default, the destructor of a context that could not be made prints an AttributeError.
                self._outer_context = type("GLContext", (self._mujoco.GLContext,), {"_context": None})(1, 1)
        return self._outer_context.as_current()

    def _renderer_of_size(self, height: int, width: int) -> Any:
        if self._renderer and (self._renderer.height, self._renderer.width) == (height, width):
            return self._renderer
        if self._renderer:
            self._renderer.close()
        self._renderer, buffer = None, self._model.vis.global_
        buffer.offheight, buffer.offwidth = height, width
        with _explaining_opengl_errors():
            self._renderer = self._mujoco.Renderer(self._model, height, width)
        return self._renderer

    @contextlib.contextmanager
    def viewer(self) -> Iterator[Callable[[np.ndarray], bool]]:
        """Open MuJoCo's window. Yield a function that shows a state in it, and says whether it is still open."""
        require_display()
        import mujoco.viewer

        with mujoco.viewer.launch_passive(self._model, self._data, show_left_ui=False, show_right_ui=False) as window:
            with window.lock():
                self._aim(window.cam)

            def show(state: np.ndarray) -> bool:
                with window.lock():
                    self._pose(state)
                window.sync()
                return window.is_running()

            yield show
