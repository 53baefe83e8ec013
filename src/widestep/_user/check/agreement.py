"""Holds a user's compiled functions to what they do as plain Python, one call at a time from the same state."""

import collections
import contextlib
import time as clock
from collections.abc import Iterator
from typing import Any

import numpy as np

from widestep._native.engine import SHAPE_FLOATS
from widestep._user.api.plain import PlainTask
from widestep._user.api.results import WrongResult
from widestep._user.api.rng import Rng
from widestep._user.api.state import DoesNotFit
from widestep._user.api.task import Task, is_typed
from widestep._user.check.episodes import Episodes, Named, entry, named

_ENVS = 8
_MAX_SECONDS = 20  # plain Python may be a thousand times as slow
_TOLERANCE = 1e-5
_NOTABLE_CHANGE = 1e-3


def check_against_plain(task: Task, episodes: Episodes, pictures: dict[int, np.ndarray]) -> None:
    plain, deadline = PlainTask(task), clock.monotonic() + _MAX_SECONDS
    rounding = _Rounding(task, plain, episodes)
    for time, env in np.ndindex(len(episodes.moments), min(_ENVS, episodes.count)):
        if time > 1 and clock.monotonic() > deadline:
            break
        now, before = episodes.moments[time], episodes.moments[time - 1]
        state, stream = now.state[env], now.streams[env].tolist()
        with _blaming(episodes.move_words, time, env):
            if now.fresh[env]:
                outcome = plain.reset(Rng(stream, None))
            else:
                outcome = plain.step(before.state[env], now.actions[env], Rng(stream, int(before.steps[env])))
                rounding.look_at(time, env)
            _compare(episodes.variables(state), episodes.variables(outcome.state))
            _compare({"reward": now.rewards[env]}, {"reward": outcome.reward})
            _compare({"terminated": now.terminated[env]}, {"terminated": outcome.terminated})
            if now.steps[env] != task.max_episode_steps:
                _compare({"truncated": now.truncated[env]}, {"truncated": outcome.truncated})
        with _blaming(episodes.view_words, "observe", time, env):
            compiled = {name: values[env] for name, values in now.observations.items()}
            _compare(compiled, named(plain.observe(state), "observation"))
        if now.masks is not None:
            with _blaming(episodes.view_words, "action_mask", time, env):
                _compare({"mask": now.masks[env]}, {"mask": plain.action_mask(state)})
        if time in pictures and not now.fresh[env]:
            with _blaming(episodes.view_words, "draw", time, env):
                _compare({"shape": pictures[time][env]}, {"shape": plain.draw(state).reshape(-1, SHAPE_FLOATS)})
    rounding.judge()


class _Differs(Exception):
    pass


@contextlib.contextmanager
def _blaming(words: Any, *moment: Any) -> Iterator[None]:
    try:
        yield
    except WrongResult:
        raise
    except _Differs as error:
        raise ValueError(f"{words(*moment)} {error}") from None
    except DoesNotFit as error:
        raise ValueError(f"{words(*moment)} gives a value that is changed by storing it: {error}") from None
    except Exception as error:
        raise ValueError(f"{words(*moment)} raises {error!r} as plain Python, but not when compiled") from error


def _compare(compiled: Named, plain: dict[str, Any]) -> None:
    for name, given in compiled.items():
        ours, expected = np.asarray(given), np.asarray(plain[name])
        same = ours == expected
        if ours.dtype.kind in "fc" and not same.all():
            with np.errstate(all="ignore"):
                same = same | (abs(ours - expected) <= _TOLERANCE * (1 + np.minimum(abs(ours), abs(expected))))
        if not same.all():
            index = np.unravel_index(np.argmin(same), same.shape)
            raise _Differs(
                f"gives {entry(name, index)} = {ours[index]!s} when compiled, but {expected[index]!s} as plain Python; "
                "compiled code keeps the values that globals had at first, and its integers have 64 bits"
            )


class _Rounding:
    """Finds a float32 that is too large for what is added to it.

    Rounding takes something from every step, and all of a small one now and then. It counts as a loss only if the
    change would have gone on adding up, and as a fault only if that happens nearly always, or often to a large one.
    """

    def __init__(self, task: Task, plain: PlainTask, episodes: Episodes) -> None:
        self._plain, self._episodes, self._is_typed = plain, episodes, is_typed(task)
        variables = episodes.variables(episodes.moments[0].state)
        self._names = [name for name in task.state if name in variables and variables[name].dtype == np.float32]
        self._changes: collections.Counter[str] = collections.Counter()
        self._losses: dict[str, list[tuple[float, str]]] = {name: [] for name in self._names}

    def look_at(self, time: int, env: int) -> None:
        now, before = self._episodes.moments[time], self._episodes.moments[time - 1]

        def moved(exact: dict[str, Any]) -> dict[str, Any]:
            rng = Rng(now.streams[env].tolist(), int(before.steps[env]))
            return self._plain.step(before.state[env], now.actions[env], rng, exact).exact

        once, starts = moved({}) if self._names else {}, self._episodes.variables(before.state[env])
        for name in self._names:
            start, end = np.asarray(starts[name], np.float64), np.asarray(once[name])
            with np.errstate(all="ignore"):
                change, error = end - start, end.astype(np.float32) - end
                is_real = abs(change) > 1e-13 * abs(start)  # and not the rounding of a float64
                lost = is_real & (abs(error) > abs(change) / 5)
                if lost.any():
                    lost = lost & (abs(moved({name: end})[name] - end - change) < abs(change) / 10)
            if lost.any():
                index = np.unravel_index(np.argmax(abs(change) * lost), lost.shape)
                words = f"changes {entry(name, index)} by {change[index]:.6g}, but at {start[index]:.9g}"
                self._losses[name].append((abs(change[index]), f"{self._episodes.move_words(time, env)} {words}"))
            self._changes[name] += bool(is_real.any())

    def judge(self) -> None:
        for name, losses in self._losses.items():
            notable = sum(size >= _NOTABLE_CHANGE for size, _ in losses)
            if notable > self._changes[name] / 10 or len(losses) > max(0.95 * self._changes[name], 20):
                remedy = (
                    "make it a float or an int" if self._is_typed else f"use typed state, as in {{{name!r}: float}}"
                )
                raise ValueError(f"{max(losses)[1]} a float32 loses the change, or much of it; {remedy}")
