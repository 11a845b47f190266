"""Judges the rules that hold a model to its own value in the previous run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from sparkrec.analysis.contrasts import Contrast
from sparkrec.analysis.distribution import critical_t
from sparkrec.analysis.evidence import SHARE_OF_CONTROL
from sparkrec.analysis.gate import NO_PREVIOUS_RUN, Evidence, Judge, share_metric_of, without_repeats
from sparkrec.change.pair import Both, RunPair, name_of
from sparkrec.change.users import UserChange, follow_users
from sparkrec.findings.change import Figure
from sparkrec.findings.decisions import GATES, GateRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, Record
from sparkrec.spec.columns import fold_name
from sparkrec.spec.rule import PREVIOUS, Rule
from sparkrec.spec.settings import Settings
from sparkrec.store.load import RunData


def judged_against(previous: RunData, current: RunData, settings: Settings) -> Findings:
    """The current run's findings, with verdicts in place of the rows that say that there is no previous run."""
    pair, findings = RunPair(previous, current), current.findings
    asked = [
        (rule, Figure(model, rule.metric, cast(int | None, rule.k)))
        for rule in settings.gate
        if rule.against == PREVIOUS
        for model in settings.models_of(rule, findings.models)
    ]
    users = follow_users(pair, {figure for _, figure in asked if figure in pair.figures}).whole
    rows = [row for row in findings.rows(GATES) if row["reason"] != NO_PREVIOUS_RUN]
    for rule, figure in asked:
        rows += _rows(pair, rule, figure, users.get(figure), settings)
    run = previous.findings.run
    return replace(
        findings,
        tables=findings.tables | {GATES.name: cast(list[Record], without_repeats(rows))},
        details=findings.details | {"previous": run and {"run_id": run.run_id, "attempt_id": run.attempt_id}},
    ).in_order()


def _rows(pair: RunPair, rule: Rule, figure: Figure, users: UserChange | None, settings: Settings) -> Iterator[GateRow]:
    metric, earlier = settings.metric(rule.metric), name_of(pair.earlier.findings, "the previous run")
    judge, both = Judge(rule, metric, figure.model, earlier), pair.figures.get(figure)
    if both is None or both.overall[0]["value"] is None:
        yield judge.unjudged(f"{earlier} has no {at_k(figure.metric, figure.k)} of {figure.model}")
        return
    if not both.is_comparable and pair.has_same_rules:
        yield judge.unjudged(f"{earlier} has another formula for {figure.metric}")
        return
    unlike = None if both.is_comparable else f"{earlier} was scored by other rules, so the values are not comparable"
    is_excused = any(
        other.metric == share_metric_of(metric)
        and figure.model in settings.models_of(other, pair.later.findings.models)
        for other in settings.gate
    )
    too_partial = None if is_excused else _too_partial(pair, figure, both, metric)
    earlier_rows = {(fold_name(segment), value): row for (segment, value), row in both.earlier.items()}
    evidence = []
    for name, segment in {fold_name(segment): segment for segment in rule.segments}.items():
        if not any(known == name for known, _ in earlier_rows):
            yield judge.unjudged(f"{earlier} has no segment {segment}", segment)
            continue
        later_rows = [row for (column, _), row in both.later.items() if fold_name(column) == name]
        evidence += [] if later_rows else [Evidence(segment, EVERYONE, 0, Contrast())]
        for now in later_rows:
            was = earlier_rows.get((name, now["segment_value"]))
            contrast = users.overall() if users and name == EVERYONE else _unpaired(was, now)
            had = was["users"] if was else 0
            place = now["segment"], now["segment_value"]
            evidence.append(Evidence(*place, min(had, now["users"]), contrast, too_partial, unlike, had))
    yield from judge.rows(evidence)


def _unpaired(was: SummaryRow | None, now: SummaryRow) -> Contrast:
    """From the two summaries, as if no user were in both runs. Where some are, the interval is wider than need be."""
    if was is None or was["value"] is None or now["value"] is None:
        return Contrast()
    difference, old, new = now["value"] - was["value"], _variance(was), _variance(now)
    if old is None or new is None:
        return Contrast(difference, was["value"])
    return Contrast(difference, was["value"], old + new, old, -old, min(was["users"], now["users"]) - 1)


def _variance(row: SummaryRow) -> float | None:
    """Of the value, going by the longer side of its interval."""
    value, low, high = row["value"], row["ci_low"], row["ci_high"]
    if value is None or low is None or high is None or row["users"] < 2:
        return None
    return (max(value - low, high - value) / critical_t(row["users"] - 1)) ** 2


def _too_partial(pair: RunPair, figure: Figure, both: Both, metric: Definition) -> str | None:
    """A figure that now leaves out more of the hard cases would flatter its model."""

    def covered(findings: Findings, row: SummaryRow) -> float:
        counts = findings.diagnostics[row["model"]]
        if metric.basis is Basis.RATINGS:
            return 1 - counts.get("pairs_without_prediction", 0) / (counts.get("rated_pairs") or 1)
        return row["users"] / (counts["users"] or 1) if metric.has_segments else 1.0

    was, now = map(covered, (pair.earlier.findings, pair.later.findings), both.overall)
    if now >= SHARE_OF_CONTROL * was or figure.metric == share_metric_of(metric):
        return None
    return (
        f"the figure covers only {now:.0%} of the {'rated pairs' if metric.basis is Basis.RATINGS else 'users'}, from "
        f"{was:.0%}; if that is enough, say so with a rule on {share_metric_of(metric)}"
    )
