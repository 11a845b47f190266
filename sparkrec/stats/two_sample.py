"""Compares a treatment with a control that has other users, as the arms of an A/B test do.

Each arm's value is a ratio of two sums over its users, sum(y) / sum(w). For revenue per user, y is a user's revenue and
w is 1. The interval of a lift comes about in four steps, which start at `between_arms`:

1. `_estimate` gives each arm's value a standard error, by the delta method on the moments of y and w.
2. `cuped` shifts the values and shrinks the errors, if there are covariates from before the test.
3. `TwoSample._margin_at` tests treatment - (1 + lift) x control against 0, by Welch's t-test.
4. `TwoSample.lift` searches for the lowest and the highest lift that this test accepts, as Fieller's method does.

Three cases widen the test: arms of unequal size (`of_arms`), few users who click or buy (`_Newcombe`), and a test that
is still running (`ConfidenceSequence`).
"""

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
COVARIATES = ("covariate_y", "covariate_w")


def is_on_sql(prefix: str = "") -> str:
    """Returns SQL for whether a user has a numerator or a denominator on this side."""
    return f"({prefix}y != 0 OR {prefix}w != 0)"


def side_totals(prefix: str = "") -> dict[str, str]:
    """Returns the aggregates that a `Side` needs beside the moments of its numerator `y` and its denominator `w`."""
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
    """One side of a comparison, such as an arm. Its `moments` may include users whose sums on this side are 0."""

    moments: Moments
    prefix: str = ""

    def total(self, name: str) -> float:
        """Returns one of the `side_totals`."""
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


def between_arms(
    treatment: Side, control: Side, *, is_share: bool, running: ConfidenceSequence | None, adjust: bool
) -> "TwoSample":
    """Compares two arms of an A/B test. To `adjust` by CUPED, their moments need the `COVARIATES` too."""

    def estimate(side: Side) -> Estimate:
        # Where only a few users have a denominator, such as an order, they alone show how much the ratio varies.
        n_users = side.moments.users if side.users >= ENOUGH_DIFFERING else side.users
        return replace(_estimate(side, n_users, _bounds(side, treatment, control, is_share)), running=running)

    plain = estimate(treatment), estimate(control)
    found = cuped(treatment.moments, control.moments, treatment.formula, ratio(*COVARIATES)) if adjust else Adjustment()
    if any(side.mixing for side in plain):
        # A few buyers cannot show how much of the variance is gone, so the intervals move but keep their width.
        found = Adjustment(found.shifts)
    of_treatment, of_control = (
        _adjusted(*each, found.shared_variance) for each in zip(plain, found.shifts, found.left, strict=True)
    )
    floor = _floor(treatment, control) if min(of_treatment.value or 0, of_control.value or 0) >= 0 else -math.inf
    return TwoSample.of_arms(of_treatment, of_control, floor, found.shared_variance)


def overlapping(treatment: Side, control: Side, *, is_share: bool) -> "TwoSample":
    """Compares two sides that may have users in common, such as two placements. Both must have the same `moments`."""
    sides, moments, floor = (treatment, control), treatment.moments, _floor(treatment, control)
    of_treatment, of_control = (
        _estimate(side, side.users, _bounds(side, treatment, control, is_share)) for side in sides
    )
    if treatment.users + control.users <= moments.users or not (of_treatment.variance and of_control.variance):
        return TwoSample.of(of_treatment, of_control, [Variances.welch(of_treatment, of_control)], floor)
    a, b = (moments.gradient(side.formula) for side in sides)
    correlation = moments.covariance(a, b) / math.sqrt(moments.variance(a) * moments.variance(b))
    covariance = correlation * math.sqrt(of_treatment.variance * of_control.variance)
    variances = Variances(
        of_treatment.variance, of_control.variance, covariance, min(of_treatment.degrees, of_control.degrees)
    )
    return TwoSample.of(of_treatment, of_control, [variances], floor)


def alone(side: Side, *, is_share: bool) -> "TwoSample":
    """Estimates the value of a side that is compared with nothing."""
    return overlapping(side, Side(side.moments, "no_"), is_share=is_share)


def against_half(side: Side, running: ConfidenceSequence | None) -> "TwoSample":
    """Compares a share with one half, which is its value in an interleaving of two equal rankers."""
    share, half = replace(_estimate(side, side.users, (0.0, 1.0)), running=running), Estimate(0.5, 0.0)
    return TwoSample.of(share, half, [Variances.welch(share, half)], 0.0)


def _adjusted(plain: Estimate, shift: float, left: float, shared_variance: float) -> Estimate:
    if plain.value is None:
        return plain
    error = None if plain.standard_error is None else math.sqrt(left * plain.variance + shared_variance)
    mixing = plain.mixing and Mixing(plain.mixing.low + shift, plain.mixing.high + shift, plain.mixing.users)
    return replace(plain, value=plain.value + shift, standard_error=error, mixing=mixing)


def _floor(treatment: Side, control: Side) -> float:
    """Returns the lowest value that an interval may reach: 0, unless refunds have made a user's value negative."""
    is_negative = min(treatment.total("lowest"), control.total("lowest"), treatment.moments.means.get("y", 0)) < 0
    return -math.inf if is_negative else 0.0


def _estimate(side: Side, n_users: int, bounds: Bounds) -> Estimate:
    """Estimates a side's ratio by the delta method. Its variance has `n_users` - 1 degrees of freedom."""
    value, moments = side.value, side.moments
    if value is None or side.users < 2:
        return Estimate(value)
    if share := side.dominant_share:
        return Estimate(value, dominant_share=share)
    correction = n_users / (n_users - 1) * (moments.users - 1) / moments.users
    estimate = Estimate(value, math.sqrt(correction * moments.variance(moments.gradient(side.formula))), n_users - 1)
    differing = side.users - max(side.total("zeros"), side.total("ones"))
    return estimate.guarded(bounds, differing, moments.effective_users(f"{side.prefix}w"))


def _bounds(side: Side, treatment: Side, control: Side, is_share: bool) -> Bounds:
    """Returns the lowest and the highest value that a user may have, for the interval where few users differ."""
    value = side.value or 0.0
    lowest = min(treatment.total("lowest"), control.total("lowest"), value, 0.0)
    highest = max(treatment.total("highest"), control.total("highest"), value)
    if is_share:
        return lowest, max(highest, 1.0)
    # Revenue has no bound, but where buyers are rare, t would still be too sure: the best buyer stands in for one.
    return (lowest, highest) if 2 * side.total("zeros") > side.users and highest > 0 else UNBOUNDED


class Variances(NamedTuple):
    """The variances of the two values, their covariance, and the degrees of freedom of a t-test on them."""

    treatment: float
    control: float
    covariance: float
    degrees: float

    @classmethod
    def welch(cls, treatment: Estimate, control: Estimate, shared: float = 0.0) -> "Variances":
        """Keeps the sides' variances apart. `shared` is the part of both variances that CUPED's adjustment adds."""
        parts = [(rest, side.degrees) for side in (treatment, control) if (rest := side.variance - shared) > 0]
        degrees = sum(v for v, _ in parts) ** 2 / sum(v * v / d for v, d in parts) if parts else 1.0
        return cls(treatment.variance, control.variance, shared, degrees)

    @classmethod
    def pooled(cls, treatment: Estimate, control: Estimate, shared: float = 0.0) -> "Variances":
        """Takes one variance for both sides, as if their users varied alike."""
        degrees = treatment.degrees + control.degrees
        scale = (1 / (treatment.degrees + 1) + 1 / (control.degrees + 1)) / degrees
        a, b = ((side.variance - shared) * side.degrees * (side.degrees + 1) * scale for side in (treatment, control))
        return cls(a + shared, b + shared, shared, degrees)

    def error(self, factor: float) -> float:
        """Returns the standard error of treatment - factor x control."""
        squares = self.treatment + factor * factor * self.control
        variance = squares - 2 * factor * self.covariance
        return math.sqrt(variance) if variance > ROUNDING * squares else 0.0


@dataclass(frozen=True)
class TwoSample(Contrast):
    """A treatment's value and a control's, over different users or partly the same ones.

    Each of the `variances` gives a t-test, and the widest interval counts. Without any there is no test. Where a side
    has few users who differ, each side's own interval says how far it may be off in either direction, and the two are
    added in squares (Newcombe's method) in place of the first t-test.
    """

    treatment_estimate: Estimate = field(default_factory=Estimate)
    control_estimate: Estimate = field(default_factory=Estimate)
    variances: tuple[Variances, ...] = ()

    @classmethod
    def of(
        cls, treatment: Estimate, control: Estimate, variances: Sequence[Variances], floor: float = -math.inf
    ) -> "TwoSample":
        gap = None if treatment.value is None or control.value is None else treatment.value - control.value
        tests = tuple(variances) if _have_errors(treatment, control) else ()
        share = treatment.dominant_share or control.dominant_share
        return cls(
            gap,
            control.value,
            floor=floor,
            treatment_estimate=treatment,
            control_estimate=control,
            variances=tests,
            dominant_share=share,
        )

    @classmethod
    def of_arms(cls, treatment: Estimate, control: Estimate, floor: float, shared: float = 0.0) -> "TwoSample":
        """Compares two arms by Welch's test, and also by the pooled test where their sizes are unequal.

        A small arm often lacks the rare big spenders. Its mean and its variance are then both too low, and Welch's
        test sees a loss. The pooled variance guards against that, and Welch's against arms that really vary unalike.
        """
        if not _have_errors(treatment, control):
            return cls.of(treatment, control, (), floor)
        smaller, larger = sorted((treatment.degrees + 1, control.degrees + 1))
        kinds = [Variances.welch, Variances.pooled] if larger >= _UNEQUAL * smaller else [Variances.welch]
        return cls.of(treatment, control, [kind(treatment, control, shared) for kind in kinds], floor)

    def margin(self, tolerance: float = 0.0) -> Estimate:
        if self.difference is None or self.control is None:
            return Estimate()
        return self._margin_at(tolerance if self.control < 0 else -tolerance, self.difference, self.control)

    def lift(self) -> Measurement:
        """Returns treatment / control - 1, with an interval of all the lifts that `_margin_at` does not reject.

        There is no interval unless the control is clearly above 0.
        """
        difference, control = self.difference, self.control
        if difference is None or control is None or control <= 0:
            return Measurement()
        lift = difference / control
        start, end = self._margin_at(lift, difference, control).interval()
        of_control = (
            Estimate(0, math.sqrt(each.control), each.degrees, None, self.treatment_estimate.running)
            for each in self.variances
        )
        if start is None or end is None or any(control <= (each.interval()[1] or 0) for each in of_control):
            return Measurement(lift)

        def excess(tried: float) -> float:
            return _excess(self._margin_at(tried, difference, control).interval())

        step, lowest = (end - start) / control, -1.0 if self.floor >= 0 else -math.inf
        low, high = last_accepted(excess, lift, -step, lowest), last_accepted(excess, lift, step, math.inf)
        return Measurement(lift, low, high) if math.isfinite(high - low) else Measurement(lift)

    def _margin_at(self, lift: float, difference: float, control: float) -> Estimate:
        """Estimates treatment - (1 + lift) x control, which is 0 if this is the true lift."""
        value, running = difference - lift * control, self.treatment_estimate.running
        tests = [Estimate(value, each.error(1 + lift), each.degrees, None, running) for each in self.variances]
        if not tests:
            return Estimate(value)
        largest = max(tests, key=lambda test: test.variance)
        if self.treatment_estimate.mixing or self.control_estimate.mixing:
            tests[0] = _Newcombe(value, sides=self, factor=1 + lift)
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
class _Newcombe(Estimate):
    """An estimate of treatment - factor x control, whose interval is made of the two sides' own intervals."""

    sides: TwoSample = field(default_factory=TwoSample)
    factor: float = 1.0

    def interval(self, low: float = -math.inf, high: float = math.inf, *, alpha: float = ALPHA) -> Interval:
        treatment, control, value = self.sides.treatment_estimate, self.sides.control_estimate, self.value or 0.0
        (a_down, a_up), (b_down, b_up) = _reaches(treatment, 1.0, alpha), _reaches(control, -self.factor, alpha)
        errors = math.sqrt(treatment.variance * control.variance)
        # A correlation from a handful of users can be 1 by chance, and must not cancel the two sides' errors.
        correlation = min(self.sides.variances[0].covariance / errors, 0.5) if errors else 0.0
        correlation *= math.copysign(1, self.factor)

        def together(a: float, b: float) -> float:
            return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0))

        return max(value - together(a_down, b_down), low), min(value + together(a_up, b_up), high)

    def p_against(self, truth: float) -> float | None:
        def excess(z: float) -> float:
            return _excess(self.interval(alpha=normal_p(z)), truth)

        # A p-value under that of z = 8 is given as that one, about 1e-15.
        least, most = 1e-9, 8.0
        return 1.0 if excess(least) <= 0 else normal_p(most if excess(most) > 0 else find_root(excess, least, most))


def _have_errors(treatment: Estimate, control: Estimate) -> bool:
    return treatment.standard_error is not None and control.standard_error is not None


def _excess(interval: Interval, truth: float = 0.0) -> float:
    """Returns a number from -1 to 1, which is above 0 where the interval leaves out the truth."""
    if interval[0] is None or interval[1] is None:
        return 1.0
    low, high = interval[0] - truth, interval[1] - truth
    return max(low, -high) / (abs(low) + abs(high)) if low or high else -1.0


def _reaches(side: Estimate, factor: float, alpha: float) -> tuple[float, float]:
    """Returns how far the interval of a side's value times `factor` goes down and up."""
    value = factor * (side.value or 0.0)
    low, high = sorted(value if end is None else factor * end for end in side.interval(alpha=alpha))
    return value - low, high - value
