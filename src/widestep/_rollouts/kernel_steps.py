"""Runs a policy and the envs together inside the kernels."""

from types import SimpleNamespace
from typing import Any, TypeGuard

import numpy as np

from widestep._base.inputs import Layout, output_arrays
from widestep._base.trees import map_tree
from widestep._env.batch import Batch
from widestep._native import engine
from widestep._rollouts.policy import MLPPolicy, bind_policy, gives_log_probs, recorded_actions
from widestep._rollouts.rollout import Rollout, arrays_of
from widestep._tasks.fields import Field, field_of, parts_by_name
from widestep.wrappers._base import Stack
from widestep.wrappers._stages import Outcome, Plan

_AMONG_EXTRAS = ("action_mask", "info")


def runs_in_kernel(policy: Any) -> TypeGuard[MLPPolicy | None]:
    """A subclass may have changed `__call__`, so only the class itself does."""
    return policy is None or type(policy) is MLPPolicy


def _rollout_fields(batch: Batch, spaces: tuple[Any, Any], policy: MLPPolicy | None) -> dict[str, Field | None]:
    observations = field_of(spaces[0])
    return {
        "observations": observations,
        "actions": recorded_actions(spaces[1], policy),
        "log_probs": Field(np.dtype(np.float32)) if gives_log_probs(policy) else None,
        "rewards": batch.fields.rewards,
        "next_observations": observations,
        **dict.fromkeys(("terminated", "truncated", "valid"), Field(np.dtype(np.bool_))),
        "episode_steps": Field(np.dtype(np.int32)),
        "action_mask": batch.fields.action_masks,
        "info": batch.fields.info,
    }


def rollout_arrays(
    batch: Batch, policy: MLPPolicy | None, steps: int, out: Rollout | None, spaces: tuple[Any, Any] | None = None
) -> dict[str, Any]:
    """The arrays of a rollout that runs in the kernel: those of `out`, once checked, or else new ones.

    `spaces` are those of any wrappers, for one env's observations and actions.
    """
    fields = _rollout_fields(batch, spaces or (batch.observation_space, batch.action_space), policy)
    trees = {name: field and parts_by_name(field) for name, field in fields.items()}
    trees["extras"] = {name: tree for name in _AMONG_EXTRAS if (tree := trees.pop(name))}
    parts = _by_path(trees)
    layouts: dict[str, Layout | None] = {path: part and part.layout(steps, batch.count) for path, part in parts.items()}
    given = None
    if out is not None:
        given = _by_path(arrays_of(out))
        for path in sorted(given.keys() ^ parts.keys()):
            raise ValueError(f"out {'has' if path in given else 'lacks'} {path}, unlike this rollout")
    arrays = output_arrays(layouts, given and SimpleNamespace(**given), f"a rollout of {steps} steps")
    filled = (array for array in arrays.values() if array is not None)
    return map_tree(lambda _: next(filled), trees)


def _by_path(tree: Any, path: str = "") -> dict[str, Any]:
    """The leaves of nested dicts, by names such as "info['cash']"."""
    if not isinstance(tree, dict):
        return {path: tree}
    children = (_by_path(child, f"{path}[{key!r}]" if path else key) for key, child in tree.items())
    return {name: leaf for child in children for name, leaf in child.items()}


def collect_in_kernel(
    stack: Stack, policy: MLPPolicy | None, returns: np.ndarray, arrays: dict[str, Any]
) -> np.ndarray:
    """Fill a rollout's arrays, and carry the running `returns` on. The result has a return where an episode ended."""
    shape, fields = arrays["rewards"].shape, _rollout_fields(stack.batch, stack.spaces(), policy)
    records = {name: np.empty(*field.layout(*shape)) for name, field in fields.items() if field and field.dtype.names}
    trees = arrays | arrays["extras"]
    filled: dict[str, Any] = {name: field and trees[name] for name, field in fields.items()} | records
    filled["episode_returns"] = np.empty(shape)
    filled["repeats_taken"] = taken = np.empty(shape, np.int32) if stack.repeats > 1 else None
    plan = stack.plan(learns=True)
    envs, bound, wrapping = _job(stack, plan, policy)
    engine.collect(envs, bound, wrapping, shape[0], returns, **filled)
    for name, array in records.items():
        _unpack_into(trees[name], array)
    steps = [arrays[name] for name in ("rewards", "terminated", "truncated", "valid")]
    stack.finish(plan, Outcome(*steps, steps_taken=arrays["valid"] if taken is None else taken))  # type: ignore[misc]
    return filled["episode_returns"]


def _unpack_into(tree: Any, records: np.ndarray) -> None:
    if isinstance(tree, dict):
        for name, child in tree.items():
            _unpack_into(child, records[name])
    else:
        tree[...] = records


def play_in_kernel(stack: Stack, policy: MLPPolicy | None, steps: int) -> np.ndarray:
    """The return of each env's running episode, played on a copy for at most so many steps."""
    return engine.play_episodes(*_job(stack, stack.plan(learns=False), policy), steps)


def _job(
    stack: Stack, plan: Plan, policy: MLPPolicy | None
) -> tuple[engine.Engine, engine.BoundPolicy, engine.PackedWrapping]:
    envs = stack.batch.engine
    wrapping = engine.PackedWrapping(envs, plan.action_maps, list(plan.stages.values()), plan.repeats)
    return envs, bind_policy(policy, *stack.spaces(), envs.threads), wrapping
