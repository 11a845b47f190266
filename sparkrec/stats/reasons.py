"""A gate's figures in plain words."""

import math

from sparkrec.metrics.kinds import Definition
from sparkrec.stats.contrasts import Contrast


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def against_bound(value: float, low: float | None, high: float | None, bound: float, *, is_floor: bool) -> str:
    """Such as "between 0.19 and 0.22; the rule needs at least 0.1"."""
    found = f"{value:.4g}" if low is None or high is None or low == high else f"between {low:.4g} and {high:.4g}"
    return f"{found}; the rule {'needs at least' if is_floor else 'allows at most'} {bound:.12g}"


def against_control(contrast: Contrast, metric: Definition, control: str, max_drop: float) -> str:
    """Such as "between 1.7% worse and 6.2% better than als; the rule allows 5% worse"."""
    gains, form = _gains(contrast, metric)
    words = [f"{abs(gain):{form}} {'worse' if gain < 0 else 'better'}" for gain in gains]
    found = f"between {words[0]} and {words[1]} than" if len(words) > 1 else f"{words[0]} than"
    allowed = f"allows {100 * max_drop:g}% worse" if max_drop > 0 else f"needs {-100 * max_drop:g}% better"
    return f"{found if any(gains) else 'the same as'} {control}; the rule {allowed if max_drop else 'allows no drop'}"


def not_ruled_out(contrast: Contrast, metric: Definition) -> str | None:
    """The largest drop within the interval, such as "23.5%". None if there is no interval, or it holds no drop."""
    gains, form = _gains(contrast, metric)
    return f"{-gains[0]:{form}}" if len(gains) > 1 and gains[0] < 0 else None


def may_have_lost_all(contrast: Contrast, metric: Definition) -> bool:
    """Whether the interval holds a total loss of the control's value."""
    lift, (low, high), control = contrast.lift(), contrast.margin().interval(), contrast.control or 0.0
    if lift.low is not None and lift.high is not None:
        low, high = lift.low * control, lift.high * control
    if low is None or high is None:
        return False
    return is_total_loss(control + low, control + high, control, metric, is_floor=not metric.lower_is_better)


def is_total_loss(low: float, high: float, wanted: float, metric: Definition, *, is_floor: bool) -> bool:
    """Whether the values reach 0. Where less is better: the metric's worst, or for lack of one, twice the wanted."""
    if is_floor:
        return low <= 0 < wanted
    return high >= metric.bounds[1] if math.isfinite(metric.bounds[1]) else high >= 2 * wanted > 0


def _gains(contrast: Contrast, metric: Definition) -> tuple[list[float], str]:
    """By how much the model is better, at the worse and the better end of the interval, and the format for that."""
    lift, difference = contrast.lift(), contrast.margin()
    ends = [end for end in difference.interval() if end is not None]
    if lift.low is not None and lift.high is not None and lift.low >= -1:
        changes, form = [lift.low, lift.high], ",.1%"
    elif lift.value is not None and not ends and lift.value >= -1:
        changes, form = [lift.value], ",.1%"
    else:
        # A control near 0 has no lift to speak of, nor has a value below 0, so the change is in the metric's units.
        changes, form = ends or [difference.value or 0.0], ".3g"
    return sorted(-change if metric.lower_is_better else change for change in changes), form
