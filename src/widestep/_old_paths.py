"""Keeps old pickles loading after classes and functions have moved.

A pickle stores the module and name of each class and function that it uses. `OLD_PATHS` lists every such path that a
released widestep could write, and says where the object is now. When you move or rename a private class or function
that is listed here, change its value and leave its key. A public name needs no change, because its value is public.
"""

import importlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

# Each key is a path as a release wrote it, without the leading "widestep.". Each value is the path today.
OLD_PATHS = {
    # These are the paths of the first release, commit a73b821.
    "_backends.available_backends": "widestep.available_backends",
    "_collector.Collector": "widestep.Collector",
    "_curriculum.Curriculum": "widestep.Curriculum",
    "_env.StepTimeout": "widestep._env.vector.StepTimeout",
    "_env.VectorEnv": "widestep.VectorEnv",
    "_env.make_vec": "widestep.make_vec",
    "_evaluate.evaluate": "widestep.evaluate",
    "_files.load": "widestep.load",
    "_files.rebuild": "widestep._base.files.rebuild",
    "_policy.MLPPolicy": "widestep.MLPPolicy",
    "_prefetch.prefetch": "widestep.prefetch",
    "_registry.task_ids": "widestep.task_ids",
    "_rollout.Rollout": "widestep.Rollout",
    "_samplers.MultiUniform": "widestep.MultiUniform",
    "_samplers.Normal": "widestep.Normal",
    "_samplers.Uniform": "widestep.Uniform",
    "_simulate.Simulation": "widestep._env.simulate.Simulation",
    "_simulate.Status": "widestep.Status",
    "_snapshot.Snapshot": "widestep._env.snapshot.Snapshot",
    "_timers.Timers": "widestep._rollouts.timers.Timers",
    "_user.pickling.load_registered_task": "widestep._user.registration.load_registered_task",
    "_user.pickling.load_task": "widestep._user.api.task.load_task",
    "_video.VideoRecorder": "widestep.VideoRecorder",
    # These are the public names of commit 1af603a. Later releases pickle them under their public paths.
    "_base.backends.available_backends": "widestep.available_backends",
    "_base.files.load": "widestep.load",
    "_curriculum.curriculum.Curriculum": "widestep.Curriculum",
    "_env.simulate.Status": "widestep.Status",
    "_env.vector.VectorEnv": "widestep.VectorEnv",
    "_env.vector.make_vec": "widestep.make_vec",
    "_learn.ppo.PPO": "widestep.PPO",
    "_rollouts.collector.Collector": "widestep.Collector",
    "_rollouts.evaluate.evaluate": "widestep.evaluate",
    "_rollouts.policy.MLPPolicy": "widestep.MLPPolicy",
    "_rollouts.prefetch.prefetch": "widestep.prefetch",
    "_rollouts.rollout.Rollout": "widestep.Rollout",
    "_sweep.sweep": "widestep.sweep",
    "_tasks.registry.task_ids": "widestep.task_ids",
    "_tasks.samplers.MultiUniform": "widestep.MultiUniform",
    "_tasks.samplers.Normal": "widestep.Normal",
    "_tasks.samplers.Uniform": "widestep.Uniform",
    "_user.check.check_task": "widestep.check_task",
    "_user.registration.register": "widestep.register",
    "_user.task.Task": "widestep.Task",
    "_video.recorder.VideoRecorder": "widestep.VideoRecorder",
    "distributed._collector.Collector": "widestep.distributed.Collector",
    "distributed._env.make_vec": "widestep.distributed.make_vec",
    "sb3._make.make_vec_env": "widestep.sb3.make_vec_env",
    "wrappers._actions.ClipAction": "widestep.wrappers.ClipAction",
    "wrappers._actions.RescaleAction": "widestep.wrappers.RescaleAction",
    "wrappers._episodes.RecordEpisodeStatistics": "widestep.wrappers.RecordEpisodeStatistics",
    "wrappers._frames.FrameStackObservation": "widestep.wrappers.FrameStackObservation",
    "wrappers._observations.NormalizeObservation": "widestep.wrappers.NormalizeObservation",
    "wrappers._observations.ObservationNoise": "widestep.wrappers.ObservationNoise",
    "wrappers._repeat.RepeatAction": "widestep.wrappers.RepeatAction",
    "wrappers._rewards.ClipReward": "widestep.wrappers.ClipReward",
    "wrappers._rewards.NormalizeReward": "widestep.wrappers.NormalizeReward",
    # These are the private names that pickles hold, from commit 1af603a on.
    "_base.files.Stored": "widestep._base.files.Stored",
    "_base.files.rebuild": "widestep._base.files.rebuild",
    "_base.guards.Guard": "widestep._base.guards.Guard",
    "_base.moments.RunningMeanStd": "widestep._base.moments.RunningMeanStd",
    "_env.simulate.Simulation": "widestep._env.simulate.Simulation",
    "_env.single.Env": "widestep._env.single.Env",
    "_env.snapshot.Snapshot": "widestep._env.snapshot.Snapshot",
    "_env.vector.StepTimeout": "widestep._env.vector.StepTimeout",
    "_env.vector.make_from_spec": "widestep._env.vector.make_from_spec",
    "_learn.study.Study": "widestep._learn.sweeps.study.Study",
    "_rollouts.gathering.Gatherer": "widestep._rollouts.runner.RolloutRunner",
    "_rollouts.mlp.storage.unpickle_network": "widestep._policy.storage.unpickle_network",
    "_rollouts.mlp.to_torch.BestChoices": "widestep._policy.to_torch.BestChoices",
    "_rollouts.mlp.to_torch.BoxActions": "widestep._policy.to_torch.BoxActions",
    "_rollouts.mlp.to_torch.Inputs": "widestep._policy.to_torch.Inputs",
    "_rollouts.python_policies.PolicyCaller": "widestep._rollouts.python_policies.PolicyCaller",
    "_rollouts.python_steps.PythonStepper": "widestep._rollouts.python_steps.PythonStepper",
    "_rollouts.stats.Stats": "widestep._rollouts.stats.Stats",
    "_rollouts.timers.Timers": "widestep._rollouts.timers.Timers",
    "_rollouts.timers._Block": "widestep._rollouts.timers._Block",
    "_user.compiler.UnknownNumba": "widestep._user.dialect.numba_version.UnknownNumba",
    "_user.compiler.failures.NotANumber": "widestep._user.api.state.NotANumber",
    "_user.registration.load_registered_task": "widestep._user.registration.load_registered_task",
    "_user.registration.load_variant": "widestep._user.registration.load_variant",
    "_user.results.WrongResult": "widestep._user.api.result_forms.WrongResult",
    "_user.state.DoesNotFit": "widestep._user.api.state.DoesNotFit",
    "_user.task.load_task": "widestep._user.api.task.load_task",
    "distributed._env.DistributedVectorEnv": "widestep.distributed._env.DistributedVectorEnv",
    "sb3._monitor.EpisodeMonitor": "widestep.sb3._monitor.EpisodeMonitor",
    "sb3._vec_env.Unset": "widestep.sb3._vec_env.Unset",
    "sb3._vec_env.VecEnv": "widestep.sb3._vec_env.VecEnv",
    "tianshou._Envs": "widestep.tianshou._Envs",
    "wrappers._actions._ActionMap": "widestep.wrappers._actions._ActionMap",
    "wrappers._base.BadBound": "widestep.wrappers._base.BadBound",
    "wrappers._base.Wrapper": "widestep.wrappers._base.Wrapper",
}


def keep_old_paths() -> None:
    """Make every path in `OLD_PATHS` lead to its object. Call this once the package has been imported.

    An object is imported only when its old path is used, so this imports no optional package such as torch.

    A module that still exists but that `import widestep` does not load, such as one in `widestep.sb3`, is left alone.
    If a listed name leaves such a module, the module itself must keep an alias.
    """
    names_by_module: dict[str, dict[str, str]] = {}
    for old, new in OLD_PATHS.items():
        module_name, _, name = f"widestep.{old}".rpartition(".")
        names_by_module.setdefault(module_name, {})[name] = new
    for module_name, names in names_by_module.items():
        _add_stand_ins(module_name)
        if module := sys.modules.get(module_name):
            _forward(module, names)


def _add_stand_ins(module_name: str) -> None:
    """If the module no longer exists, put an empty one in `sys.modules`. Do the same for the packages above it."""
    if module_name in sys.modules:
        return
    folder = Path(__file__).parent.joinpath(*module_name.split(".")[1:-1])
    spec = PathFinder.find_spec(module_name, [str(folder)])
    if spec is None or spec.origin is None:  # A leftover folder with no __init__.py has no origin.
        sys.modules[module_name] = ModuleType(module_name)
        _add_stand_ins(module_name.rpartition(".")[0])


def _forward(module: ModuleType, names: dict[str, str]) -> None:
    """Give the module a `__getattr__` that finds those of the names that it lacks at their new paths."""

    def find_moved(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        new_module, _, new_name = names[name].rpartition(".")
        return vars(importlib.import_module(new_module))[new_name]

    if names.keys() - vars(module).keys():
        vars(module)["__getattr__"] = find_moved
