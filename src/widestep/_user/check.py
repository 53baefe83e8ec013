"""The conformance checks that every task must pass, whoever compiled it."""

import contextlib
import copy
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from widestep._env.vector import VectorEnv, batch_behind
from widestep._native.engine import SHAPE_FLOATS
from widestep._tasks.registry import RegisteredTask, add_task, find_task, remove_task, task_ids
from widestep._user.plain import PlainTask, WrongResult
from widestep._user.registration import UserTask
from widestep._user.rng import Rng
from widestep._user.task import Task, title

_ENVS = 67  # more than a group, with a ragged end
_PLAIN_ENVS = 8
_STEPS = (200, 1000)  # the fewest and the most; between them, enough to pass the time limit
_PICTURE_EVERY = 10
_KINDS = range(5)
_TOLERANCE = 1e-5  # for one step from the same state, so that chaos cannot build up


@dataclass
class Moment:
    """All envs after a reset or a step. Those that are `fresh` have just been reset."""

    fresh: np.ndarray
    state: np.ndarray
    observations: np.ndarray
    streams: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


def check_task(task: Task | str) -> None:
    """Play random episodes of a task, registered or not, or of an id, and raise a ValueError that says what is wrong.

    All values must be finite, observations must lie in their space, a seed must give the same episodes again, and the
    compiled functions must agree with plain Python. An exception from one of the functions is passed on.
    """
    with _registered(task) as registered:
        run = Run(registered)
        run.check_values()
        run.check_determinism()
        pictures = run.checked_pictures() if registered.draws else {}
        if isinstance(registered, UserTask):
            run.check_against_plain(registered.task, pictures)


@contextlib.contextmanager
def _registered(task: Task | str) -> Iterator[RegisteredTask]:
    """A task that is not registered gets a passing id, so that its own stays free."""
    if not isinstance(task, Task | str):
        raise TypeError(f"check_task takes a widestep.Task or a task's id, not {task!r}")
    if isinstance(task, str):
        yield find_task(task)
    elif task.id in task_ids() and getattr(find_task(task.id), "task", None) is task:
        yield find_task(task.id)
    else:
        passing = UserTask(task)
        passing.id = f"checking_{uuid.uuid4().hex}"
        add_task(passing)
        try:
            yield passing
        finally:
            remove_task(passing.id)


class Run:
    """Seeded episodes with random actions, and the checks on them."""

    def __init__(self, task: RegisteredTask) -> None:
        self._task, self._names = task, task.definition.state
        envs = VectorEnv(task.id, _ENVS, num_threads=1)
        self._space: Any = envs.single_observation_space
        self._actions = _random_actions(envs, int(np.clip((task.max_episode_steps or 0) + 2, *_STEPS)))
        self._moments = _play(envs, self._actions)

    def _title(self, role: str) -> str:
        return title(self._task.task, role) if isinstance(self._task, UserTask) else f"{self._task.id}'s {role}"

    def _state_words(self, state: np.ndarray) -> str:
        return f"({', '.join(f'{name}={value!s}' for name, value in zip(self._names, state, strict=True))})"

    def _move_words(self, time: int, env: int) -> str:
        """The call that brought an env to where it is at this time."""
        now, before = self._moments[time], self._moments[time - 1]
        if now.fresh[env]:
            return self._title("reset")
        state = self._state_words(before.state[env])
        return f"{self._title('step')}, for the state {state} and action {now.actions[env]},"

    def _view_words(self, role: str, time: int, env: int) -> str:
        return f"{self._title(role)}, for the state {self._state_words(self._moments[time].state[env])},"

    def check_values(self) -> None:
        low, high = self._space.low, self._space.high
        for time, now in enumerate(self._moments):
            for env, k in np.argwhere(~np.isfinite(now.state)):
                raise _not_finite(self._move_words(time, env), self._names[k], now.state[env, k])
            for env in np.flatnonzero(~np.isfinite(now.rewards)).tolist():
                raise _not_finite(self._move_words(time, env), "reward", now.rewards[env])
            for env, k in np.argwhere(~np.isfinite(now.observations)):
                raise _not_finite(self._view_words("observe", time, env), f"observation[{k}]", now.observations[env, k])
            for env, k in np.argwhere((now.observations < low) | (now.observations > high)):
                raise ValueError(
                    f"{self._view_words('observe', time, env)} gives observation[{k}] = {now.observations[env, k]!s}, "
                    f"outside observation_space, which allows {low[k]!s} to {high[k]!s}"
                )

    def check_determinism(self) -> None:
        """With fewer envs, which must make no difference to those that are left."""
        count = _ENVS - 2
        again = _play(VectorEnv(self._task.id, count, num_threads=1), self._actions[:, :count])
        for time, (one, other) in enumerate(zip(self._moments, again, strict=True)):
            for field in ("state", "rewards", "terminated", "observations"):
                for env, *_ in np.argwhere(getattr(one, field)[:count] != getattr(other, field)):
                    is_view = field == "observations"
                    call = self._view_words("observe", time, env) if is_view else self._move_words(time, env)
                    raise ValueError(
                        f"{call} is not deterministic: the same seed gave the {field.removesuffix('s')} "
                        f"{getattr(one, field)[env]} and then {getattr(other, field)[env]}; "
                        "take random numbers only from rng"
                    )

    def checked_pictures(self) -> dict[int, np.ndarray]:
        """The shapes of some moments, by time. They come from `simulate`, and so are zeros for a fresh env."""
        envs, pictures = VectorEnv(self._task.id, _ENVS, num_threads=1), {}
        envs.reset(seed=0)
        for time, actions in enumerate(self._actions, 1):
            if time % _PICTURE_EVERY == 1:
                pictures[time] = shapes = envs.simulate(actions[None], record=["objects"]).objects[0]  # type: ignore[index]
                good = np.isfinite(shapes).all(-1) & np.isin(shapes[..., 0], _KINDS) & (shapes[..., 4:6] >= 0).all(-1)
                for env, k in np.argwhere(~(good & ((shapes[..., 6:] >= 0) & (shapes[..., 6:] <= 1)).all(-1))):
                    raise ValueError(
                        f"{self._view_words('draw', time, env)} gives shape {k} as {shapes[env, k].tolist()}, "
                        "but a shape must be finite, with a kind from 0 to 4, no negative size and colours from 0 to 1"
                    )
            envs.step(actions)
        return pictures

    def check_against_plain(self, task: Task, pictures: dict[int, np.ndarray]) -> None:
        plain = PlainTask(task)
        outputs = [f"observation[{k}]" for k in range(self._space.shape[0])]
        for time, env in np.ndindex(len(self._moments), _PLAIN_ENVS):
            now, before = self._moments[time], self._moments[time - 1]
            state, stream = now.state[env], now.streams[env].tolist()
            if now.fresh[env]:
                _compare(self._move_words(time, env), self._names, state, plain.reset, Rng(stream, None))
            else:
                arguments = before.state[env], now.actions[env], Rng(stream, int(before.steps[env]))
                result = np.array([*state, now.rewards[env], now.terminated[env]])
                names = *self._names, "reward", "terminated"
                _compare(self._move_words(time, env), names, result, plain.step, *arguments)
            _compare(self._view_words("observe", time, env), outputs, now.observations[env], plain.observe, state)
            if time in pictures and not now.fresh[env]:
                shapes = pictures[time][env].ravel()
                places = [f"shape[{k // SHAPE_FLOATS}][{k % SHAPE_FLOATS}]" for k in range(shapes.size)]
                _compare(self._view_words("draw", time, env), places, shapes, plain.draw, state)


def _random_actions(envs: VectorEnv, steps: int) -> np.ndarray:
    """A few envs hold one action throughout, which reaches states that dithering does not."""
    space: Any = copy.deepcopy(envs.action_space)
    space.seed(0)
    actions = np.array([space.sample() for _ in range(steps)])
    single: Any = envs.single_action_space
    if isinstance(single, Discrete):
        actions[0, :2] = single.start, single.start + single.n - 1
    else:
        actions[0, :2] = np.where(np.isfinite([single.low, single.high]), [single.low, single.high], actions[0, :2])
    actions[:, :4] = actions[0, :4]
    return actions


def _play(envs: VectorEnv, actions: np.ndarray) -> list[Moment]:
    count, arrays = envs.num_envs, batch_behind(envs).arrays

    def moment(fresh: np.ndarray, observations: np.ndarray, *outcome: np.ndarray) -> Moment:
        streams, steps = arrays["streams"].copy(), arrays["steps"].copy()
        return Moment(fresh, envs.get_state(), observations, streams, steps, *outcome)

    ended = np.zeros(count, np.bool_)
    moments = [moment(~ended, envs.reset(seed=0)[0], actions[0], np.zeros(count), ended)]
    for row in actions:
        observations, rewards, terminated, truncated, _ = envs.step(row)
        moments.append(moment(ended, observations, row, rewards, terminated))
        ended = terminated | truncated
    return moments


def _not_finite(call: str, name: str, value: float) -> ValueError:
    return ValueError(f"{call} gives {name} = {value}, but it must be finite as a float32")


def _compare(call: str, names: Sequence[str], compiled: np.ndarray, plain: Callable[..., Any], *arguments: Any) -> None:
    try:
        expected = plain(*arguments)
    except WrongResult:
        raise
    except Exception as error:
        raise ValueError(f"{call} raises {error!r} as plain Python, but not when compiled") from error
    for k in np.flatnonzero(~(abs(compiled - expected) <= _TOLERANCE * (1 + abs(compiled)))).tolist():
        raise ValueError(
            f"{call} gives {names[k]} = {compiled[k]!s} when compiled, but {expected[k]!s} as plain Python; "
            "compiled code keeps the values that globals had at first, and its integers have 64 bits"
        )
