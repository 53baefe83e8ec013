"""Reads and writes the attributes of chosen envs, for the adapters of trainers that expect an object for each env."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from widestep._env.vector import VectorEnv, batch_behind

# Each of Gymnasium's envs has these objects to itself, so that seeding or editing one leaves the others alone.
OWN_OBJECTS = ("action_space", "observation_space", "metadata", "spec")


class OwnObjects:
    """A store of each env's own spaces, metadata and spec. Each is copied on first use, as a batch can be huge."""

    def __init__(self) -> None:
        self._copies: dict[str, dict[int, Any]] = {name: {} for name in OWN_OBJECTS}
        self._seeds: Sequence[int | None] | None = None

    def seed_action_spaces(self, seeds: Sequence[int | None] | None) -> None:
        """Seed each env's action space, now or when it is made. None takes the seeds from the OS."""
        self._seeds = seeds
        for env, space in self._copies["action_space"].items():
            space.seed(None if seeds is None else seeds[env])

    def get(self, name: str, env: int, original: Any) -> Any:
        """Return the env's own copy of `original`, which is the attribute `name` of the whole batch."""
        copies = self._copies[name]
        if env not in copies:
            # A spec's keywords can hold large tables, which stay shared.
            copies[env] = copy.copy(original) if name == "spec" else copy.deepcopy(original)
            if name.endswith("_space"):  # Otherwise all the copies would go on from one state of the generator.
                copies[env].seed(self._seeds[env] if name == "action_space" and self._seeds is not None else None)
        return copies[env]


def require_settable(envs: VectorEnv, name: str, *, for_all: bool) -> None:
    """Raise if an assignment to all of the envs, or to only some, would not do what it does in Gymnasium's envs."""
    batch = batch_behind(envs)
    if name in ("step", "reset", "close") or (name == "action_masks" and batch.fields.action_masks):
        raise AttributeError(f"{name!r} cannot be set on {batch.task.id}, whose methods are compiled")
    setting = batch.settings.get(name)
    if not for_all and setting is not None and setting.sampler is not None:
        raise ValueError(f"{name!r} is drawn from a sampler, so it can only be set for all envs at once")


def write_chosen(envs: VectorEnv, name: str, values: list[Any], chosen: Sequence[int]) -> None:
    """Set an attribute from a value for each env, of which only those of the `chosen` envs are new."""
    if name == "state":  # Setting an env's state again would drop what it carries from step to step.
        envs.set_state(values, np.isin(np.arange(envs.num_envs), chosen))
    else:
        envs.set_attr(name, values)
