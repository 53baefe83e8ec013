"""The Gymnasium vector env: a thin face over a batch."""

import multiprocessing
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from widestep._base.inputs import seconds
from widestep._env import attributes, drawing, pickling
from widestep._env.batch import Batch, batch_of, shared_space
from widestep._env.reporting import StepResult
from widestep._env.seeding import checked_seeds
from widestep._env.simulate import Simulation, simulate
from widestep._env.snapshot import Snapshot, restore_snapshot, take_snapshot
from widestep._tasks.params import values_in_force
from widestep._tasks.registry import NAMESPACE

_REBUILT = {  # the attributes that a pickle's other entries stand for
    *("num_envs", "metadata", "render_mode", "spec", "closed"),
    *("_batch", "_engine", "_np_random", "_np_random_seed"),
}


class StepTimeout(multiprocessing.TimeoutError, TimeoutError):
    """Caught both as what `AsyncVectorEnv` raises and as the built-in."""


class VectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` copies of one task, stepped in one call. Make one with `make_vec`, which has the same arguments."""

    observation_space = shared_space("observation_space")
    action_space = shared_space("action_space")
    single_observation_space = shared_space("single_observation_space")
    single_action_space = shared_space("single_action_space")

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
        if not isinstance(params, Mapping | None):
            raise TypeError(f"params must be a dict of parameters by name, not {params!r}")
        shorthand.pop("disable_env_checker", None)  # gymnasium.make_vec passes it on
        self._batch = batch = Batch(
            id,
            num_envs,
            {**(params or {}), **shorthand},
            exact=exact,
            autoreset_mode=autoreset_mode,
            max_episode_steps=max_episode_steps,
            num_threads=num_threads,
            backend=backend,
            copy=copy,
            episode_stats=episode_stats,
            first_index=_first_index,
        )
        self._engine, self.num_envs = batch.engine, batch.count
        self.render_mode = drawing.checked_mode(batch.task, render_mode)
        self.metadata = {
            "autoreset_mode": batch.autoreset_mode,
            "render_modes": list(drawing.MODES) if batch.task.draws else [],
            "render_fps": batch.task.definition.fps,
        }
        spec = gymnasium.registry.get(f"{NAMESPACE}/{batch.task.id}")
        keywords = batch.arguments | {"render_mode": render_mode, "params": batch.first_params | batch.task.keywords}
        self.spec = spec and replace(spec, max_episode_steps=batch.step_limit, kwargs=keywords)

    @property
    def backend(self) -> str:
        """The instruction set in use: "avx512", "avx2" or "baseline"."""
        return self._batch.backend

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._batch.autoreset_mode

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, in all envs or in those of `options["reset_mask"]`.

        `seed` is an int, or a list with an int or None for each env. Options hold for this call only.
        """
        with self._batch.lock:
            seeds = checked_seeds(seed, self.num_envs)
            result = self._batch.reset(seeds, options)
            if isinstance(seeds, int):
                super().reset(seed=seeds)
            return result

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """As in `AsyncVectorEnv`. The reset itself is done at once."""
        self._engine.defer("reset", self.reset(seed=seed, options=options))

    def reset_wait(self, timeout: float | None = None) -> tuple[Any, dict[str, Any]]:
        """The result of `reset_async`."""
        seconds(timeout)
        return self._engine.deferred_result("reset")

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        """Step every env, and return (observations, rewards, terminated, truncated, info).

        `actions` is (N,) or (N, action_dim), in any numeric form. If one is bad, no env moves. With `env_ids`, only
        those envs move, and the actions and the results have a row for each, in that order.
        """
        return self._engine.step(actions, env_ids)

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
        with self._batch.lock:
            return self._batch.get_state()

    def set_state(self, state: Any, mask: Any = None) -> Any:
        """Set the state of all envs or the masked ones, from (N, state_dim) or (state_dim,). Return observations.

        It cancels a pending autoreset, and keeps step counts.
        """
        with self._batch.lock:
            return self._batch.set_state(state, mask)

    @property
    def params(self) -> Mapping[str, np.ndarray]:
        """The physics parameters in force, as read-only (N,) copies by name."""
        batch = self._batch
        with batch.lock:
            if any(setting.sampler for setting in batch.settings.values()):
                batch.ensure_seeded()
            return MappingProxyType(
                values_in_force(batch.task, batch.settings, batch.count, batch.fields.rewards.dtype)
            )

    def set_params(self, /, **params: Any) -> None:
        """Change physics parameters: numbers and (N,) arrays at once, samplers from each env's next reset."""
        with self._batch.lock:
            self._batch.set_params(params)

    def snapshot(self) -> Snapshot:
        """Everything that decides how the envs go on, random streams and parameters included."""
        with self._batch.lock:
            return take_snapshot(self._batch)

    def restore(self, snapshot: Snapshot) -> Any:
        """Go back to a snapshot of envs made with the same task, size and modes. Return observations."""
        with self._batch.lock:
            restore_snapshot(self._batch, snapshot)
            return self._batch.observe()[0]

    def __getstate__(self) -> dict[str, Any]:
        with self._batch.lock:
            state = pickling.batch_state(self._batch, self.render_mode)
        return state | {
            "generator": (self._np_random, self._np_random_seed),
            "attributes": {name: value for name, value in vars(self).items() if name not in _REBUILT},
            "spec_kwargs": self.spec.kwargs if self.spec else {},
            "metadata": {key: value for key, value in self.metadata.items() if key != "autoreset_mode"},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        VectorEnv.__init__(self, **pickling.stored_arguments(state))  # a subclass's may take other arguments
        pickling.restore_batch(self._batch, state)
        self._np_random, self._np_random_seed = state["generator"]
        vars(self).update(state.get("attributes", {}))
        self.metadata.update(state["metadata"])
        if self.spec:
            self.spec.kwargs = state["spec_kwargs"]

    def simulate(
        self,
        actions: Any,
        *,
        state: Any = None,
        stride: int = 1,
        record: Iterable[str] = (),
        size: tuple[int, int] = (84, 84),
        out: Simulation | None = None,
    ) -> Simulation:
        """Run (T, N) or (T, N, action_dim) action sequences to their ends, on a copy of the envs, with no autoreset.

        They start from the envs' state, or at step 0 from `state`. `record` is any of "observations", "rewards",
        "objects" and "images" (of `size`), kept every `stride` steps. `out` is an earlier result to refill.
        """
        with self._batch.lock:
            return simulate(self._batch, actions, state, stride, record, size, out)

    def render(self) -> tuple[Any, ...] | None:
        """A frame for each env: pixels for "rgb_array", text for "ansi"."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() needs a render_mode, 'rgb_array' or 'ansi', given to make_vec")
            return None
        with self._batch.lock:
            return drawing.frames(self._batch, self.render_mode)

    def render_batch(
        self, size: tuple[int, int] = (84, 84), env_ids: Any = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw all envs, or those of `env_ids`, into one (n, height, width, 3) uint8 array, in any render mode."""
        with self._batch.lock:
            return drawing.draw(self._batch, size, env_ids, out)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each env, as `SyncVectorEnv` would find it."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute from a list with a value for each env, or from one value for all."""
        attributes.write_attribute(self, self._batch, _checked_name(name), values)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Like `get_attr`, but what is callable is called with the arguments."""
        found = attributes.read_attribute(self, self._batch, _checked_name(name))
        return tuple(value(*args, **kwargs) if callable(value) else value for value in found)

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """As in `AsyncVectorEnv`. The call itself is made at once, and `call_wait` raises any error of it."""
        with self._batch.lock:  # which refuses envs that are closed or have a call pending
            _checked_name(name)
        try:
            outcome: Any = self.call(name, *args, **kwargs)
        except Exception as error:
            outcome = error
        self._engine.defer("call", outcome)

    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        """The result of `call_async`."""
        seconds(timeout)
        if isinstance(outcome := self._engine.deferred_result("call"), Exception):
            raise outcome
        return outcome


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
        exact: Compute in float64, and give the episodes that Gymnasium's `SyncVectorEnv` gives for the seed. The
            MuJoCo tasks have its start states and, within rounding, its steps, but not bit for bit.
        autoreset_mode: A `gymnasium.vector.AutoresetMode`, or its value.
        max_episode_steps: None for the task's limit, -1 for none.
        num_threads: The most threads to use. None allows every usable core.
        backend: One of `available_backends()`. None takes WIDESTEP_BACKEND, or else the best.
        copy: If False, a step's arrays are overwritten by the next step.
        episode_stats: Fill `info["episode"]` as `RecordEpisodeStatistics` does.
        render_mode: "rgb_array", "ansi" or None.
        params: Physics parameters by name: numbers, (N,) arrays or samplers.
        **shorthand: Physics parameters as bare keywords, and the task's own, such as `frame_skip` or a table.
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


def make_from_spec(_task: str | None = None, **keywords: Any) -> VectorEnv:
    """What `gymnasium.make_vec` calls, with the registry's keywords or with those of an env's own `spec`."""
    return make_vec(**dict[str, Any]({"id": _task}, **keywords))


@batch_of.register
def batch_behind(envs: VectorEnv) -> Batch:
    return envs._batch


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"an attribute's name must be a string, not {name!r}")
    return name
