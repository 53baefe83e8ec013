"""`Physics` runs many sequences of controls through one model, for planners and for system identification."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.backends import available_backends, choose_backend
from widestep._base.errors import suggestion
from widestep._base.files import require_readable_version
from widestep._base.inputs import boolean, finite_array, real_array, whole_number
from widestep._base.memory import require_memory
from widestep._base.parameters import checked_value
from widestep._base.threads import choose_threads
from widestep._native import physics
from widestep._physics.model import MAX_CONTACTS, MAX_FRAME_SKIP, MjModel, Model
from widestep._physics.packing import engine_address, engine_description, field_number, pack
from widestep._physics.reading import read_model
from widestep._physics.refusals import require_sensors
from widestep._physics.storage import store_model, stored_model

FIELDS = (
    *("time", "qpos", "qvel", "act", "ctrl", "xpos", "xquat", "xmat", "xipos", "site_xpos", "site_xmat", "geom_xpos"),
    *("subtree_com", "cinert", "cvel", "cfrc_ext", "actuator_force", "qfrc_actuator", "sensordata"),
)
_FORMAT_VERSION = 1


class Physics:
    """A MuJoCo model on widestep's 3D engine, which steps many states at once on SIMD lanes and threads.

    The result is the one that MuJoCo gives when its solver has converged, whatever solver and number of iterations the
    model names. MuJoCo only reads the model, so this needs the `mujoco` extra. Several threads may use one `Physics`.

    Args:
        model: A `mujoco.MjModel`, which is copied, or the path of its file.
        exact: Whether to compute in float64, which is about ten times slower than float32.
        num_threads: The most threads to use. By default, it may use every core that the process may.
        backend: One of `available_backends()`. By default it is the best, and all give the same bits.

    Raises:
        ImportError: If MuJoCo is not installed.
        NotImplementedError: If the model has features that the engine lacks. The message lists them all.
        ValueError: If MuJoCo cannot read the file, the model is beyond the engine's limits, or it has an invalid value
            such as NaN or a negative mass.
        FileNotFoundError: If there is no such file.

    Examples:
        >>> import mujoco, numpy as np, widestep
        >>> xml = '<mujoco><worldbody><body><freejoint/><geom size="0.1"/></body></worldbody></mujoco>'
        >>> model = mujoco.MjModel.from_xml_string(xml)
        >>> result = widestep.Physics(model).rollout(model.qpos0, np.zeros(6), np.zeros((500, 2, 0)), gravity=[1, 2])
        >>> result["qpos"][-1, :, 2].round(2).tolist()
        [-0.5, -1.0]
    """

    def __init__(
        self,
        model: "MjModel | str | os.PathLike[str]",
        *,
        exact: bool = False,
        num_threads: int | None = None,
        backend: str | None = None,
    ) -> None:
        self._use(read_model(model, "Physics"), boolean(exact, "exact"), num_threads, backend)

    def _use(self, model: Model, exact: bool, num_threads: int | None, backend: str | None) -> None:
        self._arguments = model, exact, num_threads, backend
        self._model, self._dtype = model, np.dtype(np.float64 if exact else np.float32)
        self._threads, self._engine = choose_threads(num_threads), engine_address(choose_backend(backend), exact)
        self._packed, self._step_cost = pack(model.tables, exact), model.step_cost(exact)
        self._parameters = {entry.name: entry for entry in model.parameters()}
        self._defaults = np.array([[entry.default for entry in self._parameters.values()]], self._dtype)
        self._workspaces: list[np.ndarray] = []  # Each call takes one from here, or makes one, and puts it back.

    def __getstate__(self) -> dict[str, Any]:
        model, exact, num_threads, backend = self._arguments
        options = {"exact": exact, "num_threads": num_threads, "backend": backend}
        return {"format_version": _FORMAT_VERSION, "model": store_model(model), **options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_readable_version("pickled Physics", state["format_version"], _FORMAT_VERSION)
        backend = state["backend"] if state["backend"] in available_backends() else None
        self._use(stored_model(state["model"]), state["exact"], state["num_threads"], backend)

    def rollout(
        self,
        qpos: ArrayLike,
        qvel: ArrayLike,
        ctrl: ArrayLike,
        *,
        frame_skip: int = 1,
        record: Iterable[str] = ("qpos", "qvel"),
        act: ArrayLike | None = None,
        **parameters: ArrayLike,
    ) -> dict[str, np.ndarray]:
        """Run N sequences of T controls, each from its own start or all from the same one.

        Args:
            qpos: The positions at the start, of shape (N, nq), or (nq,) for all the sequences.
            qvel: The velocities at the start, of shape (N, nv) or (nv,).
            ctrl: The controls, of shape (T, N, nu).
            frame_skip: The physics steps for which each control is held, from 1 to 1,000.
            record: The names of the fields of `MjData` to return. Only these are computed.
            act: The actuators' activations at the start. It has shape (N, na) or (na,), and is 0 by default.
            **parameters: Physics parameters such as `gravity` or `friction_scale`, each a number or an (N,) array.

        Returns:
            A dict with an array for each recorded field, whose shape is (T, N) followed by the field's own. It holds
            the field after each control step, as `mj_step` and then `mj_rnePostConstraint` leave it, in float32 or with
            `exact=True` in float64. The entry "diverged" is (N,) bools. A sequence that diverges holds NaN from that
            step on, and the others run on.

        Raises:
            ValueError: If an array has the wrong shape or is not finite, a parameter is out of its range, or a field
                is unknown.
            TypeError: If a parameter is unknown.
            NotImplementedError: If "sensordata" is recorded and the model has a sensor that the engine lacks.
            MemoryError: If the result could not fit in memory.
        """
        model, names = self._model, self._checked_fields(record)
        frame_skip = whole_number(frame_skip, "frame_skip", 1, MAX_FRAME_SKIP)
        shape = real_array(ctrl, "ctrl").shape
        if len(shape) != 3 or shape[2] != model.nu:
            raise ValueError(f"ctrl has shape {shape}, but must have (steps, sequences, {model.nu})")
        steps, count = shape[:2]
        shapes = model.field_shapes
        numbers = steps * count * sum(math.prod(shapes[name]) for name in names) + count * (model.nq + model.nv)
        require_memory(numbers * self._dtype.itemsize, f"{steps} steps of {count} sequences")
        controls = finite_array(ctrl, "ctrl", self._dtype, copy=False)
        starts = self._start(qpos, "qpos", count, model.nq), self._start(qvel, "qvel", count, model.nv)
        activations = self._start(np.zeros(model.na) if act is None else act, "act", count, model.na)
        values = self._parameter_values(parameters, count)

        result = {name: np.empty((steps, count, *shapes[name]), self._dtype) for name in names}
        computed = {
            field_number(name): result[name].reshape(steps, count, math.prod(shapes[name]))
            for name in names
            if name in engine_description()["fields"]
        }
        good_steps, failures = self._run(*starts, activations, controls, values, computed, frame_skip=frame_skip)
        if "time" in result:
            result["time"][:] = np.arange(1, steps + 1)[:, None] * (frame_skip * model.timestep)
        if "ctrl" in result:
            result["ctrl"][:] = controls
        if failures.any():
            _blank_failures(result, good_steps, failures)
        return result | {"diverged": failures != 0}

    def _run(self, *arrays: Any, frame_skip: int) -> tuple[np.ndarray, np.ndarray]:
        try:
            workspaces = self._workspaces.pop()
        except IndexError:
            workspaces = physics.new_workspaces(self._engine, self._packed, self._threads)
        outcome = physics.rollout(
            self._engine, self._packed, workspaces, *arrays, frame_skip=frame_skip, step_cost=self._step_cost
        )
        self._workspaces.append(workspaces)
        return outcome

    def _checked_fields(self, record: Iterable[str]) -> list[str]:
        names = [record] if isinstance(record, str) else list(record)
        for name in names:
            if name not in FIELDS and name != "diverged":
                raise ValueError(f"there is no field {name!r} to record; {suggestion(name, FIELDS)}")
        if "sensordata" in names:
            require_sensors(self._model)
        return [name for name in dict.fromkeys(names) if name in FIELDS]

    def _start(self, values: ArrayLike, name: str, count: int, size: int) -> np.ndarray:
        array = finite_array(values, name, self._dtype, shapes=[(count, size), (size,)], copy=False)
        return np.ascontiguousarray(np.broadcast_to(array, (count, size)))

    def _parameter_values(self, given: Mapping[str, ArrayLike], count: int) -> np.ndarray:
        """Return a row of all the parameters for each sequence, or one row if they all share it."""
        checked = {}
        for name, value in given.items():
            if name in ("mocap_pos", "mocap_quat", "qfrc_applied", "xfrc_applied"):
                raise TypeError(f"rollout cannot set {name}: only the functions of a Task with a model can")
            if name not in self._parameters:
                raise TypeError(f"the model has no parameter {name!r}; {suggestion(name, self._parameters)}")
            checked[list(self._parameters).index(name)] = checked_value(self._parameters[name], value, count)
        values = self._defaults.repeat(count if any(map(np.ndim, checked.values())) else 1, axis=0)
        for column, value in checked.items():
            values[:, column] = value
        return values


def _blank_failures(result: Mapping[str, np.ndarray], good_steps: np.ndarray, failures: np.ndarray) -> None:
    """Write NaN over each failed sequence from its failure on, and warn of any that had too many contacts."""
    for values in result.values():
        values[np.arange(len(values))[:, None] >= good_steps] = np.nan
    if len(crowded := np.flatnonzero(failures == physics.FAILURE_TOO_MANY_CONTACTS)):
        warnings.warn(
            f"sequence {crowded[0]} had more than {MAX_CONTACTS} contacts between moving bodies, which is the limit, "
            f"so it was stopped and counts as diverged ({len(crowded)} of {len(failures)} sequences were)",
            RuntimeWarning,
            stacklevel=3,
        )
