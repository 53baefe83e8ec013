"""Draws one value from each distribution of `rng`. Plain Python runs these functions, and Numba compiles them too.

The function for a distribution takes the generator and exactly two parameters, so that one piece of code can broadcast
them all. A distribution with one parameter ignores the second. All randomness comes from `unit` and `standard_normal`,
each of which uses up one draw of the env's stream.

Every function in this module's namespace is registered with Numba, so do not import a function into it.
"""

import math
from collections.abc import Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

_MAX_DIRECT_MEAN = 30.0  # Up to this mean, a binomial count is found by adding up its probabilities.
_MAX_COUNT = 1e18

# The Poisson distribution is tabulated for means below 16, in steps of 1/8. Each row of _POISSON_CDF is the cumulative
# distribution for one mean, rounded to the 24 bits of a draw. _FIRST_COUNTS shortens the search of a row: it divides
# [0, 1) into 128 intervals, and holds the smallest count that a draw in each interval can give.
_TABLE_END, _ROWS_PER_UNIT = 16, 8
_MEANS = np.arange(_TABLE_END * _ROWS_PER_UNIT)[:, None] / _ROWS_PER_UNIT
_POISSON_PMF = np.cumprod(np.hstack([np.exp(-_MEANS), _MEANS / np.arange(1, 48)]), axis=1)
_POISSON_CDF = (np.round(_POISSON_PMF.cumsum(axis=1) * 2**24) / 2**24).astype(np.float32)
_FIRST_COUNTS = np.array([row.searchsorted(np.arange(128) / 128, "right") for row in _POISSON_CDF], np.uint8)


class DrawSource(Protocol):
    """A stream of random numbers, on which every distribution is built."""

    def draw(self, normal: bool) -> float:
        """Return the next draw, as a standard normal if `normal` is True and otherwise as a uniform in [0, 1)."""


def unit(rng: DrawSource) -> float:
    """Return a uniform multiple of 2**-24 in [0, 1)."""
    return rng.draw(False)


def standard_normal(rng: DrawSource) -> float:
    return rng.draw(True)


def fine_unit(rng: DrawSource) -> float:
    """Return a uniform multiple of 2**-48 in [0, 1), made from two draws."""
    return unit(rng) + unit(rng) * 2.0**-24


def open_unit(rng: DrawSource) -> float:
    """Return a uniform number strictly between 0 and 1, so that its logarithm is finite."""
    return fine_unit(rng) + 2.0**-49


def random(rng: DrawSource, fine: bool, _: float) -> float:
    """Return a uniform number in [0, 1), of 48 bits if `fine`. Only one of 24 bits stays below 1 as a float32."""
    return fine_unit(rng) if fine else unit(rng)


def uniform(rng: DrawSource, low: float, high: float) -> float:
    return low + (high - low) * unit(rng)


def normal(rng: DrawSource, loc: float, scale: float) -> float:
    return loc + scale * standard_normal(rng)


def lognormal(rng: DrawSource, mean: float, sigma: float) -> float:
    if not sigma >= 0:
        raise ValueError("rng.lognormal needs sigma >= 0")
    return np.exp(mean + sigma * standard_normal(rng))


def exponential(rng: DrawSource, scale: float, _: float) -> float:
    if not scale >= 0:
        raise ValueError("rng.exponential needs scale >= 0")
    return -scale * math.log(open_unit(rng))


def integers(rng: DrawSource, low: float, high: float) -> int:
    """Return a uniform integer from `low` up to, but not including, `high`."""
    first, end = int(low), int(high)
    if not first < end:
        raise ValueError("rng.integers needs low < high")
    if first < 0 and end > 2**63 - 1 + first:
        raise ValueError("rng.integers needs low and high less than 2**63 apart")
    count = end - first
    if count <= 2**32:
        return first + int(fine_unit(rng) * count)
    # A wider range takes 63 random bits. Those in the last, incomplete multiple of `count` would favour small results,
    # so they are rejected.
    while True:
        bits = int(fine_unit(rng) * 2.0**48) << 15 | int(unit(rng) * 2.0**15)
        if bits - bits % count <= 2**63 - 1 - (count - 1):
            return first + bits % count


def _log_gamma_draw(rng: DrawSource, shape: float) -> float:
    """Return the logarithm of a gamma draw, by the method of Marsaglia and Tsang (2000).

    The logarithm is returned because the draw itself may underflow when the shape is small.
    """
    boost = math.log(open_unit(rng)) / shape if shape < 1 else 0.0
    d = (shape + 1.0 if shape < 1 else shape) - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = standard_normal(rng)
        root = 1 + c * x
        if root > 0:
            log_v = 3 * math.log1p(c * x)
            if math.log(open_unit(rng)) < x * x / 2 + d * (log_v - math.expm1(log_v)):
                return math.log(d) + log_v + boost


def gamma(rng: DrawSource, shape: float, scale: float) -> float:
    if not (0 <= shape < math.inf and scale >= 0):
        raise ValueError("rng.gamma needs a finite shape >= 0, and scale >= 0")
    return scale * math.exp(_log_gamma_draw(rng, float(shape))) if shape > 0 else 0.0


def beta(rng: DrawSource, a: float, b: float) -> float:
    """Return X / (X + Y) for gamma draws X and Y. It is computed from their logarithms, so it is never 0 / 0."""
    if not (1e-300 < a < math.inf and 1e-300 < b < math.inf):
        raise ValueError("rng.beta needs finite a > 0 and b > 0")
    log_odds = _log_gamma_draw(rng, float(a)) - _log_gamma_draw(rng, float(b))
    smaller = math.exp(-abs(log_odds))
    return (1.0 if log_odds > 0 else smaller) / (1 + smaller)


def poisson(rng: DrawSource, lam: float, _: float) -> int:
    """Return a Poisson count with the mean `lam`.

    Poisson counts add, so a small mean is split in two. One count comes from the table, for the nearest tabulated mean
    below `lam`. The other is for the remainder, and is usually 0.
    """
    if not 0 <= lam < _TABLE_END:
        return _large_poisson(rng, float(lam))
    row, first, second = int(lam * _ROWS_PER_UNIT), unit(rng), unit(rng) + 2.0**-25
    count = int(_FIRST_COUNTS[row, int(first * _FIRST_COUNTS.shape[1])])
    while _POISSON_CDF[row, count] <= first:
        count += 1
    rest = lam - row / _ROWS_PER_UNIT
    if second > 1 - rest:  # Otherwise it is below exp(-rest) too, and the second count is 0.
        term, more = math.exp(-rest), 0
        while second > term:
            second, more = second - term, more + 1
            term *= rest / more
        count += more
    return count


def _large_poisson(rng: DrawSource, lam: float) -> int:
    """Return a Poisson count for a mean beyond the table, by the transformed rejection method of Hörmann (1993)."""
    if not 0 <= lam <= _MAX_COUNT:
        raise ValueError("rng.poisson needs lam from 0 to 1e18")
    b = 0.931 + 2.53 * math.sqrt(lam)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = open_unit(rng) - 0.5, open_unit(rng)
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + lam + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return int(k)
        if k >= 1 and (margin >= 0.013 or v <= margin):
            # This is Stirling's series, arranged so that no large terms cancel.
            log_pmf = (k - lam) - k * math.log1p((k - lam) / lam) - math.log(2 * math.pi * k) / 2
            log_pmf -= (1 - 1 / (30 * k * k)) / (12 * k)
            if math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)) <= log_pmf:
                return int(k)


def binomial(rng: DrawSource, n: float, p: float) -> int:
    """Return the number of successes in `n` trials, each of which succeeds with probability `p`."""
    if not (0 <= n <= _MAX_COUNT and 0 <= p <= 1):
        raise ValueError("rng.binomial needs n from 0 to 1e18, and p from 0 to 1")
    trials, probability, count = int(n), float(p), 0
    while trials * min(probability, 1 - probability) > _MAX_DIRECT_MEAN:
        # A trial succeeds if its uniform number is below the probability. The median of those numbers has a beta
        # distribution, so one draw of it decides half of the trials (Devroye, 1986).
        rank = (trials + 1) // 2
        median = beta(rng, float(rank), float(trials + 1 - rank))
        if median <= probability:
            count, trials = count + rank, trials - rank
            probability = (probability - median) / (1 - median)
        else:
            trials, probability = rank - 1, probability / median
    # The mean is now small, so invert the cumulative distribution of the rarer outcome, term by term.
    rare = min(probability, 1 - probability)
    left, term, k = unit(rng) + 2.0**-25, math.exp(trials * math.log1p(-rare)), 0
    while left > term and k < trials:
        left -= term
        term *= rare / (1 - rare) * (trials - k) / (k + 1)
        k += 1
    return count + (k if probability <= 0.5 else trials - k)


def shuffle_order(rng: DrawSource, count: int, chosen: int) -> NDArray[np.int64]:
    """Return the first `chosen` entries of a random permutation of `range(count)`, by the Fisher-Yates shuffle."""
    order = np.arange(count)
    for k in range(chosen):
        other = k + int(fine_unit(rng) * (count - k))
        order[k], order[other] = order[other], order[k]
    return order[:chosen]


def total_probability(p: Collection[float], count: int) -> float:
    """Return the sum of `p`, after checking that it is a probability distribution over `count` choices."""
    if len(p) != count:
        raise ValueError("rng.choice needs as many entries in p as in a")
    total = 0.0
    for probability in p:
        if not probability >= 0:
            raise ValueError("rng.choice needs every entry of p to be 0 or more")
        total += float(probability)
    if abs(total - 1) > 1e-4:  # The tolerance is wide because `p` may come from float32 parameters.
        raise ValueError("rng.choice needs p to sum to 1")
    return total


def weighted_index(rng: DrawSource, weights: Collection[float], total: float) -> int:
    """Return an index with a probability in proportion to its weight. `total` is the sum of the weights."""
    left, found = fine_unit(rng) * total, -1
    for k, weight in enumerate(weights):
        if weight > 0 and left >= 0:
            left, found = left - float(weight), k
    if found < 0:
        raise ValueError("rng.choice without replace needs as many entries of p above 0 as it is to choose")
    return found


def one_index(rng: DrawSource, count: int, p: Collection[float] | None) -> int:
    """Return an index below `count`, with the probabilities `p`, or uniformly if `p` is None."""
    if count <= 0:
        raise ValueError("rng.choice needs something to choose from")
    if p is None:
        return int(fine_unit(rng) * count)
    return weighted_index(rng, p, total_probability(p, count))


def many_indices(
    rng: DrawSource, count: int, p: Collection[float] | None, chosen: int, replace: bool
) -> NDArray[np.int64]:
    """Return `chosen` indices below `count`, drawn as by `one_index`, with or without replacement."""
    if chosen > count and not replace:
        raise ValueError("rng.choice without replace cannot choose more than there are")
    indices = np.zeros(chosen, np.int64)
    if replace:
        for k in range(chosen):
            indices[k] = one_index(rng, count, p)
        return indices
    if p is None:
        return shuffle_order(rng, count, chosen)
    total_probability(p, count)
    weights = np.zeros(count)
    for k, weight in enumerate(p):
        weights[k] = weight
    for k in range(chosen):
        indices[k] = weighted_index(rng, weights, weights.sum())
        weights[indices[k]] = 0
    return indices
