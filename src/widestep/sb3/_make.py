"""Makes a `VecEnv` from the arguments that Stable-Baselines3's own `make_vec_env` takes."""

from collections.abc import Mapping
from typing import Any

from gymnasium.vector import AutoresetMode
from stable_baselines3.common import vec_env

from widestep._base.inputs import whole_number
from widestep._base.paths import FilePath
from widestep._env.batch import MAX_ENVS
from widestep._env.seeding import checked_seed
from widestep._env.vector import VectorEnv, batch_behind
from widestep._tasks.registry import find_task
from widestep.sb3._monitor import EpisodeMonitor
from widestep.sb3._vec_env import VecEnv

_NO_SINGLE_ENVS = "there are no single envs to wrap, so use a VecEnvWrapper"
_ONE_PROCESS = "all envs are stepped in this process, on num_threads threads"
_REFUSED_ARGUMENTS = {
    "autoreset_mode": "a VecEnv always resets in the same step",
    "copy": "Stable-Baselines3 keeps a step's arrays, so they are always copies",
    "episode_stats": "infos always hold 'episode'",
    "num_envs": "that is n_envs",
    "wrapper_class": _NO_SINGLE_ENVS,
    "wrapper_kwargs": _NO_SINGLE_ENVS,
    "vec_env_cls": _ONE_PROCESS,
    "vec_env_kwargs": _ONE_PROCESS,
}


def make_vec_env(
    env_id: str | None = None,
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int | None = None,
    monitor_dir: FilePath | None = None,
    wrapper_class: None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    vec_env_cls: type[vec_env.DummyVecEnv] | None = None,
    vec_env_kwargs: Mapping[str, Any] | None = None,
    monitor_kwargs: Mapping[str, Any] | None = None,
    wrapper_kwargs: Mapping[str, Any] | None = None,
    *,
    id: str | None = None,
    **keywords: Any,
) -> vec_env.VecEnv:
    """Make a monitored `VecEnv`, as Stable-Baselines3's function of this name does.

    Args:
        env_id: The task's id, which is one of `widestep.task_ids()`.
        n_envs: The number of envs.
        seed: The seed for the first reset. None draws one from NumPy's global generator, as Stable-Baselines3 does.
        start_index: The number of the first env's log file, by default 0. It is also added to the action space's seed.
            If the task has a parameter of this name, the value sets that parameter instead.
        monitor_dir: A folder that gets a log of each env's episodes, such as 0.monitor.csv. It is made if necessary.
        wrapper_class: Must be None, because there are no single envs to wrap.
        env_kwargs: More `keywords`, as a dict.
        vec_env_cls: Must be None or `DummyVecEnv`, because all envs are stepped in this process.
        vec_env_kwargs: Must be None or empty.
        monitor_kwargs: Any of `Monitor`'s arguments `info_keywords`, `allow_early_resets` and `override_existing`.
        wrapper_kwargs: Must be None or empty.
        id: Another name for `env_id`.
        **keywords: The keywords of `widestep.make_vec`, except `autoreset_mode`, `copy` and `episode_stats`, which a
            `VecEnv` fixes. `render_mode` defaults to "rgb_array" if the task can be rendered.

    Returns:
        A `VecEnv` that behaves as a `DummyVecEnv` of `Monitor` envs.

    Raises:
        TypeError: If an argument is not supported, is given twice or has the wrong type.
        ValueError: If the task is unknown, or a value is invalid.
        OSError: If the logs cannot be written.

    Examples:
        >>> import numpy as np
        >>> import widestep
        >>> envs = widestep.sb3.make_vec_env("CartPole-v1", 8, seed=0)
        >>> envs.reset().shape
        (8, 4)
        >>> observations, rewards, dones, infos = envs.step(np.zeros(8, int))
        >>> infos[0]
        {'TimeLimit.truncated': False}
    """
    name = _checked_id(env_id, id)
    env_kwargs, monitor_kwargs = (
        _checked_dict(env_kwargs, "env_kwargs"),
        _checked_dict(monitor_kwargs, "monitor_kwargs"),
    )
    if twice := keywords.keys() & env_kwargs.keys():
        raise TypeError(f"make_vec_env got {twice.pop()!r} both as a keyword and in env_kwargs")
    keywords |= env_kwargs
    given = {
        "wrapper_class": wrapper_class is not None,
        "wrapper_kwargs": bool(wrapper_kwargs),
        "vec_env_cls": vec_env_cls not in (None, vec_env.DummyVecEnv),
        "vec_env_kwargs": bool(vec_env_kwargs),
    }
    for argument, reason in _REFUSED_ARGUMENTS.items():
        if argument in keywords or given.get(argument):
            raise TypeError(f"make_vec_env does not take {argument!r}: {reason}")
    n_envs, seed = whole_number(n_envs, "n_envs", 1, MAX_ENVS), checked_seed(seed)
    if start_index is not None and any(entry.name == "start_index" for entry in find_task(name).definition.parameters):
        # In programs written before this function had the argument, the name refers to the task's parameter.
        keywords["start_index"], start_index = start_index, None
    start_index = 0 if start_index is None else whole_number(start_index, "start_index", 0)

    keywords.setdefault("render_mode", "rgb_array" if find_task(name).draws else None)
    vector_env = VectorEnv(name, n_envs, autoreset_mode=AutoresetMode.SAME_STEP, episode_stats=True, **keywords)
    monitor = EpisodeMonitor(batch_behind(vector_env), monitor_kwargs)
    envs = VecEnv(vector_env, monitor, None if seed is None else seed + start_index)
    envs.seed(seed)
    if monitor_dir is not None:
        monitor.start_logs(monitor_dir, start_index)
    return envs


def _checked_id(env_id: object, id: object) -> str:
    """Return the task's id, which must be given under exactly one of its two names."""
    if (env_id is None) == (id is None):
        raise TypeError("make_vec_env takes one task's id, as env_id")
    name = id if env_id is None else env_id
    if not isinstance(name, str):
        raise TypeError(f"env_id must be a task's id, as a string, not {name!r}: a Python env cannot be batched here")
    return name


def _checked_dict(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{name} must be a dict, not {value!r}")
    return dict(value or {})
