"""What wrappers tell a rollout that runs in the kernel, and what they learn when it ends."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widestep._native.engine import GROUP_SIZE
from widestep._tasks.fields import Field


def whole_groups(count: int) -> int:
    """Kernels may read whole groups of envs, so their arrays have room for this many."""
    return -(-count // GROUP_SIZE) * GROUP_SIZE


def maps_of(shift: Any = 0.0, divisor: Any = 1.0, low: Any = -np.inf, high: Any = np.inf) -> np.ndarray:
    """A row for each component x, which becomes clip((x - shift) / divisor, low, high)."""
    return np.stack(np.broadcast_arrays(shift, divisor, low, high), axis=-1, dtype=np.float64).reshape(-1, 4)


@dataclass
class Stage:
    """One wrapper of observations, as cext/engine/staging.pxd has it."""

    kind: str
    field: Field  # of the observation that it gives
    observations: np.ndarray  # room for them, in whole groups
    maps: np.ndarray | None = None
    sums: np.ndarray | None = None
    std: np.ndarray | None = None
    purpose: int = 0
    padding: np.ndarray | None = None


@dataclass
class Plan:
    """Each wrapper adds itself, from the innermost on."""

    num_envs: int
    observations: Field
    learns: bool  # False for an evaluation, which leaves the wrappers as they are
    action_maps: list[np.ndarray] = field(default_factory=list)  # the outermost first
    stages: dict[Any, Stage] = field(default_factory=dict)  # by wrapper
    repeats: int = 1
    began: float = field(default_factory=time.perf_counter)

    def add(self, wrapper: Any, kind: str, given: Field, observations: Any = None, **details: Any) -> None:
        if observations is None:
            observations = np.zeros(*given.layout(whole_groups(self.num_envs)))
        self.stages[wrapper], self.observations = Stage(kind, given, observations, **details), given


@dataclass
class Outcome:
    """The (T, N) arrays of a rollout, as they reach one wrapper."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray
    steps_taken: np.ndarray  # of the envs beneath the wrapper, in each of the rollout's: `valid`, or else int32
