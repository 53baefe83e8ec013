"""Implements Stable-Baselines3's `VecEnv` interface over one widestep vector env.

Stored pickles hold the paths of the classes here, and the names of their attributes.
"""

import copy
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common import monitor, preprocessing, vec_env

from widestep._base.inputs import whole_number
from widestep._base.space_trees import KeyPath, as_space, map_space
from widestep._env import attributes, per_env
from widestep._env.seeding import checked_seed
from widestep._env.vector import VectorEnv, batch_behind
from widestep._tasks.reset_options import read_options
from widestep.sb3._infos import EnvInfo, Observations, fill_infos, info_keys, split_observations
from widestep.sb3._monitor import EpisodeMonitor

_Indices = int | Iterable[int] | None

_MONITOR_SETTINGS = ("allow_early_resets", "info_keywords")


class Unset:
    """A marker for the envs that lack an attribute, because `set_attr` gave it only to others."""


class VecEnv(vec_env.VecEnv):
    """A `VecEnv` that behaves as a `DummyVecEnv` of `Monitor` envs.

    Make one with `widestep.sb3.make_vec_env`. Below, N is `num_envs`. An `indices` argument is one env's index, several
    indices, or None for all envs. An index that is out of range raises `ValueError`.
    """

    def __init__(self, envs: VectorEnv, episode_monitor: EpisodeMonitor, action_seed: int | None = None) -> None:
        preprocessing.check_for_nested_spaces(envs.single_observation_space)
        self._envs, self._batch, self._monitor = envs, batch_behind(envs), episode_monitor
        self._entry_names = info_keys(self._batch)
        self._actions: np.ndarray | None = None
        # This caches the action masks of the last step. Anything that may change them clears it.
        self._masks: np.ndarray | None = None
        self._closed = False
        self._own_objects = per_env.OwnObjects()
        super().__init__(
            envs.num_envs, _gymnasium_space(envs.single_observation_space), _gymnasium_space(envs.single_action_space)
        )
        self.metadata["render_fps"] = envs.metadata["render_fps"]
        self.set_options(None)
        self.action_space.seed(action_seed)
        if action_seed is not None:
            self._own_objects.seed_action_spaces(range(action_seed, action_seed + envs.num_envs))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_batch"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of the first release lack these attributes and the monitor.
        vars(self).update({"_entry_names": [], "_masks": None, "_closed": False} | state)
        self._own_objects = state.get("_own_objects") or per_env.OwnObjects()
        self._batch = batch_behind(self._envs)
        self._monitor = state.get("_monitor") or EpisodeMonitor(self._batch, {})

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seed for the next `reset`.

        Args:
            seed: A non-negative int. None draws one from NumPy's global generator.

        Returns:
            The list of `seed + i` for each env i, as in Stable-Baselines3.

        Raises:
            TypeError, ValueError: If the seed is invalid.
        """
        return super().seed(checked_seed(seed))

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        """Set the options for the next `reset`.

        Args:
            options: One dict for all envs, a list with a dict for each env, or None for the defaults.

        Raises:
            TypeError, ValueError: If an option is invalid, or the list does not have length N.
        """
        if not isinstance(options, list | tuple):
            self._next_resets = [self._checked_options(options)]
            return
        if len(options) != self.num_envs:
            raise ValueError(f"options has length {len(options)}, but there are {self.num_envs} envs")
        # One reset takes one set of options, so each group of envs with equal options gets a masked reset.
        groups: dict[tuple[tuple[str, float], ...], list[int]] = {}
        for env, one in enumerate(options):
            groups.setdefault(tuple(self._checked_options(one).items()), []).append(env)
        self._next_resets = [dict(values, reset_mask=self._mask(group)) for values, group in groups.items()]

    def _checked_options(self, options: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return a checked value for every reset option of the task, with the defaults filled in."""
        if isinstance(options, Mapping) and "reset_mask" in options:
            raise ValueError("a VecEnv takes no 'reset_mask': reset some envs with env_method('reset', indices=...)")
        task = self._batch.task
        values, _ = read_options(task, options, self.num_envs)
        return {option.name: value for option, value in zip(task.definition.options, values.tolist(), strict=True)}

    def _mask(self, chosen: list[int]) -> np.ndarray:
        mask = np.zeros(self.num_envs, bool)
        mask[chosen] = True
        return mask

    def reset(self) -> Observations:
        """Start a new episode in every env, with any seed and options that were set since the last reset.

        Returns:
            The observations, as an (N, ...) array or a dict of such arrays. The infos go to `reset_infos`.

        Raises:
            RuntimeError: If the envs have been reset before, and `allow_early_resets` is False.
            ClosedEnvironmentError: If the envs are closed.
        """
        self._require_open()
        self._monitor.require_resettable(self._batch.started)
        # We pass one seed. With the whole list of seed + i, runs with neighbouring seeds would share random streams.
        seed = self._seeds[0]
        if len(self._next_resets) > 1 and not self._batch.started:
            self._envs.reset(seed=seed)  # The first reset cannot be a masked one.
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

    def _infos(self, info: dict[str, Any], envs: np.ndarray) -> list[EnvInfo]:
        """Return a new dict of the task's own info entries for each env in `envs`."""
        infos: list[EnvInfo] = [{} for _ in envs]
        fill_infos(infos, info, self._entry_names, envs)
        return infos

    def step_async(self, actions: np.ndarray) -> None:
        """Store the actions for `step_wait`, which does the work.

        A step takes less time than waking a background thread for it would.

        Args:
            actions: One action for each env, with shape (N, *action_space.shape).
        """
        self._actions = actions

    def step_wait(self) -> tuple[Observations, np.ndarray, np.ndarray, list[EnvInfo]]:
        """Step every env with the actions from `step_async`, and reset those whose episodes end.

        Returns:
            The observations, the (N,) float32 rewards, the (N,) bool dones, and a new info dict for each env. Where an
            episode has ended, the observation is the next episode's first, and the info has "terminal_observation" and
            "episode".

        Raises:
            TypeError, ValueError: If an action is invalid. No env steps in that case.
            NoAsyncCallError: If `step_async` was not called first.
            ResetNeeded: If the envs have not been reset.
            ClosedEnvironmentError: If the envs are closed.
        """
        self._require_open()
        actions, self._actions, self._masks = self._actions, None, None
        if actions is None:
            raise gymnasium.error.NoAsyncCallError("step_wait needs a call to step_async with actions first", "step")
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        self._masks, dones = info.get("action_mask"), terminated | truncated
        # Making these dicts takes most of a step's time. They cannot be shared, because callers edit and keep them.
        infos: list[EnvInfo] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        if self._entry_names:
            fill_infos(infos, info, self._entry_names, np.arange(self.num_envs))
        if "episode" in info:
            self._end_episodes(infos, info, np.flatnonzero(dones), terminated)
        return _ordered(observations), rewards.astype(np.float32, copy=False), dones, infos

    def _end_episodes(
        self, infos: list[EnvInfo], info: dict[str, Any], ended: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Give each ended env the info of its last step, and move the info of its new episode to `reset_infos`."""
        envs = ended.tolist()
        finals = [
            {"TimeLimit.truncated": not was_terminal, "terminal_observation": observation}
            for was_terminal, observation in zip(
                terminated[ended].tolist(), split_observations(info["final_obs"], ended), strict=True
            )
        ]
        fill_infos(finals, info["final_info"], self._entry_names, ended)
        for env, final in zip(envs, finals, strict=True):
            infos[env] = final
        self._keep_reset_infos(info, ended)
        self._monitor.add_episodes(infos, envs, *(info["episode"][key][ended].tolist() for key in "rl"))

    def close(self) -> None:
        """Refuse any further steps and resets.

        The envs underneath hold nothing but memory. They stay open, so that their attributes can still be read.
        """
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
        """Render every env.

        Returns:
            A (height, width, 3) uint8 frame for each env. If `render_mode` is not "rgb_array", this method warns and
            returns None for each env.
        """
        if self.render_mode != "rgb_array":
            warnings.warn(f"get_images needs the render_mode 'rgb_array', not {self.render_mode!r}", stacklevel=2)
            return [None] * self.num_envs
        return list(self._envs.render() or ())

    def get_attr(self, attr_name: str, indices: _Indices = None) -> list[Any]:
        """Read an attribute of the chosen envs.

        Args:
            attr_name: Any name that `widestep.VectorEnv.get_attr` takes, such as a physics parameter or "state". The
                methods "reset", "render" and, for a task with a mask, "action_masks" can be read too.
            indices: The envs to read.

        Returns:
            One value for each chosen env. Each env has spaces, `metadata` and a `spec` of its own.

        Raises:
            AttributeError: If a chosen env has no such attribute.
        """
        chosen = self._get_indices(indices)
        if attr_name in _SingleEnv.METHODS or (attr_name == "action_masks" and self._batch.fields.action_masks):
            return [getattr(_SingleEnv(self, env), attr_name) for env in chosen]
        if attr_name in ("action_space", "observation_space"):
            space = getattr(self, attr_name)  # As in a DummyVecEnv, this is the first env's space.
            return [self._own_objects.get(attr_name, env, space) if env else space for env in chosen]
        values = attributes.read_attribute(self._envs, self._batch, attr_name)
        if attr_name in per_env.OWN_OBJECTS:
            return [self._own_objects.get(attr_name, env, values[env]) for env in chosen]
        for env in chosen:
            if values[env] is Unset:
                raise AttributeError(f"env {env} has no attribute {attr_name!r}")
        return [values[env] for env in chosen]

    def has_attr(self, attr_name: str) -> bool:
        """Return True if every env has an attribute of this name."""
        # The base class tries to read the attribute, which for the state fails before the first reset, and
        # for a space makes a copy for every env.
        return attr_name in ("state", *per_env.OWN_OBJECTS) or super().has_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: _Indices = None) -> None:
        """Set an attribute of the chosen envs.

        Args:
            attr_name: A physics parameter, "state", or a name of your own.
            value: The value that every chosen env gets. Without `indices`, a physics parameter also takes an (N,) array
                or a sampler.
            indices: The envs to change.

        Raises:
            AttributeError: If the attribute is read-only, or its name looks like a misspelt parameter.
            ValueError: If the value is invalid, or `indices` is given for a parameter that is drawn from a sampler.
        """
        if attr_name in _MONITOR_SETTINGS:
            raise AttributeError(f"{attr_name!r} cannot be changed; give it to make_vec_env in monitor_kwargs")
        per_env.require_settable(self._envs, attr_name, for_all=indices is None)
        self._masks = None
        if indices is None:
            self._envs.set_attr(attr_name, [value] * self.num_envs if isinstance(value, list | tuple) else value)
            return
        chosen = self._get_indices(indices)
        try:
            values = list(attributes.read_attribute(self._envs, self._batch, attr_name))
        except AttributeError:
            values = [Unset] * self.num_envs
        for env in chosen:
            values[env] = value
        per_env.write_chosen(self._envs, attr_name, values, chosen)

    def env_method(self, method_name: str, *method_args: Any, indices: _Indices = None, **method_kwargs: Any) -> list:
        """Call a method on each of the chosen envs.

        Args:
            method_name: "reset", "render", "get_wrapper_attr", "has_wrapper_attr", "set_wrapper_attr", "action_masks"
                for a task with a mask, or the name of a callable that you stored with `set_attr`.
            *method_args: The method's positional arguments.
            indices: The envs to call it on.
            **method_kwargs: The method's keyword arguments.

        Returns:
            The method's result for each chosen env.

        Raises:
            AttributeError: If a chosen env has no such method.
        """
        chosen = self._get_indices(indices)
        # Each of these touches the whole batch, so calling it env by env would take quadratic time.
        batched: dict[str, Callable[..., list]] = {
            "get_wrapper_attr": lambda name: self.get_attr(name, chosen),
            "has_wrapper_attr": lambda name: self._has_each(name, chosen),
            "set_wrapper_attr": lambda name, value, *, force=True: self._set_each(name, value, chosen, force),
        }
        if self._batch.fields.action_masks:  # sb3-contrib asks for the masks before every step.
            batched["action_masks"] = lambda: self._action_masks(chosen)
        if method_name in batched:
            return batched[method_name](*method_args, **method_kwargs)
        return [method(*method_args, **method_kwargs) for method in self.get_attr(method_name, chosen)]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: _Indices = None) -> list[bool]:
        """Report whether the envs act as if they were inside a Gymnasium wrapper of this class.

        Stable-Baselines3's `evaluate_policy` asks this about `Monitor` before it trusts `info["episode"]`.

        Args:
            wrapper_class: The class to ask about.
            indices: The envs to ask about.

        Returns:
            One bool for each chosen env. It is True for `Monitor`, and for `TimeLimit` if the envs have a step limit.
        """
        emulated = [monitor.Monitor, *([gymnasium.wrappers.TimeLimit] if self._batch.step_limit else [])]
        return [any(issubclass(each, wrapper_class) for each in emulated)] * len(self._get_indices(indices))

    def _has_each(self, name: str, chosen: list[int]) -> list[bool]:
        """Do the work of `has_wrapper_attr` for all the chosen envs at once."""
        if (own := self._batch.user_attributes.get(name)) is not None:
            return [own[env] is not Unset for env in chosen]
        return [self.has_attr(name)] * len(chosen)

    def _set_each(self, name: str, value: Any, chosen: list[int], force: bool) -> list[bool]:
        """Do the work of `set_wrapper_attr` for all the chosen envs at once, and return which of them were set."""
        is_set = [True] * len(chosen) if force else self._has_each(name, chosen)
        if targets := [env for env, wanted in zip(chosen, is_set, strict=True) if wanted]:
            self.set_attr(name, value, None if len(set(targets)) == self.num_envs and np.isscalar(value) else targets)
        return is_set

    def _get_indices(self, indices: _Indices) -> list[int]:
        if indices is None:
            return list(range(self.num_envs))
        given = indices if isinstance(indices, Iterable) else [indices]
        return [whole_number(env, "an env's index", -self.num_envs, self.num_envs - 1) % self.num_envs for env in given]


class _SingleEnv:
    """A view of one env of the batch, with the Gymnasium methods that `env_method` can call."""

    METHODS = ("reset", "render")

    def __init__(self, owner: VecEnv, index: int) -> None:
        self._owner, self._envs, self._batch, self._index = owner, owner._envs, owner._batch, index

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observations, EnvInfo]:
        owner, own = self._owner, np.array([self._index])
        owner._require_open()
        owner._monitor.require_resettable(self._batch.started)
        seeds = None if seed is None else [seed] * self._envs.num_envs
        options = owner._checked_options(options) | {"reset_mask": owner._mask([self._index])}
        owner._masks = None
        observations, info = self._envs.reset(seed=seeds, options=options)
        return split_observations(observations, own)[0], owner._infos(info, own)[0]

    def action_masks(self) -> np.ndarray:
        return self._owner._action_masks([self._index])[0]

    def render(self) -> object:
        if self._envs.render_mode == "rgb_array":
            return self._envs.render_batch(self._batch.task.definition.frame_size, [self._index])[0]
        frames = self._envs.render()
        return frames and frames[self._index]


def _ordered(observations: Observations) -> Observations:
    """Return dict observations as an `OrderedDict`, which is the type that `DummyVecEnv` returns."""
    return OrderedDict(observations) if isinstance(observations, dict) else observations


def _gymnasium_space(space: gymnasium.Space) -> gymnasium.Space:
    """Return a copy of the space that is made only of Gymnasium's own classes.

    Stable-Baselines3 pickles the spaces into saved models, which must load where widestep is not installed.
    """
    return map_space(_gymnasium_leaf, space, as_space)


def _gymnasium_leaf(space: gymnasium.Space, path: KeyPath) -> gymnasium.Space:
    if isinstance(space, gymnasium.spaces.Box):
        box = gymnasium.spaces.Box(space.low.copy(), space.high.copy(), dtype=space.low.dtype.type)
        box.bounded_below, box.bounded_above = space.bounded_below.copy(), space.bounded_above.copy()
        return box
    return copy.deepcopy(space)
