"""Plays and records seeded episodes with random actions for `check_task`, and describes their calls for messages."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from widestep._env.vector import VectorEnv, batch_behind
from widestep._tasks.fields import action_bounds
from widestep._tasks.registered_task import RegisteredTask
from widestep._user.api.task import function_label
from widestep._user.api.task_spaces import choice_counts
from widestep._user.check.robot_phases import Phases, RecordedRobot
from widestep._user.user_task import UserTask

# The maximum is more than one group of SIMD lanes and not a multiple of it, so a partly filled group is tested too.
_MIN_ENVS, _MAX_ENVS = 6, 67
# Within these limits, the number of steps is chosen to pass the task's time limit.
_MIN_STEPS, _MAX_STEPS = 200, 1000
# To keep the whole recording within this size, a task with large arrays gets fewer envs, and then fewer steps.
_MAX_RECORDING_BYTES = 2**27
_MIN_STEPS_OF_LARGE_TASK = 4
# These envs repeat one action throughout, and so reach states that random actions would not.
_CONSTANT_ACTION_ENVS = 4

NamedArrays = dict[str, np.ndarray]


def named_arrays(values: np.ndarray | Mapping[str, Any], name: str) -> NamedArrays:
    """Return the arrays within nested records or dicts, under names such as "observation['stock']"."""
    keys = values.keys() if isinstance(values, Mapping) else values.dtype.names
    if keys is None:
        assert not isinstance(values, Mapping)
        return {name: values}
    found = NamedArrays()
    for key in keys:
        found |= named_arrays(values[key], f"{name}[{key!r}]" if name else key)
    return found


def entry_name(name: str, index: Sequence[SupportsIndex]) -> str:
    """Return the expression for one entry of an array, such as "grid[2, 3]"."""
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


@dataclass
class Timestep:
    """A record of all the envs after one call of `reset` or `step`. Every array has the envs on its first axis.

    `was_reset` marks the envs that this call reset, and `actions` are those that the call was given. `streams` and
    `steps` are each env's random stream and step count, from which plain Python can repeat its draws.
    """

    was_reset: np.ndarray
    state: np.ndarray
    observations: NamedArrays
    masks: np.ndarray | None
    streams: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class RandomEpisodes:
    """A recording of a task under random allowed actions. `timesteps[0]` is the reset, and each later one is a step."""

    def __init__(self, task: RegisteredTask) -> None:
        self.task, fields = task, task.fields(exact=False)
        self._robot = task.robot if isinstance(task, RecordedRobot) else None
        state_bytes = 3 * self._robot.whole_dtype.itemsize if self._robot else fields.state.nbytes
        env_bytes = state_bytes + fields.observations.nbytes
        steps = int(np.clip((task.max_episode_steps or 0) + 2, _MIN_STEPS, _MAX_STEPS))
        self.num_envs = int(np.clip(_MAX_RECORDING_BYTES // (env_bytes * steps), _MIN_ENVS, _MAX_ENVS))
        steps = int(np.clip(_MAX_RECORDING_BYTES // (env_bytes * self.num_envs), _MIN_STEPS_OF_LARGE_TASK, steps))
        envs = self.new_envs(self.num_envs)
        self.observation_space = envs.single_observation_space
        self._action_space, self._rng = envs.single_action_space, np.random.default_rng(0)
        self.timesteps = self._play(envs, _random_actions(envs, steps))

    def new_envs(self, num_envs: int) -> VectorEnv:
        # The task is passed in place of its id, because it need not be registered.
        return VectorEnv(self.task, num_envs, num_threads=1)  # type: ignore[arg-type]

    def replay(self, num_envs: int) -> list[Timestep]:
        """Play the first `num_envs` envs again, with the same seed and actions."""
        return self._play(self.new_envs(num_envs), np.array([now.actions[:num_envs] for now in self.timesteps[1:]]))

    def _play(self, envs: VectorEnv, actions: np.ndarray) -> list[Timestep]:
        arrays = batch_behind(envs).arrays

        def record(was_reset: np.ndarray, observations: Any, info: dict[str, Any], *transition: np.ndarray) -> Timestep:
            return Timestep(
                was_reset,
                self._robot.whole(arrays["state"][0], arrays["carried"][0]) if self._robot else envs.get_state(),
                named_arrays(observations, "observation"),
                info.get("action_mask"),
                arrays["streams"].copy(),
                arrays["steps"].copy(),
                *transition,
            )

        ended = np.zeros(envs.num_envs, np.bool_)
        timesteps = [record(~ended, *envs.reset(seed=0), actions[0], np.zeros(envs.num_envs), ended, ended)]
        for proposed in actions:
            masks = timesteps[-1].masks
            taken = proposed if masks is None else self._allowed_actions(proposed, masks)
            observations, rewards, terminated, truncated, info = envs.step(taken)
            timesteps.append(record(ended, observations, info, taken, rewards, terminated, truncated))
            ended = terminated | truncated
        return timesteps

    def _allowed_actions(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the actions, with each masked choice replaced by a random allowed one."""
        lowest = action_bounds(self._action_space)[0].astype(np.int64)
        choices = actions.reshape(len(actions), -1) - lowest
        for k, mask in enumerate(np.split(masks, np.cumsum(choice_counts(self._action_space))[:-1], axis=1)):
            keeps = mask[np.arange(len(mask)), choices[:, k]] | ~mask.any(axis=1)
            choices[:, k] = np.where(keeps, choices[:, k], (mask * (1 + self._rng.random(mask.shape))).argmax(axis=1))
        return (choices + lowest).reshape(actions.shape)

    def phases(self, time: int) -> Phases | None:
        """Return a robot's records from within the step that led to `time`, or None for any other task."""
        return self.task.phases[time - 1] if isinstance(self.task, RecordedRobot) else None

    def step_input(self, time: int, env: int) -> np.ndarray:
        """Return the state that `step` was given on the way to `time`. For a robot, that is after its physics."""
        phases = self.phases(time)
        return phases.simulated[env] if phases else self.timesteps[time - 1].state[env]

    def variables(self, state: np.ndarray) -> NamedArrays:
        """Return the variables or fields by name, from the state of one env or of all."""
        if state.dtype.names:
            return named_arrays(state, "")
        return dict(zip(self.task.definition.state, np.moveaxis(state, -1, 0), strict=False))

    def describe_transition(self, time: int, env: int, role: str = "step") -> str:
        """Return the subject of a message about the call of `reset` or `step` that gave an env its state at `time`."""
        now, before = self.timesteps[time], self.timesteps[time - 1]
        if now.was_reset[env]:
            return self._function_name("reset")
        state = self._describe_state(before.state[env])
        return f"{self._function_name(role)}, for the state {state} and action {now.actions[env]},"

    def describe_call(self, role: str, time: int, env: int) -> str:
        """Return the subject of a message about a call of `observe`, `action_mask` or `draw` on an env's state."""
        return f"{self._function_name(role)}, for the state {self._describe_state(self.timesteps[time].state[env])},"

    def _function_name(self, role: str) -> str:
        return function_label(self.task.task, role) if isinstance(self.task, UserTask) else f"{self.task.id}'s {role}"

    def _describe_state(self, state: np.ndarray) -> str:
        variables = self.variables(state[["qpos", "qvel", *self._robot.own_fields]] if self._robot else state)
        with np.printoptions(threshold=12, linewidth=10**6):
            text = ", ".join(f"{name}={value!s}" for name, value in variables.items())
        return "(" + text.replace("\n", "") + ")"


def _random_actions(envs: VectorEnv, steps: int) -> np.ndarray:
    """Return actions for each step and env. The first two envs hold the lowest and the highest action, if bounded."""
    space = copy.deepcopy(envs.action_space)
    space.seed(0)
    actions = np.array([space.sample() for _ in range(steps)])
    bounds = action_bounds(envs.single_action_space).reshape(actions[0, :2].shape)
    actions[0, :2] = np.where(abs(bounds) < 2**52, bounds, actions[0, :2])
    actions[:, :_CONSTANT_ACTION_ENVS] = actions[0, :_CONSTANT_ACTION_ENVS]
    return actions
