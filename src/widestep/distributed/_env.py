"""A Gymnasium vector env whose shards step in lockstep on Ray actors."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import NoAsyncCallError
from gymnasium.vector import AutoresetMode

from widestep._base.inputs import seconds
from widestep._base.trees import map_tree
from widestep._env.batch import Batch, batch_of, cut_episodes_short, shared_space
from widestep._env.reporting import StepResult
from widestep._env.seeding import checked_seeds
from widestep._env.vector import StepTimeout, VectorEnv, batch_behind
from widestep._tasks.reset_options import read_options
from widestep.distributed._fleet import Fleet, part_of, size_of
from widestep.distributed._shard import Shard
from widestep.distributed._workers import Call


class DistributedVectorEnv(gymnasium.vector.VectorEnv):
    """Make one with `make_vec`, which describes the arguments."""

    observation_space = shared_space("observation_space")
    action_space = shared_space("action_space")
    single_observation_space = shared_space("single_observation_space")
    single_action_space = shared_space("single_action_space")

    def __init__(
        self, id: str, num_envs: int, num_workers: int, timeout: float | None, max_restarts: int, **keywords: Any
    ) -> None:
        if keywords.get("render_mode") is not None:
            raise ValueError(f"render_mode is {keywords['render_mode']!r}, but distributed envs do not render")
        self._local = VectorEnv(id, num_envs, **keywords)  # kept, since older Gymnasiums close what is deleted
        self._model = batch_behind(self._local)
        self.num_envs, self.metadata = self._model.count, self._local.metadata | {"render_modes": []}
        self._started = False
        self._over = np.zeros(self.num_envs, np.bool_)  # the episodes that await a reset by hand
        self._reset_mask: np.ndarray | None = None  # of the reset that is under way
        self._fleet = Fleet(self._model, num_workers, timeout, max_restarts)

    @property
    def backend(self) -> str:
        """The instruction set of the workers, but for a replacement whose CPU lacks it."""
        return self._fleet.backend

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._model.autoreset_mode

    def _require_started(self) -> None:
        if not self._started:
            raise self._model.action_rules.reset_needed()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """As a local env's."""
        with self._fleet.idle():
            self._send_reset(seed, options)
            self._fleet.workers.wait()
            return self._reset_result()

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Check the seed and the options, and send them to the workers."""
        with self._fleet.idle():
            self._send_reset(seed, options)
            self._fleet.pending = "reset"

    def reset_wait(self, timeout: float | None = None) -> tuple[Any, dict[str, Any]]:
        """The result of `reset_async`. After a timeout the reset is still pending, and can be waited for again."""
        with self._model.lock:
            self._wait_for("reset", timeout)
            return self._reset_result()

    def step(self, actions: Any) -> StepResult:
        """As a local env's. If an action is bad, no shard moves."""
        with self._fleet.idle():
            self._send_step(actions)
            self._fleet.workers.wait()
            return self._step_result()

    def step_async(self, actions: Any) -> None:
        """Check and copy the actions, and send them to the workers."""
        with self._fleet.idle():
            self._send_step(actions)
            self._fleet.pending = "step"

    def step_wait(self, timeout: float | None = None) -> StepResult:
        """The result of `step_async`. After a timeout the step is still pending, and can be waited for again."""
        with self._model.lock:
            self._wait_for("step", timeout)
            return self._step_result()

    def _send_reset(self, seed: Any, options: Any) -> None:
        fleet, task = self._fleet, self._model.task
        seeds = checked_seeds(seed, self.num_envs)
        values, mask = read_options(task, options, self.num_envs)
        if mask is not None and not mask.all():
            self._require_started()
        known = {option.name: value for option, value in zip(task.definition.options, values, strict=True)}
        known |= {} if mask is None else {"reset_mask": mask}
        calls = [
            Call(Shard.reset, (own, part_of(known, shard)), size + size_of(part_of(known, shard)))
            for shard, (own, size) in zip(fleet.shards, fleet.seeds_by_shard(seeds), strict=True)
        ]
        self._started, self._reset_mask = False, mask  # until every shard has answered
        fleet.workers.send(calls)
        if isinstance(seeds, int):
            super().reset(seed=seeds)

    def _reset_result(self) -> tuple[Any, dict[str, Any]]:
        observations, infos = zip(*self._fleet.workers.results(), strict=True)
        self._over[slice(None) if self._reset_mask is None else self._reset_mask] = False
        self._started = True
        return _end_to_end(*observations), _joined_info(infos, self._fleet.shards)

    def _send_step(self, actions: Any) -> None:
        fleet, rules = self._fleet, self._model.action_rules
        self._require_started()
        actions = rules.step_actions(actions, self.num_envs).copy()
        self._model.engine.check_actions(actions)
        if self._over.any():
            raise rules.episode_over(int(self._over.argmax()))
        self._started = False  # until every shard has answered
        fleet.workers.send([Call(Shard.step, (actions[shard],), actions[shard].nbytes) for shard in fleet.shards])

    def _step_result(self) -> StepResult:
        result = _joined(self._fleet.workers.results(), self._fleet.shards)
        if self.autoreset_mode == AutoresetMode.DISABLED:
            self._over = result[2] | result[3]
        self._started = True
        return result

    def _wait_for(self, call: str, timeout: float | None) -> None:
        patience = seconds(timeout)
        if self._fleet.pending != call:
            raise NoAsyncCallError(f"{call}_wait needs a call to {call}_async first", call)
        if not self._fleet.workers.wait(patience):
            raise StepTimeout(f"the {call} is still running after {timeout} seconds")
        self._fleet.pending = None

    def set_params(self, /, **params: Any) -> None:
        """Change physics parameters: numbers and (N,) arrays at once, samplers from each env's next reset."""
        self._fleet.set_params(params)

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:  # type: ignore[override]
        """Stop the workers. A pending step is abandoned at once, since nobody could read its result."""
        if hasattr(self, "_fleet"):  # older Gymnasiums close from __del__, also when __init__ has failed
            self._fleet.close(seconds(timeout))
        self.closed = True

    def __getstate__(self) -> None:
        raise TypeError("distributed envs cannot be pickled or copied: their state is in the workers")


def make_vec(
    id: str, num_envs: int, *, num_workers: int, timeout: float | None = 60.0, max_restarts: int = 10, **keywords: Any
) -> DistributedVectorEnv:
    """Make `num_envs` copies of a task, shared out among Ray actors.

    Args:
        id: One of `widestep.task_ids()`.
        num_envs: How many envs in all.
        num_workers: How many actors, at most `num_envs`.
        timeout: The seconds that a worker may take over one call before it counts as lost. None for no limit.
        max_restarts: How many lost workers to replace, in all.
        **keywords: Those of `widestep.make_vec`. `num_threads` is for each worker, and is 1 by default.
    """
    return DistributedVectorEnv(id, num_envs, num_workers, timeout, max_restarts, **keywords)


def fleet_of(envs: DistributedVectorEnv) -> Fleet:
    return envs._fleet


@batch_of.register
def _model_of(envs: DistributedVectorEnv) -> Batch:
    return envs._model


@cut_episodes_short.register
def _cut_in_every_shard(envs: DistributedVectorEnv) -> None:
    with envs._fleet.idle():
        envs._fleet.on_all(Shard.cut_episodes_short)


def _end_to_end(*trees: Any) -> Any:
    return map_tree(lambda *pieces: np.concatenate(pieces), *trees)


def _joined(results: list[StepResult], shards: list[slice]) -> StepResult:
    infos = [info for *_, info in results]
    if any("final_obs" in info for info in infos):
        infos = [_finals_of_running(result[0], result[4]) | result[4] for result in results]
    observations, rewards, terminated, truncated = _end_to_end(*(result[:4] for result in results))
    return observations, rewards, terminated, truncated, _joined_info(infos, shards)


def _finals_of_running(observations: Any, info: dict[str, Any]) -> dict[str, Any]:
    """What a local env has for the envs whose episodes go on, when others have ended."""
    masks = {"action_mask": info["action_mask"]} if "action_mask" in info else {}
    return {"final_obs": observations, "final_info": masks}


def _joined_info(infos: Any, shards: list[slice]) -> Any:
    """An entry that a shard lacks is zeros for its envs, as in a local env."""
    like = next(info for info in infos if info is not None)
    if isinstance(like, Mapping):
        keys = dict.fromkeys(key for info in infos for key in info or ())
        return {key: _joined_info([(info or {}).get(key) for info in infos], shards) for key in keys}
    zeros = (np.zeros((shard.stop - shard.start, *like.shape[1:]), like.dtype) for shard in shards)
    return np.concatenate([blank if part is None else part for part, blank in zip(infos, zeros, strict=True)])
