"""Lets a class gain a computed attribute without taking its name from programs that already use it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class overridable(Generic[T]):
    """As `property`, except that an instance may be given its own value under the name."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return cast(T, self) if instance is None else self._compute(instance)
