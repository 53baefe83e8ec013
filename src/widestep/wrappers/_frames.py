"""The wrapper that stacks the latest observations of each env."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from gymnasium.wrappers.utils import create_zero_array
from numpy.typing import ArrayLike

from widestep._base.assignments import fixed
from widestep._base.files import Arrays
from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory
from widestep._base.trees import leaves, map_tree
from widestep._env.final_observations import map_final_observations
from widestep._env.inspection import require_array_space
from widestep._env.step_results import Observations, StepResult
from widestep._native.arrays import as_flags
from widestep._tasks.fields import Field
from widestep.wrappers._base import EnvIndex, EpisodeWrapper, as_ids
from widestep.wrappers._kernel_setup import KernelSetup, ObservationTransform, padded_count


class FrameStackObservation(EpisodeWrapper):
    """A wrapper that stacks the latest observations of each env along a new axis, with the oldest first.

    Observations of shape (N, ...) become (N, stack_size, ...). Each part of a `Dict` or `Tuple` is stacked separately.

    Args:
        env: A Gymnasium vector env whose observations are arrays, or dicts and tuples of arrays.
        stack_size: The number of observations in a stack.
        padding_type: What fills the stack until an episode has enough observations: "reset" for the episode's first
            observation, "zero" for zeros, or a member of the observation space.

    Raises:
        TypeError: If `env` is not such a vector env, or `stack_size` is not an integer.
        ValueError: If `stack_size` is below 1, or `padding_type` is none of the above.
        MemoryError: If the stacks would not fit in memory.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.FrameStackObservation(widestep.make_vec("CartPole-v1", 8), 3)
        >>> envs.reset(seed=0)[0].shape
        (8, 3, 4)
    """

    _PICKLED_STATE: ClassVar = {
        "stack_size": "stack_size",
        "padding_type": "_padding_type",
        "padding": "_padding",
        "stacks": "_stacks",
    }
    _FITS_KERNEL_INSIDE_REPEAT = False
    _REFUSED = ("padding_value", "obs_queue", "stacked_obs")

    stack_size: int = fixed("make a new wrapper, since the size decides the observation space")

    def __init__(
        self, env: gymnasium.vector.VectorEnv, stack_size: int, *, padding_type: str | Observations = "reset"
    ) -> None:
        super().__init__(env)
        space = env.single_observation_space
        require_array_space(space, "observations")
        self.stack_size = depth = whole_number(stack_size, "stack_size", 1)
        self.padding_type = padding_type
        size = self.num_envs * depth * sum(part.nbytes for part in leaves(self._padding))
        require_memory(2 * size, f"stacks of {depth} observations of {self.num_envs} envs")
        rows = padded_count(self.num_envs)
        self._stacks = map_tree(lambda part: np.zeros((rows, depth, *part.shape[1:]), part.dtype), self._padding)
        self._set_space("observation_space", batch_space(space, depth))

    @property
    def padding_type(self) -> str:
        """The kind of padding: "reset", "zero" or "_custom". Assign what the constructor takes to change it."""
        return self._padding_type

    @padding_type.setter
    def padding_type(self, padding_type: str | Observations) -> None:
        space = self.env.single_observation_space
        name = padding_type if isinstance(padding_type, str) else "_custom"
        if name in ("reset", "zero"):
            padding = create_zero_array(space)
        elif isinstance(padding_type, str) or padding_type not in space:
            raise ValueError(f"padding_type is {padding_type!r}, but must be 'reset', 'zero' or a member of {space}")
        else:
            padding = padding_type
        buffer: Observations = create_empty_array(space, 1)
        self._padding: Observations = concatenate(space, [padding], buffer)  # This is a batch of one observation.
        self._padding_type = name

    def _push(
        self, observations: Observations, is_first: np.ndarray, rows: EnvIndex, keep: bool = True
    ) -> Observations:
        """Return copies of the selected envs' stacks with the observations added as their newest frames.

        A stack is refilled with padding where `is_first` marks the start of an episode. With `keep` False, the
        wrapper's own stacks stay unchanged.
        """

        def push(all_stacks: np.ndarray, padding: np.ndarray, frames: ArrayLike) -> np.ndarray:
            stacks = all_stacks[: self.num_envs][rows]
            stacks = stacks.copy() if isinstance(rows, slice) else stacks  # Any other index has already made a copy.
            frames = np.require(frames, stacks.dtype, ["C", "A"])
            self._kernels.push_frames(stacks, frames, is_first, None if self._padding_type == "reset" else padding)
            if keep:
                all_stacks[: self.num_envs][rows] = stacks
            return stacks

        return map_tree(push, self._stacks, self._padding, observations)

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs, and return stacks as the observations and any `final_obs`. See `Wrapper.step`."""
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        ids, ends = as_ids(env_ids), (as_flags(terminated), as_flags(truncated))
        rows, is_first = slice(None) if ids is None else ids, ~self._track_step(*ends, ids)
        if self._resets_same_step:
            map_final_observations(info, observations, lambda finals: self._push(finals, is_first, rows, keep=False))
            is_first = ends[0] | ends[1]
        return self._push(observations, is_first, rows), rewards, terminated, truncated, info

    def _after_reset(self, observations: Observations, reset_envs: EnvIndex) -> Observations:
        super()._after_reset(observations, reset_envs)
        first_observations = map_tree(lambda part: np.asarray(part)[reset_envs], observations)
        self._push(first_observations, np.ones(self.num_envs, np.bool_)[reset_envs], reset_envs)
        return self._current_stacks()

    def _current_stacks(self) -> Observations:
        return map_tree(lambda stacks: stacks[: self.num_envs].copy(), self._stacks)

    def _running_state(self) -> Arrays:
        frames = {f"frames.{index}": stacks[: self.num_envs] for index, stacks in enumerate(leaves(self._stacks))}
        return super()._running_state() | frames

    def _restore_state(self, state: Arrays, observations: Observations) -> Observations:
        super()._restore_state(state, observations)
        for index, stacks in enumerate(leaves(self._stacks)):
            stacks[: self.num_envs] = state[f"frames.{index}"]
        return self._current_stacks()

    def _observe_again(self, observations: Observations) -> Observations:
        # The bare envs may have been reset directly, so restart the stack of every env that is at its first step.
        at_start = self._local_batch().arrays["steps"] == 0
        return self._after_reset(observations, at_start)

    def _fits_kernel(self) -> bool:
        return isinstance(self._stacks, np.ndarray)

    def _before_rollout(self, setup: KernelSetup) -> None:
        stacks = self._stacks if setup.updates_wrappers else self._stacks.copy()
        padding = None if self._padding_type == "reset" else self._padding
        field = Field(stacks.dtype, stacks.shape[1:])
        setup.add(self, ObservationTransform("stack frames", field, stacks, padding=padding))
