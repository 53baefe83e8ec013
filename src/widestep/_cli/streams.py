"""Writes the command's messages to streams that may have been closed, or whose disk may be full."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO


def write_to(stream: TextIO, text: str = "") -> OSError | None:
    """Write the text and flush the stream. If that fails, discard all further output to it, and return the error."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # Pointing the stream at the null device also keeps Python's own flush at exit from failing again.
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), stream.fileno())
        return error
    return None


def complain(severity: str, message: str) -> None:
    """Write an "error" or a "warning" to stderr."""
    write_to(sys.stderr, f"widestep: {severity}: {message}\n")


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Show widestep's warnings as the command's own. Those from a user's code keep their file and their line."""
    usual, package = warnings.formatwarning, Path(__file__).parents[1]

    def format_warning(
        message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
    ) -> str:
        if Path(filename).is_relative_to(package):
            return f"widestep: warning: {message}\n"
        return usual(message, category, filename, lineno, line)

    warnings.formatwarning = format_warning
    try:
        yield
    finally:
        warnings.formatwarning = usual


def one_line(error: BaseException) -> str:
    """Return the error's message as a single line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__
