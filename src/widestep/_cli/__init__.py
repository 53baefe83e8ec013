"""Implements the `widestep` command.

Each subcommand is a module with the functions `add_arguments` and `run`. The module's docstring is its help text.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import widestep
from widestep._cli import bench, info, play, sweep, train

_COMMANDS = {"info": info, "bench": bench, "train": train, "sweep": sweep, "play": play}
# Bad input causes these errors, so they are reported in one line and without a traceback.
_USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError)
# The last two are the statuses that a shell reports for SIGINT and SIGPIPE.
_EXIT_USER_ERROR, _EXIT_INTERRUPTED, _EXIT_PIPE_CLOSED = 2, 130, 141


class _Parser(argparse.ArgumentParser):
    """A parser that raises its errors, so that `main` can report them in one line without the usage text."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    # A stream is None if the shell closed it, as `>&-` does. Opening the null device in its place also keeps a file
    # that we open later from getting the stream's descriptor.
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        arguments = _parser().parse_args(argv)
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        _abandon_stdout()
        return _EXIT_PIPE_CLOSED
    except _USER_ERRORS as error:
        print(f"widestep: error: {_one_line(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # The disk may be full.
            _abandon_stdout()
        return _EXIT_USER_ERROR
    return 0


def _abandon_stdout() -> None:
    """Point stdout at the null device, so that Python's own flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="widestep", description=widestep.__doc__)
    parser.add_argument("--version", action="version", version=f"widestep {widestep.__version__}")
    parser.set_defaults(run=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def _one_line(error: Exception) -> str:
    """Return the error's message as a single line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__
