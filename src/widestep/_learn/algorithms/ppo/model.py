"""What a PPO agent learns, and the update that turns a rollout into advantages and trains on them."""

import copy
import math
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike, DTypeLike

from widestep._base.errors import suggestion
from widestep._base.files import Arrays
from widestep._base.flattening import flattened
from widestep._base.inputs import finite_array, real_array, whole_number
from widestep._base.memory import require_memory
from widestep._base.stored_spaces import store_space, stored_space
from widestep._base.stored_trees import under_prefix, with_prefixes
from widestep._base.trees import map_tree
from widestep._env.step_results import Observations
from widestep._learn.action_encoder import ActionEncoder
from widestep._learn.action_scale import ActionScale
from widestep._learn.algorithms.ppo.actor_critic import LOSS_METRICS, ActorCritic, Samples
from widestep._learn.algorithms.ppo.settings import Settings
from widestep._learn.normalizer import Normalizer, RewardSteps, UnitFreeNormalizer
from widestep._learn.settings import MAX_SAMPLES
from widestep._native.advantages import estimate_advantages
from widestep._policy.frozen_mlp import ArrayPair
from widestep._policy.live import LivePolicy, is_same_space
from widestep._policy.mlp import MLPPolicy, with_observation_space
from widestep._rollouts.rollout import Rollout

METRICS = (*LOSS_METRICS, "explained_variance", "learning_rate")  # Each update returns these.
_SPACES = ("observation_space", "action_space")
_Flags = tuple[np.ndarray, np.ndarray, np.ndarray]  # These are a rollout's `terminated`, `truncated` and `valid`.


class PPOModel:
    """The actor, the critic and the normalisation statistics of a PPO agent."""

    def __init__(
        self, observation_space: Space, action_space: Space, settings: Settings, threads: int, backend: str | None
    ) -> None:
        self.observation_space, self.action_space, self._settings = observation_space, action_space, settings
        self._num_inputs = whole_number(spaces.flatdim(observation_space), "the size of an observation", 1)
        self._encoder = ActionEncoder(action_space)
        self._actor_space, self._actor_columns = _actor_inputs(observation_space, settings.actor_keys)
        self.networks = ActorCritic(self._num_inputs, self._encoder, settings, threads, backend, self._actor_columns)
        self._normalizer = Normalizer(self._num_inputs, settings.gamma, settings.normalize)
        self._action_scale: ActionScale | None = None
        self._live: tuple[Space, LivePolicy] | None = None  # This has a copy of the policy's action space.
        if settings.log_std_init is None:  # Whoever gives it has chosen the units, and gets Stable-Baselines3's method.
            if settings.normalize:
                self._normalizer = UnitFreeNormalizer(self._num_inputs, settings.gamma)
            if self._encoder.distribution == "gaussian":
                self._action_scale = ActionScale.of_space(action_space)

    def initialize(self, rng: np.random.Generator) -> None:
        self.networks.initialize(rng)

    def _actor_in_env_units(self) -> tuple[list[ArrayPair], np.ndarray, tuple[np.ndarray, np.ndarray, float] | None]:
        """Return the layers, `log_std` and normalisation with which the actor acts in the envs' own units."""
        layers, log_std = self.networks.actor, self.networks.log_std
        if scale := self._action_scale:
            layers, log_std = [*layers[:-1], scale.output_layer(*layers[-1])], log_std + np.log(scale.half_width)
        normalize = self._normalizer.for_policy()
        if normalize and (columns := self._actor_columns) is not None:
            normalize = normalize[0][columns], normalize[1][columns], normalize[2]
        return layers, log_std, normalize

    def live_policy(self) -> MLPPolicy:
        """Return the sampling policy for the agent's own next rollout. Each call overwrites the last one's weights."""
        layers, log_std, normalize = self._actor_in_env_units()
        if self._live is None or not is_same_space(self._live[0], self.action_space):
            self._live = copy.deepcopy(self.action_space), LivePolicy(self.policy(deterministic=False, seed=0))
        live = self._live[1]
        live.follow_weights(layers)
        if self._encoder.distribution == "gaussian":
            live.set_log_std(log_std)
        if normalize:
            live.normalize(*normalize[:2])
        return live.policy

    def policy(self, deterministic: bool, seed: int) -> MLPPolicy:
        """Return a copy of the actor that takes observations and gives actions in the envs' units."""
        layers, log_std, normalize = self._actor_in_env_units()
        policy = MLPPolicy(
            layers,
            self._settings.activation,
            log_std if self._encoder.distribution == "gaussian" else None,
            deterministic,
            seed,
            action_space=self.action_space,
            normalize=normalize,
        )
        return policy if self._actor_columns is None else with_observation_space(policy, self._actor_space)

    def values(self, observations: Observations) -> np.ndarray:
        """Return the critic's values for observations of any batch shape, in the units of the rollouts' rewards."""
        rows = flattened(self.observation_space, observations, "observations")
        values = self.networks.values(rows.reshape(-1, self._num_inputs), self._normalizer.input_scaling())
        unit, offset = np.float32(self._normalizer.reward_unit), np.float32(self._normalizer.value_offset)
        return values.reshape(rows.shape[:-1]) * unit + offset

    def update(self, rollout: Rollout, learning_rate: float, rng: np.random.Generator) -> dict[str, float]:
        """Train on the rollout for `n_epochs` epochs, and return the metrics. If this raises, nothing has changed."""
        shape, settings = rollout.batch_shape, self._settings
        whole_number(math.prod(shape), "the number of steps in the rollout", 1, MAX_SAMPLES)
        _checked_field(rollout, "rewards", np.float32)  # They must fit in a float32, but keep all their digits for now.
        rewards, log_probs = (
            np.ascontiguousarray(rollout.rewards, float),
            _checked_field(rollout, "log_probs", np.float32),
        )
        terminated, truncated, valid = (
            _checked_field(rollout, name, np.bool_) for name in ("terminated", "truncated", "valid")
        )
        observations = self._flat_observations(rollout.observations, "observations", shape)
        actions, valid_indices = (
            self._encoder.action_rows(rollout.actions, shape),
            np.flatnonzero(valid),
        )
        masks = self._encoder.mask_rows(rollout.action_masks, shape, actions, valid_indices)
        if not len(valid_indices):  # The rollout was a single step that only reset every env.
            return dict.fromkeys(METRICS, math.nan) | {"learning_rate": learning_rate}
        if scale := self._action_scale:
            actions, log_probs = scale.to_actor_units(actions), log_probs + np.float32(scale.log_volume)

        # The policy that acted used the old observation statistics, so this update must use them too. The rewards are
        # scaled by the new statistics, which replace the old ones only if training succeeds.
        scaling = self._normalizer.input_scaling()
        normalizer = self._normalizer.after(observations, RewardSteps(rewards, terminated, truncated, valid))

        values = self.networks.values(observations, scaling).reshape(shape)
        next_values = self._next_values(rollout.next_observations, values, terminated, truncated, valid)
        advantages, flags = np.empty_like(values), (terminated, truncated, valid)
        scaled = normalizer.scaled_rewards(rewards, terminated)
        estimate_advantages(scaled, values, next_values, *flags, settings.gamma, settings.gae_lambda, advantages)
        with np.errstate(all="ignore"):  # If the critic has overflowed, training raises at its first gradient.
            advantages, returns = advantages.ravel(), (advantages + values).ravel()
            metrics = {"explained_variance": _explained_variance(returns[valid_indices], advantages[valid_indices])}
            if (centred := normalizer.centred_rewards(rewards)) is not None:
                advantages = self._least_noisy(advantages, centred, flags, valid_indices)

        require_memory(4 * settings.n_epochs * len(valid_indices), f"{settings.n_epochs} epochs")
        orders = np.empty((settings.n_epochs, len(valid_indices)), np.int32)
        for order in orders:
            order[:] = rng.permutation(valid_indices)
        samples = Samples(observations, actions, masks, log_probs, advantages, returns, values.ravel())
        losses = self.networks.train(samples, scaling, orders, learning_rate)
        self._normalizer = normalizer
        if scale:
            losses["entropy"] += scale.log_volume
        return losses | metrics | {"learning_rate": learning_rate}

    def _least_noisy(
        self, advantages: np.ndarray, centred_rewards: np.ndarray, flags: _Flags, used: np.ndarray
    ) -> np.ndarray:
        """Return the advantages, or else the discounted sums of the centred rewards if those vary far less.

        In episodes of a fixed length, a large offset in the rewards makes each value depend mostly on the time that is
        left. The critic's errors about that would drown the effect of an action, so the actor does better without it.
        """
        sums, no_values = np.empty_like(centred_rewards), np.zeros_like(centred_rewards)
        estimate_advantages(centred_rewards, no_values, no_values, *flags, self._settings.gamma, 1.0, sums)
        return sums.ravel() if 0 < 2 * sums.ravel()[used].std() < advantages[used].std() else advantages

    def _next_values(
        self,
        next_observations: Observations,
        values: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        valid: np.ndarray,
    ) -> np.ndarray:
        """Return the (T, N) values of the next observations.

        Most of them are the observations of the following step, whose values are already known. The critic runs only
        on the others, such as those after a truncation and after the last step. A termination needs no value.
        """
        next_values, unknown = np.empty_like(values), np.ones_like(valid)
        next_values[:-1], next_values[-1], unknown[:-1] = values[1:], 0, truncated[:-1] | ~valid[1:]
        steps = np.nonzero(unknown & valid & ~terminated)

        def pick(array: ArrayLike) -> np.ndarray:
            if (array := real_array(array, "next_observations")).shape[:2] != valid.shape:
                raise ValueError(f"next_observations has shape {array.shape}, but must begin with {valid.shape}")
            return array[steps]

        rows = self._flat_observations(
            map_tree(pick, next_observations), "a choice of next_observations", steps[0].shape
        )
        next_values[steps] = self.networks.values(rows, self._normalizer.input_scaling())
        return next_values

    def _flat_observations(self, observations: Observations, name: str, batch_shape: tuple[int, ...]) -> np.ndarray:
        """Check the batch shape of the observations, and return them flattened to (samples, inputs)."""
        rows = flattened(self.observation_space, observations, name)
        if rows.shape[:-1] != batch_shape:
            raise ValueError(f"{name} has the batch shape {rows.shape[:-1]}, but must have {batch_shape}")
        return rows.reshape(-1, self._num_inputs)

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header and the arrays that store the model in a file."""
        arrays = with_prefixes(networks=self.networks.state(), normalizer=self._normalizer.state())
        if self._action_scale:
            arrays |= with_prefixes(action_scale=self._action_scale.state())
        return {name: store_space(getattr(self, name), name, arrays) for name in _SPACES}, arrays

    @classmethod
    def from_parts(
        cls, header: dict[str, Any], arrays: Arrays, settings: Settings, threads: int, backend: str | None
    ) -> Self:
        """Rebuild the model that `parts` described."""
        observation_space, action_space = (stored_space(header[name], name, arrays) for name in _SPACES)
        model = cls(observation_space, action_space, settings, threads, backend)
        model.networks.restore(under_prefix(arrays, "networks"))
        model._normalizer.restore(under_prefix(arrays, "normalizer"))
        if model._action_scale:  # Parameters may have widened the action space since the scale was chosen.
            model._action_scale = ActionScale.from_arrays(
                under_prefix(arrays, "action_scale"), len(model.networks.log_std)
            )
        return model


def _actor_inputs(space: Space, keys: tuple[str, ...] | None) -> tuple[Space, np.ndarray | None]:
    """Return the part of an observation that the actor sees, and its columns once flattened, or None for them all."""
    if keys is None:
        return space, None
    if not isinstance(space, spaces.Dict):
        raise ValueError(f"actor_keys needs Dict observations, but they are {space}")
    for key in keys:
        if key not in space.spaces:
            raise ValueError(f"actor_keys has {key!r}, which the observations lack; {suggestion(key, space.spaces)}")
    is_seen = np.repeat([key in keys for key in space], [spaces.flatdim(part) for part in space.values()])
    return spaces.Dict([(key, part) for key, part in space.items() if key in keys]), np.flatnonzero(is_seen)


def _checked_field(rollout: Rollout, name: str, dtype: DTypeLike) -> np.ndarray:
    """Return a (T, N) field of the rollout as a contiguous array, after checking its shape and that it is finite."""
    return finite_array(getattr(rollout, name), name, dtype, shapes=[rollout.batch_shape], copy=False)


def _explained_variance(returns: np.ndarray, errors: np.ndarray) -> float:
    """Return the fraction of the variance of the returns that the critic predicts, or NaN if they do not vary."""
    variance = float(returns.var(dtype=np.float64))
    return 1 - float(errors.var(dtype=np.float64)) / variance if variance else math.nan
