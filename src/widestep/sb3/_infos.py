"""Turns a batch's dict of arrays into a dict for each env."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from widestep._env.batch import Batch


def entry_names(batch: Batch) -> list[str]:
    """The keys that the task puts in the info of a step."""
    info, masks = batch.fields.info, batch.fields.action_masks
    return [*((info and info.dtype.names) or ()), *(["action_mask"] if masks else [])]


def fill_infos(infos: list[dict], info: Mapping[str, Any], names: Iterable[str], envs: np.ndarray) -> None:
    """Give each of the `infos` the entries that its env, in `envs`, has in the batch's `info`."""
    for name in names:
        if name in info:
            having = info[f"_{name}"][envs]
            takers = infos if having.all() else [infos[place] for place in np.flatnonzero(having)]
            values = info[name][envs[having]]
            for one, value in zip(takers, values.tolist() if values.ndim == 1 else values, strict=True):
                one[name] = value


def rows_of(observations: Any, envs: np.ndarray) -> list[Any]:
    """A copy of each of those envs' observations."""
    if not isinstance(observations, dict):
        return list(observations.take(envs, axis=0))
    columns = [rows_of(part, envs) for part in observations.values()]
    return [dict(zip(observations, row, strict=True)) for row in zip(*columns, strict=True)]
