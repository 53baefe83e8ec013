"""PPO's settings, with their general defaults and the checks of their values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from widestep._base.errors import closest_name, suggestion
from widestep._base.inputs import boolean, finite_number, whole_number
from widestep._learn.agent import checked_step_count
from widestep._learn.algorithms.ppo.foreign_names import FOREIGN_NAMES
from widestep._policy.frozen_mlp import ACTIVATIONS
from widestep._tasks.registry import find_task, is_built_in

MAX_SAMPLES = 2**31 - 1  # The kernels index the samples of a rollout with int32.
_MAX_UNITS, _MAX_LAYERS = 2**14, 64
_MAX_FLOAT32 = 1e38  # This is a round number just below the largest float32.
_RANGES = {
    "learning_rate": (0, _MAX_FLOAT32),
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "clip_range": (0, math.inf),
    "ent_coef": (-_MAX_FLOAT32, _MAX_FLOAT32),
    "vf_coef": (0, _MAX_FLOAT32),
    "max_grad_norm": (0, math.inf),
    "log_std_init": (-20, 20),
}


@dataclass(frozen=True)
class Settings:
    """PPO's hyperparameters, which docs/ppo.md describes. The defaults apply to a task that has no tuned values.

    A setting that Stable-Baselines3 also has keeps its name and meaning.
    """

    num_envs: int = 64
    hidden: tuple[int, ...] = (64, 64)
    activation: str = "tanh"
    n_steps: int = 64
    batch_size: int = 256
    n_epochs: int = 4
    learning_rate: float = 1e-3
    anneal: bool = True
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    ent_coef: float = 0.0
    vf_coef: float = 0.5
    max_grad_norm: float = 0.5
    log_std_init: float | None = None  # None lets PPO choose the units of actions, observations and rewards.
    normalize: bool = True
    evaluate_every: int | None = None


NAMES = tuple(field.name for field in fields(Settings))


def settings_for(task_id: str | None, given: Mapping[str, Any]) -> Settings:
    """Return the given settings, with the rest taken from the task's tuned ones or else from the general ones.

    A setting that is None counts as not given.
    """
    given = {name: value for name, value in given.items() if value is not None or name not in NAMES}
    usual = Settings()
    if task_id and is_built_in(task_id):  # These settings were tuned in the task's own units.
        usual = Settings(**{"log_std_init": 0.0, **find_task(task_id).training.settings})
    if "num_envs" in given and "n_steps" not in given:  # The other settings suit a rollout of the usual size.
        num_envs = whole_number(given["num_envs"], "num_envs", 1)
        given["n_steps"] = max(usual.n_steps, usual.num_envs * usual.n_steps // num_envs)
    return checked_settings(vars(usual) | given)


def checked_settings(given: Mapping[str, Any]) -> Settings:
    """Check the given settings, and return them with the general defaults for the rest."""
    settings = Settings(**{name: checked_setting(name, value) for name, value in given.items()})
    whole_number(settings.num_envs * settings.n_steps, "num_envs * n_steps", 1, MAX_SAMPLES)
    return settings


def closest_setting(name: str) -> str | None:
    """Return the setting of which the name is a misspelling, or None if there is none."""
    return None if name in FOREIGN_NAMES else closest_name(name, NAMES)


def checked_setting(name: str, value: object) -> Any:
    """Return the value converted to the type of the named setting, or raise TypeError or ValueError."""
    if name not in NAMES:
        raise TypeError(f"PPO has no setting {name!r}; {FOREIGN_NAMES.get(name) or suggestion(name, NAMES)}")
    if name == "log_std_init" and value is None:
        return None
    if name in _RANGES:
        return _number_in_range(name, value)
    if name in ("anneal", "normalize"):
        return boolean(value, name)
    if name == "evaluate_every":
        return None if value is None else checked_step_count(value, name, 1)
    if name == "hidden":
        return _checked_widths(value)
    if name == "activation":
        if not isinstance(value, str) or value not in ACTIVATIONS:
            raise ValueError(f"activation is {value!r}, but must be one of {', '.join(ACTIVATIONS)}")
        return value
    return whole_number(value, name, 1, MAX_SAMPLES)


def _number_in_range(name: str, value: object) -> float:
    low, high = _RANGES[name]
    if callable(value):
        raise TypeError(f"{name} must be a number; for a schedule, assign agent.{name} in a callback of learn")
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, float) and value == math.inf else finite_number(value, name)
    if high == math.inf and number <= low:  # These settings are clips, and clipping to zero would stop all learning.
        raise ValueError(f"{name} is {number}, but must be above 0")
    if not low <= number <= high:
        raise ValueError(f"{name} is {number}, but must be from {low:g} to {high:g}")
    return number


def _checked_widths(hidden: object) -> tuple[int, ...]:
    if not (isinstance(hidden, list | tuple) or (isinstance(hidden, np.ndarray) and hidden.ndim == 1)):
        raise TypeError(f"hidden must list the widths of the hidden layers, such as (64, 64), not {hidden!r}")
    if len(hidden) > _MAX_LAYERS:
        raise ValueError(f"hidden has {len(hidden)} layers, but can have at most {_MAX_LAYERS}")
    return tuple(whole_number(width, f"hidden[{index}]", 1, _MAX_UNITS) for index, width in enumerate(hidden))
