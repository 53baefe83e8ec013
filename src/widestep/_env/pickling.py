"""Stores and restores the batch inside a pickled `VectorEnv`.

A pickle holds the arguments of `make_vec`, a snapshot and the attributes that the user has set. It holds none of the
engine's internals, so it keeps loading when those change.
"""

import os
from typing import Any

from widestep._base.backends import available_backends
from widestep._base.files import require_readable_version
from widestep._env.batch import Batch
from widestep._env.snapshot import restore_snapshot, take_snapshot
from widestep._tasks.built_in import BUILT_IN, BuiltInTask
from widestep._tasks.params import default_settings
from widestep._tasks.registry import add_task, is_free

_FORMAT_VERSION = 1


def batch_state(batch: Batch, render_mode: str | None) -> dict[str, Any]:
    """Return the entries of a pickled env that describe its batch. The caller must hold the batch's lock."""
    extra_arguments = {"render_mode": render_mode, "_first_index": batch.first_index, "params": batch.task.keywords}
    return {
        "format_version": _FORMAT_VERSION,
        "user_task": None if isinstance(batch.task, BuiltInTask) else batch.registered_task,
        "arguments": batch.arguments | extra_arguments,
        "snapshot": take_snapshot(batch),
        "space_generators": batch.spaces.generators(),
        "last_seed": batch.last_seed,
        "user_attributes": batch.user_attributes,
    }


def stored_arguments(state: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `make_vec` that rebuild a pickled env on this machine.

    A user's task that came in the pickle is registered if its id is free. The stored backend is dropped if this CPU
    lacks it or if WIDESTEP_BACKEND is set.
    """
    require_readable_version("pickled env", state.get("format_version"), _FORMAT_VERSION)
    arguments, task = dict(state["arguments"]), state["user_task"]
    if task is not None:
        arguments["id"] = task
        if is_free(task.id):
            add_task(task)
    else:
        # Pass the built-in task itself, because a user's task may have taken its id in this process.
        arguments["id"] = next((known for known in BUILT_IN if known.id == arguments["id"]), arguments["id"])
    if os.environ.get("WIDESTEP_BACKEND") or arguments["backend"] not in available_backends():
        arguments["backend"] = None
    return arguments


def restore_batch(batch: Batch, state: dict[str, Any]) -> None:
    """Load the pickled state into a batch that has just been made from `stored_arguments(state)`."""
    # Restoring only ever widens the spaces, so forget the new batch's parameter ranges to get exactly the stored ones.
    batch.settings = default_settings(batch.task)
    restore_snapshot(batch, state["snapshot"])
    batch.spaces.set_generators(state["space_generators"])
    batch.last_seed, batch.user_attributes = state["last_seed"], dict(state["user_attributes"])
