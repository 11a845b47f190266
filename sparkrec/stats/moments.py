"""The count, means and covariances of per-user sums, and the estimates that follow from them on the driver.

Every figure is a function f of the means m of some per-user sums, such as one mean or the ratio of two. By the delta
method its variance is g' C g / n, where g is the gradient of f at m, C holds the sums' covariances, and n counts the
users. For a plain mean, that is the usual s^2 / n.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple

from sparkrec.engine import sql
from sparkrec.metrics.kinds import Formula
from sparkrec.stats.estimates import ROUNDING, Bounds, Estimate, Mixing

# Among fewer users, one may well hold most of anything.
_USERS_TO_JUDGE_A_SHARE = 30
# Limits on one user's part of a denominator over all the others', times the cube root of the number of users. That is
# how the largest of heavy-tailed counts shrinks. tests/stats/test_dominance.py measures how often they are crossed.
_LIMIT_IN_ANY_LOG, _LIMIT_FOR_AN_OUTLIER = 15, 2
# An outlier's distance from the others' mean is this many times the root of all their squared deviations together.
_OUTLIER = 20

# Scores this close are the same: 0.1 + 0.2 and 0.3, or 1 and a perfect score that rounding has touched.
NUDGE = 1e-9
# With more kurtosis than an exponential distribution has, nearly all scores are one value and a few stand out.
_PEAKED = 9
POWERS = {"cubes": 3, "fourth_powers": 4}


@dataclass(frozen=True, slots=True)
class Moments:
    """The means and covariances of some per-user sums, by the sums' names.

    Attributes:
        users: How many users the sums are of.
        means: The mean of each sum.
        covariances: The sample covariance of each pair of sums, in one order only. A sum with itself has its variance.
        totals: Further figures over the same users, such as how many have a list. An undefined one is left out.
        denominators: The sums that are checked for a dominant user.
    """

    users: int = 0
    means: Mapping[str, float] = field(default_factory=dict)
    covariances: Mapping[tuple[str, str], float] = field(default_factory=dict)
    totals: Mapping[str, float] = field(default_factory=dict)
    denominators: Mapping[str, "Denominator"] = field(default_factory=dict)

    def count(self, name: str) -> int:
        """Returns one of the `totals` as a whole number. Over no users it is 0."""
        return int(self.totals.get(name, 0))

    def sum(self, name: str) -> float:
        """Returns one of the per-user sums, added up over the users."""
        return self.means[name] * self.users if self.users else 0.0

    def dominant_share(self, name: str | None = None) -> float | None:
        """Returns one user's share of the denominator with this name, or of any, if that share is too large."""
        shares = (found.dominant_share for each, found in self.denominators.items() if name in (None, each))
        return max(filter(None, shares), default=None)

    def among(self, everyone: "Moments") -> "Moments":
        """Returns the moments over `everyone`, of whom these users are a part.

        A sum that `everyone` lacks is 0 for the other users, so the query needs no rows for them.
        """
        share = self.users / everyone.users
        means = {name: mean * share for name, mean in self.means.items()} | dict(everyone.means)
        covariances = dict(everyone.covariances)
        for pair, within in self.covariances.items():
            if pair not in covariances:
                only_here, other = reversed(pair) if pair[0] in everyone.means else pair
                between = self.users * self.means[only_here] * (self.means[other] - means[other])
                covariances[pair] = ((self.users - 1) * within + between) / max(everyone.users - 1, 1)
        return Moments(everyone.users, means, covariances, self.totals, everyone.denominators)

    def joined(self, other: "Moments") -> "Moments":
        """Returns the means and covariances over these users and the `other` ones together."""
        users = self.users + other.users
        if not self.users or not other.users:
            return self if self.users else other
        gaps = {name: other.means[name] - mean for name, mean in self.means.items()}
        means = {name: mean + gaps[name] * other.users / users for name, mean in self.means.items()}
        covariances = {}
        for (a, b), covariance in self.covariances.items():
            within = (self.users - 1) * covariance + (other.users - 1) * other.covariances[a, b]
            covariances[a, b] = (within + gaps[a] * gaps[b] * self.users * other.users / users) / (users - 1)
        return Moments(users, means, covariances)

    def value(self, formula: Formula) -> float | None:
        """Returns the formula's value at the means, or None over no users or where it divides by 0."""
        try:
            return float(formula(SimpleNamespace(**self.means))) if self.users else None
        except ZeroDivisionError:
            return None

    def gradient(self, formula: Formula) -> dict[str, float]:
        """Returns the formula's derivative by each of the means."""
        # An imaginary step gives the derivative to full precision, where a real one would lose half.
        step = 1e-100
        return {
            name: complex(formula(SimpleNamespace(**{**self.means, name: complex(mean, step)}))).imag / step
            for name, mean in self.means.items()
        }

    def covariance(self, first: Mapping[str, float], second: Mapping[str, float]) -> float:
        """Returns first' C second / n, the covariance of two figures with these gradients. Mere rounding gives 0."""
        total = size = 0.0
        for (a, b), covariance in self.covariances.items():
            weight = first.get(a, 0) * second.get(b, 0) + (a != b) * first.get(b, 0) * second.get(a, 0)
            total += weight * covariance
            size += abs(weight * covariance) + abs(weight * self.means[a] * self.means[b]) * ROUNDING
        return total / self.users if abs(total) > ROUNDING * size else 0.0

    def variance(self, gradient: Mapping[str, float]) -> float:
        """Returns g' C g / n, the squared standard error of a figure with this gradient."""
        return max(self.covariance(gradient, gradient), 0.0)

    def estimate(self, formula: Formula) -> Estimate:
        """Returns the formula's value with its standard error, which it lacks for one user or a dominant one."""
        value = self.value(formula)
        if value is None or self.users < 2:
            return Estimate(value)
        if share := self.dominant_share():
            return Estimate(value, dominant_share=share)
        return Estimate(value, math.sqrt(self.variance(self.gradient(formula))), self.users - 1)

    def effective_users(self, weight: str | None) -> float:
        """Returns how many users of equal weight the sample is worth: Kish's (sum of w)^2 / (sum of w^2)."""
        if weight is None or self.users < 2 or not self.means[weight]:
            return self.users
        variance = self.covariances[weight, weight] * (self.users - 1) / self.users
        return self.users / (1 + variance / self.means[weight] ** 2)


def ratio(numerator: str, denominator: str | None = None) -> Formula:
    """Returns the formula for one sum over another. Without a denominator, it is the plain mean over users."""
    if denominator is None:
        return lambda means: getattr(means, numerator)
    return lambda means: getattr(means, numerator) / getattr(means, denominator)


class Denominator(NamedTuple):
    """A ratio's denominator over the `users` who have one: its `total`, its sum of `squares`, and the `largest`."""

    users: int
    total: float
    squares: float
    largest: float

    @property
    def dominant_share(self) -> float | None:
        """The largest user's share if it is too large for so many users, as a bot's or a shared guest id's is.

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


def common_scores(bounds: Bounds) -> dict[str, float]:
    """Returns the scores that many users tend to share, by the names of their counts: a metric's bounds, and 0."""
    low, high = bounds
    if not math.isfinite(high - low):
        return {}
    return {"at_low": low, "at_high": high} | ({"at_zero": 0.0} if low < 0 < high else {})


def mode_totals(score: str, bounds: Bounds) -> dict[str, str]:
    """Returns SQL for the totals that `differing_users` reads.

    They are the users at each of the `common_scores`, and the sums of the scores' third and fourth powers. Spark's
    `kurtosis` would slow a whole evaluation by a tenth, and an exact mode would cost a shuffle.
    """
    common = common_scores(bounds)
    counts = {name: f"count_if(abs({score} - {sql.number(at)}) < {NUDGE})" for name, at in common.items()}
    powers = {name: f"sum({' * '.join([f'double({score})'] * power)})" for name, power in POWERS.items()}
    return counts | powers if counts else {}


def differing_users(moments: Moments, score: str, bounds: Bounds) -> float:
    """Estimates how many users differ from the commonest value of a bounded score.

    That value is one of the `common_scores`, or else one that nearly all the other users have, such as the 0.1 of
    precision@10 where nearly everyone hits their one item.
    """
    users, mean = moments.users, moments.means[score]
    counted = [(moments.count(name), at) for name, at in common_scores(bounds).items()]
    others = users - sum(count for count, _ in counted)
    squares = (users - 1) * moments.covariances[score, score] + users * mean * mean
    sums = [users * mean, squares, *(moments.totals.get(name, 0.0) for name in POWERS)]
    at_mode = 0.0
    if others > 0:
        of_others = [total - sum(count * at**power for count, at in counted) for power, total in enumerate(sums, 1)]
        at_mode = others * _share_at_mode([total / others for total in of_others], 1e-11 * squares / others)
    return users - max(at_mode, *(count for count, _ in counted))


def extreme_totals(numerator: str, denominator: str | None) -> dict[str, str]:
    """Returns SQL for the totals that `largest_user` reads."""
    totals = {"least": f"min({numerator})", "most": f"max({numerator})"}
    return totals | ({"heaviest": f"max({denominator})"} if denominator else {})


def largest_user(moments: Moments, weight: str | None) -> tuple[float, float, float]:
    """Returns the least and the greatest sum that a user has, and the greatest weight, each over the mean weight."""
    mean = moments.means[weight] if weight else 1.0
    least, most, heaviest = (moments.totals.get(name, mean) / mean for name in ("least", "most", "heaviest"))
    return min(least, 0.0), max(most, 0.0), heaviest


def allowing_for_skew(estimate: Estimate, moments: Moments, weight: str | None) -> Estimate:
    """Returns the estimate with an interval that allows for big spenders whom the sample happens to lack.

    Money has no bound for the mixture of `estimates.py`, so the largest users stand in for one: upwards the user with
    the greatest sum, and downwards the user with the greatest weight, scoring nothing.
    """
    if estimate.value is None or not estimate.standard_error or estimate.mixing:
        return estimate
    value, (least, most, heaviest) = estimate.value, largest_user(moments, weight)
    low, high = value + least - max(value, 0) * heaviest, value + most - min(value, 0) * heaviest
    return replace(estimate, mixing=Mixing(low, high, moments.users, is_for_skew=True))


class Adjustment(NamedTuple):
    """What CUPED does to a treatment's value and to the control's, in that order.

    Attributes:
        shifts: What is added to each value.
        left: The share of each value's variance that is left.
        shared_variance: What both values gain by depending on the covariate's overall mean. It cancels in their
            difference.
    """

    shifts: tuple[float, float] = (0.0, 0.0)
    left: tuple[float, float] = (1.0, 1.0)
    shared_variance: float = 0.0


def cuped(treatment: Moments, control: Moments, value: Formula, covariate: Formula) -> Adjustment:
    """Adjusts each arm's value y by a covariate x from before the test: y - theta (x - the x of both arms together).

    Theta is cov(y, x) / var(x) over both arms. Nothing is adjusted where an arm lacks y or x, or where x does not vary.
    """
    both = treatment.joined(control)
    in_treatment, in_control, mean = (each.value(covariate) for each in (treatment, control, both))
    lacks_value = None in (treatment.value(value), control.value(value))
    if in_treatment is None or in_control is None or mean is None or lacks_value:
        return Adjustment()
    of_covariate = both.gradient(covariate)
    if not (variance := both.variance(of_covariate)):
        return Adjustment()
    theta = both.covariance(both.gradient(value), of_covariate) / variance

    def left(arm: Moments) -> float:
        whole = arm.variance(arm.gradient(value))
        adjusted = arm.variance(arm.gradient(lambda means: value(means) - theta * covariate(means)))
        return adjusted / whole if whole else 1.0

    shifts = theta * (mean - in_treatment), theta * (mean - in_control)
    return Adjustment(shifts, (left(treatment), left(control)), theta**2 * variance)


def _share_at_mode(powers: Sequence[float], rounding: float) -> float:
    """Estimates the share of scores that are one value, from the means of their first four powers.

    A variance up to `rounding` counts as none.
    """
    mean, square, cube, fourth = powers
    variance = square - mean**2
    if variance <= rounding:
        return 1.0
    # Where a small share of the users stand out from the rest, the kurtosis is about 1 over that share.
    kurtosis = (fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4) / variance**2
    return 1 - 1 / kurtosis if kurtosis > _PEAKED else 0.0
