"""Defines the training runs of a sweep, and trains them on this process's threads."""

import contextlib
import copy
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any

import gymnasium

from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.batch import batch_of
from widestep._learn.agent import Agent
from widestep._learn.sweeps.algorithms import Algorithm
from widestep._learn.sweeps.env_sources import PARAMETER_PREFIX, EnvSource, parameter_names, with_params_gathered
from widestep._learn.sweeps.results import RunResult, train_and_score


@dataclass(frozen=True)
class Run:
    """The description of one training run, which can be pickled and sent to a worker.

    Attributes:
        source: What makes the envs to train on.
        algorithm: What makes the agent.
        keywords: The algorithm's settings and the envs' keywords, such as physics parameters, together in one mapping.
            "params.gamma" stands for an entry of the keyword `params`.
        seed: The seed for training and for the final evaluation.
        curriculum: A curriculum, of which the agent gets its own copy.
    """

    source: EnvSource
    algorithm: Algorithm
    keywords: Mapping[str, Any]
    seed: int
    curriculum: Curriculum | None = None

    def __post_init__(self) -> None:
        keywords = self.env_keywords
        for name in keywords.keys() - self.source.own_arguments:
            if PARAMETER_PREFIX + name in self.keywords:
                raise ValueError(f"{name!r} and '{PARAMETER_PREFIX}{name}' are the same parameter, so give only one")
        if isinstance(self.curriculum, Curriculum):
            for name in (*keywords, *(keywords.get("params") or ())):
                if name in self.curriculum.lessons:
                    raise ValueError(f"the run's own values and its curriculum both give {name}")

    def is_setting(self, name: str) -> bool:
        """Return True if a keyword of this name goes to the algorithm, and False if it goes to the envs."""
        if name in self.algorithm.setting_names:
            return True
        is_for_envs = name.startswith(PARAMETER_PREFIX) or self.source.is_known_to_take(name)
        return self.algorithm.takes_any_name and not is_for_envs

    @property
    def settings(self) -> dict[str, Any]:
        """The run's keywords that are for the algorithm."""
        return {name: value for name, value in self.keywords.items() if self.is_setting(name)}

    @property
    def env_keywords(self) -> dict[str, Any]:
        """The run's keywords that are for the envs."""
        return with_params_gathered({name: value for name, value in self.keywords.items() if not self.is_setting(name)})

    def make_envs(self, num_threads: int | None = None) -> gymnasium.vector.VectorEnv:
        """Make the run's envs. If a keyword is unknown, the TypeError also suggests the algorithm's settings."""
        source, algorithm, keywords = self.source, self.algorithm, self.env_keywords
        try:
            num_envs = algorithm.num_envs(self.settings, lambda: source.id_and_action_space(keywords))
            return source.make(num_envs, keywords, num_threads)
        except TypeError as error:
            for name in (name for name in keywords if repr(name) in str(error) and not source.is_known_to_take(name)):
                if advice := algorithm.advice_for(name):
                    raise TypeError(f"there is no setting or parameter {name!r}; {advice}") from None
                if "the choices are" in str(error) or "unexpected keyword" in str(error):
                    settings = ", ".join(algorithm.setting_names)
                    raise TypeError(f"{error}; and {algorithm.name}'s settings are {settings}") from None
            raise

    def make_agent(self, envs: gymnasium.vector.VectorEnv, num_threads: int | None = None) -> Any:
        """Make the run's untrained agent on the given envs."""
        return self.algorithm.make_agent(envs, self.seed, self.settings, copy.deepcopy(self.curriculum), num_threads)


def warn_of_shadowed_parameters(
    run: Run, envs: gymnasium.vector.VectorEnv, sweep_arguments: Iterable[str] = (), stacklevel: int = 3
) -> None:
    """Warn of each name that the run's envs have as a parameter, but that its keywords give another meaning.

    `sweep_arguments` names the arguments that the sweep itself took. There is no warning if the parameter is set too.
    """
    meanings = dict.fromkeys(sweep_arguments, "the sweep's own argument")
    meanings |= dict.fromkeys(run.env_keywords.keys() & run.source.own_arguments, "the argument of make_vec")
    meanings |= dict.fromkeys(run.settings, f"{run.algorithm.name}'s setting")
    batch = batch_of(envs.unwrapped)
    parameters = run.source.parameters | (parameter_names(batch.registered_task) if batch else set())
    also_set = {*(run.env_keywords.get("params") or ()), *(run.curriculum.lessons if run.curriculum else ())}
    for name in sorted(meanings.keys() & parameters - also_set):
        warnings.warn(
            f"{name!r} is taken to mean {meanings[name]}, and not the parameter of {run.source.name} that has the same "
            f"name. For the task's parameter, write '{PARAMETER_PREFIX}{name}' in a grid or in --set, or pass "
            f"params={{{name!r}: ...}}",
            stacklevel=stacklevel,
        )


def train_run(
    run: Run, total_timesteps: int, callback: Callable[[Agent], object] | None = None, threads: int = 1
) -> RunResult:
    """Train the run's agent and score its final policy."""
    # Score every run in the last lessons. Otherwise a run that stayed in an easy lesson would beat the others.
    scored_params = last_params(run.curriculum) if run.curriculum else {}
    with contextlib.closing(run.make_envs(threads)) as envs:
        return train_and_score(run.make_agent(envs, threads), envs, total_timesteps, run.seed, callback, scored_params)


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

    def raise_if_stopped(_: Agent) -> None:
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
