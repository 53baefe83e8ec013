"""Runs calls on Ray actors as if none ever failed.

The driver keeps a log for each worker: the calls that set its state up, and the calls since. A lost worker is replaced,
and the log is played to the new one. Now and then a reply brings the state's `checkpoint()`, and a call to its
`restore` then takes the place of all but the first kind.
"""

import math
import os
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RaySystemError, RayTaskError

from widestep.distributed import _cluster
from widestep.distributed._replies import Failure, Reply, reply_to

# A log ends in a checkpoint at the first of these, which bounds its memory and the time to replay it.
MAX_CALLS = 64
MAX_BYTES = 16 << 20
MAX_SECONDS = 2.0
LEAST_START_SECONDS = 30.0  # a new process imports and compiles, however short the timeout


@dataclass(frozen=True)
class Call:
    """`function(state, *arguments)`, or `function(*arguments)` that makes the state. The arguments must not change."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    size: int = 0  # the bytes that the arguments keep alive
    repeatable: bool = True  # if not, a second run might differ, so a checkpoint comes with the reply
    sets_up: bool = False  # like the first call, it may be slow, must succeed, and stays in the log for good


def _answer(host: Any, number: int, call: Call, with_checkpoint: bool) -> Reply:
    """Runs in the worker. Ctrl-C can make the driver send a call twice, under the same number."""

    def work() -> Reply:
        if host.state is None:
            host.state = call.function(*call.arguments)
            return Reply()
        start = time.monotonic()
        result = call.function(host.state, *call.arguments)
        return Reply(result, None, host.state.checkpoint() if with_checkpoint else None, time.monotonic() - start)

    if number != host.last_number:
        host.last_reply = None  # frees its memory for the new one
        host.last_reply, host.last_number = reply_to(work), number
    return host.last_reply


def _restore(state: Any, checkpoint: bytes) -> None:
    state.restore(checkpoint)


class _Worker:
    """One actor at a time, and the log that brings any actor to the same state."""

    def __init__(self, first_call: Call, cpus: float) -> None:
        self.log = [first_call]
        self.last = Reply()  # to the last call that was answered
        self.warned: list[tuple[str, type[Warning]]] = []
        self._succeeded: set[int] = set()  # places in the log
        self._number = 0  # of the next call
        self.start(cpus)

    def start(self, cpus: float) -> None:
        self.actor = _cluster.start_actor(cpus)
        self.reply: Any = None  # the only one awaited, so that one from an earlier actor is never read
        self.deadline: float | None = None
        self.answered, self._seconds = 0, 0.0

    @property
    def busy(self) -> bool:
        return self.answered < len(self.log)

    @property
    def is_starting(self) -> bool:
        call = self.log[self.answered]
        return self.answered == 0 or call.sets_up or call.function is _restore

    @property
    def must_succeed(self) -> bool:
        """Otherwise the state would silently differ from the one that was lost."""
        return self.is_starting or self.answered in self._succeeded

    def send_next(self) -> None:
        if self.reply is not None or not self.busy:
            return
        call, size = self.log[self.answered], sum(logged.size for logged in self.log)
        full = len(self.log) > MAX_CALLS or size > MAX_BYTES or self._seconds > MAX_SECONDS
        is_last = self.answered == len(self.log) - 1 and not self.is_starting
        self.reply = self.actor.run.remote(_answer, self._number, call, (full and is_last) or not call.repeatable)

    def take_reply(self, timeout: float) -> None:
        """Raises RayError if the actor, or its reply, is lost."""
        try:
            reply = ray.get(self.reply, timeout=timeout)
        except (RayTaskError, RaySystemError) as error:  # a call or a result could not be pickled, or unpickled
            reply = Reply(failure=Failure(f"a worker's call or its result did not arrive: {error}", "", None))
        self.warned += reply.warned
        log, answered, seconds = self.log, self.answered + 1, self._seconds + reply.seconds
        succeeded = self._succeeded if reply.failure else self._succeeded | {self.answered}
        if reply.checkpoint is not None:
            start = [log[0], *(call for call in log[1:] if call.sets_up), Call(_restore, (reply.checkpoint,))]
            log, answered, seconds, succeeded = [*start, *log[answered:]], len(start), 0.0, set()
        # No call comes between these, so Ctrl-C cannot either.
        self.log, self.answered, self._seconds, self._succeeded = log, answered, seconds, succeeded
        self.last, self.reply, self.deadline, self._number = reply, None, None, self._number + 1


class Workers:
    """A fixed number of states, each in an actor. For one thread at a time."""

    def __init__(self, first_calls: Sequence[Call], threads: int, timeout: float, max_restarts: int) -> None:
        _cluster.connect()
        self._cpus, self._timeout, self._max_restarts = _cluster.cpus_to_reserve(threads), timeout, max_restarts
        self._failure: str | None = None
        self._process = os.getpid()
        self.restarts = 0
        self._workers = [_Worker(call, self._cpus) for call in first_calls]

    def run(self, calls: Sequence[Call]) -> list[Any]:
        self.send(calls)
        self.wait()
        return self.results()

    def send(self, calls: Sequence[Call]) -> None:
        """Start a call on each worker, after any whose wait was interrupted."""
        self.require_alive()
        assert len(calls) == len(self._workers)
        any(map(list.append, [worker.log for worker in self._workers], calls))  # Ctrl-C could cut a loop in two
        for worker in self._workers:
            worker.send_next()

    def wait(self, seconds: float = math.inf) -> bool:
        """Wait for all to answer, and replace those that are lost. Return False if `seconds` pass first."""
        self.require_alive()
        end = time.monotonic() + seconds
        while busy := [worker for worker in self._workers if worker.busy]:
            now, deadlines = time.monotonic(), {}
            for worker in busy:
                worker.send_next()
                deadlines[worker] = worker.deadline = worker.deadline or now + self._patience(worker)
            left = min(end, *deadlines.values(), now + 60) - now
            ready, _ = ray.wait([worker.reply for worker in busy], timeout=max(left, 0))
            for worker in busy:
                if worker.reply in ready:
                    self._receive(worker)
                elif not ready and time.monotonic() >= deadlines[worker]:
                    self._give_up_on(worker)
            if not ready and time.monotonic() >= end:
                return False
        return True

    def results(self) -> list[Any]:
        """Hand over what the last call returned in each worker, or raise what it raised in the first."""
        replies = [worker.last for worker in self._workers]
        warned: dict[tuple[str, type[Warning]], None] = {}
        for worker in self._workers:
            warned |= dict.fromkeys(worker.warned)
            worker.last, worker.warned = Reply(), []
        for message, category in warned:
            warnings.warn(message, category, stacklevel=1)
        for reply in replies:
            if reply.failure is not None:
                raise reply.failure.exception()
        return [reply.result for reply in replies]

    def close(self) -> None:
        workers, self._workers = self._workers, []
        if workers and os.getpid() == self._process:
            _cluster.stop_actors([worker.actor for worker in workers])

    def require_alive(self) -> None:
        if self._failure is not None:
            raise RuntimeError(self._failure)
        if os.getpid() != self._process:
            raise RuntimeError("the workers belong to the parent process: Ray cannot be used after a fork")
        _cluster.require_connection()

    def _patience(self, worker: _Worker) -> float:
        return max(self._timeout, LEAST_START_SECONDS) if worker.is_starting else self._timeout

    def _receive(self, worker: _Worker) -> None:
        must_succeed = worker.must_succeed
        try:
            worker.take_reply(min(self._patience(worker), 1e6))
        except RayError as error:
            self._replace(worker, f"{type(error).__name__}: {error}")
            return
        if must_succeed and (failure := worker.last.failure):
            self._fail(f"could not be set up or restored: {failure.words}", worker, failure.exception())

    def _give_up_on(self, worker: _Worker) -> None:
        patience = self._patience(worker)
        if worker.answered:
            self._replace(worker, f"it gave no answer within the timeout of {patience:g} seconds")
        else:
            room = f"it needs {self._cpus:g} CPUs on one node, and {_cluster.free_cpus()} are free"
            self._fail(f"did not start within {patience:g} seconds. The cluster may have no room: {room}", worker)

    def _replace(self, worker: _Worker, reason: str) -> None:
        if self.restarts >= self._max_restarts:
            self._fail(f"was lost, and max_restarts={self._max_restarts} allows no more restarts: {reason}", worker)
        self.restarts += 1
        ray.kill(worker.actor)
        worker.start(self._cpus)

    def _fail(self, what: str, worker: _Worker, cause: BaseException | None = None) -> None:
        self._failure = f"worker {self._workers.index(worker)} of {len(self._workers)} {what}"
        self.close()
        raise RuntimeError(self._failure) from cause
