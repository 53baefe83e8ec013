"""Takes and restores snapshots, which hold everything that decides how a batch of envs goes on."""

from typing import Any, Self

import numpy as np

from widestep._base.files import Arrays, Stored, require_layout
from widestep._base.inputs import finite_number, whole_number
from widestep._base.parameters import Choice, checked_value
from widestep._env.batch import Batch
from widestep._native.pool import clock
from widestep._native.task_table import STATUS_CUT_SHORT, STATUS_ENDED, STREAM_WORDS
from widestep._tasks.params import Setting, Settings, changed, default_settings
from widestep._tasks.samplers import check_sampler, sampler_from_json, sampler_to_json


class Snapshot(Stored):
    """The state of a batch of envs at one moment, as `envs.snapshot()` returns it.

    It can be restored any number of times, pickled, and written to a file with `save`.
    """

    _KIND = "snapshot"
    _FORMAT_VERSION = 1

    def __init__(self, header: dict[str, Any], arrays: Arrays, is_trusted: bool = False) -> None:
        self._header, self._arrays = header, arrays
        self._is_trusted = is_trusted  # Its values came straight from envs, or have passed the checks of a restore.

    def __repr__(self) -> str:
        return f"Snapshot({self._header['task']}, num_envs={self._header['num_envs']})"

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        return self._header, self._arrays

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        # The other parts can be checked only against a task, which `restore` does.
        num_envs = whole_number(header["num_envs"], "num_envs", 1)
        require_layout(arrays, "steps", (num_envs,), np.int32)
        require_layout(arrays, "status", (num_envs,), np.uint8)
        require_layout(arrays, "streams", (num_envs, STREAM_WORDS), np.uint32)
        for key in ("task", "exact", "autoreset_mode", "max_episode_steps", "started", "params"):
            if key not in header:
                raise KeyError(key)
        if "state" not in arrays:
            raise KeyError("state")
        return cls(header, arrays)


def _identity(batch: Batch) -> dict[str, Any]:
    """Return what the envs that restore a snapshot must have in common with those that took it."""
    return {
        "task": batch.task.id,
        "num_envs": batch.count,
        "exact": batch.exact,
        "autoreset_mode": batch.autoreset_mode.value,
        "max_episode_steps": batch.step_limit,
    }


def _live_arrays(batch: Batch) -> dict[str, list[np.ndarray]]:
    """Return, for each array of a snapshot, the batch's arrays whose rows it holds, one after another."""
    live = {array.name: [batch.arrays[array.name]] for array in batch.env_arrays if array.stored}
    state, carried = batch.fields.state, batch.fields.carried
    # Rows of numbers are stored as one array, but records keep their own.
    if carried and carried.in_rows and not state.dtype.names:
        live["state"] += live.pop("carried")
    return live


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    # Concatenating would drop the padding of a record's dtype, so a single array is only copied.
    return parts[0].copy() if len(parts) == 1 else np.concatenate(parts)


def take_snapshot(batch: Batch) -> Snapshot:
    """Return a snapshot with copies of the batch's arrays."""
    arrays = {name: _joined(parts) for name, parts in _live_arrays(batch).items()}
    if batch.episode_stats:
        arrays["episode_seconds"] = clock() - batch.arrays["start_times"]
    params = {}
    for name, setting in batch.settings.items():
        own = isinstance(setting.value, np.ndarray)
        if own:
            arrays[f"param.{name}"] = setting.value.copy()
        params[name] = {
            "value": None if own else setting.value,
            "least": setting.lowest,
            "most": setting.highest,
            "sampler": setting.sampler and sampler_to_json(setting.sampler),
            "follows": setting.follows,
        }
    header = _identity(batch) | {"started": batch.started, "params": params}
    return Snapshot(header | ({"variant": batch.task.identity} if batch.task.identity else {}), arrays, is_trusted=True)


def restore_snapshot(batch: Batch, snapshot: Snapshot) -> None:
    """Put the batch into the snapshot's state. Everything is checked before anything changes."""
    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"restore takes a snapshot, from envs.snapshot or widestep.load, not {type(snapshot).__name__}")
    header, arrays = snapshot._parts()
    for key, own in _identity(batch).items():
        if header[key] != own:
            raise ValueError(f"the snapshot's {key} is {header[key]!r}, but these envs have {own!r}")
    _require_same_variant(header.get("variant", {}), batch.task.identity)
    live, start_times = _live_arrays(batch), batch.arrays.get("start_times")
    if start_times is not None and "returns" not in arrays:
        raise ValueError("the snapshot was taken without episode_stats, but these envs keep them")
    try:
        for name, parts in live.items():
            require_layout(arrays, name, (sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
        if start_times is not None:
            require_layout(arrays, "episode_seconds", (batch.count,), np.float64)
        allowed = STATUS_CUT_SHORT | (0 if header["autoreset_mode"] == "SameStep" else STATUS_ENDED)
        if not snapshot._is_trusted and header["started"] and (arrays["status"] & ~np.uint8(allowed)).any():
            raise ValueError("an env has an impossible status")
        # Planners restore in a loop, and reading parameters anew would take far longer than all the rest.
        params, settings = batch.last_restored
        if not (snapshot._is_trusted and settings is batch.settings and params == header["params"]):
            settings = _stored_settings(batch, header["params"], arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the snapshot is damaged, or its task has changed: {error}") from None

    batch.engine.started = False  # If Ctrl-C leaves the envs half restored, they will ask for a reset.
    if settings is batch.settings:
        for name, setting in settings.items():
            if isinstance(setting.value, np.ndarray):
                setting.value[...] = arrays[f"param.{name}"]
    else:
        batch.use_settings(settings)
        batch.last_restored, snapshot._is_trusted = (header["params"], batch.settings), True
    for name, parts in live.items():
        rows = arrays[name]
        for part in parts:
            part[...], rows = rows[: len(part)], rows[len(part) :]
    if start_times is not None:
        start_times[...] = clock() - arrays["episode_seconds"]
    batch.engine.started = batch.seeded = bool(header["started"])
    batch.engine.moves += 1


def _require_same_variant(stored: Any, own: dict[str, Any]) -> None:
    if not isinstance(stored, dict):
        raise ValueError("the snapshot is damaged: its variant is not a dict")
    for key in sorted(stored.keys() | own.keys()):
        if stored.get(key) != own.get(key):
            theirs, ours = (repr(values[key]) if key in values else "the default" for values in (stored, own))
            raise ValueError(f"the snapshot's {key} is {theirs}, but these envs have {ours}")


def _stored_settings(batch: Batch, params: dict[str, Any], arrays: Arrays) -> Settings:
    """Return checked settings from the parameters that a snapshot holds."""
    if unknown := set(params) - set(batch.settings):
        raise ValueError(f"{batch.task.id} has no parameter {unknown.pop()!r}")
    settings = default_settings(batch.task)  # A parameter that is newer than the snapshot keeps its default.
    for entry in batch.task.definition.parameters:
        if entry.name not in params:
            continue
        stored, current = params[entry.name], batch.settings[entry.name]
        value = arrays[f"param.{entry.name}"] if stored["value"] is None else stored["value"]
        sampler = sampler_from_json(stored["sampler"]) if stored["sampler"] else None
        lowest, highest = (finite_number(stored[end], entry.name) for end in ("least", "most"))
        if isinstance(entry, Choice):
            value = checked_value(Choice(entry.name, tuple(range(len(entry.values)))), value, batch.count)
        else:
            value = checked_value(entry, value, batch.count)
            for end in (lowest, highest):
                checked_value(entry, np.float32(end), batch.count)
            if sampler:
                check_sampler(sampler, entry.name, entry.low, entry.high)
        settings[entry.name] = Setting(
            value, min(lowest, current.lowest), max(highest, current.highest), sampler, bool(stored["follows"])
        )
    return changed(batch.task, settings, {}, batch.count)
