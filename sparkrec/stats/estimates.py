"""An estimate of one value, with its interval and its test. The user is always the unit.

Where many users' scores differ, an interval is the usual t interval. Where few do, as in a segment without a hit,
the sample's variance says little about the true one. Then the sample is mixed with a growing share of users at the
metric's bound, until the mixture's mean is z of its own standard errors away. On 0/1 scores that is Wilson's interval.

They are those of a normal mixture (a confidence sequence), which is at its tightest near the planned number of users.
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

_TUNING = -2 * math.log(ALPHA) + math.log(1 - 2 * math.log(ALPHA))


def are_equal(one: float | None, other: float | None) -> bool:
    """Whether both values are there, and differ by no more than rounding."""
    return one is not None and other is not None and math.isclose(one, other, rel_tol=ROUNDING, abs_tol=ROUNDING)


class Mixing(NamedTuple):
    """The lowest and highest score that a user can have, and how many users of equal weight the sample is worth."""

    low: float
    high: float
    users: float

    def variance(self, value: float, sample_variance: float, target: float) -> float:
        """The variance of the mean, once enough users at a bound are mixed in to move it from `value` to `target`."""
        room = (self.high if target > value else self.low) - value
        share = (target - value) / room if room else math.inf
        return (1 - share) * (sample_variance + share * room * room / self.users) if share < 1 else 0.0


def mixing_for(bounds: Bounds, users: float) -> Mixing | None:
    """None for an unbounded score, which has nothing to mix in."""
    return Mixing(*bounds, users) if math.isfinite(bounds[1] - bounds[0]) else None


class ConfidenceSequence(NamedTuple):
    """A test that has so many `users` now, and is `planned` for so many."""

    users: float
    planned: int

    def critical(self, alpha: float = ALPHA) -> float:
        """How many standard errors an interval reaches to either side."""
        return math.sqrt(2 * (1 + 1 / self._progress) * math.log(math.sqrt(1 + self._progress) / alpha))

    def p_value(self, z: float) -> float:
        progress = self._progress
        return min(1.0, math.sqrt(1 + progress) * math.exp(-z * z * progress / (2 * (1 + progress))))

    @property
    def _progress(self) -> float:
        return self.users / self.planned * _TUNING


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value, and how far chance may have moved it.

    An undefined value has no `value`, and one from a single user no `standard_error`. With `mixing`, intervals and
    tests are the mixture's. Without it they are t's, and there are none where the users do not vary. Those of a
    `running` test are wider, so that they hold at every look. A ratio whose denominator is largely one user's has that
    user's `dominant_share`, and no standard error.
    """

    value: float | None = None
    standard_error: float | None = None
    degrees: float = 0
    mixing: Mixing | None = None
    running: ConfidenceSequence | None = None
    dominant_share: float | None = field(default=None, kw_only=True)

    def guarded(self, bounds: Bounds, differing: float, users: float) -> "Estimate":
        """With mixing, if too few users are `differing` from the commonest score for t to be trusted."""
        if self.value is None or (self.standard_error and differing >= ENOUGH_DIFFERING):
            return self
        return replace(self, mixing=mixing_for(bounds, users))

    def interval(self, low: float = -math.inf, high: float = math.inf, *, alpha: float = ALPHA) -> Interval:
        """The 95% interval. The true value cannot lie outside `low` and `high`, so clipping loses nothing."""
        if self.value is None or self.standard_error is None or not (self.standard_error or self.mixing):
            return None, None
        if self.mixing:
            down = self._reach(max(self.value - self.mixing.low, 0.0), self.mixing.users, alpha)
            up = self._reach(max(self.mixing.high - self.value, 0.0), self.mixing.users, alpha)
        else:
            down = up = self.critical(alpha) * self.standard_error
        return max(self.value - down, low), min(self.value + up, high)

    def critical(self, alpha: float = ALPHA) -> float:
        """How many standard errors the usual interval reaches to either side."""
        return self.running.critical(alpha) if self.running else critical_t(self.degrees, alpha)

    def p_against(self, truth: float) -> float | None:
        """The chance of a value this far from `truth`. It is under 5% just where the interval leaves `truth` out."""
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
        """The chance of a value this far from 0, were the true one 0."""
        return self.p_against(0.0)

    @property
    def t(self) -> float | None:
        return self.value / self.standard_error if self.value is not None and self.standard_error else None

    @property
    def variance(self) -> float:
        """The squared standard error; 0 without one."""
        return (self.standard_error or 0.0) ** 2

    def widened_error(self, low: float = -math.inf) -> float | None:
        """The standard error with which the usual interval would reach as far as this one does on its longer side."""
        error = widened_error(self.value, self.interval(low), self.degrees)
        return error and error * critical_t(self.degrees) / self.critical()

    @property
    def _sample_variance(self) -> float:
        """The squared standard error with n in place of n - 1, as a mixture has it."""
        return self.variance * self.degrees / (self.degrees + 1)

    def _reach(self, room: float, users: float, alpha: float) -> float:
        """How far the interval goes towards a bound that is `room` away: the root of a quadratic in the share."""
        if not room:
            return 0.0
        z_squared = (self.running.critical(alpha) if self.running else critical_z(alpha)) ** 2
        own, mixed = z_squared * self._sample_variance / room**2, z_squared / users
        share = (mixed - own + math.sqrt((mixed - own) ** 2 + 4 * (1 + mixed) * own)) / (2 * (1 + mixed))
        return room * (max(share, 1 - alpha) if self._is_lone(room) else share)

    def _is_lone(self, room: float) -> bool:
        """Whether all users but one are at the bound, which is when the standard error equals the room.

        A single hit is too far from normal: Wilson's interval would hold a rare truth only 83% of the time.
        Markov's inequality takes over there, which holds for any distribution.
        """
        return (self.standard_error or 0.0) >= 0.99 * room


def widened_error(value: float | None, interval: Sequence[float | None], degrees: float) -> float | None:
    """The standard error with which a t interval would reach as far as this one does on its longer side.

    For a t interval that is the usual one. Where an interval was widened, the usual one would claim too much.
    """
    low, high = interval
    if value is None or low is None or high is None or degrees <= 0:
        return None
    return max(value - low, high - value) / critical_t(degrees)
