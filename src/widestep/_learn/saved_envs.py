"""Stores an agent's envs, wrappers and curriculum in its file, and rebuilds them."""

from typing import Any

import gymnasium
import numpy as np

from widestep import wrappers
from widestep._base.files import Arrays, rebuild, require_layout
from widestep._base.stored_trees import Outline, store_state, stored_state, under_prefix, with_prefixes
from widestep._curriculum.curriculum import Curriculum
from widestep._env.inspection import layers_of
from widestep._env.snapshot import restore_snapshot, take_snapshot
from widestep._env.vector import VectorEnv, batch_behind, make_vec
from widestep._learn.training_envs import TrainingEnvs
from widestep._rollouts.runner import RolloutRunner
from widestep._tasks.params import default_settings
from widestep._tasks.registry import task_ids

# The other arguments of `make_vec`, such as the backend and the thread count, are left to the machine that loads.
_STORED_ARGUMENTS = ("id", "num_envs", "exact", "autoreset_mode", "max_episode_steps", "episode_stats")


def store_envs(training: TrainingEnvs) -> tuple[dict[str, Any], Arrays]:
    """Return the header and the arrays that `SavedEnvs` reads.

    Only widestep's envs and wrappers can be stored without pickle. For any others, the header's "batch" is None.
    """
    curriculum = training.curriculum and training.curriculum.__getstate__()
    header = {"name": training.name, "curriculum": curriculum, "batch": None}
    if type(bare := training.envs.unwrapped) is not VectorEnv:
        return header, {}
    try:
        wrapper_outlines, wrapper_arrays = _store_wrappers(training.envs)
    except TypeError:
        return header, {}
    batch = batch_behind(bare)
    with batch.lock:
        _, (_, snapshot_version, snapshot_header, snapshot_arrays) = take_snapshot(batch).__reduce__()
        running_returns = training.running_returns().copy()
    tables = {name: value for name, value in batch.task.keywords.items() if isinstance(value, np.ndarray)}
    batch_header = {
        "arguments": {name: batch.arguments[name] for name in _STORED_ARGUMENTS},
        "keywords": {name: value for name, value in batch.task.keywords.items() if name not in tables},
        "snapshot": snapshot_header,
        "snapshot_version": snapshot_version,
        "wrappers": wrapper_outlines,
    }
    arrays = with_prefixes(snapshot=snapshot_arrays, tables=tables, wrappers=wrapper_arrays)
    return header | {"batch": batch_header}, arrays | {"running_returns": running_returns}


class SavedEnvs:
    """The envs of a loaded agent, still in the form that `store_envs` gave them.

    They are rebuilt only when the agent needs them, so it can be loaded and can act where its task is not registered.
    """

    def __init__(self, header: dict[str, Any], arrays: Arrays) -> None:
        self.header, self.arrays, self.name = header, arrays, str(header["name"])
        self.curriculum: Curriculum | None = None
        if header["curriculum"] is not None:
            self.curriculum = Curriculum.__new__(Curriculum)
            self.curriculum.__setstate__(header["curriculum"])
        if (stored := header["batch"]) is not None:
            self._arguments = {name: stored["arguments"][name] for name in _STORED_ARGUMENTS}
            self._keywords = dict(stored["keywords"]) | under_prefix(arrays, "tables")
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
                "this agent's envs or their wrappers were not widestep's, so no file holds them: call set_env"
            )
        if self._arguments["id"] not in task_ids():
            raise ValueError(f"this agent learns {self._arguments['id']}, which is not registered: register it first")
        bare = make_vec(**self._arguments, params=self._keywords)
        batch = batch_behind(bare)
        # Start from the default parameters, so that the spaces end up no wider than the snapshot's.
        batch.settings = default_settings(batch.task)
        restore_snapshot(batch, self._snapshot)
        try:
            envs = _restore_wrappers(bare, self.header["batch"]["wrappers"], under_prefix(self.arrays, "wrappers"))
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise ValueError(f"the agent's wrappers are damaged: {error!r}") from None
        if not batch.started:
            # Ctrl-C interrupted a rollout before the save. New episodes begin, but the random streams continue.
            batch.seeded = True
            return TrainingEnvs(envs, RolloutRunner(envs, None), self.curriculum)
        return TrainingEnvs(envs, RolloutRunner(envs, 0, self._returns), self.curriculum)


def _store_wrappers(envs: gymnasium.vector.VectorEnv) -> tuple[list[Outline], Arrays]:
    """Return a `[class name, outline of its state]` pair for each wrapper, innermost first, and the wrappers' arrays.

    Raises:
        TypeError: If a wrapper is not widestep's, or has an attribute that cannot be stored without pickle.
    """
    layers, arrays, outlines = list(layers_of(envs))[::-1], Arrays(), []
    for index, wrapper in enumerate(layers[1:]):
        name = type(wrapper).__name__
        if name not in wrappers.__all__ or type(wrapper) is not getattr(wrappers, name):
            raise TypeError(f"{name} is not one of widestep's wrappers")
        outlines.append([name, store_state(wrapper.__getstate__(), str(index), arrays, references=layers)])
    return outlines, arrays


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
