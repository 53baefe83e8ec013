"""Deep Q-learning (Mnih et al., 2015). Its loss is in cext/learners/dqn.pxi."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays
from widestep._base.inputs import number_in_range
from widestep._learn import foreign_names
from widestep._learn.algorithms.off_policy.agent import OffPolicyAgent
from widestep._learn.algorithms.off_policy.model import OffPolicyModel
from widestep._learn.algorithms.off_policy.settings import SB3, OffPolicySettings
from widestep._learn.algorithms.off_policy.transitions import Transitions
from widestep._learn.settings import CLIP, COUNT, FRACTION, STEP_INTERVAL, setting
from widestep._policy.trainable import InputScaling


@dataclass(frozen=True)
class DQNSettings(OffPolicySettings):
    """DQN's hyperparameters, which docs/guides/off-policy.md describes."""

    ALGORITHM = "DQN"
    FOREIGN_NAMES = foreign_names.FOR_DQN

    buffer_size: int = setting(100_000, STEP_INTERVAL)
    batch_size: int = setting(64, COUNT)
    tau: float = setting(0.5, FRACTION)
    target_update_interval: int = setting(256, STEP_INTERVAL)
    exploration_fraction: float = setting(0.03, FRACTION)
    exploration_initial_eps: float = setting(1.0, FRACTION)
    exploration_final_eps: float = setting(0.05, FRACTION)
    max_grad_norm: float = setting(10.0, CLIP)

    @classmethod
    def preset_values(cls, preset: str, action_space: Space) -> Mapping[str, Any]:
        own = {"learning_rate": 1e-4, "batch_size": 32, "tau": 1.0, "train_freq": 4, "target_update_interval": 10_000}
        return SB3 | own | {"exploration_fraction": 0.1}


class DQNModel(OffPolicyModel):
    """The one critic has an output for each action, and the policy takes the action of the largest."""

    METRICS = ("loss",)
    ACTING_NETWORK = "critic"

    settings: DQNSettings
    _progress = 0.0  # This fraction of the steps of `learn` had been taken at the latest step.

    def _action_sizes(self) -> tuple[int, int]:
        if not isinstance(self.action_space, spaces.Discrete):
            raise TypeError(f"DQN takes Discrete actions, not {self.action_space}: use PPO, or SAC for a Box")
        return 1, int(self.action_space.n)

    def _network_sizes(self) -> Mapping[str, tuple[int, int]]:
        return dict.fromkeys(("critic", "target_critic"), (self._inputs, self._action_sizes()[1]))

    @property
    def _exploration_rate(self) -> float:
        """The probability of a random action, which falls linearly over the first part of `learn`."""
        settings = self.settings
        if self._progress >= settings.exploration_fraction:
            return settings.exploration_final_eps
        fall = settings.exploration_initial_eps - settings.exploration_final_eps
        return settings.exploration_initial_eps - fall * self._progress / settings.exploration_fraction

    def _policy_options(self, deterministic: bool) -> dict[str, Any]:
        return {"deterministic": True, "epsilon": 0.0 if deterministic else self._exploration_rate}

    def _critic_scaling(self, scaling: InputScaling) -> InputScaling:
        return scaling

    def _values(self, rows: np.ndarray) -> np.ndarray:
        return self.networks["critic"].native.forward(rows, self._scaling).max(axis=1)

    def prepare(self) -> None:
        super().prepare()
        self._learner.max_grad_norm = self.settings.max_grad_norm

    def explore(self, progress: float) -> None:
        self._progress = progress
        self._live.explore(1.0 if self.is_warming_up else self._exploration_rate, 0, 0)

    def remember(self, transitions: Transitions, steps: int) -> None:
        """Add the transitions of this many env steps to the buffer, and update the target network if that is due.

        As in Stable-Baselines3, `target_update_interval` is rounded down to a multiple of the number of envs.
        """
        num_envs, before = self.settings.num_envs, self.steps_seen
        super().remember(transitions, steps)
        interval = max(self.settings.target_update_interval // num_envs, 1) * num_envs
        for _ in range(self.steps_seen // interval - before // interval):
            self._learner.update_targets()

    def take_metrics(self) -> dict[str, float]:
        return super().take_metrics() | {"exploration_rate": self._exploration_rate}

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super().parts()
        return header | {"progress": self._progress}, arrays

    @classmethod
    def from_parts(
        cls, header: dict[str, Any], arrays: Arrays, settings: OffPolicySettings, threads: int, backend: str | None
    ) -> Self:
        model = super().from_parts(header, arrays, settings, threads, backend)
        model._progress = number_in_range(header["progress"], "progress", 0, 1)
        return model


class DQN(OffPolicyAgent):
    """A deep Q-learning agent whose steps and updates run in compiled code, without PyTorch. It obeys action masks.

    Each setting is also an attribute. Assigning one takes effect from the next row of the history, except that
    `num_envs`, `hidden`, `activation`, `normalize` and `buffer_size` refuse to change.

    Args:
        envs: A task's id, or any Gymnasium vector env with `Discrete` actions. The agent resets the envs.
        seed: The seed for the whole run, or None for a random one. The results do not depend on the thread count.
        curriculum: A curriculum, which is applied to the envs at once and advanced as the agent learns.
        num_threads: The maximum number of threads for the updates, and for envs that are made from an id.
        **settings: Any of `num_envs`, `hidden`, `activation`, `learning_rate`, `anneal`, `gamma`, `normalize`,
            `evaluate_every`, `buffer_size`, `learning_starts`, `batch_size`, `tau`, `train_freq`, `gradient_steps`,
            `target_update_interval`, `exploration_fraction`, `exploration_initial_eps`, `exploration_final_eps` and
            `max_grad_norm`.
            Those that Stable-Baselines3 also has mean the same here. The rest take the values that were tuned for the
            task, or with `preset="sb3"` that library's defaults.

    Raises:
        TypeError: If a setting is unknown, an argument has the wrong type, or the envs have other actions.
        ValueError: If the task's id is unknown, a setting is out of range, or `num_envs` differs from that of `envs`.
        MemoryError: If the networks or the replay buffer would not fit in memory.

    Examples:
        >>> import widestep
        >>> widestep.DQN("CartPole-v1", seed=0).learn(2048)
        DQN(CartPole-v1, num_timesteps=2048)
    """

    _SETTINGS, _MODEL = DQNSettings, DQNModel
    _METRICS = ("loss", "exploration_rate", "learning_rate")
