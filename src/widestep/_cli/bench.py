"""Measure env steps per second, and compare them with Gymnasium's."""

import argparse
import contextlib
import json
import platform
import statistics
import tempfile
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
_SYNC = "Gymnasium Sync"
_REFERENCE = ("Gymnasium NumPy", "CartPole-v1")

_Batches = dict[tuple[str, str], gymnasium.vector.VectorEnv]  # The key is (library, task).


class _Measurement(TypedDict):
    """The speed of one library on one task. It is a row of the table, and an entry of the JSON report."""

    library: str
    task: str
    envs: int
    steps_per_second: float
    ratio: float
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
    batches[_REFERENCE] = gymnasium.make_vec("CartPole-v1", arguments.envs, "vector_entry_point")
    batches[_SYNC, "CartPole-v1"] = gymnasium.make_vec("CartPole-v1", min(arguments.envs, _MAX_SYNC_ENVS), "sync")
    batches |= _mujoco_batches(tasks, min(arguments.envs, _MAX_MUJOCO_ENVS))
    results = _measure(batches, arguments.seconds)
    print(json.dumps({**report, "results": results}, indent=2) if arguments.json else _table(report, results))


def _mujoco_batches(tasks: Sequence[str], count: int) -> _Batches:
    """Return Gymnasium's own envs for the MuJoCo tasks among `tasks`, or no envs if MuJoCo is not installed.

    CartPole is far cheaper to step than these tasks, so it is not a useful baseline for them.
    """
    ids = [task.id for task in BUILT_IN if task.id in tasks and task.family.oracle == "mujoco"]
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo leaves a log where it runs.
            return {(_SYNC, task): gymnasium.make_vec(task, count, "sync") for task in ids}
    except (ImportError, gymnasium.error.DependencyNotInstalled):
        return {}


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
            "ratio": rates[name] / rates[_REFERENCE],
            "ratio_to_sync": rates[name] / rates[_SYNC, name[1]] if (_SYNC, name[1]) in rates else None,
            "rounds": rounds[name],
        }
        for name, envs in batches.items()
    ]


def _table(report: Mapping[str, object], results: list[_Measurement]) -> str:
    heading = "widestep {widestep}, Gymnasium {gymnasium}, backend {backend}, thread limit {threads}".format(**report)
    names = text_table([("Library", "Task"), *((result["library"], result["task"]) for result in results)])
    numbers = text_table([("Envs", "Steps a second", "Ratio", "To Sync"), *map(_numbers, results)], right_aligned=True)
    # The names are aligned left and the numbers right, so they are two tables side by side.
    table = text_table(list(zip(names.splitlines(), numbers.splitlines(), strict=True)))
    footing = (
        f"Each rate is the median of {_ROUNDS} interleaved rounds. Ratio compares it with Gymnasium's NumPy CartPole.",
        "To Sync compares it with Gymnasium's SyncVectorEnv of the same task, which for planar tasks needs MuJoCo.",
    )
    return "\n".join([heading, "", table, "", *footing])


def _numbers(result: _Measurement) -> tuple[str, ...]:
    to_sync = result["ratio_to_sync"] if result["library"] == "widestep" else None
    return (
        f"{result['envs']:,}",
        f"{_rounded(result['steps_per_second'] / 1e6, 2)}M",
        f"{_rounded(result['ratio'], 1)}x",
        f"{to_sync:,.0f}x" if to_sync else "",
    )


def _rounded(number: float, decimals: int) -> str:
    """Format a number with this many decimals, or with three if it is below 1."""
    return f"{number:,.{decimals if number >= 1 else 3}f}"
