"""A value against a control's: their difference, the margin that a gate judges, and the lift.

A lift's interval holds every ratio for which the test of value - ratio x control finds nothing. So it leaves out 0
just where the difference's p-value is under 5%.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sparkrec.metrics.kinds import Formula
from sparkrec.stats.distribution import ALPHA, critical_t, critical_z, find_root, normal_p
from sparkrec.stats.estimates import (
    ENOUGH_DIFFERING,
    ROUNDING,
    UNBOUNDED,
    Bounds,
    Estimate,
    Interval,
    Mixing,
    Moments,
    mixing_for,
)


class Figure(NamedTuple):
    """A value with its 95% interval. Either may be missing."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def times(self, factor: float) -> "Figure":
        return Figure(*(None if part is None else part * factor for part in self))


@dataclass(frozen=True, slots=True)
class Contrast:
    """A model's value less the control's, the control's value, and the (co)variances of those two estimates.

    `degrees` is 0 where there are too few users for a variance. `mixing` has the bounds of one score, and
    `differing` counts the users whose two scores differ. `floor` is the lowest value that the model can have.
    """

    difference: float | None = None
    control: float | None = None
    difference_variance: float = 0.0
    control_variance: float = 0.0
    covariance: float = 0.0
    degrees: float = 0
    mixing: Mixing | None = None
    differing: float = math.inf
    floor: float = -math.inf

    @classmethod
    def paired(
        cls,
        moments: Moments,
        difference: Formula,
        control: Formula,
        *,
        differing: int,
        bounds: Bounds = UNBOUNDED,
        weight: str | None = None,
    ) -> "Contrast":
        """Of two values over the same users. `weight` names the denominator, where they are ratios of sums."""
        gap, theirs = moments.value(difference), moments.value(control)
        if gap is None or theirs is None or moments.users < 2:
            return cls(gap, theirs)
        of_gap, of_control = moments.gradient(difference), moments.gradient(control)
        spread = moments.variance(of_gap), moments.variance(of_control), moments.covariance(of_gap, of_control)
        mixing = mixing_for(bounds, moments.effective_users(weight))
        return cls(gap, theirs, *spread, moments.users - 1, mixing, differing, bounds[0])

    @property
    def value(self) -> float | None:
        """The model's own value."""
        return None if self.difference is None or self.control is None else self.control + self.difference

    def margin(self, share: float = 0.0) -> Estimate:
        """The difference, plus that share of the control's size. With 0.01, it is above 0 unless the model's
        value is more than 1% lower."""
        if self.difference is None or self.control is None:
            return Estimate()
        lift = share if self.control < 0 else -share
        value = self.difference - lift * self.control
        if not self.degrees:
            return Estimate(value)
        mixing = _mixing_at(self.mixing, lift) if self.mixing and self._is_sparse else None
        return Estimate(value, math.sqrt(self._variance_at(lift)), self.degrees, mixing)

    def lift(self) -> Figure:
        """The difference as a share of the control. It needs a control above 0, and its interval one clearly so."""
        if self.difference is None or self.control is None or self.control <= 0:
            return Figure()
        lift = self.difference / self.control
        if not self.degrees or not self._is_clearly_positive(self.control, self.control_variance):
            return Figure(lift)
        lowest = -1.0 if self.floor >= 0 else -math.inf
        if self.mixing and self._is_sparse:
            return Figure(lift, *self._by_mixing(self.mixing, lift, self.control, lowest))
        low, high = self._by_fieller(lift, self.control)
        has_variance = self._variance_at(lift) > 0
        if self.mixing and not (
            has_variance and self._is_clearly_positive(self.difference + self.control, self._variance_at(-1))
        ):
            # A model that hardly ever hits has hardly any variance, which t would take for certainty.
            wider = self._by_mixing(self.mixing, lift, self.control, lowest)
            low = min(low, wider[0]) if (wider[0] > 0) == (low > 0) else low
            high = max(high, wider[1]) if (wider[1] < 0) == (high < 0) else high
        elif not has_variance:
            return Figure(lift)
        return Figure(lift, max(low, lowest), high)

    @property
    def _is_sparse(self) -> bool:
        return self.differing < ENOUGH_DIFFERING or not self.difference_variance

    def _is_clearly_positive(self, value: float, variance: float) -> bool:
        return value > critical_t(self.degrees) * math.sqrt(variance)

    def _variance_at(self, lift: float) -> float:
        """The variance of difference - lift x control."""
        squares = self.difference_variance + lift * lift * self.control_variance
        variance = squares - 2 * lift * self.covariance
        return variance if variance > ROUNDING * squares else 0.0

    def _by_fieller(self, lift: float, control: float) -> tuple[float, float]:
        """The two lifts at which t is critical: the roots of a quadratic in the distance from `lift`."""
        t_squared = critical_t(self.degrees) ** 2
        a = control**2 - t_squared * self.control_variance
        b = t_squared * (lift * self.control_variance - self.covariance)
        root = math.sqrt(b * b + a * t_squared * self._variance_at(lift))
        return lift + (b - root) / a, lift + (b + root) / a

    def _by_mixing(self, mixing: Mixing, lift: float, control: float, lowest: float) -> tuple[float, float]:
        z_squared, shrink = critical_z() ** 2, self.degrees / (self.degrees + 1)

        def excess(tried: float) -> float:
            """From -1 to 1, and above 0 where the test rejects this lift."""
            value = (lift - tried) * control
            allowed = z_squared * _mixing_at(mixing, tried).variance(value, shrink * self._variance_at(tried), 0.0)
            return (value * value - allowed) / (value * value + allowed) if value else -1.0

        step = (math.sqrt(z_squared * self._variance_at(lift)) + z_squared / mixing.users) / control
        return _last_accepted(excess, lift, -step, lowest), _last_accepted(excess, lift, step, math.inf)


def _mixing_at(score: Mixing, lift: float) -> Mixing:
    """The bounds of model - (1 + lift) x control, from those of a score."""
    a, b = (1 + lift) * score.low, (1 + lift) * score.high
    return (
        Mixing(score.low - b, score.high - a, score.users)
        if a < b
        else Mixing(score.low - a, score.high - b, score.users)
    )


def _last_accepted(excess: Callable[[float], float], start: float, step: float, limit: float) -> float:
    """The lift at which `excess` turns positive, going from `start` towards `limit` in growing steps."""
    while start != limit and math.isfinite(step):
        tried = max(start + step, limit) if step < 0 else min(start + step, limit)
        # Stopping at 0 on the way makes the interval agree with the test of the difference.
        tried = 0.0 if start * tried < 0 else tried
        if excess(tried) > 0:
            return find_root(excess, start, tried)
        start, step = tried, 2 * step
    return limit


@dataclass(frozen=True)
class TwoSides:
    """A variant's value and a control's, over different users or partly the same ones.

    Where both have enough users who differ, this is the t-test with these `degrees`. Otherwise each side's own
    interval says how far it may be off in either direction, and the two are added in squares (Newcombe's method).
    """

    variant: Estimate
    control: Estimate
    degrees: float
    covariance: float = 0.0
    floor: float = -math.inf

    @classmethod
    def independent(cls, variant: Estimate, control: Estimate, floor: float = -math.inf) -> "TwoSides":
        """With no user on both sides, and so with Welch's degrees of freedom."""
        parts = [(side.standard_error**2, side.degrees) for side in (variant, control) if side.standard_error]
        degrees = sum(v for v, _ in parts) ** 2 / sum(v * v / d for v, d in parts) if parts else 1.0
        return cls(variant, control, degrees, floor=floor)

    def difference(self) -> Figure:
        plain = self._contrast().margin()
        return Figure(plain.value, *(self._recovered(0.0, ALPHA) if self._is_sparse else plain.interval()))

    @property
    def z(self) -> float | None:
        """The difference over its standard error."""
        return self._contrast().margin().t

    @property
    def p_value(self) -> float | None:
        plain = self._contrast().margin()
        if not self._is_sparse or plain.value is None:
            return plain.p_value

        def excess(z: float) -> float:
            return self._excess(0.0, normal_p(z))

        # A p-value under that of z = 8 is given as that one, about 1e-15.
        least, most = 1e-9, 8.0
        return 1.0 if excess(least) <= 0 else normal_p(most if excess(most) > 0 else find_root(excess, least, most))

    def lift(self) -> Figure:
        contrast = self._contrast()
        plain = contrast.lift()
        if not self._is_sparse or plain.value is None or contrast.control is None:
            return plain
        if contrast.control <= critical_t(self.control.degrees) * math.sqrt(contrast.control_variance):
            return Figure(plain.value)

        def excess(tried: float) -> float:
            return self._excess(tried, ALPHA)

        lowest = -1.0 if self.floor >= 0 else -math.inf
        low, high = (
            _last_accepted(excess, plain.value, -0.5, lowest),
            _last_accepted(excess, plain.value, 0.5, math.inf),
        )
        return Figure(plain.value, low, high) if math.isfinite(high - low) else Figure(plain.value)

    @property
    def _has_errors(self) -> bool:
        return self.variant.standard_error is not None and self.control.standard_error is not None

    @property
    def _is_sparse(self) -> bool:
        return self._has_errors and bool(self.variant.mixing or self.control.mixing)

    def _contrast(self) -> Contrast:
        if self.variant.value is None or self.control.value is None:
            return Contrast()
        ours, theirs = ((side.standard_error or 0.0) ** 2 for side in (self.variant, self.control))
        variance = ours + theirs - 2 * self.covariance
        return Contrast(
            self.variant.value - self.control.value,
            self.control.value,
            variance if variance > ROUNDING * (ours + theirs) else 0.0,
            theirs,
            self.covariance - theirs,
            self.degrees if self._has_errors else 0,
            floor=self.floor,
        )

    def _recovered(self, lift: float, alpha: float) -> Interval:
        """The interval of variant - (1 + lift) x control."""
        ours, our_down, our_up = _reaches(self.variant, 1.0, alpha)
        theirs, their_down, their_up = _reaches(self.control, -1 - lift, alpha)
        errors = (self.variant.standard_error or 0.0) * (self.control.standard_error or 0.0)
        # A correlation from a handful of users can be 1 by chance, and must not cancel the two sides' doubt.
        correlation = min(self.covariance / errors, 0.5) * math.copysign(1, 1 + lift) if errors else 0.0

        def together(a: float, b: float) -> float:
            return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0))

        return ours + theirs - together(our_down, their_down), ours + theirs + together(our_up, their_up)

    def _excess(self, lift: float, alpha: float) -> float:
        """From -1 to 1, and above 0 where the interval of variant - (1 + lift) x control leaves out 0."""
        low, high = self._recovered(lift, alpha)
        assert low is not None and high is not None
        return max(low, -high) / (abs(low) + abs(high)) if low and high else -1.0


def _reaches(side: Estimate, factor: float, alpha: float) -> tuple[float, float, float]:
    """A side's value times `factor`, and how far that product's interval goes down and up."""
    value = factor * (side.value or 0.0)
    low, high = sorted(value if end is None else factor * end for end in side.interval(alpha=alpha))
    return value, value - low, high - value
