"""Runs action sequences to their ends on a copy of the envs."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from widestep import _render
from widestep._errors import suggestion
from widestep._inputs import Layout, output_arrays, whole_number
from widestep._native import engine

if TYPE_CHECKING:
    from widestep._env import VectorEnv

_RECORDABLE = ("observations", "rewards", "objects", "images")


class Status(enum.IntEnum):
    """How a simulated sequence ended. One that both terminates and meets its limit is TERMINATED."""

    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2
    INVALID = 3


@dataclass(eq=False)
class Simulation:
    """What `simulate` returns. Frame k follows step (k + 1) * stride; it is zeros where `valid` is False."""

    returns: np.ndarray  # (N,) float64
    lengths: np.ndarray  # (N,) int64
    status: np.ndarray  # (N,) values of Status
    final_state: np.ndarray  # (N, state_dim)
    valid: np.ndarray | None  # (frames, N); these five are None unless recorded
    observations: np.ndarray | None  # (frames, N, obs_dim)
    rewards: np.ndarray | None  # (frames, N), of the frame's own step
    objects: np.ndarray | None  # (frames, N, shapes, 9)
    images: np.ndarray | None  # (frames, N, height, width, 3)


def simulate(envs: "VectorEnv", actions: Any, state: Any, stride: Any, record: Any, size: Any, out: Any) -> Simulation:
    count, real = envs.num_envs, envs._engine.state.dtype
    wanted = _checked_record(record)
    stride = whole_number(stride, "stride", 1, 2**62)
    height, width = _render.checked_size(size)
    if wanted & {"objects", "images"}:
        _render.require_drawing(envs._task)
    if not isinstance(out, Simulation | None):
        raise TypeError(f"out must be an earlier result of simulate, not {type(out).__name__}")
    if state is None:
        envs._engine.require_started()
    else:
        state = envs._checked_state(state)
        state = state.copy() if state.ndim == 1 else state  # one row of `out` would be overwritten while in use
    actions = envs._action_rules.sequences(actions, count)

    frames = (len(actions) // stride, count)
    recordable: dict[str, Layout] = {
        "observations": ((*frames, *(envs.single_observation_space.shape or ())), np.float32),
        "rewards": (frames, real),
        "objects": ((*frames, envs._engine.shape_count, 9), np.float32),
        "images": ((*frames, height, width, 3), np.uint8),
    }
    layouts: dict[str, Layout | None] = {
        "returns": ((count,), np.float64),
        "lengths": ((count,), np.int64),
        "status": ((count,), np.uint8),
        "final_state": ((count, len(envs._engine.state)), real),
        "valid": (frames, np.bool_) if wanted else None,
        **{name: layout if name in wanted else None for name, layout in recordable.items()},
    }
    arrays = output_arrays(layouts, out, "what this call of simulate records")
    _render.require_drawable_size(height, width)
    envs._ensure_seeded()
    engine.simulate(envs._engine, actions, state, stride, **arrays)
    return out or Simulation(**arrays)


def _checked_record(record: Any) -> set[str]:
    if not isinstance(record, Iterable):
        raise TypeError(f"record must list some of {', '.join(_RECORDABLE)}, not be {record!r}")
    names = [record] if isinstance(record, str) else list(record)
    for name in names:
        if not isinstance(name, str) or name not in _RECORDABLE:
            raise ValueError(f"simulate cannot record {name!r}; {suggestion(name, _RECORDABLE)}")
    return set(names)
