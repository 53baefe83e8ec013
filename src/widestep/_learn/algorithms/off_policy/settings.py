"""The settings that SAC, TD3 and DQN share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from widestep._base.inputs import boolean, whole_number
from widestep._learn.settings import (
    COUNT,
    FRACTION,
    MAX_SAMPLES,
    NOT_NEGATIVE,
    STEP_INTERVAL,
    AgentSettings,
    activation_name,
    checked_step_count,
    setting,
)

# These are Stable-Baselines3's defaults for all three algorithms.
SB3 = {"num_envs": 1, "learning_starts": 100, "train_freq": 1, "gradient_steps": 1, "batch_size": 256, "tau": 0.005}
SB3 |= {"buffer_size": 1_000_000, "gamma": 0.99, "normalize": False}


def _train_freq(value: object, name: str) -> int:
    if isinstance(value, tuple | list) and len(value) == 2:  # Stable-Baselines3 also takes a number and its unit.
        if value[1] != "step":
            raise ValueError(f"{name} is {value!r}, but can be counted only in steps")
        value = value[0]
    return COUNT(value, name)


def _gradient_steps(value: object, name: str) -> int:
    return whole_number(value, name, -1, MAX_SAMPLES)


@dataclass(frozen=True)
class OffPolicySettings(AgentSettings):
    """The hyperparameters that docs/guides/off-policy.md describes for all three algorithms."""

    FIXED = "num_envs", "hidden", "activation", "normalize", "buffer_size"

    num_envs: int = setting(32, COUNT)
    activation: str = setting("relu", activation_name)
    learning_rate: float = setting(2e-3, NOT_NEGATIVE)
    anneal: bool = setting(False, boolean)
    buffer_size: int = setting(1_000_000, STEP_INTERVAL)
    learning_starts: int = setting(1000, checked_step_count)
    batch_size: int = setting(128, COUNT)
    tau: float = setting(0.02, FRACTION)
    train_freq: int = setting(1, _train_freq)
    gradient_steps: int = setting(4, _gradient_steps)

    def __post_init__(self) -> None:
        whole_number(self.num_envs * self.train_freq, "num_envs * train_freq", 1, MAX_SAMPLES)

    def adapted_to(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        if "gradient_steps" in chosen:
            return {}
        # The other settings suit the usual number of env steps for each gradient step.
        ratio, num_envs = self.num_envs * self.train_freq / self.gradient_steps, chosen.get("num_envs", self.num_envs)
        train_freq = chosen.get("train_freq", max(self.train_freq, round(ratio / num_envs)))
        return {"train_freq": train_freq, "gradient_steps": max(round(num_envs * train_freq / ratio), 1)}
