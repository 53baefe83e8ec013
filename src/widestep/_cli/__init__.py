"""Implements the `widestep` command.

Each subcommand is a module with the functions `add_arguments` and `run`. The module's docstring is its help text.
"""

import argparse
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import widestep
from widestep._cli import bench, info, play, sweep, train
from widestep._cli.signals import handle_stop_signals, received_signal
from widestep._cli.streams import complain, one_line, plain_warnings, write_to

_COMMANDS = {"info": info, "bench": bench, "train": train, "sweep": sweep, "play": play}
# Bad input causes these errors, so they are reported in one line and without a traceback.
_USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError)
# A shell reports a signal as 128 plus its number, and SIGPIPE is 13.
_EXIT_USER_ERROR, _EXIT_SIGNAL_BASE, _EXIT_PIPE_CLOSED = 2, 128, 141


class _Parser(argparse.ArgumentParser):
    """A parser that raises its errors, so that `main` can report them in one line without the usage text."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        # Before Python 3.14, argparse takes a value such as -1e3 for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    # A stream is None if the shell closed it, as `>&-` does. Opening the null device in its place also keeps a file
    # that we open later from getting the stream's descriptor.
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    with handle_stop_signals(), plain_warnings():
        try:
            arguments = _parser().parse_args(argv)
            arguments.run(arguments)
            sys.stdout.flush()
        except KeyboardInterrupt:
            return _EXIT_SIGNAL_BASE + (received_signal() or signal.SIGINT)
        except BrokenPipeError:
            return _EXIT_PIPE_CLOSED
        except _USER_ERRORS as error:
            complain("error", one_line(error))
            return _EXIT_USER_ERROR
        finally:  # If a stream is broken, Python's own flush at exit would change the status.
            write_to(sys.stdout)
            write_to(sys.stderr)
    return 0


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
