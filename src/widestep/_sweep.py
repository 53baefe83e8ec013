"""Trains an agent for each seed and each combination of settings, on local threads or in Ray workers."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tqdm import tqdm

from widestep._base.errors import import_extra
from widestep._base.inputs import whole_number
from widestep._base.paths import FilePath
from widestep._base.threads import choose_threads
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.agent import checked_step_count
from widestep._learn.sweeps.checkpoints import Progress, describe_sweep
from widestep._learn.sweeps.grids import checked_grid, checked_seeds, grid_points
from widestep._learn.sweeps.runs import (
    PARAMETER_PREFIX,
    Run,
    parameter_names,
    train_on_threads,
    warn_of_shadowed_parameters,
)
from widestep._learn.sweeps.study import RUN_KEYS, Study, point_label
from widestep._tasks.registry import find_task

# A study uses these names for its results, so a grid cannot use them.
_RESERVED = {*RUN_KEYS, "runs", "iqm", "low", "high"}
_MAX_STEP_RATIO = 1.25  # A larger ratio between the steps of two points brings a warning.


def sweep(
    id: str,
    total_timesteps: int,
    *,
    seeds: Iterable[int] = range(10),
    grid: Mapping[str, Iterable[Any]] | None = None,
    num_workers: int | None = None,
    num_threads: int | None = None,
    curriculum: Curriculum | None = None,
    checkpoint: FilePath | None = None,
    **settings: Any,
) -> Study:
    """Train a `PPO` agent for each seed at each point of a grid, and score the final policies.

    Apart from timings, the results do not depend on the number of threads or workers, as long as all use one backend.

    If Ctrl-C or an error stops the training, the exception has an attribute `study` with the runs that had finished.

    Args:
        id: A task's id.
        total_timesteps: The number of env steps for each run.
        seeds: The seeds, which must all differ. Every point of the grid uses the same ones.
        grid: A dict that maps names of PPO settings or physics parameters to lists of values. Every combination of the
            values is one point. Without a grid there is a single point. A name that is both a setting and a parameter
            means the setting, and a name such as "params.gamma" means the parameter.
        num_workers: If given, the runs are trained in this many Ray workers instead of on this process's threads.
        num_threads: The maximum number of runs to train at once in this process. The default is every usable core.
        curriculum: A curriculum, of which each run gets its own copy.
        checkpoint: A file to which the study is saved whenever a run ends. If it exists, the runs in it are not
            trained again.
        **settings: PPO settings or physics parameters that all runs share. Unless `evaluate_every` is among them, each
            run is evaluated about ten times.

    Returns:
        A study, which has the results of each run in `runs`, `curves` and `evaluations`, and offers `summary()`,
        `best`, `plot()` and `save(path)`. A run that diverges counts as the worst, and does not stop the others.

    Raises:
        TypeError: If a setting or parameter is unknown, or an argument has the wrong type.
        ValueError: If the id is unknown, a value is out of range, the seeds or a list in the grid are empty or have
            duplicates, or more than one of the grid, the keywords and the curriculum give the same name. Also if
            there would be more than 100,000 runs, or `checkpoint` holds anything but a study of this same sweep.
        OSError: If `checkpoint` cannot be written at the start or at the end. In between, that is only a warning.
        ImportError: If `num_workers` is given and Ray is not installed.
        RuntimeError: If Ray's workers do not start, or are lost repeatedly.

    Examples:
        >>> import widestep
        >>> study = widestep.sweep("CartPole-v1", 4096, seeds=range(2), grid={"gamma": [0.9, 0.99]})
        >>> [(row["gamma"], row["runs"]) for row in study.summary()]
        [(0.9, 2), (0.99, 2)]
    """
    task, total = find_task(id), checked_step_count(total_timesteps, "total_timesteps")
    seeds, at_once = checked_seeds(seeds), choose_threads(num_threads)
    grid = checked_grid(grid, len(seeds))
    points = grid_points(grid)
    if not isinstance(checkpoint, str | os.PathLike | None):
        if "checkpoint" not in parameter_names(task):
            raise TypeError(f"checkpoint must be a path, not {type(checkpoint).__name__}")
        settings, checkpoint = settings | {"checkpoint": checkpoint}, None
    if "seed" in settings or "seed" in grid:
        raise TypeError("a sweep takes seeds, not seed")
    for name in grid:
        if name in settings:
            raise ValueError(f"grid has {name!r}, which is also a keyword")
        if name in _RESERVED:
            raise ValueError(
                f"grid has {name!r}, which is also a result. For a parameter, write '{PARAMETER_PREFIX}{name}'"
            )
    runs = [Run(task, settings | point, seed, curriculum) for point in points for seed in seeds]
    # Build one agent for each point now, so that a bad value raises before any time is spent on training.
    for run in runs[:: len(seeds)]:
        run.make_agent(run.make_envs(1), 1)
    optional = {"num_workers": num_workers, "num_threads": num_threads}
    warn_of_shadowed_parameters(runs[0], [name for name, value in optional.items() if value is not None])
    _warn_of_unequal_steps(points, [run.planned_steps(total) for run in runs[:: len(seeds)]])

    train: Callable[..., None] = train_on_threads
    if num_workers is not None:
        at_once = whole_number(num_workers, "num_workers", 1)
        import_extra("ray", "ray", "num_workers")
        from widestep.distributed._runs import train_on_ray

        train = train_on_ray

    description = describe_sweep(Run(task, settings, 0, curriculum), total, seeds, grid)
    rows = [point | {"seed": seed} for point in points for seed in seeds]
    progress = Progress(task.id, list(grid), rows, description, checkpoint)
    remaining = {index: run for index, run in enumerate(runs) if index not in progress.results}
    try:
        with tqdm(
            desc=task.id, total=len(runs), initial=len(progress.results), leave=False, unit="run", disable=None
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


def _warn_of_unequal_steps(points: list[dict[str, Any]], steps: list[int]) -> None:
    """Warn if rounding up to whole rollouts gives one point much more training than another."""
    fewest, most = min(steps), max(steps)
    if most > _MAX_STEP_RATIO * fewest:
        longest, shortest = (point_label(points[steps.index(count)]) for count in (most, fewest))
        warnings.warn(
            f"the comparison is unfair: runs with {longest} train for {most:,} steps, and those with {shortest} for "
            f"{fewest:,}, because total_timesteps is rounded up to whole rollouts of num_envs * n_steps. Raise "
            "total_timesteps, or make the rollouts shorter",
            stacklevel=3,
        )
