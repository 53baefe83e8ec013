"""Runs PPO or the evolution strategy for `widestep train`, with a progress bar and, for PPO, checkpoints."""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from widestep._base.files import kind_of, load
from widestep._curriculum.curriculum import Curriculum
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.algorithms import evolution
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.sweeps.runs import Run
from widestep._learn.targets import make_vec_with_step_limit, resized_copy
from widestep._policy.mlp import MLPPolicy

CHECKPOINT_SECONDS = 10.0


@dataclass
class TrainingResult:
    """What either algorithm returns for the command to report, save and plot.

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


def train_evolution(run: Run, target: float | None, arguments: argparse.Namespace) -> TrainingResult:
    """Evolve a policy until it reaches the target, or the generations run out."""
    task, curriculum, scores = run.task.id, run.curriculum, []
    generations = arguments.generations or evolution.GENERATIONS
    with tqdm(desc=task, total=generations, unit="gen", leave=False, disable=None) as bar:

        def on_generation(champion: evolution.Champion) -> None:
            scores.append(champion.score)
            bar.set_postfix_str(f"return {champion.score:.1f}", refresh=False)
            bar.update()

        best = evolution.evolve(
            task,
            run.seed,
            generations=generations,
            curriculum=curriculum,
            on_generation=on_generation,
            target=math.inf if target is None else target,
            keywords=run.keywords,
        )
    keywords = {**run.keywords, "params": curriculum.params if curriculum else None}
    return TrainingResult(
        best.policy,
        f"generations: {len(scores)}",
        curriculum,
        lambda count: make_vec_with_step_limit(task, count, **keywords),
        (np.arange(1, len(scores) + 1), scores),
        x_label="Generation",
        curve_label="best member",
    )


def train_ppo(run: Run, target: float | None, arguments: argparse.Namespace) -> TrainingResult:
    """Train a new or resumed PPO agent until it reaches the target, or the steps run out."""
    agent = _load_checkpoint(arguments.resume, run.task.id) if arguments.resume else run.make_agent(run.make_envs())
    batch, steps = _training_batch(agent), arguments.steps or run.task.training.steps
    checkpoint, saved_at = arguments.checkpoint or arguments.resume, time.monotonic()
    bar = tqdm(
        desc=run.task.id,
        total=steps,
        initial=agent.num_timesteps,
        unit="step",
        unit_scale=True,
        leave=False,
        disable=None,
    )

    def on_update(agent: PPO) -> None:
        nonlocal saved_at
        if not bar.disable:
            bar.set_postfix_str(f"return {agent.history['return_mean'][-1]:.1f}", refresh=False)
            bar.update(min(agent.num_timesteps, steps) - bar.n)
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            agent.save(checkpoint)
            saved_at = time.monotonic()

    try:
        with bar:
            agent.learn(max(steps - agent.num_timesteps, 0), on_update, target=target)
    finally:  # The checkpoint is saved after Ctrl-C too.
        if checkpoint:
            agent.save(checkpoint)
    return TrainingResult(
        agent.policy(),
        f"steps: {agent.num_timesteps:,}",
        agent.curriculum,
        lambda count: resized_copy(batch, count),
        (agent.history["timesteps"], agent.history["return_mean"]),
        x_label="Env steps",
        curve_label="while training",
    )


def _training_batch(agent: PPO) -> Batch:
    """Return the batch that the agent trains on, and raise ValueError if its envs are wrapped."""
    if not isinstance(envs := agent.get_env(), VectorEnv):
        raise ValueError("the agent's envs are wrapped, so it can be resumed only from Python")
    return batch_behind(envs)


def _load_checkpoint(path: Path, task: str) -> PPO:
    """Load an agent, and raise ValueError unless it was trained on this task."""
    agent = load(path)
    if not isinstance(agent, PPO):
        raise ValueError(f"{path} holds a {kind_of(agent)}, not an agent: write one with --checkpoint")
    if (learned := _training_batch(agent).task.id) != task:
        raise ValueError(f"{path} holds an agent for {learned}, not {task}")
    return agent
