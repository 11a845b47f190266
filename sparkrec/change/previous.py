"""Judges the rules that hold a model to its own values in earlier runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from sparkrec.analysis.contrasts import Contrast
from sparkrec.analysis.distribution import critical_z
from sparkrec.analysis.evidence import SHARE_OF_CONTROL
from sparkrec.analysis.gate import NO_PREVIOUS_RUN, Evidence, Judge, share_metric_of, without_repeats
from sparkrec.analysis.reasons import counted
from sparkrec.change.bar import Bar, Night, against_bar, is_wide_by_folds, night_of
from sparkrec.change.pair import name_of
from sparkrec.findings.backtest import BACKTEST
from sparkrec.findings.change import Figure
from sparkrec.findings.decisions import GATES, GateRow, SummaryRow
from sparkrec.findings.diagnostics import answered_requests
from sparkrec.findings.findings import Findings
from sparkrec.findings.verdict import INCONCLUSIVE, SKIPPED, is_accepted
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import EVERYONE, Record
from sparkrec.spec.backtest import CUT
from sparkrec.spec.columns import fold_name
from sparkrec.spec.rule import PREVIOUS, Rule
from sparkrec.spec.settings import Settings
from sparkrec.store.earlier import EarlierRuns

_MOST_NAMED = 5


def given_runs(given: Sequence[Findings]) -> EarlierRuns | None:
    """From results that a caller gives, oldest first unless they have dates. One that is given alone counts whatever
    its verdict, which is how a drop is accepted."""
    if all(each.run for each in given):
        given = sorted(given, key=lambda each: str(each.run and each.run.as_of))
    accepted = [each for each in reversed(given) if len(given) == 1 or is_accepted(each.verdict)]
    return EarlierRuns(accepted, given[-1]) if given else None


def rules_against_previous(settings: Settings | None) -> list[Rule]:
    return [rule for rule in settings.gate if rule.against == PREVIOUS] if settings else []


def judged_against(earlier: EarlierRuns, findings: Findings, settings: Settings) -> Findings:
    """The findings, with verdicts in place of the rows that say that there is no previous run."""
    bar, used = Bar(earlier.accepted, findings), set()
    rows = [row for row in findings.rows(GATES) if row["reason"] != NO_PREVIOUS_RUN]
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
                why = f"the gate stopped every earlier run, up to {name_of(earlier.latest, 'the last one given')}"
                rows.append(_unjudged(Judge(rule, metric, model), why, findings))
    runs = [each.run for each in earlier.accepted if each.run and each.run in used]
    named = runs and {"run_id": runs[0].run_id, "attempt_id": runs[0].attempt_id, "run_ids": [r.run_id for r in runs]}
    return replace(
        findings,
        tables=findings.tables | {GATES.name: cast(list[Record], without_repeats(rows))},
        details=findings.details | {"previous": named or None},
    ).in_order()


def _unjudged(judge: Judge, why: str, findings: Findings, segment: str = EVERYONE) -> GateRow:
    return judge.unjudged(INCONCLUSIVE, _until_accepted(why, findings), segment)


def _until_accepted(why: str, findings: Findings) -> str:
    how = f"give the next run --previous {findings.run.run_id}" if findings.run else "give this result as `previous`"
    return f"{why}; to accept that and start the bar anew at this run, {how}"


def _rows(
    rule: Rule, figure: Figure, nights: Sequence[Night], findings: Findings, settings: Settings
) -> Iterator[GateRow]:
    metric, last = settings.metric(rule.metric), name_of(nights[0].findings, "the previous run")
    judge = Judge(rule, metric, figure.model, last if len(nights) == 1 else f"the mean of {len(nights)} earlier runs")
    tonight = night_of(findings, figure)
    is_excused = any(
        other.metric == share_metric_of(metric) and figure.model in settings.models_of(other, findings.models)
        for other in settings.gate
    )
    too_partial = _too_partial(nights, tonight, metric) if tonight and not is_excused else None
    # No rule on served_share excuses this, since that metric leaves out the same requests.
    too_partial = (_fewer_answered(nights, tonight, rule) if tonight else None) or too_partial
    earlier: dict[str, dict[str, list[SummaryRow]]] = defaultdict(lambda: defaultdict(list))
    for row in (row for night in nights for row in night.rows if row["value"] is not None):
        earlier[fold_name(row["segment"])][row["segment_value"]].append(row)
    evidence = []
    for name, segment in {fold_name(segment): segment for segment in rule.segments}.items():
        if name not in earlier:
            yield _unjudged(judge, f"{last} has no segment {segment}", findings, segment)
            continue
        later = [row for row in (tonight.rows if tonight else ()) if fold_name(row["segment"]) == name]
        evidence += [] if later else [Evidence(segment, EVERYONE, 0, Contrast())]
        for now in later:
            was = earlier[name][now["segment_value"]]
            had, place = sum(row["users"] for row in was), (now["segment"], now["segment_value"])
            usual = had // (len(was) or 1)
            contrast = against_bar(was, now, metric.bounds[0])
            if tonight and (lack := _without_bar(judge, nights, tonight, now, had, contrast)):
                yield judge.unjudged(*lack, now["segment"]) | {
                    "segment_value": now["segment_value"],
                    "users": now["users"],
                    "model_value": now["value"],
                    "control_value": contrast.control,
                }
                continue
            by_folds = bool(tonight and name == EVERYONE and is_wide_by_folds(nights, tonight, contrast))
            evidence.append(Evidence(*place, min(had, now["users"]), contrast, too_partial, None, usual, by_folds))
    yield from judge.rows(evidence)


def _without_bar(
    judge: Judge, nights: Sequence[Night], tonight: Night, now: SummaryRow, had: int, contrast: Contrast
) -> tuple[str, str] | None:
    """The verdict and reason for a figure that has enough users and nothing to be held to. The bar `had` so many."""
    least, name, value = judge.rule.min_users, fold_name(now["segment"]), now["segment_value"]
    if now["users"] < least:
        return None
    if name != EVERYONE and had < least:
        why = f"earlier runs have only {counted(had, 'user')} with" if had else "earlier runs lack"
        why += f" the value {value}"
        present = {row["segment_value"] for row in tonight.rows if fold_name(row["segment"]) == name}
        last = (row for row in nights[0].rows if fold_name(row["segment"]) == name and row["users"] >= least)
        gone = [row["segment_value"] for row in last if row["segment_value"] not in present]
        # A backtest's cuts come and go as its dates move.
        if not gone or (name == CUT and BACKTEST in tonight.findings.config):
            return SKIPPED, why
        named = ", ".join(gone[:_MOST_NAMED]) + " and others" * (len(gone) > _MOST_NAMED)
        return INCONCLUSIVE, _until_accepted(f"{why}, and this run lacks {named}, as after a rename", tonight.findings)
    if contrast.control == now["value"] == 0 and not judge.metric.lower_is_better:
        why = f"{judge.model} scores 0, as in earlier runs, so there is nothing to hold it to"
        # A segment value that never has a hit, such as new users, must not stop a working model for good.
        return SKIPPED if tonight.overall["value"] else INCONCLUSIVE, why
    return None


def _fewer_answered(nights: Sequence[Night], tonight: Night, rule: Rule) -> str | None:
    """Requests that no model answers are left out, so a lone model that stops answering keeps its score."""

    def answered(runs: Sequence[Night]) -> tuple[float, float]:
        """The share, and how many users it rests on: one user's requests tend to be lost together."""
        counts = [night.findings.diagnostics[night.overall["model"]] for night in runs]
        some, asked = map(sum, zip(*map(answered_requests, counts), strict=True))
        users, requests = (sum(each.get(name, 0) for each in counts) for name in ("users", "requests"))
        return (some / asked, asked * users / requests) if asked and requests else (1.0, math.inf)

    (was, earlier_users), (now, users) = answered(nights), answered([tonight])
    kept = 1 - max(rule.max_drop or 0, 0)
    variance = max(share * (1 - share) for share in (now, kept * was)) / users
    variance += kept**2 * was * (1 - was) / earlier_users
    if kept * was - now <= critical_z() * math.sqrt(variance):
        return None
    why = f"only {now:.1%} of the truth's requests were answered, from {was:.1%}, and the others are left out"
    return _until_accepted(why, tonight.findings)


def _too_partial(nights: Sequence[Night], tonight: Night, metric: Definition) -> str | None:
    """A figure that now leaves out more of the hard cases would flatter its model."""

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
    return (
        f"the figure covers only {now:.0%} of the {'rated pairs' if metric.basis is Basis.RATINGS else 'users'}, from "
        f"{was:.0%}; if that is enough, say so with a rule on {share_metric_of(metric)}"
    )
