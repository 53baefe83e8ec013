"""A tree of named timers."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Timers:
    """`with timers("name"):` times a block, as a child of the block that the same thread is already in.

    `timers["name"]` is that child, itself a `Timers`, with `total` and `self_time` in seconds, and `count`.
    """

    def __init__(self) -> None:
        self.total = 0.0
        self.count = 0
        self.children: dict[str, Timers] = {}
        self._open: dict[int, Timers] = {}  # each thread's innermost block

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

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        if not isinstance(name, str):
            raise TypeError(f"a timer's name must be a string, not {name!r}")
        thread = threading.get_ident()
        parent = self._open.get(thread, self)
        self._open[thread] = timer = parent.child(name)
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            timer.total += elapsed
            timer.count += 1
            if parent is self:
                self.total += elapsed
                del self._open[thread]
            else:
                self._open[thread] = parent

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
