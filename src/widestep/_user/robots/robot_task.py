"""Builds the task table of a user's robot, from its compiled functions and the physics of the 3D engine."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from widestep._native import physics
from widestep._native.engine import Engine
from widestep._native.task_table import TaskTable
from widestep._physics.model import Model
from widestep._physics.packing import engine_functions, field_number, pack
from widestep._physics.storage import are_same_models
from widestep._tasks.definition import Definition, Keyword
from widestep._tasks.engine_tasks import failure_warning, table_sizes
from widestep._tasks.fields import Fields
from widestep._tasks.mujoco_env import FRAME_SIZE, constant
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.specification import tuned
from widestep._user.api.robot import WRITABLE_FIELDS, physics_dtypes
from widestep._user.api.task import Task, robot_of, with_robot
from widestep._user.robots.mujoco_pictures import MujocoPictures
from widestep._user.robots.on_mujoco import MujocoFunctions, unusable_state_error
from widestep._user.user_task import UserTask

PHYSICS_CHOICES = "widestep", "mujoco"


def _checked_physics(given: object, name: str) -> str:
    if not (isinstance(given, str) and given in PHYSICS_CHOICES):
        raise ValueError(f"{name} is {given!r}, but must be 'widestep' or 'mujoco'")
    return given


_PHYSICS = Keyword("physics", "widestep", _checked_physics, "'mujoco' runs the task in plain Python on MuJoCo itself")


class RobotTask(UserTask):
    """A user's task that has a model. A variant may also have other physics, or the model from a stored file."""

    # These were tuned for a quadruped that follows a commanded speed.
    training = tuned(
        "ppo", 6_000_000, width=64, activation="elu", num_envs=512, n_steps=24,
        batch_size=1024, n_epochs=3, learning_rate=1.5e-3, gamma=0.97, gae_lambda=0.9,
    )  # fmt: skip

    def __init__(
        self,
        task: Task,
        origin: UserTask | None = None,
        replaced_tables: Mapping[str, np.ndarray] | None = None,
        on_mujoco: bool = False,
    ) -> None:
        super().__init__(task, origin, replaced_tables)
        robot = robot_of(task)
        assert robot
        self.robot, self.on_mujoco = robot, on_mujoco
        # This is the task that `robot.mujoco_model` belongs to, if a stored model has taken that one's place here.
        self._registered: RobotTask | None = origin._registered if isinstance(origin, RobotTask) else None
        if on_mujoco and robot.mujoco_model is None:
            raise ValueError(
                f"{self.id} was loaded from a file, which holds its model in a form that MuJoCo cannot run: "
                "for physics='mujoco', first import the module that registers the task"
            )

    @property
    def model(self) -> Model:
        return self.robot.model

    def with_model(self, model: Model) -> RegisteredTask:
        if are_same_models(model, self.model):
            return self
        if (physics_dtypes(model), model.body_names) != (physics_dtypes(self.model), self.model.body_names):
            raise ValueError(f"the stored model of {self.id} has other parts than the registered one")
        warnings.warn(
            f"the stored model of {self.id} differs from the registered one, and is used, except that "
            "physics='mujoco' can run only the registered one",
            stacklevel=2,
        )
        variant = RobotTask(with_robot(self.task, replace(self.robot, model=model)))
        variant._registered = self._registered or self
        if variant.robot.start == self.robot.start:  # The compiled code holds this pose, and no more of the model.
            variant.program = self.program
        return variant

    def _define(self) -> Definition:
        own = super()._define()
        return replace(
            own,
            state=(*WRITABLE_FIELDS, *own.state),
            parameters=(*own.parameters, *self.model.parameters()),
            frame_size=FRAME_SIZE,
            fps=max(round(1 / self._step_seconds), 1),
            keywords=(_PHYSICS,),
            derived={"physics": functools.partial(constant, PHYSICS_CHOICES[self.on_mujoco])},
        )

    @property
    def _step_seconds(self) -> float:
        return self.model.timestep * self.task.frame_skip

    @property
    def draws(self) -> bool:
        return True

    def configured(self, keywords: Mapping[str, Any]) -> tuple[RegisteredTask, dict[str, Any]]:
        rest = dict(keywords)
        on_mujoco = _checked_physics(rest.pop("physics", PHYSICS_CHOICES[self.on_mujoco]), "physics") == "mujoco"
        tables, rest = self._split_tables(rest)
        # Each batch on MuJoCo gets a variant of its own, which holds its renderer and its one warning.
        if not (tables or on_mujoco or self.on_mujoco):
            return self, rest
        source = self._registered if on_mujoco and self._registered else self
        return type(self)(source.task, source.origin or source, self.replaced_tables | tables, on_mujoco), rest

    @property
    def keywords(self) -> dict[str, Any]:
        return super().keywords | ({"physics": "mujoco"} if self.on_mujoco else {})

    @property
    def identity(self) -> dict[str, Any]:
        return super().identity | ({"physics": "mujoco"} if self.on_mujoco else {})

    @functools.cached_property
    def _packed(self) -> np.ndarray:
        """The model and the tables of cext/tasks/spatial/robot.h, as the engine reads them."""
        robot = self.robot
        settings = {
            "frame_skip": [self.task.frame_skip],
            "first_parameter": [len(self.task.params)],
            "state_size": [robot.state_dtype.itemsize // 8],
            "carried_size": [self.fields(False).state_arrays["carried"].nbytes // 8],
        }
        read = {"field": [field_number(name) for name in robot.read_fields], "count": robot.field_sizes()}
        return pack({**self.model.tables, "robot_settings": settings, "read_fields": read}, exact=False)

    def context(self, lowest: SimpleNamespace, highest: SimpleNamespace, exact: bool) -> np.ndarray:
        robot = np.array([self._packed.ctypes.data, np.float64(self._step_seconds).view(np.uint64)], np.uint64)
        return np.concatenate([robot, super().context(lowest, highest, exact).ravel()])

    @functools.cached_property
    def _mujoco_functions(self) -> MujocoFunctions:
        return MujocoFunctions(self.task, self.robot, self.tables, lambda: self.warning(physics.FAILURE_DIVERGED))

    def fields(self, exact: bool) -> Fields:
        return self._mujoco_functions.fields if self.on_mujoco else super().fields(exact)

    def table(self, backend: str, exact: bool) -> TaskTable:
        if exact:
            raise ValueError(
                f"{self.id} has no exact mode; for float64 physics, give physics='mujoco', or step its model with "
                "widestep.Physics(model, exact=True)"
            )
        return TaskTable(self.fields(exact), **self._table_arguments(backend))

    def _table_arguments(self, backend: str) -> dict[str, int]:
        engine = engine_functions(backend)
        arguments = table_sizes(self.model, self._packed, self.task.frame_skip, backend, exact=False)
        arguments |= {"param_count": len(self.definition.parameters), "draw": engine["draw"]}
        if self.on_mujoco:
            return arguments | self._mujoco_functions.addresses
        if self.task.draw:
            arguments["shape_count"] = self.program.shape_count
        return arguments | {"physics": engine["physics"], "renew": engine["renew"]} | self.program.addresses

    @functools.cached_property
    def pictures(self) -> MujocoPictures:
        return MujocoPictures(self.robot)

    def paint(self, engine: Engine, env_ids: np.ndarray, images: np.ndarray) -> None:
        if self.on_mujoco:
            self.pictures.paint(engine.arrays["state"][0, env_ids], images)
        else:
            super().paint(engine, env_ids, images)

    def failure(self, env: int, cause: int) -> BaseException:
        if cause == physics.CAUSE_STATE_OVERFLOWED:
            return unusable_state_error(self.id, env)
        if not self.on_mujoco:
            return super().failure(env, cause)
        error = self._mujoco_functions.callbacks.exception(cause)
        if isinstance(error, Exception):
            error.add_note(f"This happened in env {env} of {self.id}, with physics='mujoco'.")
        return error

    def warning(self, notice: int) -> str:
        return failure_warning(self.id, notice)
