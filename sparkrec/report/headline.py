"""What a reader must know first: which model was judged, whether it may ship, and what speaks against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, GATES, SUMMARY, ComparisonRow, SummaryRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, is_passed_unsure, is_unjudged, overall_verdict
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.report.figures import (
    SIGNIFICANT,
    change_range,
    difference_of,
    figure,
    in_words,
    interval_of,
    lift_of,
    percent,
    value_of,
)
from sparkrec.report.interpretation import (
    BETTER,
    SMALL_SEGMENT,
    UNTESTABLE,
    WORSE,
    are_alike,
    comparison_of,
    control_scores,
    outcome,
    ranked,
    segment_name,
    why_not_met,
    worst_segments,
)
from sparkrec.report.parts import sample_size, share_without_list, task_reports, who_has_a_list
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted

_MOST_JUDGED, _MOST_CANDIDATES, _MOST_RULES, _MOST_LOSSES = 3, 2, 2, 4
# A clear loss is named from this size on, and that of a metric without an interval from the larger.
_SMALLEST_LOSS, _LARGE_LOSS = 0.02, 0.2
# A model with lists for fewer than this share of the users is named.
_MOST_USERS = 0.95

_VERDICTS = {
    PASS: "{} passes the gate, so by the job's rules it may ship.",
    FAIL: "{} fails the gate, so it may not ship.",
    INCONCLUSIVE: "The gate is inconclusive for {}, so it may not ship yet.",
}


@dataclass(frozen=True)
class Headline:
    """The first lines of a report.

    Attributes:
        verdict: What the gate says, if there is a gate.
        standing: How the judged models stand.
        concerns: What speaks against them.
        reason: Why the gate stops a model. It comes straight after the verdict.
        kind: What kind of run this is, unless it is a plain evaluation.
    """

    verdict: str
    standing: str
    concerns: Sequence[str] = ()
    reason: str = ""
    kind: str = ""

    @property
    def sentences(self) -> str:
        return " ".join(self.paragraphs)

    @property
    def paragraphs(self) -> list[str]:
        """A reason stands apart from the standing, which may be about another figure."""
        found = [f"{self.verdict} {self.reason}", self.standing] if self.reason else [f"{self.verdict} {self.standing}"]
        return [paragraph.strip() for paragraph in found if paragraph.strip()]

    def as_section(self) -> Section:
        concerns = ["To be aware of:", *(f"- {concern}" for concern in self.concerns)] if self.concerns else []
        return Section(self.kind, notes=[*self.paragraphs, *concerns])


def headline(findings: Findings) -> Headline:
    reports, first = task_reports(findings), _of_models(findings)
    verdicts = [*(report.verdict(findings) for report in reports if report.verdict), first.verdict]
    concerns = [concern for report in reports if report.concerns for concern in report.concerns(findings)]
    reasons = _reasons(findings)
    return Headline(
        " ".join(filter(None, [_unanswered(findings), *verdicts])),
        first.standing,
        [concern for concern in dict.fromkeys([*first.concerns, *concerns]) if concern not in reasons],
        " ".join(reasons),
        " ".join(report.kind(findings) for report in reports if report.kind),
    )


def _reasons(findings: Findings) -> list[str]:
    """The weightiest rule against each model or arm that the gate stops."""
    judged = dict.fromkeys(
        [*(_most_urgent_first(findings) if findings.rows(SUMMARY) else []), *distinct(findings.rows(GATES), "model")]
    )
    verdicts = {model: overall_verdict(findings.rows(GATES, model=model)) for model in judged}
    stopped = [model for verdict in (FAIL, INCONCLUSIVE) for model in judged if verdicts[model] == verdict]
    return [next(rules_not_met(findings, model)) for model in stopped[:_MOST_JUDGED]]


def _of_models(findings: Findings) -> Headline:
    reports = task_reports(findings)
    openings = [report.opening(findings) for report in reports if report.opening]
    if not findings.rows(SUMMARY):
        return Headline("", " ".join(filter(None, openings)))
    own_standing = next((report.standing for report in reports if report.standing), None)
    models = _most_urgent_first(findings)
    shown = models[: _MOST_JUDGED if findings.verdict else _MOST_CANDIDATES]
    verdict = " ".join(
        _VERDICTS[found].format(_called(findings, model, is_first=found != INCONCLUSIVE))
        for model in shown
        if (found := overall_verdict(findings.rows(GATES, model=model)))
    )
    if findings.verdict and not findings.rows(GATES):
        verdict = f"The gate's verdict was {findings.verdict}. Its rows have since been deleted."
    concerns = [concern for model in shown for concern in rules_not_met(findings, model)]
    caveat = " ".join(filter(None, (report.caveat(findings) for report in reports if report.caveat)))
    as_it = len(shown) == 1 and overall_verdict(findings.rows(GATES)) == PASS

    def subject(model: str) -> str:
        if caveat:
            return f"On this log, {_called(findings, model)}"
        return "It" if as_it else _called(findings, model, is_first=True)

    standing = [caveat]
    standing += [
        own_standing(findings, model) if own_standing else _standing(findings, model, subject(model)) for model in shown
    ]
    if len(models) > len(shown):
        standing.append(f"The tables have {len(models) - len(shown)} more.")
    for model in shown:
        concerns += [*_losses(findings, model), *_worst_segment(findings, model), *_few_served(findings, model)]
    if findings.settings.has_candidates:
        concerns.append("The figures are on given candidates only, and such samples can put models in another order.")
    standing += [*_leading_baseline(findings, shown), *openings]
    return Headline(verdict, " ".join(filter(None, standing)), concerns)


def _most_urgent_first(findings: Findings) -> list[str]:
    """The models under test: first those that the gate stops, and among equals the best."""
    best_first = [*(row["model"] for row in ranked(findings, *findings.headline)), *findings.models]
    models = sorted(findings.under_test, key=best_first.index)
    order = (FAIL, INCONCLUSIVE, PASS, None)
    return sorted(models, key=lambda model: order.index(overall_verdict(findings.rows(GATES, model=model))))


def _called(findings: Findings, model: str, *, is_first: bool = False) -> str:
    return f"{'The' if is_first else 'the'} baseline {model}" if model in findings.baselines else model


def _standing(findings: Findings, model: str, subject: str) -> str:
    name = at_k(*findings.headline)
    rows = ranked(findings, *findings.headline)
    for row in having(rows, model=model):
        if compared := comparison_of(findings, row):
            word = outcome(findings, compared)
            relation = f"is {word} than" if word in (BETTER, WORSE) else "cannot be told apart from"
            relation = "cannot be tested against" if word == UNTESTABLE else relation
            control = _called(findings, compared["control"])
            size = sample_size(findings, compared)
            return f"{subject} {relation} {control} on {name}: {change_range(compared)}, over {size}."
        unlike = (
            "" if are_alike(rows) else " The models' figures are over different users or pairs, so none is the best."
        )
        return f"{subject} scores {value_of(row)} on {name}, over {sample_size(findings, row)}.{unlike}"
    return f"{subject} has no value for {name}."


def _leading_baseline(findings: Findings, models: Sequence[str]) -> Iterator[str]:
    """The best baseline, where it is ahead of a judged model. It beats those whose interval it is clear of."""
    rows, control = ranked(findings, *findings.headline), findings.settings.control
    rivals = [row for row in rows if row["model"] in findings.baselines and row["model"] not in (*models, control)]
    if not rivals or not are_alike(rows) or not findings.settings.has_truth:
        return
    best = rivals[0]
    behind = [row for row in rows[rows.index(best) :] if row["model"] in (*models, control)]
    behind = [row for row in behind if row["value"] != best["value"]]
    if not any(row["model"] in models for row in behind):
        return
    beaten = [row["model"] for row in behind if _are_apart(best, row)]
    if set(beaten) & set(models):
        whom = "both" if len(beaten) == len({*models, control} - {None}) == 2 else in_words(beaten)
        yield f"The baseline {best['model']} beats {whom}."
    else:
        whom = in_words([row["model"] for row in behind])
        yield f"The baseline {best['model']} is ahead of {whom}, perhaps by chance."
    yield _gap(best, next(row for row in behind if row["model"] in models))


def _gap(baseline: SummaryRow, model: SummaryRow) -> str:
    gap = (baseline["value"] or 0) - (model["value"] or 0)
    share = f" ({percent(abs(gap) / base, decimals=0)})" if (base := model["value"] or 0) > 0 else ""
    return (
        f"It scores {value_of(baseline)}, which is {figure(abs(gap), within=interval_of(baseline))}{share} "
        f"{'above' if gap > 0 else 'below'} the {value_of(model)} of {model['model']}."
    )


def _are_apart(one: SummaryRow, other: SummaryRow) -> bool:
    lows, highs = (one["ci_low"], other["ci_low"]), (one["ci_high"], other["ci_high"])
    ends = [
        (low, high) for low, high in zip(lows, reversed(highs), strict=True) if low is not None and high is not None
    ]
    return any(low > high for low, high in ends)


def rules_not_met(findings: Findings, model: str) -> Iterator[str]:
    """Failures come first, and a rule for everyone before one for a segment."""
    rows = [row for verdict in (FAIL, INCONCLUSIVE) for row in findings.rows(GATES, model=model, verdict=verdict)]
    rows.sort(key=lambda row: (row["verdict"] != FAIL, row["segment"] != EVERYONE))
    yield from map(why_not_met, rows[:_MOST_RULES])
    if len(rows) > _MOST_RULES:
        yield f"The gate's table has {counted(len(rows) - _MOST_RULES, 'more check')} that {model} does not pass."
    if not rows and overall_verdict(findings.rows(GATES, model=model)) == INCONCLUSIVE:
        yield f"A rule on {model} found no segment that is large enough to judge."
    passed = findings.rows(GATES, model=model, segment=EVERYONE, verdict=PASS)
    for row in [row for row in passed if is_passed_unsure(row)][:_MOST_RULES]:
        yield f'The rule "{row["rule"]}" passes without proof: {row["reason"]}.'
    for row in filter(is_unjudged, findings.rows(GATES, model=model)):
        yield f'The rule "{row["rule"]}" was not judged, since {row["reason"]}.'


def _losses(findings: Findings, model: str) -> Iterator[str]:
    """The other metrics on which the model is clearly worse than the control, each at its worst cut-off."""
    losses: list[tuple[float, str, str]] = []
    for metric, k in (each for each in findings.figures if each[0] != findings.headline[0]):
        for row in findings.rows(COMPARISONS, model=model, segment=EVERYONE, metric=metric, k=k):
            if outcome(findings, row) == WORSE and abs(row["lift"] or 1) >= _SMALLEST_LOSS:
                losses.append((abs(row["lift"] or 0), metric, f"{at_k(metric, k)} ({_change(row)})"))
        if (lift := _lift_without_interval(findings, model, metric, k)) is not None:
            losses.append((abs(lift), metric, f"{at_k(metric, k)} ({percent(lift, '+', 0)})"))
    worst_of_each = {metric: (size, text) for size, metric, text in sorted(losses)}
    named = [text for _, text in sorted(worst_of_each.values(), reverse=True)]
    if named:
        more = [f"{len(named) - _MOST_LOSSES} more"] if len(named) > _MOST_LOSSES else []
        control = findings.settings.control
        yield f"{model} is clearly worse than {control} on {in_words([*named[:_MOST_LOSSES], *more])}."


def _change(row: ComparisonRow) -> str:
    return difference_of(row) if row["lift"] is None else lift_of(row)


def _lift_without_interval(findings: Findings, model: str, metric: str, k: int | None) -> float | None:
    """For a metric such as coverage, which has one value for everyone: its lift, if that is a large loss."""
    definition = findings.metric(metric)
    values = {row["model"]: row["value"] for row in findings.rows(SUMMARY, segment=EVERYONE, metric=metric, k=k)}
    ours, theirs = values.get(model), values.get(findings.settings.control or "")
    is_fair = definition.reads_lists or are_alike(ranked(findings, metric, k))
    if definition.has_segments or not is_fair or ours is None or not theirs:
        return None
    lift = ours / theirs - 1
    return lift if (lift if definition.lower_is_better else -lift) >= _LARGE_LOSS else None


def _worst_segment(findings: Findings, model: str) -> Iterator[str]:
    sign = -1 if findings.metric(findings.headline[0]).lower_is_better else 1
    judged = [
        (row, compared)
        for row, compared in worst_segments(findings, [model])
        if compared and compared["users"] >= SMALL_SEGMENT and compared["p_adjusted"] is not None
    ]
    control_score = control_scores(findings)
    for row, compared in [each for each in judged[:1] if sign * (each[1]["difference"] or 0) < 0]:
        # Among many segments, the worst looks bad by chance alone.
        doubt = " That may be chance." if (compared["p_adjusted"] or 0) * len(judged) >= SIGNIFICANT else ""
        yield (
            f"{model} does worst for {segment_name(row)}. It scores {value_of(row)} on {at_k(*findings.headline)} "
            f"where {compared['control']} scores {control_score(compared)} ({_change(compared)}), "
            f"over {sample_size(findings, compared)}.{doubt}"
        )


def _unanswered(findings: Findings) -> str:
    """Many requests without any answer are an outage or too wide a truth. Either way, they outweigh the scores."""
    counts = next(iter(findings.diagnostics.values()), {})
    unanswered = counts.get("unanswered_requests", 0)
    asked = counts.get("requests", 0) + counts.get("requests_outside_population", 0)
    if unanswered <= (1 - _MOST_USERS) * asked or findings.config.get("population") == "served":
        return ""
    return (
        f"No model answered {unanswered:,} of the truth's {asked:,} requests "
        f"({percent(unanswered / asked, decimals=0)}), and each of those scores 0. If the truth covers more than the "
        'models should, narrow it with `where`, or give population="served".'
    )


def _few_served(findings: Findings, model: str) -> Iterator[str]:
    counts = findings.diagnostics.get(model, {})
    compared = list(dict.fromkeys(filter(None, [model, findings.settings.control])))
    # A control with few lists flatters the model, so that is named too.
    if any(share_without_list(findings, each) > 1 - _MOST_USERS for each in compared):
        yield who_has_a_list(findings, compared)
    noun = "requests" if "requests" in counts else "users"
    outside = 0 if findings.settings.has_truth else counts.get(f"{noun}_outside_population", 0)
    if outside > (1 - _MOST_USERS) * counts.get(noun, 0):
        yield f"{model} also has lists for {outside:,} {noun} outside the population. The means do not check those."
    is_about_ratings = findings.settings.metrics and not findings.metric(findings.headline[0]).reads_lists
    if is_about_ratings and counts.get("pairs_without_prediction", 0) > (1 - _MOST_USERS) * counts.get(
        "rated_pairs", 0
    ):
        share = 1 - counts["pairs_without_prediction"] / counts["rated_pairs"]
        yield f"{model} predicts only {percent(share, decimals=0)} of the ratings, and its error is over those alone."
