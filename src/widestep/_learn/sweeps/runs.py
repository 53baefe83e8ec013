"""Defines the training runs of a sweep, and trains them on this process's threads."""

import contextlib
import copy
import inspect
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from widestep._base.files import Arrays
from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.vector import VectorEnv, make_vec
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.algorithms.ppo.foreign_names import FOREIGN_NAMES
from widestep._learn.algorithms.ppo.settings import NAMES, closest_setting, settings_for
from widestep._learn.evaluation import evaluation_returns
from widestep._learn.targets import TEST_EPISODES, make_vec_with_step_limit
from widestep._tasks.registered_task import RegisteredTask

PARAMETER_PREFIX = "params."  # A name that starts with this is always a parameter of the task.
_EVALUATIONS_PER_RUN = 10
_MAKE_VEC_ARGUMENTS = inspect.signature(make_vec).parameters.keys() - {"shorthand"}


class RunResult(NamedTuple):
    """A finished run's entries in a study's `runs`, `curves` and `evaluations`. The row lacks the grid's values."""

    row: dict[str, Any]
    curve: Arrays
    evaluations: Arrays


@dataclass(frozen=True)
class Run:
    """The description of one training run, which can be pickled and sent to a worker.

    Attributes:
        task: The task to train on.
        keywords: PPO's settings and keywords for `make_vec`, such as physics parameters, together in one mapping.
            "params.gamma" stands for an entry of the keyword `params`.
        seed: The seed for training and for the final evaluation.
        curriculum: A curriculum, of which the agent gets its own copy.
    """

    task: RegisteredTask
    keywords: Mapping[str, Any]
    seed: int
    curriculum: Curriculum | None = None

    def __post_init__(self) -> None:
        keywords = self.env_keywords
        for name in keywords.keys() - _MAKE_VEC_ARGUMENTS:
            if PARAMETER_PREFIX + name in self.keywords:
                raise ValueError(f"{name!r} and '{PARAMETER_PREFIX}{name}' are the same parameter, so give only one")
        if isinstance(self.curriculum, Curriculum):
            for name in (*keywords, *(keywords.get("params") or ())):
                if name in self.curriculum.lessons:
                    raise ValueError(f"the run's own values and its curriculum both give {name}")

    def make_envs(self, num_threads: int | None = None) -> VectorEnv:
        """Make the run's envs. If a keyword is unknown, the TypeError also suggests PPO's settings."""
        keywords = self.env_keywords
        num_envs = settings_for(self.task.id, self.settings).num_envs
        try:
            return make_vec_with_step_limit(
                self.task, num_envs, num_threads=num_threads, **{"autoreset_mode": "SameStep", **keywords}
            )
        except TypeError as error:
            for name in keywords:
                if repr(name) in str(error) and (near := closest_setting(name)):
                    raise TypeError(f"there is no setting or parameter {name!r}; did you mean {near!r}?") from None
                if repr(name) in str(error) and "the choices are" in str(error):
                    if advice := FOREIGN_NAMES.get(name):
                        raise TypeError(f"there is no setting or parameter {name!r}; {advice}") from None
                    raise TypeError(f"{error}; and PPO's settings are {', '.join(NAMES)}") from None
            raise

    @property
    def settings(self) -> dict[str, Any]:
        """The run's keywords that are settings of PPO."""
        return {name: value for name, value in self.keywords.items() if name in NAMES}

    @property
    def env_keywords(self) -> dict[str, Any]:
        """The run's keywords that are for `make_vec`."""
        return with_params_gathered({name: value for name, value in self.keywords.items() if name not in NAMES})

    def planned_steps(self, total_timesteps: int) -> int:
        """Return the steps that the run trains for, which are `total_timesteps` rounded up to whole rollouts."""
        settings = settings_for(self.task.id, self.settings)
        return total_timesteps + -total_timesteps % (settings.num_envs * settings.n_steps)

    def make_agent(self, envs: VectorEnv, num_threads: int | None = None) -> PPO:
        """Make the run's untrained agent on the given envs."""
        curriculum = copy.deepcopy(self.curriculum)
        return PPO(envs, seed=self.seed, curriculum=curriculum, num_threads=num_threads, **self.settings)


def with_params_gathered(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords as `make_vec` takes them, with each name such as "params.gamma" moved into `params`."""
    gathered = dict(keywords)
    prefixed = [name for name in keywords if name.startswith(PARAMETER_PREFIX)]
    if params := {name.removeprefix(PARAMETER_PREFIX): gathered.pop(name) for name in prefixed}:
        gathered["params"] = {**(gathered.get("params") or {}), **params}
    return gathered


def parameter_names(task: RegisteredTask) -> set[str]:
    """Return the names of the task's parameters and data tables."""
    return {*task.parameter_order, *getattr(task, "tables", ())}


def warn_of_shadowed_parameters(run: Run, sweep_arguments: Iterable[str] = ()) -> None:
    """Warn of each name that the task has as a parameter, but that the run's keywords give another meaning.

    `sweep_arguments` names the arguments that the sweep itself took. There is no warning if the parameter is set too.
    """
    meanings = dict.fromkeys(sweep_arguments, "the sweep's own argument")
    meanings |= dict.fromkeys(run.env_keywords.keys() & _MAKE_VEC_ARGUMENTS, "the argument of make_vec")
    meanings |= dict.fromkeys(run.settings, "PPO's setting")
    also_set = {*(run.env_keywords.get("params") or ()), *(run.curriculum.lessons if run.curriculum else ())}
    for name in sorted(meanings.keys() & parameter_names(run.task) - also_set):
        warnings.warn(
            f"{name!r} is taken to mean {meanings[name]}, and not the parameter of {run.task.id} that has the same "
            f"name. For the task's parameter, write '{PARAMETER_PREFIX}{name}' in a grid or in --set, or pass "
            f"params={{{name!r}: ...}}",
            stacklevel=3,
        )


def train_run(
    run: Run, total_timesteps: int, callback: Callable[[PPO], object] | None = None, threads: int = 1
) -> RunResult:
    """Train the run's agent and score its final policy. If it diverges, the policy from before that is scored."""
    if run.keywords.get("evaluate_every") is None:
        # The added step moves the last of these evaluations past the end, where the score takes its place.
        interval = run.planned_steps(total_timesteps) // _EVALUATIONS_PER_RUN + 1
        run = replace(run, keywords={**run.keywords, "evaluate_every": interval})
    envs = run.make_envs(threads)
    agent, score, spread = run.make_agent(envs, threads), math.nan, math.nan
    diverged = False
    try:
        agent.learn(total_timesteps, callback)
    except FloatingPointError:
        diverged = True
    if run.curriculum:
        # Score every run in the last lessons. Otherwise a run that stayed in an easy lesson would beat the others.
        envs.set_params(**last_params(run.curriculum))
    with contextlib.suppress(FloatingPointError):  # The score then stays NaN.
        returns = evaluation_returns(envs, agent.policy(), TEST_EPISODES, np.random.default_rng(run.seed))
        score, spread = float(returns.mean()), float(returns.std())
    diverged |= not math.isfinite(score)
    curve = {name: column.copy() for name, column in agent.history.items()}
    seconds = float(curve["time"][-1]) if len(curve["time"]) else 0.0
    row = {"seed": run.seed, "return": score, "timesteps": agent.num_timesteps, "time": seconds, "diverged": diverged}
    final = {"timesteps": agent.num_timesteps, "return_mean": score, "return_std": spread}
    earlier = agent.evaluations["timesteps"] < agent.num_timesteps
    evaluations = {name: np.append(agent.evaluations[name][earlier], value) for name, value in final.items()}
    return RunResult(row, curve, evaluations)


def train_on_threads(
    runs: Mapping[int, Run],
    total_timesteps: int,
    threads: int,
    results: dict[int, RunResult],
    on_progress: Callable[[], None],
) -> None:
    """Train the runs side by side. As each ends, put it in `results` under its key, and then call `on_progress`.

    Ctrl-C, or an error in one run, stops the others. `results` then has every run that finished, and no other.
    """
    if len(runs) == 1 or threads == 1:
        for index, run in runs.items():
            results[index] = train_run(run, total_timesteps, threads=threads)
            on_progress()
        return
    stopped = threading.Event()

    def raise_if_stopped(_: PPO) -> None:
        if stopped.is_set():
            raise CancelledError

    def train(index: int) -> None:
        results[index] = train_run(runs[index], total_timesteps, raise_if_stopped)

    executor = ThreadPoolExecutor(threads, "widestep-sweep")
    try:
        for future in as_completed([executor.submit(train, index) for index in runs]):
            future.result()
            on_progress()
    finally:
        stopped.set()
        executor.shutdown(cancel_futures=True)
