"""Runs a task's functions as plain Python, with the same arguments that they get when compiled."""

import numbers
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from widestep._base.space_trees import map_space
from widestep._user.api.checked_arrays import Record, arrays_of, narrowed, widened
from widestep._user.api.engine_fields import fields_of, parameters_of
from widestep._user.api.result_forms import (
    NoneForm,
    NumberForm,
    ResultForm,
    WrongResult,
    result_form,
    wrong_kind,
    wrong_length,
)
from widestep._user.api.rng import Rng
from widestep._user.api.robot import WRITABLE_FIELDS
from widestep._user.api.state import record_dtype
from widestep._user.api.task import Task, function_label, functions_of, is_typed, robot_of


def params_class(task: Task) -> Any:
    """Return the class of the argument `p`: a named tuple of the parameters, followed by the tables."""
    return namedtuple("Params", [*parameters_of(task), *task.tables])


def out_dtype(space: Space) -> np.dtype:
    """Return the dtype of the `out` that `observe` fills. A Discrete has shape (1,), so that it can be assigned to."""
    return map_space(
        lambda leaf, _: np.dtype((leaf.dtype, (1,) if isinstance(leaf, Discrete) else leaf.shape)),
        space,
        lambda _, parts, path: record_dtype(parts),
    )


@dataclass
class PlainResult:
    """The result of one call of `reset` or `step`.

    `state` is the new state as the engine would store it. `unrounded` has each of its variables or fields by name, as
    the function left them.
    """

    state: np.ndarray
    unrounded: dict[str, np.ndarray]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class PlainTask:
    """A task whose functions run uncompiled, for one env, at first with the default parameters.

    The methods take and return arrays in the dtypes in which the engine stores them, for typed and tuple tasks alike.
    A robot's state is its whole record, with the read-only fields.
    They raise `WrongResult` if a function returns the wrong thing, and `DoesNotFit` if a field cannot hold its value.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._functions, self._fields = task, functions_of(task), fields_of(task)
        self._robot, self._params_class = robot_of(task), params_class(task)
        self.use_parameters({name: default for name, (_, default) in parameters_of(task).items()}, task.tables)

    def use_parameters(self, values: Mapping[str, float], tables: Mapping[str, np.ndarray]) -> None:
        """Give later calls these parameters and data tables."""
        numbers = _rounded_floats([values[name] for name in self._params_class._fields if name not in tables])
        arrays = (table.view(np.recarray) if table.dtype.names else table for table in tables.values())
        self._p = self._params_class(*numbers, *arrays)

    def reset(self, rng: Rng) -> PlainResult:
        if not is_typed(self._task):
            return self._tuple_result(self._call("reset", self._p, rng))
        state = np.zeros((), self._robot.whole_dtype if self._robot else self._fields.state.dtype)
        for name in WRITABLE_FIELDS if self._robot else ():
            state[name] = self._robot.start[name]  # type: ignore[union-attr]
        s = self._record(state)
        self._call("reset", s, self._p, rng)
        return PlainResult(narrowed(s, state.dtype, "s"), arrays_of(s))

    def control(self, state: np.ndarray, action: np.ndarray, rng: Rng) -> PlainResult:
        """Set a robot's controls, before its physics."""
        s = self._record(state)
        if self._task.control:
            self._call("control", s, self._action_argument(action), self._p, rng)
        else:
            s["ctrl"] = self._action_argument(action)
        return PlainResult(narrowed(s, state.dtype, "s"), arrays_of(s))

    def step(
        self, state: np.ndarray, action: np.ndarray, rng: Rng, unrounded: Mapping[str, np.ndarray] | None = None
    ) -> PlainResult:
        """Take one step from `state`.

        If `unrounded` is given, even as an empty dict, every float field is held as a float64 during the step. The
        variables that it names start from its values, and not from those in `state`.
        """
        s = self._state_argument(state, unrounded)
        result = self._call("step", s, self._action_argument(action), self._p, rng)
        if not isinstance(s, Record):
            return self._tuple_result(result)
        return PlainResult(narrowed(s, state.dtype, "s"), arrays_of(s), result[0], *map(bool, result[1:]))

    def observe(self, state: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """Return the observation. If `start` is given, `out` begins as a copy of it, and not as zeros."""
        if not is_typed(self._task):
            return _as_float32(self._call("observe", self._state_argument(state), self._p))
        field = self._fields.observations
        out = self._call_with_out("observe", state, out_dtype(self._task.observation_space), start)
        return out.reshape(-1).view(field.dtype).reshape(field.shape)

    def action_mask(self, state: np.ndarray) -> NDArray[np.bool_]:
        assert self._fields.action_masks
        return self._call_with_out("action_mask", state, np.dtype((np.bool_, self._fields.action_masks.shape)))

    def draw(self, state: np.ndarray) -> NDArray[np.float32]:
        """Return the numbers of all the shapes, end to end."""
        return _as_float32(self._call("draw", self._state_argument(state), self._p))

    def _state_argument(
        self, state: np.ndarray, unrounded: Mapping[str, np.ndarray] | None = None
    ) -> Record | tuple[float, ...]:
        if not is_typed(self._task):
            variables = dict(zip(self._task.state, state.tolist(), strict=True)) | dict(unrounded or {})
            return tuple(map(float, variables.values()))
        s = self._record(state, floats_too=unrounded is not None)
        for name, values in (unrounded or {}).items():
            s[name] = values
        return s

    def _record(self, state: np.ndarray, floats_too: bool = False) -> Record:
        s = widened(np.asarray(state), "s", floats_too)
        assert isinstance(s, Record)
        for name in self._robot.carried_dtype.names or () if self._robot else ():
            arrays_of(s)[name].flags.writeable = False
        return s

    def _action_argument(self, action: np.ndarray) -> int | np.ndarray | tuple[float, ...]:
        space = self._task.action_space
        if isinstance(space, Discrete):
            return int(action)
        clipped = np.clip(action, space.low, space.high) if isinstance(space, Box) else action
        return np.array(clipped, space.dtype) if is_typed(self._task) else _rounded_floats(clipped)

    def _call_with_out(
        self, role: str, state: np.ndarray, dtype: np.dtype, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Call a function that writes into `out`, and return what it wrote."""
        out = widened(np.zeros((), dtype) if start is None else start, "out")
        self._call(role, self._state_argument(state), self._p, out)
        return narrowed(out, dtype.base, "out")

    def _tuple_result(self, values: np.ndarray) -> PlainResult:
        """Split the numbers from a tuple task into the state and, after a step, the reward and `terminated`."""
        state, rest = np.split(values, [len(self._task.state)])
        reward_and_terminated = (rest[0], bool(rest[1])) if len(rest) else ()
        return PlainResult(_as_float32(state), dict(zip(self._task.state, state, strict=True)), *reward_and_terminated)

    def _call(self, role: str, *arguments: object) -> NDArray[np.float64]:
        """Call one of the functions, check the form of its result, and return all the numbers in that result."""
        with np.errstate(all="ignore"):
            result = self._functions[role](*arguments)
        try:
            return _flat_numbers(result_form(self._task, role, len(result) if _is_sequence(result) else 1), result)
        except WrongResult as error:
            raise WrongResult(f"in what {function_label(self._task, role)} returns, {error}") from None


def _as_float32(values: ArrayLike) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def _rounded_floats(values: ArrayLike) -> tuple[float, ...]:
    """Return the values as Python floats, rounded to float32 as the engine stores them."""
    return tuple(_as_float32(values).tolist())


def _is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _flat_numbers(form: ResultForm, value: Any) -> NDArray[np.float64]:
    """Return the numbers in a function's result as one flat array, or raise `WrongResult` if it lacks the form."""
    if isinstance(form, NoneForm) and value is None:
        return np.zeros(0)
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(form, NumberForm) and isinstance(value, numbers.Real | np.bool_):
        if form.is_flag and isinstance(value, float) and value not in (0, 1):
            raise WrongResult(f"{form.name} is {value}, but must be True or False, and come after the reward")
        return np.array([float(bool(value) if form.is_flag else value)])
    if isinstance(form, NumberForm | NoneForm) or not _is_sequence(value):
        raise WrongResult(wrong_kind(form, f"of type {type(value).__name__}"))
    if len(value) != len(form):
        raise WrongResult(wrong_length(form, len(value)))
    if isinstance(value, np.ndarray) and value.ndim == 1 and form.times > 1 and isinstance(form[0], NumberForm):
        return value.astype(np.float64)  # An observation may have millions of numbers, too many to check one by one.
    return np.concatenate([np.zeros(0), *(_flat_numbers(form[k], item) for k, item in enumerate(value))])
