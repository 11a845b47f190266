"""What an amount of data can settle, and how much data a question needs. Both are for a power of 80%."""

import math
from statistics import NormalDist

from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.distribution import critical_z
from sparkrec.stats.estimates import Estimate, widened_error

POWER = 0.8

_Z_OF_POWER = NormalDist().inv_cdf(POWER)
# Past so many times the users at hand, an estimate of how many it would take is idle.
_OUT_OF_REACH = 2000


def users_to_settle(estimate: Estimate, bound: float, users: int, alpha: float) -> int | None:
    """With how many users the interval would leave out the bound, were the estimate true. Two digits, rounded up."""
    p_value = estimate.p_against(bound)
    z, wanted = critical_z(p_value) if p_value else 0.0, critical_z(alpha) + _Z_OF_POWER
    if z * z * _OUT_OF_REACH <= wanted**2:
        return None
    needed = max(users * (wanted / z) ** 2, users + 1)
    step = 10 ** max(len(str(int(needed))) - 2, 0)
    return int(math.ceil(needed / step) * step)


def smallest_max_drop(contrast: Contrast) -> float | None:
    """The margin within which an equally good model is proven to be: 2.8 standard errors, over the control's value."""
    difference = contrast.margin()
    # It is the interval that decides a verdict, also where it is wider than the usual standard error says.
    error = widened_error(difference.value, difference.interval(), difference.degrees)
    if not contrast.control or error is None:
        return None
    return (critical_z() + _Z_OF_POWER) * error / abs(contrast.control)
