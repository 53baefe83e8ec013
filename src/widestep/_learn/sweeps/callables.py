"""Inspects the functions and classes that a user gives to a sweep."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple


class Keywords(NamedTuple):
    """The keywords that a callable takes after its first argument.

    Attributes:
        named: Those that its signature names.
        takes_any: Whether it also has a parameter such as `**settings`.
    """

    named: tuple[str, ...]
    takes_any: bool

    def takes(self, name: str) -> bool:
        return self.takes_any or name in self.named


def keywords_of(function: Callable[..., Any], skipped: int = 1) -> Keywords:
    """Return the keywords of a callable, without the `skipped` first parameters, which are passed by position."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some compiled callables have no signature.
        return Keywords((), True)
    named = [each.name for each in parameters[skipped:] if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return Keywords(tuple(named), any(each.kind is each.VAR_KEYWORD for each in parameters))


def needs_arguments(function: Callable[..., Any]) -> bool:
    """Return True if the callable cannot be called without arguments."""
    try:  # A PyTorch module declares its parameters on `forward`.
        inspect.signature(getattr(function, "forward", function)).bind()
    except TypeError:
        return True
    return False


def short_name(function: Callable[..., Any]) -> str:
    """Return the name of a callable, for messages and plots."""
    if isinstance(function, functools.partial):
        return short_name(function.func)
    return getattr(function, "__name__", type(function).__name__)
