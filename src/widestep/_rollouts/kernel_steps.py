"""Runs a policy and the envs together inside the kernels."""

import operator
from types import SimpleNamespace
from typing import Any, TypeGuard

import numpy as np

from widestep._base.inputs import output_arrays
from widestep._base.trees import map_tree
from widestep._env.batch import Batch
from widestep._native import engine
from widestep._policy.mlp import MLPPolicy, bind_policy, gives_log_probs, recorded_actions
from widestep._rollouts.rollout import Rollout, arrays_of
from widestep._rollouts.spares import Spares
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


class RolloutLayout:
    """The arrays of a rollout in the kernel, for one kind of policy, in one env's observation and action `spaces`."""

    def __init__(self, batch: Batch, spaces: tuple[Any, Any], policy: MLPPolicy | None) -> None:
        self._count, self.fields = batch.count, _rollout_fields(batch, spaces, policy)
        self.records = {name: field for name, field in self.fields.items() if field and field.dtype.names}
        self._trees = {name: field and parts_by_name(field) for name, field in self.fields.items()}
        self._trees["extras"] = {name: tree for name in _AMONG_EXTRAS if (tree := self._trees.pop(name))}
        self._parts = _by_path(self._trees)
        self._is_flat = not (self.records or self._trees["extras"])
        self.spares = Spares()

    def arrays(self, steps: int, out: Rollout | None) -> dict[str, Any]:
        """Those of `out`, once checked, or else new ones."""
        layouts = {path: part and part.layout(steps, self._count) for path, part in self._parts.items()}
        what = f"a rollout of {steps} steps"
        if self._is_flat and (out is None or not out.extras):
            return output_arrays(layouts, out, what, self.spares.array) | {"extras": {}}
        given = None
        if out is not None:
            given = _by_path(arrays_of(out))
            for path in sorted(given.keys() ^ layouts.keys()):
                raise ValueError(f"out {'has' if path in given else 'lacks'} {path}, unlike this rollout")
        arrays = output_arrays(layouts, given and SimpleNamespace(**given), what, self.spares.array)
        filled = (array for array in arrays.values() if array is not None)
        return map_tree(lambda _: next(filled), self._trees)


def _by_path(tree: Any, path: str = "") -> dict[str, Any]:
    """The leaves of nested dicts, by names such as "info['cash']"."""
    if not isinstance(tree, dict):
        return {path: tree}
    children = (_by_path(child, f"{path}[{key!r}]" if path else key) for key, child in tree.items())
    return {name: leaf for child in children for name, leaf in child.items()}


class KernelStepper:
    """Runs a stack of envs in the kernel. It keeps what it can from call to call, since that is most of a short one."""

    def __init__(self, stack: Stack) -> None:
        self._stack, self._spaces = stack, stack.spaces()
        self._layouts: dict[tuple[bool, bool], RolloutLayout] = {}
        self._bound: tuple[MLPPolicy | None, engine.BoundPolicy] | None = None

    def layout(self, policy: MLPPolicy | None) -> RolloutLayout:
        if any(map(operator.is_not, spaces := self._stack.spaces(), self._spaces)):  # parameters have moved them
            self._layouts, self._bound, self._spaces = {}, None, spaces
        if (kind := (policy is None, gives_log_probs(policy))) not in self._layouts:
            self._layouts[kind] = RolloutLayout(self._stack.batch, spaces, policy)
        return self._layouts[kind]

    def collect(self, policy: MLPPolicy | None, returns: np.ndarray, arrays: dict[str, Any]) -> np.ndarray:
        """Fill a rollout's arrays, and carry the running `returns` on. The result has each ended episode's return."""
        stack, layout, shape = self._stack, self.layout(policy), arrays["rewards"].shape
        scratch = layout.spares.array
        records = {name: scratch(f"{name} as records", field.layout(*shape)) for name, field in layout.records.items()}
        trees = arrays | arrays["extras"]
        filled: dict[str, Any] = {name: field and trees[name] for name, field in layout.fields.items()} | records
        filled["episode_returns"] = scratch("episode_returns", (shape, np.float64))
        filled["repeats_taken"] = taken = scratch("repeats_taken", (shape, np.int32)) if stack.repeats > 1 else None
        plan = stack.plan(learns=True)
        envs, bound, wrapping = self._job(plan, policy)
        engine.collect(envs, bound, wrapping, shape[0], returns, **filled)
        for name, array in records.items():
            _unpack_into(trees[name], array)
        flags = arrays["terminated"], arrays["truncated"], arrays["valid"]
        stack.finish(plan, Outcome(arrays["rewards"], *flags, arrays["valid"] if taken is None else taken))
        return filled["episode_returns"]

    def play(self, policy: MLPPolicy | None, steps: int) -> np.ndarray:
        """The return of each env's running episode, played on a copy for at most so many steps."""
        return engine.play_episodes(*self._job(self._stack.plan(learns=False), policy), steps)

    def _job(
        self, plan: Plan, policy: MLPPolicy | None
    ) -> tuple[engine.Engine, engine.BoundPolicy, engine.PackedWrapping]:
        envs = self._stack.batch.engine
        if self._bound is None or self._bound[0] is not policy:
            self._bound = policy, bind_policy(policy, *self._spaces, envs.threads)
        return (
            envs,
            self._bound[1],
            engine.PackedWrapping(envs, plan.action_maps, list(plan.stages.values()), plan.repeats),
        )


def _unpack_into(tree: Any, records: np.ndarray) -> None:
    if isinstance(tree, dict):
        for name, child in tree.items():
            _unpack_into(child, records[name])
    else:
        tree[...] = records
