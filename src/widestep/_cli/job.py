"""Runs a command's long work, so that whatever stops it, all that was finished reaches the disk."""

import signal
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from widestep._cli.outputs import check_outputs, holds_training, unused_name_beside
from widestep._cli.signals import STOP_SIGNALS, call_then_hold_signals, received_signal
from widestep._cli.streams import complain, one_line, write_to


class Job:
    """The signals, messages and output files of one command.

    A command calls `work` once, then `save` for each output, and then `finish`. Only `finish` raises, so neither a
    signal, nor an error in the work, nor an output that fails can keep the other outputs from being written.

    Args:
        written: The path of each output by its option, such as "--out", or None if the option was not given.
        read: The same for the files that the command reads.

    Attributes:
        stopped: Whether a signal or an error ended the work early.
    """

    def __init__(self, written: Mapping[str, Path | None], read: Mapping[str, Path | None]) -> None:
        check_outputs(written, read)
        self.stopped = False
        self._paths = {option: path for option, path in written.items() if path}
        self._own: set[str] = set()  # The files of these options belong to this run, so it may replace them.
        self._failures: list[tuple[str, BaseException]] = []  # Each error comes with what it prevented.
        self._interrupted = self._warned = False
        self._stdout_error: OSError | None = None

    def say(self, message: str) -> None:
        """Print a line. If the terminal or the pipe has closed, the job goes on without it."""
        self._stdout_error = write_to(sys.stdout, f"{message}\n") or self._stdout_error

    def work(self, function: Callable[[], object]) -> None:
        """Call the function that does the long work. Any stop signal interrupts it."""
        self.stopped = not self._attempt("the work stopped", function, STOP_SIGNALS)

    def run_task(self, what: str, function: Callable[[], object]) -> None:
        """Call a function that steps the task after the work. A task may be slow or stuck, so Ctrl-C skips it."""
        self._attempt(f"{what} failed", function, (signal.SIGINT,))

    def save(self, option: str, what: str, write: Callable[[Path], object], *, steps_task: bool = False) -> bool:
        """Call `write` with the option's path, if it has one, and return True if that saved the file.

        Ctrl-C can interrupt it only if it steps the task.
        """
        if option not in self._paths:
            return False
        interrupting = (signal.SIGINT,) if steps_task else ()
        if saved := self._attempt(f"{what} was not saved", lambda: self.write(option, write), interrupting):
            self.say(f"Saved {what} to {self._paths[option]}.")
        return saved

    def save_progress(self, option: str, write: Callable[[Path], object]) -> None:
        """Write a checkpoint during the work. A full disk only causes a warning, since the work can still succeed."""
        try:
            self.write(option, write)
        except OSError as error:
            if not self._warned:
                complain("warning", f"{one_line(error)}. Training goes on, and will try to save again")
            self._warned = True

    def adopt(self, option: str) -> None:
        """Declare that the option's file holds the run that this job continues, so that it may be replaced."""
        self._own.add(option)

    def write(self, option: str, write: Callable[[Path], object]) -> None:
        """Call `write` with the option's path. If another run's checkpoint or study is there, rename that first."""
        path = self._paths[option]
        kept = None if option in self._own else self._set_aside(path)
        try:
            write(path)
        finally:
            if kept and not path.exists():
                kept.rename(path.resolve())
            else:
                self._say_kept(path, kept)
                if path.exists():
                    self.adopt(option)

    def clear(self, option: str) -> None:
        """Free the option's path for a new file. Another run's checkpoint or study is renamed, and not removed."""
        path = self._paths[option]
        self._say_kept(path, self._set_aside(path))
        path.resolve().unlink(missing_ok=True)

    def finish(self) -> None:
        """Raise the first error, after reporting any later ones. Without an error, raise for a signal that came."""
        for prevented, error in self._failures[1:]:
            complain("error", f"{prevented}: {one_line(error)}")
        if self._failures:
            raise self._failures[0][1]
        if self._interrupted or received_signal():
            raise KeyboardInterrupt
        if self._stdout_error:
            raise self._stdout_error

    def _set_aside(self, path: Path) -> Path | None:
        """If the file is a checkpoint or a study, give it an unused name in its folder, and return that."""
        target = path.resolve()
        return target.rename(unused_name_beside(target, self._paths.values())) if holds_training(path) else None

    def _say_kept(self, path: Path, kept: Path | None) -> None:
        if kept:
            kind, shown = holds_training(kept), kept if path.is_symlink() else path.with_name(kept.name)
            advice = f" To go on from it, use --resume {shown}." if kind == "checkpoint" else ""
            self.say(f"{path} held an earlier {kind}, which is kept as {shown}.{advice}")

    def _attempt(self, prevented: str, function: Callable[[], object], interrupting: Collection[int]) -> bool:
        """Call the function, and return True if it succeeds. Otherwise keep its error for `finish`."""
        try:
            call_then_hold_signals(function, interrupting)
        except KeyboardInterrupt:
            self._interrupted = True
        except BaseException as error:  # A user's task can raise anything, and Ray turns SIGTERM into SystemExit.
            if all(repr(error) != repr(earlier) for _, earlier in self._failures):
                self._failures.append((prevented, error))
        else:
            return True
        return False
