"""The `PPO` agent, which alternates between collecting a rollout and training on it for several epochs."""

from typing import Any

from gymnasium import Space

from widestep._base.files import Arrays
from widestep._base.threads import choose_threads
from widestep._learn.agent import Agent, Hardware, Iteration, RandomStream
from widestep._learn.algorithms.ppo.model import METRICS, PPOModel
from widestep._learn.algorithms.ppo.settings import Settings
from widestep._learn.history import InfoMeans
from widestep._learn.training_envs import TrainingEnvs
from widestep._rollouts.rollout import Rollout


class PPO(Agent):
    """A proximal policy optimisation agent whose rollouts and updates run in compiled code, without PyTorch.

    Each setting is also an attribute. Assigning one takes effect from the next update, except that `num_envs`,
    `hidden`, `activation`, `log_std_init`, `ortho_init`, `actor_keys` and `normalize` refuse to change.

    Args:
        envs: A task's id, or any Gymnasium vector env. The agent resets the envs, and uses their backend.
        seed: The seed for the whole run, or None for a random one. The results do not depend on the thread count.
        curriculum: A curriculum, which is applied to the envs at once and advanced after each rollout.
        num_threads: The maximum number of threads for the updates, and for envs that are made from an id.
        **settings: Any of `num_envs`, `hidden`, `activation`, `n_steps`, `batch_size`, `n_epochs`, `learning_rate`,
            `anneal`, `gamma`, `gae_lambda`, `clip_range`, `clip_range_vf`, `normalize_advantage`, `ent_coef`,
            `vf_coef`, `max_grad_norm`, `target_kl`, `log_std_init`, `ortho_init`, `actor_keys`, `normalize` and
            `evaluate_every`. Those that Stable-Baselines3 also has mean the same here. A setting that is omitted or
            None takes the value that was tuned for the task, or else a general default. With `preset="sb3"` or
            `preset="cleanrl"`, it takes that library's default. But `clip_range_vf=None` always means no clipping.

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

    _SETTINGS, _METRICS = Settings, METRICS

    _model: PPOModel
    _settings: Settings

    def _collect_and_update(self, envs: TrainingEnvs, steps_done: int, steps_planned: int) -> Iteration:
        settings = self._settings
        learning_rate = settings.learning_rate * (max(1 - steps_done / steps_planned, 0) if settings.anneal else 1)
        rollout, ended = envs.collect(self._model.live_policy(), settings.n_steps)
        try:
            metrics = self._update(rollout, learning_rate)
        except ValueError as error:  # The agent's own rollout can be invalid only by holding a non-finite number.
            raise FloatingPointError(
                f"PPO diverged after {self.num_timesteps} steps: in the rollout, {error}"
            ) from None
        info = InfoMeans()
        info.add(rollout)
        return Iteration(settings.n_steps * settings.num_envs, ended, metrics | info.columns())

    def _update(self, rollout: Rollout, learning_rate: float) -> dict[str, float]:
        try:
            metrics = self._model.update(rollout, learning_rate, self._rng(RandomStream.MINIBATCHES))
        except FloatingPointError as error:
            advice = "The agent is as it was before this update. Try a lower learning_rate, or normalize=True"
            raise FloatingPointError(f"PPO diverged after {self.num_timesteps} steps: {error}. {advice}") from None
        self._updates += 1
        return metrics

    def _learn_from(self, rollout: Rollout) -> dict[str, float]:
        if rollout.log_probs is None:
            raise ValueError("the rollout has no log_probs: collect it with agent.policy(deterministic=False)")
        return self._update(rollout, self._settings.learning_rate)

    @classmethod
    def _new_model(cls, spaces: tuple[Space, Space], settings: Any, hardware: Hardware) -> PPOModel:
        return PPOModel(*spaces, settings, choose_threads(hardware.num_threads), hardware.backend)

    @classmethod
    def _load_model(cls, settings: Any, header: dict[str, Any], arrays: Arrays, hardware: Hardware) -> PPOModel:
        return PPOModel.from_parts(header, arrays, settings, choose_threads(hardware.num_threads), hardware.backend)
