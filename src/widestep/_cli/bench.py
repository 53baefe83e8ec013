"""Measure env steps a second, beside Gymnasium's CartPole."""

import argparse
import contextlib
import json
import platform
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

import widestep
from widestep._base.backends import choose_backend
from widestep._base.inputs import finite_number
from widestep._base.threads import choose_threads
from widestep._cli.arguments import TASK_HELP, at_least, task_id
from widestep._cli.racing import race, stepper
from widestep._tasks.registry import BUILT_IN

_ROUNDS = 9
_MAX_SYNC_ENVS = 256  # it loops over Python envs, so more would take longer at about the same rate
_MAX_MUJOCO_ENVS = 16  # each loads a model of its own
_SYNC = "Gymnasium Sync"
_YARDSTICK = ("Gymnasium NumPy", "CartPole-v1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", nargs="?", help=f"{TASK_HELP} (default: all)")
    parser.add_argument("--envs", type=at_least(1), default=4096, metavar="N", help="envs in a batch (default: 4096)")
    parser.add_argument("--threads", type=at_least(1), metavar="N", help="the most threads (default: every core)")
    parser.add_argument("--backend", help="avx512, avx2 or baseline (default: the best)")
    parser.add_argument("--seconds", type=float, default=4.0, help="about how long to measure (default: 4)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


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
    batches: dict[tuple[str, str], gymnasium.vector.VectorEnv] = {
        ("widestep", task): widestep.make_vec(
            task, arguments.envs, num_threads=arguments.threads, backend=arguments.backend
        )
        for task in tasks
    }
    batches[_YARDSTICK] = gymnasium.make_vec("CartPole-v1", arguments.envs, "vector_entry_point")
    batches[_SYNC, "CartPole-v1"] = gymnasium.make_vec("CartPole-v1", min(arguments.envs, _MAX_SYNC_ENVS), "sync")
    batches |= _mujoco_batches(tasks, min(arguments.envs, _MAX_MUJOCO_ENVS))
    results = _measure(batches, arguments.seconds)
    print(json.dumps({**report, "results": results}, indent=2) if arguments.json else _table(report, results))


def _mujoco_batches(tasks: Sequence[str], count: int) -> dict[tuple[str, str], gymnasium.vector.VectorEnv]:
    """Gymnasium's own versions of the planar tasks, for which a CartPole is no yardstick. None without MuJoCo."""
    specs = [gymnasium.registry.get(task.id) for task in BUILT_IN if task.id in tasks]
    planar = [spec.id for spec in specs if spec and str(spec.entry_point).startswith("gymnasium.envs.mujoco")]
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo leaves a log where it runs
            return {(_SYNC, task): gymnasium.make_vec(task, count, "sync") for task in planar}
    except (ImportError, gymnasium.error.DependencyNotInstalled):
        return {}


def _measure(batches: dict[tuple[str, str], gymnasium.vector.VectorEnv], seconds: float) -> list[dict[str, Any]]:
    times = race({name: stepper(envs) for name, envs in batches.items()}, seconds, _ROUNDS)
    rounds = {name: [envs.num_envs / time for time in times[name]] for name, envs in batches.items()}
    rates = {name: statistics.median(rounds[name]) for name in batches}
    return [
        {
            "library": name[0],
            "task": name[1],
            "envs": envs.num_envs,
            "steps_per_second": rates[name],
            "ratio": rates[name] / rates[_YARDSTICK],
            "ratio_to_sync": rates[name] / rates[_SYNC, name[1]] if (_SYNC, name[1]) in rates else None,
            "rounds": rounds[name],
        }
        for name, envs in batches.items()
    ]


def _table(report: dict[str, Any], results: list[dict[str, Any]]) -> str:
    width = max(len(result["task"]) for result in results)
    heading = "widestep {widestep}, Gymnasium {gymnasium}, backend {backend}, thread limit {threads}".format(**report)
    rows = [
        f"{result['library']:15}  {result['task']:{width}}  {result['envs']:9,}"
        f"  {_rounded(result['steps_per_second'] / 1e6, 2):>14}M  {_rounded(result['ratio'], 1):>7}x"
        + (f"  {result['ratio_to_sync']:7,.0f}x" if result["library"] == "widestep" and result["ratio_to_sync"] else "")
        for result in results
    ]
    columns = f"{'Library':15}  {'Task':{width}}  {'Envs':>9}  {'Steps a second':>15}  {'Ratio':>8}  {'To Sync':>8}"
    footing = (
        f"Medians of {_ROUNDS} interleaved rounds. Ratio is to Gymnasium's NumPy CartPole.",
        "To Sync is the ratio to its SyncVectorEnv of the same task, which for planar tasks needs MuJoCo.",
    )
    return "\n".join([heading, "", columns, *rows, "", *footing])


def _rounded(number: float, decimals: int) -> str:
    return f"{number:,.{decimals if number >= 1 else 3}f}"
