"""Runs whole action sequences on a copy of the envs, for `VectorEnv.simulate`."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.errors import suggestion
from widestep._base.inputs import whole_number
from widestep._base.outputs import Layout, copy_if_overlapping, output_arrays
from widestep._env import drawing
from widestep._env.batch import Batch
from widestep._native import rollouts
from widestep._native.task_table import SHAPE_FLOATS

_RECORDABLE = ("observations", "rewards", "objects", "images")
_NO_FRAMES = dict.fromkeys(("valid", *_RECORDABLE))
# These are built once, because Python overhead is most of the cost of a small simulation.
_FLOAT64, _INT64, _UINT8 = map(np.dtype, (np.float64, np.int64, np.uint8))


class Status(enum.IntEnum):
    """The reason why a sequence in `VectorEnv.simulate` stopped.

    Attributes:
        RUNNING: The actions ran out while the episode was still running.
        TERMINATED: The episode terminated. This takes precedence if it reached the step limit on the same step.
        TRUNCATED: The episode was truncated, as it is at the step limit.
        INVALID: An action was invalid, so the sequence stopped before that step.
    """

    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2
    INVALID = 3


@dataclass(eq=False)
class Simulation:
    """The result of `VectorEnv.simulate` for N envs.

    The last five fields are recordings, with `frames = T // stride` entries. Frame k is taken after step
    `(k + 1) * stride`, and holds zeros where `valid` is False. A field that `record` did not name is None, and `valid`
    is None if nothing was recorded.

    Attributes:
        returns: The (N,) float64 sums of the rewards of all steps, whatever the stride.
        lengths: The (N,) int64 numbers of steps taken. It is 0 for an env whose episode had already ended.
        status: The (N,) uint8 values of `Status` that say why each sequence stopped.
        final_state: The state after the last step taken, with the shape and dtype of `get_state()`.
        valid: (frames, N) bools, which are False where the sequence had stopped before the frame's step.
        observations: The (frames, N, obs_dim) observations.
        rewards: The (frames, N) rewards, each of the frame's own step alone.
        objects: The (frames, N, shapes, 9) float32 shapes that make up each scene. See docs/guides/drawing.md.
        images: The (frames, N, height, width, 3) uint8 RGB images.
    """

    returns: np.ndarray
    lengths: np.ndarray
    status: np.ndarray
    final_state: np.ndarray
    valid: np.ndarray | None
    observations: np.ndarray | None
    rewards: np.ndarray | None
    objects: np.ndarray | None
    images: np.ndarray | None


def simulate(
    batch: Batch,
    actions: ArrayLike,
    state: ArrayLike | None,
    stride: int,
    record: Iterable[str],
    size: tuple[int, int],
    out: Simulation | None,
) -> Simulation:
    """Implement `VectorEnv.simulate`, which describes the arguments. The caller must hold the batch's lock."""
    count = batch.count
    wanted = _checked_record(record)
    stride = whole_number(stride, "stride", 1, 2**62)
    size = drawing.checked_size(size)
    if "objects" in wanted or "images" in wanted:
        drawing.require_drawing(batch.task)
    if not (out is None or isinstance(out, Simulation)):
        raise TypeError(f"out must be an earlier result of simulate, not {type(out).__name__}")
    if state is None or batch.fields.episode:  # Only a reset can build what is fixed for an episode, such as terrain.
        batch.require_started()
    if state is not None:
        state = batch.checked_state(state)
    actions = batch.action_rules.action_sequences(actions, count)

    # The order must match both the fields of `Simulation` and the arguments of the engine's function.
    layouts: dict[str, Layout | None] = {
        "returns": ((count,), _FLOAT64),
        "lengths": ((count,), _INT64),
        "status": ((count,), _UINT8),
        "final_state": batch.fields.state.layout(count),
        **(_frame_layouts(batch, wanted, len(actions) // stride, size) if wanted else _NO_FRAMES),
    }
    arrays = output_arrays(layouts, out, "what this call of simulate records").values()
    if out is not None:
        # The inputs may be views of `out`, as in `state=out.final_state`, and must not be overwritten while in use.
        actions, state = (
            copy_if_overlapping(actions, arrays),
            None if state is None else copy_if_overlapping(state, arrays),
        )
    drawing.require_drawable_size(*size)
    batch.ensure_seeded()
    rollouts.simulate(batch.engine, actions, state, stride, *arrays)
    return out or Simulation(*arrays)


def _frame_layouts(batch: Batch, wanted: set[str], frames: int, size: tuple[int, int]) -> dict[str, Layout | None]:
    """Return the shape and dtype of each recording in `Simulation`, or None for one that is not wanted."""
    rows = (frames, batch.count)
    layouts: dict[str, Layout] = {
        "valid": (rows, np.bool_),
        "observations": batch.fields.observations.layout(*rows),
        "rewards": batch.fields.rewards.layout(*rows),
        "objects": ((*rows, batch.engine.shape_count, SHAPE_FLOATS), np.float32),
        "images": ((*rows, *size, 3), np.uint8),
    }
    return {name: layout if name in {"valid", *wanted} else None for name, layout in layouts.items()}


def _checked_record(record: Iterable[str]) -> set[str]:
    """Return the names in `record`, which may also be a single name, or raise if one cannot be recorded."""
    if not isinstance(record, (tuple, Iterable)):  # Testing for a tuple first avoids the slower abstract check.
        raise TypeError(f"record must list some of {', '.join(_RECORDABLE)}, not be {record!r}")
    names = [record] if isinstance(record, str) else list(record)
    for name in names:
        if not isinstance(name, str) or name not in _RECORDABLE:
            raise ValueError(f"simulate cannot record {name!r}; {suggestion(name, _RECORDABLE)}")
    return set(names)
