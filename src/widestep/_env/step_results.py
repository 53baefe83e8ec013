"""Turns the engine's outputs into the observation and info dicts of Gymnasium's vector API.

The engine writes dict observations and info as structured arrays, with one record for each env. Gymnasium expects a
dict of arrays. In its info, each `key` comes with a bool array `_key` that says which envs have that entry.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widestep._base.trees import map_tree
from widestep._native.info_entries import InfoEntries
from widestep._tasks.fields import Fields, unpacked

# Observations are an array, or nested dicts or tuples of arrays. The task decides which, so a union would only force
# every caller to narrow it.
Observations: TypeAlias = Any
Info = dict[str, Any]
# A step returns observations, rewards, terminated, truncated and info.
StepResult = tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Info]


class StepResultBuilder:
    """An object that builds the results of `reset` and `step` for tasks with dict observations, info or action masks.

    For any other task `is_needed` is False, and the engine returns a step's arrays without calling Python.
    """

    def __init__(self, fields: Fields) -> None:
        self._entries = InfoEntries(fields.info.dtype, fields.start_info) if fields.info else None
        self.is_needed = bool(fields.action_masks or fields.info or fields.observations.dtype.names)

    def reset(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        records: np.ndarray | None,
        reset_mask: NDArray[np.bool_] | None = None,
    ) -> tuple[Observations, Info]:
        """Return the observations and info after a reset of the envs in `reset_mask`, or of all if it is None.

        Only the envs that were reset have the task's info entries, but every env has its action mask.
        """
        if not self.is_needed:
            return observations, {}
        info: Info = {}
        if self._entries and records is not None:
            self._entries.add_to(info, records, np.zeros(len(records), np.bool_), reset_mask)
        _add_action_masks(info, action_masks)
        return unpacked(observations), info

    def step(
        self,
        result: StepResult,
        steps: np.ndarray,
        action_masks: np.ndarray | None,
        records: np.ndarray | None,
        final_action_masks: np.ndarray | None,
        final_records: np.ndarray | None,
    ) -> StepResult:
        """Return a step's result with its observations unpacked, and the task's entries added to its info.

        The engine calls this on every step. `steps` holds each env's step count, which is 0 if it has just been reset.
        The last two arguments describe the episodes that ended in same-step mode.
        """
        observations, rewards, terminated, truncated, info = result
        if self._entries and records is not None:
            self._entries.add_to(info, records, steps.astype(np.bool_), None)
        _add_action_masks(info, action_masks)
        if "final_obs" in info:
            ended = info["_final_info"]
            info["final_obs"] = unpacked(info["final_obs"])
            if self._entries and final_records is not None:
                self._entries.add_to(info["final_info"], final_records, ended, ended)
            _add_action_masks(info["final_info"], final_action_masks, ended)
        return unpacked(observations), rewards, terminated, truncated, info


def _add_action_masks(info: Info, action_masks: np.ndarray | None, has_one: NDArray[np.bool_] | bool = True) -> None:
    """Add the action masks to `info`, if the task has any. `has_one` says which envs do."""
    if action_masks is not None:
        info["action_mask"], info["_action_mask"] = action_masks, np.empty(len(action_masks), np.bool_)
        info["_action_mask"][:] = has_one  # `np.full` would take as long as a whole step of a small batch.


def observation_of_env(observations: Observations, env: int) -> Observations:
    """Return a copy of one env's row of a batch of observations."""
    return map_tree(lambda rows: rows[env].copy(), observations)


def info_of_env(info: Info, env: int) -> Info:
    """Return the entries of a batch's info that one env has, as a `gymnasium.Env` would give them."""
    entries = {
        key: observation_of_env(values, env)
        for key, values in info.items()
        if f"_{key}" in info and info[f"_{key}"][env]
    }
    if "action_mask" in entries:  # Gymnasium's `action_space.sample(mask)` accepts only int8.
        entries["action_mask"] = entries["action_mask"].astype(np.int8)
    if isinstance(entries.get("diverged"), np.bool_):  # Gymnasium's vector envs would put it in an array of objects.
        entries["diverged"] = bool(entries["diverged"])
    return entries
