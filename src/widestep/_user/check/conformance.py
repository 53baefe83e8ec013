"""The conformance checks that every task must pass, whoever compiled it."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from widestep._tasks.fields import action_bounds
from widestep._tasks.registry import RegisteredTask, find_task, task_ids
from widestep._user.api.task import Task
from widestep._user.check.agreement import check_against_plain
from widestep._user.check.episodes import Episodes, Moment, Named, entry
from widestep._user.registration import UserTask

_PICTURE_EVERY = 10
_KINDS = range(5)


def check_task(task: Task | str) -> None:
    """Play random episodes of a task, registered or not, or of an id, and raise a ValueError that says what is wrong.

    Values must be finite and fit their fields, observations must lie in their space, a seed must give the same episodes
    again, and the compiled functions must agree with plain Python. An exception from one of the functions is passed on.
    """
    registered = _registered(task)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*check_task can show the cause", RuntimeWarning)
        episodes = Episodes(registered)
    _check_values(episodes)
    _check_determinism(episodes)
    pictures = _checked_pictures(episodes) if registered.draws else {}
    if isinstance(registered, UserTask):
        check_against_plain(registered.task, episodes, pictures)


def _registered(task: Task | str) -> RegisteredTask:
    if not isinstance(task, Task | str):
        raise TypeError(f"check_task takes a widestep.Task or a task's id, not {task!r}")
    if isinstance(task, str):
        return find_task(task)
    if task.id in task_ids() and getattr(find_task(task.id), "task", None) is task:
        return find_task(task.id)
    return UserTask(task)


def _bounds(space: Any, name: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(space, Dict):
        for key, child in space.items():
            yield from _bounds(child, f"{name}[{key!r}]")
    elif isinstance(space, Box):
        yield name, space.low, space.high
    else:
        low, high = action_bounds(space).astype(np.int64).reshape(2, *space.shape)
        yield name, low, high


def _first(chosen: np.ndarray) -> list[tuple[int, tuple[int, ...]]]:
    """The env and the index within it of the first chosen entry, if there is one."""
    if not chosen.any():
        return []
    env, *index = map(int, np.unravel_index(np.argmax(chosen), chosen.shape))
    return [(env, tuple(index))]


def _check_values(episodes: Episodes) -> None:
    bounds = list(_bounds(episodes.observation_space, "observation"))
    for time, now in enumerate(episodes.moments):
        may_be_infinite = now.state.dtype.names is not None  # as the best cost so far is, at first
        for name, values in episodes.variables(now.state).items():
            if values.dtype.kind == "f":
                for env, index in _first(np.isnan(values) if may_be_infinite else ~np.isfinite(values)):
                    raise _not_finite(episodes.move_words(time, env), entry(name, index), values[env][index])
        for env, _ in _first(~np.isfinite(now.rewards)):
            raise _not_finite(episodes.move_words(time, env), "reward", now.rewards[env])
        for name, low, high in bounds:
            values = now.observations[name]
            for env, index in _first(~np.isfinite(values)):
                raise _not_finite(episodes.view_words("observe", time, env), entry(name, index), values[env][index])
            for env, index in _first((values < low) | (values > high)):
                raise ValueError(
                    f"{episodes.view_words('observe', time, env)} gives {entry(name, index)} = {values[env][index]!s}, "
                    f"outside observation_space, which allows {low[index]!s} to {high[index]!s}"
                )


def _not_finite(call: str, name: str, value: Any) -> ValueError:
    return ValueError(f"{call} gives {name} = {value}, but it must be finite as a {value.dtype}")


def _check_determinism(episodes: Episodes) -> None:
    """With fewer envs, which must make no difference to those that are left."""

    def results(now: Moment) -> dict[str, Named]:
        moved = episodes.variables(now.state) | {"the reward": now.rewards, "terminated": now.terminated}
        masks = {} if now.masks is None else {"mask": now.masks}
        return {"step": moved, "observe": now.observations, "action_mask": masks}

    count = episodes.count - 2
    for time, (one, other) in enumerate(zip(episodes.moments, episodes.replayed(count), strict=True)):
        for role, again in results(other).items():
            for name, values in results(one)[role].items():
                for env, index in _first(values[:count] != again[name]):
                    call = episodes.move_words(time, env) if role == "step" else episodes.view_words(role, time, env)
                    raise ValueError(
                        f"{call} is not deterministic: the same seed gave {entry(name, index)} = "
                        f"{values[env][index]!s} and then {again[name][env][index]!s}; draw only from rng"
                    )


def _checked_pictures(episodes: Episodes) -> dict[int, np.ndarray]:
    """The shapes of some moments, by time. They come from `simulate`, and so are zeros for a fresh env."""
    envs, pictures = episodes.new_envs(episodes.count), {}
    envs.reset(seed=0)
    for time, now in enumerate(episodes.moments[1:], 1):
        if time % _PICTURE_EVERY == 1:
            pictures[time] = shapes = envs.simulate(now.actions[None], record=["objects"]).objects[0]  # type: ignore[index]
            good = np.isfinite(shapes).all(-1) & np.isin(shapes[..., 0], _KINDS) & (shapes[..., 4:6] >= 0).all(-1)
            for env, (k,) in _first(~(good & ((shapes[..., 6:] >= 0) & (shapes[..., 6:] <= 1)).all(-1))):
                raise ValueError(
                    f"{episodes.view_words('draw', time, env)} gives shape {k} as {shapes[env, k].tolist()}, "
                    "but a shape must be finite, with a kind from 0 to 4, no negative size and colours from 0 to 1"
                )
        envs.step(now.actions)
    return pictures
