"""Records episodes for a whole batch, as Stable-Baselines3's `Monitor` wrapper does for one env."""

import csv
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stable_baselines3.common.monitor import Monitor

from widestep._base.errors import suggestion
from widestep._base.inputs import boolean
from widestep._base.paths import FilePath
from widestep._env.batch import Batch
from widestep.sb3._infos import EnvInfo, info_keys

_DEFAULTS: dict[str, Any] = {
    "info_keywords": (),
    "reset_keywords": (),
    "allow_early_resets": True,
    "override_existing": True,
}


class EpisodeMonitor:
    """A monitor that adds "episode" to infos and writes the log files. `settings` is the user's `monitor_kwargs`.

    Stored pickles hold this class's path and the names of its attributes.
    """

    def __init__(self, batch: Batch, settings: Mapping[str, Any]) -> None:
        for name in settings.keys() - _DEFAULTS.keys():
            raise TypeError(f"monitor_kwargs has the unknown key {name!r}; {suggestion(name, _DEFAULTS)}")
        settings = _DEFAULTS | dict(settings)
        if settings["reset_keywords"]:
            raise TypeError("monitor_kwargs cannot have 'reset_keywords': a VecEnv's reset takes no keywords")
        self._info_keywords, known = tuple(settings["info_keywords"]), info_keys(batch)
        for name in self._info_keywords:
            if name not in known:
                raise ValueError(f"info_keywords has {name!r}, which is not in the info; {suggestion(name, known)}")
        self._allows_early_resets = boolean(settings["allow_early_resets"], "allow_early_resets")
        self._overrides = boolean(settings["override_existing"], "override_existing")
        self._task_id, self._num_envs, self._start_time = batch.task.id, batch.count, time.time()
        self._logs: list[Path] = []

    def start_logs(self, folder: FilePath, first_number: int) -> None:
        """Create a log file for each env in `Monitor`'s format, numbered from `first_number`."""
        if not isinstance(folder, str | os.PathLike):
            raise TypeError(f"monitor_dir must be a folder's path, not {folder!r}")
        folder = Path(folder).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        header = json.dumps({"t_start": self._start_time, "env_id": self._task_id})
        self._logs = [folder / f"{first_number + env}.{Monitor.EXT}" for env in range(self._num_envs)]
        for log in self._logs:
            if self._overrides or not log.exists():
                with log.open("w", newline="") as file:
                    file.write(f"#{header}\n")
                    csv.writer(file).writerow(("r", "l", "t", *self._info_keywords))

    def require_resettable(self, started: bool) -> None:
        """Raise RuntimeError if episodes are under way and the user has forbidden early resets."""
        if started and not self._allows_early_resets:
            raise RuntimeError("episodes are under way, and allow_early_resets is False")

    def add_episodes(self, infos: list[EnvInfo], ended: list[int], returns: list[float], lengths: list[int]) -> None:
        """Add an "episode" entry to the info of each env in `ended`, and append it to that env's log."""
        elapsed = round(time.time() - self._start_time, 6)
        for env, episode_return, length in zip(ended, returns, lengths, strict=True):
            info = infos[env]
            episode = info["episode"] = {"r": round(episode_return, 6), "l": length, "t": elapsed}
            for name in self._info_keywords:
                episode[name] = info[name]
            if self._logs:  # A log is opened for each row, since there may be more envs than the limit on open files.
                with self._logs[env].open("a", newline="") as file:
                    csv.writer(file).writerow(episode.values())
