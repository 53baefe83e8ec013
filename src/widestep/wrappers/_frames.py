"""The wrapper that shows the last few observations at once."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from gymnasium.wrappers.utils import create_zero_array

from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory
from widestep._base.trees import leaves, map_tree
from widestep._env.any_env import change_final_observations, require_arrays
from widestep._tasks.fields import Field
from widestep.wrappers._base import EpisodeFollower, StepResult, as_flags, as_ids
from widestep.wrappers._stages import Plan, whole_groups


class FrameStackObservation(EpisodeFollower):
    """Gives each env's last `stack_size` observations along a new axis, the oldest first.

    Before an episode has that many, the rest are `padding_type`: "reset" for its first observation, "zero", or an
    observation of your own.
    """

    _can_be_repeated = False

    def __init__(self, env: gymnasium.vector.VectorEnv, stack_size: int, *, padding_type: Any = "reset") -> None:
        super().__init__(env)
        space = env.single_observation_space
        require_arrays(space, "observations")
        self.stack_size = depth = whole_number(stack_size, "stack_size", 1)
        self.padding_type = padding_type if isinstance(padding_type, str) else "_custom"
        if self.padding_type in ("reset", "zero"):
            padding = create_zero_array(space)
        elif isinstance(padding_type, str) or padding_type not in space:
            raise ValueError(f"padding_type is {padding_type!r}, but must be 'reset', 'zero' or a member of {space}")
        else:
            padding = padding_type
        room: Any = create_empty_array(space, 1)
        self._padding: Any = concatenate(space, [padding], room)  # arrays of (1, ...)
        size = self.num_envs * depth * sum(part.nbytes for part in leaves(self._padding))
        require_memory(2 * size, f"stacks of {depth} observations of {self.num_envs} envs")
        rows = whole_groups(self.num_envs)
        self._stacks = map_tree(lambda part: np.zeros((rows, depth, *part.shape[1:]), part.dtype), self._padding)
        self._set_space("observation_space", batch_space(space, depth))

    def _pushed(self, observations: Any, first: np.ndarray, rows: Any, keeps: bool = True) -> Any:
        """The stacks of these rows with their observations on top. `first` marks those that begin an episode."""

        def push(all_stacks: np.ndarray, padding: np.ndarray, frames: Any) -> np.ndarray:
            stacks = all_stacks[: self.num_envs][rows]
            stacks = stacks.copy() if isinstance(rows, slice) else stacks
            frames = np.require(frames, stacks.dtype, ["C", "A"])
            self._stages.push_frames(stacks, frames, first, None if self.padding_type == "reset" else padding)
            if keeps:
                all_stacks[: self.num_envs][rows] = stacks
            return stacks

        return map_tree(push, self._stacks, self._padding, observations)

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        observations, rewards, terminated, truncated, info = super().step(actions, env_ids)
        ids, ends = as_ids(env_ids), (as_flags(terminated), as_flags(truncated))
        rows, first = slice(None) if ids is None else ids, ~self._note_step(*ends, ids)
        if self._resets_same_step:
            change_final_observations(info, observations, lambda finals: self._pushed(finals, first, rows, keeps=False))
            first = ends[0] | ends[1]
        return self._pushed(observations, first, rows), rewards, terminated, truncated, info

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        super()._after_reset(observations, chosen)
        firsts = map_tree(lambda part: np.asarray(part)[chosen], observations)
        self._pushed(firsts, np.ones(self.num_envs, np.bool_)[chosen], chosen)
        return self._copies()

    def _copies(self) -> Any:
        return map_tree(lambda stacks: stacks[: self.num_envs].copy(), self._stacks)

    def _observe_again(self, observations: Any) -> Any:
        begun = self._local_batch().arrays["steps"] == 0  # perhaps by a reset of the bare envs
        return self._after_reset(observations, begun)

    def _fits_kernel(self) -> bool:
        return isinstance(self._stacks, np.ndarray)

    def _join(self, plan: Plan) -> None:
        stacks = self._stacks if plan.learns else self._stacks.copy()
        padding = None if self.padding_type == "reset" else self._padding
        plan.add(self, "stack frames", Field(stacks.dtype, stacks.shape[1:]), stacks, padding=padding)
