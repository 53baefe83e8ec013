"""Makes a dry run of a task: a few calls in plain Python, to learn what the compiler cannot tell from the types."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widestep._native.task_table import DRAW_PURPOSES
from widestep._tasks.fields import action_bounds
from widestep._user.api.plain_task import PlainTask
from widestep._user.api.result_forms import WrongResult
from widestep._user.api.rng import MAX_PREDRAWN, Rng
from widestep._user.api.task import Task, is_typed
from widestep._user.api.task_spaces import choice_counts

_EPISODES = 4  # Each has one reset and one step.
_MAX_LINES = 50_000  # A call is abandoned after this many lines, since plain Python may be a thousand times slower.


@dataclass
class DrawPattern:
    """The random draws that a function was seen to start with, which the kernels then make in advance.

    `count` is their number, and bit k of `normal_mask` is set if draw k is a normal. A wrong guess costs speed, but
    never changes a result.
    """

    count: int = 0
    normal_mask: int = 0

    def include(self, rng: Rng) -> None:
        """Take account of the draws that one call made."""
        self.count = min(max(self.count, rng.draw_count), MAX_PREDRAWN)
        self.normal_mask |= rng.normal_mask


@dataclass
class DryRun:
    """The findings of a dry run.

    `draws` has the pattern of each function that takes `rng`, by role. `picture_size` is how many numbers `draw`
    returned, or None if it never did.
    """

    draws: dict[str, DrawPattern] = field(default_factory=lambda: {role: DrawPattern() for role in DRAW_PURPOSES})
    picture_size: int | None = None


class _TooManyLines(BaseException):
    """The signal that ends a slow call. It is not an `Exception`, so a user's `except Exception` cannot catch it."""


def do_dry_run(task: Task) -> DryRun:
    """Make a dry run of the task, and return what it found.

    Raises:
        WrongResult: If a function returns the wrong thing, such as a list or an array of the wrong length.
    """
    plain, findings = PlainTask(task), DryRun()
    for episode in range(_EPISODES):
        stream, state = (0, 0, episode, 1), None
        rngs = {role: Rng(stream, role) for role in findings.draws}
        # Only a call of `draw` can count a list of shapes, and it needs a state. So those two calls get more time.
        with _best_effort(patient=task.draw is not None and episode == 0):
            state = plain.reset(rngs["reset"]).state
        if state is not None:
            for role in ("control", "step") if task.control else ("step",):
                with _best_effort():
                    getattr(plain, role)(state, _valid_action(task, plain, state, episode), rngs[role])
            if not is_typed(task):
                with _best_effort():
                    plain.observe(state)
            if task.draw is not None and findings.picture_size is None:
                with _best_effort(patient=True):
                    findings.picture_size = plain.draw(state).size
        for role, rng in rngs.items():
            findings.draws[role].include(rng)
    return findings


def _valid_action(task: Task, plain: PlainTask, state: np.ndarray, episode: int) -> np.ndarray:
    """Return an action that the space and the mask allow. A discrete one varies with the episode."""
    space: Any = task.action_space
    low, high = action_bounds(space)
    if task.action_mask is not None:
        masks = np.split(plain.action_mask(state), np.cumsum(choice_counts(space))[:-1])
        action = low + [np.flatnonzero(mask)[episode % mask.sum()] for mask in masks]
    else:
        action = np.clip(0, low, high) if space.dtype.kind == "f" else low + episode % (high - low + 1)
    return action.astype(space.dtype).reshape(space.shape)


@contextlib.contextmanager
def _best_effort(patient: bool = False) -> Iterator[None]:
    """Silently abandon the block if it runs too long, or if it raises anything but `WrongResult`.

    An error that matters will come up again when the envs run, and is reported then.
    """
    lines_left = _MAX_LINES * (100 if patient else 1)

    def count_line(*_: object) -> Callable[..., Any]:
        nonlocal lines_left
        lines_left -= 1
        if lines_left < 0:
            raise _TooManyLines
        return count_line

    earlier_trace = sys.gettrace()
    try:
        try:
            sys.settrace(count_line)
            with np.errstate(all="ignore"):
                yield
        finally:
            sys.settrace(earlier_trace)
    except WrongResult:
        raise
    except (Exception, _TooManyLines):
        pass
