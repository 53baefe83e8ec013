"""Twin Delayed DDPG (Fujimoto, van Hoof and Meger, 2018). Its losses are in cext/learners/sac_and_td3.pxi."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from gymnasium import Space

from widestep._learn import foreign_names
from widestep._learn.algorithms.off_policy.actor_critic import ActorCriticModel, checked_action_noise
from widestep._learn.algorithms.off_policy.agent import OffPolicyAgent
from widestep._learn.algorithms.off_policy.settings import SB3, OffPolicySettings
from widestep._learn.settings import COUNT, NOT_NEGATIVE, setting


@dataclass(frozen=True)
class TD3Settings(OffPolicySettings):
    """TD3's hyperparameters, which docs/guides/off-policy.md describes."""

    ALGORITHM = "TD3"
    FOREIGN_NAMES = foreign_names.FOR_TD3
    SWITCHED_OFF: ClassVar[Mapping[str, Any]] = {"action_noise": 0.0}

    action_noise: float = setting(0.2, checked_action_noise)
    policy_delay: int = setting(2, COUNT)
    target_policy_noise: float = setting(0.2, NOT_NEGATIVE)
    target_noise_clip: float = setting(0.5, NOT_NEGATIVE)

    @classmethod
    def preset_values(cls, preset: str, action_space: Space) -> Mapping[str, Any]:
        return SB3 | {"hidden": (400, 300), "learning_rate": 1e-3, "action_noise": 0.0}


class TD3Model(ActorCriticModel):
    """The actor is deterministic, and has a target network of its own."""

    METRICS = "critic_loss", "actor_loss"

    settings: TD3Settings

    def _network_sizes(self) -> Mapping[str, tuple[int, int]]:
        return {**dict.fromkeys(("actor", "target_actor"), (self._inputs, self._action_size)), **self._critic_sizes()}

    def _policy_options(self, deterministic: bool) -> dict[str, Any]:
        if deterministic or not self.settings.action_noise:
            return {"squash": True, "deterministic": True}
        # An `MLPPolicy` can add noise only before its tanh.
        return {"squash": True, "log_std": min(math.log(self.settings.action_noise), 20)}

    def prepare(self) -> None:
        super().prepare()
        learner, settings = self._learner, self.settings
        learner.policy_delay = learner.target_interval = settings.policy_delay
        learner.target_policy_noise, learner.target_noise_clip = (
            settings.target_policy_noise,
            settings.target_noise_clip,
        )


class TD3(OffPolicyAgent):
    """A Twin Delayed DDPG agent whose steps and updates run in compiled code, without PyTorch.

    Each setting is also an attribute. Assigning one takes effect from the next row of the history, except that
    `num_envs`, `hidden`, `activation`, `normalize` and `buffer_size` refuse to change.

    Args:
        envs: A task's id, or any Gymnasium vector env with bounded `Box` actions. The agent resets the envs.
        seed: The seed for the whole run, or None for a random one. The results do not depend on the thread count.
        curriculum: A curriculum, which is applied to the envs at once and advanced as the agent learns.
        num_threads: The maximum number of threads for the updates, and for envs that are made from an id.
        **settings: Any of `num_envs`, `hidden`, `activation`, `learning_rate`, `anneal`, `gamma`, `normalize`,
            `evaluate_every`, `buffer_size`, `learning_starts`, `batch_size`, `tau`, `train_freq`, `gradient_steps`,
            `action_noise`, `policy_delay`, `target_policy_noise` and `target_noise_clip`.
            Those that Stable-Baselines3 also has mean the same here. The rest take the values that were tuned for the
            task, or with `preset="sb3"` that library's defaults.

    Raises:
        TypeError: If a setting is unknown, an argument has the wrong type, or the envs have other actions.
        ValueError: If the task's id is unknown, a setting is out of range, or `num_envs` differs from that of `envs`.
        MemoryError: If the networks or the replay buffer would not fit in memory.

    Examples:
        >>> import widestep
        >>> widestep.TD3("Pendulum-v1", seed=0).learn(2048)
        TD3(Pendulum-v1, num_timesteps=2048)
    """

    _SETTINGS, _MODEL = TD3Settings, TD3Model
    _METRICS = (*TD3Model.METRICS, "learning_rate")
