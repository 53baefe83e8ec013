"""A Gymnasium vector env whose shards step in lockstep on Ray actors."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import NoAsyncCallError
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from widestep._base.inputs import seconds
from widestep._base.trees import map_tree
from widestep._env.attributes import check_own_attribute
from widestep._env.batch import Batch, batch_of, cut_episodes_short, shared_space
from widestep._env.numpy_generator import NP_RANDOM, NP_RANDOM_SEED, seed_np_random
from widestep._env.seeding import checked_seeds
from widestep._env.step_results import StepResult
from widestep._env.vector import StepTimeout, VectorEnv, batch_behind
from widestep._tasks.reset_options import read_options
from widestep.distributed._shard import Shard
from widestep.distributed._sharded_batch import ShardedBatch, nbytes_of, part_of
from widestep.distributed._workers import Call

SeedLike = int | Sequence[int | None] | np.ndarray | None
ResetResult = tuple[Any, dict[str, Any]]


class DistributedVectorEnv(gymnasium.vector.VectorEnv):
    """A Gymnasium vector env whose envs are shared out among Ray workers.

    Make one with `widestep.distributed.make_vec`, which describes the arguments. Below, N is `num_envs`.

    Every method that reaches the workers raises `ClosedEnvironmentError` after `close`. It raises `RuntimeError` if a
    worker is lost and cannot be replaced, if Ray was shut down, or in a forked child. An exception that the task raises
    in a worker is raised again here, and the envs then need a reset.
    """

    observation_space = shared_space("observation_space")
    action_space = shared_space("action_space")
    single_observation_space = shared_space("single_observation_space")
    single_action_space = shared_space("single_action_space")
    np_random, np_random_seed = NP_RANDOM, NP_RANDOM_SEED

    def __init__(
        self, id: str, num_envs: int, num_workers: int, timeout: float | None, max_restarts: int, **keywords: Any
    ) -> None:
        if keywords.get("render_mode") is not None:
            raise ValueError(f"render_mode is {keywords['render_mode']!r}, but distributed envs do not render")
        # We keep a reference to the local env, because older versions of Gymnasium close an env when it is deleted.
        self._local = VectorEnv(id, num_envs, **keywords)
        self._template = batch_behind(self._local)
        self.num_envs, self.metadata = self._template.count, self._local.metadata | {"render_modes": []}
        self._started = False
        self._ended = np.zeros(self.num_envs, np.bool_)  # With autoreset off, these envs wait for a reset.
        self._reset_mask: np.ndarray | None = None  # This belongs to the reset that is under way.
        self._sharded = ShardedBatch(self._template, num_workers, timeout, max_restarts)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_sharded"):
            if name == "render_mode" and value is not None:
                raise AttributeError("render_mode cannot be assigned, because distributed envs do not render")
            if name == "_np_random":
                raise AttributeError("np_random cannot be assigned on distributed envs: give the seed to reset")
            check_own_attribute(self._template, name, value)
        super().__setattr__(name, value)

    @property
    def backend(self) -> str:
        """The instruction set that the workers use. A replacement worker whose CPU lacks it uses its own best."""
        return self._sharded.backend

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """The Gymnasium mode that says when an env whose episode has ended is reset."""
        return self._template.autoreset_mode

    def _require_started(self) -> None:
        if not self._started:
            raise self._template.action_rules.reset_needed()

    def reset(self, *, seed: SeedLike = None, options: dict[str, Any] | None = None) -> ResetResult:
        """Start new episodes, as `widestep.VectorEnv.reset` does.

        Args:
            seed: One int for the whole batch, or a list with an int or None for each env. None continues the envs'
                random streams.
            options: The task's reset options. The key "reset_mask", an (N,) bool array, resets only some envs.

        Returns:
            The observations of all N envs, and the info dict.

        Raises:
            TypeError, ValueError: If the seed or an option is invalid.
            ResetNeeded: If the mask leaves out some envs, but all of them need a reset.
            AlreadyPendingCallError: If a `step_async` or `reset_async` has not been waited for.
        """
        with self._sharded.lock_when_idle():
            self._send_reset(seed, options)
            self._sharded.workers.wait()
            return self._reset_result()

    def reset_async(self, seed: SeedLike = None, options: dict[str, Any] | None = None) -> None:
        """Start a reset in the workers and return at once. Call `reset_wait` for the result.

        The arguments and the errors are those of `reset`.
        """
        with self._sharded.lock_when_idle():
            self._send_reset(seed, options)
            self._sharded.pending = "reset"

    def reset_wait(self, timeout: float | None = None) -> ResetResult:
        """Wait for the reset that `reset_async` started.

        Args:
            timeout: The maximum time to wait, in seconds. None means no limit.

        Returns:
            The observations of all N envs, and the info dict.

        Raises:
            TimeoutError: If the time runs out. The reset is then still pending, and you can wait for it again.
            NoAsyncCallError: If no reset is pending.
        """
        with self._template.lock:
            self._wait_for("reset", timeout)
            return self._reset_result()

    def step(self, actions: ArrayLike) -> StepResult:
        """Step every env once, as `widestep.VectorEnv.step` does.

        Args:
            actions: One action for each env, with shape (N, *single_action_space.shape).

        Returns:
            The tuple `(observations, rewards, terminated, truncated, info)`, with the shapes and dtypes of a local
            env's. The arrays are always new.

        Raises:
            TypeError, ValueError: If an action is invalid. No env steps in that case.
            ResetNeeded: If the envs need a reset, or autoreset is disabled and an episode has ended.
            AlreadyPendingCallError: If a `step_async` or `reset_async` has not been waited for.
        """
        with self._sharded.lock_when_idle():
            self._send_step(actions)
            self._sharded.workers.wait()
            return self._step_result()

    def step_async(self, actions: ArrayLike) -> None:
        """Start a step in the workers and return at once. Call `step_wait` for the result.

        The argument and the errors are those of `step`. The actions are copied, so you may reuse their array.
        """
        with self._sharded.lock_when_idle():
            self._send_step(actions)
            self._sharded.pending = "step"

    def step_wait(self, timeout: float | None = None) -> StepResult:
        """Wait for the step that `step_async` started.

        Args:
            timeout: The maximum time to wait, in seconds. None means no limit.

        Returns:
            The same tuple as `step`.

        Raises:
            TimeoutError: If the time runs out. The step is then still pending, and you can wait for it again.
            NoAsyncCallError: If no step is pending.
        """
        with self._template.lock:
            self._wait_for("step", timeout)
            return self._step_result()

    def _send_reset(self, seed: SeedLike, options: dict[str, Any] | None) -> None:
        sharded, task = self._sharded, self._template.task
        seeds = checked_seeds(seed, self.num_envs)
        values, mask = read_options(task, options, self.num_envs)
        if mask is not None and not mask.all():
            self._require_started()
        checked = {option.name: value for option, value in zip(task.definition.options, values, strict=True)}
        checked |= {} if mask is None else {"reset_mask": mask}
        calls = [
            Call(Shard.reset, (own, part_of(checked, shard)), nbytes + nbytes_of(part_of(checked, shard)))
            for shard, (own, nbytes) in zip(sharded.shards, sharded.seeds_by_shard(seeds), strict=True)
        ]
        # The envs count as needing a reset until every shard has answered, in case this call is interrupted.
        self._started, self._reset_mask = False, mask
        sharded.workers.send(calls)
        if isinstance(seeds, int):
            seed_np_random(self, seeds)

    def _reset_result(self) -> ResetResult:
        observations, infos = zip(*self._sharded.workers.results(), strict=True)
        self._ended[slice(None) if self._reset_mask is None else self._reset_mask] = False
        self._started = True
        return _concatenate(*observations), _join_infos(infos, self._sharded.shards)

    def _send_step(self, actions: ArrayLike) -> None:
        sharded, rules = self._sharded, self._template.action_rules
        self._require_started()
        checked = rules.step_actions(actions, self.num_envs).copy()
        self._template.engine.check_actions(checked)
        if self._ended.any():
            raise rules.episode_over(int(self._ended.argmax()))
        # The envs count as needing a reset until every shard has answered, in case this call is interrupted.
        self._started = False
        sharded.workers.send([Call(Shard.step, (checked[shard],), checked[shard].nbytes) for shard in sharded.shards])

    def _step_result(self) -> StepResult:
        result = _join_steps(self._sharded.workers.results(), self._sharded.shards)
        if self.autoreset_mode == AutoresetMode.DISABLED:
            self._ended = result[2] | result[3]
        self._started = True
        return result

    def _wait_for(self, call: str, timeout: float | None) -> None:
        limit = seconds(timeout)
        if self._sharded.pending != call:
            raise NoAsyncCallError(f"{call}_wait needs a call to {call}_async first", call)
        if not self._sharded.workers.wait(limit):
            raise StepTimeout(f"the {call} is still running after {timeout} seconds")
        self._sharded.pending = None

    def set_params(self, /, **params: Any) -> None:
        """Change physics parameters, as `widestep.VectorEnv.set_params` does.

        Args:
            **params: The new values by name. A number or an (N,) array applies at once. A sampler, such as
                `widestep.Uniform`, applies from each env's next reset.

        Raises:
            TypeError, ValueError: If a name or a value is invalid. No env changes in that case.
            AlreadyPendingCallError: If a `step_async` or `reset_async` has not been waited for.
        """
        self._sharded.set_params(params)

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:  # type: ignore[override]
        """Stop the workers. A pending step is abandoned at once, since nobody could read its result.

        Args:
            timeout: Accepted for compatibility with Gymnasium's `AsyncVectorEnv`. It is checked, but has no effect.
            terminate: Accepted for the same reason. The workers are always killed.

        Raises:
            RuntimeError: If another thread is in a call on these envs.
        """
        # Older versions of Gymnasium call this from __del__, even if __init__ has failed.
        if hasattr(self, "_sharded"):
            self._sharded.close(seconds(timeout))
        self.closed = True

    def __getstate__(self) -> None:
        raise TypeError("distributed envs cannot be pickled or copied: their state is in the workers")


def make_vec(
    id: str, num_envs: int, *, num_workers: int, timeout: float | None = 60.0, max_restarts: int = 10, **keywords: Any
) -> DistributedVectorEnv:
    """Make `num_envs` copies of a task, shared out among Ray workers.

    The results are those of `widestep.make_vec` with the same seed, bit for bit, even if workers are lost. The workers
    run on the cluster that `ray.init` or `RAY_ADDRESS` chose, or else on a private one that is started on this machine.

    Args:
        id: The task's id, which is one of `widestep.task_ids()`.
        num_envs: The total number of envs.
        num_workers: The number of Ray actors, from 1 to `num_envs`.
        timeout: The seconds that a worker may take over one call before it counts as lost. None means no limit.
        max_restarts: The total number of lost workers that may be replaced.
        **keywords: The keywords of `widestep.make_vec`. `num_threads` applies to each worker, and is 1 by default.

    Returns:
        A Gymnasium vector env. Call its `close` method to stop the workers.

    Raises:
        TypeError, ValueError: If an argument is invalid, or a `render_mode` is given.
        RuntimeError: If the workers cannot be started, or have another version of widestep.

    Examples:
        >>> from widestep import distributed
        >>> envs = distributed.make_vec("CartPole-v1", 100, num_workers=2)  # doctest: +SKIP
        >>> envs.reset(seed=0)[0].shape  # doctest: +SKIP
        (100, 4)
        >>> envs.close()  # doctest: +SKIP
    """
    return DistributedVectorEnv(id, num_envs, num_workers, timeout, max_restarts, **keywords)


def sharded_batch_of(envs: DistributedVectorEnv) -> ShardedBatch:
    """Return the sharded batch behind the envs, for use inside this package."""
    return envs._sharded


@batch_of.register
def _template_of(envs: DistributedVectorEnv) -> Batch:
    return envs._template


@cut_episodes_short.register
def _cut_in_every_shard(envs: DistributedVectorEnv) -> None:
    with envs._sharded.lock_when_idle():
        envs._sharded.run_on_all(Shard.cut_episodes_short)


def _concatenate(*trees: Any) -> Any:
    """Concatenate the shards' arrays, which may be nested in dicts and tuples, along the env axis."""
    return map_tree(lambda *pieces: np.concatenate(pieces), *trees)


def _join_steps(results: list[StepResult], shards: list[slice]) -> StepResult:
    """Join the shards' step results into the result that one local env would give."""
    infos = [info for *_, info in results]
    if any("final_obs" in info for info in infos):
        infos = [_default_finals(result[0], result[4]) | result[4] for result in results]
    observations, rewards, terminated, truncated = _concatenate(*(result[:4] for result in results))
    return observations, rewards, terminated, truncated, _join_infos(infos, shards)


def _default_finals(observations: Any, info: dict[str, Any]) -> dict[str, Any]:
    """Return the "final_obs" and "final_info" entries for a shard in which no episode has ended.

    Once any episode ends, a local env fills these entries for all of its envs, so every shard must supply them.
    """
    masks = {"action_mask": info["action_mask"]} if "action_mask" in info else {}
    return {"final_obs": observations, "final_info": masks}


def _join_infos(infos: Sequence[Any], shards: list[slice]) -> Any:
    """Join the shards' info dicts. An entry that a shard lacks is zero for its envs, as in a local env."""
    like = next(info for info in infos if info is not None)
    if isinstance(like, Mapping):
        keys = dict.fromkeys(key for info in infos for key in info or ())
        return {key: _join_infos([(info or {}).get(key) for info in infos], shards) for key in keys}
    zeros = (np.zeros((shard.stop - shard.start, *like.shape[1:]), like.dtype) for shard in shards)
    return np.concatenate([blank if part is None else part for part, blank in zip(infos, zeros, strict=True)])
