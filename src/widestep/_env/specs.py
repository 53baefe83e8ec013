"""Turns the `EnvSpec` of a vector env into the specs of its single envs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from widestep._env.batch import Batch

BATCH_ONLY_KEYWORDS = ("num_envs", "autoreset_mode", "episode_stats", "copy")


def single_specs(spec: EnvSpec | None, batch: Batch) -> list[EnvSpec | None]:
    """Return a spec for each env, from which `gymnasium.make` makes a single env with that env's keywords."""
    if spec is None:
        return [None] * batch.count
    dropped = (*BATCH_ONLY_KEYWORDS, "id", "max_episode_steps", "vectorization_mode")
    keywords = {name: value for name, value in spec.kwargs.items() if name not in dropped} | {"_task": batch.task.id}
    params: Any = keywords.get("params") or {}

    def per_env(given: Mapping[str, Any]) -> dict[str, list[Any]]:
        return {
            name: np.asarray(value).tolist()
            for name, value in given.items()
            if name in batch.settings and np.ndim(value)
        }

    def spec_of(env: int) -> EnvSpec:
        own = keywords | {name: values[env] for name, values in keyword_lists.items()}
        if param_lists:
            own["params"] = {**params, **{name: values[env] for name, values in param_lists.items()}}
        return replace(spec, max_episode_steps=batch.step_limit, kwargs=own)

    keyword_lists, param_lists = per_env(keywords), per_env(params)
    return [spec_of(env) for env in range(batch.count)] if keyword_lists or param_lists else [spec_of(0)] * batch.count
