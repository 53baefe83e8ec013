"""Trains an agent for each seed and each combination of settings, on local threads or in Ray workers."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from widestep._base.errors import import_extra
from widestep._base.inputs import whole_number
from widestep._base.paths import FilePath
from widestep._base.threads import choose_threads
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.evaluation import can_be_copied
from widestep._learn.settings import checked_step_count
from widestep._learn.sweeps.algorithms import AgentMaker, Algorithm
from widestep._learn.sweeps.checkpoints import Progress
from widestep._learn.sweeps.descriptions import describe_sweep
from widestep._learn.sweeps.env_sources import PARAMETER_PREFIX, EnvMaker, FunctionEnvs, TaskEnvs
from widestep._learn.sweeps.grids import checked_grid, checked_seeds, grid_points
from widestep._learn.sweeps.results import planned_steps
from widestep._learn.sweeps.runs import Run, train_on_threads, warn_of_shadowed_parameters
from widestep._learn.sweeps.study import RUN_KEYS, Study, point_label
from widestep._learn.training_envs import task_id_of
from widestep._rollouts.evaluate import find_step_limit
from widestep._tasks.registry import find_task

# A study uses these names for its results, so a grid cannot use them.
_RESERVED = {*RUN_KEYS, "runs", "iqm", "low", "high"}
_MAX_STEP_RATIO = 1.25  # A larger ratio between the steps of two points brings a warning.


def sweep(
    id: str | EnvMaker,
    total_timesteps: int,
    *,
    algorithm: AgentMaker = PPO,
    seeds: Iterable[int] = range(10),
    grid: Mapping[str, Iterable[Any]] | None = None,
    num_workers: int | None = None,
    num_threads: int | None = None,
    curriculum: Curriculum | None = None,
    checkpoint: FilePath | None = None,
    **settings: Any,
) -> Study:
    """Train an agent for each seed at each point of a grid, and score the final policies.

    Apart from timings, the results do not depend on the number of threads or workers, as long as all use one backend.

    If Ctrl-C or an error stops the training, the exception has an attribute `study` with the runs that had finished.

    Args:
        id: A task's id, or a function `(num_envs, **parameters)` that returns a new Gymnasium vector env.
        total_timesteps: The number of env steps for each run.
        algorithm: `PPO`, `SAC`, `TD3`, `DQN`, or any callable `(envs, seed=, **settings)` whose result has the methods
            `learn(total_timesteps)` and `policy()`.
        seeds: The seeds, which must all differ. Every point of the grid uses the same ones.
        grid: A dict that maps names of the algorithm's settings or the envs' parameters to lists of values. Every
            combination of the values is one point. Without a grid there is a single point. A name that is both a
            setting and a parameter means the setting, and a name such as "params.gamma" means the parameter.
        num_workers: If given, the runs are trained in this many Ray workers instead of on this process's threads.
        num_threads: The maximum number of runs to train at once in this process. The default is every usable core
            for widestep's agents. An algorithm of your own trains one run at a time by default.
        curriculum: A curriculum, of which each run gets its own copy.
        checkpoint: A file to which the study is saved whenever a run ends. If it exists, the runs in it are not
            trained again.
        **settings: Settings or parameters that all runs share. Unless `evaluate_every` is among them, each run of one
            of widestep's agents on widestep's envs is evaluated about ten times.

    Returns:
        A study, which has the results of each run in `runs`, `curves` and `evaluations`, and offers `summary()`,
        `best`, `plot()` and `save(path)`. A run that diverges counts as the worst, and does not stop the others.

    Raises:
        TypeError: If a setting or parameter is unknown, an argument has the wrong type, or the algorithm does not
            support the envs' spaces.
        ValueError: If the id is unknown, a value is out of range, the seeds or a list in the grid are empty or have
            duplicates, or more than one of the grid, the keywords and the curriculum give the same name. Also if
            there would be more than 100,000 runs, the envs have no step limit, or `checkpoint` holds anything but a
            study of this same sweep.
        OSError: If `checkpoint` cannot be written at the start or at the end. In between, that is only a warning.
        ImportError: If `num_workers` is given and Ray is not installed.
        RuntimeError: If Ray's workers do not start, or are lost repeatedly.

    Examples:
        >>> import widestep
        >>> study = widestep.sweep("CartPole-v1", 4096, seeds=range(2), grid={"gamma": [0.9, 0.99]})
        >>> [(row["gamma"], row["runs"]) for row in study.summary()]
        [(0.9, 2), (0.99, 2)]
    """
    source = FunctionEnvs(id) if callable(id) else TaskEnvs(find_task(id))
    total, seeds = checked_step_count(total_timesteps, "total_timesteps"), checked_seeds(seeds)
    # A task may have parameters with the names of these two arguments.
    if not isinstance(checkpoint, str | os.PathLike | None):
        if "checkpoint" not in source.parameters:
            raise TypeError(f"checkpoint must be a path, not {type(checkpoint).__name__}")
        settings, checkpoint = settings | {"checkpoint": checkpoint}, None
    if not callable(algorithm) and "algorithm" in source.parameters:
        settings, algorithm = settings | {"algorithm": algorithm}, PPO
    shared = Run(source, Algorithm(algorithm), settings, 0, curriculum)
    at_once = choose_threads(num_threads) if shared.algorithm.suits_threads or num_threads is not None else 1
    grid = checked_grid(grid, len(seeds), shared)
    points = grid_points(grid)
    if "seed" in settings or "seed" in grid:
        raise TypeError("a sweep takes seeds, not seed")
    for name in grid:
        if name in settings:
            raise ValueError(f"grid has {name!r}, which is also a keyword")
        if name in _RESERVED:
            raise ValueError(
                f"grid has {name!r}, which is also a result. For a parameter, write '{PARAMETER_PREFIX}{name}'"
            )
    runs = [replace(shared, keywords=settings | point, seed=seed) for point in points for seed in seeds]
    optional = {"num_workers": num_workers, "num_threads": num_threads}
    task, steps = _try_out(runs[:: len(seeds)], total, [name for name, value in optional.items() if value is not None])
    _warn_of_unequal_steps(points, steps)

    train: Callable[..., None] = train_on_threads
    if num_workers is not None:
        at_once = whole_number(num_workers, "num_workers", 1)
        import_extra("ray", "ray", "num_workers")
        from widestep.distributed._runs import train_on_ray

        train = train_on_ray

    description = describe_sweep(shared, total, seeds, grid)
    rows = [point | {"seed": seed} for point in points for seed in seeds]
    progress = Progress(task, shared.algorithm.name, list(grid), rows, description, checkpoint)
    remaining = {index: run for index, run in enumerate(runs) if index not in progress.results}
    try:
        with tqdm(
            desc=task, total=len(runs), initial=len(progress.results), leave=False, unit="run", disable=None
        ) as bar:

            def on_progress() -> None:
                progress.save_or_warn()
                bar.update(len(progress.results) - bar.n)

            if remaining:
                train(remaining, total, at_once, progress.results, on_progress)
        progress.save()
        return progress.study()
    except BaseException as error:
        progress.rescue(error)
        raise


def _try_out(runs: list[Run], total_timesteps: int, arguments: list[str]) -> tuple[str, list[int]]:
    """Build each run's envs and agent, so that a bad value raises before any time is spent on training.

    Return a name for the task, and the steps that each run will take. `arguments` names those of the sweep's own
    arguments that the caller gave.
    """
    source, names, steps = runs[0].source, set(), []
    for run in runs:
        with contextlib.closing(run.make_envs(1)) as envs:
            if run is runs[0]:
                warn_of_shadowed_parameters(run, envs, arguments, stacklevel=4)
            if not can_be_copied(envs) and find_step_limit(envs) is None:
                raise ValueError(f"the envs of {source.name} need a step limit to be scored: set max_episode_steps")
            steps.append(planned_steps(run.make_agent(envs, 1), total_timesteps))
            names.add(task_id_of(envs) or source.name)
    return names.pop() if len(names) == 1 else source.name, steps


def _warn_of_unequal_steps(points: list[dict[str, Any]], steps: list[int]) -> None:
    """Warn if rounding up to whole rollouts gives one point much more training than another."""
    fewest, most = min(steps), max(steps)
    if most > _MAX_STEP_RATIO * fewest:
        longest, shortest = (point_label(points[steps.index(count)]) for count in (most, fewest))
        warnings.warn(
            f"the comparison is unfair: runs with {longest} train for {most:,} steps, and those with {shortest} for "
            f"{fewest:,}, because total_timesteps is rounded up to whole rollouts of num_envs * n_steps, or "
            "num_envs * train_freq. Raise total_timesteps, or make the rollouts shorter",
            stacklevel=3,
        )
