"""Attributes whose assignment is checked or refused, so that none is ignored in silence.

Both descriptors keep the value in the instance's `__dict__` and define no `__get__`, so reading it costs nothing extra.
Loading a pickle fills `__dict__` directly, and so bypasses them.
"""

from collections.abc import Callable
from typing import Any


class _Attribute:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name


class _Fixed(_Attribute):
    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __set__(self, instance: object, value: object) -> None:
        current = vars(instance).setdefault(self._name, value)
        if not (current is value or (current == value) is True):
            raise AttributeError(f"{type(instance).__name__}.{self._name} cannot be changed; {self._advice}")


class _Checked(_Attribute):
    def __init__(self, check: Callable[[Any, str], object]) -> None:
        self._check = check

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = self._check(value, self._name)


def fixed(advice: str) -> Any:
    """Return a class attribute that keeps the first value it is given. `advice` tells the user what to do instead."""
    return _Fixed(advice)


def checked(check: Callable[[Any, str], object]) -> Any:
    """Return a class attribute that stores `check(value, name)`, which raises if the value is invalid."""
    return _Checked(check)
