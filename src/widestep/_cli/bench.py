"""Measure env steps per second, and compare them with Gymnasium's."""

import argparse
import contextlib
import json
import platform
import statistics
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import TypedDict

import gymnasium
import numpy as np

import widestep
from widestep._base.backends import choose_backend
from widestep._base.inputs import finite_number
from widestep._base.tables import text_table
from widestep._base.threads import choose_threads
from widestep._cli.arguments import TASK_HELP, at_least, task_id
from widestep._cli.timing import make_step_function, time_interleaved
from widestep._tasks.built_in import BUILT_IN

_ROUNDS = 9
_MAX_SYNC_ENVS = 256  # SyncVectorEnv loops over Python envs, so more would take longer at about the same rate.
_MAX_MUJOCO_ENVS = 16  # Each of these envs loads its own model, which is slow.
_NUMPY, _SYNC = "Gymnasium NumPy", "Gymnasium Sync"

_Batches = dict[tuple[str, str], gymnasium.vector.VectorEnv]  # The key is (library, task).


class _Measurement(TypedDict):
    """The speed of one library on one task. It is a row of the table, and an entry of the JSON report."""

    library: str
    task: str
    envs: int
    steps_per_second: float
    ratio: float | None
    ratio_to_sync: float | None
    rounds: list[float]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", nargs="?", help=f"{TASK_HELP} (default: all tasks)")
    add("--envs", type=at_least(1), default=4096, metavar="N", help="the number of envs in a batch (default: 4096)")
    add("--threads", type=at_least(1), metavar="N", help="the maximum number of threads (default: every usable core)")
    add("--backend", help="the instruction set: avx512, avx2 or baseline (default: the best that this CPU runs)")
    add("--seconds", type=float, default=4.0, help="roughly how long to measure in total (default: 4)")
    add("--json", action="store_true", help="print JSON instead of a table")


def run(arguments: argparse.Namespace) -> None:
    if finite_number(arguments.seconds, "--seconds") <= 0:
        raise ValueError(f"--seconds is {arguments.seconds:g}, but must be more than 0")
    tasks = widestep.task_ids() if arguments.task is None else [task_id(arguments.task)]
    report = {
        "widestep": widestep.__version__,
        "gymnasium": gymnasium.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "backend": choose_backend(arguments.backend),
        "threads": choose_threads(arguments.threads),
    }
    batches: _Batches = {
        ("widestep", task): widestep.make_vec(
            task, arguments.envs, num_threads=arguments.threads, backend=arguments.backend
        )
        for task in tasks
    }
    batches |= _gymnasium_batches(tasks, arguments.envs)
    results = _measure(batches, arguments.seconds)
    print(json.dumps({**report, "results": results}, indent=2) if arguments.json else _table(report, results))


def _gymnasium_batches(tasks: Sequence[str], count: int) -> _Batches:
    """Return Gymnasium's own envs for the built-in tasks among `tasks`, except those that need a missing package."""
    batches: _Batches = {}
    # MuJoCo leaves a log in the folder where it runs, and Gymnasium warns that CartPole-v0 is out of date.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        for task in BUILT_IN:
            if task.id not in tasks:
                continue
            if gymnasium.spec(task.id).vector_entry_point:
                batches[_NUMPY, task.id] = gymnasium.make_vec(task.id, count, "vector_entry_point")
            limit = _MAX_MUJOCO_ENVS if task.family.oracle == "mujoco" else _MAX_SYNC_ENVS
            with contextlib.suppress(ImportError, gymnasium.error.DependencyNotInstalled):
                batches[_SYNC, task.id] = gymnasium.make_vec(task.id, min(count, limit), "sync")
    return batches


def _measure(batches: _Batches, seconds: float) -> list[_Measurement]:
    """Time all the batches in interleaved rounds, and compare their median rates."""
    times = time_interleaved({name: make_step_function(envs) for name, envs in batches.items()}, seconds, _ROUNDS)
    rounds = {name: [envs.num_envs / time for time in times[name]] for name, envs in batches.items()}
    rates = {name: statistics.median(rounds[name]) for name in batches}
    return [
        {
            "library": name[0],
            "task": name[1],
            "envs": envs.num_envs,
            "steps_per_second": rates[name],
            "ratio": rates[name] / rates[_NUMPY, name[1]] if (_NUMPY, name[1]) in rates else None,
            "ratio_to_sync": rates[name] / rates[_SYNC, name[1]] if (_SYNC, name[1]) in rates else None,
            "rounds": rounds[name],
        }
        for name, envs in batches.items()
    ]


def _table(report: Mapping[str, object], results: list[_Measurement]) -> str:
    heading = "widestep {widestep}, Gymnasium {gymnasium}, backend {backend}, thread limit {threads}".format(**report)
    names = text_table([("Library", "Task"), *((result["library"], result["task"]) for result in results)])
    headings = ("Envs", "Steps a second", "To NumPy", "To Sync")
    numbers = text_table([headings, *map(_numbers, results)], right_aligned=True)
    # The names are aligned left and the numbers right, so they are two tables side by side.
    table = text_table(list(zip(names.splitlines(), numbers.splitlines(), strict=True)))
    footing = (
        f"Each rate is the median of {_ROUNDS} interleaved rounds. It is compared with the same task in Gymnasium:",
        "with its NumPy implementation if it has one, and with its SyncVectorEnv, which for robots needs MuJoCo.",
    )
    return "\n".join([heading, "", table, "", *footing])


def _numbers(result: _Measurement) -> tuple[str, ...]:
    ratios = (result["ratio"], result["ratio_to_sync"])
    return (
        f"{result['envs']:,}",
        f"{_rounded(result['steps_per_second'] / 1e6, 2)}M",
        *(f"{_rounded(ratio, 1)}x" if ratio and result["library"] == "widestep" else "" for ratio in ratios),
    )


def _rounded(number: float, decimals: int) -> str:
    """Format a number with this many decimals, or with three if it is below 1."""
    return f"{number:,.{decimals if number >= 1 else 3}f}"
