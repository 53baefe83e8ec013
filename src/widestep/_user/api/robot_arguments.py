"""Checks the arguments of a `Task` that has a model."""

import copy
from collections.abc import Collection, Mapping

from gymnasium import Space
from gymnasium.spaces import Box

from widestep._physics.model import MjModel, Model
from widestep._physics.reading import as_mujoco_model, read_model
from widestep._user.api.robot import READ_ONLY_FIELDS, WRITABLE_FIELDS

_FEATURE = "a task with a model"


def checked_models(given: object) -> tuple[Model, MjModel | None]:
    """Return the engine's model and a copy of MuJoCo's. A task from a file has only the first."""
    if isinstance(given, Model):
        return given, None
    mujoco_model = copy.copy(as_mujoco_model(given, _FEATURE))
    return read_model(mujoco_model, _FEATURE), mujoco_model


def require_free_names(model: Model, state: Collection[str], params_and_tables: Mapping[str, Collection[str]]) -> None:
    """Raise ValueError if the task declares a name that its model gives it already."""
    for name in state:
        if name in (*WRITABLE_FIELDS, *READ_ONLY_FIELDS, "diverged"):
            raise ValueError(f"state has {name!r}, but with a model s.{name} belongs to the physics; rename the field")
    taken = {entry.name for entry in model.parameters()}
    for argument, names in params_and_tables.items():
        for name in names:
            if name in taken:
                raise ValueError(
                    f"{argument} has {name!r}, but the model has that parameter already; "
                    f"give make_vec its value, and read it as p.{name}"
                )
            if name == "physics":
                raise ValueError(f"{argument} has 'physics', but that is a keyword of a task with a model; rename it")


def require_actions_fit_ctrl(model: Model, space: Space) -> None:
    """Raise ValueError unless an action of this space can be the model's controls, as it is without `control`."""
    if not (isinstance(space, Box) and space.dtype.kind == "f" and space.shape == (model.nu,)):
        raise ValueError(
            f"action_space is {space!r}, but without a control function the action is ctrl, so it must be a Box of "
            f"floats with the shape ({model.nu},): the model has {model.nu} actuator{'s' * (model.nu != 1)}"
        )
