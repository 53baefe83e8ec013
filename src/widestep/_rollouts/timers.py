"""Defines `Timers`, a tree of named timers that shows where a training loop spends its time."""

import json
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator
from types import MethodType
from typing import Any


class Timers:
    """A tree of named timers, in which every node is itself a `Timers`.

    `with timers("name"):` times a block. If the same thread is already inside another block, the new timer becomes a
    child of that block's timer. `timers["name"]` returns a child, and iterating gives the children's names.

    Attributes:
        total: The seconds spent in this timer's blocks. For the root, it is the sum over the outermost blocks.
        count: The number of this timer's blocks that have ended.
        children: The child timers by name.

    Examples:
        >>> import widestep
        >>> timers = widestep.Collector(widestep.make_vec("CartPole-v1", 2)).timers
        >>> with timers("learn"), timers("backward"):
        ...     pass
        >>> timers["learn"]["backward"].count
        1
    """

    def __init__(self) -> None:
        self.total = 0.0
        self.count = 0
        self.children: dict[str, Timers] = {}
        self._open: dict[int, _Block] = {}  # This maps each thread to its innermost open block.

    @property
    def self_time(self) -> float:
        """Return the seconds of `total` that were not spent in any child."""
        return max(0.0, self.total - sum(child.total for child in list(self.children.values())))

    def __getitem__(self, name: str) -> "Timers":
        """Return the child with this name, or raise KeyError if there is none."""
        return self.children[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.children))

    def child(self, name: str) -> "Timers":
        """Return the child with this name, and create it first if there is none."""
        return self.children.get(name) or self.children.setdefault(name, Timers())

    def __call__(self, name: str) -> AbstractContextManager[None]:
        """Return a context manager that times its block. It also works as a decorator.

        Args:
            name: The timer's name.

        Raises:
            TypeError: If the name is not a string.
        """
        if not isinstance(name, str):
            raise TypeError(f"a timer's name must be a string, not {name!r}")
        return _Block(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def merge(self, other: "Timers") -> None:
        """Add the times and counts of another tree to those of this one.

        Args:
            other: The timers of another collector, which are left unchanged.

        Raises:
            TypeError: If `other` is not a `Timers`.
        """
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
        """Return the tree as JSON, in which each timer has the keys "total", "count", "self_time" and "children"."""
        return json.dumps(self._as_dict(), indent=2)


class _WatchedExit:
    """A decorator for `__exit__` that lets a block find out whether its `with` statement has ended.

    Ctrl-C can arrive before the first line of `__exit__`, and the block then stays registered as open. A `with`
    statement holds the bound `__exit__` method for as long as it runs, so the block keeps a weak reference to that
    method. Once the reference is dead, the block is over, and later blocks do not become its children.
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
    """One timed `with` block."""

    # This stays None under an ExitStack, which takes `__exit__` from the class and not from the instance.
    held_exit: Callable[[], object] | None = None

    def __init__(self, root: Timers, name: str) -> None:
        self._root, self._name = root, name

    def _recreate_cm(self) -> "_Block":
        """Return a new block. `ContextDecorator` asks for one on each call of a decorated function."""
        return _Block(self._root, self._name)

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        outer = self._root._open.get(self._thread)
        # Skip any blocks that Ctrl-C left open, as `_WatchedExit` explains.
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
