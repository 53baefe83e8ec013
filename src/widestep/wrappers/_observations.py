"""Wrappers that normalise observations or add noise to them."""

import math
from typing import ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import finite_array, first_entry
from widestep._base.moments import RunningMeanStd
from widestep._env.final_observations import map_final_observations
from widestep._env.inspection import layers_of
from widestep._env.seeding import last_episode_streams
from widestep._env.step_results import StepResult
from widestep._native.task_table import GROUP_SIZE, STATUS_ENDED
from widestep._native.wrapper_chain import READABLE_DTYPES
from widestep._tasks.fields import Field
from widestep.spaces import Box
from widestep.wrappers._base import EnvIndex, Wrapper, as_floats, as_ids, positive_number
from widestep.wrappers._kernel_setup import KernelSetup, ObservationTransform, RolloutSteps, padded_count

# An env's random stream has 256 independent "purposes". Each noise wrapper in a stack takes one from the upper half.
_FIRST_NOISE_PURPOSE = 128
_MAX_NOISE_WRAPPERS = 128


class NormalizeObservation(Wrapper):
    """A wrapper that standardises observations by their running mean and variance, and returns them as float32.

    Args:
        env: A Gymnasium vector env whose observations are arrays.
        epsilon: A positive number that is added to the variance before taking its square root.
        clip: If given, the standardised observations are clipped to the range from `-clip` to `clip`.

    Attributes:
        obs_rms: The running statistics, with the attributes `mean`, `var` and `count`.
        update_running_mean: Set this to False to stop updating the statistics.

    Raises:
        TypeError: If `env` is not a vector env, or its observations are not arrays.
        ValueError: If `epsilon` or `clip` is not above 0.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.NormalizeObservation(widestep.make_vec("CartPole-v1", 64), clip=10)
        >>> observations, info = envs.reset(seed=0)
        >>> round(envs.obs_rms.count), envs.obs_rms.mean.shape
        (64, (4,))
    """

    _PICKLED_STATE: ClassVar = {
        "epsilon": "epsilon",
        "clip": "clip",
        "obs_rms": "obs_rms",
        "update_running_mean": "update_running_mean",
        "observation_size": "_observation_size",
    }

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
        self._observation_size = math.prod(shape)
        limit = self.clip or math.inf
        self._set_space("observation_space", Box(-limit, limit, shape, np.float32))

    def _require_matching_statistics(self) -> None:
        """Raise ValueError if a user has replaced `obs_rms` with statistics of another size."""
        if (size := np.size(self.obs_rms.mean)) != self._observation_size:
            raise ValueError(f"obs_rms has {size} means, but an observation has {self._observation_size} numbers")

    def _current_maps(self) -> np.ndarray:
        """Return the affine maps that standardise an observation by the current statistics."""
        self._require_matching_statistics()
        return self._kernels.standardizing_maps(
            self.obs_rms.mean, self.obs_rms.var, self.epsilon, self.clip or math.inf
        )

    def _readable(self, observations: np.ndarray) -> np.ndarray:
        """Return the observations, converted only if the kernels cannot read them as they are."""
        return observations if self._kernels.is_readable(observations) else as_floats(observations)

    def _normalized(self, observations: np.ndarray) -> np.ndarray:
        return self._kernels.apply_maps(self._readable(observations), self._current_maps(), False)

    def _update_statistics(self, observations: np.ndarray) -> None:
        if self.update_running_mean and not self._frozen:
            self._require_matching_statistics()
            self._kernels.merge_rows(self.obs_rms, self._readable(observations), self._observation_size)

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, update the statistics, and normalise the observations. See `Wrapper.step`."""
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._update_statistics(observations)
        if self._resets_same_step:
            map_final_observations(info, observations, self._normalized)
        return self._normalized(observations), rewards, terminated, truncated, info

    def _after_reset(self, observations: np.ndarray, reset_envs: EnvIndex) -> np.ndarray:
        self._update_statistics(np.asarray(observations)[reset_envs])
        return self._normalized(observations)

    def _observe_again(self, observations: np.ndarray) -> np.ndarray:
        return self._normalized(observations)

    def _fits_kernel(self) -> bool:
        return self.env.single_observation_space.dtype in READABLE_DTYPES

    def _needs_warm_up(self) -> bool:
        return self.update_running_mean and self.obs_rms.count < 2 * self.num_envs

    def _before_rollout(self, setup: KernelSetup) -> None:
        sums = None
        if setup.updates_wrappers and self.update_running_mean:
            sums = np.zeros((padded_count(setup.num_envs) // GROUP_SIZE, 2, self._observation_size))
        field, maps = Field(np.dtype(np.float32), setup.observation_field.shape), self._current_maps()
        setup.add(self, ObservationTransform("normalize", field, setup.new_buffer(field), maps=maps, sums=sums))

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        if (transform := setup.transforms[self]).sums is not None:
            self._kernels.merge_sums(self.obs_rms, transform.maps, transform.sums.sum(axis=0), steps.valid.size)


class ObservationNoise(Wrapper):
    """A wrapper that adds Gaussian noise to the observations of widestep envs.

    The noise comes from the envs' own random streams, so the seed that is passed to `reset` determines it.

    Args:
        env: Envs from `widestep.make_vec`, bare or wrapped, whose observation space is a `Box` of float32 or float64.
        std: The standard deviation of the noise, as a number or an array with the shape of one observation.

    Raises:
        TypeError: If the envs are not widestep's, or have another kind of observation space.
        ValueError: If `std` is negative, is not finite or has the wrong shape, or if the envs already have 128 of
            these wrappers.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.ObservationNoise(widestep.make_vec("CartPole-v1", 2), 0.1)
        >>> envs.reset(seed=0)[0].tolist() == envs.reset(seed=0)[0].tolist()
        True
    """

    _PICKLED_STATE: ClassVar = {"std": "_std", "random_purpose": "_random_purpose"}

    def __init__(self, env: gymnasium.vector.VectorEnv, std: ArrayLike) -> None:
        super().__init__(env)
        self._local_batch()  # This raises unless the envs are widestep's.
        space = env.single_observation_space
        if not isinstance(space, gymnasium.spaces.Box) or space.dtype not in (np.float32, np.float64):
            raise TypeError(f"ObservationNoise needs a Box of float32 or float64 observations, not {space}")
        stds = finite_array(std, "std", space.dtype, shapes=[(), space.shape])
        if (stds < 0).any():
            raise ValueError(f"{first_entry('std', stds, stds < 0)}, but must not be negative")
        self._std = np.broadcast_to(stds, space.shape).astype(np.float64, order="C")
        inner_count = sum(isinstance(layer, ObservationNoise) for layer in layers_of(env))
        if inner_count >= _MAX_NOISE_WRAPPERS:
            raise ValueError(f"envs can have at most {_MAX_NOISE_WRAPPERS} wrappers of noise")
        self._random_purpose = _FIRST_NOISE_PURPOSE + inner_count
        self._set_space("observation_space", Box(-np.inf, np.inf, space.shape, space.dtype.type))

    def _noisy(
        self, observations: np.ndarray, ids: np.ndarray | None = None, restarted: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the observations plus noise that depends only on each env's random stream and place in its episode.

        For `final_obs`, `restarted` marks the envs that are already in a new episode. They get the noise for the end
        of their previous episode.
        """
        arrays = self._local_batch().arrays
        streams, steps, status = (
            arrays[name] if ids is None else arrays[name][ids] for name in ("streams", "steps", "status")
        )
        ended = status & STATUS_ENDED != 0
        if restarted is not None:
            streams, ended = last_episode_streams(streams, restarted), restarted
        return self._kernels.with_noise(as_floats(observations), self._std, self._random_purpose, streams, steps, ended)

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, and add noise to the observations and any `final_obs`. See `Wrapper.step`."""
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        ids = as_ids(env_ids)
        if self._resets_same_step:
            map_final_observations(info, observations, lambda finals: self._noisy(finals, ids, terminated | truncated))
        return self._noisy(observations, ids), rewards, terminated, truncated, info

    def _after_reset(self, observations: np.ndarray, reset_envs: EnvIndex) -> np.ndarray:
        return self._noisy(observations)

    def _observe_again(self, observations: np.ndarray) -> np.ndarray:
        return self._noisy(observations)

    def _before_rollout(self, setup: KernelSetup) -> None:
        field = setup.observation_field
        buffer = setup.new_buffer(field)
        setup.add(self, ObservationTransform("add noise", field, buffer, std=self._std, purpose=self._random_purpose))
