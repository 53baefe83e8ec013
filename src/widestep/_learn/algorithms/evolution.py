"""An evolution strategy for a small network: keep the best members, mutate them, and repeat."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from widestep._base.inputs import whole_number
from widestep._curriculum.curriculum import Curriculum
from widestep._env.vector import VectorEnv
from widestep._learn.targets import in_last_lessons, make_limited, surely_reaches, target_return
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.collector import Collector
from widestep._rollouts.evaluate import evaluate

GENERATIONS = 200
POPULATION = 256
ELITES = 16
EPISODES = 8  # for each member in a generation
HIDDEN = 8
SMALLEST_MUTATION, LARGEST_MUTATION = 0.2, 2.0  # small ones polish, and large ones escape local optima
VALIDATION_EPISODES = 256


@dataclass(frozen=True)
class Champion:
    """A generation's best member, and its mean return on episodes that played no part in choosing it."""

    policy: MLPPolicy
    score: float
    generation: int  # from 1


def suits(envs: VectorEnv) -> bool:
    """Whether the strategy's network can act in these envs."""
    observations, actions = envs.single_observation_space, envs.single_action_space
    flat = [isinstance(space, Box) and len(space.shape) == 1 for space in (observations, actions)]
    return flat[0] and (flat[1] or isinstance(actions, Discrete))


def evolve(
    task_id: str,
    seed: int = 0,
    *,
    generations: int = GENERATIONS,
    curriculum: Curriculum | None = None,
    num_threads: int | None = None,
    on_generation: Callable[[Champion], object] | None = None,
    target: float | None = None,
    keywords: Mapping[str, Any] | None = None,
) -> Champion:
    """Return the first champion that solves the task, in the last lessons of any curriculum, or else the best one.

    `target` stands in for the task's own, and `keywords` are for `make_vec`.
    """
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    generations = whole_number(generations, "generations", 1)
    target = target_return(task_id) if target is None else target
    keywords = {**(keywords or {}), "params": curriculum.params if curriculum else None}
    envs = make_limited(task_id, POPULATION * EPISODES, num_threads=num_threads, **keywords)
    validation_envs = make_limited(task_id, VALIDATION_EPISODES, num_threads=num_threads, **keywords)
    if not suits(envs):
        needed = "flat Box observations, and Discrete or flat Box actions"
        raise ValueError(f"the evolution strategy needs {needed}, unlike those of {task_id}: use PPO")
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
        if surely_reaches(returns, target) and in_last_lessons(curriculum):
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


class _Genome:
    """Turns vectors of numbers near 1 in size into networks that suit the task's units."""

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self._envs = envs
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
        return MLPPolicy([hidden_layer, output_layer], deterministic=True, action_space=self._envs.single_action_space)
