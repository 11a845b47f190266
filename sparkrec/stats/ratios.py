"""A ratio of sums on each of two sides, with the user as the unit."""

import math
from dataclasses import dataclass, replace

from sparkrec.metrics.kinds import Formula
from sparkrec.stats.cuped import Adjustment, cuped
from sparkrec.stats.estimates import ENOUGH_DIFFERING, UNBOUNDED, Bounds, Estimate, Mixing
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.running import Running
from sparkrec.stats.two_sides import Spread, TwoSides

# A user's numerator and denominator from before they entered a test.
EARLIER_SUMS = ("earlier_y", "earlier_w")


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


def between_arms(variant: Side, control: Side, *, is_share: bool, running: Running | None, adjust: bool) -> TwoSides:
    """Each side's `moments` are over its arm's users. To `adjust` by CUPED, they need the `EARLIER_SUMS` too."""

    def estimate(side: Side) -> Estimate:
        # Where only a few users have a denominator, such as an order, they alone show how much the ratio varies.
        sample = side.moments.users if side.users >= ENOUGH_DIFFERING else side.users
        return replace(_estimate(side, sample, _bounds(side, variant, control, is_share)), running=running)

    plain = estimate(variant), estimate(control)
    found = cuped(variant.moments, control.moments, variant.formula, ratio(*EARLIER_SUMS)) if adjust else Adjustment()
    if any(side.mixing for side in plain):
        # A few buyers cannot show how much of the variance is gone, so the intervals move but keep their width.
        found = Adjustment(found.shifts)
    ours, theirs = (
        _adjusted(*each, found.shared_variance) for each in zip(plain, found.shifts, found.left, strict=True)
    )
    floor = _floor(variant, control) if min(ours.value or 0, theirs.value or 0) >= 0 else -math.inf
    return TwoSides.of_arms(ours, theirs, floor, found.shared_variance)


def against_half(side: Side, running: Running | None) -> TwoSides:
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
    if share := moments.dominant_share(f"{side.prefix}w"):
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
