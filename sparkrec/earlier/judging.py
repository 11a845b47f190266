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
from sparkrec.earlier.left_out import fewer_answered, fewer_lists, fewer_lists_by_value, shortfall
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
from sparkrec.store.earlier import EarlierRuns


def given_runs(given: Sequence[Findings]) -> EarlierRuns | None:
    """From results that a caller gives, oldest first unless they have dates. One that is given alone counts whatever
    its verdict, which is how a drop is accepted."""
    if all(each.run for each in given):
        given = sorted(given, key=lambda each: str(each.run and each.run.as_of))
    accepted = [each for each in reversed(given) if len(given) == 1 or is_accepted(each.verdict)]
    return EarlierRuns(accepted, given[-1]) if given else None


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
                rows += _rows(rule, figure, nights, bar.current, settings)
            elif earlier.accepted:
                rows.append(not_comparable(Judge(rule, metric, model), bar.why_none(figure), findings))
            else:
                why = f"the gate stopped every earlier run, up to {earlier.latest.called('the last one given')}"
                rows.append(not_comparable(Judge(rule, metric, model), why, findings))
    runs = [each.run for each in earlier.accepted if each.run and each.run in used]
    named = runs and {"run_id": runs[0].run_id, "attempt_id": runs[0].attempt_id, "run_ids": [r.run_id for r in runs]}
    return replace(
        findings,
        tables=findings.tables | {GATES.name: cast(list[Record], without_repeats(rows))},
        details=findings.details | {"previous": named or None},
    ).in_order()


def _rows(
    rule: Rule, figure: Figure, nights: Sequence[Night], findings: Findings, settings: Judging
) -> Iterator[GateRow]:
    metric, last = settings.metric(rule.metric), nights[0].findings.called("the previous run")
    judge = Judge(rule, metric, figure.model, last if len(nights) == 1 else f"the mean of {len(nights)} earlier runs")
    tonight = night_of(findings, figure)
    known = {fold_name(row["segment"]) for night in nights for row in night.rows if row["value"] is not None}
    pairings, judged = [], []
    for name, segment in ((fold_name(segment), segment) for segment in rule.segment_names):
        if name not in known:
            yield not_comparable(judge, f"{last} has no segment {segment}", findings, segment)
            continue
        without_bar, with_bar = _set_against_bar(judge, nights, tonight, name) if tonight else ([], [])
        yield from without_bar
        pairings += with_bar
        # A segment that this run lacks is judged too, as one that has no value.
        if with_bar or not without_bar:
            judged.append(segment)
    yield from rule_rows(settings, findings.models, judge, pairings, judged)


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
    unanswered = fewer_answered(nights, tonight, judge.rule) or fewer_lists(nights, tonight)
    thinned = fewer_lists_by_value(nights, tonight, segment, judge.rule.min_users)
    for now in tonight.rows_of(segment):
        lost = thinned.pop(now["segment_value"], None) or unanswered
        was = earlier[now["segment_value"]]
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
                # No rule on served_share excuses this, since that metric leaves out the same requests or users.
                too_partial=lost and until_accepted(lost, tonight.findings),
                is_wide_by_folds=segment == EVERYONE and is_wide_by_folds(nights, tonight, contrast),
            )
        )
    # The values that are left have no row tonight.
    for value, why in thinned.items():
        gone = not_comparable(judge, why, tonight.findings, nights[0].rows_of(segment)[0]["segment"])
        without_bar.append(gone | {"segment_value": value, "reason_code": TOO_PARTIAL})
    return without_bar, with_bar
