"""Works out the dtype and shape of each array that the engine keeps for a user's task."""

from collections.abc import Mapping

import numpy as np
from gymnasium.spaces import Box

from widestep._tasks.fields import Field, Fields, action_bounds, field_of, mask_size
from widestep._user.api.state import record_dtype
from widestep._user.api.task import Task, robot_of
from widestep._user.api.task_spaces import MAX_DISCRETE_ACTION

_FLOAT32 = np.dtype(np.float32)


def fields_of(task: Task) -> Fields:
    """Return the layout of one env's state, action, observation, reward, action mask and info."""
    robot = robot_of(task)
    if isinstance(task.state, Mapping):
        state = Field(robot.state_dtype if robot else record_dtype(task.state), in_rows=True)
    else:
        state = Field(_FLOAT32, (len(task.state),), in_rows=True)
    whole, reported = (robot.whole_dtype, (*task.info, "diverged")) if robot else (state.dtype, task.info)
    choices = mask_size(task.action_space) if task.action_mask else None
    return Fields(
        state=state,
        actions=Field(_action_dtype(task), (field_of(task.action_space).size,), in_rows=True),
        observations=field_of(task.observation_space),
        rewards=Field(_FLOAT32),
        action_masks=Field(np.dtype(np.bool_), (choices,)) if choices else None,
        info=Field(record_dtype({name: whole[name] for name in reported})) if reported else None,
        start_info=task.info,
        carried=Field(robot.carried_dtype, in_rows=True) if robot else None,
    )


def parameters_of(task: Task) -> dict[str, tuple[int, float]]:
    """Return the parameters that are members of `p`, each with its position among all of them and its default."""
    defaults, wanted = dict(task.params), set(task.params)
    if robot := robot_of(task):
        defaults |= {entry.name: float(entry.default) for entry in robot.model.parameters()}  # type: ignore[arg-type]
        wanted.update(robot.read_parameters)
    return {name: (k, default) for k, (name, default) in enumerate(defaults.items()) if name in wanted}


def _action_dtype(task: Task) -> np.dtype:
    """Return the dtype in which the engine holds actions: float32, or float64 if float32 would round some."""
    space = task.action_space
    if isinstance(space, Box) and space.dtype.kind == "f":
        return np.promote_types(space.dtype, _FLOAT32)
    return np.dtype(np.float64) if abs(action_bounds(space)).max() > MAX_DISCRETE_ACTION else _FLOAT32
