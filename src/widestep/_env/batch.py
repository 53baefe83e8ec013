"""A batch of envs: a task, the engine that steps it, and their parameters, spaces and seeds."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from widestep._base.backends import choose_backend, load_native
from widestep._base.inputs import boolean, env_mask, whole_number
from widestep._base.memory import require_memory
from widestep._base.threads import choose_threads
from widestep._env import seeding
from widestep._env.action_rules import ActionRules
from widestep._env.arrays import bytes_per_env, env_arrays
from widestep._env.batched_spaces import VectorSpaces
from widestep._env.step_results import StepResultBuilder
from widestep._native.engine import Engine
from widestep._native.task_table import STATUS_CUT_SHORT, STATUS_ENDED
from widestep._tasks import params
from widestep._tasks.built_in import BuiltInTask
from widestep._tasks.fields import action_bounds, unpacked
from widestep._tasks.registered_task import MAX_STEPS, RegisteredTask
from widestep._tasks.registry import find_task
from widestep._tasks.reset_options import read_options

MAX_ENVS = 2**28
_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED)  # jobs.pxd has the same order.


class Batch:
    """The envs behind a `VectorEnv`, on which snapshots, drawing, simulation, rollouts and shards all work.

    Its arguments are those of `make_vec`. `keywords` holds the task's own keywords and its physics parameters, and
    `first_index` is the index of the first env if this is a shard of a larger batch.

    Hold `lock` around any use of its methods or arrays. Only the engine's step methods take the lock themselves.
    """

    def __init__(
        self,
        id: str | RegisteredTask,
        num_envs: int,
        keywords: Mapping[str, Any],
        *,
        exact: bool = False,
        autoreset_mode: AutoresetMode | str = "NextStep",
        max_episode_steps: int | None = None,
        num_threads: int | None = None,
        backend: str | None = None,
        copy: bool = True,
        episode_stats: bool = False,
        first_index: int = 0,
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
        # With the task's keywords, these are enough for `make_vec` to make the same envs again.
        self.arguments: dict[str, Any] = {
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
        # The parameters in the header of the snapshot that was restored last, and the settings that they became.
        self.last_restored: tuple[Any, params.Settings] = None, {}
        self.user_attributes: dict[str, list[Any]] = {}

        settings = params.changed(self.task, params.default_settings(self.task), self.first_params, self.count)
        self.spaces = VectorSpaces(*self.task.spaces(*params.extremes(settings)), self.count)
        self.fields = self.task.fields(self.exact)
        self.action_rules = ActionRules(self.task, self.spaces.single_action_space)
        self.reporter = StepResultBuilder(self.fields)
        self.env_arrays = env_arrays(self.fields, self.exact, self.episode_stats)
        self._default_options, _ = read_options(self.task, None, self.count)
        self.lock = self.engine = self._new_engine()
        self.arrays = self.engine.arrays
        self.use_settings(settings)

    def _new_engine(self) -> Engine:
        require_memory(self.count * bytes_per_env(self.fields, self.env_arrays), f"{self.count} envs of {self.task.id}")
        return Engine(
            self.action_rules,
            self.task.table(self.backend, self.exact),
            load_native("kernels", self.backend).TABLE_ADDRESS,
            self.count,
            arrays=self.env_arrays,
            first_index=self.first_index,
            threads=choose_threads(self.arguments["num_threads"]),
            step_limit=self.step_limit,
            action_bounds=action_bounds(self.spaces.single_action_space),
            whole_actions=self.action_rules.integer_actions,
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
        """Return an (N,) mask of the envs that await a reset."""
        return self.arrays["status"] & STATUS_ENDED != 0

    def use_settings(self, settings: params.Settings) -> None:
        """Put new settings of the parameters in force, and widen the spaces to fit."""
        try:
            self._install(settings)
        except KeyboardInterrupt:  # The engine and the spaces must match `self.settings`, whether old or new.
            self._install(getattr(self, "settings", settings))
            raise

    def _install(self, settings: params.Settings) -> None:
        # These are the spaces of one env. Those in `self.spaces` are the ones that users see, and may assign.
        self.observation_space, self.action_space = self.task.spaces(*params.extremes(settings))
        self.settings = params.install(self.task, settings, self.engine)
        self.spaces.update_bounds(self.observation_space, self.action_space)

    def set_params(self, changes: Mapping[str, Any]) -> None:
        self.use_settings(params.changed(self.task, self.settings, changes, self.count))

    def param_extremes(self) -> dict[str, tuple[float, float]]:
        """Return the lowest and highest value that each parameter has had or can be drawn. They decide the spaces."""
        return {name: (setting.lowest, setting.highest) for name, setting in self.settings.items()}

    def set_param_extremes(self, extremes: Mapping[str, tuple[float, float]]) -> None:
        self.use_settings(
            {
                name: replace(self.settings[name], lowest=lowest, highest=highest)
                for name, (lowest, highest) in extremes.items()
            }
        )

    def ensure_seeded(self) -> None:
        """Before the first reset, give the envs random streams and parameters, without letting them step."""
        if not self.seeded:
            seeding.seed_envs(self.arrays, seeding.fresh_seed(), None, self.first_index)
            self.engine.observe(self._default_options)
            if rest_state := self.task.definition.rest_state:
                self.arrays["state"].T[:] = rest_state
            self.engine.started, self.seeded = False, True

    def undone_on_error(self, mask: np.ndarray | None = None) -> contextlib.AbstractContextManager[None]:
        """Return a context that puts the envs of the mask, or all, back as they were if a user's `observe` raises."""
        if isinstance(self.task, BuiltInTask) or not self.started:
            return contextlib.nullcontext()
        return self._rollback(mask)

    @contextlib.contextmanager
    def _rollback(self, mask: np.ndarray | None, may_reset: bool = True) -> Iterator[None]:
        settings, last_seed = self.settings, self.last_seed
        chosen = slice(None) if mask is None else np.flatnonzero(mask)
        # Each of these views has the envs on its first axis.
        live = [self.arrays[each.name].T if each.field.in_rows else self.arrays[each.name] for each in self.env_arrays]
        live += [setting.value for setting in settings.values() if isinstance(setting.value, np.ndarray)]
        saved = [array[chosen].copy("K") for array in live]
        try:
            yield
        except Exception as error:
            # A task whose own `reset` has failed needs another, which must draw new numbers if it is to succeed.
            if may_reset and getattr(error, "failed_role", None) == "reset":
                raise
            for array, values in zip(live, saved, strict=True):
                array[chosen] = values
            if self.settings is not settings:
                self.use_settings(settings)
            self.engine.started, self.seeded, self.last_seed = True, True, last_seed
            raise

    def reset(self, seeds: seeding.Seeds, options: Mapping[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the envs with seeds that have been checked, and return observations and info."""
        values, mask = read_options(self.task, options, self.count)
        if mask is not None and not mask.all():
            self.require_started()
        if not self.seeded and (seeds is None or (isinstance(seeds, list) and None in seeds)):
            seeding.seed_envs(self.arrays, seeding.fresh_seed(), None, self.first_index)
        with self.undone_on_error(mask):
            if seeds is not None:
                seeding.seed_envs(self.arrays, seeds, mask, self.first_index)
                self.last_seed = seeds
            self.seeded = True
            return self.reporter.reset(*self.engine.observe(values, mask), mask)

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """Return observations and info of the envs as they are, in the form that a reset gives."""
        return self.reporter.reset(*self.engine.observe())

    def get_state(self) -> np.ndarray:
        self.require_started()
        return self.arrays["state"].T.copy().reshape(self.count, *self.fields.state.shape)

    def checked_state(self, state: ArrayLike) -> np.ndarray:
        """Return a user's state as the kernels read it, with an entry for each env or one for all."""
        return self.task.checked_state(state, self.fields.state, self.count)

    def set_state(self, state: ArrayLike, mask: ArrayLike | None) -> Any:
        """Set the visible state of the masked envs or of all, renew their carried state, and return observations."""
        self.require_started()
        shape = self.count, *self.fields.state.shape
        rows = np.broadcast_to(self.checked_state(state), shape).reshape(self.count, -1)
        mask = None if mask is None else env_mask(mask, "mask", self.count)
        chosen = slice(None) if mask is None else mask
        # Deriving the carried state can overflow, and only then is the new state known to be bad.
        with self._rollback(mask, may_reset=False) if self.fields.carried else self.undone_on_error(mask):
            self.arrays["state"][:, chosen] = rows[chosen].T
            self.arrays["status"][chosen] &= ~np.uint8(STATUS_ENDED)
            return unpacked(self.engine.observe(mask=mask, renews=True)[0])

    def cut_episodes_short(self) -> None:
        """Truncate every running episode on its next step."""
        status = self.arrays["status"]
        status[status == 0] = STATUS_CUT_SHORT


@functools.singledispatch
def batch_of(envs: object) -> Batch | None:
    """Return the batch behind an unwrapped env of ours, or None. Sharded envs have a local one that never steps."""
    return None


@functools.singledispatch
def cut_episodes_short(envs: object) -> None:
    """Truncate every running episode of an unwrapped env of ours on its next step."""
    batch = batch_of(envs)
    assert batch is not None
    with batch.lock:
        batch.cut_episodes_short()


def shared_space(name: str) -> Any:
    """Return a property for one of an env's spaces. The batch keeps those, since they widen as parameters change."""

    def spaces(envs: Any) -> Any:
        batch = batch_of(envs)
        return batch and batch.spaces

    return property(
        lambda envs: getattr(spaces(envs), name),
        lambda envs, space: setattr(spaces(envs), name, space),
        doc=f"Gymnasium's `{name}`. Its bounds widen when a change of parameters needs it.",
    )


def _checked_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        choices = ", ".join(repr(each.value) for each in _MODES)
        raise ValueError(f"autoreset_mode is {mode!r}, but must be an AutoresetMode or one of {choices}") from None


def _checked_limit(limit: int | None, default: int | None) -> int | None:
    if limit is None:
        return default
    steps = whole_number(limit, "max_episode_steps", -1, MAX_STEPS)
    if steps == 0:
        raise ValueError("max_episode_steps is 0, but must be 1 or more, or -1 for no limit")
    return None if steps == -1 else steps
