"""CUPED: takes out of two arms' values what their users' earlier values explain."""

from typing import NamedTuple

from sparkrec.metrics.kinds import Formula
from sparkrec.stats.moments import Moments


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
