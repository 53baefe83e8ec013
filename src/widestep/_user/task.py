"""A task as its author describes it: plain Python functions for one env, and their spaces."""

import inspect
import keyword
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import FunctionType, MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from widestep._base.errors import suggestion
from widestep._base.inputs import finite_number, real_array, whole_number
from widestep._tasks.registry import MOST_STEPS
from widestep._user.records import task_arguments, task_record
from widestep._user.references import plain_function
from widestep.spaces import Box

LARGEST_PARAMETER = 1e30  # so that the width of a range is still a float32
LARGEST_ACTION = 2**22  # a discrete action travels as a float32

ARGUMENTS = {
    "reset": ("p", "rng"),
    "step": ("state", "action", "p", "rng"),
    "observe": ("state", "p"),
    "draw": ("state", "p"),
}


@dataclass(frozen=True, eq=False)
class Task:
    """An environment written as plain Python functions for one env, which `register` compiles.

    `state` is a tuple of floats, `p` has the parameters as attributes, and `rng` has NumPy's `uniform`, `normal` and
    `integers`, for one number at a time. The functions may return tuples, lists or arrays.

    Args:
        id: The name for `make_vec`, such as "Slider-v0".
        state: The names of the state's variables.
        reset: `reset(p, rng)` returns the first state.
        step: `step(state, action, p, rng)` returns (state, reward, terminated). The action is an int, or a tuple of
            floats clipped to the action space.
        observe: `observe(state, p)` returns the observation.
        observation_space: A Box with one axis.
        action_space: Discrete, or a Box of floats with one axis.
        params: The default of each parameter, by name.
        max_episode_steps: None for no limit.
        draw: `draw(state, p)` returns a fixed number of shapes (kind, x, y, angle, width, height, r, g, b).
        ranges: The (low, high) that a parameter must keep to, by name.
    """

    id: str
    _: KW_ONLY
    state: tuple[str, ...]
    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[..., Any]
    observation_space: gymnasium.spaces.Box
    action_space: gymnasium.spaces.Box | Discrete
    params: Mapping[str, float] = field(default_factory=dict)
    max_episode_steps: int | None = None
    draw: Callable[..., Any] | None = None
    ranges: Mapping[str, tuple[float, float]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.id, str):
            raise TypeError(f"a task's id must be a string, not {self.id!r}")
        if not re.fullmatch(r"[\w.-]+", self.id):
            raise ValueError(f"id is {self.id!r}, but must be letters, digits, '_', '.' and '-', as in 'Slider-v0'")
        for role in ARGUMENTS:
            if role != "draw" or self.draw is not None:
                _check_function(role, getattr(self, role))
        params, limit = _checked_params(self.params), self.max_episode_steps
        checked = {
            "state": _checked_state(self.state),
            "params": MappingProxyType(params),
            "ranges": None if self.ranges is None else MappingProxyType(_checked_ranges(self.ranges, params)),
            "observation_space": _checked_box(self.observation_space, "observation_space", "a Box"),
            "action_space": _checked_actions(self.action_space),
            "max_episode_steps": None if limit is None else whole_number(limit, "max_episode_steps", 1, MOST_STEPS),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_task, (task_record(self, functions_of(self)),)


def load_task(record: dict[str, Any]) -> Task:
    """Pickles name this function."""
    return Task(**task_arguments(record))


def functions_of(task: Task) -> dict[str, FunctionType]:
    """By role, without `draw` if there is none."""
    return {role: plain_function(getattr(task, role)) for role in ARGUMENTS if getattr(task, role) is not None}


def title(task: Task, role: str) -> str:
    """Words for one of the functions, such as "Slider-v0's step" or "Slider-v0's step (move)"."""
    name = getattr(task, role).__name__
    return f"{task.id}'s {role}" + ("" if name in (role, "<lambda>") else f" ({name})")


def _check_function(role: str, given: Any) -> None:
    function, form = plain_function(given), f"{role}({', '.join(ARGUMENTS[role])})"
    if not isinstance(function, FunctionType):
        raise TypeError(f"{role} must be a plain function, {form}, not {given!r}")
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*ARGUMENTS[role])
    except TypeError:
        raise TypeError(f"{role} takes {signature}, but is called as {form}") from None


def _checked_state(state: Any) -> tuple[str, ...]:
    names = tuple(state) if isinstance(state, Iterable) and not isinstance(state, str | set | frozenset) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"state must be a tuple of names, such as ('x', 'v'), not {state!r}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"state is {names}, but must have one name or more, all different")
    return names


def _checked_params(params: Any) -> dict[str, float]:
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params must be a dict of defaults by name, not {params!r}")
    checked = {}
    for name, default in (params or {}).items():
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name) or name.startswith("_"):
            raise ValueError(f"params has {name!r}, but a name must work as p.name and not start with '_'")
        checked[name] = finite_number(default, f"params[{name!r}]")
        if abs(checked[name]) > LARGEST_PARAMETER:
            raise ValueError(f"params[{name!r}] is {default}, but must be at most {LARGEST_PARAMETER:g} in size")
    return checked


def _checked_ranges(ranges: Any, params: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    if not isinstance(ranges, Mapping):
        raise TypeError(f"ranges must be a dict of (low, high) by parameter, not {ranges!r}")
    checked = {}
    for name, given in ranges.items():
        if name not in params:
            raise ValueError(f"ranges has {name!r}, which is not in params; {suggestion(name, params)}")
        ends = real_array(given, f"ranges[{name!r}]")
        if ends.shape != (2,) or not ends[0] <= params[name] <= ends[1]:
            raise ValueError(f"ranges[{name!r}] is {given!r}, but must be (low, high) around its {params[name]:g}")
        checked[name] = max(float(ends[0]), -LARGEST_PARAMETER), min(float(ends[1]), LARGEST_PARAMETER)
    return checked


def _checked_box(space: Any, name: str, expected: str) -> Box:
    if not isinstance(space, gymnasium.spaces.Box):
        raise TypeError(f"{name} must be {expected}, not {space!r}")
    if len(space.shape) != 1 or not space.shape[0]:
        raise ValueError(f"{name} has shape {space.shape}, but must have (n,) with n of 1 or more")
    with np.errstate(over="ignore"):
        return Box(space.low.astype(np.float32), space.high.astype(np.float32))


def _checked_actions(space: Any) -> Box | Discrete:
    if isinstance(space, Discrete):
        count, first = int(space.n), int(space.start)
        if count > LARGEST_ACTION or first < -LARGEST_ACTION or first + count - 1 > LARGEST_ACTION:
            raise ValueError(f"action_space is {space}, but must have at most 2**22 actions, from -2**22 to 2**22")
        return Discrete(count, start=first)
    box = _checked_box(space, "action_space", "Discrete or a Box")
    if space.dtype.kind != "f":
        raise TypeError(f"action_space is a Box of {space.dtype}, but must be Discrete or a Box of floats")
    return box
