"""Keeps an object to one call at a time, in a way that neither Ctrl-C nor a fork can leave taken."""

import os
import threading
from contextlib import AbstractContextManager


class Guard:
    """`with guard():` refuses to start while another such block is running, and `with guard.in_turn():` waits.

    A signal's handler may raise after any call and at the start of any Python function. So `acquire` before a `try`
    can leak a lock, and so can any context manager written in Python. Only `with` on the lock itself cannot.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        self._locks: dict[int, threading.Lock] = {}  # by process, since a fork copies a lock but not its holder

    def __call__(self) -> AbstractContextManager[bool]:
        lock = self.in_turn()
        if lock.locked():  # of two threads that pass this together, one waits its turn
            raise RuntimeError(f"this {self._what} is in use by another thread, or by the call that led to this one")
        return lock

    def in_turn(self) -> "threading.Lock":
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.Lock())

    def __reduce__(self) -> tuple[type["Guard"], tuple[str]]:
        return Guard, (self._what,)
