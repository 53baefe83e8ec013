"""Train over many seeds and a grid of settings, and compare the results."""

import argparse
import contextlib
import csv
import io
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from widestep._base.files import load
from widestep._base.paths import replace_text
from widestep._base.tables import text_table
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import add_set_option, alternatives, by_name, refuse_names
from widestep._cli.job import Job
from widestep._cli.outputs import holds_training
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.sweeps.algorithms import AGENTS
from widestep._learn.sweeps.checkpoints import UnusableCheckpoint
from widestep._learn.sweeps.env_sources import parameter_names
from widestep._learn.sweeps.study import Study, point_label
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
    add("--algo", choices=AGENTS, default="ppo", help="the algorithm (default: ppo)")
    add("--steps", type=at_least(1), metavar="N", help="the env steps of each run (default: set by the task)")
    add("--seeds", type=at_least(1), default=10, metavar="N", help="train with the seeds 0 to N - 1 (default: 10)")
    add(
        "--grid",
        type=alternatives,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="compare these values of a setting or a physics parameter; repeat it to try every combination",
    )
    add_set_option(parser, "a setting or a physics parameter for all runs")
    add("--config", type=Path, metavar="FILE.yaml", help="read parameters and a curriculum in ML-Agents' format")
    add("--workers", type=at_least(1), metavar="N", help="train in this many Ray workers (default: on local threads)")
    add("--out", type=output_path, metavar="study.npz", help="save the results as the runs end, and go on from them")
    add("--csv", type=output_path, metavar="runs.csv", help="save a table with a row for each run")
    add("--plot", type=output_path, metavar="curves.png", help="save a plot of the learning curves")


def run(arguments: argparse.Namespace) -> None:
    task, grid, settings = task_id(arguments.task), by_name(arguments.grid, "--grid"), by_name(arguments.set, "--set")
    refuse_names(settings, "--set", _OPTIONS)
    refuse_names(settings.keys() - parameter_names(find_task(task)), "--set", {"algorithm": "--algo"})
    # `sweep` has arguments of these names, but here they can only be a task's parameters.
    for name in settings.keys() & {"algorithm", "checkpoint"}:
        settings["params"] = {name: settings.pop(name), **settings.get("params", {})}
    curriculum = None if arguments.config is None else Curriculum.from_yaml(arguments.config)
    # Without --out, the finished runs are kept beside another output until the sweep has ended.
    beside = arguments.csv or arguments.plot
    checkpoint = arguments.out or (beside and beside.with_name(f"{beside.name}.partial.npz"))
    job = Job({"--out": checkpoint, "--csv": arguments.csv, "--plot": arguments.plot}, {"--config": arguments.config})

    def train() -> Study:
        return sweep(
            task,
            arguments.steps or find_task(task).training.tuning(arguments.algo).steps,
            algorithm=AGENTS[arguments.algo],
            seeds=range(arguments.seeds),
            grid=grid,
            num_workers=arguments.workers,
            curriculum=curriculum,
            checkpoint=checkpoint,
            **settings,
        )

    start = time.perf_counter()
    planned = arguments.seeds * math.prod(map(len, grid.values()))
    study, num_earlier = _finished_runs(job, train, checkpoint, planned)
    if not (study and study.runs):
        job.finish()
        return
    seconds, count = time.perf_counter() - start, len(study.runs)
    if job.stopped:
        job.say(f"Stopped the sweep of {task} after {seconds:.2f} s, with {count} of {planned} runs finished.")
    else:
        job.say(f"Trained {task} {count - num_earlier} times in {seconds:.2f} s.")
    if num_earlier:
        job.say(f"Took {num_earlier} finished runs from {checkpoint}. To train them again, remove that file.")
    job.say(_table(study.summary()))
    if grid and not job.stopped:
        job.say(
            "No point is best, since every run failed." if study.best is None else f"Best: {point_label(study.best)}"
        )

    job.adopt("--out")
    is_saved = bool(arguments.out or job.stopped) and job.save("--out", "the study", study.save)
    job.save("--csv", "the runs", lambda path: replace_text(path, _as_csv(study.runs)))
    job.save("--plot", "the learning curves", study.plot)
    if is_saved and job.stopped:
        job.say(f"The same command goes on from the runs in {checkpoint}.")
    job.finish()
    if checkpoint and not arguments.out:
        checkpoint.unlink(missing_ok=True)


def _finished_runs(
    job: Job, train: Callable[[], Study], checkpoint: Path | None, planned: int
) -> tuple[Study | None, int]:
    """Train until the end or until something stops it. Return the finished runs, and how many the checkpoint gave."""
    study, num_earlier = None, 0

    def train_and_keep() -> None:
        nonlocal study
        try:
            study = train()
        except BaseException as error:
            study = getattr(error, "study", None)
            # If only the checkpoint's last save failed, the work is done. Saving --out reports that failure.
            if not (isinstance(error, OSError) and study and len(study.runs) == planned):
                raise

    def work() -> None:
        nonlocal num_earlier
        if checkpoint and holds_training(checkpoint) == "study":
            with contextlib.suppress(ValueError):  # `sweep` finds the same fault, and the file is then set aside.
                num_earlier = len(load(checkpoint).runs)
        with contextlib.suppress(UnusableCheckpoint):
            train_and_keep()
            return
        job.clear("--out")
        num_earlier = 0
        train_and_keep()

    job.work(work)
    return study, num_earlier


def _as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _table(rows: list[dict[str, Any]]) -> str:
    rows = [{"timesteps": row["timesteps"], **row} for row in rows]
    lines = [[_HEADINGS.get(name, name) for name in rows[0]]]
    lines += [[f"{value:.1f}" if name in _HEADINGS else str(value) for name, value in row.items()] for row in rows]
    return text_table(lines, right_aligned=True)
