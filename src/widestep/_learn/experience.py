"""The envs that an agent learns on, with their running episodes and their curriculum, live or in a file."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import gymnasium
import numpy as np

from widestep._base.files import Arrays, rebuild, require_layout
from widestep._curriculum.curriculum import Curriculum, begin_lessons
from widestep._env.any_env import layers_of
from widestep._env.batch import batch_of
from widestep._env.snapshot import restore_snapshot, take_snapshot
from widestep._env.vector import VectorEnv, batch_behind, make_vec
from widestep._learn.nesting import nested, within
from widestep._learn.settings import Settings
from widestep._learn.stored_wrappers import store_wrappers, wrapped_again
from widestep._learn.targets import can_be_copied, trial
from widestep._learn.tuned import settings_for
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.gathering import Episodes, Gatherer
from widestep._rollouts.python_steps import require_vector_env
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.timers import Timers
from widestep._tasks.params import default_settings
from widestep._tasks.registry import find_task, task_ids
from widestep.wrappers import NormalizeObservation

_STORED_ARGUMENTS = ("id", "num_envs", "exact", "autoreset_mode", "max_episode_steps", "episode_stats")


def envs_and_settings(
    envs: Any, given: Mapping[str, Any], num_threads: int | None
) -> tuple[gymnasium.vector.VectorEnv, Settings]:
    """From what `PPO` was given."""
    if isinstance(envs, str):
        task_id = find_task(envs).id
        settings = settings_for(task_id, given)
        return make_vec(task_id, settings.num_envs, autoreset_mode="SameStep", num_threads=num_threads), settings
    if not isinstance(envs, gymnasium.vector.VectorEnv):
        raise TypeError(f"envs must be a task's id or a Gymnasium vector env, not {type(envs).__name__}")
    require_vector_env(envs)
    if given.get("num_envs") not in (None, envs.num_envs):
        raise ValueError(f"num_envs is {given['num_envs']!r}, but there are {envs.num_envs} envs")
    settings = settings_for(_task_id(envs), {**given, "num_envs": envs.num_envs})
    if settings.normalize and given.get("normalize") is None and _normalizes_observations(envs):
        warnings.warn(
            "PPO normalises observations itself, and keeps that in its policy. Under NormalizeObservation the policy "
            "works only on envs that have this wrapper's statistics: drop the wrapper, or pass normalize=False",
            stacklevel=3,
        )
    return envs, settings


def _normalizes_observations(envs: Any) -> bool:
    kinds = NormalizeObservation, gymnasium.wrappers.vector.NormalizeObservation
    return any(isinstance(layer, kinds) for layer in layers_of(envs))


def _task_id(envs: gymnasium.vector.VectorEnv) -> str | None:
    """Gymnasium's own env of a task has the same id as ours."""
    bare = envs.unwrapped
    batch, spec = batch_of(bare), bare.spec
    if spec is None and isinstance(bare, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv):
        spec = bare.get_attr("spec")[0]
    return batch.task.id if batch else spec.id if spec else None


class Experience:
    def __init__(self, envs: gymnasium.vector.VectorEnv, gatherer: Gatherer, curriculum: Curriculum | None) -> None:
        self.envs, self.curriculum, self.name = envs, curriculum, _task_id(envs) or type(envs).__name__
        self._gatherer, self._timers = gatherer, Timers()
        self._restart_seed: int | None = None  # once a trial has taken the envs out of their episodes

    @classmethod
    def begin(cls, envs: gymnasium.vector.VectorEnv, seed: int, curriculum: Curriculum | None) -> Self:
        """Reset the envs, in the curriculum's current lessons."""
        if not isinstance(curriculum, Curriculum | None):
            raise TypeError(f"curriculum must be a widestep.Curriculum, not {type(curriculum).__name__}")
        if curriculum:
            begin_lessons(curriculum, envs)
        gatherer = Gatherer(envs, seed)
        gatherer.warm_up(seed)
        return cls(envs, gatherer, curriculum)

    def live(self) -> Self:
        return self

    def collect(self, policy: MLPPolicy, steps: int) -> tuple[Rollout, Episodes]:
        if self._restart_seed is not None:
            self._gatherer, self._restart_seed = Gatherer(self.envs, self._restart_seed), None
        return self._gatherer.gather(policy, steps, None, self._timers)

    def trial(self, policy: MLPPolicy, episodes: int, rng: np.random.Generator) -> np.ndarray:
        if not can_be_copied(self.envs):
            self._restart_seed = int(rng.integers(2**62))
        return trial(self.envs, policy, episodes, rng)

    def advance_lessons(self, returns: np.ndarray, progress: float) -> None:
        if self.curriculum:
            self.curriculum.update(self.envs, returns, min(progress, 1.0))

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """Only widestep envs, bare or in our own wrappers, can be stored without pickle."""
        header = {"name": self.name, "curriculum": self.curriculum and self.curriculum.__getstate__(), "batch": None}
        if type(bare := self.envs.unwrapped) is not VectorEnv:
            return header, {}
        try:
            wrappers, wrapper_arrays = store_wrappers(self.envs)
        except TypeError:
            return header, {}
        batch = batch_behind(bare)
        with batch.lock:
            _, (_, version, snapshot, arrays) = take_snapshot(batch).__reduce__()
            returns = self._gatherer.running_returns().copy()
        tables = {name: value for name, value in batch.task.keywords.items() if isinstance(value, np.ndarray)}
        stored = {
            "arguments": {name: batch.arguments[name] for name in _STORED_ARGUMENTS},
            "keywords": {name: value for name, value in batch.task.keywords.items() if name not in tables},
            "snapshot": snapshot,
            "snapshot_version": version,
            "wrappers": wrappers,
        }
        arrays = nested(snapshot=arrays, tables=tables, wrappers=wrapper_arrays)
        return header | {"batch": stored}, arrays | {"running_returns": returns}


class StoredExperience:
    """Envs are made only once they are needed, so an agent loads, and acts, where its task is not registered."""

    def __init__(self, header: dict[str, Any], arrays: Arrays) -> None:
        self._header, self._arrays, self.name = header, arrays, str(header["name"])
        self.curriculum: Curriculum | None = None
        if header["curriculum"] is not None:
            self.curriculum = Curriculum.__new__(Curriculum)
            self.curriculum.__setstate__(header["curriculum"])
        if (stored := header["batch"]) is not None:
            self._arguments = {name: stored["arguments"][name] for name in _STORED_ARGUMENTS}
            self._keywords = dict(stored["keywords"]) | within(arrays, "tables")
            version = stored["snapshot_version"]
            self._snapshot = rebuild("snapshot", version, stored["snapshot"], within(arrays, "snapshot"))
            self._returns = require_layout(arrays, "running_returns", (self._arguments["num_envs"],), np.float64)

    def wrapper_names(self) -> list[str]:
        return [str(name) for name, _ in self._header["batch"]["wrappers"]] if self._header["batch"] else []

    def live(self) -> Experience:
        if self._header["batch"] is None:
            raise ValueError(
                "this agent's envs or their wrappers were not widestep's, so no file holds them: call set_env"
            )
        if self._arguments["id"] not in task_ids():
            raise ValueError(f"this agent learns {self._arguments['id']}, which is not registered: register it first")
        bare = make_vec(**self._arguments, params=self._keywords)
        batch = batch_behind(bare)
        batch.settings = default_settings(batch.task)  # so that the spaces are the snapshot's, and no wider
        restore_snapshot(batch, self._snapshot)
        try:
            envs = wrapped_again(bare, self._header["batch"]["wrappers"], within(self._arrays, "wrappers"))
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise ValueError(f"the agent's wrappers are damaged: {error!r}") from None
        if not batch.started:  # Ctrl-C cut a rollout off. The envs' streams go on, into new episodes.
            batch.seeded = True
            return Experience(envs, Gatherer(envs, None), self.curriculum)
        return Experience(envs, Gatherer(envs, 0, self._returns), self.curriculum)

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        return self._header, self._arrays
