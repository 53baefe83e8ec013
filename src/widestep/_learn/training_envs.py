"""The envs that an agent trains on, together with their running episodes and their curriculum."""

from collections.abc import Callable
from typing import Self

import gymnasium
import numpy as np

from widestep._curriculum.curriculum import Curriculum, begin_lessons
from widestep._env.batch import batch_of
from widestep._learn.evaluation import can_be_copied, evaluation_returns
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.runner import EndedEpisodes, RolloutRunner
from widestep._rollouts.timers import Timers


def task_id_of(envs: gymnasium.vector.VectorEnv) -> str | None:
    """Return the id of the envs' task, if they have one. Gymnasium's own env of a task has the same id as ours."""
    bare = envs.unwrapped
    batch, spec = batch_of(bare), bare.spec
    if spec is None and isinstance(bare, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv):
        spec = bare.get_attr("spec")[0]
    return batch.task.id if batch else spec.id if spec else None


def requested_backend(envs: gymnasium.vector.VectorEnv) -> str | None:
    """Return the backend that widestep's envs were made with, or None if they take the default or are not ours."""
    batch = batch_of(envs.unwrapped)
    return batch.arguments["backend"] if batch else None


class TrainingEnvs:
    """The envs from which an agent collects one rollout after another.

    Attributes:
        envs: The vector env, with any wrappers.
        curriculum: The curriculum that sets the envs' parameters, or None.
        name: The task's id, or else the name of the envs' class.
    """

    def __init__(self, envs: gymnasium.vector.VectorEnv, runner: RolloutRunner, curriculum: Curriculum | None) -> None:
        self.envs, self.curriculum = envs, curriculum
        self.name = task_id_of(envs) or type(envs).__name__
        self._runner, self._timers = runner, Timers()
        # This is set when something else has run on these envs, so that the next rollout resets them first.
        self._restart_seed: int | None = None

    @classmethod
    def start(cls, envs: gymnasium.vector.VectorEnv, seed: int, curriculum: Curriculum | None) -> Self:
        """Apply the curriculum's current lessons to the envs, reset them, and warm up any normalising wrapper."""
        if not isinstance(curriculum, Curriculum | None):
            raise TypeError(f"curriculum must be a widestep.Curriculum, not {type(curriculum).__name__}")
        if curriculum:
            begin_lessons(curriculum, envs)
        runner = RolloutRunner(envs, seed)
        runner.warm_up(seed)
        return cls(envs, runner, curriculum)

    def restart_if_moved(self, draw_seed: Callable[[], int]) -> None:
        """If the runner has lost track of the envs, seed the new episodes that it must start in the next rollout."""
        if self._restart_seed is None and self._runner.has_lost_track():
            self._restart_seed = draw_seed()

    def collect(self, policy: MLPPolicy, num_steps: int, next_masks: bool = False) -> tuple[Rollout, EndedEpisodes]:
        """Step each env `num_steps` times, and return the rollout and the episodes that ended in it."""
        if self._restart_seed is not None:
            self._runner, self._restart_seed = RolloutRunner(self.envs, self._restart_seed), None
        return self._runner.run(policy, num_steps, None, self._timers, next_masks, strided=True)

    def was_cut_off(self) -> bool:
        """Return True if the last rollout was interrupted, so that the next one starts new episodes."""
        return self._runner.was_cut_off()

    def running_returns(self) -> np.ndarray:
        """Return the (N,) returns of the running episodes so far."""
        return self._runner.running_returns()

    def evaluate(self, policy: MLPPolicy, num_episodes: int, rng: np.random.Generator) -> np.ndarray:
        """Return the policy's returns in at least `num_episodes` new episodes."""
        if not can_be_copied(self.envs):
            self._restart_seed = int(rng.integers(2**62))
        return evaluation_returns(self.envs, policy, num_episodes, rng)

    def advance_curriculum(self, returns: np.ndarray, progress: float) -> None:
        """Give the curriculum, if there is one, the latest episodes' returns and the fraction of training done."""
        if self.curriculum:
            self.curriculum.update(self.envs, returns, min(progress, 1.0))
