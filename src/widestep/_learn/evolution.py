"""An evolution strategy for a small network: keep the best members, mutate them, and repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from widestep._base.inputs import whole_number
from widestep._curriculum.curriculum import Curriculum, lesson_counts
from widestep._env.vector import VectorEnv, make_vec
from widestep._rollouts.collector import Collector
from widestep._rollouts.evaluate import evaluate
from widestep._rollouts.policy import MLPPolicy
from widestep._tasks.registry import find_task

GENERATIONS = 200
POPULATION = 256
ELITES = 16
EPISODES = 8  # for each member in a generation
HIDDEN = 8
SMALLEST_MUTATION, LARGEST_MUTATION = 0.2, 2.0  # small ones polish, and large ones escape local optima
VALIDATION_EPISODES = 256
TEST_EPISODES = 100  # a task is solved when the mean return of this many episodes reaches its target
FALLBACK_STEP_LIMIT = 1000

_CUSTOMARY_TARGETS = {"Pendulum-v1": -200.0}  # Gymnasium gives it no threshold


@dataclass(frozen=True)
class Champion:
    """A generation's best member, and its mean return on episodes that played no part in choosing it."""

    policy: MLPPolicy
    score: float
    generation: int  # from 1


def target_return(task_id: str) -> float | None:
    """The mean return at which a task counts as solved, if it has one."""
    task = find_task(task_id)
    return _CUSTOMARY_TARGETS.get(task.id) if task.reward_threshold is None else task.reward_threshold


def step_limit(task_id: str) -> int:
    """The task's own limit, or one that makes its episodes end."""
    return find_task(task_id).max_episode_steps or FALLBACK_STEP_LIMIT


def make_limited(task_id: str, num_envs: int, **keywords: Any) -> VectorEnv:
    """`make_vec`, with a step limit even for a task that has none."""
    return make_vec(task_id, num_envs, max_episode_steps=step_limit(task_id), **keywords)


def evolve(
    task_id: str,
    seed: int = 0,
    *,
    generations: int = GENERATIONS,
    curriculum: Curriculum | None = None,
    num_threads: int | None = None,
    on_generation: Callable[[Champion], object] | None = None,
) -> Champion:
    """Return the first champion that solves the task, in the last lessons of any curriculum, or else the best one."""
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    generations = whole_number(generations, "generations", 1)
    target, params = target_return(task_id), curriculum.params if curriculum else None
    envs = make_limited(task_id, POPULATION * EPISODES, num_threads=num_threads, params=params)
    validation_envs = make_limited(task_id, VALIDATION_EPISODES, num_threads=num_threads, params=params)
    genome = _Genome(validation_envs, int(rng.integers(2**62)))
    population = rng.normal(size=(POPULATION, genome.size))
    champions: list[Champion] = []  # of the current lessons

    for generation in range(1, generations + 1):
        # Env i runs member i % POPULATION, so all members meet the same starts, and luck does not rank them.
        starts = rng.integers(2**62, size=EPISODES).repeat(POPULATION).tolist()
        fitness = evaluate(envs, genome.policy(population), starts).reshape(EPISODES, POPULATION).mean(axis=0)
        elites = population[np.argsort(-fitness, kind="stable")[:ELITES]]

        policy = genome.policy(elites[0])
        returns = evaluate(validation_envs, policy, int(rng.integers(2**62)))
        if not np.isfinite(returns).all():
            raise ValueError(f"{task_id} gave a return that is not finite; widestep.check_task can tell where")
        champions.append(Champion(policy, float(returns.mean()), generation))
        if on_generation:
            on_generation(champions[-1])
        if _surely_reaches(returns, target) and (curriculum is None or _in_last_lessons(curriculum)):
            return champions[-1]
        progress = generation / generations
        if curriculum and progress < 1 and curriculum.update(validation_envs, returns, progress):
            envs.set_params(**curriculum.params)
            champions.clear()
        population = _offspring(elites, rng)
    return max(champions, key=lambda champion: champion.score)


def _offspring(elites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    parents = rng.choice(elites, POPULATION - ELITES)
    sizes = np.exp(rng.uniform(math.log(SMALLEST_MUTATION), math.log(LARGEST_MUTATION), (len(parents), 1)))
    return np.concatenate([elites, parents + sizes * rng.normal(size=parents.shape)])


def _surely_reaches(returns: np.ndarray, target: float | None) -> bool:
    """With three standard errors to spare, so that a test on fresh episodes passes too."""
    return target is not None and bool(returns.mean() - 3 * returns.std() / math.sqrt(TEST_EPISODES) >= target)


def _in_last_lessons(curriculum: Curriculum) -> bool:
    return all(curriculum.lessons[name] == count - 1 for name, count in lesson_counts(curriculum).items())


class _Genome:
    """Turns vectors of numbers near 1 in size into networks that suit the task's units."""

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        seen = Collector(envs, seed=seed).collect(32).observations
        rows = np.ascontiguousarray(seen.reshape(-1, seen.shape[-1]).T, np.float64)
        self._input_mean, spread = rows.mean(axis=1), rows.std(axis=1)
        self._input_scale = np.where(spread > 1e-9, spread, 1.0) * math.sqrt(len(rows))

        space: Any = envs.single_action_space
        ends = np.tile([[-1.0], [1.0]], space.n) if isinstance(space, Discrete) else np.array([space.low, space.high])
        low, high = np.where((np.abs(ends) < 1e30).all(axis=0), ends, [[-1.0], [1.0]])
        self._output_middle, self._output_scale = (high + low) / 2, (high - low) / 2
        self.size = HIDDEN * (len(rows) + 1) + len(low) * (HIDDEN + 1)

    def policy(self, genes: np.ndarray) -> MLPPolicy:
        """From (size,) genes, or (P, size) for a population. The scaling is folded into the weights."""
        members, inputs = genes.shape[:-1], len(self._input_mean)
        first, second = np.split(genes, [HIDDEN * (inputs + 1)], axis=-1)
        first, second = first.reshape(*members, HIDDEN, inputs + 1), second.reshape(*members, -1, HIDDEN + 1)
        weight = first[..., 1:] / self._input_scale
        second = second * self._output_scale[:, None]
        hidden_layer = weight, 0.5 * first[..., 0] - weight @ self._input_mean
        output_layer = second[..., 1:], 0.5 * second[..., 0] + self._output_middle
        return MLPPolicy([hidden_layer, output_layer], deterministic=True)
