"""Words the reason for a gate's verdict. Nothing here changes a verdict."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sparkrec.config.rule import Rule
from sparkrec.digits import written
from sparkrec.findings import verdict as codes
from sparkrec.metrics.kinds import Definition
from sparkrec.stats.contrasts import Contrast, smallest_max_drop
from sparkrec.stats.distribution import ALPHA
from sparkrec.stats.estimates import Estimate

if TYPE_CHECKING:
    from sparkrec.stats.gate import Decision, Evidence, Judge, Weighing


def reason(judge: "Judge", decision: "Decision", evidence: "Evidence", among: int) -> str:
    """Returns the `reason` of a row of `gates`: the figure, why it earns this verdict, and what would settle it."""
    if decision.weighing is None:
        return _why_not_weighed(judge, decision.code, evidence) or ""
    clauses = [*_what_was_found(judge, decision.weighing, evidence, among), *_what_follows(judge, decision, evidence)]
    return "; ".join(filter(None, clauses))


def counted(number: int, thing: str) -> str:
    """Returns a count with its noun, such as "1,200 users"."""
    return f"{number:,} {thing}{'s' * (number != 1)}"


def against_bound(value: float, low: float | None, high: float | None, bound: float, *, is_floor: bool) -> str:
    """Words a value against a fixed limit, as in "between 0.19 and 0.22; the rule needs at least 0.1"."""
    if low is None or high is None or low == high:
        found = _without_padding(written(value, apart_from=bound))
    else:
        found = f"between {' and '.join(written(end, (low, high), apart_from=bound) for end in (low, high))}"
    return f"{found}; the rule {'needs at least' if is_floor else 'allows at most'} {bound:.12g}"


def dominated(share: float, metric: Definition) -> str:
    """Says why a ratio earns no claim, and the remedy. The text is stored, so it does not hold the id."""
    return (
        f"one id holds {share:.0%} of the {metric.denominator_noun}, as a bot or a shared guest id does, and so "
        "decides the figure; leave that id out with `where` (it was logged as a warning, and is not stored)"
    )


def _why_not_weighed(judge: "Judge", code: str, evidence: "Evidence") -> str | None:
    found, model, unit = evidence.found, judge.model, judge.unit
    if code == codes.TOO_FEW_USERS:
        return _too_few(judge, evidence)
    if code == codes.NO_LISTS:
        due, served = evidence.service
        who = f"{f'only {served:,}' if served else 'none'} of the {counted(due, 'user')} here"
        return (
            f"{who} {'have' if served > 1 else 'has'} a list from {model}; if they are not all meant to have one, say "
            "who is with `population`"
        )
    if code == codes.UNRELIABLE:
        return dominated(found.dominant_share, judge.metric) if found.dominant_share else evidence.why_unreliable
    if found.value is not None:
        return f"{model} has no value to judge: the figure is 0 for every {unit}, as with {judge.against}"
    both = "" if judge.rule.margin is None else f" that can be compared with {judge.against}'s"
    where = f", since no {unit} with one has this {evidence.segment}" * judge.is_named(evidence)
    return f"{model} has no value{both}{where}"


def _too_few(judge: "Judge", evidence: "Evidence") -> str:
    return f"only {counted(evidence.users, judge.unit)}; the rule needs {judge.rule.min_users:,} (min_users)"


def _what_was_found(judge: "Judge", weighing: "Weighing", evidence: "Evidence", among: int) -> Iterator[str]:
    """Yields the figure against its limit, and why that leaves the verdict open, if it does."""
    found, metric = evidence.found, judge.metric
    if weighing.code == codes.TOO_FEW_USERS:
        yield _too_few(judge, evidence)
        return
    if isinstance(found, Contrast):
        words = _against_control(found, metric, str(judge.against), judge.rule)
    else:
        words = against_bound(found.value or 0.0, *judge.interval(found, ALPHA), judge.bound, is_floor=judge.is_floor)
    is_too_bad = weighing.verdict == codes.FAIL and judge.is_floor != metric.lower_is_better
    yield f"{metric.symptom}: {words}" if is_too_bad and metric.symptom else words
    if weighing.code == codes.NO_INTERVAL and evidence.users < 2:
        yield f"there is no interval for a single {judge.unit}"
    elif weighing.code == codes.NO_INTERVAL:
        yield f"all {judge.unit}s have the same value, so there is no interval"
    if weighing.misses_by_chance:
        yield f"among {among:,} segment values, chance could explain that"
    if weighing.needs_more_folds:
        yield "more cuts would help to settle it, and more users would not"
    elif weighing.code == codes.UNSURE and not weighing.needed:
        yield f"no realistic number of {judge.unit}s would settle it"


def _what_follows(judge: "Judge", decision: "Decision", evidence: "Evidence") -> Iterator[str | None]:
    """Yields what overruled the interval, or else what would settle an open verdict."""
    if decision.code == codes.TOO_PARTIAL:
        yield evidence.too_partial
    elif decision.code == codes.BIASED_LOG:
        yield f"but {decision.why_unsupported}"
    elif decision.code == codes.PASSED_UNSURE:
        yield _passed_unsure(evidence.found, judge.metric, judge.rule)
    elif decision.verdict == codes.INCONCLUSIVE:
        if decision.may_be_total_loss:
            yield "the figure misses the limit and even a total loss is not ruled out, so if_unsure cannot let it pass"
        if decision.is_hidden_by_skew:
            yield "only a few very large values or weights keep the loss from being proven, so if_unsure cannot pass it"
        if decision.needed:
            yield f"about {counted(decision.needed, judge.unit)} would settle it"
        if decision.code != codes.TOO_FEW_USERS and isinstance(evidence.found, Contrast):
            yield _what_can_be_settled(evidence.found, judge.rule)


def _against_control(contrast: Contrast, metric: Definition, control: str, rule: Rule) -> str:
    """Words a contrast, as in "between 1.7% worse and 6.2% better than als; the rule allows 5% worse"."""
    margin, (bad, good) = rule.margin or 0, _directions(rule, metric)
    gains, is_share = _gains(contrast, is_floor=rule.is_floor(metric))
    words = [f"{_size(gain, gains, is_share, margin)} {bad if gain < 0 else good}" for gain in gains]
    found = f"between {words[0]} and {words[1]} than" if len(words) > 1 else f"{words[0]} than"
    allowed = f"allows {100 * margin:g}% {bad}" if margin > 0 else f"needs {-100 * margin:g}% {good}"
    allowed = allowed if margin else f"allows no {_change(rule)}"
    return f"{found if any(gains) else 'the same as'} {control}; the rule {allowed}"


def _passed_unsure(found: Estimate | Contrast, metric: Definition, rule: Rule) -> str:
    """Says that the rule passes without proof, and how large a loss the interval still holds."""
    words = f"no {'loss' if rule.max_rise is None else 'such rise'} is proven, and the rule passes if unsure"
    gains, is_share = _gains(found, is_floor=rule.is_floor(metric)) if isinstance(found, Contrast) else ([], False)
    if len(gains) > 1 and gains[0] < 0:
        return f"{words}, but a {_change(rule)} of up to {_size(gains[0], gains, is_share)} is not ruled out"
    return words


def _what_can_be_settled(contrast: Contrast, rule: Rule) -> str | None:
    drop = smallest_max_drop(contrast)
    if drop is None:
        return None
    if drop >= 1:
        return f"with this much data, even an equally good model would not reliably pass any {rule.kind}"
    return f"with this much data, an equally good model would usually pass a {rule.kind} of {100 * drop:.2g}% or more"


def _directions(rule: Rule, metric: Definition) -> tuple[str, str]:
    """Returns the words for a change against the rule, and for one in its favour."""
    if rule.max_rise is not None:
        return "higher", "lower"
    return ("worse", "better") if metric.has_direction else ("lower", "higher")


def _change(rule: Rule) -> str:
    return "drop" if rule.max_rise is None else "rise"


def _size(gain: float, gains: list[float], is_share: bool, margin: float = 0) -> str:
    """Writes a change with enough digits that it reads neither as 0 nor as the rule's limit."""
    limit = min((0, -margin * is_share), key=lambda each: abs(each - gain))
    size = written(abs(gain), (gains[0], gains[-1]), is_share=is_share, apart_from=abs(limit))
    return size if gains[1:] else _without_padding(size)


def _without_padding(number: str) -> str:
    """A figure without an interval needs no zeros at its end."""
    return number.rstrip("0").rstrip(".") if "." in number else number


def _gains(contrast: Contrast, *, is_floor: bool) -> tuple[list[float], bool]:
    """Returns the change in the rule's favour at the interval's ends, the worse first, and whether it is a share."""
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
