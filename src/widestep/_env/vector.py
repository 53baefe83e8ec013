"""`make_vec` and the Gymnasium vector env that it returns, which locks a `Batch` and forwards each call to it."""

import multiprocessing
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from widestep._base.inputs import seconds
from widestep._env import attributes, drawing, pickling
from widestep._env.batch import Batch, batch_of, shared_space
from widestep._env.numpy_generator import NP_RANDOM, NP_RANDOM_SEED, seed_np_random
from widestep._env.seeding import SeedLike, checked_seeds, seed_from_generator
from widestep._env.simulate import Simulation, simulate
from widestep._env.snapshot import Snapshot, restore_snapshot, take_snapshot
from widestep._env.step_results import Info, Observations, StepResult
from widestep._tasks.params import values_in_force
from widestep._tasks.registry import NAMESPACE

# Unpickling rebuilds these attributes. Any others were added by the user, and are pickled as they are.
_REBUILT_ATTRIBUTES = {
    *("num_envs", "metadata", "render_mode", "spec", "closed"),
    *("_batch", "_engine", "_np_random", "_np_random_seed"),
}


class StepTimeout(multiprocessing.TimeoutError, TimeoutError):
    """The error that `step_wait` raises when it times out.

    It can be caught as the built-in `TimeoutError`, or as the `multiprocessing.TimeoutError` of `AsyncVectorEnv`.
    """


class VectorEnv(gymnasium.vector.VectorEnv):
    """A Gymnasium vector env that steps many copies of one task in a single call of compiled code.

    Create one with `make_vec`. The constructor takes the same arguments, which are described there.

    Besides Gymnasium's `reset` and `step`, it can give each env its own physics (`set_params`), read and write the
    physical state (`get_state`, `set_state`), go back in time (`snapshot`, `restore`), try out action sequences
    (`simulate`) and draw all envs at once (`render_batch`). It can be pickled or deep-copied in mid-episode.

    In the methods' descriptions, N is `num_envs`. A built-in task has C-contiguous float32 observations, and its
    rewards and states are float32, or float64 in exact mode. A user's task has the dtypes that it declares, and may
    have dict observations.

    You may assign `render_mode`, `np_random` (which reseeds the envs) and attributes of your own. Assigning a name that
    would have no effect, such as `num_envs` or a physics parameter, raises an `AttributeError` that says what to call.

    A call that refuses its arguments changes nothing. Besides the errors that each method lists, a call raises
    Gymnasium's `ClosedEnvironmentError` after `close`, its `AlreadyPendingCallError` while an `_async` call has not
    been waited for, and `RuntimeError` while another thread is using these envs.

    Attributes:
        num_envs: The number of envs.
        single_observation_space: The observation space of one env. All four spaces widen when a change of parameters
            needs it.
        single_action_space: The action space of one env.
        observation_space: The space of a batch of N observations.
        action_space: The space of a batch of N actions.
        render_mode: "rgb_array", "ansi" or None.
        metadata: A dict with "autoreset_mode", "render_modes" and "render_fps".
        np_random: Gymnasium's generator. Assigning one reseeds the envs' own random streams from it.
        np_random_seed: The seed of that generator.
        spec: The `EnvSpec` from which `gymnasium.make_vec` can make such envs again.

    Examples:
        >>> import numpy as np
        >>> import widestep
        >>> envs = widestep.make_vec("CartPole-v1", 256)
        >>> observations, info = envs.reset(seed=0)
        >>> for _ in range(100):
        ...     actions = np.where(observations[:, 2] > 0, 1, 0)  # Push toward the side that the pole leans to.
        ...     observations, rewards, terminated, truncated, info = envs.step(actions)
        >>> observations.shape, rewards.shape
        ((256, 4), (256,))
        >>> envs.close()
    """

    observation_space = shared_space("observation_space")
    action_space = shared_space("action_space")
    single_observation_space = shared_space("single_observation_space")
    single_action_space = shared_space("single_action_space")
    np_random, np_random_seed = NP_RANDOM, NP_RANDOM_SEED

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
        _first_index: int = 0,  # A shard of a larger batch passes the index of its first env.
        **shorthand: Any,
    ) -> None:
        if not isinstance(params, Mapping | None):
            raise TypeError(f"params must be a dict of parameters by name, not {params!r}")
        shorthand.pop("disable_env_checker", None)  # `gymnasium.make_vec` passes this on, but it is not a parameter.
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
        vars(self)["num_envs"] = batch.count
        self._engine, self.render_mode = batch.engine, render_mode
        self.metadata = {
            "autoreset_mode": batch.autoreset_mode,
            "render_modes": list(drawing.RENDER_MODES) if batch.task.draws else [],
            "render_fps": batch.task.definition.fps,
        }
        spec = gymnasium.registry.get(f"{NAMESPACE}/{batch.task.id}")
        keywords = batch.arguments | {"render_mode": render_mode, "params": batch.first_params | batch.task.keywords}
        self.spec = spec and replace(spec, max_episode_steps=batch.step_limit, kwargs=keywords)

    def __setattr__(self, name: str, value: Any) -> None:
        # There is no `__getattr__` to match, because having one would slow every call of `step`.
        if batch := getattr(self, "_batch", None):
            if name == "render_mode":
                drawing.checked_render_mode(batch.task, value)
            elif name == "_np_random":
                with batch.lock:
                    batch.ensure_seeded()
                    seed_from_generator(batch.arrays, value, batch.first_index)
            else:
                attributes.check_own_attribute(batch, name, value)
        super().__setattr__(name, value)

    @property
    def backend(self) -> str:
        """The instruction set that the kernels use: "avx512", "avx2" or "baseline"."""
        return self._batch.backend

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """The `gymnasium.vector.AutoresetMode` that decides what happens to an env when its episode ends."""
        return self._batch.autoreset_mode

    def reset(self, *, seed: SeedLike = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        """Start a new episode in every env, or in the envs that `options["reset_mask"]` selects.

        Args:
            seed: A non-negative integer gives each env its own random stream, which depends only on the seed and the
                env's index. A list has an integer or None for each env. None continues the current streams, which on
                the first reset come from the operating system's entropy. Only the envs that are reset are seeded.
            options: A dict that holds for this call only. "reset_mask" is an (N,) bool array of the envs to reset.
                The other keys are the task's reset options, such as CartPole's "low" and "high". An unknown key
                causes a warning.

        Returns:
            A tuple `(observations, info)`. The observations are (N, obs_dim), and include the envs that were not reset.

        Raises:
            TypeError: If a seed is not an integer, `options` is not a dict, or the mask does not hold bools.
            ValueError: If a seed is negative, a list or the mask does not have length N, or an option is invalid.
            ResetNeeded: If the mask leaves out an env that has never been reset.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 3)
            >>> first, info = envs.reset(seed=0)
            >>> second, info = envs.reset(options={"reset_mask": [False, True, False]})
            >>> (first == second).all(axis=1).tolist()
            [True, False, True]
        """
        with self._batch.lock:
            seeds = checked_seeds(seed, self.num_envs)
            result = self._batch.reset(seeds, options)
            if isinstance(seeds, int):
                seed_np_random(self, seeds)
            return result

    def reset_async(self, seed: SeedLike = None, options: dict[str, Any] | None = None) -> None:
        """Reset the envs at once, and keep the result for `reset_wait`.

        This exists for programs written for `AsyncVectorEnv`. Any error of `reset` is raised here.

        Args:
            seed: The seed or seeds, as for `reset`.
            options: The options, as for `reset`.
        """
        self._engine.defer("reset", self.reset(seed=seed, options=options))

    def reset_wait(self, timeout: float | None = None) -> tuple[Observations, Info]:
        """Return the result of `reset_async`.

        Args:
            timeout: A number of seconds, or None. It has no effect, since the reset has already finished.

        Returns:
            The tuple `(observations, info)` that `reset` returns.

        Raises:
            NoAsyncCallError: If no `reset_async` is pending.
        """
        seconds(timeout)
        return self._engine.deferred_result("reset")

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Advance every env by one step, or only the envs in `env_ids`.

        What happens to an env whose episode ends depends on `autoreset_mode`, which `make_vec` describes. All actions
        are checked first, so if one is invalid, no env moves.

        Args:
            actions: An action for each env, with shape (N,) or (N, action_dim). It may be an array of any real dtype,
                a list or a CPU tensor.
            env_ids: The indices of the envs to step, without repeats, or None for all. The actions and all the results
                then have a row for each index, in this order.

        Returns:
            A tuple `(observations, rewards, terminated, truncated, info)`. The observations are (N, obs_dim), the
            rewards are (N,), and the two flags are (N,) bools. `info` is a dict of arrays with a row for each env,
            where the bool array `info["_key"]` says which envs have `info["key"]`. If the envs were made with
            `copy=False`, the next step overwrites these arrays.

        Raises:
            TypeError: If `actions` does not hold real numbers, or `env_ids` is not a list of integers.
            ValueError: If `actions` has the wrong shape, a discrete action is not a valid choice, a continuous action
                is not finite, or an index is repeated or out of range.
            ResetNeeded: If the envs have not been reset, or an episode has ended while autoreset is disabled.
            FloatingPointError: If a built-in task's physics overflows. The envs then need a reset.
            RuntimeError: If a Box2D task has more contacts than it has memory for. The envs then need a reset.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 3)
            >>> observations, info = envs.reset(seed=0)
            >>> observations, rewards, terminated, truncated, info = envs.step([0, 1, 1])
            >>> rewards.tolist(), terminated.tolist()
            ([1.0, 1.0, 1.0], [False, False, False])
            >>> envs.step([1, 0], env_ids=[2, 0])[0].shape
            (2, 4)
            >>> envs.step([0, 5, 1])
            Traceback (most recent call last):
            ValueError: actions[1] is 5, but CartPole-v1 takes 0 or 1
        """
        return self._engine.step(actions, env_ids)

    def step_async(self, actions: ArrayLike) -> None:
        """Start a step on another thread, and return at once. Call `step_wait` for the result.

        The actions are checked and copied first, so the caller may reuse the array. Starting the thread takes tens of
        microseconds, so this pays only for large batches.

        Args:
            actions: An action for each env, as for `step`.

        Raises:
            TypeError: If `actions` does not hold real numbers.
            ValueError: If `actions` has the wrong shape, or an action is invalid.
            ResetNeeded: If the envs have not been reset, or an episode has ended while autoreset is disabled.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 3)
            >>> observations, info = envs.reset(seed=0)
            >>> envs.step_async([0, 1, 1])
            >>> observations, rewards, terminated, truncated, info = envs.step_wait()
            >>> rewards.tolist()
            [1.0, 1.0, 1.0]
        """
        self._engine.step_async(actions)

    def step_wait(self, timeout: float | None = None) -> StepResult:
        """Wait for the step that `step_async` started, and return its result.

        Args:
            timeout: The maximum number of seconds to wait, or None for no limit.

        Returns:
            The tuple `(observations, rewards, terminated, truncated, info)` that `step` returns.

        Raises:
            TimeoutError: If the step is still running after `timeout`. It stays pending, so you can wait again.
            NoAsyncCallError: If no `step_async` is pending.
            FloatingPointError: If a built-in task's physics overflows. The envs then need a reset.
            RuntimeError: If a Box2D task has more contacts than it has memory for. The envs then need a reset.
        """
        result = self._engine.step_wait(seconds(timeout))
        if result is None:
            raise StepTimeout(f"the step is still running after {timeout} seconds")
        return result

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:  # type: ignore[override]
        """Close the envs, so that later calls raise `ClosedEnvironmentError`. Closing them again does nothing.

        Args:
            timeout: The seconds to wait for a pending `step_async` before abandoning it, or None for no limit.
            terminate: If True, abandon a pending step at once.
        """
        wait = 0.0 if terminate else seconds(timeout)
        # Older versions of Gymnasium call this from `__del__`, even if `__init__` has failed.
        if hasattr(self, "_engine"):
            self._engine.close(wait)
        self.closed = True

    def get_state(self) -> np.ndarray:
        """Return a copy of the physical state of every env.

        It leaves out step counts, parameters and random streams. Use `snapshot` to keep those too.

        Returns:
            An (N, state_dim) array. Its columns are those of Gymnasium's `state`, or for a MuJoCo task `qpos` followed
            by `qvel`. A Box2D task has each body's position and velocity. A typed task, whose `state` is a dict, gives
            an (N,) structured array.

        Raises:
            ResetNeeded: If the envs have not been reset.
        """
        with self._batch.lock:
            return self._batch.get_state()

    def set_state(self, state: ArrayLike, mask: ArrayLike | None = None) -> Observations:
        """Set the physical state of every env, or of the envs that `mask` selects.

        These envs keep their step counts. If one was waiting for an autoreset, that reset is cancelled.

        Args:
            state: The states, in the form that `get_state` returns, or one (state_dim,) state for all envs.
            mask: An (N,) bool array of the envs to change, or None for all. The other rows of `state` are not
                applied, but they must still be finite.

        Returns:
            The (N, obs_dim) observations of all envs.

        Raises:
            TypeError: If `state` does not hold real numbers, or `mask` does not hold bools.
            ValueError: If `state` or `mask` has the wrong shape, or `state` is not finite.
            ResetNeeded: If the envs have not been reset.
            FloatingPointError: If the state is so extreme that a MuJoCo task's physics overflows.
            RuntimeError: If a Box2D task would have more contacts in this state than it has memory for.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("Pendulum-v1", 2)
            >>> observations, info = envs.reset(seed=0)
            >>> envs.set_state([0.0, 0.5]).tolist()  # (angle, speed) is observed as (cos, sin, speed).
            [[1.0, 0.0, 0.5], [1.0, 0.0, 0.5]]
            >>> envs.get_state().tolist()
            [[0.0, 0.5], [0.0, 0.5]]
        """
        with self._batch.lock:
            return self._batch.set_state(state, mask)

    @property
    def params(self) -> Mapping[str, np.ndarray]:
        """The current physics parameters, as a read-only mapping from each name to a read-only (N,) array.

        The arrays are copies, so they do not follow later changes. Numbers are float32, or float64 in exact mode. Use
        `set_params` to change a parameter.
        """
        batch = self._batch
        with batch.lock:
            if any(setting.sampler for setting in batch.settings.values()):
                batch.ensure_seeded()
            return MappingProxyType(
                values_in_force(batch.task, batch.settings, batch.count, batch.fields.rewards.dtype)
            )

    def set_params(self, /, **params: Any) -> None:
        """Change physics parameters. `widestep info TASK` lists a task's parameters, with their valid ranges.

        The observation and action spaces widen if the new values need it, and never shrink.

        Args:
            **params: The new value of each parameter to change. One value for all envs, or an (N,) array or list,
                takes effect at once and replaces any sampler. A sampler (`Uniform`, `Normal` or `MultiUniform`) is
                drawn from at every reset of each env, starting with the next.

        Raises:
            TypeError: If a name is not a parameter that can be changed, or a numeric parameter is not given numbers.
            ValueError: If a value is outside the parameter's valid range, or an array does not have shape (N,).

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 3)
            >>> envs.set_params(gravity=9.0, length=[0.25, 0.5, 1.0], force_mag=widestep.Uniform(5, 15))
            >>> envs.params["length"].tolist()
            [0.25, 0.5, 1.0]
        """
        with self._batch.lock:
            self._batch.set_params(params)

    def snapshot(self) -> Snapshot:
        """Return a copy of everything that determines the envs' future, for `restore`.

        It holds the physical state, step counts, pending autoresets, random streams, parameters, samplers and running
        episode statistics.

        Returns:
            A snapshot, which can be restored any number of times, pickled, or written with its `save(path)` method for
            `widestep.load`.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 3)
            >>> observations, info = envs.reset(seed=0)
            >>> snapshot = envs.snapshot()
            >>> first = envs.step([0, 1, 1])[0]
            >>> observations = envs.restore(snapshot)
            >>> print((envs.step([0, 1, 1])[0] == first).all())
            True
        """
        with self._batch.lock:
            return take_snapshot(self._batch)

    def restore(self, snapshot: Snapshot) -> Observations:
        """Put the envs in the state that a snapshot recorded.

        Args:
            snapshot: The result of `snapshot` or `widestep.load`. It must come from envs with the same task,
                `num_envs`, `exact`, `autoreset_mode`, `max_episode_steps` and fixed keywords such as `frame_skip`.
                The backend and the thread count may differ.

        Returns:
            The (N, obs_dim) observations of the restored envs.

        Raises:
            TypeError: If the argument is not a snapshot.
            ValueError: If the snapshot is damaged, comes from envs that do not match, or lacks the episode statistics
                that these envs keep.
        """
        with self._batch.lock, self._batch.undone_on_error():
            restore_snapshot(self._batch, snapshot)
            return self._batch.observe()[0]

    def __getstate__(self) -> dict[str, Any]:
        with self._batch.lock:
            state = pickling.batch_state(self._batch, self.render_mode)
        return state | {
            "generator": (self._np_random, self._np_random_seed),
            "attributes": {name: value for name, value in vars(self).items() if name not in _REBUILT_ATTRIBUTES},
            "spec_kwargs": self.spec.kwargs if self.spec else {},
            "metadata": {key: value for key, value in self.metadata.items() if key != "autoreset_mode"},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Name the class, because a subclass's constructor may take other arguments.
        VectorEnv.__init__(self, **pickling.stored_arguments(state))
        pickling.restore_batch(self._batch, state)
        vars(self)["_np_random"], self._np_random_seed = state["generator"]
        vars(self).update(state.get("attributes", {}))
        self.metadata.update(state["metadata"])
        if self.spec:
            self.spec.kwargs = state["spec_kwargs"]

    def simulate(
        self,
        actions: ArrayLike,
        *,
        state: ArrayLike | None = None,
        stride: int = 1,
        record: Iterable[str] = (),
        size: tuple[int, int] = (84, 84),
        out: Simulation | None = None,
    ) -> Simulation:
        """Run an action sequence for each env on a copy of the envs, which themselves do not move.

        This is for planners. The results equal those of a loop of `step`, except that there is no autoreset: a
        sequence stops when its episode ends or at an invalid action, and its remaining actions are ignored.

        Args:
            actions: The actions of T steps, with shape (T, N) or (T, N, action_dim).
            state: The (N, state_dim) states to start from, or one (state_dim,) state for all, with step counts of 0.
                None starts from the envs' current states and step counts.
            stride: The number of steps between recorded frames.
            record: What to record in each frame: any of "observations", "rewards", "objects" (the shapes that make up
                the scene) and "images".
            size: The (height, width) of recorded images.
            out: An earlier result with the same shapes, to fill instead of allocating new arrays.

        Returns:
            A `Simulation`, which is `out` if that is given. It has the (N,) arrays `returns` (float64), `lengths`
            (int64) and `status` (values of `Status`), and the `final_state`. Each name in `record` is an array of shape
            (T // stride, N, ...), which holds zeros where the bool array `valid` is False.

        Raises:
            TypeError: If an argument has the wrong type.
            ValueError: If an argument has the wrong shape or value, `out` does not fit this call, or `record` asks for
                a drawing of a task that has none.
            ResetNeeded: If the envs have not been reset, and either `state` is None or the task has a terrain.
            FloatingPointError: If a built-in task's physics overflows.
            RuntimeError: If a Box2D task has more contacts than it has memory for.
            MemoryError: If the result would not fit in memory.

        Examples:
            >>> import numpy as np
            >>> import widestep
            >>> envs = widestep.make_vec("Pendulum-v1", 64)
            >>> plans = np.random.default_rng(0).uniform(-2, 2, (30, 64, 1))
            >>> result = envs.simulate(plans, state=[np.pi, 0], stride=10, record=["observations"])
            >>> best_plan = plans[:, result.returns.argmax()]
            >>> best_plan.shape, result.observations.shape
            ((30, 1), (3, 64, 3))
        """
        with self._batch.lock:
            return simulate(self._batch, actions, state, stride, record, size, out)

    def render(self) -> tuple[Any, ...] | None:
        """Draw every env in the `render_mode` that was given to `make_vec`.

        For a large batch, prefer `render_batch`, which can draw fewer envs and smaller images.

        Returns:
            A tuple of N frames. In "rgb_array" mode each is a (height, width, 3) uint8 image, and in "ansi" mode a
            string to print. Without a render mode it warns and returns None.

        Raises:
            ResetNeeded: If the envs have not been reset.
            MemoryError: If the frames would not fit in memory.
        """
        if self.render_mode is None:
            gymnasium.logger.warn("render() needs a render_mode, 'rgb_array' or 'ansi', given to make_vec")
            return None
        with self._batch.lock:
            return drawing.render_frames(self._batch, self.render_mode)

    def render_batch(
        self, size: tuple[int, int] = (84, 84), env_ids: ArrayLike | None = None, out: NDArray[np.uint8] | None = None
    ) -> NDArray[np.uint8]:
        """Draw every env, or the envs in `env_ids`, into one array of images. It needs no `render_mode`.

        Args:
            size: The (height, width) of each image, at most 32,768 a side.
            env_ids: The indices of the envs to draw, in the order wanted, or None for all.
            out: A writable, C-contiguous uint8 array to fill instead of allocating a new one.

        Returns:
            An (n, height, width, 3) uint8 array of RGB images of the n envs. It is `out` if that is given.

        Raises:
            TypeError: If `size` is not a pair of integers, `env_ids` is not a list of integers, or `out` is not an
                array.
            ValueError: If the task has no drawing, a side or an index is out of range, or `out` is unsuitable.
            ResetNeeded: If the envs have not been reset.
            MemoryError: If the images would not fit in memory.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 16)
            >>> observations, info = envs.reset(seed=0)
            >>> envs.render_batch(size=(40, 60), env_ids=[0, 15]).shape
            (2, 40, 60, 3)
        """
        with self._batch.lock:
            return drawing.draw_images(self._batch, size, env_ids, out)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return an attribute of each env, as Gymnasium's `SyncVectorEnv` would.

        Args:
            name: A physics parameter, a derived value such as "total_mass", "state", a standard attribute of Gymnasium
                such as "spec", or a name that was stored with `set_attr`. docs/guides/gymnasium.md lists them.

        Returns:
            A tuple of N values. As in Gymnasium, a value that is callable is called, and its result is returned.

        Raises:
            TypeError: If `name` is not a string.
            AttributeError: If the envs have no such attribute.

        Examples:
            >>> import widestep
            >>> envs = widestep.make_vec("CartPole-v1", 2)
            >>> envs.set_attr("masspole", [0.5, 1.0])
            >>> envs.get_attr("total_mass")
            (1.5, 2.0)
        """
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each env, as Gymnasium's `SyncVectorEnv` would.

        Args:
            name: A physics parameter, which is passed to `set_params`, or "state", which is passed to `set_state`. A
                derived value accepts only the value that it already has. A new name is stored for `get_attr`.
            values: A list or tuple with a value for each env. Anything else is the value for all envs.

        Raises:
            TypeError: If `name` is not a string.
            AttributeError: If the attribute is read-only, as a table is, or the name looks like a misspelt parameter.
            ValueError: If a list does not have length N, or a value is invalid for the attribute.
        """
        attributes.write_attribute(self, self._batch, _checked_name(name), values)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Look up an attribute of each env, and call it if it is callable.

        Args:
            name: The attribute's name, as for `get_attr`.
            *args: The positional arguments for each call.
            **kwargs: The keyword arguments for each call.

        Returns:
            A tuple of N results. A value that is not callable is returned as it is.

        Raises:
            TypeError: If `name` is not a string.
            AttributeError: If the envs have no such attribute.
        """
        found = attributes.read_attribute(self, self._batch, _checked_name(name))
        return tuple(value(*args, **kwargs) if callable(value) else value for value in found)

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Run `call` at once, and keep its result or its error for `call_wait`.

        This exists for programs written for `AsyncVectorEnv`.

        Args:
            name: The attribute's name, as for `get_attr`.
            *args: The positional arguments for each call.
            **kwargs: The keyword arguments for each call.

        Raises:
            TypeError: If `name` is not a string.
        """
        with self._batch.lock:  # Taking the lock raises if the envs are closed or have a call pending.
            _checked_name(name)
        try:
            result: Any = self.call(name, *args, **kwargs)
        except Exception as error:
            result = error
        self._engine.defer("call", result)

    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        """Return the result of `call_async`, or raise the error that the call raised.

        Args:
            timeout: A number of seconds, or None. It has no effect, since the call has already finished.

        Returns:
            The tuple of N results that `call` returns.

        Raises:
            NoAsyncCallError: If no `call_async` is pending.
        """
        seconds(timeout)
        if isinstance(result := self._engine.deferred_result("call"), Exception):
            raise result
        return result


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
    """Create a Gymnasium vector env that steps `num_envs` copies of a task in one call.

    Args:
        id: The task's id, such as "CartPole-v1". `task_ids()` lists them. As in Gymnasium, "module:Id" first imports
            the module, which may register the task.
        num_envs: The number of envs, N, from 1 to 2**28.
        exact: If True, use Gymnasium's precision and its random generator, which is slower. A classic-control task
            then gives the episodes of Gymnasium's `SyncVectorEnv` for the same seed, and a Box2D task those of a new
            Gymnasium env. A MuJoCo task gives the same start states, and steps that are close but not bit for bit.
        autoreset_mode: What happens when an episode ends, as a `gymnasium.vector.AutoresetMode` or its value. With
            "NextStep", the next step ignores that env's action and returns its first observation. With "SameStep",
            the step that ends the episode returns the new first observation, and puts the last one in
            `info["final_obs"]`. With "Disabled", you reset the env with `reset(options={"reset_mask": ...})`.
        max_episode_steps: The number of steps after which an episode is truncated. None takes the task's own limit,
            and -1 means no limit.
        num_threads: The maximum number of threads. None allows every usable core. Results do not depend on it.
        backend: The instruction set, from `available_backends()`. None takes the environment variable
            WIDESTEP_BACKEND if it is set, and otherwise the fastest.
        copy: If False, each step overwrites the arrays that the previous step returned.
        episode_stats: If True, a step on which episodes end has `info["episode"]`, with the (N,) returns "r", lengths
            "l" and seconds "t", and the mask `info["_episode"]`, as under Gymnasium's `RecordEpisodeStatistics`.
        render_mode: What `render` returns: images for "rgb_array", or text for "ansi".
        params: Physics parameters by name. Each is one value for all envs, an (N,) array, or a sampler such as
            `Uniform` that is drawn from at every reset. `widestep info TASK` lists a task's parameters.
        **shorthand: More physics parameters, which take precedence over `params`, and the task's own fixed keywords,
            such as a MuJoCo task's `frame_skip`, or a table of a user's task. A robot of your own takes
            `physics="mujoco"`, which runs it uncompiled on MuJoCo itself.

    Returns:
        The envs. Call `reset` before the first `step`.

    Raises:
        TypeError: If an argument has the wrong type, or the task has no parameter or keyword of a given name.
        ValueError: If the task is unknown, a value is out of range, or this CPU cannot run the backend.
        MemoryError: If the envs would not fit in memory.

    Examples:
        >>> import widestep
        >>> envs = widestep.make_vec("CartPole-v1", 1024)
        >>> observations, info = envs.reset(seed=0)
        >>> observations, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
        >>> observations.shape, observations.dtype
        ((1024, 4), dtype('float32'))

        Give each env its own gravity, and draw a new pole length for every episode:

        >>> envs = widestep.make_vec("CartPole-v1", 3, gravity=[1.5, 4.0, 10.0], length=widestep.Uniform(0.3, 0.7))
        >>> envs.params["gravity"].tolist()
        [1.5, 4.0, 10.0]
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
    """Make envs for `gymnasium.make_vec`, which has this function as its entry point.

    The registry's spec passes the task's id as `_task`, while the `spec` of existing envs passes it as `id`.
    """
    return make_vec(**dict[str, Any]({"id": _task}, **keywords))


@batch_of.register
def batch_behind(envs: VectorEnv) -> Batch:
    """Return the `Batch` that holds the envs' task, arrays and engine."""
    return envs._batch


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"an attribute's name must be a string, not {name!r}")
    return name
