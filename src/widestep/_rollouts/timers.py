"""A tree of named timers."""

import json
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator
from types import MethodType
from typing import Any


class Timers:
    """`with timers("name"):` times a block, as a child of the block that the same thread is already in.

    `timers["name"]` is that child, itself a `Timers`, with `total` and `self_time` in seconds, and `count`.
    """

    def __init__(self) -> None:
        self.total = 0.0
        self.count = 0
        self.children: dict[str, Timers] = {}
        self._open: dict[int, _Block] = {}  # each thread's innermost block

    @property
    def self_time(self) -> float:
        """The part of `total` that is in no child."""
        return max(0.0, self.total - sum(child.total for child in list(self.children.values())))

    def __getitem__(self, name: str) -> "Timers":
        return self.children[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.children))

    def child(self, name: str) -> "Timers":
        """The child of this name, which is made if there is none."""
        return self.children.get(name) or self.children.setdefault(name, Timers())

    def __call__(self, name: str) -> AbstractContextManager[None]:
        if not isinstance(name, str):
            raise TypeError(f"a timer's name must be a string, not {name!r}")
        return _Block(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def merge(self, other: "Timers") -> None:
        """Add another tree's times and counts to this one's."""
        if not isinstance(other, Timers):
            raise TypeError(f"merge takes another collector's timers, not {type(other).__name__}")
        self.total += other.total
        self.count += other.count
        for name, child in list(other.children.items()):
            self.child(name).merge(child)

    def _as_dict(self) -> dict[str, Any]:
        children = {name: child._as_dict() for name, child in list(self.children.items())}
        return {"total": self.total, "count": self.count, "self_time": self.self_time, "children": children}

    def to_json(self) -> str:
        """Nested objects with the keys total, count, self_time and children."""
        return json.dumps(self._as_dict(), indent=2)


class _WatchedExit:
    """An `__exit__` method, of which the block keeps a weak reference to the copy that `with` holds.

    Ctrl-C can strike before the first line of `__exit__`. That the statement has let go of it then shows that the
    block is over, so that later ones are not taken for its children.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    def __get__(self, block: "_Block | None", _: object = None) -> Callable[..., None]:
        if block is None:
            return self._function
        method = MethodType(self._function, block)
        block.held_exit = weakref.ref(method)
        return method


class _Block(ContextDecorator):
    held_exit: Callable[[], object] | None = None  # ExitStack takes the method from the class

    def __init__(self, root: Timers, name: str) -> None:
        self._root, self._name = root, name

    def _recreate_cm(self) -> "_Block":
        """For each call of a decorated function."""
        return _Block(self._root, self._name)

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        outer = self._root._open.get(self._thread)
        while outer is not None and outer.held_exit is not None and outer.held_exit() is None:
            outer = outer._outer
        self._outer: _Block | None = outer
        self._timer: Timers = (self._root if outer is None else outer._timer).child(self._name)
        self._start = time.perf_counter()
        self._root._open[self._thread] = self

    @_WatchedExit
    def __exit__(self, *_: object) -> None:
        if self._outer is None:
            self._root._open.pop(self._thread, None)
        else:
            self._root._open[self._thread] = self._outer
        elapsed = time.perf_counter() - self._start
        self._timer.total += elapsed
        self._timer.count += 1
        if self._outer is None:
            self._root.total += elapsed
