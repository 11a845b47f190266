"""A gate's figures in plain words."""

import math

from sparkrec.digits import written
from sparkrec.metrics.kinds import Definition
from sparkrec.stats.contrasts import Contrast


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def against_bound(value: float, low: float | None, high: float | None, bound: float, *, is_floor: bool) -> str:
    """Such as "between 0.19 and 0.22; the rule needs at least 0.1"."""
    if low is None or high is None or low == high:
        found = _without_padding(written(value, apart_from=bound))
    else:
        found = f"between {' and '.join(written(end, (low, high), apart_from=bound) for end in (low, high))}"
    return f"{found}; the rule {'needs at least' if is_floor else 'allows at most'} {bound:.12g}"


def against_control(contrast: Contrast, metric: Definition, control: str, max_drop: float) -> str:
    """Such as "between 1.7% worse and 6.2% better than als; the rule allows 5% worse"."""
    gains, is_share = _gains(contrast, metric)
    words = [f"{_size(gain, gains, is_share, max_drop)} {'worse' if gain < 0 else 'better'}" for gain in gains]
    found = f"between {words[0]} and {words[1]} than" if len(words) > 1 else f"{words[0]} than"
    allowed = f"allows {100 * max_drop:g}% worse" if max_drop > 0 else f"needs {-100 * max_drop:g}% better"
    return f"{found if any(gains) else 'the same as'} {control}; the rule {allowed if max_drop else 'allows no drop'}"


def not_ruled_out(contrast: Contrast, metric: Definition) -> str | None:
    """The largest drop within the interval, such as "23.5%". None if there is no interval, or it holds no drop."""
    gains, is_share = _gains(contrast, metric)
    return _size(gains[0], gains, is_share) if len(gains) > 1 and gains[0] < 0 else None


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


def _size(gain: float, gains: list[float], is_share: bool, max_drop: float = 0) -> str:
    """Rounding makes it neither 0 nor the rule's limit, whichever is nearer."""
    limit = min((0, -max_drop * is_share), key=lambda each: abs(each - gain))
    size = written(abs(gain), (gains[0], gains[-1]), is_share=is_share, apart_from=abs(limit))
    return size if gains[1:] else _without_padding(size)


def _without_padding(number: str) -> str:
    """A figure without an interval needs no zeros at its end."""
    return number.rstrip("0").rstrip(".") if "." in number else number


def _gains(contrast: Contrast, metric: Definition) -> tuple[list[float], bool]:
    """By how much the model is better, at the worse and the better end of the interval, and whether as a share."""
    lift, difference = contrast.lift(), contrast.margin()
    ends = [end for end in difference.interval() if end is not None]
    if lift.low is not None and lift.high is not None and lift.low >= -1:
        changes, is_share = [lift.low, lift.high], True
    elif lift.value is not None and not ends and lift.value >= -1:
        changes, is_share = [lift.value], True
    else:
        # A control near 0 has no lift to speak of, nor has a value below 0, so the change is in the metric's units.
        changes, is_share = ends or [difference.value or 0.0], False
    return sorted(-change if metric.lower_is_better else change for change in changes), is_share
