"""What an amount of data can settle, and how much data a question needs. Both are for a power of 80%."""

import math
from statistics import NormalDist

from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.distribution import critical_z, find_root
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.running import Running

POWER = 0.8

_Z_OF_POWER = NormalDist().inv_cdf(POWER)
# Past so many times the users at hand, an estimate of how many it would take is idle.
_OUT_OF_REACH = 2000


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


def _growth_while_running(running: Running, z: float, alpha: float) -> float:
    """A running test's bar moves with its users, so the factor on them is searched for."""

    def shortfall(growth: float) -> float:
        return Running(running.users * growth, running.planned).critical(alpha) + _Z_OF_POWER - z * math.sqrt(growth)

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
