"""Wrappers that change each number of an observation."""

import math
from typing import Any

import gymnasium
import numpy as np

from widestep._base.inputs import finite_array, first_entry
from widestep._base.moments import RunningMeanStd
from widestep._env.any_env import change_final_observations, layers_of
from widestep._env.seeding import last_episode_streams
from widestep._native.engine import GROUP_SIZE, NUMBERS, STATUS_ENDED
from widestep._tasks.fields import Field
from widestep.spaces import Box
from widestep.wrappers._base import StepResult, Wrapper, as_floats, as_ids, positive_number
from widestep.wrappers._stages import Outcome, Plan, whole_groups

_FIRST_NOISE_PURPOSE, _MAX_NOISES = 128, 128  # of the 256 purposes that a random stream has


class NormalizeObservation(Wrapper):
    """Gives float32 observations with a running mean of 0 and variance of 1, within `clip` of 0 if that is given.

    `obs_rms` has the statistics: `mean`, `var` and `count`. Set `update_running_mean` to False to hold them.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, epsilon: float = 1e-8, *, clip: float | None = None) -> None:
        super().__init__(env)
        shape = env.single_observation_space.shape
        if shape is None or not math.prod(shape):
            raise TypeError(
                f"NormalizeObservation needs observations that are arrays, not {env.single_observation_space}"
            )
        self.epsilon = positive_number(epsilon, "epsilon")
        self.clip = None if clip is None or clip == math.inf else positive_number(clip, "clip")
        self.obs_rms = RunningMeanStd(shape=shape)
        self.update_running_mean = True
        self._size, limit = math.prod(shape), self.clip or math.inf
        self._set_space("observation_space", Box(-limit, limit, shape, np.float32))

    def _require_fit(self) -> None:
        """Users may put other statistics in its place."""
        if (size := np.size(self.obs_rms.mean)) != self._size:
            raise ValueError(f"obs_rms has {size} means, but an observation has {self._size} numbers")

    def _maps(self) -> np.ndarray:
        self._require_fit()
        return self._stages.standardising(self.obs_rms.mean, self.obs_rms.var, self.epsilon, self.clip or math.inf)

    def _readable(self, observations: Any) -> np.ndarray:
        return observations if self._stages.is_readable(observations) else as_floats(observations)

    def _normalized(self, observations: Any) -> np.ndarray:
        return self._stages.mapped(self._readable(observations), self._maps(), False)

    def _learn_from(self, observations: Any) -> None:
        if self.update_running_mean and not self._frozen:
            self._require_fit()
            self._stages.merge_rows(self.obs_rms, self._readable(observations), self._size)

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._learn_from(observations)
        if self._resets_same_step:
            change_final_observations(info, observations, self._normalized)
        return self._normalized(observations), rewards, terminated, truncated, info

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        self._learn_from(np.asarray(observations)[chosen])
        return self._normalized(observations)

    def _observe_again(self, observations: Any) -> Any:
        return self._normalized(observations)

    def _fits_kernel(self) -> bool:
        return self.env.single_observation_space.dtype in NUMBERS

    def _is_untaught(self) -> bool:
        return self.update_running_mean and self.obs_rms.count < 2 * self.num_envs

    def _join(self, plan: Plan) -> None:
        sums = None
        if plan.learns and self.update_running_mean:
            sums = np.zeros((whole_groups(plan.num_envs) // GROUP_SIZE, 2, self._size))
        plan.add(self, "normalize", Field(np.dtype(np.float32), plan.observations.shape), maps=self._maps(), sums=sums)

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        if (stage := plan.stages[self]).sums is not None:
            self._stages.merge_sums(self.obs_rms, stage.maps, stage.sums.sum(axis=0), outcome.valid.size)


class ObservationNoise(Wrapper):
    """Adds Gaussian noise to the observations of widestep envs. `std` is a number, or one for each component.

    The noise comes from the envs' own random streams, so their seed decides it.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, std: Any) -> None:
        super().__init__(env)
        self._local_batch()
        space = env.single_observation_space
        if not isinstance(space, gymnasium.spaces.Box) or space.dtype not in (np.float32, np.float64):
            raise TypeError(f"ObservationNoise needs a Box of float32 or float64 observations, not {space}")
        spread = finite_array(std, "std", space.dtype, shapes=[(), space.shape])
        if (spread < 0).any():
            raise ValueError(f"{first_entry('std', spread, spread < 0)}, but must not be negative")
        self._std = np.broadcast_to(spread, space.shape).astype(np.float64, order="C")
        beneath = sum(isinstance(layer, ObservationNoise) for layer in layers_of(env))
        if beneath >= _MAX_NOISES:
            raise ValueError(f"envs can have at most {_MAX_NOISES} wrappers of noise")
        self._purpose = _FIRST_NOISE_PURPOSE + beneath
        self._set_space("observation_space", Box(-np.inf, np.inf, space.shape, space.dtype.type))

    def _noisy(self, observations: Any, ids: np.ndarray | None = None, restarted: Any = None) -> np.ndarray:
        """The envs that have `restarted` get the noise that ended their last episodes."""
        arrays = self._local_batch().arrays
        streams, steps, status = (
            arrays[name] if ids is None else arrays[name][ids] for name in ("streams", "steps", "status")
        )
        ended = status & STATUS_ENDED != 0
        if restarted is not None:
            streams, ended = last_episode_streams(streams, restarted), restarted
        return self._stages.noisy(as_floats(observations), self._std, self._purpose, streams, steps, ended)

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        ids = as_ids(env_ids)
        if self._resets_same_step:
            change_final_observations(
                info, observations, lambda finals: self._noisy(finals, ids, terminated | truncated)
            )
        return self._noisy(observations, ids), rewards, terminated, truncated, info

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        return self._noisy(observations)

    def _observe_again(self, observations: Any) -> Any:
        return self._noisy(observations)

    def _join(self, plan: Plan) -> None:
        plan.add(self, "add noise", plan.observations, std=self._std, purpose=self._purpose)
