"""Provides locks that limit an object to one call at a time, and that Ctrl-C or a fork cannot turn into a hang."""

import os
import threading
from contextlib import AbstractContextManager


class Guard:
    """A lock for an object that must not be used by two calls at once. `what` names the object in errors.

    `with guard():` raises RuntimeError if the lock is held, whereas `with guard.in_turn():` waits for it.

    Both return the lock itself. A signal handler can raise after any call and at the start of any Python function, so
    `acquire` followed by `try` can leak a lock, and so can any context manager that is written in Python. Only a
    `with` statement on the lock itself is safe.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        # Each process id has its own lock, because a fork copies a held lock but not the thread that would release it.
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> AbstractContextManager[bool]:
        lock = self.in_turn()
        if lock.locked():  # If two threads pass this check together, one of them simply waits.
            raise RuntimeError(f"this {self._what} is in use by another thread, or by the call that led to this one")
        return lock

    def in_turn(self) -> "threading.Lock":
        """Return this process's lock, for a `with` statement that should wait for it."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.Lock())

    def __reduce__(self) -> tuple[type["Guard"], tuple[str]]:
        """Pickle or copy the guard as a new, unlocked one."""
        return Guard, (self._what,)


class ReentrantGuard:
    """A lock that `with guard():` waits for, and that its holder may take again. `what` names the object in errors.

    If another thread held it when the process forked, the child's copy of the object may be half changed, and nothing
    will ever release the lock. The child then gets a RuntimeError.
    """

    def __init__(self, what: str) -> None:
        self._what, self._lock, self._process = what, threading.RLock(), os.getpid()

    def __call__(self) -> AbstractContextManager[bool]:
        if self._process != os.getpid():
            if not self._lock.acquire(blocking=False):
                raise RuntimeError(
                    f"another thread was using this {self._what} when the process forked, so the copy here may be "
                    "half updated: fork while it is idle, or take what the child needs before the fork"
                )
            self._process = os.getpid()
            self._lock.release()
        return self._lock
