"""Checks a sweep's grid and seeds, and lists the grid's points."""

import itertools
import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from widestep._base.inputs import whole_number
from widestep._learn.sweeps.env_sources import TaskEnvs
from widestep._learn.sweeps.runs import Run
from widestep._tasks.samplers import Sampler

MAX_RUNS = 100_000  # A study holds every run's history in memory.


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    """Return the seeds as a list, or raise unless there are some and they all differ."""
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must list the seeds, as range(10) does, not be {seeds!r}")
    listed = [whole_number(seed, f"seeds[{index}]", 0) for index, seed in enumerate(_listed(seeds, "seeds"))]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds is {reprlib.repr(listed)}, but must have one or more seeds that all differ")
    return listed


def checked_grid(grid: Mapping[str, Iterable[Any]] | None, num_seeds: int, shared: Run) -> dict[str, list[Any]]:
    """Return the grid as a dict of lists, or raise if a value is invalid or the sweep would have too many runs.

    `shared` is a run with the sweep's algorithm and envs.
    """
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must be a dict of lists of values, not {type(grid).__name__}")
    columns = {}
    for name, values in (grid or {}).items():
        if not isinstance(name, str) or isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{name!r}] is {values!r}, but grid must map names to lists of values")
        if name in ("algorithm", "algo") and not (shared.is_setting(name) or shared.source.is_known_to_take(name)):
            raise TypeError("a grid cannot vary the algorithm: run a sweep for each, and plot them on the same axes")
        columns[name] = _listed(values, f"grid[{name!r}]")
    if (num_points := math.prod(map(len, columns.values()))) * num_seeds > MAX_RUNS:
        raise ValueError(
            f"the grid has {num_points:,} points and there are {num_seeds:,} seeds, which makes "
            f"{num_points * num_seeds:,} runs, but a sweep can have at most {MAX_RUNS:,}"
        )
    for name, values in columns.items():
        columns[name] = column = [_checked_value(name, value, shared) for value in values]
        if not column or len(set(map(repr, column))) < len(column):
            raise ValueError(f"grid[{name!r}] is {column}, but must have one or more values that all differ")
    return columns


def grid_points(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return every combination of the grid's values, in an order in which the last name varies fastest."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _listed(values: Iterable[Any], name: str) -> list[Any]:
    """Return the values as a list. An endless or enormous iterable is refused without being read to its end."""
    listed = list(itertools.islice(values, MAX_RUNS + 1))
    if len(listed) > MAX_RUNS:
        raise ValueError(f"{name} has too many values: a sweep can have at most {MAX_RUNS:,} runs")
    return listed


def _checked_value(name: str, value: object, shared: Run) -> object:
    """Check one value of the grid, and return it in a form that a study can tabulate and save.

    A pair of numbers is allowed for keywords that take a range, such as `healthy_z_range`.
    """
    if shared.algorithm.checks(name):
        return shared.algorithm.checked_value(name, value)
    if shared.is_setting(name) or not isinstance(shared.source, TaskEnvs):
        return _plain_value(name, value)
    if isinstance(value, tuple) and len(value) == 2 and all(isinstance(end, Real) for end in value):
        return tuple(map(float, value))
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str | Sampler):
        raise TypeError(f"grid[{name!r}] has {value!r}, but a parameter's values must be numbers, strings or samplers")
    return value


def _plain_value(name: str, value: object) -> object:
    """Return a value for a user's own function or class, with a list as a tuple."""
    if isinstance(value, Sampler):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    plain = tuple(item.item() if isinstance(item, np.generic) else item for item in items)
    if not all(isinstance(item, int | float | str | None) for item in plain):
        raise TypeError(
            f"grid[{name!r}] has {value!r}, but a study can store only numbers, strings, None, tuples of those, and "
            "samplers. Give each choice a name, and look it up in your function"
        )
    return plain if items is value else plain[0]
