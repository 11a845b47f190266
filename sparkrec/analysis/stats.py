"""Intervals and tests, on moments that Spark has aggregated."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from statistics import NormalDist
from types import SimpleNamespace

import mpmath

from sparkrec.metrics.kinds import Formula

CONFIDENCE = 0.95


def two_sided_p(t: float, degrees: float) -> float:
    # Past this the p-value is under 1e-100, and mpmath would take long to say how far under.
    if degrees * math.log1p(t * t / degrees) > 500:
        return 0.0
    with mpmath.workdps(30):
        x = mpmath.mpf(degrees) / (degrees + mpmath.mpf(t) ** 2)
        return float(mpmath.betainc(degrees / 2, 0.5, 0, x, regularized=True))


@cache
def critical_t(degrees: float) -> float:
    """The t that leaves 5% in the two tails."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    near = z + (z**3 + z) / (4 * degrees)
    root = mpmath.findroot(lambda t: two_sided_p(float(t), degrees) - (1 - CONFIDENCE), (near, near + 0.01), tol=1e-13)
    return float(root)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, i in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[i] = max(highest, min(1.0, (len(p_values) - rank) * p_values[i]))
    return adjusted


def chi_square_p(counts: Sequence[int], shares: Sequence[float]) -> float:
    """The chance of counts at least this far from those shares."""
    expected = [sum(counts) * share / sum(shares) for share in shares]
    statistic = sum((count - mean) ** 2 / mean for count, mean in zip(counts, expected, strict=True))
    return float(mpmath.gammainc((len(counts) - 1) / 2, statistic / 2, regularized=True))


@dataclass(frozen=True)
class Estimate:
    """An undefined value has no `value`, and one from a single user no `standard_error`."""

    value: float | None = None
    standard_error: float | None = None
    degrees: float = 0

    def interval(self, low: float = -math.inf, high: float = math.inf) -> tuple[float | None, float | None]:
        """The 95% interval. The true value cannot lie outside `low` and `high`, so clipping loses nothing."""
        if self.value is None or self.standard_error is None:
            return None, None
        margin = critical_t(self.degrees) * self.standard_error
        return max(self.value - margin, low), min(self.value + margin, high)

    def times(self, factor: float) -> "Estimate":
        value, error = (None if figure is None else figure * factor for figure in (self.value, self.standard_error))
        return Estimate(value, error, self.degrees)

    @property
    def t(self) -> float | None:
        return self.value / self.standard_error if self.value is not None and self.standard_error else None

    @property
    def p_value(self) -> float | None:
        """The chance of a value this far from 0, were the true one 0."""
        if self.value is None or self.standard_error is None:
            return None
        return float(self.value == 0) if self.t is None else two_sided_p(self.t, self.degrees)


@dataclass(frozen=True)
class Moments:
    """The means and covariances of some per-user values. Any function of the means gets its standard error
    from them by the delta method, which for a plain mean is the usual one."""

    users: int
    means: dict[str, float]
    covariances: dict[tuple[str, str], float]

    @staticmethod
    def sql(values: Mapping[str, str]) -> str:
        """One aggregate over a row per user. The values must be NULL for the same users."""
        parts = [f"double(count({next(iter(values.values()))}))", *(f"avg({v})" for v in values.values())]
        for a, b in combinations_with_replacement(values.values(), 2):
            parts.append(f"var_samp({a})" if a == b else f"covar_samp({a}, {b})")
        return f"array({', '.join(parts)})"

    @classmethod
    def read(cls, names: Collection[str], figures: Sequence[float]) -> "Moments":
        means = dict(zip(names, figures[1:], strict=False))
        pairs = combinations_with_replacement(names, 2)
        return cls(int(figures[0]), means, dict(zip(pairs, figures[1 + len(names) :], strict=True)))

    def value(self, formula: Formula) -> float | None:
        try:
            return float(formula(SimpleNamespace(**self.means))) if self.users else None
        except ZeroDivisionError:
            return None

    def gradient(self, formula: Formula) -> dict[str, float]:
        # An imaginary step gives the derivative to full precision, where a real one would lose half.
        step = 1e-100
        return {
            name: complex(formula(SimpleNamespace(**self.means | {name: complex(mean, step)}))).imag / step
            for name, mean in self.means.items()
        }

    def variance(self, gradient: Mapping[str, float]) -> float:
        """The variance of the means, added up with these weights."""
        terms = (
            (1 if a == b else 2) * gradient.get(a, 0) * gradient.get(b, 0) * covariance
            for (a, b), covariance in self.covariances.items()
        )
        return max(math.fsum(terms), 0.0) / self.users

    def estimate(self, formula: Formula) -> Estimate:
        value = self.value(formula)
        if value is None or self.users < 2:
            return Estimate(value)
        return Estimate(value, math.sqrt(self.variance(self.gradient(formula))), self.users - 1)
