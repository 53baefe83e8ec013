"""The wrapper that repeats each action for several steps."""

import copy
from typing import Any, ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.assignments import checked
from widestep._base.inputs import real_array, whole_number
from widestep._base.trees import map_tree
from widestep._env.inspection import layers_of
from widestep._env.step_results import Observations, StepResult
from widestep._env.vector import VectorEnv
from widestep._tasks.registered_task import MAX_STEPS
from widestep.wrappers._base import RewardWrapper, Wrapper, raw_rewards
from widestep.wrappers._kernel_setup import KernelSetup, RolloutSteps


class RepeatAction(RewardWrapper):
    """A wrapper that steps widestep envs several times with each action, and sums the rewards.

    An env stops repeating the action when its episode ends. The observations and info come from each env's last step.
    The step limit still counts the steps of the wrapped envs.

    Args:
        env: Envs from `widestep.make_vec`, either bare or inside wrappers from `widestep.wrappers` only.
        num_repeats: The number of steps for each action.

    Attributes:
        num_repeats: The argument, which you may change between steps or rollouts.

    Raises:
        TypeError: If the envs or any of their wrappers are not widestep's, or `num_repeats` is not an integer.
        ValueError: If `num_repeats` is below 1, or above the largest possible step limit.

    Examples:
        >>> import widestep
        >>> envs = widestep.wrappers.RepeatAction(widestep.make_vec("CartPole-v1", 2), 3)
        >>> observations, info = envs.reset(seed=0)
        >>> envs.step([0, 1])[1].tolist()
        [3.0, 3.0]
    """

    _PICKLED_STATE: ClassVar = {"num_repeats": "num_repeats"}

    num_repeats: int = checked(lambda value, name: whole_number(value, name, 1, MAX_STEPS))

    def __init__(self, env: gymnasium.vector.VectorEnv, num_repeats: int) -> None:
        super().__init__(env)
        self._local_batch()  # This raises unless the envs are widestep's.
        for layer in list(layers_of(env))[:-1]:
            if not isinstance(layer, Wrapper):
                raise TypeError(f"{type(layer).__name__} cannot step some envs alone: put it around RepeatAction")
        self.num_repeats = num_repeats

    def _read_inner_envs(self) -> None:
        super()._read_inner_envs()
        self._records_raw_rewards = self._inner_reward_wrapper is not None  # A sum of raw rewards is raw itself.

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs up to `num_repeats` times, and return the summed rewards. See `Wrapper.step`."""
        if type(self.env) is VectorEnv:
            return self._local_batch().engine.step(actions, env_ids, self.num_repeats)
        return self._step_through_wrappers(actions, env_ids)

    def _step_through_wrappers(self, actions: ArrayLike, env_ids: ArrayLike | None) -> StepResult:
        """Repeat the actions from Python, so that the inner wrappers see every step.

        After the first step, only the envs whose episodes continue are stepped, by their ids.
        """
        result = copy.deepcopy(super().step(actions, env_ids))  # The next step may overwrite the returned arrays.
        observations, rewards, terminated, truncated, info = result
        raw_sums = np.array(raw_rewards(self._inner_reward_wrapper, rewards))
        ids = np.arange(self.num_envs) if env_ids is None else np.asarray(env_ids, np.int64)
        actions, was_reset = real_array(actions, "actions"), self._local_batch().arrays["steps"][ids] == 0
        for _ in range(self.num_repeats - 1):
            rows = np.flatnonzero(~(was_reset | terminated | truncated))
            if not len(rows):
                break
            step = super().step(actions[rows], ids[rows])
            new_observations, new_rewards, terminated[rows], truncated[rows], new_info = step
            _put_rows(observations, new_observations, rows)
            rewards[rows] += new_rewards
            raw_sums[rows] += raw_rewards(self._inner_reward_wrapper, new_rewards)
            _put_info(info, new_info, rows, len(ids))
        self._record_raw_rewards(raw_sums, env_ids)
        return observations, rewards, terminated, truncated, info

    def _repeats(self) -> int:
        return self.num_repeats

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        steps.steps_taken = steps.valid  # To the outer wrappers, all the repeats of an action are one step.


def _put_rows(observations: Observations, new_observations: Observations, rows: np.ndarray) -> None:
    map_tree(lambda array, values: array.__setitem__(rows, values), observations, new_observations)


def _put_info(info: dict[str, Any], new_info: dict[str, Any], rows: np.ndarray, num_rows: int) -> None:
    """Overwrite these rows of `info` with `new_info`. If either lacks an entry, its rows of that entry are zero."""
    for key in [*info, *(key for key in new_info if key not in info)]:
        if isinstance(info.get(key, new_info.get(key)), dict):
            _put_info(info.setdefault(key, {}), new_info.get(key, {}), rows, num_rows)
            continue
        if key not in info:
            info[key] = np.zeros((num_rows, *new_info[key].shape[1:]), new_info[key].dtype)
        info[key][rows] = new_info.get(key, 0)
