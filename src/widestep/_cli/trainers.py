"""The two algorithms of `widestep train`, each from the command's arguments to a trained policy."""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from widestep._base.files import kind_of, load
from widestep._curriculum.curriculum import Curriculum
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.algorithms import evolution
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.sweeps.runs import Run
from widestep._learn.targets import make_limited, resized
from widestep._learn.tuned import recipe
from widestep._policy.mlp import MLPPolicy

CHECKPOINT_SECONDS = 10.0


@dataclass
class Trained:
    policy: MLPPolicy
    effort: str
    curriculum: Curriculum | None
    make_envs: Callable[[int], VectorEnv]  # so many, under the parameters that training ended with
    curve: tuple[Any, Any]
    labels: tuple[str, str]  # of the curve's horizontal axis, and of the curve


def by_evolution(run: Run, target: float | None, arguments: argparse.Namespace) -> Trained:
    task, curriculum, scores = run.task.id, run.curriculum, []
    generations = arguments.generations or evolution.GENERATIONS
    with tqdm(desc=task, total=generations, unit="gen", leave=False, disable=None) as bar:

        def note(champion: evolution.Champion) -> None:
            scores.append(champion.score)
            bar.set_postfix_str(f"return {champion.score:.1f}", refresh=False)
            bar.update()

        best = evolution.evolve(
            task,
            run.seed,
            generations=generations,
            curriculum=curriculum,
            on_generation=note,
            target=math.inf if target is None else target,
            keywords=run.chosen,
        )
    keywords = {**run.chosen, "params": curriculum.params if curriculum else None}
    return Trained(
        best.policy,
        f"generations: {len(scores)}",
        curriculum,
        lambda count: make_limited(task, count, **keywords),
        (np.arange(1, len(scores) + 1), scores),
        ("Generation", "best member"),
    )


def by_ppo(run: Run, target: float | None, arguments: argparse.Namespace) -> Trained:
    agent = _resumed(arguments.resume, run.task.id) if arguments.resume else run.make_agent(run.make_envs())
    batch, steps = _batch(agent), arguments.steps or recipe(run.task.id).steps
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

    def note(agent: PPO) -> None:
        nonlocal saved_at
        if not bar.disable:
            bar.set_postfix_str(f"return {agent.history['return_mean'][-1]:.1f}", refresh=False)
            bar.update(min(agent.num_timesteps, steps) - bar.n)
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            agent.save(checkpoint)
            saved_at = time.monotonic()

    try:
        with bar:
            agent.learn(max(steps - agent.num_timesteps, 0), note, target=target)
    finally:  # after Ctrl-C too
        if checkpoint:
            agent.save(checkpoint)
    return Trained(
        agent.policy(),
        f"steps: {agent.num_timesteps:,}",
        agent.curriculum,
        lambda count: resized(batch, count),
        (agent.history["timesteps"], agent.history["return_mean"]),
        ("Env steps", "while training"),
    )


def _batch(agent: PPO) -> Batch:
    if not isinstance(envs := agent.get_env(), VectorEnv):
        raise ValueError("the agent's envs are wrapped, so it can be resumed only from Python")
    return batch_behind(envs)


def _resumed(path: Path, task: str) -> PPO:
    agent = load(path)
    if not isinstance(agent, PPO):
        raise ValueError(f"{path} holds a {kind_of(agent)}, not an agent: write one with --checkpoint")
    if (learned := _batch(agent).task.id) != task:
        raise ValueError(f"{path} holds an agent for {learned}, not {task}")
    return agent
