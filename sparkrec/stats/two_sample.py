"""Compares a treatment with a control that has other users, as the arms of an A/B test do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sparkrec.metrics.kinds import Formula
from sparkrec.stats.contrasts import Contrast, Measurement, last_accepted
from sparkrec.stats.distribution import ALPHA, find_root, normal_p
from sparkrec.stats.estimates import (
    ENOUGH_DIFFERING,
    ROUNDING,
    UNBOUNDED,
    Bounds,
    ConfidenceSequence,
    Estimate,
    Interval,
    Mixing,
)
from sparkrec.stats.moments import Adjustment, Moments, cuped, ratio

# Arms are of unequal size from this ratio on. Below it, Welch's and the pooled variance are all but the same.
_UNEQUAL = 1.2

# A user's numerator and denominator from before they entered a test.
COVARIATES = ("earlier_y", "earlier_w")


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

    def lift(self) -> Measurement:
        difference, control = self.difference, self.control
        if difference is None or control is None or control <= 0:
            return Measurement()
        lift = difference / control
        start, end = self._margin_at(lift, difference, control).interval()
        of_control = (
            Estimate(0, math.sqrt(each.theirs), each.degrees, None, self.ours.running) for each in self.spreads
        )
        if start is None or end is None or any(control <= (each.interval()[1] or 0) for each in of_control):
            return Measurement(lift)

        def excess(tried: float) -> float:
            return _excess(self._margin_at(tried, difference, control).interval())

        step, lowest = (end - start) / control, -1.0 if self.floor >= 0 else -math.inf
        low, high = last_accepted(excess, lift, -step, lowest), last_accepted(excess, lift, step, math.inf)
        return Measurement(lift, low, high) if math.isfinite(high - low) else Measurement(lift)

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


def is_on_sql(prefix: str = "") -> str:
    return f"({prefix}y != 0 OR {prefix}w != 0)"


def side_totals(prefix: str = "") -> dict[str, str]:
    """What a `Side` needs beside the moments of its numerator `y` and its denominator `w`."""
    y, w = f"{prefix}y", f"{prefix}w"
    totals = {
        "users": f"count_if({is_on_sql(prefix)})",
        "zeros": f"count_if({w} != 0 AND {y} = 0)",
        "ones": f"count_if({w} != 0 AND {y} = {w})",
        "lowest": f"min(try_divide({y}, {w}))",
        "highest": f"max(try_divide({y}, {w}))",
    }
    return {prefix + name: total for name, total in totals.items()}


@dataclass(frozen=True)
class Side:
    """One side's ratio. The `moments` may be over further users, whose sums on this side are 0."""

    moments: Moments
    prefix: str = ""

    def total(self, name: str) -> float:
        """One of the `side_totals`."""
        return self.moments.totals.get(self.prefix + name, 0.0)

    @property
    def users(self) -> int:
        return int(self.total("users"))

    @property
    def formula(self) -> Formula:
        return ratio(f"{self.prefix}y", f"{self.prefix}w")

    @property
    def value(self) -> float | None:
        # A share of a revenue that returns have made negative means nothing.
        return self.moments.value(self.formula) if self.moments.means.get(f"{self.prefix}w", 0) > 0 else None

    @property
    def dominant_share(self) -> float | None:
        """One user's share of the denominator `w`, or else of the numerator's events `n`, if it is too large."""
        return self.moments.dominant_share(f"{self.prefix}w") or self.moments.dominant_share(f"{self.prefix}n")

    @property
    def is_yes_or_no(self) -> bool:
        return self.total("zeros") + self.total("ones") == self.users


def overlapping(variant: Side, control: Side, *, is_share: bool) -> TwoSides:
    """Of two sides with the same `moments`, on both of which a user may be."""
    sides, moments, floor = (variant, control), variant.moments, _floor(variant, control)
    ours, theirs = (_estimate(side, side.users, _bounds(side, variant, control, is_share)) for side in sides)
    if variant.users + control.users <= moments.users or not (ours.variance and theirs.variance):
        return TwoSides.of(ours, theirs, [Spread.welch(ours, theirs)], floor)
    a, b = (moments.gradient(side.formula) for side in sides)
    correlation = moments.covariance(a, b) / math.sqrt(moments.variance(a) * moments.variance(b))
    covariance = correlation * math.sqrt(ours.variance * theirs.variance)
    spread = Spread(ours.variance, theirs.variance, covariance, min(ours.degrees, theirs.degrees))
    return TwoSides.of(ours, theirs, [spread], floor)


def alone(side: Side, *, is_share: bool) -> TwoSides:
    """Of a side that is compared with nothing."""
    return overlapping(side, Side(side.moments, "no_"), is_share=is_share)


def between_arms(
    variant: Side, control: Side, *, is_share: bool, running: ConfidenceSequence | None, adjust: bool
) -> TwoSides:
    """Each side's `moments` are over its arm's users. To `adjust` by CUPED, they need the `COVARIATES` too."""

    def estimate(side: Side) -> Estimate:
        # Where only a few users have a denominator, such as an order, they alone show how much the ratio varies.
        sample = side.moments.users if side.users >= ENOUGH_DIFFERING else side.users
        return replace(_estimate(side, sample, _bounds(side, variant, control, is_share)), running=running)

    plain = estimate(variant), estimate(control)
    found = cuped(variant.moments, control.moments, variant.formula, ratio(*COVARIATES)) if adjust else Adjustment()
    if any(side.mixing for side in plain):
        # A few buyers cannot show how much of the variance is gone, so the intervals move but keep their width.
        found = Adjustment(found.shifts)
    ours, theirs = (
        _adjusted(*each, found.shared_variance) for each in zip(plain, found.shifts, found.left, strict=True)
    )
    floor = _floor(variant, control) if min(ours.value or 0, theirs.value or 0) >= 0 else -math.inf
    return TwoSides.of_arms(ours, theirs, floor, found.shared_variance)


def against_half(side: Side, running: ConfidenceSequence | None) -> TwoSides:
    """Of a share that is one half where there is no effect."""
    ours, half = replace(_estimate(side, side.users, (0.0, 1.0)), running=running), Estimate(0.5, 0.0)
    return TwoSides.of(ours, half, [Spread.welch(ours, half)], 0.0)


def _adjusted(plain: Estimate, shift: float, left: float, shared_variance: float) -> Estimate:
    if plain.value is None:
        return plain
    error = None if plain.standard_error is None else math.sqrt(left * plain.variance + shared_variance)
    mixing = plain.mixing and Mixing(plain.mixing.low + shift, plain.mixing.high + shift, plain.mixing.users)
    return replace(plain, value=plain.value + shift, standard_error=error, mixing=mixing)


def _floor(variant: Side, control: Side) -> float:
    """Returns can make a ratio negative; where no user's is, neither can chance."""
    is_negative = min(variant.total("lowest"), control.total("lowest"), variant.moments.means.get("y", 0)) < 0
    return -math.inf if is_negative else 0.0


def _estimate(side: Side, sample: int, bounds: Bounds) -> Estimate:
    """The variance takes the n - 1 of a `sample` of so many users, whoever else the moments are over."""
    value, moments = side.value, side.moments
    if value is None or side.users < 2:
        return Estimate(value)
    if share := side.dominant_share:
        return Estimate(value, dominant_share=share)
    own = sample / (sample - 1) * (moments.users - 1) / moments.users
    estimate = Estimate(value, math.sqrt(own * moments.variance(moments.gradient(side.formula))), sample - 1)
    differing = side.users - max(side.total("zeros"), side.total("ones"))
    return estimate.guarded(bounds, differing, moments.effective_users(f"{side.prefix}w"))


def _bounds(side: Side, variant: Side, control: Side, is_share: bool) -> Bounds:
    value = side.value or 0.0
    lowest = min(variant.total("lowest"), control.total("lowest"), value, 0.0)
    highest = max(variant.total("highest"), control.total("highest"), value)
    if is_share:
        return lowest, max(highest, 1.0)
    # Revenue has no bound, but where buyers are rare, t would still be too sure: the best buyer stands in for one.
    return (lowest, highest) if 2 * side.total("zeros") > side.users and highest > 0 else UNBOUNDED
