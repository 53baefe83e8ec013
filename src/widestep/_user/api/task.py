"""A task as its author describes it: plain Python functions for one env, and their spaces."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import FunctionType, MappingProxyType
from typing import Any

import gymnasium
from gymnasium.spaces import Discrete, MultiDiscrete

from widestep._base.errors import suggestion
from widestep._base.inputs import finite_number, real_array, whole_number
from widestep._tasks.registry import MAX_STEPS
from widestep._user.api import spaces
from widestep._user.api.pickling import task_arguments, task_record
from widestep._user.api.references import plain_function
from widestep._user.api.state import checked_fields, checked_info, is_attribute_name
from widestep._user.api.tables import checked_table

LARGEST_PARAMETER = 1e30  # so that the width of a range is still a float32

ROLES = ("reset", "step", "observe", "draw", "action_mask")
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
}


@dataclass(frozen=True, eq=False)
class Task:
    """An environment written as plain Python functions for one env, which `register` compiles.

    `s` is the env's record of the fields in `state`, `p` has the parameters and tables as attributes, and `rng` has the
    common methods of NumPy's Generator.

    If `state` is a tuple of names, it is float32 numbers, which the functions take as a tuple and return:
    `reset(p, rng)` gives the state, `step(state, action, p, rng)` gives (state, reward, terminated), and
    `observe(state, p)` gives the observation. Then the spaces are Discrete or a Box of floats with one axis.

    Args:
        id: The name for `make_vec`, such as "Shop-v0".
        state: Each field's dtype by name, as in {"cash": float, "stock": (np.int32, 10)}; or a tuple of names.
        reset: `reset(s, p, rng)` fills in `s`, which arrives zeroed.
        step: `step(s, action, p, rng)` changes `s`, and returns (reward, terminated) or (reward, terminated,
            truncated). The action is an int for Discrete, and else a read-only array, clipped to a Box of floats.
        observe: `observe(s, p, out)` fills in `out`, which arrives zeroed.
        observation_space: A Box, Discrete, MultiDiscrete, MultiBinary, or a Dict of those.
        action_space: Discrete, MultiDiscrete, MultiBinary or a Box.
        params: The default of each parameter, by name.
        max_episode_steps: None for no limit.
        draw: `draw(s, p)` returns a fixed number of shapes (kind, x, y, angle, width, height, r, g, b).
        ranges: The (low, high) that a parameter must keep to, by name.
        tables: Read-only arrays by name, which all envs share. `make_vec` takes others of any length by keyword.
        info: The fields that `reset` and `step` report in their info.
        action_mask: `action_mask(s, p, out)` sets the entries of `out` whose choices are allowed.
        reward_threshold: The mean return at which the task counts as solved.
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

    def __post_init__(self) -> None:
        if not isinstance(self.id, str):
            raise TypeError(f"a task's id must be a string, not {self.id!r}")
        if not re.fullmatch(r"[\w.-]+", self.id):
            raise ValueError(f"id is {self.id!r}, but must be letters, digits, '_', '.' and '-', as in 'Slider-v0'")
        params, limit, threshold = _checked_params(self.params), self.max_episode_steps, self.reward_threshold
        checked = (_typed_parts(self) if is_typed(self) else _tuple_parts(self)) | {
            "params": MappingProxyType(params),
            "ranges": None if self.ranges is None else MappingProxyType(_checked_ranges(self.ranges, params)),
            "tables": MappingProxyType(_checked_tables(self.tables, params)),
            "max_episode_steps": None if limit is None else whole_number(limit, "max_episode_steps", 1, MAX_STEPS),
            "reward_threshold": None if threshold is None else finite_number(threshold, "reward_threshold"),
        }
        for role, arguments in arguments_of(self).items():
            if role in ("reset", "step", "observe") or getattr(self, role) is not None:
                _check_function(role, getattr(self, role), arguments)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_task, (task_record(self, functions_of(self)),)


def load_task(record: dict[str, Any]) -> Task:
    """Pickles name this function."""
    return Task(**task_arguments(record))


def is_typed(task: Task) -> bool:
    return isinstance(task.state, Mapping)


def arguments_of(task: Task) -> dict[str, tuple[str, ...]]:
    """What each of the functions is called with, by role."""
    return _TYPED_ARGUMENTS if is_typed(task) else _TUPLE_ARGUMENTS


def functions_of(task: Task) -> dict[str, FunctionType]:
    """By role, without those that the task lacks."""
    return {role: plain_function(getattr(task, role)) for role in ROLES if getattr(task, role) is not None}


def title(task: Task, role: str) -> str:
    """Words for one of the functions, such as "Slider-v0's step" or "Slider-v0's step (move)"."""
    name = getattr(task, role).__name__
    return f"{task.id}'s {role}" + ("" if name in (role, "<lambda>") else f" ({name})")


def _check_function(role: str, given: Any, arguments: tuple[str, ...]) -> None:
    function, form = plain_function(given), f"{role}({', '.join(arguments)})"
    if not isinstance(function, FunctionType):
        raise TypeError(f"{role} must be a plain function, {form}, not {given!r}")
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*arguments)
    except TypeError:
        raise TypeError(f"{role} takes {signature}, but is called as {form}") from None


def _typed_parts(task: Any) -> dict[str, Any]:
    fields, actions = checked_fields(task.state), spaces.typed_actions(task.action_space)
    if task.action_mask is not None and not isinstance(actions, Discrete | MultiDiscrete):
        raise TypeError(f"action_mask needs a Discrete or MultiDiscrete action_space, not {actions!r}")
    return {
        "state": MappingProxyType(fields),
        "info": checked_info(() if task.info is None else task.info, fields),
        "observation_space": spaces.typed_observations(task.observation_space),
        "action_space": actions,
    }


def _tuple_parts(task: Task) -> dict[str, Any]:
    state, typed = task.state, "give `state` as a dict of typed fields, such as {'x': float, 'grid': (int, (8, 8))}"
    names = tuple(state) if isinstance(state, Iterable) and not isinstance(state, str | set | frozenset) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"state must be a dict of dtypes or a tuple of names, such as ('x', 'v'), not {state!r}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"state is {names}, but must have one name or more, all different")
    if len(names) > spaces.MAX_IN_A_TUPLE:
        limit = spaces.MAX_IN_A_TUPLE
        raise ValueError(f"state has {len(names)} variables, but may have at most {limit} names; for more, {typed}")
    if task.info or task.action_mask is not None:
        raise TypeError(f"{'info' if task.info else 'action_mask'} needs typed state: {typed}")
    return {
        "state": names,
        "info": (),
        "observation_space": spaces.tuple_observations(task.observation_space),
        "action_space": spaces.tuple_actions(task.action_space),
    }


def _check_name(name: Any, where: str) -> None:
    if not is_attribute_name(name) or name.startswith("_"):
        raise ValueError(f"{where} has {name!r}, but a name must work as p.name and not start with '_'")


def _checked_tables(tables: Any, params: Mapping[str, float]) -> dict[str, Any]:
    if not isinstance(tables, Mapping | None):
        raise TypeError(f"tables must be a dict of arrays by name, not {type(tables).__name__}")
    checked = {}
    for name, given in (tables or {}).items():
        _check_name(name, "tables")
        if name in params:
            raise ValueError(f"{name!r} is in both params and tables, but p.{name} can be only one of them")
        checked[name] = checked_table(given, f"tables[{name!r}]")
    if (count := len(params) + len(checked)) > spaces.MAX_IN_A_TUPLE:
        raise ValueError(f"there are {count} params and tables, but may be {spaces.MAX_IN_A_TUPLE}; use one table")
    return checked


def _checked_params(params: Any) -> dict[str, float]:
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params must be a dict of defaults by name, not {params!r}")
    checked = {}
    for name, default in (params or {}).items():
        _check_name(name, "params")
        if isinstance(default, list | tuple) or getattr(default, "shape", ()) != ():
            raise TypeError(f"params[{name!r}] must be a number; an array belongs in tables")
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
