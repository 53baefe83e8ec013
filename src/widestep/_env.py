"""The Gymnasium vector env: a thin layer over the compiled engine."""

import multiprocessing
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode

from widestep import _attributes, _params, _pickling, _render, _seeding, _simulate
from widestep._actions import ActionRules
from widestep._backends import choose_backend, load_native
from widestep._inputs import boolean, env_mask, finite_array, seconds, whole_number
from widestep._memory import require_memory
from widestep._native.engine import STATUS_CUT_SHORT, STATUS_ENDED, Engine
from widestep._registry import NAMESPACE, find_task
from widestep._reset_options import read_options
from widestep._snapshot import Snapshot, restore_snapshot, take_snapshot
from widestep._spaces import batched
from widestep._threads import choose_threads

MOST_ENVS = 2**28
MOST_STEPS = 2**31 - 1
_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED)  # in the order of jobs.pxd

StepResult = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class StepTimeout(multiprocessing.TimeoutError, TimeoutError):
    """Caught both as what `AsyncVectorEnv` raises and as the built-in."""


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` copies of one task, stepped in one call. Make one with `make_vec`, which has the same arguments."""

    _engine: Engine
    _step_limit: int | None

    def __init__(
        self,
        id: str,
        num_envs: int = 1,
        *,
        exact: bool = False,
        autoreset_mode: AutoresetMode | str = "NextStep",
        max_episode_steps: int | None = None,
        num_threads: int | None = None,
        backend: str | None = None,
        copy: bool = True,
        episode_stats: bool = False,
        render_mode: str | None = None,
        params: Mapping[str, Any] | None = None,
        _first_index: int = 0,  # of a shard within a larger batch
        **shorthand: Any,
    ) -> None:
        self._task = task = find_task(id)
        self.num_envs = whole_number(num_envs, "num_envs", 1, MOST_ENVS)
        self._first_index = whole_number(_first_index, "_first_index", 0, MOST_ENVS)
        self._exact = boolean(exact, "exact")
        self._autoreset_mode = _checked_mode(autoreset_mode)
        self._step_limit = _checked_limit(max_episode_steps, task.max_episode_steps)
        self._backend = choose_backend(backend)
        self.render_mode = _render.checked_mode(task, render_mode)
        if not isinstance(params, Mapping | None):
            raise TypeError(f"params must be a dict of parameters by name, not {params!r}")
        shorthand.pop("disable_env_checker", None)  # gymnasium.make_vec passes it on
        changes = {**(params or {}), **shorthand}
        settings = _params.changed(task, _params.default_settings(task), changes, self.num_envs)

        self._arguments: dict[str, Any] = {
            "id": task.id,
            "num_envs": self.num_envs,
            "exact": self._exact,
            "autoreset_mode": self._autoreset_mode.value,
            "max_episode_steps": self._step_limit or -1,
            "num_threads": num_threads,
            "backend": backend,
            "copy": boolean(copy, "copy"),
            "episode_stats": boolean(episode_stats, "episode_stats"),
            "render_mode": render_mode,
            "_first_index": self._first_index,
        }
        self._engine = self._new_engine(settings)
        self._use_settings(settings)
        self._seeded = False
        self._last_seed: _seeding.Seeds = None
        self._user_attributes: dict[str, list[Any]] = {}
        self.metadata = {
            "autoreset_mode": self._autoreset_mode,
            "render_modes": list(_render.MODES) if task.draws else [],
            "render_fps": task.definition.fps,
        }
        self.spec = replace(
            gymnasium.spec(f"{NAMESPACE}/{task.id}"),
            max_episode_steps=self._step_limit,
            kwargs={name: value for name, value in self._arguments.items() if name[0] != "_"} | {"params": changes},
        )

    def _new_engine(self, settings: _params.Settings) -> Engine:
        task, arguments = self._task, self._arguments
        observation_space, action_space = task.spaces(*_params.extremes(settings))
        action_bounds = _action_bounds(action_space)
        floats = len(task.definition.state) * (1 + self._exact) + observation_space.shape[0] + action_bounds.shape[1]
        require_memory(self.num_envs * (4 * floats + 27 + 36 * self._exact), f"{self.num_envs} envs of {task.id}")
        self._action_rules = ActionRules(task, action_space)
        self._default_options, _ = read_options(task, None, self.num_envs)
        return Engine(
            self._action_rules,
            task.table_address(self._backend, self._exact),
            load_native("kernels", self._backend).TABLE_ADDRESS,
            self.num_envs,
            first_index=self._first_index,
            threads=choose_threads(arguments["num_threads"]),
            step_limit=self._step_limit,
            episode_stats=arguments["episode_stats"],
            action_bounds=action_bounds,
            discrete=isinstance(action_space, Discrete),
            reset_options=self._default_options,
            mode=_MODES.index(self._autoreset_mode),
            copy=arguments["copy"],
            quick=task.quick,
        )

    def _use_settings(self, settings: _params.Settings) -> None:
        spaces = self._task.spaces(*_params.extremes(settings))
        self._settings = _params.install(self._task, settings, self._engine)
        self._engine.action_bounds[...] = _action_bounds(spaces[1])
        for name, space in zip(("observation_space", "action_space"), spaces, strict=True):
            old = getattr(self, f"single_{name}", None)
            if old is not None and (isinstance(space, Discrete) or _same_bounds(old, space)):
                continue
            for attribute, new in ((f"single_{name}", space), (name, batched(space, self.num_envs))):
                if old is not None:
                    new._np_random = getattr(self, attribute)._np_random
                setattr(self, attribute, new)

    def _ensure_seeded(self) -> None:
        """Before the first reset, give the envs streams and parameters without letting them step."""
        if not self._seeded:
            _seeding.seed_envs(self._engine, _seeding.fresh_seed(), None, self._first_index)
            self._engine.reset(self._default_options, None)
            self._engine.started, self._seeded = False, True

    @property
    def backend(self) -> str:
        """The instruction set in use: "avx512", "avx2" or "baseline"."""
        return self._backend

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._autoreset_mode

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes, in all envs or in those of `options["reset_mask"]`.

        `seed` is an int, or a list with an int or None for each env. Options hold for this call only.
        """
        with self._engine:
            seeds = _seeding.checked_seeds(seed, self.num_envs)
            values, mask = read_options(self._task, options, self.num_envs)
            if mask is not None and not mask.all():
                self._engine.require_started()
            if not self._seeded and (seeds is None or (isinstance(seeds, list) and None in seeds)):
                _seeding.seed_envs(self._engine, _seeding.fresh_seed(), None, self._first_index)
            if seeds is not None:
                _seeding.seed_envs(self._engine, seeds, mask, self._first_index)
                self._last_seed = seeds
            if isinstance(seeds, int):
                super().reset(seed=seeds)
            self._seeded = True
            return self._engine.reset(values, mask), {}

    def step(self, actions: Any) -> StepResult:
        """Step every env, and return (observations, rewards, terminated, truncated, info).

        `actions` is (N,) or (N, action_dim), in any numeric form. If one is bad, no env moves.
        """
        return self._engine.step(actions)

    def step_async(self, actions: Any) -> None:
        """Check and copy the actions, and start the step on another thread."""
        self._engine.step_async(actions)

    def step_wait(self, timeout: float | None = None) -> StepResult:
        """The result of `step_async`. After a timeout the step is still pending, and can be waited for again."""
        result = self._engine.step_wait(seconds(timeout))
        if result is None:
            raise StepTimeout(f"the step is still running after {timeout} seconds")
        return result

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:  # type: ignore[override]
        """Refuse all further calls. A pending step is abandoned after `timeout` seconds, or at once by `terminate`."""
        wait = 0.0 if terminate else seconds(timeout)
        if hasattr(self, "_engine"):  # older Gymnasiums close from __del__, also when __init__ has failed
            self._engine.close(wait)
        self.closed = True

    def get_state(self) -> np.ndarray:
        """A copy of the physical state, (N, state_dim), in the order of Gymnasium's `state`."""
        with self._engine:
            self._engine.require_started()
            return self._engine.state[:, : self.num_envs].T.copy()

    def set_state(self, state: Any, mask: Any = None) -> np.ndarray:
        """Set the state of all envs or the masked ones, from (N, state_dim) or (state_dim,). Return observations.

        It cancels a pending autoreset, and keeps step counts.
        """
        with self._engine:
            self._engine.require_started()
            rows = np.broadcast_to(self._checked_state(state), (self.num_envs, len(self._engine.state)))
            chosen = slice(None) if mask is None else env_mask(mask, "mask", self.num_envs)
            self._engine.state[:, : self.num_envs][:, chosen] = rows[chosen].T
            self._engine.status[: self.num_envs][chosen] &= ~np.uint8(STATUS_ENDED)
            return self._engine.reset(None, None)

    def _checked_state(self, state: Any) -> np.ndarray:
        size = len(self._engine.state)
        return finite_array(
            state, "state", self._engine.state.dtype, shapes=[(self.num_envs, size), (size,)], copy=False
        )

    @property
    def params(self) -> Mapping[str, np.ndarray]:
        """The physics parameters in force, as read-only (N,) copies by name."""
        with self._engine:
            if any(setting.sampler for setting in self._settings.values()):
                self._ensure_seeded()
            dtype = self._engine.state.dtype
            return MappingProxyType(_params.values_in_force(self._task, self._settings, self.num_envs, dtype))

    def set_params(self, /, **params: Any) -> None:
        """Change physics parameters: numbers and (N,) arrays at once, samplers from each env's next reset."""
        with self._engine:
            self._use_settings(_params.changed(self._task, self._settings, params, self.num_envs))

    def _cut_episodes_short(self) -> None:
        """Truncate every running episode on its next step."""
        with self._engine:
            status = self._engine.status[: self.num_envs]
            status[status == 0] = STATUS_CUT_SHORT

    def snapshot(self) -> Snapshot:
        """Everything that decides how the envs go on, random streams and parameters included."""
        with self._engine:
            return take_snapshot(self)

    def restore(self, snapshot: Snapshot) -> np.ndarray:
        """Go back to a snapshot of envs made with the same task, size and modes. Return observations."""
        with self._engine:
            restore_snapshot(self, snapshot)
            return self._engine.reset(None, None)

    def __getstate__(self) -> dict[str, Any]:
        return _pickling.pickled_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickling.unpickle_into(self, state, VectorEnv.__init__)  # a subclass's may take other arguments

    def simulate(
        self,
        actions: Any,
        *,
        state: Any = None,
        stride: int = 1,
        record: Iterable[str] = (),
        size: tuple[int, int] = (84, 84),
        out: _simulate.Simulation | None = None,
    ) -> _simulate.Simulation:
        """Run (T, N) or (T, N, action_dim) action sequences to their ends, on a copy of the envs, with no autoreset.

        They start from the envs' state, or at step 0 from `state`. `record` is any of "observations", "rewards",
        "objects" and "images" (of `size`), kept every `stride` steps. `out` is an earlier result to refill.
        """
        with self._engine:
            return _simulate.simulate(self, actions, state, stride, record, size, out)

    def render(self) -> tuple[Any, ...] | None:
        """A frame for each env: pixels for "rgb_array", text for "ansi"."""
        return _render.frames(self)

    def render_batch(
        self, size: tuple[int, int] = (84, 84), env_ids: Any = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw all envs, or those of `env_ids`, into one (n, height, width, 3) uint8 array, in any render mode."""
        with self._engine:
            return _render.draw(self, size, env_ids, out)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each env, as `SyncVectorEnv` would find it."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute from a list with a value for each env, or from one value for all."""
        _attributes.write_attribute(self, _checked_name(name), values)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Like `get_attr`, but what is callable is called with the arguments."""
        found = _attributes.read_attribute(self, _checked_name(name))
        return tuple(value(*args, **kwargs) if callable(value) else value for value in found)


def make_vec(
    id: str,
    num_envs: int = 1,
    *,
    exact: bool = False,
    autoreset_mode: AutoresetMode | str = "NextStep",
    max_episode_steps: int | None = None,
    num_threads: int | None = None,
    backend: str | None = None,
    copy: bool = True,
    episode_stats: bool = False,
    render_mode: str | None = None,
    params: Mapping[str, Any] | None = None,
    **shorthand: Any,
) -> VectorEnv:
    """Make `num_envs` (at most 2**28) copies of a task.

    Args:
        id: One of `task_ids()`.
        num_envs: How many envs.
        exact: Compute in float64, and give the episodes that Gymnasium's `SyncVectorEnv` gives for the seed.
        autoreset_mode: A `gymnasium.vector.AutoresetMode`, or its value.
        max_episode_steps: None for the task's limit, -1 for none.
        num_threads: The most threads to use. None allows every usable core.
        backend: One of `available_backends()`. None takes WIDESTEP_BACKEND, or else the best.
        copy: If False, a step's arrays are overwritten by the next step.
        episode_stats: Fill `info["episode"]` as `RecordEpisodeStatistics` does.
        render_mode: "rgb_array", "ansi" or None.
        params: Physics parameters by name: numbers, (N,) arrays or samplers.
        **shorthand: Physics parameters as bare keywords.
    """
    return VectorEnv(
        id,
        num_envs,
        exact=exact,
        autoreset_mode=autoreset_mode,
        max_episode_steps=max_episode_steps,
        num_threads=num_threads,
        backend=backend,
        copy=copy,
        episode_stats=episode_stats,
        render_mode=render_mode,
        params=params,
        **shorthand,
    )


def _checked_mode(mode: Any) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        choices = ", ".join(repr(each.value) for each in _MODES)
        raise ValueError(f"autoreset_mode is {mode!r}, but must be an AutoresetMode or one of {choices}") from None


def _checked_limit(limit: Any, default: int | None) -> int | None:
    if limit is None:
        return default
    steps = whole_number(limit, "max_episode_steps", -1, MOST_STEPS)
    if steps == 0:
        raise ValueError("max_episode_steps is 0, but must be 1 or more, or -1 for no limit")
    return None if steps == -1 else steps


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"an attribute's name must be a string, not {name!r}")
    return name


def _action_bounds(space: Any) -> np.ndarray:
    ends = ([space.start], [space.start + space.n - 1]) if isinstance(space, Discrete) else (space.low, space.high)
    return np.array(ends, np.float32)


def _same_bounds(one: Any, other: Any) -> bool:
    return np.array_equal(one.low, other.low) and np.array_equal(one.high, other.high)  # Box's == has a tolerance
