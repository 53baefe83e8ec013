"""Train with PPO over many seeds and a grid of settings, and compare the results."""

import argparse
import csv
import io
import time
from pathlib import Path
from typing import Any

from widestep._base.paths import replace_text
from widestep._base.tables import text_table
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import alternatives, assignment, by_name
from widestep._cli.outputs import check_outputs
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.sweeps.study import point_label
from widestep._sweep import sweep
from widestep._tasks.registry import find_task

_HEADINGS = {"iqm": "IQM return", "low": "95% from", "high": "to"}
# These arguments of `sweep` have options of their own, so `--set` refuses them.
_OPTIONS = {
    "id": "TASK",
    "total_timesteps": "--steps",
    "seeds": "--seeds",
    "grid": "--grid",
    "num_workers": "--workers",
    "curriculum": "--config",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", help=TASK_HELP)
    add("--steps", type=at_least(1), metavar="N", help="the env steps of each run (default: set by the task)")
    add("--seeds", type=at_least(1), default=10, metavar="N", help="train with the seeds 0 to N - 1 (default: 10)")
    add(
        "--grid",
        type=alternatives,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="compare these values of a PPO setting or a physics parameter; repeat it to try every combination",
    )
    add(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a PPO setting or a physics parameter for all runs; can be repeated",
    )
    add("--config", type=Path, metavar="FILE.yaml", help="read parameters and a curriculum in ML-Agents' format")
    add("--workers", type=at_least(1), metavar="N", help="train in this many Ray workers (default: on local threads)")
    add("--out", type=output_path, metavar="study.npz", help="save all the results, for widestep.load")
    add("--csv", type=output_path, metavar="runs.csv", help="save a table with a row for each run")
    add("--plot", type=output_path, metavar="curves.png", help="save a plot of the learning curves")


def run(arguments: argparse.Namespace) -> None:
    task, grid, settings = task_id(arguments.task), by_name(arguments.grid, "--grid"), by_name(arguments.set, "--set")
    for name in settings.keys() & _OPTIONS.keys():
        raise ValueError(f"--set cannot give {name}: use {_OPTIONS[name]}")
    curriculum = None if arguments.config is None else Curriculum.from_yaml(arguments.config)
    written = {"--out": arguments.out, "--csv": arguments.csv, "--plot": arguments.plot}
    check_outputs(written, {"--config": arguments.config})

    start = time.perf_counter()
    study = sweep(
        task,
        arguments.steps or find_task(task).training.steps,
        seeds=range(arguments.seeds),
        grid=grid,
        num_workers=arguments.workers,
        curriculum=curriculum,
        **settings,
    )
    print(f"Trained {task} {len(study.runs)} times in {time.perf_counter() - start:.2f} s.")
    print(_table(study.summary()))
    if grid:
        print(f"Best: {point_label(study.best)}")

    if arguments.out:
        study.save(arguments.out)
        print(f"Saved the study to {arguments.out}.")
    if arguments.csv:
        replace_text(arguments.csv, _as_csv(study.runs))
        print(f"Saved the runs to {arguments.csv}.")
    if arguments.plot:
        study.plot(arguments.plot)
        print(f"Saved the learning curves to {arguments.plot}.")


def _as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _table(rows: list[dict[str, Any]]) -> str:
    lines = [[_HEADINGS.get(name, name) for name in rows[0]]]
    lines += [[f"{value:.1f}" if name in _HEADINGS else str(value) for name, value in row.items()] for row in rows]
    return text_table(lines, right_aligned=True)
