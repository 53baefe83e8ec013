"""One draw from each distribution, written once: plain Python runs these functions, and Numba compiles them.

Each takes the generator and two numbers. All randomness comes from `unit` and `standard_normal`, one draw each.
"""

import math
from typing import Any

import numpy as np

_SMALL_MEAN = 30.0  # up to here, a binomial count is found by adding up its probabilities
_LARGEST_COUNT = 1e18

# Poisson's distribution function for small means, to 24 bits, and for each 128th of [0, 1) the least count in it.
_TABULATED, _ROWS_A_UNIT = 16, 8
_MEANS = np.arange(_TABULATED * _ROWS_A_UNIT)[:, None] / _ROWS_A_UNIT
_CHANCES = np.cumprod(np.hstack([np.exp(-_MEANS), _MEANS / np.arange(1, 48)]), axis=1)
_AT_MOST = (np.round(_CHANCES.cumsum(axis=1) * 2**24) / 2**24).astype(np.float32)
_GUESSES = np.array([row.searchsorted(np.arange(128) / 128, "right") for row in _AT_MOST], np.uint8)


def unit(rng: Any) -> float:
    """A multiple of 2**-24 in [0, 1)."""
    return rng.draw(False)


def standard_normal(rng: Any) -> float:
    return rng.draw(True)


def fine_unit(rng: Any) -> float:
    """A multiple of 2**-48 in [0, 1)."""
    return unit(rng) + unit(rng) * 2.0**-24


def open_unit(rng: Any) -> float:
    """Neither 0 nor 1, so that it has a logarithm."""
    return fine_unit(rng) + 2.0**-49


def random(rng: Any, fine: bool, _: float) -> float:
    """A fine one could round up to 1 as a float32."""
    return fine_unit(rng) if fine else unit(rng)


def uniform(rng: Any, low: float, high: float) -> float:
    return low + (high - low) * unit(rng)


def normal(rng: Any, loc: float, scale: float) -> float:
    return loc + scale * standard_normal(rng)


def lognormal(rng: Any, mean: float, sigma: float) -> float:
    if not sigma >= 0:
        raise ValueError("rng.lognormal needs sigma >= 0")
    return np.exp(mean + sigma * standard_normal(rng))


def exponential(rng: Any, scale: float, _: float) -> float:
    if not scale >= 0:
        raise ValueError("rng.exponential needs scale >= 0")
    return -scale * math.log(open_unit(rng))


def integers(rng: Any, low: float, high: float) -> int:
    first, end = int(low), int(high)
    if not first < end:
        raise ValueError("rng.integers needs low < high")
    if first < 0 and end > 2**63 - 1 + first:
        raise ValueError("rng.integers needs low and high less than 2**63 apart")
    count = end - first
    if count <= 2**32:
        return first + int(fine_unit(rng) * count)
    while True:
        bits = int(fine_unit(rng) * 2.0**48) << 15 | int(unit(rng) * 2.0**15)
        if bits - bits % count <= 2**63 - 1 - (count - 1):  # or else it is in a last, partial round
            return first + bits % count


def _log_gamma_draw(rng: Any, shape: float) -> float:
    """The logarithm of a draw, by Marsaglia and Tsang (2000). For a small shape, the draw itself may underflow."""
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


def gamma(rng: Any, shape: float, scale: float) -> float:
    if not (0 <= shape < math.inf and scale >= 0):
        raise ValueError("rng.gamma needs a finite shape >= 0, and scale >= 0")
    return scale * math.exp(_log_gamma_draw(rng, float(shape))) if shape > 0 else 0.0


def beta(rng: Any, a: float, b: float) -> float:
    if not (1e-300 < a < math.inf and 1e-300 < b < math.inf):
        raise ValueError("rng.beta needs finite a > 0 and b > 0")
    log_odds = _log_gamma_draw(rng, float(a)) - _log_gamma_draw(rng, float(b))
    smaller = math.exp(-abs(log_odds))
    return (1.0 if log_odds > 0 else smaller) / (1 + smaller)


def poisson(rng: Any, lam: float, _: float) -> int:
    """The sum of two counts: one from the table for the nearest mean below, and one, mostly 0, for the remainder."""
    if not 0 <= lam < _TABULATED:
        return _large_poisson(rng, float(lam))
    row, first, second = int(lam * _ROWS_A_UNIT), unit(rng), unit(rng) + 2.0**-25
    count = int(_GUESSES[row, int(first * _GUESSES.shape[1])])
    while _AT_MOST[row, count] <= first:
        count += 1
    rest = lam - row / _ROWS_A_UNIT
    if second > 1 - rest:  # or else it is surely below exp(-rest)
        term, more = math.exp(-rest), 0
        while second > term:
            second, more = second - term, more + 1
            term *= rest / more
        count += more
    return count


def _large_poisson(rng: Any, lam: float) -> int:
    """The transformed rejection of Hörmann (1993)."""
    if not 0 <= lam <= _LARGEST_COUNT:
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
            # Stirling's series, arranged so that nothing large cancels.
            log_chance = (k - lam) - k * math.log1p((k - lam) / lam) - math.log(2 * math.pi * k) / 2
            log_chance -= (1 - 1 / (30 * k * k)) / (12 * k)
            if math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)) <= log_chance:
                return int(k)


def binomial(rng: Any, n: float, p: float) -> int:
    if not (0 <= n <= _LARGEST_COUNT and 0 <= p <= 1):
        raise ValueError("rng.binomial needs n from 0 to 1e18, and p from 0 to 1")
    trials, chance, count = int(n), float(p), 0
    while trials * min(chance, 1 - chance) > _SMALL_MEAN:
        # The median of n uniform numbers has a beta distribution, and settles half of them (Devroye, 1986).
        rank = (trials + 1) // 2
        median = beta(rng, float(rank), float(trials + 1 - rank))
        if median <= chance:
            count, trials, chance = count + rank, trials - rank, (chance - median) / (1 - median)
        else:
            trials, chance = rank - 1, chance / median
    rare = min(chance, 1 - chance)
    left, term, k = unit(rng) + 2.0**-25, math.exp(trials * math.log1p(-rare)), 0
    while left > term and k < trials:
        left -= term
        term *= rare / (1 - rare) * (trials - k) / (k + 1)
        k += 1
    return count + (k if chance <= 0.5 else trials - k)


def shuffle_order(rng: Any, count: int, chosen: int) -> np.ndarray:
    """The first `chosen` of the numbers below `count` in a random order, by Fisher and Yates."""
    order = np.arange(count)
    for k in range(chosen):
        other = k + int(fine_unit(rng) * (count - k))
        order[k], order[other] = order[other], order[k]
    return order[:chosen]


def total_chance(p: Any, count: int) -> float:
    if len(p) != count:
        raise ValueError("rng.choice needs as many entries in p as in a")
    total = 0.0
    for chance in p:
        if not chance >= 0:
            raise ValueError("rng.choice needs every entry of p to be 0 or more")
        total += float(chance)
    if abs(total - 1) > 1e-4:  # parameters are float32
        raise ValueError("rng.choice needs p to sum to 1")
    return total


def weighted_index(rng: Any, weights: Any, total: float) -> int:
    left, found = fine_unit(rng) * total, -1
    for k, weight in enumerate(weights):
        if weight > 0 and left >= 0:
            left, found = left - float(weight), k
    if found < 0:
        raise ValueError("rng.choice without replace needs as many entries of p above 0 as it is to choose")
    return found


def one_index(rng: Any, count: int, p: Any) -> int:
    if count <= 0:
        raise ValueError("rng.choice needs something to choose from")
    if p is None:
        return int(fine_unit(rng) * count)
    return weighted_index(rng, p, total_chance(p, count))


def many_indices(rng: Any, count: int, p: Any, chosen: int, replace: bool) -> np.ndarray:
    if chosen > count and not replace:
        raise ValueError("rng.choice without replace cannot choose more than there are")
    indices = np.zeros(chosen, np.int64)
    if replace:
        for k in range(chosen):
            indices[k] = one_index(rng, count, p)
        return indices
    if p is None:
        return shuffle_order(rng, count, chosen)
    total_chance(p, count)
    weights = np.zeros(count)
    for k, weight in enumerate(p):
        weights[k] = weight
    for k in range(chosen):
        indices[k] = weighted_index(rng, weights, weights.sum())
        weights[indices[k]] = 0
    return indices
