"""The `PPO` agent, which alternates between collecting a rollout and training on it for several epochs."""

import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from widestep._base.files import Arrays
from widestep._base.threads import choose_threads
from widestep._curriculum.curriculum import Curriculum
from widestep._env.inspection import layers_of
from widestep._env.seeding import checked_seed, fresh_seed
from widestep._env.step_results import Observations
from widestep._learn.agent import Agent, Hardware, Iteration, RandomStream, envs_and_settings
from widestep._learn.algorithms.ppo.foreign_names import FOREIGN_NAMES
from widestep._learn.algorithms.ppo.model import METRICS, PPOModel
from widestep._learn.algorithms.ppo.settings import Settings, checked_settings, settings_for
from widestep._learn.saved_envs import checked_thread_limit
from widestep._learn.training_envs import TrainingEnvs, requested_backend
from widestep._rollouts.rollout import Rollout
from widestep.wrappers import NormalizeObservation, RescaleAction


class PPO(Agent):
    """A proximal policy optimisation agent whose rollouts and updates run in compiled code, without PyTorch.

    Each setting is also an attribute. Assigning one takes effect from the next update, except that `num_envs`,
    `hidden`, `activation`, `log_std_init` and `normalize` refuse to change.

    Args:
        envs: A task's id, or any Gymnasium vector env. The agent resets the envs, and uses their backend.
        seed: The seed for the whole run, or None for a random one. The results do not depend on the thread count.
        curriculum: A curriculum, which is applied to the envs at once and advanced after each rollout.
        num_threads: The maximum number of threads for the updates, and for envs that are made from an id.
        **settings: Any of `num_envs`, `hidden`, `activation`, `n_steps`, `batch_size`, `n_epochs`, `learning_rate`,
            `anneal`, `gamma`, `gae_lambda`, `clip_range`, `ent_coef`, `vf_coef`, `max_grad_norm`, `log_std_init`,
            `normalize` and `evaluate_every`. Those that Stable-Baselines3 also has mean the same here. A setting that
            is omitted or None takes the value that was tuned for the task, or else a general default.

    Raises:
        TypeError: If a setting is unknown, an argument has the wrong type, or PPO does not support the envs' spaces.
        ValueError: If the task's id is unknown, a setting is out of range, or `num_envs` differs from that of `envs`.
            Also if `evaluate_every` is given, and the envs or their wrappers are not widestep's.
        MemoryError: If the networks would not fit in memory.

    Examples:
        >>> import widestep
        >>> agent = widestep.PPO("CartPole-v1", seed=0).learn(8192)
        >>> agent
        PPO(CartPole-v1, num_timesteps=8192)
        >>> widestep.evaluate(widestep.make_vec("CartPole-v1", 10), agent.policy(), seed=0).shape
        (10,)
    """

    _ALGORITHM = "PPO"
    _METRICS = METRICS
    _FIXED_SETTINGS = ("num_envs", "hidden", "activation", "log_std_init", "normalize")
    _FOREIGN_NAMES = FOREIGN_NAMES

    _model: PPOModel
    _settings: Settings

    def __init__(
        self,
        envs: str | gymnasium.vector.VectorEnv,
        *,
        seed: int | None = None,
        curriculum: Curriculum | None = None,
        num_threads: int | None = None,
        **settings: Any,
    ) -> None:
        seed, threads = checked_seed(seed), choose_threads(num_threads)
        envs, all_settings = envs_and_settings(envs, settings, settings_for, num_threads)
        if all_settings.normalize and settings.get("normalize") is None and _normalizes_observations(envs):
            warnings.warn(
                "PPO normalises observations itself, and keeps that in its policy. Under NormalizeObservation the "
                "policy works only on envs that have this wrapper's statistics: drop the wrapper, or pass "
                "normalize=False",
                stacklevel=2,
            )
        if _rescales_actions(envs):
            warnings.warn(
                "PPO's policy does not include RescaleAction, so its actions are in the wrapper's units, and are wrong "
                "for envs without it: drop the wrapper, or put it on every env that the policy acts in",
                stacklevel=2,
            )
        hardware = Hardware(requested_backend(envs), checked_thread_limit(num_threads))
        spaces = envs.single_observation_space, envs.single_action_space
        model = PPOModel(*spaces, all_settings, threads, hardware.backend)
        self._init_agent_state(model, all_settings, fresh_seed() if seed is None else seed, hardware)
        model.networks.initialize(self._rng(RandomStream.INITIAL_WEIGHTS))
        self._start_envs(envs, curriculum)

    def _collect_and_update(self, envs: TrainingEnvs, progress: float) -> Iteration:
        settings = self._settings
        learning_rate = settings.learning_rate * (max(1 - progress, 0) if settings.anneal else 1)
        rollout, ended = envs.collect(self._model.policy(deterministic=False, seed=0), settings.n_steps)
        try:
            metrics = self._update(rollout, learning_rate)
        except ValueError as error:  # The agent's own rollout can be invalid only by holding a non-finite number.
            raise FloatingPointError(
                f"PPO diverged after {self.num_timesteps} steps: in the rollout, {error}"
            ) from None
        return Iteration(settings.n_steps * settings.num_envs, ended, metrics)

    def _update(self, rollout: Rollout, learning_rate: float) -> dict[str, float]:
        try:
            metrics = self._model.update(rollout, learning_rate, self._rng(RandomStream.MINIBATCHES))
        except FloatingPointError as error:
            advice = "The agent is as it was before this update. Try a lower learning_rate, or normalize=True"
            raise FloatingPointError(f"PPO diverged after {self.num_timesteps} steps: {error}. {advice}") from None
        self._updates += 1
        return metrics

    def update(self, rollout: Rollout) -> dict[str, float]:
        """Train for `n_epochs` epochs on a rollout that you collected yourself.

        The update uses the full `learning_rate`, without annealing, and changes neither `history` nor `num_timesteps`.

        Args:
            rollout: A rollout of batch shape (T, N) that has `log_probs`. Collect it with
                `agent.policy(deterministic=False)`.

        Returns:
            The metrics "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "explained_variance" and
            "learning_rate", which mean the same as in `history`.

        Raises:
            TypeError: If `rollout` is not a `Rollout`.
            ValueError: If the rollout has no `log_probs`, does not fit the agent's spaces, or has non-finite numbers.
            FloatingPointError: If the update diverges. The agent stays as it was before the call.

        Examples:
            >>> import widestep
            >>> agent = widestep.PPO("CartPole-v1", seed=0)
            >>> envs = widestep.make_vec("CartPole-v1", 8)
            >>> rollout = widestep.Collector(envs, agent.policy(deterministic=False), seed=0).collect(32)
            >>> agent.update(rollout)["entropy"] > 0
            True
        """
        if not isinstance(rollout, Rollout):
            raise TypeError(f"rollout must be a widestep.Rollout, not {type(rollout).__name__}")
        if len(rollout.batch_shape) != 2:
            raise ValueError(f"the rollout has the batch shape {rollout.batch_shape}, but must have (T, N)")
        if rollout.log_probs is None:
            raise ValueError("the rollout has no log_probs: collect it with agent.policy(deterministic=False)")
        with self._guard():
            return self._update(rollout, self._settings.learning_rate)

    def value(self, observations: Observations) -> NDArray[np.float32]:
        """Return the critic's estimate of the discounted return from each observation.

        Args:
            observations: Observations with any leading batch shape. For a `Dict` or `Tuple` space, pass a dict or
                tuple of such arrays.

        Returns:
            A float32 array of that batch shape. The values are in the units of the rewards that the agent receives,
            even if it normalises them internally.

        Raises:
            TypeError: If the observations are not numeric.
            ValueError: If the observations do not fit the observation space, or are not finite.
        """
        with self._guard():
            return self._model.values(observations)

    @classmethod
    def _load_model(
        cls, settings: Mapping[str, Any], header: dict[str, Any], arrays: Arrays, hardware: Hardware
    ) -> tuple[PPOModel, Settings]:
        checked, threads = checked_settings(settings), choose_threads(hardware.num_threads)
        return PPOModel.from_parts(header, arrays, checked, threads, hardware.backend), checked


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
