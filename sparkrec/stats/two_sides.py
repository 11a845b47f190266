"""A variant against a control where the two have different users, as the arms of an A/B test do."""

import math
from dataclasses import dataclass

from sparkrec.stats.contrasts import Contrast, Figure, last_accepted
from sparkrec.stats.distribution import ALPHA, critical_t, find_root, normal_p
from sparkrec.stats.estimates import ROUNDING, Estimate, Interval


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
    def standard_error(self) -> float | None:
        """Of the difference."""
        return self._contrast().margin().standard_error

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
            last_accepted(excess, plain.value, -0.5, lowest),
            last_accepted(excess, plain.value, 0.5, math.inf),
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
