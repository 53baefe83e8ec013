"""The envs as a Stable-Baselines3 `VecEnv`. It needs the `sb3` extra."""

import copy
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from widestep._base.errors import import_extra
from widestep._base.inputs import whole_number
from widestep._env import attributes
from widestep._env.batch import MOST_ENVS
from widestep._env.seeding import checked_seed
from widestep._env.vector import VectorEnv, batch_behind
from widestep._tasks.registry import find_task
from widestep._tasks.reset_options import read_options

import_extra("stable_baselines3", "sb3", "widestep.sb3")

from stable_baselines3.common import monitor, vec_env  # noqa: E402

__all__ = ["make_vec_env"]

_Indices = int | Iterable[int] | None

_REFUSED_KEYWORDS = {
    "autoreset_mode": "a VecEnv always resets in the same step",
    "copy": "Stable-Baselines3 keeps a step's arrays, so they are always copies",
    "episode_stats": "infos always hold 'episode'",
    "num_envs": "that is n_envs",
    "env_kwargs": "pass its entries as keywords",
    "monitor_dir": "to write a log, wrap the result in VecMonitor",
    "wrapper_class": "there are no single envs to wrap, so use a VecEnvWrapper",
    "vec_env_cls": "all envs are stepped in this process, on num_threads threads",
}


def make_vec_env(id: str, n_envs: int, seed: int | None = None, **keywords: Any) -> vec_env.VecEnv:
    """Make a monitored `VecEnv`, as Stable-Baselines3's function of this name does.

    Args:
        id: One of `task_ids()`.
        n_envs: How many envs.
        seed: For the first reset. None draws one from NumPy's global generator, as Stable-Baselines3 does.
        **keywords: Those of `make_vec`, but for `autoreset_mode`, `copy` and `episode_stats`, which a `VecEnv`
            fixes. `render_mode` is "rgb_array" unless given, or the task cannot be drawn.
    """
    for name, reason in _REFUSED_KEYWORDS.items():
        if name in keywords:
            raise TypeError(f"make_vec_env does not take {name!r}: {reason}")
    n_envs, seed = whole_number(n_envs, "n_envs", 1, MOST_ENVS), checked_seed(seed)
    keywords.setdefault("render_mode", "rgb_array" if find_task(id).draws else None)
    envs = _VecEnv(VectorEnv(id, n_envs, autoreset_mode=AutoresetMode.SAME_STEP, episode_stats=True, **keywords))
    envs.seed(seed)
    envs.action_space.seed(seed)
    return envs


class _Unset:
    """Stands for an attribute in the envs that `set_attr` left out."""


class _VecEnv(vec_env.VecEnv):
    """Behaves as a `DummyVecEnv` of `Monitor` envs."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs, self._batch = envs, batch_behind(envs)
        self._actions: Any = None
        self._start_time = time.time()
        super().__init__(envs.num_envs, _plain(envs.single_observation_space), _plain(envs.single_action_space))
        self.metadata["render_fps"] = envs.metadata["render_fps"]
        self.set_options(None)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset."""
        return super().seed(checked_seed(seed))

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        """Give the next reset options: one dict for all envs, or a list with one for each."""
        if not isinstance(options, list | tuple):
            self._next_resets = [self._checked_options(options)]
            return
        if len(options) != self.num_envs:
            raise ValueError(f"options has length {len(options)}, but there are {self.num_envs} envs")
        groups: dict[tuple[tuple[str, float], ...], list[int]] = {}
        for env, one in enumerate(options):
            groups.setdefault(tuple(self._checked_options(one).items()), []).append(env)
        self._next_resets = [dict(values, reset_mask=self._mask(group)) for values, group in groups.items()]

    def _checked_options(self, options: Any) -> dict[str, Any]:
        if isinstance(options, Mapping) and "reset_mask" in options:
            raise ValueError("a VecEnv takes no 'reset_mask': reset some envs with env_method('reset', indices=...)")
        task = self._batch.task
        values, _ = read_options(task, options, self.num_envs)
        return {option.name: value for option, value in zip(task.definition.options, values.tolist(), strict=True)}

    def _mask(self, chosen: list[int]) -> np.ndarray:
        mask = np.zeros(self.num_envs, bool)
        mask[chosen] = True
        return mask

    def reset(self) -> np.ndarray:
        # One number, not the list of seed + i, under which neighbouring seeds would share streams.
        seed = self._seeds[0]
        if len(self._next_resets) > 1 and not self._batch.started:
            self._envs.reset(seed=seed)  # a masked reset cannot be the first
        for options in self._next_resets:
            observations, _ = self._envs.reset(seed=seed, options=options)
        self._actions = None
        self._reset_seeds()
        self.set_options(None)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions  # the step takes less time than waking a thread for it would

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        actions, self._actions = self._actions, None
        if actions is None:
            raise gymnasium.error.NoAsyncCallError("step_wait needs a call to step_async with actions first", "step")
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        # Most of a step's time. The dicts cannot be shared or reused, because callers edit and keep them.
        infos: list[dict] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        if "episode" in info:
            ended = np.flatnonzero(info["_episode"])
            elapsed = round(time.time() - self._start_time, 6)
            for env, episode_return, length, was_terminal, observation in zip(
                ended.tolist(),
                info["episode"]["r"][ended].tolist(),
                info["episode"]["l"][ended].tolist(),
                terminated[ended].tolist(),
                info["final_obs"].take(ended, axis=0),
                strict=True,
            ):
                infos[env] = {
                    "episode": {"r": round(episode_return, 6), "l": length, "t": elapsed},
                    "TimeLimit.truncated": not was_terminal,
                    "terminal_observation": observation,
                }
        return observations, rewards.astype(np.float32, copy=False), terminated | truncated, infos

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(f"get_images needs the render_mode 'rgb_array', not {self.render_mode!r}", stacklevel=2)
            return [None] * self.num_envs
        return list(self._envs.render() or ())

    def get_attr(self, attr_name: str, indices: _Indices = None) -> list[Any]:
        """An attribute of the chosen envs: one that `VectorEnv.get_attr` knows, or a method of `_SingleEnv`."""
        chosen = self._get_indices(indices)
        if attr_name in _SingleEnv.METHODS:
            return [getattr(_SingleEnv(self, env), attr_name) for env in chosen]
        values = attributes.read_attribute(self._envs, self._batch, attr_name)
        for env in chosen:
            if values[env] is _Unset:
                raise AttributeError(f"env {env} has no attribute {attr_name!r}")
        return [values[env] for env in chosen]

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "state" or super().has_attr(attr_name)  # the state cannot be read before a reset

    def set_attr(self, attr_name: str, value: Any, indices: _Indices = None) -> None:
        """Give the chosen envs one value. Without `indices`, a physics parameter also takes an array or a sampler."""
        if indices is None:
            self._envs.set_attr(attr_name, [value] * self.num_envs if isinstance(value, list | tuple) else value)
            return
        chosen = self._get_indices(indices)
        setting = self._batch.settings.get(attr_name)
        if setting is not None and setting.sampler is not None:
            raise ValueError(f"{attr_name!r} is drawn from a sampler, so it can only be set for all envs at once")
        try:
            values = list(attributes.read_attribute(self._envs, self._batch, attr_name))
        except AttributeError:
            values = [_Unset] * self.num_envs
        for env in chosen:
            values[env] = value
        self._envs.set_attr(attr_name, values)

    def env_method(self, method_name: str, *method_args: Any, indices: _Indices = None, **method_kwargs: Any) -> list:
        for_all: dict[str, Callable[..., list]] = {  # env by env, these would take time quadratic in the envs
            "get_wrapper_attr": lambda name: self.get_attr(name, indices),
            "set_wrapper_attr": lambda name, value: self._set_each(name, value, self._get_indices(indices)),
        }
        if method_name in for_all:
            return for_all[method_name](*method_args, **method_kwargs)
        return [method(*method_args, **method_kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: _Indices = None) -> list[bool]:
        """True for the wrappers whose work is done here. `evaluate_policy` asks this before it trusts "episode"."""
        done_here = [monitor.Monitor, *([gymnasium.wrappers.TimeLimit] if self._batch.step_limit else [])]
        return [any(issubclass(each, wrapper_class) for each in done_here)] * len(self._get_indices(indices))

    def _set_each(self, name: str, value: Any, chosen: list[int]) -> list[bool]:
        self.set_attr(name, value, None if len(set(chosen)) == self.num_envs and np.isscalar(value) else chosen)
        return [True] * len(chosen)

    def _get_indices(self, indices: _Indices) -> list[int]:
        if indices is None:
            return list(range(self.num_envs))
        given = indices if isinstance(indices, Iterable) else [indices]
        return [whole_number(env, "an env's index", -self.num_envs, self.num_envs - 1) % self.num_envs for env in given]


class _SingleEnv:
    """The methods of one Gymnasium env, for `env_method`."""

    METHODS = ("reset", "render")

    def __init__(self, owner: _VecEnv, index: int) -> None:
        self._owner, self._envs, self._batch, self._index = owner, owner._envs, owner._batch, index

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        seeds = None if seed is None else [seed] * self._envs.num_envs
        options = self._owner._checked_options(options) | {"reset_mask": self._owner._mask([self._index])}
        observations, info = self._envs.reset(seed=seeds, options=options)
        return observations[self._index].copy(), info

    def render(self) -> Any:
        if self._envs.render_mode == "rgb_array":
            return self._envs.render_batch(self._batch.task.definition.frame_size, [self._index])[0]
        frames = self._envs.render()
        return frames and frames[self._index]


def _plain(space: gymnasium.Space) -> gymnasium.Space:
    """Spaces are pickled into saved models, which must load where widestep is not installed."""
    if isinstance(space, gymnasium.spaces.Box):
        return gymnasium.spaces.Box(space.low.copy(), space.high.copy(), dtype=space.low.dtype.type)
    return copy.deepcopy(space)
