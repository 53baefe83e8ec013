"""Stores an agent's envs, wrappers and curriculum in its file, and rebuilds them."""

import contextlib
import os
from typing import Any

import gymnasium
import numpy as np

from widestep import wrappers
from widestep._base.backends import available_backends
from widestep._base.files import Arrays, rebuild, require_layout
from widestep._base.inputs import whole_number
from widestep._base.stored_trees import Outline, store_state, stored_state, under_prefix, with_prefixes
from widestep._curriculum.curriculum import Curriculum
from widestep._env.inspection import layers_of
from widestep._env.snapshot import restore_snapshot, take_snapshot
from widestep._env.vector import VectorEnv, batch_behind, make_vec
from widestep._learn.training_envs import TrainingEnvs
from widestep._physics.storage import store_model, stored_model
from widestep._rollouts.runner import RolloutRunner
from widestep._tasks.params import default_settings
from widestep._tasks.registry import find_task, is_registered

# A file also has the envs' backend and thread limit, unless it is from a version that did not keep them.
_STORED_ARGUMENTS = ("id", "num_envs", "exact", "autoreset_mode", "max_episode_steps", "episode_stats")


def checked_thread_limit(num_threads: object) -> int | None:
    """Return a `num_threads` as a file keeps it. It is not yet lowered to the number of this machine's cores."""
    return None if num_threads is None else whole_number(num_threads, "num_threads", 1)


def store_envs(training: TrainingEnvs) -> tuple[dict[str, Any], Arrays, list[str]]:
    """Return the header and the arrays that `SavedEnvs` reads, and a message about each thing that they leave out.

    Only widestep's envs and wrappers can be stored without pickle. For any others, the header's "batch" is None.
    """
    curriculum = training.curriculum and training.curriculum.__getstate__()
    header = {"name": training.name, "curriculum": curriculum, "batch": None}
    try:
        if type(bare := training.envs.unwrapped) is not VectorEnv:
            raise TypeError(f"{type(bare).__name__} is not widestep's VectorEnv")
        wrapper_outlines, wrapper_arrays, omissions = _store_wrappers(training.envs)
    except TypeError as error:
        return header, {}, [f"the agent is saved without its envs, because {error}. After loading it, call set_env"]
    batch = batch_behind(bare)
    # Closed envs refuse their lock, but they keep their arrays, and nothing can change those any more.
    with contextlib.nullcontext() if bare.closed else batch.lock:
        _, (_, snapshot_version, snapshot_header, snapshot_arrays) = take_snapshot(batch).__reduce__()
        running_returns = training.running_returns().copy()
    tables = {name: value for name, value in batch.task.keywords.items() if isinstance(value, np.ndarray)}
    batch_header = {
        "arguments": {name: batch.arguments[name] for name in _STORED_ARGUMENTS},
        "backend": batch.arguments["backend"],
        "num_threads": checked_thread_limit(batch.arguments["num_threads"]),
        "keywords": {name: value for name, value in batch.task.keywords.items() if name not in tables},
        "snapshot": snapshot_header,
        "snapshot_version": snapshot_version,
        "wrappers": wrapper_outlines,
        "cut_off": training.was_cut_off(),
    }
    arrays = with_prefixes(snapshot=snapshot_arrays, tables=tables, wrappers=wrapper_arrays)
    if batch.task.model:
        batch_header["model"] = store_state(store_model(batch.task.model), "model", arrays)
    return header | {"batch": batch_header}, arrays | {"running_returns": running_returns}, omissions


class SavedEnvs:
    """The envs of a loaded agent, still in the form that `store_envs` gave them.

    They are rebuilt only when the agent needs them, so it can be loaded and can act where its task is not registered.

    Attributes:
        backend: The backend that the envs were made with. As for pickled envs, it is None, which means the default, if
            this machine lacks it or WIDESTEP_BACKEND is set.
    """

    def __init__(self, header: dict[str, Any], arrays: Arrays) -> None:
        self.header, self.arrays, self.name = header, arrays, str(header["name"])
        self.curriculum: Curriculum | None = None
        self.backend: str | None = None
        if header["curriculum"] is not None:
            self.curriculum = Curriculum.__new__(Curriculum)
            self.curriculum.__setstate__(header["curriculum"])
        if (stored := header["batch"]) is not None:
            self._arguments = {name: stored["arguments"][name] for name in _STORED_ARGUMENTS}
            if stored.get("backend") in available_backends() and not os.environ.get("WIDESTEP_BACKEND"):
                self.backend = stored["backend"]
            self._arguments |= {"backend": self.backend, "num_threads": checked_thread_limit(stored.get("num_threads"))}
            self._keywords = dict(stored["keywords"]) | under_prefix(arrays, "tables")
            self._model = stored_model(stored_state(stored["model"], arrays)) if "model" in stored else None
            version = stored["snapshot_version"]
            self._snapshot = rebuild("snapshot", version, stored["snapshot"], under_prefix(arrays, "snapshot"))
            self._returns = require_layout(arrays, "running_returns", (self._arguments["num_envs"],), np.float64)

    def wrapper_names(self) -> list[str]:
        """Return the class names of the stored wrappers, with the innermost first."""
        return [str(name) for name, _ in self.header["batch"]["wrappers"]] if self.header["batch"] else []

    def restore(self) -> TrainingEnvs:
        """Rebuild the envs and their wrappers in the middle of their episodes, or raise ValueError if impossible."""
        if self.header["batch"] is None:
            raise ValueError(
                "this agent was saved without its envs, since a file holds only widestep's envs and wrappers: "
                "call set_env"
            )
        if not is_registered(self._arguments["id"]):
            raise ValueError(f"this agent learns {self._arguments['id']}, which is not registered: register it first")
        task = find_task(self._arguments["id"])
        arguments: dict[str, Any] = self._arguments | {"id": task.with_model(self._model) if self._model else task}
        bare = make_vec(**arguments, params=self._keywords)
        batch = batch_behind(bare)
        # Start from the default parameters, so that the spaces end up no wider than the snapshot's.
        batch.settings = default_settings(batch.task)
        restore_snapshot(batch, self._snapshot)
        try:
            envs = _restore_wrappers(bare, self.header["batch"]["wrappers"], under_prefix(self.arrays, "wrappers"))
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise ValueError(f"the agent's wrappers are damaged: {error!r}") from None
        if not batch.started or self.header["batch"].get("cut_off"):
            # Ctrl-C interrupted a rollout before the save. New episodes begin, but the random streams continue.
            batch.seeded = True
            return TrainingEnvs(envs, RolloutRunner(envs, None), self.curriculum)
        return TrainingEnvs(envs, RolloutRunner(envs, 0, self._returns), self.curriculum)


def _store_wrappers(envs: gymnasium.vector.VectorEnv) -> tuple[list[Outline], Arrays, list[str]]:
    """Store the wrappers, without those of a user's attributes that only pickle could store.

    Returns:
        A `[class name, outline of its state]` pair for each wrapper, innermost first, the wrappers' arrays, and a
        message about each attribute that was left out.

    Raises:
        TypeError: If a wrapper is not widestep's, or a user has replaced part of its state with what cannot be stored.
    """
    layers, arrays, outlines, omissions = list(layers_of(envs))[::-1], Arrays(), [], []
    for index, wrapper in enumerate(layers[1:]):
        name = type(wrapper).__name__
        if name not in wrappers.__all__ or type(wrapper) is not getattr(wrappers, name):
            raise TypeError(f"{name} is not one of widestep's wrappers")
        pickled = wrapper.__getstate__()
        if unstorable := _unstorable(pickled["state"], layers):
            raise TypeError(f"{name}'s {unstorable[0]} cannot be stored without pickle")
        for attribute in _unstorable(pickled["attributes"], layers):
            del pickled["attributes"][attribute]
            omissions.append(f"the agent is saved without {name}.{attribute}, which cannot be stored without pickle")
        outlines.append([name, store_state(pickled, str(index), arrays, references=layers)])
    return outlines, arrays, omissions


def _unstorable(values: dict[str, Any], layers: list[gymnasium.vector.VectorEnv]) -> list[str]:
    """Return the names of the values that `store_state` refuses, or that contain themselves."""
    names = []
    for name, value in values.items():
        try:
            store_state(value, name, {}, references=layers)
        except (TypeError, RecursionError):
            names.append(name)
    return names


def _restore_wrappers(bare: VectorEnv, outlines: list[Outline], arrays: Arrays) -> gymnasium.vector.VectorEnv:
    """Put the wrappers that `_store_wrappers` described around the bare envs, and return the outermost layer."""
    layers: list[gymnasium.vector.VectorEnv] = [bare]
    for name, outline in outlines:
        if name not in wrappers.__all__:
            raise ValueError(f"there is no wrapper {name!r}")
        wrapper = object.__new__(getattr(wrappers, name))
        wrapper.__setstate__(stored_state(outline, arrays, references=layers))
        layers.append(wrapper)
    return layers[-1]
