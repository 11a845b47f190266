"""Judges the rules that hold a model to its own values in earlier runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import cast

from sparkrec.config.columns import fold_name
from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.earlier.bar import Bar, Night, against_bar, night_of
from sparkrec.findings.decisions import GATES, GateRow, SummaryRow
from sparkrec.findings.figure import Figure
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import INCONCLUSIVE, NO_COMPARABLE_RUN, is_accepted, is_unjudged
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.evidence import SHARE_OF_CONTROL, GateSettings, Pairing, rule_rows, share_metric_of
from sparkrec.stats.gate import Judge, without_repeats
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared, Measured
from sparkrec.store.earlier import EarlierRuns


def given_runs(given: Sequence[Findings]) -> EarlierRuns | None:
    """From results that a caller gives, oldest first unless they have dates. One that is given alone counts whatever
    its verdict, which is how a drop is accepted."""
    if all(each.run for each in given):
        given = sorted(given, key=lambda each: str(each.run and each.run.as_of))
    accepted = [each for each in reversed(given) if len(given) == 1 or is_accepted(each.verdict)]
    return EarlierRuns(accepted, given[-1]) if given else None


def rules_against_previous(settings: GateSettings | None) -> list[Rule]:
    return [rule for rule in settings.gate if rule.against == PREVIOUS] if settings else []


def judged_against(earlier: EarlierRuns, findings: Findings, settings: GateSettings) -> Findings:
    """The findings, with verdicts in place of the rows that say that there is no previous run."""
    bar, used = Bar(earlier.accepted, findings), set()
    rows = [row for row in findings.rows(GATES) if not is_unjudged(row)]
    for rule in rules_against_previous(settings):
        metric = settings.metric(rule.metric)
        for model in settings.models_of(rule, findings.models):
            figure = Figure(model, rule.metric, cast(int | None, rule.k))
            if nights := bar.nights(figure):
                used |= {night.findings.run for night in nights}
                rows += _rows(rule, figure, nights, findings, settings)
            elif earlier.accepted:
                rows.append(_unjudged(Judge(rule, metric, model), bar.why_none(figure), findings))
            else:
                why = f"the gate stopped every earlier run, up to {earlier.latest.called('the last one given')}"
                rows.append(_unjudged(Judge(rule, metric, model), why, findings))
    runs = [each.run for each in earlier.accepted if each.run and each.run in used]
    named = runs and {"run_id": runs[0].run_id, "attempt_id": runs[0].attempt_id, "run_ids": [r.run_id for r in runs]}
    return replace(
        findings,
        tables=findings.tables | {GATES.name: cast(list[Record], without_repeats(rows))},
        details=findings.details | {"previous": named or None},
    ).in_order()


def _unjudged(judge: Judge, why: str, findings: Findings, segment: str = EVERYONE) -> GateRow:
    how = f"give the next run --previous {findings.run.run_id}" if findings.run else "give this result as `previous`"
    reason = f"{why}; to accept that and start the bar anew at this run, {how}"
    return judge.unjudged(INCONCLUSIVE, NO_COMPARABLE_RUN, reason, segment)


def _rows(
    rule: Rule, figure: Figure, nights: Sequence[Night], findings: Findings, settings: GateSettings
) -> Iterator[GateRow]:
    metric, last = settings.metric(rule.metric), nights[0].findings.called("the previous run")
    judge = Judge(rule, metric, figure.model, last if len(nights) == 1 else f"the mean of {len(nights)} earlier runs")
    tonight = night_of(findings, figure)
    shortfall = _shortfall(nights, tonight, metric) if tonight else None
    earlier: dict[tuple[str, str], list[SummaryRow]] = defaultdict(list)
    for row in (row for night in nights for row in night.rows if row["value"] is not None):
        earlier[fold_name(row["segment"]), row["segment_value"]].append(row)
    known = {segment for segment, _ in earlier}
    segments = {fold_name(segment): segment for segment in rule.segments}
    for name, segment in segments.items():
        if name not in known:
            yield _unjudged(judge, f"{last} has no segment {segment}", findings, segment)
    pairings = [
        _with_bar(now, earlier[fold_name(now["segment"]), now["segment_value"]], metric, shortfall)
        for now in (tonight.rows if tonight else ())
        if fold_name(now["segment"]) in segments
    ]
    yield from rule_rows(settings, findings.models, judge, pairings, [segments[n] for n in segments if n in known])


def _with_bar(now: SummaryRow, earlier: Sequence[SummaryRow], metric: Definition, shortfall: str | None) -> Pairing:
    group, had = Group(now["model"], now["segment"], now["segment_value"], now["k"]), sum(r["users"] for r in earlier)
    estimate = Estimate(now["value"], now["standard_error"], now["users"] - 1)
    return Pairing(
        Measured(group, metric, estimate, now["users"], now["users_served"]),
        Compared(group, metric, against_bar(earlier, now), min(had, now["users"])),
        had // (len(earlier) or 1),
        shortfall,
    )


def _shortfall(nights: Sequence[Night], tonight: Night, metric: Definition) -> str | None:
    """A figure that now leaves out more of the hard cases would flatter its model."""

    def covered(night: Night) -> float:
        counts = night.findings.diagnostics[night.overall["model"]]
        if metric.basis is Basis.RATINGS:
            return 1 - counts.get("pairs_without_prediction", 0) / (counts.get("rated_pairs") or 1)
        return night.overall["users"] / (counts["users"] or 1) if metric.has_segments else 1.0

    was, now = fmean(map(covered, nights)), covered(tonight)
    if now >= SHARE_OF_CONTROL * was or metric.name == share_metric_of(metric):
        return None
    things = "rated pairs" if metric.basis is Basis.RATINGS else "users"
    return f"the figure covers only {now:.0%} of the {things}, from {was:.0%}"
