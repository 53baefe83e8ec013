"""Trains the runs of a sweep in Ray workers. A run's result depends only on its seed, so a lost run is repeated."""

import collections
import math
import pickle
import warnings
from collections.abc import Callable, Mapping
from typing import NoReturn, cast

from ray.exceptions import RayError, RayTaskError

from widestep._learn.sweeps.results import RunResult
from widestep._learn.sweeps.runs import Run, train_run
from widestep.distributed import _cluster
from widestep.distributed._replies import RemoteError, RemoteWarning, Reply, capture_reply
from widestep.distributed._supervisor import Supervisor, Worker

MAX_ATTEMPTS = 4  # A run is tried only this often, because the run itself may be what kills its workers.
START_SECONDS = 120.0
_POLL_SECONDS = 0.2


def train_on_ray(
    runs: Mapping[int, Run],
    total_timesteps: int,
    workers: int,
    results: dict[int, RunResult],
    on_progress: Callable[[], None],
) -> None:
    """Do what `train_on_threads` does, in Ray workers. Their warnings are issued in this process."""
    supervisor = _SweepSupervisor(runs, total_timesteps, workers, results)
    try:
        supervisor.train(on_progress)
    finally:
        supervisor.close()


def _train_pickled_run(host: object, run: bytes, total_timesteps: int) -> Reply:
    """Train one pickled run. This is called in the worker."""
    return capture_reply(lambda: Reply(train_run(pickle.loads(run), total_timesteps)))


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

    def __init__(
        self, runs: Mapping[int, Run], total_timesteps: int, num_workers: int, results: dict[int, RunResult]
    ) -> None:
        super().__init__(threads=1)
        self._runs, self._total_timesteps, self._num_workers = runs, total_timesteps, num_workers
        self._queue, self._results = collections.deque(runs), results
        self._attempts = collections.Counter[int]()
        self._failed_starts = 0
        self._run_error: RemoteError | None = None
        self._warnings: dict[RemoteWarning, None] = {}  # This holds each distinct warning, in order of arrival.

    def train(self, on_progress: Callable[[], None]) -> None:
        """Start the workers, and keep them busy until every run has ended or one has raised."""
        for _ in range(min(self._num_workers, len(self._runs))):
            self._workers.append(_SweepWorker(self._cpus))
        while self._queue or self._is_training():
            num_issued = len(self._warnings)
            # A poll takes one reply. The further polls take those of other runs that have ended, without waiting.
            for seconds in [_POLL_SECONDS] + [0.0] * (len(self._workers) - 1):
                if (self._queue or self._is_training()) and self.poll(seconds):
                    for worker in self._workers:  # The time limit on starting counts from the sweep's last event.
                        worker.deadline = None
            on_progress()
            for message, category in list(self._warnings)[num_issued:]:
                warnings.warn(message, category, stacklevel=4)
            if self._run_error is not None:
                raise self._run_error.exception()

    def _is_training(self) -> bool:
        return any(worker.run_index is not None for worker in self._workers)

    def _time_limit(self, worker: _SweepWorker) -> float:
        # A run may take any time, and a worker may wait for a CPU for as long as others make progress.
        return math.inf if self._is_training() else START_SECONDS

    def _on_result(self, worker: _SweepWorker, result: Reply) -> None:
        if worker.run_index is not None:
            self._warnings |= dict.fromkeys(result.warnings)
            if result.error is None:
                self._results[worker.run_index] = cast(RunResult, result.result)
            else:  # It is raised once the results that other workers have ready are taken.
                self._run_error = self._run_error or result.error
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
