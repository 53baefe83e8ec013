"""Finds updates to a float32 state variable that are lost to rounding, as when 1 is added to 18,000,000."""

import collections

import numpy as np

from widestep._user.api.plain_task import PlainTask
from widestep._user.api.rng import Rng
from widestep._user.api.task import Task, is_typed
from widestep._user.check.random_episodes import NamedArrays, RandomEpisodes, entry_name

_LARGE_UPDATE = 1e-3


class RoundingCheck:
    """A tally of the steps in which rounding to float32 loses much of the update to a variable.

    Rounding changes every update a little, and now and then removes a small one, which is harmless. So an update
    counts as lost only if rounding changes it by more than a fifth, and if it would have kept accumulating. That rules
    out a variable that is set to a constant, or that has converged.
    """

    def __init__(self, task: Task, plain: PlainTask, episodes: RandomEpisodes) -> None:
        self._plain, self._episodes, self._is_typed = plain, episodes, is_typed(task)
        variables = episodes.variables(episodes.timesteps[0].state)
        self._names = [name for name in task.state if name in variables and variables[name].dtype == np.float32]
        self._update_counts: collections.Counter[str] = collections.Counter()
        # Each lost update is kept as its size and the start of a message about it.
        self._lost_updates: dict[str, list[tuple[float, str]]] = {name: [] for name in self._names}

    def examine_step(self, time: int, env: int) -> None:
        """Repeat one recorded step in float64, and note which variables it updates and which updates are lost."""
        if not self._names:
            return
        now, before = self._episodes.timesteps[time], self._episodes.timesteps[time - 1]
        state = self._episodes.step_input(time, env)

        def step_in_float64(overrides: NamedArrays) -> NamedArrays:
            rng = Rng(now.streams[env].tolist(), "step", int(before.steps[env]))
            return self._plain.step(state, now.actions[env], rng, overrides).unrounded

        ends, starts = step_in_float64({}), self._episodes.variables(state)
        for name in self._names:
            start, end = np.asarray(starts[name], np.float64), np.asarray(ends[name])
            with np.errstate(all="ignore"):
                change, error = end - start, end.astype(np.float32) - end
                is_updated = abs(change) > 1e-13 * abs(start)  # Anything smaller is the rounding of a float64.
                lost = is_updated & (abs(error) > abs(change) / 5)
                if lost.any():
                    # The update accumulates if a second step, from the unrounded value, changes it by about as much.
                    next_change = step_in_float64({name: end})[name] - end
                    lost = lost & (abs(next_change - change) < abs(change) / 10)
            if lost.any():
                index = np.unravel_index(np.argmax(abs(change) * lost), lost.shape)
                message = (
                    f"{self._episodes.describe_transition(time, env)} changes {entry_name(name, index)} "
                    f"by {change[index]:.6g}, but at {start[index]:.9g}"
                )
                self._lost_updates[name].append((abs(change[index]), message))
            self._update_counts[name] += bool(is_updated.any())

    def raise_if_updates_are_lost(self) -> None:
        """Raise a ValueError if a variable often loses a large update, or loses nearly all of its updates."""
        for name, lost in self._lost_updates.items():
            updates, large = self._update_counts[name], sum(size >= _LARGE_UPDATE for size, _ in lost)
            if large > updates / 10 or len(lost) > max(0.95 * updates, 20):
                remedy = (
                    "make it a float or an int" if self._is_typed else f"use typed state, as in {{{name!r}: float}}"
                )
                raise ValueError(f"{max(lost)[1]} a float32 loses the change, or much of it; {remedy}")
