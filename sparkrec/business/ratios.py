"""A ratio of sums on each of two sides, with the user as the unit."""

import math
from dataclasses import dataclass

from sparkrec.analysis.stats import Estimate, Moments
from sparkrec.metrics.kinds import Formula

# The numerator and the denominator on the variant's side, then on the control's.
SUMS = ("y", "w", "control_y", "control_w")


@dataclass(frozen=True)
class Ratios:
    """`moments` are over the users of either side, with zeros on a side that a user is not on."""

    moments: Moments
    users: int
    control_users: int

    def value(self) -> Estimate:
        return self._estimate(lambda s: s.y / s.w)

    def control_value(self) -> Estimate:
        return self._estimate(lambda s: s.control_y / s.control_w)

    def difference(self) -> Estimate:
        return self._estimate(lambda s: s.y / s.w - s.control_y / s.control_w, is_contrast=True)

    def lift(self) -> Estimate:
        return self._estimate(lambda s: (s.y / s.w) / (s.control_y / s.control_w) - 1, is_contrast=True)

    def _estimate(self, formula: Formula, *, is_contrast: bool = False) -> Estimate:
        value = self.moments.value(formula)
        sizes = [self.users, self.control_users] if is_contrast else [self.users]
        if value is None or min(sizes) < 2:
            return Estimate(value)
        gradient, everyone = self.moments.gradient(formula), self.moments.users
        # Each side's variance takes the n - 1 of its own users, not of both sides together.
        sides = [
            {name: gradient[name] * math.sqrt(n / (n - 1) * (everyone - 1) / everyone) for name in names}
            for n, names in zip(sizes, (SUMS[:2], SUMS[2:]), strict=False)
        ]
        variance = self.moments.variance({name: weight for side in sides for name, weight in side.items()})
        parts = [self.moments.variance(side) for side in sides]
        degrees = float(min(sizes) - 1)
        if is_contrast and sum(sizes) <= everyone and any(parts):
            # No user is on both sides: Welch's degrees of freedom.
            degrees = sum(parts) ** 2 / sum(part**2 / (n - 1) for part, n in zip(parts, sizes, strict=True))
        return Estimate(value, math.sqrt(variance), degrees)
