"""A variant against a control where the two have different users, as the arms of an A/B test do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sparkrec.stats.contrasts import Contrast, Figure, last_accepted
from sparkrec.stats.distribution import ALPHA, find_root, normal_p
from sparkrec.stats.estimates import ROUNDING, Estimate, Interval

# Arms are of unequal size from this ratio on. Below it, Welch's and the pooled variance are all but the same.
_UNEQUAL = 1.2


class Spread(NamedTuple):
    """One account of how far chance moves the two values: their variances, covariance and degrees of freedom."""

    ours: float
    theirs: float
    covariance: float
    degrees: float

    @classmethod
    def welch(cls, ours: Estimate, theirs: Estimate, shared: float = 0.0) -> "Spread":
        """With no user on both sides. `shared` is the part of both variances that they have in common."""
        parts = [(own, side.degrees) for side in (ours, theirs) if (own := side.variance - shared) > 0]
        degrees = sum(v for v, _ in parts) ** 2 / sum(v * v / d for v, d in parts) if parts else 1.0
        return cls(ours.variance, theirs.variance, shared, degrees)

    @classmethod
    def pooled(cls, ours: Estimate, theirs: Estimate, shared: float = 0.0) -> "Spread":
        """As if the users of both sides varied alike."""
        degrees = ours.degrees + theirs.degrees
        scale = (1 / (ours.degrees + 1) + 1 / (theirs.degrees + 1)) / degrees
        a, b = ((side.variance - shared) * side.degrees * (side.degrees + 1) * scale for side in (ours, theirs))
        return cls(a + shared, b + shared, shared, degrees)

    def error(self, factor: float) -> float:
        """The standard error of variant - factor x control."""
        squares = self.ours + factor * factor * self.theirs
        variance = squares - 2 * factor * self.covariance
        return math.sqrt(variance) if variance > ROUNDING * squares else 0.0


@dataclass(frozen=True)
class TwoSides(Contrast):
    """A variant's value and a control's, over different users or partly the same ones.

    Each of the `spreads` gives a t-test, and the widest interval counts. Without any there is no test. Where a side
    has few users who differ, each side's own interval says how far it may be off in either direction, and the two are
    added in squares (Newcombe's method) in place of the first spread.
    """

    ours: Estimate = field(default_factory=Estimate)
    theirs: Estimate = field(default_factory=Estimate)
    spreads: tuple[Spread, ...] = ()

    @classmethod
    def of(cls, ours: Estimate, theirs: Estimate, spreads: Sequence[Spread], floor: float = -math.inf) -> "TwoSides":
        gap = None if ours.value is None or theirs.value is None else ours.value - theirs.value
        tests = tuple(spreads) if _have_errors(ours, theirs) else ()
        share = ours.dominant_share or theirs.dominant_share
        return cls(gap, theirs.value, floor=floor, ours=ours, theirs=theirs, spreads=tests, dominant_share=share)

    @classmethod
    def of_arms(cls, ours: Estimate, theirs: Estimate, floor: float, shared: float = 0.0) -> "TwoSides":
        """A small arm often lacks the rare big spenders. Its mean and its variance are then both too low, and Welch's
        test sees a loss. The pooled variance guards against that, and Welch's against arms that really vary unalike."""
        if not _have_errors(ours, theirs):
            return cls.of(ours, theirs, (), floor)
        smaller, larger = sorted((ours.degrees + 1, theirs.degrees + 1))
        kinds = [Spread.welch, Spread.pooled] if larger >= _UNEQUAL * smaller else [Spread.welch]
        return cls.of(ours, theirs, [kind(ours, theirs, shared) for kind in kinds], floor)

    def margin(self, share: float = 0.0) -> Estimate:
        if self.difference is None or self.control is None:
            return Estimate()
        return self._margin_at(share if self.control < 0 else -share, self.difference, self.control)

    def lift(self) -> Figure:
        difference, control = self.difference, self.control
        if difference is None or control is None or control <= 0:
            return Figure()
        lift = difference / control
        start, end = self._margin_at(lift, difference, control).interval()
        of_control = (
            Estimate(0, math.sqrt(each.theirs), each.degrees, None, self.ours.running) for each in self.spreads
        )
        if start is None or end is None or any(control <= (each.interval()[1] or 0) for each in of_control):
            return Figure(lift)

        def excess(tried: float) -> float:
            return _excess(self._margin_at(tried, difference, control).interval())

        step, lowest = (end - start) / control, -1.0 if self.floor >= 0 else -math.inf
        low, high = last_accepted(excess, lift, -step, lowest), last_accepted(excess, lift, step, math.inf)
        return Figure(lift, low, high) if math.isfinite(high - low) else Figure(lift)

    def _margin_at(self, lift: float, difference: float, control: float) -> Estimate:
        """Variant - (1 + lift) x control."""
        value, running = difference - lift * control, self.ours.running
        tests = [Estimate(value, each.error(1 + lift), each.degrees, None, running) for each in self.spreads]
        if not tests:
            return Estimate(value)
        largest = max(tests, key=lambda test: test.variance)
        if self.ours.mixing or self.theirs.mixing:
            tests[0] = _Recovered(value, sides=self, factor=1 + lift)
        return _Widest(value, largest.standard_error, largest.degrees, None, running, tuple(tests))


@dataclass(frozen=True)
class _Widest(Estimate):
    """An estimate whose interval holds those of all the `tests`."""

    tests: tuple[Estimate, ...] = ()

    def interval(self, low: float = -math.inf, high: float = math.inf, *, alpha: float = ALPHA) -> Interval:
        ends = [end for test in self.tests for end in test.interval(low, high, alpha=alpha) if end is not None]
        return (min(ends), max(ends)) if ends else (None, None)

    def p_against(self, truth: float) -> float | None:
        return max((p for test in self.tests if (p := test.p_against(truth)) is not None), default=None)


@dataclass(frozen=True)
class _Recovered(Estimate):
    """Variant - factor x control, with an interval made from those of the two sides."""

    sides: TwoSides = field(default_factory=TwoSides)
    factor: float = 1.0

    def interval(self, low: float = -math.inf, high: float = math.inf, *, alpha: float = ALPHA) -> Interval:
        ours, theirs, value = self.sides.ours, self.sides.theirs, self.value or 0.0
        (our_down, our_up), (their_down, their_up) = _reaches(ours, 1.0, alpha), _reaches(theirs, -self.factor, alpha)
        errors = math.sqrt(ours.variance * theirs.variance)
        # A correlation from a handful of users can be 1 by chance, and must not cancel the two sides' doubt.
        correlation = min(self.sides.spreads[0].covariance / errors, 0.5) if errors else 0.0
        correlation *= math.copysign(1, self.factor)

        def together(a: float, b: float) -> float:
            return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0))

        return max(value - together(our_down, their_down), low), min(value + together(our_up, their_up), high)

    def p_against(self, truth: float) -> float | None:
        def excess(z: float) -> float:
            return _excess(self.interval(alpha=normal_p(z)), truth)

        # A p-value under that of z = 8 is given as that one, about 1e-15.
        least, most = 1e-9, 8.0
        return 1.0 if excess(least) <= 0 else normal_p(most if excess(most) > 0 else find_root(excess, least, most))


def _have_errors(ours: Estimate, theirs: Estimate) -> bool:
    return ours.standard_error is not None and theirs.standard_error is not None


def _excess(interval: Interval, truth: float = 0.0) -> float:
    """From -1 to 1, and above 0 where the interval leaves out the truth."""
    if interval[0] is None or interval[1] is None:
        return 1.0
    low, high = interval[0] - truth, interval[1] - truth
    return max(low, -high) / (abs(low) + abs(high)) if low or high else -1.0


def _reaches(side: Estimate, factor: float, alpha: float) -> tuple[float, float]:
    """How far the interval of a side's value times `factor` goes down and up."""
    value = factor * (side.value or 0.0)
    low, high = sorted(value if end is None else factor * end for end in side.interval(alpha=alpha))
    return value - low, high - value
