"""A Gymnasium vector env whose shards step in lockstep on Ray actors."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.vector import AutoresetMode

import widestep
from widestep._backends import available_backends
from widestep._env import StepResult, StepTimeout, VectorEnv
from widestep._inputs import real_array, seconds, whole_number
from widestep._native.engine import STATUS_ENDED
from widestep._reset_options import read_options
from widestep._seeding import Seeds, checked_seeds, fresh_seed
from widestep._trees import leaves, map_tree
from widestep.distributed._shard import Shard
from widestep.distributed._workers import Call, Workers

_SEED_BYTES = 40  # of a Python int in a list


class DistributedVectorEnv(gymnasium.vector.VectorEnv):
    """Make one with `make_vec`, which describes the arguments."""

    def __init__(
        self, id: str, num_envs: int, num_workers: int, timeout: float | None, max_restarts: int, **keywords: Any
    ) -> None:
        if keywords.get("render_mode") is not None:
            raise ValueError(f"render_mode is {keywords['render_mode']!r}, but distributed envs do not render")
        # Never stepped. It checks all that users pass before any shard moves, and has the spaces and the lock.
        self._model = model = VectorEnv(id, num_envs, **keywords)
        self._task, self.num_envs, self.metadata = model._task, model.num_envs, model.metadata | {"render_modes": []}
        self._copy_spaces()
        self._step_pending = False

        count = whole_number(num_workers, "num_workers", 1, self.num_envs)
        bounds = [index * self.num_envs // count for index in range(count + 1)]
        self._shards = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        if not (timeout := seconds(timeout)):
            raise ValueError("timeout is 0, but must be positive, or None for no limit")
        threads = int(keywords.get("num_threads") or 1)
        self._workers = Workers([Call(Shard)] * count, threads, timeout, whole_number(max_restarts, "max_restarts", 0))
        try:
            self._backend = self._common_backend()
            self._make_shards(threads)
        except BaseException:
            self._workers.close()
            raise

    def _common_backend(self) -> str:
        """The one that was asked for, or else the best that every machine runs."""
        backends = available_backends()
        backends = backends[backends.index(self._model.backend) :]
        for version, theirs in self._on_all(Shard.describe):
            if version != widestep.__version__:
                raise RuntimeError(f"a worker has widestep {version}, but the driver has {widestep.__version__}")
            if self._model._arguments["backend"] not in (None, *theirs):
                raise ValueError(f"backend is {self._model.backend!r}, but a worker runs only {', '.join(theirs)}")
            backends = tuple(backend for backend in backends if backend in theirs)
        return backends[0]

    def _make_shards(self, threads: int) -> None:
        assert self._model.spec is not None
        shared = self._model._arguments | {"backend": self._backend, "num_threads": threads, "copy": True}
        params, seed, calls = _private(self._model.spec.kwargs["params"]), fresh_seed(), []
        for shard in self._shards:
            own = {"num_envs": shard.stop - shard.start, "_first_index": shard.start, "params": _part(params, shard)}
            calls.append(Call(Shard.make_envs, (self._task, shared | own, seed), _size(own), sets_up=True))
        self._workers.run(calls)
        self._send_params({})

    def _copy_spaces(self) -> None:
        for name in ("observation_space", "action_space", "single_observation_space", "single_action_space"):
            setattr(self, name, getattr(self._model, name))

    @property
    def backend(self) -> str:
        """The instruction set that all workers use."""
        return self._backend

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._model.autoreset_mode

    def _require_no_pending_step(self) -> None:
        if self._step_pending:
            raise AlreadyPendingCallError("a step is pending: call step_wait first", "step")

    @contextmanager
    def _idle(self) -> Iterator[None]:
        """Hold the lock on envs that are open, and have no step pending."""
        with self._model._engine:
            self._workers.require_alive()
            self._require_no_pending_step()
            yield

    def _on_all(self, method: Callable[..., Any]) -> list[Any]:
        return self._workers.run([Call(method)] * len(self._shards))

    def _seeds_by_shard(self, seeds: Seeds) -> list[tuple[Seeds, int]]:
        """Each shard's seeds, and their size."""
        if isinstance(seeds, list):
            return [(seeds[shard], _SEED_BYTES * (shard.stop - shard.start)) for shard in self._shards]
        return [(seeds, 0)] * len(self._shards)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """As a local env's."""
        engine = self._model._engine
        with self._idle():
            seeds = checked_seeds(seed, self.num_envs)
            values, mask = read_options(self._task, options, self.num_envs)
            if mask is not None and not mask.all():
                engine.require_started()
            known = {option.name: value for option, value in zip(self._task.definition.options, values, strict=True)}
            known |= {} if mask is None else {"reset_mask": mask}
            calls = [
                Call(Shard.reset, (own, _part(known, shard)), size + _size(_part(known, shard)))
                for shard, (own, size) in zip(self._shards, self._seeds_by_shard(seeds), strict=True)
            ]
            engine.started = False  # unless it runs to its end
            observations = np.concatenate(self._workers.run(calls))
            engine.status[: self.num_envs][slice(None) if mask is None else mask] = 0
            engine.started = True
            if isinstance(seeds, int):
                super().reset(seed=seeds)
            return observations, {}

    def step(self, actions: Any) -> StepResult:
        """As a local env's. If an action is bad, no shard moves."""
        self.step_async(actions)
        try:
            return self.step_wait()
        except BaseException:
            if self._step_pending:  # interrupted, and the caller has no step_wait to call
                self._step_pending = self._model._engine.started = False
            raise

    def step_async(self, actions: Any) -> None:
        """Check and copy the actions, and send them to the workers."""
        engine = self._model._engine
        with self._idle():
            engine.require_started()
            actions = self._model._action_rules.step_actions(actions, self.num_envs).copy()
            engine.check_actions(actions)
            engine.started = False  # unless all are sent
            self._workers.send([Call(Shard.step, (actions[shard],), actions[shard].nbytes) for shard in self._shards])
            self._step_pending = engine.started = True

    def step_wait(self, timeout: float | None = None) -> StepResult:
        """The result of `step_async`. After a timeout the step is still pending, and can be waited for again."""
        engine, patience = self._model._engine, seconds(timeout)
        with engine:
            if not self._step_pending:
                raise NoAsyncCallError("step_wait needs a call to step_async first", "step")
            if not self._workers.wait(patience):
                raise StepTimeout(f"the step is still running after {timeout} seconds")
            self._step_pending = engine.started = False  # unless every shard has stepped
            result = _joined(self._workers.results())
            if self.autoreset_mode == AutoresetMode.DISABLED:
                engine.status[: self.num_envs] = np.where(result[2] | result[3], STATUS_ENDED, 0)
            engine.started = True
            return result

    def set_params(self, /, **params: Any) -> None:
        """Change physics parameters: numbers and (N,) arrays at once, samplers from each env's next reset."""
        self._require_no_pending_step()
        self._model.set_params(**params)  # which takes the lock itself
        with self._idle():
            self._copy_spaces()
            self._send_params(_private(params))

    def _send_params(self, params: dict[str, Any]) -> None:
        extremes = {name: (setting.least, setting.most) for name, setting in self._model._settings.items()}
        parts = [_part(params, shard) for shard in self._shards]
        self._workers.run([Call(Shard.set_params, (part, extremes), _size(part)) for part in parts])

    def _cut_episodes_short(self) -> None:
        """Truncate every running episode on its next step."""
        with self._idle():
            self._on_all(Shard.cut_episodes_short)

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:  # type: ignore[override]
        """Stop the workers. A pending step is abandoned at once, since nobody could read its result."""
        if hasattr(self, "_workers"):  # older Gymnasiums close from __del__, also when __init__ has failed
            self._model.close(timeout, terminate)
            self._workers.close()
            self._step_pending = False
        self.closed = True

    def __getstate__(self) -> None:
        raise TypeError("distributed envs cannot be pickled or copied: their state is in the workers")


def make_vec(
    id: str, num_envs: int, *, num_workers: int, timeout: float | None = 60.0, max_restarts: int = 10, **keywords: Any
) -> DistributedVectorEnv:
    """Make `num_envs` copies of a task, shared out among Ray actors.

    Args:
        id: One of `widestep.task_ids()`.
        num_envs: How many envs in all.
        num_workers: How many actors, at most `num_envs`.
        timeout: The seconds that a worker may take over one call before it counts as lost. None for no limit.
        max_restarts: How many lost workers to replace, in all.
        **keywords: Those of `widestep.make_vec`. `num_threads` is for each worker, and is 1 by default.
    """
    return DistributedVectorEnv(id, num_envs, num_workers, timeout, max_restarts, **keywords)


def _private(params: Mapping[str, Any]) -> dict[str, Any]:
    """Checked parameters, with arrays that the user cannot change while they lie in a log."""
    private = dict(params)
    for name, value in params.items():
        if hasattr(value, "detach"):
            private[name] = real_array(value, name).copy()
        elif isinstance(value, np.ndarray) or np.ndim(value):
            private[name] = np.array(value)
    return private


def _part(values: Mapping[str, Any], shard: slice) -> dict[str, Any]:
    return {name: value[shard] if np.ndim(value) else value for name, value in values.items()}


def _size(values: Mapping[str, Any]) -> int:
    return sum(getattr(leaf, "nbytes", 0) for leaf in leaves(values))


def _joined(results: list[StepResult]) -> StepResult:
    """A shard in which no episode ended has an empty info, and gets the entries that a local env has there."""
    example = next((info for *_, info in results if info), {})
    parts = []
    for *arrays, info in results:
        if example and not info:
            count = len(arrays[0])
            info = map_tree(lambda like, count=count: np.zeros((count, *like.shape[1:]), like.dtype), example)
            info |= {"final_obs": arrays[0]} if "final_obs" in info else {}
        parts.append((*arrays, info))
    return map_tree(lambda *pieces: np.concatenate(pieces), *parts)
