"""Turns the signals that ask a process to end into KeyboardInterrupt, except while results are being saved.

Signal handlers belong to the whole process, so this module keeps one state for it.
"""

import _thread
import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

# After Ctrl-C, `kill` and a terminal that closes come the warnings that schedulers send before a time limit, and
# Windows' Ctrl-Break. Each system has only some of them.
_STOP_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK")
STOP_SIGNALS = tuple(member for member in signal.Signals if member.name in _STOP_NAMES)
# One request often arrives twice, as when a shell passes on a signal that the whole process group got. The copy must
# not interrupt the cleaning up after the first.
_REPEAT_SECONDS = 1.0
_RETRY_SECONDS = 0.05


@dataclass
class _State:
    interrupting: Collection[int] = STOP_SIGNALS  # The other signals are only noted.
    first_received: int | None = None
    last_raised: int | None = None
    interrupted_at: float = -math.inf


_state = _State()


@contextlib.contextmanager
def handle_stop_signals() -> Iterator[None]:
    """Handle the stop signals within the block. One that is being ignored, as under `nohup`, stays ignored."""
    global _state
    _state = _State()
    handled = [number for number in STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, _on_signal) for number in handled}
    try:
        with _retrying_lost_interrupts():
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _retrying_lost_interrupts() -> Iterator[None]:
    """Repeat a signal whose KeyboardInterrupt was raised in a finalizer or a C callback, where Python discards it."""
    earlier_hook, timers = sys.unraisablehook, []

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is not KeyboardInterrupt or _state.last_raised is None:
            earlier_hook(unraisable)
            return
        _state.interrupted_at = -math.inf
        timers.append(timer := threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [_state.last_raised]))
        timer.start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = earlier_hook
        for timer in timers:
            timer.cancel()


def call_then_hold_signals(function: Callable[[], object], interrupting: Collection[int]) -> None:
    """Call the function, which only the given signals can interrupt. After it, all stop signals are only noted."""
    try:
        _state.interrupting = interrupting
        function()
    finally:
        _state.interrupting = ()


def received_signal() -> int | None:
    """Return the first stop signal that the command received, or None."""
    return _state.first_received


def _on_signal(number: int, _frame: object) -> None:
    _state.first_received = _state.first_received or number
    if number in _state.interrupting and time.monotonic() - _state.interrupted_at >= _REPEAT_SECONDS:
        _state.last_raised, _state.interrupted_at = number, time.monotonic()
        raise KeyboardInterrupt
