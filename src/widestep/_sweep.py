"""Trains many agents, for seeds and a grid of settings, on this machine's cores or over Ray."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from tqdm import tqdm

from widestep._base.errors import import_extra
from widestep._base.inputs import whole_number
from widestep._base.threads import choose_threads
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.settings import step_count
from widestep._learn.sweeps.runs import Run, grid_points, play_on_threads
from widestep._learn.sweeps.study import RUN_KEYS, Study
from widestep._tasks.registry import find_task

_RESERVED = {*RUN_KEYS, "runs", "iqm", "low", "high"}  # the columns of a study's tables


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
    """Train a `PPO` for each seed at each point of the grid. Wherever they run, the results are the same.

    Args:
        id: A task's id.
        total_timesteps: For each run.
        grid: Maps settings or physics parameters to lists of values.
        num_workers: Play the runs in this many Ray workers, and not on this process's threads.
        num_threads: The most runs at a time in this process.
        curriculum: Each run gets a copy.
        settings: Settings or physics parameters that all runs share.
    """
    task, total = find_task(id), step_count(total_timesteps, "total_timesteps")
    points, seeds, threads = grid_points(grid), _checked_seeds(seeds), choose_threads(num_threads)
    if "seed" in settings or "seed" in points[0]:
        raise TypeError("a sweep takes seeds, not seed")
    for name in points[0]:
        if name in settings or name in _RESERVED:
            raise ValueError(f"grid has {name!r}, which is also {'a keyword' if name in settings else 'a result'}")
    cells = [(point, Run(task, settings | point, seed, curriculum)) for point in points for seed in seeds]
    runs = [run for _, run in cells]
    for run in runs[:: len(seeds)]:  # so that a bad value in the last point does not wait for all the others
        run.make_agent(run.make_envs(1), 1)

    if num_workers is None:
        ending = play_on_threads(runs, total, threads)
    else:
        workers = whole_number(num_workers, "num_workers", 1)
        import_extra("ray", "ray", "num_workers")
        from widestep.distributed._runs import play_on_ray

        ending = play_on_ray(runs, total, workers)
    with contextlib.closing(ending):
        outcomes = dict(tqdm(ending, task.id, len(runs), leave=False, unit="run", disable=None))
    rows = [point | outcomes[index][0] for index, (point, _) in enumerate(cells)]
    return Study(task.id, list(points[0]), rows, [outcomes[index][1] for index in range(len(runs))])


def _checked_seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must list the seeds, as range(10) does, not be {seeds!r}")
    listed = [whole_number(seed, f"seeds[{index}]", 0) for index, seed in enumerate(seeds)]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds is {listed}, but must have one or more seeds that all differ")
    return listed
