"""A replay buffer, which keeps the latest transitions in the records that cext/learners/jobs.pxd describes."""

import numpy as np

from widestep._base.files import Arrays, require_layout
from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory


class ReplayBuffer:
    """A ring of transitions. The system gives it memory only as it fills.

    Args:
        capacity: The number of transitions that it holds.
        observation_size: The numbers in a flattened observation.
        action_size: The numbers in an action.
        choices: The length of an action mask, or 0 for continuous actions.

    Attributes:
        records: A float32 row for each transition.
        forbidden: For each transition, the choices that its next state forbids. It is None until one forbids any.
        added: The number of transitions that have ever been added.
    """

    def __init__(self, capacity: int, observation_size: int, action_size: int, choices: int) -> None:
        self._observation_size, self._action_size, self._choices = observation_size, action_size, choices
        record_size = 2 * observation_size + action_size + 2
        require_memory(capacity * (4 * record_size + choices), f"a replay buffer with buffer_size={capacity:,}")
        self.records, self.added = np.zeros((capacity, record_size), np.float32), 0
        self.forbidden: np.ndarray | None = None

    def __len__(self) -> int:
        return min(self.added, len(self.records))

    def add(self, records: np.ndarray, next_masks: np.ndarray | None) -> None:
        """Add transitions in place of the oldest. `next_masks` has the choices that each next state allows."""
        capacity, end = len(self.records), self.added + len(records)
        start = self.added % capacity
        places: slice | np.ndarray = slice(start, start + len(records))
        if start + len(records) > capacity:
            places, records = np.arange(self.added, end)[-capacity:] % capacity, records[-capacity:]
        if self.forbidden is None and next_masks is not None and not next_masks.all():
            self.forbidden = np.zeros((capacity, self._choices), np.bool_)
        if self.forbidden is not None:
            self.forbidden[places] = False if next_masks is None else ~next_masks[-capacity:]
        self.records[places], self.added = records, end

    def latest_observations(self, count: int) -> np.ndarray:
        """Return the observations of the latest transitions, as far as the buffer still has them."""
        places = np.arange(self.added - min(count, len(self)), self.added) % len(self.records)
        return self.records[places, : self._observation_size]

    def state(self) -> Arrays:
        """Return the arrays that store the buffer in a file. They are views, since the buffer can be huge."""
        arrays: Arrays = {"records": self.records[: len(self)], "added": np.array(self.added, np.int64)}
        return arrays if self.forbidden is None else arrays | {"forbidden": self.forbidden[: len(self)]}

    def restore(self, arrays: Arrays) -> None:
        """Load the arrays that `state` returned, or raise ValueError if they are invalid."""
        self.added = whole_number(require_layout(arrays, "added", (), np.int64), "added", 0)
        records = require_layout(arrays, "records", (len(self), self.records.shape[1]), np.float32)
        actions = records[:, self._observation_size]
        is_finite = np.isfinite([records.min(initial=0), records.max(initial=0)]).all()
        if not is_finite or (
            self._choices and not 0 <= actions.min(initial=0) <= actions.max(initial=0) < self._choices
        ):
            raise ValueError("its replay buffer has impossible transitions")
        self.records[: len(self)] = records
        if "forbidden" in arrays:
            self.forbidden = np.zeros((len(self.records), self._choices), np.bool_)
            self.forbidden[: len(self)] = require_layout(arrays, "forbidden", (len(self), self._choices), np.bool_)
