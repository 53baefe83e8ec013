"""Decides when a task counts as solved, and makes the envs on which a policy is scored."""

import dataclasses
import math
from typing import Any

import numpy as np

from widestep._curriculum.curriculum import Curriculum, lesson_counts
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind, make_vec
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import find_task

TEST_EPISODES = 100  # A task is solved when the mean return of this many episodes reaches its target.
FALLBACK_STEP_LIMIT = 1000


def target_return(task_id: str) -> float | None:
    """Return the mean return at which a task counts as solved, or None if it has no target."""
    return find_task(task_id).target


def surely_reaches(returns: np.ndarray, target: float | None) -> bool:
    """Return True if the mean return exceeds the target by a margin, so that a test on new episodes should pass too.

    The margin is three standard errors of a mean over `TEST_EPISODES` episodes. A target of None is never reached.
    """
    return target is not None and bool(returns.mean() - 3 * returns.std() / math.sqrt(TEST_EPISODES) >= target)


def step_limit(task: str | RegisteredTask) -> int:
    """Return the task's step limit, or a fallback if it has none, so that its episodes are sure to end."""
    return find_task(task).max_episode_steps or FALLBACK_STEP_LIMIT


def make_vec_with_step_limit(task: Any, num_envs: int, **keywords: Any) -> VectorEnv:
    """Call `make_vec`, and give the envs a step limit even if the task has none. `task` is an id or a found task."""
    return make_vec(task, num_envs, **{"max_episode_steps": step_limit(task), **keywords})


def in_last_lessons(curriculum: Curriculum | None) -> bool:
    """Return True if every parameter of the curriculum is in its last lesson, or if there is no curriculum."""
    if curriculum is None:
        return True
    return all(curriculum.lessons[name] == count - 1 for name, count in lesson_counts(curriculum).items())


def resized_copy(batch: Batch, count: int) -> VectorEnv:
    """Return `count` new envs with the task and the parameters of the batch, and always with a step limit.

    If a parameter differs between envs, the new envs take their values from envs spread evenly over the batch.
    """
    limit = batch.step_limit or FALLBACK_STEP_LIMIT
    changes: dict[str, Any] = {"id": batch.registered_task, "num_envs": count, "max_episode_steps": limit}
    envs = make_vec(**batch.arguments | changes, params=batch.task.keywords)
    source_envs = np.arange(count) * batch.count // count
    with batch.lock:
        settings = {
            name: dataclasses.replace(setting, value=setting.value[source_envs]) if np.ndim(setting.value) else setting
            for name, setting in batch.settings.items()
        }
    batch_behind(envs).use_settings(settings)
    return envs
