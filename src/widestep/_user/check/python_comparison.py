"""Checks that a user's compiled functions agree with the same functions run as plain Python.

Each call is repeated from the state that the compiled run had, so that small differences cannot build up.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from time import monotonic

import numpy as np
from numpy.typing import ArrayLike

from widestep._native.task_table import SHAPE_FLOATS
from widestep._user.api.plain_task import PlainTask
from widestep._user.api.result_forms import WrongResult
from widestep._user.api.rng import Rng
from widestep._user.api.state import DoesNotFit
from widestep._user.api.task import Task
from widestep._user.check.float32_rounding import RoundingCheck
from widestep._user.check.random_episodes import NamedArrays, RandomEpisodes, entry_name, named_arrays

# Plain Python may be a thousand times slower, so it repeats only some of the envs, and only for so long.
_MAX_ENVS = 8
_MAX_SECONDS = 20
_TOLERANCE = 1e-5  # This is both the absolute and the relative tolerance for floats.


def compare_with_python(task: Task, episodes: RandomEpisodes, shapes: dict[int, np.ndarray]) -> None:
    """Repeat the recorded calls in plain Python, and raise a ValueError for the first that gives another result.

    `shapes` has what the compiled `draw` returned at some of the timesteps, by time. The same pass over the episodes
    also runs the check for updates that are lost to rounding.
    """
    plain, deadline = PlainTask(task), monotonic() + _MAX_SECONDS
    rounding = RoundingCheck(task, plain, episodes)
    for time, env in np.ndindex(len(episodes.timesteps), min(_MAX_ENVS, episodes.num_envs)):
        if time > 1 and monotonic() > deadline:
            break
        now = episodes.timesteps[time]
        state = now.state[env]
        if now.was_reset[env]:
            _compare_reset(plain, episodes, time, env)
        elif _compare_control(task, plain, episodes, time, env):
            _compare_step(task, plain, episodes, time, env, rounding)
        with _naming_the_call(partial(episodes.describe_call, "observe", time, env)):
            compiled = {name: values[env] for name, values in now.observations.items()}
            _compare(compiled, named_arrays(plain.observe(state), "observation"))
        if now.masks is not None:
            with _naming_the_call(partial(episodes.describe_call, "action_mask", time, env)):
                _compare({"mask": now.masks[env]}, {"mask": plain.action_mask(state)})
        if time in shapes and not now.was_reset[env]:
            with _naming_the_call(partial(episodes.describe_call, "draw", time, env)):
                _compare({"shape": shapes[time][env]}, {"shape": plain.draw(state).reshape(-1, SHAPE_FLOATS)})
    rounding.raise_if_updates_are_lost()


def _compare_reset(plain: PlainTask, episodes: RandomEpisodes, time: int, env: int) -> None:
    now = episodes.timesteps[time]
    with _naming_the_call(partial(episodes.describe_transition, time, env)):
        _compare_states(episodes, now.state[env], plain.reset(Rng(now.streams[env].tolist(), "reset")).state)


def _compare_control(task: Task, plain: PlainTask, episodes: RandomEpisodes, time: int, env: int) -> bool:
    """Compare a robot's `control`. Return False if its physics then diverged, so that `step` was not called."""
    now, before, phases = episodes.timesteps[time], episodes.timesteps[time - 1], episodes.phases(time)
    if phases and task.control:
        rng = Rng(now.streams[env].tolist(), "control", int(before.steps[env]))
        with _naming_the_call(partial(episodes.describe_transition, time, env, "control")):
            _compare_states(
                episodes, phases.controlled[env], plain.control(before.state[env], now.actions[env], rng).state
            )
    return not (phases and phases.simulated[env]["diverged"])


def _compare_step(
    task: Task, plain: PlainTask, episodes: RandomEpisodes, time: int, env: int, rounding: RoundingCheck
) -> None:
    now, before = episodes.timesteps[time], episodes.timesteps[time - 1]
    rng = Rng(now.streams[env].tolist(), "step", int(before.steps[env]))
    with _naming_the_call(partial(episodes.describe_transition, time, env)):
        result = plain.step(episodes.step_input(time, env), now.actions[env], rng)
        rounding.examine_step(time, env)
        _compare_states(episodes, now.state[env], result.state)
        _compare({"reward": now.rewards[env]}, {"reward": result.reward})
        _compare({"terminated": now.terminated[env]}, {"terminated": result.terminated})
        if now.steps[env] != task.max_episode_steps:  # At the time limit, the engine itself truncates.
            _compare({"truncated": now.truncated[env]}, {"truncated": result.truncated})


def _compare_states(episodes: RandomEpisodes, compiled: np.ndarray, plain: np.ndarray) -> None:
    """Compare the fields that a function can write."""
    names = episodes.task.fields(exact=False).state.dtype.names
    _compare(*(episodes.variables(state[list(names)] if names else state) for state in (compiled, plain)))


class _Mismatch(Exception):
    """A difference between the two runs. Its message lacks a subject, which `_naming_the_call` supplies."""


@contextlib.contextmanager
def _naming_the_call(describe: Callable[[], str]) -> Iterator[None]:
    """Turn an error in the block into a ValueError whose message starts with the call that `describe` names."""
    try:
        yield
    except WrongResult:  # Its message names the function already.
        raise
    except _Mismatch as error:
        raise ValueError(f"{describe()} {error}") from None
    except DoesNotFit as error:
        raise ValueError(f"{describe()} gives a value that is changed by storing it: {error}") from None
    except Exception as error:
        raise ValueError(f"{describe()} raises {error!r} as plain Python, but not when compiled") from error


def _compare(compiled: NamedArrays, plain: Mapping[str, ArrayLike]) -> None:
    """Raise `_Mismatch` for the first entry that differs. Floats need only agree within the tolerance."""
    for name, values in compiled.items():
        actual, expected = np.asarray(values), np.asarray(plain[name])
        same = actual == expected
        if actual.dtype.kind in "fc" and not same.all():
            with np.errstate(all="ignore"):
                same = same | (abs(actual - expected) <= _TOLERANCE * (1 + np.minimum(abs(actual), abs(expected))))
        if not same.all():
            index = np.unravel_index(np.argmin(same), same.shape)
            raise _Mismatch(
                f"gives {entry_name(name, index)} = {actual[index]!s} when compiled, "
                f"but {expected[index]!s} as plain Python; "
                "compiled code keeps the values that globals had at first, and its integers have 64 bits"
            )
