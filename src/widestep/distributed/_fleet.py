"""The shards of one batch, the workers that hold them, and a model of the whole batch that checks users' input."""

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
from widestep.distributed._workers import Call, Workers

_SEED_BYTES = 40  # of a Python int in a list


class Fleet:
    def __init__(self, model: Batch, num_workers: int, timeout: float | None, max_restarts: int) -> None:
        """The model never steps. It has the spaces, the parameters and the lock."""
        self.model = model
        self.pending: str | None = None  # "step" or "reset", between the call that starts it and its wait
        count = whole_number(num_workers, "num_workers", 1, model.count)
        bounds = [index * model.count // count for index in range(count + 1)]
        self.shards = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        if not (timeout := seconds(timeout)):
            raise ValueError("timeout is 0, but must be positive, or None for no limit")
        threads = int(model.arguments["num_threads"] or 1)
        self.workers = Workers([Call(Shard)] * count, threads, timeout, whole_number(max_restarts, "max_restarts", 0))
        try:
            self.backend = self._common_backend()
            self._make_shards(threads)
        except BaseException:
            self.workers.close()
            raise

    def _common_backend(self) -> str:
        """The one that was asked for, or else the best that every machine runs."""
        backends = available_backends()
        backends = backends[backends.index(self.model.backend) :]
        for version, theirs in self.on_all(Shard.describe):
            if version != widestep.__version__:
                raise RuntimeError(f"a worker has widestep {version}, but the driver has {widestep.__version__}")
            if self.model.arguments["backend"] not in (None, *theirs):
                raise ValueError(f"backend is {self.model.backend!r}, but a worker runs only {', '.join(theirs)}")
            backends = tuple(backend for backend in backends if backend in theirs)
        return backends[0]

    def _make_shards(self, threads: int) -> None:
        model = self.model
        shared = model.arguments | {"backend": self.backend, "num_threads": threads, "copy": True}
        params, seed, calls = _private(model.first_params), fresh_seed(), []
        stored_task = ray.put((model.registered_task, model.task.keywords))
        for shard in self.shards:
            own = {"num_envs": shard.stop - shard.start, "_first_index": shard.start, "params": part_of(params, shard)}
            calls.append(Call(Shard.make_envs, (stored_task, shared | own, seed), sets_up=True))
        self.workers.run(calls)
        self._send_params({})

    def idle(self) -> AbstractContextManager[None]:
        """The lock of envs that are open and have no call pending. It is compiled, so Ctrl-C cannot leave it taken."""
        with self.model.lock:
            self.workers.require_alive()
            if self.pending:
                raise AlreadyPendingCallError(
                    f"a {self.pending} is pending: call {self.pending}_wait first", self.pending
                )
        return self.model.lock

    def on_all(self, method: Callable[..., Any]) -> list[Any]:
        return self.workers.run([Call(method)] * len(self.shards))

    def seeds_by_shard(self, seeds: Seeds) -> list[tuple[Seeds, int]]:
        """Each shard's seeds, and their size."""
        if isinstance(seeds, list):
            return [(seeds[shard], _SEED_BYTES * (shard.stop - shard.start)) for shard in self.shards]
        return [(seeds, 0)] * len(self.shards)

    def set_params(self, changes: Mapping[str, Any]) -> None:
        with self.idle():
            self.model.set_params(changes)
            self._send_params(_private(changes))

    def _send_params(self, params: dict[str, Any]) -> None:
        extremes, parts = self.model.param_extremes(), [part_of(params, shard) for shard in self.shards]
        self.workers.run([Call(Shard.set_params, (part, extremes), size_of(part)) for part in parts])

    def close(self, timeout: float) -> None:
        self.model.engine.close(timeout)
        self.workers.close()
        self.pending = None


def _private(params: Mapping[str, Any]) -> dict[str, Any]:
    """Checked parameters, with arrays that the user cannot change while they lie in a log."""
    private = dict(params)
    for name, value in params.items():
        if hasattr(value, "detach"):
            private[name] = real_array(value, name).copy()
        elif isinstance(value, np.ndarray) or np.ndim(value):
            private[name] = np.array(value)
    return private


def part_of(values: Mapping[str, Any], shard: slice) -> dict[str, Any]:
    return {name: value[shard] if np.ndim(value) else value for name, value in values.items()}


def size_of(values: Mapping[str, Any]) -> int:
    return sum(getattr(leaf, "nbytes", 0) for leaf in leaves(values))
