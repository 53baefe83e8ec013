"""Wrappers that normalise observations or add noise to them."""

import itertools
import math
from typing import ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.assignments import checked
from widestep._base.files import Arrays
from widestep._base.inputs import boolean, finite_array, first_entry
from widestep._base.moments import RunningMeanStd
from widestep._env.final_observations import map_final_observations
from widestep._env.inspection import layers_of
from widestep._env.seeding import last_episode_streams
from widestep._env.step_results import StepResult
from widestep._native.arrays import as_floats
from widestep._native.task_table import GROUP_SIZE, STATUS_ENDED
from widestep._native.wrapper_chain import READABLE_DTYPES
from widestep._tasks.fields import Field
from widestep.spaces import Box
from widestep.wrappers._base import EnvIndex, Wrapper, as_ids, positive_number
from widestep.wrappers._kernel_setup import KernelSetup, ObservationTransform, RolloutSteps, padded_count
from widestep.wrappers._snapshot import restore_statistics, statistics_as_arrays
from widestep.wrappers._statistics import (
    UPDATE_FLAG_ALIAS,
    bad_sample,
    checked_statistics,
    most_extreme,
    undo_unless_finite,
)

# An env's random stream has 256 independent "purposes". Each noise wrapper in a stack takes one from the upper half.
_FIRST_NOISE_PURPOSE = 128
_MAX_NOISE_WRAPPERS = 128


class NormalizeObservation(Wrapper):
    """A wrapper that standardises observations by their running mean and variance, and returns them as float32.

    An observation that would make the statistics infinite or NaN raises ValueError, and is not added to them.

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
        "clip": "_clip",
        "obs_rms": "obs_rms",
        "update_running_mean": "update_running_mean",
        "observation_size": "_observation_size",
    }

    epsilon: float = checked(positive_number)
    obs_rms: RunningMeanStd = checked(checked_statistics)
    update_running_mean: bool = checked(boolean)
    _update_running_mean = UPDATE_FLAG_ALIAS

    def __init__(self, env: gymnasium.vector.VectorEnv, epsilon: float = 1e-8, *, clip: float | None = None) -> None:
        super().__init__(env)
        shape = env.single_observation_space.shape
        if shape is None or not math.prod(shape):
            raise TypeError(
                f"NormalizeObservation needs observations that are arrays, not {env.single_observation_space}"
            )
        self.epsilon, self.clip = epsilon, clip
        self.obs_rms = RunningMeanStd(shape=shape)
        self.update_running_mean = True
        self._observation_size = math.prod(shape)

    @property
    def clip(self) -> float | None:
        """The bound on the standardised observations, or None. Assigning it also changes the observation space."""
        return self._clip

    @clip.setter
    def clip(self, clip: float | None) -> None:
        self._clip = None if clip is None or clip == math.inf else positive_number(clip, "clip")
        limit = self._clip or math.inf
        self._set_space("observation_space", Box(-limit, limit, self.env.single_observation_space.shape, np.float32))

    def _require_matching_statistics(self) -> None:
        """Raise ValueError if a user has replaced `obs_rms` with statistics of another size."""
        if (size := np.asarray(self.obs_rms.mean).size) != self._observation_size:
            raise ValueError(f"obs_rms has {size} means, but an observation has {self._observation_size} numbers")

    def _current_maps(self) -> np.ndarray:
        """Return the affine maps that standardise an observation by the current statistics."""
        self._require_matching_statistics()
        return self._kernels.standardizing_maps(
            self.obs_rms.mean, self.obs_rms.var, self.epsilon, self._clip or math.inf
        )

    def _readable(self, observations: np.ndarray) -> np.ndarray:
        """Return the observations, converted only if the kernels cannot read them as they are."""
        return observations if self._kernels.is_readable(observations) else as_floats(observations)

    def _normalized(self, observations: np.ndarray) -> np.ndarray:
        return self._kernels.apply_maps(self._readable(observations), self._current_maps(), False)

    def _update_statistics(self, observations: np.ndarray, envs: ArrayLike | slice | None) -> None:
        """Add the observations to the statistics. `envs` selects the envs that they come from, and None means all."""
        if self.update_running_mean and not self._frozen:
            self._require_matching_statistics()
            statistics, rows = self.obs_rms, self._readable(observations)
            before = statistics.mean, statistics.var, statistics.count
            self._kernels.merge_rows(statistics, rows, self._observation_size)
            if undo_unless_finite(statistics, before):
                index, ids = most_extreme(rows), np.arange(self.num_envs)
                if envs is not None:
                    ids = ids[envs if isinstance(envs, slice) else np.asarray(envs)]
                raise bad_sample(self, f"an observation of env {ids[index[0]]} holds {rows[index]!s}")

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, update the statistics, and normalise the observations. See `Wrapper.step`."""
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        self._update_statistics(observations, env_ids)
        if self._resets_same_step:
            map_final_observations(info, observations, self._normalized)
        return self._normalized(observations), rewards, terminated, truncated, info

    def _after_reset(self, observations: np.ndarray, reset_envs: EnvIndex) -> np.ndarray:
        self._update_statistics(np.asarray(observations)[reset_envs], reset_envs)
        return self._normalized(observations)

    def _observe_again(self, observations: np.ndarray) -> np.ndarray:
        return self._normalized(observations)

    def _running_state(self) -> Arrays:
        return statistics_as_arrays(self.obs_rms)

    def _restore_state(self, state: Arrays, observations: np.ndarray) -> np.ndarray:
        restore_statistics(self.obs_rms, state)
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
        if (transform := setup.transforms[self]).sums is None:
            return
        statistics = self.obs_rms
        before = statistics.mean, statistics.var, statistics.count
        with np.errstate(invalid="ignore", over="ignore"):
            self._kernels.merge_sums(statistics, transform.maps, transform.sums.sum(axis=0), steps.valid.size)
        if undo_unless_finite(statistics, before):
            *others, last = self._suspects(setup, transform.sums, steps)
            envs = f"{', '.join(map(str, others))} or {last}" if others else last
            raise bad_sample(self, f"an observation of env {envs} is infinite, NaN or too large")

    def _suspects(self, setup: KernelSetup, sums: np.ndarray, steps: RolloutSteps) -> list[int]:
        """Return the env whose observation spoiled a rollout's sums, or all those that cannot be told from it.

        The sums give its group and its component. Within the group only the wrapped observations remain, in which
        `clip` makes an infinity look like any other value that reached the bound.
        """
        group, component = most_extreme(sums[:, 1])
        ids = np.arange(self.num_envs)[group * GROUP_SIZE :][:GROUP_SIZE]
        own, *outer = itertools.dropwhile(lambda each: each is not setup.transforms[self], setup.transforms.values())
        keeps_values = all(transform.kind == "stack frames" for transform in outer)
        limit = np.float32((self._clip if keeps_values else None) or math.inf)
        sign = -1 if sums[group, 0, component] < 0 else 1
        is_suspect = np.zeros(len(ids), np.bool_)
        # The wrapper's own buffer has the observations of any envs that the last step reset, which the rollout lacks.
        for array in (*steps.observations, own.observations[None]):
            values = array[:, ids].reshape(len(array), len(ids), -1, self._observation_size)[..., component]
            is_suspect |= (~np.isfinite(values) | (sign * values >= limit)).any(axis=(0, 2))
        suspects: list[int] = (ids[is_suspect] if is_suspect.any() else ids).tolist()
        return suspects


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
    _REFUSED = ("std",)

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
