"""Defines `Task`, which holds a user's functions for one env with their spaces, and checks its arguments."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import FunctionType, MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from widestep._base.errors import suggestion
from widestep._base.inputs import finite_number, real_array, whole_number
from widestep._physics.model import MAX_FRAME_SKIP, MjModel
from widestep._physics.refusals import require_sensors
from widestep._tasks.registered_task import MAX_STEPS
from widestep._user.api import task_spaces
from widestep._user.api.data_tables import checked_table
from widestep._user.api.pickling import TaskRecord, describe, make_record, task_arguments
from widestep._user.api.references import names_used, plain_function, strings_used
from widestep._user.api.robot import Robot, physics_dtypes
from widestep._user.api.robot_arguments import checked_models, require_actions_fit_ctrl, require_free_names
from widestep._user.api.state import checked_fields, checked_info, is_attribute_name

# Parameters are float32. This limit on their magnitude keeps the width of any range finite too.
MAX_PARAMETER = 1e30

# A function's role is the argument of `Task` that it was passed as.
ROLES = ("reset", "step", "observe", "draw", "action_mask", "control")
_TUPLE_ARGUMENTS = {
    "reset": ("p", "rng"),
    "step": ("state", "action", "p", "rng"),
    "observe": ("state", "p"),
    "draw": ("state", "p"),
}
_TYPED_ARGUMENTS = {
    "reset": ("s", "p", "rng"),
    "step": ("s", "action", "p", "rng"),
    "observe": ("s", "p", "out"),
    "draw": ("s", "p"),
    "action_mask": ("s", "p", "out"),
    "control": ("s", "action", "p", "rng"),
}


@dataclass(frozen=True, eq=False)
class Task:
    """An environment written as plain Python functions for one env, which `register` compiles.

    A task has one of two forms. In a typed task, `state` is a dict of dtypes, and the functions change the state in
    place. Their argument `s` has the fields of one env's state as attributes, `p` has the parameters and the tables as
    attributes, and `rng` has the common methods of `numpy.random.Generator`. The arguments below describe this form.

    In a tuple task, `state` is a tuple of names, and the state is that many float32 numbers. The functions take it as
    a tuple and return their results: `reset(p, rng)` returns the state, `step(state, action, p, rng)` returns
    `(state, reward, terminated)`, and `observe(state, p)` returns the observation. The observation space must then be
    a Box with one axis, and the action space Discrete or a Box of floats with one axis.

    A typed task with a `model` is a robot. Its `s` also has fields of MuJoCo's `MjData`, such as `qpos`, `ctrl`, `xpos`
    and `sensordata`, and its parameters include those of the physics. Each step calls `control`, takes `frame_skip`
    steps of the physics, and then calls `step`. docs/guides/robots.md lists the fields.

    A task is immutable, and each argument can be read as an attribute.

    Args:
        id: The name that `make_vec` takes, such as "Shop-v0".
        state: The dtype of each field by name, as in `{"cash": float, "stock": (np.int32, 10)}`, or a tuple of names.
        reset: `reset(s, p, rng)` starts an episode by filling in `s`, which arrives zeroed. A robot arrives in
            its model's own pose.
        step: `step(s, action, p, rng)` changes `s`, and returns `(reward, terminated)` or
            `(reward, terminated, truncated)`. The action is an int for a Discrete space, and a read-only array for any
            other. An action for a Box of floats is clipped to the space first.
        observe: `observe(s, p, out)` writes the observation into `out`, which arrives zeroed.
        observation_space: A Box, Discrete, MultiDiscrete or MultiBinary space, or a Dict of those.
        action_space: A Discrete, MultiDiscrete, MultiBinary or Box space.
        params: The default value of each parameter, by name. A parameter is a float that may differ between envs.
        max_episode_steps: The number of steps after which an episode is truncated, or None for no limit.
        draw: `draw(s, p)` returns the shapes to render, each as `(kind, x, y, angle, width, height, r, g, b)`. It must
            return the same number of shapes every time.
        ranges: The `(low, high)` limits on the values that a parameter may be given, by name.
        tables: Read-only arrays that all envs share, by name. A keyword of `make_vec` replaces one with another array,
            which may have a different length.
        info: The names of the fields that the envs' `reset` and `step` report in their info. It needs a typed task.
        action_mask: `action_mask(s, p, out)` sets the entries of `out` whose actions are allowed. It needs a typed task
            with a Discrete or MultiDiscrete action space.
        reward_threshold: The mean return at which the task counts as solved.
        model: A `mujoco.MjModel`, which is copied, or the path of its file. This needs the `mujoco` extra.
        frame_skip: The physics steps in one step of a robot, from 1 to 1,000.
        control: `control(s, action, p, rng)` sets `s.ctrl` before a robot's physics. Without it, the action is `ctrl`.

    Raises:
        TypeError: If an argument has the wrong type, a space or a dtype is not supported, or a function does not take
            the arguments that it will be called with.
        ValueError: If a name or a number is not valid, or the state or a space is too large.
        NotImplementedError: If the model has features that the 3D engine lacks. The message lists them all.

    Examples:
        >>> import widestep
        >>> from gymnasium.spaces import Discrete
        >>> def reset(s, p, rng):
        ...     s.cell = 2
        >>> def step(s, action, p, rng):
        ...     s.cell += 1 if action == 1 else -1
        ...     return p.prize * (s.cell == 4), s.cell == 0 or s.cell == 4
        >>> def observe(s, p, out):
        ...     out[0] = s.cell
        >>> task = widestep.Task(
        ...     "Corridor-v0",
        ...     state={"cell": int},
        ...     params={"prize": 1.0},
        ...     reset=reset,
        ...     step=step,
        ...     observe=observe,
        ...     observation_space=Discrete(5),
        ...     action_space=Discrete(2),
        ... )
        >>> dict(task.state)
        {'cell': dtype('int64')}
    """

    id: str
    _: KW_ONLY
    state: Mapping[str, Any] | tuple[str, ...]
    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[..., Any]
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    params: Mapping[str, float] = field(default_factory=dict)
    max_episode_steps: int | None = None
    draw: Callable[..., Any] | None = None
    ranges: Mapping[str, tuple[float, float]] | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)
    info: tuple[str, ...] = ()
    action_mask: Callable[..., Any] | None = None
    reward_threshold: float | None = None
    model: MjModel | None = None
    frame_skip: int = 1
    control: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.id, str):
            raise TypeError(f"a task's id must be a string, not {self.id!r}")
        if not re.fullmatch(r"[\w.-]+", self.id):
            raise ValueError(f"id is {self.id!r}, but must be letters, digits, '_', '.' and '-', as in 'Slider-v0'")
        params, limit, threshold = _checked_params(self.params), self.max_episode_steps, self.reward_threshold
        robot = _checked_robot(self)
        checked = (_checked_typed_arguments(self, robot) if is_typed(self) else _checked_tuple_arguments(self)) | {
            "params": MappingProxyType(params),
            "ranges": None if self.ranges is None else MappingProxyType(_checked_ranges(self.ranges, params)),
            "tables": MappingProxyType(_checked_tables(self.tables, params)),
            "max_episode_steps": None if limit is None else whole_number(limit, "max_episode_steps", 1, MAX_STEPS),
            "reward_threshold": None if threshold is None else finite_number(threshold, "reward_threshold"),
            "frame_skip": whole_number(self.frame_skip, "frame_skip", 1, MAX_FRAME_SKIP),
        }
        for role, arguments in (_TYPED_ARGUMENTS if is_typed(self) else _TUPLE_ARGUMENTS).items():
            if role in ("reset", "step", "observe") or getattr(self, role) is not None:
                _check_function(role, getattr(self, role), arguments)
        for name, value in checked.items():  # The dataclass is frozen, so plain assignment would raise.
            object.__setattr__(self, name, value)
        if robot:
            require_free_names(robot.model, self.state, {"params": self.params, "tables": self.tables})
            if self.control is None:
                require_actions_fit_ctrl(robot.model, self.action_space)
            vars(self).update(_robot=_robot_for_functions(self, robot))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_task, (task_record(self),)

    # A task is immutable, and so is its own copy. One that was rebuilt from the record would lack the MjModel.
    def __copy__(self) -> "Task":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self


def task_description(task: Task) -> TaskRecord:
    """Return everything about a task except its functions, as plain values and arrays."""
    robot = robot_of(task)
    return describe(vars(task) | {"model": robot and robot.model})


def task_record(task: Task) -> TaskRecord:
    """Return what a pickle of the task holds."""
    return make_record(task_description(task), functions_of(task))


def load_task(record: TaskRecord) -> Task:
    """Rebuild a task from its record. Pickles name this function."""
    return Task(**task_arguments(record))


def robot_of(task: Task) -> Robot | None:
    """Return the task's model and the layout of its state, or None if it has no model."""
    return vars(task).get("_robot")


def with_robot(task: Task, robot: Robot) -> Task:
    """Return a copy of the task that has another robot."""
    other = object.__new__(Task)
    vars(other).update(vars(task), _robot=robot)
    return other


def up_to_date(task: Task) -> Task:
    """Return the task, or a copy if its functions now name other fields, as when a helper was defined after it."""
    if not (robot := robot_of(task)):
        return task
    now = _robot_for_functions(task, robot)
    is_same = (now.read_fields, now.read_parameters) == (robot.read_fields, robot.read_parameters)
    return task if is_same else with_robot(task, now)


def _robot_for_functions(task: Task, robot: Robot) -> Robot:
    assert isinstance(task.state, Mapping)
    functions = functions_of(task).values()
    names = names_used(functions) | strings_used(functions) | set(task.info)
    if "sensordata" in names:
        require_sensors(robot.model)
    return Robot.using(names, robot.model, robot.mujoco_model, task.state)


def _checked_robot(task: Task) -> Robot | None:
    """Return the task's robot, as yet without any fields, or None if it has no model."""
    if task.model is None:
        if task.control is not None or task.frame_skip != 1:
            raise TypeError(f"{'control' if task.control else 'frame_skip'} is for a task that has a model")
        return None
    if not is_typed(task):
        raise TypeError(f"with a model, state must be a dict of typed fields, which may be empty, not {task.state!r}")
    return Robot.using((), *checked_models(task.model), {})


def is_typed(task: Task) -> bool:
    """Return True if the state is a record of typed fields, and False if it is a tuple of floats."""
    return isinstance(task.state, Mapping)


def functions_of(task: Task) -> dict[str, FunctionType]:
    """Return the functions that the task has, by role, with any `numba.njit` decorator removed."""
    return {role: plain_function(getattr(task, role)) for role in ROLES if getattr(task, role) is not None}


def function_label(task: Task, role: str) -> str:
    """Return what messages call one of the task's functions: "Slider-v0's step", or "Slider-v0's step (move)"."""
    name = getattr(task, role).__name__
    return f"{task.id}'s {role}" + ("" if name in (role, "<lambda>") else f" ({name})")


def _check_function(role: str, given: object, arguments: tuple[str, ...]) -> None:
    """Raise a TypeError unless `given` is a plain function that can be called with these arguments."""
    function, call = plain_function(given), f"{role}({', '.join(arguments)})"
    if not isinstance(function, FunctionType):
        raise TypeError(f"{role} must be a plain function, {call}, not {given!r}")
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*arguments)
    except TypeError:
        raise TypeError(f"{role} takes {signature}, but is called as {call}") from None


def _checked_typed_arguments(task: Task, robot: Robot | None) -> dict[str, Any]:
    """Check the arguments whose rules depend on the form of the task, for a typed task, and return them by name."""
    assert isinstance(task.state, Mapping)
    if not (task.state or robot):
        raise ValueError("state is empty, but must have one field or more")
    fields, actions = checked_fields(task.state), task_spaces.typed_action_space(task.action_space)
    if task.action_mask is not None and not isinstance(actions, Discrete | MultiDiscrete):
        raise TypeError(f"action_mask needs a Discrete or MultiDiscrete action_space, not {actions!r}")
    return {
        "state": MappingProxyType(fields),
        "info": checked_info(
            () if task.info is None else task.info, fields | (physics_dtypes(robot.model) if robot else {})
        ),
        "observation_space": task_spaces.typed_observation_space(task.observation_space),
        "action_space": actions,
    }


def _checked_tuple_arguments(task: Task) -> dict[str, Any]:
    """Check the arguments whose rules depend on the form of the task, for a tuple task, and return them by name."""
    state, advice = task.state, "give `state` as a dict of typed fields, such as {'x': float, 'grid': (int, (8, 8))}"
    names = tuple(state) if isinstance(state, Iterable) and not isinstance(state, str | set | frozenset) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"state must be a dict of dtypes or a tuple of names, such as ('x', 'v'), not {state!r}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"state is {names}, but must have one name or more, all different")
    if len(names) > task_spaces.MAX_TUPLE_LENGTH:
        limit = task_spaces.MAX_TUPLE_LENGTH
        raise ValueError(f"state has {len(names)} variables, but may have at most {limit} names; for more, {advice}")
    if task.info or task.action_mask is not None:
        raise TypeError(f"{'info' if task.info else 'action_mask'} needs typed state: {advice}")
    return {
        "state": names,
        "info": (),
        "observation_space": task_spaces.tuple_observation_space(task.observation_space),
        "action_space": task_spaces.tuple_action_space(task.action_space),
    }


def _check_name(name: str, where: str) -> None:
    if not is_attribute_name(name) or name.startswith("_"):
        raise ValueError(f"{where} has {name!r}, but a name must work as p.name and not start with '_'")


def _checked_tables(tables: Mapping[str, Any] | None, params: Mapping[str, float]) -> dict[str, np.ndarray]:
    if not isinstance(tables, Mapping | None):
        raise TypeError(f"tables must be a dict of arrays by name, not {type(tables).__name__}")
    checked = {}
    for name, given in (tables or {}).items():
        _check_name(name, "tables")
        if name in params:
            raise ValueError(f"{name!r} is in both params and tables, but p.{name} can be only one of them")
        checked[name] = checked_table(given, f"tables[{name!r}]")
    if (count := len(params) + len(checked)) > task_spaces.MAX_TUPLE_LENGTH:
        raise ValueError(
            f"there are {count} params and tables, but may be {task_spaces.MAX_TUPLE_LENGTH}; use one table"
        )
    return checked


def _checked_params(params: Mapping[str, float] | None) -> dict[str, float]:
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params must be a dict of defaults by name, not {params!r}")
    checked = {}
    for name, default in (params or {}).items():
        _check_name(name, "params")
        if isinstance(default, list | tuple) or getattr(default, "shape", ()) != ():
            raise TypeError(f"params[{name!r}] must be a number; an array belongs in tables")
        checked[name] = finite_number(default, f"params[{name!r}]")
        if abs(checked[name]) > MAX_PARAMETER:
            raise ValueError(f"params[{name!r}] is {default}, but must be at most {MAX_PARAMETER:g} in size")
    return checked


def _checked_ranges(ranges: object, params: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    if not isinstance(ranges, Mapping):
        raise TypeError(f"ranges must be a dict of (low, high) by parameter, not {ranges!r}")
    checked = {}
    for name, given in ranges.items():
        if name not in params:
            raise ValueError(f"ranges has {name!r}, which is not in params; {suggestion(name, params)}")
        ends = real_array(given, f"ranges[{name!r}]")
        if ends.shape != (2,) or not ends[0] <= params[name] <= ends[1]:
            raise ValueError(f"ranges[{name!r}] is {given!r}, but must be (low, high) around its {params[name]:g}")
        checked[name] = max(float(ends[0]), -MAX_PARAMETER), min(float(ends[1]), MAX_PARAMETER)
    return checked
