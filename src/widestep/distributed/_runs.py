"""Trains the runs of a sweep in Ray workers. A run's result depends only on its seed, so a lost run is repeated."""

import collections
import math
import pickle
from collections.abc import Generator, Sequence
from typing import NoReturn

from ray.exceptions import RayError, RayTaskError

from widestep._learn.sweeps.runs import Run, RunResult, train_run
from widestep.distributed import _cluster
from widestep.distributed._supervisor import Supervisor, Worker

MAX_ATTEMPTS = 4  # A run is tried only this often, because the run itself may be what kills its workers.
START_SECONDS = 120.0
_POLL_SECONDS = 0.2


def train_on_ray(
    runs: Sequence[Run], total_timesteps: int, workers: int
) -> Generator[tuple[int, RunResult], None, None]:
    """Yield each run's index and result as the run ends. Closing the generator stops the workers."""
    supervisor = _SweepSupervisor(runs, total_timesteps, workers)
    try:
        yield from supervisor.results()
    finally:
        supervisor.close()


def _train_pickled_run(host: object, run: bytes, total_timesteps: int) -> RunResult:
    """Train one pickled run. This is called in the worker."""
    return train_run(pickle.loads(run), total_timesteps)


class _SweepWorker(Worker):
    """A worker that answers an empty call to show that it has started, and then trains one run after another.

    Only a worker that has started is given a run, so the sweep still ends if the cluster cannot fit every worker.
    """

    run_index: int | None = None

    @property
    def busy(self) -> bool:
        return True  # A worker that has nothing left to do is retired at once.

    def send_next(self) -> None:
        if self.reply is None:
            self.submit(lambda _: None)


class _SweepSupervisor(Supervisor[_SweepWorker]):
    """A queue of runs, and the workers that take them from it."""

    def __init__(self, runs: Sequence[Run], total_timesteps: int, num_workers: int) -> None:
        super().__init__(threads=1)
        self._runs, self._total_timesteps, self._num_workers = runs, total_timesteps, num_workers
        self._queue = collections.deque(range(len(runs)))
        self._finished: list[tuple[int, RunResult]] = []
        self._attempts = collections.Counter[int]()
        self._failed_starts = 0

    def results(self) -> Generator[tuple[int, RunResult], None, None]:
        """Start the workers, and yield each run's index and result as the run ends."""
        for _ in range(min(self._num_workers, len(self._runs))):
            self._workers.append(_SweepWorker(self._cpus))
        while self._queue or self._is_training():
            if self.poll(_POLL_SECONDS):
                for worker in self._workers:  # The time limit on starting counts from the sweep's last event.
                    worker.deadline = None
            if self._finished:
                yield self._finished.pop()

    def _is_training(self) -> bool:
        return any(worker.run_index is not None for worker in self._workers)

    def _time_limit(self, worker: _SweepWorker) -> float:
        # A run may take any time, and a worker may wait for a CPU for as long as others make progress.
        return math.inf if self._is_training() else START_SECONDS

    def _on_result(self, worker: _SweepWorker, result: RunResult) -> None:
        if worker.run_index is not None:
            self._finished.append((worker.run_index, result))
        if not self._queue:
            self._retire(worker)
            return
        worker.answered += 1
        worker.run_index = index = self._queue.popleft()
        self._attempts[index] += 1
        worker.submit(_train_pickled_run, _cluster.pickled(self._runs[index]), self._total_timesteps)

    def _on_call_error(self, worker: _SweepWorker, error: RayError) -> None:
        assert isinstance(error, RayTaskError)
        raise error.cause from error

    def _on_loss(self, worker: _SweepWorker, reason: str) -> None:
        index, worker.run_index = worker.run_index, None
        if index is None:
            self._failed_starts += 1
            hopeless = self._failed_starts >= MAX_ATTEMPTS * self._num_workers
        else:
            self._queue.appendleft(index)
            hopeless = self._attempts[index] == MAX_ATTEMPTS
        if hopeless:
            self._fail(f"the sweep's workers are lost again and again: {reason}")

    def _on_start_timeout(self, worker: _SweepWorker, limit: float) -> NoReturn:
        cpus = f"each needs a CPU, and {_cluster.describe_free_cpus()} are free"
        self._fail(f"no worker started within {limit:g} seconds. The cluster may be full: {cpus}")
