"""PPO's settings, with their general defaults, their checks and their presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from gymnasium import Space, spaces

from widestep._base.inputs import boolean, whole_number
from widestep._learn import foreign_names
from widestep._learn.settings import (
    CLIP,
    COUNT,
    FRACTION,
    MAX_FLOAT32,
    MAX_SAMPLES,
    NOT_NEGATIVE,
    AgentSettings,
    number,
    optional,
    setting,
)
from widestep._tasks.registry import find_task, is_built_in

_SB3 = {"num_envs": 1, "n_steps": 2048, "batch_size": 64, "n_epochs": 10, "learning_rate": 3e-4, "log_std_init": 0.0}
_SB3 |= {"anneal": False, "normalize": False}
# CleanRL's value loss has a factor of a half, so its vf_coef of 0.5 is our 0.25.
_CLEANRL_CONTINUOUS = _SB3 | {"anneal": True, "normalize": True, "vf_coef": 0.25, "clip_range_vf": 0.2}
_CLEANRL_DISCRETE = _CLEANRL_CONTINUOUS | {"num_envs": 4, "n_steps": 128, "batch_size": 128, "n_epochs": 4}
_CLEANRL_DISCRETE |= {"learning_rate": 2.5e-4, "ent_coef": 0.01, "normalize": False}


def _keys(value: object, name: str) -> tuple[str, ...]:
    keys = [value] if isinstance(value, str) else value
    if not isinstance(keys, list | tuple | set | frozenset) or not all(isinstance(key, str) for key in keys):
        raise TypeError(f"{name} must list keys of a Dict observation, not {value!r}")
    if not keys:
        raise ValueError(f"{name} is empty, but the actor must see something")
    return tuple(sorted(set(keys)) if isinstance(keys, set | frozenset) else dict.fromkeys(keys))


@dataclass(frozen=True)
class Settings(AgentSettings):
    """PPO's hyperparameters, which docs/guides/ppo.md describes."""

    ALGORITHM = "PPO"
    FIXED = "num_envs", "hidden", "activation", "log_std_init", "normalize", "ortho_init", "actor_keys"
    FOREIGN_NAMES = foreign_names.FOR_PPO
    PRESETS = "sb3", "cleanrl"
    SWITCHED_OFF: ClassVar[Mapping[str, Any]] = {"clip_range_vf": None}

    n_steps: int = setting(64, COUNT)
    batch_size: int = setting(256, COUNT)
    n_epochs: int = setting(4, COUNT)
    gae_lambda: float = setting(0.95, FRACTION)
    clip_range: float = setting(0.2, CLIP)
    clip_range_vf: float | None = setting(None, optional(CLIP))
    normalize_advantage: bool = setting(True, boolean)
    ent_coef: float = setting(0.0, number(-MAX_FLOAT32, MAX_FLOAT32))
    vf_coef: float = setting(0.5, NOT_NEGATIVE)
    max_grad_norm: float = setting(0.5, CLIP)
    target_kl: float | None = setting(None, optional(CLIP))
    # None lets PPO choose the units of actions, observations and rewards.
    log_std_init: float | None = setting(None, optional(number(-20, 20)))
    ortho_init: bool = setting(True, boolean)
    actor_keys: tuple[str, ...] | None = setting(None, optional(_keys))

    def __post_init__(self) -> None:
        whole_number(self.num_envs * self.n_steps, "num_envs * n_steps", 1, MAX_SAMPLES)

    @classmethod
    def tuned_for(cls, task_id: str) -> Self:
        units = {"log_std_init": 0.0} if is_built_in(task_id) else {}  # Such a task was tuned in its own units.
        return cls(**{**units, **find_task(task_id).training.tuning("ppo").settings})

    @classmethod
    def preset_values(cls, preset: str, action_space: Space) -> Mapping[str, Any]:
        if preset == "sb3":
            return _SB3
        return _CLEANRL_CONTINUOUS if isinstance(action_space, spaces.Box) else _CLEANRL_DISCRETE

    def adapted_to(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        # The other settings suit a rollout of the usual size.
        return {"n_steps": max(self.n_steps, self.num_envs * self.n_steps // chosen.get("num_envs", self.num_envs))}
