"""A gate's figures in plain words."""

import math

from sparkrec.config.rule import Rule
from sparkrec.digits import written
from sparkrec.metrics.kinds import Definition
from sparkrec.stats.contrasts import Contrast, smallest_max_drop
from sparkrec.stats.estimates import Estimate


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def against_bound(value: float, low: float | None, high: float | None, bound: float, *, is_floor: bool) -> str:
    """Such as "between 0.19 and 0.22; the rule needs at least 0.1"."""
    if low is None or high is None or low == high:
        found = _without_padding(written(value, apart_from=bound))
    else:
        found = f"between {' and '.join(written(end, (low, high), apart_from=bound) for end in (low, high))}"
    return f"{found}; the rule {'needs at least' if is_floor else 'allows at most'} {bound:.12g}"


def against_control(contrast: Contrast, metric: Definition, control: str, rule: Rule) -> str:
    """Such as "between 1.7% worse and 6.2% better than als; the rule allows 5% worse"."""
    margin, (bad, good) = rule.margin or 0, _directions(rule, metric)
    gains, is_share = _gains(contrast, is_floor=rule.is_floor(metric))
    words = [f"{_size(gain, gains, is_share, margin)} {bad if gain < 0 else good}" for gain in gains]
    found = f"between {words[0]} and {words[1]} than" if len(words) > 1 else f"{words[0]} than"
    allowed = f"allows {100 * margin:g}% {bad}" if margin > 0 else f"needs {-100 * margin:g}% {good}"
    allowed = allowed if margin else f"allows no {_change(rule)}"
    return f"{found if any(gains) else 'the same as'} {control}; the rule {allowed}"


def passed_unsure(found: Estimate | Contrast, metric: Definition, rule: Rule) -> str:
    """Says that the rule passes without proof, and how large a loss the interval still holds."""
    words = f"no {'loss' if rule.max_rise is None else 'such rise'} is proven, and the rule passes if unsure"
    gains, is_share = _gains(found, is_floor=rule.is_floor(metric)) if isinstance(found, Contrast) else ([], False)
    if len(gains) > 1 and gains[0] < 0:
        return f"{words}, but a {_change(rule)} of up to {_size(gains[0], gains, is_share)} is not ruled out"
    return words


def what_can_be_settled(contrast: Contrast, rule: Rule) -> str | None:
    share = smallest_max_drop(contrast)
    if share is None:
        return None
    if share >= 1:
        return f"with this much data, even an equally good model would not reliably pass any {rule.kind}"
    return f"with this much data, an equally good model would usually pass a {rule.kind} of {100 * share:.2g}% or more"


def dominated(share: float, metric: Definition) -> str:
    """Why a ratio earns no claim, and the remedy. It is stored, so it does not hold the id."""
    return (
        f"one id holds {share:.0%} of the {metric.denominator_noun}, as a bot or a shared guest id does, and so "
        "decides the figure; leave that id out with `where` (it was logged as a warning, and is not stored)"
    )


def may_have_lost_all(contrast: Contrast, metric: Definition, *, is_floor: bool) -> bool:
    """Whether the interval holds a total loss of the control's value."""
    lift, (low, high), control = contrast.lift(), contrast.margin().interval(), contrast.control or 0.0
    if lift.low is not None and lift.high is not None:
        low, high = lift.low * control, lift.high * control
    if low is None or high is None:
        return False
    return is_total_loss(control + low, control + high, control, metric, is_floor=is_floor)


def is_total_loss(low: float, high: float, wanted: float, metric: Definition, *, is_floor: bool) -> bool:
    """Whether the values reach 0. Where less is better: the metric's worst, or for lack of one, twice the wanted."""
    if is_floor:
        return low <= 0 < wanted
    return high >= metric.bounds[1] if math.isfinite(metric.bounds[1]) else high >= 2 * wanted > 0


def _directions(rule: Rule, metric: Definition) -> tuple[str, str]:
    """The words for a change against the rule, and for one in its favour."""
    if rule.max_rise is not None:
        return "higher", "lower"
    return ("worse", "better") if metric.has_direction else ("lower", "higher")


def _change(rule: Rule) -> str:
    return "drop" if rule.max_rise is None else "rise"


def _size(gain: float, gains: list[float], is_share: bool, margin: float = 0) -> str:
    """Rounding makes it neither 0 nor the rule's limit, whichever is nearer."""
    limit = min((0, -margin * is_share), key=lambda each: abs(each - gain))
    size = written(abs(gain), (gains[0], gains[-1]), is_share=is_share, apart_from=abs(limit))
    return size if gains[1:] else _without_padding(size)


def _without_padding(number: str) -> str:
    """A figure without an interval needs no zeros at its end."""
    return number.rstrip("0").rstrip(".") if "." in number else number


def _gains(contrast: Contrast, *, is_floor: bool) -> tuple[list[float], bool]:
    """The change in the rule's favour at both ends of the interval, the worse one first, and whether it is a share."""
    lift, difference = contrast.lift(), contrast.margin()
    ends = [end for end in difference.interval() if end is not None]
    if lift.low is not None and lift.high is not None and lift.low >= -1:
        changes, is_share = [lift.low, lift.high], True
    elif lift.value is not None and not ends and lift.value >= -1:
        changes, is_share = [lift.value], True
    else:
        # A control near 0 has no lift to speak of, nor has a value below 0, so the change is in the metric's units.
        changes, is_share = ends or [difference.value or 0.0], False
    return sorted(change if is_floor else -change for change in changes), is_share
