"""Defines the training runs of a sweep, and trains them on this process's threads."""

import copy
import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widestep._base.files import Arrays
from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.vector import VectorEnv
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.algorithms.ppo.settings import NAMES, closest_setting, settings_for
from widestep._learn.evaluation import evaluation_returns
from widestep._learn.targets import TEST_EPISODES, make_vec_with_step_limit
from widestep._tasks.registered_task import RegisteredTask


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
        seed: The seed for training and for the final evaluation.
        curriculum: A curriculum, of which the agent gets its own copy.
    """

    task: RegisteredTask
    keywords: Mapping[str, Any]
    seed: int
    curriculum: Curriculum | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.curriculum, Curriculum):
            return
        for name in (*self.keywords, *(self.keywords.get("params") or ())):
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
                    raise TypeError(f"{error}; and PPO's settings are {', '.join(NAMES)}") from None
            raise

    @property
    def settings(self) -> dict[str, Any]:
        """The run's keywords that are settings of PPO."""
        return {name: value for name, value in self.keywords.items() if name in NAMES}

    @property
    def env_keywords(self) -> dict[str, Any]:
        """The run's keywords that are for `make_vec`."""
        return {name: value for name, value in self.keywords.items() if name not in NAMES}

    def make_agent(self, envs: VectorEnv, num_threads: int | None = None) -> PPO:
        """Make the run's untrained agent on the given envs."""
        curriculum = copy.deepcopy(self.curriculum)
        return PPO(envs, seed=self.seed, curriculum=curriculum, num_threads=num_threads, **self.settings)


def parameter_names(task: RegisteredTask) -> set[str]:
    """Return the names of the task's parameters and data tables."""
    return {*task.parameter_order, *getattr(task, "tables", ())}


def train_run(
    run: Run, total_timesteps: int, callback: Callable[[PPO], object] | None = None, threads: int = 1
) -> RunResult:
    """Train the run's agent and score its final policy. If it diverges, the policy from before that is scored."""
    envs = run.make_envs(threads)
    agent, diverged, score, spread = run.make_agent(envs, threads), False, math.nan, math.nan
    try:
        agent.learn(total_timesteps, callback)
    except FloatingPointError:
        diverged = True
    if run.curriculum:
        # Score every run in the last lessons. Otherwise a run that stayed in an easy lesson would beat the others.
        envs.set_params(**last_params(run.curriculum))
    try:
        returns = evaluation_returns(envs, agent.policy(), TEST_EPISODES, np.random.default_rng(run.seed))
        score, spread = float(returns.mean()), float(returns.std())
    except FloatingPointError:
        diverged = True
    curve = {name: column.copy() for name, column in agent.history.items()}
    seconds = float(curve["time"][-1]) if len(curve["time"]) else 0.0
    row = {"seed": run.seed, "return": score, "timesteps": agent.num_timesteps, "time": seconds, "diverged": diverged}
    final = {"timesteps": agent.num_timesteps, "return_mean": score, "return_std": spread}
    return RunResult(row, curve, {name: np.array([value]) for name, value in final.items()})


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
