"""Judges the rules that hold a model to its own past runs, and stops a run that serves fewer users than they did."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple, cast

from sparkrec.config.columns import fold_name
from sparkrec.config.judging import Judging
from sparkrec.config.rule import Rule
from sparkrec.findings.findings import Figure, Findings
from sparkrec.findings.rows import GATES, GateRow, SummaryRow
from sparkrec.findings.verdict import (
    INCONCLUSIVE,
    NEW_SEGMENT_VALUE,
    NO_COMPARABLE_RUN,
    SKIPPED,
    TOO_PARTIAL,
    ZERO_BAR,
    is_accepted,
    is_unjudged,
)
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import CUT, EVERYONE, Record
from sparkrec.run_history.reference import Bar, Night, against_bar, as_read_by, night_of, with_fold_limit
from sparkrec.stats.distribution import ALPHA, critical_z
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.evidence import SHARE_OF_CONTROL, Pairing, rule_rows, share_metric_of
from sparkrec.stats.gate import Judge, without_repeats
from sparkrec.stats.reasons import counted
from sparkrec.stats.results import Compared, Group, Measured
from sparkrec.store.past_runs import PastRuns, starts_anew

# Nights differ in how many users are active. A batch that is this much smaller has probably lost some.
_SHARE_OF_USUAL_USERS = 2 / 3
_ERRORS = 3

_MOST_NAMED = 5


def given_runs(given: Sequence[Findings], *, accept: bool = False) -> PastRuns | None:
    """Picks the past runs among results that a caller gives, oldest first unless they have dates, as a job would.

    With `accept`, the one result counts even if its gate stopped it.
    """
    if not given or accept:
        return PastRuns(given, given[-1]) if given else None
    if all(each.run for each in given):
        given = sorted(given, key=lambda each: str(each.run and each.run.as_of))
    first = max((i for i, each in enumerate(given) if starts_anew(each.config)), default=0)
    named = given[first].config.get("previous")
    start = next((i for i, each in enumerate(given) if each.run and each.run.run_id == named), None)
    since = given[first:] if start is None else given[start + 1 :]
    accepted = [each for each in reversed(since) if is_accepted(each.verdict)]
    return PastRuns(accepted if start is None else [*accepted, given[start]], given[-1])


def judged_against(past: PastRuns, findings: Findings, settings: Judging) -> Findings:
    """Returns the findings with verdicts in place of the rows that say that there is no previous run."""
    used = set()
    rows = [row for row in findings.rows(GATES) if not is_unjudged(row)]
    for rule in settings.rules_against_previous:
        metric = settings.metric(rule.metric)
        bar = Bar([as_read_by(rule, run) for run in past.accepted], as_read_by(rule, findings))
        for model in settings.models_of(rule, findings.models):
            figure = Figure(model, rule.metric, cast(int | None, rule.k))
            if nights := bar.nights(figure):
                used |= {night.findings.run for night in nights}
                rows += _rows(rule, figure, nights, bar, settings)
            elif past.accepted:
                rows.append(not_comparable(Judge(rule, metric, model), bar.why_none(figure), findings))
            else:
                rows.append(not_comparable(Judge(rule, metric, model), _all_stopped(past, findings), findings))
    runs = [each.run for each in past.accepted if each.run and each.run in used]
    named = runs and {"run_id": runs[0].run_id, "attempt_id": runs[0].attempt_id, "run_ids": [r.run_id for r in runs]}
    return replace(
        findings,
        tables=findings.tables | {GATES.name: cast(list[Record], without_repeats(rows))},
        details=findings.details | {"previous": named or None},
    ).in_order()


def _all_stopped(past: PastRuns, findings: Findings) -> str:
    if findings.run:
        return f"the gate stopped every earlier run, up to {past.latest.called('the last one')}"
    return (
        f"the gate stopped every earlier run in `previous`, up to {past.latest.called('the last one')}, and a "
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
        without_bar, with_bar = _pair_with_bar(judge, nights, tonight, fold_name(segment)) if tonight else ([], [])
        yield from without_bar
        settled |= {(fold_name(segment), row["segment_value"]) for row in without_bar}
        pairings += with_bar
        # A segment that this run lacks is judged too, as one that has no value.
        if with_bar or not without_bar or rule.named_values(segment):
            judged.append(segment)
    rows = rule_rows(settings, findings.models, judge, pairings, judged)
    yield from (row for row in rows if (fold_name(row["segment"]), row["segment_value"]) not in settled)


def _pair_with_bar(
    judge: Judge, nights: Sequence[Night], tonight: Night, segment: str
) -> tuple[list[GateRow], list[Pairing]]:
    """Returns the rows of the segment's values that have no bar, and the other values beside their bars."""
    past: dict[str, list[SummaryRow]] = defaultdict(list)
    for row in (row for night in nights for row in night.rows_of(segment) if row["value"] is not None):
        past[row["segment_value"]].append(row)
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
        was = past[now["segment_value"]]
        lost = thinned.pop(now["segment_value"], None) or fewer_served_in_value(was, now, rule, len(covered)) or outage
        had, contrast = sum(row["users"] for row in was), against_bar(was, now, metric.bounds[0])
        if unjudged := row_without_bar(judge, nights[0], tonight, now, had, contrast.control):
            without_bar.append(unjudged)
            continue
        contrast = with_fold_limit(contrast, nights, tonight) if segment == EVERYONE else contrast
        group = Group(now["model"], now["segment"], now["segment_value"], now["k"])
        estimate = Estimate(now["value"], now["standard_error"], now["users"] - 1)
        with_bar.append(
            Pairing(
                Measured(group, metric, estimate, now["users"], now["users_served"]),
                Compared(group, metric, contrast, min(had, now["users"])),
                control_users=had // (len(was) or 1),
                shortfall=left_out,
                # No rule on served_share excuses this: a floor says what is too low, and not that a fall is fine.
                too_partial=lost and until_accepted(lost, tonight.findings),
            )
        )
    # The values that are left have no row tonight.
    for value, why in thinned.items():
        gone = not_comparable(judge, why, tonight.findings, tonight.rows_of(segment)[0]["segment"])
        without_bar.append(gone | {"segment_value": value, "reason_code": TOO_PARTIAL})
    return without_bar, with_bar


def shortfall(nights: Sequence[Night], tonight: Night, metric: Definition) -> str | None:
    """Says so if the figure now leaves out more of the hard cases, which would flatter its model."""

    def covered(night: Night) -> float:
        counts = night.findings.diagnostics[night.overall["model"]]
        if metric.basis is Basis.RATINGS:
            return 1 - counts.get("pairs_without_prediction", 0) / (counts.get("rated_pairs") or 1)
        return night.overall["users"] / (counts["users"] or 1) if metric.has_segments else 1.0

    sizes = [night.overall["users"] or 1 for night in nights]
    was = sum(size * covered(night) for size, night in zip(sizes, nights, strict=True)) / sum(sizes)
    now = covered(tonight)
    if now >= SHARE_OF_CONTROL * was or metric.name == share_metric_of(metric):
        return None
    things = "rated pairs" if metric.basis is Basis.RATINGS else "users"
    return f"the figure covers only {now:.0%} of the {things}, from {was:.0%}"


class _Served(NamedTuple):
    """Of the users or requests that are `due` a list, how many are `served`, and how many `users` they belong to."""

    served: int
    due: int
    users: int


def fewer_served(nights: Sequence[Night], tonight: Night, rule: Rule) -> str | None:
    """Says so if the share of users or of requests with a list has fallen by more than the rule's margin.

    That share is far less noisy than a score, so it proves an outage that the score alone leaves open.
    """
    for noun in ("users", "requests"):
        *past, now = (_service(night, noun) for night in (*nights, tonight))
        # A backtest's requests are its users at each cut.
        if why := _proven_fall(past, now, rule, "users" if tonight.findings.settings.backtest else noun):
            return why
    return None


def fewer_served_in_value(past: Sequence[SummaryRow], now: SummaryRow, rule: Rule, among: int) -> str | None:
    """Says so if the share with a list has fallen in one segment value, `among` so many that might by chance."""
    *was, tonight = (_Served(row["users_served"], row["users"], row["users"]) for row in (*past, now))
    return _proven_fall(was, tonight, rule, "users", ALPHA / among)


def _service(night: Night, noun: str) -> _Served:
    counts = night.findings.diagnostics[night.overall["model"]]
    if f"{noun}_served" not in counts:
        return _Served(0, 0, 0)
    # The scores leave out users who made no request, and those of older runs the requests that no model answered.
    due = counts[noun] + counts.get("users_without_request" if noun == "users" else "requests_not_logged", 0)
    if night.findings.settings.rules.get("population") == "served":
        due += counts.get(f"{noun}_outside_population", 0)
    # One user's requests tend to be lost together, so the users say how much evidence there is.
    return _Served(counts[f"{noun}_served"], due, round(due * counts["users"] / (counts[noun] or 1)))


def _proven_fall(past: Sequence[_Served], now: _Served, rule: Rule, noun: str, alpha: float = ALPHA) -> str | None:
    was = _Served(*(sum(each[i] for each in past) for i in range(len(now))))
    if not was.users or not now.users:
        return None
    usual, share, kept = was.served / was.due, now.served / now.due, 1 - max(rule.margin or 0, 0)
    variance = max(each * (1 - each) for each in (share, kept * usual)) / now.users
    variance += kept**2 * usual * (1 - usual) / was.users
    if kept * usual - share <= critical_z(alpha) * math.sqrt(variance):
        return None
    return f"only {share:.1%} of the {noun} have a list, from {usual:.1%}, which is a larger fall than the rule allows"


def most_requests_lost(nights: Sequence[Night], tonight: Night) -> str | None:
    """Says so if the log lacks most requests, going by the truth's size, which also shrinks on a quiet night."""

    def rate(night: Night) -> float:
        counts = night.findings.diagnostics[night.overall["model"]]
        requests = _service(night, "requests")
        return requests.due / (counts.get("events") or requests.users + counts.get("users_without_request", 0) or 1)

    usual, now = median(map(rate, nights)), rate(tonight)
    if not 0 < now < usual / 2:
        return None
    return f"for so many active users, the log has only {now / usual:.0%} of the usual number of requests"


def fewer_lists(nights: Sequence[Night], tonight: Night) -> str | None:
    """Says so if far fewer users have a list than usual, in a job that does not say who should have one."""
    if _says_who_is_due(tonight):
        return None
    *past, now = (night.findings.diagnostics[night.overall["model"]]["users"] for night in (*nights, tonight))
    return _fewer(now, fmean(past))


def fewer_lists_by_value(nights: Sequence[Night], tonight: Night, segment: str, min_users: int) -> dict[str, str]:
    """Says the same of each value of a segment, such as a country whose part of the batch is missing."""
    if _says_who_is_due(tonight) or segment == EVERYONE or not tonight.rows_of(segment):
        return {}
    *past, now = (
        Counter({row["segment_value"]: row["users"] for row in rows})
        for night in (*nights, tonight)
        if (rows := night.rows_of(segment))
    )
    found = {}
    for value in past[0]:
        usual = fmean(users[value] for users in past)
        # A small value's users come and go by chance, as counts do.
        is_clear = usual - now[value] > _ERRORS * math.sqrt(usual + now[value])
        if usual >= min_users and is_clear and (why := _fewer(now[value], usual)):
            found[value] = why
    return found


def _says_who_is_due(night: Night) -> bool:
    """True if the job has a truth or a population. Otherwise only past runs say who should have had a list."""
    settings = night.findings.settings
    return settings.has_truth or settings.rules.get("population") == "given"


def _fewer(now: int, usual: float) -> str | None:
    if now >= _SHARE_OF_USUAL_USERS * usual:
        return None
    return (
        f"there are lists for only {counted(now, 'user')}, from {usual:,.0f}, and no `population` says who should "
        "have one"
    )


def until_accepted(why: str, findings: Findings) -> str:
    in_python = "give this result as `previous`, with accept_previous=True"
    how = f"give the next run --previous {findings.run.run_id}" if findings.run else in_python
    return f"{why}; to accept that and make this run the new reference, {how}"


def not_comparable(judge: Judge, why: str, findings: Findings, segment: str = EVERYONE) -> GateRow:
    return judge.unjudged(INCONCLUSIVE, NO_COMPARABLE_RUN, until_accepted(why, findings), segment)


def row_without_bar(
    judge: Judge, last: Night, tonight: Night, now: SummaryRow, had: int, bar: float | None
) -> GateRow | None:
    """Returns the row of a value with enough users whose `bar` is 0 or `had` too few users, and else None."""
    least, segment, value = judge.rule.min_users, now["segment"], now["segment_value"]
    if now["users"] < least:
        return None
    if fold_name(segment) != EVERYONE and had < least:
        why = f"earlier runs have only {counted(had, 'user')} with" if had else "earlier runs lack"
        why += f" the value {value}"
        if gone := _values_gone(last, tonight, segment, least):
            named = ", ".join(gone[:_MOST_NAMED]) + " and others" * (len(gone) > _MOST_NAMED)
            why += f", and this run lacks {named}, as after a rename"
            row = not_comparable(judge, why, tonight.findings, segment)
        else:
            row = judge.unjudged(SKIPPED, NEW_SEGMENT_VALUE, why, segment)
    elif bar == now["value"] == 0 and judge.rule.is_floor(judge.metric):
        why = f"{judge.model} scores 0, as in earlier runs, so there is nothing to compare it with"
        # A segment value that never has a hit, such as new users, must not stop a working model for good.
        row = judge.unjudged(SKIPPED if tonight.overall["value"] else INCONCLUSIVE, ZERO_BAR, why, segment)
    else:
        return None
    if value in judge.rule.named_values(segment):
        row["verdict"] = INCONCLUSIVE
        row["reason"] = until_accepted(why, tonight.findings) if row["reason_code"] != ZERO_BAR else why
    return row | {"segment_value": value, "users": now["users"], "model_value": now["value"], "control_value": bar}


def _values_gone(last: Night, tonight: Night, segment: str, min_users: int) -> list[str]:
    """Returns the segment's values that had enough users in the last accepted run, and that this run lacks."""
    # A backtest's cuts come and go as its dates move.
    if fold_name(segment) == CUT and tonight.findings.settings.backtest:
        return []
    present = {row["segment_value"] for row in tonight.rows_of(segment)}
    judged = (row["segment_value"] for row in last.rows_of(segment) if row["users"] >= min_users)
    return [value for value in judged if value not in present]
