"""Finds the action masks of a vector env that is stepped from Python, wherever its envs keep them."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from numpy.typing import NDArray

from widestep._env.batch import Batch
from widestep._env.inspection import layers_of
from widestep._policy.action_space import ActionSpec
from widestep._policy.masks import MASK_NAMES, mask_name_in, mask_rows
from widestep._tasks.fields import mask_size
from widestep.wrappers._base import stack_of

_METHOD = "action_masks"  # This is the method that sb3-contrib's MaskablePPO calls.


class EnvMasks:
    """A reader of the masks for the next step, from the info, or else the envs' method, or else the observations.

    Nothing is converted or checked before `read`, so a policy that takes no masks runs whatever the envs give.
    """

    def __init__(self, envs: gymnasium.vector.VectorEnv) -> None:
        self._envs = envs
        # The kernel knows only a task's own mask, and a rollout must not depend on whether it runs in the kernel.
        self._stack = stack_of(envs)
        self._is_in_info = False
        # For other actions, an observation that is named like a mask is just an input, such as which motors work.
        self._is_discrete = mask_size(envs.single_action_space) is not None
        self._infos: list[tuple[Any, NDArray[np.bool_]]] = []
        if self._stack and self._is_discrete:
            _warn_of_unused_mask(self._stack.batch, envs.single_observation_space)

    def note(self, info: Any, envs: NDArray[np.bool_]) -> None:
        """Keep `info` as the latest of the marked envs."""
        self._infos = [(info, envs)] if envs.all() else [*self._infos, (info, envs)]
        self._is_in_info = self._is_in_info or self._entry(info) is not None

    def exist(self, observations: Any) -> bool:
        """Return True if the envs have given a mask. From then on, every step has masks."""
        in_observations = self._is_discrete and mask_name_in(observations) is not None
        return self._is_in_info or (not self._stack and (in_observations or self._has_method))

    def read(self, observations: Any, ended: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the (N, choices) masks, or raise if they are malformed. An env that gave none may take any action."""
        entries = [(self._entry(info), envs) for info, envs in self._infos]
        spec, count = self._spec, self._envs.num_envs
        rows, missing = np.ones((count, spec.mask_size), np.bool_), np.ones(count, np.bool_)
        superseded = np.zeros(count, np.bool_)
        for entry, envs in reversed(entries):
            if entry is not None:
                key, masks, given = entry
                given = given & envs & ~superseded
                rows &= mask_rows(spec, masks, f"info[{key!r}]", count, given=given, ended=ended)
                missing &= ~given
            superseded |= envs
        if self._stack or not missing.any():
            return rows
        if self._has_method:
            rows &= mask_rows(spec, self._call_method(ended), f"{_METHOD}()", count, given=missing, ended=ended)
        elif name := mask_name_in(observations):
            rows &= mask_rows(spec, observations[name], f"observations[{name!r}]", count, given=missing)
        return rows

    @functools.cached_property
    def _spec(self) -> ActionSpec:
        space = self._envs.single_action_space
        if not self._is_discrete:
            raise ValueError(
                f"the envs give an action mask, but masks need Discrete or MultiDiscrete actions, not {space}"
            )
        return ActionSpec.from_space(space)

    def _entry(self, info: Any) -> tuple[str, Any, NDArray[np.bool_]] | None:
        """Return the key of the masks in an info, the masks, and which envs gave one, or None if there are none."""
        if isinstance(info, list):  # Gymnasium's DictInfoToList gives a dict for each env.
            keys = [mask_name_in(one) for one in info]
            masks = [key and one[key] for one, key in zip(info, keys, strict=True)]
            first = next(filter(None, keys), None)
            return None if first is None else (first, masks, np.array([key is not None for key in keys]))
        key = mask_name_in(info)
        if key is None or (self._stack and not self._stack.batch.fields.action_masks):
            return None
        # Gymnasium marks under "_" + key the envs that gave the entry.
        return key, info[key], np.asarray(info.get(f"_{key}", np.ones(self._envs.num_envs)), np.bool_)

    @functools.cached_property
    def _batch_method(self) -> Callable[[], Any] | None:
        """The method of the outermost wrapper or vector env that has one, which gives the masks of all the envs."""
        return next(filter(callable, (getattr(layer, _METHOD, None) for layer in layers_of(self._envs))), None)

    @functools.cached_property
    def _has_method(self) -> bool:
        if self._batch_method:
            return True
        inner = self._envs.unwrapped
        return isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and any(inner.call("has_wrapper_attr", _METHOD))

    @functools.cached_property
    def _all_have_method(self) -> bool:
        inner: Any = self._envs.unwrapped
        return all(inner.call("has_wrapper_attr", _METHOD))

    def _call_method(self, ended: NDArray[np.bool_]) -> Any:
        if self._batch_method:
            return self._batch_method()
        inner: Any = self._envs.unwrapped
        if not self._all_have_method:  # Asking an AsyncVectorEnv for what an env lacks would kill its workers.
            raise ValueError(f"only some of the envs have {_METHOD}(), but all or none must have it")
        if isinstance(inner, AsyncVectorEnv):
            return list(inner.call(_METHOD))
        # sb3-contrib never asks an env whose episode has ended, so the method may well fail there.
        found = [None if done else env.get_wrapper_attr(_METHOD) for env, done in zip(inner.envs, ended, strict=True)]
        return [mask() if callable(mask) else mask for mask in found]


def _warn_of_unused_mask(batch: Batch, observation_space: gymnasium.Space) -> None:
    """Warn if a task has no mask, but has an observation or an info entry that is named like one."""
    info = batch.fields.info
    names = {*((info and info.dtype.names) or ())}
    if isinstance(observation_space, gymnasium.spaces.Dict):
        names |= {*observation_space.spaces}
    if not batch.fields.action_masks and (found := names.intersection(MASK_NAMES)):
        warnings.warn(
            f"{batch.task.id} reports {min(found)!r}, but policies obey only a mask given as Task(action_mask=...)",
            stacklevel=2,
        )
