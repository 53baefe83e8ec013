"""When a task counts as solved, and trials of a policy."""

import copy
import dataclasses
import math
from typing import Any

import gymnasium
import numpy as np

from widestep._curriculum.curriculum import Curriculum, lesson_counts
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind, make_vec
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.evaluate import evaluate
from widestep._tasks.registry import RegisteredTask, find_task, is_built_in
from widestep.wrappers._base import stack_of

TEST_EPISODES = 100  # a task is solved when the mean return of this many episodes reaches its target
FALLBACK_STEP_LIMIT = 1000

# Where Gymnasium gives no threshold, or one that its current version of the task makes too hard or too slow to reach.
_OWN_TARGETS = {
    "Pendulum-v1": -200.0,
    "HalfCheetah-v5": 4800.0,
    "Walker2d-v5": 4000.0,
    "Hopper-v5": 2500.0,
    "Swimmer-v5": 300.0,
    "Reacher-v5": -5.0,
}


def target_return(task_id: str) -> float | None:
    """The mean return at which a task counts as solved, if it has one."""
    task = find_task(task_id)
    return _OWN_TARGETS.get(task.id, task.reward_threshold) if is_built_in(task.id) else task.reward_threshold


def surely_reaches(returns: np.ndarray, target: float | None) -> bool:
    """With three standard errors to spare, so that a test on fresh episodes passes too."""
    return target is not None and bool(returns.mean() - 3 * returns.std() / math.sqrt(TEST_EPISODES) >= target)


def step_limit(task: str | RegisteredTask) -> int:
    """The task's own limit, or one that makes its episodes end."""
    return find_task(task).max_episode_steps or FALLBACK_STEP_LIMIT


def make_limited(task: Any, num_envs: int, **keywords: Any) -> VectorEnv:
    """`make_vec`, with a step limit even for a task that has none."""
    return make_vec(task, num_envs, **{"max_episode_steps": step_limit(task), **keywords})


def in_last_lessons(curriculum: Curriculum | None) -> bool:
    if curriculum is None:
        return True
    return all(curriculum.lessons[name] == count - 1 for name, count in lesson_counts(curriculum).items())


def can_be_copied(envs: gymnasium.vector.VectorEnv) -> bool:
    """Other envs and wrappers may hold pipes, files or workers, which a copy would share, and close."""
    return stack_of(envs) is not None


def trial(envs: gymnasium.vector.VectorEnv, policy: MLPPolicy, episodes: int, rng: np.random.Generator) -> np.ndarray:
    """The returns of at least this many fresh episodes, in a copy of the envs, or else in themselves."""
    if can_be_copied(envs):
        envs = resized(batch_behind(envs), episodes) if type(envs) is VectorEnv else copy.deepcopy(envs)
    seeds = rng.integers(2**62, size=math.ceil(episodes / envs.num_envs)).tolist()
    return np.concatenate([evaluate(envs, policy, seed) for seed in seeds])


def resized(batch: Batch, count: int) -> VectorEnv:
    """Where parameters differ between envs, it takes those of envs spread evenly over the batch."""
    limit = batch.step_limit or FALLBACK_STEP_LIMIT
    changes: dict[str, Any] = {"id": batch.registered_task, "num_envs": count, "max_episode_steps": limit}
    envs = make_vec(**batch.arguments | changes, params=batch.task.keywords)
    chosen = np.arange(count) * batch.count // count
    with batch.lock:
        settings = {
            name: dataclasses.replace(setting, value=setting.value[chosen]) if np.ndim(setting.value) else setting
            for name, setting in batch.settings.items()
        }
    batch_behind(envs).use_settings(settings)
    return envs
