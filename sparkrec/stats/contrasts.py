"""Compares a value with a control's: their difference, the margin that a gate judges, the lift, and the users that a
test needs.

A lift's interval holds every ratio for which the test of value - ratio x control finds nothing. So it leaves out 0
just where the difference's p-value is under 5%.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

from sparkrec.metrics.kinds import Formula
from sparkrec.stats.distribution import critical_t, critical_z, find_root
from sparkrec.stats.estimates import (
    ENOUGH_DIFFERING,
    ROUNDING,
    UNBOUNDED,
    Bounds,
    ConfidenceSequence,
    Estimate,
    Mixing,
    mixing_for,
)
from sparkrec.stats.moments import Moments

POWER = 0.8

_Z_OF_POWER = NormalDist().inv_cdf(POWER)
# Past so many times the users at hand, an estimate of how many it would take is idle.
_OUT_OF_REACH = 2000


class Measurement(NamedTuple):
    """A value with its 95% interval. Either may be missing."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    def times(self, factor: float) -> "Measurement":
        return Measurement(*(None if part is None else part * factor for part in self))


@dataclass(frozen=True, slots=True)
class Contrast:
    """A model's value less the control's, the control's value, and the (co)variances of those two estimates.

    `degrees` is 0 where there are too few users for a variance. `mixing` has the bounds of one score, and
    `differing` counts the users whose two scores differ. `floor` is the lowest value that the model can have.
    With a `dominant_share`, one user holds that much of a ratio's denominator, and there is no test.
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
    dominant_share: float | None = field(default=None, kw_only=True)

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
        if share := moments.dominant_share():
            return cls(gap, theirs, dominant_share=share)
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

    def lift(self) -> Measurement:
        """The difference as a share of the control. It needs a control above 0, and its interval one clearly so."""
        if self.difference is None or self.control is None or self.control <= 0:
            return Measurement()
        lift = self.difference / self.control
        if not self.degrees or not self._is_clearly_positive(self.control, self.control_variance):
            return Measurement(lift)
        lowest = -1.0 if self.floor >= 0 else -math.inf
        if self.mixing and self._is_sparse:
            return Measurement(lift, *self._by_mixing(self.mixing, lift, self.control, lowest))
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
            return Measurement(lift)
        return Measurement(lift, max(low, lowest), high)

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
        return last_accepted(excess, lift, -step, lowest), last_accepted(excess, lift, step, math.inf)


def _mixing_at(score: Mixing, lift: float) -> Mixing:
    """The bounds of model - (1 + lift) x control, from those of a score."""
    a, b = (1 + lift) * score.low, (1 + lift) * score.high
    return (
        Mixing(score.low - b, score.high - a, score.users)
        if a < b
        else Mixing(score.low - a, score.high - b, score.users)
    )


def last_accepted(excess: Callable[[float], float], start: float, step: float, limit: float) -> float:
    """The lift at which `excess` turns positive, going from `start` towards `limit` in growing steps."""
    while start != limit and math.isfinite(step):
        tried = max(start + step, limit) if step < 0 else min(start + step, limit)
        # Stopping at 0 on the way makes the interval agree with the test of the difference.
        tried = 0.0 if start * tried < 0 else tried
        if excess(tried) > 0:
            return find_root(excess, start, tried)
        start, step = tried, 2 * step
    return limit


def users_to_settle(estimate: Estimate, bound: float, users: int, alpha: float) -> int | None:
    """With how many users the interval would leave out the bound, were the estimate true. Two digits, rounded up."""
    if estimate.running:
        error = estimate.widened_error()
        z = abs((estimate.value or 0.0) - bound) / error if error else 0.0
    else:
        z = critical_z(p_value) if (p_value := estimate.p_against(bound)) else 0.0
    growth = ((critical_z(alpha) + _Z_OF_POWER) / z) ** 2 if z > 1e-9 else math.inf
    if estimate.running and growth < _OUT_OF_REACH:
        growth = _growth_while_running(estimate.running, z, alpha)
    if growth >= _OUT_OF_REACH:
        return None
    return rounded_up(max(users * growth, users + 1))


def rounded_up(needed: float) -> int:
    """To two digits."""
    step = 10 ** max(len(str(int(needed))) - 2, 0)
    return int(math.ceil(needed / step) * step)


def _growth_while_running(running: ConfidenceSequence, z: float, alpha: float) -> float:
    """A running test's bar moves with its users, so the factor on them is searched for."""

    def shortfall(growth: float) -> float:
        return (
            ConfidenceSequence(running.users * growth, running.planned).critical(alpha)
            + _Z_OF_POWER
            - z * math.sqrt(growth)
        )

    if shortfall(_OUT_OF_REACH) > 0:
        return math.inf
    return find_root(shortfall, 1.0, _OUT_OF_REACH) if shortfall(1.0) > 0 else 1.0


def smallest_max_drop(contrast: Contrast) -> float | None:
    """The margin within which an equally good model is proven to be: 2.8 standard errors, over the control's value."""
    difference = contrast.margin()
    # It is the interval that decides a verdict, also where it is wider than the usual standard error says.
    error = difference.widened_error()
    if not contrast.control or error is None:
        return None
    critical = difference.running.critical() if difference.running else critical_z()
    return (critical + _Z_OF_POWER) * error / abs(contrast.control)
