"""Reads the checkpoint that `widestep train --resume` names, and checks it against the rest of the command line."""

from pathlib import Path
from typing import Any

import numpy as np

from widestep._base.files import kind_of, load, parts_of
from widestep._curriculum.curriculum import Curriculum
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.sweeps.runs import PARAMETER_PREFIX, Run
from widestep._learn.targets import in_last_lessons


def resumed_agent(path: Path, run: Run) -> PPO:
    """Load an agent, and raise ValueError unless it agrees with the run's task, `--set` and `--config`."""
    agent = load(path)
    if not isinstance(agent, PPO):
        raise ValueError(f"{path} holds a {kind_of(agent)}, not an agent: write one with --checkpoint")
    if (learned := training_batch(agent).task.id) != run.task.id:
        raise ValueError(f"{path} holds an agent for {learned}, not {run.task.id}")
    if run.keywords:
        stored, given = _values_of(agent), _values_of(run.make_agent(run.make_envs()))
        for name in (*run.keywords, *(PARAMETER_PREFIX + each for each in run.keywords.get("params") or ())):
            if not np.array_equal(stored.get(name, ()), given.get(name, ())):
                raise ValueError(f"--resume takes no --set that changes the run, but {path} has another {name}")
    if run.curriculum and not (agent.curriculum and _lessons_of(agent.curriculum) == _lessons_of(run.curriculum)):
        raise ValueError(f"--resume takes no --set or --config that changes the run, but {path} has other lessons")
    return agent


def training_batch(agent: PPO) -> Batch:
    """Return the batch that the agent trains on, and raise ValueError if its envs are wrapped."""
    if not isinstance(envs := agent.get_env(), VectorEnv):
        raise ValueError("the agent's envs are wrapped, so it can be resumed only from Python")
    return batch_behind(envs)


def planned_end(agent: PPO) -> int:
    """Return the `num_timesteps` at which the agent's latest `learn` was to end, or 0 if it has never learned."""
    return int(parts_of(agent)[0]["end"])


def learned_without_target(agent: PPO) -> bool:
    """Return True if the agent's latest `learn` had no target.

    With a target, every update in the last lessons leaves the next evaluation scheduled.
    """
    return agent.num_timesteps > 0 and in_last_lessons(agent.curriculum) and not parts_of(agent)[0]["next_evaluation"]


def _values_of(agent: PPO) -> dict[str, Any]:
    """Return the value of everything that `--set` can give, by name."""
    batch = training_batch(agent)
    parameters = {**batch.task.keywords, **{name: setting.value for name, setting in batch.settings.items()}}
    # A plain name means PPO's setting or the argument of `make_vec`, even if the task has a parameter of that name.
    prefixed = {PARAMETER_PREFIX + name: value for name, value in parameters.items()}
    return {**parameters, **prefixed, **batch.arguments, **agent.settings}


def _lessons_of(curriculum: Curriculum) -> object:
    """Return the curriculum's lessons and their criteria, without how far it has come."""
    return curriculum.__getstate__()["plan"]
