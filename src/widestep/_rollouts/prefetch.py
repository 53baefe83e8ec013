"""Collects in the background while the learner works."""

import queue
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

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
    ready: queue.SimpleQueue[tuple[str, Rollout | BaseException]] = queue.SimpleQueue()
    room = {name: threading.Semaphore(depth) for name in collectors}
    stop = threading.Event()

    def work(name: str) -> None:
        try:
            while room[name].acquire() and not stop.is_set():
                ready.put((name, collectors[name].collect(steps)))
        except BaseException as error:
            error.add_note(f"raised by the collector {name!r}")
            ready.put((name, error))

    def stream() -> Iterator[tuple[str, Rollout]]:
        while not stop.is_set():
            try:
                name, result = ready.get(timeout=_PATIENCE)
            except queue.Empty:
                continue
            if isinstance(result, BaseException):
                raise result
            room[name].release()
            yield name, result

    threads = [threading.Thread(target=work, args=(name,), name=f"prefetch {name}", daemon=True) for name in collectors]
    try:
        for thread in threads:
            thread.start()
        yield stream()
    finally:
        stop.set()
        for semaphore in room.values():
            semaphore.release()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
