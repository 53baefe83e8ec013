"""Seeded episodes with random actions, kept whole for `check_task`, and words for what happened in them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from widestep._env.vector import VectorEnv, batch_behind
from widestep._tasks.fields import action_bounds
from widestep._tasks.registry import RegisteredTask
from widestep._user.api.spaces import choice_counts
from widestep._user.api.task import title
from widestep._user.registration import UserTask

_ENVS = (6, 67)  # the fewest and the most, which is more than a group, with a ragged end
_STEPS = (200, 1000)  # between them, enough to pass the time limit
_FEWEST_STEPS = 4
_MAX_BYTES = 2**27  # of all the moments; a task with large arrays gets fewer envs, and then fewer steps
_STEADY_ENVS = 4  # which hold one action throughout, and so reach states that dithering does not

Named = dict[str, np.ndarray]


def named(values: Any, name: str) -> Named:
    """The arrays within records or dicts, by names such as "observation['stock']"."""
    keys = values.keys() if isinstance(values, Mapping) else values.dtype.names
    if keys is None:
        return {name: values}
    return {
        path: part for key in keys for path, part in named(values[key], f"{name}[{key!r}]" if name else key).items()
    }


def entry(name: str, index: Any) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


@dataclass
class Moment:
    """All envs after a reset or a step. Those that are `fresh` have just been reset."""

    fresh: np.ndarray
    state: np.ndarray
    observations: Named
    masks: np.ndarray | None
    streams: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Episodes:
    def __init__(self, task: RegisteredTask) -> None:
        self.task, fields = task, task.fields(exact=False)
        size = fields.state.nbytes + fields.observations.nbytes
        steps = int(np.clip((task.max_episode_steps or 0) + 2, *_STEPS))
        self.count = int(np.clip(_MAX_BYTES // (size * steps), *_ENVS))
        steps = int(np.clip(_MAX_BYTES // (size * self.count), _FEWEST_STEPS, steps))
        envs = self.new_envs(self.count)
        self.observation_space: Any = envs.single_observation_space
        self._action_space, self._rng = envs.single_action_space, np.random.default_rng(0)
        self.moments = self._play(envs, _random_actions(envs, steps))

    def new_envs(self, count: int) -> VectorEnv:
        return VectorEnv(self.task, count, num_threads=1)  # type: ignore[arg-type]  # it need not be registered

    def replayed(self, count: int) -> list[Moment]:
        return self._play(self.new_envs(count), np.array([now.actions[:count] for now in self.moments[1:]]))

    def _play(self, envs: VectorEnv, actions: np.ndarray) -> list[Moment]:
        count, arrays = envs.num_envs, batch_behind(envs).arrays

        def moment(fresh: np.ndarray, observations: Any, info: dict[str, Any], *outcome: np.ndarray) -> Moment:
            shown = named(observations, "observation"), info.get("action_mask")
            return Moment(fresh, envs.get_state(), *shown, arrays["streams"].copy(), arrays["steps"].copy(), *outcome)

        ended = np.zeros(count, np.bool_)
        moments = [moment(~ended, *envs.reset(seed=0), actions[0], np.zeros(count), ended, ended)]
        for wished in actions:
            row = wished if moments[-1].masks is None else self._allowed(wished, moments[-1].masks)
            observations, rewards, terminated, truncated, info = envs.step(row)
            moments.append(moment(ended, observations, info, row, rewards, terminated, truncated))
            ended = terminated | truncated
        return moments

    def _allowed(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """The actions, with another in the place of each that is masked."""
        lowest = action_bounds(self._action_space)[0].astype(np.int64)
        choices = actions.reshape(len(actions), -1) - lowest
        for k, mask in enumerate(np.split(masks, np.cumsum(choice_counts(self._action_space))[:-1], axis=1)):
            keeps = mask[np.arange(len(mask)), choices[:, k]] | ~mask.any(axis=1)
            choices[:, k] = np.where(keeps, choices[:, k], (mask * (1 + self._rng.random(mask.shape))).argmax(axis=1))
        return (choices + lowest).reshape(actions.shape)

    def variables(self, state: np.ndarray) -> Named:
        """Of one env's state, or of all."""
        if state.dtype.names:
            return named(state, "")
        return dict(zip(self.task.definition.state, np.moveaxis(state, -1, 0), strict=False))

    def title(self, role: str) -> str:
        return title(self.task.task, role) if isinstance(self.task, UserTask) else f"{self.task.id}'s {role}"

    def _state_words(self, state: np.ndarray) -> str:
        with np.printoptions(threshold=12, linewidth=10**6):
            words = ", ".join(f"{name}={value!s}" for name, value in self.variables(state).items())
        return f"({words.replace(chr(10), '')})"

    def move_words(self, time: int, env: int) -> str:
        """The call that brought an env to where it is at this time."""
        now, before = self.moments[time], self.moments[time - 1]
        if now.fresh[env]:
            return self.title("reset")
        return (
            f"{self.title('step')}, for the state {self._state_words(before.state[env])} and action {now.actions[env]},"
        )

    def view_words(self, role: str, time: int, env: int) -> str:
        return f"{self.title(role)}, for the state {self._state_words(self.moments[time].state[env])},"


def _random_actions(envs: VectorEnv, steps: int) -> np.ndarray:
    space: Any = copy.deepcopy(envs.action_space)
    space.seed(0)
    actions = np.array([space.sample() for _ in range(steps)])
    ends = action_bounds(envs.single_action_space).reshape(actions[0, :2].shape)
    actions[0, :2] = np.where(abs(ends) < 2**52, ends, actions[0, :2])
    actions[:, :_STEADY_ENVS] = actions[0, :_STEADY_ENVS]
    return actions
