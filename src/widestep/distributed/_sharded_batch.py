"""The driver's side of one batch of envs that is split into shards, with one worker for each shard."""

import itertools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import ray
from gymnasium.error import AlreadyPendingCallError

import widestep
from widestep._base.backends import available_backends
from widestep._base.inputs import real_array, seconds, whole_number
from widestep._base.trees import leaves
from widestep._env.batch import Batch
from widestep._env.seeding import Seeds, fresh_seed
from widestep.distributed._shard import Shard
from widestep.distributed._workers import Call, StatefulWorkers

_SEED_BYTES = 40  # A Python int in a list takes about this much memory.


class ShardedBatch:
    """A batch whose envs live in workers.

    Attributes:
        template: A local batch of the full size that never steps. It holds the spaces, the parameters and the lock,
            and checks the user's input before any worker sees it.
        shards: The range of envs that each worker holds.
        workers: The workers, each of which has a `Shard` as its state.
        backend: The instruction set that the workers are asked to use.
        pending: "step" or "reset" between an `_async` call and its `_wait`, and otherwise None.
    """

    def __init__(self, template: Batch, num_workers: int, timeout: float | None, max_restarts: int) -> None:
        self.template = template
        self.pending: str | None = None
        count = whole_number(num_workers, "num_workers", 1, template.count)
        bounds = [index * template.count // count for index in range(count + 1)]
        self.shards = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        if not (timeout := seconds(timeout)):
            raise ValueError("timeout is 0, but must be positive, or None for no limit")
        threads = int(template.arguments["num_threads"] or 1)
        max_restarts = whole_number(max_restarts, "max_restarts", 0)
        self.workers = StatefulWorkers([Call(Shard)] * count, threads, timeout, max_restarts)
        try:
            self.backend = self._common_backend()
            self._make_shards(threads)
        except BaseException:
            self.workers.close()
            raise

    def _common_backend(self) -> str:
        """Return the backend that the user asked for, or else the best one that every machine runs."""
        backends = available_backends()
        backends = backends[backends.index(self.template.backend) :]
        for version, theirs in self.run_on_all(Shard.describe):
            if version != widestep.__version__:
                raise RuntimeError(f"a worker has widestep {version}, but the driver has {widestep.__version__}")
            if self.template.arguments["backend"] not in (None, *theirs):
                raise ValueError(f"backend is {self.template.backend!r}, but a worker runs only {', '.join(theirs)}")
            backends = tuple(backend for backend in backends if backend in theirs)
        return backends[0]

    def _make_shards(self, threads: int) -> None:
        template = self.template
        shared = template.arguments | {"backend": self.backend, "num_threads": threads, "copy": True}
        params, seed, calls = _copy_params(template.first_params), fresh_seed(), []
        task_ref = ray.put((template.registered_task, template.task.keywords))
        for shard in self.shards:
            own = {"num_envs": shard.stop - shard.start, "_first_index": shard.start, "params": part_of(params, shard)}
            calls.append(Call(Shard.make_envs, (task_ref, shared | own, seed), is_setup=True))
        self.workers.run(calls)
        self._send_params({})

    def lock_when_idle(self) -> AbstractContextManager[None]:
        """Return the batch's lock, after checking that the envs are usable and that no call is pending.

        The lock is compiled, so Ctrl-C cannot leave it taken, as it could a context manager written in Python.
        """
        with self.template.lock:
            self.workers.require_alive()
            if self.pending:
                raise AlreadyPendingCallError(
                    f"a {self.pending} is pending: call {self.pending}_wait first", self.pending
                )
        return self.template.lock

    def run_on_all(self, method: Callable[[Shard], object]) -> list[Any]:
        """Call a method of `Shard` in every worker, and return the results."""
        return self.workers.run([Call(method)] * len(self.shards))

    def seeds_by_shard(self, seeds: Seeds) -> list[tuple[Seeds, int]]:
        """Return each shard's seeds, and the bytes that they take in a worker's log."""
        if isinstance(seeds, list):
            return [(seeds[shard], _SEED_BYTES * (shard.stop - shard.start)) for shard in self.shards]
        return [(seeds, 0)] * len(self.shards)

    def set_params(self, changes: Mapping[str, Any]) -> None:
        """Check the changes on the template, and then apply them in every worker."""
        with self.lock_when_idle():
            self.template.set_params(changes)
            self._send_params(_copy_params(changes))

    def _send_params(self, params: dict[str, Any]) -> None:
        extremes, parts = self.template.param_extremes(), [part_of(params, shard) for shard in self.shards]
        self.workers.run([Call(Shard.set_params, (part, extremes), nbytes_of(part)) for part in parts])

    def close(self, timeout: float) -> None:
        self.template.engine.close(timeout)
        self.workers.close()
        self.pending = None


def _copy_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return checked parameters with their arrays copied, so that the user cannot change what a log will replay."""
    copies = dict(params)
    for name, value in params.items():
        if hasattr(value, "detach"):  # The value is a PyTorch tensor.
            copies[name] = real_array(value, name).copy()
        elif isinstance(value, np.ndarray) or np.ndim(value):
            copies[name] = np.array(value)
    return copies


def part_of(values: Mapping[str, Any], shard: slice) -> dict[str, Any]:
    """Return the values with each per-env array cut down to the shard's envs."""
    return {name: value[shard] if np.ndim(value) else value for name, value in values.items()}


def nbytes_of(values: Mapping[str, object]) -> int:
    """Return the total size of the arrays among the values."""
    return sum(getattr(leaf, "nbytes", 0) for leaf in leaves(values))
