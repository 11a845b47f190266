"""Judges the rules. A rule passes or fails only where its whole interval does."""

from collections.abc import Iterator, Sequence

from sparkrec.analysis.comparisons import Pair
from sparkrec.analysis.stats import Estimate
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, SKIPPED
from sparkrec.metrics.kinds import Definition
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, Record, distinct, having
from sparkrec.spec.columns import fold_name
from sparkrec.spec.rule import Rule
from sparkrec.spec.settings import Settings


def judge(settings: Settings, summary: Sequence[Record], pairs: Sequence[Pair]) -> list[Record]:
    """The rows of `gates`."""
    rows = {
        (row["rule"], row["segment"], row["segment_value"]): row
        for rule in settings.gate
        for model in settings.models_of(rule, distinct(summary, "model"))
        for row in _judge_model(rule, settings.metric(rule.metric), model, settings.control, summary, pairs)
    }
    return list(rows.values())


def _judge_model(
    rule: Rule, metric: Definition, model: str, control: str | None, summary: Sequence[Record], pairs: Sequence[Pair]
) -> Iterator[Record]:
    figures = having(summary, metric=rule.metric, k=rule.k)
    paired = {
        (pair.group["segment"], pair.group["segment_value"]): pair
        for pair in pairs
        if (pair.group["model"], pair.metric, pair.group["k"]) == (model, metric, rule.k)
    }
    is_floor = rule.at_least is not None or (rule.max_drop is not None and not metric.lower_is_better)
    share = (rule.max_drop or 0) * (1 if is_floor else -1)
    bound = next((limit for limit in (rule.at_least, rule.at_most) if limit is not None), 0.0)
    target = f"{bound:g}" if rule.max_drop is None else f"{1 - share:g} x {control}"
    text = f"{model}: {at_k(rule.metric, rule.k)} {'>=' if is_floor else '<='} {target}"
    about = {"rule": text, "model": model, "metric": rule.metric, "k": rule.k, "bound": bound}
    for segment in rule.segments:
        rows = [row for row in having(figures, model=model) if fold_name(row["segment"]) == fold_name(segment)]
        # A model without any figure must not pass for lack of one.
        rows = rows or [{"segment": segment, "segment_value": EVERYONE, "value": None, "users": 0}]
        for row in rows:
            value, low, high, users = row["value"], row.get("ci_low"), row.get("ci_high"), row["users"]
            if not metric.has_segments:
                if rule.max_drop is not None:
                    theirs = next((other["value"] for other in having(figures, model=control)), None)
                    value = None if value is None or theirs is None else value - theirs + share * abs(theirs)
                low = high = value
            elif rule.max_drop is not None:
                pair = paired.get((row["segment"], row["segment_value"]))
                margin, users = (pair.margin(share), pair.moments.users) if pair else (Estimate(), 0)
                value, (low, high) = margin.value, margin.interval()
            if row["segment"] != EVERYONE and users < rule.min_users:
                verdict, reason = SKIPPED, f"{users} users, fewer than {rule.min_users}"
            else:
                subject = "the value" if rule.max_drop is None else "the margin"
                verdict, reason = _verdict(subject, low, high, bound, is_floor)
            figures_judged = {"value": value, "ci_low": low, "ci_high": high, "users": users}
            place = {"segment": row["segment"], "segment_value": row["segment_value"]}
            yield about | place | figures_judged | {"verdict": verdict, "reason": reason}


def _verdict(subject: str, low: float | None, high: float | None, bound: float, is_floor: bool) -> tuple[str, str]:
    if low is None or high is None:
        return INCONCLUSIVE, f"too few users to give {subject} an interval"
    found = f"{subject} is {low:.4g}" if low == high else f"{subject} is {low:.4g} to {high:.4g}"
    if low >= bound if is_floor else high <= bound:
        return PASS, f"{found}, {'at least' if is_floor else 'at most'} {bound:g}"
    if high < bound if is_floor else low > bound:
        return FAIL, f"{found}, {'below' if is_floor else 'above'} {bound:g}"
    return INCONCLUSIVE, f"{found}, on both sides of {bound:g}"
