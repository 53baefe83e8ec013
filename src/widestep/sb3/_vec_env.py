"""The `VecEnv` itself."""

import copy
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common import monitor, preprocessing, vec_env

from widestep._base.inputs import whole_number
from widestep._env import attributes
from widestep._env.seeding import checked_seed
from widestep._env.vector import VectorEnv, batch_behind
from widestep._tasks.reset_options import read_options
from widestep.sb3._infos import entry_names, fill_infos, rows_of
from widestep.sb3._monitor import EpisodeMonitor

_Indices = int | Iterable[int] | None


class Unset:
    """Stands for an attribute in the envs that `set_attr` left out."""


class VecEnv(vec_env.VecEnv):
    """Behaves as a `DummyVecEnv` of `Monitor` envs."""

    def __init__(self, envs: VectorEnv, episode_monitor: EpisodeMonitor) -> None:
        preprocessing.check_for_nested_spaces(envs.single_observation_space)
        self._envs, self._batch, self._monitor = envs, batch_behind(envs), episode_monitor
        self._entry_names = entry_names(self._batch)
        self._actions: Any = None
        self._masks: np.ndarray | None = None  # from the last step, unless anything may have changed them since
        self._closed = False
        super().__init__(envs.num_envs, _plain(envs.single_observation_space), _plain(envs.single_action_space))
        self.metadata["render_fps"] = envs.metadata["render_fps"]
        self.set_options(None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_batch"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_entry_names": [], "_masks": None, "_closed": False} | state)
        self._batch = batch_behind(self._envs)
        self._monitor = state.get("_monitor") or EpisodeMonitor(self._batch, {})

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

    def reset(self) -> Any:
        self._require_open()
        self._monitor.require_resettable(self._batch.started)
        # One number, not the list of seed + i, under which neighbouring seeds would share streams.
        seed = self._seeds[0]
        if len(self._next_resets) > 1 and not self._batch.started:
            self._envs.reset(seed=seed)  # a masked reset cannot be the first
        self._actions = self._masks = None
        for options in self._next_resets:
            observations, info = self._envs.reset(seed=seed, options=options)
            self._keep_reset_infos(info, np.flatnonzero(options.get("reset_mask", np.ones(self.num_envs))))
        self._reset_seeds()
        self.set_options(None)
        return _ordered(observations)

    def _keep_reset_infos(self, info: dict[str, Any], started: np.ndarray) -> None:
        if self._entry_names:
            for env, one in zip(started.tolist(), self._infos(info, started), strict=True):
                self.reset_infos[env] = one

    def _infos(self, info: dict[str, Any], envs: np.ndarray) -> list[dict]:
        infos: list[dict] = [{} for _ in envs]
        fill_infos(infos, info, self._entry_names, envs)
        return infos

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions  # the step takes less time than waking a thread for it would

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict]]:
        self._require_open()
        actions, self._actions, self._masks = self._actions, None, None
        if actions is None:
            raise gymnasium.error.NoAsyncCallError("step_wait needs a call to step_async with actions first", "step")
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        self._masks, dones = info.get("action_mask"), terminated | truncated
        # Most of a step's time. The dicts cannot be shared or reused, because callers edit and keep them.
        infos: list[dict] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        if self._entry_names:
            fill_infos(infos, info, self._entry_names, np.arange(self.num_envs))
        if "episode" in info:
            self._end_episodes(infos, info, np.flatnonzero(dones), terminated)
        return _ordered(observations), rewards.astype(np.float32, copy=False), dones, infos

    def _end_episodes(self, infos: list[dict], info: dict[str, Any], ended: np.ndarray, terminated: np.ndarray) -> None:
        """Their infos become those of their last steps, and the new episodes' go to `reset_infos`."""
        envs = ended.tolist()
        finals = [
            {"TimeLimit.truncated": not was_terminal, "terminal_observation": observation}
            for was_terminal, observation in zip(
                terminated[ended].tolist(), rows_of(info["final_obs"], ended), strict=True
            )
        ]
        fill_infos(finals, info["final_info"], self._entry_names, ended)
        for env, final in zip(envs, finals, strict=True):
            infos[env] = final
        self._keep_reset_infos(info, ended)
        self._monitor.add_episodes(infos, envs, *(info["episode"][key][ended].tolist() for key in "rl"))

    def close(self) -> None:
        """The envs hold nothing but memory, and stay open underneath so that their attributes can still be read."""
        self._closed = True

    def _require_open(self) -> None:
        if self._closed:
            raise gymnasium.error.ClosedEnvironmentError("these envs are closed")

    def _action_masks(self, chosen: list[int]) -> list[np.ndarray]:
        if self._masks is None:
            with self._batch.lock:
                self._batch.require_started()
                self._masks = self._batch.observe()[1]["action_mask"]
        return list(self._masks[chosen])

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(f"get_images needs the render_mode 'rgb_array', not {self.render_mode!r}", stacklevel=2)
            return [None] * self.num_envs
        return list(self._envs.render() or ())

    def get_attr(self, attr_name: str, indices: _Indices = None) -> list[Any]:
        """An attribute of the chosen envs: one that `VectorEnv.get_attr` knows, or a method of `_SingleEnv`."""
        chosen = self._get_indices(indices)
        if attr_name in _SingleEnv.METHODS or (attr_name == "action_masks" and self._batch.fields.action_masks):
            return [getattr(_SingleEnv(self, env), attr_name) for env in chosen]
        values = attributes.read_attribute(self._envs, self._batch, attr_name)
        for env in chosen:
            if values[env] is Unset:
                raise AttributeError(f"env {env} has no attribute {attr_name!r}")
        return [values[env] for env in chosen]

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "state" or super().has_attr(attr_name)  # the state cannot be read before a reset

    def set_attr(self, attr_name: str, value: Any, indices: _Indices = None) -> None:
        """Give the chosen envs one value. Without `indices`, a physics parameter also takes an array or a sampler."""
        self._masks = None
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
            values = [Unset] * self.num_envs
        for env in chosen:
            values[env] = value
        self._envs.set_attr(attr_name, values)

    def env_method(self, method_name: str, *method_args: Any, indices: _Indices = None, **method_kwargs: Any) -> list:
        chosen = self._get_indices(indices)
        for_all: dict[str, Callable[..., list]] = {  # env by env, these would take time quadratic in the envs
            "get_wrapper_attr": lambda name: self.get_attr(name, chosen),
            "has_wrapper_attr": lambda name: self._having(name, chosen),
            "set_wrapper_attr": lambda name, value, *, force=True: self._set_each(name, value, chosen, force),
        }
        if self._batch.fields.action_masks:  # sb3-contrib asks before every step
            for_all["action_masks"] = lambda: self._action_masks(chosen)
        if method_name in for_all:
            return for_all[method_name](*method_args, **method_kwargs)
        return [method(*method_args, **method_kwargs) for method in self.get_attr(method_name, chosen)]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: _Indices = None) -> list[bool]:
        """True for the wrappers whose work is done here. `evaluate_policy` asks this before it trusts "episode"."""
        done_here = [monitor.Monitor, *([gymnasium.wrappers.TimeLimit] if self._batch.step_limit else [])]
        return [any(issubclass(each, wrapper_class) for each in done_here)] * len(self._get_indices(indices))

    def _having(self, name: str, chosen: list[int]) -> list[bool]:
        if (own := self._batch.user_attributes.get(name)) is not None:
            return [own[env] is not Unset for env in chosen]
        return [self.has_attr(name)] * len(chosen)

    def _set_each(self, name: str, value: Any, chosen: list[int], force: bool) -> list[bool]:
        taking = [True] * len(chosen) if force else self._having(name, chosen)
        if takers := [env for env, takes in zip(chosen, taking, strict=True) if takes]:
            self.set_attr(name, value, None if len(set(takers)) == self.num_envs and np.isscalar(value) else takers)
        return taking

    def _get_indices(self, indices: _Indices) -> list[int]:
        if indices is None:
            return list(range(self.num_envs))
        given = indices if isinstance(indices, Iterable) else [indices]
        return [whole_number(env, "an env's index", -self.num_envs, self.num_envs - 1) % self.num_envs for env in given]


class _SingleEnv:
    """The methods of one Gymnasium env, for `env_method`."""

    METHODS = ("reset", "render")

    def __init__(self, owner: VecEnv, index: int) -> None:
        self._owner, self._envs, self._batch, self._index = owner, owner._envs, owner._batch, index

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        owner, own = self._owner, np.array([self._index])
        owner._require_open()
        owner._monitor.require_resettable(self._batch.started)
        seeds = None if seed is None else [seed] * self._envs.num_envs
        options = owner._checked_options(options) | {"reset_mask": owner._mask([self._index])}
        owner._masks = None
        observations, info = self._envs.reset(seed=seeds, options=options)
        return rows_of(observations, own)[0], owner._infos(info, own)[0]

    def action_masks(self) -> np.ndarray:
        return self._owner._action_masks([self._index])[0]

    def render(self) -> Any:
        if self._envs.render_mode == "rgb_array":
            return self._envs.render_batch(self._batch.task.definition.frame_size, [self._index])[0]
        frames = self._envs.render()
        return frames and frames[self._index]


def _ordered(observations: Any) -> Any:
    return OrderedDict(observations) if isinstance(observations, dict) else observations


def _plain(space: gymnasium.Space) -> gymnasium.Space:
    """Spaces are pickled into saved models, which must load where widestep is not installed."""
    if isinstance(space, gymnasium.spaces.Dict):
        return gymnasium.spaces.Dict([(key, _plain(part)) for key, part in space.items()])
    if isinstance(space, gymnasium.spaces.Box):
        box = gymnasium.spaces.Box(space.low.copy(), space.high.copy(), dtype=space.low.dtype.type)
        box.bounded_below, box.bounded_above = space.bounded_below.copy(), space.bounded_above.copy()
        return box
    return copy.deepcopy(space)
