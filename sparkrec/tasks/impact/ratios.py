"""A ratio of sums on each of two sides, with the user as the unit."""

import math
from dataclasses import dataclass
from functools import cached_property

from sparkrec.stats.contrasts import Figure
from sparkrec.stats.estimates import UNBOUNDED, Bounds, Estimate, widened_error
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.two_sides import TwoSides

# The numerator and the denominator on the variant's side, then on the control's.
SUMS = ("y", "w", "control_y", "control_w")


@dataclass(frozen=True)
class Side:
    """How many users are on a side, how many of them have a ratio of 0 and of 1, and their extreme ratios."""

    users: int
    zeros: int
    ones: int
    lowest: float
    highest: float


@dataclass(frozen=True)
class Ratios:
    """`moments` are over the users of either side, with zeros on a side that a user is not on."""

    moments: Moments
    variant: Side
    control: Side
    is_share: bool

    def value(self) -> Figure:
        estimate = self.sides.variant
        return Figure(estimate.value, *estimate.interval(self._floor))

    def standard_error(self) -> float | None:
        value, *interval = self.value()
        return widened_error(value, interval, self.variant.users - 1)

    @cached_property
    def sides(self) -> TwoSides:
        ours, our_weights = self._estimate(self.variant, "y", "w")
        theirs, their_weights = self._estimate(self.control, "control_y", "control_w")
        if self.variant.users + self.control.users <= self.moments.users:
            return TwoSides.independent(ours, theirs, self._floor)
        covariance = self.moments.covariance(our_weights, their_weights) if our_weights and their_weights else 0.0
        return TwoSides(ours, theirs, min(ours.degrees, theirs.degrees), covariance, self._floor)

    @property
    def _floor(self) -> float:
        """Returns can make a ratio negative; where no user's is, neither can chance."""
        is_negative = min(self.variant.lowest, self.control.lowest, self.moments.means["y"]) < 0
        return -math.inf if is_negative else 0.0

    def _estimate(self, side: Side, numerator: str, weight: str) -> tuple[Estimate, dict[str, float]]:
        """Also returns the weights on the means that give the estimate's variance."""
        formula = ratio(numerator, weight)
        # A share of a revenue that returns have made negative means nothing.
        value = self.moments.value(formula) if self.moments.means[weight] > 0 else None
        if value is None or side.users < 2:
            return Estimate(value), {}
        # A side's variance takes the n - 1 of its own users, not of both sides together.
        own = math.sqrt(side.users / (side.users - 1) * (self.moments.users - 1) / self.moments.users)
        weights = {name: own * slope for name, slope in self.moments.gradient(formula).items()}
        estimate = Estimate(value, math.sqrt(self.moments.variance(weights)), side.users - 1)
        differing = side.users - max(side.zeros, side.ones)
        return estimate.guarded(self._bounds(side, value), differing, self.moments.effective_users(weight)), weights

    def _bounds(self, side: Side, value: float) -> Bounds:
        lowest = min(self.variant.lowest, self.control.lowest, value, 0.0)
        highest = max(self.variant.highest, self.control.highest, value)
        if self.is_share:
            return lowest, max(highest, 1.0)
        # Revenue has no bound, but where buyers are rare, t would still be too sure: the best buyer stands in for one.
        return (lowest, highest) if 2 * side.zeros > side.users and highest > 0 else UNBOUNDED
