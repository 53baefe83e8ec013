"""Turns the signals that ask a process to end into KeyboardInterrupt, except while results are being saved.

Signal handlers belong to the whole process, so this module keeps one state for it.
"""

import contextlib
import math
import signal
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

# Ctrl-C, a scheduler or `kill`, and a terminal that closes. Windows has no SIGHUP.
STOP_SIGNALS = tuple(member for member in signal.Signals if member.name in ("SIGINT", "SIGTERM", "SIGHUP"))
# One request often arrives twice, as when a shell passes on a signal that the whole process group got. The copy must
# not interrupt the cleaning up after the first.
_REPEAT_SECONDS = 1.0


@dataclass
class _State:
    interrupting: Collection[int] = STOP_SIGNALS  # The other signals are only noted.
    first_received: int | None = None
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
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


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
        _state.interrupted_at = time.monotonic()
        raise KeyboardInterrupt
