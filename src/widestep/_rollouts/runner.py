"""Runs one rollout after another, in the kernel if possible and otherwise from Python, and tracks episode returns."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from widestep._base.memory import require_memory
from widestep._base.outputs import require_fillable, require_separate
from widestep._base.trees import leaves, map_tree
from widestep._env.inspection import layers_of
from widestep._env.seeding import Seeds
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.kernel_steps import KernelStepper, runs_in_kernel
from widestep._rollouts.outside_moves import move_mark
from widestep._rollouts.python_policies import Policy
from widestep._rollouts.python_steps import PythonStepper
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.timers import Timers
from widestep._tasks.registered_task import MAX_STEPS
from widestep.wrappers._base import WrapperStack, stack_of

_WARM_UP_STEPS = 64


@dataclass
class EndedEpisodes:
    """The episodes that ended during a rollout, ordered by the step on which they ended and then by env."""

    returns: np.ndarray
    lengths: np.ndarray
    steps: np.ndarray  # Each episode ended on this step of the rollout.
    valid_steps: int  # This counts the valid steps of the whole rollout, whether or not their episodes ended.


class RolloutRunner:
    """A runner that produces consecutive rollouts from one vector env, for `Collector`, the learners and Ray's shards.

    It starts by resetting the envs. If `running_returns` is given, it continues their current episodes instead, which
    is possible only with widestep envs.
    """

    # A runner from an older pickle lacks these three attributes.
    _seeds: Seeds = None
    _layers: list[gymnasium.vector.VectorEnv] | None = None  # These are the wrappers and the envs, outermost first.
    _mark: object = None  # This is the envs' `move_mark` from when the runner last moved them, if it needs one.

    def __init__(
        self, envs: gymnasium.vector.VectorEnv, seeds: Seeds, running_returns: ArrayLike | None = None
    ) -> None:
        self._envs, self._seeds = envs, seeds
        self._inspect_envs()
        # This is True while a rollout is under way. If it is still True at the next one, the last was interrupted.
        self._cut_off = False
        if running_returns is None:
            self._start_episodes(seeds)
        else:
            self.set_running_returns(running_returns)

    def _inspect_envs(self) -> None:
        """Prepare to step the envs through the wrappers that they have now."""
        # `_stack`, `_batch` and `_kernel` are None unless these are widestep envs, bare or in our own wrappers.
        self._stack = stack_of(self._envs)
        self._batch = self._stack.batch if self._stack else None
        self._stepper = PythonStepper(self._envs, self._seeds)
        self._kernel = KernelStepper(self._stack) if self._stack else None
        self._layers = list(layers_of(self._envs))

    def _start_episodes(self, seeds: Seeds) -> None:
        self._cut_off = True  # If the reset fails, the next rollout must try it again.
        if self._has_other_layers():
            self._inspect_envs()
        self._stepper.reset(seeds)
        self.set_running_returns(np.zeros(self._envs.num_envs))
        self._note_position()

    def _note_position(self) -> None:
        """Record that the envs are where the runner has just left them."""
        # The runner picks up widestep's envs and wrappers wherever they are. Of any others, it knows only what it saw.
        self._mark = None if self._stack else move_mark(self._envs)
        self._cut_off = False

    def _has_other_layers(self) -> bool:
        """Return True if someone has assigned other envs to a wrapper's `env`."""
        return self._layers is not None and self._layers != list(layers_of(self._envs))

    def was_cut_off(self) -> bool:
        """Return True if the last rollout was interrupted, so that the next one starts new episodes."""
        return self._cut_off

    def has_lost_track(self) -> bool:
        """Return True if someone else has replaced or moved the envs, so that the runner cannot go on from there."""
        return self._has_other_layers() or (self._mark is not None and self._mark != move_mark(self._envs))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the mark, because a copy of the envs counts its moves afresh."""
        return vars(self) | {"_mark": None, "_cut_off": self._cut_off or self.has_lost_track()}

    def warm_up(self, seeds: Seeds) -> None:
        """Give a new normalization wrapper some random steps to learn from, and then reset the envs again.

        After only a reset, its estimate of the variance is tiny, so it would greatly magnify what follows.
        """
        if self._stack and self._stack.fits_kernel and self._stack.needs_warm_up():
            self.run(None, _WARM_UP_STEPS, None, Timers())
            self._start_episodes(seeds)

    def set_running_returns(self, running_returns: ArrayLike | None) -> None:
        """Set the returns so far of the episodes that the envs are in now."""
        self._returns = np.array(running_returns, np.float64)
        # The engine counts the calls that step the envs, which shows later whether anyone else has stepped them.
        self._moves = self._batch and self._batch.engine.moves

    def running_returns(self) -> NDArray[np.float64]:
        """Return the sum of the rewards so far in each env's episode. The array is not a copy.

        An entry is NaN if part of its episode was played elsewhere, where nothing summed the rewards.
        """
        batch = self._batch
        if self._has_other_layers():
            return np.full(self._envs.num_envs, np.nan)
        if batch is None:
            return self._returns
        if batch.episode_stats:
            return batch.arrays["returns"]
        if batch.engine.moves != self._moves:
            self.set_running_returns(np.full(batch.count, np.nan))
        self._returns[batch.arrays["steps"] == 0] = 0
        return self._returns

    def runs_in_kernel(self, policy: Policy) -> bool:
        stack = stack_of(self._envs) if self._has_other_layers() else self._stack
        return stack is not None and stack.fits_kernel and runs_in_kernel(policy)

    def run(
        self,
        policy: Policy,
        steps: int,
        out: Rollout | None,
        timers: Timers,
        next_masks: bool = False,
        strided: bool = False,
    ) -> tuple[Rollout, EndedEpisodes]:
        """Run the next rollout, and return it with the episodes that ended in it.

        It starts new episodes first if an exception interrupted the last call, or if it has lost track of the envs.
        With `next_masks`, the rollout has the masks of its next observations too, if the envs may have any. With
        `strided`, the entries of a dict may be views that are not contiguous, which saves copying them.
        """
        if self._cut_off or self.has_lost_track():
            self._start_episodes(None)
        if self._stack and self._stack.fits_kernel and runs_in_kernel(policy):
            arrays, episode_returns = self._fill_in_kernel(self._stack, policy, steps, out, timers, next_masks, strided)
        else:
            arrays, episode_returns = self._fill_from_python(policy, steps, out, timers, next_masks)
        self._moves = self._batch and self._batch.engine.moves
        self._note_position()
        rollout = out or Rollout(**arrays, policy_version=0)
        return rollout, _ended_episodes(rollout, episode_returns, nan_is_unknown=self._batch is not None)

    def _fill_in_kernel(
        self,
        stack: WrapperStack,
        policy: MLPPolicy | None,
        steps: int,
        out: Rollout | None,
        timers: Timers,
        next_masks: bool,
        strided: bool,
    ) -> tuple[dict[str, Any], np.ndarray]:
        """Return the rollout's arrays, and a (T, N) array that holds an episode's return at the step where it ended."""
        assert self._kernel is not None
        layout = self._kernel.layout(policy, next_masks, strided)
        arrays = layout.arrays(steps, out)
        with timers("kernel"), stack.batch.lock:
            returns = self.running_returns()
            self._cut_off = True
            return arrays, self._kernel.collect(policy, layout, returns, arrays)

    def _fill_from_python(
        self, policy: Policy, steps: int, out: Rollout | None, timers: Timers, next_masks: bool
    ) -> tuple[dict[str, Any], np.ndarray]:
        """Return the same as `_fill_in_kernel`, but step the envs from Python."""
        stepper, shape = self._stepper, (steps, self._envs.num_envs)
        if self._stack:
            self._catch_up_stepper(self._stack)
        # Until the policy has been called, only the size of the observations and next observations is known.
        if out is None:
            size = sum(array.nbytes for array in leaves(stepper.observations))
            require_memory(2 * steps * size, f"a rollout of {steps} steps")
        self._cut_off = True
        decision = stepper.decide(policy, timers)
        self._cut_off = False  # The envs have not moved yet, so refusing `out` must not end their episodes.
        arrays: dict[str, Any] = {}
        if out is not None:
            arrays = _arrays_for(_with_rewards_of(out, stepper.step_template(decision)), steps, out)

        self._cut_off, episode_returns = True, np.empty(shape)
        for index in range(steps):
            step = stepper.step(stepper.decide(policy, timers) if index else decision, timers, next_masks)
            arrays = arrays or _arrays_for(step, steps, None)
            if "action_mask" in step["extras"] and "action_mask" not in arrays["extras"]:
                # These are the envs' first masks, so every action was allowed on the earlier steps.
                arrays["extras"]["action_mask"] = np.ones((steps, *step["extras"]["action_mask"].shape), np.bool_)
                if out is not None:
                    out.extras["action_mask"] = arrays["extras"]["action_mask"]
            if (step["log_probs"] is None) != (arrays["log_probs"] is None):
                raise ValueError("the policy must give log_probs on every step or on none")
            map_tree(lambda rows, row, index=index: np.copyto(rows[index], row), arrays, step)
            episode_returns[index] = self._returns + stepper.own_rewards
            self._returns = np.where(step["terminated"] | step["truncated"], 0, episode_returns[index])
        return arrays, episode_returns

    def _catch_up_stepper(self, stack: WrapperStack) -> None:
        """Give the Python stepper the envs' current state, since the kernel or the user may have stepped them."""
        with (batch := stack.batch).lock:
            batch.require_started()
            (observations, info), ended = stack.observe(), batch.ended()
            # The envs count every repeat of an action, and a rollout counts the action once. This rounds up.
            lengths = -(-batch.arrays["steps"] // min(stack.repeats, MAX_STEPS))
            self._returns = self.running_returns().copy()
        self._stepper.resume(observations, info, ended)
        self._stepper.lengths, self._returns[ended] = np.where(ended, 0, lengths), 0


def _ended_episodes(rollout: Rollout, episode_returns: np.ndarray, nan_is_unknown: bool) -> EndedEpisodes:
    """Return the episodes that ended in the rollout. With `nan_is_unknown`, leave out those whose return is NaN."""
    ends = np.flatnonzero(rollout.terminated | rollout.truncated)
    if nan_is_unknown:
        ends = ends[~np.isnan(episode_returns.reshape(-1)[ends])]
    return EndedEpisodes(
        episode_returns.reshape(-1)[ends],
        rollout.episode_steps.reshape(-1)[ends].astype(np.int64) + 1,
        ends // episode_returns.shape[1],
        int(np.count_nonzero(rollout.valid)),
    )


def _with_rewards_of(out: Rollout, step: dict[str, Any]) -> dict[str, Any]:
    """Add rewards to a step template that lacks them, in the dtype of `out.rewards` if that is a float.

    The reward dtype of another library's envs is unknown until they have stepped, so any float dtype is accepted.
    """
    is_float = isinstance(out.rewards, np.ndarray) and out.rewards.dtype.kind == "f"
    return step | {
        "rewards": step.get("rewards", np.zeros(len(step["valid"]), out.rewards.dtype if is_float else float))
    }


def _arrays_for(step: dict[str, Any], steps: int, out: Rollout | None) -> dict[str, Any]:
    """Return arrays that hold `steps` steps like this one: those of `out` after checking them, or else new ones."""
    if out is not None:
        arrays = {name: _checked_out_field(tree, steps, getattr(out, name), name) for name, tree in step.items()}
        require_separate(arrays)
        return arrays
    require_memory(steps * sum(array.nbytes for array in leaves(step)), f"a rollout of {steps} steps")
    return map_tree(lambda row: np.empty((steps, *row.shape), row.dtype), step)


def _checked_out_field(row: Any, steps: int, rows: Any, name: str) -> Any:
    """Return `rows`, which is the field `name` of `out`, after checking that it can hold `steps` values like `row`."""
    if (row is None) != (rows is None):
        raise ValueError(f"out {'has' if row is None else 'lacks'} {name}, unlike this rollout")
    if isinstance(row, dict) and isinstance(rows, dict) and row.keys() != rows.keys():
        raise ValueError(f"out.{name} has the keys {list(rows)}, but this rollout has {list(row)}")
    return map_tree(lambda one, many: require_fillable(many, f"out.{name}", (steps, *one.shape), one.dtype), row, rows)
