"""What an agent has learned, and one round of PPO: from a rollout to advantages, and through the epochs."""

import math
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays
from widestep._base.flattening import flattened
from widestep._base.inputs import finite_array, real_array, whole_number
from widestep._base.memory import require_memory
from widestep._base.stored_spaces import store_space, stored_space
from widestep._base.trees import map_tree
from widestep._learn.actions import ActionCoding
from widestep._learn.nesting import nested, within
from widestep._learn.networks import FIGURES, ActorCritic, Samples
from widestep._learn.normalizer import Normalizer
from widestep._learn.settings import MAX_SAMPLES, Settings
from widestep._native.returns import advantages as estimate_advantages
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.rollout import Rollout

_SPACES = ("observation_space", "action_space")


class Model:
    """All that an agent has learned, and the step that changes it."""

    def __init__(self, observation_space: Space, action_space: Space, settings: Settings, threads: int) -> None:
        self.observation_space, self.action_space, self._settings = observation_space, action_space, settings
        self._inputs = whole_number(spaces.flatdim(observation_space), "the size of an observation", 1)
        self._coding = ActionCoding(action_space)
        self.networks = ActorCritic(self._inputs, self._coding, settings, threads)
        self._normalizer = Normalizer(self._inputs, settings.gamma, settings.normalize)

    def policy(self, deterministic: bool, seed: int) -> MLPPolicy:
        return MLPPolicy(
            self.networks.actor,
            self._settings.activation,
            self.networks.log_std if self._coding.distribution == "gaussian" else None,
            deterministic,
            seed,
            action_space=self.action_space,
            normalize=self._normalizer.for_policy(),
        )

    def values(self, observations: Any) -> np.ndarray:
        """In the units of the rollouts' rewards, for observations with any leading shape."""
        rows = flattened(self.observation_space, observations, "observations")
        values = self.networks.values(rows.reshape(-1, self._inputs), self._normalizer.input_scaling())
        return values.reshape(rows.shape[:-1]) * np.float32(self._normalizer.reward_unit)

    def update(self, rollout: Rollout, learning_rate: float, rng: np.random.Generator) -> dict[str, float]:
        """Return the round's figures. If it raises, nothing has changed."""
        shape, settings = rollout.batch_shape, self._settings
        whole_number(math.prod(shape), "the number of steps in the rollout", 1, MAX_SAMPLES)
        rewards, log_probs = (_column(rollout, name, np.float32) for name in ("rewards", "log_probs"))
        terminated, truncated, valid = (
            _column(rollout, name, np.bool_) for name in ("terminated", "truncated", "valid")
        )
        observations = self._rows(rollout.observations, "observations", shape)
        actions, used = self._coding.rows(rollout.actions, shape), np.flatnonzero(valid).astype(np.int32)
        masks = self._coding.mask_rows(rollout.action_masks, shape, actions, used)
        if not len(used):  # one step of envs that all awaited a reset
            return dict.fromkeys((*FIGURES, "explained_variance"), math.nan) | {"learning_rate": learning_rate}

        # The policy that acted saw the observations scaled as they were, so the new scale holds only afterwards.
        scaling = self._normalizer.input_scaling()
        normalizer = self._normalizer.after(observations, rewards, terminated | truncated, valid)

        values = self.networks.values(observations, scaling).reshape(shape)
        next_values = self._next_values(rollout.next_observations, values, terminated, truncated, valid)
        advantages, flags = np.empty_like(values), (flag.view(np.uint8) for flag in (terminated, truncated, valid))
        estimate_advantages(
            normalizer.scaled_rewards(rewards),
            values,
            next_values,
            *flags,
            settings.gamma,
            settings.gae_lambda,
            advantages,
            np.zeros(shape[1], np.float32),
        )
        with np.errstate(all="ignore"):  # if the critic has overflowed, the first gradient will tell
            advantages, returns = advantages.ravel(), (advantages + values).ravel()
            figures = {"explained_variance": _explained_variance(returns[used], advantages[used])}

        require_memory(settings.n_epochs * used.nbytes, f"{settings.n_epochs} epochs")
        orders = np.tile(used, (settings.n_epochs, 1))
        for order in orders:
            rng.shuffle(order)
        samples = Samples(observations, actions, masks, log_probs, advantages, returns)
        losses, self._normalizer = self.networks.train(samples, scaling, orders, learning_rate), normalizer
        return losses | figures | {"learning_rate": learning_rate}

    def _next_values(
        self, successors: Any, values: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, valid: np.ndarray
    ) -> np.ndarray:
        """Most successors are the next step's observation, whose value is known. The critic sees only the others."""
        next_values, unseen = np.empty_like(values), np.ones_like(valid)
        next_values[:-1], next_values[-1], unseen[:-1] = values[1:], 0, truncated[:-1] | ~valid[1:]
        steps = np.nonzero(unseen & valid & ~terminated)

        def pick(array: Any) -> np.ndarray:
            if (array := real_array(array, "next_observations")).shape[:2] != valid.shape:
                raise ValueError(f"next_observations has shape {array.shape}, but must begin with {valid.shape}")
            return array[steps]

        rows = self._rows(map_tree(pick, successors), "a choice of next_observations", steps[0].shape)
        next_values[steps] = self.networks.values(rows, self._normalizer.input_scaling())
        return next_values

    def _rows(self, observations: Any, name: str, batch_shape: tuple[int, ...]) -> np.ndarray:
        rows = flattened(self.observation_space, observations, name)
        if rows.shape[:-1] != batch_shape:
            raise ValueError(f"{name} has the batch shape {rows.shape[:-1]}, but must have {batch_shape}")
        return rows.reshape(-1, self._inputs)

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        arrays = nested(networks=self.networks.state(), normalizer=self._normalizer.state())
        return {name: store_space(getattr(self, name), name, arrays) for name in _SPACES}, arrays

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: Arrays, settings: Settings, threads: int) -> Self:
        observation_space, action_space = (stored_space(header[name], name, arrays) for name in _SPACES)
        model = cls(observation_space, action_space, settings, threads)
        model.networks.restore(within(arrays, "networks"))
        model._normalizer.restore(within(arrays, "normalizer"))
        return model


def _column(rollout: Rollout, name: str, dtype: Any) -> np.ndarray:
    return finite_array(getattr(rollout, name), name, dtype, shapes=[rollout.batch_shape], copy=False)


def _explained_variance(returns: np.ndarray, errors: np.ndarray) -> float:
    spread = float(returns.var(dtype=np.float64))
    return 1 - float(errors.var(dtype=np.float64)) / spread if spread else math.nan
