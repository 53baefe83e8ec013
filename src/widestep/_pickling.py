"""A pickled env is its arguments, a snapshot and what users have attached to it, so it outlives our internals."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from widestep._backends import available_backends
from widestep._files import require_readable_version
from widestep._params import default_settings
from widestep._registry import BuiltInTask, add_task, task_ids
from widestep._snapshot import restore_snapshot

if TYPE_CHECKING:
    from widestep._env import VectorEnv

_FORMAT_VERSION = 1
_SPACES = ("observation_space", "action_space", "single_observation_space", "single_action_space")
_REBUILT = {  # the attributes that the arguments, the snapshot and the other entries stand for
    *_SPACES,
    *("num_envs", "metadata", "render_mode", "spec", "closed", "_np_random", "_np_random_seed", "_action_rules"),
    *("_arguments", "_autoreset_mode", "_backend", "_default_options", "_engine", "_exact", "_first_index"),
    *("_last_seed", "_seeded", "_settings", "_step_limit", "_task", "_user_attributes"),
}


def pickled_state(envs: "VectorEnv") -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        "user_task": None if isinstance(envs._task, BuiltInTask) else envs._task,
        "arguments": envs._arguments,
        "snapshot": envs.snapshot(),
        "space_generators": {name: getattr(envs, name)._np_random for name in _SPACES},
        "generator": (envs._np_random, envs._np_random_seed),
        "last_seed": envs._last_seed,
        "user_attributes": envs._user_attributes,
        "attributes": {name: value for name, value in vars(envs).items() if name not in _REBUILT},
        "spec_kwargs": envs.spec.kwargs if envs.spec else {},
        "metadata": {key: value for key, value in envs.metadata.items() if key != "autoreset_mode"},
    }


def unpickle_into(envs: "VectorEnv", state: dict[str, Any], initialise: Callable[..., None]) -> None:
    require_readable_version("pickled env", state.get("format_version"), _FORMAT_VERSION)
    if state["user_task"] is not None and state["user_task"].id not in task_ids():
        add_task(state["user_task"])
    arguments = dict(state["arguments"])
    if os.environ.get("WIDESTEP_BACKEND") or arguments["backend"] not in available_backends():
        arguments["backend"] = None
    initialise(envs, **arguments)
    envs._settings = default_settings(envs._task)  # so that the spaces are the snapshot's, and no wider
    restore_snapshot(envs, state["snapshot"])
    for name, generator in state["space_generators"].items():
        getattr(envs, name)._np_random = generator
    envs._np_random, envs._np_random_seed = state["generator"]
    envs._last_seed, envs._user_attributes = state["last_seed"], dict(state["user_attributes"])
    vars(envs).update(state.get("attributes", {}))
    envs.metadata.update(state["metadata"])
    if envs.spec:
        envs.spec.kwargs = state["spec_kwargs"]
