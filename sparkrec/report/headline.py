"""What a reader must know first: whether the model may ship, how it stands, what to do, and what speaks against it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, GATES, SUMMARY, ComparisonRow, GateRow, SummaryRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, is_passed_despite_miss, is_unjudged, overall_verdict
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, first_few, having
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
    WORST_FIRST,
    are_alike,
    comparison_of,
    control_scores,
    outcome,
    ranked,
    sample_size,
    segment_name,
    service_of,
    who_has_a_list,
    why_not_met,
    worst_segments,
)
from sparkrec.report.parts import is_of_running_test, nouns_of, ranks_models, task_reports
from sparkrec.report.section import Section
from sparkrec.stats.reasons import counted

_MOST_JUDGED, _MOST_CANDIDATES, _MOST_RULES, _MOST_LOSSES = 3, 2, 2, 4
# A clear loss is named from this size on, and that of a metric without an interval from the larger.
_SMALLEST_LOSS, _LARGE_LOSS = 0.02, 0.2
# Missing lists, answers and predictions are named where they are more than this share.
NOTABLE_SHARE = 0.05

_VERDICTS = {
    PASS: "{} passes the gate, so by the job's rules it may ship.",
    FAIL: "{} fails the gate, so it may not ship.",
    INCONCLUSIVE: "The gate is inconclusive for {}, so it may not ship yet.",
}


@dataclass(frozen=True)
class Headline:
    """The first lines of a report, in their order. Any of them but the title may be empty.

    Attributes:
        title: The run's name and date, and what kind of report this is.
        kind: A sentence on the kind of run, unless it is a plain evaluation.
        verdict: What the gate says, if there is a gate.
        reason: Why the gate stops a model.
        standing: How the scored models stand.
        openings: What other tasks found, and what they checked.
        next_step: What the reader should do now.
        concerns: What speaks against the judged models.
        tone: PASS, FAIL or INCONCLUSIVE, for the colour. None is neutral.
    """

    title: str
    kind: str
    verdict: str
    reason: str
    standing: str
    openings: Sequence[str]
    next_step: str
    concerns: Sequence[str]
    tone: str | None

    @property
    def lead(self) -> str:
        """What follows the verdict in the first paragraph."""
        return next(filter(None, [self.reason, self.standing, *self.openings]), "")

    @property
    def further(self) -> list[str]:
        """The other paragraphs."""
        return [*filter(None, [self.reason, self.standing, *self.openings])][1:]

    @property
    def paragraphs(self) -> list[str]:
        return [*filter(None, [_joined([self.verdict, self.lead]), *self.further])]

    @property
    def sentences(self) -> str:
        return " ".join(self.paragraphs)

    def as_section(self) -> Section:
        concerns = ["To be aware of:", *(f"- {concern}" for concern in self.concerns)] if self.concerns else []
        return Section(self.kind, notes=[*self.paragraphs, *concerns])


def headline(findings: Findings) -> Headline:
    reports, models = task_reports(findings), _most_urgent_first(findings)
    # Of many models, only the first gets sentences of its own. The others are counted.
    shown = models if len(models) <= (_MOST_JUDGED if findings.verdict else _MOST_CANDIDATES) else models[:1]

    def said(hooks: Iterable[Callable[[Findings], str] | None]) -> list[str]:
        return [text for hook in hooks if hook and (text := hook(findings))]

    reasons, caveat = _reasons(findings, shown), _joined(said(each.caveat for each in reports))
    concerns = [*_concerns(findings, shown), *(c for each in reports if each.concerns for c in each.concerns(findings))]
    concerns, tone = [concern for concern in dict.fromkeys(concerns) if concern not in reasons], _tone(findings)
    next_step = _next_step(findings, shown, said(each.next_step for each in reports), has_caveat=bool(caveat))
    if next_step and concerns and tone == PASS:
        next_step += " Before you ship, decide whether you accept the points below."
    return Headline(
        title=_title(findings, said(each.title for each in reports)),
        kind=_joined(said(each.kind for each in reports)),
        verdict=_joined([_unanswered(findings), *said(each.verdict for each in reports), _verdict(findings, shown)]),
        reason=_joined(reasons),
        standing=_joined([caveat, *_standings(findings, shown, models[len(shown) :], has_caveat=bool(caveat))]),
        openings=[*said(each.opening for each in reports), *said(each.checked for each in reports)],
        next_step=next_step,
        concerns=concerns,
        tone=tone,
    )


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


def _most_urgent_first(findings: Findings) -> list[str]:
    """The scored models under test: first those that the gate stops, and among equals the best."""
    if not findings.rows(SUMMARY):
        return []
    best_first = [*(row["model"] for row in ranked(findings, *findings.headline)), *findings.models]
    models = sorted(findings.under_test, key=best_first.index)
    return sorted(models, key=lambda model: WORST_FIRST.index(_verdict_on(findings, model)))


def _verdict_on(findings: Findings, model: str) -> str | None:
    return overall_verdict(findings.rows(GATES, model=model))


def name_of(findings: Findings, model: str, *, is_first: bool = False) -> str:
    """A model's name for a sentence, which says so if it is a baseline. `is_first` begins the sentence with it."""
    return f"{'The' if is_first else 'the'} baseline {model}" if model in findings.baselines else model


def _title(findings: Findings, titles: Sequence[str]) -> str:
    kinds = in_words(titles) or "Report"
    return f"{findings.run.name}, {findings.run.as_of}: {kinds}" if findings.run else kinds


def _tone(findings: Findings) -> str | None:
    tones = [findings.verdict, *(report.tone(findings) for report in task_reports(findings) if report.tone)]
    worst = min(tones, key=WORST_FIRST.index)
    is_running = any(report.is_running(findings) for report in task_reports(findings) if report.is_running)
    return None if is_running and worst == PASS else worst


# The verdict and its reasons.


def _unanswered(findings: Findings) -> str:
    """Many requests without any answer are an outage or too wide a truth. Either way, they outweigh the scores."""
    counts = next(iter(findings.diagnostics.values()), {})
    unanswered = counts.get("unanswered_requests", 0)
    asked = counts.get("requests", 0) + counts.get("requests_outside_population", 0)
    if unanswered <= NOTABLE_SHARE * asked or findings.config.get("population") == "served":
        return ""
    return (
        f"No model answered {unanswered:,} of the truth's {asked:,} requests "
        f"({percent(unanswered / asked, decimals=0)}), and each of those scores 0. If the truth covers more than the "
        'models should, narrow it with `where`, or give population="served".'
    )


def _verdict(findings: Findings, models: Sequence[str]) -> str:
    def sentence(model: str) -> str:
        verdict = _verdict_on(findings, model)
        # The test's own verdict says that it is too early to ship the model.
        is_too_early = any(is_of_running_test(findings, row) for row in findings.rows(GATES, model=model))
        if verdict is None or (verdict == PASS and is_too_early):
            return ""
        return _VERDICTS[verdict].format(name_of(findings, model, is_first=verdict != INCONCLUSIVE))

    return _joined(map(sentence, models))


def _reasons(findings: Findings, models: Sequence[str]) -> list[str]:
    """The weightiest rule against each of the models, and each arm of a test, that the gate stops."""
    arms = [row["model"] for row in findings.rows(GATES) if row["metric"] not in findings.settings.metrics]
    verdicts = {model: _verdict_on(findings, model) for model in [*models, *arms]}
    stopped = [model for verdict in (FAIL, INCONCLUSIVE) for model in verdicts if verdicts[model] == verdict]
    return [next(rules_not_met(findings, model)) for model in stopped[:_MOST_JUDGED]]


def rules_not_met(findings: Findings, model: str) -> Iterator[str]:
    """Sentences on the rules that a model does not clearly meet, the weightiest first."""
    rows = _stopping(findings.rows(GATES, model=model))
    yield from map(why_not_met, rows[:_MOST_RULES])
    if len(rows) > _MOST_RULES:
        yield f"The gate's table has {counted(len(rows) - _MOST_RULES, 'more check')} that {model} does not pass."
    if not rows and _verdict_on(findings, model) == INCONCLUSIVE:
        yield f"A rule on {model} found no segment that is large enough to judge."
    passed = findings.rows(GATES, model=model, segment=EVERYONE, verdict=PASS)
    for row in [row for row in passed if is_passed_despite_miss(row)][:_MOST_RULES]:
        passes = "does not stop the test yet" if is_of_running_test(findings, row) else "passes without proof"
        yield f'The rule "{row["rule"]}" {passes}, although the figure itself misses the limit: {row["reason"]}.'
    for row in filter(is_unjudged, findings.rows(GATES, model=model)):
        yield f'The rule "{row["rule"]}" was not judged, since {row["reason"]}.'


def _stopping(rows: Sequence[GateRow]) -> list[GateRow]:
    """The rows that stop a model: failures first, and everyone's before a segment's."""
    stopping = (row for row in rows if row["verdict"] in (FAIL, INCONCLUSIVE))
    return sorted(stopping, key=lambda row: (row["verdict"] != FAIL, row["segment"] != EVERYONE))


# How the models stand.


def _standings(findings: Findings, models: Sequence[str], others: Sequence[str], *, has_caveat: bool) -> Iterator[str]:
    if not ranks_models(findings):
        return
    reports = task_reports(findings)
    own_standing = next((report.standing for report in reports if report.standing), None)
    for model in models:
        if has_caveat:
            subject = f"On this log, {name_of(findings, model)}"
        elif len(models) == 1 and findings.verdict == PASS and _verdict(findings, models):
            subject = "It"
        else:
            subject = name_of(findings, model, is_first=True)
        yield own_standing(findings, model) if own_standing else _standing(findings, model, subject)
        yield from (report.after_standing(findings, model) for report in reports if report.after_standing)
    if others:
        yield _count_of_others(findings, others)
    yield from _leading_baseline(findings, models)


def _standing(findings: Findings, model: str, subject: str) -> str:
    name = at_k(*findings.headline)
    rows = ranked(findings, *findings.headline)
    for row in having(rows, model=model):
        if compared := comparison_of(findings, row):
            word = outcome(findings, compared)
            relation = f"is {word} than" if word in (BETTER, WORSE) else "cannot be told apart from"
            relation = "cannot be tested against" if word == UNTESTABLE else relation
            control = name_of(findings, compared["control"])
            size = sample_size(findings, compared)
            return f"{subject} {relation} {control} on {name}: {change_range(compared)}, over {size}."
        unlike = (
            "" if are_alike(rows) else " The models' figures are over different users or pairs, so none is the best."
        )
        return f"{subject} scores {value_of(row)} on {name}, over {sample_size(findings, row)}.{unlike}"
    return f"{subject} has no value for {name}."


def _count_of_others(findings: Findings, models: Sequence[str]) -> str:
    """How many of the models that have no sentence of their own pass the gate, or else beat the control."""
    metric, k = findings.headline
    verdicts = [verdict for model in models if (verdict := _verdict_on(findings, model))]
    compared = [
        row for row in findings.rows(COMPARISONS, segment=EVERYONE, metric=metric, k=k) if row["model"] in models
    ]
    if verdicts:
        return f"The gate passes {verdicts.count(PASS) or 'none'} of the {counted(len(verdicts), 'other model')}."
    if not compared:
        return f"The tables have {len(models)} more."
    better = sum(outcome(findings, row) == BETTER for row in compared)
    return f"The control is clearly beaten by {better or 'none'} of the {counted(len(models), 'other model')}."


def _leading_baseline(findings: Findings, models: Sequence[str]) -> Iterator[str]:
    """Names the best baseline where it is ahead of a judged model. It beats those whose interval it is clear of."""
    rows, control = ranked(findings, *findings.headline), findings.settings.control
    baselines = [row for row in rows if row["model"] in findings.baselines and row["model"] not in (*models, control)]
    if not baselines or not are_alike(rows) or not findings.metric(findings.headline[0]).needs_truth:
        return
    best = baselines[0]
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


# What to do next.


def _next_step(findings: Findings, models: Sequence[str], of_tasks: Sequence[str], *, has_caveat: bool) -> str:
    """A rule on the scores that stops a model outweighs the advice of any task."""
    if not ranks_models(findings):
        return _joined(of_tasks[-1:])
    rules = [row for row in findings.rows(GATES) if row["metric"] in findings.settings.metrics]
    verdict = overall_verdict(rules)
    if verdict in (FAIL, INCONCLUSIVE):
        return _step_if_stopped(findings, rules)
    if rules and findings.verdict is None:
        return "No rule could judge this first run. Look over its figures, since later runs are held to them."
    if of_tasks:
        return of_tasks[-1]
    if has_caveat or _unanswered(findings):
        return "Settle the point above before you choose a model by these figures."
    is_behind = any(_leading_baseline(findings, models[:1]))
    baseline = " Also consider the baseline that leads." if is_behind else ""
    return _step_by_scores(findings, models[0], is_passed=verdict == PASS) + baseline


def _step_if_stopped(findings: Findings, rules: Sequence[GateRow]) -> str:
    passed = [model for model in findings.under_test if _verdict_on(findings, model) == PASS]
    if passed and findings.settings.control:
        return f"Choose among the models that pass: {first_few(passed, _MOST_JUDGED)}."
    if not (stopping := _stopping(rules)):
        return "Run this again with more users in each segment, or with a lower `min_users`."
    row = stopping[0]
    if row["verdict"] == FAIL:
        where = "" if row["segment"] == EVERYONE else f" for {segment_name(row)}"
        missed = f"its {at_k(row['metric'], row['k'])} misses the rule{where}"
        return f"Hold {row['model']} back, and find out why {missed}.{_control_misses_too(findings, row)}"
    needed = row.get("users_needed")
    what = f"about {counted(needed, nouns_of(findings).user)}" if needed else "what the rule says is missing"
    where = f" ({segment_name(row)})" if needed and row["segment"] != EVERYONE else ""
    return f"Hold {row['model']} back for now, and run this again with {what}{where}."


def _control_misses_too(findings: Findings, row: GateRow) -> str:
    """A fixed limit that even the control misses may be set wrongly."""
    control, is_fixed = findings.settings.control, row.get("control_value") is None
    if control in (None, row["model"]) or not is_fixed or row.get("item_group") or row["value"] is None:
        return ""
    in_segment = findings.rows(SUMMARY, model=control, segment=row["segment"], segment_value=row["segment_value"])
    for its in having(in_segment, metric=row["metric"], k=row["k"]):
        if its["value"] is not None and (its["value"] - row["bound"]) * (row["value"] - row["bound"]) > 0:
            return f" {name_of(findings, its['model'], is_first=True)} misses the limit too, so check that it is right."
    return ""


def _step_by_scores(findings: Findings, model: str, *, is_passed: bool) -> str:
    rows = having(ranked(findings, *findings.headline), model=model)
    compared = comparison_of(findings, rows[0]) if rows else None
    if compared is None and is_passed:
        return "Go ahead, since no rule stops this run."
    if compared is None:
        return "A score says little by itself. Compare it with a `control`, such as the live model or a baseline."
    found = outcome(findings, compared)
    if is_passed:
        gain = "An A/B test would show what it earns." if found == BETTER else "These scores show no gain from it."
        return f"The rules let you ship {model}. {gain}"
    if found == BETTER:
        return f"Try {model} in an A/B test, or add a `gate` that says when a model may ship."
    more = "" if found == WORSE else " To detect a smaller difference, you need more users."
    return f"These scores give no reason to prefer {model} to {name_of(findings, compared['control'])}.{more}"


# What speaks against the models.


def _concerns(findings: Findings, models: Sequence[str]) -> Iterator[str]:
    for model in models:
        yield from rules_not_met(findings, model)
    for model in models:
        yield from (*_losses(findings, model), *_worst_segment(findings, model), *_few_served(findings, model))
    for counts in [findings.diagnostics.get(model, {}) for model in models[:1]]:
        if (unvalued := counts.get("truth_rows_without_value", 0)) > NOTABLE_SHARE * counts.get("truth_rows", 0):
            yield (
                f"{unvalued:,} of the truth's {counts['truth_rows']:,} rows have no value, and count as 0. If their "
                "values are only unknown, the money figures miss whatever a model gains or loses on them."
            )
    if models and findings.settings.has_candidates:
        yield "The figures are on given candidates only, and such samples can put models in another order."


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
    value, control = values.get(model), values.get(findings.settings.control or "")
    is_fair = definition.reads_lists or are_alike(ranked(findings, metric, k))
    if definition.has_segments or not is_fair or value is None or not control:
        return None
    lift = value / control - 1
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
        caution = " That may be chance." if (compared["p_adjusted"] or 0) * len(judged) >= SIGNIFICANT else ""
        yield (
            f"{model} does worst for {segment_name(row)}. It scores {value_of(row)} on {at_k(*findings.headline)} "
            f"where {compared['control']} scores {control_score(compared)} ({_change(compared)}), "
            f"over {sample_size(findings, compared)}.{caution}"
        )


def _few_served(findings: Findings, model: str) -> Iterator[str]:
    compared = list(dict.fromkeys(filter(None, [model, findings.settings.control])))
    # A control with few lists flatters the model, so that is named too.
    if any(service_of(findings, each).missing_share > NOTABLE_SHARE for each in compared):
        yield who_has_a_list(findings, compared)
    counts = findings.diagnostics.get(model, {})
    missing, rated = counts.get("pairs_without_prediction", 0), counts.get("rated_pairs", 0)
    if missing > NOTABLE_SHARE * rated and not findings.metric(findings.headline[0]).reads_lists:
        share = percent(1 - missing / rated, decimals=0)
        yield f"{model} predicts only {share} of the ratings, and its error is over those alone."
