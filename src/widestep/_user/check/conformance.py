"""Defines `check_task`, and the checks that apply to every task, whether it is built in or a user's."""

import warnings

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from widestep._base.space_trees import leaf_spaces, name_at
from widestep._tasks.fields import action_bounds, field_of
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import find_task, task_ids
from widestep._user.api.task import Task
from widestep._user.check.mujoco_comparison import compare_with_mujoco
from widestep._user.check.python_comparison import compare_with_python
from widestep._user.check.random_episodes import NamedArrays, RandomEpisodes, Timestep, entry_name
from widestep._user.check.robot_habits import warn_of_computed_fields_in_reset, warn_of_unwritten_observations
from widestep._user.check.robot_phases import RecordedRobot
from widestep._user.registration import new_user_task
from widestep._user.robots.robot_task import RobotTask
from widestep._user.user_task import UserTask

_STEPS_BETWEEN_DRAWS = 10
_SHAPE_KINDS = range(5)


def check_task(task: Task | str) -> None:
    """Play random episodes of a task at its default parameters, and raise an error if the task has a mistake.

    These are the checks:

    - Rewards, observations and drawn shapes are finite, no state is NaN, and observations lie in their space.
    - The same seed gives the same episodes again.
    - In a task of your own, every value fits its field, and no update to a float32 is lost to rounding.
    - In a task of your own, the compiled functions agree with the same functions run as plain Python.

    A robot's steps are also repeated in MuJoCo itself. If they differ there, as when the model stops MuJoCo's solver
    early, a `UserWarning` says that a policy may not carry over, and why. A robot also gets a warning if `reset` reads
    a field that the physics has yet to compute, or if `observe` never writes some floats of the observation.

    An exception that one of the compiled functions raises is passed on.

    Args:
        task: A `Task`, or the id of a registered task. A `Task` need not be registered, and this does not register it.

    Raises:
        ValueError: If a check fails, with the function, state and action in the message, or if the id is unknown.
        TypeError: If `task` is neither a `Task` nor a string, or if one of its functions cannot be compiled.

    Examples:
        >>> import widestep
        >>> widestep.check_task("CartPole-v1")  # A task that passes prints nothing.
    """
    registered = _as_registered_task(task)
    if isinstance(registered, RobotTask):
        registered = RecordedRobot(registered)
    with warnings.catch_warnings():
        # A tuple task's warning about NaN only advises calling this function, which raises a better error below.
        warnings.filterwarnings("ignore", ".*check_task can show the cause", RuntimeWarning)
        episodes = RandomEpisodes(registered)
    _check_values(episodes)
    _check_determinism(episodes)
    shapes = _checked_shapes(episodes) if registered.draws and _has_own_picture(registered) else {}
    if isinstance(registered, UserTask):
        compare_with_python(registered.task, episodes, shapes)
    if isinstance(registered, RecordedRobot):
        warn_of_computed_fields_in_reset(registered)
        warn_of_unwritten_observations(registered, episodes)
        compare_with_mujoco(registered, episodes)


def _has_own_picture(task: RegisteredTask) -> bool:
    """Return False for a robot that leaves its picture to the engine."""
    return not isinstance(task, UserTask) or task.task.draw is not None


def _as_registered_task(task: Task | str) -> RegisteredTask:
    """Return the task's entry in the registry, which is compiled already, or else a new one that is not added."""
    if not isinstance(task, Task | str):
        raise TypeError(f"check_task takes a widestep.Task or a task's id, not {task!r}")
    if isinstance(task, str):
        return find_task(task)
    if task.id in task_ids() and getattr(find_task(task.id), "task", None) is task:
        return find_task(task.id)
    return new_user_task(task)


def _bounds(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum of each entry, for a space that is not nested."""
    if isinstance(space, Box):
        return space.low, space.high
    low, high = action_bounds(space).astype(np.int64).reshape(2, *field_of(space).shape)
    return low, high


def _first_true(mask: np.ndarray) -> tuple[int, tuple[int, ...]] | None:
    """Return the env of the first True entry and its index within that env, or None if there is no such entry."""
    if not mask.any():
        return None
    env, *index = map(int, np.unravel_index(np.argmax(mask), mask.shape))
    return env, tuple(index)


def _check_values(episodes: RandomEpisodes) -> None:
    """Check that states, rewards and observations are finite, and that observations lie in their space."""
    bounds = {
        name_at("observation", path): _bounds(leaf) for path, leaf in leaf_spaces(episodes.observation_space).items()
    }
    for time, now in enumerate(episodes.timesteps):
        # A typed field may be infinite on purpose, for example as the initial value of a running minimum.
        may_be_infinite = now.state.dtype.names is not None
        # A NaN from a robot's `control` is gone by the end of the step, since its env then counts as diverged.
        phases = episodes.phases(time) if time else None
        states = {"control": phases.controlled, "step": now.state} if phases else {"step": now.state}
        for role, state in states.items():
            for name, values in episodes.variables(state).items():
                if values.dtype.kind != "f":
                    continue
                if bad := _first_true(np.isnan(values) if may_be_infinite else ~np.isfinite(values)):
                    env, index = bad
                    call = episodes.describe_transition(time, env, role)
                    raise _not_finite(call, entry_name(name, index), values[env][index])
        if bad := _first_true(~np.isfinite(now.rewards)):
            env, _ = bad
            raise _not_finite(episodes.describe_transition(time, env), "reward", now.rewards[env])
        for name, (low, high) in bounds.items():
            values = now.observations[name]
            if bad := _first_true(~np.isfinite(values)):
                env, index = bad
                call = episodes.describe_call("observe", time, env)
                raise _not_finite(call, entry_name(name, index), values[env][index])
            if episodes.task.keeps_to_its_space and (bad := _first_true((values < low) | (values > high))):
                env, index = bad
                call = episodes.describe_call("observe", time, env)
                raise ValueError(
                    f"{call} gives {entry_name(name, index)} = {values[env][index]!s}, "
                    f"outside observation_space, which allows {low[index]!s} to {high[index]!s}"
                )


def _not_finite(call: str, name: str, value: np.floating) -> ValueError:
    return ValueError(f"{call} gives {name} = {value}, but it must be finite as a {value.dtype}")


def _check_determinism(episodes: RandomEpisodes) -> None:
    """Check that a replay gives the same results. It has fewer envs, which must not affect those that remain."""

    def results_by_role(now: Timestep) -> dict[str, NamedArrays]:
        stepped = episodes.variables(now.state) | {"the reward": now.rewards, "terminated": now.terminated}
        masks = {} if now.masks is None else {"mask": now.masks}
        return {"step": stepped, "observe": now.observations, "action_mask": masks}

    num_envs = episodes.num_envs - 2
    for time, (original, replayed) in enumerate(zip(episodes.timesteps, episodes.replay(num_envs), strict=True)):
        for role, again in results_by_role(replayed).items():
            for name, values in results_by_role(original)[role].items():
                if bad := _first_true(values[:num_envs] != again[name]):
                    env, index = bad
                    if role == "step":
                        call = episodes.describe_transition(time, env)
                    else:
                        call = episodes.describe_call(role, time, env)
                    raise ValueError(
                        f"{call} is not deterministic: the same seed gave {entry_name(name, index)} = "
                        f"{values[env][index]!s} and then {again[name][env][index]!s}; draw only from rng"
                    )


def _checked_shapes(episodes: RandomEpisodes) -> dict[int, np.ndarray]:
    """Check the shapes that the task draws at some of the timesteps, and return them by time.

    They come from `simulate`, which resets no env. So an env that was reset at that timestep has zeros.
    """
    envs, shapes_by_time = episodes.new_envs(episodes.num_envs), {}
    envs.reset(seed=0)
    for time, now in enumerate(episodes.timesteps[1:], 1):
        if time % _STEPS_BETWEEN_DRAWS == 1:
            objects = envs.simulate(now.actions[None], record=["objects"]).objects
            assert objects is not None
            shapes_by_time[time] = shapes = objects[0]
            kinds, sizes, colours = shapes[..., 0], shapes[..., 4:6], shapes[..., 6:]
            valid = np.isfinite(shapes).all(-1) & np.isin(kinds, _SHAPE_KINDS) & (sizes >= 0).all(-1)
            valid &= ((colours >= 0) & (colours <= 1)).all(-1)
            if bad := _first_true(~valid):
                env, (k,) = bad
                raise ValueError(
                    f"{episodes.describe_call('draw', time, env)} gives shape {k} as {shapes[env, k].tolist()}, "
                    "but a shape must be finite, with a kind from 0 to 4, no negative size and colours from 0 to 1"
                )
        envs.step(now.actions)
    return shapes_by_time
