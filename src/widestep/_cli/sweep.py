"""Train with PPO over many seeds and a grid of settings, and compare the results."""

import argparse
import csv
import io
import time
from pathlib import Path
from typing import Any

from widestep._base.paths import replace_text
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import alternatives, assignment, by_name
from widestep._cli.outputs import check_outputs
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.sweeps.study import label
from widestep._learn.tuned import recipe
from widestep._sweep import sweep

_HEADINGS = {"iqm": "IQM return", "low": "95% from", "high": "to"}
_OPTIONS = {  # that give the arguments of `sweep` itself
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
    add("--steps", type=at_least(1), metavar="N", help="env steps for each run (default: the task's own)")
    add("--seeds", type=at_least(1), default=10, metavar="N", help="use the seeds 0 to N - 1 (default: 10)")
    add("--grid", type=alternatives, action="append", default=[], metavar="NAME=A,B", help="values to compare")
    add("--set", type=assignment, action="append", default=[], metavar="NAME=VALUE", help="a value for all runs")
    add("--config", type=Path, metavar="FILE.yaml", help="parameters and lessons, as for ML-Agents")
    add("--workers", type=at_least(1), metavar="N", help="play the runs in this many Ray workers")
    add("--out", type=output_path, metavar="study.npz", help="save the study")
    add("--csv", type=output_path, metavar="runs.csv", help="save a row for each run")
    add("--plot", type=output_path, metavar="curves.png", help="save the learning curves")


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
        arguments.steps or recipe(task).steps,
        seeds=range(arguments.seeds),
        grid=grid,
        num_workers=arguments.workers,
        curriculum=curriculum,
        **settings,
    )
    print(f"Trained {task} {len(study.runs)} times in {time.perf_counter() - start:.2f} s.")
    print(_table(study.summary()))
    if grid:
        print(f"Best: {label(study.best)}")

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
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)) for line in lines)
