"""The `widestep` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import widestep
from widestep._cli import bench, info, play, sweep, train

_COMMANDS = {"info": info, "bench": bench, "train": train, "sweep": sweep, "play": play}
_MISTAKES = (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError)  # for bad input
_MISTAKE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141  # the last two as a shell reports SIGINT and SIGPIPE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)  # argparse would add lines of usage


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    for name in ("stdout", "stderr"):  # as after >&-. This also keeps a file that we open from getting their number.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        arguments = _parser().parse_args(argv)
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _abandon_stdout()
        return _PIPE_CLOSED
    except _MISTAKES as error:
        print(f"widestep: error: {_one_line(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # a full disk
            _abandon_stdout()
        return _MISTAKE
    return 0


def _abandon_stdout() -> None:
    """Or the flush at exit would fail again."""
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
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__
