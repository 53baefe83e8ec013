"""An evolution strategy that trains a small network by keeping the best of a population and mutating them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from widestep._base.inputs import whole_number
from widestep._curriculum.curriculum import Curriculum
from widestep._env.vector import VectorEnv
from widestep._learn.action_scale import ActionScale
from widestep._learn.targets import in_last_lessons, make_vec_with_step_limit, surely_reaches, target_return
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.collector import Collector
from widestep._rollouts.evaluate import evaluate

GENERATIONS = 200
POPULATION = 256
ELITES = 16
EPISODES_PER_MEMBER = 8
HIDDEN_UNITS = 8
# The standard deviation of a mutation lies in this range. Small ones fine-tune, and large ones escape local optima.
MIN_MUTATION, MAX_MUTATION = 0.2, 2.0
VALIDATION_EPISODES = 256


@dataclass(frozen=True)
class Champion:
    """The best member of a generation. Its score is its mean return on episodes that did not help to select it."""

    policy: MLPPolicy
    score: float
    generation: int  # The first generation is 1.


def suits(envs: VectorEnv) -> bool:
    """Return True if the observations are a 1-D `Box`, and the actions are a 1-D `Box` or `Discrete`."""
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
    """Evolve a policy until it solves the task, or until the generations run out.

    Args:
        task_id: The id of a task whose spaces pass `suits`.
        seed: The seed for the whole run.
        generations: The maximum number of generations.
        curriculum: A curriculum to advance after each generation. The task counts as solved only in its last lessons.
        num_threads: The maximum number of threads for the envs.
        on_generation: A function that is called with the champion of each generation.
        target: The mean return that solves the task. The default is the task's own target.
        keywords: Further keywords for `make_vec`.

    Returns:
        The first champion that solves the task, or else the best one since the lessons last changed.

    Raises:
        ValueError: If the task's spaces are unsuitable, or it gives a return that is not finite.
    """
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    generations = whole_number(generations, "generations", 1)
    target = target_return(task_id) if target is None else target
    keywords = {**(keywords or {}), "params": curriculum.params if curriculum else None}
    envs = make_vec_with_step_limit(task_id, POPULATION * EPISODES_PER_MEMBER, num_threads=num_threads, **keywords)
    validation_envs = make_vec_with_step_limit(task_id, VALIDATION_EPISODES, num_threads=num_threads, **keywords)
    if not suits(envs):
        needed = "flat Box observations, and Discrete or flat Box actions"
        raise ValueError(f"the evolution strategy needs {needed}, unlike those of {task_id}: use PPO")
    genome = _Genome(validation_envs, int(rng.integers(2**62)))
    population = rng.normal(size=(POPULATION, genome.size))
    champions: list[Champion] = []  # This covers only the current lessons, since scores in others do not compare.

    for generation in range(1, generations + 1):
        # Env i runs member i % POPULATION. All members get the same seeds, so lucky starts do not affect the ranking.
        seeds = rng.integers(2**62, size=EPISODES_PER_MEMBER).repeat(POPULATION).tolist()
        episode_returns = evaluate(envs, genome.policy(population), seeds)
        fitness = episode_returns.reshape(EPISODES_PER_MEMBER, POPULATION).mean(axis=0)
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
    """Return the next population: the elites unchanged, followed by mutated copies of randomly chosen elites."""
    parents = rng.choice(elites, POPULATION - ELITES)
    mutation_stds = np.exp(rng.uniform(math.log(MIN_MUTATION), math.log(MAX_MUTATION), (len(parents), 1)))
    return np.concatenate([elites, parents + mutation_stds * rng.normal(size=parents.shape)])


class _Genome:
    """Turns a vector of genes, each of magnitude about 1, into a network that is scaled to the task's units.

    The inputs are standardised by the statistics of a short rollout of the random policy. The outputs for a `Box` have
    the same scale as those of PPO's actor.
    """

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self._envs = envs
        observations = Collector(envs, seed=seed).collect(32).observations
        rows = np.ascontiguousarray(observations.reshape(-1, observations.shape[-1]).T, np.float64)
        self._input_mean, std = rows.mean(axis=1), rows.std(axis=1)
        self._input_scale = np.where(std > 1e-9, std, 1.0) * math.sqrt(len(rows))

        space: Any = envs.single_action_space
        is_discrete = isinstance(space, Discrete)
        scale = ActionScale(np.zeros(space.n), np.ones(space.n)) if is_discrete else ActionScale.of_space(space)
        self._output_middle, self._output_scale = scale.centre, scale.half_width
        self.size = HIDDEN_UNITS * (len(rows) + 1) + len(self._output_scale) * (HIDDEN_UNITS + 1)

    def policy(self, genes: np.ndarray) -> MLPPolicy:
        """Return a policy for genes of shape (size,), or a population for (P, size). The weights include scaling."""
        members, inputs = genes.shape[:-1], len(self._input_mean)
        first, second = np.split(genes, [HIDDEN_UNITS * (inputs + 1)], axis=-1)
        first, second = (
            first.reshape(*members, HIDDEN_UNITS, inputs + 1),
            second.reshape(*members, -1, HIDDEN_UNITS + 1),
        )
        weight = first[..., 1:] / self._input_scale
        second = second * self._output_scale[:, None]
        hidden_layer = weight, 0.5 * first[..., 0] - weight @ self._input_mean
        output_layer = second[..., 1:], 0.5 * second[..., 0] + self._output_middle
        return MLPPolicy([hidden_layer, output_layer], deterministic=True, action_space=self._envs.single_action_space)
