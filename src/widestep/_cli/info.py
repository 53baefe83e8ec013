"""Show the version, backend, thread count and tasks, or describe one task's spaces and parameters."""

import argparse

import widestep
from widestep._base.backends import choose_backend
from widestep._base.threads import choose_threads
from widestep._cli.arguments import TASK_HELP, task_id
from widestep._tasks.built_in import BUILT_IN
from widestep._tasks.describe import describe_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", nargs="?", help=TASK_HELP)


def run(arguments: argparse.Namespace) -> None:
    if arguments.task is not None:
        print(describe_task(task_id(arguments.task)))
        return
    unavailable = [f"{task.id} (needs widestep[mujoco])" for task in BUILT_IN if not task.is_available]
    print(
        f"widestep {widestep.__version__}",
        f"backend  {choose_backend()} (available: {', '.join(widestep.available_backends())})",
        f"threads  {choose_threads()}",
        "tasks    " + "\n         ".join([*widestep.task_ids(), *unavailable]),
        sep="\n",
    )
