"""Runs a task's functions as plain Python, with the arguments that their compiled forms get."""

import contextlib
import numbers
from collections import namedtuple
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from widestep._user.results import Form, Number, result_form, wrong_kind, wrong_length
from widestep._user.rng import Rng
from widestep._user.task import Task, functions_of, title


class WrongResult(ValueError):
    """A function returned something of the wrong form."""


def params_class(task: Task) -> Any:
    return namedtuple("Params", task.params)


class PlainTask:
    """At the default parameters. Each call returns its result as flat float32, as the engine would store it."""

    def __init__(self, task: Task) -> None:
        self._task, self._functions = task, functions_of(task)
        self._p = params_class(task)(*_floats(list(task.params.values())))

    def reset(self, rng: Rng) -> np.ndarray:
        return self._call("reset", self._p, rng)

    def step(self, state: np.ndarray, action: Any, rng: Rng) -> np.ndarray:
        """The state, then the reward and terminated."""
        space = self._task.action_space
        action = int(action) if isinstance(space, Discrete) else _floats(np.clip(action, space.low, space.high))
        return self._call("step", _floats(state), action, self._p, rng)

    def observe(self, state: np.ndarray) -> np.ndarray:
        return self._call("observe", _floats(state), self._p)

    def draw(self, state: np.ndarray) -> np.ndarray:
        return self._call("draw", _floats(state), self._p)

    def _call(self, role: str, *arguments: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = self._functions[role](*arguments)
            form = result_form(self._task, role, len(result) if _is_row(result) else 1)
            try:
                return np.array(list(_flattened(form, result)), np.float32)
            except WrongResult as error:
                raise WrongResult(f"in what {title(self._task, role)} returns, {error}") from None


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(np.asarray(values, np.float32).tolist())


def _is_row(value: Any) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _flattened(form: Form, value: Any) -> Iterator[float]:
    if isinstance(form, Number) and isinstance(value, numbers.Real | np.bool_):
        if form.is_flag and isinstance(value, float) and value not in (0, 1):
            raise WrongResult(f"{form.name} is {value}, but must be True or False, and come after the reward")
        yield float(bool(value) if form.is_flag else value)
    elif isinstance(form, Number) or not _is_row(value):
        raise WrongResult(wrong_kind(form, f"of type {type(value).__name__}"))
    elif len(value) != len(form.items):
        raise WrongResult(wrong_length(form, len(value)))
    else:
        for item_form, item in zip(form.items, value, strict=True):
            yield from _flattened(item_form, item)


@dataclass
class Trial:
    """What only running the functions can tell. The counts of draws affect speed, and never a result."""

    reset_draws: int = 0
    step_draws: int = 0
    picture_size: int | None = None


def try_out(task: Task) -> Trial:
    """Call each function a few times. This finds lists and arrays of the wrong length, which types do not show."""
    plain, trial = PlainTask(task), Trial()
    space = task.action_space
    for index in range(4):
        start, noise = Rng((0, 0, index, 1), None), Rng((0, 0, index, 1), 0)
        action = space.start + index % space.n if isinstance(space, Discrete) else np.zeros(space.shape)
        state = np.ones(len(task.state), np.float32)
        with _only_wrong_results():
            state = plain.reset(start)
        with _only_wrong_results():
            plain.step(state, action, noise)
        with _only_wrong_results():
            plain.observe(state)
        if task.draw is not None:
            with _only_wrong_results():
                trial.picture_size = plain.draw(state).size
        trial.reset_draws, trial.step_draws = max(trial.reset_draws, start.drawn), max(trial.step_draws, noise.drawn)
    return trial


@contextlib.contextmanager
def _only_wrong_results() -> Iterator[None]:
    """A function may raise for these arguments, and never be given them in earnest."""
    try:
        yield
    except WrongResult:
        raise
    except Exception:
        pass
