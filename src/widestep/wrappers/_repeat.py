"""The wrapper that takes each action several times."""

import copy
from typing import Any

import gymnasium
import numpy as np

from widestep._base.inputs import real_array, whole_number
from widestep._base.trees import map_tree
from widestep._env.any_env import layers_of
from widestep._env.vector import VectorEnv
from widestep._tasks.registry import MAX_STEPS
from widestep.wrappers._base import StepResult, Wrapper, keeper_of_own_rewards, own_rewards
from widestep.wrappers._stages import Outcome, Plan


class RepeatAction(Wrapper):
    """Steps widestep envs `num_repeats` times with each action, or until an episode ends, and sums the rewards.

    Observations and info are those of each env's last step. The step limit still counts the wrapped envs' steps.
    """

    _can_be_repeated = False

    def __init__(self, env: gymnasium.vector.VectorEnv, num_repeats: int) -> None:
        super().__init__(env)
        self._local_batch()
        for layer in list(layers_of(env))[:-1]:
            if not isinstance(layer, Wrapper):
                raise TypeError(f"{type(layer).__name__} cannot step some envs alone: put it around RepeatAction")
        self.num_repeats = whole_number(num_repeats, "num_repeats", 1, MAX_STEPS)
        self._keeper = keeper_of_own_rewards(env)
        self._keeps_own_rewards = self._keeper is not None

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        if type(self.env) is VectorEnv:
            return self._local_batch().engine.step(actions, env_ids, self.num_repeats)
        return self._step_through_wrappers(actions, env_ids)

    def _step_through_wrappers(self, actions: Any, env_ids: Any) -> StepResult:
        """They must see every step, so the envs that go on are stepped again and again by their ids."""
        result = copy.deepcopy(super().step(actions, env_ids))  # the next step may overwrite its arrays
        observations, rewards, terminated, truncated, info = result
        own = np.array(own_rewards(self._keeper, rewards))
        ids = np.arange(self.num_envs) if env_ids is None else np.asarray(env_ids, np.int64)
        actions, begun = real_array(actions, "actions"), self._local_batch().arrays["steps"][ids] == 0
        for _ in range(self.num_repeats - 1):
            rows = np.flatnonzero(~(begun | terminated | truncated))
            if not len(rows):
                break
            later_observations, more, terminated[rows], truncated[rows], later = super().step(actions[rows], ids[rows])
            _put_rows(observations, later_observations, rows)
            rewards[rows] += more
            own[rows] += own_rewards(self._keeper, more)
            _put_info(info, later, rows, len(ids))
        self._keep_own(own, env_ids)
        return observations, rewards, terminated, truncated, info

    def _repeats(self) -> int:
        return self.num_repeats

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        outcome.steps_taken = outcome.valid


def _put_rows(whole: Any, part: Any, rows: np.ndarray) -> None:
    map_tree(lambda array, values: array.__setitem__(rows, values), whole, part)


def _put_info(info: dict[str, Any], later: dict[str, Any], rows: np.ndarray, count: int) -> None:
    """These rows become those of `later`. Where only one of the two has an entry, the other's rows are zeros."""
    for key in [*info, *(key for key in later if key not in info)]:
        if isinstance(info.get(key, later.get(key)), dict):
            _put_info(info.setdefault(key, {}), later.get(key, {}), rows, count)
            continue
        if key not in info:
            info[key] = np.zeros((count, *later[key].shape[1:]), later[key].dtype)
        info[key][rows] = later.get(key, 0)
