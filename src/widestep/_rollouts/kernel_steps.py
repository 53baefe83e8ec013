"""Runs a policy and the envs together inside the kernels."""

import operator
from types import SimpleNamespace
from typing import Any, TypeGuard

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from widestep._base.outputs import output_arrays
from widestep._base.trees import map_tree
from widestep._env.batch import Batch
from widestep._native import rollouts
from widestep._native.engine import Engine
from widestep._native.policies import BoundPolicy
from widestep._native.wrapper_chain import PackedWrappers
from widestep._policy.in_envs import bind_policy, gives_log_probs, recorded_action_field
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.buffer_cache import BufferCache
from widestep._rollouts.rollout import NEXT_MASKS, Rollout, arrays_of
from widestep._tasks.fields import Field, field_of, parts_by_name
from widestep.wrappers._base import WrapperStack
from widestep.wrappers._kernel_setup import KernelSetup, RolloutSteps

# The kernel fills these like any field, but a rollout keeps them in `extras`.
_EXTRAS_FIELDS = ("action_mask", NEXT_MASKS, "info")


def runs_in_kernel(policy: object) -> TypeGuard[MLPPolicy | None]:
    """Return True for the random policy and for an `MLPPolicy`, but not a subclass, which may override `__call__`."""
    return policy is None or type(policy) is MLPPolicy


def _rollout_fields(
    batch: Batch, spaces: tuple[Space, Space], policy: MLPPolicy | None, next_masks: bool
) -> dict[str, Field | None]:
    """Return the dtype and shape of one step of one env for each array, or None for an array that is not recorded."""
    observation_space, action_space = spaces
    observations = field_of(observation_space)
    return {
        "observations": observations,
        "actions": recorded_action_field(action_space, policy),
        "log_probs": Field(np.dtype(np.float32)) if gives_log_probs(policy) else None,
        "rewards": batch.fields.rewards,
        "next_observations": observations,
        **dict.fromkeys(("terminated", "truncated", "valid"), Field(np.dtype(np.bool_))),
        "episode_steps": Field(np.dtype(np.int32)),
        "action_mask": batch.fields.action_masks,
        NEXT_MASKS: batch.fields.action_masks if next_masks else None,
        "info": batch.fields.info,
    }


class RolloutLayout:
    """The shapes and dtypes of the arrays that the kernel fills for one kind of policy.

    `spaces` holds the observation space and the action space of a single env. With `strided`, a field that is a dict
    gets no arrays of its own, because its entries will be views of the kernel's records.
    """

    def __init__(
        self,
        batch: Batch,
        spaces: tuple[Space, Space],
        policy: MLPPolicy | None,
        next_masks: bool = False,
        strided: bool = False,
    ) -> None:
        self._num_envs, self.fields = batch.count, _rollout_fields(batch, spaces, policy, next_masks)
        # The kernel writes these fields as structured arrays, which a rollout holds as dicts of plain arrays.
        self.records = {name: field for name, field in self.fields.items() if field and field.dtype.names}
        self._trees = {name: field and parts_by_name(field) for name, field in self.fields.items()}
        self.strided = strided
        if strided:
            self._trees |= dict.fromkeys(self.records)
        self._trees["extras"] = {name: tree for name in _EXTRAS_FIELDS if (tree := self._trees.pop(name))}
        self._leaves = _leaves_by_path(self._trees)
        self._is_flat = (strided or not self.records) and not self._trees["extras"]
        self.buffers = BufferCache()

    def arrays(self, steps: int, out: Rollout | None) -> dict[str, Any]:
        """Return the arrays of a rollout by field name: those of `out` after checking them, or else new ones."""
        layouts = {path: part and part.layout(steps, self._num_envs) for path, part in self._leaves.items()}
        what = f"a rollout of {steps} steps"
        if self._is_flat and (out is None or not out.extras):
            return output_arrays(layouts, out, what, self.buffers.empty) | {"extras": {}}
        given = None
        if out is not None:
            given = _leaves_by_path(arrays_of(out))
            for path in sorted(given.keys() ^ layouts.keys()):
                raise ValueError(f"out {'has' if path in given else 'lacks'} {path}, unlike this rollout")
        arrays = output_arrays(layouts, given and SimpleNamespace(**given), what, self.buffers.empty)
        filled = (array for array in arrays.values() if array is not None)
        return map_tree(lambda _: next(filled), self._trees)


def _leaves_by_path(tree: Any, path: str = "") -> dict[str, Any]:
    """Return the leaves of nested dicts as one flat dict, with keys such as `info['cash']`."""
    if not isinstance(tree, dict):
        return {path: tree}
    children = (_leaves_by_path(child, f"{path}[{key!r}]" if path else key) for key, child in tree.items())
    return {name: leaf for child in children for name, leaf in child.items()}


class KernelStepper:
    """A stepper that runs widestep envs, their wrappers and a policy for many steps in one call of the kernel.

    It caches the layouts and the bound policy, because preparing them would take most of a short rollout's time.
    """

    def __init__(self, stack: WrapperStack) -> None:
        self._stack, self._spaces = stack, stack.spaces()
        self._layouts: dict[tuple[bool, ...], RolloutLayout] = {}
        self._bound: tuple[MLPPolicy | None, BoundPolicy] | None = None

    def layout(self, policy: MLPPolicy | None, next_masks: bool, strided: bool) -> RolloutLayout:
        """Return the layout of this policy's rollouts."""
        # Changing the envs' parameters can replace their spaces, which makes everything in the caches stale.
        if any(map(operator.is_not, spaces := self._stack.spaces(), self._spaces)):
            self._layouts, self._bound, self._spaces = {}, None, spaces
        if (kind := (policy is None, gives_log_probs(policy), next_masks, strided)) not in self._layouts:
            self._layouts[kind] = RolloutLayout(self._stack.batch, spaces, policy, next_masks, strided)
        return self._layouts[kind]

    def collect(
        self, policy: MLPPolicy | None, layout: RolloutLayout, returns: np.ndarray, arrays: dict[str, Any]
    ) -> np.ndarray:
        """Fill a rollout's arrays, and update the (N,) running `returns` in place.

        The result is a (T, N) array that holds each episode's return at the step where it ended.
        """
        stack, shape = self._stack, arrays["rewards"].shape
        scratch = layout.buffers.empty
        records = {name: scratch(f"{name} as records", field.layout(*shape)) for name, field in layout.records.items()}
        trees = arrays | arrays["extras"]
        filled: dict[str, Any] = {name: trees.get(name) for name in layout.fields} | records
        filled["episode_returns"] = scratch("episode_returns", (shape, np.float64))
        setup = stack.kernel_setup(updates_wrappers=True)
        filled["repeats_taken"] = taken = scratch("repeats_taken", (shape, np.int32)) if setup.repeats > 1 else None
        envs, bound, wrappers = self._kernel_arguments(setup, policy)
        rollouts.collect(envs, bound, wrappers, shape[0], returns, **filled)
        for name, array in records.items():
            if layout.strided:
                (arrays if name in arrays else arrays["extras"])[name] = _members_of(array)
            else:
                map_tree(np.copyto, trees[name], _members_of(array))
        flags = arrays["terminated"], arrays["truncated"], arrays["valid"]
        steps_taken = arrays["valid"] if taken is None else taken
        observations = arrays["observations"], arrays["next_observations"]
        stack.after_rollout(setup, RolloutSteps(arrays["rewards"], *flags, steps_taken, observations))
        return filled["episode_returns"]

    def play_episodes(self, policy: MLPPolicy | None, steps: int) -> NDArray[np.float64]:
        """Play the current episodes on a copy of the envs, for at most `steps` steps, and return their (N,) returns."""
        return rollouts.play_episodes(
            *self._kernel_arguments(self._stack.kernel_setup(updates_wrappers=False), policy), steps
        )

    def _kernel_arguments(
        self, setup: KernelSetup, policy: MLPPolicy | None
    ) -> tuple[Engine, BoundPolicy, PackedWrappers]:
        """Return the envs, the policy and the wrappers as the compiled objects that the kernel takes."""
        envs = self._stack.batch.engine
        if self._bound is None or self._bound[0] is not policy:
            self._bound = policy, bind_policy(policy, *self._spaces, envs.threads)
        return (
            envs,
            self._bound[1],
            PackedWrappers(envs, setup.action_maps, list(setup.transforms.values()), setup.repeats),
        )


def _members_of(records: np.ndarray) -> Any:
    """Return nested dicts with a view of each member of a structured array."""
    return {name: _members_of(records[name]) for name in records.dtype.names} if records.dtype.names else records
