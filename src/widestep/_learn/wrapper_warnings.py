"""Warns of wrappers that an agent's policy would need, but does not include."""

import warnings

import gymnasium

from widestep._env.inspection import layers_of
from widestep.wrappers import NormalizeObservation, RescaleAction


def warn_of_wrappers(envs: gymnasium.vector.VectorEnv, algorithm: str, normalizes_by_default: bool) -> None:
    if normalizes_by_default and _normalizes_observations(envs):
        warnings.warn(
            f"{algorithm} normalises observations itself, and keeps that in its policy. Under NormalizeObservation the "
            "policy works only on envs that have this wrapper's statistics: drop the wrapper, or pass normalize=False",
            stacklevel=3,
        )
    if _rescales_actions(envs):
        warnings.warn(
            f"{algorithm}'s policy does not include RescaleAction, so its actions are in the wrapper's units, and are "
            "wrong for envs without it: drop the wrapper, or put it on every env that the policy acts in",
            stacklevel=3,
        )


def _normalizes_observations(envs: gymnasium.vector.VectorEnv) -> bool:
    """Return True if the envs have widestep's or Gymnasium's `NormalizeObservation` wrapper."""
    kinds = NormalizeObservation, gymnasium.wrappers.vector.NormalizeObservation
    return any(isinstance(layer, kinds) for layer in layers_of(envs))


def _rescales_actions(envs: gymnasium.vector.VectorEnv) -> bool:
    """Return True if widestep's or Gymnasium's `RescaleAction` changes the actions, around the envs or inside one."""
    *wrappers, bare = layers_of(envs)
    for wrapper in wrappers:
        # Gymnasium's vector wrapper holds an instance of its wrapper for a single env.
        kind = wrapper.wrapper if isinstance(wrapper, gymnasium.wrappers.vector.VectorizeTransformAction) else wrapper
        is_rescaling = isinstance(kind, RescaleAction | gymnasium.wrappers.RescaleAction)
        if is_rescaling and wrapper.single_action_space != wrapper.env.single_action_space:
            return True
    if isinstance(bare, gymnasium.vector.AsyncVectorEnv):
        # The envs are in other processes, which can describe their wrappers only as text.
        return any("<RescaleAction<" in description for description in bare.call("__str__"))
    return isinstance(bare, gymnasium.vector.SyncVectorEnv) and any(map(_one_env_rescales_actions, bare.envs))


def _one_env_rescales_actions(env: gymnasium.Env) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.RescaleAction) and env.action_space != env.env.action_space:
            return True
        env = env.env
    return False
