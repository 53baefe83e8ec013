"""Compiled versions of Gymnasium's most common vector wrappers.

`Collector` and `evaluate` still run whole rollouts in compiled code on widestep envs that have these wrappers.
"""

from widestep._base.public import publish as _publish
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

_publish(__name__)
