"""Thousands of reinforcement-learning environments, stepped in one call."""

from widestep import spaces
from widestep._backends import available_backends
from widestep._collector import Collector
from widestep._env import VectorEnv, make_vec
from widestep._evaluate import evaluate
from widestep._files import load
from widestep._policy import MLPPolicy
from widestep._prefetch import prefetch
from widestep._registry import task_ids
from widestep._rollout import Rollout
from widestep._samplers import MultiUniform, Normal, Uniform
from widestep._simulate import Status

__version__ = "0.1.0"

__all__ = [
    "Collector",
    "MLPPolicy",
    "MultiUniform",
    "Normal",
    "Rollout",
    "Status",
    "Uniform",
    "VectorEnv",
    "available_backends",
    "evaluate",
    "load",
    "make_vec",
    "prefetch",
    "spaces",
    "task_ids",
]
