"""Defines `prefetch`, which collects rollouts on background threads while the learner works."""

import itertools
import os
import queue
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from widestep._base.guards import Guard
from widestep._base.inputs import whole_number
from widestep._rollouts.rollout import Rollout

_POLL_SECONDS = 0.05  # A waiting consumer checks this often whether the stream has been closed.


class _Collector(Protocol):
    """Anything that collects rollouts, such as `widestep.Collector` or `widestep.distributed.Collector`."""

    def collect(self, steps: int, /) -> Rollout: ...


def prefetch(
    collectors: Mapping[str, _Collector], steps: int = 128, depth: int = 2
) -> AbstractContextManager[Iterator[tuple[str, Rollout]]]:
    """Run each collector on a thread of its own, and stream the rollouts as they become ready.

    Args:
        collectors: One or more collectors, by name.
        steps: The number of steps of each env in a rollout.
        depth: How many rollouts a collector may be ahead of the consumer, counting the one that it is working on.

    Returns:
        A context manager that gives an endless iterator of (name, rollout). If a collector raises an exception, the
        iterator raises it too. Leaving the block waits for the running rollouts, drops the unread ones and joins the
        threads.

    Raises:
        TypeError: If `collectors` is not a dict of one or more collectors, or `steps` or `depth` is not an integer.
        ValueError: If a collector appears twice, or `steps` or `depth` is below 1.

    Examples:
        >>> import widestep
        >>> collector = widestep.Collector(widestep.make_vec("CartPole-v1", 8), seed=0)
        >>> with widestep.prefetch({"pole": collector}, steps=16) as stream:
        ...     name, rollout = next(stream)
        >>> name, rollout.batch_shape
        ('pole', (16, 8))
    """
    if not isinstance(collectors, Mapping) or not collectors:
        raise TypeError("collectors must be a dict of one or more collectors by name")
    for name, collector in collectors.items():
        if not hasattr(collector, "collect"):
            raise TypeError(f"collectors[{name!r}] must be a collector, not {type(collector).__name__}")
    if len(set(map(id, collectors.values()))) < len(collectors):
        raise ValueError("collectors holds the same collector twice")
    return _open_stream(dict(collectors), whole_number(steps, "steps", 1), whole_number(depth, "depth", 1))


@contextmanager
def _open_stream(collectors: dict[str, _Collector], steps: int, depth: int) -> Iterator[Iterator[tuple[str, Rollout]]]:
    stream = _Stream(collectors, steps, depth)
    threads = [
        threading.Thread(target=stream.fill, args=(name,), name=f"prefetch {name}", daemon=True) for name in collectors
    ]
    try:
        for thread in threads:
            thread.start()
        yield stream
    finally:
        stream.close()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


@dataclass
class _Result:
    """A rollout, or the exception that a collector raised, which is waiting for the consumer."""

    name: str
    value: Rollout | BaseException
    permit_given: bool = False  # This keeps a retry after Ctrl-C from giving the collector a second permit.


class _Stream(Iterator[tuple[str, Rollout]]):
    """An iterator over the rollouts of several collector threads, which stays usable after Ctrl-C.

    It is not a generator, because Ctrl-C would end one. It signals through SimpleQueues, which are compiled, because
    Ctrl-C could leave a Semaphore or an Event locked.
    """

    def __init__(self, collectors: dict[str, _Collector], steps: int, depth: int) -> None:
        self._collectors, self._steps, self._depth = collectors, steps, depth
        self._ready: deque[_Result] = deque()
        self._arrivals: queue.SimpleQueue[None] = queue.SimpleQueue()
        # A collector starts with `depth` rollouts, and needs a permit from the consumer for each further one.
        self._permits: dict[str, queue.SimpleQueue[None]] = {name: queue.SimpleQueue() for name in collectors}
        self._closed = False
        self._process, self._guard = os.getpid(), Guard("stream")

    def fill(self, name: str) -> None:
        """Run one collector until the stream is closed or the collector raises. This is the body of its thread."""
        try:
            for collected in itertools.count():
                if collected >= self._depth:
                    self._permits[name].get()
                if self._closed:
                    return
                self._add(_Result(name, self._collectors[name].collect(self._steps)))
        except BaseException as error:
            error.add_note(f"raised by the collector {name!r}")
            self._add(_Result(name, error))

    def _add(self, result: _Result) -> None:
        self._ready.append(result)
        if self._arrivals.empty():
            self._arrivals.put(None)

    def __next__(self) -> tuple[str, Rollout]:
        if os.getpid() != self._process:
            raise RuntimeError("this stream's threads stayed in the parent process: call prefetch anew after a fork")
        with self._guard():
            while not (self._ready or self._closed):
                with suppress(queue.Empty):
                    self._arrivals.get(timeout=_POLL_SECONDS)
            if self._closed:
                raise StopIteration
            # A result stays in the queue until the last moment, so that Ctrl-C does not lose it.
            result = self._ready[0]
            if isinstance(result.value, BaseException):
                self.close()
                raise result.value
            if not result.permit_given:
                result.permit_given = True
                self._permits[result.name].put(None)
            del self._ready[0]
            return result.name, result.value

    def close(self) -> None:
        """End the stream, and wake the threads that are waiting for a permit so that they can exit."""
        self._closed = True
        for permits in self._permits.values():
            permits.put(None)
