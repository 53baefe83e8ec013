"""Pickles name the module of each class and function, so the paths that any release had must go on leading to them."""

import importlib
import sys
from types import ModuleType

_MOVED = {  # an old module: the module that each of its names is in now
    "_backends": {"available_backends": "_base.backends"},
    "_collector": {"Collector": "_rollouts.collector"},
    "_curriculum": {"Curriculum": "_curriculum.curriculum"},
    "_env": dict.fromkeys(("VectorEnv", "StepTimeout", "make_vec"), "_env.vector"),
    "_evaluate": {"evaluate": "_rollouts.evaluate"},
    "_files": dict.fromkeys(("load", "rebuild"), "_base.files"),
    "_policy": {"MLPPolicy": "_policy.mlp"},
    "_prefetch": {"prefetch": "_rollouts.prefetch"},
    "_registry": {"task_ids": "_tasks.registry"},
    "_rollout": {"Rollout": "_rollouts.rollout"},
    "_samplers": dict.fromkeys(("Uniform", "Normal", "MultiUniform"), "_tasks.samplers"),
    "_simulate": dict.fromkeys(("Simulation", "Status"), "_env.simulate"),
    "_snapshot": {"Snapshot": "_env.snapshot"},
    "_timers": {"Timers": "_rollouts.timers"},
    "_user.pickling": {"load_task": "_user.api.task", "load_registered_task": "_user.registration"},
    "_user.check": {"check_task": "_user.check.conformance"},
    "_user.task": dict.fromkeys(("Task", "load_task"), "_user.api.task"),
    "_rollouts.policy": {"MLPPolicy": "_policy.mlp"},
    "_learn.ppo": {"PPO": "_learn.algorithms.ppo"},
    "_video": {"VideoRecorder": "_video.recorder"},
}


def keep_old_paths() -> None:
    """Call it once the package is imported. An old module's name may now be a package's, which then gets the names."""
    for old, homes in _MOVED.items():
        found = {name: getattr(importlib.import_module(f"widestep.{home}"), name) for name, home in homes.items()}
        vars(sys.modules.setdefault(f"widestep.{old}", ModuleType(f"widestep.{old}"))).update(found)
