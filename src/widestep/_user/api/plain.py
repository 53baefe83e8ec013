"""Runs a task's functions as plain Python, with the arguments that their compiled forms get."""

import numbers
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from widestep._user.api.layout import fields_of
from widestep._user.api.results import Form, Nothing, Number, WrongResult, result_form, wrong_kind, wrong_length
from widestep._user.api.rng import Rng
from widestep._user.api.task import Task, functions_of, is_typed, title
from widestep._user.api.watched import arrays_of, narrowed, widened


def params_class(task: Task) -> Any:
    return namedtuple("Params", [*task.params, *task.tables])


def out_dtype(space: Any) -> np.dtype:
    """Of the `out` that `observe` fills. A Discrete is an array of one, so that it can be written to."""
    if hasattr(space, "spaces"):
        return np.dtype([(key, out_dtype(child)) for key, child in space.items()], align=True)
    return np.dtype((space.dtype, (1,) if isinstance(space, Discrete) else space.shape))


@dataclass
class Outcome:
    state: np.ndarray  # as the engine would store it
    exact: dict[str, np.ndarray]  # each variable or field before that
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class PlainTask:
    """At the default parameters. States and results are arrays, as the engine would store them."""

    def __init__(self, task: Task) -> None:
        self._task, self._functions, self._fields = task, functions_of(task), fields_of(task)
        tables = (table.view(np.recarray) if table.dtype.names else table for table in task.tables.values())
        self._p = params_class(task)(*_floats(list(task.params.values())), *tables)

    def reset(self, rng: Rng) -> Outcome:
        if not is_typed(self._task):
            return self._from_numbers(self._call("reset", self._p, rng))
        s = widened(np.zeros((), self._fields.state.dtype), "s")
        self._call("reset", s, self._p, rng)
        return Outcome(narrowed(s, self._fields.state.dtype, "s"), arrays_of(s))

    def step(self, state: np.ndarray, action: Any, rng: Rng, exact: Mapping[str, Any] | None = None) -> Outcome:
        """With `exact`, no float is rounded to its field, and the variables in it have those values to start with."""
        s = self._given(state, exact)
        result = self._call("step", s, self._action(action), self._p, rng)
        if not is_typed(self._task):
            return self._from_numbers(result)
        return Outcome(narrowed(s, state.dtype, "s"), arrays_of(s), result[0], *map(bool, result[1:]))

    def observe(self, state: np.ndarray) -> np.ndarray:
        if not is_typed(self._task):
            return _stored(self._call("observe", self._given(state), self._p))
        field = self._fields.observations
        out = self._filled("observe", state, out_dtype(self._task.observation_space))
        return out.reshape(-1).view(field.dtype).reshape(field.shape)

    def action_mask(self, state: np.ndarray) -> np.ndarray:
        assert self._fields.action_masks
        return self._filled("action_mask", state, np.dtype((np.bool_, self._fields.action_masks.shape)))

    def draw(self, state: np.ndarray) -> np.ndarray:
        return _stored(self._call("draw", self._given(state), self._p))

    def _given(self, state: np.ndarray, exact: Mapping[str, Any] | None = None) -> Any:
        if not is_typed(self._task):
            named = dict(zip(self._task.state, state.tolist(), strict=True)) | dict(exact or {})
            return tuple(map(float, named.values()))
        s = widened(np.asarray(state), "s", floats_too=exact is not None)
        for name, values in (exact or {}).items():
            s[name] = values
        return s

    def _action(self, action: Any) -> Any:
        space: Any = self._task.action_space
        if isinstance(space, Discrete):
            return int(action)
        clipped = np.clip(action, space.low, space.high) if isinstance(space, Box) else action
        return np.array(clipped, space.dtype) if is_typed(self._task) else _floats(clipped)

    def _filled(self, role: str, state: np.ndarray, dtype: np.dtype) -> np.ndarray:
        out = widened(np.zeros((), dtype), "out")
        self._call(role, self._given(state), self._p, out)
        return narrowed(out, dtype.base, "out")

    def _from_numbers(self, values: np.ndarray) -> Outcome:
        state, rest = np.split(values, [len(self._task.state)])
        outcome = (rest[0], bool(rest[1])) if len(rest) else ()
        return Outcome(_stored(state), dict(zip(self._task.state, state, strict=True)), *outcome)

    def _call(self, role: str, *arguments: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = self._functions[role](*arguments)
        try:
            return _flattened(result_form(self._task, role, len(result) if _is_row(result) else 1), result)
        except WrongResult as error:
            raise WrongResult(f"in what {title(self._task, role)} returns, {error}") from None


def _stored(values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(_stored(values).tolist())


def _is_row(value: Any) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _flattened(form: Form, value: Any) -> np.ndarray:
    if isinstance(form, Nothing) and value is None:
        return np.zeros(0)
    if isinstance(form, Number) and isinstance(value, numbers.Real | np.bool_):
        if form.is_flag and isinstance(value, float) and value not in (0, 1):
            raise WrongResult(f"{form.name} is {value}, but must be True or False, and come after the reward")
        return np.array([float(bool(value) if form.is_flag else value)])
    if isinstance(form, Number | Nothing) or not _is_row(value):
        raise WrongResult(wrong_kind(form, f"of type {type(value).__name__}"))
    if len(value) != len(form):
        raise WrongResult(wrong_length(form, len(value)))
    if isinstance(value, np.ndarray) and value.ndim == 1 and form.times > 1 and isinstance(form[0], Number):
        return value.astype(np.float64)
    return np.concatenate([np.zeros(0), *(_flattened(form[k], item) for k, item in enumerate(value))])
