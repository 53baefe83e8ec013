"""Splits a batch's info and observations into one for each env, which is how Stable-Baselines3 takes them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from widestep._env.batch import Batch

EnvInfo = dict[str, Any]
Observations = np.ndarray | dict[str, np.ndarray]


def info_keys(batch: Batch) -> list[str]:
    """Return the keys that the task itself puts in the info of a step."""
    info, masks = batch.fields.info, batch.fields.action_masks
    return [*((info and info.dtype.names) or ()), *(["action_mask"] if masks else [])]


def fill_infos(infos: list[EnvInfo], info: Mapping[str, Any], names: Iterable[str], envs: np.ndarray) -> None:
    """Copy the named entries of env `envs[i]` from the batch's `info` into `infos[i]`.

    An env gets an entry only if Gymnasium's mask for it, `info["_name"]`, is True for that env.
    """
    for name in names:
        if name in info:
            present = info[f"_{name}"][envs]
            targets = infos if present.all() else [infos[index] for index in np.flatnonzero(present)]
            values = info[name][envs[present]]
            for env_info, value in zip(targets, values.tolist() if values.ndim == 1 else values, strict=True):
                env_info[name] = value


def split_observations(observations: Observations, envs: np.ndarray) -> list[Any]:
    """Return a copy of the observation of each env in `envs`."""
    if not isinstance(observations, dict):
        return list(observations.take(envs, axis=0))
    columns = [split_observations(part, envs) for part in observations.values()]
    return [dict(zip(observations, row, strict=True)) for row in zip(*columns, strict=True)]
