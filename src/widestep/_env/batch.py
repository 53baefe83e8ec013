"""A batch of envs: a task, the engine that steps it, and their parameters, spaces and seeds."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from widestep._base.backends import choose_backend, load_native
from widestep._base.inputs import boolean, env_mask, whole_number
from widestep._base.memory import require_memory
from widestep._base.threads import choose_threads
from widestep._env import seeding
from widestep._env.actions import ActionRules
from widestep._env.arrays import bytes_an_env, per_env_arrays
from widestep._env.batched_spaces import Spaces
from widestep._env.reporting import Reporter
from widestep._native.engine import STATUS_CUT_SHORT, STATUS_ENDED, Engine
from widestep._tasks import params
from widestep._tasks.fields import action_bounds, unpacked
from widestep._tasks.registry import MAX_STEPS, RegisteredTask, find_task
from widestep._tasks.reset_options import read_options

MAX_ENVS = 2**28
_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED)  # in the order of jobs.pxd


class Batch:
    """What snapshots, drawing, simulation, rollouts and shards work on. Its arguments are those of `make_vec`.

    Hold `lock` around any use of its methods or arrays. Only the engine's `step` and its kin take the lock themselves.
    """

    def __init__(
        self,
        id: str | RegisteredTask,
        num_envs: int,
        keywords: Mapping[str, Any],  # the task's own, and its physics parameters
        *,
        exact: bool = False,
        autoreset_mode: AutoresetMode | str = "NextStep",
        max_episode_steps: int | None = None,
        num_threads: int | None = None,
        backend: str | None = None,
        copy: bool = True,
        episode_stats: bool = False,
        first_index: int = 0,  # of a shard within a larger batch
    ) -> None:
        self.registered_task = find_task(id)
        self.count = whole_number(num_envs, "num_envs", 1, MAX_ENVS)
        self.first_index = whole_number(first_index, "_first_index", 0, MAX_ENVS)
        self.exact = boolean(exact, "exact")
        self.autoreset_mode = _checked_mode(autoreset_mode)
        self.task, self.first_params = self.registered_task.configured(keywords)
        self.step_limit = _checked_limit(max_episode_steps, self.task.max_episode_steps)
        self.backend = choose_backend(backend)
        self.episode_stats = boolean(episode_stats, "episode_stats")
        self.arguments: dict[str, Any] = {  # with the task's keywords, enough for `make_vec` to make these envs again
            "id": self.task.id,
            "num_envs": self.count,
            "exact": self.exact,
            "autoreset_mode": self.autoreset_mode.value,
            "max_episode_steps": self.step_limit or -1,
            "num_threads": num_threads,
            "backend": backend,
            "copy": boolean(copy, "copy"),
            "episode_stats": self.episode_stats,
        }
        self.seeded = False
        self.last_seed: seeding.Seeds = None
        self.last_restored: tuple[Any, params.Settings] = None, {}  # a snapshot's parameters, and what they became
        self.user_attributes: dict[str, list[Any]] = {}

        settings = params.changed(self.task, params.default_settings(self.task), self.first_params, self.count)
        self.spaces = Spaces(*self.task.spaces(*params.extremes(settings)), self.count)
        self.fields = self.task.fields(self.exact)
        self.action_rules = ActionRules(self.task, self.spaces.single_action_space)
        self.reporter = Reporter(self.fields)
        self.per_env = per_env_arrays(self.fields, self.exact, self.episode_stats)
        self._default_options, _ = read_options(self.task, None, self.count)
        self.lock = self.engine = self._new_engine()
        self.arrays = self.engine.arrays
        self.use_settings(settings)

    def _new_engine(self) -> Engine:
        require_memory(self.count * bytes_an_env(self.fields, self.per_env), f"{self.count} envs of {self.task.id}")
        return Engine(
            self.action_rules,
            self.task.table_address(self.backend, self.exact),
            load_native("kernels", self.backend).TABLE_ADDRESS,
            self.count,
            fields=self.fields,
            arrays=self.per_env,
            first_index=self.first_index,
            threads=choose_threads(self.arguments["num_threads"]),
            step_limit=self.step_limit,
            action_bounds=action_bounds(self.spaces.single_action_space),
            whole_actions=self.action_rules.whole,
            reset_options=self._default_options,
            mode=_MODES.index(self.autoreset_mode),
            copy=self.arguments["copy"],
            quick=self.task.quick,
            reporter=self.reporter if self.reporter.is_needed else None,
        )

    @property
    def started(self) -> bool:
        """Whether the envs have been reset, and no call that moves them has been cut off since."""
        return self.engine.started

    def require_started(self) -> None:
        self.engine.require_started()

    def ended(self) -> np.ndarray:
        """Which envs await a reset."""
        return self.arrays["status"] & STATUS_ENDED != 0

    def use_settings(self, settings: params.Settings) -> None:
        try:
            self._install(settings)
        except KeyboardInterrupt:  # the engine and the spaces must follow the settings on record, old or new
            self._install(getattr(self, "settings", settings))
            raise

    def _install(self, settings: params.Settings) -> None:
        self.observation_space, self.action_space = self.task.spaces(*params.extremes(settings))  # of one env
        self.settings = params.install(self.task, settings, self.engine)
        self.spaces.follow(self.observation_space, self.action_space)

    def set_params(self, changes: Mapping[str, Any]) -> None:
        self.use_settings(params.changed(self.task, self.settings, changes, self.count))

    def param_extremes(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest value that each parameter has had or can be drawn, which decide the spaces."""
        return {name: (setting.least, setting.most) for name, setting in self.settings.items()}

    def set_param_extremes(self, extremes: Mapping[str, tuple[float, float]]) -> None:
        self.use_settings(
            {name: replace(self.settings[name], least=least, most=most) for name, (least, most) in extremes.items()}
        )

    def ensure_seeded(self) -> None:
        """Before the first reset, give the envs streams and parameters without letting them step."""
        if not self.seeded:
            seeding.seed_envs(self.arrays, seeding.fresh_seed(), None, self.first_index)
            self.engine.observe(self._default_options)
            self.engine.started, self.seeded = False, True

    def reset(self, seeds: seeding.Seeds, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """`seeds` are checked ones. Return observations and info."""
        values, mask = read_options(self.task, options, self.count)
        if mask is not None and not mask.all():
            self.require_started()
        if not self.seeded and (seeds is None or (isinstance(seeds, list) and None in seeds)):
            seeding.seed_envs(self.arrays, seeding.fresh_seed(), None, self.first_index)
        if seeds is not None:
            seeding.seed_envs(self.arrays, seeds, mask, self.first_index)
            self.last_seed = seeds
        self.seeded = True
        return self.reporter.reset(*self.engine.observe(values, mask), mask)

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """Observations and info as a reset would give them, of the envs as they are."""
        return self.reporter.reset(*self.engine.observe())

    def get_state(self) -> np.ndarray:
        self.require_started()
        visible = self.fields.visible_state
        return self.arrays["state"][: visible.size].T.copy().reshape(self.count, *visible.shape)

    def checked_state(self, state: Any) -> np.ndarray:
        """A state for each env, or one for all, as the kernels read it."""
        return self.task.checked_state(state, self.fields.visible_state, self.count)

    def set_state(self, state: Any, mask: Any) -> Any:
        """Return observations."""
        self.require_started()
        visible = self.fields.visible_state
        rows = np.broadcast_to(self.checked_state(state), (self.count, *visible.shape)).reshape(self.count, -1)
        mask = None if mask is None else env_mask(mask, "mask", self.count)
        chosen = slice(None) if mask is None else mask
        # Working out the hidden rows can overflow, and only then is the state known to be bad.
        before = {name: self.arrays[name].copy() for name in ("state", "status") if self.fields.hidden_rows}
        self.arrays["state"][: visible.size, chosen] = rows[chosen].T
        self.arrays["status"][chosen] &= ~np.uint8(STATUS_ENDED)
        try:
            return unpacked(self.engine.observe(mask=mask, completes=True)[0])
        except FloatingPointError:
            for name, array in before.items():
                self.arrays[name][...], self.engine.started = array, True
            raise

    def cut_episodes_short(self) -> None:
        """Truncate every running episode on its next step."""
        status = self.arrays["status"]
        status[status == 0] = STATUS_CUT_SHORT


@functools.singledispatch
def batch_of(envs: Any) -> Batch | None:
    """The batch behind an unwrapped env of ours, or None. For sharded envs it is their model, which never steps."""
    return None


@functools.singledispatch
def cut_episodes_short(envs: Any) -> None:
    """Truncate every running episode of an unwrapped env of ours on its next step."""
    batch = batch_of(envs)
    assert batch is not None
    with batch.lock:
        batch.cut_episodes_short()


def shared_space(name: str) -> Any:
    """A property for an env of ours, whose space of this name lives in its batch, where parameters move it."""

    def spaces(envs: Any) -> Any:
        batch = batch_of(envs)
        return batch and batch.spaces

    return property(lambda envs: getattr(spaces(envs), name), lambda envs, space: setattr(spaces(envs), name, space))


def _checked_mode(mode: Any) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        choices = ", ".join(repr(each.value) for each in _MODES)
        raise ValueError(f"autoreset_mode is {mode!r}, but must be an AutoresetMode or one of {choices}") from None


def _checked_limit(limit: Any, default: int | None) -> int | None:
    if limit is None:
        return default
    steps = whole_number(limit, "max_episode_steps", -1, MAX_STEPS)
    if steps == 0:
        raise ValueError("max_episode_steps is 0, but must be 1 or more, or -1 for no limit")
    return None if steps == -1 else steps
