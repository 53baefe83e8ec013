"""Checks the arguments that several commands take, before any work starts."""

import argparse
import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from widestep._tasks.registry import find_task

TASK_HELP = "a task's id, or module:Id to first import the module that registers your own task"


def at_least(low: int) -> Callable[[str], int]:
    """Return an argparse type that accepts an integer of `low` or more, such as 1000, 1_000 or 1e3."""

    def integer(text: str) -> int:
        if (number := _whole_number(text)) < low:
            raise argparse.ArgumentTypeError(f"must be {low} or more, not {number}")
        return number

    return integer


def _whole_number(text: str) -> int:
    with contextlib.suppress(ValueError):
        return int(text)  # This comes first, because a float would round a long seed.
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise argparse.ArgumentTypeError(f"must be a whole number, such as 1000 or 1e3, not {text!r}")


def output_path(text: str) -> Path:
    """Parse the path of a file to write, as an argparse type.

    A folder is refused here, because `Path` would drop the slash of "runs/" and take it for a file named "runs".
    """
    if os.path.basename(text) in ("", os.curdir, os.pardir):
        raise argparse.ArgumentTypeError(f"{text!r} names a folder, not a file")
    return Path(text)


def task_id(name: str) -> str:
    """Return the id of the task that a TASK argument names.

    For "module:Id", the module is imported first, from the current directory or from `sys.path`.
    """
    module = name.rpartition(":")[0]
    if module.endswith(".py") or "/" in module or os.sep in module:
        folder, stem = Path(module).parent, Path(module).stem
        raise ValueError(f"{module} is a path, not a module: in the folder {folder}, give {stem}{name[len(module) :]}")
    if module and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return find_task(name).id
    except Exception as error:  # Importing the user's module can raise anything.
        if not module:
            raise ValueError(f"{error} (give a task of your own as module:Id)") from None
        if module in sys.modules:
            raise ValueError(f"{error} ({module} must call widestep.register when it is imported)") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        raise ImportError(f"cannot import {module}: {type(error).__name__}: {error}{where}") from error
