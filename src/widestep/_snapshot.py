"""Everything that decides how a batch of envs goes on."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from widestep import _params
from widestep._definition import Choice
from widestep._files import Arrays, Stored, require_layout
from widestep._inputs import finite_number, whole_number
from widestep._native.engine import STATUS_CUT_SHORT, STATUS_ENDED, clock
from widestep._samplers import check_sampler, sampler_from_json, sampler_to_json

if TYPE_CHECKING:
    from widestep._env import VectorEnv


class Snapshot(Stored):
    """What `envs.snapshot()` returns. It can be restored any number of times, saved and pickled."""

    _KIND = "snapshot"
    _FORMAT_VERSION = 1

    def __init__(self, header: dict[str, Any], arrays: Arrays) -> None:
        self._header, self._arrays = header, arrays

    def __repr__(self) -> str:
        return f"Snapshot({self._header['task']}, num_envs={self._header['num_envs']})"

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        return self._header, self._arrays

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        # The rest can be judged only against a task, which `restore` does.
        num_envs = whole_number(header["num_envs"], "num_envs", 1)
        require_layout(arrays, "steps", (num_envs,), np.int32)
        require_layout(arrays, "status", (num_envs,), np.uint8)
        require_layout(arrays, "streams", (num_envs, 4), np.uint32)
        for key in ("task", "exact", "autoreset_mode", "max_episode_steps", "started", "params"):
            if key not in header:
                raise KeyError(key)
        if "state" not in arrays:
            raise KeyError("state")
        return cls(header, arrays)


def _identity(envs: "VectorEnv") -> dict[str, Any]:
    return {
        "task": envs._task.id,
        "num_envs": envs.num_envs,
        "exact": envs._exact,
        "autoreset_mode": envs.autoreset_mode.value,
        "max_episode_steps": envs._step_limit,
    }


def _live_arrays(envs: "VectorEnv") -> Arrays:
    engine, count = envs._engine, envs.num_envs
    by_env = {name: getattr(engine, name) for name in ("steps", "status", "streams", "generators", "returns")}
    return {"state": engine.state[:, :count]} | {
        name: rows[:count] for name, rows in by_env.items() if rows is not None
    }


def take_snapshot(envs: "VectorEnv") -> Snapshot:
    arrays = {name: array.copy() for name, array in _live_arrays(envs).items()}
    if envs._engine.start_times is not None:
        arrays["episode_seconds"] = clock() - envs._engine.start_times[: envs.num_envs]
    params = {}
    for name, setting in envs._settings.items():
        own = isinstance(setting.value, np.ndarray)
        if own:
            arrays[f"param.{name}"] = setting.value.copy()
        params[name] = {
            "value": None if own else setting.value,
            "least": setting.least,
            "most": setting.most,
            "sampler": setting.sampler and sampler_to_json(setting.sampler),
            "follows": setting.follows,
        }
    return Snapshot(_identity(envs) | {"started": envs._engine.started, "params": params}, arrays)


def restore_snapshot(envs: "VectorEnv", snapshot: Snapshot) -> None:
    """Checks everything before it changes anything."""
    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"restore takes a snapshot, from envs.snapshot or widestep.load, not {type(snapshot).__name__}")
    header, arrays = snapshot._parts()
    for key, own in _identity(envs).items():
        if header[key] != own:
            raise ValueError(f"the snapshot's {key} is {header[key]!r}, but these envs have {own!r}")
    live, start_times = _live_arrays(envs), envs._engine.start_times
    if start_times is not None and "returns" not in arrays:
        raise ValueError("the snapshot was taken without episode_stats, but these envs keep them")
    try:
        for name, array in live.items():
            require_layout(arrays, name, array.shape, array.dtype)
        if start_times is not None:
            require_layout(arrays, "episode_seconds", (envs.num_envs,), np.float64)
        allowed = STATUS_CUT_SHORT | (0 if header["autoreset_mode"] == "SameStep" else STATUS_ENDED)
        if header["started"] and (arrays["status"] & ~np.uint8(allowed)).any():
            raise ValueError("an env has an impossible status")
        settings = _stored_settings(envs, header["params"], arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the snapshot is damaged, or its task has changed: {error}") from None

    envs._use_settings(settings)
    for name, array in live.items():
        array[...] = arrays[name]
    if start_times is not None:
        start_times[: envs.num_envs] = clock() - arrays["episode_seconds"]
    envs._engine.started = envs._seeded = bool(header["started"])


def _stored_settings(envs: "VectorEnv", params: dict[str, Any], arrays: Arrays) -> _params.Settings:
    if unknown := set(params) - set(envs._settings):
        raise ValueError(f"{envs._task.id} has no parameter {unknown.pop()!r}")
    settings = _params.default_settings(envs._task)  # for a parameter that is newer than the snapshot
    for entry in envs._task.definition.parameters:
        if entry.name not in params:
            continue
        stored, current = params[entry.name], envs._settings[entry.name]
        value = arrays[f"param.{entry.name}"] if stored["value"] is None else stored["value"]
        sampler = sampler_from_json(stored["sampler"]) if stored["sampler"] else None
        least, most = (finite_number(stored[end], entry.name) for end in ("least", "most"))
        if isinstance(entry, Choice):
            value = _params.checked_value(Choice(entry.name, tuple(range(len(entry.values)))), value, envs.num_envs)
        else:
            value = _params.checked_value(entry, value, envs.num_envs)
            for end in (least, most):
                _params.checked_value(entry, np.float32(end), envs.num_envs)
            if sampler:
                check_sampler(sampler, entry.name, entry.low, entry.high)
        settings[entry.name] = _params.Setting(
            value, min(least, current.least), max(most, current.most), sampler, bool(stored["follows"])
        )
    return _params.changed(envs._task, settings, {}, envs.num_envs)
