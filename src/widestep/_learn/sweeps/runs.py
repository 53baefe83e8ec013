"""Defines the training runs of a sweep, and trains them on this process's threads."""

import copy
import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from widestep._base.files import Arrays
from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.vector import VectorEnv
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.algorithms.ppo.settings import NAMES, checked_setting, closest_setting, settings_for
from widestep._learn.evaluation import evaluation_returns
from widestep._learn.targets import TEST_EPISODES, make_vec_with_step_limit
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.samplers import Sampler

# The result of one run is its row of `Study.runs`, still without the grid's values, and its training history.
RunResult = tuple[dict[str, Any], Arrays]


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
        keywords = {name: value for name, value in self.keywords.items() if name not in NAMES}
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

    def make_agent(self, envs: VectorEnv, num_threads: int | None = None) -> PPO:
        """Make the run's untrained agent on the given envs."""
        curriculum = copy.deepcopy(self.curriculum)
        return PPO(envs, seed=self.seed, curriculum=curriculum, num_threads=num_threads, **self.settings)


def train_run(
    run: Run, total_timesteps: int, callback: Callable[[PPO], bool] | None = None, threads: int = 1
) -> RunResult:
    """Train the run's agent and score its final policy. If it diverges, the policy from before that is scored."""
    envs = run.make_envs(threads)
    agent, diverged, score = run.make_agent(envs, threads), False, math.nan
    try:
        agent.learn(total_timesteps, callback)
    except FloatingPointError:
        diverged = True
    if run.curriculum:
        # Score every run in the last lessons. Otherwise a run that stayed in an easy lesson would beat the others.
        envs.set_params(**last_params(run.curriculum))
    try:
        score = float(evaluation_returns(envs, agent.policy(), TEST_EPISODES, np.random.default_rng(run.seed)).mean())
    except FloatingPointError:
        diverged = True
    curve = {name: column.copy() for name, column in agent.history.items()}
    seconds = float(curve["time"][-1]) if len(curve["time"]) else 0.0
    row = {"seed": run.seed, "return": score, "timesteps": agent.num_timesteps, "time": seconds, "diverged": diverged}
    return row, curve


def train_on_threads(
    runs: Sequence[Run], total_timesteps: int, threads: int
) -> Generator[tuple[int, RunResult], None, None]:
    """Train the runs side by side, and yield the index and the result of each as it finishes.

    Closing the generator, or an error in one run, stops the remaining runs.
    """
    if len(runs) == 1 or threads == 1:
        for index, run in enumerate(runs):
            yield index, train_run(run, total_timesteps, threads=threads)
        return
    stopped = threading.Event()

    def should_continue(_: PPO) -> bool:
        return not stopped.is_set()

    executor = ThreadPoolExecutor(threads, "widestep-sweep")
    try:
        indices = {
            executor.submit(train_run, run, total_timesteps, should_continue): index for index, run in enumerate(runs)
        }
        for future in as_completed(indices):
            yield indices[future], future.result()
    finally:
        stopped.set()
        executor.shutdown(cancel_futures=True)


def grid_points(grid: Mapping[str, Iterable[Any]] | None) -> list[dict[str, Any]]:
    """Return every combination of the grid's values, in an order in which the last name varies fastest."""
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must be a dict of lists of values, not {type(grid).__name__}")
    columns = {}
    for name, values in (grid or {}).items():
        if not isinstance(name, str) or isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{name!r}] is {values!r}, but grid must map names to lists of values")
        columns[name] = [_checked_grid_value(name, value) for value in values]
        if not columns[name] or len(set(map(repr, columns[name]))) < len(columns[name]):
            raise ValueError(f"grid[{name!r}] is {columns[name]}, but must have one or more values that all differ")
    return [dict(zip(columns, values, strict=True)) for values in itertools.product(*columns.values())]


def _checked_grid_value(name: str, value: object) -> object:
    """Check one value of the grid, and return it in a form that a study can tabulate and save.

    A pair of numbers is allowed for keywords that take a range, such as `healthy_z_range`.
    """
    if name in NAMES:
        return checked_setting(name, value)
    if isinstance(value, tuple) and len(value) == 2 and all(isinstance(end, Real) for end in value):
        return tuple(map(float, value))
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str | Sampler):
        raise TypeError(f"grid[{name!r}] has {value!r}, but a parameter's values must be numbers, strings or samplers")
    return value
