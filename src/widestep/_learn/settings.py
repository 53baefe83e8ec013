"""PPO's settings: their general values, and what each may be."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from widestep._base.inputs import boolean, finite_number, whole_number
from widestep._policy.network import ACTIVATIONS

MAX_SAMPLES = 2**31 - 1  # in a rollout: the kernels number them with 32 bits
_MAX_UNITS, _MAX_LAYERS = 2**14, 64
_LARGEST = 1e38  # of a float32
_RANGES = {
    "learning_rate": (0, _LARGEST),
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "clip_range": (0, math.inf),
    "ent_coef": (-_LARGEST, _LARGEST),
    "vf_coef": (0, _LARGEST),
    "max_grad_norm": (0, math.inf),
    "log_std_init": (-20, 20),
}


@dataclass(frozen=True)
class Settings:
    """The names and meanings are Stable-Baselines3's. The values are for a task that has no tuned ones."""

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
    log_std_init: float = 0.0
    normalize: bool = True


NAMES = tuple(field.name for field in fields(Settings))


def checked_settings(given: Mapping[str, Any]) -> Settings:
    settings = Settings(**{name: checked_setting(name, value) for name, value in given.items()})
    whole_number(settings.num_envs * settings.n_steps, "num_envs * n_steps", 1, MAX_SAMPLES)
    return settings


def close_setting(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name, NAMES, n=1)), None)


def checked_setting(name: str, value: Any) -> Any:
    if name not in NAMES:
        near = close_setting(name)
        hint = f"did you mean {near!r}?" if near else f"the settings are {', '.join(NAMES)}"
        raise TypeError(f"PPO has no setting {name!r}; {hint}")
    if name in _RANGES:
        return _number_in_range(name, value)
    if name in ("anneal", "normalize"):
        return boolean(value, name)
    if name == "hidden":
        return _widths(value)
    if name == "activation":
        if not isinstance(value, str) or value not in ACTIVATIONS:
            raise ValueError(f"activation is {value!r}, but must be one of {', '.join(ACTIVATIONS)}")
        return value
    return whole_number(value, name, 1, MAX_SAMPLES)


def _number_in_range(name: str, value: Any) -> float:
    low, high = _RANGES[name]
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, float) and value == math.inf else finite_number(value, name)
    if high == math.inf and number <= low:  # infinity switches a clip off, and zero would stop all learning
        raise ValueError(f"{name} is {number}, but must be above 0")
    if not low <= number <= high:
        raise ValueError(f"{name} is {number}, but must be from {low:g} to {high:g}")
    return number


def _widths(hidden: Any) -> tuple[int, ...]:
    if not (isinstance(hidden, list | tuple) or (isinstance(hidden, np.ndarray) and hidden.ndim == 1)):
        raise TypeError(f"hidden must list the widths of the hidden layers, such as (64, 64), not {hidden!r}")
    if len(hidden) > _MAX_LAYERS:
        raise ValueError(f"hidden has {len(hidden)} layers, but can have at most {_MAX_LAYERS}")
    return tuple(whole_number(width, f"hidden[{index}]", 1, _MAX_UNITS) for index, width in enumerate(hidden))


def step_count(value: Any, name: str) -> int:
    """A number of env steps, which people often write as 1e6."""
    return whole_number(int(value) if isinstance(value, float) and value.is_integer() else value, name, 0)
