"""Intervals that also allow for how the folds of a pooled figure differ, such as a backtest's weeks.

All users of a fold share its week, so more users do not average out a week that happens to suit one model. Each figure
therefore has two intervals, one by user and Student's t over the folds, and the wider one counts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, TypeVar

from sparkrec.config.rule import MIN_USERS
from sparkrec.stats.contrasts import Contrast, Measurement
from sparkrec.stats.distribution import ALPHA
from sparkrec.stats.estimates import ROUNDING, Estimate, Interval
from sparkrec.stats.results import Compared, Measured

# A fold with few users and under this share of the largest one's size shows their luck, and not its week's.
_STRAY = 0.1

Found = TypeVar("Found", Measured, Compared)


def widened(pooled: Found, folds: Mapping[float, Found]) -> Found:
    """Returns the pooled figure with the wider of its two intervals.

    `folds` has the figure within each fold, by the start of the fold's window in units of a window's length.
    """
    defined = {start: fold for start, fold in folds.items() if _values(fold)}
    least = _STRAY * max(map(_size, defined.values()), default=0)
    starts = tuple(sorted(start for start, fold in defined.items() if fold.users >= MIN_USERS or _size(fold) >= least))
    if len(starts) < 2 or pooled.users < 2 or not _values(pooled) or _is_dominated(pooled):
        return pooled
    in_order = [folds[start] for start in starts]
    total = sum(map(_size, in_order))
    weights = [_size(fold) / total for fold in in_order]
    scale, degrees = _scale_and_degrees(starts, weights)
    values = list(zip(*map(_values, in_order), strict=True))

    def covariance(a: int, b: int) -> float:
        x, y = (_mean(values[each], weights) for each in (a, b))
        found = _mean([(u - x) * (v - y) for u, v in zip(values[a], values[b], strict=True)], weights)
        return scale * found if abs(found) > ROUNDING**2 else 0.0

    if isinstance(pooled, Measured):
        of_folds = Estimate(pooled.estimate.value, math.sqrt(covariance(0, 0)), degrees)
        return replace(pooled, estimate=WiderEstimate(**_fields(pooled.estimate), by_folds=of_folds))
    by_user = pooled.contrast
    by_folds = Contrast(
        by_user.difference,
        by_user.control,
        covariance(0, 0),
        covariance(1, 1),
        covariance(0, 1),
        degrees,
        floor=by_user.floor,
    )
    return replace(pooled, contrast=WiderContrast(**_fields(by_user), by_folds=by_folds))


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
        """True if the folds give the wider interval."""
        return _width(self.by_folds.interval()) > _width(super().interval())


@dataclass(frozen=True)
class WiderContrast(Contrast):
    """A contrast by user, whose intervals also hold those of the same contrast `by_folds`."""

    by_folds: Contrast = field(default_factory=Contrast)

    def margin(self, tolerance: float = 0.0) -> Estimate:
        return WiderEstimate(**_fields(super().margin(tolerance)), by_folds=self.by_folds.margin(tolerance))

    def lift(self) -> Measurement:
        by_user, by_folds = super().lift(), self.by_folds.lift()
        if by_folds.low is None or by_folds.high is None:
            # Folds that all agree add nothing. Otherwise they leave it open whether the control is above 0.
            return Measurement(by_user.value) if self.by_folds.difference_variance else by_user
        if by_user.low is None or by_user.high is None:
            return by_user
        return Measurement(by_user.value, min(by_user.low, by_folds.low), max(by_user.high, by_folds.high))


def needs_more_folds(estimate: Estimate) -> bool:
    """True if the folds give the interval its width, so that more users would not narrow it."""
    return isinstance(estimate, _FoldEstimate) or (isinstance(estimate, WiderEstimate) and estimate.needs_more_folds)


def as_over_folds(contrast: Contrast) -> Contrast:
    """Marks a contrast whose variances already are those over the folds, as a stored backtest's can be."""
    return _FoldContrast(**_fields(contrast))


class _FoldEstimate(Estimate):
    """An estimate whose standard error is that over the folds."""


class _FoldContrast(Contrast):
    def margin(self, tolerance: float = 0.0) -> Estimate:
        return _FoldEstimate(**_fields(super().margin(tolerance)))


def _values(found: Measured | Compared) -> list[float]:
    """Returns a value, or a difference and the control's value. The list is empty where the figure is undefined."""
    if isinstance(found, Measured):
        return [] if found.estimate.value is None else [found.estimate.value]
    difference, control = found.contrast.difference, found.contrast.control
    return [] if difference is None or control is None else [difference, control]


def _is_dominated(found: Measured | Compared) -> bool:
    return bool((found.estimate if isinstance(found, Measured) else found.contrast).dominant_share)


def _size(found: Measured | Compared) -> int:
    return found.pairs or found.requests or found.users


def _mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return math.fsum(value * weight for value, weight in zip(values, weights, strict=True))


def _scale_and_degrees(starts: tuple[float, ...], weights: Sequence[float]) -> tuple[float, float]:
    """Returns the factor from the folds' weighted mean square to the pooled variance, and Satterthwaite's degrees.

    For n folds of one size that do not overlap, these are 1 / (n - 1) and n - 1. A large fold weighs more in the pooled
    value, and so does its luck. Two windows share their luck as far as they share their time.
    """
    with_pooled, squares = [0.0] * len(starts), 0.0
    for i, j, overlap in _overlaps(starts):
        with_pooled[i] += weights[j] * overlap
        squares += weights[i] * weights[j] * overlap**2
    pooled = _mean(with_pooled, weights)
    squares += pooled**2 - 2 * _mean([each**2 for each in with_pooled], weights)
    return pooled / (1 - pooled), max((1 - pooled) ** 2 / squares, 1.0) if squares > 0 else 1.0


@lru_cache(maxsize=256)
def _overlaps(starts: tuple[float, ...]) -> list[tuple[int, int, float]]:
    """Returns the share of time that each two windows have in common, where they have any."""
    return [(i, j, 1 - abs(a - b)) for i, a in enumerate(starts) for j, b in enumerate(starts) if abs(a - b) < 1]


def _fields(found: Estimate | Contrast) -> dict[str, Any]:
    return {each.name: getattr(found, each.name) for each in fields(found)}


def _width(interval: Interval) -> float:
    low, high = interval
    return 0.0 if low is None or high is None else high - low
