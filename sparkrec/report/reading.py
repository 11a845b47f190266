"""What the figures say: who is best, what is more than noise, and where a model does worst."""

import math
import re
from collections.abc import Sequence
from typing import TypedDict

from sparkrec.findings.decisions import COMPARISONS, SUMMARY, ComparisonRow, SummaryRow
from sparkrec.findings.findings import Findings
from sparkrec.records import EVERYONE, HISTORY
from sparkrec.report.figures import SIGNIFICANT

SMALL_SEGMENT = 30
_LONGEST_NAME = 200

BETTER, WORSE, NOISE, TOO_SMALL = "better", "worse", "noise", "too small to judge"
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


def outcome(findings: Findings, comparison: ComparisonRow) -> str:
    metric = findings.metric(comparison["metric"])
    # An unbounded metric has only the t-test, which a handful of users can sway.
    needs_many = comparison["segment"] != EVERYONE or not math.isfinite(metric.bounds[1] - metric.bounds[0])
    if comparison["users"] < (SMALL_SEGMENT if needs_many else 2):
        return TOO_SMALL
    if comparison["p_adjusted"] is None or comparison["difference"] is None:
        return "untestable"
    if comparison["p_adjusted"] >= SIGNIFICANT:
        return NOISE
    return BETTER if (comparison["difference"] < 0) == metric.lower_is_better else WORSE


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
