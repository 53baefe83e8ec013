"""Carries a worker's result, exception and warnings to the driver, whatever their classes are."""

import contextlib
import pickle
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from widestep.distributed._cluster import pickled

RemoteWarning = tuple[str, type[Warning]]  # This is a warning's message and its category.


@dataclass(frozen=True)
class RemoteError:
    """An exception from a worker, held as plain data.

    If Ray carried the exception itself, one that cannot be unpickled would look like the loss of the worker.

    Attributes:
        summary: The exception's class and message.
        trace: Its formatted traceback.
        data: Its pickle, or None if it does not survive pickling.
    """

    summary: str
    trace: str
    data: bytes | None

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        summary = "".join(traceback.format_exception_only(error)).strip()
        return cls(summary, "".join(traceback.format_exception(error)), _faithful_pickle(error))

    def exception(self) -> BaseException:
        """Return the original exception, or else a RuntimeError, with the worker's traceback as a note."""
        error: BaseException = RuntimeError(self.summary)
        if self.data is not None:
            with contextlib.suppress(Exception):  # Its class may be in a module that only the worker has.
                error = pickle.loads(self.data)
        error.add_note(f"raised in a worker:\n{self.trace}")
        return error


@dataclass(frozen=True)
class _WithoutInit:
    """A wrapper that unpickles as its exception, without a call to the exception's `__init__`.

    Pickle would call the class with the exception's `args`, which often are not what `__init__` takes.
    """

    error: BaseException

    def __reduce__(self) -> tuple[object, ...]:
        return _make_without_init, (type(self.error), self.error.args), vars(self.error)


def _make_without_init(cls: type[BaseException], args: tuple[object, ...]) -> BaseException:
    error = cls.__new__(cls, *args)
    error.args = args
    return error


def _faithful_pickle(error: BaseException) -> bytes | None:
    """Return a pickle that loads with the same class and message, or None if there is no such pickle."""
    for form in (error, _WithoutInit(error)):
        with contextlib.suppress(Exception):
            data = pickled(form)
            if type(loaded := pickle.loads(data)) is type(error) and str(loaded) == str(error):
                return data
    return None


@dataclass
class Reply:
    """Everything that a worker sends back for one call. `seconds` is how long the call took."""

    result: object = None
    error: RemoteError | None = None
    checkpoint: bytes | None = None
    seconds: float = 0.0
    warnings: tuple[RemoteWarning, ...] = ()


def capture_reply(work: Callable[[], Reply]) -> Reply:
    """Call `work`, and return its reply with any exception and warnings stored in it."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            reply = work()
        except BaseException as error:  # An uncaught SystemExit would end this worker, and then each replacement.
            reply = Reply(error=RemoteError.from_exception(error))
    reply.warnings = tuple((str(warning.message), _built_in_base(warning.category)) for warning in caught)
    return reply


def _built_in_base(category: type[Warning]) -> type[Warning]:
    """Return the nearest built-in base class of a warning, which the driver is sure to be able to import."""
    return next(base for base in category.__mro__ if base.__module__ == "builtins" and issubclass(base, Warning))
