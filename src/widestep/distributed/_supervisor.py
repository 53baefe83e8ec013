"""Starts Ray workers, waits for their replies, and replaces those that die or stop answering.

Sharded envs (`_workers.py`) and sweeps (`_runs.py`) each subclass `Supervisor`. A subclass says which call a worker
gets next, how long the call may take, what to do with the reply, and how many losses to tolerate. As in Ray, the
"driver" is the user's own process.
"""

import contextlib
import os
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NoReturn, TypeVar

import ray
from ray.actor import ActorHandle
from ray.exceptions import ActorHandleNotFoundError, RayError, RayTaskError

from widestep.distributed import _cluster

_STOP_SECONDS = 10.0
_MAX_FETCH_SECONDS = 1e6  # `ray.get` needs a finite timeout.


def _make_actor_class() -> Any:
    """Return the Ray actor class that every worker runs.

    The class is local so that Ray pickles its code. It can then start on a machine where widestep becomes importable
    only once the driver's `sys.path` has been added.
    """

    class WidestepWorker:
        def __init__(self, driver_path: list[str]) -> None:
            sys.path[:0] = [folder for folder in driver_path if folder not in sys.path]
            self.state = self.last_number = self.last_reply = None  # Sharded envs keep these between calls.

        def run(self, function: Callable[..., object], *arguments: object) -> object:
            return function(self, *arguments)

    return ray.remote(WidestepWorker)


_Actor = _make_actor_class()


class Worker(ABC):
    """The driver's record of one worker, which outlives the actors that are started for it.

    Attributes:
        actor: The current actor.
        reply: The reply to the one call in flight, or None. A reply from an earlier actor is therefore never read.
        deadline: When that call times out, by `time.monotonic`. It is None until the driver first waits for the call.
        answered: How far the current actor has got through its calls. It is 0 until the actor has started.
    """

    def __init__(self, cpus: float) -> None:
        self.cpus = cpus
        self.start_actor()

    def start_actor(self) -> None:
        path = [os.path.abspath(folder) for folder in sys.path]
        self.actor: ActorHandle = _Actor.options(num_cpus=self.cpus, max_restarts=0).remote(path)
        self.reply: ray.ObjectRef | None = None
        self.deadline: float | None = None
        self.answered = 0

    def submit(self, function: Callable[..., object], *arguments: object) -> None:
        """Start `function(host, *arguments)` in the actor, where `host` is the actor's own object."""
        self.reply = self.actor.run.remote(function, *arguments)

    @property
    @abstractmethod
    def busy(self) -> bool:
        """True if the worker has a call in flight, or one that is still to be sent."""

    @abstractmethod
    def send_next(self) -> None:
        """Submit the worker's next call, unless one is in flight already."""


W = TypeVar("W", bound=Worker)


class Supervisor(ABC, Generic[W]):
    """A group of workers whose lost actors are replaced. Only one thread may use it at a time."""

    # These errors of `ray.get` mean that a call failed. Any other `RayError` means that the worker is lost.
    CALL_ERRORS: ClassVar[tuple[type[RayError], ...]] = (RayTaskError,)

    def __init__(self, threads: int) -> None:
        _cluster.connect()
        self._cpus = _cluster.cpus_to_reserve(threads)
        self._workers: list[W] = []
        self._failure: str | None = None
        self._process = os.getpid()
        self.restarts = 0

    @abstractmethod
    def _time_limit(self, worker: W) -> float:
        """Return the seconds that the worker's current call may take, which may be infinite."""

    @abstractmethod
    def _on_result(self, worker: W, result: Any) -> None:
        """Take what the worker's call returned."""

    @abstractmethod
    def _on_call_error(self, worker: W, error: RayError) -> None:
        """Take one of the `CALL_ERRORS`, which the worker's call ended with."""

    @abstractmethod
    def _on_loss(self, worker: W, reason: str) -> None:
        """Prepare for the worker's actor to be replaced, or call `_fail` if too many have been lost."""

    @abstractmethod
    def _on_start_timeout(self, worker: W, limit: float) -> NoReturn:
        """Call `_fail`, since an actor has not started within `limit` seconds and another would wait just as long."""

    def poll(self, seconds: float) -> bool:
        """Send the next calls, and wait up to `seconds` for one to end. Return True if one did, or its actor died.

        At least one worker must be busy.
        """
        now, deadlines = time.monotonic(), {}
        for worker in self._workers:
            if worker.busy:
                worker.send_next()
                deadlines[worker] = worker.deadline = worker.deadline or now + self._time_limit(worker)
        in_flight = {worker.reply: worker for worker in deadlines if worker.reply is not None}
        ready, _ = ray.wait(list(in_flight), timeout=max(min(seconds, min(deadlines.values()) - now), 0))
        if ready:
            self._receive(in_flight[ready[0]], ready[0])
            return True
        for worker, deadline in deadlines.items():
            if time.monotonic() >= deadline:
                limit = self._time_limit(worker)
                if not worker.answered:
                    self._on_start_timeout(worker, limit)
                self._replace(worker, f"it gave no answer within the timeout of {limit:g} seconds")
        return False

    def require_alive(self) -> None:
        """Raise RuntimeError if the group has failed, this process is a forked child, or Ray was shut down."""
        if self._failure is not None:
            raise RuntimeError(self._failure)
        if os.getpid() != self._process:
            raise RuntimeError("the workers belong to the parent process: Ray cannot be used after a fork")
        _cluster.require_connection()

    def close(self) -> None:
        """Stop all workers. In a forked child this does nothing to them, because they belong to the parent."""
        workers, self._workers = self._workers, []
        if workers and os.getpid() == self._process:
            _stop_actors([worker.actor for worker in workers])

    def _receive(self, worker: W, reply: ray.ObjectRef) -> None:
        try:
            result = ray.get(reply, timeout=min(self._time_limit(worker), _MAX_FETCH_SECONDS))
        except self.CALL_ERRORS as error:
            self._on_call_error(worker, error)
        except RayError as error:
            self._replace(worker, f"{type(error).__name__}: {error}")
        else:
            self._on_result(worker, result)

    def _replace(self, worker: W, reason: str) -> None:
        self._on_loss(worker, reason)
        self.restarts += 1
        ray.kill(worker.actor)
        worker.start_actor()

    def _retire(self, worker: W) -> None:
        """Stop a worker that is no longer needed, so that its CPUs are free for others."""
        ray.kill(worker.actor)
        self._workers.remove(worker)

    def _fail(self, message: str, cause: BaseException | None = None) -> NoReturn:
        """Stop all workers and raise RuntimeError. `require_alive` raises it again from then on."""
        self._failure = message
        self.close()
        raise RuntimeError(message) from cause


def _stop_actors(actors: list[ActorHandle]) -> None:
    """Kill the actors, and wait a limited time for Ray to see that they are gone."""
    if not ray.is_initialized():
        return
    with contextlib.suppress(ActorHandleNotFoundError):  # Actors of an earlier Ray session have ended with it.
        for actor in actors:
            ray.kill(actor)
        # These calls never return, so each one ends only when its actor does.
        last_calls: list[ray.ObjectRef] = [actor.run.remote(lambda _: threading.Event().wait()) for actor in actors]
        ray.wait(last_calls, num_returns=len(last_calls), timeout=_STOP_SECONDS)
