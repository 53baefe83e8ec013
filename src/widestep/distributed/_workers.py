"""Runs calls on Ray actors as if none ever failed.

The driver keeps a log for each worker: a call that makes its state, and the calls since. A lost worker is replaced, and
the log is played to the new one. Now and then a reply brings a checkpoint of the state, which becomes the whole log.
"""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from widestep.distributed import _cluster

# A log ends in a checkpoint at the first of these, which bounds its memory and the time to replay it.
MOST_CALLS = 64
MOST_BYTES = 16 << 20
MOST_SECONDS = 2.0
LEAST_START_SECONDS = 30.0  # a new process imports and compiles, however short the timeout


@dataclass(frozen=True)
class Call:
    """`function(state, *arguments)`, or `function(*arguments)` that makes the state. The arguments must not change."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    size: int = 0  # the bytes that the arguments keep alive
    repeatable: bool = True  # if not, a second run might differ, so a checkpoint comes with the reply
    sets_up: bool = False  # like the first call, it may be slow, and the worker is of no use if it fails


def _make_state(host: Any, call: Call) -> tuple[None, None, float]:
    host.state = call.function(*call.arguments)
    return None, None, 0.0


def _use_state(host: Any, call: Call, with_checkpoint: bool) -> tuple[Any, bytes | None, float]:
    start = time.monotonic()
    result = call.function(host.state, *call.arguments)
    return result, _cluster.pickled(host.state) if with_checkpoint else None, time.monotonic() - start


class _Worker:
    """One actor at a time, and the log that brings any actor to the same state."""

    def __init__(self, first_call: Call, cpus: float) -> None:
        self.log = [first_call]
        self.result: Any = None  # of the last call that was answered
        self.error: BaseException | None = None
        self._succeeded: set[int] = set()  # places in the log
        self.start(cpus)

    def start(self, cpus: float) -> None:
        self.reply: Any = None  # the only one awaited, so that one from an earlier actor is never read
        self.deadline: float | None = None
        self.answered, self._seconds = 0, 0.0
        self.actor = _cluster.start_actor(cpus)

    @property
    def busy(self) -> bool:
        return self.answered < len(self.log)

    @property
    def is_starting(self) -> bool:
        return self.answered == 0 or self.log[self.answered].sets_up

    @property
    def must_succeed(self) -> bool:
        """Otherwise the state would silently differ from the one that was lost."""
        return self.is_starting or self.answered in self._succeeded

    def send_next(self) -> None:
        if self.reply is not None or not self.busy:
            return
        call = self.log[self.answered]
        if self.answered == 0:
            self.reply = self.actor.run.remote(_make_state, call)
            return
        size = sum(logged.size for logged in self.log[1:])
        full = len(self.log) > MOST_CALLS or size > MOST_BYTES or self._seconds > MOST_SECONDS
        is_last = self.answered == len(self.log) - 1
        self.reply = self.actor.run.remote(_use_state, call, (full and is_last) or not call.repeatable)

    def take_reply(self, timeout: float) -> None:
        """Raises RayError if the actor, or its reply, is lost."""
        try:
            (self.result, checkpoint, seconds), self.error = ray.get(self.reply, timeout=timeout), None
            self._succeeded.add(self.answered)
        except RayTaskError as error:
            self.result, checkpoint, seconds, self.error = None, None, 0.0, error.cause
            self.error.add_note(f"raised in a worker:\n{error}")
        # Each is one statement, so that Ctrl-C cannot come between its parts.
        if checkpoint is None:
            self.answered, self.reply, self._seconds = self.answered + 1, None, self._seconds + seconds
        else:
            log = [Call(pickle.loads, (checkpoint,)), *self.log[self.answered + 1 :]]
            self.log, self.answered, self.reply, self._seconds, self._succeeded = log, 1, None, 0.0, set()
        self.deadline = None


class Workers:
    """A fixed number of states, each in an actor. For one thread at a time."""

    def __init__(self, first_calls: Sequence[Call], threads: int, timeout: float, max_restarts: int) -> None:
        _cluster.connect()
        self._cpus, self._timeout, self._max_restarts = _cluster.cpus_to_reserve(threads), timeout, max_restarts
        self._failure: str | None = None
        self.restarts = 0
        self._workers = [_Worker(call, self._cpus) for call in first_calls]

    def run(self, calls: Sequence[Call]) -> list[Any]:
        self.send(calls)
        self.wait()
        return self.results()

    def send(self, calls: Sequence[Call]) -> None:
        """Start a call on each worker, after any whose wait was interrupted."""
        self.require_alive()
        for worker, call in zip(self._workers, calls, strict=True):
            worker.log.append(call)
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
        results, errors = [worker.result for worker in self._workers], [worker.error for worker in self._workers]
        for worker in self._workers:
            worker.result = worker.error = None
        for error in errors:
            if error is not None:
                raise error
        return results

    def close(self) -> None:
        workers, self._workers = self._workers, []
        if workers:
            _cluster.stop_actors([worker.actor for worker in workers])

    def require_alive(self) -> None:
        if self._failure is not None:
            raise RuntimeError(self._failure)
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
        if must_succeed and worker.error is not None:
            self._fail(f"could not be set up or restored: {worker.error!r}", worker, worker.error)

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
