"""Runs calls on stateful Ray workers as if no worker ever failed.

The driver keeps a log for each worker: the calls that set up its state, and the calls since. When a worker is lost,
its replacement replays the log. Now and then a reply also brings the result of the state's `checkpoint()` method. One
call to the state's `restore` method then takes the place of every logged call except the setup calls.
"""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from ray.exceptions import RayError, RaySystemError, RayTaskError

from widestep.distributed import _cluster
from widestep.distributed._replies import RemoteError, RemoteWarning, Reply, capture_reply
from widestep.distributed._supervisor import Supervisor, Worker

# A checkpoint is taken once a log passes any of these limits, which bounds its memory and the time to replay it.
MAX_CALLS = 64
MAX_BYTES = 16 << 20
MAX_SECONDS = 2.0
MIN_START_SECONDS = 30.0  # A new process needs time to import and compile, however short the user's timeout is.
_POLL_SECONDS = 60.0


@dataclass(frozen=True)
class Call:
    """A call that a worker runs as `function(state, *arguments)`.

    A worker's first call is run as `function(*arguments)` instead, and returns the state.

    Attributes:
        arguments: They must never be modified, because the call may be replayed.
        nbytes: The memory that the arguments keep alive while the call is in the log.
        repeatable: False if a replay might give another result. The reply then always brings a checkpoint.
        is_setup: True if, like the first call, it may be slow, must succeed and never leaves the log.
    """

    function: Callable[..., object]
    arguments: tuple[object, ...] = ()
    nbytes: int = 0
    repeatable: bool = True
    is_setup: bool = False


class _State(Protocol):
    """What a worker's first call returns."""

    def checkpoint(self) -> bytes: ...

    def restore(self, checkpoint: bytes) -> None: ...


class _Host(Protocol):
    """The actor's own object, which keeps these attributes from one call to the next."""

    state: Any
    last_number: int | None
    last_reply: Reply | None


def _answer(host: _Host, number: int, call: Call, with_checkpoint: bool) -> Reply | None:
    """Run a call in the worker, and return its reply.

    Ctrl-C can make the driver send a call twice under the same number. The second time, the stored reply is returned.
    """

    def work() -> Reply:
        if host.state is None:
            host.state = call.function(*call.arguments)
            return Reply()
        start = time.monotonic()
        result = call.function(host.state, *call.arguments)
        return Reply(result, None, host.state.checkpoint() if with_checkpoint else None, time.monotonic() - start)

    if number != host.last_number:
        host.last_reply = None  # This frees the old reply's memory before the new reply is made.
        host.last_reply, host.last_number = capture_reply(work), number
    return host.last_reply


def _restore(state: _State, checkpoint: bytes) -> None:
    state.restore(checkpoint)


class _LoggedWorker(Worker):
    """A worker with a log of calls that brings any new actor to the same state. `answered` indexes the log."""

    def __init__(self, first_call: Call, cpus: float) -> None:
        self.log = [first_call]
        self.last_reply = Reply()
        self.warnings: list[RemoteWarning] = []
        self._succeeded: set[int] = set()  # These positions in the log have run without an error before.
        self._next_number = 0
        self._replay_seconds = 0.0  # The calls since the last checkpoint took this long.
        super().__init__(cpus)

    @property
    def busy(self) -> bool:
        return self.answered < len(self.log)

    @property
    def is_starting(self) -> bool:
        """True if the current call makes, sets up or restores the state."""
        call = self.log[self.answered]
        return self.answered == 0 or call.is_setup or call.function is _restore

    @property
    def must_succeed(self) -> bool:
        """True if an error in the current call would leave a state that differs from the one that was lost."""
        return self.is_starting or self.answered in self._succeeded

    def send_next(self) -> None:
        if self.reply is not None or not self.busy:
            return
        call, nbytes = self.log[self.answered], sum(logged.nbytes for logged in self.log)
        is_full = len(self.log) > MAX_CALLS or nbytes > MAX_BYTES or self._replay_seconds > MAX_SECONDS
        is_last = self.answered == len(self.log) - 1 and not self.is_starting
        self.submit(_answer, self._next_number, call, (is_full and is_last) or not call.repeatable)

    def take_reply(self, reply: Reply) -> None:
        """Record the reply to the current call, and shorten the log if the reply brings a checkpoint."""
        self.warnings += reply.warnings
        log, answered = self.log, self.answered + 1
        seconds = self._replay_seconds + reply.seconds if self.answered else 0.0  # A new actor counts from zero.
        succeeded = self._succeeded if reply.error else self._succeeded | {self.answered}
        if reply.checkpoint is not None:
            start = [log[0], *(call for call in log[1:] if call.is_setup), Call(_restore, (reply.checkpoint,))]
            log, answered, seconds, succeeded = [*start, *log[answered:]], len(start), 0.0, set()
        # These two lines call no function, so Ctrl-C cannot come between their assignments.
        self.log, self.answered, self._replay_seconds, self._succeeded = log, answered, seconds, succeeded
        self.last_reply, self.reply, self.deadline, self._next_number = reply, None, None, self._next_number + 1


class StatefulWorkers(Supervisor[_LoggedWorker]):
    """A fixed number of workers that each hold a state, and each get one call at every turn."""

    # A call's own exceptions come back inside its reply. So these mean that pickling or unpickling failed.
    CALL_ERRORS = (RayTaskError, RaySystemError)

    def __init__(self, first_calls: Sequence[Call], threads: int, timeout: float, max_restarts: int) -> None:
        super().__init__(threads)
        self._timeout, self._max_restarts = timeout, max_restarts
        self._workers = [_LoggedWorker(call, self._cpus) for call in first_calls]

    def run(self, calls: Sequence[Call]) -> list[Any]:
        """Run one call on each worker, and return their results."""
        self.send(calls)
        self.wait()
        return self.results()

    def send(self, calls: Sequence[Call]) -> None:
        """Start one call on each worker. It queues behind any earlier call whose wait was interrupted."""
        self.require_alive()
        assert len(calls) == len(self._workers)
        # Ctrl-C could stop a Python loop halfway, and then only some of the workers would get their call.
        any(map(list.append, [worker.log for worker in self._workers], calls))
        for worker in self._workers:
            worker.send_next()

    def wait(self, seconds: float = math.inf) -> bool:
        """Wait until every worker has answered, and replace any that is lost. Return False if `seconds` pass first."""
        self.require_alive()
        end = time.monotonic() + seconds
        while any(worker.busy for worker in self._workers):
            if not self.poll(min(end - time.monotonic(), _POLL_SECONDS)) and time.monotonic() >= end:
                return False
        return True

    def results(self) -> list[Any]:
        """Return each worker's last result, or raise the first worker's error. Their warnings are issued here too."""
        replies = [worker.last_reply for worker in self._workers]
        distinct: dict[RemoteWarning, None] = {}
        for worker in self._workers:
            distinct |= dict.fromkeys(worker.warnings)
            worker.last_reply, worker.warnings = Reply(), []
        for message, category in distinct:
            warnings.warn(message, category, stacklevel=1)
        for reply in replies:
            if reply.error is not None:
                raise reply.error.exception()
        return [reply.result for reply in replies]

    def _time_limit(self, worker: _LoggedWorker) -> float:
        return max(self._timeout, MIN_START_SECONDS) if worker.is_starting else self._timeout

    def _on_result(self, worker: _LoggedWorker, result: Reply) -> None:
        must_succeed = worker.must_succeed
        worker.take_reply(result)
        if must_succeed and (error := result.error):
            self._fail(f"{self._name(worker)} could not be set up or restored: {error.summary}", error.exception())

    def _on_call_error(self, worker: _LoggedWorker, error: RayError) -> None:
        summary = f"a worker's call or its result did not arrive: {error}"
        self._on_result(worker, Reply(error=RemoteError(summary, "", None)))

    def _on_loss(self, worker: _LoggedWorker, reason: str) -> None:
        if self.restarts >= self._max_restarts:
            limit = f"max_restarts={self._max_restarts} allows no more restarts"
            self._fail(f"{self._name(worker)} was lost, and {limit}: {reason}")

    def _on_start_timeout(self, worker: _LoggedWorker, limit: float) -> NoReturn:
        problem = f"{self._name(worker)} did not start within {limit:g} seconds"
        cpus = f"it needs {self._cpus:g} CPUs on one node, and {_cluster.describe_free_cpus()} are free"
        self._fail(f"{problem}. The cluster may have no room: {cpus}")

    def _name(self, worker: _LoggedWorker) -> str:
        return f"worker {self._workers.index(worker)} of {len(self._workers)}"
