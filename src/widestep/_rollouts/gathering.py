"""Fills one rollout after another: in the kernel where it can, and from Python otherwise."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from widestep._base.inputs import require_fillable, require_separate
from widestep._base.memory import require_memory
from widestep._base.trees import leaves, map_tree
from widestep._env.seeding import Seeds
from widestep._rollouts.kernel_steps import KernelStepper, runs_in_kernel
from widestep._rollouts.python_policies import Policy
from widestep._rollouts.python_steps import PythonStepper
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.timers import Timers
from widestep._tasks.registry import MAX_STEPS
from widestep.wrappers._base import Stack, stack_of

_WARM_UP_STEPS = 64


@dataclass
class Episodes:
    """Those that ended in a rollout, in the order of time and then of envs."""

    returns: np.ndarray
    lengths: np.ndarray
    steps: np.ndarray  # of the rollout, on which they ended
    valid_steps: int  # in the whole rollout


class Gatherer:
    """Resets the envs, unless it is to go on from `running_returns`, which only widestep envs can."""

    def __init__(self, envs: gymnasium.vector.VectorEnv, seeds: Seeds, running_returns: Any = None) -> None:
        self._envs, self._stack = envs, stack_of(envs)
        self._batch = self._stack.batch if self._stack else None
        self._stepper = PythonStepper(envs, seeds)
        self._kernel: Any = self._stack and KernelStepper(self._stack)
        self._cut_off = False
        if running_returns is None:
            self._start_episodes(seeds)
        else:
            self.go_on_from(running_returns)

    def _start_episodes(self, seeds: Seeds) -> None:
        self._stepper.reset(seeds)
        self.go_on_from(np.zeros(self._envs.num_envs))
        self._cut_off = False

    def warm_up(self, seeds: Seeds) -> None:
        """Teach a normaliser that has seen only a reset, whose spread is tiny, by random steps. Then start again."""
        if self._stack and self._stack.fits_kernel and self._stack.is_untaught():
            self.gather(None, _WARM_UP_STEPS, None, Timers())
            self._start_episodes(seeds)

    def go_on_from(self, running_returns: Any) -> None:
        """Take these for the returns of the episodes that the envs are in now."""
        self._returns = np.array(running_returns, np.float64)
        self._moves = self._batch and self._batch.engine.moves

    def running_returns(self) -> np.ndarray:
        """So far, for each env. NaN stands for an episode that was partly played elsewhere, where nobody summed it."""
        batch = self._batch
        if batch is None:
            return self._returns
        if batch.episode_stats:
            return batch.arrays["returns"]
        if batch.engine.moves != self._moves:
            self.go_on_from(np.full(batch.count, np.nan))
        self._returns[batch.arrays["steps"] == 0] = 0
        return self._returns

    def runs_in_kernel(self, policy: Policy) -> bool:
        return self._stack is not None and self._stack.fits_kernel and runs_in_kernel(policy)

    def gather(self, policy: Policy, steps: int, out: Rollout | None, timers: Timers) -> tuple[Rollout, Episodes]:
        """If an exception cuts a call off, the next one starts new episodes."""
        if self._cut_off:
            self._start_episodes(None)
        if self._stack and self.runs_in_kernel(policy):
            arrays, episode_returns = self._fill_in_kernel(self._stack, policy, steps, out, timers)
        else:
            arrays, episode_returns = self._fill_from_python(policy, steps, out, timers)
        self._moves = self._batch and self._batch.engine.moves
        self._cut_off = False
        rollout = out or Rollout(**arrays, policy_version=0)
        return rollout, _ended_episodes(rollout, episode_returns, self._batch is not None)

    def _fill_in_kernel(
        self, stack: Stack, policy: Any, steps: int, out: Rollout | None, timers: Timers
    ) -> tuple[dict[str, Any], np.ndarray]:
        arrays = self._kernel.layout(policy).arrays(steps, out)
        with timers("kernel"), stack.batch.lock:
            returns = self.running_returns()
            self._cut_off = True
            return arrays, self._kernel.collect(policy, returns, arrays)

    def _fill_from_python(
        self, policy: Policy, steps: int, out: Rollout | None, timers: Timers
    ) -> tuple[dict[str, Any], np.ndarray]:
        stepper, shape = self._stepper, (steps, self._envs.num_envs)
        if stack := self._stack:  # the kernel, or the user, may have moved them
            with (batch := stack.batch).lock:
                batch.require_started()
                shown, ended = stack.observe(), batch.ended()
                lengths = -(-batch.arrays["steps"] // min(stack.repeats, MAX_STEPS))
                self._returns = self.running_returns().copy()
            stepper.resume(*shown, ended)
            stepper.lengths, self._returns[ended] = np.where(ended, 0, lengths), 0
        # The rest of the layout is known only once the policy has answered.
        if out is None:
            size = sum(array.nbytes for array in leaves(stepper.observations))
            require_memory(2 * steps * size, f"a rollout of {steps} steps")
        self._cut_off = True
        decision = stepper.decide(policy, timers)
        self._cut_off = False  # an unsuitable `out` changes nothing
        arrays: dict[str, Any] = {}
        if out is not None:
            arrays = _arrays_for(_with_rewards_of(out, stepper.foreseen(decision)), steps, out)

        self._cut_off, episode_returns = True, np.empty(shape)
        for index in range(steps):
            step = stepper.step(stepper.decide(policy, timers) if index else decision, timers)
            arrays = arrays or _arrays_for(step, steps, None)
            if (step["log_probs"] is None) != (arrays["log_probs"] is None):
                raise ValueError("the policy must give log_probs on every step or on none")
            map_tree(lambda rows, row, index=index: np.copyto(rows[index], row), arrays, step)
            episode_returns[index] = self._returns + stepper.own_rewards
            self._returns = np.where(step["terminated"] | step["truncated"], 0, episode_returns[index])
        return arrays, episode_returns


def _ended_episodes(rollout: Rollout, episode_returns: np.ndarray, nan_is_unknown: bool) -> Episodes:
    ends = np.flatnonzero(rollout.terminated | rollout.truncated)
    if nan_is_unknown:
        ends = ends[~np.isnan(episode_returns.reshape(-1)[ends])]
    return Episodes(
        episode_returns.reshape(-1)[ends],
        rollout.episode_steps.reshape(-1)[ends].astype(np.int64) + 1,
        ends // episode_returns.shape[1],
        int(np.count_nonzero(rollout.valid)),
    )


def _with_rewards_of(out: Rollout, step: dict[str, Any]) -> dict[str, Any]:
    """Until other libraries' envs have stepped, the dtype of their rewards is unknown, and any float will do."""
    is_float = isinstance(out.rewards, np.ndarray) and out.rewards.dtype.kind == "f"
    return step | {
        "rewards": step.get("rewards", np.zeros(len(step["valid"]), out.rewards.dtype if is_float else float))
    }


def _arrays_for(step: dict[str, Any], steps: int, out: Rollout | None) -> dict[str, Any]:
    if out is not None:
        arrays = {name: _rows_like(tree, steps, getattr(out, name), name) for name, tree in step.items()}
        require_separate(arrays)
        return arrays
    require_memory(steps * sum(array.nbytes for array in leaves(step)), f"a rollout of {steps} steps")
    return map_tree(lambda row: np.empty((steps, *row.shape), row.dtype), step)


def _rows_like(row: Any, steps: int, rows: Any, name: str) -> Any:
    if (row is None) != (rows is None):
        raise ValueError(f"out {'has' if row is None else 'lacks'} {name}, unlike this rollout")
    if isinstance(row, dict) and isinstance(rows, dict) and row.keys() != rows.keys():
        raise ValueError(f"out.{name} has the keys {list(rows)}, but this rollout has {list(row)}")
    return map_tree(lambda one, many: require_fillable(many, f"out.{name}", (steps, *one.shape), one.dtype), row, rows)
