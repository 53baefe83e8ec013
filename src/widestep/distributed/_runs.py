"""Plays the runs of a sweep in Ray workers. A run depends on its seed alone, so one that is lost is played again."""

import collections
import pickle
import time
from collections.abc import Generator, Sequence
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from widestep._learn.sweeps.runs import Outcome, Run, play
from widestep.distributed import _cluster

MAX_ATTEMPTS = 4  # at one run, which may itself be what kills its workers
START_SECONDS = 120.0


def _play(host: Any, run: bytes, total_timesteps: int) -> Outcome:
    return play(pickle.loads(run), total_timesteps)


def play_on_ray(runs: Sequence[Run], total_timesteps: int, workers: int) -> Generator[tuple[int, Outcome], None, None]:
    """Each run's index and outcome, as it ends. Closing the iterator stops the workers."""
    _cluster.connect()
    waiting, attempts = collections.deque(range(len(runs))), collections.Counter[int]()
    busy: dict[Any, tuple[Any, int | None]] = {}  # by reply: the actor, and its run unless it is only starting
    failed_starts = 0

    def start_worker() -> None:
        actor = _cluster.start_actor(_cluster.cpus_to_reserve(1))
        busy[actor.run.remote(lambda _: None)] = actor, None

    try:
        for _ in range(min(workers, len(runs))):
            start_worker()
        # Only a worker that has started gets a run, so a cluster with room for fewer still plays them all.
        while waiting or any(index is not None for _, index in busy.values()):
            reply = _next_reply(busy)
            actor, index = busy[reply]
            try:
                outcome = ray.get(reply)
            except RayTaskError as error:
                raise error.cause from error
            except RayError as error:
                del busy[reply]
                ray.kill(actor)
                failed_starts += index is None
                if failed_starts >= MAX_ATTEMPTS * workers or (index is not None and attempts[index] == MAX_ATTEMPTS):
                    raise RuntimeError(f"the sweep's workers are lost again and again: {error}") from None
                waiting.extendleft([] if index is None else [index])
                start_worker()
                continue
            if waiting:
                following = waiting.popleft()
                attempts[following] += 1
                busy[actor.run.remote(_play, _cluster.pickled(runs[following]), total_timesteps)] = actor, following
            else:
                ray.kill(actor)
            del busy[reply]
            if index is not None:
                yield index, outcome
    finally:
        _cluster.stop_actors([actor for actor, _ in busy.values()])


def _next_reply(busy: dict[Any, tuple[Any, int | None]]) -> Any:
    deadline = time.monotonic() + START_SECONDS
    while not (ready := ray.wait(list(busy), timeout=0.2)[0]):
        if time.monotonic() > deadline and all(index is None for _, index in busy.values()):
            room = f"each needs a CPU, and {_cluster.free_cpus()} are free"
            raise RuntimeError(f"no worker started within {START_SECONDS:g} seconds. The cluster may be full: {room}")
    return ready[0]
