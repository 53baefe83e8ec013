"""The data that wrappers give to a rollout that runs in the kernel, and the data that they get back from it."""

import time
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widestep._env.step_results import Observations
from widestep._native.task_table import GROUP_SIZE
from widestep._tasks.fields import Field


def padded_count(num_envs: int) -> int:
    """Return the number of envs rounded up to whole groups. Kernels may read this many rows of a buffer."""
    return -(-num_envs // GROUP_SIZE) * GROUP_SIZE


def affine_maps(
    shift: ArrayLike = 0.0, divisor: ArrayLike = 1.0, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
) -> NDArray[np.float64]:
    """Return a (components, 4) array that tells a kernel to turn each x into clip((x - shift) / divisor, low, high)."""
    return np.stack(np.broadcast_arrays(shift, divisor, low, high), axis=-1, dtype=np.float64).reshape(-1, 4)


@dataclass
class ObservationTransform:
    """What one wrapper does to observations in the kernel. The compiled binding reads these attributes by name.

    Attributes:
        kind: "normalize", "add noise" or "stack frames".
        field: The dtype and shape of one transformed observation.
        observations: The buffer for the transformed observations, with `padded_count(num_envs)` rows.
        maps: For "normalize", the `affine_maps` that standardise an observation.
        sums: For "normalize", where the kernel adds up the sums and squares for each group of envs. It is None if the
            statistics are not to be updated.
        std: For "add noise", the standard deviation of each component.
        purpose: For "add noise", the number that separates these draws from the others in an env's random stream.
        padding: For "stack frames", the frame that fills a new stack, or None to repeat the first observation.
    """

    kind: str
    field: Field
    observations: np.ndarray
    maps: np.ndarray | None = None
    sums: np.ndarray | None = None
    std: np.ndarray | None = None
    purpose: int = 0
    padding: np.ndarray | None = None


@dataclass
class KernelSetup:
    """The setup of one rollout in the kernel. Each wrapper adds its part, starting with the innermost.

    Attributes:
        num_envs: The number of envs.
        observation_field: The dtype and shape of one observation after the transforms that were added so far.
        updates_wrappers: False for an evaluation, which must leave the wrappers unchanged.
        action_maps: The `affine_maps` that an action goes through, with the outermost wrapper's first.
        transforms: The observation transforms in the order in which they apply, keyed by wrapper.
        repeats: The maximum number of steps that the envs take for each action.
        start_time: The value of `time.perf_counter()` when the rollout began.
    """

    num_envs: int
    observation_field: Field
    updates_wrappers: bool
    action_maps: list[np.ndarray] = field(default_factory=list)
    transforms: dict[object, ObservationTransform] = field(default_factory=dict)
    repeats: int = 1
    start_time: float = field(default_factory=time.perf_counter)

    def new_buffer(self, observation_field: Field) -> np.ndarray:
        """Return a zeroed buffer for the observations of all envs."""
        return np.zeros(*observation_field.layout(padded_count(self.num_envs)))

    def add(self, wrapper: object, transform: ObservationTransform) -> None:
        """Apply the wrapper's transform after those that were added before."""
        self.transforms[wrapper] = transform
        self.observation_field = transform.field


@dataclass
class RolloutSteps:
    """The (T, N) arrays of a finished rollout, as one wrapper receives them from the wrapper inside it.

    Attributes:
        rewards: The rewards.
        terminated: True where an episode terminated.
        truncated: True where an episode was truncated.
        valid: False for the steps that only reset an env, in next-step autoreset mode.
        steps_taken: How many steps the wrapped envs took in each step of the rollout. It holds int32 counts inside a
            `RepeatAction`, and is the same as `valid` anywhere else.
        observations: The observations before and after each step, as the outermost wrapper gives them.
    """

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray
    steps_taken: np.ndarray
    observations: tuple[Observations, Observations]
