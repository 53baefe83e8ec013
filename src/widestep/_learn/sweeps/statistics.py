"""The statistics that summarise the scores of several seeds. A failed run's score is -inf."""

import math

import numpy as np

RESAMPLES = 2000
CONFIDENCE = 0.95


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Return the mean of the middle half of the scores along the last axis.

    A quarter of the scores, rounded down, is dropped from each end. This follows Agarwal et al. (2021), "Deep
    Reinforcement Learning at the Edge of the Statistical Precipice".
    """
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)


def iqm_with_interval(scores: np.ndarray) -> tuple[float, float, float]:
    """Return the interquartile mean and the bounds of its percentile bootstrap interval. NaNs are left out."""
    scores = np.sort(scores[~np.isnan(scores)])
    if not len(scores):
        return math.nan, math.nan, math.nan
    resampled = interquartile_mean(np.random.default_rng(0).choice(scores, (RESAMPLES, len(scores))))
    with np.errstate(invalid="ignore"):  # Interpolating from -inf gives NaN.
        bounds = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    low, high = np.where(np.isnan(bounds), -math.inf, bounds)
    return float(interquartile_mean(scores)), float(low), float(high)
