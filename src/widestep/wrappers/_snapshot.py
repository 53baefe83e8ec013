"""The snapshot of envs together with their wrappers."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from widestep._base.files import Arrays, Stored, rebuild, require_layout
from widestep._base.stored_trees import under_prefix, with_prefixes
from widestep._env.snapshot import Snapshot
from widestep.wrappers._statistics import checked_statistics


class WrappedSnapshot(Stored):
    """The state of envs and of all their wrappers at one moment, as a wrapper's `snapshot` returns it.

    It can be restored any number of times, pickled, and written to a file with `save`.
    """

    _KIND = "wrapped snapshot"
    _FORMAT_VERSION = 1

    def __init__(self, envs: Snapshot, names: list[str], states: list[Arrays]) -> None:
        """Take the bare envs' snapshot, and each wrapper's class name and running state, innermost first."""
        self._envs, self._names, self._states = envs, names, states

    def __repr__(self) -> str:
        return f"WrappedSnapshot({self._envs!r}, wrappers={self._names})"

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        _, (_, version, header, arrays) = self._envs.__reduce__()
        states = {f"wrapper{index}": state for index, state in enumerate(self._states)}
        return {"wrappers": self._names, "envs": header, "envs_version": version}, with_prefixes(envs=arrays, **states)

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        # The wrappers' arrays can be checked only against wrappers, which `restore` does.
        envs = rebuild("snapshot", header["envs_version"], header["envs"], under_prefix(arrays, "envs"))
        names = [str(name) for name in header["wrappers"]]
        return cls(envs, names, [under_prefix(arrays, f"wrapper{index}") for index in range(len(names))])


def matching_parts(snapshot: object, names: list[str], current: list[Arrays]) -> tuple[Snapshot, list[Arrays]]:
    """Return the bare envs' snapshot and the wrappers' states, or raise unless they fit these wrappers.

    `names` and `current` hold the class names and the present states of the wrappers that are to be restored.
    """
    if isinstance(snapshot, Snapshot):
        if stateful := [name for name, state in zip(names, current, strict=True) if state]:
            raise ValueError(f"the snapshot is of bare envs, and lacks the state of {stateful[0]}: use a wrapper's")
        return snapshot, current
    if not isinstance(snapshot, WrappedSnapshot):
        raise TypeError(f"restore takes a snapshot, from envs.snapshot or widestep.load, not {type(snapshot).__name__}")
    if snapshot._names != names:
        raise ValueError(f"the snapshot's wrappers are {snapshot._names}, but these envs have {names}")
    for name, stored, own in zip(names, snapshot._states, current, strict=True):
        try:
            if stored.keys() != own.keys():
                raise ValueError(f"it has {sorted(stored)}, not {sorted(own)}")
            for key, array in own.items():
                is_queue = key.endswith("_queue")  # A queue may have any length.
                require_layout(stored, key, (stored[key].size,) if is_queue else array.shape, array.dtype)
            if "var" in stored:
                checked_statistics(SimpleNamespace(**stored), "statistics")
        except ValueError as error:
            raise ValueError(f"the snapshot does not fit this {name}: {error}") from None
    return snapshot._envs, snapshot._states


def statistics_as_arrays(statistics: Any) -> Arrays:
    """Return the mean, variance and count of running statistics as a wrapper's state holds them."""
    return {name: np.asarray(getattr(statistics, name), np.float64) for name in ("mean", "var", "count")}


def restore_statistics(statistics: Any, state: Arrays) -> None:
    """Copy a wrapper's stored statistics into the existing object, which other wrappers may share."""
    statistics.mean, statistics.var, statistics.count = state["mean"].copy(), state["var"].copy(), float(state["count"])
