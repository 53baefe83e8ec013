"""Lets a class gain a computed attribute without breaking programs that already assign to that name."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class overridable(Generic[T]):
    """A decorator like `property`, except that assigning to the attribute overrides it on that instance."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return cast(T, self) if instance is None else self._compute(instance)
