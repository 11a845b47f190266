"""Intervals that also allow for how the folds of a pooled figure differ, such as a backtest's weeks.

All users of a fold share its week, so more users do not average out a week that happens to suit one model. Each figure
therefore has two intervals, one by user and Student's t over the folds, and the wider one counts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from statistics import covariance
from typing import Any, TypeVar

from sparkrec.stats.contrasts import Contrast, Figure
from sparkrec.stats.distribution import ALPHA
from sparkrec.stats.estimates import ROUNDING, Estimate, Interval
from sparkrec.stats.measured import Compared, Measured

Found = TypeVar("Found", Measured, Compared)


@dataclass(frozen=True)
class WiderEstimate(Estimate):
    """An estimate by user, whose interval also holds that of the same value `by_folds`."""

    by_folds: Estimate = field(default_factory=Estimate)

    def interval(self, low: float = -math.inf, high: float = math.inf, *, alpha: float = ALPHA) -> Interval:
        both = (*super().interval(low, high, alpha=alpha), *self.by_folds.interval(low, high, alpha=alpha))
        ends = [end for end in both if end is not None]
        return (min(ends), max(ends)) if ends else (None, None)

    def p_against(self, truth: float) -> float | None:
        return max(
            (p for p in (super().p_against(truth), self.by_folds.p_against(truth)) if p is not None), default=None
        )

    @property
    def needs_more_folds(self) -> bool:
        """Whether the folds give the wider interval, which more users would not narrow."""
        return _width(self.by_folds.interval()) > _width(super().interval())


@dataclass(frozen=True)
class WiderContrast(Contrast):
    """A contrast by user, whose intervals also hold those of the same contrast `by_folds`."""

    by_folds: Contrast = field(default_factory=Contrast)

    def margin(self, share: float = 0.0) -> Estimate:
        return WiderEstimate(**_fields(super().margin(share)), by_folds=self.by_folds.margin(share))

    def lift(self) -> Figure:
        by_user, by_folds = super().lift(), self.by_folds.lift()
        if by_folds.low is None or by_folds.high is None:
            # Folds that all agree add nothing. Otherwise they leave it open whether the control is above 0.
            return Figure(by_user.value) if self.by_folds.difference_variance else by_user
        if by_user.low is None or by_user.high is None:
            return by_user
        return Figure(by_user.value, min(by_user.low, by_folds.low), max(by_user.high, by_folds.high))


def needs_more_folds(estimate: Estimate) -> bool:
    return isinstance(estimate, WiderEstimate) and estimate.needs_more_folds


def widened(pooled: Found, folds: Mapping[float, Found]) -> Found:
    """`folds` has the figure within each fold, by the start of the fold's window in units of a window's length."""
    starts = tuple(sorted(start for start, fold in folds.items() if _values(fold)))
    if len(starts) < 2 or pooled.users < 2 or not _values(pooled):
        return pooled
    in_order = [folds[start] for start in starts]
    scale, degrees = _scale_and_degrees(starts, [fold.pairs or fold.requests or fold.users for fold in in_order])
    values = list(zip(*map(_values, in_order), strict=True))

    def spread(a: int, b: int) -> float:
        found = covariance(values[a], values[b])
        return scale * found if abs(found) > ROUNDING**2 else 0.0

    if isinstance(pooled, Measured):
        of_folds = Estimate(pooled.estimate.value, math.sqrt(spread(0, 0)), degrees)
        return replace(pooled, estimate=WiderEstimate(**_fields(pooled.estimate), by_folds=of_folds))
    ours = pooled.contrast
    by_folds = Contrast(
        ours.difference, ours.control, spread(0, 0), spread(1, 1), spread(0, 1), degrees, floor=ours.floor
    )
    return replace(pooled, contrast=WiderContrast(**_fields(ours), by_folds=by_folds))


def _values(found: Measured | Compared) -> list[float]:
    """A value, or a difference and the control's value. Empty where the figure is undefined."""
    if isinstance(found, Measured):
        return [] if found.estimate.value is None else [found.estimate.value]
    difference, control = found.contrast.difference, found.contrast.control
    return [] if difference is None or control is None else [difference, control]


def _scale_and_degrees(starts: tuple[float, ...], sizes: Sequence[int]) -> tuple[float, float]:
    """What the folds' sample variance is multiplied by to give the pooled value's, and its degrees of freedom.

    For n folds of one size that do not overlap, these are 1 / n and n - 1. A large fold weighs more in the pooled
    value, and so does its luck. Two windows share their luck as far as they share their time.
    """
    shared, seen, degrees = _overlaps(starts)
    return sum(sizes[i] * sizes[j] * share for i, j, share in shared) / sum(sizes) ** 2 / seen, degrees


@lru_cache(maxsize=256)
def _overlaps(starts: tuple[float, ...]) -> tuple[list[tuple[int, int, float]], float, float]:
    """The share of time that each two windows have in common, where they have any; how much of a fold's variance
    the sample variance sees; and Satterthwaite's degrees of freedom for it."""
    shares, n = [[max(1 - abs(a - b), 0.0) for b in starts] for a in starts], len(starts)
    means = [sum(row) / n for row in shares]
    overall = sum(means) / n
    centred = [[share - means[i] - means[j] + overall for j, share in enumerate(row)] for i, row in enumerate(shares)]
    trace = sum(centred[i][i] for i in range(n))
    shared = [(i, j, share) for i, row in enumerate(shares) for j, share in enumerate(row) if share]
    return shared, trace / (n - 1), trace**2 / sum(each * each for row in centred for each in row)


def _fields(found: Estimate | Contrast) -> dict[str, Any]:
    return {each.name: getattr(found, each.name) for each in fields(found)}


def _width(interval: Interval) -> float:
    low, high = interval
    return 0.0 if low is None or high is None else high - low
