"""Turns the engine's records into Gymnasium's dicts: of observations, and of info with a `_key` mask for each key."""

from typing import Any

import numpy as np

from widestep._base.trees import map_tree
from widestep._tasks.fields import Fields, unpacked

StepResult = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class Reporter:
    def __init__(self, fields: Fields) -> None:
        names = fields.info.dtype.names or () if fields.info else ()
        self._names = [(name, f"_{name}", name in fields.start_info) for name in names]
        self.is_needed = bool(fields.action_masks or fields.info or fields.observations.dtype.names)

    def reset(self, observations: np.ndarray, masks: Any, records: Any, chosen: Any = None) -> tuple[Any, dict]:
        """Observations and info after a reset of the `chosen` envs, or of all. Every env has its action mask."""
        if not self.is_needed:
            return observations, {}
        everyone = np.ones(len(observations), np.bool_)
        info = self._entries(records, ~everyone, everyone if chosen is None else chosen)
        return unpacked(observations), info | _mask_entry(masks, everyone)

    def step(
        self, result: StepResult, steps: np.ndarray, masks: Any, records: Any, final_masks: Any, final_records: Any
    ) -> StepResult:
        """The engine calls this with a step's result, whose info has only what every task's has."""
        observations, rewards, terminated, truncated, info = result
        everyone = np.empty(len(steps), np.bool_)
        everyone.fill(True)  # `np.ones` takes as long as a small step
        info |= self._entries(records, steps.astype(np.bool_), everyone) | _mask_entry(masks, everyone)
        if "final_obs" in info:
            ended = info["_final_info"]
            info["final_obs"] = unpacked(info["final_obs"])
            info["final_info"] = self._entries(final_records, ended, ended) | _mask_entry(final_masks, ended.copy())
        return unpacked(observations), rewards, terminated, truncated, info

    def _entries(self, records: Any, stepped: np.ndarray, reporting: np.ndarray) -> dict[str, Any]:
        """Envs that are `reporting` have the entries of a start, and those that have `stepped` have all."""
        if records is None:
            return {}
        any_stepped, reporters = np.count_nonzero(stepped), np.count_nonzero(reporting)
        if reporters < len(records):  # the task itself has zeroed what a start lacks
            records = np.where(reporting, records, np.zeros((), records.dtype))
        entries = {}
        for name, mask_name, at_start in self._names:
            if reporters if at_start else any_stepped:
                entries[name], entries[mask_name] = records[name].copy(), (reporting if at_start else stepped).copy()
        return entries


def _mask_entry(masks: Any, having: np.ndarray) -> dict[str, Any]:
    return {} if masks is None else {"action_mask": masks, "_action_mask": having}


def observation_of_env(observations: Any, env: int) -> Any:
    return map_tree(lambda rows: rows[env].copy(), observations)


def info_of_env(info: dict[str, Any], env: int) -> dict[str, Any]:
    """The entries of a batch's info that one env has, as a `gymnasium.Env` would give them."""
    own = {
        key: observation_of_env(values, env)
        for key, values in info.items()
        if f"_{key}" in info and info[f"_{key}"][env]
    }
    if "action_mask" in own:  # as `action_space.sample(mask)` wants it
        own["action_mask"] = own["action_mask"].astype(np.int8)
    return own
