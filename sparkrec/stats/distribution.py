"""The normal, t and chi-square distributions, and a root finder. They are quick, since a sweep calls them often."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import NormalDist

import mpmath

# The share of intervals that may miss, and of tests that may raise a false alarm.
ALPHA = 0.05


def normal_p(z: float) -> float:
    """Returns the chance of a standard normal value at least this far from 0."""
    return math.erfc(abs(z) / math.sqrt(2))


@lru_cache(maxsize=1024)
def critical_z(alpha: float = ALPHA) -> float:
    """Returns the z that leaves `alpha` in the two tails."""
    return -NormalDist().inv_cdf(alpha / 2)


def two_sided_p(t: float, degrees: float) -> float:
    """Returns the chance of a t at least this far from 0."""
    shifted = degrees - 0.5
    y = shifted * math.log1p(t * t / degrees)
    if degrees >= 29 and y < shifted:
        # Hill's transformation to a normal value (CACM algorithm 395), a hundred times quicker than mpmath.
        b = 48 * shifted**2
        correction = ((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3) / b
        return normal_p((1 + correction) * math.sqrt(y))
    # Past this the p-value is under 1e-100, and mpmath would take long to say how far under.
    if y > 500:
        return 0.0
    with mpmath.workdps(30):
        x = mpmath.mpf(degrees) / (degrees + mpmath.mpf(t) ** 2)
        return float(mpmath.betainc(degrees / 2, 0.5, 0, x, regularized=True))


@lru_cache(maxsize=65536)
def critical_t(degrees: float, alpha: float = ALPHA) -> float:
    """Returns the t that leaves `alpha` in the two tails."""
    inside = outside = critical_z(alpha)
    while two_sided_p(outside, degrees) > alpha:
        inside, outside = outside, 2 * outside
    return find_root(lambda t: math.log(alpha / two_sided_p(t, degrees)), inside, outside)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts p-values by Holm's method, so that the chance of any false alarm among them stays within each one's."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, i in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[i] = max(highest, min(1.0, (len(p_values) - rank) * p_values[i]))
    return adjusted


def chi_square_p(counts: Sequence[int], shares: Sequence[float]) -> float:
    """Returns the chance of counts at least this far from those shares."""
    expected = [sum(counts) * share / sum(shares) for share in shares]
    statistic = sum((count - mean) ** 2 / mean for count, mean in zip(counts, expected, strict=True))
    return float(mpmath.gammainc((len(counts) - 1) / 2, statistic / 2, regularized=True))


def find_root(function: Callable[[float], float], a: float, b: float) -> float:
    """Finds where a function is 0, between two points at which its signs differ, by the Illinois method."""
    at_a, at_b = function(a), function(b)
    for _ in range(100):
        if at_b == 0 or at_a == at_b:
            break
        step = at_b * (a - b) / (at_b - at_a)
        at_next = function(b + step)
        a, at_a = (b, at_b) if (at_next > 0) != (at_b > 0) else (a, at_a / 2)
        b, at_b = b + step, at_next
        if abs(at_b) < 1e-11 or abs(a - b) <= 1e-14 * abs(b):
            break
    return b
