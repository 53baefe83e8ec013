"""Brings a worker's exceptions and warnings to the driver, whatever their classes."""

import contextlib
import pickle
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from widestep.distributed._cluster import pickled


@dataclass(frozen=True)
class Failure:
    """An exception as plain data. Ray's own way with one that does not unpickle looks like the loss of a worker."""

    words: str
    trace: str
    data: bytes | None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        words = "".join(traceback.format_exception_only(error)).strip()
        return cls(words, "".join(traceback.format_exception(error)), _faithful_pickle(error))

    def exception(self) -> BaseException:
        error: BaseException = RuntimeError(self.words)
        if self.data is not None:
            with contextlib.suppress(Exception):  # its class may be in a module that only the worker has
                error = pickle.loads(self.data)
        error.add_note(f"raised in a worker:\n{self.trace}")
        return error


@dataclass(frozen=True)
class _WithoutInit:
    """Pickle calls an exception's class with its `args`, which often are not what `__init__` takes."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        return _made_without_init, (type(self.error), self.error.args), vars(self.error)


def _made_without_init(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls, *args)
    error.args = args
    return error


def _faithful_pickle(error: BaseException) -> bytes | None:
    for form in (error, _WithoutInit(error)):
        with contextlib.suppress(Exception):
            data = pickled(form)
            if type(twin := pickle.loads(data)) is type(error) and str(twin) == str(error):
                return data
    return None


@dataclass
class Reply:
    """What a worker sends back for a call."""

    result: Any = None
    failure: Failure | None = None
    checkpoint: bytes | None = None
    seconds: float = 0.0
    warned: tuple[tuple[str, type[Warning]], ...] = ()


def reply_to(work: Callable[[], Reply]) -> Reply:
    with warnings.catch_warnings(record=True) as caught:
        try:
            reply = work()
        except BaseException as error:  # SystemExit too, which would end this worker and then each replacement
            reply = Reply(failure=Failure.of(error))
    reply.warned = tuple((str(one.message), _built_in_class(one.category)) for one in caught)
    return reply


def _built_in_class(category: type[Warning]) -> type[Warning]:
    return next(base for base in category.__mro__ if base.__module__ == "builtins" and issubclass(base, Warning))
