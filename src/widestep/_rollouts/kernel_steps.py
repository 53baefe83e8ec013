"""Runs a policy and the envs together inside the kernels."""

from typing import Any, TypeGuard

import numpy as np

from widestep._base.inputs import Layout, output_arrays
from widestep._env.batch import Batch
from widestep._env.vector import VectorEnv, batch_behind
from widestep._native import engine
from widestep._rollouts.policy import MLPPolicy, bind_policy, gives_log_probs, recorded_actions
from widestep._rollouts.rollout import Rollout


def own_batch(envs: Any) -> Batch | None:
    """The batch of bare widestep envs. A subclass may have changed `step`, so only the class itself counts."""
    return batch_behind(envs) if type(envs) is VectorEnv else None


def runs_in_kernel(policy: Any) -> TypeGuard[MLPPolicy | None]:
    """A subclass may have changed `__call__`, so only the class itself does."""
    return policy is None or type(policy) is MLPPolicy


def rollout_arrays(batch: Batch, policy: MLPPolicy | None, steps: int, out: Rollout | None) -> dict[str, Any]:
    """The arrays of a rollout that runs in the kernel: those of `out`, once checked, or else new ones."""
    shape, fields = (steps, batch.count), batch.fields
    layouts: dict[str, Layout | None] = {
        "observations": fields.observations.layout(*shape),
        "actions": recorded_actions(batch.action_space).layout(*shape),
        "log_probs": (shape, np.float32) if gives_log_probs(policy) else None,
        "rewards": fields.rewards.layout(*shape),
        "next_observations": fields.observations.layout(*shape),
        **dict.fromkeys(("terminated", "truncated", "valid"), (shape, np.bool_)),
        "episode_steps": (shape, np.int32),
    }
    if out is not None and out.extras:
        raise ValueError("out has extras, unlike this rollout")
    return output_arrays(layouts, out, f"a rollout of {steps} steps") | {"extras": {}}


def collect_in_kernel(
    batch: Batch, policy: MLPPolicy | None, returns: np.ndarray, arrays: dict[str, Any]
) -> np.ndarray:
    """Fill a rollout's arrays, and carry the running `returns` on. The result has a return where an episode ended."""
    episode_returns = np.empty(arrays["rewards"].shape)
    filled = {name: array for name, array in arrays.items() if name != "extras"}
    engine.collect(
        batch.engine,
        _bound(batch, policy),
        len(episode_returns),
        returns,
        **filled,
        action_masks=None,
        info=None,
        episode_returns=episode_returns,
    )
    return episode_returns


def play_in_kernel(batch: Batch, policy: MLPPolicy | None, steps: int) -> np.ndarray:
    """The return of each env's running episode, played on a copy for at most so many steps."""
    return engine.play_episodes(batch.engine, _bound(batch, policy), steps)


def _bound(batch: Batch, policy: MLPPolicy | None) -> engine.BoundPolicy:
    return bind_policy(policy, batch.observation_space, batch.action_space, batch.engine.threads)
