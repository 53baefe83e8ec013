"""Soft Actor-Critic (Haarnoja et al., 2018). Its losses are in cext/learners/sac_and_td3.pxi."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from widestep._learn import foreign_names
from widestep._learn.algorithms.off_policy.actor_critic import ActorCriticModel, checked_action_noise
from widestep._learn.algorithms.off_policy.agent import OffPolicyAgent
from widestep._learn.algorithms.off_policy.model import OffPolicyModel
from widestep._learn.algorithms.off_policy.settings import SB3, OffPolicySettings
from widestep._learn.settings import COUNT, MAX_FLOAT32, NOT_NEGATIVE, number, setting


def _first_ent_coef(text: str) -> float:
    """Return the value from which a learned coefficient starts, given "auto" or a text such as "auto_0.1"."""
    with contextlib.suppress(ValueError):
        first = 1.0 if text == "auto" else float(text.removeprefix("auto_"))
        if text.startswith("auto") and 0 < first < MAX_FLOAT32:
            return first
    raise ValueError(f"ent_coef is {text!r}, but must be a number, 'auto', or 'auto_' and a first value above 0")


def _ent_coef(value: object, name: str) -> float | str:
    if not isinstance(value, str):
        return NOT_NEGATIVE(value, name)
    _first_ent_coef(value)
    return value


def _target_entropy(value: object, name: str) -> float | str:
    return value if isinstance(value, str) and value == "auto" else number(-MAX_FLOAT32, MAX_FLOAT32)(value, name)


@dataclass(frozen=True)
class SACSettings(OffPolicySettings):
    """SAC's hyperparameters, which docs/guides/off-policy.md describes."""

    ALGORITHM = "SAC"
    FOREIGN_NAMES = foreign_names.FOR_SAC

    ent_coef: float | str = setting("auto_0.1", _ent_coef)
    target_entropy: float | str = setting("auto", _target_entropy)
    target_update_interval: int = setting(1, COUNT)
    action_noise: float = setting(0.0, checked_action_noise)

    @classmethod
    def preset_values(cls, preset: str, action_space: Space) -> Mapping[str, Any]:
        return SB3 | {"hidden": (256, 256), "learning_rate": 3e-4, "ent_coef": "auto"}


class SACModel(ActorCriticModel):
    """The actor's outputs are the means of a Gaussian, and then its log standard deviations."""

    METRICS = "critic_loss", "actor_loss", "ent_coef"

    settings: SACSettings

    def _network_sizes(self) -> Mapping[str, tuple[int, int]]:
        return {"actor": (self._inputs, 2 * self._action_size), **self._critic_sizes()}

    def _policy_options(self, deterministic: bool) -> dict[str, Any]:
        return {"log_std": "outputs", "squash": True, "deterministic": deterministic}

    def _live_options(self) -> dict[str, Any]:
        return self._policy_options(deterministic=False)

    def restart_ent_coef(self) -> None:
        """Forget the learned coefficient, so that `prepare` starts it from the value in the settings."""
        self._learner.entropy_state[:] = 0

    def prepare(self) -> None:
        super().prepare()
        learner, ent_coef, target = self._learner, self.settings.ent_coef, self.settings.target_entropy
        learner.ent_coef = math.nan if isinstance(ent_coef, str) else ent_coef
        learner.target_entropy = -self._action_size if isinstance(target, str) else target
        learner.target_interval = self.settings.target_update_interval
        if isinstance(ent_coef, str) and not learner.entropy_state[3]:  # It has not begun to learn.
            learner.entropy_state[0] = np.log(_first_ent_coef(ent_coef))


class SAC(OffPolicyAgent):
    """A Soft Actor-Critic agent whose steps and updates run in compiled code, without PyTorch.

    Each setting is also an attribute. Assigning one takes effect from the next row of the history, except that
    `num_envs`, `hidden`, `activation`, `normalize` and `buffer_size` refuse to change.

    Args:
        envs: A task's id, or any Gymnasium vector env with bounded `Box` actions. The agent resets the envs.
        seed: The seed for the whole run, or None for a random one. The results do not depend on the thread count.
        curriculum: A curriculum, which is applied to the envs at once and advanced as the agent learns.
        num_threads: The maximum number of threads for the updates, and for envs that are made from an id.
        **settings: Any of `num_envs`, `hidden`, `activation`, `learning_rate`, `anneal`, `gamma`, `normalize`,
            `evaluate_every`, `buffer_size`, `learning_starts`, `batch_size`, `tau`, `train_freq`, `gradient_steps`,
            `ent_coef`, `target_entropy`, `target_update_interval` and `action_noise`.
            Those that Stable-Baselines3 also has mean the same here. The rest take the values that were tuned for the
            task, or with `preset="sb3"` that library's defaults.

    Raises:
        TypeError: If a setting is unknown, an argument has the wrong type, or the envs have other actions.
        ValueError: If the task's id is unknown, a setting is out of range, or `num_envs` differs from that of `envs`.
        MemoryError: If the networks or the replay buffer would not fit in memory.

    Examples:
        >>> import widestep
        >>> widestep.SAC("Pendulum-v1", seed=0).learn(2048)
        SAC(Pendulum-v1, num_timesteps=2048)
    """

    _SETTINGS, _MODEL = SACSettings, SACModel
    _METRICS = (*SACModel.METRICS, "learning_rate")

    _model: SACModel

    def _with_settings(self, settings: Any) -> OffPolicyModel:
        if settings.ent_coef != self._model.settings.ent_coef and str(settings.ent_coef).startswith("auto_"):
            self._model.restart_ent_coef()
        return super()._with_settings(settings)
