"""Gymnasium's commonest wrappers, compiled. Under them, `Collector` and `evaluate` still run in the kernel."""

from widestep.wrappers._actions import ClipAction, RescaleAction
from widestep.wrappers._episodes import RecordEpisodeStatistics
from widestep.wrappers._frames import FrameStackObservation
from widestep.wrappers._observations import NormalizeObservation, ObservationNoise
from widestep.wrappers._repeat import RepeatAction
from widestep.wrappers._rewards import ClipReward, NormalizeReward

__all__ = [
    "ClipAction",
    "ClipReward",
    "FrameStackObservation",
    "NormalizeObservation",
    "NormalizeReward",
    "ObservationNoise",
    "RecordEpisodeStatistics",
    "RepeatAction",
    "RescaleAction",
]
