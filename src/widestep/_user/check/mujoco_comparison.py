"""Repeats a robot's steps in MuJoCo itself, and warns if a policy that was trained here would act otherwise there."""

import warnings
from collections.abc import Iterator

import numpy as np

from widestep._physics.in_mujoco import MujocoSimulation
from widestep._user.check.random_episodes import RandomEpisodes
from widestep._user.check.robot_phases import RecordedRobot
from widestep._user.robots.on_mujoco import simulate_record

_MAX_ENVS, _MAX_STEPS = 8, 100
# A step is not continuous, so a few differ even between two runs of MuJoCo. More than this share of them must differ
# by more than the tolerance, relative to 1 plus the largest entry of the field.
_TOLERANCE, _MAX_SHARE = 1e-2, 0.1


def compare_with_mujoco(task: RecordedRobot, episodes: RandomEpisodes) -> None:
    """Warn if MuJoCo's steps differ from ours, and say whether the model's solver settings are the cause."""
    robot = task.robot
    if robot.mujoco_model is None:
        warnings.warn(
            f"{task.id} was not compared with MuJoCo, which cannot run the model of a task that was loaded from a file",
            stacklevel=3,
        )
        return
    if not (difference := _worst_difference(task, episodes, converged=False)):
        return
    option = robot.mujoco_model.opt
    if _worst_difference(task, episodes, converged=True):
        cause = "That is so even when its solver converges, so the model may be too stiff or too light for float32"
    else:
        cause = (
            f"The model stops MuJoCo's solver early, with iterations={option.iterations} and "
            f"ls_iterations={option.ls_iterations}, whereas widestep's always converges. Raise those"
        )
    warnings.warn(
        f"a policy for {task.id} may not carry over to MuJoCo: from the same state, {difference}. {cause}, or test "
        "the policy with physics='mujoco'",
        stacklevel=3,
    )


def _worst_difference(task: RecordedRobot, episodes: RandomEpisodes, converged: bool) -> str | None:
    """Describe the first field that differs too often, or return None if there is none."""
    names = "qvel", "qpos", "act", *task.robot.read_fields
    pairs = list(_repeated_steps(task, episodes, converged))
    for name in names if pairs else ():
        ours, theirs = (np.array([pair[side][name].ravel() for pair in pairs]) for side in (0, 1))
        errors = np.abs(ours - theirs).max(axis=1, initial=0) / (1 + np.abs(theirs).max(axis=1, initial=0))
        if (share := np.mean(errors > _TOLERANCE)) > _MAX_SHARE:
            return f"one step there changes {name} by more than {_TOLERANCE:.0%} in {share:.0%} of the steps tried"
    return None


def _repeated_steps(
    task: RecordedRobot, episodes: RandomEpisodes, converged: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield our record and MuJoCo's after the physics of some steps. The solver keeps its warm start, as in a run."""
    simulation = MujocoSimulation(task.robot.mujoco_model, task.robot.model)
    if converged:
        option = simulation.model.opt
        option.solver, option.iterations, option.ls_iterations, option.tolerance = 2, 100, 50, 1e-10  # 2 is Newton's.
    for env in range(min(_MAX_ENVS, episodes.num_envs)):
        for now, phases in zip(episodes.timesteps[1 : 1 + _MAX_STEPS], task.phases, strict=False):
            ours, theirs = phases.simulated[env, ...], phases.controlled[env, ...].copy()
            if now.was_reset[env] or ours["diverged"]:
                simulation.data.qacc_warmstart = 0
            elif simulate_record(simulation, task.robot, theirs, task.task.frame_skip):
                yield ours, theirs
