"""Reads the checkpoint that `widestep train --resume` names, and checks it against the rest of the command line."""

from pathlib import Path
from typing import Any

import numpy as np

from widestep._base.files import kind_of, load, parts_of
from widestep._curriculum.curriculum import Curriculum
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.agent import Agent
from widestep._learn.sweeps.env_sources import PARAMETER_PREFIX
from widestep._learn.sweeps.runs import Run
from widestep._learn.targets import in_last_lessons


def load_agent(path: Path) -> Agent:
    """Load a checkpoint, and raise ValueError if the file holds anything else."""
    agent = load(path)
    if not isinstance(agent, Agent):
        raise ValueError(f"{path} holds a {kind_of(agent)}, not an agent: write one with --checkpoint")
    return agent


def require_same_run(agent: Agent, path: Path, run: Run) -> None:
    """Raise ValueError unless the agent from this path agrees with the run's task, `--set` and `--config`."""
    if (learned := training_batch(agent).task.id) != run.source.name:
        raise ValueError(f"{path} holds an agent for {learned}, not {run.source.name}")
    if run.keywords:
        stored, given = _values_of(agent), _values_of(run.make_agent(run.make_envs()))
        params = (PARAMETER_PREFIX + name for name in run.keywords.get("params") or ())
        # A preset is not stored, but it gives a value to every setting.
        for name in (*run.keywords, *params, *(agent.settings if run.settings.get("preset") else ())):
            if not np.array_equal(stored.get(name, ()), given.get(name, ())):
                raise ValueError(f"--resume takes no --set that changes the run, but {path} has another {name}")
    if run.curriculum and not (agent.curriculum and _lessons_of(agent.curriculum) == _lessons_of(run.curriculum)):
        raise ValueError(f"--resume takes no --set or --config that changes the run, but {path} has other lessons")


def training_batch(agent: Agent) -> Batch:
    """Return the batch that the agent trains on, and raise ValueError if its envs are wrapped."""
    if not isinstance(envs := agent.get_env(), VectorEnv):
        raise ValueError("the agent's envs are wrapped, so it can be resumed only from Python")
    return batch_behind(envs)


def planned_end(agent: Agent) -> int:
    """Return the `num_timesteps` at which the agent's latest `learn` was to end, or 0 if it has never learned."""
    return int(parts_of(agent)[0]["end"])


def learned_without_target(agent: Agent) -> bool:
    """Return True if the agent's latest `learn` had no target.

    With a target, every update in the last lessons leaves the next evaluation scheduled.
    """
    return agent.num_timesteps > 0 and in_last_lessons(agent.curriculum) and not parts_of(agent)[0]["next_evaluation"]


def _values_of(agent: Agent) -> dict[str, Any]:
    """Return the value of everything that `--set` can give, by name."""
    batch = training_batch(agent)
    parameters = {**batch.task.keywords, **{name: setting.value for name, setting in batch.settings.items()}}
    # A plain name means the agent's setting or the argument of `make_vec`, even if a parameter has that name.
    prefixed = {PARAMETER_PREFIX + name: value for name, value in parameters.items()}
    return {**parameters, **prefixed, **batch.arguments, **agent.settings}


def _lessons_of(curriculum: Curriculum) -> object:
    """Return the curriculum's lessons and their criteria, without how far it has come."""
    return curriculum.__getstate__()["plan"]
