"""Calls a task's functions a few times in plain Python, for what only running them can tell."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widestep._tasks.fields import action_bounds
from widestep._user.api.plain import PlainTask
from widestep._user.api.results import WrongResult
from widestep._user.api.rng import MAX_AHEAD, Rng
from widestep._user.api.spaces import choice_counts
from widestep._user.api.task import Task, is_typed

_ROUNDS = 4
_MAX_LINES = 50_000  # of one call, which may be a thousand times as slow as when compiled


@dataclass
class Draws:
    """The first draws of a call, which are worth making ahead. They affect speed, and never a result."""

    count: int = 0
    normals: int = 0  # a bit for each that is a normal

    def include(self, rng: Rng) -> None:
        self.count, self.normals = min(max(self.count, rng.drawn), MAX_AHEAD), self.normals | rng.normals


@dataclass
class Trial:
    reset_draws: Draws = field(default_factory=Draws)
    step_draws: Draws = field(default_factory=Draws)
    picture_size: int | None = None


class _TooLong(BaseException):
    pass


def try_out(task: Task) -> Trial:
    """This also finds lists and arrays of the wrong length, which types do not show."""
    plain, trial = PlainTask(task), Trial()
    for index in range(_ROUNDS):
        start, noise, state = Rng((0, 0, index, 1), None), Rng((0, 0, index, 1), 0), None
        with _briefly(patient=task.draw is not None and index == 0):  # nothing else can count a list of shapes
            state = plain.reset(start).state
        if state is not None:
            with _briefly():
                plain.step(state, _some_action(task, plain, state, index), noise)
            if not is_typed(task):
                with _briefly():
                    plain.observe(state)
            if task.draw is not None and trial.picture_size is None:
                with _briefly(patient=True):
                    trial.picture_size = plain.draw(state).size
        trial.reset_draws.include(start)
        trial.step_draws.include(noise)
    return trial


def _some_action(task: Task, plain: PlainTask, state: np.ndarray, index: int) -> np.ndarray:
    space: Any = task.action_space
    low, high = action_bounds(space)
    if task.action_mask is not None:
        masks = np.split(plain.action_mask(state), np.cumsum(choice_counts(space))[:-1])
        action = low + [np.flatnonzero(mask)[index % mask.sum()] for mask in masks]
    else:
        action = np.clip(0, low, high) if space.dtype.kind == "f" else low + index % (high - low + 1)
    return action.astype(space.dtype).reshape(space.shape)


@contextlib.contextmanager
def _briefly(patient: bool = False) -> Iterator[None]:
    """Give up on a call that raises or runs long. If it does so in earnest, that will be reported then."""
    left = _MAX_LINES * (100 if patient else 1)

    def count_line(*_: Any) -> Any:
        nonlocal left
        left -= 1
        if left < 0:
            raise _TooLong
        return count_line

    earlier = sys.gettrace()
    try:
        try:
            sys.settrace(count_line)
            with np.errstate(all="ignore"):
                yield
        finally:
            sys.settrace(earlier)
    except WrongResult:
        raise
    except (Exception, _TooLong):
        pass
