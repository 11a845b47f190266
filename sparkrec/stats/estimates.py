"""An estimate of one value, with its interval and its p-value.

The usual interval is Student's: value +/- t x standard error. It is replaced in two cases.

Where few users differ from the commonest score, as in a segment without a hit, the sample's variance says little about
the true one. A growing share s of imagined users at one of the metric's bounds is then mixed into the sample. With r
the distance to that bound, n users and a squared standard error of v, the mixture's mean lies s r from the value and
has the variance (1 - s) (v + s r^2 / n). The interval ends where (s r)^2 is z^2 times that variance. On scores of 0
and 1, this is Wilson's interval. The same mixture serves for money, where a few users hold much of the total.

A running test is looked at again and again, so the critical value of a `ConfidenceSequence` takes the place of t or z.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sparkrec.stats.distribution import ALPHA, critical_t, critical_z, normal_p, two_sided_p

Bounds = tuple[float, float]
Interval = tuple[float, float] | tuple[None, None]

UNBOUNDED = (-math.inf, math.inf)
# A t interval is trusted once this many users differ from the commonest score.
ENOUGH_DIFFERING = 30
# Two ways of adding up the same score differ by less than this share.
ROUNDING = 1e-12

# This makes a confidence sequence tightest near the planned number of users.
_TUNING = -2 * math.log(ALPHA) + math.log(1 - 2 * math.log(ALPHA))


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value with its standard error, from which its interval and its p-value follow.

    Attributes:
        value: The figure itself. It is None where the figure is undefined.
        standard_error: It is None for a single user. Where it is 0, only `mixing` gives an interval.
        degrees: The degrees of freedom of t, which are usually the users less one.
        mixing: It is set where few users differ, and then gives the interval in place of t.
        running: It is set for a test that is still running.
        dominant_share: One user's share of a ratio's denominator, if that is too large for any interval to hold.
    """

    value: float | None = None
    standard_error: float | None = None
    degrees: float = 0
    mixing: "Mixing | None" = None
    running: "ConfidenceSequence | None" = None
    dominant_share: float | None = field(default=None, kw_only=True)

    def guarded(self, bounds: Bounds, differing: float, users: float) -> "Estimate":
        """Returns the estimate with the mixture's interval, if too few users differ from the commonest score."""
        if self.value is None or not is_sparse(differing, self.standard_error):
            return self
        return replace(self, mixing=mixing_for(bounds, users))

    def interval(self, low: float = -math.inf, high: float = math.inf, *, alpha: float = ALPHA) -> Interval:
        """Returns the 95% interval, clipped to `low` and `high`, outside which the true value cannot lie."""
        if self.value is None or self.standard_error is None or not (self.standard_error or self.mixing):
            return None, None
        if self.mixing:
            down = self._reach(max(self.value - self.mixing.low, 0.0), self.mixing.users, alpha)
            up = self._reach(max(self.mixing.high - self.value, 0.0), self.mixing.users, alpha)
        else:
            down = up = self.critical(alpha) * self.standard_error
        return max(self.value - down, low), min(self.value + up, high)

    def critical(self, alpha: float = ALPHA) -> float:
        """Returns how many standard errors the usual interval reaches to either side."""
        return self.running.critical(alpha) if self.running else critical_t(self.degrees, alpha)

    def p_against(self, truth: float) -> float | None:
        """Returns the two-sided p-value against `truth`. It is under 5% just where the interval leaves `truth` out."""
        if self.value is None or self.standard_error is None or not (self.standard_error or self.mixing):
            return None
        distance = abs(self.value - truth)
        if not self.mixing:
            t = distance / self.standard_error
            return self.running.p_value(t) if self.running else two_sided_p(t, self.degrees)
        if not distance:
            return 1.0
        variance = self.mixing.variance(self.value, self._sample_variance, truth)
        if not variance:
            return 0.0
        room = abs((self.mixing.high if truth > self.value else self.mixing.low) - self.value)
        p_of = self.running.p_value if self.running else normal_p
        return max(p_of(distance / math.sqrt(variance)), 1 - distance / room if self._is_lone(room) else 0.0)

    @property
    def p_value(self) -> float | None:
        """The two-sided p-value against a true value of 0."""
        return self.p_against(0.0)

    @property
    def t(self) -> float | None:
        return self.value / self.standard_error if self.value is not None and self.standard_error else None

    @property
    def variance(self) -> float:
        """The squared standard error, or 0 where there is none."""
        return (self.standard_error or 0.0) ** 2

    def widened_error(self, low: float = -math.inf) -> float | None:
        """Returns the standard error with which the usual interval would reach as far as this one's longer side."""
        error = widened_error(self.value, self.interval(low), self.degrees)
        return error and error * critical_t(self.degrees) / self.critical()

    @property
    def _sample_variance(self) -> float:
        """The squared standard error with n in place of n - 1, as a mixture has it."""
        return self.variance * self.degrees / (self.degrees + 1)

    def _reach(self, room: float, users: float, alpha: float) -> float:
        """Returns how far the mixture's interval goes towards a bound that is `room` away: s r in the formula above."""
        if not room:
            return 0.0
        z_squared = (self.running.critical(alpha) if self.running else critical_z(alpha)) ** 2
        observed, mixed = z_squared * self._sample_variance / room**2, z_squared / users
        share = (mixed - observed + math.sqrt((mixed - observed) ** 2 + 4 * (1 + mixed) * observed)) / (2 * (1 + mixed))
        return room * (max(share, 1 - alpha) if self._is_lone(room) else share)

    def _is_lone(self, room: float) -> bool:
        """True if all users but one are at the bound, which is when the standard error equals the room.

        A single hit is too far from normal: Wilson's interval would hold a rare truth only 83% of the time.
        Markov's inequality takes over there, which holds for any distribution.
        """
        return (self.standard_error or 0.0) >= 0.99 * room


class Mixing(NamedTuple):
    """What the mixture's interval needs: a score's bounds, and how many `users` of equal weight the sample is worth.

    One that `is_for_skew` has the largest users in place of bounds, and gives the interval however many users differ.
    """

    low: float
    high: float
    users: float
    is_for_skew: bool = False

    def variance(self, value: float, sample_variance: float, target: float) -> float:
        """Returns the mean's variance once users at a bound have been mixed in to move it from `value` to `target`."""
        room = (self.high if target > value else self.low) - value
        share = (target - value) / room if room else math.inf
        return (1 - share) * (sample_variance + share * room * room / self.users) if share < 1 else 0.0


def mixing_for(bounds: Bounds, users: float) -> Mixing | None:
    """Returns the `Mixing` for a bounded score, and None for an unbounded one, which has nothing to mix in."""
    return Mixing(*bounds, users) if math.isfinite(bounds[1] - bounds[0]) else None


class ConfidenceSequence(NamedTuple):
    """Critical values that hold at every look at a running test: Robbins's normal mixture.

    The test has `users` now and is `planned` for that many. With p = `_TUNING` x users / planned, the critical value is
    sqrt(2 (1 + 1 / p) ln(sqrt(1 + p) / alpha)).
    """

    users: float
    planned: int

    def critical(self, alpha: float = ALPHA) -> float:
        """Returns how many standard errors an interval reaches to either side."""
        return math.sqrt(2 * (1 + 1 / self._progress) * math.log(math.sqrt(1 + self._progress) / alpha))

    def p_value(self, z: float) -> float:
        """Returns the alpha at which `z` is the critical value."""
        progress = self._progress
        return min(1.0, math.sqrt(1 + progress) * math.exp(-z * z * progress / (2 * (1 + progress))))

    @property
    def _progress(self) -> float:
        return self.users / self.planned * _TUNING


def is_sparse(differing: float, variance: float | None) -> bool:
    """True if so few users differ from the commonest score that the sample's variance cannot be trusted."""
    return differing < ENOUGH_DIFFERING or not variance


def widened_error(value: float | None, interval: Sequence[float | None], degrees: float) -> float | None:
    """Returns the standard error with which a t interval would reach as far as this one does on its longer side.

    For a t interval, that is the usual standard error. Beside a widened interval, the usual one would claim too much.
    """
    low, high = interval
    if value is None or low is None or high is None or degrees <= 0:
        return None
    return max(value - low, high - value) / critical_t(degrees)


def are_equal(one: float | None, other: float | None) -> bool:
    """True if both values are there, and differ by no more than rounding."""
    return one is not None and other is not None and math.isclose(one, other, rel_tol=ROUNDING, abs_tol=ROUNDING)
