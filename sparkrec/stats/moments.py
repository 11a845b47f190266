"""The counts, means and covariances of per-user sums. Every estimate is arithmetic on this small value.

An exact mode would cost a shuffle, so the commonest score is worked out from a few totals.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

from sparkrec.engine import sql
from sparkrec.metrics.kinds import Formula
from sparkrec.stats.estimates import ROUNDING, Bounds, Estimate

# Among fewer users, one may well hold most of anything.
_USERS_TO_JUDGE_A_SHARE = 30
# Limits on one user's part of a denominator over all the others', times the cube root of the number of users. That is
# how the largest of heavy-tailed counts shrinks. tests/stats/test_dominance.py measures how often they are crossed.
_LIMIT_IN_ANY_LOG, _LIMIT_FOR_AN_OUTLIER = 15, 2
# An outlier's distance from the others' mean is this many times the root of all their squared deviations together.
_OUTLIER = 20

# Scores this close are the same: 0.1 + 0.2 and 0.3, or 1 and a perfect score that rounding has touched.
NUDGE = 1e-9
# Scores with more kurtosis than an exponential distribution's are a pile, from which a few users stand out.
_PILED = 9
POWERS = {"cubes": 3, "fourth_powers": 4}


class Denominator(NamedTuple):
    """A ratio's denominator over the `users` who have one: its `total`, its sum of `squares`, and the `largest`."""

    users: int
    total: float
    squares: float
    largest: float

    @property
    def dominant_share(self) -> float | None:
        """The largest user's share, if it is too large for so many users, as that of a bot or a shared guest id is.

        Such a user decides the ratio, and its interval does not show that. Among 1,000 users the limit is 60%, or
        17% where the other users are much alike.
        """
        others = self.total - self.largest
        if self.users < _USERS_TO_JUDGE_A_SHARE or others <= 0:
            return None
        scale, mean = self.users ** (1 / 3), others / (self.users - 1)
        deviations = math.sqrt(max(self.squares - self.largest**2 - others * mean, 0.0))
        is_outlier = self.largest - mean > _OUTLIER * deviations
        # This is about the largest user's part, but it also grows where several bots share the log.
        heaviest = math.sqrt(self.squares)
        is_dominant = scale * heaviest > _LIMIT_IN_ANY_LOG * (self.total - heaviest) or (
            is_outlier and scale * self.largest > _LIMIT_FOR_AN_OUTLIER * others
        )
        return self.largest / self.total if is_dominant else None


def ratio(numerator: str, denominator: str | None = None) -> Formula:
    """The formula for one sum over another. Without a denominator, it is the plain mean over users."""
    if denominator is None:
        return lambda means: getattr(means, numerator)
    return lambda means: getattr(means, numerator) / getattr(means, denominator)


@dataclass(frozen=True, slots=True)
class Moments:
    """The means and covariances of some per-user sums, by their names. Any function of the means gets its standard
    error from them by the delta method, which for a plain mean is the usual one.

    `covariances` has each pair of names once. `totals` has further figures over the same users, such as how many of
    them have a list. One that is undefined is left out. `denominators` has those sums that are checked for a dominant
    user.
    """

    users: int = 0
    means: Mapping[str, float] = field(default_factory=dict)
    covariances: Mapping[tuple[str, str], float] = field(default_factory=dict)
    totals: Mapping[str, float] = field(default_factory=dict)
    denominators: Mapping[str, Denominator] = field(default_factory=dict)

    def count(self, name: str) -> int:
        """One of the `totals` that is a whole number. Over no users it is 0."""
        return int(self.totals.get(name, 0))

    def sum(self, name: str) -> float:
        """One of the per-user sums, added up over the users."""
        return self.means[name] * self.users if self.users else 0.0

    def dominant_share(self, name: str | None = None) -> float | None:
        """One user's share of the denominator with this name, or of any, if that share is too large."""
        shares = (found.dominant_share for each, found in self.denominators.items() if name in (None, each))
        return max(filter(None, shares), default=None)

    def among(self, everyone: "Moments") -> "Moments":
        """The moments over `everyone`, of whom these users are a part.

        A sum that `everyone` lacks is 0 for the other users, so the query needs no rows for them.
        """
        share = self.users / everyone.users
        means = {name: mean * share for name, mean in self.means.items()} | dict(everyone.means)
        covariances = dict(everyone.covariances)
        for pair, within in self.covariances.items():
            if pair not in covariances:
                ours, other = reversed(pair) if pair[0] in everyone.means else pair
                between = self.users * self.means[ours] * (self.means[other] - means[other])
                covariances[pair] = ((self.users - 1) * within + between) / max(everyone.users - 1, 1)
        return Moments(everyone.users, means, covariances, self.totals, everyone.denominators)

    def joined(self, other: "Moments") -> "Moments":
        """The means and covariances over these users and the `other` ones together."""
        users = self.users + other.users
        if not self.users or not other.users:
            return self if self.users else other
        gaps = {name: other.means[name] - mean for name, mean in self.means.items()}
        means = {name: mean + gaps[name] * other.users / users for name, mean in self.means.items()}
        covariances = {}
        for (a, b), ours in self.covariances.items():
            within = (self.users - 1) * ours + (other.users - 1) * other.covariances[a, b]
            covariances[a, b] = (within + gaps[a] * gaps[b] * self.users * other.users / users) / (users - 1)
        return Moments(users, means, covariances)

    def value(self, formula: Formula) -> float | None:
        try:
            return float(formula(SimpleNamespace(**self.means))) if self.users else None
        except ZeroDivisionError:
            return None

    def gradient(self, formula: Formula) -> dict[str, float]:
        # An imaginary step gives the derivative to full precision, where a real one would lose half.
        step = 1e-100
        return {
            name: complex(formula(SimpleNamespace(**{**self.means, name: complex(mean, step)}))).imag / step
            for name, mean in self.means.items()
        }

    def covariance(self, first: Mapping[str, float], second: Mapping[str, float]) -> float:
        """The covariance of two weighted sums of the means. What is only rounding is 0."""
        total = size = 0.0
        for (a, b), covariance in self.covariances.items():
            weight = first.get(a, 0) * second.get(b, 0) + (a != b) * first.get(b, 0) * second.get(a, 0)
            total += weight * covariance
            size += abs(weight * covariance) + abs(weight * self.means[a] * self.means[b]) * ROUNDING
        return total / self.users if abs(total) > ROUNDING * size else 0.0

    def variance(self, gradient: Mapping[str, float]) -> float:
        """The variance of the means, added up with these weights."""
        return max(self.covariance(gradient, gradient), 0.0)

    def estimate(self, formula: Formula) -> Estimate:
        value = self.value(formula)
        if value is None or self.users < 2:
            return Estimate(value)
        if share := self.dominant_share():
            return Estimate(value, dominant_share=share)
        return Estimate(value, math.sqrt(self.variance(self.gradient(formula))), self.users - 1)

    def effective_users(self, weight: str | None) -> float:
        """How many users of equal weight the sample is worth, where each counts by `weight` (Kish's formula)."""
        if weight is None or self.users < 2 or not self.means[weight]:
            return self.users
        spread = self.covariances[weight, weight] * (self.users - 1) / self.users
        return self.users / (1 + spread / self.means[weight] ** 2)


def anchors(bounds: Bounds) -> dict[str, float]:
    """The scores that users pile up at, by the names of their counts: a bounded metric's ends, and 0."""
    low, high = bounds
    if not math.isfinite(high - low):
        return {}
    return {"at_low": low, "at_high": high} | ({"at_zero": 0.0} if low < 0 < high else {})


def pile_totals(score: str, bounds: Bounds) -> dict[str, str]:
    """The totals that `differing_users` reads: the users at each anchor, and the sums of the third and fourth powers.
    Spark's own `kurtosis` would slow a whole evaluation by a tenth."""
    counts = {name: f"count_if(abs({score} - {sql.number(at)}) < {NUDGE})" for name, at in anchors(bounds).items()}
    powers = {name: f"sum({' * '.join([f'double({score})'] * power)})" for name, power in POWERS.items()}
    return counts | powers if counts else {}


def differing_users(moments: Moments, score: str, bounds: Bounds) -> float:
    """For a bounded score. The commonest one is an anchor, or else one that all or nearly all the other users have,
    such as the 0.1 of precision@10 where nearly everyone hits their one item."""
    users, mean = moments.users, moments.means[score]
    piles = [(moments.count(name), at) for name, at in anchors(bounds).items()]
    others = users - sum(count for count, _ in piles)
    squares = (users - 1) * moments.covariances[score, score] + users * mean * mean
    sums = [users * mean, squares, *(moments.totals.get(name, 0.0) for name in POWERS)]
    in_pile = 0.0
    if others > 0:
        off_anchors = [total - sum(count * at**power for count, at in piles) for power, total in enumerate(sums, 1)]
        in_pile = others * _share_in_pile([total / others for total in off_anchors], 1e-11 * squares / others)
    return users - max(in_pile, *(count for count, _ in piles))


def _share_in_pile(powers: Sequence[float], rounding: float) -> float:
    """From the means of some scores' first four powers. A variance up to `rounding` is none."""
    mean, square, cube, fourth = powers
    variance = square - mean**2
    if variance <= rounding:
        return 1.0
    # Where a small share of the users stand out from a pile, the kurtosis is about 1 over that share.
    kurtosis = (fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4) / variance**2
    return 1 - 1 / kurtosis if kurtosis > _PILED else 0.0


class Adjustment(NamedTuple):
    """What is added to each arm's value, and the share of each one's variance that is left.

    Both values now lean on the mean earlier value of all users. `shared_variance` is what that adds to each, and it
    cancels in their difference.
    """

    shifts: tuple[float, float] = (0.0, 0.0)
    left: tuple[float, float] = (1.0, 1.0)
    shared_variance: float = 0.0


def cuped(variant: Moments, control: Moments, value: Formula, earlier: Formula) -> Adjustment:
    """There is none where an arm lacks either value, or where the earlier values do not vary."""
    both = variant.joined(control)
    ours, theirs, mean = (each.value(earlier) for each in (variant, control, both))
    if ours is None or theirs is None or mean is None or None in (variant.value(value), control.value(value)):
        return Adjustment()
    of_earlier = both.gradient(earlier)
    if not (variance := both.variance(of_earlier)):
        return Adjustment()
    theta = both.covariance(both.gradient(value), of_earlier) / variance

    def left(arm: Moments) -> float:
        whole = arm.variance(arm.gradient(value))
        return arm.variance(arm.gradient(lambda means: value(means) - theta * earlier(means))) / whole if whole else 1.0

    shifts = theta * (mean - ours), theta * (mean - theirs)
    return Adjustment(shifts, (left(variant), left(control)), theta**2 * variance)
