"""Warns of two mistakes in a robot's functions that give zeros and no error."""

import warnings

import numpy as np

from widestep._user.api.plain_task import PlainTask, out_dtype
from widestep._user.api.references import names_used, strings_used
from widestep._user.api.task import function_label, functions_of
from widestep._user.check.random_episodes import RandomEpisodes, entry_name, named_arrays
from widestep._user.check.robot_phases import RecordedRobot

_STEPS_BETWEEN_CALLS = 10


def warn_of_computed_fields_in_reset(robot: RecordedRobot) -> None:
    """Warn if `reset` or one of its helpers names a field that the physics has yet to compute."""
    reset = [functions_of(robot.task)["reset"]]
    if names := sorted((names_used(reset) | strings_used(reset)).intersection(robot.robot.read_fields)):
        warnings.warn(
            f"{function_label(robot.task, 'reset')} reads s.{names[0]}, which is zero until reset has returned; "
            "compute the value from s.qpos or the model, or read it in control when s.time == 0",
            stacklevel=3,
        )


def warn_of_unwritten_observations(robot: RecordedRobot, episodes: RandomEpisodes) -> None:
    """Warn of floats in the observation that were always zero, and that stay NaN if `observe` is given NaN there."""
    start = np.zeros((), out_dtype(robot.task.observation_space))
    floats = {name: each for name, each in named_arrays(start, "observation").items() if each.dtype.kind == "f"}
    for name, values in floats.items():
        values[~np.any([now.observations[name].any(axis=0) for now in episodes.timesteps], axis=0)] = np.nan
    plain = PlainTask(robot.task)
    for now in episodes.timesteps[::_STEPS_BETWEEN_CALLS]:
        if any(np.isnan(values).any() for values in floats.values()):
            observed = named_arrays(plain.observe(now.state[-1], start), "observation")
            for name, values in floats.items():
                values[~np.isnan(observed[name])] = 0
    for name, values in floats.items():
        if len(unwritten := np.argwhere(np.isnan(values))):
            warnings.warn(
                f"{function_label(robot.task, 'observe')} never wrote {len(unwritten)} of the {values.size} entries of "
                f"{name}, starting at {entry_name(name, unwritten[0])}; write them, or make observation_space smaller",
                stacklevel=3,
            )
