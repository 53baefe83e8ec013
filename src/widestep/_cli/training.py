"""Runs an agent or the evolution strategy for `widestep train`. Either gives its result so far if it is stopped."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from widestep._cli.checkpoints import training_batch
from widestep._curriculum.curriculum import Curriculum
from widestep._env.vector import VectorEnv
from widestep._learn.agent import Agent
from widestep._learn.algorithms import evolution
from widestep._learn.sweeps.runs import Run
from widestep._learn.targets import make_vec_with_step_limit, resized_copy
from widestep._policy.mlp import MLPPolicy

# Training goes on for this long between checkpoints. If writing one takes over a second, as it can with a large replay
# buffer, training goes on for this long for each of those seconds.
CHECKPOINT_SECONDS = 10.0


@dataclass
class TrainingResult:
    """What either kind of training returns for the command to report, save and plot.

    Attributes:
        duration: How long training went on in the algorithm's own unit, such as "generations: 12".
        make_envs: A function that makes a given number of envs, with the parameters that training ended with.
        curve: The x and y values of the learning curve.
    """

    policy: MLPPolicy
    duration: str
    curriculum: Curriculum | None
    make_envs: Callable[[int], VectorEnv]
    curve: tuple[ArrayLike, ArrayLike]
    x_label: str
    curve_label: str


class EvolutionTraining:
    """Evolves a policy until it reaches the target, or the generations run out."""

    def __init__(self, run: Run, generations: int, target: float | None) -> None:
        self._run, self._generations, self._target = run, generations, target
        self._scores: list[float] = []
        self._best: evolution.Champion | None = None

    def train(self) -> None:
        run, best_lessons = self._run, None
        with tqdm(desc=run.source.name, total=self._generations, unit="gen", leave=False, disable=None) as bar:

            def on_generation(champion: evolution.Champion) -> None:
                nonlocal best_lessons
                lessons = dict(run.curriculum.lessons) if run.curriculum else None
                # Scores in different lessons do not compare.
                if self._best is None or lessons != best_lessons or champion.score > self._best.score:
                    self._best, best_lessons = champion, lessons
                self._scores.append(champion.score)
                bar.set_postfix_str(f"return {champion.score:.1f}", refresh=False)
                bar.update()

            self._best = evolution.evolve(
                run.source.name,
                run.seed,
                generations=self._generations,
                curriculum=run.curriculum,
                on_generation=on_generation,
                target=math.inf if self._target is None else self._target,
                keywords=run.keywords,
            )

    def result(self) -> TrainingResult | None:
        """Return the best member so far, or None if no generation has ended."""
        if self._best is None:
            return None
        run = self._run
        keywords = {**run.keywords, "params": run.curriculum.params if run.curriculum else None}
        return TrainingResult(
            self._best.policy,
            f"generations: {len(self._scores)}",
            run.curriculum,
            lambda count: make_vec_with_step_limit(run.source.name, count, **keywords),
            (np.arange(1, len(self._scores) + 1), self._scores),
            x_label="Generation",
            curve_label="best member",
        )


class AgentTraining:
    """Trains a new or resumed agent until it reaches the target, or has taken `steps` steps in all its runs."""

    def __init__(self, agent: Agent, steps: int, target: float | None, save: Callable[[], None] | None) -> None:
        self._agent, self._steps, self._target, self._save = agent, steps, target, save
        self._batch = training_batch(agent)

    def train(self) -> None:
        steps, done, next_save = self._steps, self._agent.num_timesteps, time.monotonic() + CHECKPOINT_SECONDS
        task = self._batch.task.id
        with tqdm(desc=task, total=steps, initial=done, unit="step", unit_scale=True, leave=False, disable=None) as bar:

            def on_update(agent: Agent) -> None:
                nonlocal next_save
                if not bar.disable:
                    bar.set_postfix_str(f"return {agent.history['return_mean'][-1]:.1f}", refresh=False)
                    bar.update(min(agent.num_timesteps, steps) - bar.n)
                if self._save and (start := time.monotonic()) >= next_save:
                    self._save()
                    end = time.monotonic()
                    next_save = end + CHECKPOINT_SECONDS * max(end - start, 1)

            self._agent.learn(steps - done, on_update, target=self._target)

    def result(self) -> TrainingResult | None:
        """Return the agent's current policy, or None if it has not had one update."""
        agent = self._agent
        if not agent.num_timesteps:
            return None
        return TrainingResult(
            agent.policy(),
            f"steps: {agent.num_timesteps:,}",
            agent.curriculum,
            lambda count: resized_copy(self._batch, count),
            (agent.history["timesteps"], agent.history["return_mean"]),
            x_label="Env steps",
            curve_label="while training",
        )
