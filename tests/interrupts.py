"""Interrupts a call at seeded moments, with a real signal, as Ctrl-C would."""

import signal
import time

import numpy as np


def interrupt_often(call, check, times=300):
    """Run `call` in a loop until a KeyboardInterrupt stops it, and then `check`, so many times.

    Each exception is kept, as an interactive session keeps its last, so that nothing is put right by its being freed.
    """
    armed, kept = False, []

    def interrupt(*_):
        nonlocal armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    call()  # the first pays for lazy set-up
    start = time.perf_counter()
    call()
    span = 2 * (time.perf_counter() - start)
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 1e-5 + span, times).tolist():
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, delay)
                while armed:  # Python drops an exception that is raised in a finalizer
                    call()
            except KeyboardInterrupt as error:
                kept.append(error)
            check()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert len(kept) > times / 2
