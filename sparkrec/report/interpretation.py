"""What the figures say: who is best, what is more than noise, and where a model does worst."""

import math
import re
from collections.abc import Callable, Sequence
from typing import TypedDict

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import COMPARISONS, SUMMARY, ComparisonRow, GateRow, SummaryRow
from sparkrec.findings.verdict import FAIL
from sparkrec.records import EVERYONE, HISTORY
from sparkrec.report.figures import MISSING, SIGNIFICANT, value_of
from sparkrec.report.parts import nouns_of

SMALL_SEGMENT = 30
_LONGEST_NAME = 200

# A segment's difference is called noise only if its interval rules out a change of this share.
_LARGE_CHANGE = 0.2

BETTER, WORSE, NOISE, UNTESTABLE = "better", "worse", "noise", "untestable"
OVERRULED = " after adjusting"
OVERRULED_NOTE = (
    "noise after adjusting: the interval by itself is clear of 0, but with several models tried, one may be so by luck."
)


def are_alike(rows: Sequence[SummaryRow]) -> bool:
    """Whether the values are all over the same users, requests or pairs, and so can be ranked."""
    return len({(row["users"], row.get("requests"), row.get("pairs"), row.get("sample_id")) for row in rows}) <= 1


def ranked(findings: Findings, metric: str, k: int | None) -> list[SummaryRow]:
    """Everyone's rows of `summary` that have a value: best first if they `are_alike`, and else in the models' order."""
    rows = [row for row in findings.rows(SUMMARY, segment=EVERYONE, metric=metric, k=k) if row["value"] is not None]
    if not are_alike(rows):
        return rows
    return sorted(rows, key=lambda row: row["value"] or 0, reverse=not findings.metric(metric).lower_is_better)


def comparison_of(findings: Findings, row: SummaryRow) -> ComparisonRow | None:
    place = {"segment": row["segment"], "segment_value": row["segment_value"]}
    return next(iter(findings.rows(COMPARISONS, model=row["model"], metric=row["metric"], k=row["k"], **place)), None)


def control_scores(findings: Findings) -> Callable[[ComparisonRow], str]:
    """Gives the control's own score on the headline, in a comparison's segment."""
    metric, k = findings.headline
    rows = findings.rows(SUMMARY, model=findings.settings.control, metric=metric, k=k)
    scores = {(row["segment"], row["segment_value"]): value_of(row) for row in rows}
    return lambda comparison: scores.get((comparison["segment"], comparison["segment_value"]), MISSING)


def too_few(findings: Findings) -> str:
    return f"too few {nouns_of(findings).user}s to tell"


def outcome(findings: Findings, comparison: ComparisonRow) -> str:
    metric = findings.metric(comparison["metric"])
    # An unbounded metric has only the t-test, which a handful of users can sway.
    needs_many = comparison["segment"] != EVERYONE or not math.isfinite(metric.bounds[1] - metric.bounds[0])
    if comparison["users"] < (SMALL_SEGMENT if needs_many else 2):
        return too_few(findings)
    if comparison["p_adjusted"] is None or comparison["difference"] is None:
        return UNTESTABLE
    if comparison["p_adjusted"] >= SIGNIFICANT:
        is_vague = comparison["segment"] != EVERYONE and _may_be_large(comparison)
        return too_few(findings) if is_vague else NOISE
    return BETTER if (comparison["difference"] < 0) == metric.lower_is_better else WORSE


def _may_be_large(comparison: ComparisonRow) -> bool:
    return any(
        end is None or abs(end) >= _LARGE_CHANGE for end in (comparison["lift_ci_low"], comparison["lift_ci_high"])
    )


def is_overruled(findings: Findings, comparison: ComparisonRow) -> bool:
    """Whether the interval is clear of 0, but trying several models makes that too likely to be luck."""
    p_value = comparison["p_value"]
    return outcome(findings, comparison) == NOISE and p_value is not None and p_value < SIGNIFICANT


def outcome_words(findings: Findings, comparison: ComparisonRow) -> str:
    return outcome(findings, comparison) + OVERRULED * is_overruled(findings, comparison)


class InSegment(TypedDict):
    """The columns that any row about a segment has."""

    segment: str
    segment_value: str


def segment_name(row: InSegment) -> str:
    if row["segment"] == EVERYONE:
        return "everyone"
    value = row["segment_value"][:_LONGEST_NAME]
    if row["segment"] == HISTORY and re.fullmatch(r"0|\d+(-\d+|[+])", value):
        return f"users with {value} earlier items"
    return f"{row['segment']}: {value}"


def worst_segments(findings: Findings, models: Sequence[str] = ()) -> list[tuple[SummaryRow, ComparisonRow | None]]:
    """The judged models' headline by segment, with its comparison. Small segments, mostly noise, come last."""
    metric, k = findings.headline
    sign, models = -1 if findings.metric(metric).lower_is_better else 1, models or findings.under_test
    compared = {
        (c["model"], c["segment"], c["segment_value"]): c for c in findings.rows(COMPARISONS, metric=metric, k=k)
    }
    rows = [
        (row, compared.get((row["model"], row["segment"], row["segment_value"])))
        for row in findings.rows(SUMMARY, metric=metric, k=k)
        if row["segment"] != EVERYONE and row["model"] in models and row["value"] is not None
    ]

    def badness(entry: tuple[SummaryRow, ComparisonRow | None]) -> tuple[bool, float]:
        row, comparison = entry
        return row["users"] < SMALL_SEGMENT, sign * ((comparison["difference"] if comparison else row["value"]) or 0)

    return sorted(rows, key=badness)


def why_not_met(row: GateRow) -> str:
    """A sentence on a row of the gate that failed or is inconclusive."""
    where = "" if row["segment"] == EVERYONE else f" for {segment_name(row)}"
    state = "fails" if row["verdict"] == FAIL else "is not settled"
    return f'The rule "{row["rule"]}" {state}{where}: {row["reason"]}.'
