"""Keeps an object to one call at a time, in a way that Ctrl-C cannot leave taken."""

import threading
from contextlib import AbstractContextManager


class Guard:
    """`with guard():` refuses to start while another such block is running.

    A signal's handler may raise after any call and at the start of any Python function. So `acquire` before a `try`
    can leak a lock, and so can any context manager written in Python. Only `with` on the lock itself cannot.
    """

    def __init__(self, what: str) -> None:
        self._what, self._lock = what, threading.Lock()

    def __call__(self) -> AbstractContextManager[bool]:
        if self._lock.locked():  # of two threads that pass this together, one waits its turn
            raise RuntimeError(f"this {self._what} is in use by another thread, or by the call that led to this one")
        return self._lock
