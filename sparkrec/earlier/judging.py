"""Judges the rules that hold a model to its own values in earlier runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from sparkrec.config.columns import fold_name
from sparkrec.config.judging import Judging
from sparkrec.config.rule import Rule
from sparkrec.earlier.bar import Bar, Night, against_bar, is_wide_by_folds, night_of
from sparkrec.earlier.item_groups import as_read_by
from sparkrec.earlier.left_out import (
    fewer_lists,
    fewer_lists_by_value,
    fewer_served,
    fewer_served_in_value,
    most_requests_lost,
    shortfall,
)
from sparkrec.earlier.no_bar import not_comparable, row_without_bar, until_accepted
from sparkrec.findings.decisions import GATES, GateRow, SummaryRow
from sparkrec.findings.figure import Figure
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import TOO_PARTIAL, is_accepted, is_unjudged
from sparkrec.records import EVERYONE, Record
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.evidence import Pairing, rule_rows
from sparkrec.stats.gate import Judge, without_repeats
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared, Measured
from sparkrec.store.earlier import EarlierRuns, starts_anew


def given_runs(given: Sequence[Findings], *, accept: bool = False) -> EarlierRuns | None:
    """From results that a caller gives, oldest first unless they have dates. They count as a job's stored runs do.

    With `accept`, the one result counts even if its gate stopped it.
    """
    if not given or accept:
        return EarlierRuns(given, given[-1]) if given else None
    if all(each.run for each in given):
        given = sorted(given, key=lambda each: str(each.run and each.run.as_of))
    first = max((i for i, each in enumerate(given) if starts_anew(each.config)), default=0)
    named = given[first].config.get("previous")
    start = next((i for i, each in enumerate(given) if each.run and each.run.run_id == named), None)
    since = given[first:] if start is None else given[start + 1 :]
    accepted = [each for each in reversed(since) if is_accepted(each.verdict)]
    return EarlierRuns(accepted if start is None else [*accepted, given[start]], given[-1])


def judged_against(earlier: EarlierRuns, findings: Findings, settings: Judging) -> Findings:
    """The findings, with verdicts in place of the rows that say that there is no previous run."""
    used = set()
    rows = [row for row in findings.rows(GATES) if not is_unjudged(row)]
    for rule in settings.rules_against_previous:
        metric = settings.metric(rule.metric)
        bar = Bar([as_read_by(rule, run) for run in earlier.accepted], as_read_by(rule, findings))
        for model in settings.models_of(rule, findings.models):
            figure = Figure(model, rule.metric, cast(int | None, rule.k))
            if nights := bar.nights(figure):
                used |= {night.findings.run for night in nights}
                rows += _rows(rule, figure, nights, bar, settings)
            elif earlier.accepted:
                rows.append(not_comparable(Judge(rule, metric, model), bar.why_none(figure), findings))
            else:
                rows.append(not_comparable(Judge(rule, metric, model), _all_stopped(earlier, findings), findings))
    runs = [each.run for each in earlier.accepted if each.run and each.run in used]
    named = runs and {"run_id": runs[0].run_id, "attempt_id": runs[0].attempt_id, "run_ids": [r.run_id for r in runs]}
    return replace(
        findings,
        tables=findings.tables | {GATES.name: cast(list[Record], without_repeats(rows))},
        details=findings.details | {"previous": named or None},
    ).in_order()


def _all_stopped(earlier: EarlierRuns, findings: Findings) -> str:
    if findings.run:
        return f"the gate stopped every earlier run, up to {earlier.latest.called('the last one')}"
    return (
        f"the gate stopped every earlier run in `previous`, up to {earlier.latest.called('the last one')}, and a "
        "stopped run is no reference; `sparkrec.accepted_runs` loads the ones that it let through, if there are any"
    )


def _rows(rule: Rule, figure: Figure, nights: Sequence[Night], bar: Bar, settings: Judging) -> Iterator[GateRow]:
    metric, last = settings.metric(rule.metric), nights[0].findings.called("the previous run")
    judge = Judge(rule, metric, figure.model, last if len(nights) == 1 else f"the mean of {len(nights)} earlier runs")
    findings = bar.current
    tonight = night_of(findings, figure)
    known = {fold_name(row["segment"]) for night in nights for row in night.rows if row["value"] is not None}
    pairings, judged, settled = [], [], set()
    for segment in rule.segment_names:
        if fold_name(segment) not in known:
            why = bar.why_corrected(nights[0].findings, figure, is_by_segment=True)
            yield not_comparable(judge, why or f"{last} has no segment {segment}", findings, segment)
            continue
        without_bar, with_bar = _set_against_bar(judge, nights, tonight, fold_name(segment)) if tonight else ([], [])
        yield from without_bar
        settled |= {(fold_name(segment), row["segment_value"]) for row in without_bar}
        pairings += with_bar
        # A segment that this run lacks is judged too, as one that has no value.
        if with_bar or not without_bar or rule.named_values(segment):
            judged.append(segment)
    rows = rule_rows(settings, findings.models, judge, pairings, judged)
    yield from (row for row in rows if (fold_name(row["segment"]), row["segment_value"]) not in settled)


def _set_against_bar(
    judge: Judge, nights: Sequence[Night], tonight: Night, segment: str
) -> tuple[list[GateRow], list[Pairing]]:
    """Of a segment's values: the rows of those that have nothing to be held to, and the others beside their bars."""
    earlier: dict[str, list[SummaryRow]] = defaultdict(list)
    for row in (row for night in nights for row in night.rows_of(segment) if row["value"] is not None):
        earlier[row["segment_value"]].append(row)
    metric, without_bar, with_bar = judge.metric, [], []
    # How many users have a relevant item in a group is the truth's doing, and not the model's.
    is_up_to_truth = judge.rule.item_group and metric.needs_truth
    left_out = None if is_up_to_truth else shortfall(nights, tonight, metric)
    rule = judge.rule
    outage = fewer_served(nights, tonight, rule) or most_requests_lost(nights, tonight) or fewer_lists(nights, tonight)
    if outage and segment != EVERYONE:
        # It is said once: in everyone's row if the rule has one, or else in each value's.
        outage = None if rule.covers(EVERYONE, EVERYONE) else f"over all users together, {outage}"
    thinned = fewer_lists_by_value(nights, tonight, segment, rule.min_users)
    thinned = {value: why for value, why in thinned.items() if rule.covers(segment, value)}
    covered = [row for row in tonight.rows_of(segment) if rule.covers(segment, row["segment_value"])]
    for now in covered:
        was = earlier[now["segment_value"]]
        lost = thinned.pop(now["segment_value"], None) or fewer_served_in_value(was, now, rule, len(covered)) or outage
        had, contrast = sum(row["users"] for row in was), against_bar(was, now, metric.bounds[0])
        if unjudged := row_without_bar(judge, nights[0], tonight, now, had, contrast.control):
            without_bar.append(unjudged)
            continue
        group = Group(now["model"], now["segment"], now["segment_value"], now["k"])
        estimate = Estimate(now["value"], now["standard_error"], now["users"] - 1)
        with_bar.append(
            Pairing(
                Measured(group, metric, estimate, now["users"], now["users_served"]),
                Compared(group, metric, contrast, min(had, now["users"])),
                their_users=had // (len(was) or 1),
                shortfall=left_out,
                # No rule on served_share excuses this: a floor says what is too low, and not that a fall is fine.
                too_partial=lost and until_accepted(lost, tonight.findings),
                is_wide_by_folds=segment == EVERYONE and is_wide_by_folds(nights, tonight, contrast),
            )
        )
    # The values that are left have no row tonight.
    for value, why in thinned.items():
        gone = not_comparable(judge, why, tonight.findings, tonight.rows_of(segment)[0]["segment"])
        without_bar.append(gone | {"segment_value": value, "reason_code": TOO_PARTIAL})
    return without_bar, with_bar
