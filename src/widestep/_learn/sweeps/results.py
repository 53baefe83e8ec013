"""Trains one agent of any kind, scores its policy, and gathers what it recorded."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from widestep._base.files import Arrays
from widestep._learn.agent import Agent
from widestep._learn.evaluation import can_be_copied, evaluation_returns
from widestep._learn.sweeps.callables import keywords_of, needs_arguments
from widestep._learn.sweeps.tables import EVALUATION_COLUMNS, column_dtype
from widestep._learn.targets import TEST_EPISODES

_EVALUATIONS_PER_RUN = 10


class RunResult(NamedTuple):
    """A finished run's entries in a study's `runs`, `curves` and `evaluations`. The row lacks the grid's values."""

    row: dict[str, Any]
    curve: Arrays
    evaluations: Arrays


def planned_steps(agent: object, total_timesteps: int) -> int:
    """Return the steps that the agent will train for. Our agents round `total_timesteps` up to whole rollouts."""
    if not isinstance(agent, Agent):
        return total_timesteps
    settings = agent.settings
    rollout = settings["num_envs"] * (settings.get("n_steps") or settings["train_freq"])
    return int(total_timesteps + -total_timesteps % rollout)


def train_and_score(
    agent: Any,
    envs: gymnasium.vector.VectorEnv,
    total_timesteps: int,
    seed: int,
    callback: Callable[[Agent], object] | None,
    scored_params: Mapping[str, Any],
) -> RunResult:
    """Train the agent, and score its policy under `scored_params`. If it diverges, its latest policy is scored."""
    keywords = {}
    if isinstance(agent, Agent):  # Another kind of agent may expect another kind of callback.
        if callback and keywords_of(agent.learn).takes("callback"):
            keywords["callback"] = callback
        if agent.settings["evaluate_every"] is None and can_be_copied(agent.get_env()):
            # The added step moves the last of these evaluations past the end, where the score takes its place.
            agent.evaluate_every = planned_steps(agent, total_timesteps) // _EVALUATIONS_PER_RUN + 1
    diverged, start = False, time.perf_counter()
    try:
        agent.learn(total_timesteps, **keywords)
    except FloatingPointError:
        diverged = True
    seconds = time.perf_counter() - start

    if scored_params:
        envs.unwrapped.set_params(**scored_params)  # type: ignore[attr-defined]
    score = spread = math.nan
    with contextlib.suppress(FloatingPointError):  # The score then stays NaN.
        returns = evaluation_returns(envs, _policy_of(agent), TEST_EPISODES, np.random.default_rng(seed))
        score, spread = float(returns.mean()), float(returns.std())

    curve, earlier = _table_of(agent, "history", ()), _table_of(agent, "evaluations", ("return_mean",))
    if len(curve.get("time", ())):  # This leaves out the time that evaluations took.
        seconds = float(curve["time"][-1])
    steps = int(getattr(agent, "num_timesteps", 0) or (0 if diverged else total_timesteps))
    diverged |= not math.isfinite(score)
    row = {"seed": seed, "return": score, "timesteps": steps, "time": seconds, "diverged": diverged}
    kept, unknown = earlier["timesteps"] < steps, np.full(len(earlier["timesteps"]), math.nan)
    final = zip(EVALUATION_COLUMNS, (steps, score, spread), strict=True)
    return RunResult(row, curve, {name: np.append(earlier.get(name, unknown)[kept], value) for name, value in final})


def _policy_of(agent: Any) -> Any:
    """Return what the agent's `policy` method returns, or `policy` itself if that takes observations."""
    policy = agent.policy
    if callable(policy) and not needs_arguments(policy):
        policy = policy()
    if not callable(policy):
        raise TypeError(f"the policy of {type(agent).__name__} must map observations to actions, but is {policy!r}")
    return policy


def _table_of(agent: object, member: str, required: tuple[str, ...]) -> Arrays:
    """Return a copy of one of the agent's tables. It is empty if the agent has none, or has one of another form."""
    empty = {"timesteps": np.zeros(0, np.int64)}
    given, required = getattr(agent, member, None), ("timesteps", *required)
    if given is None:
        return empty
    if isinstance(given, Mapping) and all(name in given for name in required):
        with contextlib.suppress(TypeError, ValueError):
            table = {str(name): np.array(column, column_dtype(name)) for name, column in given.items()}
            if all(column.shape == (table["timesteps"].size,) for column in table.values()):
                return table
    # An error here would throw away the training.
    warnings.warn(
        f"the study leaves out {type(agent).__name__}.{member}, which is not a dict of equally long columns of "
        f"numbers that include {' and '.join(map(repr, required))}",
        stacklevel=2,
    )
    return empty
