"""The model that SAC and TD3 share: an actor whose actions go through tanh, and two critics."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from widestep._learn.action_scale import ActionScale
from widestep._learn.algorithms.off_policy.model import OffPolicyModel
from widestep._learn.settings import NOT_NEGATIVE
from widestep._policy.trainable import InputScaling

MAX_LOG_STD = 2.0  # This must match cext/learners/sac_and_td3.pxi.


def checked_action_noise(value: object, name: str) -> float:
    if callable(value):  # Stable-Baselines3's noise objects are.
        raise TypeError(f"{name} must be a number: the standard deviation of Gaussian noise, for actions from -1 to 1")
    return NOT_NEGATIVE(value, name)


class ActorCriticModel(OffPolicyModel):
    """The buffer keeps actions in the envs' units, and the critics see them scaled to the range from -1 to 1."""

    ACTING_NETWORK = "actor"

    def _action_sizes(self) -> tuple[int, int]:
        space, algorithm = self.action_space, self.settings.ALGORITHM
        if not isinstance(space, spaces.Box):
            raise TypeError(f"{algorithm} takes Box actions, not {space}: use PPO, or DQN for Discrete actions")
        if not (space.low.size and ActionScale.has_bounds(space)):
            raise ValueError(
                f"{algorithm} needs at least one action, and finite bounds, but the action space is {space}. "
                "A bound of 1e30, or the largest integer, counts as none"
            )
        return space.low.size, 0

    def _critic_sizes(self) -> Mapping[str, tuple[int, int]]:
        names = "critic1", "critic2", "target_critic1", "target_critic2"
        return dict.fromkeys(names, (self._inputs + self._action_size, 1))

    def _critic_scaling(self, scaling: InputScaling) -> InputScaling:
        centre, half_width = ActionScale.of_space(self.action_space)
        mean, scale = np.concatenate([scaling.mean, centre]), np.concatenate([scaling.scale, 1 / half_width])
        return InputScaling(mean.astype(np.float32), scale.astype(np.float32), scaling.limit)

    def _values(self, rows: np.ndarray) -> np.ndarray:
        means = self.networks["actor"].native.forward(rows, self._scaling)[:, : self._action_size]
        centre, half_width = ActionScale.of_space(self.action_space)
        inputs = np.concatenate([rows, centre + half_width * np.tanh(means)], axis=1, dtype=np.float32)
        values = [self.networks[name].native.forward(inputs, self._record_scaling) for name in ("critic1", "critic2")]
        return np.minimum(*values)[:, 0]

    def explore(self, progress: float) -> None:
        self._live.explore(float(self.is_warming_up), self.settings.action_noise, MAX_LOG_STD)
