"""Thousands of reinforcement-learning environments, stepped in one call."""

from widestep._base import startup as _startup  # noqa: F401  # isort: skip

import importlib as _importlib
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from widestep import spaces, wrappers
from widestep._base.backends import available_backends
from widestep._base.files import load
from widestep._base.public import publish as _publish
from widestep._curriculum.curriculum import Curriculum
from widestep._env.simulate import Status
from widestep._env.vector import VectorEnv, make_vec
from widestep._learn.algorithms.off_policy import DQN, SAC, TD3
from widestep._learn.algorithms.ppo import PPO
from widestep._old_paths import keep_old_paths as _keep_old_paths
from widestep._physics.physics import Physics
from widestep._policy.mlp import MLPPolicy
from widestep._policy.network import Network
from widestep._rollouts.collector import Collector
from widestep._rollouts.evaluate import evaluate
from widestep._rollouts.prefetch import prefetch
from widestep._rollouts.rollout import Rollout
from widestep._sweep import sweep
from widestep._tasks.registry import task_ids
from widestep._tasks.samplers import MultiUniform, Normal, Uniform
from widestep._user.api.task import Task
from widestep._user.check.conformance import check_task
from widestep._user.registration import register
from widestep._video.recorder import VideoRecorder

__version__ = "0.1.0"

__all__ = [
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Collector",
    "Curriculum",
    "MLPPolicy",
    "MultiUniform",
    "Network",
    "Normal",
    "Physics",
    "Rollout",
    "Status",
    "Task",
    "Uniform",
    "VectorEnv",
    "VideoRecorder",
    "available_backends",
    "check_task",
    "evaluate",
    "load",
    "make_vec",
    "prefetch",
    "register",
    "spaces",
    "sweep",
    "task_ids",
    "wrappers",
]

_publish(__name__)
_keep_old_paths()

# Hide this from type checkers, which would take a module-level __getattr__ to mean that every name exists.
if not _TYPE_CHECKING:

    def __getattr__(name: str) -> _ModuleType:
        """Import a submodule that needs an optional package when it is first used."""
        if name in ("distributed", "sb3", "tianshou"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
