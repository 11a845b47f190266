"""Compares a model's value with a control's: the difference, the lift, and the users that a test needs.

With d the difference and c the control's value, the lift is d / c. Its interval is Fieller's. A lift L is possible if a
t-test cannot tell d - L c from 0, so the interval holds every L for which

    (d - L c)^2 <= t^2 (var(d) - 2 L cov(d, c) + L^2 var(c)).

The two ends are the roots of that quadratic. L = 0 is the test of the difference, so the interval leaves out 0 just
where the p-value is under 5%. There is no interval unless c is clearly above 0. Where few users' two scores differ, the
Wilson-like test of `estimates.py` takes the place of the t-test, and the ends are searched for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import NamedTuple

from sparkrec.metrics.kinds import Formula
from sparkrec.stats.distribution import critical_t, critical_z, find_root
from sparkrec.stats.estimates import (
    ROUNDING,
    UNBOUNDED,
    Bounds,
    ConfidenceSequence,
    Estimate,
    Mixing,
    is_sparse,
    mixing_for,
)
from sparkrec.stats.moments import Moments, largest_user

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
    """A model's value beside the control's, with what is needed to test their difference and their ratio.

    Attributes:
        difference: The model's value less the control's, d.
        control: The control's value, c.
        difference_variance: The squared standard error of d.
        control_variance: The squared standard error of c.
        covariance: The covariance of the estimates d and c.
        degrees: The degrees of freedom of t. They are 0 where there are too few users for a variance.
        mixing: A score's bounds and the number of users, for the Wilson-like interval that `estimates.py` explains.
            That replaces the t interval where few users' two scores differ. It is None if no bounds are known.
        differing: How many users' two scores differ.
        floor: The lowest value that the model can have.
        dominant_share: One user's share of a ratio's denominator, if that is too large for any test to hold.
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
        """Compares two values over the same users. `weight` names the denominator, where they are ratios of sums."""
        d, c = moments.value(difference), moments.value(control)
        if d is None or c is None or moments.users < 2:
            return cls(d, c)
        if share := moments.dominant_share():
            return cls(d, c, dominant_share=share)
        of_d, of_c = moments.gradient(difference), moments.gradient(control)
        variances = moments.variance(of_d), moments.variance(of_c), moments.covariance(of_d, of_c)
        mixing = mixing_for(bounds, moments.effective_users(weight))
        return cls(d, c, *variances, moments.users - 1, mixing, differing, bounds[0])

    def allowing_for_skew(self, moments: Moments, weight: str | None) -> "Contrast":
        """Returns the contrast with intervals that allow for users like the one whose two sums differ most.

        That difference stands in for a score's bound. Where few users differ, their differences say too little, and the
        control's largest user does. `moments` has the `extreme_totals` of the differences, and `most_of_control`.
        """
        if not self.degrees or (self.mixing and self._is_sparse):
            return self
        least, most, _ = largest_user(moments, weight)
        of_control = moments.totals.get("most_of_control", 0.0) / (moments.means[weight] if weight else 1.0)
        if not (reach := max(-least, most, of_control * self._is_sparse)):
            return self
        return replace(self, mixing=Mixing(0.0, reach, moments.users, is_for_skew=True))

    @property
    def value(self) -> float | None:
        """The model's value, c + d."""
        return None if self.difference is None or self.control is None else self.control + self.difference

    def margin(self, tolerance: float = 0.0) -> Estimate:
        """Estimates d + tolerance x |c|, which a gate holds against 0. By default, it is the difference itself.

        With a tolerance of 0.01, it is above 0 unless the model's value is more than 1% lower than the control's.
        """
        if self.difference is None or self.control is None:
            return Estimate()
        lift = tolerance if self.control < 0 else -tolerance
        value = self.difference - lift * self.control
        if not self.degrees:
            return Estimate(value)
        mixing = _mixing_at(self.mixing, lift) if self.mixing and self._is_sparse else None
        return Estimate(value, math.sqrt(self._variance_at(lift)), self.degrees, mixing)

    def lift(self) -> Measurement:
        """Returns d / c with its interval. The lift needs a control above 0, and the interval one clearly so."""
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
        return bool(self.mixing and self.mixing.is_for_skew) or is_sparse(self.differing, self.difference_variance)

    def _is_clearly_positive(self, value: float, variance: float) -> bool:
        return value > critical_t(self.degrees) * math.sqrt(variance)

    def _variance_at(self, lift: float) -> float:
        """Returns the variance of d - lift x c."""
        squares = self.difference_variance + lift * lift * self.control_variance
        variance = squares - 2 * lift * self.covariance
        return variance if variance > ROUNDING * squares else 0.0

    def _by_fieller(self, lift: float, control: float) -> tuple[float, float]:
        """Solves Fieller's quadratic, written in the distance from the measured `lift`."""
        t_squared = critical_t(self.degrees) ** 2
        a = control**2 - t_squared * self.control_variance
        b = t_squared * (lift * self.control_variance - self.covariance)
        root = math.sqrt(b * b + a * t_squared * self._variance_at(lift))
        return lift + (b - root) / a, lift + (b + root) / a

    def _by_mixing(self, mixing: Mixing, lift: float, control: float, lowest: float) -> tuple[float, float]:
        """Searches to either side of the measured `lift` for the first one that the mixture's test rejects."""
        z_squared, shrink = critical_z() ** 2, self.degrees / (self.degrees + 1)

        def excess(tried: float) -> float:
            """Returns a number from -1 to 1, which is above 0 where the test rejects this lift."""
            value = (lift - tried) * control
            allowed = z_squared * _mixing_at(mixing, tried).variance(value, shrink * self._variance_at(tried), 0.0)
            return (value * value - allowed) / (value * value + allowed) if value else -1.0

        step = (math.sqrt(z_squared * self._variance_at(lift)) + z_squared / mixing.users) / control
        return last_accepted(excess, lift, -step, lowest), last_accepted(excess, lift, step, math.inf)


def users_to_settle(estimate: Estimate, bound: float, users: int, alpha: float) -> int | None:
    """Returns how many users give a test 80% power to leave out the bound, were the estimate true.

    With the estimate z standard errors from the bound, they are users x ((critical z + 0.84) / z)^2. The answer is
    None where it is out of reach.
    """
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
    """Rounds a number of users up to two significant digits."""
    step = 10 ** max(len(str(int(needed))) - 2, 0)
    return int(math.ceil(needed / step) * step)


def smallest_max_drop(contrast: Contrast) -> float | None:
    """Returns the smallest `max_drop` that an equally good model passes 80% of the time: 2.8 standard errors / |c|."""
    difference = contrast.margin()
    # It is the interval that decides a verdict, also where it is wider than the usual standard error says.
    error = difference.widened_error()
    if not contrast.control or error is None:
        return None
    critical = difference.running.critical() if difference.running else critical_z()
    return (critical + _Z_OF_POWER) * error / abs(contrast.control)


def last_accepted(excess: Callable[[float], float], start: float, step: float, limit: float) -> float:
    """Finds the lift at which `excess` turns positive, going from `start` towards `limit` in growing steps."""
    while start != limit and math.isfinite(step):
        tried = max(start + step, limit) if step < 0 else min(start + step, limit)
        # Stopping at 0 on the way makes the interval agree with the test of the difference.
        tried = 0.0 if start * tried < 0 else tried
        if excess(tried) > 0:
            return find_root(excess, start, tried)
        start, step = tried, 2 * step
    return limit


def _mixing_at(score: Mixing, lift: float) -> Mixing:
    """Returns the bounds of model - (1 + lift) x control, from those of a score."""
    a, b = (1 + lift) * score.low, (1 + lift) * score.high
    return score._replace(low=score.low - max(a, b), high=score.high - min(a, b))


def _growth_while_running(running: ConfidenceSequence, z: float, alpha: float) -> float:
    """Searches for the factor on a running test's users, since its critical value moves with them."""

    def shortfall(growth: float) -> float:
        return (
            ConfidenceSequence(running.users * growth, running.planned).critical(alpha)
            + _Z_OF_POWER
            - z * math.sqrt(growth)
        )

    if shortfall(_OUT_OF_REACH) > 0:
        return math.inf
    return find_root(shortfall, 1.0, _OUT_OF_REACH) if shortfall(1.0) > 0 else 1.0
