"""Collects in the background while the learner works."""

import itertools
import os
import queue
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from widestep._base.guards import Guard
from widestep._base.inputs import whole_number
from widestep._rollouts.rollout import Rollout

_PATIENCE = 0.05  # seconds between looks at the stop flag


def prefetch(
    collectors: Mapping[str, Any], steps: int = 128, depth: int = 2
) -> AbstractContextManager[Iterator[tuple[str, Rollout]]]:
    """Run each named collector on a thread of its own, and give an endless stream of (name, rollout).

    A collector is at most `depth` rollouts ahead of the consumer, counting the one that it is working on. Its
    exception is raised in the consumer. Leaving the block lets running rollouts end, and joins the threads.
    """
    if not isinstance(collectors, Mapping) or not collectors:
        raise TypeError("collectors must be a dict of one or more collectors by name")
    for name, collector in collectors.items():
        if not hasattr(collector, "collect"):
            raise TypeError(f"collectors[{name!r}] must be a collector, not {type(collector).__name__}")
    if len(set(map(id, collectors.values()))) < len(collectors):
        raise ValueError("collectors holds the same collector twice")
    return _running(dict(collectors), whole_number(steps, "steps", 1), whole_number(depth, "depth", 1))


@contextmanager
def _running(collectors: dict[str, Any], steps: int, depth: int) -> Iterator[Iterator[tuple[str, Rollout]]]:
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
    name: str
    outcome: Rollout | BaseException
    made_room: bool = False


class _Stream(Iterator[tuple[str, Rollout]]):
    """Ctrl-C would end a generator, and could leave a Semaphore or an Event locked. SimpleQueue is compiled."""

    def __init__(self, collectors: dict[str, Any], steps: int, depth: int) -> None:
        self._collectors, self._steps, self._depth = collectors, steps, depth
        self._ready: deque[_Result] = deque()
        self._arrivals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._room: dict[str, queue.SimpleQueue[None]] = {name: queue.SimpleQueue() for name in collectors}
        self._closed = False
        self._process, self._guard = os.getpid(), Guard("stream")

    def fill(self, name: str) -> None:
        try:
            for made in itertools.count():
                if made >= self._depth:
                    self._room[name].get()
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
                    self._arrivals.get(timeout=_PATIENCE)
            if self._closed:
                raise StopIteration
            # A result stays in the line until the last moment, so that Ctrl-C does not lose it.
            result = self._ready[0]
            if isinstance(result.outcome, BaseException):
                self.close()
                raise result.outcome
            if not result.made_room:
                result.made_room = True
                self._room[result.name].put(None)
            del self._ready[0]
            return result.name, result.outcome

    def close(self) -> None:
        self._closed = True
        for room in self._room.values():
            room.put(None)
