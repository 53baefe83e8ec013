"""Trains an agent for each seed and each combination of settings, on local threads or in Ray workers."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from tqdm import tqdm

from widestep._base.errors import import_extra
from widestep._base.inputs import whole_number
from widestep._base.threads import choose_threads
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.agent import checked_step_count
from widestep._learn.sweeps.runs import Run, grid_points, train_on_threads
from widestep._learn.sweeps.study import RUN_KEYS, Study
from widestep._tasks.registry import find_task

# A study uses these names for its results, so a grid cannot use them.
_RESERVED = {*RUN_KEYS, "runs", "iqm", "low", "high"}


def sweep(
    id: str,
    total_timesteps: int,
    *,
    seeds: Iterable[int] = range(10),
    grid: Mapping[str, Iterable[Any]] | None = None,
    num_workers: int | None = None,
    num_threads: int | None = None,
    curriculum: Curriculum | None = None,
    **settings: Any,
) -> Study:
    """Train a `PPO` agent for each seed at each point of a grid, and score the final policies.

    Apart from timings, the results do not depend on the number of threads or workers, as long as all use one backend.

    Args:
        id: A task's id.
        total_timesteps: The number of env steps for each run.
        seeds: The seeds, which must all differ. Every point of the grid uses the same ones.
        grid: A dict that maps names of PPO settings or physics parameters to lists of values. Every combination of the
            values is one point. Without a grid there is a single point.
        num_workers: If given, the runs are trained in this many Ray workers instead of on this process's threads.
        num_threads: The maximum number of runs to train at once in this process. The default is every usable core.
        curriculum: A curriculum, of which each run gets its own copy.
        **settings: PPO settings or physics parameters that all runs share.

    Returns:
        A study, which has the results of each run in `runs` and `curves`, and offers `summary()`, `best`, `plot(path)`
        and `save(path)`. A run that diverges is marked as such in the study, and does not stop the others.

    Raises:
        TypeError: If a setting or parameter is unknown, or an argument has the wrong type.
        ValueError: If the id is unknown, a value is out of range, the seeds or a list in the grid are empty or have
            duplicates, or more than one of the grid, the keywords and the curriculum give the same name.
        ImportError: If `num_workers` is given and Ray is not installed.
        RuntimeError: If Ray's workers do not start, or are lost repeatedly.

    Examples:
        >>> import widestep
        >>> study = widestep.sweep("CartPole-v1", 4096, seeds=range(2), grid={"gamma": [0.9, 0.99]})
        >>> [(row["gamma"], row["runs"]) for row in study.summary()]
        [(0.9, 2), (0.99, 2)]
    """
    task, total = find_task(id), checked_step_count(total_timesteps, "total_timesteps")
    points, seeds, threads = grid_points(grid), _checked_seeds(seeds), choose_threads(num_threads)
    if "seed" in settings or "seed" in points[0]:
        raise TypeError("a sweep takes seeds, not seed")
    for name in points[0]:
        if name in settings or name in _RESERVED:
            raise ValueError(f"grid has {name!r}, which is also {'a keyword' if name in settings else 'a result'}")
    points_and_runs = [(point, Run(task, settings | point, seed, curriculum)) for point in points for seed in seeds]
    runs = [run for _, run in points_and_runs]
    # Build one agent for each point now, so that a bad value raises before any time is spent on training.
    for run in runs[:: len(seeds)]:
        run.make_agent(run.make_envs(1), 1)

    if num_workers is None:
        finished_runs = train_on_threads(runs, total, threads)
    else:
        workers = whole_number(num_workers, "num_workers", 1)
        import_extra("ray", "ray", "num_workers")
        from widestep.distributed._runs import train_on_ray

        finished_runs = train_on_ray(runs, total, workers)
    with contextlib.closing(finished_runs):
        results = dict(tqdm(finished_runs, task.id, len(runs), leave=False, unit="run", disable=None))
    rows = [point | results[index][0] for index, (point, _) in enumerate(points_and_runs)]
    return Study(task.id, list(points[0]), rows, [results[index][1] for index in range(len(runs))])


def _checked_seeds(seeds: Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must list the seeds, as range(10) does, not be {seeds!r}")
    listed = [whole_number(seed, f"seeds[{index}]", 0) for index, seed in enumerate(seeds)]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds is {listed}, but must have one or more seeds that all differ")
    return listed
