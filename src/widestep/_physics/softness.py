"""Converts MuJoCo's solref and solimp into the coefficients of mechanics/constraints.h, and mixes those of two geoms.

The equations are from "Solver parameters" and "Contact parameters" in the "Modeling" chapter of MuJoCo's manual. Each
function takes a row for each constraint.
"""

import numpy as np

from widestep._physics.model import MjModel, Table
from widestep._physics.options import is_disabled

TINY = 1e-15  # MuJoCo treats anything smaller as zero.
_MIN_IMPEDANCE, _MAX_IMPEDANCE = 1e-4, 0.9999
_DEFAULT_SOLREF = (0.02, 1.0)
_SERIES = 1  # This is the value of opt.solmix that puts two surfaces in series.
_COLUMNS = (
    *("stiffness", "damping", "min_impedance", "max_impedance"),
    *("inverse_width", "midpoint", "power", "low_gain", "high_gain"),
)


def coefficients(model: MjModel, solref: np.ndarray, solimp: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of the engine's Softness."""
    solref = np.where((solref[:, :1] > 0) != (solref[:, 1:] > 0), _DEFAULT_SOLREF, solref)
    if not is_disabled(model, "refsafe"):  # A time constant below two steps would be unstable.
        solref[:, 0] = np.where(solref[:, 0] > 0, np.maximum(solref[:, 0], 2 * model.opt.timestep), solref[:, 0])
    stiffness, damping = _spring_and_damper(solref)
    first, last, midpoint = (np.clip(solimp[:, column], _MIN_IMPEDANCE, _MAX_IMPEDANCE) for column in (0, 1, 3))
    width, power = solimp[:, 2], np.maximum(solimp[:, 4], 1)
    is_flat, mean = width <= TINY, (first + last) / 2
    values = (
        *(stiffness / last**2, damping / last, np.where(is_flat, mean, first), np.where(is_flat, mean, last)),
        *(1 / np.where(is_flat, 1, width), midpoint, power, midpoint ** (1 - power), (1 - midpoint) ** (1 - power)),
    )
    return dict(zip(_COLUMNS, values, strict=True))


def _spring_and_damper(solref: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a stiffness and a damping, from a time constant and a damping ratio or from their own negatives."""
    time, ratio = solref.T
    is_standard = time > 0
    return (
        np.where(is_standard, 1 / np.maximum((time * ratio) ** 2, TINY), -time),
        np.where(is_standard, 2 / np.maximum(time, TINY), -ratio),
    )


class SoftnessTable:
    """Collects the distinct kinds of softness in a model. Most models have only a few."""

    def __init__(self, model: MjModel) -> None:
        self._model, self._rows = model, np.zeros((0, len(_COLUMNS)))

    def add(self, solref: np.ndarray, solimp: np.ndarray) -> np.ndarray:
        """Return the row of the table for each constraint."""
        rows = np.stack(list(coefficients(self._model, solref, solimp).values()), axis=1)
        distinct, indices = np.unique(rows, axis=0, return_inverse=True)
        start, self._rows = len(self._rows), np.concatenate([self._rows, distinct])
        return start + indices.ravel()

    def table(self) -> Table:
        return dict(zip(_COLUMNS, self._rows.T, strict=True))


def mixed_solref(model: MjModel, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the solref of contacts between geoms of equal priority."""
    are_standard = (one[:, :1] > 0) & (other[:, :1] > 0)
    if model.opt.solmix != _SERIES:
        return np.where(are_standard, (one + other) / 2, np.minimum(one, other))
    (k1, b1), (k2, b2) = _spring_and_damper(one), _spring_and_damper(other)
    with np.errstate(divide="ignore", invalid="ignore"):
        k = _harmonic_mean(k1, k2)
        b = np.sqrt(k) * (k2 * b1 / np.sqrt(k1) + k1 * b2 / np.sqrt(k2)) / (k1 + k2)
        b = np.select([(k1 == 0) & (k2 == 0), k1 == 0, k2 == 0], [_harmonic_mean(b1, b2), b1, b2], b)
        standard = np.stack([2 / b, b / (2 * np.sqrt(k))], axis=1)
    return np.where(are_standard, standard, -np.stack([k, b], axis=1))


def mixed_solimp(model: MjModel, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the solimp of contacts between geoms of equal priority."""
    mixed = (one + other) / 2
    if model.opt.solmix == _SERIES:
        mixed[:, :2] = _harmonic_mean(one[:, :2], other[:, :2])
    return mixed


def _harmonic_mean(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.where((one > 0) & (other > 0), 2 * one * other / np.maximum(one + other, TINY), 0)
