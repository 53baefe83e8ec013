"""Runs action sequences to their ends on a copy of the envs."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._base.inputs import Layout, apart_from, output_arrays, whole_number
from widestep._env import drawing
from widestep._env.batch import Batch
from widestep._native import engine

_RECORDABLE = ("observations", "rewards", "objects", "images")
_NO_FRAMES = dict.fromkeys(("valid", *_RECORDABLE))
_FLOAT64, _INT64, _UINT8 = map(np.dtype, (np.float64, np.int64, np.uint8))  # a small simulation is mostly overhead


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


def simulate(batch: Batch, actions: Any, state: Any, stride: Any, record: Any, size: Any, out: Any) -> Simulation:
    count, visible = batch.count, batch.fields.visible_state
    wanted = _checked_record(record)
    stride = whole_number(stride, "stride", 1, 2**62)
    size = drawing.checked_size(size)
    if "objects" in wanted or "images" in wanted:
        drawing.require_drawing(batch.task)
    if not (out is None or isinstance(out, Simulation)):
        raise TypeError(f"out must be an earlier result of simulate, not {type(out).__name__}")
    if state is None:
        batch.require_started()
    else:
        state = batch.checked_state(state)
    actions = batch.action_rules.sequences(actions, count)

    layouts: dict[str, Layout | None] = {  # in the order of Simulation's fields, and of the engine's arguments
        "returns": ((count,), _FLOAT64),
        "lengths": ((count,), _INT64),
        "status": ((count,), _UINT8),
        "final_state": visible.layout(count),
        **(_frame_layouts(batch, wanted, len(actions) // stride, size) if wanted else _NO_FRAMES),
    }
    arrays = output_arrays(layouts, out, "what this call of simulate records").values()
    if out is not None:
        actions, state = apart_from(actions, arrays), None if state is None else apart_from(state, arrays)
    drawing.require_drawable_size(*size)
    batch.ensure_seeded()
    engine.simulate(batch.engine, actions, state, stride, *arrays)
    return out or Simulation(*arrays)


def _frame_layouts(batch: Batch, wanted: set[str], frames: int, size: tuple[int, int]) -> dict[str, Layout | None]:
    rows = (frames, batch.count)
    layouts: dict[str, Layout] = {
        "valid": (rows, np.bool_),
        "observations": batch.fields.observations.layout(*rows),
        "rewards": batch.fields.rewards.layout(*rows),
        "objects": ((*rows, batch.engine.shape_count, engine.SHAPE_FLOATS), np.float32),
        "images": ((*rows, *size, 3), np.uint8),
    }
    return {name: layout if name in {"valid", *wanted} else None for name, layout in layouts.items()}


def _checked_record(record: Any) -> set[str]:
    if not isinstance(record, (tuple, Iterable)):
        raise TypeError(f"record must list some of {', '.join(_RECORDABLE)}, not be {record!r}")
    names = [record] if isinstance(record, str) else list(record)
    for name in names:
        if not isinstance(name, str) or name not in _RECORDABLE:
            raise ValueError(f"simulate cannot record {name!r}; {suggestion(name, _RECORDABLE)}")
    return set(names)
